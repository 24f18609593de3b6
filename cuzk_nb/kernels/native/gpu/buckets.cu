// MSM, step 3: from buckets to one sum for each bit of the scalars, by trees of additions. The host
// finishes with Horner's rule, whose 255 doublings in a row would leave a GPU idle.
#include "gpu/entries.cuh"
#include "gpu/kernel.cuh"

using Point = XyzzOf<Over>;

CUZK_FN void add_to(Point* target, const Point* source) {
  Point sum = *target;
  sum += Point(*source);
  *target = sum;
}

// One level of the binary tree over the runs that share a bucket; its root is the bucket itself.
// Launched with distance = 1, 2, 4, …
struct MergeHeads {
  Runs runs;
  Point *buckets, *heads;
  u64 distance;

  CUZK_FN void operator()(u64 run) const {
    const u32 length = runs.length(), first = u32(run) * length;
    if (first >= *runs.total) return;
    const u32 bucket = runs.entries[first].bucket;
    const u32 rank = u32(run) - runs.starts[bucket] / length;
    if ((rank & (2 * distance - 1)) != distance) return;
    add_to(rank == distance ? buckets + bucket : heads + run - distance, heads + run);
  }
};

// Σ d·B[d] = Σ 2^j·S[j], where S[j] sums the buckets whose index has bit j set.
//
// Folding a window's upper half onto its lower half drops the top bit from the problem and leaves
// the upper half, whose plain sum is that bit's S. So each level halves the array at 0 and every
// upper half left by the levels before: two additions a bucket in all, and c - 1 deep. At the end
// B[2^j] is S[j]. B[0] holds the digit 2^(c-1), and nothing is folded onto it.
struct FoldBuckets {
  Point* buckets;
  u64 c, log_half;

  CUZK_FN void operator()(u64 item) const {
    const u32 half = 1u << log_half, arrays = c - 1 - log_half;
    const u32 window = u32(item >> log_half) / arrays, array = u32(item >> log_half) % arrays;
    const u32 index = (array ? half << array : 0) + (item & (half - 1));
    Point* target = buckets + (u64(window) << (c - 1)) + index;
    if (index) add_to(target, target + half);
  }
};

// sums[k] is the point that has weight 2^k in the result.
struct GatherSums {
  Point* sums;
  const Point* buckets;
  u64 c;

  CUZK_FN void operator()(u64 k) const {
    const u64 size = 1ull << (c - 1);
    sums[k] = buckets[k / c * size + (1ull << k % c) % size];
  }
};

CUZK_KERNEL(merge_heads, MergeHeads)
CUZK_KERNEL(fold_buckets, FoldBuckets)
CUZK_KERNEL(gather_sums, GatherSums)

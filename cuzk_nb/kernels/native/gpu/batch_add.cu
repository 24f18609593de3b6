// MSM, step 2: batch addition. A thread takes a run of the sorted list, may halve it a few times by
// affine additions, and makes one mixed addition for each point that is left.
//
// The run in which a bucket starts adds to the bucket itself, on top of what earlier slices of the
// bases left there. A run that starts inside a bucket leaves that part in `heads`, for MergeHeads.
#include "gpu/kernel.cuh"
#include "gpu/pairs.cuh"

using Point = XyzzOf<Over>;

// Smaller points are added faster than they are moved, and do better without that code.
constexpr bool HALVES = sizeof(AffineOf<Over>) > LARGEST_UNHALVED_POINT_BYTES;

// The threads stay resident, because each has scratch memory, and their warps take runs in turn.
struct BatchAdd {
  Runs runs;
  u32* claimed;
  const AffineOf<Over>* bases;
  Point *buckets, *heads;
  Piece* scratch;
  u64 slots;

  CUZK_FN void operator()(u64 thread) const {
    const u32 length = runs.length(), total = *runs.total, lane = thread % WARP_LANES;
    for (;;) {
      const u32 run = __shfl_sync(WHOLE_WARP, lane ? 0 : atomicAdd(claimed, WARP_LANES), 0) + lane;
      if (u64(run - lane) * length >= total) return;
      const u32 first = run * length;
      if (first < total) add_run(thread, run, first, lesser(length, total - first));
    }
  }

 private:
  CUZK_FN void add_run(u32 thread, u32 run, u32 first, u32 count) const {
    const Entry* entries = runs.entries + first;
    const u32 rounds = HALVES ? runs.rounds : 0;
    RunPoints<Over::Field> points(bases, entries, scratch, slots, thread);
    CUZK_ROLLED
    for (u32 round = 0; round < rounds; ++round) points.halve(count /= 2);

    u32 bucket = entries[0].bucket;
    const bool continues = runs.starts[bucket] < first;
    Point* home = continues ? heads + run : buckets + bucket;
    Point sum = continues ? Point::infinity() : *home;
    CUZK_ROLLED
    for (u32 i = 0; i < count; ++i) {
      const u32 next = entries[i << rounds].bucket;
      const AffineOf<Over> point = points.get(i);
      if (next != bucket) {
        *home = sum;
        home = buckets + (bucket = next);
        sum = *home;
      }
      sum += point;
    }
    *home = sum;
  }
};

CUZK_KERNEL(batch_add, BatchAdd)

// MSM, step 1: a counting sort of the scalars' signed digits by bucket.
//
// This also classifies the scalars. A zero gives no entry. A one gives a single entry, so the ones
// end up as one list that batch addition sums with every thread of the device.
#include "gpu/entries.cuh"
#include "gpu/kernel.cuh"
#include "math/digits.hpp"

using Fr = ScalarField<Over>;

constexpr u32 WHOLE_WARP = 0xffffffff;

struct Clear {
  struct alignas(16) Piece {
    u64 low, high;
  };
  Piece* pieces;

  CUZK_FN void operator()(u64 i) const { pieces[i] = {}; }
};

// Counts each bucket's entries, or with SCATTER writes them while moving its cursor down from its
// end to its start. The items sweep the scalars once for each group of windows, so that the cursors
// and entries being written stay in the L2 cache.
template <bool SCATTER>
struct VisitDigits {
  const Fr* scalars;
  const u32* indices;  // point i takes scalars[indices[i]], or scalars[i] if this is null
  u64 count, items_per_sweep, c, windows_per_sweep;
  u32* cursors;
  Entry* entries;

  CUZK_FN void operator()(u64 item) const {
    const u32 i = u32(item) % u32(items_per_sweep), sweep = u32(item) / u32(items_per_sweep);
    const SignedDigits<Fr> digits(i < count ? scalars[indices ? indices[i] : i] : Fr::zero());
    const u32 first = sweep * u32(windows_per_sweep);
    const u32 end = lesser(first + u32(windows_per_sweep), digits.windows_used(c));
    for (u32 w = first; __any_sync(WHOLE_WARP, w < end); ++w) {
      visit(i, w, w < end ? digits.digit(w, c) : 0);
    }
  }

 private:
  // Lanes that hit the same bucket make one atomic update between them.
  CUZK_FN void visit(u32 i, u32 w, int digit) const {
    const u32 lane = threadIdx.x % 32, buckets = 1u << (c - 1);
    const u32 bucket = digit ? w * buckets + (magnitude_of(digit) & (buckets - 1)) : ~0u;
    const u32 peers = __match_any_sync(WHOLE_WARP, bucket);
    const u32 rank = __popc(peers & ((1u << lane) - 1));
    const bool leads = digit && rank == 0;
    if constexpr (SCATTER) {
      const u32 reserved = leads ? atomicSub(cursors + bucket, __popc(peers)) : 0;
      const u32 end = __shfl_sync(WHOLE_WARP, reserved, __ffs(peers) - 1);
      if (digit) entries[end - __popc(peers) + rank] = {bucket, 2 * i + (digit < 0)};
    } else if (leads) {
      atomicAdd(cursors + bucket, __popc(peers));
    }
  }
};

// Turns each bucket's count into the end of its range. Buckets need not be in order, so a warp
// claims room for its own with one atomic addition, and no device-wide scan is needed.
struct PlaceBuckets {
  struct alignas(16) Four {
    u32 bucket[4];
  };
  Four* cursors;
  u32* total;

  CUZK_FN void operator()(u64 i) const {
    const u32 lane = threadIdx.x % 32;
    Four ends = cursors[i];
    CUZK_UNROLL
    for (int k = 1; k < 4; ++k) ends.bucket[k] += ends.bucket[k - 1];
    u32 through_lane = ends.bucket[3];
    for (u32 distance = 1; distance < 32; distance *= 2) {
      const u32 below = __shfl_sync(WHOLE_WARP, through_lane, (lane - distance) % 32);
      if (lane >= distance) through_lane += below;
    }
    const u32 claimed = lane == 31 && through_lane ? atomicAdd(total, through_lane) : 0;
    const u32 start = __shfl_sync(WHOLE_WARP, claimed, 31) + through_lane - ends.bucket[3];
    CUZK_UNROLL
    for (int k = 0; k < 4; ++k) ends.bucket[k] += start;
    cursors[i] = ends;
  }
};

CUZK_KERNEL(clear, Clear)
CUZK_KERNEL(count_digits, VisitDigits<false>)
CUZK_KERNEL(place_buckets, PlaceBuckets)
CUZK_KERNEL(scatter_digits, VisitDigits<true>)

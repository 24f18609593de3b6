// MSM, step 1: a counting sort of the scalars' signed digits by bucket.
//
// It goes from the top bits of the bucket's number down, a level at a time, with few enough bins to
// a level that a block writes whole cache lines. A level counts, places and scatters.
//
// This also classifies the scalars. A zero gives no entry. A one gives a single entry, so the ones
// end up as one list that batch addition sums with every thread of the device. A packed witness
// says which its ones are, so they skip every level but the last.
#include "gpu/entries.cuh"
#include "gpu/kernel.cuh"
#include "math/digits.hpp"
#include "ops/scalars.hpp"

using Fr = ScalarField<Over>;

constexpr u32 MOST_BINS = 1 << MAX_LOG_BINS;
static_assert(sizeof(Piece) == PIECE_BYTES);

struct Clear {
  Piece* pieces;

  CUZK_FN void operator()(u64 i) const { pieces[i] = {}; }
};

// One level's bins, each of 2^shift buckets, and the list that it fills.
struct Level {
  u64 shift;
  u32* cursors;
  Entry* sorted;

  // A block's share: the entries for which each lane's for_each(visit) calls visit(entry). They
  // lie in the `bins` bins from `first_bin` on.
  //
  // The block adds its counts to the cursors. With SCATTER it instead moves each cursor down, from
  // its bin's end towards its start, and writes its entries into the room that this gives it.
  template <bool SCATTER, class ForEach>
  CUZK_FN void distribute(ForEach for_each, u32 first_bin, u32 bins) const {
    CUZK_SHARED u32 local[MOST_BINS], distance[MOST_BINS], count;
    CUZK_SHARED Entry staged[SCATTER ? STAGED_ENTRIES : 1];
    const auto bin_of = [&](Entry entry) { return (entry.bucket >> u32(shift)) - first_bin; };

    for (u32 bin = threadIdx.x; bin < bins; bin += LANES) local[bin] = 0;
    sync_lanes();
    if (threadIdx.x == 0) count = 0;
    for_each([&](Entry entry) { atomicAdd(local + bin_of(entry), 1u); });
    sync_lanes();
    for (u32 bin = threadIdx.x; bin < bins; bin += LANES) {
      const u32 size = local[bin];
      if (size == 0) continue;
      const u32 end = atomicAdd(cursors + first_bin + bin, SCATTER ? -size : size);
      if (SCATTER) distance[bin] = end - size - (local[bin] = atomicAdd(&count, size));
    }
    if constexpr (SCATTER) {
      sync_lanes();
      for_each([&](Entry entry) {
        const u32 bin = bin_of(entry), i = atomicAdd(local + bin, 1u);
        if (i < STAGED_ENTRIES) {
          staged[i] = entry;
        } else {  // The scalars are denser than the plan expected.
          sorted[i + distance[bin]] = entry;
        }
      });
      sync_lanes();
      for (u32 i = threadIdx.x; i < lesser(count, STAGED_ENTRIES); i += LANES) {
        sorted[i + distance[bin_of(staged[i])]] = staged[i];
      }
    }
  }
};

// The scalars of a slice of the bases.
struct Factors {
  Scalars<Fr> scalars;
  const u32* indices;  // point i takes scalars[indices[i]], or scalars[i] if this is null
  u64 count, per_block;

  // Calls visit(point, the index of its scalar) for this lane's share of its block's points.
  template <class Visit>
  CUZK_FN void for_each(u64 item, Visit visit) const {
    const u32 first = u32(item / LANES) * u32(per_block), end = lesser(first + per_block, count);
    CUZK_ROLLED
    for (u32 i = first + threadIdx.x; i < end; i += LANES) visit(i, indices ? indices[i] : i);
  }
};

// The first level. Window w is the c bits from first_bit + c·w up. Copy t of the bases is
// 2^(t·copy_bits) times the first, and takes the same windows that many bits higher.
template <bool SCATTER>
struct SortDigits {
  Factors factors;
  u64 first_bit, c, windows, copies, copy_bits;
  Level level;

  CUZK_FN void operator()(u64 item) const {
    const auto for_each = [&](auto visit) {
      factors.for_each(item, [&](u32 i, u32 index) {
        if (factors.scalars.is_listed(index)) visit_digits(i, factors.scalars[index], visit);
      });
    };
    const u32 last_bucket = (u32(windows) << (c - 1)) - 1;
    level.distribute<SCATTER>(for_each, 0, (last_bucket >> level.shift) + 1);
  }

 private:
  template <class Visit>
  CUZK_FN void visit_digits(u32 i, const Fr& scalar, Visit visit) const {
    const SignedDigits<Fr> digits(scalar);
    const u32 end = digits.end(), buckets = 1u << (c - 1);
    CUZK_ROLLED
    for (u32 t = 0, low = first_bit; t < u32(copies) && low < end; ++t, low += u32(copy_bits)) {
      CUZK_ROLLED
      for (u32 w = 0, bit = low; w < u32(windows) && bit < end; ++w, bit += u32(c)) {
        const int digit = digits.digit_at(bit, c);
        const u32 bucket = w * buckets + (magnitude_of(digit) & (buckets - 1));
        const u32 point = t * u32(factors.count) + i;
        if (digit) visit(Entry{bucket, 2 * point + (digit < 0)});
      }
    }
  }
};

// A packed witness's ones, which join the last level. Their digit is 1, in the lowest window.
template <bool SCATTER>
struct SortOnes {
  Factors factors;
  Level level;

  CUZK_FN void operator()(u64 item) const {
    constexpr u32 BUCKET = 1;
    const auto for_each = [&](auto visit) {
      factors.for_each(item, [&](u32 i, u32 index) {
        if (factors.scalars.is_packed_one(index)) visit(Entry{BUCKET, 2 * i});
      });
    };
    level.distribute<SCATTER>(for_each, BUCKET, 1);
  }
};

// A further level, which splits each range of 2^range_shift buckets that the one before has made.
// Blocks take equal parts of the list, so a crowded range is shared among many.
template <bool SCATTER>
struct SortRanges {
  const Entry* by_range;
  const u32 *range_starts, *total;
  u64 range_shift;
  Level level;

  CUZK_FN void operator()(u64 item) const {
    constexpr u32 HELD = STAGED_ENTRIES / LANES;
    const u32 first = u32(item / LANES) * STAGED_ENTRIES, bins = 1u << (range_shift - level.shift);
    u32 end = lesser(first + STAGED_ENTRIES, *total);
    if (end <= first) return;
    Entry held[HELD];
    CUZK_UNROLL
    for (u32 k = 0; k < HELD; ++k) {
      held[k] = by_range[lesser(first + k * LANES + threadIdx.x, end - 1)];
    }
    while (end > first) {
      const u32 range = by_range[end - 1].bucket >> range_shift, start = range_starts[range];
      const auto for_each = [&](auto visit) {
        CUZK_UNROLL
        for (u32 k = 0; k < HELD; ++k) {
          if (first + k * LANES + threadIdx.x - start < end - start) visit(held[k]);
        }
      };
      level.distribute<SCATTER>(for_each, range * bins, bins);
      end = start;
    }
  }
};

// Turns each bin's count into the end of its entries, and pads them to a multiple of 2^rounds. Bins
// need not be in order, so a block claims room for its own with one atomic addition, and no
// device-wide scan is needed.
struct PlaceBins {
  u32 *cursors, *total;
  Entry* sorted;
  u64 rounds;

  CUZK_FN void operator()(u64 bin) const {
    constexpr u32 LAST = WARP_LANES - 1;
    const u32 lane = threadIdx.x % WARP_LANES, count = cursors[bin];
    const u32 padded = count + (-count & ((1u << rounds) - 1));
    u32 through_lane = padded;
    for (u32 distance = 1; distance < WARP_LANES; distance *= 2) {
      const u32 below = __shfl_sync(WHOLE_WARP, through_lane, (lane - distance) % WARP_LANES);
      if (lane >= distance) through_lane += below;
    }
    CUZK_SHARED u32 in_block, block_start;
    if (threadIdx.x == 0) in_block = 0;
    sync_lanes();
    const u32 warp_start = lane == LAST ? atomicAdd(&in_block, through_lane) : 0;
    sync_lanes();
    if (threadIdx.x == 0) block_start = atomicAdd(total, in_block);
    sync_lanes();
    const u32 start =
        block_start + __shfl_sync(WHOLE_WARP, warp_start, LAST) + through_lane - padded;
    cursors[bin] = start + count;
    for (u32 i = count; i < padded; ++i) sorted[start + i] = {u32(bin), Entry::PADDING};
  }
};

CUZK_KERNEL(clear, Clear)
CUZK_KERNEL(count_digits, SortDigits<false>)
CUZK_KERNEL(scatter_digits, SortDigits<true>)
CUZK_KERNEL(count_ones, SortOnes<false>)
CUZK_KERNEL(scatter_ones, SortOnes<true>)
CUZK_KERNEL(count_ranges, SortRanges<false>)
CUZK_KERNEL(scatter_ranges, SortRanges<true>)
CUZK_KERNEL(place_bins, PlaceBins)

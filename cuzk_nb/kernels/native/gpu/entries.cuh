// The list that the digit sort hands to batch addition: one entry for each nonzero digit, with the
// entries of a bucket next to one another.
#pragma once
#include "constants.hpp"

constexpr u32 WHOLE_WARP = 0xffffffff;

struct alignas(8) Entry {
  u32 bucket;                          // window·2^(c-1) + |digit| mod 2^(c-1)
  u32 signed_point;                    // 2·index, plus 1 to subtract the point
  static constexpr u32 PADDING = ~0u;  // no point
};
static_assert(sizeof(Entry) == ENTRY_BYTES);

// The list, cut into at most `most` runs of equal length. Runs ignore bucket boundaries, so
// each is the same work however skewed the scalars are.
struct Runs {
  const Entry* entries;
  const u32* starts;  // each bucket's first entry
  const u32* total;   // the list's length, which only the device knows
  u64 most, shortest;
  u64 rounds;  // buckets and runs are multiples of 2^rounds long

  CUZK_FN u32 length() const {
    const u32 even_share = (*total + u32(most) - 1) / u32(most);
    const u32 length = even_share > shortest ? even_share : u32(shortest);
    return (((length - 1) >> rounds) + 1) << rounds;
  }
};

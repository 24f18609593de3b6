// The list that the digit sort hands to batch addition: one entry for each nonzero digit, with the
// entries of a bucket next to one another.
#pragma once
#include "math/platform.hpp"

struct alignas(8) Entry {
  u32 bucket;        // window·2^(c-1) + |digit| mod 2^(c-1)
  u32 signed_point;  // 2·index, plus 1 to subtract the point
};

// The list, cut into runs of equal length, one for each thread. Runs ignore bucket boundaries, so
// every thread has the same work however skewed the scalars are.
struct Runs {
  const Entry* entries;
  const u32* starts;  // each bucket's first entry
  const u32* total;   // the list's length, which only the device knows
  u64 threads, shortest;

  CUZK_FN u32 length() const {
    const u32 even_share = (*total + u32(threads) - 1) / u32(threads);
    return even_share > shortest ? even_share : u32(shortest);
  }
};

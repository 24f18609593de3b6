// A list of scalars as kernels read it: a plain array, or a packed witness.
//
// A packed witness has a group for every GROUP_WIRES wires, and after the groups its wide values:
// those other than 0 and 1. A group's wide values lie side by side, in the order of their wires.
#pragma once
#include "constants.hpp"
#include "math/field.hpp"

struct alignas(8) WireGroup {
  u32 first_wide;
  unsigned short ones, wides;  // a bit for each wire

  // Where the value of its wire k is, if that is wide.
  CUZK_FN u32 place_of(u32 k) const { return first_wide + count_ones(wides & ((1u << k) - 1)); }
};
static_assert(sizeof(WireGroup) == GROUP_BYTES && GROUP_WIRES == 16);

template <class Fr>
struct Scalars {
  const Fr* values;
  const WireGroup* groups;  // null for a plain array
  u64 first;                // The list starts at this element or wire.

  CUZK_FN Fr operator[](u32 index) const {
    u32 place = u32(first) + index;
    if (groups) {
      const WireGroup group = groups[place / GROUP_WIRES];
      const u32 k = place % GROUP_WIRES;
      if (!(group.wides >> k & 1)) return Fr::plain(group.ones >> k & 1);
      place = group.place_of(k);
    }
    return values[place];
  }

  // Whether the scalar lies among `values`, as all of a plain array's do.
  CUZK_FN bool is_listed(u32 index) const {
    const u32 wire = u32(first) + index;
    return !groups || groups[wire / GROUP_WIRES].wides >> wire % GROUP_WIRES & 1;
  }

  CUZK_FN bool is_packed_one(u32 index) const {
    const u32 wire = u32(first) + index;
    return !is_listed(index) && groups[wire / GROUP_WIRES].ones >> wire % GROUP_WIRES & 1;
  }
};

// Where a running program puts its signals, and how those become a packed witness.
#pragma once
#include <atomic>
#include <deque>

#include "cpu/runtime.hpp"
#include "ops/scalars.hpp"
#include "witness/program.hpp"

namespace witness {

// Each thread lists the wide values that it has assigned, since their places are not known yet.
template <class Fr>
using WideWires = std::deque<std::pair<u32, Fr>>;

// A byte for each signal says whether it is 0, 1 or wide.
template <class Fr>
struct Output {
  enum Kind : u8 { UNASSIGNED, IS_ZERO, IS_ONE, IS_WIDE };

  WireGroup* groups;
  Fr* wide_values;
  u8* kinds;  // all UNASSIGNED at first
  u64 signal_count;
  const u32* wire_of_signal;  // NONE for a signal that is no wire; null if every signal is its wire
  const u32* signal_of_wire;  // null likewise
  // If nearly all values are wide, each is written at its wire's own place and none is listed. A
  // group then closes only its own gaps, so the witness takes all its room.
  u64 is_dense;

  // Returns false for a signal or a value that is not valid.
  __attribute__((always_inline)) bool assign(u64 signal, Word word, const Fr* wide,
                                             WideWires<Fr>& listed) const {
    if (signal >= signal_count) return false;
    if ((word & ~word_of(1)) == 0) {
      kinds[signal] = IS_ZERO + (word >> 1);
      return true;
    }
    kinds[signal] = IS_WIDE;
    const u32 wire = wire_of_signal ? wire_of_signal[signal] : signal;
    if (is_dense) {
      wide_values[wire] = Arithmetic<Fr>::element({word, wide});
    } else if (wire != NONE) {
      listed.emplace_back(wire, Arithmetic<Fr>::element({word, wide}));
    }
    return word != INVALID;
  }

  u64 count_assigned() const {
    u64 count = 0, i = 0;
    for (; i + 8 <= signal_count; i += 8) {
      const u64 eight = load_unaligned<u64>(kinds + i);
      count += ((eight | eight >> 1) & LOW_BITS) * LOW_BITS >> 56;
    }
    for (; i < signal_count; ++i) count += kinds[i] != UNASSIGNED;
    return count;
  }

  // Writes the groups, and returns the number of wide wires. An unassigned wire is 0.
  u64 write_groups(u64 wires, unsigned threads) const {
    std::atomic<u32> total{0};
    parallel_for((wires + GROUP_WIRES - 1) / GROUP_WIRES, 1 << 14, threads, [&](u64 from, u64 to) {
      u32 count = 0;
      for (u64 g = from; g < to; ++g) {
        groups[g] = group_at(g * GROUP_WIRES, wires, count);
        count += count_ones(groups[g].wides);
      }
      const u32 start = total.fetch_add(count);
      for (u64 g = from; g < to; ++g) {
        groups[g].first_wide = is_dense ? g * GROUP_WIRES : groups[g].first_wide + start;
        if (is_dense) close_gaps(groups[g]);
      }
    });
    return total;
  }

  void write_values(const WideWires<Fr>& listed) const {
    for (const auto& [wire, value] : listed) {
      const WireGroup group = groups[wire / GROUP_WIRES];
      const u32 k = wire % GROUP_WIRES;
      // A run that has failed may have assigned the wire again, with a bit.
      if (group.wides >> k & 1) wide_values[group.place_of(k)] = value;
    }
  }

 private:
  static constexpr u64 LOW_BITS = 0x0101010101010101;  // of eight bytes

  // The product moves the low bit of byte k to bit 56 + k.
  static u32 low_bits_of(u64 eight) { return (eight & LOW_BITS) * 0x0102040810204080 >> 56; }

  void close_gaps(const WireGroup& group) const {
    if (count_ones(group.wides) == GROUP_WIRES) return;
    for (u32 k = 0; k < GROUP_WIRES; ++k) {
      if (group.wides >> k & 1) wide_values[group.place_of(k)] = wide_values[group.first_wide + k];
    }
  }

  u64 eight_kinds(u64 first, u64 wires) const {
    if (first + 8 <= wires) {
      // The signals of the wires rise, and long runs of them have no gap.
      const u64 signal = signal_of_wire ? signal_of_wire[first] : first;
      if (!signal_of_wire || signal_of_wire[first + 7] == signal + 7) {
        return load_unaligned<u64>(kinds + signal);
      }
    }
    u64 eight = 0;
    for (u64 wire = first; wire < lesser(first + 8, wires); ++wire) {
      eight |= u64(kinds[signal_of_wire ? signal_of_wire[wire] : wire]) << 8 * (wire - first);
    }
    return eight;
  }

  WireGroup group_at(u64 first, u64 wires, u32 first_wide) const {
    WireGroup group{first_wide, 0, 0};
    for (u32 k = 0; k < GROUP_WIRES; k += 8) {
      const u64 eight = eight_kinds(first + k, wires);
      group.ones |= low_bits_of(eight >> 1 & ~eight) << k;
      group.wides |= low_bits_of(eight >> 1 & eight) << k;
    }
    return group;
  }
};

}  // namespace witness

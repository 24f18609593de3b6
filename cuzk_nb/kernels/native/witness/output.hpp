// Where a running program puts its signals, and how those become a witness.
#pragma once
#include <atomic>

#include "cpu/runtime.hpp"
#include "witness/program.hpp"

namespace witness {

// A byte for each signal says whether it is 0, 1 or wide. Only wide values are written out at once.
template <class Fr>
struct Output {
  enum Kind : u8 { UNASSIGNED, IS_ZERO, IS_ONE, IS_WIDE };

  Fr* witness;
  u8* kinds;  // all UNASSIGNED at first
  u64 signal_count;
  const u32* wire_of_signal;  // NONE for a signal that is no wire; null if every signal is its wire
  const u32* signal_of_wire;  // null likewise

  // Returns false for a value that is not valid.
  __attribute__((always_inline)) bool assign(u64 signal, Word word, const Fr* wide) const {
    if ((word & ~word_of(1)) == 0) {
      kinds[signal] = IS_ZERO + word / 2;
      return true;
    }
    kinds[signal] = IS_WIDE;
    const u32 wire = wire_of_signal ? wire_of_signal[signal] : signal;
    if (wire != NONE) witness[wire] = Arithmetic<Fr>::element({word, wide});
    return word != INVALID;
  }

  u64 count_assigned() const {
    u64 count = 0, i = 0;
    for (constexpr u64 ONES = ~u64(0) / 255; i + 8 <= signal_count; i += 8) {
      const u64 eight = load_unaligned<u64>(kinds + i);
      count += ((eight | eight >> 1) & ONES) * ONES >> 56;
    }
    for (; i < signal_count; ++i) count += kinds[i] != UNASSIGNED;
    return count;
  }

  // Writes the zeros and the ones, and returns the number of wide wires. An unassigned wire is 0.
  u64 finish(u64 wires, unsigned threads) const {
    std::atomic<u64> total{0};
    parallel_for(wires, 1 << 16, threads, [&](u64 first, u64 end) {
      u64 wide_count = 0;
      for (u64 wire = first; wire < end; ++wire) {
        const u8 kind = kinds[signal_of_wire ? signal_of_wire[wire] : wire];
        if (kind == IS_WIDE) {
          ++wide_count;
        } else {
          witness[wire] = Fr::plain(kind == IS_ONE);
        }
      }
      total += wide_count;
    });
    return total;
  }
};

}  // namespace witness

// A scalar as Σ digit(w)·2^(c·w) with |digit| ≤ 2^(c-1) (Booth 1951). Negating a point is free, so
// signed digits halve an MSM's buckets.
#pragma once
#include "math/field.hpp"

template <class Scalar>
class SignedDigits {
 public:
  // k is read as -(r - k) if that is shorter. That makes small negative values cheap, and clears
  // the top bit, so ⌈BITS / c⌉ windows are enough.
  CUZK_FN explicit SignedDigits(const Scalar& k) {
    const Scalar opposite = -k;
    negative = opposite < k;
    magnitude = negative ? opposite : k;
  }

  static CUZK_FN u32 windows(u32 c) { return (Scalar::BITS + c - 1) / c; }

  // Windows that start at this bit or above have the digit zero.
  CUZK_FN u32 end() const {
    u32 top = 0, bits = 0;
    CUZK_UNROLL
    for (u32 i = 0; i < WORDS; ++i) {
      if (word(i)) top = word(i), bits = 32 * (i + 1);
    }
    return top ? bits - leading_zeros(top) + 1 : 0;
  }

  CUZK_FN u32 windows_used(u32 c) const { return (end() + c - 1) / c; }
  CUZK_FN int digit(u32 w, u32 c) const { return digit_at(w * c, c); }

  // The window's own bits, plus the bit below it, less 2^c if its top bit is set. Windows may
  // differ in width, as long as each starts where the one below it ends.
  CUZK_FN int digit_at(u32 low, u32 c) const {
    const u32 bits = (low ? bits_from(low - 1) : word(0) << 1) & ((2u << c) - 1);
    const int value = int((bits + 1) >> 1) - int(bits >> c << c);
    return negative ? -value : value;
  }

 private:
  static constexpr u32 WORDS = sizeof(Scalar) / 4, WORDS_PER_LIMB = sizeof(Limb) / 4;

  CUZK_FN u32 word(u32 i) const {
    return u32(magnitude.limb[i / WORDS_PER_LIMB] >> 32 * (i % WORDS_PER_LIMB));
  }

  // Selects instead of indexing, which would move a GPU thread's scalar out of its registers.
  CUZK_FN u32 bits_from(u32 position) const {
    u32 words[WORDS + 1] = {};
    CUZK_UNROLL
    for (u32 i = 0; i < WORDS; ++i) words[i] = word(i);
    CUZK_UNROLL
    for (u32 half = WORDS / 2; half; half /= 2) {
      const u32 above = -u32(position / 32 & half ? 1 : 0);
      CUZK_UNROLL
      for (u32 i = 0; i <= half; ++i) words[i] ^= (words[i] ^ words[i + half]) & above;
    }
    return u32((u64(words[1]) << 32 | words[0]) >> position % 32);
  }

  Scalar magnitude;
  bool negative;
};

CUZK_FN u32 magnitude_of(int digit) { return digit < 0 ? -digit : digit; }

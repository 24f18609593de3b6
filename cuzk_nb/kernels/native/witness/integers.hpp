// A field element's four limbs, read as an unsigned integer.
#pragma once
#include <utility>

#include "math/limbs_cpu.hpp"

namespace witness::integers {

using limbs::u128;

template <class N>
bool fits_half(const N& x) {
  return (x.limb[2] | x.limb[3]) == 0;
}

template <class N>
bool fits_limb(const N& x) {
  return (x.limb[1] | x.limb[2] | x.limb[3]) == 0;
}

template <class N>
int bit_length(const N& x) {
  for (int i = 4; i-- > 0;) {
    if (x.limb[i]) return 64 * (i + 1) - __builtin_clzll(x.limb[i]);
  }
  return 0;
}

// A plain assignment would use wide loads, which stall just after stores of single limbs.
template <class N>
CUZK_HOT void copy(N& target, const N& source) {
  limbs::copy<4>(target.limb, source.limb);
}

// For a distance from -256 to 255. Bits that leave the four limbs are lost.
template <class N>
N shifted_right(const N& x, int bits) {
  const u64 padded[12] = {0, 0, 0, 0, x.limb[0], x.limb[1], x.limb[2], x.limb[3]};
  const u64* const from = padded + 4 + (bits >> 6);
  N result;
  for (int i = 0; i < 4; ++i) {
    result.limb[i] = u64((u128(from[i + 1]) << 64 | from[i]) >> (bits & 63));
  }
  return result;
}

template <class N>
N shifted_left(const N& x, int bits) {
  return shifted_right(x, -bits);
}

template <class N>
N product_of_halves(const N& x, const N& y) {
  N result{};
  for (int i = 0; i < 2; ++i) {
    u128 sum = 0;
    for (int j = 0; j < 2; ++j) {
      sum = (sum >> 64) + u128(x.limb[i]) * y.limb[j] + result.limb[i + j];
      result.limb[i + j] = u64(sum);
    }
    result.limb[i + 2] = u64(sum >> 64);
  }
  return result;
}

// The quotient and the remainder, for a divisor other than 0 (Knuth, TAOCP 4.3.1, Algorithm D).
template <class N>
__attribute__((noinline)) std::pair<N, N> long_division(const N& dividend, const N& divisor) {
  const int length = bit_length(divisor), n = (length + 63) / 64, scale = 64 * n - length;
  const N v = shifted_left(divisor, scale);
  u64 u[5];
  limbs::copy<4>(u, shifted_left(dividend, scale).limb);
  u[4] = scale ? dividend.limb[3] >> (64 - scale) : 0;
  N quotient{};
  for (int j = 4 - n; j >= 0; --j) {
    // With the divisor's top bit set, this estimate is at most 2 too high.
    const u128 top = u128(u[j + n]) << 64 | u[j + n - 1];
    if (top < v.limb[n - 1]) continue;
    u64 digit = u[j + n] < v.limb[n - 1] ? u64(top / v.limb[n - 1]) : ~u64(0);
    u64 borrow = 0;
    for (int i = 0; i < n; ++i) {
      const u128 taken = u128(digit) * v.limb[i] + borrow;
      borrow = u64(taken >> 64) + (u[j + i] < u64(taken));
      u[j + i] -= u64(taken);
    }
    for (u[j + n] -= borrow; u[j + n] != 0; --digit) {
      u128 sum = 0;
      for (int i = 0; i < n; ++i) u[j + i] = u64(sum = (sum >> 64) + u[j + i] + v.limb[i]);
      u[j + n] += u64(sum >> 64);
    }
    quotient.limb[j] = digit;
  }
  return {quotient, shifted_right(N{{u[0], u[1], u[2], u[3]}}, scale)};
}

// The quotient, or else the remainder. Circuits for long integers mostly divide by a power of two.
template <class N>
N divide(const N& dividend, const N& divisor, bool wants_quotient) {
  N below, result;
  limbs::subtract<4>(below.limb, divisor.limb, N::plain(1).limb);
  u64 shared_bits = 0;
  for (int i = 0; i < 4; ++i) shared_bits |= below.limb[i] & divisor.limb[i];
  if (shared_bits) {
    const auto [quotient, remainder] = long_division(dividend, divisor);
    copy(result, wants_quotient ? quotient : remainder);
  } else if (wants_quotient) {
    result = shifted_right(dividend, bit_length(below));
  } else {
    for (int i = 0; i < 4; ++i) result.limb[i] = dividend.limb[i] & below.limb[i];
  }
  return result;
}

}  // namespace witness::integers

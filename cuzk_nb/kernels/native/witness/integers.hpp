// A field element's four limbs, read as an unsigned integer.
#pragma once
#include <algorithm>
#include <functional>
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

// The 64 bits of x from bit `first` up. Bits outside x are zeros.
template <class N>
u64 bits_from(const N& x, int first) {
  const auto limb = [&x](int i) { return 0 <= i && i < 4 ? x.limb[i] : 0; };
  return u64((u128(limb((first >> 6) + 1)) << 64 | limb(first >> 6)) >> (first & 63));
}

template <class N>
N shifted_right(const N& x, int bits) {
  N result;
  for (int i = 0; i < 4; ++i) result.limb[i] = bits_from(x, 64 * i + bits);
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
std::pair<N, N> divide(const N& dividend, const N& divisor) {
  const int length = bit_length(divisor), n = (length + 63) / 64, scale = 64 * n - length;
  const N v = shifted_left(divisor, scale);
  if (v.limb[n - 1] == u64(1) << 63 && std::all_of(v.limb, v.limb + n - 1, std::logical_not())) {
    N remainder = dividend;  // Circuits for long integers mostly divide by a power of two.
    remainder.limb[n - 1] &= divisor.limb[n - 1] - 1;
    std::fill(remainder.limb + n, remainder.limb + 4, 0);
    return {shifted_right(dividend, length - 1), remainder};
  }
  u64 u[5];
  for (int i = 0; i < 5; ++i) u[i] = bits_from(dividend, 64 * i - scale);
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

}  // namespace witness::integers

// A sum of many products, which is reduced only once. Hashes such as Poseidon consist of these.
#pragma once
#include <algorithm>

#include "witness/integers.hpp"

namespace witness {

template <class Fr>
class LongSum {
  using u128 = limbs::u128;

 public:
  // Adds x·k. x is plain, and k is in Montgomery form and must outlive the sum.
  __attribute__((always_inline)) void add(const Fr& x, const Fr& k) {
    if (waiting == MOST_WAITING) add_waiting();
    integers::copy(values[waiting], x);
    factors[waiting++] = &k;
  }

  // Returns the sum, and starts a new one.
  //
  // This is Montgomery's reduction with one more step than usual, for the ninth limb. That leaves
  // the sum over 2^64·R, below 2p, and the last product takes out the 2^64.
  Fr take() {
    add_waiting();
    for (int i = 0; i < 5; ++i) {
      const u64 multiple = total[i] * Fr::Parameters::minus_inverse()[0];
      u128 carry = 0;
      for (int j = i; j < LIMBS; ++j) {
        carry += total[j] + (j < i + 4 ? u128(multiple) * Fr::modulus().limb[j - i] : 0);
        total[j] = u64(carry);
        carry >>= 64;
      }
    }
    const Fr below_p = Fr::from_limbs(total + 5) + Fr::zero();
    std::fill_n(total, LIMBS, 0);
    return below_p * two_to_64;
  }

 private:
  static constexpr u32 MOST_WAITING = 32;
  static constexpr int LIMBS = 9;

  // Goes column by column through all the products (Comba), so the carries stay in registers.
  __attribute__((noinline)) void add_waiting() {
    u128 sum = 0;
#pragma GCC unroll 9
    for (int column = 0; column < LIMBS; ++column) {
      u64 overflows = 0;
      sum += total[column];
      for (u32 t = 0; t < waiting && column < 7; ++t) {
#pragma GCC unroll 4
        for (int i = column < 4 ? 0 : column - 3; i <= lesser(column, 3); ++i) {
          const u128 product = u128(values[t].limb[i]) * factors[t]->limb[column - i];
          sum += product;
          overflows += sum < product;
        }
      }
      total[column] = u64(sum);
      sum = sum >> 64 | u128(overflows) << 64;
    }
    waiting = 0;
  }

  const Fr two_to_64 = Fr{{0, 1}}.to_montgomery();
  u64 total[LIMBS] = {};
  u32 waiting = 0;
  Fr values[MOST_WAITING];
  const Fr* factors[MOST_WAITING];
};

}  // namespace witness

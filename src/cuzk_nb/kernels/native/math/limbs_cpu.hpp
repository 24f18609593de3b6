// Multi-limb arithmetic for CPUs, 64 bits to a limb: MULX and ADX where the processor has them,
// else portable C++. The choice is made at run time, so one build serves every x86-64.
#pragma once
#include "math/platform.hpp"

#ifdef __x86_64__
#include <x86intrin.h>
#endif

namespace limbs {

using u128 = unsigned __int128;

constexpr bool FUSES_PRODUCTS = false;

extern bool use_adx;

#define CUZK_HOT inline __attribute__((always_inline))

CUZK_HOT u8 add_with_carry(u8 carry, u64 a, u64 b, u64* sum) {
#ifdef __x86_64__
  return _addcarry_u64(carry, a, b, sum);
#else
  const u128 wide = u128(a) + b + carry;
  *sum = u64(wide);
  return u8(wide >> 64);
#endif
}

CUZK_HOT u8 subtract_with_borrow(u8 borrow, u64 a, u64 b, u64* difference) {
#ifdef __x86_64__
  return _subborrow_u64(borrow, a, b, difference);
#else
  const u128 wide = u128(a) - b - borrow;
  *difference = u64(wide);
  return u8(wide >> 64) & 1;
#endif
}

// r = a + b mod 2^(64N).
template <int N>
CUZK_HOT void add(u64* r, const u64* a, const u64* b) {
  u8 carry = 0;
  CUZK_UNROLL
  for (int i = 0; i < N; ++i) carry = add_with_carry(carry, a[i], b[i], r + i);
}

// r = a - b mod 2^(64N). Returns all ones if a < b, else zero.
template <int N>
CUZK_HOT u64 subtract(u64* r, const u64* a, const u64* b) {
  u8 borrow = 0;
  CUZK_UNROLL
  for (int i = 0; i < N; ++i) borrow = subtract_with_borrow(borrow, a[i], b[i], r + i);
  return -u64(borrow);
}

// t[0..N] += a[0..N)·b, where the sum is known to fit.
template <int N, bool ADX>
CUZK_HOT void add_product(u64* t, const u64* a, u64 b) {
#ifdef __x86_64__
  if constexpr (ADX) {
    // Low halves ride the overflow flag and high halves the carry flag: two chains at once.
#define CUZK_START "xor %k[lo], %k[lo]\n"
#define CUZK_STEP(j, next) \
  "mulx 8*" #j "(%[a]), %[lo], %[hi]\n adox %[lo], %" #j "\n adcx %[hi], %" #next "\n"
#define CUZK_FOUR_STEPS CUZK_STEP(0, 1) CUZK_STEP(1, 2) CUZK_STEP(2, 3) CUZK_STEP(3, 4)
#define CUZK_END(top) "mov $0, %k[lo]\n adox %[lo], %" #top
    static_assert(N == 4 || N == 6);
    const auto& operand = *reinterpret_cast<const u64(*)[N]>(a);
    u64 lo, hi;
    if constexpr (N == 4) {
      asm(CUZK_START CUZK_FOUR_STEPS CUZK_END(4)
          : "+&r"(t[0]), "+&r"(t[1]), "+&r"(t[2]), "+&r"(t[3]),
            "+&r"(t[4]), [lo] "=&r"(lo), [hi] "=&r"(hi)
          : [a] "r"(a), "d"(b), "m"(operand)
          : "cc");
    } else {
      asm(CUZK_START CUZK_FOUR_STEPS CUZK_STEP(4, 5) CUZK_STEP(5, 6) CUZK_END(6)
          : "+&r"(t[0]), "+&r"(t[1]), "+&r"(t[2]), "+&r"(t[3]), "+&r"(t[4]), "+&r"(t[5]),
            "+&r"(t[6]), [lo] "=&r"(lo), [hi] "=&r"(hi)
          : [a] "r"(a), "d"(b), "m"(operand)
          : "cc");
    }
    return;
#undef CUZK_START
#undef CUZK_STEP
#undef CUZK_FOUR_STEPS
#undef CUZK_END
  }
#endif
  u64 carry = 0;
  CUZK_UNROLL
  for (int j = 0; j < N; ++j) {
    const u128 wide = u128(a[j]) * b + t[j] + carry;
    t[j] = u64(wide);
    carry = u64(wide >> 64);
  }
  t[N] += carry;
}

template <class P, int N, bool ADX>
CUZK_HOT void montgomery_with(u64* r, const u64* a, const u64* b) {
  u64 t[2 * N] = {};
  CUZK_UNROLL
  for (int i = 0; i < N; ++i) {
    add_product<N, ADX>(t + i, a, b[i]);
    add_product<N, ADX>(t + i, P::modulus(), t[i] * P::minus_inverse()[0]);
  }
  CUZK_UNROLL
  for (int i = 0; i < N; ++i) r[i] = t[N + i];
}

// r = a·b / R mod p, below 2p. Operand scanning with the reduction interleaved (Koç, Acar,
// Kaliski 1996: CIOS); the modulus's spare bit keeps every row within N + 1 limbs.
template <class P, int N>
CUZK_HOT void montgomery(u64* r, const u64* a, const u64* b) {
  static_assert(P::BITS < 64 * N);
  if (use_adx) {
    montgomery_with<P, N, true>(r, a, b);
  } else {
    montgomery_with<P, N, false>(r, a, b);
  }
}

template <class P, int N>
CUZK_HOT void montgomery_square(u64* r, const u64* a) {
  montgomery<P, N>(r, a, a);
}

#undef CUZK_HOT

}  // namespace limbs

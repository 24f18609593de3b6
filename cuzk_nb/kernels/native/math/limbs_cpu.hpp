// Multi-limb arithmetic for CPUs, 64 bits to a limb: MULX and ADX where the processor has them,
// else portable C++. The choice is made at run time, so one build serves every x86-64.
#pragma once
#include "math/platform.hpp"

namespace limbs {

using u128 = unsigned __int128;

extern bool use_adx;

#ifdef __x86_64__

// Compilers break carry chains up and pass the limbs through memory, so each chain is one
// statement: `first` on t[0] and b[0], then `rest` on each further pair of limbs.
#define CUZK_LINK(op, i) op " %[b" #i "], %[t" #i "]\n"
#define CUZK_LINKS_4(first, rest) \
  CUZK_LINK(first, 0) CUZK_LINK(rest, 1) CUZK_LINK(rest, 2) CUZK_LINK(rest, 3)
#define CUZK_LINKS_6(first, rest) CUZK_LINKS_4(first, rest) CUZK_LINK(rest, 4) CUZK_LINK(rest, 5)
#define CUZK_T(i) [t##i] "+&r"(t[i])
#define CUZK_B(i) [b##i] "rm"(b[i])
#define CUZK_CHAIN(before, first, rest, after, operand)                                   \
  static_assert(N == 4 || N == 6);                                                        \
  if constexpr (N == 4) {                                                                 \
    asm inline(before CUZK_LINKS_4(first, rest) after                                     \
               : CUZK_T(0), CUZK_T(1), CUZK_T(2), CUZK_T(3) operand                       \
               : CUZK_B(0), CUZK_B(1), CUZK_B(2), CUZK_B(3)                               \
               : "cc");                                                                   \
  } else {                                                                                \
    asm inline(before CUZK_LINKS_6(first, rest) after                                     \
               : CUZK_T(0), CUZK_T(1), CUZK_T(2), CUZK_T(3), CUZK_T(4), CUZK_T(5) operand \
               : CUZK_B(0), CUZK_B(1), CUZK_B(2), CUZK_B(3), CUZK_B(4), CUZK_B(5)         \
               : "cc");                                                                   \
  }
#define CUZK_MASK , [mask] "+&r"(mask)

template <int N>
CUZK_HOT void add_to(u64* t, const u64* b) {
  CUZK_CHAIN("", "add", "adc", "", )
}

template <int N>
CUZK_HOT u64 subtract_from(u64* t, const u64* b) {
  u64 mask = 0;
  CUZK_CHAIN("", "sub", "sbb", "sbb %[mask], %[mask]", CUZK_MASK)
  return mask;
}

// t = b, if the mask is all ones. A branch would be a coin toss.
template <int N>
CUZK_HOT void replace_if(u64 mask, u64* t, const u64* b) {
  CUZK_CHAIN("test %[mask], %[mask]\n", "cmovnz", "cmovnz", "", CUZK_MASK)
}

#undef CUZK_LINK
#undef CUZK_LINKS_4
#undef CUZK_LINKS_6
#undef CUZK_T
#undef CUZK_B
#undef CUZK_CHAIN
#undef CUZK_MASK

#else

template <int N>
CUZK_HOT void add_to(u64* t, const u64* b) {
  u128 wide = 0;
  CUZK_UNROLL
  for (int i = 0; i < N; ++i) t[i] = u64(wide = (wide >> 64) + t[i] + b[i]);
}

template <int N>
CUZK_HOT u64 subtract_from(u64* t, const u64* b) {
  u128 wide = 0;
  CUZK_UNROLL
  for (int i = 0; i < N; ++i) t[i] = u64(wide = u128(t[i]) - b[i] - (wide >> 127));
  return u64(wide >> 64);
}

template <int N>
CUZK_HOT void replace_if(u64 mask, u64* t, const u64* b) {
  CUZK_UNROLL
  for (int i = 0; i < N; ++i) t[i] ^= (t[i] ^ b[i]) & mask;
}

#endif

template <int N>
CUZK_HOT void copy(u64* r, const u64* a) {
  CUZK_UNROLL
  for (int i = 0; i < N; ++i) r[i] = a[i];
}

// r = a + b mod 2^(64N).
template <int N>
CUZK_HOT void add(u64* r, const u64* a, const u64* b) {
  u64 t[N];
  copy<N>(t, a);
  add_to<N>(t, b);
  copy<N>(r, t);
}

// r = a - b mod 2^(64N). Returns all ones if a < b, else zero.
template <int N>
CUZK_HOT u64 subtract(u64* r, const u64* a, const u64* b) {
  u64 t[N];
  copy<N>(t, a);
  const u64 borrowed = subtract_from<N>(t, b);
  copy<N>(r, t);
  return borrowed;
}

// t[0..9) += b[0..8), which is overwritten. An addition into memory would be slow on Intel's cores.
CUZK_HOT void accumulate(u64 (&t)[9], u64 (&b)[8]) {
#ifdef __x86_64__
  asm("add (%[t]), %0\n adc 8(%[t]), %1\n adc 16(%[t]), %2\n adc 24(%[t]), %3\n"
      "adc 32(%[t]), %4\n adc 40(%[t]), %5\n adc 48(%[t]), %6\n adc 56(%[t]), %7\n"
      "adcq $0, 64(%[t])"
      : "+&r"(b[0]), "+&r"(b[1]), "+&r"(b[2]), "+&r"(b[3]), "+&r"(b[4]), "+&r"(b[5]), "+&r"(b[6]),
        "+&r"(b[7]), "+m"(t)
      : [t] "r"(t)
      : "cc");
  copy<8>(t, b);
#else
  u128 wide = 0;
  for (int i = 0; i < 8; ++i) t[i] = u64(wide = (wide >> 64) + t[i] + b[i]);
  t[8] += u64(wide >> 64);
#endif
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

// r = Σ a[k]·b[k] / R mod p, over K products.
template <class P, int N, bool ADX, int K>
CUZK_HOT void montgomery_with(u64* r, const u64* const (&a)[K], const u64* const (&b)[K]) {
  u64 t[2 * N] = {};
  CUZK_UNROLL
  for (int i = 0; i < N; ++i) {
    CUZK_UNROLL
    for (int k = 0; k < K; ++k) add_product<N, ADX>(t + i, a[k], b[k][i]);
    add_product<N, ADX>(t + i, P::modulus(), t[i] * P::minus_inverse()[0]);
  }
  copy<N>(r, t + N);
}

// r = Σ a[k]·b[k] / R mod p, below 2p. Operand scanning with the reduction interleaved (Koç, Acar,
// Kaliski 1996: CIOS), and one reduction for all the products (Longa, ePrint 2022/367).
template <class P, int N, int K>
CUZK_HOT void montgomery_sum(u64* r, const u64* const (&a)[K], const u64* const (&b)[K]) {
  // A row stays below (K + 1)·p·2^64, which must fit N + 1 limbs. Two spare bits ensure that
  // for K up to 3. For 4, tests/test_arithmetic.py checks it of each curve's q.
  static_assert(K <= 4 && P::BITS + (K > 1 ? 2 : 1) <= 64 * N);
  if (use_adx) {
    montgomery_with<P, N, true>(r, a, b);
  } else {
    montgomery_with<P, N, false>(r, a, b);
  }
}

template <class P, int N>
CUZK_HOT void montgomery(u64* r, const u64* a, const u64* b) {
  montgomery_sum<P, N>(r, {a}, {b});
}

template <class P, int N>
CUZK_HOT void montgomery_square(u64* r, const u64* a) {
  montgomery<P, N>(r, a, a);
}

template <class P, int N>
CUZK_HOT void montgomery_sum(u64* r, const u64* a, const u64* b, const u64* c, const u64* d) {
  montgomery_sum<P, N>(r, {a, c}, {b, d});
}

}  // namespace limbs

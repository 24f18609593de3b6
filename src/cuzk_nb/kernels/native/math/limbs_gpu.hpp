// Multi-limb arithmetic on PTX carry chains, 32 bits to a limb.
#pragma once
#include "math/ptx.hpp"

namespace limbs {

constexpr bool FUSES_PRODUCTS = true;

// r = a + b mod 2^(32N).
template <int N>
CUZK_FN void add(u32* r, const u32* a, const u32* b) {
  r[0] = ptx::add_cc(a[0], b[0]);
  CUZK_UNROLL
  for (int i = 1; i < N; ++i) r[i] = ptx::addc_cc(a[i], b[i]);
}

// r = a - b mod 2^(32N). Returns all ones if a < b, else zero.
template <int N>
CUZK_FN u32 subtract(u32* r, const u32* a, const u32* b) {
  r[0] = ptx::sub_cc(a[0], b[0]);
  CUZK_UNROLL
  for (int i = 1; i < N; ++i) r[i] = ptx::subc_cc(a[i], b[i]);
  return ptx::subc(0, 0);
}

// sum += b·(a[0] + a[2]·2^64 + …), for the even indices below `count`; with CARRY, plus the carry.
//
// A 64-bit product must land on an aligned register pair. The products of every second limb do not
// overlap, so a number is held as even + 2^32·odd, each half has a carry chain of its own, and a
// limb product costs one instruction.
template <bool CARRY = false>
CUZK_FN void chain(u32* sum, const u32* a, int count, u32 b) {
  CUZK_UNROLL
  for (int i = 0; i < count; i += 2) {
    if (CARRY || i) {
      ptx::madc_wide_cc(sum[i], sum[i + 1], a[i], b);
    } else {
      ptx::mad_wide_cc(sum[i], sum[i + 1], a[i], b);
    }
  }
}

// r = a·b by schoolbook rows. With ABOVE, only the terms a[j]·b[i] that have j > i.
template <int N, bool ABOVE = false>
CUZK_FN void schoolbook(u32* r, const u32* a, const u32* b) {
  u32 even[2 * N] = {}, odd[2 * N] = {};
  CUZK_UNROLL
  for (int i = 0; i < N; ++i) {
    CUZK_UNROLL
    for (int k = 0; k < 2; ++k) {
      const int j = k + (ABOVE ? i + 1 : 0);
      if (j >= N) continue;
      u32* sum = (i + j) % 2 ? odd + i + j - 1 : even + i + j;
      chain(sum, a + j, N - j, b[i]);
      // A chain that ends with a's top limb ends on a fresh pair, which cannot overflow.
      if (i && j % 2 == 0) sum[N - j] = ptx::addc(0, 0);
    }
  }
  r[0] = even[0];
  add<2 * N - 1>(r + 1, even + 1, odd);
}

// r = a·b in 3N²/4 limb products (Karatsuba and Ofman 1962). The additions that this takes go to
// another unit than the products, and that unit has time to spare.
template <int N>
CUZK_FN void multiply(u32* r, const u32* a, const u32* b) {
  constexpr int H = N / 2;
  u32 a_sum[H], b_sum[H], middle[N + 1];
  add<H>(a_sum, a, a + H);
  const u32 a_carry = ptx::addc(0, 0);
  add<H>(b_sum, b, b + H);
  const u32 b_carry = ptx::addc(0, 0);
  schoolbook<H>(middle, a_sum, b_sum);
  middle[N] = a_carry & b_carry;
  CUZK_UNROLL
  for (int i = 0; i < H; ++i) a_sum[i] &= -b_carry, b_sum[i] &= -a_carry;
  add<H>(middle + H, middle + H, a_sum);
  middle[N] = ptx::addc(middle[N], 0);
  add<H>(middle + H, middle + H, b_sum);
  middle[N] = ptx::addc(middle[N], 0);

  schoolbook<H>(r, a, b);
  middle[N] += subtract<N>(middle, middle, r);
  schoolbook<H>(r + N, a + H, b + H);
  middle[N] += subtract<N>(middle, middle, r + N);
  add<N + 1>(r + H, r + H, middle);
  CUZK_UNROLL
  for (int i = H + N + 1; i < 2 * N; ++i) r[i] = ptx::addc_cc(r[i], 0);
}

// r = a² in N(N + 1)/2 limb products.
template <int N>
CUZK_FN void square(u32* r, const u32* a) {
  schoolbook<N, true>(r, a, a);
  add<2 * N>(r, r, r);
  ptx::mad_wide_cc(r[0], r[1], a[0], a[0]);
  CUZK_UNROLL
  for (int i = 1; i < N; ++i) ptx::madc_wide_cc(r[2 * i], r[2 * i + 1], a[i], a[i]);
}

// The running value of a Montgomery reduction (Montgomery 1985): N + 1 limbs, as even + 2^32·odd.
template <class P, int N>
struct Reduction {
  static_assert(P::BITS < 32 * N, "the running value needs a spare bit");
  u32 even[N] = {}, odd[N] = {};

  // Adds a·b, and with CARRY the carry that shift() left.
  template <bool CARRY>
  CUZK_FN void add_product(const u32* a, u32 b) {
    chain<CARRY>(odd, a + 1, N, b);  // cannot overflow: the whole value fits N + 1 limbs
    chain(even, a, N, b);
    odd[N - 1] = ptx::addc(odd[N - 1], 0);
  }

  // Adds the multiple of p that clears the lowest limb.
  template <bool CARRY>
  CUZK_FN void clear_low_limb() {
    const u32* p = P::modulus();
    if constexpr (P::LOW_WORD == 0xffffffff00000001) {  // Two limbs need no product.
      const u32 low = even[0], m = -low;
      odd[0] = CARRY ? ptx::addc_cc(odd[0], low) : ptx::add_cc(odd[0], low);
      odd[1] = ptx::addc_cc(odd[1], low ? ~low : 0);
      chain<true>(odd + 2, p + 3, N - 2, m);
      even[0] = ptx::add_cc(low, m);
      even[1] = ptx::addc_cc(even[1], 0);
      chain<true>(even + 2, p + 2, N - 2, m);
      odd[N - 1] = ptx::addc(odd[N - 1], 0);
    } else {
      add_product<CARRY>(p, even[0] * P::minus_inverse()[0]);
    }
  }

  // Divides by 2^32, which swaps the halves, and brings in `top` as limb N - 1. Leaves a carry
  // that belongs to odd[0].
  CUZK_FN void shift(u32 top = 0) {
    const u32 straggler = even[1];
    CUZK_UNROLL
    for (int i = 0; i < N; ++i) {
      even[i] = odd[i];
      odd[i] = i + 2 < N ? even[i + 2] : i + 2 == N ? top : 0;
    }
    even[0] = ptx::add_cc(even[0], straggler);
  }

  // Joins the halves, after a shift().
  CUZK_FN void finish(u32* r) const {
    r[0] = even[0];
    CUZK_UNROLL
    for (int i = 1; i < N; ++i) r[i] = ptx::addc_cc(even[i], odd[i - 1]);
  }
};

// r = wide / R mod p, below wide / R + p, in N² limb products.
template <class P, int N>
CUZK_FN void reduce(u32* r, const u32* wide) {
  Reduction<P, N> t;
  CUZK_UNROLL
  for (int i = 0; i < N; ++i) t.even[i] = wide[i];
  CUZK_UNROLL
  for (int i = 0; i < N; ++i) {
    i ? t.template clear_low_limb<true>() : t.template clear_low_limb<false>();
    t.shift(wide[N + i]);
  }
  t.finish(r);
}

// These three give a·b / R, a² / R and (a·b + c·d) / R mod p, below 2p.

template <class P, int N>
CUZK_FN void montgomery(u32* r, const u32* a, const u32* b) {
  u32 wide[2 * N];
  multiply<N>(wide, a, b);
  reduce<P, N>(r, wide);
}

template <class P, int N>
CUZK_FN void montgomery_square(u32* r, const u32* a) {
  u32 wide[2 * N];
  square<N>(wide, a);
  reduce<P, N>(r, wide);
}

template <class P, int N>
CUZK_FN void montgomery_sum(u32* r, const u32* a, const u32* b, const u32* c, const u32* d) {
  static_assert(P::BITS + 2 <= 32 * N);
  u32 wide[2 * N], other[2 * N];
  multiply<N>(wide, a, b);
  multiply<N>(other, c, d);
  add<2 * N>(wide, wide, other);
  reduce<P, N>(r, wide);
}

}  // namespace limbs

// Multi-limb arithmetic on PTX carry chains, 32 bits to a limb.
#pragma once
#include "math/ptx.hpp"

namespace limbs {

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

// sum += b·(a[0] + a[2]·2^64 + …), for the even indices below `count`, and the carry if asked.
//
// A 64-bit product must land on an aligned register pair. The products of every second limb do not
// overlap, so a number is held as even + 2^32·odd, each half has a carry chain of its own, and a
// limb product costs one instruction.
CUZK_FN void chain(u32* sum, const u32* a, int count, u32 b, bool carry = false) {
  CUZK_UNROLL
  for (int i = 0; i < count; i += 2) {
    if (carry || i) {
      ptx::madc_wide_cc(sum[i], sum[i + 1], a[i], b);
    } else {
      ptx::mad_wide_cc(sum[i], sum[i + 1], a[i], b);
    }
  }
}

// r = a² in N(N + 1)/2 limb products: twice those above the diagonal, and then the diagonal.
template <int N>
CUZK_FN void square(u32* r, const u32* a) {
  u32 even[2 * N] = {}, odd[2 * N] = {};
  CUZK_UNROLL
  for (int i = 0; i < N; ++i) {
    CUZK_UNROLL
    for (int j = i + 1; j < i + 3; ++j) {
      if (j >= N) continue;
      u32* sum = (i + j) % 2 ? odd + i + j - 1 : even + i + j;
      chain(sum, a + j, N - j, a[i]);
      // A chain that ends with a's top limb ends on a fresh pair, which cannot overflow.
      if (i && j % 2 == 0) sum[N - j] = ptx::addc(0, 0);
    }
  }
  r[0] = 0;
  add<2 * N - 1>(r + 1, even + 1, odd);
  add<2 * N>(r, r, r);
  ptx::mad_wide_cc(r[0], r[1], a[0], a[0]);
  CUZK_UNROLL
  for (int i = 1; i < N; ++i) ptx::madc_wide_cc(r[2 * i], r[2 * i + 1], a[i], a[i]);
}

// The running value of a Montgomery reduction (Montgomery 1985): N + 1 limbs, as even + 2^32·odd.
template <class P, int N>
struct Running {
  static_assert(P::BITS < 32 * N, "the running value needs a spare bit");
  u32 even[N] = {}, odd[N] = {};

  // Adds a·b. If `shifted`, also the carry that shift() left.
  CUZK_FN void add_product(const u32* a, u32 b, bool shifted = false) {
    chain(odd, a + 1, N, b, shifted);  // cannot overflow: the whole value fits N + 1 limbs
    chain(even, a, N, b);
    odd[N - 1] = ptx::addc(odd[N - 1], 0);
  }

  // Adds the multiple of p that clears the lowest limb.
  CUZK_FN void clear_low_limb(bool shifted = false) {
    add_product(P::modulus(), even[0] * P::minus_inverse()[0], shifted);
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

// r = a·b / R mod p, below 2p. Operand scanning with the reduction interleaved (Koç, Acar, Kaliski
// 1996: CIOS): 2N² limb products. Karatsuba's additions cost a GPU more than the products it saves.
template <class P, int N>
CUZK_FN void montgomery(u32* r, const u32* a, const u32* b) {
  Running<P, N> t;
  CUZK_UNROLL
  for (int i = 0; i < N; ++i) {
    t.add_product(a, b[i], i > 0);
    t.clear_low_limb();
    t.shift();
  }
  t.finish(r);
}

// r = (a·b + c·d) / R mod p, below 2p, in 3N² limb products.
template <class P, int N>
CUZK_FN void montgomery_sum(u32* r, const u32* a, const u32* b, const u32* c, const u32* d) {
  static_assert(P::BITS + 2 <= 32 * N);
  Running<P, N> t;
  CUZK_UNROLL
  for (int i = 0; i < N; ++i) {
    t.add_product(a, b[i], i > 0);
    t.add_product(c, d[i]);
    t.clear_low_limb();
    t.shift();
  }
  t.finish(r);
}

// r = a² / R mod p, below 2p.
template <class P, int N>
CUZK_FN void montgomery_square(u32* r, const u32* a) {
  u32 wide[2 * N];
  square<N>(wide, a);
  Running<P, N> t;
  CUZK_UNROLL
  for (int i = 0; i < N; ++i) t.even[i] = wide[i];
  CUZK_UNROLL
  for (int i = 0; i < N; ++i) {
    t.clear_low_limb(i > 0);
    t.shift(wide[N + i]);
  }
  t.finish(r);
}

// Whether R - p ends in the limbs 0 and 2^32 - 1, as it does for the scalars of BLS12-381.
template <class P>
constexpr bool HAS_SPARSE_END = P::LOW_WORD == 0xffffffff00000001;

// For such a p, r - m = a·b / R mod p, between -p and p. Adding m[i]·(R - p) clears the lowest limb
// if m[i] is that limb, so two limb products a row are free; subtracting m takes the R's out again.
template <class P, int N>
CUZK_FN void montgomery_sparse(u32* r, u32* m, const u32* a, const u32* b) {
  Running<P, N> t;
  CUZK_UNROLL
  for (int i = 0; i < N; ++i) {
    t.add_product(a, b[i], i > 0);
    m[i] = t.even[0];
    chain(t.odd + 2, P::complement() + 3, N - 2, m[i]);
    t.even[1] = ptx::add_cc(t.even[1], m[i]);
    chain(t.even + 2, P::complement() + 2, N - 2, m[i], true);
    t.odd[N - 1] = ptx::addc(t.odd[N - 1], 0);
    t.shift();
  }
  t.finish(r);
}

}  // namespace limbs

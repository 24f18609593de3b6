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

// The running value of a Montgomery product, held as even + 2^32·odd.
//
// A 64-bit product must land on an aligned register pair. The products of a's even limbs do not
// overlap one another, nor do those of its odd limbs, so each half has an accumulator and a carry
// chain of its own, and a limb product costs one instruction.
template <int N>
struct Accumulator {
  u32 even[N] = {}, odd[N] = {};

  // Adds a·b, and with `CARRY` the carry that shift() left.
  template <bool CARRY>
  CUZK_FN void add_product(const u32* a, u32 b) {
    chain<CARRY>(odd, a + 1, b);  // cannot overflow: the whole value fits N + 1 limbs
    chain<false>(even, a, b);
    odd[N - 1] = ptx::addc(odd[N - 1], 0);
  }

  // Divides by 2^32, which swaps the halves. Leaves a carry that belongs to odd[0].
  CUZK_FN void shift() {
    const u32 straggler = even[1];
    CUZK_UNROLL
    for (int i = 0; i < N; ++i) {
      even[i] = odd[i];
      odd[i] = i + 2 < N ? even[i + 2] : 0;
    }
    even[0] = ptx::add_cc(even[0], straggler);
  }

  // Joins the halves, after a shift().
  CUZK_FN void finish(u32* r) const {
    r[0] = even[0];
    CUZK_UNROLL
    for (int i = 1; i < N; ++i) r[i] = ptx::addc_cc(even[i], odd[i - 1]);
  }

 private:
  template <bool CARRY>
  static CUZK_FN void chain(u32* sum, const u32* a, u32 b) {
    if constexpr (CARRY) {
      ptx::madc_wide_cc(sum[0], sum[1], a[0], b);
    } else {
      ptx::mad_wide_cc(sum[0], sum[1], a[0], b);
    }
    CUZK_UNROLL
    for (int i = 2; i < N; i += 2) ptx::madc_wide_cc(sum[i], sum[i + 1], a[i], b);
  }
};

// r = a·b / R, or with `TWO` (a·b + c·d) / R, mod p and below 2p. Operand scanning with the
// reduction interleaved (Koç, Acar, Kaliski 1996: CIOS): 2N² limb products, or 3N² with `TWO`.
template <class P, int N, bool TWO = false>
CUZK_FN void montgomery(u32* r, const u32* a, const u32* b, const u32* c = nullptr,
                        const u32* d = nullptr) {
  static_assert(P::BITS + (TWO ? 2 : 1) <= 32 * N, "the accumulator needs spare bits");
  Accumulator<N> t;
  CUZK_UNROLL
  for (int i = 0; i < N; ++i) {
    if (i == 0) {
      t.template add_product<false>(a, b[i]);
    } else {
      t.template add_product<true>(a, b[i]);
    }
    if constexpr (TWO) t.template add_product<false>(c, d[i]);
    t.template add_product<false>(P::modulus(), t.even[0] * P::minus_inverse()[0]);
    t.shift();
  }
  t.finish(r);
}

}  // namespace limbs

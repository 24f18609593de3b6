// Modular inversion by division steps (Bernstein and Yang, "Fast constant-time gcd computation and
// modular inversion", 2019), starting from δ = 1/2. It costs about as much as 40 products.
#pragma once
#include "math/platform.hpp"

namespace divsteps {

using i64 = long long;

constexpr int STEPS = 30;  // at a time, so that a matrix entry fits 32 bits
constexpr int LOW_BITS = (1 << STEPS) - 1;

// A signed integer in base 2^30. Only the top digit can be negative.
template <int BITS>
struct Integer {
  static constexpr int DIGITS = BITS / STEPS + 1, LIMBS = (BITS + LIMB_BITS - 1) / LIMB_BITS;
  int digit[DIGITS];

  static CUZK_FN Integer from_limbs(const Limb* limb) {
    Integer r;
    CUZK_UNROLL
    for (int i = 0; i < DIGITS; ++i) {
      const int k = i * STEPS / LIMB_BITS, shift = i * STEPS % LIMB_BITS;
      const Limb above = shift && k + 1 < LIMBS ? limb[k + 1] << (LIMB_BITS - shift) : 0;
      r.digit[i] = (limb[k] >> shift | above) & LOW_BITS;
    }
    return r;
  }

  CUZK_FN void to_limbs(Limb* limb) const {
    CUZK_UNROLL
    for (int k = 0; k < LIMBS; ++k) limb[k] = 0;
    CUZK_UNROLL
    for (int i = 0; i < DIGITS; ++i) {
      const int k = i * STEPS / LIMB_BITS, shift = i * STEPS % LIMB_BITS;
      limb[k] |= Limb(digit[i]) << shift;
      if (shift && k + 1 < LIMBS) limb[k + 1] |= Limb(digit[i]) >> (LIMB_BITS - shift);
    }
  }

  CUZK_FN bool is_negative() const { return digit[DIGITS - 1] < 0; }

  CUZK_FN bool is_zero() const {
    int any = 0;
    CUZK_UNROLL
    for (int i = 0; i < DIGITS; ++i) any |= digit[i];
    return any == 0;
  }

  // (Σ 2^(30·i)·term(i)) / 2^(30·DROPPED), where the division is exact.
  template <int DROPPED, class Term>
  static CUZK_FN Integer sum(Term term) {
    Integer r;
    i64 carry = DROPPED ? term(0) >> STEPS : 0;
    CUZK_UNROLL
    for (int i = 0; i < DIGITS; ++i) {
      if (i + DROPPED < DIGITS) carry += term(i + DROPPED);
      r.digit[i] = i + 1 < DIGITS ? int(carry & LOW_BITS) : int(carry);
      carry >>= STEPS;
    }
    return r;
  }
};

// 30 steps take (f, g) to (u·f + v·g, q·f + r·g) / 2^30. They depend on the low digits alone.
struct Transition {
  int u = 1, v = 0, q = 0, r = 1;

  CUZK_FN Transition(int& twice_delta, u32 f, u32 g) {
    CUZK_UNROLL
    for (int step = 0; step < STEPS; ++step) {
      const int odd = -int(g & 1), swap = odd & -int(twice_delta > 0);
      // An odd g gains f. With δ > 0 it loses f instead, and f takes g's old value.
      g += ((f ^ swap) - swap) & odd;
      q += ((u ^ swap) - swap) & odd;
      r += ((v ^ swap) - swap) & odd;
      f += g & swap;
      u = 2 * (u + (q & swap));
      v = 2 * (v + (r & swap));
      g >>= 1;
      twice_delta = (twice_delta ^ swap) - swap + 2;
    }
  }
};

// result = numerator / x mod p, or 0 if x is 0.
//
// Throughout, d·x = f·numerator and e·x = g·numerator mod p. The steps end with g = 0 and f = ±1.
template <class P>
CUZK_FN void divide(Limb* result, const Limb* numerator, const Limb* x) {
  using Int = Integer<P::BITS>;
  const Int p = Int::from_limbs(P::modulus());
  const auto exactly = [](int s, const Int& a, int t, const Int& b) {
    return Int::template sum<1>([&](int i) { return i64(s) * a.digit[i] + i64(t) * b.digit[i]; });
  };
  const auto modulo_p = [&](int s, const Int& a, int t, const Int& b) {
    const u32 low = u32(s) * u32(a.digit[0]) + u32(t) * u32(b.digit[0]);
    const int k = int(low * u32(P::minus_inverse()[0]) << 2) >> 2;  // clears the low digit
    return Int::template sum<1>(
        [&](int i) { return i64(s) * a.digit[i] + i64(t) * b.digit[i] + i64(k) * p.digit[i]; });
  };
  const auto plus_p = [&](int s, const Int& a, int k) {
    return Int::template sum<0>([&](int i) { return i64(s) * a.digit[i] + i64(k) * p.digit[i]; });
  };

  Int f = p, g = Int::from_limbs(x), d = {}, e = Int::from_limbs(numerator);
  for (int twice_delta = 1; !g.is_zero();) {
    const Transition t(twice_delta, f.digit[0], g.digit[0]);
    const Int next_f = exactly(t.u, f, t.v, g);
    g = exactly(t.q, f, t.r, g);
    f = next_f;
    const Int next_d = modulo_p(t.u, d, t.v, e);
    e = modulo_p(t.q, d, t.r, e);
    d = next_d;
  }
  d = plus_p(f.is_negative() ? -1 : 1, d, 0);
  while (!d.is_negative()) d = plus_p(1, d, -1);  // |d| grew by at most p/2 a round.
  while (d.is_negative()) d = plus_p(1, d, 1);
  d.to_limbs(result);
}

}  // namespace divsteps

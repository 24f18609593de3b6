// Modular inversion by a binary gcd. Many of its steps are worked out on single words, and then
// applied to the long integers at once. A GPU takes steps that are the same in all of a warp's
// threads, and a CPU takes fewer, whose time depends on the value.
#pragma once
#include "math/platform.hpp"

namespace divsteps {

using i64 = long long;

// A transition takes STEPS steps, so that an entry of its matrix fits a digit.
#ifdef CUZK_GPU
using Digit = int;
using TwoDigits = i64;
constexpr int STEPS = 30;
#else
using Digit = i64;
using TwoDigits = __int128;
constexpr int STEPS = 60;
#endif
constexpr Digit LOW_BITS = (Digit(1) << STEPS) - 1;

// A signed integer in base 2^STEPS. Only the top digit can be negative.
template <int BITS>
struct Integer {
  static constexpr int DIGITS = BITS / STEPS + 1, LIMBS = (BITS + LIMB_BITS - 1) / LIMB_BITS;
  Digit digit[DIGITS];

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
    Digit any = 0;
    CUZK_UNROLL
    for (int i = 0; i < DIGITS; ++i) any |= digit[i];
    return any == 0;
  }

  // (Σ 2^(STEPS·i)·term(i)) / 2^(STEPS·DROPPED), where the division is exact.
  template <int DROPPED, class Term>
  static CUZK_FN Integer sum(Term term) {
    Integer r;
    TwoDigits carry = DROPPED ? term(0) >> STEPS : 0;
    CUZK_UNROLL
    for (int i = 0; i < DIGITS; ++i) {
      if (i + DROPPED < DIGITS) carry += term(i + DROPPED);
      r.digit[i] = i + 1 < DIGITS ? Digit(carry & LOW_BITS) : Digit(carry);
      carry >>= STEPS;
    }
    return r;
  }

  // (s·a + t·b) / 2^STEPS, where the division is exact.
  static CUZK_FN Integer combination(Digit s, const Integer& a, Digit t, const Integer& b) {
    return sum<1>([&](int i) { return TwoDigits(s) * a.digit[i] + TwoDigits(t) * b.digit[i]; });
  }
};

#ifdef CUZK_GPU

// Division steps (Bernstein and Yang, "Fast constant-time gcd computation and modular inversion",
// 2019), starting from δ = 1/2. An inversion costs about as much as 40 products.
//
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

// Takes STEPS steps on f and g, and returns their transition.
template <class Int>
CUZK_FN Transition advance(Int& f, Int& g, int& twice_delta) {
  const Transition t(twice_delta, f.digit[0], g.digit[0]);
  const Int next_f = Int::combination(t.u, f, t.v, g);
  g = Int::combination(t.q, f, t.r, g);
  f = next_f;
  return t;
}

#else

// The classical steps (Pornin, "Optimized binary GCD for modular inversion", ePrint 2020/972,
// algorithm 2): an odd g becomes |g - f| while f becomes the lesser of the two, and g is halved.
//
// n steps take (f, g) to (u·f + v·g, q·f + r·g) / 2^n, with |u| + |v| ≤ 2^n and |q| + |r| ≤ 2^n.
struct Transition {
  i64 u, v, q, r;
};

constexpr int WORD_STEPS = STEPS / 2;

// Shortens f and g alike to a word each. Their low bits decide exactly which steps subtract, and
// their top bits nearly always tell which of them is the lesser. Values that fit a word stay exact.
template <class Int>
inline void shorten(const Int& f, const Int& g, u64& short_f, u64& short_g) {
  int top = Int::DIGITS - 1;
  while (top > 1 && !(f.digit[top] | g.digit[top])) --top;
  const int spare = __builtin_clzll(f.digit[top] | g.digit[top] | (top == 1) << (63 - STEPS));
  const u64 low = (u64(1) << WORD_STEPS) - 1;
  const auto word = [&](const Int& x) {
    const u64 high = u64(x.digit[top]) << spare, below = u64(x.digit[top - 1]) << (64 - STEPS);
    return ((high | below >> (64 - spare)) & ~low) | (x.digit[0] & low);
  };
  short_f = word(f), short_g = word(g);
}

// Works out WORD_STEPS steps, with all the halvings that follow a subtraction in one shift.
inline Transition steps_on_words(u64 f, u64 g) {
  u64 f_row = 1, g_row = u64(1) << 32;  // u + 2^32·v and q + 2^32·r
  u64 stop = u64(1) << WORD_STEPS;      // 2 to the number of steps that are left
  for (u64 difference = g;;) {
    const int zeros = __builtin_ctzll(difference | stop);
    g >>= zeros, f_row <<= zeros, stop >>= zeros;
    if (stop == 1) break;
    difference = g - f;
    const u64 swap = -u64(g < f), row_difference = g_row - f_row;
    f += difference & swap, f_row += row_difference & swap;
    g = (difference ^ swap) - swap, g_row = (row_difference ^ swap) - swap;
  }
  const i64 u = int(f_row), q = int(g_row);
  return {u, i64(f_row - u) >> 32, q, i64(g_row - q) >> 32};
}

// Takes WORD_STEPS steps on f and g, and returns their transition.
template <class Int>
inline Transition advance_by_word(Int& f, Int& g) {
  u64 short_f, short_g;
  shorten(f, g, short_f, short_g);
  Transition t = steps_on_words(short_f, short_g);
  constexpr i64 SCALE = i64(1) << (STEPS - WORD_STEPS);
  const Int next_f = Int::combination(t.u * SCALE, f, t.v * SCALE, g);
  g = Int::combination(t.q * SCALE, f, t.r * SCALE, g);
  f = next_f;
  // A wrong guess of the lesser can give a negative result, and then its row changes sign too.
  const auto negated = [](const Int& x) {
    return Int::template sum<0>([&x](int i) { return -x.digit[i]; });
  };
  if (f.is_negative()) f = negated(f), t.u = -t.u, t.v = -t.v;
  if (g.is_negative()) g = negated(g), t.q = -t.q, t.r = -t.r;
  return t;
}

// Takes STEPS steps on f and g, and returns their transition. These steps have no δ.
template <class Int>
inline Transition advance(Int& f, Int& g, int&) {
  const Transition a = advance_by_word(f, g), b = advance_by_word(f, g);
  return {b.u * a.u + b.v * a.q, b.u * a.v + b.v * a.r, b.q * a.u + b.r * a.q,
          b.q * a.v + b.r * a.r};
}

#endif

// result = numerator / x mod p, or 0 if x is 0.
//
// Throughout, d·x = f·numerator and e·x = g·numerator mod p. The steps end with g = 0 and f = ±1.
template <class P>
CUZK_FN void divide(Limb* result, const Limb* numerator, const Limb* x) {
  using Int = Integer<P::BITS>;
  const Int p = Int::from_limbs(P::modulus());
  const auto modulo_p = [&](Digit s, const Int& a, Digit t, const Int& b) {
    constexpr int SPARE = LIMB_BITS - STEPS;
    const Limb low = Limb(s) * Limb(a.digit[0]) + Limb(t) * Limb(b.digit[0]);
    const Digit k = Digit(low * P::minus_inverse()[0] << SPARE) >> SPARE;  // clears the low digit
    return Int::template sum<1>([&](int i) {
      return TwoDigits(s) * a.digit[i] + TwoDigits(t) * b.digit[i] + TwoDigits(k) * p.digit[i];
    });
  };
  const auto plus_p = [&](int s, const Int& a, int k) {
    return Int::template sum<0>([&](int i) { return i64(s) * a.digit[i] + i64(k) * p.digit[i]; });
  };

  Int f = p, g = Int::from_limbs(x), d = {}, e = Int::from_limbs(numerator);
  for (int twice_delta = 1; !g.is_zero();) {
    const Transition t = advance(f, g, twice_delta);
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

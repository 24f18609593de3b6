// The pairing's target field, as the tower Fp6 = Fp2[v] / (v³ - ξ), Fp12 = Fp6[w] / (w² - v).
// Karatsuba products and complex squaring as in Devegili, Ó hÉigeartaigh, Scott and Dahab,
// "Multiplication and squaring on pairing-friendly fields" (ePrint 2006/471).
#pragma once
#include <utility>

#include "cpu/endomorphisms.hpp"

template <class Curve>
struct Fp6 {
  using F2 = typename G2<Curve>::Field;
  F2 c0, c1, c2;

  // a·ξ, where ξ = XI + i.
  static F2 times_xi(const F2& a) {
    static_assert(Curve::XI == 1 || Curve::XI == 9);
    const F2 scaled = Curve::XI == 1 ? a : a.doubled().doubled().doubled() + a;
    return {scaled.c0 - a.c1, scaled.c1 + a.c0};
  }

  bool operator==(const Fp6& o) const { return c0 == o.c0 && c1 == o.c1 && c2 == o.c2; }
  CUZK_OUTLINE Fp6 operator+(const Fp6& o) const { return {c0 + o.c0, c1 + o.c1, c2 + o.c2}; }
  CUZK_OUTLINE Fp6 operator-(const Fp6& o) const { return {c0 - o.c0, c1 - o.c1, c2 - o.c2}; }
  Fp6 operator-() const { return Fp6{} - *this; }
  Fp6 times_v() const { return {times_xi(c2), c0, c1}; }

  CUZK_OUTLINE Fp6 operator*(const Fp6& o) const {
    const F2 v0 = c0 * o.c0, v1 = c1 * o.c1, v2 = c2 * o.c2;
    return {v0 + times_xi((c1 + c2) * (o.c1 + o.c2) - v1 - v2),
            (c0 + c1) * (o.c0 + o.c1) - v0 - v1 + times_xi(v2),
            (c0 + c2) * (o.c0 + o.c2) - v0 - v2 + v1};
  }

  // The product with a + b·v.
  CUZK_OUTLINE Fp6 times(const F2& a, const F2& b) const {
    return {F2::sum_of_products(c0, a, c2, times_xi(b)), F2::sum_of_products(c1, a, c0, b),
            F2::sum_of_products(c2, a, c1, b)};
  }

  // The adjugate over the norm.
  Fp6 inverse() const {
    const F2 a = c0.squared() - times_xi(c1 * c2), b = times_xi(c2.squared()) - c0 * c1;
    const F2 c = c1.squared() - c0 * c2;
    const F2 scale = (c0 * a + times_xi(c2 * b + c1 * c)).inverse();
    return {a * scale, b * scale, c * scale};
  }
};

template <class Curve>
struct Fp12 {
  using F6 = Fp6<Curve>;
  using F2 = typename F6::F2;
  F6 even, odd;  // the coefficients of 1, w², w⁴ and of w, w³, w⁵

  static Fp12 one() { return {{F2::one(), {}, {}}, {}}; }

  bool operator==(const Fp12& o) const { return even == o.even && odd == o.odd; }

  Fp12 operator*(const Fp12& o) const {
    const F6 low = even * o.even, high = odd * o.odd;
    return {low + high.times_v(), (even + odd) * (o.even + o.odd) - low - high};
  }

  // The value of a line, 1 + x·w + offset·w³, or offset + x·w² + w³ on an M twist.
  struct Line {
    F2 x, offset;
  };

  Fp12 operator*(const Line& l) const {
    if (Curve::M_TWIST) {
      return {even.times(l.offset, l.x) + odd.times_v().times_v(),
              odd.times(l.offset, l.x) + even.times_v()};
    }
    return {even + odd.times(l.x, l.offset).times_v(), odd + even.times(l.x, l.offset)};
  }

  Fp12 squared() const {
    const F6 cross = even * odd;
    return {(even + odd) * (even + odd.times_v()) - cross - cross.times_v(), cross + cross};
  }

  // The power q⁶. After the easy part of the final exponentiation it is also the inverse.
  Fp12 conjugate() const { return {even, -odd}; }

  Fp12 inverse() const {
    const F6 scale = (even * even - (odd * odd).times_v()).inverse();
    return {even * scale, -(odd * scale)};
  }

  // The power q.
  Fp12 frobenius() const {
    const auto map = [](const F2& c, int k) { return c.conjugate() * frobenius_factor<Curve>(k); };
    return {{even.c0.conjugate(), map(even.c1, 2), map(even.c2, 4)},
            {map(odd.c0, 1), map(odd.c1, 3), map(odd.c2, 5)}};
  }

  // For an exponent above zero, after the easy part of the final exponentiation.
  Fp12 power(u64 exponent) const {
    Fp12 r = *this;
    for (int i = 62 - __builtin_clzll(exponent); i >= 0; --i) {
      r = r.cyclotomic_square();
      if (exponent >> i & 1) r = r * *this;
    }
    return r;
  }

 private:
  // Over Fp4 = Fp2[s] with s = w³, (a + b·w + c·w²)² = 3a² - 2a' + (3s·c² + 2b')·w + (3b² -
  // 2c')·w², where ' negates s (Granger and Scott, ePrint 2009/565).
  Fp12 cyclotomic_square() const {
    const auto square = [](const F2& x, const F2& y) {
      const F2 xx = x.squared(), yy = y.squared();
      return std::pair{xx + F6::times_xi(yy), (x + y).squared() - xx - yy};
    };
    const auto minus = [](const F2& t, const F2& z) { return (t - z).doubled() + t; };  // 3t - 2z
    const auto plus = [](const F2& t, const F2& z) { return (t + z).doubled() + t; };
    const auto [a0, a1] = square(even.c0, odd.c1);
    const auto [b0, b1] = square(odd.c0, even.c2);
    const auto [c0, c1] = square(even.c1, odd.c2);
    return {{minus(a0, even.c0), minus(b0, even.c1), minus(c0, even.c2)},
            {plus(F6::times_xi(c1), odd.c0), plus(a1, odd.c1), plus(b1, odd.c2)}};
  }
};

// F[i] / (i² + 1), the field of G2's coordinates on both curves. It has Fp's interface.
#pragma once
#include "math/field.hpp"

template <class F>
struct Fp2 {
  F c0, c1;

  static CUZK_FN Fp2 from_limbs(const Limb* source) {
    return {F::from_limbs(source), F::from_limbs(source + F::N)};
  }
  static CUZK_FN Fp2 zero() { return {}; }
  static CUZK_FN Fp2 one() { return {F::one(), F::zero()}; }

  CUZK_FN Fp2 to_montgomery() const { return {c0.to_montgomery(), c1.to_montgomery()}; }
  CUZK_FN Fp2 from_montgomery() const { return {c0.from_montgomery(), c1.from_montgomery()}; }

  CUZK_FN bool operator==(const Fp2& other) const { return c0 == other.c0 && c1 == other.c1; }
  CUZK_FN bool is_zero() const { return c0.is_zero() && c1.is_zero(); }
  CUZK_FN bool is_reduced() const { return c0.is_reduced() && c1.is_reduced(); }

  CUZK_FN Fp2 operator+(const Fp2& other) const { return {c0 + other.c0, c1 + other.c1}; }
  CUZK_FN Fp2 operator-(const Fp2& other) const { return {c0 - other.c0, c1 - other.c1}; }
  CUZK_FN Fp2 operator-() const { return {-c0, -c1}; }
  CUZK_FN Fp2 doubled() const { return *this + *this; }
  CUZK_FN Fp2 conjugate() const { return {c0, -c1}; }
  CUZK_FN F norm() const { return F::sum_of_products(c0, c0, c1, c1); }

  CUZK_FN Fp2 operator*(const F& k) const { return {c0 * k, c1 * k}; }

  CUZK_FN Fp2 operator*(const Fp2& other) const {
    // Schoolbook with two reductions has Karatsuba's 6N² limb products and fewer live values.
    return {F::sum_of_products(c0, other.c0, -c1, other.c1),
            F::sum_of_products(c0, other.c1, c1, other.c0)};
  }

  CUZK_FN Fp2 squared() const { return {(c0 + c1) * (c0 - c1), (c0 * c1).doubled()}; }

  static CUZK_FN Fp2 sum_of_products(const Fp2& a, const Fp2& b, const Fp2& c, const Fp2& d) {
#ifdef CUZK_GPU
    return a * b + c * d;
#else
    const F minus_a1 = -a.c1, minus_c1 = -c.c1;
    return {F::sum_of_four_products({a.c0.limb, minus_a1.limb, c.c0.limb, minus_c1.limb},
                                    {b.c0.limb, b.c1.limb, d.c0.limb, d.c1.limb}),
            F::sum_of_four_products({a.c0.limb, a.c1.limb, c.c0.limb, c.c1.limb},
                                    {b.c1.limb, b.c0.limb, d.c1.limb, d.c0.limb})};
#endif
  }

  CUZK_FN Fp2 inverse() const { return conjugate() * (c0.squared() + c1.squared()).inverse(); }
};

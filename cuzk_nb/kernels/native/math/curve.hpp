// Points of y² = x³ + b over a field F, for G1 and G2 of both curves.
// Formulas and their names: https://hyperelliptic.org/EFD/g1p/auto-shortw-xyzz.html
#pragma once
#include "constants.hpp"
#include "math/field2.hpp"

// (0, 0), which is on none of our curves, stands for infinity, as it does in a zkey.
template <class F>
struct Affine {
  F x, y;

  CUZK_FN bool is_infinity() const { return x.is_zero() && y.is_zero(); }
  CUZK_FN Affine negated_if(bool negate) const { return {x, negate ? -y : y}; }
};

// The point (x / zz, y / zzz), where zz³ = zzz². Infinity has zz = 0, so zeroed memory is infinity.
template <class F>
struct Xyzz {
  F x, y, zz, zzz;

  static CUZK_FN Xyzz infinity() { return {}; }
  static CUZK_FN Xyzz from_affine(const Affine<F>& p) {
    return p.is_infinity() ? infinity() : Xyzz{p.x, p.y, F::one(), F::one()};
  }
  CUZK_FN bool is_infinity() const { return zz.is_zero(); }

  // dbl-2008-s-1, with a = 0: 6M + 3S.
  static CUZK_OUTLINE Xyzz twice(CUZK_IN(Xyzz) p) {
    const F u = p.y.doubled(), v = u.squared(), w = u * v, s = p.x * v;
    const F xx = p.x.squared(), m = xx.doubled() + xx;
    const F x3 = m.squared() - s.doubled();
    return {x3, F::sum_of_products(m, s - x3, -w, p.y), v * p.zz, w * p.zzz};
  }

  // 2^count times this point. Each doubling is dbl-2009-l (2M + 5S), in the Jacobian coordinates
  // (x·zz, y·zzz, zz): https://hyperelliptic.org/EFD/g1p/auto-shortw-jacobian-0.html
  CUZK_FN Xyzz doubled(u32 count) const {
    F x1 = x * zz, y1 = y * zzz, z1 = zz;
    CUZK_ROLLED
    for (u32 k = 0; k < count; ++k) {
      z1 = (y1 * z1).doubled();
      const F a = x1.squared(), b = y1.squared(), c = b.squared();
      const F d = ((x1 + b).squared() - a - c).doubled(), e = a.doubled() + a;
      x1 = e.squared() - d.doubled();
      y1 = e * (d - x1) - c.doubled().doubled().doubled();
    }
    const F z_squared = z1.squared();
    return {x1, y1, z_squared, z_squared * z1};
  }

  // madd-2008-s: 8M + 2S.
  CUZK_FN void operator+=(const Affine<F>& other) {
    if (other.is_infinity()) return;
    if (is_infinity()) {
      *this = from_affine(other);
      return;
    }
    add_difference(other.x * zz - x, other.y * zzz - y);
  }

  // add-2008-s: 12M + 2S. Both points are first brought to the same denominators.
  CUZK_FN void operator+=(const Xyzz& other) {
    if (other.is_infinity()) return;
    if (is_infinity()) {
      *this = other;
      return;
    }
    const F u2 = other.x * zz, s2 = other.y * zzz;
    *this = {x * other.zz, y * other.zzz, zz * other.zz, zzz * other.zzz};
    add_difference(u2 - x, s2 - y);
  }

  // The affine point, given 1 / zzz. (zz / zzz)² is 1 / zz.
  CUZK_FN Affine<F> affine(const F& inverse_zzz) const {
    return {x * (zz * inverse_zzz).squared(), y * inverse_zzz};
  }
  CUZK_FN Affine<F> affine() const { return affine(zzz.inverse()); }

 private:
  // Adds the point (x + p, y + r) that has this point's denominators.
  CUZK_FN void add_difference(const F& p, const F& r) {
    if (p.is_zero()) {  // the same point, or its opposite
      *this = r.is_zero() ? twice(*this) : infinity();
      return;
    }
    const F pp = p.squared();
    zz = zz * pp;
    const F q = x * pp, ppp = p * pp;
    zzz = zzz * ppp;
    x = r.squared() - ppp - q.doubled();
    y = F::sum_of_products(r, q - x, -y, ppp);
  }
};

template <class Curve>
using ScalarField = Fp<typename Curve::Fr>;

template <class Curve>
struct G1 {
  using Field = Fp<typename Curve::Fq>;
  using Scalar = ScalarField<Curve>;
  static constexpr bool HAS_COFACTOR = !Curve::IS_BN;
  static CUZK_FN Field b() { return Field::from_limbs(Curve::b1()); }
  static CUZK_FN Field cube_root() { return Field::from_limbs(Curve::cube_root()); }  // of 1
};

template <class Curve>
struct G2 {
  using Field = Fp2<Fp<typename Curve::Fq>>;
  using Scalar = ScalarField<Curve>;
  static constexpr bool HAS_COFACTOR = true;
  static CUZK_FN Field b() { return Field::from_limbs(Curve::b2()); }
};

template <class G>
using AffineOf = Affine<typename G::Field>;
template <class G>
using XyzzOf = Xyzz<typename G::Field>;
template <class G>
using ScalarOf = typename G::Scalar;

// Whether both coordinates are below q and the point is infinity or on the curve.
template <class G>
CUZK_FN bool is_on_curve(const AffineOf<G>& p) {
  if (!p.x.is_reduced() || !p.y.is_reduced()) return false;
  return p.is_infinity() || p.y.squared() == p.x.squared() * p.x + G::b();
}

// k·p by double-and-add, reading the low `bits` bits of k as an integer.
template <class F, class Scalar>
CUZK_FN Xyzz<F> multiple(const Affine<F>& p, const Scalar& k, int bits = Scalar::BITS) {
  Xyzz<F> sum = Xyzz<F>::infinity();
  CUZK_ROLLED
  for (int i = bits - 1; i >= 0; --i) {
    if (!sum.is_infinity()) sum = Xyzz<F>::twice(sum);
    if (k.bit(i)) sum += p;
  }
  return sum;
}

// Each group has a cheap map that multiplies the points of its subgroup by a fixed scalar λ. That
// shortens a multiplication (Gallant, Lambert and Vanstone, Crypto 2001; Galbraith and Scott,
// ePrint 2008/117), and tells whether a point is in the subgroup. Here x is the curve's seed.
#pragma once
#include <array>

#include "math/curve.hpp"

// ξ^(k·(q-1)/6): raising to the power q multiplies w^k by it, where w⁶ = ξ.
template <class Curve, class F2 = typename G2<Curve>::Field>
F2 frobenius_factor(int k) {
  return F2::from_limbs(Curve::frobenius() + k * sizeof(F2) / sizeof(Limb));
}

// The coefficients of 1, x, x² and x³.
using SeedPolynomial = std::array<int, 4>;

// Short vectors v with Σ v[i]·λ^i = 0 mod r. The sum of each times its weight is (r, 0, …).
template <int N>
struct Lattice {
  SeedPolynomial vectors[N][N], weights[N];
};

template <class G>
struct Endomorphism;

// φ multiplies the first coordinate by a cube root of 1. λ is -(36x³ + 18x² + 6x + 2) on a BN
// curve, and -x² on BLS12.
template <class C>
struct Endomorphism<G1<C>> {
  using Curve = C;
  using Point = XyzzOf<G1<Curve>>;

  static constexpr int PARTS = 2;
  static constexpr Lattice<PARTS> LATTICE =
      Curve::IS_BN
          ? Lattice<PARTS>{{{{1, 2}, {1, 4, 6}}, {{0, 2, 6}, {-1, -2}}}, {{1, 2}, {1, 4, 6}}}
          : Lattice<PARTS>{{{{0, 0, 1}, {1}}, {{1}, {1, 0, -1}}}, {{-1, 0, 1}, {1}}};

  static Point of(const Point& p) { return {p.x * G1<Curve>::cube_root(), p.y, p.zz, p.zzz}; }
};

// ψ is the Frobenius map, carried to the twist. λ is q mod r: 6x² on a BN curve, and x on BLS12.
template <class C>
struct Endomorphism<G2<C>> {
  using Curve = C;
  using Point = XyzzOf<G2<Curve>>;

  static constexpr int PARTS = 4;
  static constexpr Lattice<PARTS> LATTICE =
      Curve::IS_BN ? Lattice<PARTS>{{{{1, 1}, {0, 1}, {0, 1}, {0, -2}},
                                     {{1, 2}, {0, -1}, {-1, -1}, {0, -1}},
                                     {{0, 2}, {1, 2}, {1, 2}, {1, 2}},
                                     {{-1, 1}, {2, 4}, {1, -2}, {-1, 1}}},
                                    {{1, 3, 2}, {0, 1, 8, 12}, {0, 1, 4, 6}, {0, -1, -2}}}
                   : Lattice<PARTS>{{{{0, 1}, {-1}, {}, {}},
                                     {{}, {0, 1}, {-1}, {}},
                                     {{}, {}, {0, 1}, {-1}},
                                     {{1}, {}, {-1}, {0, 1}}},
                                    {{0, -1, 0, 1}, {-1, 0, 1}, {0, 1}, {1}}};

  // The conjugate coordinates are multiplied by these factors, or divided on an M twist.
  static Point of(const Point& p) {
    Point image{p.x.conjugate(), p.y.conjugate(), p.zz.conjugate(), p.zzz.conjugate()};
    auto &first = Curve::M_TWIST ? image.zz : image.x,
         &second = Curve::M_TWIST ? image.zzz : image.y;
    first = first * frobenius_factor<Curve>(2);
    second = second * frobenius_factor<Curve>(3);
    return image;
  }
};

// Returns parts with k = Σ parts[i]·λ^i mod r, of about 1 / PARTS of r's length each.
//
// With c_j = k·weights[j] mod r, the vector Σ c_j·vectors[j] / r differs from (k, 0, …) by whole
// multiples of the vectors (Babai's rounding). Taking |c_j| < r/2 keeps its entries below 2^127, so
// they can be worked out modulo 2^128, where the division is a product.
template <class G>
std::array<__int128, Endomorphism<G>::PARTS> split_scalar(const ScalarOf<G>& k) {
  using limbs::u128;
  using Map = Endomorphism<G>;
  using Curve = typename Map::Curve;
  using Scalar = ScalarOf<G>;
  const auto low_half = [](const Limb* limb) { return u128(limb[1]) << 64 | limb[0]; };
  const auto in_field = [](__int128 n) { return n < 0 ? -Scalar{{u64(-n)}} : Scalar{{u64(n)}}; };
  const __int128 x = Curve::X_IS_NEGATIVE ? -__int128(Curve::ABS_X) : Curve::ABS_X;
  const Scalar x_factor = in_field(x).to_montgomery(), k_factor = k.to_montgomery();
  const u128 over_r = -low_half(Curve::Fr::minus_inverse());

  std::array<__int128, Map::PARTS> parts{};
  for (int j = 0; j < Map::PARTS; ++j) {
    Scalar weight = Scalar::zero();
    for (int n = 4; n--;) weight = weight * x_factor + in_field(Map::LATTICE.weights[j][n]);
    const Scalar c = weight * k_factor, opposite = -c;
    const u128 share = (opposite < c ? -low_half(opposite.limb) : low_half(c.limb)) * over_r;
    for (int i = 0; i < Map::PARTS; ++i) {
      u128 entry = 0;
      for (int n = 4; n--;) entry = entry * x + Map::LATTICE.vectors[j][i][n];
      parts[i] = parts[i] + share * entry;
    }
  }
  return parts;
}

// Whether r annihilates p, which must be on the curve. Each test is a polynomial in the map that
// annihilates the subgroup and no other point (Scott, ePrint 2021/1130; Dai, Lin, Zhao and Zhou,
// ePrint 2022/348). tests/test_subgroups.py proves that for our curves.
template <class G>
bool is_in_subgroup(const AffineOf<G>& p) {
  using Map = Endomorphism<G>;
  using Curve = typename Map::Curve;
  using Point = XyzzOf<G>;
  if (!G::HAS_COFACTOR) return true;
  static_assert(Curve::X_IS_NEGATIVE != Curve::IS_BN);
  const auto times_abs_x = [](const AffineOf<G>& q) {
    return multiple(q, ScalarOf<G>{{Curve::ABS_X}}, 64);
  };

  const Point xp = times_abs_x(p);
  Point sum;
  if (Curve::IS_BN) {  // ψ(ψ(ψ(-2x·p) + x·p) + x·p) + x·p + p
    sum = Point::twice(xp);
    sum.y = -sum.y;
    for (int i = 0; i < 3; ++i) (sum = Map::of(sum)) += xp;
    sum += p;
  } else {  // φ(p) + x²·p in G1, and ψ(p) - x·p in G2
    sum = Map::PARTS == 2 ? times_abs_x(xp.affine()) : xp;
    sum += Map::of(Point::from_affine(p));
  }
  return sum.is_infinity();
}

// Sums of multiples of a few points, with one chain of doublings for all of them (Straus 1964).
#pragma once
#include <algorithm>
#include <array>
#include <initializer_list>
#include <vector>

#include "math/curve.hpp"

// The point Σ 2^k·terms[k], in which either backend leaves an MSM.
template <class Point>
struct PartialSums {
  const Point* terms;
  u64 count;
};

// The total of such points, by Horner's rule.
template <class Point>
Point weighted_sum(std::initializer_list<PartialSums<Point>> addends) {
  u64 k = 0;
  for (const auto& addend : addends) k = std::max(k, addend.count);
  Point sum = Point::infinity();
  while (k--) {
    if (!sum.is_infinity()) sum = Point::twice(sum);
    for (const auto& addend : addends) {
      if (k < addend.count) sum += addend.terms[k];
    }
  }
  return sum;
}

// k·p as partial sums, one in six of them finite: the width-5 non-adjacent form of k (Solinas 2000)
// picks them from ±p, ±3p, … ±15p. k is read as an integer, so p may be outside the subgroup.
template <class G>
class Multiple {
  using Point = XyzzOf<G>;

 public:
  Multiple(const Point& p, const ScalarOf<G>& k) : terms(BITS + 1) {
    std::array<Point, 1 << (WIDTH - 2)> odd{p};
    const Point step = Point::twice(p);
    for (u64 i = 1; i < odd.size(); ++i) (odd[i] = odd[i - 1]) += step;

    const auto bit = [&k](int i) { return i < BITS && k.bit(i); };
    bool carry = false;
    for (int i = 0; i <= BITS;) {
      if (bit(i) == carry) {
        ++i;
        continue;
      }
      int digit = carry;
      for (int j = 0; j < WIDTH; ++j) digit += bit(i + j) << j;
      carry = digit >> (WIDTH - 1);
      terms[i] = odd[(carry ? (1 << WIDTH) - digit : digit) / 2];
      if (carry) terms[i].y = -terms[i].y;
      i += WIDTH;
    }
  }

  operator PartialSums<Point>() const { return {terms.data(), terms.size()}; }

 private:
  static constexpr int WIDTH = 5, BITS = ScalarOf<G>::BITS;
  std::vector<Point> terms;  // up to 96 KiB, which is too much for a stack
};

template <class F>
Xyzz<F> from_affine(const Affine<F>& p) {
  Xyzz<F> point = Xyzz<F>::infinity();
  point += p;
  return point;
}

template <class G>
XyzzOf<G> times(const AffineOf<G>& p, const ScalarOf<G>& k) {
  return weighted_sum<XyzzOf<G>>({Multiple<G>(from_affine(p), k)});
}

// Whether r annihilates p, which must be on the curve.
template <class G>
bool is_in_subgroup(const AffineOf<G>& p) {
  return !G::HAS_COFACTOR || times<G>(p, ScalarOf<G>::modulus()).is_infinity();
}

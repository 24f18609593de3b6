// Sums of multiples of a few points, with one chain of doublings for all of them (Straus 1964).
#pragma once
#include <algorithm>
#include <array>
#include <cstdlib>
#include <initializer_list>
#include <vector>

#include "cpu/endomorphisms.hpp"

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

// Calls visit(i, d) for the digits d ≠ 0 of k = Σ d·2^i, from the lowest up. They are odd, below
// 2^(WIDTH-1) in size and at least WIDTH places apart: the non-adjacent form (Solinas 2000).
template <int WIDTH, class Scalar, class Visitor>
void for_each_naf_digit(const Scalar& k, Visitor visit) {
  int length = Scalar::N;
  while (length && !k.limb[length - 1]) --length;
  length *= LIMB_BITS;
  const auto bit = [&](int i) { return i < length && k.bit(i); };
  bool carry = false;
  for (int i = 0; i <= length;) {
    if (bit(i) == carry) {
      ++i;
      continue;
    }
    int digit = carry;
    for (int j = 0; j < WIDTH; ++j) digit += bit(i + j) << j;
    carry = digit >> (WIDTH - 1);
    visit(i, digit - (carry << WIDTH));
    i += WIDTH;
  }
}

// A sum of multiples of points, kept as partial sums. Each digit adds one of ±p, ±3p, … ±15p.
template <class G>
class Multiples {
  using Point = XyzzOf<G>;
  using Scalar = ScalarOf<G>;

 public:
  // Adds k·p. k is read as an integer, so p may be outside the subgroup.
  Multiples& add(const Point& p, const Scalar& k) {
    add_digits(odd_multiples(p), k, false);
    return *this;
  }

  // Adds k·p for a point of the subgroup. The sum then takes a half of the doublings in G1, and a
  // quarter in G2.
  Multiples& add_in_subgroup(const Point& p, const Scalar& k) {
    Table odd = odd_multiples(p);
    const auto parts = split_scalar<G>(k);
    for (u64 i = 0; i < parts.size(); ++i) {
      if (i) std::transform(odd.begin(), odd.end(), odd.begin(), Endomorphism<G>::of);
      const limbs::u128 size = parts[i] < 0 ? -parts[i] : parts[i];
      add_digits(odd, {{u64(size), u64(size >> 64)}}, parts[i] < 0);
    }
    return *this;
  }

  operator PartialSums<Point>() const { return {terms.data(), terms.size()}; }
  Point total() const { return weighted_sum<Point>({*this}); }

 private:
  static constexpr int WIDTH = 5;
  using Table = std::array<Point, 1 << (WIDTH - 2)>;

  static Table odd_multiples(const Point& p) {
    Table odd{p};
    const Point step = Point::twice(p);
    for (u64 i = 1; i < odd.size(); ++i) (odd[i] = odd[i - 1]) += step;
    return odd;
  }

  void add_digits(const Table& odd, const Scalar& k, bool is_negative) {
    for_each_naf_digit<WIDTH>(k, [&](u64 i, int digit) {
      Point term = odd[std::abs(digit) / 2];
      if ((digit < 0) != is_negative) term.y = -term.y;
      if (i >= terms.size()) terms.resize(i + 1);
      terms[i] += term;
    });
  }

  std::vector<Point> terms;  // up to 96 KiB, which is too much for a stack
};

template <class G>
XyzzOf<G> times(const AffineOf<G>& p, const ScalarOf<G>& k) {
  return Multiples<G>().add(XyzzOf<G>::from_affine(p), k).total();
}

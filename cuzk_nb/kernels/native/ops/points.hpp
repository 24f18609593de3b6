// Making arrays of points: from a user's coordinates, as multiples of one fixed base, and for
// tables.
#pragma once
#include "math/curve.hpp"
#include "math/digits.hpp"

// From plain coordinates to Montgomery form. Lowers *first to the index of any invalid point.
template <class G>
struct ImportPoints {
  AffineOf<G>* points;
  const AffineOf<G>* plain;
  u64* first;

  CUZK_FN void operator()(u64 i) const {
    const AffineOf<G> p = plain[i];
    if (p.x.is_reduced() && p.y.is_reduced()) {
      points[i] = {p.x.to_montgomery(), p.y.to_montgomery()};
      if (is_on_curve<G>(points[i])) return;
    }
    atomic_min(first, i);
  }
};

// Row w of the table holds d·2^(c·w)·P for d = 1 … 2^(c-1), given powers[w] = 2^(c·w)·P.
template <class G>
struct FillBaseTable {
  XyzzOf<G>* table;
  const AffineOf<G>* powers;
  u64 c;

  CUZK_FN void operator()(u64 i) const {
    const u32 d = (i & ((1u << (c - 1)) - 1)) + 1;
    table[i] = multiple(powers[i >> (c - 1)], ScalarOf<G>::plain(d), c);
  }
};

// multiples[i] = scalars[i]·P, by one addition from P's table for each window.
template <class G>
struct MultiplyBase {
  XyzzOf<G>* multiples;
  const ScalarOf<G>* scalars;
  const AffineOf<G>* table;
  u64 c;

  CUZK_FN void operator()(u64 i) const {
    const SignedDigits<ScalarOf<G>> digits(scalars[i]);
    XyzzOf<G> sum = XyzzOf<G>::infinity();
    CUZK_ROLLED
    for (u32 w = 0, used = digits.windows_used(c); w < used; ++w) {
      const int digit = digits.digit(w, c);
      if (digit) sum += table[(w << (c - 1)) + magnitude_of(digit) - 1].negated_if(digit < 0);
    }
    multiples[i] = sum;
  }
};

// target[i] = 2^bits·source[i]: the next copy of the bases in an MSM's table.
template <class G>
struct ShiftPoints {
  AffineOf<G>* target;
  const AffineOf<G>* source;
  u64 bits;

  CUZK_FN void operator()(u64 i) const {
    target[i] = XyzzOf<G>::from_affine(source[i]).doubled(bits).affine();
  }
};

// To affine form. Item k takes points k, k + stride, … and shares one inversion among them
// (Montgomery 1987), keeping the prefix products in the output meanwhile.
template <class G>
struct Normalize {
  AffineOf<G>* affine;
  const XyzzOf<G>* points;
  u64 count, stride;

  CUZK_FN void operator()(u64 k) const {
    using F = typename G::Field;
    F product = F::one();
    u64 i = k;
    CUZK_ROLLED
    for (; i < count; i += stride) {
      affine[i].x = product;
      if (!points[i].is_infinity()) product = product * points[i].zzz;
    }
    F inverse = product.inverse();
    CUZK_ROLLED
    while (i != k) {
      i -= stride;
      const XyzzOf<G> p = points[i];
      if (p.is_infinity()) {
        affine[i] = {};
      } else {
        affine[i] = p.affine(inverse * affine[i].x);
        inverse = inverse * p.zzz;
      }
    }
  }
};

// Element-by-element work on vectors of plain scalars.
#pragma once
#include "math/field.hpp"

// c = a·b / R. The factor 1 / R passes through the transforms, and ProductMinus removes it.
template <class Fr>
struct ScaledProduct {
  Fr* c;
  const Fr *a, *b;

  CUZK_FN void operator()(u64 i) const {
    const Fr x = a[i], y = b[i];
    c[i] = x.is_zero() || y.is_zero() ? Fr::zero() : x * y;  // Most rows of bits have a zero.
  }
};

// h = a·b - c·R, for a c that came from ScaledProduct. h may be a.
template <class Fr>
struct ProductMinus {
  Fr* h;
  const Fr *a, *b, *c;

  CUZK_FN void operator()(u64 i) const { h[i] = (Fr(a[i]) * Fr(b[i]) - Fr(c[i])).to_montgomery(); }
};

// target = k·x + y, for k in Montgomery form. A null y adds nothing.
template <class Fr>
struct ScaleAdd {
  Fr* target;
  const Fr *k, *x, *y;

  CUZK_FN void operator()(u64 i) const {
    const Fr product = Fr(*k) * Fr(x[i]);
    target[i] = y ? product + Fr(y[i]) : product;
  }
};

// products[i] = *start times factors[k] for each bit k of i. Repeated squares as the factors give a
// vector of powers, and repeated square roots give the powers in bit-reversed order.
template <class Fr>
struct FillProducts {
  Fr* products;
  const Fr *start, *factors;

  CUZK_FN void operator()(u64 i) const {
    Fr product = *start;
    CUZK_ROLLED
    for (u32 k = 0; i >> k; ++k) {
      if (i >> k & 1) product = product * factors[k];
    }
    products[i] = product;
  }
};

// Lowers *first to the index of any value that is not below r.
template <class Fr>
struct FindUnreduced {
  const Fr* values;
  u64* first;

  CUZK_FN void operator()(u64 i) const {
    if (!Fr(values[i]).is_reduced()) atomic_min(first, i);
  }
};

// x[i] = x[i]^(count + 1): nothing but products, to measure their rate.
template <class F>
struct RepeatProducts {
  F* x;
  u64 count;

  CUZK_FN void operator()(u64 i) const {
    const F factor = x[i];
    F product = factor;
    CUZK_ROLLED
    for (u32 k = 0; k < u32(count); ++k) product = product * factor;
    x[i] = product;
  }
};

// A sparse matrix times a vector of points, which is how a key is made without its secrets.
#pragma once
#include "math/curve.hpp"

// A coefficient as Σ ±2^i, in the non-adjacent form (Reitwiesner 1960).
template <class Scalar>
struct SignedBits {
  Scalar plus, minus;
};

// sums[i] = Σ coefficient·point over the terms of run i, with one chain of doublings for the whole
// run (Straus 1964). A run is a few terms of one row, so that a long row cannot hold up the rest.
template <class G>
struct SumRuns {
  XyzzOf<G>* sums;
  const u32* starts;          // run i has terms [starts[i], starts[i + 1])
  const AffineOf<G>* points;  // one for each term
  const u32* coefficients;    // for each term, an index into `dictionary` and `lengths`
  const SignedBits<ScalarOf<G>>* dictionary;
  const u32* lengths;  // in bits

  CUZK_FN void operator()(u64 i) const {
    const u32 first = starts[i], end = starts[i + 1];
    u32 length = 0;
    for (u32 t = first; t < end; ++t) {
      if (lengths[coefficients[t]] > length) length = lengths[coefficients[t]];
    }
    XyzzOf<G> sum = XyzzOf<G>::infinity();
    CUZK_ROLLED
    for (u32 bit = length; bit--;) {
      if (!sum.is_infinity()) sum = XyzzOf<G>::twice(sum);
      CUZK_ROLLED
      for (u32 t = first; t < end; ++t) {
        const auto& k = dictionary[coefficients[t]];
        const bool subtracts = k.minus.bit(bit);
        if (subtracts || k.plus.bit(bit)) sum += points[t].negated_if(subtracts);
      }
    }
    sums[i] = sum;
  }
};

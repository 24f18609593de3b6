// A sparse matrix, in compressed rows, times the witness.
//
// One item sums one row. So that a long row cannot hold up the rest, each aligned chunk of terms
// that lies within a single row is first summed by an item of its own.
#pragma once
#include "constants.hpp"
#include "math/field.hpp"

struct alignas(8) Term {
  u32 wire;
  u32 coefficient;  // an index into the dictionary, which starts with 1 and -1

  template <class Fr>
  CUZK_FN Fr added_to(const Fr& sum, const Fr& value, const Fr* dictionary) const {
    if (coefficient == PLUS_ONE_INDEX) return sum + value;
    if (coefficient == MINUS_ONE_INDEX) return sum - value;
    return value.is_zero() ? sum : sum + value * Fr(dictionary[coefficient]);
  }
};

template <class Fr>
struct RowProduct {
  const u32* starts;  // row i has terms [starts[i], starts[i + 1])
  const Term* terms;
  const Fr* dictionary;
  const Fr* witness;
  Fr* chunk_sums;

  CUZK_FN Fr plus_term(const Fr& sum, u64 t) const {
    const Term term = terms[t];
    return term.added_to(sum, Fr(witness[term.wire]), dictionary);
  }
};

template <class Fr>
struct SumChunks {
  RowProduct<Fr> product;
  u64 rows;

  CUZK_FN void operator()(u64 chunk) const {
    const u64 first = chunk * CHUNK_TERMS, end = first + CHUNK_TERMS;
    if (end_of_row_with(first) < end) return;
    Fr sum = Fr::zero();
    CUZK_ROLLED
    for (u64 t = first; t < end; ++t) sum = product.plus_term(sum, t);
    product.chunk_sums[chunk] = sum;
  }

 private:
  CUZK_FN u32 end_of_row_with(u64 term) const {
    u32 low = 0, high = rows;  // starts[low] <= term < starts[high]
    while (high - low > 1) {
      const u32 middle = (low + high) / 2;
      (product.starts[middle] <= term ? low : high) = middle;
    }
    return product.starts[high];
  }
};

template <class Fr>
struct SumRows {
  RowProduct<Fr> product;
  Fr* sums;

  CUZK_FN void operator()(u64 row) const {
    const u64 end = product.starts[row + 1];
    Fr sum = Fr::zero();
    for (u64 t = product.starts[row]; t < end;) {
      if (t % CHUNK_TERMS == 0 && t + CHUNK_TERMS <= end) {
        sum = sum + Fr(product.chunk_sums[t / CHUNK_TERMS]);
        t += CHUNK_TERMS;
      } else {
        sum = product.plus_term(sum, t++);
      }
    }
    sums[row] = sum;
  }
};

// A sparse matrix, in compressed rows, times the witness.
//
// One item sums one row. So that a long row cannot hold up the rest, each aligned chunk of terms
// that lies within a single row is first summed by an item of its own.
//
// A sub-circuit's rows are stored once, and summed for each of its copies in the circuit.
#pragma once
#include "constants.hpp"
#include "ops/scalars.hpp"

struct alignas(8) Term {
  u32 wire;
  u32 coefficient;  // an index into the dictionary, which starts with 1 and -1

  template <class Fr>
  CUZK_FN Fr times(const Fr& value, const Fr* dictionary) const {
    if (coefficient == PLUS_ONE_INDEX || value.is_zero()) return value;
    return coefficient == MINUS_ONE_INDEX ? -value : value * Fr(dictionary[coefficient]);
  }
};

template <class Fr>
struct RowProduct {
  const u32* starts;  // row i has terms [starts[i], starts[i + 1])
  const Term* terms;
  const Fr* dictionary;
  // What a term adds if its wire is a bit: 0 for a zero, and after that each plain coefficient.
  const Fr* bit_terms;
  u64 rows, chunks;  // of one copy
  // A record for each copy, as `Block` in sparse.py gives it; null for a matrix that is used as it
  // is.
  const u32* copies;
  u64 given_wires;
  Scalars<Fr> witness;
  Fr* chunk_sums;

  CUZK_FN const u32* record_of(u32 copy) const { return copies + copy * (2 + given_wires); }

  // Term t's coefficient times its wire.
  CUZK_HOT Fr value_of(u64 t, u32 copy) const {
    const Term term = terms[t];
    u32 wire = term.wire;
    if (copies) wire = wire < given_wires ? record_of(copy)[2 + wire] : wire + record_of(copy)[1];
    if (witness.is_listed(wire)) return term.times(witness[wire], dictionary);
    // A bit needs no product, and no branch on its value, which a CPU could not predict.
    return bit_terms[witness.is_packed_one(wire) * (1 + term.coefficient)];
  }
};

template <class Fr>
struct SumChunks {
  RowProduct<Fr> product;

  CUZK_FN void operator()(u64 item) const {
    const u32 copy = product.copies ? u32(item) / u32(product.chunks) : 0;
    const u64 first = (item - copy * product.chunks) * CHUNK_TERMS, end = first + CHUNK_TERMS;
    if (end_of_row_with(first) < end) return;
    Fr sum = Fr::zero();
    CUZK_ROLLED
    for (u64 t = first; t < end; ++t) sum = sum + product.value_of(t, copy);
    product.chunk_sums[item] = sum;
  }

 private:
  CUZK_FN u32 end_of_row_with(u64 term) const {
    u32 low = 0, high = product.rows;  // starts[low] <= term < starts[high]
    while (high - low > 1) {
      const u32 middle = (low + high) / 2;
      (product.starts[middle] <= term ? low : high) = middle;
    }
    return product.starts[high];
  }
};

// `sums` takes `count` rows from `first` on, and the other rows are skipped. With `multiplies`, an
// element of `sums` is multiplied by its row's sum / R, and otherwise it is replaced by that sum.
template <class Fr>
struct SumRows {
  RowProduct<Fr> product;
  const u32* places;  // where each row lies after its copy's first row
  Fr* sums;
  u64 first, count, multiplies;

  CUZK_FN void operator()(u64 item) const {
    const u32 copy = product.copies ? u32(item) / u32(product.rows) : 0;
    const u64 row = item - copy * product.rows, end = product.starts[row + 1];
    const u64 place = (product.copies ? product.record_of(copy)[0] + places[row] : row) - first;
    if (place >= count) return;
    const u64 start = product.starts[row];
    // Most rows have a single term, which needs no addition.
    const Fr sum = end - start == 1 ? product.value_of(start, copy) : sum_of(start, end, copy);
    sums[place] = multiplies ? Fr(sums[place]) * sum : sum;
  }

 private:
  CUZK_FN Fr sum_of(u64 t, u64 end, u32 copy) const {
    Fr sum = Fr::zero();
    while (t < end) {
      if (t % CHUNK_TERMS == 0 && t + CHUNK_TERMS <= end) {
        sum = sum + Fr(product.chunk_sums[copy * product.chunks + t / CHUNK_TERMS]);
        t += CHUNK_TERMS;
      } else {
        sum = sum + product.value_of(t++, copy);
      }
    }
    return sum;
  }
};

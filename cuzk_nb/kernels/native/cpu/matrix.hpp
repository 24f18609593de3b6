// Sparse matrices on the host: building them from files, and the transposed product of the setup.
#pragma once
#include <vector>

#include "cpu/runtime.hpp"
#include "ops/rows.hpp"

// Numbers the distinct values in order of arrival, by open addressing.
template <class Fr>
class Dictionary {
 public:
  explicit Dictionary(Fr* values) : values(values), slots(64, EMPTY) {}

  u32 size() const { return count; }

  u32 index_of(const Fr& value) {
    if (2 * u64(count) >= slots.size()) grow();
    u32& slot = slot_of(value);
    if (slot == EMPTY) values[slot = count++] = value;
    return slot;
  }

 private:
  static constexpr u32 EMPTY = ~0u;

  u32& slot_of(const Fr& value) {
    u64 hash = 0;
    for (u64 limb : value.limb) hash = (hash ^ hash >> 29 ^ limb) * 0x9e3779b97f4a7c15;
    for (u64 i = hash >> 24;; ++i) {
      u32& slot = slots[i & (slots.size() - 1)];
      if (slot == EMPTY || values[slot] == value) return slot;
    }
  }

  void grow() {
    slots.assign(2 * slots.size(), EMPTY);
    for (u32 i = 0; i < count; ++i) {
      stop_if_cancelled(i);
      slot_of(values[i]) = i;
    }
  }

  Fr* values;
  std::vector<u32> slots;
  u32 count = 0;
};

// Stacks A on B as one matrix of 2·domain rows. A record is u32 matrix, row and wire, then
// coefficient·R². Lowers *first to the index of the first record out of range, and stops there.
template <class Fr>
struct CompressRows {
  const u8* records;
  u64 domain, wires;
  u32* starts;  // 2·domain + 1 zeros
  Term* terms;
  Fr* dictionary;  // room for 2 more than the records
  u64 *dictionary_size, *first;

  void operator()(u64 count, unsigned) const {
    for (u64 i = 0; i < count; ++i) {
      stop_if_cancelled(i);
      const Record r = record(i);
      if (r.matrix > 1 || r.row >= domain || r.wire >= wires || !r.value.is_reduced()) {
        *first = i;
        return;
      }
      ++starts[r.matrix * domain + r.row];
    }
    for (u64 row = 0; row < 2 * domain; ++row) starts[row + 1] += starts[row];

    Dictionary<Fr> known(dictionary);
    known.index_of(Fr::one().to_montgomery());   // PLUS_ONE_INDEX
    known.index_of(-Fr::one().to_montgomery());  // MINUS_ONE_INDEX
    for (u64 i = count; i--;) {                  // moves each row's end down to its start
      stop_if_cancelled(i);
      const Record r = record(i);
      terms[--starts[r.matrix * domain + r.row]] = {r.wire, known.index_of(r.value)};
    }
    for (u32 i = 0; i < known.size(); ++i) {
      stop_if_cancelled(i);
      dictionary[i] = dictionary[i].from_montgomery();
    }
    *dictionary_size = known.size();
  }

 private:
  struct Record {
    u32 matrix, row, wire;
    Fr value;
  };

  Record record(u64 i) const {
    const u8* at = records + i * (12 + sizeof(Fr));
    return {load_unaligned<u32>(at), load_unaligned<u32>(at + 4), load_unaligned<u32>(at + 8),
            load_unaligned<Fr>(at + 12)};
  }
};

// Reads an .r1cs file's constraints: for each, three lists of a u32 count and then u32 wires with
// plain coefficients. Run once with null `terms` to check them and fill `starts`, then again to
// fill the rest. Lowers *first to the index of the first constraint that is cut short or out of
// range.
template <class Fr>
struct ReadConstraints {
  const u8* data;
  u64 size, wires;
  u32* starts[3];
  Term* terms[3];
  Fr* dictionary;  // room for 2 more than the terms
  u64 *dictionary_size, *first;

  void operator()(u64 count, unsigned) const {
    constexpr u64 TERM_BYTES = 4 + sizeof(Fr);
    Dictionary<Fr> known(dictionary);
    known.index_of(Fr::plain(1));   // PLUS_ONE_INDEX
    known.index_of(-Fr::plain(1));  // MINUS_ONE_INDEX
    u64 at = 0;
    for (u64 list = 0; list < 3 * count; ++list) {
      stop_if_cancelled(list);
      const u64 row = list / 3, matrix = list % 3;
      if (size - at < 4) return atomic_min(first, row);
      const u64 length = load_unaligned<u32>(data + at);
      at += 4;
      u64 end = starts[matrix][row];
      if (length * TERM_BYTES > size - at || end + length > ~0u) return atomic_min(first, row);
      for (u64 t = 0; t < length; ++t, at += TERM_BYTES) {
        stop_if_cancelled(t + 1);
        const u32 wire = load_unaligned<u32>(data + at);
        const Fr value = load_unaligned<Fr>(data + at + 4);
        if (wire >= wires || !value.is_reduced()) return atomic_min(first, row);
        if (value.is_zero()) continue;
        if (terms[matrix]) terms[matrix][end] = {wire, known.index_of(value)};
        ++end;
      }
      starts[matrix][row + 1] = end;
    }
    if (at != size) return atomic_min(first, count);
    for (u32 i = 0; i < known.size(); ++i) {
      stop_if_cancelled(i);
      dictionary[i] = dictionary[i].to_montgomery();
    }
    *dictionary_size = known.size();
  }
};

// columns += the matrix's transpose times `vector`. The item count is the number of its copies.
//
// No two copies own the same wire, but a wire that a copy is given may be another's, or given to
// many. So the sums for given wires wait until the threads have ended.
template <class Fr>
struct AddTransposed {
  const u32* starts;
  const Term* terms;
  const Fr* dictionary;
  u64 rows;
  const u32* copies;  // as in RowProduct; null for a matrix that is used as it is
  u64 given_wires;
  const u32* places;
  const Fr* vector;
  Fr* columns;

  void operator()(u64 count, unsigned threads) const {
    constexpr u64 TERMS_OF_THREAD = 1 << 16, MOST_WAITING_SUMS = 1 << 20;
    const u64 grain = 1 + TERMS_OF_THREAD / (1 + rows + starts[rows] - starts[0]);
    const u64 batch = 1 + MOST_WAITING_SUMS / (1 + given_wires);
    std::vector<Fr> given;
    for (u64 start = 0; start < count; start += batch) {
      const u64 size = lesser(batch, count - start);
      given.assign(size * given_wires, Fr::zero());
      parallel_for(size, grain, threads, [&](u64 first, u64 end) {
        for (u64 i = first; i < end; ++i) add_copy(start + i, given.data() + i * given_wires);
      });
      for (u64 i = 0; i < given.size(); ++i) {
        Fr& sum = columns[record_of(start + i / given_wires)[2 + i % given_wires]];
        sum = sum + given[i];
      }
    }
  }

 private:
  const u32* record_of(u64 copy) const { return copies + copy * (2 + given_wires); }

  void add_copy(u64 copy, Fr* given) const {
    const u32 shift = copies ? record_of(copy)[1] : 0;
    for (u64 row = 0; row < rows; ++row) {
      const Fr& value = vector[copies ? record_of(copy)[0] + places[row] : row];
      for (u64 t = starts[row]; t < starts[row + 1]; ++t) {
        stop_if_cancelled(t);
        const u32 wire = terms[t].wire;
        Fr& sum = wire < given_wires ? given[wire] : columns[u32(wire + shift)];
        sum = sum + terms[t].times(value, dictionary);
      }
    }
  }
};

// Runs a traced circuit's witness program. circuits/template.py lays the program out.
#pragma once
#include <memory>
#include <vector>

#include "cpu/runtime.hpp"
#include "ops/rows.hpp"

// SOLVE    sets `wire`, whose coefficient in C is 1, so that constraint `row` holds
// CHECK    notes whether constraint `row` holds
// BITS     sets `count` wires from `wire` up to the low bits of hint `row`
// INVERSE  sets `wire` to the inverse of hint `row`, or to 0
// CALL     runs callees[row] with its own wires from `wire` up, on arguments[count…]
struct Instruction {
  Operation operation;
  u32 row, wire, count;
};

// A circuit or sub-circuit. Its wires are numbered 0 (the constant), the inputs, then its own.
template <class Fr>
struct Routine {
  struct Rows {
    const u32* starts;
    const Term* terms;
  };
  Rows a, b, c, hints;
  const Fr* dictionary;
  // Its plain values within ±2^SMALL_COEFFICIENT_BITS, and 0 for the others.
  const long long* small_coefficients;
  const Instruction* code;
  u64 length, inputs;
  const u32* arguments;
  const Routine* const* callees;
};

// Beside each wire's value is a byte: the value if it is 0 or 1, else WIDE. Most rows of a hash
// have only bits and small coefficients, and those are summed from the bytes in machine integers.
template <class Fr>
class Frame {
 public:
  static constexpr u8 WIDE = 2;

  struct Wires {
    Fr* values;
    u8* bits;
  };

  struct Outcome {
    u64 wide_count, violated;
  };

  static u8 bit_of(const Fr& value) { return Fr::plain(1) < value ? WIDE : value.limb[0]; }

  // `given` holds the constant and the inputs; `own` starts at the wire after them.
  Frame(const Routine<Fr>& routine, Wires given, Wires own, Outcome& outcome)
      : routine(routine), first_own(routine.inputs + 1), given(given), own(own), outcome(outcome) {}

  // Calls wait on a stack of their own, since recursion could overflow a small thread's.
  void run() {
    std::vector<std::unique_ptr<Frame>> calls;
    while (true) {
      stop_if_cancelled();
      Frame& frame = calls.empty() ? *this : *calls.back();
      if (std::unique_ptr<Frame> callee = frame.run_to_next_call()) {
        calls.push_back(std::move(callee));
      } else if (calls.empty()) {
        return;
      } else {
        calls.pop_back();
      }
    }
  }

 private:
  using Rows = typename Routine<Fr>::Rows;

  // Returns the frame of the next call, or null at the routine's end.
  std::unique_ptr<Frame> run_to_next_call() {
    for (u64 i = resume_at; i < routine.length; ++i) {
      stop_if_cancelled(i);
      const Instruction step = routine.code[i];
      switch (step.operation) {
        case Operation::SOLVE:
          solve(step.row, step.wire);
          break;
        case Operation::CHECK: {
          __int128 small;
          outcome.violated |=
              small_residual(step.row, small) ? small != 0 : !residual(step.row).is_zero();
          break;
        }
        case Operation::BITS: {
          const Fr x = hint(step.row);
          for (u32 k = 0; k < step.count; ++k) set_bit(step.wire + k, x.bit(k));
          break;
        }
        case Operation::INVERSE:
          set(step.wire, hint(step.row).to_montgomery().inverse().from_montgomery());
          break;
        case Operation::CALL:
          resume_at = i + 1;
          return frame_of(*routine.callees[step.row], routine.arguments + step.count, step.wire);
      }
    }
    return nullptr;
  }

  Fr& value(u32 wire) const {
    return *(wire < first_own ? given.values + wire : own.values + (wire - first_own));
  }
  u8& bit(u32 wire) const {
    return *(wire < first_own ? given.bits + wire : own.bits + (wire - first_own));
  }

  void set_bit(u32 wire, u8 x) {
    value(wire) = Fr::plain(x);
    bit(wire) = x;
  }

  void set(u32 wire, const Fr& x) {
    value(wire) = x;
    outcome.wide_count += (bit(wire) = bit_of(x)) == WIDE;
  }

  // Whether the row has only bits and small coefficients; if so, `total` is its sum.
  __attribute__((always_inline)) bool small_sum(const Rows& rows, u32 row, long long& total) const {
    const u32 first = rows.starts[row], end = rows.starts[row + 1];
    constexpr u32 MOST_TERMS = 1 << (60 - SMALL_COEFFICIENT_BITS);
    u32 seen = end - first > MOST_TERMS ? WIDE : 0;  // so that the sum stays within 2^61
    u64 sum = 0;
    for (u32 t = first; t < end; ++t) {
      const u64 k = routine.small_coefficients[rows.terms[t].coefficient];
      const u8 x = bit(rows.terms[t].wire);
      seen |= x | (k ? 0 : WIDE);
      sum += k * x;
    }
    total = sum;
    return seen < WIDE;
  }

  Fr sum(const Rows& rows, u32 row) const {
    Fr total = Fr::zero();
    for (u32 t = rows.starts[row]; t < rows.starts[row + 1]; ++t) {
      total = rows.terms[t].added_to(total, value(rows.terms[t].wire), routine.dictionary);
    }
    return total;
  }

  Fr hint(u32 row) const {
    long long small;
    return small_sum(routine.hints, row, small) && small >= 0 ? Fr{{u64(small)}}
                                                              : sum(routine.hints, row);
  }

  // A·B - C.
  Fr residual(u32 row) const {
    return (sum(routine.a, row) * sum(routine.b, row)).to_montgomery() - sum(routine.c, row);
  }

  __attribute__((always_inline)) bool small_residual(u32 row, __int128& result) const {
    long long a, b, c;
    if (!small_sum(routine.a, row, a) || !small_sum(routine.b, row, b) ||
        !small_sum(routine.c, row, c)) {
      return false;
    }
    result = __int128(a) * b - c;
    return true;
  }

  void solve(u32 row, u32 wire) {
    bit(wire) = 0;
    __int128 small;
    if (small_residual(row, small) && limbs::u128(small) <= 1) return set_bit(wire, small);
    value(wire) = Fr::zero();
    set(wire, residual(row));
  }

  std::unique_ptr<Frame> frame_of(const Routine<Fr>& callee, const u32* arguments, u32 first_wire) {
    std::vector<Fr> values(1 + callee.inputs, Fr::plain(1));
    std::vector<u8> bits(1 + callee.inputs, 1);
    for (u64 i = 0; i < callee.inputs; ++i) {
      values[1 + i] = value(arguments[i]);
      bits[1 + i] = bit(arguments[i]);
    }
    const u32 offset = first_wire - first_own;
    auto frame = std::make_unique<Frame>(callee, Wires{values.data(), bits.data()},
                                         Wires{own.values + offset, own.bits + offset}, outcome);
    frame->argument_values = std::move(values);
    frame->argument_bits = std::move(bits);
    return frame;
  }

  const Routine<Fr> routine;
  const u32 first_own;
  const Wires given, own;
  Outcome& outcome;
  u64 resume_at = 0;
  std::vector<Fr> argument_values;  // what a call's `given` points to
  std::vector<u8> argument_bits;
};

// Fills a witness whose constant and inputs are in place, and whose outputs are zero. Reports how
// many of its values are above one, and whether an assertion failed.
template <class Fr>
struct Synthesize {
  const Routine<Fr>* routine;
  Fr* witness;
  u8* bits;  // scratch, a byte for each wire
  typename Frame<Fr>::Outcome* outcome;

  void operator()(u64, unsigned) const {
    const u64 first_own = 1 + routine->inputs;
    for (u64 i = 0; i < first_own; ++i) {
      bits[i] = Frame<Fr>::bit_of(witness[i]);
      outcome->wide_count += bits[i] == Frame<Fr>::WIDE;
    }
    Frame<Fr>(*routine, {witness, bits}, {witness + first_own, bits + first_own}, *outcome).run();
  }
};

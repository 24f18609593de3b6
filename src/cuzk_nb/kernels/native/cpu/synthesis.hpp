// Runs a traced circuit's witness program. circuits/template.py lays the program out.
#pragma once
#include <vector>

#include "cpu/runtime.hpp"
#include "ops/rows.hpp"

// A field element kept as a machine integer for as long as it fits. Most wires of a hash are bits
// and most coefficients are small, and those then cost no modular arithmetic at all.
template <class Fr>
struct Value {
  __int128 small = 0;
  bool has_wide = false;
  Fr wide = Fr::zero();  // the value is small + wide

  bool is_word() const { return !has_wide && small == (long long)small; }

  Fr reduced() const {
    const limbs::u128 size = small < 0 ? -small : small;
    const Fr part = {{u64(size), u64(size >> 64)}};
    return small < 0 ? wide - part : has_wide ? wide + part : part;
  }
};

struct Instruction {
  enum : u32 {
    SOLVE,    // sets `wire`, whose coefficient in C is 1, so that constraint `row` holds
    CHECK,    // notes whether constraint `row` holds
    BITS,     // sets `count` wires from `wire` up to the low bits of hint `row`
    INVERSE,  // sets `wire` to the inverse of hint `row`, or to 0
    CALL,     // runs callees[row] with its own wires from `wire` up, on arguments[count…]
  } operation;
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
  const long long* small_coefficients;  // its plain values within ±2^31, and 0 for the others
  const Instruction* code;
  u64 length, inputs;
  const u32* arguments;
  const Routine* const* callees;
};

template <class Fr>
class Frame {
 public:
  struct Outcome {
    u64 dense, violated;
  };

  // `given` holds the constant and the inputs; `own` is where the wire after them lives.
  Frame(const Routine<Fr>& routine, Fr* given, Fr* own, Outcome& outcome)
      : routine(routine), given(given), own(own), outcome(outcome) {}

  void run() {
    for (u64 i = 0; i < routine.length; ++i) {
      const Instruction step = routine.code[i];
      switch (step.operation) {
        case Instruction::SOLVE:
          wire(step.wire) = Fr::zero();
          set(step.wire, residual(step.row));
          break;
        case Instruction::CHECK:
          outcome.violated |= !residual(step.row).is_zero();
          break;
        case Instruction::BITS: {
          const Fr value = sum(routine.hints, step.row).reduced();
          for (u32 k = 0; k < step.count; ++k) wire(step.wire + k) = Fr::plain(value.bit(k));
          break;
        }
        case Instruction::INVERSE:
          set(step.wire,
              sum(routine.hints, step.row).reduced().to_montgomery().inverse().from_montgomery());
          break;
        case Instruction::CALL:
          call(*routine.callees[step.row], routine.arguments + step.count, step.wire);
      }
    }
  }

 private:
  Fr& wire(u32 index) const {
    const bool is_given = index <= routine.inputs;
    return (is_given ? given : own)[is_given ? index : index - routine.inputs - 1];
  }

  void set(u32 index, const Fr& value) {
    wire(index) = value;
    outcome.dense += (value.limb[0] >> 1 | value.limb[1] | value.limb[2] | value.limb[3]) != 0;
  }

  // A row has under 2^32 terms, each under 2^95 here, so the small part cannot overflow.
  __attribute__((always_inline)) Value<Fr> sum(const typename Routine<Fr>::Rows& rows,
                                               u32 row) const {
    Value<Fr> total;
    for (u32 t = rows.starts[row]; t < rows.starts[row + 1]; ++t) {
      const Term term = rows.terms[t];
      const Fr& value = wire(term.wire);
      const long long coefficient = routine.small_coefficients[term.coefficient];
      if (coefficient && !(value.limb[0] >> 63 | value.limb[1] | value.limb[2] | value.limb[3])) {
        total.small += __int128(coefficient) * (long long)value.limb[0];
      } else {
        total.wide = term.added_to(total.wide, value, routine.dictionary);
        total.has_wide = true;
      }
    }
    return total;
  }

  // A·B - C.
  Fr residual(u32 row) const {
    const Value<Fr> a = sum(routine.a, row), b = sum(routine.b, row), c = sum(routine.c, row);
    if (a.is_word() && b.is_word() && c.is_word()) {
      return Value<Fr>{__int128((long long)a.small) * (long long)b.small - c.small}.reduced();
    }
    return (a.reduced() * b.reduced()).to_montgomery() - c.reduced();
  }

  void call(const Routine<Fr>& callee, const u32* arguments, u32 first_wire) {
    std::vector<Fr> passed(1 + callee.inputs, Fr::plain(1));
    for (u64 i = 0; i < callee.inputs; ++i) passed[1 + i] = wire(arguments[i]);
    Frame(callee, passed.data(), own + (first_wire - routine.inputs - 1), outcome).run();
  }

  const Routine<Fr>& routine;
  Fr *given, *own;
  Outcome& outcome;
};

// Fills a witness whose constant and inputs are in place. Adds to *outcome how many of the values
// that it sets are above one, and whether an assertion failed.
template <class Fr>
struct Synthesize {
  const Routine<Fr>* routine;
  Fr* witness;
  typename Frame<Fr>::Outcome* outcome;

  void operator()(u64, unsigned) const {
    Frame<Fr>(*routine, witness, witness + 1 + routine->inputs, *outcome).run();
  }
};

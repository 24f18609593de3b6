// circom's routines for the field, and the steps that replace a call of each.
#pragma once
#include "circom/steps.hpp"

namespace circom {

// How a routine's operands become those of its operation.
enum class Form : u8 { PLAIN, SWAPPED, UNARY, ADD, SUBTRACT, NEGATE, DIVIDE, BOTH, EITHER };

struct FieldRoutine {
  std::string_view name;
  Op op;
  Form form = Form::PLAIN;
  bool is_negated = false;  // whether a test for zero follows

  bool is_unary() const { return form == Form::UNARY || form == Form::NEGATE; }
};

inline constexpr FieldRoutine FIELD_ROUTINES[] = {
    {"Fr_add", Op::MULTIPLY_ADD, Form::ADD},
    {"Fr_sub", Op::MULTIPLY_ADD, Form::SUBTRACT},
    {"Fr_neg", Op::MULTIPLY_ADD, Form::NEGATE},
    {"Fr_mul", Op::MULTIPLY_ADD},
    {"Fr_div", Op::MULTIPLY_ADD, Form::DIVIDE},
    {"Fr_pow", Op::POWER},
    {"Fr_idiv", Op::QUOTIENT},
    {"Fr_mod", Op::REMAINDER},
    {"Fr_shl", Op::SHIFT_LEFT},
    {"Fr_shr", Op::SHIFT_RIGHT},
    {"Fr_band", Op::AND},
    {"Fr_bor", Op::OR},
    {"Fr_bxor", Op::XOR},
    {"Fr_bnot", Op::COMPLEMENT, Form::UNARY},
    {"Fr_eq", Op::EQUAL},
    {"Fr_neq", Op::EQUAL, Form::PLAIN, true},
    {"Fr_lt", Op::LESS},
    {"Fr_gt", Op::LESS, Form::SWAPPED},
    {"Fr_geq", Op::LESS, Form::PLAIN, true},
    {"Fr_leq", Op::LESS, Form::SWAPPED, true},
    {"Fr_lnot", Op::EQUAL, Form::UNARY},
    {"Fr_land", Op::MULTIPLY_ADD, Form::BOTH, true},
    {"Fr_lor", Op::MULTIPLY_ADD, Form::EITHER, true},
};

// The constants start with these, in this order.
inline constexpr int FIRST_CONSTANTS[] = {0, 1, -1};

inline Sum constant_cell(u64 index) {
  return Sum::of(start_of(Region::CONSTANTS) + index * CELL_BYTES);
}

// Calls emit(step) for the steps of result = routine(x, y). A unary routine's y is the constant 0.
template <class Emit>
void replace_call(const FieldRoutine& routine, Sum result, Sum x, Sum y, Emit emit) {
  const Sum zero = constant_cell(0), one = constant_cell(1), minus_one = constant_cell(2);
  const Sum spare = Sum::of(SPARE_CELL);
  const auto compute = [&emit](Sum target, Op op, Sum a, Sum b, Sum c) {
    emit(Step{Step::COMPUTE, false, 0, op, 0, target, a, b, c});
  };
  switch (routine.form) {
    case Form::PLAIN:
    case Form::UNARY:
      compute(result, routine.op, x, y, zero);
      break;
    case Form::SWAPPED:
      compute(result, routine.op, y, x, zero);
      break;
    case Form::ADD:
      compute(result, routine.op, x, one, y);
      break;
    case Form::SUBTRACT:
      compute(result, routine.op, y, minus_one, x);
      break;
    case Form::NEGATE:
      compute(result, routine.op, x, minus_one, zero);
      break;
    case Form::DIVIDE:
      compute(result, Op::INVERSE, y, zero, zero);
      compute(result, routine.op, result, x, zero);
      break;
    case Form::BOTH:  // x && y is !(x·y == 0).
      compute(result, routine.op, x, y, zero);
      compute(result, Op::EQUAL, result, zero, zero);
      break;
    case Form::EITHER:  // x || y is !((x == 0)·(y == 0)).
      compute(spare, Op::EQUAL, x, zero, zero);
      compute(result, Op::EQUAL, y, zero, zero);
      compute(result, routine.op, result, spare, zero);
  }
  if (routine.is_negated) compute(result, Op::EQUAL, result, zero, zero);
}

}  // namespace circom

// Makes a routine from a traced Python circuit or sub-circuit, whose rows say how to compute its
// wires. circuits/lowering.py lays the arguments out.
#pragma once
#include "ops/rows.hpp"
#include "witness/assembler.hpp"

namespace witness {

// SOLVE    sets `wire`, whose coefficient in C is 1 or -1, so that constraint `row` holds
// CHECK    fails unless constraint `row` holds
// BITS     sets `count` wires from `wire` up to the low bits of hint `row`
// INVERSE  sets `wire` to the inverse of hint `row`, or to 0
// CALL     runs routine `row` with its own wires from `wire` up, on call_arguments[count…]
// SUM      sets `wire`, which may be a scratch value, to hint `row`
// GIVEN    sets `wire` to the routine's next argument
// COMPUTE  sets `wire`, a scratch value, to HintOperation `count` of the three hints from `row` on
struct TracedStep {
  Operation operation;
  u32 row, wire, count;
};

inline Op op_of(HintOperation operation) {
  switch (operation) {
    case HintOperation::MULTIPLY_ADD:
      return Op::MULTIPLY_ADD;
    case HintOperation::EQUAL:
      return Op::EQUAL;
    case HintOperation::LESS:
      return Op::LESS;
    case HintOperation::INVERSE:
      return Op::INVERSE;
    case HintOperation::POWER:
      return Op::POWER;
    case HintOperation::QUOTIENT:
      return Op::QUOTIENT;
    case HintOperation::REMAINDER:
      return Op::REMAINDER;
    case HintOperation::SHIFT_RIGHT:
      return Op::SHIFT_RIGHT;
    case HintOperation::AND:
      return Op::AND;
    case HintOperation::OR:
      return Op::OR;
    case HintOperation::XOR:
      return Op::XOR;
  }
  __builtin_unreachable();
}

// Its wires are numbered 0 (the constant), its inputs, and then its own and those of its calls.
template <class Fr>
struct Trace {
  struct Rows {
    const u32* starts;
    const Term* terms;
  };
  Rows a, b, c, hints;
  const Fr* coefficients;
  u64 coefficient_count;
  const TracedStep* steps;
  u64 step_count;
  const u32* call_arguments;  // a wire, or 0 to pass on the routine's own next argument
  const u32* results;         // the wires that it returns, each of them its own
  u64 result_count;
  u64 first_input, input_end;
  u64 first_signal;  // Its caller assigns the wires before this one.
};

template <class Fr>
class RowReader {
  using Rows = typename Trace<Fr>::Rows;

 public:
  RowReader(const Trace<Fr>& trace, const Routines<Fr>& routines)
      : trace(trace), routines(routines) {}

  Routine<Fr> routine() {
    for (u64 i = 0; i < trace.coefficient_count; ++i) {
      coefficients.push_back(builder.constant(Arithmetic<Fr>::value_of(trace.coefficients[i])));
    }
    assign(0, ONE);
    for (u32 wire = trace.first_input; wire < trace.input_end; ++wire) {
      assign(wire, builder.argument());
    }
    for (u64 i = 0; i < trace.step_count; ++i) {
      stop_if_cancelled(i);
      add(trace.steps[i]);
    }
    const std::vector<u32> results(trace.results, trace.results + trace.result_count);
    for (const u32 wire : results) builder.graph.results.push_back(value_of(wire));
    Routine<Fr> routine = Assembler<Fr>(builder, routines).assemble();
    for (const u32 wire : results) routine.result_signals.push_back(wire - trace.first_signal);
    return routine;
  }

 private:
  static constexpr u32 PAGE_WIRES = 1 << 8, LONG_ROW = 4;

  // The wires of a call lie among the caller's, so the table is sparse.
  Id& entry(u32 wire) {
    if (wire >= FIRST_SCRATCH) return scratch[wire];
    if (wire / PAGE_WIRES >= pages.size()) pages.resize(wire / PAGE_WIRES + 1);
    std::vector<Id>& page = pages[wire / PAGE_WIRES];
    if (page.empty()) page.assign(PAGE_WIRES, ZERO);
    return page[wire % PAGE_WIRES];
  }

  Id value_of(u32 wire) { return entry(wire); }

  void assign(u32 wire, Id value) {
    entry(wire) = value;
    if (trace.first_signal <= wire && wire < FIRST_SCRATCH) {
      builder.graph.assignments.emplace_back(wire - trace.first_signal, value);
    }
  }

  static u32 length_of(const Rows& rows, u32 row) {
    return rows.starts[row + 1] - rows.starts[row];
  }

  // start ± the row. A wire that is about to be solved for is still 0.
  Id plus_row(Id start, const Rows& rows, u32 row, bool is_negated, u32 skipped_term = NONE) {
    const auto add_terms = [&](bool of_constants) {
      for (u32 t = rows.starts[row]; t < rows.starts[row + 1]; ++t) {
        const Id x = value_of(rows.terms[t].wire), k = coefficients[rows.terms[t].coefficient];
        if (is_constant(x) != of_constants || t == skipped_term) continue;
        const Id factor = is_negated ? builder.compute(Op::MULTIPLY_ADD, k, MINUS_ONE) : k;
        start = builder.compute(Op::MULTIPLY_ADD, x, factor, start);
      }
    };
    add_terms(true);
    add_terms(false);
    return start;
  }

  // A power such as x^5 repeats the long sum x in three rows, so those are remembered.
  Id sum(const Rows& rows, u32 row) {
    const u32 length = length_of(rows, row);
    if (length < LONG_ROW) return plus_row(ZERO, rows, row, false);
    const std::string_view terms(reinterpret_cast<const char*>(rows.terms + rows.starts[row]),
                                 length * sizeof(Term));
    const auto [found, is_new] = long_sums.try_emplace(terms, ZERO);
    if (is_new) found->second = plus_row(ZERO, rows, row, false);
    return found->second;
  }

  bool is_subtracted(u32 wire, u32 row) const {
    const Term* terms = trace.c.terms;
    return std::any_of(terms + trace.c.starts[row], terms + trace.c.starts[row + 1],
                       [&](Term x) { return x.wire == wire && x.coefficient == MINUS_ONE_INDEX; });
  }

  // Returns ±(A·B - C) for the row. If B is one value and C has k times that, as in an XOR, then
  // (A - k)·B saves an operation.
  Id residual(u32 row, bool is_negated) {
    const Id b = sum(trace.b, row);
    for (u32 t = trace.c.starts[row]; t < trace.c.starts[row + 1] && !is_constant(b); ++t) {
      const Term term = trace.c.terms[t];
      if (value_of(term.wire) != b || length_of(trace.a, row) >= LONG_ROW) continue;
      const Id k = coefficients[term.coefficient];
      const Id start = is_negated ? k : builder.compute(Op::MULTIPLY_ADD, k, MINUS_ONE);
      const Id a = plus_row(start, trace.a, row, is_negated);
      return builder.compute(Op::MULTIPLY_ADD, a, b, plus_row(ZERO, trace.c, row, !is_negated, t));
    }
    const Id a = is_negated ? plus_row(ZERO, trace.a, row, true) : sum(trace.a, row);
    return builder.compute(Op::MULTIPLY_ADD, a, b, plus_row(ZERO, trace.c, row, !is_negated));
  }

  void add(const TracedStep& step) {
    switch (step.operation) {
      case Operation::SOLVE:
        return assign(step.wire, residual(step.row, is_subtracted(step.wire, step.row)));
      case Operation::SUM:
        return assign(step.wire, sum(trace.hints, step.row));
      case Operation::GIVEN:
        return assign(step.wire, builder.argument());
      case Operation::CHECK:
        return builder.require_zero(residual(step.row, false));
      case Operation::BITS: {
        const Id x = sum(trace.hints, step.row);
        for (u32 k = 0; k < step.count; ++k) {
          assign(step.wire + k, builder.compute(Op::BIT, x, builder.small_constant(k)));
        }
        return;
      }
      case Operation::INVERSE:
        return assign(step.wire, builder.compute(Op::INVERSE, sum(trace.hints, step.row)));
      case Operation::COMPUTE: {
        const Id a = sum(trace.hints, step.row), b = sum(trace.hints, step.row + 1);
        const Id c = sum(trace.hints, step.row + 2);
        return assign(step.wire, builder.compute(op_of(HintOperation(step.count)), a, b, c));
      }
      case Operation::CALL: {
        const Routine<Fr>& callee = routines[step.row];
        std::vector<Id> arguments(callee.argument_count);
        for (u32 i = 0; i < arguments.size(); ++i) {
          const u32 wire = trace.call_arguments[step.count + i];
          arguments[i] = wire ? value_of(wire) : builder.argument();
        }
        const u32 offset = step.wire - trace.first_signal;
        Id result = builder.call(step.row, offset, arguments, callee.result_count);
        for (const u32 signal : callee.result_signals) entry(step.wire + signal) = result++;
      }
    }
  }

  const Trace<Fr>& trace;
  const Routines<Fr>& routines;
  Builder<Fr> builder;
  std::vector<Id> coefficients;
  std::vector<std::vector<Id>> pages;
  std::unordered_map<u32, Id> scratch;
  std::unordered_map<std::string_view, Id> long_sums;
};

}  // namespace witness

// Makes a routine of each template, by walking it once with its inputs unknown. Addresses, loop
// counters and tables fold away, and functions are traced in place.
//
// A loop, a long branch or an index that depends on an input gets the walk stuck. The innermost
// function around it is then left to the interpreter, or the template itself if there is none.
//
// A component that is given a wide constant, such as a fixed point of a curve, has its routine
// copied into its parent's. Whatever it computes from constants alone then folds away too.
#pragma once
#include <map>
#include <numeric>
#include <tuple>

#include "circom/layout.hpp"
#include "circom/walker.hpp"
#include "witness/assembler.hpp"

namespace circom {

using witness::Id;

// These bound the time and the memory of tracing. A template that would pass one is interpreted.
struct Budget {
  u64 steps, nodes;       // left for all the templates
  u64 nodes_of_template;  // for each
};

template <class Fr>
class Tracer : Walker<Fr> {
  using Base = Walker<Fr>;
  using Base::activations, Base::cells, Base::circuit, Base::code;
  using typename Base::Cell;

 public:
  // What the tracers of one module share.
  struct Shared {
    std::map<std::tuple<u32, u32, u32>, u32> interpreted;  // the routines that have no code
    u64 room_for_copies;  // When this has been used up, every component is called.
  };

  Tracer(const Circuit<Fr>& circuit, Budget& budget, Shared& shared)
      : Base(circuit), budget(budget), shared(shared) {
    cells.clear();
  }

  // Returns the template's routine, or NONE if it has to be interpreted.
  u32 trace_template(u32 function) {
    try {
      this->start(function, OWN_RECORD);
      while (!walks_to_end()) leave_function_to_interpreter();
      return add_routine(function);
    } catch (const Stuck&) {
      return NONE;
    } catch (const OverBudget&) {
      return NONE;
    }
  }

  // The last routine assigns the constant and the inputs, and calls the main template.
  void trace_root(const Layout& layout, u64 first_input) {
    try {
      cells.target(start_of(Region::SIGNALS)) = {witness::word_of(1), {}};
      for (u64 i = first_input; i < first_input + layout.input_count; ++i) {
        cells.target(start_of(Region::SIGNALS) + i * CELL_BYTES) = unknown(builder.argument());
      }
      zero_unassigned_arguments(layout.main);
      call_template(layout.main, 1);
      need(argument_signals.empty());
      add_routine(NONE);
    } catch (const Stuck&) {
      throw Refusal{"it reads a signal that it never assigns"};
    }
  }

 private:
  struct OverBudget {};

  // What it takes to go back to the start of a function.
  struct Entry {
    u64 depth, stack_pointer, result_address, result_count;
    Id first_node;
    std::vector<Cell> arguments;
  };

  using Writes = std::map<u64, Cell>;  // by address

  static Cell unknown(Id id) { return {Word(id) << Base::TAG_BITS | Base::UNKNOWN, {}}; }

  Id id_of(const Cell& cell) {
    return Base::is_unknown(cell.word) ? cell.word >> Base::TAG_BITS : builder.constant(cell);
  }

  Cell cell_of(Id id) const {
    return witness::is_constant(id) ? builder.value_of(id) : unknown(id);
  }

  bool walks_to_end() {
    try {
      this->walk();
      return true;
    } catch (const Stuck&) {
      return false;
    }
  }

  void compute_unknown(Op op, Cell& target, const Cell& a, const Cell& b, const Cell& c) override {
    need(a.word != INVALID && b.word != INVALID && c.word != INVALID);
    target = cell_of(builder.compute(op, id_of(a), id_of(b), id_of(c)));
  }

  // An assertion is a jump with a failure on one side. For a short `if`, both sides are computed.
  const Step* branch_on_unknown(Cell cell, const Step& jump, const Step* steps) override {
    const Step *const not_taken = &jump + 1, *const taken = steps + jump.number;
    const Id id = id_of(cell);
    if (const bool must_jump = not_taken->kind == Step::FAIL;
        must_jump || fails_when_taken(jump, steps)) {
      builder.require_zero(must_jump == jump.if_zero ? id : builder.compute(Op::EQUAL, id));
      return must_jump ? taken : not_taken;
    }
    const bool has_else = not_taken < taken && taken[-1].kind == Step::JUMP;
    const Step* const join = has_else ? steps + taken[-1].number : taken;
    need(not_taken <= taken && taken <= join && join - not_taken <= LONGEST_MERGED_BRANCH);
    const Writes first = writes_of(not_taken, taken - has_else), second = writes_of(taken, join);
    const Id is_zero = builder.compute(Op::EQUAL, id);
    jump.if_zero ? merge(is_zero, second, first) : merge(is_zero, first, second);
    return join;
  }

  // A comparison of arrays leaves its loop at the first difference, and the assertion that follows
  // tests the same cell again.
  bool fails_when_taken(const Step& jump, const Step* steps) {
    const Step* next = steps + jump.number;
    const u64* const registers = this->own_registers();
    if (next->kind == Step::JUMP_ON_CELL && next->a.value(registers) == jump.a.value(registers)) {
      next = next->if_zero == jump.if_zero ? steps + next->number : next + 1;
    }
    return next->kind == Step::FAIL;
  }

  // Traces one side of a branch, and sets no cell. Nothing there may fail, or take long.
  Writes writes_of(const Step* step, const Step* end) {
    Writes writes;
    u64* const registers = this->own_registers();
    const auto read = [&](const Sum& address) {
      const auto written = writes.find(address.value(registers));
      const Cell cell =
          written != writes.end() ? written->second : this->source(address.value(registers));
      need(cell.word != INVALID);
      return cell;
    };
    for (; step < end; ++step) {
      need(step->kind <= Step::TO_INTEGER);
      Cell result = read(step->a);
      if (step->kind == Step::TO_INTEGER) {
        this->to_integer(registers[step->result], result);  // Only the next address uses it.
        continue;
      }
      if (step->kind == Step::COMPUTE) {
        need(!witness::can_fail(step->op) && step->op != Op::POWER);
        compute_unknown(step->op, result, result, read(step->b), read(step->c));
      } else {
        need(step->b == Sum::of(1));
      }
      writes[step->target.value(registers)] = result;
    }
    return writes;
  }

  // Sets each cell that either side writes to y + condition·(x - y), where the condition is a bit.
  void merge(Id condition, const Writes& if_true, const Writes& if_false) {
    Writes merged = if_true;
    merged.insert(if_false.begin(), if_false.end());
    for (auto& [address, cell] : merged) {
      const auto side = [this, at = address](const Writes& writes) {
        return writes.count(at) ? writes.at(at) : cells.read(at);
      };
      const Cell x = side(if_true), y = side(if_false);
      if (x.word == INVALID || y.word == INVALID) {
        need(region_of(address) != Region::SIGNALS);
        cell = cells.UNSET;
        continue;
      }
      const Id difference =
          builder.compute(Op::MULTIPLY_ADD, id_of(y), witness::MINUS_ONE, id_of(x));
      cell = cell_of(builder.compute(Op::MULTIPLY_ADD, difference, condition, id_of(y)));
    }
    for (const auto& [address, cell] : merged) cells.target(address) = cell;
  }

  // A signal that is read before it is set must be an input. The caller checks that it has set it.
  const Cell& unset_signal(u64 index) override {
    Cell& cell = cells.new_signal(index);
    argument_signals.push_back(index);
    return cell = unknown(builder.argument());
  }

  // A signal that no caller has set is still 0 in the module. Assigning that value here makes the
  // run give up if some template assigns the signal after all.
  void zero_unassigned_arguments(u32 main) {
    if (circuit.routine_of_template[main] == NONE) return;
    for (const u64 signal : circuit.routines[circuit.routine_of_template[main]].argument_signals) {
      if (cells.read_signal(1 + signal).word != INVALID) continue;
      cells.target(start_of(Region::SIGNALS) + (1 + signal) * CELL_BYTES) = {0, {}};
    }
  }

  void log(Step::Kind, u64) override { throw Stuck(); }

  void pay(u64 steps) override {
    stop_if_cancelled();
    const witness::Graph<Fr>& graph = builder.graph;
    const u64 size = graph.nodes.size() + graph.operands.size() + graph.assignments.size() +
                     cells.assigned_signals.size() + CONSTANT_WEIGHT * graph.constants.size();
    const u64 growth = size - std::exchange(paid_size, size);
    budget.steps -= std::min(budget.steps, steps);
    budget.nodes -= std::min(budget.nodes, growth);
    if (!budget.steps || !budget.nodes || size > budget.nodes_of_template) throw OverBudget();
  }

  void on_function_call(u64 result_address, u64 result_count) override {
    while (!entries.empty() && entries.back().depth >= activations.size()) entries.pop_back();
    entries.push_back({activations.size(), cells.word(STACK_POINTER), result_address, result_count,
                       Id(builder.graph.nodes.size()), cells.arguments()});
    this->count(entries.back().arguments.size());
  }

  // The function may leave some of its results as they were, so their old values are arguments too.
  void leave_function_to_interpreter() {
    while (!entries.empty() && entries.back().depth > activations.size()) entries.pop_back();
    const u32 function = activations.back().function;
    need(!entries.empty() && entries.back().depth == activations.size() &&
         code.bodies[function].kind == Body::FUNCTION);
    const Entry entry = std::move(entries.back());
    entries.pop_back();
    need(entry.result_count <= budget.nodes_of_template);
    builder.abandon_from(entry.first_node);
    const u64 abandoned = builder.graph.nodes.size() - entry.first_node;
    cells.word(STACK_POINTER) = entry.stack_pointer;
    this->leave(0);

    std::vector<Id> arguments;
    for (u64 i = 0; i < entry.result_count; ++i) {
      arguments.push_back(id_of(cells.read(entry.result_address + i * CELL_BYTES)));
    }
    for (const Cell& cell : entry.arguments) arguments.push_back(id_of(cell));
    const u32 routine = interpreted_routine(function, arguments.size(), entry.result_count);
    const Id first = builder.call(routine, 0, arguments, entry.result_count);
    for (u64 i = 0; i < entry.result_count; ++i) {
      cells.target(entry.result_address + i * CELL_BYTES) = unknown(first + i);
    }
    this->count(STEPS_OF_EXCEPTION + abandoned + arguments.size());
  }

  bool call_template(u32 function, u64 first_signal) override {
    u32 index = circuit.routine_of_template[function];
    if (index == NONE) {
      // A template's signals start with its outputs, which are unset, and then its inputs.
      const u32 inputs = code.bodies[function].input_count;
      u32 outputs = 0;
      for (; cells.read_signal(first_signal + outputs).word == INVALID; ++outputs) {
        need(inputs && outputs < budget.nodes_of_template);
      }
      need(inputs && inputs <= budget.nodes_of_template);
      this->count(outputs);
      index = interpreted_routine(function, inputs, outputs);
    }
    const Routine<Fr>& callee = circuit.routines[index];
    std::vector<Id> arguments;
    for (const u32 signal : callee.argument_signals) {
      const u64 address = start_of(Region::SIGNALS) + (first_signal + signal) * CELL_BYTES;
      arguments.push_back(id_of(this->source(address)));
    }
    const std::vector<Id> results = call_or_copy(index, first_signal, arguments, 0);
    for (u32 i = 0; i < callee.result_count; ++i) {
      cells.new_signal(first_signal + callee.result_signals[i]) = cell_of(results[i]);
    }
    return true;
  }

  // Returns the routine's results. `depth` counts the copies that are being made around this one.
  std::vector<Id> call_or_copy(u32 index, u64 first_signal, const std::vector<Id>& arguments,
                               u32 depth) {
    const Routine<Fr>& callee = circuit.routines[index];
    const auto is_wide_constant = [this](Id id) {
      return witness::is_constant(id) && builder.value_of(id).word == WIDE;
    };
    const u64 size = callee.slot_count + callee.code.size() + callee.calls.size() +
                     callee.operands.size() + callee.assignments.size();
    this->count(arguments.size() + callee.result_count);
    // Calls that may not end run in order, so copying their callers would leave threads idle.
    if (!callee.is_interpreted && !callee.may_not_end && depth < MOST_NESTED_COPIES &&
        size <= shared.room_for_copies &&
        std::any_of(arguments.begin(), arguments.end(), is_wide_constant)) {
      shared.room_for_copies -= size;
      return copy_routine(callee, first_signal, arguments, depth);
    }
    std::vector<Id> results(callee.result_count);
    std::iota(results.begin(), results.end(),
              builder.call(index, first_signal, arguments, callee.result_count));
    return results;
  }

  // Goes through the routine's code as the runner would, with an Id in each slot.
  std::vector<Id> copy_routine(const Routine<Fr>& routine, u64 first_signal,
                               const std::vector<Id>& arguments, u32 depth) {
    const auto signal = [first_signal](u32 offset) {
      need(first_signal + offset < NONE);
      return first_signal + offset;
    };
    std::vector<Id> slots;
    for (u32 i = 0; i < routine.constant_words.size(); ++i) {
      slots.push_back(builder.constant({routine.constant_words[i], routine.constant_elements[i]}));
    }
    slots.insert(slots.end(), arguments.begin(), arguments.end());
    slots.resize(routine.slot_count);
    for (const witness::Instruction& step : routine.code) {
      this->count(
          step.op() == Op::INVERSE || step.op() == Op::POWER ? Base::STEPS_OF_INVERSE_OR_POWER : 1);
      if (step.op() < Op::CALL) {
        slots[step.target()] =
            builder.compute(step.op(), slots[step.a], slots[step.b], slots[step.c]);
        continue;
      }
      for (u32 i = 0; i < (step.op() == Op::CALL ? 1 : step.b); ++i) {
        const witness::Call& call = routine.calls[step.a + i];
        const u32* operand = routine.operands.data() + call.first_operand;
        std::vector<Id> passed(circuit.routines[call.routine].argument_count);
        for (Id& id : passed) id = slots[*operand++];
        for (const Id id :
             call_or_copy(call.routine, signal(call.first_signal), passed, depth + 1)) {
          slots[*operand++] = id;
        }
      }
    }
    for (const auto [offset, slot] : routine.assignments) {
      builder.graph.assignments.emplace_back(signal(offset), slots[slot]);
    }
    std::vector<Id> results;
    for (const u32 slot : routine.results) results.push_back(slots[slot]);
    return results;
  }

  u32 interpreted_routine(u32 function, u32 argument_count, u32 result_count) {
    const auto [found, is_new] = shared.interpreted.try_emplace(
        {function, argument_count, result_count}, circuit.routines.size());
    if (!is_new) return found->second;
    const Body& body = code.bodies[function];
    Routine<Fr>& routine = circuit.routines.emplace_back();
    routine.function = function;
    routine.is_interpreted = true;
    routine.is_template = body.kind == Body::TEMPLATE;
    routine.may_not_end = body.loops || body.calls;
    routine.logs = body.logs || (body.calls && code.logs);
    routine.cost = body.steps.size() * (routine.may_not_end ? GUESSED_ROUNDS : 1);
    routine.argument_count = argument_count;
    routine.result_count = result_count;
    routine.slot_count = argument_count + result_count;
    for (u32 i = 0; i < result_count; ++i) routine.results.push_back(argument_count + i);
    if (routine.is_template) {
      for (u32 i = 0; i < result_count + argument_count; ++i) {
        (i < result_count ? routine.result_signals : routine.argument_signals).push_back(i);
      }
    }
    return found->second;
  }

  // Its results are the signals that it assigns below its inputs: the outputs.
  u32 add_routine(u32 function) {
    u32 first_input = function == NONE ? 0 : NONE;
    for (const u32 signal : argument_signals) first_input = std::min(first_input, signal);
    std::sort(cells.assigned_signals.begin(), cells.assigned_signals.end());
    std::vector<u32> result_signals;
    for (const u32 signal : cells.assigned_signals) {
      const Id id = id_of(cells.read_signal(signal));
      builder.graph.assignments.emplace_back(signal, id);
      if (signal >= first_input) continue;
      builder.graph.results.push_back(id);
      result_signals.push_back(signal);
    }
    Routine<Fr> routine = witness::Assembler<Fr>(builder, circuit.routines).assemble();
    routine.function = function;
    routine.is_template = function != NONE;
    routine.argument_signals = std::move(argument_signals);
    routine.result_signals = std::move(result_signals);
    circuit.routines.push_back(std::move(routine));
    return circuit.routines.size() - 1;
  }

  static constexpr u64 STEPS_OF_EXCEPTION = 1 << 10, CONSTANT_WEIGHT = 4, GUESSED_ROUNDS = 8;

  static constexpr int LONGEST_MERGED_BRANCH = 32, MOST_NESTED_COPIES = 16;

  Budget& budget;
  Shared& shared;
  witness::Builder<Fr> builder;
  std::vector<u32> argument_signals;
  std::vector<Entry> entries;
  u64 paid_size = 0;
};

}  // namespace circom

// Carries out steps. The tracer does that once, with the inputs unknown, and the interpreter does
// it for each witness. They differ only in the virtual functions.
#pragma once
#include "circom/cells.hpp"

namespace circom {

using witness::Routine;
using witness::Routines;

// A module's steps, and the routines that have been made of them.
template <class Fr>
struct Circuit {
  Code<Fr> code;
  Routines<Fr>& routines;
  std::vector<u32> routine_of_template;  // by function; NONE for a template that is interpreted
};

template <class Fr>
class Walker {
 public:
  virtual ~Walker() = default;

 protected:
  using Cell = Value<Fr>;
  using Math = witness::Arithmetic<Fr>;

  // A function that has been entered and has not returned.
  struct Activation {
    u32 function, next_step, first_register;
    u32 result;  // the caller's register for it
  };

  // Only the tracer has unknown values. Their words have these low bits, and above them an Id.
  static constexpr Word UNKNOWN = 5, TAG_BITS = 3;
  static bool is_unknown(Word word) { return word % (1 << TAG_BITS) == UNKNOWN; }

  explicit Walker(const Circuit<Fr>& circuit)
      : circuit(circuit), code(circuit.code), cells(circuit.code) {}

  virtual void compute_unknown(Op, Cell& /*target*/, const Cell&, const Cell&, const Cell&) {}
  virtual void require(const Cell& /*unknown*/, bool /*is_zero*/) {}
  virtual void on_function_call(u64 /*result_address*/, u64 /*result_count*/) {}
  virtual const Cell& unset_signal(u64 /*index*/) { return cells.UNSET; }
  // Returns false if the template's steps should be walked instead.
  virtual bool call_template(u32 function, u64 first_signal) = 0;
  virtual void log(Step::Kind kind, u64 address) = 0;
  virtual void pay(u64 steps) = 0;

  void start(u32 function, u64 a, u64 b = 0) {
    activations.clear();
    enter(function, a, b, 0);
  }

  // Runs until the first function returns. After `Stuck`, it can go on in a caller.
  void walk() {
    while (!activations.empty()) walk_to_call_or_return();
    pay(std::exchange(unpaid, 0));
  }

  __attribute__((always_inline)) const Cell& source(u64 address) {
    const Cell& cell = cells.read(address);
    if (cell.word != INVALID || region_of(address) != Region::SIGNALS) return cell;
    return unset_signal(offset_of(address) / CELL_BYTES);
  }

  void count(u64 steps) {
    if ((unpaid += steps) >= STEPS_BETWEEN_PAYMENTS) pay(std::exchange(unpaid, 0));
  }

  void leave(u64 result) {
    const u32 register_ = activations.back().result;
    activations.pop_back();
    cells.forget_above_stack_pointer();
    if (!activations.empty()) registers[activations.back().first_register + register_] = result;
  }

  const Circuit<Fr>& circuit;
  const Code<Fr>& code;
  Cells<Fr> cells;
  std::vector<Activation> activations;

 private:
  static constexpr u64 STEPS_BETWEEN_PAYMENTS = 1 << 12, STEPS_OF_INVERSE_OR_POWER = 1 << 8;
  static constexpr u64 MOST_ACTIVATIONS = 1 << 10;
  static constexpr Word LARGEST_INDEX = 1 << 26;  // Times any size, it stays within its region.

  static void copy(Cell& target, const Cell& source) {
    target.word = source.word;
    if (source.word == WIDE) target.wide = source.wide;
  }

  void enter(u32 function, u64 a, u64 b, u32 result) {
    need(activations.size() < MOST_ACTIVATIONS);
    u32 first = 0;
    if (!activations.empty()) {
      const Activation& caller = activations.back();
      first = caller.first_register + code.bodies[caller.function].register_count;
    }
    const u32 end = first + std::max(code.bodies[function].register_count, 3u);
    if (registers.size() < end) registers.resize(end);
    std::fill(&registers[first], &registers[0] + end, 0);
    registers[first + 1] = a;
    registers[first + 2] = b;
    activations.push_back({function, 0, first, result});
  }

  void walk_to_call_or_return() {
    Activation& here = activations.back();
    const Step* const steps = code.bodies[here.function].steps.data();
    u64* const r = &registers[here.first_register];
    const auto value = [r](const Sum& x) { return r[x.base] + r[x.index] * x.scale + x.offset; };
    for (const Step* next = steps + here.next_step;;) {
      const Step& step = *next++;
      const u64 a = value(step.a);
      count(1);
      switch (step.kind) {
        case Step::COMPUTE:
          compute(step.op, value(step.target), a, value(step.b), value(step.c));
          break;
        case Step::COPY:
        case Step::FILL:
          copy_cells(value(step.target), a, u32(value(step.b)), step.kind == Step::COPY);
          break;
        case Step::TO_INTEGER: {
          const Word word = source(a).word;
          need(witness::is_small(word) && -LARGEST_INDEX < word / 2 && word / 2 < LARGEST_INDEX);
          r[step.result] = word / 2;
          break;
        }
        case Step::SET:
          r[step.result] = a;
          break;
        case Step::INTEGER:
          r[step.result] = integer_operation(step.number, a, value(step.b));
          break;
        case Step::LOAD:
          r[step.result] = cells.load(a);
          break;
        case Step::STORE:
          cells.word(value(step.target)) = a;
          break;
        case Step::RESERVE:
          r[step.result] = cells.word(STACK_POINTER);
          cells.word(STACK_POINTER) += a;
          break;
        case Step::JUMP:
          next = steps + step.number;
          break;
        case Step::JUMP_ON_INTEGER:
          if ((a == 0) == step.if_zero) next = steps + step.number;
          break;
        case Step::JUMP_ON_CELL:
          if (jumps(source(a), step, *next, steps[step.number])) next = steps + step.number;
          break;
        case Step::CALL:
        case Step::CALL_FROM_TABLE:
          here.next_step = next - steps;
          return call(callee(step, value(step.c)), a, value(step.b), step.result);
        case Step::RETURN:
          need(a == 0 || code.bodies[here.function].kind == Body::CREATE);
          return leave(a);
        case Step::FAIL:
          throw Stuck();
        default:
          log(step.kind, a);
      }
    }
  }

  __attribute__((always_inline)) void compute(Op op, u64 to, u64 x, u64 y, u64 z) {
    Cell& target = cells.target(to);
    const Cell &a = source(x), &b = source(y), &c = source(z);
    Word result;
    if (!Math::apply_to_words(op, a.word, b.word, c.word, result)) {
      if (is_unknown(a.word) || is_unknown(b.word) || is_unknown(c.word)) {
        return compute_unknown(op, target, a, b, c);
      }
      if (op == Op::INVERSE || op == Op::POWER) unpaid += STEPS_OF_INVERSE_OR_POWER;
      result = Math::apply(op, a, b, c, &target.wide);
      need(result != INVALID);
    }
    target.word = result;
  }

  __attribute__((always_inline)) void copy_cells(u64 to, u64 from, u64 length, bool advances) {
    if (length == 1 && region_of(from) != Region::STATIC) {
      Cell& target = cells.target(to);
      return copy(target, source(from));
    }
    copy_many(to, from, length, advances);
  }

  void copy_many(u64 to, u64 from, u64 length, bool advances) {
    Cell* const in_stack = cells.in_stack(to, length);
    for (u64 i = 0; i < length; ++i, from += advances * CELL_BYTES) {
      Cell& target = in_stack ? in_stack[i] : cells.target(to + i * CELL_BYTES);
      if (region_of(from) == Region::STATIC) {
        target = code.static_cell(from);
      } else {
        copy(target, source(from));
      }
    }
    count(length);
  }

  // An assertion is a jump with a failure on one side. Any other jump needs a known value.
  bool jumps(const Cell& cell, const Step& jump, const Step& if_not, const Step& if_so) {
    need(cell.word != INVALID);
    if (!is_unknown(cell.word)) return (cell.word == 0) == jump.if_zero;
    const bool must_jump = if_not.kind == Step::FAIL;
    need(must_jump || if_so.kind == Step::FAIL);
    require(cell, must_jump == jump.if_zero);
    return must_jump;
  }

  u32 callee(const Step& step, u64 entry) const {
    if (step.kind == Step::CALL) return step.number;
    const std::vector<u32>& table = code.module.table;
    need(entry < table.size() && table[entry] < code.bodies.size() &&
         code.bodies[table[entry]].kind == Body::TEMPLATE);
    return table[entry];
  }

  void call(u32 function, u64 a, u64 b, u32 result) {
    const Body::Kind kind = code.bodies[function].kind;
    if (kind == Body::TEMPLATE) {
      // A template comes after those that it uses, so no routine can reach itself.
      const u32 outermost = activations.front().function;
      need(code.bodies[outermost].kind == Body::TEMPLATE && function < outermost);
      const u64 signals = cells.load(a + RECORD_SIGNALS);
      need(region_of(signals) == Region::SIGNALS && offset_of(signals) >> 32 == 0);
      cells.forget_above_stack_pointer();
      if (call_template(function, offset_of(signals) / CELL_BYTES)) {
        registers[activations.back().first_register + result] = 0;
        return;
      }
    }
    enter(function, a, b, result);
    if (kind == Body::FUNCTION) on_function_call(a, u32(b));
  }

  static u64 integer_operation(u32 opcode, u64 a, u64 b) {
    switch (opcode) {
      case I32_ADD:
        return a + b;
      case I32_SUB:
        return a - b;
      case I32_MUL:
        return a * b;
      case I32_AND:
        return a & b;
      case I32_EQ:
        return a == b;
      case I32_NE:
        return a != b;
    }
    // The other comparisons come in pairs, signed first: <, >, <= and >=.
    const u32 order = (opcode - I32_LT_S) / 2;
    const bool is_signed = (opcode - I32_LT_S) % 2 == 0;
    const i64 x = is_signed ? i64(int(a)) : i64(u32(a)), y = is_signed ? i64(int(b)) : i64(u32(b));
    return order == 0 ? x < y : order == 1 ? x > y : order == 2 ? x <= y : x >= y;
  }

  std::vector<u64> registers;
  u64 unpaid = 0;
};

}  // namespace circom

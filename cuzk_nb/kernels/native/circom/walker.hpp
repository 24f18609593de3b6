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

  static constexpr u64 STEPS_OF_INVERSE_OR_POWER = 1 << 8;

  explicit Walker(const Circuit<Fr>& circuit)
      : circuit(circuit), code(circuit.code), cells(circuit.code) {}

  virtual void compute_unknown(Op, Cell& /*target*/, const Cell&, const Cell&, const Cell&) {}
  // Returns the step at which to go on.
  virtual const Step* branch_on_unknown(Cell, const Step& /*jump*/, const Step* /*steps*/) {
    throw Stuck();
  }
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
    for (; !activations.empty(); count(1)) walk_to_call_or_return();
    pay(std::exchange(unpaid, 0));
  }

  __attribute__((always_inline)) const Cell& source(u64 address) {
    const Cell* const cell = cells.at_hand(address);
    return __builtin_expect(cell != nullptr, true) ? *cell : source_elsewhere(address);
  }

  u64* own_registers() { return &registers[activations.back().first_register]; }

  void to_integer(u64& result, const Cell& cell) {
    const Word n = cell.word >> 1;
    need(witness::is_small(cell.word) && -LARGEST_INDEX < n && n < LARGEST_INDEX);
    result = n;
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
  static constexpr u64 STEPS_BETWEEN_PAYMENTS = 1 << 12;
  static constexpr u64 MOST_ACTIVATIONS = 1 << 10;
  static constexpr Word LARGEST_INDEX = 1 << 26;  // Times any size, it stays within its region.

  static void copy(Cell& target, const Cell& source) {
    target.word = source.word;
    if (source.word == WIDE) witness::integers::copy(target.wide, source.wide);
  }

  __attribute__((noinline)) const Cell& source_elsewhere(u64 address) {
    const Cell& cell = cells.read(address);
    if (cell.word != INVALID || region_of(address) != Region::SIGNALS) return cell;
    return unset_signal(offset_of(address) / CELL_BYTES);
  }

  // A function's steps are counted when it is entered, and again when a jump goes back over them.
  const Step* jump(const Step* from, const Step* to) {
    if (to < from) count(from - to);
    return to;
  }

  void enter(u32 function, u64 a, u64 b, u32 result) {
    unpaid += code.bodies[function].steps.size();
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
    u64* const r = own_registers();
    const auto value = [r](const Sum& x) { return x.value(r); };
    for (const Step* next = steps + here.next_step;;) {
      const Step& step = *next++;
      const u64 a = value(step.a);
      switch (step.kind) {
        case Step::COMPUTE:
          compute(step.op, value(step.target), a, value(step.b), value(step.c));
          break;
        case Step::COPY:
        case Step::FILL:
          copy_cells(value(step.target), a, u32(value(step.b)), step.kind == Step::COPY);
          break;
        case Step::TO_INTEGER:
          to_integer(r[step.result], source(a));
          break;
        case Step::FILL_REST:
          fill_rest(step, r);
          break;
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
          next = jump(next, steps + step.number);
          break;
        case Step::JUMP_ON_INTEGER:
          if ((a == 0) == step.if_zero) next = jump(next, steps + step.number);
          break;
        case Step::JUMP_ON_CELL: {
          const Word word = source(a).word;
          need(word != INVALID);
          if (is_unknown(word)) {
            next = jump(next, branch_on_unknown(source(a), step, steps));
          } else if ((word == 0) == step.if_zero) {
            next = jump(next, steps + step.number);
          }
          break;
        }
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
    if (Math::apply_to_words(op, a.word, b.word, c.word, result)) {
      target.word = result;
    } else {
      // The module converts the operands of a power in place, and errs if they are the same cell.
      need(op != Op::POWER || x != y);
      compute_in_field(op, target, a, b, c);
    }
  }

  __attribute__((noinline, flatten)) void compute_in_field(Op op, Cell& target, const Cell& a,
                                                           const Cell& b, const Cell& c) {
    if (is_unknown(a.word) || is_unknown(b.word) || is_unknown(c.word)) {
      return compute_unknown(op, target, a, b, c);
    }
    if (op == Op::INVERSE || op == Op::POWER) unpaid += STEPS_OF_INVERSE_OR_POWER;
    const Word result = Math::apply(op, a, b, c, &target.wide);
    need(result != INVALID);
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
    const u64 last = from + advances * (length - 1) * CELL_BYTES;
    if (in_stack && length && cells.at_hand(from) && cells.at_hand(last)) {
      const Cell* const first = cells.at_hand(from);
      if (const Word word = first->word; !advances && word != WIDE) {
        for (u64 i = 0; i < length; ++i) in_stack[i].word = word;
      } else {
        for (u64 i = 0; i < length; ++i) copy(in_stack[i], first[advances * i]);
      }
      return count(length);
    }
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

  // The loop would go differently if it wrote over its own counter.
  __attribute__((noinline)) void fill_rest(const Step& step, u64* r) {
    u64& index = r[step.target.index];
    const u64 to = step.target.value(r), counter = step.b.value(r), temporary = step.c.value(r);
    const auto cell_number = [](u64 address) {
      return (address - start_of(Region::STACK)) / CELL_BYTES;
    };
    need(index < step.number && region_of(counter) == Region::STACK &&
         cell_number(counter) != cell_number(temporary) &&
         cell_number(counter) - cell_number(to) >= step.number - index);
    copy_many(to, step.a.value(r), step.number - index, false);
    index = step.number - 1;
    cells.target(counter).word = witness::word_of(index);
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

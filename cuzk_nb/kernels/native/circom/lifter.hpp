// Turns the stack code of circom's functions and templates into steps.
//
// Arithmetic on addresses stays a Sum on the operand stack for as long as it fits one, so most
// field operations become a single step.
#pragma once
#include <unordered_map>

#include "circom/field_routines.hpp"
#include "circom/layout.hpp"
#include "cpu/runtime.hpp"

namespace circom {

template <class Fr>
class Lifter {
 public:
  explicit Lifter(Code<Fr>& code) : code(code), module(code.module) {}

  void lift_all() {
    const Inspector inspector(module);
    library_end = inspector.field_library_end();
    ends_lines_itself = inspector.has("writeBufferMessage");
    for (const int n : FIRST_CONSTANTS) code.constants.push_back({witness::word_of(n), {}});
    code.bodies.resize(module.functions.size());
    for (u32 i = library_end; i < code.bodies.size(); ++i) {
      code.bodies[i].kind = kind_of(module.functions[i].name);
    }
    for (u32 i = library_end; i < code.bodies.size(); ++i) {
      if (code.bodies[i].kind != Body::OTHER) lift(i);
    }
  }

 private:
  static constexpr u64 MOST_STEPS = 1 << 22, MOST_LOCALS = 1 << 8, MOST_OPERANDS = 1 << 12;
  static constexpr int LONGEST_FILLING_LOOP = 1 << 12;

  using Word = witness::Word;

  struct Operand {
    Sum sum;
    enum : u8 { INTEGER, TEST_OF_INTEGER, TEST_OF_CELL } kind = INTEGER;
    bool is_true_if_zero = false;
  };

  struct Block {
    u8 opcode;
    u32 first_step, operand_count;
    std::vector<u32> exits = {};  // the jumps to its end
    u32 jump_to_else = NONE;
    bool has_result = false;  // If so, the operand below its own is the register for that.
  };

  static void expect(bool is_as_circom_writes) {
    if (!is_as_circom_writes) throw Refusal{"it has code of a form that circom does not write"};
  }

  // circom puts a number after the name of each function and template of the source.
  static Body::Kind kind_of(std::string_view name) {
    if (ends_with(name, "_run")) return Body::TEMPLATE;
    if (ends_with(name, "_create")) return Body::CREATE;
    const u64 last = name.find_last_not_of("0123456789");
    return last + 1 < name.size() && last != name.npos && name[last] == '_' ? Body::FUNCTION
                                                                            : Body::OTHER;
  }

  void lift(u32 index) {
    const Module::Function& function = module.functions[index];
    body = &code.bodies[index];
    expect(function.locals <= MOST_LOCALS && function.type.parameters <= 2);
    first_temporary = body->register_count = 1 + function.type.parameters + function.locals;
    operands.clear();
    blocks.assign(1, {BLOCK, 0, 0});
    last_label = 0;
    for (Reader bytes = function.code; !blocks.empty();) {
      stop_if_cancelled(++instruction_count);
      expect(operands.size() + blocks.size() <= MOST_OPERANDS);
      add(WasmInstruction(bytes));
    }
    emit({Step::RETURN}).a = operands.empty() ? Sum() : pop();
    code.logs |= body->logs;
    // A template follows the function that creates it, which stores its number of inputs.
    if (body->kind == Body::CREATE && index + 1 < code.bodies.size()) {
      for (const Step& step : body->steps) {
        if (step.kind == Step::STORE && step.target.offset == RECORD_MISSING_INPUTS) {
          code.bodies[index + 1].input_count = step.a.offset;
        }
      }
    }
  }

  void add(const WasmInstruction& instruction) {
    const auto [opcode, immediate] = instruction;
    if (opcode != I32_EQZ && opcode != IF && opcode != BR_IF) settle_test();
    switch (opcode) {
      case NOP:
        return;
      case UNREACHABLE:
        emit({Step::FAIL});
        return;
      case BLOCK:
      case LOOP:
      case IF:
        expect(immediate == NO_RESULT || (opcode == IF && immediate == I32_RESULT));
        return open_block(opcode, immediate == I32_RESULT);
      case ELSE:
        return open_else();
      case END:
        return close_block();
      case BR:
      case BR_IF:
        return branch(immediate, opcode == BR_IF);
      case RETURN: {
        const Sum result = operands.size() > blocks.back().operand_count ? pop() : Sum();
        emit({Step::RETURN}).a = result;
        return;
      }
      case CALL:
        return call(immediate);
      case CALL_INDIRECT: {
        const Sum entry = pop();
        return call_body(Step::CALL_FROM_TABLE, 0, module.type(immediate), entry);
      }
      case DROP:
        pop();
        return;
      case LOCAL_GET:
        return push(Sum::in(local(immediate)));
      case LOCAL_SET:
      case LOCAL_TEE:
        set_local(local(immediate));
        if (opcode == LOCAL_TEE) push(Sum::in(local(immediate)));
        return;
      case I32_LOAD:
        return produce(Step::LOAD, word_address(pop().plus(immediate)));
      case I32_STORE: {
        const Sum value = pop(), address = word_address(pop().plus(immediate));
        emit({Step::STORE, false, 0, {}, 0, address, value});
        return;
      }
      case I32_CONST:
        return push(Sum::of(int(immediate)));
      case I32_EQZ: {
        Operand test = pop_test();
        test.is_true_if_zero = !test.is_true_if_zero;
        return operands.push_back(test);
      }
      default:
        expect((I32_EQ <= opcode && opcode <= I32_GE_U) || opcode == I32_AND ||
               (I32_ADD <= opcode && opcode <= I32_MUL));
        return add_integer_operation(opcode);
    }
  }

  Step& emit(const Step& step) {
    if (++step_count > MOST_STEPS) throw Refusal{"its code has more than 2^22 steps"};
    return body->steps.emplace_back(step);
  }

  // The operand stack.

  void push(const Sum& sum) { operands.push_back({sum}); }

  Operand pop_operand() {
    expect(!operands.empty());
    const Operand top = operands.back();
    operands.pop_back();
    return top;
  }

  Sum pop() { return pop_operand().sum; }

  Operand pop_test() {
    Operand test = pop_operand();
    if (test.kind == Operand::INTEGER) test.kind = Operand::TEST_OF_INTEGER;
    return test;
  }

  // A test stays unevaluated only until the next instruction.
  void settle_test() {
    if (operands.empty() || operands.back().kind == Operand::INTEGER) return;
    const Operand test = pop_operand();
    expect(test.kind == Operand::TEST_OF_INTEGER);
    produce(Step::INTEGER, test.sum, {}, test.is_true_if_zero ? I32_EQ : I32_NE);
  }

  bool is_in_use(u32 register_) const {
    return std::any_of(operands.begin(), operands.end(),
                       [register_](const Operand& x) { return x.sum.mentions(register_); });
  }

  unsigned short free_register() {
    u32 found = first_temporary;
    for (; is_in_use(found); ++found) expect(found < first_temporary + MOST_LOCALS);
    body->register_count = std::max(body->register_count, found + 1);
    return found;
  }

  // Adds a step that sets a register, and pushes that.
  void produce(Step::Kind kind, Sum a, Sum b = {}, u32 number = 0, Sum c = {}) {
    push(Sum::in(emit({kind, false, free_register(), {}, number, {}, a, b, c}).result));
  }

  // Moves the value of an operand to a register of its own.
  void hold(u64 depth) {
    produce(Step::SET, operands[depth].sum);
    const Sum held = pop();
    operands[depth].sum = held;
  }

  u32 local(u64 index) const {
    expect(1 + index < first_temporary);
    return 1 + index;
  }

  void set_local(u32 register_) {
    for (u64 i = 0; i + 1 < operands.size(); ++i) {
      if (operands[i].sum.mentions(register_)) hold(i);
    }
    const Sum value = pop();
    const bool was_just_made = value.is_register() && value.base >= first_temporary &&
                               !is_in_use(value.base) && body->steps.size() > last_label &&
                               body->steps.back().result == value.base;
    Step& step = was_just_made ? body->steps.back() : emit({Step::SET, false, 0, {}, 0, {}, value});
    step.result = register_;
  }

  void add_integer_operation(u8 opcode) {
    Sum b = pop(), a = pop();
    if ((opcode == I32_ADD || opcode == I32_MUL) && a.is_number()) std::swap(a, b);
    if (b.is_number() && (opcode == I32_ADD || opcode == I32_SUB)) {
      return push(a.plus(opcode == I32_ADD ? b.offset : -b.offset));
    }
    if (opcode == I32_ADD && !(a.base && b.base) && !(a.index && b.index)) {
      const Sum& indexed = a.index ? a : b;
      return push({std::max(a.base, b.base), indexed.index, indexed.scale, a.offset + b.offset});
    }
    if (opcode == I32_ADD && !a.index && !b.index) {
      return push({a.base, b.base, 1, a.offset + b.offset});
    }
    if (opcode == I32_MUL && b.is_number() && !(a.base && a.index)) {
      const u64 scale = (a.index ? a.scale : 1) * b.offset;
      if (scale == u64(int(scale))) {
        const unsigned short index = std::max(a.base, a.index);
        return push({0, index, index ? int(scale) : 0, a.offset * b.offset});
      }
    }
    produce(Step::INTEGER, a, b, opcode);
  }

  // Control flow.

  void open_block(u8 opcode, bool has_result) {
    // The condition stays on the stack meanwhile, so that its registers are not taken.
    const u64 kept = operands.size() - (opcode == IF && !operands.empty());
    for (u64 i = blocks.back().operand_count; i < kept; ++i) hold(i);
    const u32 jump = opcode == IF ? add_jump(true) : NONE;
    if (has_result) push(Sum::in(free_register()));
    last_label = body->steps.size();
    blocks.push_back({opcode, last_label, u32(operands.size()), {}, jump, has_result});
  }

  // circom 2.2 chooses an array's size by an `if` with a result. Both sides set the same register.
  void keep_result(const Block& block) {
    if (!block.has_result) return;
    expect(operands.size() == block.operand_count + 1);
    const Sum value = pop(), result = operands.back().sum;
    expect(result.is_register());
    emit({Step::SET, false, result.base, {}, 0, {}, value});
  }

  // Adds a jump on the test at the top of the stack, or on its opposite. Returns its step.
  u32 add_jump(bool if_false) {
    const Operand test = pop_test();
    const bool is_of_cell = test.kind == Operand::TEST_OF_CELL;
    emit(
        {is_of_cell ? Step::JUMP_ON_CELL : Step::JUMP_ON_INTEGER, test.is_true_if_zero != if_false})
        .a = test.sum;
    return body->steps.size() - 1;
  }

  void land(u32 jump) { body->steps[jump].number = last_label = body->steps.size(); }

  void open_else() {
    Block& block = blocks.back();
    keep_result(block);
    expect(block.jump_to_else != NONE && operands.size() == block.operand_count);
    block.exits.push_back(body->steps.size());
    emit({Step::JUMP});
    land(std::exchange(block.jump_to_else, NONE));
  }

  void close_block() {
    const Block block = std::move(blocks.back());
    blocks.pop_back();
    keep_result(block);
    expect(blocks.empty() ? block.exits.empty() : operands.size() == block.operand_count);
    if (block.opcode == LOOP && !shorten_copying_loop(block.first_step)) body->loops = true;
    if (block.jump_to_else != NONE) land(block.jump_to_else);
    if (block.opcode == LOOP) shorten_filling_loop(block.first_step);
    for (const u32 jump : block.exits) land(jump);
  }

  void branch(u64 depth, bool is_conditional) {
    expect(depth < blocks.size());
    Block& block = blocks[blocks.size() - 1 - depth];
    expect(!block.has_result);
    if (is_conditional) {
      add_jump(false);
    } else {
      emit({Step::JUMP});
    }
    if (block.opcode == LOOP) {
      body->steps.back().number = block.first_step;
    } else {
      block.exits.push_back(body->steps.size() - 1);
    }
  }

  // circom copies an array by "while (count) { copy(to, from); --count; ++to; ++from; }". This
  // makes the first round of such a loop copy everything.
  bool shorten_copying_loop(u32 first) {
    if (body->steps.size() - first != 6) return false;
    Step* const loop = &body->steps[first];
    const Sum count = loop[0].a, to = loop[1].target, from = loop[1].a;
    const auto moves = [loop](const Sum& x, u64 by) {
      return x.is_register() && std::any_of(loop + 2, loop + 5, [&](const Step& step) {
               return step.kind == Step::SET && step.result == x.base && step.a == x.plus(by);
             });
    };
    if (loop[0].kind != Step::JUMP_ON_INTEGER || !loop[0].if_zero || loop[1].kind != Step::COPY ||
        !(loop[1].b == Sum::of(1)) || to == from || !moves(count, -1) || !moves(to, CELL_BYTES) ||
        !moves(from, CELL_BYTES) || loop[5].kind != Step::JUMP || loop[5].number != first) {
      return false;
    }
    loop[1].b = count;
    loop[2] = {Step::SET, false, to.base, {}, 0, {}, {to.base, count.base, CELL_BYTES, 0}};
    loop[3] = {Step::SET, false, from.base, {}, 0, {}, {from.base, count.base, CELL_BYTES, 0}};
    loop[4] = {Step::SET, false, count.base};
    return true;
  }

  // Circuits for long integers spend much of their time in "for (; i < n; i++) array[i] = x", for
  // constants n and x. This makes the first round of such a loop fill everything, and leave i as
  // the last round would. The step gets i in b, the loop's temporary cell in c, and n in `number`.
  void shorten_filling_loop(u32 first) {
    const std::vector<u32>& exits = blocks.back().exits;
    if (body->steps.size() - first != 7 || exits.empty() || exits.back() != first + 1) return;
    Step* const loop = &body->steps[first];
    const Step &test = loop[0], &leave = loop[1], &index = loop[2], &add = loop[4], &keep = loop[5];
    Step& fill = loop[3];
    const Sum i = test.a, temporary = test.target, once = Sum::of(1);
    const Word n = constant_word(test.b);
    const bool tests = test.kind == Step::COMPUTE && test.op == Op::LESS && witness::is_small(n) &&
                       0 < n && n <= witness::word_of(LONGEST_FILLING_LOOP) &&
                       leave.kind == Step::JUMP_ON_CELL && leave.if_zero && leave.a == temporary;
    const bool fills = index.kind == Step::TO_INTEGER && index.a == i && fill.kind == Step::FILL &&
                       fill.b == once && fill.target.index == index.result &&
                       fill.target.scale == CELL_BYTES && fill.target.base != index.result &&
                       !i.mentions(index.result) && !temporary.mentions(index.result);
    const bool counts = add.kind == Step::COMPUTE && add.op == Op::MULTIPLY_ADD && add.a == i &&
                        constant_word(add.b) == witness::word_of(1) &&
                        constant_word(add.c) == witness::word_of(1) && add.target == temporary &&
                        keep.kind == Step::COPY && keep.target == i && keep.a == temporary &&
                        keep.b == once && loop[6].kind == Step::JUMP && loop[6].number == first;
    if (!tests || !fills || !counts) return;
    fill.kind = Step::FILL_REST;
    fill.number = n >> 1, fill.b = i, fill.c = temporary;
  }

  // Returns INVALID unless a field operation's operand is a constant.
  Word constant_word(const Sum& operand) const {
    if (!operand.is_number() || region_of(operand.offset) != Region::CONSTANTS)
      return witness::INVALID;
    return code.constants[offset_of(operand.offset) / CELL_BYTES].word;
  }

  // Calls and memory.

  // The stack pointer is at address 0, and only the creating functions use the other pointer.
  Sum word_address(const Sum& address) const {
    if (address == Sum::of(0)) return Sum::of(STACK_POINTER);
    return address.is_number() && body->kind == Body::CREATE ? Sum::of(NEXT_RECORD_POINTER)
                                                             : address;
  }

  Sum pop_source() {
    const Sum address = pop();
    if (!address.is_number()) return address;
    const auto [found, is_new] =
        constant_indices.try_emplace(address.offset, code.constants.size());
    if (is_new) code.constants.push_back(code.static_cell(u32(address.offset)));
    return constant_cell(found->second);
  }

  void call(u32 index) {
    const Module::Function& function = module.function(index);
    const std::string_view name = function.name;
    if (code.bodies[index].kind != Body::OTHER) {
      return call_body(Step::CALL, index, function.type, {});
    }
    if (name == "Fr_copy") return add_copy();
    if (name == "Fr_toInt") return produce(Step::TO_INTEGER, pop_source());
    if (name == "Fr_isTrue") return operands.push_back({pop_source(), Operand::TEST_OF_CELL});
    if (name == "reserveStackFr") return produce(Step::RESERVE, pop());
    if (name == "Fr_copyn") {
      const Sum count = pop(), from = pop(), to = pop();
      emit({Step::COPY, false, 0, {}, 0, to, from, count});
      return;
    }
    for (const FieldRoutine& routine : FIELD_ROUTINES) {
      if (name == routine.name && index < library_end) return add_field_operation(routine);
    }
    if (name == "buildBufferMessage" || name == "printErrorMessage" || name == "exceptionHandler") {
      for (u32 i = 0; i < function.type.parameters; ++i) pop();
      emit({Step::FAIL});
      return;
    }
    add_log(name);
  }

  void call_body(Step::Kind kind, u32 index, Module::Type type, const Sum& entry) {
    expect(type.parameters <= 2 && type.results <= 1);
    Sum arguments[2];
    for (u32 i = type.parameters; i-- > 0;) arguments[i] = pop();
    produce(kind, arguments[0], arguments[1], index, entry);
    if (!type.results) pop();
    body->calls = true;
  }

  // circom clears an array by one copy of 0 for each element. Those become a single step.
  void add_copy() {
    const Sum from = pop_source(), to = pop();
    if (from.is_number() && body->steps.size() > last_label) {
      Step& last = body->steps.back();
      if (last.kind == Step::FILL && last.a == from &&
          last.target.plus(last.b.offset * CELL_BYTES) == to) {
        ++last.b.offset;
        return;
      }
    }
    emit({from.is_number() ? Step::FILL : Step::COPY, false, 0, {}, 0, to, from, Sum::of(1)});
  }

  void add_field_operation(const FieldRoutine& routine) {
    const Sum y = routine.is_unary() ? constant_cell(0) : pop_source();
    const Sum x = pop_source(), result = pop();
    replace_call(routine, result, x, y, [this](const Step& step) { emit(step); });
  }

  // One call puts a text or a value in a buffer, and the next call sends it. A line's end is put
  // there by two stores instead. Before circom 2.0.7, each value was a line.
  void add_log(std::string_view name) {
    std::vector<Step>& steps = body->steps;
    const auto recent = [&](u64 age, Step::Kind kind) {
      return steps.size() >= last_label + age && steps.end()[-i64(age)].kind == kind;
    };
    body->logs = true;
    if (name == "buildLogMessage" || name == "copyFr2SharedRWMemory") {
      const bool is_text = name == "buildLogMessage";
      const Sum source = is_text ? pop() : pop_source();
      emit({is_text ? Step::LOG_TEXT : Step::LOG_VALUE}).a = source;
    } else if (name == "showSharedRWMemory") {
      expect(recent(1, Step::LOG_VALUE));
      if (!ends_lines_itself) emit({Step::LOG_LINE_END});
    } else {
      expect(name == "writeBufferMessage");
      if (recent(1, Step::LOG_TEXT)) return;
      expect(recent(2, Step::STORE) && recent(1, Step::STORE) &&
             steps.end()[-2].a == Sum::of('\n'));
      steps.pop_back();
      steps.back() = {Step::LOG_LINE_END};
    }
  }

  Code<Fr>& code;
  const Module& module;
  u32 library_end = 0;
  bool ends_lines_itself = false;
  std::unordered_map<u64, u32> constant_indices;
  u64 step_count = 0, instruction_count = 0;

  Body* body = nullptr;
  u32 first_temporary = 0;
  u32 last_label = 0;  // No jump lands after this step.
  std::vector<Operand> operands;
  std::vector<Block> blocks;
};

}  // namespace circom

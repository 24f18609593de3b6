// A witness program: routines of straight-line code, which call each other without recursion.
//
// A routine works in a frame of numbered slots: its constants, then its arguments, then the rest.
// At its end it gives some slots to its caller as results, and some to the witness as signals.
// Every signal of a Python circuit is a wire. circom drops many of its signals from the witness.
#pragma once
#include <vector>

#include "witness/operations.hpp"

namespace witness {

constexpr u32 NONE = ~u32(0);

// Sets slot `target` from slots a, b and c. An operand that the operation lacks is the constant 0.
struct Instruction {
  static constexpr u32 OP_BITS = 5, MOST_SLOTS = 1 << (32 - OP_BITS);

  u32 target_and_op, a, b, c;

  static Instruction of(Op op, u32 target, u32 a, u32 b = 0, u32 c = 0) {
    return {target << OP_BITS | u32(op), a, b, c};
  }
  Op op() const { return Op(target_and_op % (1 << OP_BITS)); }
  void set_op(Op op) { target_and_op = target() << OP_BITS | u32(op); }
  u32 target() const { return target_and_op >> OP_BITS; }
};

struct Call {
  u32 routine;
  u32 first_signal;   // the callee's signal 0, among the caller's signals
  u32 first_operand;  // where the caller's `operands` list the arguments, and then the results
};

struct Assignment {
  u32 signal, slot;
};

// What a caller needs to know of a routine.
struct Interface {
  u32 argument_count = 0, result_count = 0;
  u32 function = NONE;  // the function of a circom module that it stands for
  // A routine whose control flow depends on its arguments has no code. See circom/interpreter.hpp.
  bool is_interpreted = false;
  bool is_template = false, may_not_end = false, logs = false;
  u64 cost = 0;  // roughly the instructions that a call takes, with those of its own calls
};

template <class Fr>
struct Routine : Interface {
  u32 slot_count = 0;
  std::vector<Word> constant_words;
  std::vector<Fr> constant_elements, constants_in_montgomery_form;
  std::vector<Instruction> code;
  std::vector<Call> calls;
  std::vector<u32> operands, results;
  std::vector<Assignment> assignments;
  // The signals that the arguments and the results stand for, or wires for a Python circuit.
  std::vector<u32> argument_signals, result_signals;

  // Visits every member, for the code that stores and restores a routine.
  template <class Self, class Visitor>
  static void each_member(Self& self, Visitor visit) {
    using Base = std::conditional_t<std::is_const_v<Self>, const Interface, Interface>;
    visit(static_cast<Base&>(self), self.slot_count, self.constant_words, self.constant_elements,
          self.constants_in_montgomery_form, self.code, self.calls, self.operands, self.results,
          self.assignments, self.argument_signals, self.result_signals);
  }
};

// A routine comes after those that it calls. The last one takes the circuit's inputs.
template <class Fr>
using Routines = std::vector<Routine<Fr>>;

}  // namespace witness

// Walks a function or a template for one witness, where its control flow depends on the inputs or
// it logs. The templates that it uses still run as routines.
#pragma once
#include "circom/walker.hpp"
#include "constants.hpp"
#include "witness/runner.hpp"

namespace circom {

// What `log` has printed. Each entry is a LogEntry byte, and then either a value's 32 bytes or a
// text that ends with a zero byte.
struct Log {
  u8* bytes;
  u64 capacity, size;

  void append(const void* data, u64 count) {
    need(count <= capacity - size);
    memcpy(bytes + size, data, count);
    size += count;
  }
};

template <class Fr>
class Interpreter : public witness::Interpreter<Fr>, Walker<Fr> {
  using Base = Walker<Fr>;
  using Base::cells, Base::circuit, Base::code;
  using typename Base::Cell;
  using Frame = witness::Frame<Fr>;

 public:
  Interpreter(const Circuit<Fr>& circuit, Log& printed) : Base(circuit), printed(printed) {}

  void run(witness::Runner<Fr>& its_runner, Frame& frame, u64 its_first_signal) override {
    runner = &its_runner;
    own_first_signal = its_first_signal;
    if (runner->run.failed) return runner->give_no_results(frame);
    try {
      cells.clear();
      frame.routine->is_template ? run_template(frame) : run_function(frame);
    } catch (const Stuck&) {
      runner->give_no_results(frame);
    }
  }

 private:
  static constexpr u64 LONGEST_TEXT = 240;  // circom's buffer for a message

  static void take(Cell& cell, const Frame& frame, u32 slot) {
    cell.word = frame.words[slot];
    if (cell.word == WIDE) cell.wide = frame.wides[slot];
  }

  void run_function(Frame& frame) {
    const Routine<Fr>& routine = *frame.routine;
    const u32 results = routine.result_count, arguments = routine.argument_count - results;
    Cell* const returned = cells.make_results(results);
    for (u32 i = 0; i < results; ++i) take(returned[i], frame, i);
    Cell* const stack = cells.in_stack(start_of(Region::STACK), arguments);
    for (u32 i = 0; i < arguments; ++i) take(stack[i], frame, results + i);
    this->start(routine.function, SPARE_CELL + CELL_BYTES, results);
    this->walk();
    for (u32 i = 0; i < results; ++i) {
      frame.set(routine.results[i], returned[i].word, returned[i].wide);
    }
  }

  void run_template(Frame& frame) {
    const Routine<Fr>& routine = *frame.routine;
    for (u32 i = 0; i < routine.argument_count; ++i) {
      take(cells.new_signal(routine.argument_signals[i]), frame, i);
    }
    this->start(routine.function, OWN_RECORD);
    this->walk();
    for (const u32 signal : cells.assigned_signals) {
      runner->assign(own_first_signal + signal, cells.read_signal(signal));
    }
    for (u32 i = 0; i < routine.result_count; ++i) {
      const Cell& output = cells.read_signal(i);
      frame.set(routine.results[i], output.word, output.wide);
    }
  }

  bool call_template(u32 function, u64 first_signal) override {
    const u32 index = circuit.routine_of_template[function];
    if (index == NONE) return false;
    Frame& frame = runner->frame_of(index);
    const Routine<Fr>& callee = *frame.routine;
    for (u32 i = 0; i < callee.argument_count; ++i) {
      const Cell& input = cells.read_signal(first_signal + callee.argument_signals[i]);
      frame.set(frame.argument_slot(i), input.word, input.wide);
    }
    runner->execute(frame, own_first_signal + first_signal);
    need(!runner->run.failed);
    for (u32 i = 0; i < callee.result_count; ++i) {
      take(cells.new_signal(first_signal + callee.result_signals[i]), frame, callee.results[i]);
    }
    return true;
  }

  void log(Step::Kind kind, u64 address) override {
    const auto begin = [this](LogEntry entry) {
      const u8 byte = u8(entry);
      printed.append(&byte, 1);
    };
    if (kind == Step::LOG_VALUE) {
      const Cell& cell = cells.read(address);
      need(cell.word != INVALID);
      const Fr value = Base::Math::element(cell);
      begin(LogEntry::VALUE);
      printed.append(&value, sizeof value);
    } else {
      char text[LONGEST_TEXT + 1] = "\n";
      if (kind == Step::LOG_TEXT) code.module.read(u32(address), text, LONGEST_TEXT);
      begin(LogEntry::TEXT);
      printed.append(text, strlen(text) + 1);
    }
  }

  // It also stops when another thread has failed, since the module would never have got this far.
  void pay(u64 steps) override {
    need(!runner->run.failed);
    runner->spend(steps);
  }

  Log& printed;
  witness::Runner<Fr>* runner = nullptr;
  u64 own_first_signal = 0;
};

}  // namespace circom

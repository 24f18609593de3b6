// Runs a witness program on the host's threads.
#pragma once
#include <pthread.h>

#include <algorithm>
#include <functional>
#include <memory>
#include <mutex>

#include "witness/long_sum.hpp"
#include "witness/output.hpp"

namespace witness {

// Threads for one piece of work. All running programs share the count, so that the first of many
// gets every core and ends early, and the others do not crowd it.
class ThreadLoan {
 public:
  // Borrows up to `wanted` threads beyond the caller's own, while fewer than `cores` are at work.
  ThreadLoan(unsigned wanted, unsigned cores) {
    unsigned seen = at_work;
    do {
      count = std::min(wanted, cores - std::min(seen, cores));
    } while (!at_work.compare_exchange_weak(seen, seen + count));
  }
  ThreadLoan(const ThreadLoan&) = delete;
  ~ThreadLoan() { at_work -= count; }

  unsigned count;

 private:
  static inline std::atomic<unsigned> at_work{0};
  // A forked child has none of its parent's threads.
  static inline const int reset_at_fork = pthread_atfork(nullptr, nullptr, [] { at_work = 0; });
};

template <class Fr>
class Runner;

template <class Fr>
struct Frame;

// Carries out one routine that has no code. It finds the arguments in the frame, and leaves the
// results there.
template <class Fr>
struct Interpreter {
  virtual ~Interpreter() = default;
  virtual void run(Runner<Fr>& runner, Frame<Fr>& frame, u64 first_signal) = 0;
};

// No routine calls itself, so a thread needs one frame for each, and sets its constants only once.
template <class Fr>
struct Frame {
  const Routine<Fr>* routine = nullptr;
  std::unique_ptr<Word[]> words;
  std::unique_ptr<Fr[]> wides;  // A page of it takes no memory until a wide value is put there.
  std::unique_ptr<Interpreter<Fr>> interpreter;

  u32 argument_slot(u32 i) const { return routine->constant_words.size() + i; }

  void set(u32 slot, Word word, const Fr& wide) {
    words[slot] = word;
    if (word == WIDE) integers::copy(wides[slot], wide);
  }
};

// What the threads of one run share.
template <class Fr>
struct Run {
  using MakeInterpreter = std::function<std::unique_ptr<Interpreter<Fr>>()>;

  Run(const Routines<Fr>& routines, const Output<Fr>& output, unsigned cores)
      : routines(routines), output(output), cores(cores) {}

  const Routines<Fr>& routines;
  const Output<Fr> output;
  const unsigned cores;
  MakeInterpreter make_interpreter;
  std::atomic<bool> failed{false};
  std::mutex lending;
  std::vector<std::unique_ptr<Runner<Fr>>> idle_runners;

  void from_inputs(const Fr* inputs) {
    const ThreadLoan own_thread(1, ~0u);
    auto own = std::make_unique<Runner<Fr>>(*this);
    Runner<Fr>& runner = *own;
    Frame<Fr>& frame = runner.frame_of(routines.size() - 1);
    for (u32 i = 0; i < frame.routine->argument_count; ++i) {
      const u32 slot = frame.argument_slot(i);
      frame.words[slot] = Arithmetic<Fr>::narrow(inputs[i], &frame.wides[slot]);
    }
    runner.execute(frame, 0);
    idle_runners.push_back(std::move(own));
  }

  u64 assignment_count() const {
    u64 count = 0;
    for (const auto& runner : idle_runners) count += runner->assignment_count;
    return count;
  }

  // Packs the witness, and returns its number of wide values.
  u64 finish(u64 wires) const {
    const ThreadLoan threads(cores, cores);
    const u64 wide_count = output.write_groups(wires, threads.count);
    parallel_for(idle_runners.size(), 1, wide_count >> 16 ? threads.count : 1,
                 [this](u64 i, u64) { output.write_values(idle_runners[i]->wide_wires); });
    return wide_count;
  }
};

// One thread's part in a run. After a failure it goes on, so that a wrong witness can be explained.
template <class Fr>
class Runner {
  using Math = Arithmetic<Fr>;

 public:
  Run<Fr>& run;
  WideWires<Fr> wide_wires;
  u64 assignment_count = 0;

  explicit Runner(Run<Fr>& run) : run(run), frames(run.routines.size()) {}

  Frame<Fr>& frame_of(u32 index) {
    Frame<Fr>& frame = frames[index];
    if (!frame.routine) make_frame(frame, run.routines[index]);
    return frame;
  }

  void execute(Frame<Fr>& frame, u64 first_signal) {
    const u32 levels = frame.interpreter ? LEVELS_OF_INTERPRETER : 1;
    if (depth + levels > MOST_LEVELS) return give_no_results(frame);
    depth += levels;
    if (frame.interpreter) {
      frame.interpreter->run(*this, frame, first_signal);
    } else {
      compute(frame, first_signal);
      assign_signals(frame, first_signal);
    }
    depth -= levels;
  }

  void assign(u64 signal, const Value<Fr>& value) {
    ++assignment_count;
    if (!run.output.assign(signal, value.word, &value.wide, wide_wires)) run.failed = true;
  }

  void give_no_results(Frame<Fr>& frame) {
    run.failed = true;
    for (const u32 slot : frame.routine->results) frame.words[slot] = INVALID;
  }

  // Counts work, and now and then looks whether it has been cancelled.
  void spend(u64 steps) {
    if ((steps_since_look += steps) < STEPS_BETWEEN_LOOKS) return;
    steps_since_look = 0;
    stop_if_cancelled();
  }

 private:
  // These keep the native stack small. Python's sub-circuits nest at most 200 deep.
  static constexpr u32 MOST_LEVELS = 256, LEVELS_OF_INTERPRETER = 4;
  static constexpr u64 STEPS_BETWEEN_LOOKS = 1 << 13;

  __attribute__((noinline)) void make_frame(Frame<Fr>& frame, const Routine<Fr>& routine) {
    frame.words.reset(new Word[routine.slot_count]);
    frame.wides.reset(new Fr[routine.slot_count]);
    for (u32 i = 0; i < routine.constant_words.size(); ++i) {
      frame.set(i, routine.constant_words[i], routine.constant_elements[i]);
    }
    if (routine.is_interpreted) frame.interpreter = run.make_interpreter();
    frame.routine = &routine;
  }

  __attribute__((noinline)) void compute(Frame<Fr>& frame, u64 first_signal) {
    const std::vector<Instruction>& code = frame.routine->code;
    Word* const words = frame.words.get();
    for (const Instruction *next = code.data(), *last = next + code.size(); next < last;) {
      const u64 count = std::min<u64>(last - next, STEPS_BETWEEN_LOOKS);
      spend(count);
      for (const Instruction* end = next + count; (next = run_of_sums(next, end, words)) < end;
           ++next) {
        const Instruction& step = *next;
        Word result;
        if (step.op() == Op::CALL) {
          call(frame, frame.routine->calls[step.a], first_signal);
        } else if (step.op() == Op::TOGETHER) {
          call_together(frame, step, first_signal);
        } else if (step.op() == Op::PARTIAL_SUM) {
          next = limbs::use_adx ? compute_long_sum<true>(frame, next)
                                : compute_long_sum<false>(frame, next);
        } else if (Math::apply_to_words(step.op(), words[step.a], words[step.b], words[step.c],
                                        result)) {
          words[step.target()] = result;
        } else {
          compute_in_field(frame, step);
        }
      }
    }
  }

  // Nine instructions in ten are a·b + c on small values. This does them until it meets another.
  __attribute__((always_inline)) static const Instruction* run_of_sums(const Instruction* next,
                                                                       const Instruction* end,
                                                                       Word* words) {
    for (Word result; next < end && next->op() == Op::MULTIPLY_ADD; ++next) {
      if (!Math::apply_to_words(Op::MULTIPLY_ADD, words[next->a], words[next->b], words[next->c],
                                result))
        break;
      words[next->target()] = result;
    }
    return next;
  }

  __attribute__((noinline, flatten)) void compute_in_field(Frame<Fr>& frame,
                                                           const Instruction& step) {
    const auto operand = [&frame](u32 slot) {
      return typename Math::Operand(frame.words[slot], &frame.wides[slot]);
    };
    const std::vector<Fr>& constants = frame.routine->constants_in_montgomery_form;
    const Word result = Math::apply(step.op(), operand(step.a), operand(step.b), operand(step.c),
                                    &frame.wides[step.target()],
                                    step.b < constants.size() ? &constants[step.b] : nullptr);
    frame.words[step.target()] = result;
    if (result == INVALID) run.failed = true;
  }

  // Does a chain of PARTIAL_SUMs and the instruction that ends it, which it returns.
  template <bool ADX>
  __attribute__((noinline, flatten)) const Instruction* compute_long_sum(Frame<Fr>& frame,
                                                                         const Instruction* step) {
    const Word* const words = frame.words.get();
    Fr* const wides = frame.wides.get();
    const Fr* const factors = frame.routine->constants_in_montgomery_form.data();
    bool is_valid = words[step->c] != INVALID;
    LongSum<Fr, ADX> sum(Math::element({words[step->c], wides + step->c}));
    for (;; ++step) {
      if (const Word word = words[step->a]; word == WIDE) {
        sum.add(wides[step->a], factors[step->b]);
      } else if (word != 0) {
        is_valid &= word != INVALID;
        sum.add(Math::element({word, nullptr}), factors[step->b]);
      }
      if (step->op() != Op::PARTIAL_SUM) break;
    }
    const Word result = Math::narrow(sum.reduced(), wides + step->target());
    frame.words[step->target()] = is_valid ? result : INVALID;
    if (!is_valid) run.failed = true;
    return step;
  }

  __attribute__((noinline, flatten)) void assign_signals(const Frame<Fr>& frame, u64 first_signal) {
    const std::vector<Assignment>& assignments = frame.routine->assignments;
    const Output<Fr> output = run.output;
    const Word* const words = frame.words.get();
    const Fr* const wides = frame.wides.get();
    bool is_valid = true;
    for (const auto [offset, slot] : assignments) {
      is_valid &= output.assign(first_signal + offset, words[slot], wides + slot, wide_wires);
    }
    if (!is_valid) run.failed = true;
    assignment_count += assignments.size();
  }

  __attribute__((noinline)) void call(Frame<Fr>& caller, const Call& call, u64 first_signal) {
    Frame<Fr>& callee = frame_of(call.routine);
    const u32* operand = caller.routine->operands.data() + call.first_operand;
    const u32 first = callee.argument_slot(0), end = first + callee.routine->argument_count;
    for (u32 slot = first; slot < end; ++slot, ++operand) {
      callee.set(slot, caller.words[*operand], caller.wides[*operand]);
    }
    execute(callee, first_signal + call.first_signal);
    for (const u32 slot : callee.routine->results) {
      caller.set(*operand++, callee.words[slot], callee.wides[slot]);
    }
  }

  __attribute__((noinline)) void call_together(Frame<Fr>& caller, const Instruction& step,
                                               u64 first_signal) {
    const Call* calls = caller.routine->calls.data() + step.a;
    const ThreadLoan helpers(step.c - 1, run.cores);
    if (!helpers.count) {
      for (u32 i = 0; i < step.b; ++i) call(caller, calls[i], first_signal);
      return;
    }
    parallel_for(step.b, step.b / step.c, 1 + helpers.count, [&](u64 first, u64 end) {
      std::unique_ptr<Runner> runner = borrow_runner();
      runner->depth = depth;
      for (u64 i = first; i < end; ++i) runner->call(caller, calls[i], first_signal);
      const std::lock_guard<std::mutex> held(run.lending);
      run.idle_runners.push_back(std::move(runner));
    });
  }

  std::unique_ptr<Runner> borrow_runner() {
    const std::lock_guard<std::mutex> held(run.lending);
    if (run.idle_runners.empty()) return std::make_unique<Runner>(run);
    std::unique_ptr<Runner> runner = std::move(run.idle_runners.back());
    run.idle_runners.pop_back();
    return runner;
  }

  std::vector<Frame<Fr>> frames;
  u32 depth = 0;
  u64 steps_since_look = 0;
};

}  // namespace witness

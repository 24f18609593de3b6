// The library's whole C interface. Python calls it through ctypes, and no kernel holds the GIL.
#include "cpu/runtime.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <map>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace {

bool has_mulx_and_adx() {
#ifdef __x86_64__
  unsigned a, b, c, d;
  return __get_cpuid_count(7, 0, &a, &b, &c, &d) && (b & bit_BMI2) && (b & bit_ADX);
#else
  return false;
#endif
}

std::map<std::string, Kernel> kernels;

// The functions of Python's stable C interface that hearing a signal takes. Python passes their
// addresses, so this library links nothing of Python.
struct Interpreter {
  void* (*release_gil)();
  void (*take_gil)(void* thread_state);
  int (*run_signal_handlers)();  // not 0 if one of them raised an exception
  u64 milliseconds_between_checks;
};

// Lets Python run its signal handlers now and then, while its main thread is in a script.
struct SignalCheck {
  using Clock = std::chrono::steady_clock;

  const Interpreter& python;
  void* thread_state = python.release_gil();
  Clock::time_point last = Clock::now();
  u64 raised = 0;  // the script's flag of cancellation

  void run_if_due() {
    const std::chrono::milliseconds period(python.milliseconds_between_checks);
    if (raised || Clock::now() - last < period) return;
    python.take_gil(thread_state);
    if (python.run_signal_handlers()) __atomic_store_n(&raised, 1, __ATOMIC_RELAXED);
    thread_state = python.release_gil();
    last = Clock::now();
  }
};

// What can stop the script that a thread works for. Either may be null.
struct Watch {
  const u64* cancelled;
  SignalCheck* signals;
};

thread_local Watch watch{};

RunStatus run_script(const u64* script, u64 words, unsigned threads, Watch its_watch) {
  const Watch outer = std::exchange(watch, its_watch);  // A signal handler may run scripts too.
  RunStatus status = RunStatus::FINISHED;
  try {
    for (const u64* call = script; call < script + words;) {
      stop_if_cancelled();
      const Kernel& kernel = *reinterpret_cast<const Kernel*>(call[0]);
      kernel.run(call[1], call + 2, threads);
      call += 2 + kernel.argument_words;
    }
  } catch (const std::bad_alloc&) {
    status = RunStatus::OUT_OF_MEMORY;
  } catch (const Stopped&) {
    status = RunStatus::STOPPED;
  }
  watch = outer;
  return status;
}

}  // namespace

bool limbs::use_adx = has_mulx_and_adx() && !std::getenv("CUZK_NB_PORTABLE");

void add_kernel(const std::string& name, Kernel kernel) { kernels[name] = std::move(kernel); }

void stop_if_cancelled() {
  const auto [cancelled, signals] = watch;
  if (signals) signals->run_if_due();
  if (cancelled && __atomic_load_n(cancelled, __ATOMIC_RELAXED)) throw Stopped();
}

void parallel_for(u64 count, u64 grain, unsigned threads,
                  const std::function<void(u64, u64)>& body) {
  std::atomic<u64> next{0};
  std::exception_ptr failure;
  std::once_flag failed;
  const auto work = [&] {
    try {
      for (u64 first; (first = next.fetch_add(grain)) < count;) {
        stop_if_cancelled();
        body(first, std::min(first + grain, count));
      }
    } catch (...) {
      std::call_once(failed, [&] { failure = std::current_exception(); });
      next = count;
    }
  };
  std::mutex counting;
  std::condition_variable helper_ended;
  u64 ended = 0;
  const auto help = [&, cancelled = watch.cancelled] {
    watch.cancelled = cancelled;
    work();
    const std::lock_guard<std::mutex> held(counting);
    ++ended;
    helper_ended.notify_one();
  };
  const u64 wanted = std::min<u64>(threads, (count + grain - 1) / grain);
  std::vector<std::thread> helpers;
  helpers.reserve(wanted);
  try {
    while (helpers.size() + 1 < wanted) helpers.emplace_back(help);
  } catch (const std::exception&) {
    // The system has no more threads to give; those that started share the work.
  }
  work();
  // A helper's last piece can take seconds, and only this thread can hear a signal for it.
  while (watch.signals) {
    std::unique_lock<std::mutex> held(counting);
    const auto all_ended = [&] { return ended == helpers.size(); };
    if (helper_ended.wait_for(held, std::chrono::milliseconds(20), all_ended)) break;
    held.unlock();
    watch.signals->run_if_due();
  }
  for (std::thread& helper : helpers) helper.join();
  if (failure) std::rethrow_exception(failure);
}

#define CUZK_EXPORT extern "C" __attribute__((visibility("default")))

CUZK_EXPORT int cuzk_uses_adx() { return limbs::use_adx; }

// The kernel with this name, or null.
CUZK_EXPORT const Kernel* cuzk_find(const char* name) {
  static std::once_flag filled;
  std::call_once(filled, [] {
    add_scalar_kernels();
    add_group_kernels();
    add_assembly_kernels();
    add_pairing_kernels();
    add_control_kernels();
    add_witness_kernels();
  });
  const auto found = kernels.find(name);
  return found != kernels.end() ? &found->second : nullptr;
}

CUZK_EXPORT u64 cuzk_signature(const Kernel* kernel) { return kernel->signature; }

// Runs a script: kernel, item count and arguments, over and over. Another thread may set *cancel.
// However it ends, every thread that it started has ended.
CUZK_EXPORT RunStatus cuzk_run(const u64* script, u64 words, unsigned threads, const u64* cancel) {
  return run_script(script, words, threads, {cancel, nullptr});
}

// The same for Python's main thread, which calls it with the GIL. If a signal handler raises an
// exception, the script stops, and the exception is still set when this returns.
CUZK_EXPORT RunStatus cuzk_run_interruptibly(const u64* script, u64 words, unsigned threads,
                                             const Interpreter* python) {
  SignalCheck signals{*python};
  const RunStatus status = run_script(script, words, threads, {&signals.raised, &signals});
  python->take_gil(signals.thread_state);
  return status;
}

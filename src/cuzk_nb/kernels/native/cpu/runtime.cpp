// The library's whole C interface. Python calls it through ctypes, which releases the GIL.
#include "cpu/runtime.hpp"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <map>
#include <mutex>
#include <system_error>
#include <thread>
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

thread_local const u64* cancelled = nullptr;

}  // namespace

bool limbs::use_adx = has_mulx_and_adx() && !std::getenv("CUZK_NB_PORTABLE");

void add_kernel(const std::string& name, Kernel kernel) { kernels[name] = std::move(kernel); }

void stop_if_cancelled() {
  if (cancelled && __atomic_load_n(cancelled, __ATOMIC_RELAXED)) throw Stopped();
}

void parallel_for(u64 count, u64 grain, unsigned threads,
                  const std::function<void(u64, u64)>& body) {
  std::atomic<u64> next{0};
  std::exception_ptr failure;
  std::once_flag failed;
  const auto work = [&, flag = cancelled] {
    cancelled = flag;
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
  const u64 wanted = std::min<u64>(threads, (count + grain - 1) / grain);
  std::vector<std::thread> helpers;
  helpers.reserve(wanted);
  try {
    while (helpers.size() + 1 < wanted) helpers.emplace_back(work);
  } catch (const std::system_error&) {
    // The system has no more threads to give; those that started share the work.
  }
  work();
  for (std::thread& helper : helpers) helper.join();
  if (failure) std::rethrow_exception(failure);
}

#define CUZK_EXPORT extern "C" __attribute__((visibility("default")))

CUZK_EXPORT int cuzk_uses_adx() { return limbs::use_adx; }

// The kernel with this name that takes this many arguments, or null.
CUZK_EXPORT const Kernel* cuzk_find(const char* name, u64 argument_words) {
  static std::once_flag filled;
  std::call_once(filled, [] {
    add_scalar_kernels();
    add_group_kernels();
    add_assembly_kernels();
    add_pairing_kernels();
    add_control_kernels();
  });
  const auto found = kernels.find(name);
  const bool matches = found != kernels.end() && found->second.argument_words == argument_words;
  return matches ? &found->second : nullptr;
}

enum Outcome { FINISHED, OUT_OF_MEMORY, STOPPED };

// Runs a script: kernel, item count and arguments, over and over. Another thread may set *cancel.
CUZK_EXPORT int cuzk_run(const u64* script, u64 words, unsigned threads, const u64* cancel) {
  cancelled = cancel;
  try {
    for (const u64* call = script; call < script + words;) {
      stop_if_cancelled();
      const Kernel& kernel = *reinterpret_cast<const Kernel*>(call[0]);
      kernel.run(call[1], call + 2, threads);
      call += 2 + kernel.argument_words;
    }
  } catch (const std::bad_alloc&) {
    return OUT_OF_MEMORY;
  } catch (const Stopped&) {
    return STOPPED;
  }
  return FINISHED;
}

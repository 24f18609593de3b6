// What a script needs besides kernels, so that one native call can take a lock, enqueue a whole
// proof, wait for it and hand the lock on, all without the GIL.
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <utility>

#include "cpu/runtime.hpp"

namespace {

// Calls a C function whose arguments are all integers or pointers, such as the CUDA driver's.
// Python passes its address, so this library links nothing of CUDA. Any result but 0 stops the
// script.
template <class... Words>
struct Call {
  u64 *status, function, words[sizeof...(Words)];

  void operator()(u64, unsigned) const { call(std::index_sequence_for<Words...>()); }

  template <std::size_t... I>
  void call(std::index_sequence<I...>) const {
    *status = reinterpret_cast<int (*)(Words...)>(function)(words[I]...);
    if (*status) throw Stopped();
  }
};

struct Stamp {
  double* seconds;

  void operator()(u64, unsigned) const {
    const auto now = std::chrono::steady_clock::now().time_since_epoch();
    *seconds = std::chrono::duration<double>(now).count();
  }
};

struct CopyBytes {
  u8* target;
  const u8* source;

  void operator()(u64 bytes, unsigned) const {
    parallel_for(bytes, 1 << 26, 1, [this](u64 first, u64 end) {
      std::memcpy(target + first, source + first, end - first);
    });
  }
};

// A semaphore that serves its waiters in order of arrival. A cancelled waiter keeps its ticket, so
// a gate must not outlive its run.
struct Gate {
  u64 tickets, admitted;
};

std::mutex gates;
std::condition_variable gate_opened;

struct Enter {
  Gate* gate;
  u64* inside;

  void operator()(u64, unsigned) const {
    std::unique_lock<std::mutex> held(gates);
    const u64 ticket = gate->tickets++;
    while (ticket >= gate->admitted) {
      held.unlock();  // A check for signals waits for the GIL.
      stop_if_cancelled();
      held.lock();
      const auto is_admitted = [&] { return ticket < gate->admitted; };
      gate_opened.wait_for(held, std::chrono::milliseconds(20), is_admitted);
    }
    *inside = 1;
  }
};

// Admits the next waiter, if *inside is still set.
struct Leave {
  Gate* gate;
  u64* inside;

  void operator()(u64, unsigned) const {
    {
      const std::lock_guard<std::mutex> held(gates);
      gate->admitted += std::exchange(*inside, 0);
    }
    gate_opened.notify_all();
  }
};

}  // namespace

void add_control_kernels() {
  add_kernel<Call<u64>>("call1", "");
  add_kernel<Call<u64, u64>>("call2", "");
  add_kernel<Call<u64, u64, u64>>("call3", "");
  add_kernel<Call<u64, u64, u64, u64>>("call4", "");
  add_kernel<Stamp>("stamp", "");
  add_kernel<CopyBytes>("copy_bytes", "");
  add_kernel<Enter>("enter", "");
  add_kernel<Leave>("leave", "");
}

// What a script needs besides kernels, so that one native call can take a lock, enqueue a whole
// proof, wait for it and hand the lock on, all without the GIL.
#include <pthread.h>

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <new>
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

// A thread that waits at a gate. It lives on that thread's stack.
struct Waiter {
  u64 priority;
  Waiter* next = nullptr;
  bool is_admitted = false;
};

// A semaphore that serves the highest priority first, and equal ones in order of arrival.
struct Gate {
  u64 free;
  Waiter* first;

  void join(Waiter& waiter) {
    Waiter** link = &first;
    while (*link && (*link)->priority >= waiter.priority) link = &(*link)->next;
    waiter.next = std::exchange(*link, &waiter);
  }

  void withdraw(Waiter& waiter) {
    Waiter** link = &first;
    while (*link != &waiter) link = &(*link)->next;
    *link = waiter.next;
  }

  void admit_next() {
    if (first) {
      std::exchange(first, first->next)->is_admitted = true;
    } else {
      ++free;
    }
  }
};

std::mutex gates;
std::condition_variable gate_opened;

// Another thread may have been using these at the moment of a fork, and the child has lost it.
void renew_after_fork() {
  new (&gates) std::mutex;
  new (&gate_opened) std::condition_variable;
}

struct Enter {
  Gate* gate;
  u64* inside;
  u64 priority;

  void operator()(u64, unsigned) const {
    std::unique_lock<std::mutex> held(gates);
    if (gate->free) {
      --gate->free;
    } else {
      wait(held);
    }
    *inside = 1;
  }

 private:
  void wait(std::unique_lock<std::mutex>& held) const {
    Waiter waiter{priority};
    gate->join(waiter);
    const auto is_admitted = [&] { return waiter.is_admitted; };
    try {
      while (!gate_opened.wait_for(held, std::chrono::milliseconds(20), is_admitted)) {
        held.unlock();  // A check for signals waits for the GIL.
        stop_if_cancelled();
        held.lock();
      }
    } catch (const Stopped&) {
      // The gate outlives this script, so a turn that came too late goes to the next waiter.
      held.lock();
      waiter.is_admitted ? gate->admit_next() : gate->withdraw(waiter);
      gate_opened.notify_all();
      throw;
    }
  }
};

// Takes a turn and sets *inside, unless that would mean waiting.
struct EnterIfFree {
  Gate* gate;
  u64* inside;

  void operator()(u64, unsigned) const {
    const std::lock_guard<std::mutex> held(gates);
    *inside = gate->free != 0;
    gate->free -= *inside;
  }
};

// Admits the next waiter, if *inside is still set.
struct Leave {
  Gate* gate;
  u64* inside;

  void operator()(u64, unsigned) const {
    {
      const std::lock_guard<std::mutex> held(gates);
      if (std::exchange(*inside, 0)) gate->admit_next();
    }
    gate_opened.notify_all();
  }
};

}  // namespace

void add_control_kernels() {
  pthread_atfork(nullptr, nullptr, renew_after_fork);
  add_kernel<Call<u64>>("call1", "");
  add_kernel<Call<u64, u64>>("call2", "");
  add_kernel<Call<u64, u64, u64>>("call3", "");
  add_kernel<Call<u64, u64, u64, u64>>("call4", "");
  add_kernel<Stamp>("stamp", "");
  add_kernel<CopyBytes>("copy_bytes", "");
  add_kernel<Enter>("enter", "");
  add_kernel<EnterIfFree>("enter_if_free", "");
  add_kernel<Leave>("leave", "");
}

// How the CPU library runs kernels: a table of them by name, and a loop over threads.
//
// A kernel is a struct of 8-byte arguments, as on the GPU. Its operator() does either one item,
// and the runtime spreads the items over threads, or all of them, given the thread count.
//
// A thread's stack may be as small as 128 KiB, which is musl's default, so large arrays go on the
// heap. The build warns of any frame much larger than the NTT's tile of 32 KiB.
#pragma once
#include <cstring>
#include <functional>
#include <string>
#include <type_traits>

#include "math/curve.hpp"
#include "math/signature.hpp"

// Ends a script early.
struct Stopped {};

// Throws Stopped if the script that this thread works for has been cancelled or interrupted. Every
// loop whose length depends on the input must get here every few milliseconds.
void stop_if_cancelled();

// The same, for a loop whose steps are too short to ask at each of them.
inline void stop_if_cancelled(u64 step) {
  if (step % (1 << 12) == 0) stop_if_cancelled();
}

// Calls body(first, end) on pieces of [0, count) of `grain` items each, on up to `threads` threads.
// An exception in any of them is thrown again here.
void parallel_for(u64 count, u64 grain, unsigned threads,
                  const std::function<void(u64, u64)>& body);

struct Kernel {
  u64 argument_words;
  u64 signature;  // see math/signature.hpp
  std::function<void(u64 items, const u64* arguments, unsigned threads)> run;
};

void add_kernel(const std::string& name, Kernel kernel);

// Registers K as `name` over the curve or group `over`. `grain` items should take about as long as
// starting a thread.
template <class K>
void add_kernel(const std::string& name, const std::string& over, u64 grain = 1) {
  static_assert(std::is_trivially_copyable_v<K> && sizeof(K) % 8 == 0);
  const auto run = [grain](u64 items, const u64* arguments, unsigned threads) {
    K work;
    std::memcpy(static_cast<void*>(&work), arguments, sizeof work);
    if constexpr (std::is_invocable_v<K, u64, unsigned>) {
      work(items, threads);
    } else {
      parallel_for(items, grain, threads, [&work](u64 first, u64 end) {
        for (u64 i = first; i < end; ++i) work(i);
      });
    }
  };
  add_kernel(name + "/" + over, Kernel{sizeof(K) / 8, signature::of<K>(), run});
}

// Sections of a mapped file start at any byte.
template <class T>
T load_unaligned(const u8* bytes) {
  T value;
  std::memcpy(static_cast<void*>(&value), bytes, sizeof value);
  return value;
}

void add_scalar_kernels();
void add_group_kernels();
void add_assembly_kernels();
void add_pairing_kernels();
void add_control_kernels();
void add_witness_kernels();

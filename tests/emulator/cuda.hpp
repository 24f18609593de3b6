// Just enough of CUDA to run the product's kernels on a CPU, for their logic and never for speed.
// Blocks run one after another, last first. A block's threads are fibers that switch at barriers.
#pragma once
#include <ucontext.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <mutex>
#include <vector>

#define __device__
#define __forceinline__ inline
#define __noinline__ __attribute__((noinline))
#define __constant__ static
#define __shared__ static

inline struct { unsigned x; } threadIdx;

namespace emulator {

[[noreturn]] inline void fail(const char* why) {
  std::fprintf(stderr, "emulator: %s\n", why);
  std::abort();
}

struct Barrier {
  unsigned waiting, generation;
};

struct Fiber {
  ucontext_t context;
  std::vector<char> stack = std::vector<char>(256 << 10);
  bool finished;
};

inline std::vector<Fiber> fibers(CUZK_BLOCK);
inline ucontext_t scheduler;
inline std::function<void()> thread_body;
inline Barrier block_barrier, warp_barriers[CUZK_BLOCK / 32];
inline unsigned long progress;

inline void wait(Barrier& barrier, unsigned threads) {
  const unsigned generation = barrier.generation;
  ++progress;
  if (++barrier.waiting == threads) barrier = {0, generation + 1};
  while (barrier.generation == generation) swapcontext(&fibers[threadIdx.x].context, &scheduler);
}

// Gives every lane of the warp the 32 lanes' values, and returns what it makes of them.
template <class Read>
unsigned exchange(unsigned value, Read read) {
  static unsigned values[CUZK_BLOCK];
  values[threadIdx.x] = value;
  wait(warp_barriers[threadIdx.x / 32], 32);
  const unsigned result = read(values + threadIdx.x / 32 * 32);
  wait(warp_barriers[threadIdx.x / 32], 32);
  return result;
}

inline void run_grid(unsigned long long items, std::function<void(unsigned long long)> work) {
  static std::mutex one_grid_at_a_time;
  const std::lock_guard<std::mutex> held(one_grid_at_a_time);
  for (auto block = (items + CUZK_BLOCK - 1) / CUZK_BLOCK; block--;) {
    unsigned running = CUZK_BLOCK;
    thread_body = [&] {
      const auto item = block * CUZK_BLOCK + threadIdx.x;
      if (item < items) work(item);
      fibers[threadIdx.x].finished = true;
      --running, ++progress;
    };
    for (Fiber& fiber : fibers) {
      getcontext(&fiber.context);
      fiber.context.uc_stack.ss_sp = fiber.stack.data();
      fiber.context.uc_stack.ss_size = fiber.stack.size();
      fiber.context.uc_link = &scheduler;
      fiber.finished = false;
      makecontext(
          &fiber.context, [] { thread_body(); }, 0);
    }
    while (running) {
      const auto before = progress;
      for (unsigned turn = 0; turn < CUZK_BLOCK; ++turn) {
        threadIdx.x = turn * 37 % CUZK_BLOCK;  // no order that a kernel could lean on
        if (!fibers[threadIdx.x].finished) swapcontext(&scheduler, &fibers[threadIdx.x].context);
      }
      if (progress == before) fail("a barrier that not every thread reaches");
    }
  }
}

}  // namespace emulator

inline void __syncthreads() { emulator::wait(emulator::block_barrier, CUZK_BLOCK); }

inline unsigned __shfl_sync(unsigned, unsigned value, unsigned lane) {
  return emulator::exchange(value, [&](const unsigned* lanes) { return lanes[lane]; });
}

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __clz(unsigned x) { return x ? __builtin_clz(x) : 32; }

inline unsigned atomicAdd(unsigned* target, unsigned value) { return (*target += value) - value; }
inline void atomicMin(unsigned long long* target, unsigned long long value) {
  if (value < *target) *target = value;
}

// Every kernel is a struct of 8-byte arguments whose operator() does one item of work, as on the
// CPU. A module is compiled for one curve or group, which CUZK_OVER names.
//
// Where a kernel's lanes cooperate, its item count is a multiple of the block size.
#pragma once
#include "math/curve.hpp"
#include "math/signature.hpp"

using Over = CUZK_OVER;

#ifdef CUZK_SIGNATURES_ONLY

// Compiled this way, a module has no code, and Python reads these numbers from its PTX.
#define CUZK_KERNEL(name, ...) __device__ u64 signature_of_##name = signature::of<__VA_ARGS__>();

#else

#define CUZK_KERNEL(name, ...)                                              \
  extern "C" __global__ void __launch_bounds__(CUZK_BLOCK, CUZK_MIN_BLOCKS) \
      name(u64 items, const __VA_ARGS__ work) {                             \
    const u64 item = u64(blockIdx.x) * CUZK_BLOCK + threadIdx.x;            \
    if (item < items) work(item);                                           \
  }

#endif

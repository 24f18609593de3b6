// Stands in for the product's gpu/kernel.cuh: a kernel becomes a C function that runs its grid.
#pragma once
#include "math/curve.hpp"

using Over = CUZK_OVER;

#define CUZK_KERNEL(name, ...)                                                            \
  extern "C" __attribute__((visibility("default"))) int name(u64 items, const u64* words, \
                                                             u64 count) {                 \
    __VA_ARGS__ work;                                                                     \
    if (sizeof work != 8 * count) emulator::fail(#name ": wrong arguments");              \
    std::memcpy(&work, words, sizeof work);                                               \
    emulator::run_grid(items, [&work](u64 item) { work(item); });                         \
    return 0;                                                                             \
  }

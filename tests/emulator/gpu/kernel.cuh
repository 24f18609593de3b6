// Stands in for the product's gpu/kernel.cuh: a kernel becomes a C function that runs its grid.
#pragma once
#include "math/curve.hpp"
#include "math/signature.hpp"

using Over = CUZK_OVER;

#define CUZK_EXPORT extern "C" __attribute__((visibility("default")))

#define CUZK_KERNEL(name, ...)                                                   \
  CUZK_EXPORT u64 signature_of_##name() { return signature::of<__VA_ARGS__>(); } \
  CUZK_EXPORT int name(u64 items, const u64* words) {                            \
    __VA_ARGS__ work;                                                            \
    std::memcpy(&work, words, sizeof work);                                      \
    emulator::run_grid(items, [&work](u64 item) { work(item); });                \
    return 0;                                                                    \
  }

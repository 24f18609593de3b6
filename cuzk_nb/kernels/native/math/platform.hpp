// What differs between the GPU build (CUZK_GPU, compiled by NVRTC) and the CPU build.
// NVRTC has no standard library, so nothing under math/, ops/ or gpu/ includes one.
#pragma once

using u8 = unsigned char;
using u32 = unsigned int;
using u64 = unsigned long long;

#ifdef CUZK_GPU

using Limb = u32;
#define CUZK_LIMBS(word) u32(word), u32((word) >> 32)
#define CUZK_FN __device__ __forceinline__
#define CUZK_HOT CUZK_FN
#define CUZK_OUTLINE __device__ __noinline__
#define CUZK_UNROLL _Pragma("unroll")
#define CUZK_ROLLED _Pragma("unroll 1")
// Constant memory, not immediates: ptxas splits the wide multiplications of a modulus it can see.
#define CUZK_CONSTANT __constant__
#define CUZK_SHARED __shared__
// An argument of an outlined function. A reference would force the caller's value onto the stack.
#define CUZK_IN(T) T
constexpr int FIELD_ALIGNMENT = 16;
constexpr u32 LANES = CUZK_BLOCK;  // threads that share one CUZK_SHARED variable

CUZK_FN void sync_lanes() { __syncthreads(); }
CUZK_FN int leading_zeros(u32 x) { return __clz(x); }
CUZK_FN u32 count_ones(u32 x) { return __popc(x); }
CUZK_FN void atomic_min(u64* target, u64 value) { atomicMin(target, value); }

#else

#include <string.h>

using Limb = u64;
#define CUZK_LIMBS(word) word
#define CUZK_FN inline
#define CUZK_HOT inline __attribute__((always_inline))
#define CUZK_OUTLINE __attribute__((noinline))
#define CUZK_UNROLL _Pragma("GCC unroll 16")
#define CUZK_ROLLED
#define CUZK_CONSTANT inline constexpr
#define CUZK_SHARED
#define CUZK_IN(T) const T&
constexpr int FIELD_ALIGNMENT = 8;
constexpr u32 LANES = 1;

inline void sync_lanes() {}
inline int leading_zeros(u32 x) { return x ? __builtin_clz(x) : 32; }
// The builtin is a call, since not every x86-64 has the instruction.
inline u32 count_ones(u32 x) {
  x -= x >> 1 & 0x55555555;
  x = (x & 0x33333333) + (x >> 2 & 0x33333333);
  return ((x + (x >> 4)) & 0x0f0f0f0f) * 0x01010101 >> 24;
}
inline void atomic_min(u64* target, u64 value) {
  u64 seen = __atomic_load_n(target, __ATOMIC_RELAXED);
  while (value < seen && !__atomic_compare_exchange_n(target, &seen, value, true, __ATOMIC_RELAXED,
                                                      __ATOMIC_RELAXED)) {
  }
}

#endif

// Inlined products run a few percent faster and compile several times slower, so only the hottest
// GPU modules ask for them.
#ifdef CUZK_INLINE_PRODUCTS
#define CUZK_PRODUCT CUZK_FN
#else
#define CUZK_PRODUCT CUZK_OUTLINE
#endif

constexpr int LIMB_BITS = 8 * sizeof(Limb);

template <class T>
CUZK_FN T lesser(T a, T b) {
  return a < b ? a : b;
}

// The lowest `count` bits of x, in the opposite order.
CUZK_FN u32 reverse_bits(u32 x, u32 count) {
  CUZK_UNROLL
  for (u32 width = 1; width < 32; width *= 2) {
    const u32 mask = ~0u / ((1u << width) + 1);
    x = (x & mask) << width | (x >> width & mask);
  }
  return count ? x >> (32 - count) : 0;
}

// The most that a GPU thread moves with one instruction.
struct alignas(16) Piece {
  Limb limb[16 / sizeof(Limb)];
};

template <class T>
CUZK_FN Piece piece_of(const T& value, u32 k) {
  Piece piece;
  memcpy(&piece, reinterpret_cast<const u8*>(&value) + k * sizeof piece, sizeof piece);
  return piece;
}

template <class T>
CUZK_FN void set_piece(T& value, u32 k, Piece piece) {
  memcpy(reinterpret_cast<u8*>(&value) + k * sizeof piece, &piece, sizeof piece);
}

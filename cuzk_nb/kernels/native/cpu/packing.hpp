// Turns plain scalars into a packed witness, and back. ops/scalars.hpp gives the packed form.
#pragma once
#include <unistd.h>

#include <cerrno>
#include <memory>

#include "cpu/runtime.hpp"
#include "ops/scalars.hpp"

// Adds wires to a witness that has *wide_count wide values so far. It lowers *first_invalid to the
// index of any scalar that is not below r.
template <class Fr>
struct Packing {
  // A piece is read twice, so it is small enough to stay in the cache.
  static constexpr u64 PIECE_WIRES = 1 << 11, WIRES_OF_THREAD = 1 << 15;

  WireGroup* groups;
  Fr* wide_values;
  u64 *wide_count, *first_invalid;

  // source_of(first, count, scratch) returns the address of those scalars, or null on an error.
  template <class Source>
  void add(u64 count, unsigned threads, Source source_of) const {
    parallel_for(count, WIRES_OF_THREAD, threads, [&](u64 begin, u64 end) {
      const std::unique_ptr<u8[]> scratch(new u8[PIECE_WIRES * sizeof(Fr)]);
      for (u64 first = begin; first < end; first += PIECE_WIRES) {
        const u64 length = lesser(PIECE_WIRES, end - first);
        if (const u8* bytes = source_of(first, length, scratch.get()))
          add_piece(bytes, first, length);
      }
    });
  }

 private:
  void add_piece(const u8* bytes, u64 first, u64 length) const {
    const auto value = [bytes](u64 i) { return load_unaligned<Fr>(bytes + i * sizeof(Fr)); };
    u32 count = 0;
    for (u64 i = 0; i < length; i += GROUP_WIRES) {
      WireGroup group{count, 0, 0};
      for (u32 k = 0; k < lesser<u64>(GROUP_WIRES, length - i); ++k) {
        const Fr x = value(i + k);
        const u32 is_wide = (x.limb[0] >> 1 | x.limb[1] | x.limb[2] | x.limb[3]) != 0;
        group.wides |= is_wide << k;
        group.ones |= (x.limb[0] & 1 & ~is_wide) << k;
      }
      groups[(first + i) / GROUP_WIRES] = group;
      count += count_ones(group.wides);
    }
    const u32 start = __atomic_fetch_add(wide_count, count, __ATOMIC_RELAXED);
    for (u64 i = 0; i < length; i += GROUP_WIRES) {
      WireGroup& group = groups[(first + i) / GROUP_WIRES];
      Fr* target = wide_values + (group.first_wide += start);
      for (u32 left = group.wides; left; left &= left - 1, ++target) {
        *target = value(i + __builtin_ctz(left));
        if (!target->is_reduced()) atomic_min(first_invalid, first + i + __builtin_ctz(left));
      }
    }
  }
};

// The scalars may start at any address.
template <class Fr>
struct PackScalars {
  const u8* source;
  Packing<Fr> packing;

  void operator()(u64 count, unsigned threads) const {
    packing.add(count, threads,
                [this](u64 first, u64, u8*) { return source + first * sizeof(Fr); });
  }
};

// Lowers *error to the system's error number, or to 0 if the file ends too soon.
template <class Fr>
struct PackFile {
  u64 descriptor, offset;
  u64* error;
  Packing<Fr> packing;

  void operator()(u64 count, unsigned threads) const {
    packing.add(count, threads, [this](u64 first, u64 length, u8* scratch) -> const u8* {
      const u64 start = offset + first * sizeof(Fr), size = length * sizeof(Fr);
      for (u64 filled = 0; filled < size;) {
        const ssize_t got = pread(descriptor, scratch + filled, size - filled, start + filled);
        if (got > 0) {
          filled += got;
        } else if (got == 0 || errno != EINTR) {
          atomic_min(error, got == 0 ? 0 : errno);
          return nullptr;
        }
      }
      return scratch;
    });
  }
};

template <class Fr>
struct UnpackScalars {
  Fr* target;
  Scalars<Fr> source;

  void operator()(u64 i) const { target[i] = source[i]; }
};

// Works out from a kernel's struct which of its arguments are pointers, so that Python can check a
// launch. `steps.py` reads the result.
//
// C++ cannot list a struct's fields, but it can tell whether K{a, b, …} compiles. Such a list may
// stop early, and it flows into nested structs and arrays. So the fields are tried one at a time.
#pragma once
#include "math/platform.hpp"

namespace signature {

struct AnyPointer {
  enum { BIT = 1 };

  template <class T>
  operator T*() const;
};

struct AnyNumber {
  enum { BIT = 0 };

  template <class T, class = decltype(T() / T()), class = char[sizeof(T) == 8 ? 1 : -1]>
  operator T() const;
};

// Whether K's fields start with those given. NVRTC 12.0 gets this wrong if it is written as a pair
// of overloaded functions.
template <class Void, class K, class... Fields>
struct StartsWith {
  enum : bool { VALUE = false };
};

template <class K, class... Fields>
struct StartsWith<decltype(void(K{Fields()...})), K, Fields...> {
  enum : bool { VALUE = true };
};

// A 1, and below it a bit for each of K's arguments from the first down: 1 if it is a pointer.
template <class K, class... Known>
constexpr u64 of() {
  static_assert(sizeof(K) % 8 == 0 && sizeof(K) / 8 < 64, "a kernel has up to 63 arguments");
  if constexpr (sizeof...(Known) == sizeof(K) / 8) {
    static_assert(StartsWith<void, K, Known...>::VALUE,
                  "an argument is a pointer or a number of 8 bytes");
    u64 bits = 1;
    ((bits = 2 * bits + Known::BIT), ...);
    return bits;
  } else if constexpr (StartsWith<void, K, Known..., AnyPointer>::VALUE) {
    return of<K, Known..., AnyPointer>();
  } else {
    return of<K, Known..., AnyNumber>();
  }
}

}  // namespace signature

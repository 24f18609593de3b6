// The values of a witness program, and the one implementation of each operation on them.
//
// Most values in a circuit are bits or small integers, so a value is a 64-bit word where it can be.
// The operations are circom's: https://docs.circom.io/circom-language/basic-operators.
#pragma once
#include <atomic>
#include <memory>
#include <vector>

#include "math/curve.hpp"
#include "witness/integers.hpp"

namespace witness {

// An even word is twice an integer from -2^62 to 2^62 - 1. Every value in that range is held so.
using Word = long long;
constexpr Word WIDE = 1;     // The value is the field element that is kept beside the word.
constexpr Word INVALID = 3;  // Nothing has set the value, or the operation that made it failed.

constexpr Word word_of(long long small) { return 2 * small; }
constexpr bool is_small(Word word) { return word % 2 == 0; }

enum class Op : u32 {
  MULTIPLY_ADD,  // a·b + c
  CHECK,         // fails unless a·b + c is 0
  BIT,           // bit b of a, for a constant b from 0 to 255
  EQUAL,
  LESS,     // An element above p/2 counts as negative.
  INVERSE,  // 1/a, or 0 if a is 0
  POWER,
  QUOTIENT,  // of the integers from 0 to p - 1; fails if b is 0
  REMAINDER,
  SHIFT_LEFT,  // A negative b shifts the other way.
  SHIFT_RIGHT,
  AND,
  OR,
  XOR,
  COMPLEMENT,   // of a, in as many bits as p has
  PARTIAL_SUM,  // a MULTIPLY_ADD whose result only the next instruction takes, as its c
  CALL,         // makes call number a of the routine
  TOGETHER,     // makes b independent calls from number a on, on up to c threads
};

constexpr bool can_fail(Op op) {
  return op == Op::CHECK || op == Op::QUOTIENT || op == Op::REMAINDER;
}

template <class Fr>
struct Value {
  Word word;
  Fr wide;  // plain, and unset unless the word is WIDE
};

template <class Fr>
class Arithmetic {
 public:
  struct Operand {
    Word word;
    const Fr* wide;

    Operand(Word word, const Fr* wide) : word(word), wide(wide) {}
    Operand(const Value<Fr>& value) : word(value.word), wide(&value.wide) {}
  };

  // Does the common operations on small values. Returns false if `apply` has to do the work.
  __attribute__((always_inline)) static bool apply_to_words(Op op, Word a, Word b, Word c,
                                                            Word& result) {
    if ((a | b | c) & 1) return false;
    if (__builtin_expect(op <= Op::CHECK, true)) {
      return !__builtin_mul_overflow(a >> 1, b, &result) &&
             !__builtin_add_overflow(result, c, &result) && (op != Op::CHECK || result == 0);
    }
    switch (op) {
      case Op::BIT:
        result = a >> lesser<Word>(b >> 1, 63) & word_of(1);
        return a >= 0;
      case Op::EQUAL:
        result = word_of(a == b);
        return true;
      case Op::LESS:
        result = word_of(a < b);
        return true;
      default:
        return false;
    }
  }

  // Returns the word of the result. A wide result goes to *wide, which may be an operand's.
  // `montgomery_b` is b in Montgomery form if that is at hand, which saves a product. The hot
  // callers have the attribute `flatten`, since the compiler would otherwise inline too little.
  static Word apply(Op op, Operand a, Operand b, Operand c, Fr* wide,
                    const Fr* montgomery_b = nullptr) {
    if (a.word == INVALID || b.word == INVALID || c.word == INVALID) return INVALID;
    switch (op) {
      case Op::MULTIPLY_ADD:
      case Op::CHECK: {
        const Fr sum = multiply_add(a, b, c, montgomery_b);
        return op == Op::MULTIPLY_ADD ? narrow(sum, wide) : sum.is_zero() ? 0 : INVALID;
      }
      case Op::BIT:
        return word_of(element(a).bit(b.word >> 1));
      case Op::EQUAL:
        return word_of(a.word == b.word && (is_small(a.word) || *a.wide == *b.wide));
      case Op::LESS:
        return word_of(is_less(element(a), element(b)));
      case Op::INVERSE:
        return narrow(inverse(a), wide);
      case Op::POWER:
        return narrow(power(element(a), element(b)), wide);
      case Op::QUOTIENT:
      case Op::REMAINDER:
        if (b.word == 0) return INVALID;
        return narrow(integers::divide(element(a), element(b), op == Op::QUOTIENT), wide);
      case Op::SHIFT_LEFT:
      case Op::SHIFT_RIGHT:
        return narrow(shifted(element(a), b.word, op == Op::SHIFT_LEFT), wide);
      default:
        return narrow(bitwise(op, element(a), element(b)), wide);
    }
  }

  __attribute__((always_inline)) static Fr element(Operand x) {
    if (x.word == WIDE) return Fr::from_limbs(x.wide->limb);
    return x.word >= 0 ? Fr{{u64(x.word >> 1)}} : -Fr{{u64(-(x.word >> 1))}};
  }

  // Returns the element's word, and keeps the element in *wide if that is WIDE.
  __attribute__((always_inline)) static Word narrow(const Fr& x, Fr* wide) {
    if (integers::fits_limb(x) && x.limb[0] < SMALL_LIMIT) return word_of(x.limb[0]);
    if (x.limb[3] == Fr::modulus().limb[3]) {
      const Fr size = -x;
      if (integers::fits_limb(size) && size.limb[0] <= SMALL_LIMIT) {
        return word_of(-Word(size.limb[0]));
      }
    }
    integers::copy(*wide, x);
    return WIDE;
  }

  static Value<Fr> value_of(const Fr& x) {
    Value<Fr> value{};
    value.word = narrow(x, &value.wide);
    return value;
  }

 private:
  static_assert(Fr::N == 4);
  static constexpr u64 SMALL_LIMIT = u64(1) << 62;
  static constexpr Word TABULATED_INVERSES = 1 << 12;

  static Fr multiply_add(Operand a, Operand b, Operand c, const Fr* montgomery_b) {
    if (a.word == 0 || b.word == 0) return element(c);
    if (b.word == word_of(1)) return element(c) + element(a);
    if (a.word == word_of(1)) return element(c) + element(b);
    if (b.word == word_of(-1)) return element(c) - element(a);
    const Fr x = element(a);
    const Fr xy = montgomery_b ? x * *montgomery_b : product(x, element(b));
    return c.word == 0 ? xy : xy + element(c);
  }

  // Circuits for long integers multiply limbs whose product needs no reduction.
  static Fr product(const Fr& x, const Fr& y) {
    if (integers::fits_half(x) && integers::fits_half(y)) {
      const Fr whole = integers::product_of_halves(x, y);
      if (whole.is_reduced()) return whole;
    }
    return (x * y).to_montgomery();
  }

  static bool is_less(const Fr& x, const Fr& y) {
    if (integers::fits_half(x) && integers::fits_half(y)) return x < y;
    const Fr half = integers::shifted_right(Fr::modulus(), 1);
    const bool x_is_negative = half < x, y_is_negative = half < y;
    return x_is_negative != y_is_negative ? x_is_negative : x < y;
  }

  // A test for zero inverts its argument, which is mostly a difference of bytes or of indices.
  __attribute__((noinline)) static Fr inverse(Operand x) {
    const Word n = x.word >> 1;
    if (!is_small(x.word) || n <= -TABULATED_INVERSES || n >= TABULATED_INVERSES) {
      Fr result;
      divsteps::divide<typename Fr::Parameters>(result.limb, Fr::plain(1).limb, element(x).limb);
      return result;
    }
    return n >= 0 ? small_inverses()[n] : -small_inverses()[-n];
  }

  // The table is published without a lock, which a forked child could inherit while it was held.
  static const std::vector<Fr>& small_inverses() {
    static std::atomic<const std::vector<Fr>*> table{nullptr};
    const std::vector<Fr>* seen = table;
    if (seen) return *seen;
    auto made = std::make_unique<const std::vector<Fr>>(tabulate_inverses());
    return table.compare_exchange_strong(seen, made.get()) ? *made.release() : *seen;
  }

  // 1/n = (n - 1)! / n!, so one inversion serves the whole table.
  static std::vector<Fr> tabulate_inverses() {
    std::vector<Fr> inverses(TABULATED_INVERSES, Fr::zero());
    Fr factorial = Fr::one(), n = Fr::zero();
    for (Word i = 1; i < TABULATED_INVERSES; ++i) {
      inverses[i] = factorial;
      n = n + Fr::one();
      factorial = factorial * n;
    }
    Fr over_factorial = factorial.inverse().from_montgomery();
    for (Word i = TABULATED_INVERSES - 1; i > 0; --i, n = n - Fr::one()) {
      inverses[i] = inverses[i] * over_factorial;
      over_factorial = over_factorial * n;
    }
    return inverses;
  }

  __attribute__((noinline)) static Fr power(const Fr& x, const Fr& exponent) {
    const Fr base = x.to_montgomery();
    Fr result = Fr::one();
    for (int i = integers::bit_length(exponent); i-- > 0;) {
      result = result.squared();
      if (exponent.bit(i)) result = result * base;
    }
    return result.from_montgomery();
  }

  static Fr shifted(const Fr& x, Word distance, bool left) {
    const Word n = distance >> 1;
    if (!is_small(distance) || n <= -Fr::BITS || n >= Fr::BITS) return Fr::zero();
    const int bits = n < 0 ? -n : n;
    return truncated(integers::shifted_right(x, left == (n >= 0) ? -bits : bits));
  }

  static Fr bitwise(Op op, Fr x, const Fr& y) {
    for (int i = 0; i < Fr::N; ++i) {
      const u64 a = x.limb[i], b = y.limb[i];
      x.limb[i] = op == Op::AND ? a & b : op == Op::OR ? a | b : op == Op::XOR ? a ^ b : ~a;
    }
    return truncated(x);
  }

  // Keeps as many bits as p has, and reduces those modulo p.
  static Fr truncated(Fr x) {
    x.limb[3] &= ~u64(0) >> (256 - Fr::BITS);
    if (!x.is_reduced()) limbs::subtract<Fr::N>(x.limb, x.limb, Fr::modulus().limb);
    return x;
  }
};

}  // namespace witness

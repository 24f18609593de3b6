// A prime field. An element is little-endian limbs, always below p, with the same bytes on both
// backends.
//
// `*` is the Montgomery product a·b / R. Coordinates, twiddles and coefficients are kept as x·R.
// Witness values and scalars stay plain: a plain value times one in Montgomery form is plain again.
#pragma once
#ifdef CUZK_GPU
#include "math/limbs_gpu.hpp"
#else
#include "math/limbs_cpu.hpp"
#endif
#include "math/inverse.hpp"

template <class P>
struct alignas(FIELD_ALIGNMENT) Fp {
  using Parameters = P;
  static constexpr int N = P::BYTES / sizeof(Limb), BITS = P::BITS;
  Limb limb[N];

  static CUZK_FN Fp from_limbs(const Limb* source) {
    Fp r;
    CUZK_UNROLL
    for (int i = 0; i < N; ++i) r.limb[i] = source[i];
    return r;
  }
  static CUZK_FN Fp plain(u32 value) { return {{value}}; }
  static CUZK_FN Fp zero() { return {}; }
  static CUZK_FN Fp one() { return from_limbs(P::one()); }
  static CUZK_FN Fp modulus() { return from_limbs(P::modulus()); }

  CUZK_FN Fp to_montgomery() const { return *this * from_limbs(P::r_squared()); }
  CUZK_FN Fp from_montgomery() const { return *this * plain(1); }

  CUZK_FN bool operator==(const Fp& other) const {
    Limb difference = 0;
    CUZK_UNROLL
    for (int i = 0; i < N; ++i) difference |= limb[i] ^ other.limb[i];
    return difference == 0;
  }
  CUZK_FN bool is_zero() const { return *this == zero(); }

  // These three read the limbs as an integer.
  CUZK_FN bool operator<(const Fp& other) const {
    Limb unused[N];
    return limbs::subtract<N>(unused, limb, other.limb);
  }
  CUZK_FN bool is_reduced() const { return *this < modulus(); }
  CUZK_FN bool bit(int i) const { return limb[i / LIMB_BITS] >> i % LIMB_BITS & 1; }

  CUZK_HOT Fp operator+(const Fp& other) const {
    Fp r;
    limbs::add<N>(r.limb, limb, other.limb);
    return r.reduced_once();
  }
  CUZK_HOT Fp operator-(const Fp& other) const {
    Fp r;
    const Limb borrowed = limbs::subtract<N>(r.limb, limb, other.limb);
#ifdef CUZK_GPU
    if (borrowed) limbs::add<N>(r.limb, r.limb, P::modulus());  // predicated, not a branch
#else
    Fp wrap;
    CUZK_UNROLL
    for (int i = 0; i < N; ++i) wrap.limb[i] = P::modulus()[i] & borrowed;
    limbs::add<N>(r.limb, r.limb, wrap.limb);
#endif
    return r;
  }
  CUZK_FN Fp operator-() const { return zero() - *this; }
  CUZK_FN Fp doubled() const { return *this + *this; }

  CUZK_FN Fp operator*(const Fp& other) const { return product(*this, other); }
  CUZK_FN Fp squared() const { return square(*this); }

  // a·b + c·d, with one reduction.
  static CUZK_PRODUCT Fp sum_of_products(CUZK_IN(Fp) a, CUZK_IN(Fp) b, CUZK_IN(Fp) c,
                                         CUZK_IN(Fp) d) {
    Fp r;
    limbs::montgomery_sum<P, N>(r.limb, a.limb, b.limb, c.limb, d.limb);
    return r.reduced_once();
  }

#ifndef CUZK_GPU
  // Σ a[k]·b[k], with one reduction.
  static CUZK_PRODUCT Fp sum_of_four_products(const Limb* const (&a)[4],
                                              const Limb* const (&b)[4]) {
    Fp r;
    limbs::montgomery_sum<P, N>(r.limb, a, b);
    return r.reduced_once();
  }
#endif

  // Zero gives zero.
  CUZK_FN Fp inverse() const { return inverse_of(*this); }

 private:
  static CUZK_PRODUCT Fp product(CUZK_IN(Fp) a, CUZK_IN(Fp) b) {
    Fp r;
#ifdef CUZK_GPU
    if constexpr (limbs::HAS_SPARSE_END<P>) {
      Fp m;
      limbs::montgomery_sparse<P, N>(r.limb, m.limb, a.limb, b.limb);
      return r - m;
    }
#endif
    limbs::montgomery<P, N>(r.limb, a.limb, b.limb);
    return r.reduced_once();
  }

  static CUZK_PRODUCT Fp square(CUZK_IN(Fp) a) {
    Fp r;
    limbs::montgomery_square<P, N>(r.limb, a.limb);
    return r.reduced_once();
  }

  static CUZK_OUTLINE Fp inverse_of(CUZK_IN(Fp) a) {
    Fp r;
    divsteps::divide<P>(r.limb, P::r_squared(), a.limb);
    return r;
  }

  // From [0, 2p) to [0, p).
  CUZK_HOT Fp reduced_once() const {
    Fp r;
    const Limb below = limbs::subtract<N>(r.limb, limb, P::modulus());
#ifdef CUZK_GPU
    CUZK_UNROLL
    for (int i = 0; i < N; ++i) r.limb[i] = below ? limb[i] : r.limb[i];
#else
    limbs::replace_if<N>(below, r.limb, limb);
#endif
    return r;
  }
};

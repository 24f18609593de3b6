// Multiplying each of many points of G1 by a full-width scalar: for a contribution to a ceremony,
// and for the transforms that specialise a key. The points must be in the subgroup.
#pragma once
#include "ops/points.hpp"

// A scalar as parts[0] + parts[1]·λ, where λ·(x, y) = (cube_root·x, y) (Gallant, Lambert and
// Vanstone, Crypto 2001). A part has 127 bits of size, and then its sign. The CPU library makes it.
struct SplitScalar {
  static constexpr u32 WINDOWS = 32, WINDOW_BITS = 4, LARGEST_DIGIT = 8;
  u32 parts[2][4];

  // A window's own bits, plus the bit below it, less 16 if its top bit is set (Booth 1951).
  CUZK_FN int digit(u32 part, u32 window) const {
    const u32* words = parts[part];
    const u32 k = window / 8, word = k == 3 ? words[k] & ~0u >> 1 : words[k];
    const u32 bits = (u64(word) << 1 | (k ? words[k - 1] >> 31 : 0)) >> window % 8 * 4 & 31;
    const int value = int((bits + 1) >> 1) - int(bits & 16);
    return words[3] >> 31 ? -value : value;
  }

  CUZK_FN bool is_zero() const {
    u32 bits = 0;
    for (u32 i = 0; i < 8; ++i) bits |= parts[i / 4][i % 4];
    return bits == 0;
  }
};

// k·p, for about 1,600 products. Every scalar takes the same steps, so a warp stays together.
template <class G>
CUZK_OUTLINE XyzzOf<G> split_multiple(CUZK_IN(AffineOf<G>) p, const SplitScalar& k) {
  constexpr u32 COUNT = SplitScalar::LARGEST_DIGIT;
  XyzzOf<G> sum = XyzzOf<G>::infinity();
  if (k.is_zero()) return sum;

  XyzzOf<G> multiples[COUNT];
  AffineOf<G> table[COUNT];
  CUZK_ROLLED
  for (u32 d = 0; d < COUNT; ++d) {
    sum += p;
    multiples[d] = sum;
  }
  Normalize<G>{table, multiples, COUNT, 1}(0);

  sum = XyzzOf<G>::infinity();
  CUZK_ROLLED
  for (u32 window = SplitScalar::WINDOWS; window--;) {
    if (!sum.is_infinity()) sum = sum.doubled(SplitScalar::WINDOW_BITS);
    CUZK_ROLLED
    for (u32 part = 0; part < 2; ++part) {
      if (const int digit = k.digit(part, window)) {
        AffineOf<G> term = table[magnitude_of(digit) - 1].negated_if(digit < 0);
        if (part) term.x = term.x * G::cube_root();
        sum += term;
      }
    }
  }
  return sum;
}

template <class G>
CUZK_OUTLINE AffineOf<G> affine_sum(XyzzOf<G> p, CUZK_IN(AffineOf<G>) q) {
  p += q;
  return p.affine();
}

// points[i] = factors[i·stride]·points[i] + addends[i]. A null `addends` adds nothing.
template <class G>
struct ScalePoints {
  AffineOf<G>* points;
  const SplitScalar* factors;
  u64 stride;
  const AffineOf<G>* addends;

  CUZK_FN void operator()(u64 i) const {
    const AffineOf<G> addend = addends ? addends[i] : AffineOf<G>{};
    points[i] = affine_sum<G>(split_multiple<G>(points[i], factors[i * stride]), addend);
  }
};

// One stage of the NTT in `ntt.hpp`, on points: (x, y) becomes (x + t·y, x - t·y). A block has
// 2^log_half such pairs and one twiddle t. Its x are in `low`, and its y at the same places in
// `high`.
template <class G>
struct PointButterflies {
  AffineOf<G>*low, *high;
  const SplitScalar* twiddles;
  u64 log_half;

  CUZK_FN void operator()(u64 i) const {
    const u64 block = i >> log_half, place = i + (block << log_half);
    XyzzOf<G> product = split_multiple<G>(high[place], twiddles[block]);
    const AffineOf<G> x = low[place];
    low[place] = affine_sum<G>(product, x);
    product.y = -product.y;
    high[place] = affine_sum<G>(product, x);
  }
};

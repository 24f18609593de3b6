// Halves a run of the sorted list, round after round, by adding neighbours in affine coordinates.
// The additions of a round share one inversion (Montgomery 1987), so each costs 5M + 1S, against
// 8M + 2S in XYZZ, but it moves four times the bytes.
//
// The sort pads each bucket to a multiple of 2^rounds entries, so neighbours share their bucket.
// The lanes of a warp therefore move in step, and their intermediate values lie side by side.
#pragma once
#include "gpu/entries.cuh"
#include "math/curve.hpp"

// One lane's array of field elements, interleaved with the other lanes' in 16-byte pieces.
template <class F>
struct Column {
  static constexpr u32 PIECES = sizeof(F) / sizeof(Piece);
  Piece* pieces;

  CUZK_FN F get(u32 i) const {
    F value;
    CUZK_UNROLL
    for (u32 k = 0; k < PIECES; ++k) set_piece(value, k, pieces[(i * PIECES + k) * WARP_LANES]);
    return value;
  }

  CUZK_FN void set(u32 i, const F& value) const {
    CUZK_UNROLL
    for (u32 k = 0; k < PIECES; ++k) pieces[(i * PIECES + k) * WARP_LANES] = piece_of(value, k);
  }
};

// The points of one run: at first the bases that its entries name, and then their sums.
template <class F>
class RunPoints {
 public:
  // A thread's scratch holds x, y and a running product for each of `slots` pairs.
  CUZK_FN RunPoints(const Affine<F>* bases, const Entry* entries, Piece* scratch, u32 slots,
                    u32 thread)
      : bases(bases),
        entries(entries),
        column{scratch +
               u64(thread / WARP_LANES) * WARP_LANES * SLOT_ELEMENTS * slots * Column<F>::PIECES +
               thread % WARP_LANES} {}

  CUZK_FN Affine<F> get(u32 i) const {
    if (is_halved) return {column.get(SLOT_ELEMENTS * i), column.get(SLOT_ELEMENTS * i + 1)};
    return signed_base(entries[i].signed_point, base(entries[i].signed_point));
  }

  // Point j becomes the sum of points 2j and 2j + 1.
  //
  // A call to a product waits for every load in flight. So each step starts all of its loads
  // together, the next step's entries among them, and meets the memory's latency once.
  CUZK_FN void halve(u32 pairs) {
    F product = F::one();
    Two next = two_entries(pairs - 1);
    CUZK_ROLLED
    for (u32 j = pairs; j--;) {
      F px, qx;
      if (is_halved) {
        px = column.get(2 * SLOT_ELEMENTS * j);
        qx = column.get(2 * SLOT_ELEMENTS * j + SLOT_ELEMENTS);
      } else {
        const Two two = next;
        px = base(two.p.signed_point).x, qx = base(two.q.signed_point).x;
        next = two_entries(j ? j - 1 : 0);
        if (two.q.signed_point == Entry::PADDING) qx = F::zero();
      }
      column.set(SLOT_ELEMENTS * j + 2, product);
      if (has_chord(px, qx)) product = product * (qx - px);
    }

    F inverse = product.inverse();
    CUZK_ROLLED
    for (u32 j = 0; j < pairs; ++j) {
      const F before = column.get(SLOT_ELEMENTS * j + 2);
      Affine<F> p, q;
      if (is_halved) {
        p = get(2 * j), q = get(2 * j + 1);
      } else {
        const Two two = next;
        p = base(two.p.signed_point), q = base(two.q.signed_point);
        next = two_entries(lesser(j + 1, pairs - 1));
        p = signed_base(two.p.signed_point, p), q = signed_base(two.q.signed_point, q);
      }
      if (has_chord(p.x, q.x)) {
        const F run = q.x - p.x, rise = q.y - p.y, both = p.x + q.x;
        const F slope = rise * (inverse * before);
        inverse = inverse * run;
        const F x = slope.squared() - both;
        set(j, {x, slope * (p.x - x) - p.y});
      } else if (q.is_infinity()) {
        set(j, p);
      } else {
        add_alone(*this, j);
      }
    }
    is_halved = true;
  }

 private:
  struct alignas(16) Two {
    Entry p, q;  // Padding comes last in its bucket, so if p is padding then so is q.
  };

  CUZK_FN Two two_entries(u32 j) const { return reinterpret_cast<const Two*>(entries)[j]; }

  // Some base even for padding, so that no load waits for a branch.
  CUZK_FN const Affine<F>& base(u32 signed_point) const {
    return bases[signed_point == Entry::PADDING ? 0 : signed_point / 2];
  }

  static CUZK_FN Affine<F> signed_base(u32 signed_point, Affine<F> p) {
    if (signed_point == Entry::PADDING) p = {};
    if (signed_point & 1) p.y = -p.y;
    return p;
  }

  CUZK_FN void set(u32 j, const Affine<F>& p) const {
    column.set(SLOT_ELEMENTS * j, p.x);
    column.set(SLOT_ELEMENTS * j + 1, p.y);
  }

  // If not, the points may be equal or opposite, or one at infinity.
  static CUZK_FN bool has_chord(const F& px, const F& qx) {
    return !(px == qx) && !px.is_zero() && !qx.is_zero();
  }

  static CUZK_OUTLINE void add_alone(RunPoints points, u32 j) {
    Xyzz<F> sum = Xyzz<F>::from_affine(points.get(2 * j));
    sum += points.get(2 * j + 1);
    points.set(j, sum.affine());
  }

  const Affine<F>* bases;
  const Entry* entries;
  Column<F> column;
  bool is_halved = false;
};

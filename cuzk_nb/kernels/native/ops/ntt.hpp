// The number-theoretic transform, as passes over tiles that fit in shared memory or L1.
//
// Each stage splits a remainder modulo X^2m - t² into those modulo X^m - t and X^m + t (Bernstein,
// "Multidigit multiplication for mathematicians"). Block k of every stage has t = twiddles[k],
// which is ω^reverse(k) for k < n/2. So nothing is multiplied between passes, and an element costs
// under ½·log₂n products.
#pragma once
#include "constants.hpp"
#include "math/field.hpp"

// 1 / twiddles[k], for k > 0. ω^-e = -ω^(n/2 - e), and negating e flips the bits of k below its
// top.
template <class Fr>
CUZK_FN Fr inverse_twiddle(const Fr* twiddles, u32 k) {
  Fr opposite = twiddles[k ^ (0x7fffffffu >> leading_zeros(k))];
  limbs::subtract<Fr::N>(opposite.limb, Fr::modulus().limb, opposite.limb);
  return opposite;
}

// Elements are cut into 16-byte planes, so that neighbouring lanes use different memory banks.
template <class Fr>
class Tile {
 public:
  CUZK_FN Fr get(u32 j) const {
    Fr value;
    CUZK_UNROLL
    for (int p = 0; p < PLANES; ++p) set_piece(value, p, planes[p][place_of(j)]);
    return value;
  }

  CUZK_FN void set(u32 j, const Fr& value) {
    CUZK_UNROLL
    for (int p = 0; p < PLANES; ++p) planes[p][place_of(j)] = piece_of(value, p);
  }

 private:
  // Spreads eight lanes over the banks also when their elements are 2, 4 or 8 apart.
  static CUZK_FN u32 place_of(u32 j) { return j ^ (0x2570 >> (j >> 1 & 12) & 7); }

  static constexpr int PLANES = sizeof(Fr) / sizeof(Piece);
  Piece planes[PLANES][1 << MAX_LOG_TILE];
};

// The butterflies on index bits [low, low + stages) of any number of transforms laid end to end.
// LANES consecutive items share one tile. TO_REVERSED takes natural order to bit-reversed order,
// from the top bit down; its transpose goes the other way.
template <class Fr, bool TO_REVERSED>
struct NttPass {
  Fr* values;
  const Fr* twiddles;
  u64 log_n, log_tile, low, stages;
  u64 log_columns;  // a tile is rows 2^low apart, each of 2^log_columns adjacent elements
  u64 inverse;

  CUZK_FN void operator()(u64 item) const {
    CUZK_SHARED Tile<Fr> tile;
    const u64 origin = origin_of(item / LANES);
    CUZK_ROLLED
    for (u32 done = 0, now; done < u32(stages); done += now) {
      now = done == 0 && stages % 2 ? 1 : 2;
      const u32 stage = TO_REVERSED ? u32(stages) - done - now : done;
      const Round round = {origin, u32(item % LANES), stage, done == 0, done + now == u32(stages)};
      if (done) sync_lanes();
      now == 1 ? butterflies<1>(tile, round) : butterflies<2>(tile, round);
    }
  }

 private:
  // One or two stages from `stage` up. The first round reads `values`, and the last writes them.
  struct Round {
    u64 origin;
    u32 lane, stage;
    bool first, last;
  };

  template <int STAGES>
  CUZK_FN void butterflies(Tile<Fr>& tile, const Round& round) const {
    constexpr u32 RADIX = 1 << STAGES;
    const u32 step = 1u << (u32(log_columns) + round.stage), far = u32(low) + round.stage;
    CUZK_ROLLED
    for (u32 group = round.lane; group < 1u << (u32(log_tile) - STAGES); group += LANES) {
      const u32 j = RADIX * group - (RADIX - 1) * (group & (step - 1));
      const u64 place = round.origin + offset_of(j);
      const u32 block = (u32(place) & ((1u << log_n) - 1)) >> (far + STAGES);
      Fr x[RADIX];
      CUZK_UNROLL
      for (u32 k = 0; k < RADIX; ++k) {
        x[k] = round.first ? Fr(values[place + (k << far)]) : tile.get(j + k * step);
      }
      if constexpr (STAGES == 1) {
        stage<1>(x, block);
      } else {
        if (TO_REVERSED) stage<2>(x, block);
        stage<1>(x, 2 * block);
        stage<1>(x + 2, 2 * block + 1);
        if (!TO_REVERSED) stage<2>(x, block);
      }
      CUZK_UNROLL
      for (u32 k = 0; k < RADIX; ++k) {
        if (round.last) {
          values[place + (k << far)] = x[k];
        } else {
          tile.set(j + k * step, x[k]);
        }
      }
    }
  }

  CUZK_FN u64 origin_of(u64 tile) const {
    const u32 between = low - log_columns;
    return (tile >> between << (between + log_tile)) | (tile & ((1u << between) - 1))
                                                           << log_columns;
  }

  CUZK_FN u32 offset_of(u32 j) const {
    return (j >> u32(log_columns) << u32(low)) | (j & ((1u << u32(log_columns)) - 1));
  }

  // The butterflies of x[k] and x[k + HALF]: Cooley and Tukey's, or Gentleman and Sande's.
  template <int HALF>
  CUZK_FN void stage(Fr* x, u32 block) const {
    if (!TO_REVERSED) add_and_subtract<HALF>(x);
    if (block) {
      const Fr twiddle = inverse ? inverse_twiddle(twiddles, block) : Fr(twiddles[block]);
      CUZK_UNROLL
      for (int k = HALF; k < 2 * HALF; ++k) x[k] = x[k] * twiddle;
    }
    if (TO_REVERSED) add_and_subtract<HALF>(x);
  }

  template <int HALF>
  static CUZK_FN void add_and_subtract(Fr* x) {
    CUZK_UNROLL
    for (int k = 0; k < HALF; ++k) {
      const Fr sum = x[k] + x[k + HALF];
      x[k + HALF] = x[k] - x[k + HALF];
      x[k] = sum;
    }
  }
};

// Multiplies coefficient j of bit-reversed polynomials by s·g^j, where g² = ω and
// factors = {s, s·g}; with `inverse`, g² = 1/ω. The top bit of a position is j's lowest, and the
// rest index ω^(j/2).
template <class Fr>
struct ShiftToCoset {
  Fr* values;
  const Fr* twiddles;
  const Fr* factors;
  u64 log_n, inverse;

  CUZK_FN void operator()(u64 i) const {
    const u32 position = i & ((1u << log_n) - 1), log_half = log_n ? log_n - 1 : 0;
    const u32 k = position & ((1u << log_half) - 1);
    const Fr twiddle = inverse && k ? inverse_twiddle(twiddles, k) : twiddles[k];
    values[i] = Fr(values[i]) * (twiddle * Fr(factors[position >> log_half]));
  }
};

// Multiplies coefficient j of bit-reversed polynomials by s·j, where factor = s·R². With s = 1
// that turns p(X) into X·p′(X).
template <class Fr>
struct ScaleByDegree {
  Fr* values;
  const Fr* factor;
  u64 log_n;

  CUZK_FN void operator()(u64 i) const {
    values[i] = Fr(values[i]) * (Fr::plain(reverse_bits(i, log_n)) * Fr(*factor));
  }
};

// target[i] = factor·source[reverse(i)].
template <class Fr>
struct BitReverse {
  Fr* target;
  const Fr* source;
  const Fr* factor;
  u64 log_n;

  CUZK_FN void operator()(u64 i) const {
    target[i] = Fr(source[reverse_bits(i, log_n)]) * Fr(*factor);
  }
};

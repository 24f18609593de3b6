// The number-theoretic transform, as passes over tiles that fit in shared memory or L1.
//
// Each stage splits a remainder modulo X^2m - t² into those modulo X^m - t and X^m + t (Bernstein,
// "Multidigit multiplication for mathematicians"). Block k of every stage has t = twiddles[k],
// which is ω^reverse(k) for k < n/2. So nothing is multiplied between passes, and an element costs
// under ½·log₂n products.
#pragma once
#include "math/field.hpp"

// 1 / twiddles[k], for k > 0. ω^-e = -ω^(n/2 - e), and negating e flips the bits of k below its
// top.
template <class Fr>
CUZK_FN Fr inverse_twiddle(const Fr* twiddles, u32 k) {
  return -twiddles[k ^ (0x7fffffffu >> leading_zeros(k))];
}

constexpr u32 MAX_LOG_TILE = 10;

// Elements are cut into 16-byte planes, so that neighbouring lanes use different memory banks.
template <class Fr>
class Tile {
 public:
  CUZK_FN Fr get(u32 j) const {
    Fr value;
    CUZK_UNROLL
    for (int p = 0; p < PLANES; ++p) {
      const Piece piece = planes[p][j];
      CUZK_UNROLL
      for (int i = 0; i < WIDTH; ++i) value.limb[p * WIDTH + i] = piece.limb[i];
    }
    return value;
  }

  CUZK_FN void set(u32 j, const Fr& value) {
    CUZK_UNROLL
    for (int p = 0; p < PLANES; ++p) {
      Piece piece;
      CUZK_UNROLL
      for (int i = 0; i < WIDTH; ++i) piece.limb[i] = value.limb[p * WIDTH + i];
      planes[p][j] = piece;
    }
  }

 private:
  static constexpr int WIDTH = 16 / sizeof(Limb), PLANES = Fr::N / WIDTH;
  struct alignas(16) Piece {
    Limb limb[WIDTH];
  };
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
    const u32 lane = item % LANES, size = 1u << log_tile;
    const u64 origin = origin_of(item / LANES);
    const u32 origin_in_transform = origin & ((1u << log_n) - 1);

    for (u32 j = lane; j < size; j += LANES) tile.set(j, Fr(values[origin + offset_of(j)]));
    CUZK_ROLLED
    for (u32 step = 0; step < u32(stages); ++step) {
      const u32 stage = TO_REVERSED ? u32(stages) - 1 - step : step;
      const u32 half = 1u << (u32(log_columns) + stage);
      sync_lanes();
      CUZK_ROLLED
      for (u32 pair = lane; pair < size / 2; pair += LANES) {
        const u32 j = 2 * pair - (pair & (half - 1));
        const u32 block = (origin_in_transform + offset_of(j)) >> (u32(low) + stage + 1);
        butterfly(tile, j, j + half, block);
      }
    }
    sync_lanes();
    for (u32 j = lane; j < size; j += LANES) values[origin + offset_of(j)] = tile.get(j);
  }

 private:
  CUZK_FN u64 origin_of(u64 tile) const {
    const u32 between = low - log_columns;
    return (tile >> between << (between + log_tile)) | (tile & ((1u << between) - 1))
                                                           << log_columns;
  }

  CUZK_FN u32 offset_of(u32 j) const {
    return (j >> u32(log_columns) << u32(low)) | (j & ((1u << u32(log_columns)) - 1));
  }

  CUZK_FN Fr twiddled(const Fr& value, u32 block) const {
    if (block == 0) return value;
    return value * (inverse ? inverse_twiddle(twiddles, block) : twiddles[block]);
  }

  CUZK_FN void butterfly(Tile<Fr>& tile, u32 i, u32 j, u32 block) const {
    if constexpr (TO_REVERSED) {  // Cooley and Tukey
      const Fr y = twiddled(tile.get(j), block), x = tile.get(i);
      tile.set(i, x + y);
      tile.set(j, x - y);
    } else {  // Gentleman and Sande
      const Fr x = tile.get(i), y = tile.get(j);
      tile.set(i, x + y);
      tile.set(j, twiddled(x - y, block));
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

// target[i] = factor·source[reverse(i)].
template <class Fr>
struct BitReverse {
  Fr* target;
  const Fr* source;
  const Fr* factor;
  u64 log_n;

  CUZK_FN void operator()(u64 i) const {
    u32 reversed = 0;
    for (u32 bit = 0; bit < log_n; ++bit) reversed = reversed << 1 | (i >> bit & 1);
    target[i] = Fr(source[reversed]) * Fr(*factor);
  }
};

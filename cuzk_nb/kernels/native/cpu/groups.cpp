// The CPU's kernels over G1 and G2.
#include "cpu/msm.hpp"
#include "cpu/multiples.hpp"
#include "cpu/runtime.hpp"
#include "ops/point_multiples.hpp"
#include "ops/point_rows.hpp"
#include "ops/points.hpp"

namespace {

// Σ 2^k·sums[k] in affine form: the last step of either backend's MSM.
template <class G>
struct FinishMsm {
  AffineOf<G>* result;
  const XyzzOf<G>* sums;

  void operator()(u64 count, unsigned) const {
    *result = weighted_sum<XyzzOf<G>>({{sums, count}}).affine();
  }
};

// result = k·p + q.
template <class G>
struct MultiplyAdd {
  AffineOf<G>* result;
  const ScalarOf<G>* k;
  const AffineOf<G>*p, *q;

  void operator()(u64, unsigned) const {
    XyzzOf<G> sum = times<G>(*p, *k);
    sum += *q;
    *result = sum.affine();
  }
};

template <class G>
struct SplitScalars {
  SplitScalar* split;
  const ScalarOf<G>* scalars;

  void operator()(u64 i) const {
    const auto parts = split_scalar<G>(scalars[i]);
    for (int k = 0; k < 2; ++k) {
      const limbs::u128 part = parts[k] < 0 ? -parts[k] | limbs::u128(1) << 127 : parts[k];
      std::memcpy(split[i].parts[k], &part, sizeof part);
    }
  }
};

// Puts 2^log_n points into bit-reversed order, in place.
template <class G>
struct BitReversePoints {
  AffineOf<G>* points;
  u64 log_n;

  void operator()(u64 i) const {
    if (const u32 other = reverse_bits(i, log_n); i < other) std::swap(points[i], points[other]);
  }
};

// Lowers *first to the index of any point on the curve that r does not annihilate.
template <class G>
struct FindOutsideSubgroup {
  const AffineOf<G>* points;
  u64* first;

  void operator()(u64 i) const {
    if (!is_in_subgroup<G>(points[i])) atomic_min(first, i);
  }
};

// Marks the finite points of a file's section. Lowers *first to the index of any invalid point.
template <class G>
struct ScanPoints {
  const u8* source;
  u8* finite;
  u64* first;

  void operator()(u64 i) const {
    const auto p = load_unaligned<AffineOf<G>>(source + i * sizeof(AffineOf<G>));
    finite[i] = !p.is_infinity();
    if (!is_on_curve<G>(p)) atomic_min(first, i);
  }
};

template <class G>
struct GatherPoints {
  AffineOf<G>* target;
  const u8* source;
  const u32* indices;

  void operator()(u64 i) const {
    target[i] = load_unaligned<AffineOf<G>>(source + indices[i] * sizeof(AffineOf<G>));
  }
};

// bellman's files have each coordinate as plain big-endian bytes, with c1 before c0. The first
// point here is number `offset` of its list. With `reversed_bits`, point j of the file is at the
// bit-reversal of j in `points`.
template <class G>
struct BigEndianPoints {
  static constexpr u64 BYTES = sizeof(AffineOf<G>), WORDS = BYTES / 8;
  static constexpr u8 INFINITY_FLAG = 0x40;

  u8* file;
  AffineOf<G>* points;
  u64 offset, reversed_bits;

  AffineOf<G>& point(u64 i) const {
    return points[reversed_bits ? reverse_bits(offset + i, reversed_bits) : offset + i];
  }

  static void reverse_coordinates(u8* target, const u8* source) {
    for (u64 k = 0; k < WORDS; ++k) {
      const u64 word = __builtin_bswap64(load_unaligned<u64>(source + 8 * k));
      const u64 last = k < WORDS / 2 ? WORDS / 2 - 1 : WORDS - 1;
      std::memcpy(target + 8 * (last - k % (WORDS / 2)), &word, 8);
    }
  }
};

// Lowers *first to the index of any invalid point, and *first_infinite likewise.
template <class G>
struct ReadBigEndianPoints {
  BigEndianPoints<G> list;
  u64 *first_infinite, *first;

  void operator()(u64 i) const {
    constexpr u64 BYTES = sizeof(AffineOf<G>);
    u8 bytes[BYTES];
    list.reverse_coordinates(bytes, list.file + i * BYTES);
    u8& flags = bytes[BYTES / 2 - 1];
    const bool is_flagged = flags == list.INFINITY_FLAG;
    if (is_flagged) flags = 0;
    const auto p = load_unaligned<AffineOf<G>>(bytes);
    if (p.is_infinity()) atomic_min(first_infinite, i);
    const AffineOf<G> stored = list.point(i) = {p.x.to_montgomery(), p.y.to_montgomery()};
    const bool is_valid = p.x.is_reduced() && p.y.is_reduced() && is_on_curve<G>(stored);
    if (is_flagged ? !p.is_infinity() : !is_valid) atomic_min(first, i);
  }
};

template <class G>
struct WriteBigEndianPoints {
  BigEndianPoints<G> list;

  void operator()(u64 i) const {
    const AffineOf<G> p = list.point(i), plain = {p.x.from_montgomery(), p.y.from_montgomery()};
    u8* const bytes = list.file + i * sizeof plain;
    list.reverse_coordinates(bytes, reinterpret_cast<const u8*>(&plain));
    if (p.is_infinity()) bytes[0] = list.INFINITY_FLAG;
  }
};

template <class G>
void add_kernels_over(const std::string& group) {
  add_kernel<ImportPoints<G>>("import_points", group, 1 << 10);
  add_kernel<FillBaseTable<G>>("fill_base_table", group, 64);
  add_kernel<MultiplyBase<G>>("multiply_base", group, 32);
  add_kernel<SumRuns<G>>("sum_runs", group, 32);
  add_kernel<Normalize<G>>("normalize", group, 8);
  add_kernel<Msm<G>>("msm", group);
  add_kernel<FinishMsm<G>>("finish_msm", group);
  add_kernel<MultiplyAdd<G>>("multiply_add", group);
  add_kernel<FindOutsideSubgroup<G>>("find_outside_subgroup", group, 4);
  add_kernel<ScanPoints<G>>("scan_points", group, 1 << 11);
  add_kernel<ReadBigEndianPoints<G>>("read_big_endian_points", group, 1 << 12);
  add_kernel<WriteBigEndianPoints<G>>("write_big_endian_points", group, 1 << 12);
  add_kernel<GatherPoints<G>>("gather_points", group, 1 << 15);
  if constexpr (Endomorphism<G>::PARTS == 2) {  // These are for G1 alone.
    add_kernel<SplitScalars<G>>("split_scalars", group, 1 << 8);
    add_kernel<ScalePoints<G>>("scale_points", group, 8);
    add_kernel<PointButterflies<G>>("point_butterflies", group, 8);
    add_kernel<BitReversePoints<G>>("bit_reverse_points", group, 1 << 13);
  }
}

}  // namespace

void add_group_kernels() {
  add_kernels_over<G1<Bn254>>("G1<Bn254>");
  add_kernels_over<G2<Bn254>>("G2<Bn254>");
  add_kernels_over<G1<Bls12_381>>("G1<Bls12_381>");
  add_kernels_over<G2<Bls12_381>>("G2<Bls12_381>");
}

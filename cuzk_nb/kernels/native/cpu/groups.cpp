// The CPU's kernels over G1 and G2.
#include "cpu/msm.hpp"
#include "cpu/multiples.hpp"
#include "cpu/runtime.hpp"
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

template <class G>
void add_kernels_over(const std::string& group) {
  add_kernel<ImportPoints<G>>("import_points", group, 1 << 10);
  add_kernel<FillBaseTable<G>>("fill_base_table", group, 64);
  add_kernel<MultiplyBase<G>>("multiply_base", group, 32);
  add_kernel<Normalize<G>>("normalize", group, 8);
  add_kernel<Msm<G>>("msm", group);
  add_kernel<FinishMsm<G>>("finish_msm", group);
  add_kernel<MultiplyAdd<G>>("multiply_add", group);
  add_kernel<FindOutsideSubgroup<G>>("find_outside_subgroup", group, 4);
  add_kernel<ScanPoints<G>>("scan_points", group, 1 << 11);
  add_kernel<GatherPoints<G>>("gather_points", group, 1 << 15);
}

}  // namespace

void add_group_kernels() {
  add_kernels_over<G1<Bn254>>("G1<Bn254>");
  add_kernels_over<G2<Bn254>>("G2<Bn254>");
  add_kernels_over<G1<Bls12_381>>("G1<Bls12_381>");
  add_kernels_over<G2<Bls12_381>>("G2<Bls12_381>");
}

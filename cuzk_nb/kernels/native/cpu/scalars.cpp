// The CPU's kernels over the scalar field.
#include <atomic>
#include <mutex>

#include "cpu/matrix.hpp"
#include "cpu/packing.hpp"
#include "cpu/runtime.hpp"
#include "ops/ntt.hpp"
#include "ops/pointwise.hpp"
#include "ops/rows.hpp"

namespace {

constexpr u64 PRODUCTS_PER_PIECE = 1 << 13;

// cuzk's `prep_msm`: packs the values above one into a table after 0 and 1, and gives each wire its
// place in that table.
template <class Fr>
struct ClassifyScalars {
  Fr* table;
  u32* places;
  Scalars<Fr> witness;

  void operator()(u64 count, unsigned threads) const {
    table[0] = Fr::zero();
    table[1] = Fr::plain(1);
    std::atomic<u32> used{2};
    parallel_for(count, 1 << 12, threads, [&](u64 first, u64 end) {
      u32 wide_count = 0;
      for (u64 i = first; i < end; ++i) wide_count += table[1] < witness[i];
      u32 place = used.fetch_add(wide_count);
      for (u64 i = first; i < end; ++i) {
        if (table[1] < witness[i]) {
          table[places[i] = place++] = witness[i];
        } else {
          places[i] = witness[i].limb[0];
        }
      }
    });
  }
};

// target[i] = source[indices[i]], or source[i] if `indices` is null.
struct GatherPlaces {
  u32* target;
  const u32 *source, *indices;

  void operator()(u64 i) const { target[i] = source[indices ? indices[i] : i]; }
};

// Σ piece(first, end) over pieces of [0, count).
template <class Fr, class Piece>
Fr parallel_sum(u64 count, unsigned threads, Piece piece) {
  Fr sum = Fr::zero();
  std::mutex adding;
  parallel_for(count, PRODUCTS_PER_PIECE, threads, [&](u64 first, u64 end) {
    const Fr part = piece(first, end);
    const std::lock_guard<std::mutex> held(adding);
    sum = sum + part;
  });
  return sum;
}

// Σ a[i]·b[i], all plain.
template <class Fr>
struct InnerProduct {
  Fr* result;
  const Fr *a, *b;

  void operator()(u64 count, unsigned threads) const {
    const auto piece = [this](u64 first, u64 end) {
      Fr sum = Fr::zero();
      for (u64 i = first; i < end; ++i) sum = sum + a[i] * b[i];
      return sum;
    };
    *result = parallel_sum<Fr>(count, threads, piece).to_montgomery();
  }
};

// Σ coefficients[i]·x^i, all plain, by Horner's rule.
template <class Fr>
struct EvaluatePolynomial {
  Fr* result;
  const Fr *coefficients, *x;

  void operator()(u64 count, unsigned threads) const {
    const Fr point = x->to_montgomery();
    *result = parallel_sum<Fr>(count, threads, [&](u64 first, u64 end) {
      Fr sum = Fr::zero(), square = point;
      for (u64 i = end; i-- > first;) sum = sum * point + coefficients[i];
      for (u64 exponent = first; exponent; exponent /= 2, square = square.squared()) {
        if (exponent & 1) sum = sum * square;
      }
      return sum;
    });
  }
};

template <class Curve>
void add_kernels_over(const std::string& curve) {
  using Fr = ScalarField<Curve>;
  add_kernel<FillProducts<Fr>>("fill_products", curve, PRODUCTS_PER_PIECE / 8);
  add_kernel<NttPass<Fr, true>>("ntt_to_reversed", curve, 2);
  add_kernel<NttPass<Fr, false>>("ntt_to_natural", curve, 2);
  add_kernel<ShiftToCoset<Fr>>("shift_to_coset", curve, PRODUCTS_PER_PIECE / 2);
  add_kernel<ScaleByDegree<Fr>>("scale_by_degree", curve, PRODUCTS_PER_PIECE / 2);
  add_kernel<BitReverse<Fr>>("bit_reverse", curve, PRODUCTS_PER_PIECE);
  add_kernel<SumChunks<Fr>>("sum_chunks", curve, PRODUCTS_PER_PIECE / CHUNK_TERMS);
  add_kernel<SumRows<Fr>>("sum_rows", curve, PRODUCTS_PER_PIECE / 2);
  add_kernel<ScaledProduct<Fr>>("scaled_product", curve, PRODUCTS_PER_PIECE);
  add_kernel<ProductMinus<Fr>>("product_minus", curve, PRODUCTS_PER_PIECE / 2);
  add_kernel<FindUnreduced<Fr>>("find_unreduced", curve, 1 << 16);
  add_kernel<RepeatProducts<Fp<typename Curve::Fq>>>("repeat_products", curve);
  add_kernel<PackScalars<Fr>>("pack_scalars", curve);
  add_kernel<PackFile<Fr>>("pack_file", curve);
  add_kernel<UnpackScalars<Fr>>("unpack_scalars", curve, 1 << 16);
  add_kernel<ClassifyScalars<Fr>>("classify_scalars", curve);
  add_kernel<GatherPlaces>("gather_places", curve, 1 << 16);
  add_kernel<CompressRows<Fr>>("compress_rows", curve);
  add_kernel<ReadConstraints<Fr>>("read_constraints", curve);
  add_kernel<AddTransposed<Fr>>("add_transposed", curve);
  add_kernel<ScaleAdd<Fr>>("scale_add", curve, PRODUCTS_PER_PIECE);
  add_kernel<InnerProduct<Fr>>("inner_product", curve);
  add_kernel<EvaluatePolynomial<Fr>>("evaluate_polynomial", curve);
}

}  // namespace

void add_scalar_kernels() {
  add_kernels_over<Bn254>("Bn254");
  add_kernels_over<Bls12_381>("Bls12_381");
}

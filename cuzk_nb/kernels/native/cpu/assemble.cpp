// From the four MSMs' partial sums to a blinded proof. `groth16/prove.py` gives the formula.
#include "cpu/multiples.hpp"
#include "cpu/runtime.hpp"

namespace {

template <class P>
Fp<P> plain(const Fp<P>& x) {
  return x.from_montgomery();
}

template <class F>
Fp2<F> plain(const Fp2<F>& x) {
  return {plain(x.c0), plain(x.c1)};
}

template <class F>
Affine<F> plain(const Xyzz<F>& point) {
  const Affine<F> p = point.affine();
  return {plain(p.x), plain(p.y)};
}

template <class Curve>
struct Assemble {
  using P1 = XyzzOf<G1<Curve>>;
  using P2 = XyzzOf<G2<Curve>>;

  struct Proof {
    AffineOf<G1<Curve>> a;
    AffineOf<G2<Curve>> b;
    AffineOf<G1<Curve>> c;
  };
  struct Constants {
    AffineOf<G1<Curve>> alpha;
    AffineOf<G2<Curve>> beta, delta;
    ScalarField<Curve> r1, r2;
  };

  Proof* proof;  // in plain coordinates
  const Constants* given;
  PartialSums<P1> a;
  PartialSums<P2> b;
  PartialSums<P1> l, h;

  // The two groups take about as long as each other, and share nothing.
  void operator()(u64, unsigned threads) const {
    parallel_for(2, 1, threads, [this](u64 task, u64) { task ? in_g1() : in_g2(); });
  }

 private:
  // A / r₁ and C + r₂·A.
  void in_g1() const {
    using Sum = Multiples<G1<Curve>>;
    P1 sum = weighted_sum({a});
    sum += given->alpha;
    const auto over_r1 = plain(given->r1.to_montgomery().inverse());
    proof->a = plain(Sum().add_in_subgroup(sum, over_r1).total());
    proof->c = plain(weighted_sum<P1>({l, h, Sum().add_in_subgroup(sum, given->r2)}));
  }

  // r₁·B + (r₁·r₂)·δ.
  void in_g2() const {
    P2 sum = weighted_sum({b});
    sum += given->beta;
    Multiples<G2<Curve>> blinded;
    blinded.add_in_subgroup(sum, given->r1);
    blinded.add_in_subgroup(P2::from_affine(given->delta), given->r1.to_montgomery() * given->r2);
    proof->b = plain(blinded.total());
  }
};

}  // namespace

void add_assembly_kernels() {
  add_kernel<Assemble<Bn254>>("assemble", "Bn254");
  add_kernel<Assemble<Bls12_381>>("assemble", "Bls12_381");
}

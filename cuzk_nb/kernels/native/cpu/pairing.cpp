// Whether a product of optimal ate pairings is one (Vercauteren, "Optimal pairings", ePrint
// 2008/096). Only that answer leaves this file, so a fixed power of the pairing serves as well.
#include <atomic>
#include <vector>

#include "cpu/multiples.hpp"
#include "cpu/runtime.hpp"
#include "cpu/tower.hpp"
#include "ops/points.hpp"

namespace {

// One pair (P, Q) in Miller's loop, with T the multiple of Q reached so far. A step moves T and
// returns the line it moved along, at P, up to a factor that the final exponentiation removes.
template <class Curve>
struct MillerPair {
  using F2 = typename G2<Curve>::Field;
  using Line = typename Fp12<Curve>::Line;
  AffineOf<G1<Curve>> p;
  Affine<F2> q;
  Xyzz<F2> t;

  // The tangent's slope is 3x² / 2y = 3X²·ZZ / (2Y·ZZZ).
  Line double_step() {
    const F2 xx = t.x.squared(), three_xx = xx.doubled() + xx, two_y = t.y.doubled();
    const Line l = line(three_xx * t.zz, two_y * t.zzz, three_xx * t.x - two_y * t.y);
    t = Xyzz<F2>::twice(t);
    return l;
  }

  Line add_step(const Affine<F2>& s) {
    const F2 rise = (s.y * t.zzz - t.y) * t.zz, run = (s.x * t.zz - t.x) * t.zzz;
    t += s;
    return line(rise, run, rise * s.x - run * s.y);
  }

 private:
  // run·y - rise·x + offset, carried from the twist by (x, y) → (x·w², y·w³), or by the inverse
  // powers for an M twist.
  Line line(const F2& rise, const F2& run, const F2& offset) const {
    return {run * p.y, -(rise * p.x), offset};
  }
};

// The Frobenius map, on a D twist.
template <class Curve, class F2>
Affine<F2> frobenius(const Affine<F2>& q) {
  return {q.x.conjugate() * Fp12<Curve>::frobenius_factor(2),
          q.y.conjugate() * Fp12<Curve>::frobenius_factor(3)};
}

// The loop runs over 6x + 2 on a BN curve, with two more lines after it, and over |x| on BLS12.
template <class Curve>
Fp12<Curve> miller_loop(std::vector<MillerPair<Curve>>& pairs) {
  const limbs::u128 length = Curve::IS_BN ? limbs::u128(Curve::ABS_X) * 6 + 2 : Curve::ABS_X;
  int top = 127;
  while (!(length >> top)) --top;

  Fp12<Curve> f = Fp12<Curve>::one();
  for (int i = top - 1; i >= 0; --i) {
    f = f.squared();
    for (auto& pair : pairs) {
      f = f * pair.double_step();
      if (length >> i & 1) f = f * pair.add_step(pair.q);
    }
  }
  if constexpr (Curve::IS_BN) {
    static_assert(!Curve::X_IS_NEGATIVE && !Curve::M_TWIST);
    for (auto& pair : pairs) {
      const auto image = frobenius<Curve>(pair.q);
      f = f * pair.add_step(image);
      f = f * pair.add_step(frobenius<Curve>(image).negated_if(true));
    }
  }
  return f;
}

// f^((q¹² - 1) / r), or its cube on BLS12.
template <class Curve>
Fp12<Curve> final_exponentiation(Fp12<Curve> f) {
  using F = Fp12<Curve>;
  const auto to_x = [](const F& g) {
    const F power = g.power(Curve::ABS_X);
    return Curve::X_IS_NEGATIVE ? power.conjugate() : power;
  };
  f = f.conjugate() * f.inverse();    // q⁶ - 1
  f = f.frobenius().frobenius() * f;  // q² + 1

  if constexpr (Curve::IS_BN) {
    // (q⁴ - q² + 1) / r = q³ + λ₂q² + λ₁q + λ₀ (Scott et al., ePrint 2008/490), where
    // λ₂ = 6x² + 1, λ₁ = 1 - (36x³ + 18x² + 12x), λ₀ = -(36x³ + 30x² + 18x + 2).
    const F a = to_x(f).power(6), b = to_x(a), c = to_x(b);  // 6x, 6x², 6x³
    const F shared = c.power(6) * b.power(3) * a.squared();
    const F l2 = b * f, l1 = f * shared.conjugate();
    const F l0 = (shared * l2.squared() * a).conjugate();
    return ((f.frobenius() * l2).frobenius() * l1).frobenius() * l0;
  } else {
    // 3(q⁴ - q² + 1) / r = (x - 1)²(x + q)(x² + q² - 1) + 3 (Hayashida et al., ePrint 2020/875).
    F g = to_x(f) * f.conjugate();
    g = to_x(g) * g.conjugate();
    g = to_x(g) * g.frobenius();
    return to_x(to_x(g)) * g.frobenius().frobenius() * g.conjugate() * f.power(3);
  }
}

// Whether Π e(p[i], q[i]) = 1. The points must be in their subgroups.
template <class Curve>
bool product_is_one(const AffineOf<G1<Curve>>* p, const AffineOf<G2<Curve>>* q, u64 count) {
  std::vector<MillerPair<Curve>> pairs;
  for (u64 i = 0; i < count; ++i) {
    if (p[i].is_infinity() || q[i].is_infinity()) continue;
    pairs.push_back({p[i], q[i], {}});
    pairs.back().t += q[i];
  }
  return final_exponentiation(miller_loop(pairs)) == Fp12<Curve>::one();
}

template <class Curve>
struct PairingCheck {
  u64* is_one;
  const AffineOf<G1<Curve>>* p;
  const AffineOf<G2<Curve>>* q;

  void operator()(u64 count, unsigned) const { *is_one = product_is_one<Curve>(p, q, count); }
};

// Puts a point into Montgomery form. Returns whether its coordinates are in the field and it is on
// the curve and in the subgroup.
template <class G>
bool import_checked(AffineOf<G>& point, const AffineOf<G>& plain) {
  u64 first_invalid = 1;
  ImportPoints<G>{&point, &plain, &first_invalid}(0);
  return first_invalid != 0 && is_in_subgroup<G>(point);
}

// *all_valid = whether every proof's points pass their checks, and
//
//   Π e(-w_j·A_j, B_j) · e((Σ w_j)·α, β) · e(Σ w_j·I_j, γ) · e(Σ w_j·C_j, δ) = 1,
//
// where I_j is the sum of the key's IC points, each times a public signal of proof j. This is the
// product of the proofs' own equations, each raised to its weight w_j: the small exponents test of
// Bellare, Garay and Rabin (ePrint 1998/007), as in appendix B.2 of the Zcash protocol
// specification. n proofs take n + 3 pairs in one Miller loop, and one final exponentiation.
template <class Curve>
struct VerifyTogether {
  using P1 = AffineOf<G1<Curve>>;
  using P2 = AffineOf<G2<Curve>>;

  struct Key {
    P1 alpha;
    P2 beta, gamma, delta;
  };
  struct WeightedProof {
    P1 a;  // in plain coordinates, as are b and c
    P2 b;
    P1 c;
    ScalarField<Curve> weight;
  };

  u64* all_valid;
  const Key* key;
  const WeightedProof* proofs;
  const XyzzOf<G1<Curve>>* inputs;  // Σ w_j·I_j

  void operator()(u64 count, unsigned threads) const {
    std::vector<P1> p(count);
    std::vector<P2> q(count);
    std::vector<XyzzOf<G1<Curve>>> weighted_c(count);
    std::atomic<bool> has_bad_point{false};
    parallel_for(count, 1, threads, [&](u64 j, u64) {
      const WeightedProof& proof = proofs[j];
      P1 a, c;
      if (import_checked<G1<Curve>>(a, proof.a) && import_checked<G2<Curve>>(q[j], proof.b) &&
          import_checked<G1<Curve>>(c, proof.c)) {
        p[j] = times<G1<Curve>>(a, proof.weight).affine().negated_if(true);
        weighted_c[j] = times<G1<Curve>>(c, proof.weight);
      } else {
        has_bad_point = true;
      }
    });
    *all_valid = false;
    if (has_bad_point) return;

    auto total_weight = ScalarField<Curve>::zero();
    auto total_c = XyzzOf<G1<Curve>>::infinity();
    for (u64 j = 0; j < count; ++j) {
      total_weight = total_weight + proofs[j].weight;
      total_c += weighted_c[j];
    }
    const P1 alpha = times<G1<Curve>>(key->alpha, total_weight).affine();
    p.insert(p.end(), {alpha, inputs->affine(), total_c.affine()});
    q.insert(q.end(), {key->beta, key->gamma, key->delta});
    *all_valid = product_is_one<Curve>(p.data(), q.data(), p.size());
  }
};

}  // namespace

void add_pairing_kernels() {
  add_kernel<PairingCheck<Bn254>>("pairing_check", "Bn254");
  add_kernel<PairingCheck<Bls12_381>>("pairing_check", "Bls12_381");
  add_kernel<VerifyTogether<Bn254>>("verify_together", "Bn254");
  add_kernel<VerifyTogether<Bls12_381>>("verify_together", "Bls12_381");
}

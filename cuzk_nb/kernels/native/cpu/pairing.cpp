// Whether a product of optimal ate pairings is one (Vercauteren, "Optimal pairings", ePrint
// 2008/096). Only that answer leaves this file, so a fixed power of the pairing serves as well.
#include <atomic>
#include <vector>

#include "cpu/multiples.hpp"
#include "cpu/runtime.hpp"
#include "cpu/tower.hpp"
#include "ops/points.hpp"

namespace {

// Miller's loop for several pairs (P, Q) at once, with T the multiple of Q reached so far. A step
// moves each T, and multiplies f by the line that it moved along, at P. The points stay affine,
// since all the slopes of a step share one inversion (Lauter, Montgomery and Naehrig, ePrint
// 2010/363). No step divides by zero, because each Q has the order r.
template <class Curve>
class MillerLoop {
  using F = typename G1<Curve>::Field;
  using F2 = typename G2<Curve>::Field;

 public:
  void add_pair(const Affine<F>& p, const Affine<F2>& q) {
    if (p.is_infinity() || q.is_infinity()) return;
    const F over_y = p.y.inverse();
    pairs.push_back({over_y, -(p.x * over_y), q, q});
  }

  // The loop runs over 6x + 2 on a BN curve, with two more lines after it, and over |x| on BLS12.
  Fp12<Curve> run() {
    const limbs::u128 length = Curve::IS_BN ? limbs::u128(Curve::ABS_X) * 6 + 2 : Curve::ABS_X;
    std::vector<int> digits;
    for_each_naf_digit<2>(ScalarField<Curve>{{u64(length), u64(length >> 64)}}, [&](int i, int d) {
      digits.resize(i);
      digits.push_back(d);
    });
    for (u64 i = digits.size() - 1; i--;) {
      f = f.squared();
      double_step();
      if (digits[i]) add_step(digits[i] < 0);
    }
    if constexpr (Curve::IS_BN) {
      static_assert(!Curve::X_IS_NEGATIVE && !Curve::M_TWIST);
      for (const bool is_negative : {false, true}) {  // ψ(Q), and then -ψ²(Q)
        for (Pair& pair : pairs) {
          const auto image = Endomorphism<G2<Curve>>::of(Xyzz<F2>::from_affine(pair.q));
          pair.q = {image.x, image.y};  // On a D twist, the denominators stay 1.
        }
        add_step(is_negative);
      }
    }
    return f;
  }

 private:
  struct Pair {
    F over_y, minus_x_over_y;  // of P
    Affine<F2> q, t;
    F2 rise{}, run{}, other_x{};  // the line's slope, and its second point's first coordinate
    F norm{}, norms_before{};     // the run's norm, and the product of those of the earlier pairs
  };

  void double_step() {
    for (Pair& pair : pairs) {
      const F2 xx = pair.t.x.squared();
      pair.rise = xx.doubled() + xx, pair.run = pair.t.y.doubled(), pair.other_x = pair.t.x;
    }
    follow_lines();
  }

  void add_step(bool is_negative) {
    for (Pair& pair : pairs) {
      const auto [x, y] = pair.q.negated_if(is_negative);
      pair.rise = y - pair.t.y, pair.run = x - pair.t.x, pair.other_x = x;
    }
    follow_lines();
  }

  // The line is y - slope·x + offset, carried from the twist by (x, y) → (x·w², y·w³), or by the
  // inverse powers for an M twist. The final exponentiation removes its factor 1/y.
  void follow_lines() {
    F product = F::one();
    for (Pair& pair : pairs) {
      pair.norm = pair.run.norm();
      pair.norms_before = product;
      product = product * pair.norm;
    }
    F inverse = product.inverse();
    for (auto pair = pairs.rbegin(); pair != pairs.rend(); ++pair) {
      const F2 slope = pair->rise * (pair->run.conjugate() * (inverse * pair->norms_before));
      inverse = inverse * pair->norm;
      const F2 offset = slope * pair->t.x - pair->t.y;
      const F2 x = slope.squared() - pair->t.x - pair->other_x;
      pair->t = {x, offset - slope * x};
      f = f * typename Fp12<Curve>::Line{slope * pair->minus_x_over_y, offset * pair->over_y};
    }
  }

  std::vector<Pair> pairs;
  Fp12<Curve> f = Fp12<Curve>::one();
};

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
  MillerLoop<Curve> loop;
  for (u64 i = 0; i < count; ++i) loop.add_pair(p[i], q[i]);
  return final_exponentiation(loop.run()) == Fp12<Curve>::one();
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
    std::vector<P1> p(count), c(count);
    std::vector<P2> q(count);
    std::atomic<bool> has_bad_point{false};
    parallel_for(count, 1, threads, [&](u64 j, u64) {
      const WeightedProof& proof = proofs[j];
      P1 a;
      if (import_checked<G1<Curve>>(a, proof.a) && import_checked<G2<Curve>>(q[j], proof.b) &&
          import_checked<G1<Curve>>(c[j], proof.c)) {
        p[j] = times<G1<Curve>>(a, proof.weight).affine().negated_if(true);
      } else {
        has_bad_point = true;
      }
    });
    *all_valid = false;
    if (has_bad_point) return;

    auto total_weight = ScalarField<Curve>::zero();
    Multiples<G1<Curve>> weighted_c;
    for (u64 j = 0; j < count; ++j) {
      total_weight = total_weight + proofs[j].weight;
      weighted_c.add(XyzzOf<G1<Curve>>::from_affine(c[j]), proofs[j].weight);
    }
    const P1 alpha = times<G1<Curve>>(key->alpha, total_weight).affine();
    p.insert(p.end(), {alpha, inputs->affine(), weighted_c.total().affine()});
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

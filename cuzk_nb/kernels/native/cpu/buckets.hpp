// Sums of affine points that stay affine. An addition is 5M + 1S when a batch of them shares one
// inversion (Montgomery 1987), against 8M + 2S for a mixed addition.
#pragma once
#include <vector>

#include "cpu/runtime.hpp"

// The slope rise / run, with its run in the prime field.
template <class F>
struct Slope {
  Slope(const F& rise, const F& run) : rise(rise), run(run) {}

  F rise, run;
};

// In G2, both are multiplied by the run's conjugate. The batch then inverts in the prime field, and
// an addition takes the time of 14.5 of its products instead of 17.
template <class F>
struct Slope<Fp2<F>> {
  Slope(const Fp2<F>& rise, const Fp2<F>& run) : rise(rise * run.conjugate()), run(run.norm()) {}

  Fp2<F> rise;
  F run;
};

// A bucket holds at most one point. A second takes the first out with it, the two wait in the
// batch, and their sum comes back as any other point would. So the additions of a batch never
// depend on each other, and batches fill even if every point goes to the same bucket.
template <class F>
class Buckets {
 public:
  explicit Buckets(u64 count) : points(count), occupied(count) {}

  // p must not be infinity.
  void add(u32 bucket, const Affine<F>& p) {
    place(bucket, p);
    while (waiting.size() == BATCH) add_waiting();
  }

  // Calls visit(bucket, sum) for each bucket whose sum is not infinity, from the last to the first.
  template <class Visit>
  void for_each_sum(Visit visit) {
    while (!waiting.empty()) add_waiting();
    for (u32 bucket = points.size(); bucket--;) {
      if (occupied[bucket]) visit(bucket, points[bucket]);
    }
  }

 private:
  static constexpr u64 BATCH = 512;

  using Run = decltype(Slope<F>::run);

  // p + q, where q is given by its x and by the slope from p.
  struct Addition {
    Addition(const Affine<F>& p, const F& other_x, const F& rise, const F& run, u32 bucket)
        : p(p), other_x(other_x), slope(rise, run), bucket(bucket) {}

    Affine<F> p;
    F other_x;
    Slope<F> slope;
    u32 bucket;
  };

  void place(u32 bucket, const Affine<F>& p) {
    Affine<F>& held = points[bucket];
    occupied[bucket] ^= 1;
    if (occupied[bucket]) {
      held = p;
    } else if (!(held.x == p.x)) {
      waiting.emplace_back(p, held.x, held.y - p.y, held.x - p.x, bucket);
    } else if (!(held.y + p.y).is_zero()) {  // The tangent. Opposite points just vanish.
      const F xx = p.x.squared();
      waiting.emplace_back(p, p.x, xx.doubled() + xx, p.y.doubled(), bucket);
    }
  }

  // λ = rise / run, x₃ = λ² - x₁ - x₂, y₃ = λ·(x₁ - x₃) - y₁.
  void add_waiting() {
    stop_if_cancelled();
    batch.swap(waiting);
    waiting.clear();
    products.assign(1, Run::one());
    for (const Addition& a : batch) products.push_back(products.back() * a.slope.run);
    Run inverse = products.back().inverse();
    for (u64 i = batch.size(); i--;) {
      const Addition& a = batch[i];
      const F slope = a.slope.rise * (inverse * products[i]);
      inverse = inverse * a.slope.run;
      const F x = slope.squared() - a.p.x - a.other_x;
      place(a.bucket, {x, slope * (a.p.x - x) - a.p.y});
    }
  }

  std::vector<Affine<F>> points;
  std::vector<u8> occupied;
  std::vector<Addition> waiting, batch;
  std::vector<Run> products;  // Element i is the product of the batch's first i runs.
};

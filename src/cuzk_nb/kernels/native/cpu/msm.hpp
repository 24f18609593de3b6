// The CPU's MSM: batch addition for the scalars equal to one, and Pippenger's bucket method with
// signed digits for those above.
#pragma once
#include <algorithm>
#include <mutex>
#include <vector>

#include "cpu/runtime.hpp"
#include "math/digits.hpp"

// Σ 2^(shift·k)·terms[k], by Horner's rule.
template <class Point>
Point weighted_sum(const Point* terms, u64 count, u32 shift) {
  Point sum = Point::infinity();
  while (count--) {
    for (u32 i = 0; i < shift && !sum.is_infinity(); ++i) sum = Point::twice(sum);
    sum += terms[count];
  }
  return sum;
}

template <class G>
struct Msm {
  using Point = XyzzOf<G>;
  using Scalar = ScalarOf<G>;
  using Digits = SignedDigits<Scalar>;

  Point* result;
  const AffineOf<G>* points;
  const Scalar* scalars;
  const u32* indices;  // point i takes scalars[indices[i]], or scalars[i] if this is null

  void operator()(u64 count, unsigned threads) const {
    std::vector<u32> dense;
    *result = add_ones(count, threads, dense);
    if (!dense.empty()) *result += pippenger(dense, dense.size() < 32 ? 1 : threads);
  }

 private:
  const Scalar& scalar(u64 i) const { return scalars[indices ? indices[i] : i]; }

  // Sums the points whose scalar is one, and lists those whose scalar is larger.
  Point add_ones(u64 count, unsigned threads, std::vector<u32>& dense) const {
    Point total = Point::infinity();
    std::mutex adding;
    parallel_for(count, 1 << 11, threads, [&](u64 first, u64 end) {
      Point sum = Point::infinity();
      std::vector<u32> found;
      for (u64 i = first; i < end; ++i) {
        if (scalar(i) == Scalar::plain(1)) {
          sum += points[i];
        } else if (!scalar(i).is_zero()) {
          found.push_back(i);
        }
      }
      const std::lock_guard<std::mutex> held(adding);
      total += sum;
      dense.insert(dense.end(), found.begin(), found.end());
    });
    return total;
  }

  // A task is one window of one part of the points; parts appear when threads outnumber windows.
  struct Plan {
    u32 c, windows, parts;
  };

  static Plan fastest_plan(u64 count, unsigned threads) {
    Plan best{};
    u64 least = ~0ull;
    for (u32 c = 2; c <= 16; ++c) {
      const u32 windows = Digits::windows(c), parts = std::max(1u, threads / windows);
      const u64 rounds = (windows * parts + threads - 1) / threads;
      // Products: 10 to add a point to its bucket, 2·14 for a bucket's share of the running sums.
      const u64 cost = rounds * (10 * (count / parts + 1) + (28ull << (c - 1)));
      if (cost < least) least = cost, best = {c, windows, parts};
    }
    return best;
  }

  Point pippenger(const std::vector<u32>& dense, unsigned threads) const {
    const Plan plan = fastest_plan(dense.size(), threads);
    std::vector<Point> sums(plan.windows, Point::infinity());
    std::mutex adding;
    parallel_for(plan.windows * plan.parts, 1, threads, [&](u64 task, u64) {
      const u64 w = task / plan.parts, part = task % plan.parts;
      const Point sum =
          window_sum(dense.data() + dense.size() * part / plan.parts,
                     dense.data() + dense.size() * (part + 1) / plan.parts, w, plan.c);
      const std::lock_guard<std::mutex> held(adding);
      sums[w] += sum;
    });
    return weighted_sum(sums.data(), plan.windows, plan.c);
  }

  // Σ digit·point over the listed points, for window w.
  Point window_sum(const u32* first, const u32* end, u32 w, u32 c) const {
    std::vector<Point> buckets(1u << (c - 1), Point::infinity());
    for (const u32* i = first; i < end; ++i) {
      if ((i - first) % 4096 == 0) stop_if_cancelled();
      const int digit = Digits(scalar(*i)).digit(w, c);
      if (digit) buckets[magnitude_of(digit) - 1] += points[*i].negated_if(digit < 0);
    }
    Point running = Point::infinity(), sum = Point::infinity();
    for (u64 d = buckets.size(); d--;) {
      running += buckets[d];
      sum += running;
    }
    return sum;
  }
};

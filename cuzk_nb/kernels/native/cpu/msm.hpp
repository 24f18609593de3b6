// The CPU's MSM: batch addition for the scalars equal to one, and Pippenger's bucket method with
// signed digits for those above.
#pragma once
#include <algorithm>
#include <mutex>
#include <vector>

#include "cpu/buckets.hpp"
#include "cpu/multiples.hpp"
#include "cpu/runtime.hpp"
#include "math/digits.hpp"
#include "ops/scalars.hpp"

template <class G>
struct Msm {
  using Point = XyzzOf<G>;
  using Scalar = ScalarOf<G>;

  Point* result;
  const AffineOf<G>* points;
  Scalars<Scalar> scalars;
  const u32* indices;  // point i takes scalars[indices[i]], or scalars[i] if this is null

  void operator()(u64 count, unsigned threads) const {
    *result = Point::infinity();
    Terms wide;
    for (u64 first = 0; first < count; first += SLICE) {
      const u64 end = std::min(first + SLICE, count);
      *result += add_ones(first, end, threads, wide);
      if (wide.size() >= SLICE || end == count) {
        *result += pippenger(wide, wide.size() < 32 ? 1 : threads);
        wide.clear();
      }
    }
  }

 private:
  using Sums = Buckets<typename G::Field>;

  // Under two slices of terms are listed at a time, whatever the count.
  static constexpr u64 SLICE = 1 << 20;

  struct Term {
    SignedDigits<Scalar> digits;
    u32 point;
  };
  using Terms = std::vector<Term>;

  // Sums the points of a slice whose scalar is one, and lists those whose scalar is larger.
  Point add_ones(u64 first, u64 end, unsigned threads, Terms& wide) const {
    Point total = Point::infinity();
    std::mutex adding;
    parallel_for(end - first, 1 << 13, threads, [&](u64 from, u64 to) {
      Sums ones(1);
      Terms found;
      for (u64 i = first + from; i < first + to; ++i) {
        const Scalar k = scalars[indices ? indices[i] : i];
        if (k.is_zero() || points[i].is_infinity()) continue;
        if (k == Scalar::plain(1)) {
          ones.add(0, points[i]);
        } else {
          found.push_back({SignedDigits<Scalar>(k), u32(i)});
        }
      }
      Point sum = Point::infinity();
      ones.for_each_sum([&](u32, const AffineOf<G>& p) { sum += p; });
      const std::lock_guard<std::mutex> held(adding);
      total += sum;
      wide.insert(wide.end(), found.begin(), found.end());
    });
    return total;
  }

  // A task takes `span` windows of c bits, of one part of the terms.
  struct Plan {
    u32 c, windows, span, parts;

    u32 tasks() const { return (windows + span - 1) / span * parts; }
  };

  static Plan fastest_plan(u64 count, u32 bits, u32 threads) {
    Plan best{};
    u64 least = ~0ull;
    for (u32 c = 2; c <= 16; ++c) {
      // Narrow windows go together, to share the inversions of their last, short batches.
      const u32 windows = (bits + c - 1) / c;
      const u32 span = std::clamp(2048u >> c, 1u, (windows + threads - 1) / threads);
      for (u32 parts = 1; parts <= threads; ++parts) {
        const Plan plan{c, windows, span, parts};
        // In affine additions: a bucket's first point is free, its row and column take one each,
        // and the running sums take about four for each row and each column.
        const u64 window = count / parts + (3u << c) / 4 + (6u << c / 2);
        const u64 cost = (plan.tasks() + threads - 1) / threads * span * window;
        if (cost < least) least = cost, best = plan;
      }
    }
    return best;
  }

  Point pippenger(const Terms& terms, unsigned threads) const {
    u32 bits = 0;
    for (const Term& term : terms) bits = std::max(bits, term.digits.windows_used(1));
    if (!bits) return Point::infinity();
    const Plan plan = fastest_plan(terms.size(), bits, threads);
    const u32 c = plan.c;

    std::vector<Point> sums(plan.windows * c, Point::infinity());
    std::mutex adding;
    parallel_for(plan.tasks(), 1, threads, [&](u64 task, u64) {
      const u32 lowest = task / plan.parts * plan.span, part = task % plan.parts;
      const u32 span = std::min(plan.span, plan.windows - lowest);
      Sums buckets(span << (c - 1));
      const u64 end = terms.size() * (part + 1) / plan.parts;
      for (u64 i = terms.size() * part / plan.parts; i < end; ++i) {
        for (u32 w = 0; w < span; ++w) {
          const int digit = terms[i].digits.digit(lowest + w, c);
          if (!digit) continue;
          buckets.add((w << (c - 1)) + magnitude_of(digit) - 1,
                      points[terms[i].point].negated_if(digit < 0));
        }
      }
      const std::vector<Point> reduced = reduce(buckets, span, c);
      const std::lock_guard<std::mutex> held(adding);
      for (u64 k = 0; k < reduced.size(); ++k) sums[lowest * c + k] += reduced[k];
    });
    return weighted_sum<Point>({{sums.data(), sums.size()}});
  }

  // Partial sums for Σ 2^(c·w)·d·(window w's bucket for the digit d).
  //
  // With d = row·2^s + column, a window is 2^s·Σ row·(its sum) + Σ column·(its sum). The sums of
  // rows and columns are affine too, which leaves few additions to the running sums that weight
  // them.
  static std::vector<Point> reduce(Sums& buckets, u32 windows, u32 c) {
    const u32 s = c / 2, side = 1u << s;  // Rows go from 1 to at most `side`.
    Sums lines(2 * windows * side);
    buckets.for_each_sum([&](u32 bucket, const AffineOf<G>& p) {
      const u32 w = bucket >> (c - 1), d = bucket - (w << (c - 1)) + 1;
      if (const u32 column = d % side) lines.add(2 * w * side + column - 1, p);
      if (const u32 row = d / side) lines.add((2 * w + 1) * side + row - 1, p);
    });
    std::vector<AffineOf<G>> line_sums(2 * windows * side);
    lines.for_each_sum([&](u32 line, const AffineOf<G>& p) { line_sums[line] = p; });

    std::vector<Point> sums(windows * c, Point::infinity());
    for (u32 half = 0; half < 2 * windows; ++half) {
      Point running = Point::infinity();
      for (u32 i = side; i--;) {
        running += line_sums[half * side + i];
        sums[half / 2 * c + half % 2 * s] += running;
      }
    }
    return sums;
  }
};

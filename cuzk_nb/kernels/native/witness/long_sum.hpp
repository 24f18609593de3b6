// A sum of many products, which is reduced only once. Hashes such as Poseidon consist of these.
#pragma once
#include "witness/integers.hpp"

namespace witness {

template <class Fr, bool ADX>
class LongSum {
 public:
  explicit LongSum(const Fr& start) { limbs::copy<4>(total + 4, start.limb); }

  // Adds x·k. x is plain, and k is in Montgomery form.
  __attribute__((always_inline)) void add(const Fr& x, const Fr& k) {
    u64 product[8] = {};
    CUZK_UNROLL
    for (int i = 0; i < 4; ++i) limbs::add_product<4, ADX>(product + i, k.limb, x.limb[i]);
    limbs::accumulate(total, product);
  }

  // Montgomery's reduction takes out R and leaves five limbs. Their top 64 bits then give the
  // quotient by p to within one, for any sum of under 2^28 terms.
  __attribute__((always_inline)) Fr reduced() {
    using P = typename Fr::Parameters;
    u64 low[8] = {total[0], total[1], total[2], total[3]};
    CUZK_UNROLL
    for (int i = 0; i < 4; ++i) {
      limbs::add_product<4, ADX>(low + i, P::modulus(), low[i] * P::minus_inverse()[0]);
    }
    limbs::accumulate(total, low);  // Only the upper halves count, and that of `low` is at most p.
    const u64 quotient = (total[8] << 32 | total[7] >> 32) / ((P::modulus()[3] >> 32) + 1);
    limbs::add_product<4, ADX>(total + 4, P::complement(), quotient);
    return Fr::from_limbs(total + 4) + Fr::zero();  // It is below 2p; adding 0 reduces it.
  }

 private:
  u64 total[9] = {};  // R times the sum, as an integer
};

}  // namespace witness

// Stands in for the product's math/ptx.hpp: the same instructions, as the PTX manual defines them.
#pragma once
#include "math/platform.hpp"

namespace ptx {

inline u32 carry;

inline u32 keeping_carry(u64 wide) {
  carry = wide >> 32 & 1;
  return u32(wide);
}

inline u32 add_cc(u32 a, u32 b) { return keeping_carry(u64(a) + b); }
inline u32 addc_cc(u32 a, u32 b) { return keeping_carry(u64(a) + b + carry); }
inline u32 addc(u32 a, u32 b) { return a + b + carry; }
inline u32 sub_cc(u32 a, u32 b) { return keeping_carry(u64(a) - b); }
inline u32 subc_cc(u32 a, u32 b) { return keeping_carry(u64(a) - b - carry); }
inline u32 subc(u32 a, u32 b) { return a - b - carry; }

inline void madc_wide_cc(u32& lo, u32& hi, u32 a, u32 b) {
  const u64 product = u64(a) * b;
  lo = addc_cc(lo, u32(product));
  hi = addc_cc(hi, u32(product >> 32));
}

inline void mad_wide_cc(u32& lo, u32& hi, u32 a, u32 b) {
  carry = 0;
  madc_wide_cc(lo, hi, a, b);
}

}  // namespace ptx

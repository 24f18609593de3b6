// The PTX instructions that read or write the carry flag. `volatile` keeps a chain in order.
// https://docs.nvidia.com/cuda/parallel-thread-execution/ (extended-precision integer arithmetic)
#pragma once
#include "math/platform.hpp"

namespace ptx {

#define CUZK_PTX_BINARY(name, instruction)                               \
  CUZK_FN u32 name(u32 a, u32 b) {                                       \
    u32 r;                                                               \
    asm volatile(instruction " %0, %1, %2;" : "=r"(r) : "r"(a), "r"(b)); \
    return r;                                                            \
  }
CUZK_PTX_BINARY(add_cc, "add.cc.u32")
CUZK_PTX_BINARY(addc_cc, "addc.cc.u32")
CUZK_PTX_BINARY(addc, "addc.u32")
CUZK_PTX_BINARY(sub_cc, "sub.cc.u32")
CUZK_PTX_BINARY(subc_cc, "subc.cc.u32")
CUZK_PTX_BINARY(subc, "subc.u32")
#undef CUZK_PTX_BINARY

// (hi, lo) += a·b. ptxas fuses the two halves into one IMAD.WIDE.
CUZK_FN void mad_wide_cc(u32& lo, u32& hi, u32 a, u32 b) {
  asm volatile("mad.lo.cc.u32 %0, %2, %3, %0; madc.hi.cc.u32 %1, %2, %3, %1;"
               : "+r"(lo), "+r"(hi)
               : "r"(a), "r"(b));
}

// (hi, lo) += a·b + carry.
CUZK_FN void madc_wide_cc(u32& lo, u32& hi, u32 a, u32 b) {
  asm volatile("madc.lo.cc.u32 %0, %2, %3, %0; madc.hi.cc.u32 %1, %2, %3, %1;"
               : "+r"(lo), "+r"(hi)
               : "r"(a), "r"(b));
}

}  // namespace ptx

// The passes of the NTT, which the CPU backend shares.
#include "gpu/kernel.cuh"
#include "ops/ntt.hpp"

using Fr = ScalarField<Over>;

CUZK_KERNEL(ntt_to_reversed, NttPass<Fr, true>)
CUZK_KERNEL(ntt_to_natural, NttPass<Fr, false>)

// The kernels over a field that the CPU backend shares.
#include "gpu/kernel.cuh"
#include "ops/ntt.hpp"
#include "ops/pointwise.hpp"
#include "ops/rows.hpp"

using Fr = ScalarField<Over>;

CUZK_KERNEL(fill_products, FillProducts<Fr>)
CUZK_KERNEL(shift_to_coset, ShiftToCoset<Fr>)
CUZK_KERNEL(scale_by_degree, ScaleByDegree<Fr>)
CUZK_KERNEL(bit_reverse, BitReverse<Fr>)
CUZK_KERNEL(sum_chunks, SumChunks<Fr>)
CUZK_KERNEL(sum_rows, SumRows<Fr>)
CUZK_KERNEL(scaled_product, ScaledProduct<Fr>)
CUZK_KERNEL(product_minus, ProductMinus<Fr>)
CUZK_KERNEL(scale_add, ScaleAdd<Fr>)
CUZK_KERNEL(find_unreduced, FindUnreduced<Fr>)
CUZK_KERNEL(repeat_products, RepeatProducts<G1<Over>::Field>)

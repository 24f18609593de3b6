// The kernels that multiply points of G1 by scalars, which the CPU backend shares.
#include "gpu/kernel.cuh"
#include "ops/point_multiples.hpp"

CUZK_KERNEL(scale_points, ScalePoints<Over>)
CUZK_KERNEL(point_butterflies, PointButterflies<Over>)

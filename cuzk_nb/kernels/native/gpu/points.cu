// The kernels that make points, for a setup, a ceremony or a table. A proof needs none of them.
#include "gpu/kernel.cuh"
#include "ops/point_rows.hpp"
#include "ops/points.hpp"

CUZK_KERNEL(import_points, ImportPoints<Over>)
CUZK_KERNEL(fill_base_table, FillBaseTable<Over>)
CUZK_KERNEL(multiply_base, MultiplyBase<Over>)
CUZK_KERNEL(shift_points, ShiftPoints<Over>)
CUZK_KERNEL(sum_runs, SumRuns<Over>)
CUZK_KERNEL(normalize, Normalize<Over>)

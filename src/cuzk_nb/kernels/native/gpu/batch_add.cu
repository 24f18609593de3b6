// MSM, step 2: batch addition, at one mixed addition for each entry of the sorted list.
//
// The run in which a bucket starts adds to the bucket itself, on top of what earlier slices of the
// bases left there. A run that starts inside a bucket leaves that part in `heads`, for MergeHeads.
#include "gpu/entries.cuh"
#include "gpu/kernel.cuh"

struct BatchAdd {
  Runs runs;
  const AffineOf<Over>* points;
  XyzzOf<Over>*buckets, *heads;

  CUZK_FN void operator()(u64 run) const {
    const u32 length = runs.length(), first = u32(run) * length;
    const u32 end = lesser(first + length, *runs.total);
    if (first >= end) return;

    u32 bucket = runs.entries[first].bucket;
    const bool continues = runs.starts[bucket] < first;
    XyzzOf<Over>* home = continues ? heads + run : buckets + bucket;
    XyzzOf<Over> sum = continues ? XyzzOf<Over>::infinity() : *home;
    CUZK_ROLLED
    for (u32 i = first; i < end; ++i) {
      const Entry entry = runs.entries[i];
      const AffineOf<Over> point = points[entry.signed_point / 2];
      if (entry.bucket != bucket) {
        *home = sum;
        bucket = entry.bucket;
        home = buckets + bucket;
        sum = *home;
      }
      sum += point.negated_if(entry.signed_point & 1);
    }
    *home = sum;
  }
};

CUZK_KERNEL(batch_add, BatchAdd)

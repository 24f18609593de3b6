"""Changes recorded costs: makes stages faster, and moves witnesses to another kind of memory."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from cuzk_nb.timeline.intervals import Intervals
from cuzk_nb.timeline.spans import Span
from cuzk_nb.timeline.what_if.costs import Cost, Costs, upload_cost
from cuzk_nb.timeline.what_if.partitions import BARRIER

ALL_KERNELS = "kernels"
"""In `faster`, this name stands for every kernel."""

PINNED_BYTES_PER_S, PAGEABLE_BYTES_PER_S = 42e9, 6.2e9
"""The rates of uploads of 506 MiB, measured on an H100. A recording shows only one of the two."""


def made_faster(costs: Costs, faster: Mapping[str, float]) -> Costs:
    def quicker(some: list[Cost]) -> list[Cost]:
        return [
            replace(cost, seconds=cost.seconds / faster[cost.span.name])
            if cost.span.name in faster
            else cost
            for cost in some
        ]

    device, device_spans = _quicker_on_device(costs.device, costs.device_spans, faster)
    return costs._replace(
        synthesis=quicker(costs.synthesis),
        uploads=quicker(costs.uploads),
        device=device,
        device_spans=device_spans,
        beside_kernels=quicker(costs.beside_kernels),
        after_kernels=quicker(costs.after_kernels),
        blinding=quicker(costs.blinding),
        verifying=quicker(costs.verifying),
    )


def _quicker_on_device(
    device: Cost, spans: list[Span], faster: Mapping[str, float]
) -> tuple[Cost, list[Span]]:
    """Shortens each moment of the device's work by the least factor among the spans open in it."""
    by_factor: dict[float, list[Span]] = {}
    for span in spans:
        factor = faster.get("prep" if span.name == BARRIER else span.name, 1)
        if span.kind == "kernel" and span.name != ALL_KERNELS:
            factor *= faster.get(ALL_KERNELS, 1)
        if span.kind != "wait" or span.name == BARRIER:  # Other waits only follow the kernels.
            by_factor.setdefault(factor, []).append(span)
    whole = device.span
    if by_factor.keys() == {1} or not whole.seconds:
        return device, spans
    times = np.array([(span.start, span.end) for span in [whole, *spans]])
    cuts = np.unique(times.clip(whole.start, whole.end))
    factors = np.ones(len(cuts) - 1)
    for factor in sorted(by_factor, reverse=True):
        factors[Intervals.of(by_factor[factor]).count_at(cuts[:-1]) > 0] = factor
    new_cuts = whole.start + np.append(0, np.cumsum(np.diff(cuts) / factors))
    new_times = np.interp(times, cuts, new_cuts).tolist()
    new_whole, *moved = (
        span._replace(start=start, end=end)
        for span, (start, end) in zip([whole, *spans], new_times, strict=True)
    )
    seconds = device.seconds * new_whole.seconds / whole.seconds
    return replace(device, span=new_whole, seconds=seconds), moved


def with_pinning(costs: Costs, pinned: bool) -> Costs:
    """Returns the costs with the witness in the other kind of memory. Pinning never slows it."""
    uploads = []
    for before in costs.uploads:
        nbytes, after = before.span.nbytes or 0, upload_cost(before.span._replace(pinned=pinned))
        if pinned:
            after.seconds = min(before.seconds, max(0, nbytes) / PINNED_BYTES_PER_S)
        else:
            after.seconds = max(before.seconds, nbytes / PAGEABLE_BYTES_PER_S)
        uploads.append(after)
    synthesis = [cost for cost in costs.synthesis if cost.span.name != "pin"]
    return costs._replace(synthesis=synthesis, uploads=uploads)

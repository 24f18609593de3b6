"""What each recorded partition costs, apart from all waiting and all company."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cuzk_nb.timeline.spans import Record, Span
from cuzk_nb.timeline.what_if.contention import Use, seconds_alone, synthesis_share
from cuzk_nb.timeline.what_if.partitions import Partition, covered, spans_of

HOST = "host"
"""The name of the pool that stands for the host's CPUs. A device's pools have other names."""

_BESIDE_KERNELS = ("prep", "g2")


@dataclass(slots=True)
class Cost:
    span: Span
    """The span that it was recorded as."""
    pool: str
    """The hardware that it uses: `HOST`, or its device's "link" or "kernels"."""
    share: float
    """How much of that hardware it asks for."""
    seconds: float = 0
    """How long it takes with that hardware to itself."""


class Costs(NamedTuple):
    """One partition's costs, in the order in which it meets them."""

    synthesis: list[Cost]
    opening: float
    """The seconds that its window spent before the kernels on nothing that has a span."""
    plans: list[Cost]
    uploads: list[Cost]
    device: Cost
    """Everything from its first kernel to its download, which is replayed as one piece."""
    device_spans: list[Span]
    company: int
    """How many partitions shared those kernels."""
    beside_kernels: list[Cost]
    """The stages that the host starts together with the kernels."""
    after_kernels: list[Cost]
    """In a log, the rest of the window."""
    blinding: list[Cost]
    closing: float
    """The seconds from the last span in its window to the window's end."""
    verifying: list[Cost]

    def each(self) -> list[Cost]:
        before = self.synthesis + self.plans + self.uploads
        after = self.beside_kernels + self.after_kernels + self.blinding + self.verifying
        return [*before, self.device, *after]


def cores_of(record: Record) -> int | None:
    """The number of cores, which is known only if they were the device."""
    named = re.match(r"CPU, ([1-9]\d{0,4}) core", record.devices[0]) if record.on_cpu else None
    return int(named[1]) if named else None


def costs_of(
    record: Record, partitions: Sequence[Partition], threads: int | None
) -> tuple[list[Costs], float]:
    """Returns each partition's costs, and the share of the host that a synthesis asks for."""
    one_core = 1 / cores if (cores := cores_of(record)) else 0
    costs = [_recorded_costs(record, partition, one_core) for partition in partitions]
    if cores and threads:  # The CPU backend's kernels take no more cores than they have threads.
        for each in costs:
            each.device.share *= min(1, threads / cores)
    everything = [cost for each in costs for cost in each.each()]
    syntheses = [cost for cost in everything if cost.span.name == "synthesize"]
    others = [(x.span, x.share) for x in everything if x.pool == HOST and x.share]
    share = synthesis_share([cost.span for cost in syntheses], others, record.samples, one_core)
    for cost in syntheses:
        cost.share = share

    pools: dict[tuple[str, int], list[Cost]] = defaultdict(list)
    for cost in everything:
        pools[cost.pool, 0 if cost.pool == HOST else cost.span.device].append(cost)
    for users in pools.values():
        uses: list[Use] = [(cost.span, cost.share) for cost in users]
        for cost, seconds in zip(users, seconds_alone(uses), strict=True):
            cost.seconds = seconds
    for each in costs:  # The partitions of one window had each asked for a part of its share.
        each.device.share *= each.company
    return costs, share


def upload_cost(span: Span) -> Cost:
    """A copy from pinned memory needs only the link. Any other is made by one of the CPUs."""
    return Cost(span, "link", 1) if span.pinned else Cost(span, HOST, 0)


def _recorded_costs(record: Record, partition: Partition, one_core: float) -> Costs:
    """Sorts a partition's spans into costs, whose seconds are still to be worked out."""

    def on_host(spans: list[Span], share: float) -> list[Cost]:
        return [Cost(span, HOST, share) for span in spans]

    window, company = partition.window, partition.company
    device = _device_cost(record, company)
    before_kernels = [x for kind in ("wait", "copy", "load") for x in spans_of(company, kind)]
    opening = device.span.start - window.start
    opening -= covered(before_kernels, window.start, device.span.start)
    later = spans_of(company, "host") + spans_of(company, "finalize", "blind")
    last_end = max([device.span.end, *(span.end for span in later if span.start < window.end)])
    synthesis = [Cost(x, HOST, float(x.name == "evaluate")) for x in partition.of("synthesis")]
    host_spans = partition.of("host")
    return Costs(
        synthesis=synthesis + on_host(partition.of("load", "pin"), 0),
        opening=max(0, opening),
        plans=on_host(partition.of("load", "plan"), 0),
        uploads=list(map(upload_cost, partition.uploads)),
        device=device,
        device_spans=partition.device_spans,
        company=len(company),
        beside_kernels=on_host([x for x in host_spans if x.name in _BESIDE_KERNELS], 1),
        after_kernels=on_host([x for x in host_spans if x.name not in _BESIDE_KERNELS], 0),
        blinding=on_host(partition.of("finalize", "blind"), one_core),
        closing=max(0, window.end - last_end),
        verifying=on_host(partition.of("finalize", "verify"), one_core),
    )


def _device_cost(record: Record, company: Sequence[Partition]) -> Cost:
    spans = [span for partition in company for span in partition.device_spans]
    # The host may already wait for `prep` while the witness is still being uploaded.
    uploaded = [span.end for span in spans_of(company, "copy", "upload")]
    start = max([min(span.start for span in spans), *uploaded])
    end = max(start, *(span.end for span in spans))
    whole = company[0].window._replace(name="kernels", kind="kernel", start=start, end=end)
    in_use = max(
        covered([span for span in spans if span.kind == kind], start, end)
        for kind in ("kernel", "copy")
    )
    share = in_use / whole.seconds if whole.seconds else 0
    return Cost(whole, HOST if record.on_cpu else "kernels", share / len(company))


def seconds_by_company(costs: Sequence[Costs], seats: int) -> list[float]:
    """For each number of partitions up to `seats`, the usual seconds of a window's kernels."""
    seen: dict[int, list[float]] = defaultdict(list)
    for each in costs:
        seen[each.company].append(each.device.seconds)
    sizes = sorted(seen)
    usual = [max(1e-9, float(np.median(seen[size]))) for size in sizes]
    seconds: list[float] = np.interp(np.arange(seats + 1), sizes, usual).tolist()
    return seconds

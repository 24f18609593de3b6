"""Quantities as text."""

from collections import Counter
from collections.abc import Sequence


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def size_text(nbytes: float) -> str:
    for power, unit in ((30, "GiB"), (20, "MiB"), (10, "KiB")):
        if nbytes >= 1 << power:
            return f"{nbytes / (1 << power):,.2f} {unit}"
    return f"{nbytes:.0f} bytes"


def duration(seconds: float) -> str:
    return f"{seconds:,.1f} s" if seconds >= 1 else f"{1e3 * seconds:,.{int(seconds < 0.01)}f} ms"


def percent(share: float | None) -> str:
    return "unknown" if share is None else f"{share:.1%}"


def hardware_text(devices: Sequence[str], of_workers: bool) -> str:
    if not of_workers:
        return ", ".join(devices)
    kinds = Counter(devices).items()
    return "; ".join(f"{counted(count, 'worker')} with {device}" for device, count in kinds)

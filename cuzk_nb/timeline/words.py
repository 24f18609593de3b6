"""Quantities as text."""

import re
from collections import Counter
from collections.abc import Sequence

NO_MATHS = "tex2jax_ignore mathjax_ignore"
"""CSS classes that keep MathJax from reading dollar signs in names as formulas."""


def flags_unbroken(html: str) -> str:
    """Keeps a page from breaking a flag such as `--gpu-workers` at one of its hyphens."""
    return re.sub(r"--[a-z][a-z-]*", r'<span style="white-space:nowrap">\g<0></span>', html)


def counted(count: int, noun: str) -> str:
    """A count with its noun, as in "1 span" or "1,200 spans"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def size_text(nbytes: float) -> str:
    """A size in binary units, as in "96 bytes" or "1.50 GiB"."""
    from humanfriendly import format_size  # Importing it would slow every command's start.

    return str(format_size(round(nbytes), keep_width=True, binary=True))


def duration(seconds: float) -> str:
    """A time as in "2.5 s", "25 ms" or "2.5 ms"."""
    if seconds >= 1:
        return f"{seconds:,.1f} s"
    decimals = 1 if seconds < 0.01 else 0
    return f"{1e3 * seconds:,.{decimals}f} ms"


def percent(share: float | None) -> str:
    return "unknown" if share is None else f"{share:.1%}"


def hardware_text(devices: Sequence[str], of_workers: bool) -> str:
    """Lists the devices. Those of Dask workers are counted by model, since there may be many."""
    if not of_workers:
        return ", ".join(devices)
    kinds = Counter(devices).items()
    return "; ".join(f"{counted(count, 'worker')} with {device}" for device, count in kinds)

"""The knobs, defined once. `%%prove`'s flags and `%config` defaults are made from these fields."""

import functools
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, fields
from typing import Any

from cuzk_nb.errors import InputError, naming

HOST_STAGES = ("evaluate", "prep", "g2")

_CUZK = {"residency": "streamed", "host_stages": HOST_STAGES, "finalizer": "inline"}
_PHASE_8 = _CUZK | {"prestage": "off", "msm_sync": "per-batch"}
_PHASE_9 = _CUZK | {"prestage": "pinned"}

_FAST: dict[str, Any] = {
    "gpu_workers": 2,
    "prestage": "async",
    "lock": "narrow",
    "residency": "auto",
    "tables": "auto",
    "msm_sync": "deferred",
    "host_stages": (),
    "finalizer": "background",
    "queue_depth": 2,
}

PRESETS: dict[str, dict[str, Any]] = {
    "fast": _FAST,
    "phase7": _FAST | _PHASE_8 | {"gpu_workers": 1, "lock": "coarse"},
    "phase8": _FAST | _PHASE_8,
    "phase9": _FAST | _PHASE_9,
    "phase10": _FAST | _PHASE_9 | {"gpu_workers": 3, "lock": "two-lock"},
    "phase12": _FAST | _PHASE_9 | {"finalizer": "background"},
}

MOST_COUNT = 1024


def _count(value: Any) -> int:
    text = str(value)
    if not (text.isascii() and text.isdigit() and len(text) < 9 and 1 <= int(text) <= MOST_COUNT):
        raise InputError(f"expected a whole number from 1 to {MOST_COUNT}, got {value!r}")
    return int(text)


def size_in_bytes(value: Any) -> int:
    """Bytes, from a number or from text. "2GB" is decimal, while "2GiB" and "2G" are binary."""
    from humanfriendly import InvalidSize, parse_size  # Importing it would slow every start.

    text = str(value)
    with suppress(InvalidSize, ValueError, OverflowError):
        if nbytes := int(parse_size(text, binary="b" not in text.lower())):
            return nbytes
    raise InputError(f'expected a size such as "14GiB", or bytes, got {value!r}')


def _stages(value: Any) -> tuple[str, ...]:
    if isinstance(value, str):
        value = {"all": HOST_STAGES, "none": ()}.get(value, value.replace(",", " ").split())
    names = list(value) if isinstance(value, Iterable) else [value]
    if any(name not in HOST_STAGES for name in names):
        raise InputError(f"expected any of {', '.join(HOST_STAGES)}, or all or none, got {names}")
    return tuple(stage for stage in HOST_STAGES if stage in names)


@dataclass(frozen=True)
class Knob:
    help: str
    parse: Callable[[Any], Any]
    choices: tuple[str, ...] = ()
    gpu_only: bool = False


def _knob(help: str, kind: Callable[[Any], Any] | Iterable[str], *, gpu_only: bool = False) -> Any:
    if callable(kind):
        return field(default=None, metadata={"knob": Knob(help, kind, (), gpu_only)})
    choices = tuple(kind)

    def choose(value: Any) -> Any:
        if value not in choices:
            raise InputError(f"expected one of {', '.join(choices)}, got {value!r}")
        return value

    return field(default=None, metadata={"knob": Knob(help, choose, choices, gpu_only)})


@dataclass(frozen=True, kw_only=True, repr=False)
class Tuning:
    """How a run is carried out. A knob that is left out takes its value from `preset`.

    Knobs that stay None are worked out from the machine. `docs/pipeline.md` explains them all.
    """

    preset: str = _knob("fast, or one of cuzk's phases; other knobs override it", PRESETS)
    concurrency: int | None = _knob("partitions being synthesised at once", _count)
    gpu_workers: int = _knob("workers feeding each device", _count)
    threads: int | None = _knob("CPU threads for host stages and the CPU backend", _count)
    prestage: str = _knob(
        "the upload: pageable or pinned under the lock, or async before it",
        ("off", "pinned", "async"),
        gpu_only=True,
    )
    lock: str = _knob(
        "what a worker locks: the whole proof, device work, memory and compute apart, or nothing",
        ("coarse", "narrow", "two-lock", "none"),
    )
    residency: str = _knob(
        "whether the key stays on the GPU", ("auto", "streamed", "resident"), gpu_only=True
    )
    tables: str = _knob(
        "whether a resident key gets precomputed tables; auto waits until they pay",
        ("auto", "always", "never"),
        gpu_only=True,
    )
    msm_sync: str = _knob(
        "whether the host waits after each batch of a streamed key",
        ("per-batch", "deferred"),
        gpu_only=True,
    )
    host_stages: tuple[str, ...] = _knob(
        "stages to run on the CPU: any of evaluate,prep,g2; all; none", _stages, gpu_only=True
    )
    finalizer: str = _knob(
        "who waits for the host's G2 and blinds: the worker, or other threads",
        ("inline", "background"),
    )
    queue_depth: int = _knob("synthesised partitions that may wait for a worker", _count)
    host_memory: int | None = _knob(
        "budget for the witnesses in flight, as in 32GiB", size_in_bytes
    )
    device_memory: int | None = _knob(
        "budget on each GPU, as in 14GiB", size_in_bytes, gpu_only=True
    )

    def __post_init__(self) -> None:
        for name, knob in KNOBS.items():
            if (value := getattr(self, name)) is None:
                value = "fast" if name == "preset" else PRESETS[self.preset].get(name)
            with naming(name):
                object.__setattr__(self, name, None if value is None else knob.parse(value))

    def changes(self, base: "Tuning | None" = None) -> dict[str, Any]:
        """Returns the knobs that differ from `base`, by default from the preset."""
        base = base or Tuning(preset=self.preset)
        return {x: getattr(self, x) for x in KNOBS if getattr(self, x) != getattr(base, x)}

    def flags(self) -> str:
        """Returns the same settings as flags of `%%prove`."""
        return flags_text(self, ["preset", *self.changes()])

    def __repr__(self) -> str:
        given = {"preset": self.preset} | self.changes()
        return f"Tuning({', '.join(f'{name}={value!r}' for name, value in given.items())})"


KNOBS: dict[str, Knob] = {entry.name: entry.metadata["knob"] for entry in fields(Tuning)}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def plain_values(tuning: Tuning, names: Iterable[str] = KNOBS) -> dict[str, str | int]:
    """Returns the knobs that are set, as text and numbers from which `Tuning` can be made again."""
    values = {name: getattr(tuning, name) for name in names}
    if "host_stages" in values:
        values["host_stages"] = ",".join(tuning.host_stages) or "none"
    return {name: value for name, value in values.items() if value is not None}


AUTO = "auto"
"""As the value of its flag, this unsets a knob that a run can work out for itself."""


def flags_text(tuning: Tuning, names: Iterable[str]) -> str:
    """Returns the named knobs as flags, each once. A knob that is not set gets `AUTO`."""
    values = plain_values(tuning)
    return " ".join(f"{flag(name)} {values.get(name, AUTO)}" for name in dict.fromkeys(names))


def from_flags(values: dict[str, Any]) -> Tuning:
    """Builds a tuning from the flags' values. `AUTO` unsets a knob that the presets leave unset."""
    always_set = plain_values(Tuning())
    return Tuning(**{k: v for k, v in values.items() if v != AUTO or k in always_set})


@functools.lru_cache
def on_cpu(tuning: Tuning) -> tuple[Tuning, tuple[str, ...]]:
    """Returns `tuning` as the CPU backend carries it out, and its knobs that had no effect."""
    ignored = tuple(name for name in tuning.changes(Tuning()) if KNOBS[name].gpu_only)
    kept = {name: getattr(tuning, name) for name in KNOBS if name not in ("preset", *ignored)}
    return Tuning(**kept), ignored

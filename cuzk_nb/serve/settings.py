"""The daemon's settings, from cuzk's TOML file and from the flags, which win over it."""

import argparse
import logging
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import msgspec

from cuzk_nb.errors import InputError, naming
from cuzk_nb.files import unreadable
from cuzk_nb.machine import available_memory, usable_cpus
from cuzk_nb.scheduling.tuning import KNOBS, Tuning, from_flags, size_in_bytes
from cuzk_nb.serve.addresses import Address, Tls, address_of

_DEFAULT_FILE = Path("/data/zk/cuzk.toml")
_USUAL_MARGIN = 5 << 30

_Count = Annotated[int, msgspec.Meta(ge=0)]

_ENTRIES: dict[str, tuple[Any, Any]] = {
    "daemon.listen": (str, "unix:///run/curio/cuzk.sock"),
    "daemon.status_listen": (str, ""),
    "srs.param_cache": (str, "/data/zk/params"),
    "memory.total_budget": (str, "auto"),
    "memory.safety_margin": (str, ""),
    "gpus.devices": (list[_Count], []),
    "gpus.gpu_threads": (_Count, 0),
    "gpus.gpu_workers_per_device": (_Count, 0),
    "pipeline.max_parallel_synthesis": (_Count, 0),
    "pipeline.max_gpu_queue_depth": (_Count, 0),
    "logging.level": (str, "info"),
}
"""The type and the default of each of cuzk's settings that has an effect here."""

KNOBS_IN_FILE = {
    "threads": "gpus.gpu_threads",
    "gpu_workers": "gpus.gpu_workers_per_device",
    "concurrency": "pipeline.max_parallel_synthesis",
    "queue_depth": "pipeline.max_gpu_queue_depth",
}
"""The setting for each knob. A value of 0 leaves the knob to the preset."""

_LEVELS = {
    "trace": logging.DEBUG,
    "debug": logging.DEBUG,
    "info": logging.INFO,
    "warn": logging.WARNING,
    "error": logging.ERROR,
    "off": logging.CRITICAL,
}


@dataclass(frozen=True)
class Settings:
    addresses: list[Address]
    status_address: Address | None
    tls: Tls | None
    params: Path
    check_digest: bool
    backend: str
    gpus: list[int]
    """The GPUs' numbers, or none for all."""
    cluster: str | None
    tuning: Tuning
    memory_budget: int
    """The bytes for keys and witnesses on the host."""
    most_waiting_bytes: int
    log_level: int
    ignored: list[str]
    """The file's settings that have no effect here."""


def settings_from(options: argparse.Namespace) -> Settings:
    path = Path(options.config or _DEFAULT_FILE)
    with naming(path):
        found = dict(_flattened(_read(path))) if options.config or path.exists() else {}
        values = {
            name: _checked(name, found.get(name, usual)) for name, (_, usual) in _ENTRIES.items()
        }
        used = set(_ENTRIES)
        if values["memory.total_budget"].lower() == "auto":
            budget = _available_less(values["memory.safety_margin"])
        else:
            used.remove("memory.safety_margin")
            with naming("memory.total_budget"):
                budget = size_in_bytes(values["memory.total_budget"])
    knobs: dict[str, Any] = {knob: values[name] or None for knob, name in KNOBS_IN_FILE.items()}
    if knobs["threads"]:  # cuzk's example asks for 32, whatever the machine has.
        knobs["threads"] = min(knobs["threads"], usable_cpus())
    knobs |= {name: value for name in KNOBS if (value := getattr(options, name)) is not None}
    with naming("--max-waiting"):
        most_waiting_bytes = size_in_bytes(options.max_waiting)
    status = options.status_listen or values["daemon.status_listen"]
    if options.cluster or options.backend == "cpu":
        used.remove("gpus.devices")
    return Settings(
        addresses=[address_of(text) for text in options.listen or [values["daemon.listen"]]],
        status_address=address_of(status) if status else None,
        tls=Tls.read(options.tls_cert, options.tls_key, options.tls_ca),
        params=Path(options.params or values["srs.param_cache"]),
        check_digest=options.check_digest,
        backend=options.backend,
        gpus=list(dict.fromkeys(values["gpus.devices"])) if "gpus.devices" in used else [],
        cluster=options.cluster,
        tuning=from_flags(knobs),
        memory_budget=budget,
        most_waiting_bytes=most_waiting_bytes,
        log_level=_level(options.log_level or values["logging.level"]),
        ignored=[name for name in found if name not in used],
    )


def _read(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise unreadable(error) from None
    except ValueError as error:
        raise InputError(f"expected TOML in UTF-8: {error}") from None


def _flattened(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in table.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _checked(name: str, value: Any) -> Any:
    try:
        return msgspec.convert(value, _ENTRIES[name][0])
    except msgspec.ValidationError as error:
        raise InputError(f"{name}: {error}") from None


def _available_less(margin: str) -> int:
    available = available_memory()
    if not margin:
        return available - min(_USUAL_MARGIN, available // 5)
    with naming("memory.safety_margin"):
        is_zero = not margin.lower().strip("0 bikmgt")
        if (budget := available - (0 if is_zero else size_in_bytes(margin))) <= 0:
            raise InputError(f"{margin} leaves none of the available memory")
    return budget


def _level(text: str) -> int:
    """cuzk also takes levels for its own modules, as in "h2=warn,debug". Those are passed over."""
    *_, name = ["info", *(part for part in text.lower().split(",") if "=" not in part)]
    if name.strip() not in _LEVELS:
        raise InputError(f"log level: expected one of {', '.join(_LEVELS)}, got {text!r}")
    return _LEVELS[name.strip()]

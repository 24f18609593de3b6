"""Jobs, and the partitions that they split into."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from cuzk_nb.circuits.inputs import as_integer
from cuzk_nb.circuits.statement import Statement, Workload
from cuzk_nb.errors import CuzkError, InputError
from cuzk_nb.formats.sources import Contents
from cuzk_nb.groth16.keys import Proof
from cuzk_nb.storage import is_json_text


@dataclass(frozen=True)
class Job:
    """Something to prove, with a name or a priority. A list makes a job of several partitions.

    Partitions of a higher priority go first, and among equal priorities the older ones.
    """

    what: Any = field(repr=False)
    name: str | None = field(default=None, kw_only=True)
    priority: int = field(default=0, kw_only=True)

    def __post_init__(self) -> None:
        if not isinstance(self.priority, int):
            raise InputError(f"priority: expected an integer, got {self.priority!r}")


@dataclass(eq=False)
class JobResult:
    name: str
    partitions: int
    error: CuzkError | None = None
    finished: dict[int, Proof] = field(default_factory=dict, repr=False)
    is_named: bool = field(default=False, repr=False)

    @property
    def proofs(self) -> list[Proof]:
        """The proofs that finished, in the order of their partitions. A failed job has none."""
        return [] if self.error else [self.finished[i] for i in sorted(self.finished)]


@dataclass(frozen=True, eq=False)
class Partition:
    """What one proof is made from."""

    job: str
    index: int
    priority: int
    source: Any = field(repr=False)
    """A statement, or anything that `as_statement` takes."""


Jobs = dict[JobResult, list[Partition]]


def split(given: Any) -> Jobs:
    """Returns an empty result and the partitions for each job, in the order of submission."""
    jobs, seen = {}, Counter[str]()
    for number, item in enumerate(as_list_of_work(given), 1):
        job = item if isinstance(item, Job) else Job(item)
        items = as_list_of_work(job.what)
        drawn = (x.draw() if isinstance(x, Workload) else [x] for x in items)
        sources = [source for some in drawn for source in some]
        if not sources:
            raise InputError(f"there is nothing to prove in job {job.name or number}")
        label = _label(items[0]) or _label(sources[0])
        name = f"job {number}{label}" if job.name is None else str(job.name)
        seen[name] += 1
        if seen[name] > 1:
            name += f" #{seen[name]}"
        result = JobResult(name, len(sources), is_named=job.name is not None)
        jobs[result] = [Partition(name, i, job.priority, x) for i, x in enumerate(sources)]
    if not jobs:
        raise InputError("there is nothing to prove: the list is empty")
    return jobs


def _label(source: Any) -> str:
    name = source.name if isinstance(source, Statement | Workload) else source
    is_a_name = isinstance(name, str | os.PathLike) and name != "" and not is_json_text(name)
    return f" ({Path(name).name})" if is_a_name else ""


def as_list_of_work(given: Any) -> list[Any]:
    """Returns a collection as a list. One witness, though a list itself, gives a list of one."""
    if isinstance(given, np.ndarray):
        return list(given) if given.ndim == 3 else [given]
    if isinstance(given, str | Contents | Mapping) or not isinstance(given, Iterable):
        return [given]
    items = given if isinstance(given, Sequence) else list(given)
    starts_with_a_value = items and (
        as_integer(items[0]) is not None or isinstance(items[0], float)
    )
    return [items] if starts_with_a_value else list(items)

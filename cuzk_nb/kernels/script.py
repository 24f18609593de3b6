"""A script: locks, copies, kernels and waits that one native call performs, and times.

A Python thread can wait 5 ms for the GIL at every step, which would starve the device. A script
needs the GIL only before and after. This base class does each step at once on the host.
"""

import ctypes
import functools
import math
import time
from array import array
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from cuzk_nb.kernels import library
from cuzk_nb.kernels.steps import Buffer, Copy, Launch
from cuzk_nb.timeline.spans import Kind, Span, timing


class Mark:
    """A moment in a script. After the run, `time` is on the clock of `time.perf_counter`."""

    time: float
    """In a script that was stopped, it is infinite for a moment that never came."""
    name = ""
    """The name of the step that ends here."""


def names_of(marks: Sequence[Mark]) -> tuple[str, ...]:
    """Returns the steps that these marks end, for a span's `waited_for`."""
    return tuple({mark.name: None for mark in marks}) if marks else ()


class Stamp(Mark):
    def __init__(self) -> None:
        self.raw = ctypes.c_double()
        self.launch = Launch("stamp", None, 1, ctypes.addressof(self.raw))


@functools.cache
def _clock_offset() -> float:
    """From the library's clock to `time.perf_counter`'s. On Linux they are the same clock."""
    raw, estimates = ctypes.c_double(), []
    for _ in range(5):
        before = time.perf_counter()
        library.run([Launch("stamp", None, 1, ctypes.addressof(raw))], cancellable=False)
        if before <= raw.value <= time.perf_counter():
            return 0.0
        estimates.append(before - raw.value)
    return max(estimates)


class Gate:
    """A native lock that admits `room` holders at once: the highest priority first, and equal ones
    in order of arrival. With no room, it is a signal that `open` gives to one waiter."""

    def __init__(self, name: str, room: int = 1) -> None:
        self.name = name
        self.state = _words(room, 0)

    def entry(self, inside: Buffer, priority: int) -> Launch:
        """Returns the launch that waits for a turn, and then sets the flag `inside`."""
        unsigned = min(max(priority + 2**63, 0), 2**64 - 1)
        return Launch("enter", None, 1, self.state, inside, unsigned)

    def enter(self, priority: int = 0) -> None:
        inside = ctypes.c_uint64()
        library.run_with_gil(Launch("enter_if_free", None, 1, self.state, ctypes.addressof(inside)))
        if not inside.value:
            library.run([self.entry(_words(0), priority)])

    def open(self) -> None:
        library.run_with_gil(Launch("leave", None, 1, self.state, _words(1)))

    @contextmanager
    def held(self, spans: list[Span], priority: int = 0) -> Iterator[None]:
        """Holds the lock over Python code, and adds the wait and the hold to `spans`."""
        with timing(spans, self.name, "wait"):
            self.enter(priority)
        try:
            with timing(spans, self.name, "hold"):
                yield
        finally:
            self.open()


def _words(*values: int) -> Buffer:
    words = array("Q", values)
    return Buffer(words.buffer_info()[0], words.itemsize * len(words), words)


class Script:
    """Steps are added by its methods, and nothing happens until `run` performs them all."""

    def __init__(self, threads: int | None = None, *, timed: bool = True) -> None:
        self._threads, self._timed = threads, timed
        self._launches: list[Launch] = []
        self._stamps: list[Stamp] = []
        self._spans: list[tuple[str, Kind, Mark, Mark, dict[str, Any]]] = []
        self._releases: list[Launch] = []
        self._status = ctypes.c_uint64()
        self._began = math.inf

    def kernels(
        self, name: str, compiled: Any, *, after: Sequence[Mark] = (), stream: int = 0
    ) -> Mark:
        """Runs what `Backend.compile` gave, after the marked steps and its stream's kernels.

        Kernels in different streams may run side by side.
        """
        return self._timing(name, "kernel", compiled, waited_for=names_of(after))

    def copy(self, name: str, copy: Copy, *, after: Sequence[Mark] = ()) -> Mark:
        """Copies after earlier copies and the marked steps, and beside any kernels."""
        facts = {"nbytes": copy.source.nbytes, "waited_for": names_of(after)}
        return self._timing(name, "copy", [copy_launch(copy)], **facts)

    def sync(self, name: str | None = None) -> None:
        """Waits for all kernels and copies so far. With a name, the wait is recorded."""
        if name:
            self._timing(name, "wait", [])

    def on_host(self, name: str, launches: Sequence[Launch]) -> None:
        self._timing(name, "host", launches)

    def wait_for(self, gate: Gate) -> None:
        self._timing(gate.name, "wait", [gate.entry(_words(0), 0)])

    @contextmanager
    def holding(self, gate: Gate | None, priority: int = 0) -> Iterator[None]:
        """The steps in the block run, and finish, under the lock."""
        if gate is None:
            yield
            self.sync()
            return
        inside = _words(0)
        start = self._timing(gate.name, "wait", [gate.entry(inside, priority)])
        yield
        self.sync()
        self._span(gate.name, "hold", start, self._stamp())
        self._releases.append(Launch("leave", None, 1, gate.state, inside))
        self._launches.append(self._releases[-1])

    def run(self) -> list[Span]:
        """However it ends, the device is done with the script and no lock stays held."""
        self._began = time.perf_counter()
        try:
            library.run(self._launches, self._threads)
        except BaseException:
            try:
                self._recover(self._status.value)
            finally:
                library.run(self._releases, cancellable=False)
            raise
        if not self._timed:
            return []
        offset = _clock_offset()
        for stamp in self._stamps:
            stamp.time = stamp.raw.value + offset
        self._read_device_clock()
        return [Span(n, kind, a.time, b.time, **facts) for n, kind, a, b, facts in self._spans]

    def spans_until_stopped(self) -> list[Span]:
        """Follows a `run` that raised `Stopped`. A step that was under way ends now."""
        if not self._timed:
            return []
        offset, now = _clock_offset(), time.perf_counter()
        for stamp in self._stamps:  # One that was not reached may hold an earlier script's time.
            moment = stamp.raw.value + offset
            stamp.time = moment if moment >= self._began else math.inf
        self._read_device_clock_until_stopped()
        spans = []
        for name, kind, start, end, facts in self._spans:
            if start.time < math.inf:
                ended = end.time if end.time < math.inf else max(start.time, now)
                spans.append(Span(name, kind, start.time, ended, **facts))
        return spans

    def call(self, function: int, *arguments: Buffer | int) -> None:
        """Calls the C function at this address."""
        self._launches.append(call_launch(self._status, function, *arguments))

    def _recover(self, status: int) -> None:
        """After a run that ended early, with what the failed C function returned, or 0."""

    def _read_device_clock(self) -> None:
        """Gives the device's marks their times."""

    def _read_device_clock_until_stopped(self) -> None:
        """Does the same for a script that was stopped, once the stamps have their times."""

    def _stamp(self) -> Mark:
        if not self._timed:
            return Mark()
        self._stamps.append(stamp := self._new_stamp())
        self._launches.append(stamp.launch)
        return stamp

    def _new_stamp(self) -> Stamp:
        return Stamp()

    def _span(self, name: str, kind: Kind, start: Mark, end: Mark, **facts: Any) -> None:
        self._spans.append((name, kind, start, end, facts))
        end.name = name

    def _timing(self, name: str, kind: Kind, launches: Sequence[Launch], **facts: Any) -> Mark:
        start = self._stamp()
        self._launches += launches
        self._span(name, kind, start, end := self._stamp(), **facts)
        return end


def call_launch(status: ctypes.c_uint64, function: int, *arguments: Buffer | int) -> Launch:
    """Returns the launch that calls a C function, and leaves its result in `status`."""
    return Launch(f"call{len(arguments)}", None, 1, ctypes.addressof(status), function, *arguments)


def copy_launch(copy: Copy) -> Launch:
    return Launch("copy_bytes", None, copy.source.nbytes, copy.target, copy.source)

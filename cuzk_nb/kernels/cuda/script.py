"""Scripts on a GPU: the driver's calls on streams, timed by CUDA events."""

import ctypes
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any

import cupy
import numpy as np
from numpy.typing import NDArray

from cuzk_nb.kernels import library
from cuzk_nb.kernels.script import Mark, Script, Stamp, call_launch, names_of
from cuzk_nb.kernels.steps import Buffer, Copy, Launch
from cuzk_nb.timeline.spans import Span

_MOST_KEPT_CALLS = 1024
_AS_GRAPH_NODE = 1  # CU_EVENT_RECORD_EXTERNAL


@functools.cache
def _driver(function: str) -> int:
    """Returns the address of a function of the CUDA driver."""
    return ctypes.cast(ctypes.CDLL("libcuda.so.1")[function], ctypes.c_void_p).value or 0


def _call(status: ctypes.c_uint64, function: str, *arguments: Buffer | int) -> Launch:
    return call_launch(status, _driver(function), *arguments)


class GraphClock:
    """Two events that are the first and the last node of a graph, and so time its kernels alone.

    Events recorded around its launch would also count the time for which the driver kept the host
    waiting, as it does while another thread pins memory.
    """

    def __init__(self, stream: Any) -> None:
        self.events = cupy.cuda.Event(), cupy.cuda.Event()
        for event in self.events:  # An event that was never recorded could not be read.
            event.record(stream)
        self.elapsed_ms = np.zeros(2, np.float32)
        """The events' times, once a script has read them."""
        self.address = self.elapsed_ms.ctypes.data

    @contextmanager
    def timing(self, capturing_stream: Any) -> Iterator[None]:
        """Puts the events around all that the stream captures in the block."""
        self._add_node(self.events[0], capturing_stream)
        yield
        self._add_node(self.events[1], capturing_stream)

    @staticmethod
    def _add_node(event: Any, stream: Any) -> None:
        word = ctypes.c_uint64
        record = ctypes.CFUNCTYPE(ctypes.c_int, word, word, word)(_driver("cuEventRecordWithFlags"))
        if status := record(event.ptr, stream.ptr, _AS_GRAPH_NODE):
            raise cupy.cuda.driver.CUDADriverError(status)


class CudaLane:
    """Streams for kernels, a stream for copies, and all that the lane's scripts reuse."""

    def __init__(self, active: Callable[[], AbstractContextManager[None]]) -> None:
        """Inside `with active()`, the lane's device is the current one."""
        self.active = active
        with active():
            self.computing = [cupy.cuda.Stream(non_blocking=True)]
            self.transfer = cupy.cuda.Stream(non_blocking=True)
        self.status = ctypes.c_uint64()
        """What the driver returned from the latest call."""
        self.driver_call = functools.lru_cache(_MOST_KEPT_CALLS)(partial(_call, self.status))
        """Returns a launch for a function's name and its integer arguments. One proof makes nearly
        the same calls as the next, so their launches are kept."""
        self._events: list[Any] = []
        self._stamps: list[Stamp] = []
        self._readings: list[Launch] = []
        self._elapsed_ms = np.zeros(0, np.float32)

    def compute(self, index: int) -> Any:
        while index >= len(self.computing):
            with self.active():
                self.computing.append(cupy.cuda.Stream(non_blocking=True))
        return self.computing[index]

    def event(self, index: int) -> Any:
        if index == len(self._events):
            with self.active():
                self._events += (cupy.cuda.Event() for _ in range(32))
        return self._events[index]

    def stamp(self, index: int) -> Stamp:
        if index == len(self._stamps):
            self._stamps.append(Stamp())
        return self._stamps[index]

    def readings(self, count: int) -> tuple[list[Launch], NDArray[np.float32]]:
        """Returns launches that read the first events' times, and the array that they fill.

        The times are in milliseconds after the first event.
        """
        if len(self._readings) < count:
            self._elapsed_ms = np.zeros(len(self._events), np.float32)
            results, origin = Buffer.of(self._elapsed_ms), self._events[0].ptr
            self._readings = [
                _call(self.status, "cuEventElapsedTime", results.part(4 * i, 4), origin, event.ptr)
                for i, event in enumerate(self._events)
            ]
        return self._readings[:count], self._elapsed_ms[:count]

    def script(self, threads: int | None = None, *, timed: bool = True) -> Script:
        return _CudaScript(self, threads, timed)


class _Event(Mark):
    def __init__(self, event: Any, stream: Any) -> None:
        self.event, self.stream = event, stream
        self.next_stamp = 0
        """The index of the script's next stamp. If that was reached, the event was recorded."""


class _CudaScript(Script):
    def __init__(self, lane: CudaLane, threads: int | None, timed: bool) -> None:
        super().__init__(threads, timed=timed)
        self._lane, self._status = lane, lane.status
        self._events: list[_Event] = []
        self._unfinished: dict[int, _Event] = {}
        self._in_use: list[object] = []
        self._graphs: list[tuple[GraphClock, Mark, Mark]] = []
        self._sightings: list[tuple[_Event, Mark]] = []
        if timed:
            # The streams are idle, so this event ties the device's clock closely to the host's.
            self._record(lane.compute(0))
            self.sync()

    def kernels(
        self, name: str, compiled: Any, *, after: Sequence[Mark] = (), stream: int = 0
    ) -> Mark:
        self._in_use.append(compiled)
        compute = self._lane.compute(stream)
        self._wait(compute, after)
        call = self._lane.driver_call("cuGraphLaunch", compiled.graph.graphExec, compute.ptr)
        self._launches.append(call)
        start, end = Mark(), Mark()
        self._graphs.append((compiled.clock, start, end))
        self._span(name, "kernel", start, end, waited_for=names_of(after))
        done = self._record(compute)
        done.name = name
        return done

    def copy(self, name: str, copy: Copy, *, after: Sequence[Mark] = ()) -> Mark:
        self._in_use.append(copy)
        nbytes, stream = copy.source.nbytes, self._lane.transfer
        self._wait(stream, after)
        start = self._record(stream) if self._timed else Mark()
        self._stamp()  # If the script is stopped, this tells whether the copy had begun.
        if nbytes:
            arguments = (copy.target.address, copy.source.address, nbytes, stream.ptr)
            self._launches.append(self._lane.driver_call("cuMemcpyAsync", *arguments))
        facts = {"nbytes": nbytes, "pinned": not copy.is_pageable, "waited_for": names_of(after)}
        self._span(name, "copy", start, end := self._record(stream), **facts)
        return end

    def sync(self, name: str | None = None) -> None:
        start = self._stamp()
        for mark in self._unfinished.values():
            self._launches.append(self._lane.driver_call("cuEventSynchronize", mark.event.ptr))
            self._sightings.append((mark, self._stamp()))
        self._unfinished.clear()
        if name:
            self._span(name, "wait", start, self._stamp())

    def run(self) -> list[Span]:
        if self._timed:
            # The script reads the events' times. From Python, each read could wait for the GIL.
            self._launches += self._readings()
        self._status.value = 0  # An earlier script of this lane may have failed.
        with self._lane.active():
            return super().run()

    def _readings(self) -> list[Launch]:
        """Returns the launches that read the times of the script's events and its graphs'."""
        readings, self._elapsed_ms = self._lane.readings(len(self._events))
        read, origin = partial(self._lane.driver_call, "cuEventElapsedTime"), self._events[0].event
        for clock, _, _ in self._graphs:
            for index, event in enumerate(clock.events):
                readings.append(read(clock.address + 4 * index, origin.ptr, event.ptr))
        return readings

    def _wait(self, stream: Any, after: Sequence[Mark]) -> None:
        for mark in after:
            assert isinstance(mark, _Event)
            if mark.stream is not stream:
                wait = self._lane.driver_call("cuStreamWaitEvent", stream.ptr, mark.event.ptr, 0)
                self._launches.append(wait)

    def _record(self, stream: Any) -> _Event:
        mark = self._unfinished[stream.ptr] = _Event(self._lane.event(len(self._events)), stream)
        mark.next_stamp = len(self._stamps)
        self._events.append(mark)
        self._launches.append(self._lane.driver_call("cuEventRecord", mark.event.ptr, stream.ptr))
        return mark

    def _new_stamp(self) -> Stamp:
        return self._lane.stamp(len(self._stamps))

    def _recover(self, status: int) -> None:
        for stream in (*self._lane.computing, self._lane.transfer):
            stream.synchronize()
        if status:
            raise cupy.cuda.driver.CUDADriverError(status)

    def _read_device_clock(self) -> None:
        """Puts the events' times on the host's clock.

        The host sees an event only after it fires, so the smallest offset is the most accurate.
        """
        for mark, ms in zip(self._events, self._elapsed_ms.tolist(), strict=True):
            mark.time = ms / 1e3
        offset = min(stamp.time - mark.time for mark, stamp in self._sightings)
        for mark in self._events:
            mark.time += offset
        for clock, start, end in self._graphs:
            start_ms, end_ms = clock.elapsed_ms.tolist()
            if start_ms >= 0:  # Otherwise the script was stopped first, and these times are old.
                start.time, end.time = start_ms / 1e3 + offset, end_ms / 1e3 + offset

    def _read_device_clock_until_stopped(self) -> None:
        """Reads only the events that this script recorded. The device has finished with them."""
        reached = sum(stamp.time < math.inf for stamp in self._stamps)
        count = sum(mark.next_stamp < reached for mark in self._events)
        unrecorded, self._events = self._events[count:], self._events[:count]
        self._sightings = [pair for pair in self._sightings if pair[1].time < math.inf]
        for mark in self._events + unrecorded:
            mark.time = math.inf
        for _, start, end in self._graphs:
            start.time = end.time = math.inf
        if self._sightings:
            with self._lane.active():
                library.run(self._readings(), cancellable=False)
            self._read_device_clock()

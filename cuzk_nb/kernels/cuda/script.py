"""Scripts on a GPU: the driver's calls on two streams, timed by CUDA events."""

import ctypes
import functools
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import cupy
import numpy as np

from cuzk_nb.kernels.script import Mark, Script, Stamp, names_of
from cuzk_nb.kernels.steps import Buffer, Copy
from cuzk_nb.timeline.spans import Kind, Span


@functools.cache
def _driver(function: str) -> int:
    """Returns the address of a function of the CUDA driver."""
    return ctypes.cast(ctypes.CDLL("libcuda.so.1")[function], ctypes.c_void_p).value or 0


class CudaLane:
    """A stream for kernels, a stream for copies, and the events that the lane's scripts reuse."""

    def __init__(self, active: Callable[[], AbstractContextManager[None]]) -> None:
        """Inside `with active()`, the lane's device is the current one."""
        self.active = active
        with active():
            self.compute, self.transfer = (cupy.cuda.Stream(non_blocking=True) for _ in range(2))
        self._events: list[Any] = []

    def event(self, index: int) -> Any:
        if index == len(self._events):
            with self.active():
                self._events += (cupy.cuda.Event() for _ in range(32))
        return self._events[index]

    def script(self, threads: int | None = None, *, timed: bool = True) -> Script:
        return _CudaScript(self, threads, timed)


class _Event(Mark):
    def __init__(self, event: Any, stream: Any) -> None:
        self.event, self.stream = event, stream


class _CudaScript(Script):
    def __init__(self, lane: CudaLane, threads: int | None, timed: bool) -> None:
        super().__init__(threads, timed=timed)
        self._lane = lane
        self._events: list[_Event] = []
        self._unfinished: dict[int, _Event] = {}
        self._in_use: list[object] = []
        self._sightings: list[tuple[_Event, Stamp]] = []
        if timed:
            # The streams are idle, so this event ties the device's clock closely to the host's.
            self._record(lane.compute)
            self.sync()

    def kernels(self, name: str, compiled: Any, *, after: Sequence[Mark] = ()) -> Mark:
        self._in_use.append(compiled)
        call = (_driver("cuGraphLaunch"), compiled.graph.graphExec)
        return self._enqueue(self._lane.compute, after, call, name, "kernel")

    def copy(self, name: str, copy: Copy, *, after: Sequence[Mark] = ()) -> Mark:
        nbytes = copy.source.nbytes
        call = (_driver("cuMemcpyAsync"), copy.target, copy.source, nbytes) if nbytes else None
        facts = {"nbytes": nbytes, "pinned": not copy.is_pageable}
        return self._enqueue(self._lane.transfer, after, call, name, "copy", **facts)

    def sync(self, name: str | None = None) -> None:
        start = self._stamp()
        for mark in self._unfinished.values():
            self.call(_driver("cuEventSynchronize"), mark.event.ptr)
            self._sightings.append((mark, self._stamp()))
        self._unfinished.clear()
        if name:
            self._span(name, "wait", start, self._stamp())

    def run(self) -> list[Span]:
        if self._timed:
            # The script reads the events' times. From Python, each read could wait for the GIL.
            self._elapsed_ms = np.zeros(len(self._events), np.float32)
            results, origin = Buffer.of(self._elapsed_ms), self._events[0].event.ptr
            for i, mark in enumerate(self._events):
                self.call(
                    _driver("cuEventElapsedTime"), results.part(4 * i, 4), origin, mark.event.ptr
                )
        with self._lane.active():
            return super().run()

    def _enqueue(
        self, stream: Any, after: Sequence[Mark], call: Any, name: str, kind: Kind, **facts: Any
    ) -> Mark:
        for mark in after:
            assert isinstance(mark, _Event)
            if mark.stream is not stream:
                self.call(_driver("cuStreamWaitEvent"), stream.ptr, mark.event.ptr, 0)
        start = self._record(stream) if self._timed else Mark()
        if call:
            self.call(*call, stream.ptr)
        self._span(
            name, kind, start, end := self._record(stream), waited_for=names_of(after), **facts
        )
        return end

    def _record(self, stream: Any) -> _Event:
        mark = self._unfinished[stream.ptr] = _Event(self._lane.event(len(self._events)), stream)
        self._events.append(mark)
        self.call(_driver("cuEventRecord"), mark.event.ptr, stream.ptr)
        return mark

    def _recover(self, status: int) -> None:
        self._lane.compute.synchronize()
        self._lane.transfer.synchronize()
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

"""What scripts ask of the CUDA driver, seen by a stand-in for it that only takes notes."""

import ctypes
import importlib.util
import itertools
import sys
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest

from cuzk_nb.kernels.library import Cancellation, Stopped
from cuzk_nb.kernels.script import Gate
from cuzk_nb.kernels.steps import Buffer, Copy

ARGUMENT_COUNTS = {
    "cuEventRecord": 2,
    "cuEventSynchronize": 1,
    "cuEventElapsedTime": 3,
    "cuStreamWaitEvent": 3,
    "cuGraphLaunch": 2,
    "cuMemcpyAsync": 4,
}
SOURCE, TARGET = (Buffer.of(np.zeros(8, np.uint64)) for _ in range(2))


class DriverError(Exception):
    pass


class Driver:
    """A graph takes as many milliseconds as its handle says. Graph 0 cannot be launched.

    The driver keeps the host waiting for 100 ms before and after each launch.
    """

    def __init__(self):
        self.calls, self._now, self._event_times = [], 0, {}
        self.clocks, self.on_launch = {}, lambda: None
        self._functions = {name: self._function(name, n) for name, n in ARGUMENT_COUNTS.items()}

    def address_of(self, name):
        return ctypes.cast(self._functions[name], ctypes.c_void_p).value

    def _function(self, name, count):
        prototype = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_uint64] * count)
        return prototype(lambda *arguments: self._perform(name, *arguments))

    def _perform(self, name, first, *rest):
        if name == "cuEventElapsedTime":
            start, end = (self._event_times.get(event, -1) for event in rest)
            ctypes.c_float.from_address(first).value = end - start
            return 0
        self.calls.append((name, first, *rest))
        if name == "cuEventRecord":
            self._event_times[first] = self._now
        elif name == "cuGraphLaunch":
            start, end = self.clocks[first].events
            self._event_times |= {start.ptr: self._now + 100, end.ptr: self._now + 100 + first}
            self._now += first + 200
            self.on_launch()
            return 0 if first else 700
        return 0


@pytest.fixture
def driver():
    return Driver()


@pytest.fixture
def lane(driver, monkeypatch):
    """A lane of a private copy of the module. Its streams are 1 and 2, and its events follow."""
    handles = itertools.count(1)

    def new_handle(**_):
        return SimpleNamespace(ptr=next(handles), synchronize=lambda: None, record=lambda _: None)

    errors = SimpleNamespace(CUDADriverError=DriverError)
    cuda = SimpleNamespace(Stream=new_handle, Event=new_handle, driver=errors)
    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(cuda=cuda))
    spec = importlib.util.find_spec("cuzk_nb.kernels.cuda.script")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module._driver = driver.address_of
    lane = module.CudaLane(nullcontext)
    lane.event(0)

    def graph_of(handle):
        clock = driver.clocks.setdefault(handle, module.GraphClock(None))
        return SimpleNamespace(graph=SimpleNamespace(graphExec=handle), clock=clock)

    lane.graph_of = graph_of
    return lane


def script_of(lane, graphs, nbytes=64, *, timed=True, gate=None):
    script = lane.script(timed=timed)
    uploaded = script.copy("upload", Copy(TARGET, SOURCE.part(0, nbytes)))
    with script.holding(gate):
        for handle in graphs:
            script.kernels("kernel", lane.graph_of(handle), after=[uploaded])
    return script


def test_each_script_of_a_lane_makes_its_own_calls(lane, driver):
    for graph, nbytes in [(5, 64), (5, 32), (6, 64), (5, 64)]:
        driver.calls.clear()
        assert script_of(lane, [graph], nbytes, timed=False).run() == []
        assert driver.calls == [
            ("cuMemcpyAsync", TARGET.address, SOURCE.address, nbytes, 2),
            ("cuEventRecord", 3, 2),
            ("cuStreamWaitEvent", 1, 3, 0),
            ("cuGraphLaunch", graph, 1),
            ("cuEventRecord", 4, 1),
            ("cuEventSynchronize", 3),
            ("cuEventSynchronize", 4),
        ]


def test_each_script_of_a_lane_gets_its_own_times(lane):
    last_hold = 0
    for graphs in ([3, 1], [2], list(range(1, 40)), [4, 3]):
        spans = script_of(lane, graphs, gate=Gate("lock")).run()
        kernels = [span for span in spans if span.kind == "kernel"]
        assert [1e3 * span.seconds for span in kernels] == pytest.approx(graphs, abs=1e-3)
        assert {span.waited_for for span in kernels} == {("upload",)}
        [hold] = [span for span in spans if span.kind == "hold"]
        assert last_hold < hold.start < hold.end
        last_hold = hold.end


def test_a_stopped_script_reports_the_graphs_that_it_launched_and_no_earlier_ones(lane, driver):
    script_of(lane, [3, 5, 7]).run()
    cancellation, script = Cancellation(), script_of(lane, [3, 5, 7])
    driver.on_launch = lambda: driver.calls[-1][1] == 5 and cancellation.cancel()
    with cancellation.watching(), pytest.raises(Stopped):
        script.run()
    kernels = [span for span in script.spans_until_stopped() if span.kind == "kernel"]
    assert [1e3 * span.seconds for span in kernels] == pytest.approx([3, 5], abs=1e-3)


def test_a_failure_frees_the_lock_and_is_not_blamed_on_the_next_script(lane):
    gate, cancellation = Gate("lock"), Cancellation()
    with pytest.raises(DriverError, match="700"):
        script_of(lane, [1, 0, 1], gate=gate).run()
    cancellation.cancel()
    with cancellation.watching(), pytest.raises(Stopped):
        script_of(lane, [1], gate=gate).run()
    assert script_of(lane, [1], gate=gate).run()

"""Scripts on the emulated GPU, whose streams keep only the orders that CUDA guarantees.

CUDA guarantees the order within a stream, the order that `after=` asks for, and that `sync` waits
for everything so far. Beyond that, an eager stream runs each step as soon as it is enqueued, after
only what the step must follow, and any other stream runs nothing until it has to. So if steps of
two streams are left unordered, the one whose stream alone is eager runs first. With all streams
eager, steps run in the order in which they are enqueued.
"""

from collections import defaultdict, deque

from cuzk_nb.kernels.script import Mark, Script, copy_launch, names_of

STREAMS = ("kernel", "copy", "side")
"""The first stream of kernels, the stream of copies, and all further streams of kernels."""


class _Enqueued(Mark):
    """A step in a stream. It is also the mark of its own end."""

    def __init__(self, stream, name, launches, after, facts):
        self.stream, self.name, self.launches = stream, name, launches
        self.after, self.facts = list(after), facts | {"waited_for": names_of(after)}
        self.end = None

    @property
    def time(self):
        return self.end.time


class StreamScript(Script):
    def __init__(self, threads, *, timed, eager_streams):
        super().__init__(threads, timed=timed)
        self._eager_streams = eager_streams
        self._pending = defaultdict(deque)

    def kernels(self, name, compiled, *, after=(), stream=0):
        return self._enqueue(
            _Enqueued(("side" if stream else "kernel", stream), name, compiled, after, {})
        )

    def copy(self, name, copy, *, after=()):
        facts = {"nbytes": copy.source.nbytes, "pinned": not copy.is_pageable}
        return self._enqueue(_Enqueued(("copy", 0), name, [copy_launch(copy)], after, facts))

    def sync(self, name=None):
        start = self._stamp()
        for pending in self._pending.values():
            if pending:
                self._finish(pending[-1])
        if name:
            self._span(name, "wait", start, self._stamp())

    def run(self):
        assert not any(self._pending.values()), "the script ends without waiting for the device"
        return super().run()

    def _enqueue(self, step):
        self._pending[step.stream].append(step)
        if step.stream[0] in self._eager_streams:
            self._finish(step)
        return step

    def _finish(self, last):
        """Runs a stream up to and including `last`, and whatever those steps must follow."""
        while last.end is None:
            step = self._pending[last.stream].popleft()
            for earlier in step.after:
                self._finish(earlier)
            kind = "copy" if step.stream[0] == "copy" else "kernel"
            step.end = self._timing(step.name, kind, step.launches, **step.facts)

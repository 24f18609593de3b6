"""What the tests of clusters share. Dask's workers import this too, to unpickle `Held`."""

import os
import signal
import threading
import time
from contextlib import contextmanager

import distributed

from cuzk_nb.circuits.statement import Statement

PATIENCE = 60


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


class Held(Statement):
    """On a Dask worker, its synthesis says that it has started, and waits until it is let go."""

    def __init__(self, inner, path, *, then_kills=False):
        self._inner, self._home, self._then_kills = inner, os.getpid(), then_kills
        self.name, self.wires, self.curve = inner.name, inner.wires, inner.curve
        self.started, self.let_go = path.with_suffix(".started"), path.with_suffix(".go")

    def synthesize(self, target, curve):
        if os.getpid() != self._home:
            self.started.touch()
            until(self.let_go.exists)
            if self._then_kills:
                os.kill(os.getpid(), signal.SIGKILL)
        return self._inner.synthesize(target, curve)


@contextmanager
def local_client(workers, **options):
    options |= {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    scheduler = {"dashboard_address": "127.0.0.1:0", "dashboard": False}
    with (
        distributed.LocalCluster(
            n_workers=workers, threads_per_worker=1, scheduler_kwargs=scheduler, **options
        ) as local,
        distributed.Client(local, set_as_default=False) as client,
    ):
        yield client


@contextmanager
def busy_worker(client, folder):
    """Keeps one Dask worker's thread busy with a task that is not ours, until the block ends."""
    started, let_go = folder / "busy.started", folder / "busy.go"
    task = client.submit(lambda: started.touch() or until(let_go.exists))
    until(started.exists)
    try:
        yield task
    finally:
        let_go.touch()
    task.result()


def inputs_of(run):
    return [proof.public[1] for proof in run.proofs]


def our_threads(client):
    def here():
        return [thread.name for thread in threading.enumerate() if "cuzk-nb" in thread.name]

    return here() + [name for some in client.run(here).values() for name in some]


def service_of(dask_worker):
    return dask_worker.cuzk_nb_service

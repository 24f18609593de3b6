"""What operators are told, under cuzk's names: `GetStatus`, `/status` and the metrics."""

import time
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from prometheus_client import CollectorRegistry, Metric, generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    SummaryMetricFamily,
    UnknownMetricFamily,
)

from cuzk_nb.pipeline.scheduler import the_scheduler
from cuzk_nb.serve import proving_pb2 as wire
from cuzk_nb.serve.devices import DeviceStatus
from cuzk_nb.serve.engine import Engine
from cuzk_nb.serve.jobs import Job, Result, milliseconds
from cuzk_nb.serve.requests import KINDS, Kind
from cuzk_nb.timeline.words import counted


class _Worker(NamedTuple):
    number: int
    device: DeviceStatus
    job: Job | None = None
    partition: int | None = None


class Status:
    """The daemon at one moment. It has to be used on the event loop."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._now = engine, time.perf_counter()
        self._uptime = self._now - engine.tracker.started
        self._jobs = sorted(engine.jobs.values(), key=lambda job: job.rank)
        self._pending = Counter(job.kind for job in self._jobs if job.began is None)
        self._running = Counter(job.kind for job in self._jobs if job.began is not None)
        self._used_bytes = engine.keys.nbytes + the_scheduler().buffer_bytes()

    def message(self) -> wire.GetStatusResponse:
        keys = self._engine.keys
        return wire.GetStatusResponse(
            gpus=[
                wire.GPUStatus(
                    ordinal=device.ordinal,
                    name=device.name,
                    vram_total_bytes=device.total_bytes,
                    vram_free_bytes=device.free_bytes,
                    current_job_id=job.id if job else "",
                    current_proof_kind=job.kind.status_name if job else "",
                )
                for _, device, job, _ in self._workers()
            ],
            loaded_srs=[
                wire.SRSStatus(
                    circuit_id=str(key.circuit),
                    tier=wire.SRSStatus.HOT,
                    size_bytes=key.nbytes,
                    ref_count=len(key.users),
                )
                for key in keys.loaded
            ],
            queues=[
                wire.QueueStatus(
                    proof_kind=kind.status_name,
                    pending=self._pending[kind],
                    in_progress=self._running[kind],
                )
                for kind in KINDS.values()
            ],
            total_proofs_completed=self._ended(Result.COMPLETED).total(),
            total_proofs_failed=self._ended(Result.FAILED).total(),
            uptime_seconds=int(self._uptime),
            pinned_memory_bytes=self._used_bytes,
            pinned_memory_limit_bytes=keys.budget,
        )

    def document(self) -> dict[str, Any]:
        """Returns the JSON of `/status`."""
        keys = self._engine.keys
        states = Counter(record.state for job in self._jobs for record in job.partitions)
        completed, failed = self._ended(Result.COMPLETED), self._ended(Result.FAILED)
        concurrency = keys.tuning.concurrency or self._engine.devices.automatic["concurrency"]
        loaded = [
            {
                "circuit_id": str(key.circuit),
                "bytes": key.nbytes,
                "last_used_secs_ago": 0.0 if key.users else self._now - key.last_used,
                "evictable": key.is_evictable,
            }
            for key in keys.loaded
        ]
        return {
            "uptime_secs": self._uptime,
            "memory": {
                "total_bytes": keys.budget,
                "used_bytes": self._used_bytes,
                "available_bytes": max(0, keys.budget - self._used_bytes),
            },
            "synthesis": {"max_concurrent": concurrency, "active": states["synthesizing"]},
            "pipelines": [self._pipeline(job) for job in self._jobs],
            "gpu_workers": [self._worker_document(worker) for worker in self._workers()],
            "allocations": {"srs": loaded, "pce": []},
            "counters": {
                "total_completed": completed.total(),
                "total_failed": failed.total(),
                "completed_by_kind": {kind.status_name: n for kind, n in completed.items()},
                "failed_by_kind": {kind.status_name: n for kind, n in failed.items()},
                "queue_depth": self._pending.total(),
            },
            "buffers": {
                "synth_in_flight": states["synthesizing"],
                "provers_in_flight": states["synth_done"] + states["gpu"],
                "aux_in_flight": 0,
                "shells_in_flight": 0,
                "pending_handles": 0,
            },
        }

    def metrics(self) -> str:
        registry = CollectorRegistry()
        registry.register(self)
        return generate_latest(registry).decode()

    def activity(self) -> str:
        keys = ", ".join(str(key.circuit) for key in self._engine.keys.loaded) or "none"
        return (
            f"{counted(self._running.total(), 'job')} in progress and {self._pending.total():,} "
            f"waiting; {self._ended(Result.COMPLETED).total():,} completed and "
            f"{self._ended(Result.FAILED).total():,} failed so far. Keys: {keys}."
        )

    def collect(self) -> Iterator[Metric]:
        """prometheus-client calls this for the metrics."""
        engine = self._engine
        for name, status in (("completed", Result.COMPLETED), ("failed", Result.FAILED)):
            counts = self._ended(status)
            yield CounterMetricFamily(f"cuzk_proofs_{name}", f"Jobs that {name}", counts.total())
            # As a counter, it would have to end in _total.
            by_kind = UnknownMetricFamily(
                f"cuzk_proofs_{name}", f"Jobs of each kind that {name}", labels=["proof_kind"]
            )
            for kind in KINDS.values():
                by_kind.add_metric([_metric_name(kind)], counts[kind])
            yield by_kind
        durations = SummaryMetricFamily(
            "cuzk_proof_duration_seconds", "From a request to its proof", labels=["proof_kind"]
        )
        for kind in KINDS.values():
            count = engine.outcomes[kind, Result.COMPLETED]
            durations.add_metric([_metric_name(kind)], count, engine.completed_seconds[kind])
        yield durations
        for name, meaning, value in (
            ("cuzk_uptime_seconds", "Time since the daemon started", self._uptime),
            ("cuzk_queue_depth", "Jobs that have not begun", self._pending.total()),
            ("cuzk_running_jobs", "Jobs that have begun and not ended", self._running.total()),
            ("cuzk_gpu_workers", "Workers on all devices", len(self._workers())),
            (
                "cuzk_nb_waiting_bytes",
                "What unfinished requests weigh",
                sum(x.nbytes for x in engine.rooms),
            ),
            ("cuzk_nb_key_bytes", "Host memory that keys take", engine.keys.nbytes),
        ):
            yield GaugeMetricFamily(name, meaning, value)
        cancelled = self._ended(Result.CANCELLED).total()
        yield CounterMetricFamily("cuzk_nb_proofs_cancelled", "Jobs that were cancelled", cancelled)
        yield CounterMetricFamily("cuzk_nb_refused", "Requests that found no room", engine.refused)

    def _ended(self, status: int) -> Counter[Kind]:
        return +Counter({kind: self._engine.outcomes[kind, status] for kind in KINDS.values()})

    def _workers(self) -> list[_Worker]:
        """An urgent partition may take a place beyond `gpu_workers`, which is then listed too."""
        count, devices = self._engine.keys.tuning.gpu_workers, self._engine.devices.statuses
        workers: list[_Worker] = []
        for place, device in enumerate(devices):
            busy = [
                (job, index)
                for job in self._jobs
                for index, record in enumerate(job.partitions)
                if record.worker_on == place
            ]
            for job, index in [*busy, *[(None, None)] * (count - len(busy))]:
                workers.append(_Worker(len(workers), device, job, index))
        return workers

    def _worker_document(self, worker: _Worker) -> dict[str, Any]:
        number, device, job, index = worker
        record = None if job is None or index is None else job.partitions[index]
        return {
            "worker_id": number,
            "gpu_ordinal": device.ordinal,
            "state": "proving" if job else "idle",
            "current_job": job and job.id,
            "current_partition": index,
            "busy_secs": record and self._now - record.since,
        }

    def _pipeline(self, job: Job) -> dict[str, Any]:
        partitions = [
            {
                "index": index,
                "state": record.state,
                "synth_ms": _milliseconds_if_known(record.synthesis_seconds),
                "gpu_ms": _milliseconds_if_known(record.window_seconds),
            }
            for index, record in enumerate(job.partitions)
        ]
        return {
            "job_id": job.id,
            "proof_kind": job.kind.status_name,
            "started_secs_ago": self._now - job.arrived,
            "total_partitions": len(partitions),
            "partitions_done": sum(record.state == "done" for record in job.partitions),
            "partitions": partitions,
        }


def _milliseconds_if_known(seconds: float | None) -> int | None:
    return None if seconds is None else milliseconds(seconds)


def _metric_name(kind: Kind) -> str:
    return kind.status_name.replace("-", "_")

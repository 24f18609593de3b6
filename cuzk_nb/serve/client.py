"""A notebook's connection to a running daemon."""

import threading
from collections import deque
from typing import Any, TypeVar

import grpc
import msgspec

from cuzk_nb.errors import BackendError, InputError
from cuzk_nb.scheduling.tuning import Tuning, on_cpu, plain_values
from cuzk_nb.serve import watching
from cuzk_nb.serve.addresses import TcpAddress, Tls, address_of
from cuzk_nb.serve.watching import KEPT_BYTES, KEPT_SECONDS, Batch, Knobs, News, Question
from cuzk_nb.timeline.recorder import in_order, whole_partitions
from cuzk_nb.timeline.spans import Change
from cuzk_nb.timeline.timeline import Timeline

T = TypeVar("T")

_PATIENCE_SECONDS = 5

_CHANNEL_OPTIONS = [
    ("grpc.max_receive_message_length", 4 * KEPT_BYTES),
    ("grpc.max_reconnect_backoff_ms", 1000),  # A daemon that has restarted is found at once.
    ("grpc.use_local_subchannel_pool", 1),  # An earlier connection's failure is not remembered.
]


class DaemonClient:
    def __init__(self, address: str, tls: Tls | None = None) -> None:
        self.address = address_of(address)
        if tls is not None and isinstance(self.address, TcpAddress):
            credentials = grpc.ssl_channel_credentials(tls.authority, tls.key, tls.certificate)
            self._channel = grpc.secure_channel(str(self.address), credentials, _CHANNEL_OPTIONS)
        else:
            self._channel = grpc.insecure_channel(str(self.address), _CHANNEL_OPTIONS)
        self._lock, self._question = threading.Lock(), Question()
        self._batches: deque[tuple[Batch, int]] = deque()
        """The batches that have arrived, each with its size on the wire."""
        self._origin = 0.0
        self.refresh()

    def refresh(self) -> None:
        """Fetches what is new, into `news` and for `timeline`."""
        with self._lock:
            self.news = news = self._call("Watch", self._question, News)
            arrived = [(msgspec.json.decode(x, type=Batch), len(x)) for x in news.batches]
            if news.daemon != self._question.daemon:  # Another process has another clock.
                self._batches.clear()
                starts = (x.start for batch, _ in arrived for x in batch.spans)
                times = (x.time for batch, _ in arrived for x in batch.samples)
                marks = (x.time for batch, _ in arrived for x in batch.changes)
                open_starts = (x.start for x in news.open_spans)
                self._origin = min([news.now, *starts, *times, *marks, *open_starts])
            self._batches += arrived
            excess = sum(nbytes for _, nbytes in self._batches) - KEPT_BYTES
            oldest = news.now - KEPT_SECONDS
            while self._batches and (excess > 0 or self._batches[0][0].time < oldest):
                excess -= self._batches.popleft()[1]
            self._question = Question(news.daemon, news.next_batch)

    def timeline(self) -> Timeline:
        """Returns the recent past, as of the last `refresh`."""
        with self._lock:
            news, zero, batches = self.news, self._origin, [batch for batch, _ in self._batches]

        def shifted(time: float) -> float:
            return max(0.0, time - zero)

        spans = whole_partitions([span for batch in batches for span in batch.spans])
        spans += news.open_spans
        samples = (x._replace(time=shifted(x.time)) for batch in batches for x in batch.samples)
        jobs = {label: facts for batch in batches for label, facts in batch.jobs.items()}
        tuning = tuning_of(news.knobs)
        values = plain_values(on_cpu(tuning)[0] if news.knobs.on_cpu else tuning)
        return Timeline(
            in_order(x._replace(start=shifted(x.start), end=shifted(x.end)) for x in spans),
            sorted(samples, key=lambda sample: sample.time),
            news.devices or ["no worker yet"],
            news.clock or "the daemon's clock",
            workers=news.workers,
            tuning={"concurrency": news.knobs.automatic["concurrency"]} | values,
            priorities={label: priority for label, (_, priority) in jobs.items()},
            arrivals={label: shifted(time) for label, (time, _) in jobs.items()},
            changes=[Change(shifted(t), text) for batch in batches for t, text in batch.changes],
        )

    def tune(self, tuning: Tuning) -> Knobs:
        return self._call("Tune", plain_values(tuning), Knobs)

    def close(self) -> None:
        self._channel.close()

    def _call(self, name: str, message: Any, answer: type[T]) -> T:
        method: Any = self._channel.unary_unary(f"/{watching.SERVICE}/{name}")
        try:
            data = method(msgspec.json.encode(message), timeout=_PATIENCE_SECONDS)
        except grpc.RpcError as error:
            raise self._explained(error) from None
        return msgspec.json.decode(data, type=answer)

    def _explained(self, error: Any) -> Exception:
        if error.code() in (grpc.StatusCode.INVALID_ARGUMENT, grpc.StatusCode.PERMISSION_DENIED):
            return InputError(error.details())
        if error.code() == grpc.StatusCode.UNIMPLEMENTED:
            return BackendError(
                f"{self.address} is not `cuzk-nb serve`; for cuzk itself, open its log instead"
            )
        return BackendError(f"no daemon answers at {self.address}: {error.details()}")


def tuning_of(knobs: Knobs) -> Tuning:
    values: dict[str, Any] = knobs.values
    return Tuning(**values)

"""The gRPC calls: cuzk's eight, and the two for notebooks. Each is a few lines over the engine."""

import time
import uuid
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import grpc
import msgspec
from google.protobuf.message import DecodeError, Message
from grpc import StatusCode

from cuzk_nb.errors import CuzkError
from cuzk_nb.scheduling.tuning import KNOBS, Tuning, plain_values
from cuzk_nb.serve import proving_pb2 as wire
from cuzk_nb.serve import watching
from cuzk_nb.serve.engine import Engine
from cuzk_nb.serve.jobs import milliseconds
from cuzk_nb.serve.refusal import Refusal
from cuzk_nb.serve.requests import Request, circuit_named
from cuzk_nb.serve.status import Status

M = TypeVar("M", bound=Message)
T = TypeVar("T")

_LONGEST_REFUSAL = 1000
"""A status travels in a header, and a client drops one of more than a few kilobytes."""


class Call:
    """One call. Its message is read on demand, so a call that waits for long need not keep it."""

    def __init__(self, context: Any) -> None:
        self._context = context

    @property
    def is_trusted(self) -> bool:
        """Whether it came through the Unix socket, or with a certificate that was checked."""
        has_certificate = bool(self._context.auth_context().get("x509_pem_cert"))
        return has_certificate or str(self._context.peer()).startswith("unix:")

    async def read(self, kind: type[M]) -> M:
        return await self._decoded(kind.FromString)

    async def read_json(self, kind: type[T]) -> T:
        return await self._decoded(msgspec.json.Decoder(kind).decode)

    async def _decoded(self, decode: Callable[[bytes], T]) -> T:
        if not isinstance(data := await self._context.read(), bytes):
            raise Refusal(StatusCode.INVALID_ARGUMENT, "the call has no message")
        try:
            return decode(data)
        except (DecodeError, msgspec.DecodeError, UnicodeError) as error:
            raise Refusal(StatusCode.INVALID_ARGUMENT, f"a damaged message: {error}") from None


class ProvingEngine:
    """cuzk's service. Its methods have the protocol's names."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    async def SubmitProof(self, call: Call) -> wire.SubmitProofResponse:
        job = await self._engine.submit(Request.of(await call.read(wire.SubmitProofRequest)))
        job.is_detached = True
        ahead = 0 if job.result else sum(x.rank < job.rank for x in self._engine.jobs.values())
        return wire.SubmitProofResponse(job_id=job.id, queue_position=ahead)

    async def AwaitProof(self, call: Call) -> wire.AwaitProofResponse:
        message = await call.read(wire.AwaitProofRequest)
        job = self._engine.job_named(message.job_id)
        return await self._engine.result_of(job, message.timeout_ms / 1e3 or None)

    async def Prove(self, call: Call) -> wire.ProveResponse:
        job = await self._engine.submit(Request.of((await call.read(wire.ProveRequest)).submit))
        with self._engine.waited_for(job):
            return wire.ProveResponse(result=await self._engine.result_of(job))

    async def CancelProof(self, call: Call) -> wire.CancelProofResponse:
        job = self._engine.job_named((await call.read(wire.CancelProofRequest)).job_id)
        return wire.CancelProofResponse(was_running=self._engine.cancel(job, "a client asked"))

    async def GetStatus(self, call: Call) -> wire.GetStatusResponse:
        await call.read(wire.GetStatusRequest)
        return Status(self._engine).message()

    async def GetMetrics(self, call: Call) -> wire.GetMetricsResponse:
        await call.read(wire.GetMetricsRequest)
        return wire.GetMetricsResponse(prometheus_text=Status(self._engine).metrics())

    async def PreloadSRS(self, call: Call) -> wire.PreloadSrsResponse:
        circuit = circuit_named((await call.read(wire.PreloadSrsRequest)).circuit_id)
        start = time.perf_counter()
        try:
            was_loaded = await self._engine.keys.preload(circuit)
        except CuzkError as error:
            raise Refusal(StatusCode.INTERNAL, str(error)) from None
        load_ms = 0 if was_loaded else milliseconds(time.perf_counter() - start)
        return wire.PreloadSrsResponse(already_loaded=was_loaded, load_time_ms=load_ms)

    async def EvictSRS(self, call: Call) -> wire.EvictSrsResponse:
        circuit = circuit_named((await call.read(wire.EvictSrsRequest)).circuit_id)
        freed = await self._engine.keys.evict(circuit)
        return wire.EvictSrsResponse(was_loaded=freed is not None, freed_bytes=freed)


class Notebook:
    """Our own service, whose messages are in `watching.py`."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._daemon = engine, uuid.uuid4().hex

    async def Watch(self, call: Call) -> watching.News:
        question, engine = await call.read_json(watching.Question), self._engine
        engine.tick()
        history, recorder = engine.tracker.history, engine.devices.recorder
        return watching.News(
            daemon=self._daemon,
            now=(now := time.perf_counter()),
            open_spans=engine.open_spans(now),
            batches=history.since(question.next_batch if question.daemon == self._daemon else 0),
            next_batch=history.next_batch,
            devices=list(recorder.devices),
            clock=recorder.clock,
            workers=list(recorder.workers),
            knobs=self._knobs(),
            may_tune=call.is_trusted,
            activity=Status(engine).activity(),
        )

    async def Tune(self, call: Call) -> watching.Knobs:
        if not call.is_trusted:
            raise Refusal(StatusCode.PERMISSION_DENIED, watching.MAY_NOT_TUNE)
        values: dict[str, Any] = await call.read_json(watching.KnobValues)
        if values.keys() - KNOBS.keys():
            raise Refusal(StatusCode.INVALID_ARGUMENT, f"expected any of {', '.join(KNOBS)}")
        try:
            self._engine.retune(Tuning(**values))
        except CuzkError as error:
            raise Refusal(StatusCode.INVALID_ARGUMENT, str(error)) from None
        return self._knobs()

    def _knobs(self) -> watching.Knobs:
        engine, devices = self._engine, self._engine.devices
        values = plain_values(engine.keys.tuning)
        return watching.Knobs(engine.knob_changes, values, devices.automatic, devices.on_cpu)


def handlers(engine: Engine) -> list[grpc.GenericRpcHandler]:
    [service] = wire.DESCRIPTOR.services_by_name.values()
    cuzk, notebook = ProvingEngine(engine), Notebook(engine)
    theirs = {x.name: _handler(getattr(cuzk, x.name), _serialized) for x in service.methods}
    ours = {x.__name__: _handler(x, msgspec.json.encode) for x in (notebook.Watch, notebook.Tune)}
    return [
        grpc.method_handlers_generic_handler(service.full_name, theirs),
        grpc.method_handlers_generic_handler(watching.SERVICE, ours),
    ]


def _serialized(message: Message) -> bytes:
    return message.SerializeToString()


def _handler(method: Callable[[Call], Awaitable[Any]], encode: Callable[[Any], bytes]) -> Any:
    """On the wire a unary call is a stream of one message, which lets `Call` read it itself."""

    async def handle(_: object, context: Any) -> Any:
        try:
            return await method(Call(context))
        except Refusal as refusal:
            code, message = refusal.code, str(refusal)[:_LONGEST_REFUSAL]
        return await context.abort(code, message)

    return grpc.stream_unary_rpc_method_handler(handle, response_serializer=encode)

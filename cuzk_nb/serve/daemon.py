"""The daemon's process: its start, its upkeep, and the ways in which it ends."""

import asyncio
import logging
import os
import signal
from contextlib import ExitStack

import grpc

from cuzk_nb.errors import BackendError
from cuzk_nb.serve.calls import handlers
from cuzk_nb.serve.devices import DaskWorkers, Devices, LocalDevices
from cuzk_nb.serve.engine import Engine
from cuzk_nb.serve.listening import listen
from cuzk_nb.serve.log import start_logging
from cuzk_nb.serve.pages import serving_pages
from cuzk_nb.serve.readers import on_a_thread
from cuzk_nb.serve.settings import Settings
from cuzk_nb.timeline.words import counted, size_text

_log = logging.getLogger(__name__)

DEVICE_LOST = 3
"""The exit status after which a restart may help."""

MOST_MESSAGE_BYTES = 128 << 20

_TICK_SECONDS, _CHECK_SECONDS = 0.25, 1.0

_LAST_REPLIES_SECONDS = 5.0

_SERVER_OPTIONS = [
    ("grpc.max_receive_message_length", MOST_MESSAGE_BYTES),
    ("grpc.so_reuseport", 0),  # Otherwise a second daemon would share the port, unnoticed.
    # These two find a client whose machine has gone without closing its connection.
    ("grpc.keepalive_time_ms", 60_000),
    ("grpc.keepalive_timeout_ms", 30_000),
]


def serve(settings: Settings) -> None:
    start_logging(settings.log_level)
    if settings.ignored:
        _log.warning("these settings have no effect here: %s", ", ".join(settings.ignored))
    asyncio.run(_serve(settings))


async def _serve(settings: Settings) -> None:
    server, signals = grpc.aio.server(options=_SERVER_OPTIONS), asyncio.Queue[None]()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, signals.put_nowait, None)
    with ExitStack() as held:
        # The addresses come first, so that a second daemon is refused before it touches a GPU.
        addresses = [listen(server, each, settings.tls, held) for each in settings.addresses]
        kind = DaskWorkers if settings.cluster else LocalDevices
        devices: Devices = await on_a_thread(lambda: kind(settings))
        held.callback(devices.close)
        held.enter_context(devices.sampling())
        engine = Engine(settings, devices)
        if settings.status_address:
            held.enter_context(serving_pages(settings.status_address, engine))
        server.add_generic_rpc_handlers(handlers(engine))
        await server.start()
        _describe(settings, devices)
        for address in addresses:
            _log.info("listening on %s", address)
        async with asyncio.TaskGroup() as group:
            upkeep = [group.create_task(x) for x in (_tick(engine), _watch_devices(engine, server))]
            await signals.get()
            _log.info("finishing %s; a second signal fails them", counted(len(engine.jobs), "job"))
            upkeep.append(group.create_task(_give_up_at_next(signals, engine)))
            await engine.finish()
            await engine.close()
            await server.stop(_LAST_REPLIES_SECONDS)
            for task in upkeep:
                task.cancel()
    _log.info("stopped")


def _describe(settings: Settings, devices: Devices) -> None:
    _log.info("proving on %s, with %s", devices.name, settings.tuning.flags())
    budget = size_text(settings.memory_budget)
    _log.info("keys come from %s, and share %s with the witnesses", settings.params, budget)
    if not settings.params.is_dir():
        _log.warning("%s does not exist, so no proof can be made until it does", settings.params)


async def _tick(engine: Engine) -> None:
    while True:
        engine.tick()
        await asyncio.sleep(_TICK_SECONDS)


async def _give_up_at_next(signals: asyncio.Queue[None], engine: Engine) -> None:
    await signals.get()
    engine.fail_all("the daemon was stopped")


async def _watch_devices(engine: Engine, server: grpc.aio.Server) -> None:
    """Ends the process once it cannot prove any more."""
    try:
        while True:
            await asyncio.sleep(_CHECK_SECONDS)
            await on_a_thread(engine.devices.check)
    except BackendError as error:
        _log.critical("exiting with status %d, because %s", DEVICE_LOST, error)
        engine.fail_all(f"the daemon has to restart, because {error}")
    await server.stop(_LAST_REPLIES_SECONDS)
    os._exit(DEVICE_LOST)  # An orderly exit would wait for threads that may be stuck in CUDA.

"""`/status` and `/metrics` over HTTP."""

import asyncio
import json
import logging
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from cuzk_nb.errors import InputError
from cuzk_nb.serve.addresses import Address, TcpAddress
from cuzk_nb.serve.engine import Engine
from cuzk_nb.serve.status import Status

_log = logging.getLogger(__name__)

_PAGES: dict[str, tuple[str, Callable[[Status], str]]] = {
    "/status": ("application/json", lambda status: json.dumps(status.document())),
    "/metrics": ("text/plain; version=0.0.4; charset=utf-8", Status.metrics),
}


@contextmanager
def serving_pages(address: Address, engine: Engine) -> Iterator[None]:
    if not isinstance(address, TcpAddress):
        raise InputError(f"the status pages need an address such as 127.0.0.1:9821, got {address}")
    loop, is_ipv6 = asyncio.get_running_loop(), ":" in address.host

    async def render(page: Callable[[Status], str]) -> bytes:
        return page(Status(engine)).encode()

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            if (found := _PAGES.get(self.path.partition("?")[0])) is None:
                self.send_error(HTTPStatus.NOT_FOUND)
                return
            content_type, page = found
            body = asyncio.run_coroutine_threadsafe(render(page), loop).result(self.timeout)
            self.send_response(HTTPStatus.OK)
            self.send_header("Content-Type", content_type)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("X-Content-Type-Options", "nosniff")
            self.send_header("Access-Control-Allow-Origin", "*")  # cuzk's dashboards rely on it.
            self.end_headers()
            self.wfile.write(body)

        def handle(self) -> None:
            with suppress(ConnectionError):
                super().handle()

        def log_message(self, format: str, *arguments: Any) -> None:
            """What a caller has sent stays out of the log."""

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if is_ipv6 else socket.AF_INET

    try:
        server = Server((address.host, address.port), Handler)
    except OSError as error:
        raise InputError(f"cannot listen on {address}: {error.strerror}") from None
    address = replace(address, port=server.server_port)
    _log.info("/status and /metrics are at http://%s", address)
    if not address.is_loopback:
        _log.warning("%s is open beyond this machine: whoever reaches it sees the jobs", address)
    with server:
        threading.Thread(None, server.serve_forever, "cuzk-nb pages", (0.1,), daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()

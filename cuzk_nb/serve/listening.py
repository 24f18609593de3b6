"""Opens the daemon's addresses, to no more callers than it was told to."""

import logging
import os
import socket
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

import filelock
import grpc

from cuzk_nb.errors import InputError
from cuzk_nb.serve.addresses import Address, Tls, UnixAddress

_log = logging.getLogger(__name__)

_OWNER_ONLY = 0o177
"""Under this umask a new socket gets the mode 0600."""


def listen(server: grpc.aio.Server, address: Address, tls: Tls | None, held: ExitStack) -> Address:
    """Returns the address, with the port that was chosen if it had 0. `held` keeps its lock."""
    try:
        if isinstance(address, UnixAddress):
            _claim(address.path, held)
            usual = os.umask(_OWNER_ONLY)
            try:
                server.add_insecure_port(str(address))
            finally:
                os.umask(usual)
            return address
        if tls is not None:
            pair = (tls.key, tls.certificate)
            guard = grpc.ssl_server_credentials([pair], tls.authority, require_client_auth=True)
            return replace(address, port=server.add_secure_port(str(address), guard))
        address = replace(address, port=server.add_insecure_port(str(address)))
    except OSError as error:
        raise InputError(f"cannot listen on {address}: {error}") from None
    except RuntimeError:
        raise InputError(
            f"cannot listen on {address}: it is in use, or not this machine's"
        ) from None
    if not address.is_loopback:
        _log.warning(
            "%s is open beyond this machine, with no authentication: whoever reaches it can have "
            "proofs made, cancel jobs and evict keys",
            address,
        )
    return address


def _claim(path: Path, held: ExitStack) -> None:
    """gRPC would replace any socket at the path, so this makes sure that nobody is using it.

    The lock settles a race between two of our daemons. cuzk takes no lock, so only an attempt to
    connect can find its daemon.
    """
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if os.path.lexists(path) and (path.is_symlink() or not path.is_socket()):
        raise InputError(f"{path}: this exists, and is not a socket")
    taken = InputError(f"{path}: another daemon is listening there")
    try:
        held.enter_context(filelock.FileLock(f"{path}.lock", timeout=0, mode=0o600))
    except filelock.Timeout:
        raise taken from None
    with (
        socket.socket(socket.AF_UNIX) as probe,
        suppress(FileNotFoundError, ConnectionRefusedError),
    ):
        probe.setblocking(False)
        with suppress(BlockingIOError):  # It is alive, with a full backlog.
            probe.connect(str(path))
        raise taken

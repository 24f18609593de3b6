"""Where a daemon listens, and the certificates that guard a TCP address."""

import ipaddress
import re
import ssl
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from cuzk_nb.errors import InputError, naming
from cuzk_nb.files import unreadable

_LONGEST_SOCKET_PATH = 107


@dataclass(frozen=True)
class UnixAddress:
    path: Path

    def __str__(self) -> str:
        return f"unix://{self.path}"


@dataclass(frozen=True)
class TcpAddress:
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def is_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"


Address = UnixAddress | TcpAddress


def address_of(text: str) -> Address:
    if unix := re.fullmatch(r"unix:(?://)?([^%?#]+)", text):  # gRPC reads it as a URL.
        if len(bytes(path := Path(unix[1]).absolute())) > _LONGEST_SOCKET_PATH:
            raise InputError(f"{path}: a socket's path has at most {_LONGEST_SOCKET_PATH} bytes")
        return UnixAddress(path)
    tcp = re.fullmatch(r"(?:\[([\w:.]+)\]|([\w.-]+)):([0-9]{1,5})", text, re.ASCII)
    if tcp is None or int(tcp[3]) >= 1 << 16 or str(tcp[2]).startswith("unix"):
        raise InputError(
            "expected an address such as unix:///run/curio/cuzk.sock or 127.0.0.1:9820, "
            f"got {text!r}"
        )
    return TcpAddress(tcp[1] or tcp[2], int(tcp[3]))


@dataclass(frozen=True, repr=False)
class Tls:
    """One side's PEM files. Each side accepts only a certificate that `authority` has signed."""

    certificate: bytes
    key: bytes
    authority: bytes

    @classmethod
    def read(cls, certificate: str | None, key: str | None, authority: str | None) -> Self | None:
        if not (certificate or key or authority):
            return None
        if not (certificate and key and authority):
            raise InputError("TLS takes all of --tls-cert, --tls-key and --tls-ca")
        contents = []
        for path in (certificate, key, authority):
            with naming(path):
                try:
                    contents.append(Path(path).read_bytes())
                except OSError as error:
                    raise unreadable(error) from None
        try:  # gRPC would not say what is wrong with them.
            ssl.create_default_context(cafile=authority).load_cert_chain(certificate, key, "")
        except ssl.SSLError as error:
            raise InputError(
                "TLS takes PEM files of a certificate, its key without a password, and an "
                f"authority's certificate: {error}"
            ) from None
        return cls(*contents)

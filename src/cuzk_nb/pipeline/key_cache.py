"""Keeps the last key loaded, so that running a cell again proves at once."""

from cuzk_nb import progress
from cuzk_nb.formats.zkey import load_key
from cuzk_nb.groth16.keys import ProvingKey
from cuzk_nb.pipeline.prover import Prover
from cuzk_nb.storage import StrPath, as_path


class KeyCache:
    def __init__(self) -> None:
        self._identity: object = None
        self._prover: Prover | None = None

    def prover(self, key: ProvingKey | StrPath, backend: str) -> Prover:
        """A prover of `key`. A file is read again if it has changed."""
        identity = (key if isinstance(key, ProvingKey) else _file_identity(key), backend)
        if self._prover is None or identity != self._identity:
            if not isinstance(key, ProvingKey):
                progress.report(f"loading {as_path(key).name}")
                key = load_key(key)
            self.clear()  # Two keys may not fit on the device.
            self._prover, self._identity = Prover(key, backend), identity
        return self._prover

    def clear(self) -> None:
        if self._prover is not None:
            self._prover.close()
        self._prover = self._identity = None


def _file_identity(path: StrPath) -> object:
    try:
        status = as_path(path).stat()
    except (OSError, ValueError):
        return object()  # It equals nothing, so reading the file reports the cause.
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns

"""The files that circom makes of a cell, from a bounded cache or else from the compiler."""

import hashlib
import io
import os
import shutil
import tempfile
import weakref
import zipfile
from contextlib import suppress
from pathlib import Path

from cuzk_nb import caches, progress
from cuzk_nb.circuits.circom.compiler import OUTPUTS, Compiler, Source, find_compiler
from cuzk_nb.circuits.circom.includes import digest_of_includes
from cuzk_nb.errors import BackendError

_FIRST_LINE = b"cuzk-nb circom build 1\n"
_DEFAULT_MIB = 1024
_WARNINGS = "warnings.txt"


class Build:
    """A temporary folder with the compiler's `OUTPUTS`, which lasts as long as this object.

    It is a copy, so emptying the cache does not disturb a circuit that is in use.
    """

    def __init__(self, source: Source) -> None:
        compiler = find_compiler()
        try:
            self.folder = Path(tempfile.mkdtemp(prefix="cuzk-nb-circom-")).resolve()
            remove = weakref.finalize(self, _remove, self.folder, os.getpid())
            try:
                self.warnings = _fill(self.folder, compiler, source)
            except BaseException:
                remove()  # A notebook keeps the traceback, and with it this object.
                raise
        except OSError as error:
            raise BackendError(f"cannot write the circuit's temporary files: {error}") from None


def _remove(folder: Path, owner: int) -> None:
    if os.getpid() == owner:  # A forked child leaves the folder to its parent.
        shutil.rmtree(folder, ignore_errors=True)


def _fill(folder: Path, compiler: Compiler, source: Source) -> str:
    """Puts the outputs into the folder, and returns the compiler's warnings."""
    bound = caches.bound_in_bytes("CUZK_NB_CIRCOM_CACHE_MIB", _DEFAULT_MIB)
    entry = _entry(compiler, source)
    if (stored := caches.read_entry(entry, _FIRST_LINE)) is not None:
        caches.note_use(entry)
        with zipfile.ZipFile(io.BytesIO(stored)) as archive:
            archive.extractall(folder, OUTPUTS)
            return archive.read(_WARNINGS).decode()
    progress.report(f"compiling with {compiler.program.name}")
    warnings = compiler.compile(source, folder)
    # If an included file was edited meanwhile, there is no telling which version was compiled.
    if bound and entry == _entry(compiler, source):
        packed = _packed(folder, warnings)
        if len(packed) < bound:
            caches.write_entry(entry, _FIRST_LINE, packed)
            with suppress(OSError):  # The write failed, or another process is evicting too.
                caches.evict_beside(entry, bound)
    return warnings


def _entry(compiler: Compiler, source: Source) -> Path:
    includes = digest_of_includes(source.text, source.libraries)
    facts = (compiler.version, source.text, source.curve.name, source.level, includes)
    name = hashlib.sha256(repr(facts).encode()).hexdigest()
    return caches.cache_directory() / "circom-1" / f"{name}.build"


def _packed(folder: Path, warnings: str) -> bytes:
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr(_WARNINGS, warnings)
        for name in OUTPUTS:
            archive.write(folder / name, name)
    return file.getvalue()

"""Tells what a file holds, so that the writer in `storage.py` destroys nothing of value.

A file is judged by its contents. Its name counts only for the kinds that have no sure signature.
"""

import json
import re
import zlib
from enum import Enum
from pathlib import Path

HEAD_BYTES = 1 << 24
"""How much of a file is judged. A daemon may log a great deal before its first proof."""


class FileKind(Enum):
    """What a file can hold. Each value is the wording that error messages use for that kind."""

    ZKEY = "a .zkey proving key"
    CUZK_KEY = "a specialised .cuzk key"
    BELLMAN_KEY = "a bellman key"
    VERIFICATION_KEY = "a verification key"
    WITNESS = "a .wtns witness"
    WITNESS_LIST = "a JSON list that starts with 1, as a witness does"
    INPUTS = "a circuit's inputs"
    R1CS = "an .r1cs constraint system"
    WASM = "a .wasm module"
    SOURCE = "a circuit's source"
    SYMBOLS = "a circuit's signal names"
    PTAU = "a .ptau powers-of-tau file"
    DAEMON_LOG = "a cuzk daemon's log"
    ARCHIVE = "an archive"
    PUBLIC_SIGNALS = "a list of public signals"
    OTHER = "anything else, such as a proof or a saved timeline"

    def may_be_replaced_by(self, new: "FileKind") -> bool:
        if self is FileKind.WITNESS_LIST and new is FileKind.PUBLIC_SIGNALS:
            return True  # The old list may be public signals whose first is 1.
        return self in (new, FileKind.PUBLIC_SIGNALS, FileKind.OTHER)


_SIGNATURES = {
    rb"zkey": FileKind.ZKEY,
    rb"cuzk.\0\0\0": FileKind.CUZK_KEY,
    rb"wtns": FileKind.WITNESS,
    rb"r1cs": FileKind.R1CS,
    rb"ptau": FileKind.PTAU,
    rb"\0asm": FileKind.WASM,
    rb"\xfd7zXZ|PK\x03\x04|\x28\xb5\x2f\xfd|BZh\d|(?s:.{257})ustar": FileKind.ARCHIVE,
}
_SUFFIXES = {
    ".params": FileKind.BELLMAN_KEY,
    ".vk": FileKind.BELLMAN_KEY,
    ".circom": FileKind.SOURCE,
    ".sym": FileKind.SYMBOLS,
}

# These patterns are compiled on first use, because most commands need none of them.
_SAVED_TIMELINE = (
    r'\{\s*"(format":\s*"cuzk-nb trace|traceEvents)"'
    r"|<!DOCTYPE html>(?s:.{0,200})<title>cuzk-nb timeline<"
)
_DAEMON_LINE = r"TIMELINE,\d|CUZK_TIMING: |CUZK_NTT_H: |cuzk_(core|daemon|server)\b"
_SAVED_KERNELS = "CUZK_TIMING: gpu_tid=0 gpu_total_ms="
_SAVED_LINES = (
    rf"(?:{_SAVED_KERNELS}\d+\n"
    r"|TIMELINE,\d+,(?:SYNTH_START|GPU_QUEUE),[^,\n]*,(?:partition=\d+)?\n"
    r"|TIMELINE,\d+,(?:SYNTH_END|GPU_END),[^,\n]*,(?:\w+=\d+,)*(?:synth|gpu)_ms=\d+\n"
    r"|(TIMELINE,\d+,)GPU_PICKUP(,.*\n)\1GPU_START\2)*"
)
"""The only lines that `timeline.trace.log_text` writes."""

_VERIFICATION_KEY_MEMBER = r'"(vk_alpha_1|IC)"\s*:'
_TEXT_VALUE = r':\s*"(?!\s*[-+]?\d)'


def kind_of_file(path: Path) -> FileKind:
    with path.open("rb") as file:
        head = file.read(HEAD_BYTES)
    return kind_of_contents(head, path.suffix.lower())


def kind_of_contents(data: bytes, suffix: str = "") -> FileKind:
    """Tells a file's kind from `data`, which is all of it or at least its first `HEAD_BYTES`."""
    if data.startswith(b"\x1f\x8b"):
        try:  # Unlike the gzip module, this takes an archive that is cut short.
            data = zlib.decompressobj(wbits=31).decompress(data, HEAD_BYTES)
        except zlib.error:
            return FileKind.ARCHIVE
    for signature, kind in _SIGNATURES.items():
        if re.match(signature, data):
            return kind
    if _is_bellman_key(data):
        return FileKind.BELLMAN_KEY
    text = data[:HEAD_BYTES].decode(json.detect_encoding(data), "replace").lstrip()
    if not text:
        return FileKind.OTHER
    kind_of_text = _kind_of_text(text, is_cut=len(data) >= HEAD_BYTES)
    return kind_of_text or _SUFFIXES.get(suffix, FileKind.OTHER)


def _is_bellman_key(data: bytes) -> bool:
    """Whether the data is laid out as a bellman key, which has no signature.

    Such a key starts with three points of G1 and three of G2, then a counted list of points of G1.
    A `.vk` ends there. A `.params` goes on with the size of H, which is a power of two less one.
    """
    for point_bytes in (48, 64, 96):  # compressed BLS12-381, BN254, BLS12-381
        start = 9 * point_bytes + 4
        count = int.from_bytes(data[start - 4 : start], "big")
        end = start + count * point_bytes
        if count and end <= len(data):
            size_of_h = int.from_bytes(data[end : end + 4], "big")
            if end == len(data) or (size_of_h and (size_of_h + 1).bit_count() == 1):
                return True
    return False


def _kind_of_text(text: str, *, is_cut: bool) -> FileKind | None:
    if re.match(_SAVED_TIMELINE, text):
        return FileKind.OTHER
    if re.search(_DAEMON_LINE, text):
        return FileKind.OTHER if _is_saved_log(text, is_cut=is_cut) else FileKind.DAEMON_LOG
    if re.match(r'\[\s*"?(0x0*)?1"?\s*,', text):
        return FileKind.WITNESS_LIST
    if re.match(r'\[\s*["\d\]]', text):
        return FileKind.PUBLIC_SIGNALS
    if re.match(r'(\[\s*)?\{\s*"', text):
        if re.search(_VERIFICATION_KEY_MEMBER, text):
            return FileKind.VERIFICATION_KEY
        if '"pi_a"' in text or re.search(_TEXT_VALUE, text):
            return FileKind.OTHER
        return FileKind.INPUTS  # Every value is a number, or a list or object of numbers.
    if re.match(r"\d+,-?\d+,\d+,main\.", text):
        return FileKind.SYMBOLS
    if "pragma circom" in text:
        return FileKind.SOURCE
    return None


def _is_saved_log(text: str, *, is_cut: bool) -> bool:
    """Whether `save_timeline` wrote these lines, and not a daemon.

    A daemon's `TIMELINE` lines can look the same once they are filtered out of its log. But a
    daemon never prints `gpu_total_ms` by itself, and its clock starts before its first event.
    """
    saved = re.match(_SAVED_LINES, text)
    rest = text[saved.end() :] if saved else text
    if rest and not (is_cut and rest.count("\n") < 2):
        return False
    return _SAVED_KERNELS in text or text.startswith("TIMELINE,0,")

"""ChaCha's key stream (RFC 8439, section 2.3), from which Filecoin and snarkjs draw numbers."""

import struct

_BLOCK_BYTES = 64
_MASK = 2**32 - 1
_COLUMNS = ((0, 4, 8, 12), (1, 5, 9, 13), (2, 6, 10, 14), (3, 7, 11, 15))
_DIAGONALS = ((0, 5, 10, 15), (1, 6, 11, 12), (2, 7, 8, 13), (3, 4, 9, 14))


def key_stream(key: bytes, nonce: bytes, rounds: int, start: int, count: int) -> bytes:
    """Returns `count` bytes of the stream, from byte `start` on."""
    counters = range(start // _BLOCK_BYTES, -(-(start + count) // _BLOCK_BYTES))
    blocks = b"".join(_block(key, counter, nonce, rounds) for counter in counters)
    return blocks[start % _BLOCK_BYTES :][:count]


def _block(key: bytes, counter: int, nonce: bytes, rounds: int) -> bytes:
    first = struct.unpack("<16I", b"expand 32-byte k" + key + struct.pack("<I", counter) + nonce)
    x = list(first)
    for a, b, c, d in (_COLUMNS + _DIAGONALS) * (rounds // 2):
        for total, added, mixed, turn in ((a, b, d, 16), (c, d, b, 12), (a, b, d, 8), (c, d, b, 7)):
            x[total] = (x[total] + x[added]) & _MASK
            word = x[mixed] ^ x[total]
            x[mixed] = (word << turn | word >> (32 - turn)) & _MASK
    return struct.pack("<16I", *((new + old) & _MASK for new, old in zip(x, first, strict=True)))

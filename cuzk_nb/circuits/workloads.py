"""Real circuits of any size, with fresh inputs for every proof."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from cuzk_nb.circuits.frontend import Private, Public, PythonCircuit, PythonStatement
from cuzk_nb.circuits.gadgets.basic import from_bits, to_bits
from cuzk_nb.circuits.gadgets.poseidon import merkle_root, poseidon
from cuzk_nb.circuits.gadgets.sha256 import sha256
from cuzk_nb.circuits.signal import Signal
from cuzk_nb.circuits.statement import Workload
from cuzk_nb.circuits.subcircuit import fixed_subcircuit
from cuzk_nb.circuits.sums import ONE
from cuzk_nb.curves import BLS12_381, BN254, MAX_LOG_DOMAIN, SCALAR_WORDS
from cuzk_nb.errors import InputError
from cuzk_nb.kernels.scalars import random_scalars
from cuzk_nb.kernels.steps import Words
from cuzk_nb.timeline.words import counted

_LABEL_BITS = 254
"""Filecoin cuts SHA-256 digests to this length, so that they are field elements."""

_MOST_BLOCKS = 20
"""The number of SHA-256 blocks in one of Filecoin's labels."""

_ROWS_PER_BLOCK = 27_200
"""The most constraints for a block, its two labels' bits and its share of the Merkle paths."""

_PATH_LEVELS_PER_BLOCK = 1.12
"""With this many levels of Merkle path for each block, 1% of the wires are wide."""

Draw = Callable[[np.random.Generator, int], list[Words]]


class RandomWorkload(Workload):
    circuit: PythonCircuit

    def __init__(self, circuit: PythonCircuit, draw_inputs: Draw, partitions: int) -> None:
        self.circuit, self.partitions, self._draw_inputs = circuit, partitions, draw_inputs

    def draw(self) -> list[PythonStatement]:
        inputs = self._draw_inputs(np.random.default_rng(), self.partitions)
        return [PythonStatement(self.circuit, words, self.circuit.name) for words in inputs]

    def __repr__(self) -> str:
        return f"{counted(self.partitions, 'partition')} of {self.circuit!r}"


def porep(log_size: int = 16, partitions: int = 1) -> RandomWorkload:
    """A BLS12-381 workload in the shape of Filecoin's proof of replication, on a domain of
    2^log_size, from 16 to 27. It is not the network's circuit.

    For each public challenge the prover labels a node with SHA-256, from the replica's id and the
    labels of its parents, and opens that label in a Poseidon tree whose root is the output. Each
    job has its own replica, and each partition its own challenges and private data.
    """
    _check("log_size", log_size, 16, MAX_LOG_DOMAIN)
    _check("partitions", partitions, 1, 1 << 16)
    return RandomWorkload(*_porep(log_size), partitions)


def dense(log_size: int = 12, partitions: int = 1) -> RandomWorkload:
    """A chain of squarings on BN254 that fills a domain of 2^log_size, from 3 to 27.

    Every wire is full-width and in both A and B, which is a prover's most costly case.
    """
    _check("log_size", log_size, 3, MAX_LOG_DOMAIN)
    _check("partitions", partitions, 1, 1 << 16)
    return RandomWorkload(*_dense(log_size), partitions)


def _check(name: str, value: object, least: int, most: int) -> None:
    if not isinstance(value, int) or not least <= value <= most:
        raise InputError(f"{name}: expected an integer from {least} to {most}, got {value!r}")


@functools.lru_cache(4)
def _porep(log_size: int) -> tuple[PythonCircuit, Draw]:
    blocks = (1 << log_size) // _ROWS_PER_BLOCK
    count = -(-blocks // _MOST_BLOCKS)
    depth = round(_PATH_LEVELS_PER_BLOCK * blocks / count)
    # A block holds two labels. The replica's id, the challenge and the padding take three places.
    parent_counts = [2 * ((blocks + i) // count) - 3 for i in range(count)]

    def partition(replica_id: Signal, challenges: Any, parents: Any, siblings: Any) -> Any:
        groups: list[Any] = np.split(parents, np.cumsum(parent_counts)[:-1])
        nodes = [_open(replica_id, challenges[i], groups[i], siblings[i]) for i in range(count)]
        while len(nodes) > 1:  # Each challenge lies in a subtree of its own; these join them.
            pairs = [nodes[i : i + 2] for i in range(0, len(nodes), 2)]
            nodes = [poseidon(pair) if len(pair) == 2 else pair[0] for pair in pairs]
        return nodes[0]

    def labels(rng: np.random.Generator, n: int) -> Words:
        words = rng.integers(0, 2**64, (n, SCALAR_WORDS), np.uint64)
        words[:, -1] >>= 256 - _LABEL_BITS
        return words

    def draw_inputs(rng: np.random.Generator, partitions: int) -> list[Words]:
        replica_id, drawn = labels(rng, 1), []
        for _ in range(partitions):
            challenges = np.zeros((count, SCALAR_WORDS), np.uint64)
            challenges[:, 0] = rng.integers(0, 1 << depth, count)
            private = labels(rng, sum(parent_counts) + count * depth)
            drawn.append(np.concatenate([replica_id, challenges, private]))
        return drawn

    partition.__name__ = f"porep_{log_size}"
    partition.__annotations__ = {
        "replica_id": Public,
        "challenges": Public[count],
        "parents": Private[sum(parent_counts)],
        "siblings": Private[count, depth],
    }
    return PythonCircuit(partition, BLS12_381), draw_inputs


@fixed_subcircuit
def _open(replica_id: Signal, challenge: Signal, parents: Any, siblings: Any) -> Any:
    """The root of the subtree that has the challenged node's label at place `challenge`."""
    place = to_bits(challenge, len(siblings))
    fields = [to_bits(replica_id, _LABEL_BITS), place, *(to_bits(p, _LABEL_BITS) for p in parents)]
    digest = sha256(bit for bits in fields for bit in [*[0] * (256 - len(bits)), *bits[::-1]])
    return merkle_root(from_bits(digest[::-1][:_LABEL_BITS]), siblings, place)


@functools.lru_cache(4)
def _dense(log_size: int) -> tuple[PythonCircuit, Draw]:
    def chain(x: Signal) -> None:
        y = _squared(x, (1 << log_size) - 4)
        # The last square and the constant feed no square, so two true rows put them in A and B.
        y.tracer.constrain(y.linear(), ONE, y.linear())
        y.tracer.constrain(ONE, y.linear(), y.linear())

    def draw_inputs(rng: np.random.Generator, partitions: int) -> list[Words]:
        return [random_scalars(BN254, 1, rng) for _ in range(partitions)]

    chain.__name__, chain.__annotations__ = f"dense_{log_size}", {"x": Public}
    return PythonCircuit(chain, BN254), draw_inputs


@fixed_subcircuit
def _squared(x: Signal, times: int) -> Signal:
    """Squares x repeatedly. A long chain calls shorter ones, which keeps tracing quick."""
    while times > 1024:
        step = max(1024, 1 << (times - 1).bit_length() - 5)
        x, times = _squared(x, step), times - step
    for _ in range(times):
        x = x * x
    return x

"""A request for a proof, as plain data, and the protocol's names for kinds and circuits."""

import hashlib
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from grpc import StatusCode

from cuzk_nb import filecoin
from cuzk_nb.errors import InputError
from cuzk_nb.filecoin.sectors import SIZES, TITLES, SectorSize
from cuzk_nb.filecoin.statement import FilecoinJob
from cuzk_nb.serve import proving_pb2 as wire
from cuzk_nb.serve.refusal import Refusal

LONGEST_ID = 256
_MOST_VANILLA_PROOFS = 10_000

_LARGEST_SECTOR_BYTES = 32 << 10
"""One sector's vanilla proof for a WindowPoSt is smaller than this, at every size."""

_LEAST_WEIGHT = 64 << 10
"""A request counts as at least this many bytes, so that tiny ones are bounded too."""


class Kind(NamedTuple):
    name: str
    """As `cz.filecoin` has it."""
    status_name: str
    """As cuzk's status has it. Its metrics have an underscore for the hyphen."""
    circuit_prefix: str
    default_priority: int
    registered_proofs: range


POREP = Kind("porep", "porep-c2", "porep", wire.NORMAL, range(20))
SNAP = Kind("snap", "snap-update", "snap", wire.NORMAL, range(5))
WINDOW = Kind("window", "window-post", "wpost", wire.HIGH, range(5, 15))
WINNING = Kind("winning", "winning-post", "winning", wire.CRITICAL + 1, range(5))
"""Its priority is above any that a client can ask for."""

KINDS = {
    wire.POREP_SEAL_COMMIT: POREP,
    wire.SNAP_DEALS_UPDATE: SNAP,
    wire.WINDOW_POST_PARTITION: WINDOW,
    wire.WINNING_POST: WINNING,
}


class CircuitId(NamedTuple):
    kind: Kind
    size: SectorSize

    def __str__(self) -> str:
        """Gives the protocol's name, such as "porep-32g"."""
        return f"{self.kind.circuit_prefix}-{self.size.name.removesuffix('iB').lower()}"


def circuit_named(text: str) -> CircuitId:
    for circuit in (CircuitId(kind, size) for kind in KINDS.values() for size in SIZES):
        if str(circuit) == text:
            return circuit
    raise _invalid(
        "circuit_id: expected porep, snap, wpost or winning, a hyphen, and 2k, 8m, 512m, 32g or 64g"
    )


@dataclass(frozen=True, repr=False)
class Request:
    id: str
    kind: Kind
    priority: int
    payloads: tuple[bytes, ...]
    registered_proof: int
    miner: int
    sector_number: int
    randomness: bytes
    partition_index: int
    comm_r_old: bytes
    comm_r_new: bytes
    comm_d_new: bytes

    @classmethod
    def of(cls, message: wire.SubmitProofRequest) -> Self:
        if (kind := KINDS.get(message.proof_kind)) is None:
            raise _invalid(f"proof_kind: expected 1 to {len(KINDS)}, got {message.proof_kind}")
        if message.priority not in wire.Priority.values():
            raise _invalid(f"priority: expected 0 to {wire.CRITICAL}, got {message.priority}")
        if len(message.request_id) > LONGEST_ID:
            raise _invalid(f"request_id: expected at most {LONGEST_ID} characters")
        if len(message.vanilla_proofs) > _MOST_VANILLA_PROOFS:
            raise _invalid(f"vanilla_proofs: expected at most {_MOST_VANILLA_PROOFS:,}")
        listed = () if kind == POREP else tuple(message.vanilla_proofs)
        asked = None if kind == WINNING else message.priority
        return cls(
            id=message.request_id,
            kind=kind,
            priority=asked or kind.default_priority,
            payloads=listed or (message.vanilla_proof,),
            registered_proof=message.registered_proof,
            miner=message.miner_id,
            sector_number=message.sector_number,
            randomness=message.randomness,
            partition_index=message.partition_index,
            comm_r_old=message.comm_r_old,
            comm_r_new=message.comm_r_new,
            comm_d_new=message.comm_d_new,
        )

    @property
    def weight(self) -> int:
        """About how many bytes the request takes while it waits.

        A WindowPoSt counts as whole partitions, because reading it fills the last one up.
        """
        nbytes, count = sum(map(len, self.payloads)), len(self.payloads)
        if self.kind == WINDOW:
            each = min(len(self.payloads[0]), _LARGEST_SECTOR_BYTES)
            nbytes += -count % self._size.window_sectors * each
        others = (self.randomness, self.comm_r_old, self.comm_r_new, self.comm_d_new)
        return max(_LEAST_WEIGHT, nbytes + sum(map(len, others)))

    @property
    def _size(self) -> SectorSize:
        return SIZES[self.registered_proof % len(SIZES)]

    def digest(self) -> str:
        """Returns a hash of all that decides what is proved."""
        rest = vars(replace(self, id="", priority=0, payloads=()))
        state = hashlib.sha256(repr((rest, [*map(len, self.payloads)])).encode())
        for payload in self.payloads:
            state.update(payload)
        return state.hexdigest()

    def read(self) -> FilecoinJob:
        """Checks the payload, and makes a statement for each partition."""
        kind, payloads = self.kind, list(self.payloads)
        if kind == POREP:  # Its payload names its own size and version.
            if not self.miner:
                return filecoin.porep(payloads[0])
            return filecoin.porep(payloads[0], miner=self.miner, sector_number=self.sector_number)
        if self.registered_proof not in (known := kind.registered_proofs):
            raise InputError(
                f"registered_proof: expected {known[0]} to {known[-1]} for {TITLES[kind.name]}, "
                f"got {self.registered_proof}"
            )
        if kind == SNAP:
            return filecoin.snap(
                payloads,
                comm_r_old=self.comm_r_old,
                comm_r_new=self.comm_r_new,
                comm_d_new=self.comm_d_new,
                sector_size=self._size,
            )
        if kind == WINNING:
            return filecoin.winning_post(
                payloads, randomness=self.randomness, miner=self.miner, sector_size=self._size
            )
        return filecoin.window_post(
            payloads,
            randomness=self.randomness,
            miner=self.miner,
            sector_size=self._size,
            partition_index=self.partition_index,
            registered_proof=self.registered_proof,
        )


def _invalid(message: str) -> Refusal:
    return Refusal(StatusCode.INVALID_ARGUMENT, message)

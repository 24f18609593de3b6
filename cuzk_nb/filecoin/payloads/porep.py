"""Makes a job from the output of a seal's commit phase 1."""

import re
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from typing import Any

import msgspec
import numpy as np

from cuzk_nb.curves import SCALAR_WORDS
from cuzk_nb.errors import InputError, naming
from cuzk_nb.filecoin.circuits.porep import PARENT_NAMES
from cuzk_nb.filecoin.gadgets.poseidon import poseidon_of
from cuzk_nb.filecoin.payloads import commit_phase_1 as c1
from cuzk_nb.filecoin.payloads.arguments import commitment, contents, decoded, whole_number
from cuzk_nb.filecoin.payloads.paths import check_elements
from cuzk_nb.filecoin.sealing import VERSIONS, Seal, label
from cuzk_nb.filecoin.sectors import SIZES, TITLES, SectorSize
from cuzk_nb.filecoin.statement import FilecoinJob, FilecoinStatement, circuit_of
from cuzk_nb.kernels.scalars import to_ints, to_words
from cuzk_nb.kernels.steps import Words
from cuzk_nb.timeline.words import counted

_EXPECTED = "the JSON output of a seal's commit phase 1, bare or in Curio's wrapper"


def porep(
    payload: Any, *, miner: int | None = None, sector_number: int | None = None
) -> FilecoinJob:
    """A PoRep, from the output of commit phase 1: its file, its bytes, its text or its dictionary.

    The payload does not say whose sector it is. With `miner`, its replica id is checked against the
    one that the chain derives. That takes `sector_number` too, unless Curio's wrapper gives it.
    """
    return read_porep(payload, miner, sector_number, SIZES)


def read_porep(
    payload: Any, miner: int | None, sector_number: int | None, sizes: Sequence[SectorSize]
) -> FilecoinJob:
    """Does what `porep` does, for a payload of one of these sizes."""
    if miner is None and sector_number is not None:
        raise InputError("sector_number can only be checked together with miner")
    if isinstance(payload, Mapping):
        try:
            payload = msgspec.json.encode(payload)
        except (TypeError, ValueError, OverflowError, RecursionError) as error:
            raise InputError(f"expected a dictionary that JSON can hold: {error}") from None
    path, data = contents(payload)
    with naming(path) if path else nullcontext():
        wrapper = decoded(data, c1.Wrapper, _EXPECTED)
        if wrapper.Phase1Out is None:
            output = decoded(data, c1.Output, _EXPECTED)
        else:
            with naming("Phase1Out"):
                output = decoded(wrapper.Phase1Out, c1.Output, "the JSON output of commit phase 1")
        seal = _seal_named(output.registered_proof, sizes)
        if sector_number is None:
            sector_number = wrapper.SectorNum
        if miner is not None:
            _check_replica_id(seal, output, miner, sector_number)
        return _job(seal, output)


def _seal_named(name: str, sizes: Sequence[SectorSize]) -> Seal:
    if re.fullmatch(r"StackedDrg\w{4,6}V1_2_Feat_NonInteractivePoRep", name):
        raise InputError(
            f"{name} is a non-interactive PoRep. The chain takes that only as an aggregate of its "
            "proofs, which cuzk-nb cannot make"
        )
    for seal in (Seal(size, version) for size in sizes for version in VERSIONS):
        if seal.name == name:
            return seal
    raise InputError(f"expected a registered proof such as StackedDrg32GiBV1_1, got {name!r:.60}")


def _check_replica_id(seal: Seal, output: c1.Output, miner: Any, sector_number: Any) -> None:
    if sector_number is None:
        raise InputError("checking the miner takes sector_number too, which this payload lacks")
    whose = whole_number("miner", miner), whole_number("sector_number", sector_number)
    derived = seal.replica_id(*whose, bytes(output.ticket), bytes(output.comm_d))
    if derived != bytes(output.replica_id):
        raise InputError(
            f"the replica id is not that of miner {whose[0]}'s sector {whose[1]}, with this "
            "ticket and comm_d, so the chain would refuse the proof"
        )


def _job(seal: Seal, output: c1.Output) -> FilecoinJob:
    size, name = seal.size, f"{seal.size} {TITLES['porep']}"
    [partitions] = output.vanilla_proofs.values()
    if len(partitions) != size.porep_partitions:
        expected = counted(size.porep_partitions, "partition")
        raise InputError(f"expected {expected} for {seal.name}, got {len(partitions):,}")
    fields = ("replica_id", "comm_d", "comm_r")
    public = [commitment(field, bytes(getattr(output, field))) for field in fields]
    read = [
        _Partition(f"{name}, partition {k}", seal, output, k, challenges)
        for k, challenges in enumerate(partitions)
    ]
    circuit = circuit_of("porep", size)
    statements = [
        FilecoinStatement(
            circuit, x.name, public + x.positions, np.concatenate(x.given), objection=x.objection
        )
        for x in read
    ]
    return FilecoinJob(circuit, statements, name)


class _Partition:
    """Checks a partition's challenges, and collects what its circuit takes."""

    def __init__(
        self, name: str, seal: Seal, output: c1.Output, k: int, challenges: list[msgspec.Raw]
    ) -> None:
        self.name, self._seal, self._output = name, seal, output
        self.positions: list[int] = []
        self.given: list[Words] = []
        self.objection: str | None = None
        nodes = seal.challenges(
            bytes(output.replica_id), bytes(output.comm_r), bytes(output.seed), k
        )
        if len(challenges) != len(nodes):
            raise InputError(f"{name}: expected {len(nodes)} challenges, got {len(challenges):,}")
        for number, (node, text) in enumerate(zip(nodes, challenges, strict=True)):
            with naming(f"{name}, challenge {number}"):
                self._add(number, node, decoded(text, c1.Challenge, "its paths and columns"))

    def _add(self, number: int, node: int, challenge: c1.Challenge) -> None:
        size, parents = self._seal.size, self._seal.parents(node)
        columns = challenge.replica_column_proofs
        proofs = [*columns.drg_parents, *columns.exp_parents, columns.c_x]
        names = [*(f"the column of {name}" for name in PARENT_NAMES), "the node's column"]

        def of_data(_: int) -> str:
            return "the node's data in tree D"

        def of_replica(_: int) -> str:
            return "the node's replica in tree R"

        def of_column(index: int, *_: int) -> str:
            return f"{names[index]} in tree C"

        in_d = c1.paths_in([challenge.comm_d_proofs], size.tree_d, of_data)
        in_r = c1.paths_in([challenge.comm_r_last_proof], size.tree_r, of_replica)
        in_c = c1.paths_in([proof.inclusion_proof for proof in proofs], size.tree_r, of_column)
        if not self.given:  # The payload has comm_r_last and comm_c only as its paths' roots.
            self._add_roots(np.stack([in_r.roots[0], in_c.roots[-1]]))
        comm_r_last, comm_c = self.given[0]
        remark = "; the chain derives that from the replica id and the seed"
        in_d.check([node], c1.elements([self._output.comm_d]), of_data, remark)
        in_r.check([node], comm_r_last, of_replica)
        in_c.check([*parents, node], comm_c, of_column)

        for index, proof in enumerate(proofs):
            if (count := len(proof.column.rows)) != size.layers:
                raise InputError(
                    f"{of_column(index)}: expected {size.layers} labels, got {count:,}"
                )
        labels = c1.elements([row for proof in proofs for row in proof.column.rows])
        labels = labels.reshape(len(proofs), size.layers, SCALAR_WORDS)
        check_elements(labels, of_column)
        self._check_labels(number, node, labels)

        paths_in_c = in_c.with_places()
        self.positions += [node, *parents, node, node, node]
        self.given += [
            in_d.leaves,
            in_d.with_places()[0],
            np.concatenate([labels[:-1], paths_in_c[:-1]], axis=1).reshape(-1, SCALAR_WORDS),
            to_words(node >> place & 1 for place in range(64)),
            in_r.with_places()[0],
            paths_in_c[-1],
        ]

    def _add_roots(self, roots: Words) -> None:
        check_elements(roots, lambda _: "the roots of trees R and C")
        if poseidon_of(to_ints(roots)[::-1]) != int.from_bytes(self._output.comm_r, "little"):
            raise InputError(
                "comm_r is not the hash of the roots of trees C and R, as the paths of the node's "
                "column and of its replica name them"
            )
        self.given.append(roots)

    def _check_labels(self, number: int, node: int, labels: Words) -> None:
        """The circuit computes the node's labels, but cannot tell in which layer one is wrong."""
        *of_parents, own = ([row.tobytes() for row in column] for column in labels)
        replica_id = bytes(self._output.replica_id)
        for layer, stated in enumerate(own):
            if not self.objection and stated != label(replica_id, layer, node, of_parents):
                self.objection = (
                    f"challenge {number}: the node's label in layer {layer + 1} is not the hash of "
                    "its parents' labels"
                )

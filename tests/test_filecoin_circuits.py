"""Our Filecoin circuits against bellperson's, through what `tests/reference` wrote."""

import csv
import hashlib
import json
import pickle
import random

import pytest
from filecoin_support import CASES, CHALLENGES, PROVABLE, ROWS, R, fingerprints, job_of, size_of
from support import external

import cuzk_nb as cz
from cuzk_nb.curves import BLS12_381
from cuzk_nb.filecoin import parameters
from cuzk_nb.filecoin.challenges import post_challenges
from cuzk_nb.filecoin.gadgets.poseidon_constants import schedule
from cuzk_nb.filecoin.made_up_sectors import request
from cuzk_nb.filecoin.sealing import VERSIONS, Seal
from cuzk_nb.filecoin.sectors import SIZES, TITLES
from cuzk_nb.filecoin.statement import circuit_of
from cuzk_nb.kernels.scalars import RADIX

NETWORK = [f"{kind}/{size}" for kind in TITLES for size in SIZES]


@pytest.mark.parametrize("name", sorted({*NETWORK, *ROWS}))
def test_the_rows_are_bellpersons(name):
    kind, size = name.split("/")[:2]
    layers = 11 if name.endswith("/11-layers") else None
    assert fingerprints(circuit_of(kind, size_of(size, layers))) == ROWS[name]


@pytest.mark.parametrize("name", PROVABLE)
def test_the_inputs_are_the_verifiers_and_the_witness_is_bellpersons(name):
    for statement, theirs in zip(job_of(name).statements, CASES[name]["partitions"], strict=True):
        assert statement.public == [int(value, 16) for value in theirs["inputs"]]
        assert hashlib.sha256(statement.values(BLS12_381)).hexdigest() == theirs["witness"]


@pytest.mark.parametrize("name", [name for name in CHALLENGES if "porep" in name])
def test_a_large_seals_challenges_and_parents_are_the_crates(name):
    case = CHALLENGES[name]
    seal = Seal(size_of(case["size"]), VERSIONS[case["registered_proof"] // 5])
    [sector] = case["sectors"]
    ticket, comm_d, seed = (bytes.fromhex(case[x]) for x in ("ticket", "comm_d", "seed"))
    replica_id = seal.replica_id(case["miner"], sector["number"], ticket, comm_d)
    assert (seal.porep_id.hex(), replica_id.hex()) == (case["porep_id"], case["replica_id"])
    for k, nodes in case["challenges"].items():
        assert seal.challenges(replica_id, bytes.fromhex(sector["comm_r"]), seed, int(k)) == nodes
    assert {node: seal.parents(int(node)) for node in case["parents"]} == case["parents"]


@pytest.mark.parametrize("name", [name for name in CHALLENGES if "porep" not in name])
def test_a_large_posts_challenges_are_the_crates(name):
    case = CHALLENGES[name]
    size, randomness = size_of(case["size"]), bytes.fromhex(case["randomness"])
    for sector in case["sectors"]:
        before = sector["partition"] * size.window_sectors + sector["index"]
        first = 10 * before if name.endswith("v1") else 0
        counters = range(first, first + len(sector["challenges"]))
        assert post_challenges(size, randomness, sector["number"], counters) == sector["challenges"]


@pytest.mark.parametrize("arity", [2, 8, 11])
def test_poseidons_constants_are_those_that_supraseal_ships(arity):
    data = external(f"public/filecoin/poseidon/constants_{arity}").read_bytes()
    stored = [int.from_bytes(data[i : i + 32], "little") for i in range(0, len(data), 32)]
    first, rounds = schedule(arity)
    ours = [*first, *(constant for round in rounds[:-1] for constant in round.constants)]
    assert stored[: len(ours)] in (ours, [value * RADIX % R for value in ours])


def test_the_keys_have_the_published_names_digests_and_sizes():
    published = json.loads(external("public/filecoin/parameters.json").read_text())
    with external("public/filecoin/circuit-shapes.csv").open() as file:
        shapes = list(csv.DictReader(file))
    assert len(shapes) == len(NETWORK)
    for row in shapes:
        kind, size = row["circuit"], size_of(row["sector"])
        entry, circuit = published[parameters.file_name(kind, size)], circuit_of(kind, size)
        assert entry["sector_size"] == size.nbytes
        assert entry["digest"] == parameters.expected_digest(kind, size)
        inputs, in_b = circuit.shape.public + 1, circuit.used_wires(1).sum()
        in_a = inputs + circuit.used_wires(0)[inputs:].sum()
        in_g1 = circuit.shape.domain_size - 1 + circuit.wires + in_a + in_b
        assert 96 * (3 + in_g1) + 192 * (3 + in_b) + 4 * 6 == int(row["params_bytes"])


@pytest.mark.parametrize(
    ("kind", "size"),
    [(kind, size) for kind in TITLES for size in ("2KiB", "32KiB")] + [("winning", "64GiB")],
)
def test_a_made_up_sector_satisfies_every_row(kind, size, monkeypatch):
    monkeypatch.setattr("cuzk_nb.filecoin.payloads.porep.SIZES", [size_of(size)])
    job = request(kind, size_of(size), seed=random.Random(kind).getrandbits(8))()
    assert job.circuit.violation(job.statements[-1].values(BLS12_381), "made up") is None


def test_a_made_up_job_says_so_and_depends_on_its_seed():
    first, again, other = (cz.filecoin.made_up("window", 2048, seed=seed) for seed in (1, 1, 2))
    assert repr(first) == "<made-up 2KiB WindowPoSt: 1 partition>"
    assert first.statements[0].public == again.statements[0].public != other.statements[0].public
    assert "made up" in first.statements[0].witness(BLS12_381).notes[0]


def test_a_statement_travels_without_its_circuit():
    [statement] = job_of("winning-2KiB").statements
    sent = pickle.dumps(statement)
    assert len(sent) < 100_000 and pickle.loads(sent).circuit is statement.circuit


@pytest.mark.parametrize(
    ("kind", "size", "message"),
    [("PoRep", "2KiB", "a kind of proof of porep, window"), ("snap", "32GB", "a sector size of")],
)
def test_an_unknown_circuit_is_refused(kind, size, message):
    with pytest.raises(cz.CuzkError, match=message):
        cz.filecoin.circuit(kind, size)

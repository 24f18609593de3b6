"""What travels to the workers, and what they read from their own disks."""

import os
import shutil

import pytest
from cluster_support import PATIENCE, inputs_of, our_threads, until
from support import FIXTURES, witness_values

import cuzk_nb as cz
from cuzk_nb import example
from cuzk_nb.cluster import flight, shipping
from cuzk_nb.cluster.roster import Roster
from cuzk_nb.cluster.service import Service
from cuzk_nb.curves import BLS12_381, BN254


@pytest.fixture
def sent(monkeypatch):
    """The workers to which each key and each other part has been sent."""
    arrivals, ask = {"keys": [], "parts": []}, Roster.ask

    def spy(self, addresses, method, *given):
        if method is Service.unpack:
            arrivals[given[1]] += addresses
        return ask(self, addresses, method, *given)

    monkeypatch.setattr(Roster, "ask", spy)
    return arrivals


def test_proofs_in_order_from_a_key_that_is_sent_once(
    client, chain, sent, backend_name, monkeypatch
):
    monkeypatch.setattr(shipping, "PIECE_BYTES", 50_000)
    key = cz.setup(chain, backend="cpu")
    for _ in range(2):
        with cz.Prover(key, backend_name, cluster=client) as prover:
            run = prover.run([chain(i, i) for i in range(12)], cz.Tuning(lock="coarse"))
            assert run.verified and inputs_of(run) == list(range(12))
            assert run.backend == backend_name
            assert cz.verify(key, prover.prove(chain(7, 7)))
    assert sorted(sent["keys"]) == sorted(client.nthreads())
    assert len(sent["parts"]) == len(set(sent["parts"]))
    until(lambda: not our_threads(client))


def test_a_worker_computes_hints_without_their_python(client):
    def quotient_by(function):
        def body(a: cz.Public, b: cz.Private):
            quotient = cz.subcircuit(lambda x, y: cz.hint(function, x, y))(a, b)
            cz.assert_range(a - quotient * b, 4)
            cz.log("quotient", quotient)
            return quotient

        return cz.circuit(body)

    # The two have the same constraints, and a worker must not take one for the other.
    circuits = [quotient_by(lambda a, b: a // b), quotient_by(lambda a, b: a // b - 1)]
    with cz.Prover(cz.setup(circuits[0], backend="cpu"), "cpu", cluster=client) as prover:
        assert [prover.prove(c(23, 5)).public for c in circuits] == [[4, 23], [3, 23]]


@pytest.fixture
def sizes(monkeypatch):
    """The size of each packed statement."""
    sizes, packed = [], flight.packed
    monkeypatch.setattr(flight, "packed", lambda x: sizes.append(len((y := packed(x))[0])) or y)
    return sizes


def test_a_key_and_a_witness_come_from_paths_that_the_workers_see(client, sent, sizes, tmp_path):
    case = FIXTURES[BLS12_381]
    key = cz.load_key(shutil.copy(case / "circuit.zkey", tmp_path))
    run = cz.Prover(key, "cpu", cluster=client).run([case / "witness.wtns"] * 3)
    assert run.verified and sent == {"keys": [], "parts": []}
    assert len(sizes) == 3 and max(sizes) < 32 * key.wires / 10


def test_other_contents_at_the_same_paths_are_not_used(client, sent, tmp_path):
    case = FIXTURES[BN254]
    key = cz.load_key(path := shutil.copy(case / "circuit.zkey", tmp_path))
    shutil.copy(example.KEY, path)
    run = cz.Prover(key, "cpu", cluster=client).run([case / "witness.wtns"] * 3)
    assert run.verified and sorted(sent["keys"]) == sorted(client.nthreads())


@pytest.mark.parametrize("theirs", ["another witness", "nothing"])
def test_a_witness_file_is_known_by_its_contents(client, chain, key, tmp_path, monkeypatch, theirs):
    """The path leads each process to its own folder, where the size and the time are the same."""
    for folder, x in [("ours", 1), ("another witness", 2)]:
        (tmp_path / folder).mkdir()
        cz.save_witness(chain(x, x), path := tmp_path / folder / "witness.wtns")
        os.utime(path, (1e9, 1e9))
    (tmp_path / "nothing").mkdir()
    [before] = set(client.run(os.getcwd).values())
    monkeypatch.chdir(tmp_path / "ours")
    client.run(os.chdir, tmp_path / theirs)
    try:
        run = cz.Prover(key, "cpu", cluster=client).run(["/proc/self/cwd/witness.wtns"] * 4)
    finally:
        client.run(os.chdir, before)
    assert run.verified and inputs_of(run) == [1] * 4


def test_inputs_travel_and_witnesses_do_not(client, sizes):
    statement = cz.load_wasm(example.KEY.with_suffix(".wasm"))(example.KEY.with_name("input.json"))
    run = cz.Prover(cz.load_key(example.KEY), "cpu", cluster=client).run([statement] * 2)
    assert run.verified and run.proofs[0].public == witness_values(example.WITNESS)[1:2]
    assert 0 < max(sizes) < 32 * statement.wires / 10


def test_more_provers_than_a_worker_keeps_keys_for(one_worker, chain):
    keys = [cz.setup(chain, backend="cpu") for _ in range(6)]
    provers = [cz.Prover(key, "cpu", cluster=one_worker) for key in keys]
    for _ in range(2):
        futures = [prover.submit(chain(1, 1)) for prover in provers]
        assert all(cz.verify(k, x.result(PATIENCE)) for k, x in zip(keys, futures, strict=True))

"""The client accepts only a proof of the statement that it sent."""

from contextlib import contextmanager
from dataclasses import replace

import pytest
from cluster_support import inputs_of
from support import FIXTURES

import cuzk_nb as cz
from cuzk_nb.cluster import shipping
from cuzk_nb.cluster.service import Service
from cuzk_nb.curves import BN254


@contextmanager
def altered_reports(client, alter):
    """Has the Dask workers pass each report of a proof through `alter`."""

    def apply():
        def prove(*arguments):
            report = Service.honest(*arguments)
            return alter(report) if report.proof else report

        Service.honest, Service.prove = Service.prove, prove

    client.run(apply)
    try:
        yield
    finally:
        client.run(lambda: setattr(Service, "prove", Service.honest))


@pytest.mark.parametrize("verify", [True, False])
@pytest.mark.parametrize("kind", ["file", "values", "small Python", "large Python"])
def test_a_valid_proof_of_another_statement_is_refused(
    client, chain, key, tmp_path, monkeypatch, kind, verify
):
    cz.save_witness(statement := chain(1, 1), tmp_path / "witness.wtns")
    sources = {"file": tmp_path / "witness.wtns", "values": statement.values(BN254)}
    if kind == "large Python":
        monkeypatch.setattr(shipping, "MOST_WIRES_RECOMPUTED", 0)
    prover, source = cz.Prover(key, "cpu", cluster=client), sources.get(kind, statement)
    assert prover.prove(source).public == statement.public
    other = prover.prove(chain(2, 2))
    with (
        altered_reports(client, lambda report: replace(report, proof=other)),
        pytest.raises(cz.CuzkError, match=r"worker \d \(tcp.* a proof that is not of"),
    ):
        prover.prove(source, verify=verify)


@pytest.mark.parametrize("is_small", [True, False])
def test_a_wrong_public_signal_of_a_wasm_is_refused(client, monkeypatch, is_small):
    """Of a large one, the client knows only the inputs, and which signals should be among them."""
    case = FIXTURES[BN254]
    key = cz.load_key(case / "circuit.zkey", r1cs=case / "circuit.r1cs")
    statement = cz.load_wasm(case / "circuit.wasm")(case.parent / "mixed.input.json")
    if not is_small:
        monkeypatch.setattr(shipping, "MOST_WASM_WIRES_RECOMPUTED", 0)
    prover = cz.Prover(key, "cpu", cluster=client)
    public = list((proof := prover.prove(statement)).public)
    public[0 if is_small else -1] += 1 << 100
    wrong = replace(proof, public=public)
    with (
        altered_reports(client, lambda report: replace(report, proof=wrong)),
        pytest.raises(cz.CuzkError, match="a proof that is not of"),
    ):
        prover.prove(statement, verify=False)


def test_the_reply_to_another_statement_is_refused(client, chain, key):
    with (
        altered_reports(client, lambda report: replace(report, digest="0" * 64)),
        pytest.raises(cz.CuzkError, match="a proof that is not of chain"),
    ):
        cz.Prover(key, "cpu", cluster=client).prove(chain(1, 1))


def test_the_client_verifies_each_proof_itself(client, chain, key):
    def damage(report):
        return replace(report, proof=replace(report.proof, c=report.proof.a))

    prover = cz.Prover(key, "cpu", cluster=client)
    with altered_reports(client, damage):
        assert not cz.verify(key, prover.prove(chain(1, 1), verify=False))
        with pytest.raises(cz.CuzkError, match=r"worker .* a proof that does not verify"):
            prover.prove(chain(1, 1))


def test_a_bad_witness_fails_its_own_job_once(client, chain, key):
    unsatisfying = chain(3, 3).values(BN254)
    unsatisfying[5, 0] += 1
    jobs = [chain(0, 0), chain(1, 2), unsatisfying, "absent.wtns", [1, 2, 3], chain(5, 5)]
    with pytest.raises(cz.CuzkError, match="4 of 6 jobs failed") as raised:
        cz.Prover(key, "cpu", cluster=client).run(jobs)
    run = raised.value.run
    assert inputs_of(run) == [0, 5]
    errors = [str(job.error) for job in run.jobs[1:5]]
    causes = ["is violated", "is violated", "absent.wtns: cannot read", "but it has 3"]
    assert all(cause in error for cause, error in zip(causes, errors, strict=True))
    assert len(run.timeline.analysis.rows("synthesis", "synthesize")) == 4

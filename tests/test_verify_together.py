"""Proofs that wait for a finalizer are verified together, and only the invalid ones fail."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache
from itertools import pairwise
from types import SimpleNamespace

import pytest
from test_engine import PATIENCE, no_thread_is_left, spans_of, until
from test_verify import load, outside_subgroup

import cuzk_nb as cz
from cuzk_nb.curves import BLS12_381
from cuzk_nb.groth16 import verify as verify_module
from cuzk_nb.groth16.verify import which_are_valid
from cuzk_nb.kernels.points import Point
from cuzk_nb.pipeline import task as task_module
from cuzk_nb.pipeline.scheduler import the_scheduler
from cuzk_nb.scheduling.policy import MOST_TOGETHER
from cuzk_nb.scheduling.state import Phase

__all__ = ["no_thread_is_left"]

COUNT = 5
BAD_PLACES = [(), (0,), (4,), (1, 3), tuple(range(COUNT))]


@cache
def square_on(curve):
    @cz.circuit(curve=curve.name)
    def square(x: cz.Private, y: cz.Public):
        cz.assert_equal(x * x, y)

    return cz.setup(square, backend="cpu")


def witness(x, *, is_valid=True):
    """Bare values are not checked before they are proved, so only the verifier finds bad ones."""
    return [1, x * x + (not is_valid), x]


@cache
def valid_proofs(curve):
    return cz.Prover(square_on(curve), "cpu").run([witness(x) for x in range(2, 2 + COUNT)]).proofs


def with_c_moved(proof, curve, amount):
    c = Point.from_coordinates(curve.g1, proof.c) + amount * Point.generator(curve.g1)
    return replace(proof, c=c.coordinates())


@pytest.fixture
def checks(monkeypatch):
    """Lists the weights of each check."""
    seen, hold = [], verify_module._hold_together

    def spy(vk, proofs, weights):
        seen.append(weights)
        return hold(vk, proofs, weights)

    monkeypatch.setattr(verify_module, "_hold_together", spy)
    return seen


@pytest.mark.parametrize("bad", BAD_PLACES, ids=str)
def test_exactly_the_invalid_proofs_are_found(curve, bad, checks):
    proofs = [with_c_moved(x, curve, int(i in bad)) for i, x in enumerate(valid_proofs(curve))]
    checks.clear()
    assert which_are_valid(square_on(curve).vk, proofs) == [i not in bad for i in range(COUNT)]
    assert len(checks) == (1 + COUNT if bad else 1)


@pytest.mark.parametrize("places", [(0, 1), (2, 4)], ids=str)
def test_errors_that_cancel_under_equal_weights_are_found(curve, places):
    vk, (first, second) = square_on(curve).vk, places
    moved, swapped = list(valid_proofs(curve)), list(valid_proofs(curve))
    moved[first] = with_c_moved(moved[first], curve, 7)
    moved[second] = with_c_moved(moved[second], curve, -7)
    swapped[first] = replace(swapped[first], public=moved[second].public)
    swapped[second] = replace(swapped[second], public=moved[first].public)
    for proofs in (moved, swapped):
        assert verify_module._hold_together(vk, proofs, [3] * COUNT)
        assert which_are_valid(vk, proofs) == [i not in places for i in range(COUNT)]


def test_the_weights_are_long_and_never_used_again(curve, checks):
    proofs = valid_proofs(curve)
    checks.clear()
    for _ in range(8):
        which_are_valid(square_on(curve).vk, proofs)
    drawn = [weight for weights in checks for weight in weights[1:]]
    assert len(set(drawn)) == 8 * (COUNT - 1) and max(drawn).bit_length() == 128


def test_every_proof_gets_the_checks_of_a_single_one(case, curve):
    vk, proof = load(case)
    (x, y), (first, *others) = proof.a, proof.public
    changes = [
        {"curve": "another"},
        {"public": proof.public[:-1]},
        {"public": [first + curve.r, *others]},
        {"public": [first - curve.r, *others]},
        {"a": (x + curve.q, y)},
        {"a": (x - curve.q, y)},
        {"a": (x, y ^ 1)},
        {"a": (x, y, proof.b[0]), "b": proof.b[1:]},
        {"b": tuple(proof.b[i] for i in (1, 0, 3, 2))},
        {"b": outside_subgroup(curve.g2)},
        {"a": (0, 0)},
        {"b": (0, 0, 0, 0)},
        {"c": (0, 0)},
    ]
    for change in changes:
        bad = replace(proof, **change)
        assert not cz.verify(vk, bad)
        assert which_are_valid(vk, [proof, bad, proof]) == [True, False, True], change


@pytest.mark.parametrize("name", ["a", "c"])
def test_a_part_outside_the_subgroup_is_found_though_the_pairing_ignores_it(name):
    group, proof = BLS12_381.g1, valid_proofs(BLS12_381)[0]
    stray = Point.from_coordinates(group, outside_subgroup(group))
    part = (BLS12_381.r - 1) * stray + stray
    point = Point.from_coordinates(group, getattr(proof, name)) + part
    bad = replace(proof, **{name: point.coordinates()})
    assert which_are_valid(square_on(BLS12_381).vk, [proof, bad]) == [True, False]


def test_b_must_be_in_its_subgroup_even_where_the_equation_leaves_it_out(curve):
    """With A at infinity, B is in no pairing. Under this key the other three cancel."""
    g1, g2 = Point.generator(curve.g1), Point.generator(curve.g2)
    vk = replace(square_on(curve).vk, alpha_g1=g1, beta_g2=g2, gamma_g2=g2, delta_g2=g2)
    vk = replace(vk, ic=g1.words.reshape(1, -1))
    good = cz.Proof(curve.name, (0, 0), g2.coordinates(), (-2 * g1).coordinates(), [])
    proofs = [good, replace(good, b=outside_subgroup(curve.g2)), replace(good, b=(1, 2, 3, 4))]
    assert which_are_valid(vk, proofs) == [cz.verify(vk, x) for x in proofs] == [True, False, False]


@pytest.fixture
def held(curve, monkeypatch):
    """A prover whose only finalizer is busy until `release` is told how many proofs must wait."""
    prover, released, batches = cz.Prover(square_on(curve), "cpu"), threading.Event(), []
    line = prover._site._line

    def spy(vk, proofs):
        assert released.wait(PATIENCE)
        batches.append(sorted(proof.public[0] for proof in proofs))
        return which_are_valid(vk, proofs)

    def release(waiting):
        until(lambda: sum(x.phase is Phase.PROVED for x in list(line.admitted)) == waiting)
        released.set()

    monkeypatch.setattr(the_scheduler()._state, "finalizers", 1)
    monkeypatch.setattr(task_module, "which_are_valid", spy)
    with prover:
        until(prover.submit(witness(1)).running)
        yield SimpleNamespace(prover=prover, release=release, batches=batches)
        released.set()


def alone(key, values):
    return cz.Prover(key, "cpu").submit(values).exception()


@pytest.mark.parametrize("bad", BAD_PLACES, ids=str)
def test_submitted_proofs_fail_as_they_would_alone(held, bad):
    witnesses = [witness(2 + i, is_valid=i not in bad) for i in range(COUNT)]
    futures = [held.prover.submit(values) for values in witnesses]
    held.release(COUNT)
    errors = [future.exception(PATIENCE) for future in futures]
    assert list(map(len, held.batches)) == [1, COUNT]
    for i, (values, future, error) in enumerate(zip(witnesses, futures, errors, strict=True)):
        if i in bad:
            assert repr(error) == repr(alone(held.prover.key, values)) and "constraint 0" in str(
                error
            )
        else:
            assert future.result().public == [values[1]]
            assert cz.verify(held.prover.key, future.result())


@pytest.mark.parametrize("bad", BAD_PLACES, ids=str)
def test_a_run_fails_only_the_bad_jobs_and_divides_the_time_of_the_check(held, bad):
    witnesses = [witness(2 + i, is_valid=i not in bad) for i in range(COUNT)]
    with ThreadPoolExecutor(1) as pool:
        ended = pool.submit(held.prover.run, witnesses)
        held.release(COUNT)
    run = held.prover.last_run
    assert list(map(len, held.batches)) == [1, COUNT] and bool(ended.exception()) == bool(bad)
    assert [job.error is None for job in run.jobs] == [i not in bad for i in range(COUNT)]
    assert [x.public[0] for x in run.proofs] == [(2 + i) ** 2 for i in range(COUNT) if i not in bad]
    parts = spans_of(run, "finalize", "verify")
    assert [span.job for span in parts] == [job.name for job in run.jobs]
    assert all(one.end == after.start for one, after in pairwise(parts))
    assert parts[-1].end - spans_of(run, "synthesis")[0].start <= run.seconds
    assert [span.seconds for span in parts] == pytest.approx([parts[0].seconds] * COUNT)
    assert max(span.end for span in spans_of(run, "finalize", "blind")) <= parts[0].start


def test_a_batch_is_bounded_and_has_one_priority_and_nothing_unverified(held):
    usual = [held.prover.submit(witness(x)) for x in range(10, 12 + MOST_TOGETHER)]
    unverified = held.prover.submit(witness(4, is_valid=False), verify=False)
    urgent = [held.prover.submit(witness(x), priority=1) for x in (2, 3)]
    held.release(len(usual) + 3)
    squares = [future.result(PATIENCE).public[0] for future in usual]
    assert held.batches == [[1], [4, 9], squares[:MOST_TOGETHER], squares[MOST_TOGETHER:]]
    assert unverified.result(PATIENCE).public == [17] and all(x.result() for x in urgent)


def test_the_proofs_of_a_batch_are_blinded_independently(held):
    futures = [held.prover.submit(witness(2)) for _ in range(COUNT)]
    held.release(COUNT)
    proofs = [future.result(PATIENCE) for future in futures]
    assert list(map(len, held.batches)) == [1, COUNT]
    assert len({x.a for x in proofs}) == len({x.c for x in proofs}) == COUNT


def test_an_error_in_one_proofs_blinding_or_explanation_stays_its_own(held, monkeypatch):
    blind = task_module.blind
    monkeypatch.setattr(task_module, "blind", lambda *x: blind(*x) if x[2] != [4] else 1 / 0)
    monkeypatch.setattr(task_module, "explain_failure", lambda *_: {}["absent"])
    futures = [held.prover.submit(witness(x, is_valid=x != 3)) for x in (2, 3, 4)]
    held.release(3)
    errors = [type(future.exception(PATIENCE)) for future in futures]
    assert errors == [ZeroDivisionError, KeyError, type(None)]


def test_a_check_that_breaks_returns_no_proof(held, monkeypatch):
    monkeypatch.setattr(verify_module, "_hold_together", lambda *_: 1 / 0)
    futures = [held.prover.submit(witness(x)) for x in (2, 3, 4)]
    held.release(3)
    assert all(isinstance(future.exception(PATIENCE), ZeroDivisionError) for future in futures)

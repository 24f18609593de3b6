"""Long sums take work in proportion to their length, and their terms keep their order."""

import warnings

import numpy as np
import pytest

import cuzk_nb as cz
from cuzk_nb.circuits import signal, sums
from cuzk_nb.curves import BN254


@pytest.mark.parametrize("seed", range(40))
def test_deferred_sums_equal_copied_ones_in_order_too(seed, monkeypatch):
    """In a field of 7 elements, terms cancel and come back all the time."""
    monkeypatch.setattr(sums, "_LONGEST_COPIED", 2)
    rng, r = np.random.default_rng(seed), 7
    pairs, deferred = [({}, {})], 0
    for _ in range(400):
        short = {int(w): int(rng.integers(1, r)) for w in rng.integers(60, size=rng.integers(3))}
        recent = pairs[-min(len(pairs), int(rng.geometric(0.8)))]
        other = pairs[rng.integers(len(pairs))] if rng.random() < 0.05 else (short, short)
        first, second = (recent, other) if rng.random() < 0.5 else (other, recent)
        k = int(rng.integers(1, r))
        pairs.append(
            (sums.combined(first[0], k, second[0], r), sums.copied(first[1], k, second[1], r))
        )
        deferred += isinstance(pairs[-1][0], sums.DeferredSum)
    assert deferred > 100
    for index in rng.permutation(len(pairs)):
        lazy, eager = pairs[index]
        assert list(sums.terms_of(lazy).items()) == list(eager.items())


def horner(step):
    def evaluate(x):
        total = 0
        for term in x:
            total = step(total, term)
        return total

    return evaluate


FORMS = {
    "sum": sum,
    "numpy's sum": lambda x: x.sum(),
    "dot product": lambda x: x @ x[::-1],
    "with constants": lambda x: x @ np.arange(len(x)),
    "Horner": horner(lambda total, term: total * 3 + term),
    "Horner, term first": horner(lambda total, term: term - 5 * total),
    "doubling": horner(lambda total, term: total + total + term),
    "negating": horner(lambda total, term: -total + term * term + 1),
    "running sums": lambda x: np.cumsum(x)[-1],
}


@pytest.mark.parametrize("name", FORMS)
def test_four_times_the_terms_take_about_four_times_the_work(name, monkeypatch):
    touched, copied, worked_off = [], sums.copied, sums.DeferredSum._worked_off

    def counting_copies(first, k, second, r):
        touched[-1] += len(first) + len(second)
        return copied(first, k, second, r)

    def counting_notes(self):
        touched[-1] += self.length + self.work
        return worked_off(self)

    monkeypatch.setattr(sums, "copied", counting_copies)
    monkeypatch.setattr(signal, "copied", counting_copies)
    monkeypatch.setattr(sums.DeferredSum, "_worked_off", counting_notes)
    for n in (1000, 4000):
        touched.append(0)

        @cz.circuit
        def total(x: cz.Private[n]):
            return FORMS[name](x)

    assert touched[1] < 5 * touched[0]
    values = np.arange(n).astype(object)
    assert total(values).public == [FORMS[name](values) % BN254.r]


def running_total(step):
    def total(x: cz.Private[600]):
        return horner(step)(x)

    return cz.circuit(total)


def test_a_range_checked_running_total_says_how_to_avoid_its_growth():
    def checked(total, x):
        cz.assert_range(total + x, 16)
        return total + x

    with pytest.warns(RuntimeWarning, match=r"(?s)square.*assert_range.*from_bits") as caught:
        growing = running_total(checked)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        advised = running_total(lambda total, x: cz.from_bits(cz.to_bits(total + x, 16)))
    assert len(caught) == 1 and advised.terms < growing.terms / 3
    assert advised([100] * 600).public == growing([100] * 600).public == [60_000]

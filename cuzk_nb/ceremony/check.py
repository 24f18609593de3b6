"""`cz.check_key`: whether a key follows from its circuit, a `.ptau` and its contributions.

It makes the first key again. Most parts must equal it, and those that δ divides must be in the
right ratio to it, which one pairing check of a random sum shows for a whole list.
"""

import hashlib
import secrets
from typing import Any

import numpy as np

from cuzk_nb import progress
from cuzk_nb.ceremony.draws import Draws
from cuzk_nb.ceremony.first_key import first_key
from cuzk_nb.ceremony.given_key import ceremony_of, check_subgroups, whole_key
from cuzk_nb.curves import SCALAR_WORDS
from cuzk_nb.errors import InputError, ProofError, naming
from cuzk_nb.formats.circuits import as_circuit
from cuzk_nb.formats.key_files import warn_if_forgeable
from cuzk_nb.formats.sources import BinarySource
from cuzk_nb.groth16.ceremony_record import Ceremony, Contribution, hashed_points
from cuzk_nb.groth16.keys import ProvingKey, with_circuit
from cuzk_nb.kernels.backend import Backend
from cuzk_nb.kernels.choice import choose_backend
from cuzk_nb.kernels.msm import sliced_msm
from cuzk_nb.kernels.points import Point, pairing_product_is_one
from cuzk_nb.kernels.scalars import evaluate_polynomial, to_words
from cuzk_nb.kernels.steps import Words

_WEIGHT_WORDS = 2
"""The weights of a random sum have 128 bits, so a wrong list passes with probability 2^-128."""


class _Objection(Exception):
    """A reason why the key is not what it should be."""


def check_key(
    key: ProvingKey | BinarySource,
    circuit: Any,
    *,
    ptau: BinarySource,
    backend: str | Backend = "auto",
) -> Ceremony:
    """Checks a key, or a zkey's path or bytes, and returns its record of contributions.

    A key that does not follow from the circuit and the `.ptau` raises an error that names the
    fault. The `.ptau` itself is trusted.
    """
    key, circuit, chosen = whole_key(key), as_circuit(circuit), choose_backend(backend)
    progress.report(f"checking the key against {circuit.name}")
    try:
        try:
            with_circuit(key, circuit)
            ceremony = ceremony_of(key)
            check_subgroups(key)
        except InputError as error:
            raise _Objection(error) from None
        first = first_key(circuit, ptau, chosen)
        _check_unchanged_parts(key, first)
        _check_delta(key, _final_delta(ceremony, Point.generator(key.curve.g1)))
        _check_divided_parts(key, first, chosen)
    except _Objection as objection:
        raise ProofError(f"{key.name}: the key fails the check: {objection}") from None
    warn_if_forgeable(key.vk, key.name)
    return ceremony


def _check_unchanged_parts(key: ProvingKey, first: ProvingKey) -> None:
    assert key.unused and first.unused and key.ceremony and first.ceremony
    if key.vk.alpha_g1 != first.vk.alpha_g1:
        raise _Objection("its alpha is not this .ptau's, so it may be from another one")
    are_equal = {
        "domain": key.domain_size == first.domain_size,
        "beta in G1": key.unused.beta_g1 == first.unused.beta_g1,
        "beta in G2": key.vk.beta_g2 == first.vk.beta_g2,
        "gamma": key.vk.gamma_g2 == first.vk.gamma_g2,
        "list IC": np.array_equal(key.vk.ic, first.vk.ic),
        "list A": key.a_query.equals(first.a_query),
        "list B in G1": key.unused.b_g1.equals(first.unused.b_g1),
        "list B in G2": key.b_query.equals(first.b_query),
    }
    for part, is_equal in are_equal.items():
        if not is_equal:
            raise _Objection(f"its {part} is not the one that the circuit and the .ptau give")
    if key.ceremony.circuit_hash != first.ceremony.circuit_hash:
        raise _Objection(
            "its circuit hash is not the one that the circuit and the .ptau give. Use the very "
            "file that the setup used: another power of the same ceremony can give another hash"
        )


def _final_delta(ceremony: Ceremony, delta: Point) -> Point:
    """Checks each contribution, starting from `delta`, and returns [δ]₁ after the last."""
    record = hashlib.blake2b(ceremony.circuit_hash)
    meter = progress.Meter("checking the contributions", len(ceremony.contributions))
    for number, contribution in enumerate(ceremony.contributions, 1):
        challenge = record.copy()
        challenge.update(hashed_points(contribution.s, contribution.s_times_x))
        with naming(f"contribution {number}"):
            if fault := _fault_of(contribution, challenge.digest(), delta):
                raise _Objection(f"contribution {number} {fault}")
        record.update(contribution.hashed_bytes())
        delta = contribution.delta_after
        meter.advance(1)
    return delta


def _fault_of(contribution: Contribution, challenge: bytes, delta_before: Point) -> str | None:
    s, s_times_x, curve = contribution.s, contribution.s_times_x, delta_before.group.curve
    if any(point.is_infinity or not point.in_subgroup() for point in contribution.points):
        return "has a point that is infinity or outside its subgroup"
    if contribution.challenge != challenge:
        return "does not follow the record before it"
    x_in_g2 = (Draws(challenge).point(curve.g2), contribution.r_times_x)
    if not _have_same_ratio((s, s_times_x), x_in_g2):
        return "does not prove that its secret was known"
    if not _have_same_ratio((delta_before, contribution.delta_after), x_in_g2):
        return "does not multiply delta by its secret"
    if contribution.beacon is not None:
        draws = Draws.of_beacon(contribution.beacon)
        x = draws.element(curve.r)
        if s != draws.point(curve.g1) or s_times_x != x * s:
            return "does not have the secret that its beacon gives"
    return None


def _check_delta(key: ProvingKey, delta: Point) -> None:
    assert key.unused is not None
    p1, p2 = Point.generator(key.curve.g1), Point.generator(key.curve.g2)
    if key.unused.delta_g1 != delta or not _have_same_ratio((p1, delta), (p2, key.vk.delta_g2)):
        raise _Objection("its delta is not the one that its contributions give")


def _check_divided_parts(key: ProvingKey, first: ProvingKey, backend: Backend) -> None:
    curve = key.curve
    l_weights, h_weights = _weights(key.l_query.length), _weights(key.domain_size)
    # No proof uses H's highest degree, and a key that has been through bellman's form has lost it.
    # Weights with Σ weights[j]·ω^j = 0 are the values of a polynomial without that degree.
    h_weights[0] = 0
    rest = evaluate_polynomial(curve, h_weights, key.qap.g**2 % curve.r)
    h_weights[0] = to_words([-rest % curve.r])

    lists = {
        "C": (key.l_query, first.l_query, l_weights),
        "H": (key.h_query, first.h_query, h_weights),
    }
    meter = progress.Meter("checking the key's points", 2 * (len(l_weights) + len(h_weights)))
    for name, (divided, undivided, weights) in lists.items():
        sums = tuple(sliced_msm(backend, x, weights, meter.advance) for x in (divided, undivided))
        if not _have_same_ratio((sums[0], sums[1]), (first.vk.delta_g2, key.vk.delta_g2)):
            raise _Objection(f"its list {name} is not the first key's divided by delta")


def _weights(count: int) -> Words:
    weights = np.zeros((count, SCALAR_WORDS), np.uint64)
    drawn = np.frombuffer(secrets.token_bytes(8 * _WEIGHT_WORDS * count), np.uint64)
    weights[:, :_WEIGHT_WORDS] = drawn.reshape(count, _WEIGHT_WORDS)
    return weights


def _have_same_ratio(in_g1: tuple[Point, Point], in_g2: tuple[Point, Point]) -> bool:
    """Whether one factor takes the first point to the second in both pairs."""
    (p, p_times), (q, q_times) = in_g1, in_g2
    return pairing_product_is_one([(p, q_times), (-p_times, q)])

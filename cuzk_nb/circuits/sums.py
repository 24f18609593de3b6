"""Sums of wires, built in time proportional to their length.

Adding a term to a long sum would copy it, so `sum(x)` would take quadratic time. Such a step is
only noted, and the notes are worked off together. The terms come out in the order that copying
gives, because that order is part of a circuit's digest, and so of the name of its cached key.
"""

from itertools import count

Sum = dict[int, int]
"""A linear combination, as a nonzero coefficient for each wire. It is never changed once made."""

ONE: Sum = {0: 1}

Formula = tuple[Sum, Sum, Sum]
"""The sums a, b and c of the value a·b + c."""

_LONGEST_COPIED = 128
"""A sum of up to this many terms is quicker to copy than to defer."""


class DeferredSum:
    """The sum scale·long + short, not yet worked out. The terms of `short` come first or last."""

    __slots__ = ("_is_short_first", "_long", "_r", "_scale", "_short", "length", "work")

    def __init__(self, long: "AnySum", scale: int, short: Sum, is_short_first: bool, r: int):
        self._long, self._scale, self._short = long, scale, short
        self._is_short_first, self._r = is_short_first, r
        self.length: int = _length(long)
        """The number of terms in the finished sum that this chain of steps starts from."""
        self.work: int = len(short) + 1 + (long.work if isinstance(long, DeferredSum) else 0)
        """The number of steps and terms noted since that finished sum."""

    def terms(self) -> Sum:
        if self.work:
            self._long = self._worked_off()
            self._short, self.length, self.work = {}, len(self._long), 0
        assert isinstance(self._long, dict)
        return self._long

    def _worked_off(self) -> Sum:
        r, link, scale = self._r, self, 1
        steps: list[tuple[Sum, int, bool]] = []
        while True:  # A step's terms are multiplied by the scale of every later step.
            steps.append((link._short, scale, link._is_short_first))
            scale = scale * link._scale % r
            if not (isinstance(link._long, DeferredSum) and link._long.work):
                break
            link = link._long
        steps.append((terms_of(link._long), scale, False))

        total: Sum = {}
        places: dict[int, int] = {}
        front, back = count(-1, -1), count()
        for short, scale, is_first in reversed(steps):
            for wire in reversed(short) if is_first else short:
                if is_first or wire not in total:
                    places[wire] = next(front if is_first else back)
                total[wire] = (total.get(wire, 0) + scale * short[wire]) % r
                if not total[wire]:
                    del total[wire]
        return {wire: total[wire] for wire in sorted(total, key=places.__getitem__)}


AnySum = Sum | DeferredSum


def terms_of(value: AnySum) -> Sum:
    return value if isinstance(value, dict) else value.terms()


def combined(first: AnySum, k: int, second: AnySum, r: int) -> AnySum:
    """Returns first + k·second. The terms of `first` keep their order, and new ones follow."""
    if k % r == 0:
        return first
    if first is second:
        return combined({}, k + 1, first, r)
    first_length, second_length = _length(first), _length(second)
    if first_length > _LONGEST_COPIED + 4 * second_length:
        deferred = DeferredSum(first, 1, copied({}, k, terms_of(second), r), False, r)
    elif second_length > _LONGEST_COPIED + 4 * first_length:
        deferred = DeferredSum(second, k, terms_of(first), True, r)
    else:
        return copied(terms_of(first), k, terms_of(second), r)
    # With no more notes than terms, working them off never costs much more than one copy would.
    return deferred if deferred.work < deferred.length else deferred.terms()


def copied(first: Sum, k: int, second: Sum, r: int) -> Sum:
    """Returns first + k·second, worked out at once."""
    total = dict(first)
    for wire, coefficient in second.items():
        if value := (total.get(wire, 0) + k * coefficient) % r:
            total[wire] = value
        else:
            total.pop(wire, None)
    return total


def _length(value: AnySum) -> int:
    return len(value) if isinstance(value, dict) else value.length

"""`cz.specialize`: makes a key's faster form, checks it, and says when the work is repaid."""

import time
from typing import Any

from cuzk_nb import progress
from cuzk_nb.errors import InputError
from cuzk_nb.formats.circuits import as_circuit
from cuzk_nb.formats.key_files import load_key
from cuzk_nb.formats.sources import BinarySource
from cuzk_nb.groth16.keys import ProvingKey, with_circuit
from cuzk_nb.kernels.backend import Backend
from cuzk_nb.kernels.choice import choose_backend
from cuzk_nb.specialization.check import check_sums, measured_saving
from cuzk_nb.specialization.transform import specialized
from cuzk_nb.timeline.words import duration

_ZERO_SHARE_OF_BITS = 0.3
"""About this share of the rows is zero in a circuit of bits, such as SHA-256."""


def specialize(
    key: ProvingKey | BinarySource, *, r1cs: Any = None, backend: str | Backend = "auto"
) -> ProvingKey:
    """Returns a key that makes the same proofs with less work. Its verification key is the same.

    `key` is a key, or a file's path or bytes. `r1cs` gives its circuit, unless the key knows that
    from `setup`, `load_key(r1cs=)` or `filecoin.load_key`. This takes as long as about a thousand
    proofs, so keep the result with `save_key`.
    """
    if not isinstance(key, ProvingKey):
        key = load_key(key, r1cs=r1cs)
    elif r1cs is not None:
        key = with_circuit(key, as_circuit(r1cs))
    if key.is_specialized:
        raise InputError(f"{key.name} is specialised already")
    if (circuit := key.circuit) is None:
        raise InputError(f"{key.name} has no matrix C: give the circuit's .r1cs (--r1cs) as well")

    chosen, start = choose_backend(backend), time.perf_counter()
    progress.report(f"specialising {key.name} on {chosen.device}")
    new = specialized(key, circuit, chosen)
    check_sums(key, new, circuit, chosen)
    saving, seconds = measured_saving(key, new, chosen), time.perf_counter() - start
    with_bits = saving.least + _ZERO_SHARE_OF_BITS * len(new.h_query.points) * saving.per_zero_row
    most, fewer = (float(f"{seconds / each:.2g}") for each in (saving.least, with_bits))
    progress.report(
        f"specialised and checked in {duration(seconds)}. By an estimate from this device's "
        f"kernels, that pays after {most:,.0f} proofs, or {fewer:,.0f} if the wires are mostly bits"
    )
    return new

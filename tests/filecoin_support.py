"""What `tests/reference` wrote with the Filecoin crates, and ways to compare ours with it."""

import functools
import gzip
import hashlib
import json
from dataclasses import replace
from pathlib import Path

import cuzk_nb as cz
from cuzk_nb.curves import BLS12_381
from cuzk_nb.filecoin.payloads.porep import read_porep
from cuzk_nb.filecoin.sectors import SIZES, SectorSize

FOLDER = Path(__file__).parent / "fixtures" / "filecoin"
ROWS, CASES, CHALLENGES = (
    json.loads((FOLDER / f"{name}.json").read_text()) for name in ("rows", "payloads", "challenges")
)
PROVABLE = [name for name in CASES if "non-interactive" not in name]
R = BLS12_381.r

# The crates take two more sizes for tests. Their trees have the shapes of 32 GiB and 64 GiB.
SIZE_NAMED = {size.name: size for size in SIZES} | {
    name: SectorSize(name, bits, upper, snap_partitions=2, high_bit_counts=(1,) * 6)
    for name, bits, upper in (("16KiB", 9, (8,)), ("32KiB", 10, (8, 2)))
}


def size_of(name, layers=None):
    return replace(SIZE_NAMED[name], layers=layers) if layers else SIZE_NAMED[name]


def payloads_of(name):
    return [gzip.decompress((FOLDER / file).read_bytes()) for file in CASES[name]["files"]]


def job_of(name, payloads=None, **changes):
    """Reads one of the cases, or other payloads in its place."""
    case, payloads = CASES[name], payloads_of(name) if payloads is None else payloads
    size = size_of(case["size"], case.get("layers"))
    if case["kind"] == "porep":
        whose = {"miner": case["miner"], "sector_number": case["sectors"][0]["number"]} | changes
        return read_porep(payloads[0], sizes=[size], **whose)
    reader, names = {
        "window": (cz.filecoin.window_post, ["randomness", "miner", "registered_proof"]),
        "winning": (cz.filecoin.winning_post, ["randomness", "miner"]),
        "snap": (cz.filecoin.snap, ["comm_r_old", "comm_r_new", "comm_d_new"]),
    }[case["kind"]]
    return reader(payloads, **{"sector_size": size} | {x: case[x] for x in names} | changes)


def fingerprints(circuit):
    """The counts and the three sums that `tests/reference/src/rows.rs` defines."""
    template = circuit.template
    found = {"constraints": template.constraints, "inputs": 1 + template.inputs}
    found["aux"] = template.own_wires
    for matrix, name in enumerate("abc"):
        of_inputs, of_own = _fingerprint(template, matrix)
        total = sum(k * pow(_INPUT_BASE, j, R) for j, k in enumerate(of_inputs)) + of_own
        found[name] = f"{total % R:064x}"
    return found


_ROW_BASE, _INPUT_BASE, _AUX_BASE = (
    int.from_bytes(hashlib.sha256(name).digest()) % R for name in (b"rows", b"inputs", b"aux")
)


def _powers(base):
    """Returns a function for the powers of `base`, which is quick for neighbouring exponents."""
    high = functools.cache(lambda exponent: pow(base, exponent << 8, R))
    low = [pow(base, exponent, R) for exponent in range(256)]
    return lambda exponent: high(exponent >> 8) * low[exponent & 255]


_row_weight, _aux_weight = _powers(_ROW_BASE), _powers(_AUX_BASE)


@functools.cache
def _fingerprint(template, matrix):
    """The sum is linear in the weights of the wires. This returns the factor of the constant and of
    each input, and the sum over the other wires, as if the template came first in its circuit."""
    factors, own_sum, rows, wires = {}, 0, 0, 1 + template.inputs
    starts, terms = (array.tolist() for array in template.rows[matrix])
    done = 0
    for call in [*template.calls, None]:
        for row in range(done, done := call.rows_before if call else len(starts) - 1):
            weight = _row_weight(rows) % R
            for wire, index in terms[starts[row] : starts[row + 1]]:
                factors[wire] = factors.get(wire, 0) + weight * template.coefficients[index]
            rows += 1
        if call:
            (of_inputs, of_own), weight = _fingerprint(call.template, matrix), _row_weight(rows) % R
            for wire, k in zip([0, *call.arguments.tolist()], of_inputs, strict=True):
                factors[wire] = factors.get(wire, 0) + weight * k
            own_sum += weight * of_own * _aux_weight(call.first_wire - wires)
            rows += call.template.constraints
    own_sum += sum(k * _aux_weight(x - wires + 1) for x, k in factors.items() if x >= wires)
    return [factors.get(wire, 0) % R for wire in range(wires)], own_sum % R

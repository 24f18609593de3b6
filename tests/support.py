"""Where the test data is, and the outside tools that our results are checked against."""

import lzma
import os
import shutil
import struct
import subprocess
from pathlib import Path

import pytest
from py_ecc import optimized_bls12_381, optimized_bn128

from cuzk_nb.curves import BLS12_381, BN254

TESTS = Path(__file__).parent
ROOT = TESTS.parent
DATA = Path(os.environ.get("CUZK_NB_TEST_DATA", ROOT.parent / "shared" / "data"))
"""Other projects' files, which this one may not ship. Tests that need them skip without them."""

FIXTURES = {
    BN254: TESTS / "fixtures" / "mixed_bn128",
    BLS12_381: TESTS / "fixtures" / "mixed_bls12381",
}
GROUPS = [BN254.g1, BN254.g2, BLS12_381.g1, BLS12_381.g2]
PY_ECC = {BN254: optimized_bn128, BLS12_381: optimized_bls12_381}


def unavailable(reason):
    """Skips, except in CI, whose set-up must provide everything but a GPU and the outside data."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def external(relative):
    if not (DATA / relative).exists():
        pytest.skip("needs the outside test data; CUZK_NB_TEST_DATA names its folder")
    return DATA / relative


def unpacked(relative, folder):
    """An outside file, or its .xz unpacked into `folder`."""
    if (DATA / relative).exists():
        return DATA / relative
    target = folder / Path(relative).name
    target.write_bytes(lzma.decompress(external(f"{relative}.xz").read_bytes()))
    return target


def snarkjs(*arguments):
    """Runs snarkjs, and returns whether it succeeded and what it printed."""
    script = TESTS / "node_modules" / "snarkjs" / "build" / "cli.cjs"
    if not shutil.which("node") or not script.exists():
        unavailable("needs Node and snarkjs, which `make test` installs where npm is present")
    done = subprocess.run(["node", script, *arguments], capture_output=True, text=True, timeout=600)
    return done.returncode == 0, done.stdout + done.stderr


def snarkjs_accepts(vk, public, proof):
    succeeded, output = snarkjs("groth16", "verify", vk, public, proof)
    return succeeded and "OK!" in output


def reference_point(group, k):
    """k times the generator, by py_ecc, in the form that `cz.msm` takes."""
    ecc = PY_ECC[group.curve]
    point = ecc.multiply(ecc.G1 if group.degree == 1 else ecc.G2, k % ecc.curve_order)
    if ecc.is_inf(point):
        return [0, 0] if group.degree == 1 else [[0, 0], [0, 0]]
    x, y = ecc.normalize(point)
    return [int(x), int(y)] if group.degree == 1 else [[int(c) for c in v.coeffs] for v in (x, y)]


def split_sections(data):
    """A zkey or wtns as its first 8 bytes and its sections, without the product's reader."""
    sections, position = {}, 12
    while position < len(data):
        number, length = struct.unpack_from("<IQ", data, position)
        sections[number] = bytearray(data[position + 12 : position + 12 + length])
        position += 12 + length
    return data[:8], sections


def join_sections(start, sections):
    parts = (struct.pack("<IQ", number, len(body)) + body for number, body in sections.items())
    return start + struct.pack("<I", len(sections)) + b"".join(parts)


def witness_values(path):
    values = split_sections(path.read_bytes())[1][2]
    return [int.from_bytes(values[i : i + 32], "little") for i in range(0, len(values), 32)]

"""A `.wtns` that changes while it is in use, and the memory that explaining a failure takes."""

import os
import pickle
import shutil
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from support import FIXTURES, witness_values

import cuzk_nb as cz
from cuzk_nb.circuits.circuit import Shape
from cuzk_nb.curves import BN254
from cuzk_nb.formats import wtns
from cuzk_nb.formats.r1cs import R1csFile
from cuzk_nb.kernels import library
from cuzk_nb.kernels.scalars import montgomery, to_ints, to_words
from cuzk_nb.kernels.sparse import SparseMatrix
from cuzk_nb.pipeline import task
from cuzk_nb.witness.values import Packer, Witness

CASE = FIXTURES[BN254]
VALUES = witness_values(CASE / "witness.wtns")


@pytest.fixture
def path(tmp_path):
    """A witness written long ago, so that any write gives it another time."""
    copy = shutil.copy(CASE / "witness.wtns", tmp_path / "w.wtns")
    os.utime(copy, (0, 0))
    return copy


def truncate(path):
    os.truncate(path, 0)


def rewrite(path):
    path.write_bytes(path.read_bytes()[:-32] + bytes(32))


@pytest.mark.parametrize(
    ("change", "message"),
    [(truncate, "changed after"), (rewrite, "changed after"), (Path.unlink, "No such file")],
)
def test_a_change_before_the_values_are_read(path, change, message):
    statement = wtns.load_witness(path)
    change(path)
    for use in (lambda: statement.values(BN254), lambda: pickle.dumps(statement)):
        with pytest.raises(cz.CuzkError, match=f"^{path}: .*{message}"):
            use()


@pytest.mark.parametrize("change", [truncate, rewrite])
def test_a_change_just_before_any_one_read(path, monkeypatch, change):
    reads, change_at = [], None

    def after_a_change(read):
        def changed_read(*arguments):
            if len(reads) == change_at:
                change(path)
            reads.append(read)
            return read(*arguments)

        return changed_read

    monkeypatch.setattr(os, "preadv", after_a_change(os.preadv))
    monkeypatch.setattr(Packer, "add_file", after_a_change(Packer.add_file))
    assert to_ints(wtns.load_witness(path).values(BN254)) == VALUES and len(reads) >= 2
    for change_at in range(len(reads)):  # noqa: B007
        reads.clear()
        os.utime(shutil.copy(CASE / "witness.wtns", path), (0, 0))
        with pytest.raises(cz.CuzkError, match="the file changed after it was opened"):
            wtns.load_witness(path).values(BN254)


def test_truncation_between_a_failed_proof_and_its_explanation(path, monkeypatch):
    def truncate_and_explain(*arguments, explain=task.explain_failure):
        truncate(path)
        return explain(*arguments)

    wtns.write_witness(to_words([*VALUES[:-1], VALUES[-1] + 1]), BN254, path)
    prover = cz.Prover(cz.load_key(CASE / "circuit.zkey", r1cs=CASE / "circuit.r1cs"), "cpu")
    with pytest.raises(cz.CuzkError, match="is violated"):
        prover.prove(path)
    monkeypatch.setattr(task, "explain_failure", truncate_and_explain)
    with pytest.raises(cz.CuzkError, match=r"does not verify.*the file changed after"):
        prover.prove(path)


def test_threads_and_short_reads_give_the_same_values(path, monkeypatch):
    def short_read(descriptor, buffers, offset, preadv=os.preadv):
        return preadv(descriptor, [buffers[0][:333]], offset)

    monkeypatch.setattr(os, "preadv", short_read)
    monkeypatch.setattr(library, "usable_cpus", lambda: 7)
    assert to_ints(wtns.load_witness(path).values(BN254)) == VALUES
    wtns.write_witness(to_words(VALUES * 1000), BN254, path)
    statement = wtns.load_witness(path)
    assert to_ints(statement.values(BN254)) == VALUES * 1000
    assert to_ints(pickle.loads(pickle.dumps(statement)).values(BN254)) == VALUES * 1000
    wtns.write_witness(to_words([*VALUES * 1000, BN254.r]), BN254, path)
    with pytest.raises(cz.CuzkError, match="wire 149000 is outside the field"):
        wtns.load_witness(path).values(BN254)


def test_a_failed_read_of_the_values_gives_no_witness(path):
    for target, message in ((path, "cut short"), (path.parent, "Is a directory")):
        descriptor = os.open(target, os.O_RDONLY)
        with pytest.raises(OSError, match=message):
            Packer(BN254, 500, Witness.new_room(500)).add_file(descriptor, 0)
        os.close(descriptor)


def test_a_loaded_witness_holds_no_descriptor_and_survives_a_change_of_folder(path, monkeypatch):
    monkeypatch.chdir(path.parent)
    before = len(list(Path("/dev/fd").iterdir()))
    statements = [wtns.load_witness(path.name) for _ in range(50)]
    assert len(list(Path("/dev/fd").iterdir())) <= before
    monkeypatch.chdir("/")
    assert to_ints(statements[0].values(BN254)) == VALUES


def test_a_pickled_witness_needs_no_file(path):
    data = pickle.dumps(wtns.load_witness(path))
    path.unlink()
    assert to_ints(pickle.loads(data).values(BN254)) == VALUES


def explained_with_peak(starts, folder):
    """Explains a witness of bits in which three wires are 2. Returns the message, and the peak
    memory as a share of the witness's. Each row says s * s = s for a sum s of adjacent wires."""
    wires = int(starts[-1])
    terms = np.zeros((wires, 2), np.uint32)
    terms[:, 0] = np.arange(wires)
    matrix = SparseMatrix(BN254, starts, terms, montgomery(BN254, 1, BN254.r - 1))
    circuit = R1csFile(folder / "bits.r1cs", Shape(matrix.rows, wires, 0, 0, 0), (matrix,) * 3)
    witness = np.zeros((wires, 4), np.uint64)
    witness[0, 0] = 1
    assert circuit.violation(witness, "w") is None
    witness[[5000, 5001, wires - 1], 0] = 2
    tracemalloc.start()
    try:
        message = str(circuit.violation(witness, "w"))
        return message, tracemalloc.get_traced_memory()[1] / witness.nbytes
    finally:
        tracemalloc.stop()


def test_explaining_many_rows_takes_little_memory(tmp_path):
    message, share = explained_with_peak(np.arange(100_001, dtype=np.uint32), tmp_path)
    assert message.splitlines() == [
        "w: constraint 5,000 is violated, and 2 more",
        "  it requires w5000 * w5000 = w5000",
        "  but 2 * 2 is not 2",
        "  where w5000 = 2",
    ]
    assert share < 0.15


def test_explaining_one_long_row_takes_little_memory(tmp_path):
    message, share = explained_with_peak(np.array([0, 40_000], np.uint32), tmp_path)
    assert "= w1 + w2 + w3 + w4 + w5 + w6 + w7 + w8 + 39,992 more" in message
    assert "but 7 * 7 is not 7" in message and share < 0.25

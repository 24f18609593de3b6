"""Where memory is short, a proof works in two vectors, and has room for fewer wide values."""

from dataclasses import replace

import numpy as np
import pytest
from emulator import EmulatedGpu
from test_knobs import least_bytes
from test_specialize import proof_of, same_blinding, small_keys  # noqa: F401

import cuzk_nb as cz
from cuzk_nb.groth16.qap import KeyForm, Qap, repeated_qap_rows
from cuzk_nb.kernels.points import Bases
from cuzk_nb.pipeline import memory
from cuzk_nb.pipeline.device import Device, Residence
from cuzk_nb.pipeline.memory import NO_TABLES, Demand, choose_layout
from cuzk_nb.scheduling.state import Needs

GIB = 1 << 30


@pytest.mark.parametrize("form", KeyForm, ids=lambda form: form.name)
@pytest.mark.parametrize("calls", [4, 40], ids=["flat rows", "repeated rows"])
def test_two_vectors_give_the_same_proof(backend, form, calls, same_blinding, monkeypatch):  # noqa: F811
    key, fast, statement = small_keys("bn254", "in A", form is KeyForm.BELLMAN, calls)
    expected = proof_of(key, statement)
    monkeypatch.setattr(memory, "_savings", lambda *_: [memory._Saving(False, vectors=2)])
    with cz.Prover(fast if form is KeyForm.SPECIALIZED else key, backend) as prover:
        assert prover.prove(statement) == expected
        assert [x.name for x in prover.last_run.timeline.spans].count("evaluate") == 2


def test_the_least_memory_serves_bits_and_refuses_a_wide_witness(gpu):
    @cz.circuit
    def squares(values: cz.Private[200]):
        return sum(x * x for x in values)

    key = cz.setup(squares, backend="cpu")
    tuning = cz.Tuning(
        residency="streamed", device_memory=least_bytes(key, gpu, residency="streamed")
    )
    if gpu.name == "emulated":
        gpu = EmulatedGpu(gpu.build_folder)
    with cz.Prover(key, gpu) as prover:
        with pytest.raises(
            cz.CuzkError, match=r"mostly zeros and ones, and this one needs .* more"
        ):
            prover.prove(squares([7] * 200), tuning)
        assert prover.prove(squares([1] * 195 + [2] * 5), tuning).public == [215]
        assert not [span for span in prover.last_run.timeline.spans if span.name == "load"]
        assert getattr(gpu, "peak", 0) <= tuning.device_memory + 1024  # and a few constants
        assert prover.prove(squares([7] * 200)).public == [9800]


def test_a_key_waits_for_room_rather_than_refuse_wide_witnesses(emulated_gpu):
    key, tuning = small_keys("bn254", "none", calls=40)[0], cz.Tuning(residency="streamed")
    device, needs = Device(), Needs(settings=None, slots=1, table_stage=NO_TABLES)
    busy, new = (Residence(key, emulated_gpu, device) for _ in range(2))
    busy.load(tuning, needs, Demand(), [], [], lambda _: True)
    budget = busy.nbytes + least_bytes(key, emulated_gpu, residency="streamed")
    assert not new.load(replace(tuning, device_memory=budget), needs, Demand(), [busy], [busy], all)
    assert new.layout is None and needs.settings in new.lacks_room_for


def test_a_real_porep_is_laid_out_within_14_gib(emulated_gpu):
    """Only the sizes of the key matter, so its points are one point repeated."""
    circuit = cz.filecoin.circuit("porep", "32GiB")
    curve, wires = circuit.curve, circuit.wires

    def query(group, count):
        points = np.broadcast_to(np.zeros(group.words, np.uint64), (count, group.words))
        indices = np.broadcast_to(np.uint32(0), (count,))
        return Bases(group, points, None if count == wires else indices, wires)

    key = replace(
        small_keys(curve.name, "none")[0],
        qap=Qap(repeated_qap_rows(circuit), 1, KeyForm.BELLMAN),
        a_query=query(curve.g1, wires - 1),
        b_query=query(curve.g2, wires * 26 // 100),
        l_query=query(curve.g1, wires),
        h_query=replace(query(curve.g1, (1 << 27) - 1), indices=None),
    )
    layout = choose_layout(key, emulated_gpu, cz.Tuning(), 14 * GIB)
    assert (layout.vectors, layout.slots) == (2, 2) and layout.most_wide > 0.02 * wires
    assert choose_layout(key, emulated_gpu, cz.Tuning(), 24 * GIB).vectors == 3

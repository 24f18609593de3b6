"""The order between a GPU's streams. The emulator breaks every order that is not asked for."""

import numpy as np
import pytest
from emulator.streams import STREAMS

import cuzk_nb as cz
from cuzk_nb.curves import BN254
from cuzk_nb.kernels.steps import Launch


@pytest.fixture(params=STREAMS, ids=lambda stream: f"emulated-eager-{stream}")
def hostile_gpu(request, emulated_gpu, monkeypatch):
    monkeypatch.setattr(emulated_gpu, "eager_streams", (request.param,))
    return emulated_gpu


@pytest.mark.parametrize("order", ["none", "after", "sync"])
@pytest.mark.parametrize(
    ("first", "second"),
    [("kernel", "copy"), ("copy", "kernel"), ("side", "copy"), ("copy", "side")],
)
def test_the_emulator_keeps_only_the_orders_that_are_asked_for(hostile_gpu, first, second, order):
    """A kernel writes zeros and a copy writes sevens, so the memory tells which ran last."""
    memory = hostile_gpu.mirror(1, 2)
    memory.host[:] = 7
    clear = hostile_gpu.compile([Launch("clear", BN254, 1, memory.device)])
    script = hostile_gpu.lane().script()
    enqueue = {
        "kernel": lambda after: script.kernels("clear", clear, after=after),
        "side": lambda after: script.kernels("clear", clear, after=after, stream=2),
        "copy": lambda after: script.copy("fill", memory.upload, after=after),
    }
    mark = enqueue[first]([])
    if order == "sync":
        script.sync()
    enqueue[second]([mark] if order == "after" else [])
    script.sync()
    script.run()
    last = "copy" if np.all(hostile_gpu.download(memory.device) == 7) else "kernel"
    is_overtaken = order == "none" and second in hostile_gpu.eager_streams
    assert (last == "copy") == ((first if is_overtaken else second) == "copy")


def test_a_script_must_wait_for_the_device_before_it_ends(hostile_gpu):
    script = hostile_gpu.lane().script()
    script.kernels("nothing", hostile_gpu.compile([]))
    script.copy("upload", hostile_gpu.mirror(1, 1).upload)
    with pytest.raises(AssertionError, match="without waiting"):
        script.run()


@pytest.fixture(scope="module")
def work():
    """A key, and two statements whose witnesses have equally many wide values."""

    @cz.circuit
    def powers(x: cz.Private, y: cz.Private):
        for _ in range(5):
            x = x * x + cz.from_bits(cz.to_bits(y, 3))
        return x

    return cz.setup(powers, backend="cpu"), [powers(1 << 200, 5), powers(3 << 190, 6)]


@pytest.mark.parametrize(
    "knobs",
    [
        {},
        {"prestage": "pinned"},
        {"prestage": "pinned", "host_stages": ("evaluate",)},
        {"prestage": "pinned", "lock": "two-lock"},
        {"host_stages": ("prep",)},
        {"residency": "streamed", "msm_sync": "deferred"},
        {"preset": "phase12"},
    ],
    ids=lambda knobs: ",".join(f"{name}={value}" for name, value in knobs.items()) or "default",
)
def test_proofs_need_only_the_orders_that_cuda_guarantees(hostile_gpu, work, knobs, monkeypatch):
    """A first proof, in a safe order, leaves its values in the device's memory.

    A stage that runs too early then gives a wrong proof. On raw memory it could crash or hang.
    """
    key, (first, second) = work
    tuning = cz.Tuning(gpu_workers=1, **knobs)
    with cz.Prover(key, hostile_gpu) as prover:
        with monkeypatch.context() as patch:
            patch.setattr(hostile_gpu, "eager_streams", STREAMS)
            prover.prove(first, tuning)
        proof = prover.prove(second, tuning)
    assert proof.public == second.public != first.public and cz.verify(key, proof)

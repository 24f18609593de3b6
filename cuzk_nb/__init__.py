"""A Groth16 prover that lives in Jupyter: `%load_ext cuzk_nb`, then `%%prove?`.

The names in `__all__` are the public interface. The submodules are not. Each name is imported
on first use, so that a command loads only what it runs.
"""

import sys
from importlib import import_module
from typing import TYPE_CHECKING

if sys.platform == "win32":
    raise ImportError("cuzk-nb does not run on native Windows. Use Linux, for example in WSL2.")

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

    from cuzk_nb.circuits.frontend import Private, Public, circuit
    from cuzk_nb.circuits.gadgets.basic import (
        assert_equal,
        assert_range,
        from_bits,
        is_zero,
        less_than,
        select,
        to_bits,
    )
    from cuzk_nb.circuits.gadgets.poseidon import merkle_root, poseidon
    from cuzk_nb.circuits.gadgets.sha256 import sha256
    from cuzk_nb.circuits.subcircuit import subcircuit
    from cuzk_nb.circuits.workloads import dense, porep
    from cuzk_nb.errors import CuzkError
    from cuzk_nb.formats.circuits import save_r1cs, save_witness
    from cuzk_nb.formats.keys import load_key, load_vk, save_key, save_vk
    from cuzk_nb.formats.proofs import calldata, load_proof, save_proof
    from cuzk_nb.formats.wasm import load_wasm
    from cuzk_nb.groth16.keys import Proof
    from cuzk_nb.groth16.verify import verify
    from cuzk_nb.kernels.arrays import batch_add, msm, ntt
    from cuzk_nb.kernels.choice import best_backend
    from cuzk_nb.pipeline.jobs import Job
    from cuzk_nb.pipeline.setup_cache import setup
    from cuzk_nb.pipeline.tuning import Tuning
    from cuzk_nb.prover import Prover
    from cuzk_nb.timeline.compare import compare
    from cuzk_nb.timeline.load import load_timeline
    from cuzk_nb.tuner import tune
    from cuzk_nb.views.export import save_timeline

__version__ = "0.1.0"

__all__ = [
    "CuzkError",
    "Job",
    "Private",
    "Proof",
    "Prover",
    "Public",
    "Tuning",
    "assert_equal",
    "assert_range",
    "batch_add",
    "best_backend",
    "calldata",
    "circuit",
    "compare",
    "dense",
    "from_bits",
    "is_zero",
    "less_than",
    "load_key",
    "load_proof",
    "load_timeline",
    "load_vk",
    "load_wasm",
    "merkle_root",
    "msm",
    "ntt",
    "porep",
    "poseidon",
    "save_key",
    "save_proof",
    "save_r1cs",
    "save_timeline",
    "save_vk",
    "save_witness",
    "select",
    "setup",
    "sha256",
    "subcircuit",
    "to_bits",
    "tune",
    "verify",
]

_HOMES = {
    "circuits.frontend": "Private Public circuit",
    "circuits.gadgets.basic": (
        "assert_equal assert_range from_bits is_zero less_than select to_bits"
    ),
    "circuits.gadgets.poseidon": "merkle_root poseidon",
    "circuits.gadgets.sha256": "sha256",
    "circuits.subcircuit": "subcircuit",
    "circuits.workloads": "dense porep",
    "errors": "CuzkError",
    "formats.circuits": "save_r1cs save_witness",
    "formats.keys": "load_key load_vk save_key save_vk",
    "formats.proofs": "calldata load_proof save_proof",
    "formats.wasm": "load_wasm",
    "groth16.keys": "Proof",
    "groth16.verify": "verify",
    "kernels.arrays": "batch_add msm ntt",
    "kernels.choice": "best_backend",
    "pipeline.jobs": "Job",
    "prover": "Prover",
    "pipeline.setup_cache": "setup",
    "tuner": "tune",
    "pipeline.tuning": "Tuning",
    "timeline.compare": "compare",
    "timeline.load": "load_timeline",
    "views.export": "save_timeline",
}

if not TYPE_CHECKING:  # Type checkers would take it as leave to use any name.

    def __getattr__(name: str) -> object:
        for home, names in _HOMES.items():
            if name in names.split():
                globals()[name] = getattr(import_module(f"{__name__}.{home}"), name)
                return globals()[name]
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


def load_ipython_extension(shell: "InteractiveShell") -> None:
    from cuzk_nb.magics.extension import ProverMagics

    shell.register_magics(ProverMagics)


def unload_ipython_extension(shell: "InteractiveShell") -> None:
    shell.magics_manager.registry["ProverMagics"].close()

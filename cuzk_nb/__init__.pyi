# The public names. Type checkers read this file, and so does lazy_loader in __init__.py, which
# takes every `from ... import` here for a public name.

import IPython.core.interactiveshell

from . import filecoin
from .ceremony.check import check_key
from .ceremony.contribute import contribute
from .circuits.frontend import Private, Public, circuit
from .circuits.gadgets.babyjub import babyjub_add, babyjub_multiply
from .circuits.gadgets.basic import (
    assert_equal,
    assert_range,
    from_bits,
    is_zero,
    less_than,
    select,
    to_bits,
)
from .circuits.gadgets.eddsa import eddsa_verify
from .circuits.gadgets.integers import divmod, lookup
from .circuits.gadgets.poseidon import merkle_root, poseidon
from .circuits.gadgets.sha256 import sha256
from .circuits.hint import hint
from .circuits.log import log
from .circuits.subcircuit import subcircuit
from .circuits.workloads import dense, porep
from .errors import CuzkError
from .formats.circuits import save_r1cs, save_witness
from .formats.key_files import load_key, load_vk, save_key, save_vk
from .formats.proofs import calldata, load_proof, save_proof
from .formats.solidity import solidity
from .formats.verification import verify
from .formats.wasm_file import load_wasm
from .groth16.keys import Proof
from .kernels.arrays import batch_add, msm, ntt
from .kernels.choice import best_backend
from .pipeline.jobs import Job
from .pipeline.setup_cache import setup
from .prover import Prover
from .scheduling.tuning import Tuning
from .specialization.specialize import specialize
from .timeline.compare import compare
from .timeline.load import load_timeline
from .tuner import tune
from .views.export import save_timeline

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
    "babyjub_add",
    "babyjub_multiply",
    "batch_add",
    "best_backend",
    "calldata",
    "check_key",
    "circuit",
    "compare",
    "contribute",
    "dense",
    "divmod",
    "eddsa_verify",
    "filecoin",
    "from_bits",
    "hint",
    "is_zero",
    "less_than",
    "load_key",
    "load_proof",
    "load_timeline",
    "load_vk",
    "load_wasm",
    "log",
    "lookup",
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
    "solidity",
    "specialize",
    "subcircuit",
    "to_bits",
    "tune",
    "verify",
]
__version__: str

def load_ipython_extension(shell: IPython.core.interactiveshell.InteractiveShell) -> None: ...
def unload_ipython_extension(shell: IPython.core.interactiveshell.InteractiveShell) -> None: ...

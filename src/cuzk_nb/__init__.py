"""A Groth16 prover that lives in Jupyter: `%load_ext cuzk_nb`, then `%%prove?`.

The names in `__all__` are the public interface. The submodules are not.
"""

from typing import TYPE_CHECKING

from cuzk_nb.errors import CuzkError
from cuzk_nb.formats.snarkjs import load_proof, load_vk, save_proof, save_vk
from cuzk_nb.formats.zkey import load_key
from cuzk_nb.groth16.keys import Proof
from cuzk_nb.groth16.verify import verify
from cuzk_nb.kernels.arrays import batch_add, msm, ntt
from cuzk_nb.pipeline.prover import Prover

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

__version__ = "0.1.0"

__all__ = [
    "CuzkError",
    "Proof",
    "Prover",
    "batch_add",
    "load_key",
    "load_proof",
    "load_vk",
    "msm",
    "ntt",
    "save_proof",
    "save_vk",
    "verify",
]


def load_ipython_extension(shell: "InteractiveShell") -> None:
    from cuzk_nb.magics.extension import ProverMagics

    shell.register_magics(ProverMagics)


def unload_ipython_extension(shell: "InteractiveShell") -> None:
    """Frees the loaded key."""
    shell.magics_manager.registry["ProverMagics"].keys.clear()

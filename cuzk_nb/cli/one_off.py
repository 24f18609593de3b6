"""What `--backend auto` means for a command that does one piece of work and then exits."""

from cuzk_nb.curves import BN254, Curve
from cuzk_nb.machine import usable_cpus

_GPU_START_SECONDS = 1.0
"""About how long it takes to import CuPy, start CUDA and load kernels that are compiled already."""

_MICROSECONDS_PER_ROW = {"prove": 9, "setup": 25, "check": 25, "contribute": 95, "specialize": 2000}
"""Roughly one core's time for each row of a domain on BN254."""

_USE_OF_A_CPU = 0.6
"""Two CPUs are often one core, and some of the work is serial."""


def backend_for(name: str, work: str, curve: Curve, domain_size: int) -> str:
    """Turns "auto" into "cpu" if the CPU should be done before a GPU has started."""
    dearness = curve.g1.limb_products / BN254.g1.limb_products
    core_seconds = _MICROSECONDS_PER_ROW[work] * 1e-6 * domain_size * dearness
    is_quick = core_seconds < _GPU_START_SECONDS * _USE_OF_A_CPU * usable_cpus()
    return "cpu" if name == "auto" and is_quick else name

"""Explains why the cuda backend cannot start, and advises an install only if that would help."""

import os
import re
from typing import Literal

from cuzk_nb.timeline import nvml

_NO_DEVICE = 100  # cudaErrorNoDevice
_OLDEST_CUDA, _NEWEST_CUDA = 12, 13


def gpus_are_hidden() -> bool:
    """CUDA reads its list up to the first entry that is no index or UUID, such as "" or "-1"."""
    listed = os.environ.get("CUDA_VISIBLE_DEVICES")
    return listed is not None and not re.match(r"\s*(\+?\d|GPU-|MIG-)", listed)


def explain(part: Literal["CuPy", "NVRTC"], error: Exception | None) -> str:
    """Words the failure of `part`, which raised `error`, or is not installed if that is None."""
    driver = nvml.find_driver()
    if driver is None:
        return "the cuda backend needs an NVIDIA GPU and its driver, and this machine shows none"
    sees_none = getattr(error, "status", None) == _NO_DEVICE
    listed = os.environ.get("CUDA_VISIBLE_DEVICES")
    if gpus_are_hidden() or (sees_none and listed is not None):
        return (
            f"CUDA_VISIBLE_DEVICES={listed!r} hides every GPU: unset it, or list one, and restart"
        )
    if not driver.gpus and (error is None or sees_none):
        return ", ".join(driver.unopened)
    gpu = driver.gpus[0] if driver.gpus else "GPU"
    if driver.cuda_major < _OLDEST_CUDA:
        return f"driver {driver.version} of the {gpu} is too old: CUDA {_OLDEST_CUDA} is needed"

    extra = f"cuda{min(driver.cuda_major, _NEWEST_CUDA)}"
    install = f'`pip install ".[{extra}]"` in cuzk-nb\'s source folder'
    if error is None:
        return f"{part} is not installed. To use the {gpu}, run {install}"
    reason = str(error).strip().splitlines() or [type(error).__name__]
    problem = f"{part} cannot start ({reason[0]})"
    wheels = _cupy_wheels()
    suits_driver = [major for major in wheels if _OLDEST_CUDA <= major <= driver.cuda_major]
    if len(wheels) > 1 or suits_driver != list(wheels):
        return (
            f"{problem}. Driver {driver.version} needs one CuPy that suits it: "
            f"run `pip uninstall {' '.join(wheels.values())}`, then {install}"
        )
    if part == "NVRTC" and wheels:
        toolkit = f"cuda-toolkit[cudart,nvrtc]=={suits_driver[0]}.*"
        return f'{problem}. To use the {gpu}, run `pip install "{toolkit}"`'
    return problem


def _cupy_wheels() -> dict[int, str]:
    """Returns the names of CuPy's installed wheels, by the major version of CUDA of each."""
    from importlib import metadata  # It is slow to import, and seldom needed.

    names = {major: f"cupy-cuda{major}x" for major in range(11, _NEWEST_CUDA + 1)}
    return {major: name for major, name in names.items() if list(metadata.distributions(name=name))}

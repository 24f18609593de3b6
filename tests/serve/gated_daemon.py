"""`cuzk-nb serve`, with faults that a test turns on by making files in the working folder.

While `hold` exists, no WindowPoSt gets through its synthesis. Once `broken` exists, the device is
lost: a GPU runs a kernel that writes to a wild address, and the CPU backend only says so.
"""

import sys
import time
from pathlib import Path

from cuzk_nb.__main__ import main
from cuzk_nb.errors import BackendError
from cuzk_nb.filecoin.statement import FilecoinStatement
from cuzk_nb.kernels.library import stop_if_cancelled
from cuzk_nb.serve.devices import LocalDevices

synthesize, check = FilecoinStatement.synthesize, LocalDevices.check


def synthesize_unless_held(statement, target, curve):
    while statement.circuit.kind == "window" and Path("hold").exists():
        stop_if_cancelled()
        time.sleep(0.01)
    return synthesize(statement, target, curve)


def check_after_breaking(devices):
    if Path("broken").exists():
        if devices.on_cpu:
            raise BackendError("CUDA failed on a made-up GPU")
        import cupy

        source = 'extern "C" __global__ void wild() { *(volatile int *)8 = 1; }'
        cupy.RawKernel(source, "wild")((1,), (1,), ())
        time.sleep(0.5)
    check(devices)


if __name__ == "__main__":
    FilecoinStatement.synthesize, LocalDevices.check = synthesize_unless_held, check_after_breaking
    sys.exit(main())

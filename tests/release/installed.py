"""Uses each kind of file that an installed copy must have. Run it in an empty folder."""

import subprocess
import sys
from pathlib import Path

from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

import cuzk_nb as cz
from cuzk_nb import example
from cuzk_nb.curves import BN254
from cuzk_nb.kernels import library
from cuzk_nb.kernels.cuda import modules as cuda_modules

assert Path(cz.__file__).is_relative_to(sys.prefix), cz.__file__
subprocess.run([Path(sys.executable).with_name("cuzk-nb"), "doctor"], check=True)

shell = InteractiveShell.instance(config=Config({"HistoryManager": {"enabled": False}}))
shell.run_line_magic("load_ext", "cuzk_nb")
wasm = example.KEY.with_suffix(".wasm")
line = f'--key "{example.KEY}" --wasm "{wasm}" --backend cpu -o run'
shell.run_cell_magic("prove", line, example.KEY.with_name("input.json").read_text())
assert shell.user_ns["run"].verified


@cz.circuit(curve="bls12-381")
def cube(x: cz.Private):
    return x**3


assert cz.Prover(cz.setup(cube, backend="cpu"), "cpu").prove(cube(x=3)).public == [27]

shell.run_line_magic("gpu_timeline", "recorded:fast --save timeline.html")
assert "cuzk-panel" in Path("timeline.html").read_text(encoding="utf-8")

assert cuda_modules.compile_module(cuda_modules.Module("sort.cu", BN254), 75).startswith(b"\x7fELF")
print(f"The installed copy works, with {library.instruction_set()} arithmetic.")

"""A ceremony's three commands, each as a process from its files to its files.

    python benchmarks/ceremony.py CIRCUIT.r1cs [--snarkjs PROGRAM] [--backend B] [--runs 3]

The `.ptau` is made up, and just large enough. With `--snarkjs`, its commands take turns with ours,
and each program checks the other's key.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from made_up_ptau import write_made_up_ptau

from cuzk_nb.formats.r1cs import load_r1cs


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("r1cs", type=Path)
    parser.add_argument("--snarkjs", metavar="PROGRAM", type=Path)
    parser.add_argument("--backend", default="auto")
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    r1cs, circuit = options.r1cs.absolute(), load_r1cs(options.r1cs)
    power = circuit.shape.domain_size.bit_length() - 1
    print(f"{circuit.constraints:,} constraints on {circuit.curve}, made-up .ptau of power {power}")

    checked = "theirs1.zkey" if options.snarkjs else "ours1.zkey"
    steps = {
        "setup": (
            ["setup", r1cs, "pot.ptau", "ours0.zkey"],
            ["groth16", "setup", r1cs, "pot.ptau", "theirs0.zkey"],
        ),
        "contribution": (
            ["contribute", "ours0.zkey", "ours1.zkey"],
            ["zkey", "contribute", "theirs0.zkey", "theirs1.zkey", "-e=benchmark"],
        ),
        "check": (
            ["check-key", r1cs, "pot.ptau", checked],
            ["zkey", "verify", r1cs, "pot.ptau", "ours1.zkey"],
        ),
    }
    with tempfile.TemporaryDirectory() as folder:
        write_made_up_ptau(circuit.curve, power, Path(folder, "pot.ptau"), options.backend)
        for step, (ours, theirs) in steps.items():
            commands = {"cuzk-nb": [sys.executable, "-m", "cuzk_nb", *ours]}
            commands["cuzk-nb"] += ["--backend", options.backend]
            if options.snarkjs:
                commands["snarkjs"] = [options.snarkjs.absolute(), *theirs]
            times = defaultdict(list)
            for _ in range(options.runs):
                for program, command in commands.items():
                    start = time.perf_counter()
                    subprocess.run(command, cwd=folder, check=True, capture_output=True)
                    times[program].append(time.perf_counter() - start)
            print(f"{step}: {', '.join(map(described, times.items()))}", flush=True)


def described(entry):
    program, times = entry
    return f"{program} {statistics.median(times):.2f} s ({min(times):.2f} to {max(times):.2f})"


if __name__ == "__main__":
    main()

"""The witness program on one core, from inputs in memory to a witness of 32 bytes a wire.

    taskset -c 0 python benchmarks/witness.py CIRCUIT.wasm INPUT.json [--runs 9]

It prints the median time, which includes reading the inputs, and the time to load the module.
"""

import argparse
import json
import statistics
import time
from pathlib import Path

import cuzk_nb as cz


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wasm")
    parser.add_argument("inputs", type=Path)
    parser.add_argument("--runs", type=int, default=9)
    options = parser.parse_args()
    inputs = json.loads(options.inputs.read_text())
    load_wasm = cz.load_wasm  # The first use of the name imports it, which must not be timed.
    start = time.perf_counter()
    circuit = load_wasm(options.wasm)
    loading, times = time.perf_counter() - start, []
    for _ in range(1 + options.runs):
        start = time.perf_counter()
        circuit(inputs).values(circuit.curve)
        times.append(time.perf_counter() - start)
    print(f"{1e3 * statistics.median(times[1:]):.2f} ms a witness, {1e3 * loading:.0f} ms to load")


if __name__ == "__main__":
    main()

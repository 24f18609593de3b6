"""A circom circuit's proof with its ordinary key, and with that key specialised.

    python benchmarks/specialized.py CIRCUIT.zkey CIRCUIT.r1cs CIRCUIT.wasm INPUT.json [--runs 7]

For each key it prints the median time from the start of a proof's first kernel to the end of its
last. Both keys have their tables. For the time from the inputs to a verified proof, give either
key's file to `cuzk-nb bench --circuit`.
"""

import argparse
import json
import statistics
from pathlib import Path

import cuzk_nb as cz

WARM_UP_RUNS = 2


def seconds_of_kernels(prover, statement):
    run = prover.run(statement, cz.Tuning(tables="always"))
    kernels = [span for span in run.timeline.spans if span.kind == "kernel"]
    return max(span.end for span in kernels) - min(span.start for span in kernels)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("key", "r1cs", "wasm", "inputs"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--runs", type=int, default=7)
    options = parser.parse_args()
    circuit, inputs = cz.load_wasm(options.wasm), json.loads(options.inputs.read_text())
    ordinary = cz.load_key(options.key, r1cs=options.r1cs)
    for name, key in {"ordinary": ordinary, "specialised": cz.specialize(ordinary)}.items():
        with cz.Prover(key) as prover:
            count = WARM_UP_RUNS + options.runs
            times = [seconds_of_kernels(prover, circuit(inputs)) for _ in range(count)]
        print(f"{name}: {1e3 * statistics.median(times[WARM_UP_RUNS:]):.2f} ms", flush=True)


if __name__ == "__main__":
    main()

"""A circom circuit's proof with its ordinary key, and with that key specialised.

    python benchmarks/specialized.py CIRCUIT.zkey CIRCUIT.r1cs CIRCUIT.wasm INPUT.json [--runs 7]

For each key it prints two medians: from the start of a proof's first kernel to the end of its last,
and from the inputs to the verified proof. Both keys have their tables.
"""

import argparse
import json
import statistics
import time
from pathlib import Path

import cuzk_nb as cz

WARM_UP_RUNS = 2


def seconds_of_one_proof(prover, statement):
    """Returns the time of the kernels, and the whole time."""
    start = time.perf_counter()
    run = prover.run(statement, cz.Tuning(tables="always"))
    whole = time.perf_counter() - start
    kernels = [span for span in run.timeline.spans if span.kind == "kernel"]
    return max(span.end for span in kernels) - min(span.start for span in kernels), whole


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
            times = [seconds_of_one_proof(prover, circuit(inputs)) for _ in range(count)]
        columns = zip(*times[WARM_UP_RUNS:], strict=True)
        kernels, whole = (1e3 * statistics.median(column) for column in columns)
        print(f"{name}: kernels {kernels:.2f} ms, from inputs {whole:.1f} ms", flush=True)


if __name__ == "__main__":
    main()

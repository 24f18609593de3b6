"""Proofs that alternate keys, curves and settings, with the memory in use along the way.

python benchmarks/soak.py [PROOFS]
"""

import ctypes
import gc
import random
import sys
import time

import psutil

import cuzk_nb as cz
from cuzk_nb import example
from cuzk_nb.kernels.choice import choose_backend
from cuzk_nb.scheduling.tuning import KNOBS

OTHER_VALUES = {
    "concurrency": (1, 3),
    "gpu_workers": (1, 2, 3),
    "host_stages": ("all", "g2", "none"),
}
REPORTS = 10


def random_tuning(rng):
    values = {name: knob.choices for name, knob in KNOBS.items() if knob.choices} | OTHER_VALUES
    return cz.Tuning(**{name: rng.choice(values[name]) for name in rng.sample(sorted(values), 2)})


def resident_mib():
    return psutil.Process().memory_info().rss / 2**20


def main(total=5000):
    @cz.circuit(curve="bls12-381")
    def hashed(x: cz.Private[2]):
        return cz.poseidon(x)

    merkle = cz.load_wasm(example.KEY.with_suffix(".wasm"))(example.KEY.with_name("input.json"))
    works = [hashed([1, 2]), cz.dense(10), cz.dense(12), cz.porep(16)]
    cases = [(cz.load_key(example.KEY), merkle), *((cz.setup(work), work) for work in works)]
    provers = [cz.Prover(key) for key, _ in cases]
    backend, rng, start = choose_backend("auto"), random.Random(0), time.monotonic()
    free, done, runs = backend.free_bytes(), 0, 0
    for report in range(1, REPORTS + 1):
        while done < report * int(total) / REPORTS:
            which = (runs := runs + 1) % len(cases)
            key, work = cases[which]
            if rng.random() < 0.1:
                provers[which] = cz.Prover(key)
            run = provers[which].run([work] * rng.choice([1, 4, 16, 40]), random_tuning(rng))
            assert run.verified
            done += len(run.proofs)
        for prover, (_, work) in zip(provers, cases, strict=True):  # the same state each time
            prover.run([work] * 3, cz.Tuning(tables="never", residency="streamed"))
        gc.collect()
        ctypes.CDLL(None).malloc_trim(0)  # glibc keeps some 100 MiB of what has been freed.
        used = (free - backend.free_bytes()) / 2**20
        print(
            f"{done:,} verified in {runs} runs, {time.monotonic() - start:.0f} s: "
            f"host {resident_mib():,.0f} MiB, device {used:,.0f} MiB",
            flush=True,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])

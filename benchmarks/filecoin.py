"""Times a Filecoin proof of made-up sectors, from the payload's bytes to the bytes for the chain.

    python benchmarks/filecoin.py porep 32GiB --params insecure.params --claims claims/

The key is from our own setup. With --params it is saved, and a new process loads it and proves.
With --claims the `.vk` and a request for `tests/reference` are written, which then gives the
Filecoin crates' verdict: `filecoin-reference verify claims/porep.vk claims/porep.json`.
"""

import argparse
import base64
import json
import statistics
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import cuzk_nb as cz
from cuzk_nb.filecoin import made_up_sectors
from cuzk_nb.filecoin.sectors import size_named
from cuzk_nb.machine import peak_memory


@contextmanager
def timed(what):
    start = time.perf_counter()
    yield
    seconds = time.perf_counter() - start
    print(f"{what}: {seconds:.1f} s; peak so far {peak_memory() / 2**30:.1f} GiB", flush=True)


def measure(prover, request, repeats, tuning):
    """Returns the last proof's bytes. The first run, which uploads the key, is left out."""
    times = []
    for _ in range(1 + repeats):
        start = time.perf_counter()
        job = request()
        reading = time.perf_counter() - start
        run = prover.run(job, tuning)
        proof = cz.filecoin.proof_bytes(run)
        times.append(time.perf_counter() - start)
        parts = {"reading": reading} | run.timeline.breakdown
        shown = ", ".join(f"{part} {seconds:.3f}" for part, seconds in parts.items() if seconds)
        print(f"{job.name}: {times[-1]:.3f} s ({shown})", flush=True)
    print(", ".join(f"{name} {ms:.0f} ms" for name, ms in run.timeline.stages_ms().items()))
    peak = peak_memory() / 2**30
    print(f"median {statistics.median(times[1:]):.3f} s; peak {peak:.1f} GiB", flush=True)
    return proof


def claim(kind, size, request, proof):
    """What a verifier is told, taken from the payload and not from our public inputs."""
    given = {"kind": kind, "size": size.name, "proof": proof.hex(), "miner": made_up_sectors.MINER}
    given["registered_proof"] = size.place + {"porep": 5, "window": 10}.get(kind, 0)
    for name, value in request.keywords.items():
        given[name] = value.hex() if isinstance(value, bytes) else value
    given.pop("sector_size", None)
    [payload] = request.args
    if kind == "porep":
        wrapper = json.loads(payload)
        output = json.loads(base64.b64decode(wrapper["Phase1Out"]))
        given |= {name: bytes(output[name]).hex() for name in ("comm_d", "ticket", "seed")}
        sectors = [(wrapper["SectorNum"], bytes(output["comm_r"]))]
    else:
        sectors = [(int.from_bytes(x[:8], "little"), x[8:40]) for x in payload if kind != "snap"]
    return given | {"sectors": [{"number": n, "comm_r": comm_r.hex()} for n, comm_r in sectors]}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind")
    parser.add_argument("size", type=size_named)
    parser.add_argument("--params", type=Path, help="the key's file, which is made if it is absent")
    parser.add_argument("--claims", type=Path, help="a folder for the .vk and the request")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--device-memory", help="a budget such as 14GiB")
    parser.add_argument("--specialize", action="store_true", help="specialise the key first")
    options = parser.parse_args()

    with timed("building the circuit"):
        circuit = cz.filecoin.circuit(options.kind, options.size)
    if options.params and options.params.exists():
        with timed(f"loading {options.params.stat().st_size / 2**30:.1f} GiB"):
            key = cz.filecoin.load_key(circuit, options.params)
        print(f"the loaded key has {key.nbytes / 2**30:.1f} GiB")
    else:
        with timed("the setup"):
            key = cz.setup(circuit)
        if options.claims:
            cz.save_vk(key, options.claims / f"{options.kind}.vk")
        if options.params:
            with timed("saving the key"):
                cz.save_key(key, options.params)
            del key
            sys.exit(subprocess.run([sys.executable, *sys.argv], check=False).returncode)
    if options.specialize:
        with timed("specialising"):
            key = cz.specialize(key)
    request = made_up_sectors.request(options.kind, options.size, seed=0)
    with cz.Prover(key) as prover:
        proof = measure(
            prover, request, options.repeats, cz.Tuning(device_memory=options.device_memory)
        )
    if options.claims:
        text = json.dumps(claim(options.kind, options.size, request, proof))
        (options.claims / f"{options.kind}.json").write_text(text)


if __name__ == "__main__":
    main()

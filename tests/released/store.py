"""Makes the files in `stored`. Run it only with cuzk-nb installed from commit c8bc55c.

`circom` holds that commit's `tests/fixtures/product`: a circuit whose output is a·b.
"""

import hashlib
import json
import os
import shutil
import tempfile
from pathlib import Path

import circuits
from IPython.core.interactiveshell import InteractiveShell

import cuzk_nb as cz

STORED = Path(__file__).parent / "stored"


def prove_in_a_cell(work, cache):
    """Returns the run. The key that `%%prove` sets up for it lands in the folder `cache`."""
    os.environ["CUZK_NB_CACHE"] = str(cache)
    shell = InteractiveShell.instance()
    shell.run_line_magic("reload_ext", "cuzk_nb")
    shell.user_ns["work"] = work
    shell.run_cell_magic("prove", "--backend cpu -o run", "work")
    return shell.user_ns["run"]


def write_json(name, value):
    (STORED / name).write_text(json.dumps(value, indent=1) + "\n")


def store_pins(scratch):
    pins = {}
    for name, (make, inputs) in circuits.PINNED.items():
        circuit = make()
        work = circuit if inputs is None else circuit(**inputs)
        prove_in_a_cell(work, scratch / name)
        [entry] = (scratch / name).glob("keys-1/*.zkey")
        cz.save_r1cs(circuit, scratch / "circuit.r1cs")
        pins[name] = {
            "cache_entry": entry.name,
            "r1cs_sha256": hashlib.sha256((scratch / "circuit.r1cs").read_bytes()).hexdigest(),
        }
        if inputs is not None:
            cz.save_witness(work, scratch / "witness.wtns")
            witness = (scratch / "witness.wtns").read_bytes()
            pins[name]["witness_sha256"] = hashlib.sha256(witness).hexdigest()
    write_json("pins.json", pins)


def store_key_and_proof():
    key = cz.setup(circuits.gadgets, backend="cpu")
    proof = cz.Prover(key, "cpu").prove(circuits.gadgets(**circuits.GADGETS_INPUTS))
    cz.save_key(key, STORED / "gadgets.zkey")
    cz.save_proof(proof, STORED / "gadgets.proof.json", STORED / "gadgets.public.json")


def store_cache_entry_and_timeline():
    run = prove_in_a_cell([circuits.cached([3, 4], 7)] * 3, STORED / "cache")
    (STORED / "cache/keys-1/lock").unlink()
    cz.save_vk(run.key, STORED / "cached.vk.json")
    cz.save_timeline(run, STORED / "trace.json")
    cz.save_timeline(run, STORED / "trace.json.gz")
    cz.save_timeline(cz.load_timeline("recorded:starved"), STORED / "daemon.log.gz", format="log")
    write_json("trace.summary.json", cz.load_timeline(STORED / "trace.json").summary())


if __name__ == "__main__":
    shutil.rmtree(STORED, ignore_errors=True)
    STORED.mkdir()
    with tempfile.TemporaryDirectory() as folder:
        store_pins(Path(folder))
    store_key_and_proof()
    store_cache_entry_and_timeline()

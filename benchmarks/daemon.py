"""Measures a real `cuzk-nb serve` process over gRPC, with made-up sectors and keys of our own.

    python benchmarks/daemon.py queue 32GiB     five PoReps at once, and WinningPoSts meanwhile
    python benchmarks/daemon.py soak 10000      mixed 2 KiB requests, some bad and some abandoned

The keys are set up into a temporary folder, which needs 45 GiB for the first command. With --keep
FOLDER it leaves the log, the timeline, and for `queue` what `tests/reference` needs for a verdict.
"""

import argparse
import json
import multiprocessing
import random
import shutil
import statistics
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

import grpc
import psutil
from filecoin import claim

import cuzk_nb as cz
from cuzk_nb.filecoin import made_up_sectors
from cuzk_nb.filecoin.parameters import file_name
from cuzk_nb.filecoin.sectors import size_named
from cuzk_nb.serve import proving_pb2 as wire
from cuzk_nb.serve.client import DaemonClient
from cuzk_nb.serve.requests import KINDS

Result = wire.AwaitProofResponse


def set_up(kinds, size, folder):
    for kind in kinds:
        key = cz.setup(cz.filecoin.circuit(kind, size))
        cz.save_vk(key, folder / f"{kind}.vk")
        cz.save_key(key, folder / f"insecure-{kind}.params")
        (folder / file_name(kind, size)).symlink_to(f"insecure-{kind}.params")


def message_for(kind, size, made_up):
    [number] = (number for number, known in KINDS.items() if known.name == kind)
    fields = {"proof_kind": number, "miner_id": made_up_sectors.MINER}
    fields["registered_proof"] = size.place + {"porep": 5, "window": 10}.get(kind, 0)
    fields |= {name: x for name, x in made_up.keywords.items() if isinstance(x, bytes)}
    if kind == "porep":
        fields |= {"vanilla_proof": made_up.args[0], "sector_number": made_up_sectors.FIRST_SECTOR}
    else:
        fields["vanilla_proofs"] = made_up.args[0]
    return wire.ProveRequest(submit=fields)


class Daemon:
    def __init__(self, folder):
        self.folder, self.address = folder, f"unix://{folder}/cuzk.sock"
        command = [sys.executable, "-m", "cuzk_nb", "serve", "--params", folder, "-l", self.address]
        with (folder / "daemon.log").open("w") as log:
            self.process = psutil.Popen(command, stderr=log)
        while "listening on" not in (text := (folder / "daemon.log").read_text()):
            if self.process.poll() is not None:
                raise SystemExit(text)
            time.sleep(0.1)
        channel, service = grpc.insecure_channel(self.address), "/cuzk.v1.ProvingEngine"
        self.prove = channel.unary_unary(f"{service}/Prove", None, wire.ProveResponse.FromString)
        status = channel.unary_unary(
            f"{service}/GetStatus", None, wire.GetStatusResponse.FromString
        )
        self.status = lambda: status(b"")

    def timed_proof(self, data):
        start = time.perf_counter()
        result = self.prove(data).result
        assert result.status == Result.COMPLETED, result.error_message
        return time.perf_counter() - start, result

    def timeline(self):
        with closing(DaemonClient(self.address)) as client:
            return client.timeline()

    def resident_mib(self):
        """Returns the resident memory of the daemon, and that of its readers."""
        sizes = [x.memory_info().rss / 2**20 for x in (self.process, *self.process.children())]
        return sizes[0], sum(sizes[1:])


@contextmanager
def running(kinds, size, keep):
    """Gives a daemon with these keys, and each kind's made-up request."""
    with tempfile.TemporaryDirectory() as name:
        # The setup's process ends, and so frees the GPU and the host's memory for the daemon.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            keys = pool.submit(set_up, kinds, size, folder := Path(name))
            made_up = {kind: made_up_sectors.request(kind, size, seed=0) for kind in kinds}
            keys.result()
        daemon = Daemon(folder)
        try:
            yield daemon, made_up
            if keep:
                cz.save_timeline(daemon.timeline(), keep / "timeline.json.gz")
        finally:
            daemon.process.terminate()
            print("exit status", daemon.process.wait())
            for path in [folder / "daemon.log", *folder.glob("*.vk")] if keep else []:
                shutil.copy(path, keep)


def repeating(call, pause, until):
    """Repeats the call, with pauses, until the event is set. Returns the seconds of each."""
    seconds = []
    while not until.wait(pause()):
        start = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - start)
    return seconds


def queue(size, keep):
    with running(["winning", "porep"], size, keep) as (daemon, made_up):
        data = {x: message_for(x, size, made_up[x]).SerializeToString() for x in made_up}
        print(daemon.status().gpus[0].name, f"with a PoRep of {len(data['porep']) / 1e6:.0f} MB")
        with ThreadPoolExecutor(8) as pool:  # Two at once, so that both readers have started.
            cold = list(pool.map(daemon.timed_proof, [data["porep"]] * 2))
            print(f"the first PoRep: {min(cold)[0]:.1f} s, {cold[0][1].srs_load_ms} ms for its key")
            for kind in made_up:
                seconds, result = daemon.timed_proof(data[kind])
                print(f"{kind} alone: {seconds:.3f} s")
                if keep:
                    text = json.dumps(claim(kind, size, made_up[kind], result.proof))
                    (keep / f"{kind}.json").write_text(text)

            rng, over, start = random.Random(0), threading.Event(), time.perf_counter()
            urgent = (lambda: daemon.timed_proof(data["winning"]), lambda: rng.uniform(0.1, 2))
            waits = [
                pool.submit(repeating, *x, over) for x in (urgent, (daemon.status, lambda: 0.02))
            ]
            try:
                results = list(pool.map(daemon.timed_proof, [data["porep"]] * 5))
            finally:
                seconds = time.perf_counter() - start
                over.set()
        print(f"five PoReps at once: {seconds:.1f} s")
        for name, wait in zip(("WinningPoSt", "GetStatus"), waits, strict=True):
            times = wait.result()
            print(
                f"{len(times)} of {name} meanwhile: median {statistics.median(times):.3f} s, "
                f"at most {max(times):.3f} s"
            )
        timeline, ids = daemon.timeline(), {result.job_id for _, result in results}
        since = min(when for job, when in timeline.arrivals.items() if job[-37:-1] in ids)
        spans = [span for span in timeline.spans if span.start >= since]
        print(replace(timeline, spans=spans).report())
        own, readers = daemon.resident_mib()
        print(f"resident MiB, of the daemon and its readers: {own:.0f}, {readers:.0f}")


def soak(count, keep):
    size, shares = size_named("2KiB"), {"window": 60, "winning": 34, "snap": 3, "porep": 3}
    with running(list(shares), size, keep) as (daemon, made_up):
        messages = {kind: message_for(kind, size, made_up[kind]) for kind in shares}

        def send(number):
            """Returns how the request was sent, and how it was answered."""
            rng, message = random.Random(number), wire.ProveRequest()
            [kind] = rng.choices(list(shares), list(shares.values()))
            [how] = rng.choices(["good", "large", "bad", "abandoned"], [79, 1, 10, 10])
            message.CopyFrom(messages[kind])
            submit = message.submit
            submit.request_id = f"soak-{number}"
            if how == "large" and kind == "window":  # A repeated sector counts once.
                submit.vanilla_proofs.extend(list(submit.vanilla_proofs) * 150)
            elif how == "bad" and kind == "porep":
                submit.vanilla_proof = submit.vanilla_proof[: rng.randrange(9999)]
            elif how == "bad" and rng.random() < 0.5:
                submit.vanilla_proofs[0] = submit.vanilla_proofs[0][: rng.randrange(999)]
            elif how == "bad":  # Only the synthesis can tell that a sibling is wrong.
                payload = submit.vanilla_proofs[0]
                submit.vanilla_proofs[0] = payload[:200] + rng.randbytes(4) + payload[204:]
            call = daemon.prove.future(message.SerializeToString(), timeout=600)
            if how == "abandoned":
                time.sleep(rng.uniform(0, 0.05))
                call.cancel()
                return how, "left"
            return how, Result.Status.Name(call.result().result.status)

        outcomes, start = Counter(), time.perf_counter()
        with ThreadPoolExecutor(16) as pool:
            for done, outcome in enumerate(pool.map(send, range(count)), 1):
                outcomes[outcome] += 1
                if done % (count // 10) == 0:
                    gpu, (own, readers) = daemon.status().gpus[0], daemon.resident_mib()
                    used = (gpu.vram_total_bytes - gpu.vram_free_bytes) / 2**20
                    print(
                        f"{done:,} after {time.perf_counter() - start:.0f} s: {own:.0f} MiB, "
                        f"readers {readers:.0f} MiB, GPU {used:.0f} MiB, "
                        f"{daemon.process.num_threads()} threads, {daemon.process.num_fds()} files",
                        flush=True,
                    )
        time.sleep(1)
        unfinished = sum(x.pending + x.in_progress for x in daemon.status().queues)
        print(dict(outcomes), f"{unfinished} jobs are left")
        right = {"good": "COMPLETED", "large": "COMPLETED", "bad": "FAILED", "abandoned": "left"}
        assert not unfinished and all(right[how] == answer for how, answer in outcomes)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["queue", "soak"])
    parser.add_argument("amount", help="the sector size, or the number of requests")
    parser.add_argument("--keep", type=Path, metavar="FOLDER")
    options = parser.parse_args()
    if options.what == "queue":
        queue(size_named(options.amount), options.keep)
    else:
        soak(int(options.amount), options.keep)


if __name__ == "__main__":
    main()

"""`Prover.submit`: how soon an urgent proof returns, and whether memory stays flat.

python benchmarks/submit.py urgent [--log-size 24]
python benchmarks/submit.py memory [--proofs 100000]
"""

import argparse
import random
import statistics
import sys
import threading
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor

import psutil

import cuzk_nb as cz
from cuzk_nb import example

URGENT_PROOFS, CLIENTS, EACH_CLIENTS_FUTURES, REPORTS = 10, 8, 16, 10


def urgent(options):
    """Submits small proofs for a second key at random moments in a stream of large ones."""
    workload = cz.porep(options.log_size, 8 * URGENT_PROOFS)
    large, small = cz.Prover(cz.setup(workload)), cz.Prover(cz.load_key(example.KEY))
    tuning = cz.Tuning(tables="never")
    large.run(cz.porep(options.log_size, 12), tuning)

    def milliseconds(priority):
        start = time.perf_counter()
        small.submit(example.WITNESS, priority).result()
        return 1e3 * (time.perf_counter() - start)

    alone = [milliseconds(0) for _ in range(4)][-1]
    ends, waits = [], []
    stream = [large.submit(statement, tuning=tuning) for statement in workload.draw()]
    for future in stream:
        future.add_done_callback(lambda _: ends.append(time.perf_counter()))
    stream[8].result()
    each = (ends[-1] - ends[0]) / (len(ends) - 1)
    for _ in range(URGENT_PROOFS):
        time.sleep(each * random.uniform(1, 2))
        waits.append(milliseconds(9))
    partition = 1e3 * (ends[-1] - ends[2]) / (len(ends) - 3)
    assert not stream[-1].done(), "the stream ended too soon"
    for future in reversed(stream):
        future.cancel()
    print(f"{large.device}: a partition takes {partition:.0f} ms, the small proof {alone:.1f} ms")
    print(f"urgent: median {statistics.median(waits):.0f} ms, at most {max(waits):.0f} ms")


def memory(options):
    """Eight threads submit tiny proofs for two keys, and each proof is verified."""

    @cz.circuit
    def square(x: cz.Private):
        return x * x

    @cz.circuit(curve="bls12-381")
    def cube(x: cz.Private):
        return x * x * x

    cases = [(cz.Prover(cz.setup(each)), each, n) for each, n in ((square, 2), (cube, 3))]

    def client(count):
        futures = deque()
        for x in range(count):
            prover, circuit, power = cases[x % 2]
            futures.append((prover.submit(circuit(x), priority=x % 3), x**power))
            while len(futures) > (EACH_CLIENTS_FUTURES if x < count - 1 else 0):
                future, expected = futures.popleft()
                assert future.result().public == [expected]

    share, start = options.proofs // REPORTS // CLIENTS, time.perf_counter()
    with ThreadPoolExecutor(CLIENTS) as pool:
        for report in range(1, REPORTS + 1):
            list(pool.map(client, [share] * CLIENTS))
            print(
                f"{report * share * CLIENTS:,} proofs on {cases[0][0].device} in "
                f"{time.perf_counter() - start:.0f} s: "
                f"{psutil.Process().memory_info().rss / 2**20:.1f} MiB resident, "
                f"{sys.getallocatedblocks():,} Python blocks, {threading.active_count()} threads",
                flush=True,
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measurement", choices=["urgent", "memory"])
    parser.add_argument("--log-size", type=int, default=24)
    parser.add_argument("--proofs", type=int, default=100_000)
    options = parser.parse_args()
    {"urgent": urgent, "memory": memory}[options.measurement](options)

"""The figures of docs/performance.md: this process alone, and clusters of so many Dask workers.

python benchmarks/cluster.py --backend cpu --log-size 16 --partitions 24 1 2
python benchmarks/cluster.py --backend cuda --log-size 22 --partitions 80 1
"""

import argparse
import statistics

import distributed

import cuzk_nb as cz


def throughput(prover, workload):
    """The median of three runs, after one that loads and plans."""
    with prover:
        runs = [prover.run(workload, cz.Tuning(tables="never")) for _ in range(4)]
    assert all(run.verified for run in runs)
    rates = [len(run.proofs) / run.seconds for run in runs[1:]]
    each = ", ".join(f"{rate:.2f}" for rate in rates)
    print(f"{prover.device}: {statistics.median(rates):.2f} proofs/s ({each})", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workers", nargs="+", type=int)
    parser.add_argument("--backend", default="auto")
    parser.add_argument("--log-size", type=int, default=16)
    parser.add_argument("--partitions", type=int, default=24)
    options = parser.parse_args()
    workload = cz.porep(options.log_size, options.partitions)
    key = cz.setup(workload, backend=options.backend)
    throughput(cz.Prover(key, options.backend), workload)
    for workers in options.workers:
        with distributed.Client(
            n_workers=workers,
            threads_per_worker=1,
            memory_limit=0,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
        ) as client:
            throughput(cz.Prover(key, options.backend, cluster=client), workload)


if __name__ == "__main__":
    main()

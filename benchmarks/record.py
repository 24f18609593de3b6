"""Records the runs that ship with cuzk-nb, such as `recorded:phase7`. It is meant for an H100.

    python benchmarks/record.py cuzk_nb/timeline/recorded

The notebooks 05 and 06 show these runs, so execute them again afterwards.
"""

import argparse
from pathlib import Path

import cuzk_nb as cz

PHASES = ["phase7", "phase8", "phase9", "phase10", "phase12"]

POREP_RUNS = {name: {"preset": name} for name in ["fast", *PHASES]} | {
    "per-batch": {"residency": "streamed", "msm_sync": "per-batch"}
}
# A porep witness is too small and too quickly made for these two faults to show.
DENSE_RUNS = {"starved": {"concurrency": 1}, "pageable": {"prestage": "off"}}


def record(make_workload, log_size, runs, folder):
    with cz.Prover(cz.setup(make_workload(log_size))) as prover:
        for name, knobs in runs.items():
            tuning = cz.Tuning(tables="never", **knobs)
            workload = make_workload(log_size, 12 if name in PHASES else 30)
            prover.run(workload, tuning)  # It loads the key and pins the buffers.
            timeline = prover.run(workload, tuning).timeline
            cz.save_timeline(timeline, folder / f"{name}.json.gz")
            print(f"{name}: {timeline.utilisations}. {timeline.diagnosis}\n", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--porep-log-size", type=int, default=24)
    parser.add_argument("--dense-log-size", type=int, default=22)
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    record(cz.dense, options.dense_log_size, DENSE_RUNS, options.folder)
    record(cz.porep, options.porep_log_size, POREP_RUNS, options.folder)


if __name__ == "__main__":
    main()

"""The table of docs/what-if.md: predicted times beside measured ones, for a change of each knob.

    python benchmarks/what_if.py [--workload dense] [--log-size 22] [--traces FOLDER]

Each setting is proved once to load the key and pin the buffers, and once to be recorded. Each
recording of a pair then predicts the other.
"""

import argparse
from pathlib import Path

import cuzk_nb as cz

# With pageable uploads the device has idle time that a lock or a worker can win or lose.
SETTINGS = {
    "fast": {},
    "starved": {"concurrency": 1},
    "pageable": {"prestage": "off"},
    "no-lock": {"prestage": "off", "lock": "none"},
    "two-lock": {"prestage": "off", "lock": "two-lock"},
    "one-worker": {"prestage": "off", "lock": "two-lock", "gpu_workers": 1},
}
PAIRS = [
    ("concurrency", "fast", "starved"),
    ("gpu_workers", "two-lock", "one-worker"),
    ("lock", "pageable", "two-lock"),
    ("lock", "pageable", "no-lock"),
    ("prestage", "fast", "pageable"),
]


def record(prover, workload, knobs):
    # The CPU backend's own concurrency is 1, which would leave nothing to change.
    defaults = {"concurrency": 3} if prover.backend == "cpu" else {"tables": "never"}
    tuning = cz.Tuning(**defaults | knobs)
    prover.run(workload, tuning)
    return prover.run(workload, tuning).timeline


def row(knob, recording, other):
    before, after = recording.tuning[knob], other.tuning[knob]
    timelines = (recording, recording.what_if(**{knob: after}), other)
    recorded, predicted, measured = (timeline.summary()["wall_s"] for timeline in timelines)
    times = " | ".join(f"{seconds:.2f}" for seconds in (recorded, predicted, measured))
    print(f"| `{knob}` | {before} | {after} | {times} | {predicted / measured - 1:+.1%} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workload", choices=["dense", "porep"], default="dense")
    parser.add_argument("--log-size", type=int, default=22)
    parser.add_argument("--partitions", type=int, default=16)
    parser.add_argument("--traces", type=Path, help="a folder for the recordings")
    options = parser.parse_args()
    workload = getattr(cz, options.workload)(options.log_size, options.partitions)
    with cz.Prover(cz.setup(workload)) as prover:
        timelines = {name: record(prover, workload, knobs) for name, knobs in SETTINGS.items()}
    if options.traces:
        options.traces.mkdir(parents=True, exist_ok=True)
        for name, timeline in timelines.items():
            cz.save_timeline(timeline, options.traces / f"{name}.json.gz")

    print(f"{options.workload}({options.log_size}, {options.partitions}) on {prover.device}\n")
    print("| Knob | From | To | Recorded, s | Predicted, s | Measured, s | Error |")
    print("|---|---|---|--:|--:|--:|--:|")
    for knob, first, second in PAIRS:
        if knob != "prestage" or prover.backend != "cpu":
            row(knob, timelines[first], timelines[second])
            row(knob, timelines[second], timelines[first])


if __name__ == "__main__":
    main()

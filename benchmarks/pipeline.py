"""The tables of docs/performance.md that take whole runs: presets, knobs and the cost of recording.

    python benchmarks/pipeline.py [--log-size 24] [--cupti] [--traces FOLDER] [TABLE ...]

With --cupti, which needs PyTorch, its profiler watches the same runs as a check on *busy*. The runs
that ship in cuzk_nb/timeline/recorded are among the traces. The notebooks 05 and 06 show those.
"""

import _thread
import argparse
import json
import signal
import statistics
import tempfile
import threading
from functools import partial
from pathlib import Path

import cuzk_nb as cz

PRESETS = ["fast", "phase7", "phase8", "phase9", "phase10", "phase12"]
KNOBS = {
    "per-batch": {"residency": "streamed", "msm_sync": "per-batch"},
    "deferred": {"residency": "streamed"},
    "host-stages": {"host_stages": "all", "finalizer": "inline"},
    "no-lock": {"lock": "none"},
    "small-card": {"device_memory": "4GiB"},
}
# A porep witness is too small and too quickly made for these knobs to show.
DENSE_KNOBS = {
    "dense": {},
    "starved": {"concurrency": 1},
    "pageable": {"prestage": "off"},
    "pinned": {"prestage": "pinned"},
}
TABLES = ["recording", "presets", "stopped", "knobs", "dense"]


def cupti_kernel_seconds(work):
    """What `work` returns, and for how long CUPTI saw some kernel running meanwhile."""
    from torch.profiler import ProfilerActivity, profile

    with profile(activities=[ProfilerActivity.CUDA]) as profiler:
        result = work()
    with tempfile.NamedTemporaryFile("r", suffix=".json") as file:
        profiler.export_chrome_trace(file.name)
        events = json.loads(Path(file.name).read_text())["traceEvents"]
    total = reached = 0
    for start, length in sorted((e["ts"], e["dur"]) for e in events if e.get("cat") == "kernel"):
        total += max(0, start + length - max(start, reached))
        reached = max(reached, start + length)
    return result, total / 1e6


def interrupted(prover, workload, tuning, seconds):
    """Returns what a run had done when it was interrupted, as by the kernel's stop button."""
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    timer = threading.Timer(seconds, _thread.interrupt_main)
    timer.start()
    try:
        prover.run(workload, tuning)
    except KeyboardInterrupt:
        return prover.last_run
    timer.cancel()
    raise SystemExit("the run ended before it could be stopped")


def row(name, prover, make_workload, tuning, options, *, is_stopped=False):
    partitions = 12 if tuning.host_stages else 30
    workload = make_workload(partitions)
    if not is_stopped:  # It loads the key, plans the stages and pins the buffers.
        prover.run(make_workload(3 if tuning.host_stages else 12), tuning)

    def work():
        if is_stopped:
            return interrupted(prover, workload, tuning, prover.last_run.seconds / 4)
        return prover.run(workload, tuning)

    run, kernel_seconds = cupti_kernel_seconds(work) if options.cupti else (work(), None)
    summary = run.timeline.summary()
    span = summary["span_s"]
    cupti = kernel_seconds and kernel_seconds / span
    unexplained = summary["idle_by_cause"]["unexplained"] / span
    shares = (summary["held"], summary["busy"], cupti, summary["nvml"], unexplained)
    rates = (f"{len(run.proofs) / seconds:.2f}" for seconds in (span, run.seconds))
    cells = [*rates, *("" if x is None else f"{x:.1%}" for x in shares)]
    findings = ", ".join(finding["name"] for finding in summary["findings"])
    bottleneck = summary["bottleneck"] or "unknown"
    print("|", " | ".join([name, *cells, bottleneck, findings]), "|", flush=True)
    if options.traces:
        cz.save_timeline(run, Path(options.traces, f"{name}.json.gz"))


def recording_cost(prover, options):
    workload, seconds = cz.porep(options.log_size, 16), {True: [], False: []}
    tuning = cz.Tuning(tables="never")
    prover.run(workload, tuning)
    for record in [True, False] * 3:
        seconds[record].append(prover.run(workload, tuning, record=record).seconds)
    on, off = (statistics.median(seconds[record]) for record in (True, False))
    print(f"recording: {on:.3f} s with, {off:.3f} s without, {on / off - 1:+.2%}", seconds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=TABLES)
    parser.add_argument("--log-size", type=int, default=24)
    parser.add_argument("--cupti", action="store_true")
    parser.add_argument("--traces")
    options = parser.parse_args()
    print(
        cz.best_backend(),
        "| partitions/s over the span | over the whole run",
        "| held | busy | CUPTI | NVML | unexplained | bottleneck",
    )
    porep, dense = partial(cz.porep, options.log_size), partial(cz.dense, options.log_size - 2)
    with cz.Prover(cz.setup(porep())) as prover:
        if "recording" in options.tables:
            recording_cost(prover, options)
        for preset in PRESETS if "presets" in options.tables else []:
            tuning = cz.Tuning(preset=preset, tables="never")
            row(preset, prover, porep, tuning, options)
            if "stopped" in options.tables:
                row(f"{preset}-stopped", prover, porep, tuning, options, is_stopped=True)
        for name, knobs in KNOBS.items() if "knobs" in options.tables else []:
            row(name, prover, porep, cz.Tuning(tables="never", **knobs), options)
    if "dense" in options.tables:
        with cz.Prover(cz.setup(dense())) as prover:
            for name, knobs in DENSE_KNOBS.items():
                row(name, prover, dense, cz.Tuning(tables="never", **knobs), options)


if __name__ == "__main__":
    main()

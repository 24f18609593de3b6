"""Times reading a long daemon log, and opening a large timeline in Chromium. Both are made up.

    python benchmarks/timeline.py [--partitions 100000] [--spans 100000] [--runs 3]

It needs no GPU, but Chromium must be on the PATH.
"""

import argparse
import json
import random
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

import cuzk_nb as cz
from cuzk_nb.timeline.spans import Span
from cuzk_nb.timeline.timeline import Timeline


def made_up_log(partitions):
    """Yields ten lines for each partition. One worker proves them, one after another."""
    rng, now = random.Random(0), 0
    for number in range(partitions):
        job, partition = f"job-{number // 10}", f"partition={number % 10}"
        synthesis, window = rng.randrange(50, 500), rng.randrange(1600, 2000)
        start, end = now + synthesis, now + synthesis + window
        yield f"TIMELINE,{now},SYNTH_START,{job},{partition}\n"
        yield f"TIMELINE,{start},SYNTH_END,{job},{partition},synth_ms={synthesis}\n"
        yield f"TIMELINE,{start},GPU_QUEUE,{job},{partition}\n"
        yield f"TIMELINE,{start},GPU_PICKUP,{job},worker=0,{partition}\n"
        yield f"TIMELINE,{start},GPU_START,{job},worker=0,{partition}\n"
        yield "CUZK_TIMING: gpu_tid=0 ntt_msm_h_ms=1000\n"
        yield "CUZK_TIMING: gpu_tid=0 barrier_wait_ms=100\n"
        yield "CUZK_TIMING: gpu_tid=0 batch_add_ms=400\n"
        yield "CUZK_TIMING: gpu_tid=0 tail_msm_ms=100 gpu_total_ms=1600\n"
        yield f"TIMELINE,{end},GPU_END,{job},worker=0,{partition},gpu_ms={window}\n"
        now = end


def read_log(path, partitions, runs):
    with path.open("w") as file:
        file.writelines(made_up_log(partitions))
    command, times = [sys.executable, "-m", "cuzk_nb", "timeline", path, "--json"], []
    for _ in range(runs):
        start = time.perf_counter()
        summary = json.loads(subprocess.check_output(command))
        times.append(time.perf_counter() - start)
        assert summary["partitions"] == partitions
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
    print(f"a log of {partitions:,} partitions: {statistics.median(times):.1f} s in {peak:.0f} MiB")


def open_page(path, count, runs):
    spans, shaping, drawing = [], [], []
    for i in range(count // 2):
        spans.append(Span("window", "window", i, i + 0.9, f"job {i}", 0, worker=0))
        spans.append(Span("msm_h", "kernel", i, i + 0.5, worker=0))
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for _ in range(runs):
            page, start = browser.new_page(), time.perf_counter()
            cz.save_timeline(Timeline(spans, devices=["made up"]), path)
            shaping.append(time.perf_counter() - start)
            start = time.perf_counter()
            page.goto(path.as_uri())
            page.wait_for_selector(".cuzk-waterfall[data-range]")
            page.evaluate("new Promise(requestAnimationFrame)")
            drawing.append(time.perf_counter() - start)
            page.close()
    in_python, in_browser = map(statistics.median, (shaping, drawing))
    print(f"{count:,} spans: {in_python:.1f} s in Python, then {in_browser:.1f} s in Chromium")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--partitions", type=int, default=100_000)
    parser.add_argument("--spans", type=int, default=100_000)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        read_log(Path(folder, "daemon.log"), options.partitions, options.runs)
        open_page(Path(folder, "page.html"), options.spans, options.runs)


if __name__ == "__main__":
    main()

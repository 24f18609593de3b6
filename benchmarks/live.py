"""What the live plots, and a busy Python thread, cost in throughput inside a real Jupyter kernel.

python benchmarks/live.py [LOG_SIZE [PARTITIONS]]
"""

import sys

from jupyter_client.manager import start_new_kernel

CELL = """
import statistics, threading, time
import cuzk_nb as cz

shell = get_ipython()
shell.run_line_magic("load_ext", "cuzk_nb")
workload = cz.porep({log_size}, {partitions})

def throughput(flags):
    shell.user_ns["run"] = None
    shell.run_cell_magic("prove", f"-o run --tables never {{flags}}", "workload")
    while shell.user_ns["run"] is None:
        time.sleep(0.05)
    assert run.verified
    return len(run.proofs) / run.seconds

def beside_a_busy_thread():
    spinning = [True]
    def spin():
        while spinning:
            pass
    (thread := threading.Thread(target=spin)).start()
    try:
        return throughput("")
    finally:
        spinning.clear()
        thread.join()

throughput("--widgets")
cases = {{
    "plain": lambda: throughput(""),
    "live plots": lambda: throughput("--widgets"),
    "busy thread": beside_a_busy_thread,
}}
rounds = [{{name: case() for name, case in cases.items()}} for _ in range(3)]
medians = {{name: statistics.median(row[name] for row in rounds) for name in cases}}
for name, median in medians.items():
    print(f"{{name}}: {{median:.2f}} proofs/s, {{median / medians['plain'] - 1:+.1%}}")
"""


def show(message):
    if message["msg_type"] == "stream":
        print(message["content"]["text"], end="")
    elif message["msg_type"] == "error":
        print(*message["content"]["traceback"], sep="\n")


def main(log_size=22, partitions=100):
    manager, client = start_new_kernel()
    try:
        cell = CELL.format(log_size=int(log_size), partitions=int(partitions))
        client.execute_interactive(cell, output_hook=show)
    finally:
        manager.shutdown_kernel(now=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

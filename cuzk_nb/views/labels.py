"""The words and colours that every view shares.

Most colours are from Okabe and Ito's and Paul Tol's palettes, which colour-blind readers can tell
apart. Each shows on a light page and on a dark one.
"""

from cuzk_nb.timeline.spans import Record

STYLES = {
    "synthesis": ("synthesis", "#009e73"),
    "held back": ("held back", "#a6761d"),
    "queue": ("queue", "#ddcc77"),
    "window": ("window", "#aab4c4"),
    "wait": ("waiting", "#555f70"),
    "hold": ("lock", "#56b4e9"),
    "copy": ("transfer", "#e69f00"),
    "kernel": ("kernels", "#0072b2"),
    "host": ("host work", "#d55e00"),
    "finalize": ("finalizing", "#cc79a7"),
    "load": ("done once", "#999933"),
    "cancelled": ("cancelled", "#b2182b"),
    "change": ("knobs changed", "#ff00cc"),
    "other": ("no work, or no cause", "#888888"),
}
"""For each kind of span: the legend's word and its colour. A wait before a window is held back."""

KERNEL_COLOURS = {
    "evaluate": "#bbcc33",
    "ntt": "#0072b2",
    "msm_h": "#7b5fd6",
    "msm_a": "#44bbaa",
    "msm_b": "#ee6677",
    "msm_l": "#c3aef0",
}

CAUSE_COLOURS = {
    "prep_barrier": "#f4a582",
    "batch_sync": "#d9cb2b",
    "pageable_upload": "#99591a",
    "transfer": STYLES["copy"][1],
    "device_memory": "#aa3377",
    "cold_start": STYLES["load"][1],
    "lock": STYLES["hold"][1],
    "host_work": STYLES["host"][1],
    "handoff": "#ee3377",
    "finalizer_backlog": STYLES["finalize"][1],
    "host_memory": "#9944dd",
    "synthesis": STYLES["synthesis"][1],
    "payload": "#117733",
    "dispatch": "#4477aa",
    "other_work": "#99ddcc",
    "no_work": "#bbbbbb",
    "cancelled": STYLES["cancelled"][1],
    "unexplained": "#777777",
}
"""Idle time has the colour of the work that caused it, where the plots draw such work."""

PART_STYLES = {
    "loading": "load",
    "synthesis": "synthesis",
    "queue": "queue",
    "device": "kernel",
    "finishing": "finalize",
    "other": "other",
}
"""The style of each part of a run's whole wait."""

ERROR_COLOUR = "#d32f2f"

LINE_COLOURS = ("#56b4e9", "#d55e00", "#009e73", "#cc79a7")

_DEVICE_COLOURS = ("#0077bb", "#ee7733", "#009988", "#ee3377", "#33bbee", "#999933", "#9944dd")

STAGES = {
    "read_payload": "read and check a request's payload",
    "read_key": "read the key from its file, once",
    "load": "put the key on the device, once",
    "synthesize": "compute or read the witness",
    "pin": "page-lock a witness buffer, once",
    "plan": "choose windows and record the stages, once",
    "upload": "copy the inputs to the device",
    "evaluate": "rows of A and B times the witness",
    "ntt": "NTTs for the quotient",
    "stream_key": "copy a slice of the key to the device",
    "prep": "sort the scalars on the CPU",
    "upload_prep": "copy the sorted scalars to the device",
    "msm_h": "MSM of the quotient",
    "msm_a": "MSM for A",
    "msm_b": "MSM for B, in G2",
    "g2": "MSM for B, in G2, on the CPU",
    "msm_l": "MSM of the private wires",
    "download": "copy the partial sums back",
    "blind": "finish the sums and blind them",
    "verify": "check the pairing equation",
    "cancelled": "this step was cut short, and the partition gave no proof",
}


def span_colour(kind: str, name: str) -> str:
    colour = STYLES[kind][1]
    return KERNEL_COLOURS.get(name, colour) if kind == "kernel" else colour


def device_colour(device: int) -> str:
    if device < len(_DEVICE_COLOURS):
        return _DEVICE_COLOURS[device]
    return f"hsl({137.5 * device % 360:.0f}, 60%, 50%)"  # The golden angle keeps hues apart.


def device_name(record: Record, device: int) -> str:
    """What a device is called where there are several: by its Dask worker, or by its number."""
    if record.workers:
        return f"Dask worker {record.workers[device]}"
    return f"{'device' if record.on_cpu else 'GPU'} {device}"

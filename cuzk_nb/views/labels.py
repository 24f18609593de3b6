"""The words and colours that every view shares.

Colours are from Okabe and Ito's and Paul Tol's palettes, which colour-blind readers can tell apart.
"""

STYLES = {
    "synthesis": ("synthesis", "#009e73"),
    "window": ("window", "#aab4c4"),
    "wait": ("waiting", "#555f70"),
    "hold": ("lock", "#56b4e9"),
    "copy": ("transfer", "#e69f00"),
    "kernel": ("kernels", "#0072b2"),
    "host": ("host work", "#d55e00"),
    "finalize": ("finalizing", "#cc79a7"),
    "load": ("done once", "#999933"),
    "memory": ("memory", "#aa3377"),
    "other": ("no work, or no cause", "#888888"),
}
"""For each kind of span, and then for idle time alone: the legend's word and the colour."""

IDLE_STYLES = {
    "synthesis": "synthesis",
    "host": "host",
    "transfer": "copy",
    "lock": "hold",
    "memory": "memory",
    None: "other",
}
"""An idle gap takes the colour of the bottleneck that its cause points to."""

PART_STYLES = {
    "loading": "load",
    "synthesis": "synthesis",
    "queue": "wait",
    "device": "kernel",
    "finishing": "finalize",
    "other": "other",
}
"""The style of each part of a run's whole wait."""

LINE_COLOURS = ("#56b4e9", "#d55e00", "#009e73", "#cc79a7")

STAGES = {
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
}


def on_worker(worker: str, label: str) -> str:
    """Marks a label with the name of its Dask worker."""
    return f"[{worker}] {label}"

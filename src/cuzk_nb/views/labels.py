"""The words and colours that every view shares.

Colours are from Okabe and Ito's and Paul Tol's palettes, which colour-blind readers can tell apart.
"""

from cuzk_nb.timeline.spans import Kind

COLOURS: dict[Kind, str] = {
    "synthesis": "#009e73",
    "queue": "#dddddd",
    "window": "#bbccee",
    "wait": "#777777",
    "hold": "#332288",
    "copy": "#e69f00",
    "kernel": "#0072b2",
    "host": "#d55e00",
    "finalize": "#cc79a7",
    "load": "#999933",
}

KINDS: dict[Kind, str] = {
    "synthesis": "synthesis",
    "queue": "queued",
    "window": "window",
    "wait": "wait",
    "hold": "lock",
    "copy": "transfer",
    "kernel": "kernels",
    "host": "host stage",
    "finalize": "finalizing",
    "load": "done once",
}

KIND_BEHIND: dict[str | None, Kind] = {
    "synthesis": "synthesis",
    "host": "host",
    "transfer": "copy",
    "lock": "hold",
    "memory": "wait",
    None: "queue",
}
"""An idle gap takes the colour of the work that its bottleneck names."""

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


def milliseconds(ms: float) -> str:
    return f"{ms:,.2f} ms"

"""The words and colours that every view shares."""

from cuzk_nb.timeline.spans import Kind

COLOURS: dict[Kind, str] = {"host": "#999999", "copy": "#e69f00", "kernel": "#0072b2"}
"""From Okabe and Ito's palette, which colour-blind readers can tell apart."""

KINDS: dict[Kind, str] = {"host": "host", "copy": "transfer", "kernel": "kernels"}

STAGES = {
    "synthesize": "compute or read the witness",
    "plan": "choose windows and record the stages, once",
    "upload": "copy the witness to the GPU",
    "evaluate": "rows of A and B times the witness",
    "ntt": "NTTs for the quotient",
    "msm_h": "MSM of the quotient",
    "msm_a": "MSM for A",
    "msm_b": "MSM for B, in G2",
    "msm_l": "MSM of the private wires",
    "download": "copy the partial sums back",
    "blind": "finish the sums and blind them",
    "verify": "check the pairing equation",
}


def milliseconds(ms: float) -> str:
    return f"{ms:,.2f} ms"

"""Finds a proof and its public signals in the layouts that JavaScript's provers return.

snarkjs's `prove` returns `{proof, publicSignals}`, and its `exportSolidityCallData` returns the
text `[A],[B],[C],[signals]`. Semaphore packs A, B and C into eight numbers, which its proof object
holds as `points`, or before version 4 as `proof`. Calldata and packed proofs are in Solidity's
order, where each coordinate of B has c1 before c0.
"""

import re
from typing import Any

from cuzk_nb.files import parse_json_text

_FIRST_OF_SEVERAL_LISTS = re.compile(r"\s*\[[^\[\]]*\]\s*,")


def parse(text: str, expected: str) -> Any:
    """Parses JSON, or calldata, which is a JSON list without its outer brackets."""
    if _FIRST_OF_SEVERAL_LISTS.match(text):
        text = f"[{text}]"
    return parse_json_text(text, expected)


def find_proof(document: Any) -> dict[str, Any] | None:
    """The document's proof as the members of a `proof.json`, whose values are not yet checked."""
    if isinstance(document, dict) and "pi_a" not in document:
        document = document.get("proof", document.get("points"))
    match document:
        case {"pi_a": _}:
            return dict(document)
        case [[ax, ay], [[x1, x0], [y1, y0]], [cx, cy], *signals] if len(signals) <= 1:
            pass
        case [ax, ay, x1, x0, y1, y0, cx, cy]:
            pass
        case _:
            return None
    return {"pi_a": [ax, ay], "pi_b": [[x0, x1], [y0, y1]], "pi_c": [cx, cy]}


def find_public(document: Any) -> list[Any] | None:
    """The document's public signals, whose values are not yet checked."""
    match document:
        case {"publicSignals": [*signals]} | [[_, _], [_, _], [_, _], [*signals]]:
            return signals
        case [[_, _], [_, _], [_, _]]:  # calldata without its signals
            return None
        case [*signals]:
            return signals
    return None


def is_semaphores(document: Any) -> bool:
    return isinstance(document, dict) and "merkleTreeRoot" in document

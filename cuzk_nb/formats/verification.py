"""`cz.verify`, which takes a key and a proof as our objects or as snarkjs's dicts and lists."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from cuzk_nb.errors import InputError
from cuzk_nb.formats.key_files import load_vk
from cuzk_nb.formats.proofs import load_proof, load_public
from cuzk_nb.formats.sources import is_document
from cuzk_nb.groth16 import verify as verifier
from cuzk_nb.groth16.keys import Proof, ProvingKey, VerifyingKey


def verify(
    key: ProvingKey | VerifyingKey | Mapping[str, Any],
    proof: Proof | Mapping[str, Any] | Sequence[Any],
    public: Sequence[int | str] | None = None,
) -> bool:
    """Whether `proof` is valid for its public signals, or else for `public`, under `key`.

    The key may be the dict of a `verification_key.json`, and the proof any dict or list that
    `load_proof` takes. No argument is taken for a path, so they may come from a stranger's request.

    A point off the curve or outside its subgroup, a value that is out of range, and a wrong number
    of public signals all give False. A dict or a list that is malformed is an error.
    """
    if public is not None and not is_document(public):
        raise InputError(f"expected a list of public signals, got {type(public).__name__}")
    if not isinstance(proof, Proof):
        if not is_document(proof):
            raise InputError(f"expected a key and then a proof, got {type(proof).__name__} second")
        proof = load_proof(proof, public)
    elif public is not None:
        proof = replace(proof, public=load_public(public))
    return verifier.verify(load_vk(key) if isinstance(key, Mapping) else key, proof)

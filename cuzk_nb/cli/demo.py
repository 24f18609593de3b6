"""`cuzk-nb demo`: proves the example, and leaves its proof, verification key and timeline."""

from pathlib import Path

import cuzk_nb as cz
from cuzk_nb import example
from cuzk_nb.errors import InputError
from cuzk_nb.file_kinds import FileKind
from cuzk_nb.formats.snarkjs import proof_json, public_json, vk_json
from cuzk_nb.storage import check_outputs, write_files
from cuzk_nb.views.card import Card
from cuzk_nb.views.export import timeline_bytes


def main(folder: Path, backend: str) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{folder}: cannot make this folder: {error.strerror}") from None
    proof_path, public_path = folder / "proof.json", folder / "public.json"
    vk_path, page_path = folder / "verification_key.json", folder / "timeline.html"
    check_outputs(
        [
            (proof_path, FileKind.OTHER),
            (public_path, FileKind.PUBLIC_SIGNALS),
            (vk_path, FileKind.VERIFICATION_KEY),
            (page_path, FileKind.OTHER),
        ]
    )
    key = cz.load_key(example.KEY)
    vk = vk_json(key.vk)
    # The user chose only the folder, so even a file of the same kind may be one of their own.
    if vk_path.is_file() and vk_path.read_bytes() != vk:
        raise InputError(
            f"{vk_path}: this is not the demo's verification key, so the demo must not replace "
            "it; choose another folder with --output"
        )

    print("Proving membership in a Merkle tree, from a circom key and witness.")
    with cz.Prover(key, backend) as prover:
        run = prover.run([example.WITNESS])
    print(Card(run))
    write_files(
        {
            proof_path: proof_json(run.proofs[0]),
            public_path: public_json(run.proofs[0]),
            vk_path: vk,
            page_path: timeline_bytes(run.timeline, "html", page_path),
        }
    )
    print(f"The proof is in {folder}. Open {page_path} to see its stages.")

"""circom's witness files: `.wtns`, and the JSON list of `snarkjs wtns export json`."""

from cuzk_nb.circuits.witness import Witness
from cuzk_nb.curves import SCALAR_BYTES, Curve
from cuzk_nb.errors import InputError
from cuzk_nb.files import looks_like_json, parse_json, reading
from cuzk_nb.formats.container import Container, container_bytes, field_header
from cuzk_nb.kernels.steps import Words
from cuzk_nb.storage import StrPath, replacing

_KIND = "a .wtns witness"


def load_witness(path: StrPath) -> Witness:
    """A `.wtns` is not copied: the witness is a view of the mapped file."""
    with reading(path) as (resolved, data):
        if not looks_like_json(data):
            file = Container(data, b"wtns", (1, 2), _KIND)
            header = file.section(1, "header")
            curve = header.scalar_field()
            count = header.integer(4, "the count")
            values = file.section(2, "values").rest(count, SCALAR_BYTES, "values")
            return Witness(str(resolved), values, curve)
        listed = parse_json(data, _KIND)
        if not isinstance(listed, list):
            raise InputError(
                f"expected {_KIND} or a list of its values, but this is a JSON object; "
                "inputs by name need the circuit's .wasm (--wasm)"
            )
    return Witness.from_values(listed, str(resolved))


def write_witness(values: Words, curve: Curve, path: StrPath) -> None:
    header = field_header(curve.r) + len(values).to_bytes(4, "little")
    with replacing(path) as file:
        file.writelines(container_bytes(b"wtns", 2, {1: header, 2: values}))

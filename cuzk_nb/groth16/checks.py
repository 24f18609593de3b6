"""Whether a statement belongs to a key, and why its proof failed."""

from cuzk_nb.circuits.statement import Statement
from cuzk_nb.errors import InputError, ProofError
from cuzk_nb.groth16.keys import ProvingKey


def check_fits(key: ProvingKey, statement: Statement) -> None:
    if statement.curve not in (None, key.curve):
        raise InputError(
            f"{statement.name}: expected a witness on {key.curve}, the curve of {key.name}, "
            f"but it is on {statement.curve}"
        )
    ours, theirs = key.circuit, statement.circuit
    if ours and theirs and type(ours) is type(theirs) and ours.digest != theirs.digest:
        raise InputError(f"{statement.name}: the key was set up for other constraints, {key.name}")
    if statement.wires != key.wires:
        raise InputError(
            f"{statement.name}: expected {key.wires:,} values, one for each wire of {key.name}, "
            f"but it has {statement.wires:,}; they come from different circuits or builds"
        )
    statement.note_public_count(key.public_count, key.name)


def explain_failure(key: ProvingKey, statement: Statement) -> ProofError:
    """Returns an error that says why a proof did not verify, as far as the key can tell."""
    failed = f"{statement.name}: the proof does not verify"
    circuit = statement.circuit or key.circuit
    if circuit is None and key.is_specialized:
        return ProofError(
            f"{failed}. The witness may not satisfy the circuit, or {key.name} may be the wrong "
            "key or have been specialised with other constraints. Try its original key."
        )
    if circuit is None:
        return ProofError(
            f"{failed}. The witness may not satisfy the circuit, or {key.name} may be the wrong "
            "key; a zkey alone cannot tell which. Give the circuit's .r1cs (--r1cs) to find out."
        )
    try:
        witness = statement.values(key.curve)
    except InputError as error:  # Its file has changed or gone since the proof was made.
        return ProofError(f"{failed}, and the witness cannot be read again to say why: {error}")
    violation = circuit.violation(witness, statement.name)
    return violation or ProofError(
        f"{failed}, though the witness satisfies {circuit.name}: {key.name} is the wrong key"
    )

"""Damaged files, used as far as they get: each must work or raise a CuzkError that names it.

`make fuzz` runs this for longer, under the sanitizers. The file that failed is left in the test's
temporary folder, and the same seed makes it again.
"""

import copy
import gzip
import json
import mmap
import os
import random
import re
import shutil
import signal
import struct
from contextlib import contextmanager, suppress

import numpy as np
import pytest
from filecoin_support import job_of, payloads_of
from support import FIXTURES, TESTS, join_sections, split_sections, witness_values
from test_bellman import compressed_vk
from test_cuzk_log import LOG

import cuzk_nb as cz
from cuzk_nb.circuits.circom import compiled, program_cache
from cuzk_nb.curves import BLS12_381, BN254
from cuzk_nb.formats import bellman
from cuzk_nb.formats.r1cs import load_r1cs
from cuzk_nb.groth16.keys import header_points
from cuzk_nb.kernels.points import Point
from cuzk_nb.kernels.scalars import to_words
from cuzk_nb.timeline import trace
from cuzk_nb.timeline.spans import KINDS
from cuzk_nb.views.timelines import TimelineView
from cuzk_nb.witness.values import Witness

pytestmark = pytest.mark.filterwarnings("ignore:.*anyone can forge")

SEED = os.environ.get("CUZK_NB_FUZZ_SEED", "0")
ROUNDS = int(os.environ.get("CUZK_NB_FUZZ_ROUNDS", "1"))

INPUTS = TESTS / "fixtures" / "mixed.input.json"
FIELD_LIBRARY_END = 24_300
"""About where circom's field routines end in a module. Damage before it is found by a digest."""
WORDS = [0, 1, 2, 3, 32, 255, 1 << 16, 1 << 27, 2**31 - 1, 2**31, 2**32 - 1]
NUMBERS = [*WORDS, -1, 1023, 10**15 - 1, 10**17, 2**64, BN254.r, BN254.q, BLS12_381.q, 2**400]
VALUES = [
    *NUMBERS,
    *map(str, NUMBERS[::2]),
    *(None, True, 0.5, -0.5, 1e-320, 1e17, float("nan"), float("inf"), [], {}, [[]], [{}]),
    *("", "\ud800", "\0", "é", "0x" + "f" * 4000, "nvml", *KINDS),
]


def damaged_bytes(rng, data):
    data = bytearray(data)
    at = rng.randrange(min(len(data), rng.choice([16, 128, len(data)])) or 1)
    size, aligned = rng.choice([1, 4, 32, 44, 64, 96, 128, 192]), at // 4 * 4
    match rng.randrange(8):
        case 0 if data:
            data[at] ^= 1 << rng.randrange(8)
        case 1:
            data[aligned : aligned + 4] = rng.choice(WORDS).to_bytes(
                4, rng.choice(["little", "big"])
            )
        case 2:
            word = int.from_bytes(data[aligned : aligned + 4], "little") + rng.choice([-1, 1])
            data[aligned : aligned + 4] = struct.pack("<I", word % 2**32)
        case 3:
            del data[at : rng.choice([at + size, len(data)])]
        case 4:
            data[at:at] = data[at : at + size]
        case 5:
            at = at // size * size
            data[at : at + size] = rng.choice([b"\0", b"\xff"]) * len(data[at : at + size])
        case _:
            data[at : at + 1] = rng.randbytes(1)
    return bytes(data)


def damaged_container(rng, data):
    """Mostly with true section lengths, so that the damage gets past the container."""
    start, sections = split_sections(data)
    numbers = rng.sample(list(sections), len(sections) - (rng.random() < 0.2))
    for number in rng.choices(numbers, k=rng.randint(1, 2)):
        sections[number] = damaged_bytes(rng, sections[number])
    joined = join_sections(start, {number: sections[number] for number in numbers})
    return damaged_bytes(rng, joined) if rng.random() < 0.1 else joined


def damaged_json(rng, data):
    def places(value):
        if isinstance(value, dict | list):
            for key in value if isinstance(value, dict) else range(len(value)):
                yield value, key
                yield from places(value[key])

    root = [json.loads(data)]
    for _ in range(rng.randint(1, 2)):
        every = list(places(root))
        (parent, key), (other, other_key) = rng.choices(every, k=2)
        if rng.random() < 0.2 and parent is not root:
            del parent[key]
        else:
            alike = [x for x in VALUES if type(x) is type(parent[key])] or VALUES
            choices = [*rng.choices(alike, k=2), rng.choice(VALUES), other[other_key]]
            parent[key] = copy.deepcopy(rng.choice(choices))
    text = json.dumps(root[0]).encode(rng.choice(["utf-8", "utf-8-sig", "utf-16"]))
    return damaged_bytes(rng, text) if rng.random() < 0.2 else text


def damaged_lines(rng, data):
    lines = data.splitlines(keepends=True)
    for _ in range(rng.randint(1, 6)):
        i, j = rng.choices(range(len(lines)), k=2)
        numbers = re.sub(
            rb"\d+", lambda m: rng.choice([m[0], b"%d" % rng.choice(NUMBERS)]), lines[i]
        )
        lines[i] = rng.choice([b"", lines[j], numbers, damaged_bytes(rng, lines[i])])
    return b"".join(lines[rng.choice([0, rng.randrange(len(lines))]) :])


def damaged_archive(rng, data):
    return damaged_bytes(rng, gzip.compress(data, mtime=0))


class HeapPages(bytearray):
    """In the place of a memory map, whose ends AddressSanitizer cannot see."""

    def __init__(self, descriptor, length, **_):
        if descriptor < 0:
            super().__init__(length)
        else:
            super().__init__(os.pread(descriptor, os.fstat(descriptor).st_size, 0))

    def madvise(self, *_):
        """The heap takes no advice."""


@pytest.fixture
def fuzz(request, tmp_path, monkeypatch):
    monkeypatch.setattr(mmap, "mmap", HeapPages)
    rng = random.Random(f"{SEED} {request.node.name}")

    def fuzz(name, data, damage, read, use=lambda _: None, count=150):
        path = tmp_path / name
        path.write_bytes(data)
        use(read(path))
        for _ in range(count * ROUNDS):
            path.write_bytes(damage(rng, data))
            try:
                value = read(path)
            except cz.CuzkError as error:
                assert str(error).startswith(f"{path}: ")
            else:
                with suppress(cz.CuzkError):
                    use(value)

    return fuzz


def prove(key, witness):
    with cz.Prover(key, "cpu") as prover:
        assert cz.verify(key, prover.prove(witness))


def test_zkey(fuzz, case):
    data = (case / "circuit.zkey").read_bytes()
    fuzz("key", data, damaged_container, cz.load_key, lambda k: prove(k, case / "witness.wtns"))


def test_witness(fuzz, case, tmp_path):
    def read(path):
        cz.save_witness(path, tmp_path / "again")
        return path

    key, source = cz.load_key(case / "circuit.zkey"), case / "witness.wtns"
    fuzz("wtns", source.read_bytes(), damaged_container, read, lambda w: prove(key, w), 80)
    listed = json.dumps(witness_values(source)).encode()
    fuzz("json", listed, damaged_json, lambda path: path, lambda w: prove(key, w), 30)


def test_r1cs(fuzz, case, tmp_path):
    def use(circuit):
        repr(circuit)
        cz.save_r1cs(circuit, tmp_path / "again")
        prove(cz.setup(circuit, backend="cpu"), case / "witness.wtns")

    fuzz("r1cs", (case / "circuit.r1cs").read_bytes(), damaged_container, load_r1cs, use, 60)


def params_bytes(key):
    """A file of the right shape and with valid points. Its H is in another basis."""

    def encoded(point):
        values, size = point.coordinates(), 8 * key.curve.base_words
        x, y = values[: len(values) // 2], values[len(values) // 2 :]
        return b"".join(value.to_bytes(size) for value in (*x[::-1], *y[::-1]))

    def counted(group, rows):
        points = (encoded(Point(group, row.tobytes())) for row in rows)
        return len(rows).to_bytes(4) + b"".join(points)

    g1, g2 = key.curve.g1, key.curve.g2
    groups = [group for _, group in header_points(key.curve)]
    lists = [key.vk.ic, key.h_query.whole()[:-1], key.l_query.whole(), *[key.a_query.points] * 2]
    return b"".join(
        [
            *(encoded(k * Point.generator(group)) for k, group in enumerate(groups, 1)),
            *(counted(g1, rows) for rows in lists),
            counted(g2, key.b_query.points),
        ]
    )


def test_bellman_key(fuzz, case):
    def use(key):
        cz.Prover(key, "cpu").prove(case / "witness.wtns", verify=False)

    data, circuit = params_bytes(cz.load_key(case / "circuit.zkey")), case / "circuit.r1cs"
    fuzz("params", data, damaged_bytes, lambda path: cz.load_key(path, r1cs=circuit), use, 100)
    fuzz("vk", data[:1400], damaged_bytes, cz.load_vk, count=50)


def damaged_field(rng, data):
    """Keeps the length, which is all that most damage to a vanilla proof would get to show."""
    at, word = rng.randrange(len(data) // 4 - 2) * 4, struct.pack("<I", rng.choice(WORDS))
    return damaged_bytes(rng, data) if rng.random() < 0.2 else data[:at] + word + data[at + 4 :]


def damaged_commit(rng, data):
    """A byte of a node is seldom worth damaging, and most places in the JSON are such bytes."""
    nodes = re.findall(rb"\[[\d,]{63,}\]", data)
    damaged = damaged_json(rng, re.sub(rb"\[[\d,]{63,}\]", b'"node"', data))
    damaged = re.sub(rb'"node"(?!:)', lambda _: nodes.pop(0) if nodes else b"[]", damaged)
    return damaged_bytes(rng, data) if rng.random() < 0.3 else damaged


@pytest.mark.parametrize(
    "name", ["porep-2KiB-synthetic", "window-32KiB-v1", "winning-2KiB", "snap-2KiB"]
)
def test_filecoin_payload(request, name):
    """A damaged payload is refused, or the damage is in a part that no proof depends on."""
    rng, (first, *rest) = random.Random(f"{SEED} {request.node.name}"), payloads_of(name)
    damage = damaged_commit if "porep" in name else damaged_field
    [intact, *_] = job_of(name).statements
    values, refused = intact.values(BLS12_381), 0
    for _ in range(60 * ROUNDS):
        try:
            [statement, *_] = job_of(name, [damage(rng, first), *rest]).statements
            witness = statement.values(BLS12_381)
        except cz.CuzkError:
            refused += 1
        else:
            assert np.array_equal(witness, values)
    assert refused > 15 * ROUNDS


def test_proofs_and_verification_keys(fuzz, case, curve, tmp_path):
    vk, proof, public = (case / f"{x}.json" for x in ("verification_key", "proof", "public"))
    key, valid = cz.load_vk(vk), cz.load_proof(proof, public)

    def use(loaded):
        assert cz.verify(key, loaded) == (loaded == valid)
        cz.calldata(loaded)
        for kind in ("snarkjs", "bellman")[: 1 + (curve is BLS12_381)]:
            cz.save_proof(loaded, tmp_path / "a", tmp_path / "b", format=kind)

    fuzz("vk", vk.read_bytes(), damaged_json, cz.load_vk, lambda k: cz.verify(k, valid), 80)
    fuzz("proof", proof.read_bytes(), damaged_json, lambda p: cz.load_proof(p, public), use)
    fuzz("public", public.read_bytes(), damaged_json, lambda p: cz.load_proof(proof, p), use, 50)
    calldata = f"[{cz.calldata(valid)}]".encode()
    fuzz("calldata", calldata, damaged_json, lambda p: cz.load_proof(p, p), use, 50)
    if curve is BLS12_381:
        fuzz("compressed", compressed_vk(key), damaged_bytes, cz.load_vk, count=20)
        data = bellman.proof_bytes(valid)
        fuzz("bytes", data, damaged_bytes, lambda p: cz.load_proof(p, public), use, 50)


@contextmanager
def giving_up_on_endless_loops(seconds=2):
    def give_up(*_):
        raise TimeoutError

    before = signal.signal(signal.SIGALRM, give_up)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    except TimeoutError:
        pass
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)


def test_wasm(fuzz):
    def damaged_code(rng, data):
        """The same length, because a module's sections and functions state theirs."""
        at = rng.randrange(rng.choice([700, len(data)]))
        return data[:at] + bytes([data[at] ^ 1 << rng.randrange(8)]) + data[at + 1 :]

    def use(path):
        with giving_up_on_endless_loops():
            statement = cz.load_wasm(path)(INPUTS)
            statement.values(statement.curve)

    data = (FIXTURES[BN254] / "circuit.wasm").read_bytes()
    fuzz("wasm", data, damaged_code, lambda path: path, use, 15)


@pytest.mark.parametrize(
    ("name", "inputs"),
    [
        (
            "control_flow_bn128",
            {"mode": [0], "x": [5], "place": [1], "pick": [2], "values": [12, 18, 3, 4]},
        ),
        ("constants_bn128", {"x": [7], "start": [1], "overrun_from": [5]}),
        ("operators_bls12381", {"a": [3], "b": [2**70]}),
        ("matrix", {"rows": range(12), "scale": [2], "secret": [100]}),
    ],
)
def test_the_compiler_of_wasm(name, inputs, monkeypatch, capsys):
    """It is given modules that wasmtime would refuse, and nearly all damage is to what it runs."""
    data, rng = (TESTS / "fixtures" / f"{name}.wasm").read_bytes(), random.Random(f"{SEED}{name}")
    words = {name: to_words(values) for name, values in inputs.items()}
    monkeypatch.setattr(compiled, "MOST_STEPS", 1 << 20)
    monkeypatch.setattr(program_cache, "LEAST_SECONDS", float("inf"))
    outcomes = set()
    for _ in range(150 * ROUNDS):
        code = bytearray(data)
        for _ in range(rng.choice([1, 1, 2, 8])):
            at = rng.choice(
                [rng.randrange(800), *[rng.randrange(FIELD_LIBRARY_END, len(code))] * 9]
            )
            bit, nearby = 1 << rng.randrange(8), code[at - rng.randrange(30)]
            code[at] = rng.choice([code[at] ^ bit, code[at] ^ 1, nearby, rng.randrange(256)])
        with suppress(compiled.NotCompiled, cz.CuzkError), giving_up_on_endless_loops(0.3):
            generator = compiled.CompiledGenerator(bytes(code))
            if all(generator.input_size(name) == len(words[name]) for name in words):
                witness = generator.run(words, Witness.new_room(generator.wires))
                outcomes.add(witness and witness.values().tobytes())
    assert any(outcomes)


def test_inputs_and_names(fuzz, tmp_path):
    for name in ("circuit.wasm", "circuit.r1cs"):
        shutil.copy(FIXTURES[BN254] / name, tmp_path)
    generator, circuit = cz.load_wasm(tmp_path / "circuit.wasm"), load_r1cs(tmp_path / name)

    def use_names(_):
        assert set(circuit.wire_names(range(9))) <= set(range(9))
        with pytest.raises(cz.CuzkError, match="missing"):
            generator(seed=1)

    fuzz("input", INPUTS.read_bytes(), damaged_json, generator, lambda s: s.values(BN254))
    names = b"".join((FIXTURES[BN254] / "circuit.sym").read_bytes().splitlines(True)[:12])
    fuzz("circuit.sym", names, damaged_lines, use_names, count=50)


def show(timeline):
    json.dumps(timeline.summary(), allow_nan=False)
    view = TimelineView({"": timeline})
    view.text.encode(), view.frame(), view.still("")
    trace.chrome_text(timeline), trace.log_text(timeline)
    try:
        trace.read_trace(json.loads(trace.trace_text(timeline)), "")
    except cz.CuzkError as error:
        pytest.fail(f"it cannot be saved and opened again: {error}")


def test_logs(fuzz):
    def read(path):
        return cz.load_timeline(path, workers_per_device=1)

    fuzz("log", LOG.encode(), damaged_lines, read, show, 40)
    fuzz("gz", LOG.encode(), damaged_archive, cz.load_timeline)


def test_traces(fuzz):
    document = json.loads((TESTS / "fixtures" / "made_up_trace_v1.json").read_text())
    document |= {"restarts": [5], "timings": {"gpu_total": [7]}, "counts": {"skipped_lines": 1}}
    for workers in ([], ["of a cluster"]):
        data = json.dumps(document | {"workers": workers}).encode()
        fuzz("trace", data, damaged_json, cz.load_timeline, show, 100)
    document |= {"version": 2, "tuning": {"lock": "none", "threads": 2}, "priorities": {"job 1": 9}}
    document["spans"] = [[*row, ["ntt"]] for row in document["spans"]]
    fuzz("trace", json.dumps(document).encode(), damaged_json, cz.load_timeline, show, 100)

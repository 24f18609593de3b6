"""The forms that Filecoin's payloads come in, and what is said of wrong ones."""

import base64
import io
import json

import numpy as np
import pytest
from filecoin_support import CASES, R, job_of, payloads_of, size_of
from support import external

import cuzk_nb as cz
from cuzk_nb.curves import BLS12_381
from cuzk_nb.filecoin.payloads import bincode
from cuzk_nb.filecoin.payloads.arguments import vanilla_proofs_in

POREP = "porep-2KiB-v1_1"


def refusal(read, *arguments, **options):
    """The message with which a request is refused, when it is read or when it is synthesised."""
    with pytest.raises(cz.CuzkError) as caught:
        for statement in read(*arguments, **options).statements:
            statement.witness(BLS12_381)
    return str(caught.value)


def publics(job):
    return [statement.public for statement in job.statements]


def wrapped(payload, number=300):
    encoded = base64.b64encode(payload).decode()
    return json.dumps({"SectorNum": number, "Phase1Out": encoded, "SectorSize": 2048})


def test_every_form_of_a_commit_gives_the_same_job(tmp_path):
    [payload] = payloads_of(POREP)
    reordered = json.dumps(json.loads(payload), indent=1, sort_keys=True).replace("\n", "\r\n")
    forms = [payload, payload.decode(), json.loads(payload), wrapped(payload), bytearray(payload)]
    for encoding in ("utf-8-sig", "utf-16"):
        forms.append(tmp_path / encoding)
        forms[-1].write_text(reordered, encoding)
    for form in forms:
        assert publics(cz.filecoin.porep(form)) == publics(job_of(POREP))


def test_a_commit_is_checked_against_its_miner_and_sector():
    [payload] = payloads_of(POREP)
    assert publics(cz.filecoin.porep(wrapped(payload), miner=1234)) == publics(job_of(POREP))
    for given, miner, number in ((wrapped(payload), 1235, 300), (wrapped(payload, 7), 1234, 7)):
        expected = f"not that of miner {miner}'s sector {number}"
        assert expected in refusal(cz.filecoin.porep, given, miner=miner)
    assert "takes sector_number too" in refusal(cz.filecoin.porep, payload, miner=1234)
    assert "together with miner" in refusal(cz.filecoin.porep, payload, sector_number=300)


def test_non_interactive_porep_is_refused_by_name():
    message = refusal(job_of, "porep-2KiB-non-interactive")
    assert "StackedDrg2KiBV1_2_Feat_NonInteractivePoRep is a non-interactive PoRep" in message


def flip(node):
    node[0] ^= 1


def levels(proof):
    return proof["data"]["Single"]["path"]["path"]


def first_challenge(output):
    return output["vanilla_proofs"]["StackedDrg2KiBV1"][0][0]


def column(challenge, parents, index):
    return challenge["replica_column_proofs"][parents][index]


@pytest.mark.parametrize(
    ("damage", "expected"),
    [
        (lambda x: flip(levels(x["comm_d_proofs"])[3]["hashes"][0]), "data in tree D: the path"),
        (lambda x: flip(x["comm_d_proofs"]["data"]["Single"]["leaf"]), "data in tree D: the path"),
        (lambda x: flip(levels(x["comm_r_last_proof"])[1]["hashes"][6]), "replica in tree R: the"),
        (lambda x: flip(column(x, "drg_parents", 2)["column"]["rows"][1]), "DRG parent 2 in tree"),
        (
            lambda x: flip(levels(column(x, "exp_parents", 7)["inclusion_proof"])[0]["hashes"][0]),
            "the column of expander parent 7 in tree C: the path does not lead",
        ),
        (
            lambda x: flip(x["replica_column_proofs"]["c_x"]["column"]["rows"][1]),
            "the node's label in layer 2 is not the hash of its parents' labels",
        ),
        (lambda x: levels(x["comm_r_last_proof"]).pop(), "14 siblings in 2 levels, but it has 7"),
        (lambda x: levels(x["comm_d_proofs"])[0].update(index=2), "an index that is too large"),
        (lambda x: levels(x["comm_d_proofs"]).reverse(), "expected a path from node"),
        (lambda x: column(x, "drg_parents", 0)["column"]["rows"].pop(), "2 labels, got 1"),
        (lambda x: x["replica_column_proofs"]["exp_parents"].pop(), "exp_parents"),
        (lambda x: flip(x["comm_r_last_proof"]["data"]["Single"]["root"]), "names another root"),
        (
            lambda x: levels(x["comm_d_proofs"])[0].update(hashes=[list(R.to_bytes(32, "little"))]),
            "data in tree D: a value is outside the field",
        ),
    ],
)
def test_a_wrong_part_of_a_commit_is_named(damage, expected):
    output = json.loads(payloads_of(POREP)[0])
    damage(output["vanilla_proofs"]["StackedDrg2KiBV1"][0][1])
    message = refusal(cz.filecoin.porep, output)
    assert "2KiB PoRep, partition 0, challenge 1" in message and expected in message


@pytest.mark.parametrize(
    ("damage", "expected"),
    [
        (lambda x: flip(x["seed"]), "the chain derives that from the replica id and the seed"),
        (lambda x: flip(x["comm_r"]), "comm_r is not the hash of the roots of trees C and R"),
        (
            lambda x: flip(first_challenge(x)["comm_r_last_proof"]["data"]["Single"]["root"]),
            "challenge 0: comm_r is not the hash",
        ),
        (lambda x: x.update(seed=np.zeros(32)), "a dictionary that JSON can hold"),
        (lambda x: x.update(comm_d=[255] * 32), "comm_d is outside the field"),
        (lambda x: x.update(registered_proof="StackedDrg32GiBV1_1"), "expected 10 partitions"),
        (lambda x: x.update(registered_proof="StackedDrg8MiBV1_1"), "18 siblings in 18 levels"),
        (lambda x: x.update(registered_proof="StackedDrg1GiBV1"), "expected a registered proof"),
        (lambda x: x["vanilla_proofs"]["StackedDrg2KiBV1"][0].pop(), "2 challenges, got 1"),
        (lambda x: x.pop("ticket"), "missing required field `ticket`"),
    ],
)
def test_a_commit_that_is_wrong_as_a_whole_is_refused(damage, expected):
    output = json.loads(payloads_of(POREP)[0])
    damage(output)
    assert expected in refusal(cz.filecoin.porep, output)


def test_a_payload_that_is_cut_short_or_of_another_kind_or_size_is_refused(tmp_path):
    [commit], [winning] = payloads_of(POREP), payloads_of("winning-2KiB")
    (path := tmp_path / "c1.json").write_bytes(commit[:-100])
    message = refusal(cz.filecoin.porep, path)
    assert message.startswith(f"{path}: ") and "truncated" in message
    assert "truncated" in refusal(cz.filecoin.porep, wrapped(commit[:-100]))
    assert "a file of another kind" in refusal(cz.filecoin.porep, winning)
    assert "empty" in refusal(cz.filecoin.porep, wrapped(b""))
    assert "nests deeper than" in refusal(cz.filecoin.porep, b'{"a":' + b"[" * 20_000)
    for payloads, size, expected in [
        ([winning[:-1]], "2KiB", "so it is cut short"),
        ([winning], "32GiB", "as one for a 2KiB WinningPoSt has"),
        (payloads_of("snap-2KiB"), "2KiB", "as one for a 2KiB SnapDeals has"),
        ([commit], "2KiB", "this is JSON"),
        ([], "2KiB", "at least one vanilla proof"),
        ([winning[:40] + b"\xff" * 8 + winning[48:]], "2KiB", "the count of sectors to be 1"),
    ]:
        assert expected in refusal(job_of, "winning-2KiB", payloads, sector_size=size)


def test_every_form_of_vanilla_proofs_gives_the_same_job(tmp_path):
    name = "window-2KiB-v1_2"
    payloads, randomness = payloads_of(name), bytes.fromhex(CASES[name]["randomness"])
    paths = [tmp_path / str(index) for index in range(3)]
    for path, payload in zip(paths, payloads, strict=True):
        path.write_bytes(payload)
    listed = tmp_path / "vanilla.json"
    listed.write_text(json.dumps([base64.b64encode(x).decode() for x in payloads], indent=1))
    unmasked = randomness[:-1] + bytes([randomness[-1] | 0xC0])
    as_text = [listed.read_text(), json.loads(listed.read_text()), io.BytesIO(listed.read_bytes())]
    for form in (
        *as_text,
        paths,
        listed,
        str(listed),
        iter(payloads),
        payloads[::-1],
        payloads * 2,
    ):
        job = job_of(name, form, randomness=unmasked, sector_size=2048, registered_proof=None)
        assert publics(job) == publics(job_of(name))
    paths[1].write_bytes(payloads[1][:-8])
    assert f"{paths[1]}: expected 5," in refusal(job_of, name, paths)


@pytest.mark.parametrize("name", ["window-2KiB-v1", "window-16KiB-v1_2"])
def test_a_later_and_short_partition_is_read_alone(name):
    job = job_of(name, payloads_of(name)[2:], partition_index=1)
    assert publics(job) == publics(job_of(name))[1:]
    assert job.statements[0].name.endswith("partition 1")


def damaged_records(name, damage):
    case = CASES[name]
    records = bincode.read(
        vanilla_proofs_in(payloads_of(name)), case["kind"], size_of(case["size"])
    ).copy()
    damage(records)
    return [record.tobytes() for record in records]


def flip_sibling(proof):
    proof["base"]["items"]["hashes"]["items"][1, 0, 0] ^= np.uint64(1)


def post_path(records, sector, challenge):
    return records["sectors"]["items"]["paths"]["items"][sector, 0, challenge]


@pytest.mark.parametrize(
    ("name", "damage", "expected"),
    [
        (
            "window-32KiB-v1_2",
            lambda x: flip_sibling(post_path(x, 2, 9)),
            "WindowPoSt, partition 1, sector 70000, challenge 9: the path does not lead",
        ),
        (
            "window-2KiB-v1",
            lambda x: flip(x["comm_r"][1]),
            "partition 0, sector 300: comm_r is not the hash of comm_c and comm_r_last",
        ),
        ("window-2KiB-v1", lambda x: x["number"].fill(7), "sector 7 has two different vanilla"),
        (
            "winning-2KiB",
            lambda x: flip(post_path(x, 0, 65)["leaf"]),
            "WinningPoSt, partition 0, sector 300, challenge 65: the path does not lead",
        ),
        *(
            (
                "snap-16KiB",
                lambda x, part=part: flip_sibling(x["challenges"]["items"][part][1, 4]),
                f"SnapDeals, partition 1, challenge 4, the node's {part} replica in tree R: the",
            )
            for part in ("old", "new")
        ),
        (
            "snap-2KiB",
            lambda x: flip_sibling(x["challenges"]["items"]["data"][0, 9]),
            "partition 0, challenge 9, the node's new data in tree D: the path does not lead",
        ),
        (
            "snap-2KiB",
            lambda x: flip(x["apex"]["items"][0, 3]),
            "apex leaves do not lead to comm_d",
        ),
    ],
)
def test_a_wrong_part_of_a_vanilla_proof_is_named(name, damage, expected):
    assert expected in refusal(job_of, name, damaged_records(name, damage))


@pytest.mark.parametrize(
    ("name", "changes", "expected"),
    [
        ("window-2KiB-v1", {"registered_proof": None}, "sector 300, challenge 0: expected a path"),
        ("window-2KiB-v1", {"registered_proof": 8}, "registered_proof: expected 10 or 5, got 8"),
        ("window-2KiB-v1", {"partition_index": -1}, "partition_index: expected an integer"),
        ("winning-2KiB", {"randomness": bytes(32)}, "may be for other randomness"),
        ("winning-2KiB", {"randomness": "beef"}, "randomness: expected 32 bytes"),
        ("winning-2KiB", {"miner": "f01000"}, "miner: expected an integer"),
        ("snap-2KiB", {"comm_r_new": bytes(32)}, "comm_r_new is not the hash"),
        ("snap-2KiB", {"comm_d_new": bytes(32)}, "whose root is comm_d_new"),
        ("snap-2KiB", {"comm_r_old": "ff" * 32}, "comm_r_old is outside the field"),
    ],
)
def test_a_wrong_argument_is_named(name, changes, expected):
    assert expected in refusal(job_of, name, **changes)


def test_snap_needs_all_its_partitions_in_order():
    payloads = payloads_of("snap-16KiB")
    assert "expected 2 vanilla proofs" in refusal(job_of, "snap-16KiB", payloads[:1])
    assert "may be out of order" in refusal(job_of, "snap-16KiB", payloads[::-1])


def test_a_real_32_gib_sector_is_read_as_the_chain_knows_it():
    folder = external("public/filecoin/post-32g")
    request = json.loads((folder / "postpub.json").read_text())
    job = cz.filecoin.window_post(
        folder / "post.vproof",
        randomness=base64.b64decode(request["Randomness"]),
        miner=request["Prover"],
        sector_size="32GiB",
        registered_proof=request["Proofs"][0]["PoStProof"],
    )
    cid = request["ChallengedSectors"][0]["SealedCID"]["/"][1:].upper()
    comm_r = base64.b32decode(cid + "=" * (-len(cid) % 8))[-32:]
    [public] = publics(job)
    assert public[0] == int.from_bytes(comm_r, "little") and public == public[:11] * 2349

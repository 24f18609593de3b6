"""`cuzk-nb filecoin`: from a request's payload to the bytes that go on the chain."""

import argparse
from collections.abc import Callable
from typing import Any

import cuzk_nb as cz
from cuzk_nb.cli.parsers import add_backend_flag, add_parser
from cuzk_nb.file_kinds import FileKind
from cuzk_nb.storage import check_outputs, write_files


def add_command(commands: Any) -> None:
    parser = add_parser(commands, "filecoin", "make one of Filecoin's four proofs")
    kinds = parser.add_subparsers(required=True, metavar="KIND")

    def kind(name: str, reader: str, summary: str) -> Callable[..., None]:
        """Returns a function that adds a flag for one of the reader's keyword arguments."""
        sub = add_parser(kinds, name, summary)
        keywords: list[str] = []
        sub.set_defaults(command=_prove, reader=reader, keywords=keywords)
        add = sub.add_argument
        if name == "porep":
            add("payloads", nargs=1, metavar="C1.json", help="bare, or in Curio's wrapper")
        else:
            add("payloads", nargs="+", metavar="VANILLA", help="bincode, or a JSON list of base64")
        add("-o", dest="output", required=True, metavar="PROOF", help="where to write its bytes")
        add("--params", required=True, metavar="FOLDER", help="the network's keys, or a .params")
        add("--check-digest", action="store_true", help="refuse any key but the network's")
        add_backend_flag(sub)

        def add_keyword(flag: str, metavar: str, help: str, *, required: bool = True) -> None:
            parse = int if metavar == "N" else str
            keywords.append(
                add(flag, metavar=metavar, help=help, required=required, type=parse).dest
            )

        if name != "porep":
            add_keyword("--sector-size", "SIZE", "2KiB, 8MiB, 512MiB, 32GiB or 64GiB")
        if name in ("window", "winning"):
            add_keyword("--randomness", "HEX", "the chain's 32 bytes")
            add_keyword("--miner", "N", "the miner's number, as in 1000 for f01000")
        return add_keyword

    add = kind("porep", "porep", "PoRep, from the output of a seal's commit phase 1")
    add("--miner", "N", "check that the sector is this miner's", required=False)
    add("--sector-number", "N", "for --miner, if the payload has no wrapper", required=False)

    add = kind("window", "window_post", "WindowPoSt, from a vanilla proof for each sector")
    add("--partition-index", "N", "of the first partition; default: 0", required=False)
    add("--registered-proof", "N", "5 to 9 for the older version", required=False)

    kind("winning", "winning_post", "WinningPoSt, from the challenged sector's vanilla proof")

    add = kind("snap", "snap", "SnapDeals, from a vanilla proof for each partition")
    for flag in ("--comm-r-old", "--comm-r-new", "--comm-d-new"):
        add(flag, "HEX", "32 bytes, little-endian")


def _prove(options: argparse.Namespace) -> None:
    from cuzk_nb.views.card import Card  # It needs the pipeline, which `verify` does not.

    check_outputs([(options.output, FileKind.OTHER)], [*options.payloads, options.params])
    given = {name: x for name in options.keywords if (x := getattr(options, name)) is not None}
    payloads = options.payloads[0] if options.reader == "porep" else options.payloads
    job = getattr(cz.filecoin, options.reader)(payloads, **given)
    key = cz.filecoin.load_key(job, options.params, check_digest=options.check_digest)
    with cz.Prover(key, options.backend) as prover:
        run = prover.run(job)
    write_files({options.output: cz.filecoin.proof_bytes(run)})
    print(Card(run))

"""`cuzk-nb serve`: its flags. The daemon itself is in `cuzk_nb/serve`."""

import argparse
from typing import Any

from cuzk_nb.cli.parsers import add_backend_flag, add_parser
from cuzk_nb.scheduling.tuning import KNOBS, flag


def add_command(commands: Any) -> None:
    parser = add_parser(
        commands,
        "serve",
        "run a proving daemon for Curio, in place of cuzk",
        epilog="Exit status: 0 after SIGTERM, 2 if it could not start, 3 if it lost its devices.",
    )
    parser.set_defaults(command=_serve)
    add = parser.add_argument
    add("-c", "--config", metavar="FILE", help="cuzk's TOML; default: /data/zk/cuzk.toml, if there")
    add(
        "-l",
        "--listen",
        action="append",
        metavar="ADDRESS",
        help="unix:///PATH or HOST:PORT, once or more; default: unix:///run/curio/cuzk.sock",
    )
    add("--log-level", metavar="LEVEL", help="debug, info, warn or error; default: info")
    add("--params", metavar="FOLDER", help="the network's keys; default: /data/zk/params")
    add("--check-digest", action="store_true", help="refuse any key but the network's")
    add("--status-listen", metavar="HOST:PORT", help="serve /status and /metrics there")
    add("--max-waiting", default="2GiB", metavar="SIZE", help="of requests; default: %(default)s")
    add_backend_flag(parser, "the GPUs")
    add("--cluster", metavar="ADDRESS", help="prove on the workers of this Dask scheduler")
    add = parser.add_argument_group("TLS, for every TCP address of --listen").add_argument
    add("--tls-cert", metavar="FILE", help="the daemon's certificate")
    add("--tls-key", metavar="FILE", help="its private key")
    add("--tls-ca", metavar="FILE", help="the authority that must have signed a client's")
    add = parser.add_argument_group("knobs").add_argument
    for name, knob in KNOBS.items():
        add(flag(name), help=knob.help, metavar="|".join(knob.choices) or None)


def _serve(options: argparse.Namespace) -> None:
    from cuzk_nb.serve import needing_the_extra

    with needing_the_extra():
        from cuzk_nb.serve.daemon import serve
    from cuzk_nb.serve.settings import settings_from

    serve(settings_from(options))

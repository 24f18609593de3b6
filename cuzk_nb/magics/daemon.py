"""`%gpu_timeline --daemon`. gRPC is imported only once a daemon has been named."""

import argparse
from contextlib import closing
from typing import TYPE_CHECKING

from IPython.core.interactiveshell import InteractiveShell

from cuzk_nb.errors import InputError
from cuzk_nb.magics.status import has_widgets
from cuzk_nb.serve import needing_the_extra
from cuzk_nb.timeline.timeline import Timeline
from cuzk_nb.views.monitor import Source

if TYPE_CHECKING:
    from cuzk_nb.serve.client import DaemonClient


def check_flags(shell: InteractiveShell, options: argparse.Namespace) -> None:
    if not options.daemon:
        if options.widgets or options.tls_cert or options.tls_key or options.tls_ca:
            raise InputError("--widgets and the --tls flags are for --daemon")
    elif options.live or options.sources:
        raise InputError("--daemon takes no run or file, and does not go with --live")
    elif options.widgets and (options.what_if or options.seconds or not has_widgets(shell)):
        raise InputError("--widgets needs a notebook, and does not go with --what-if or --seconds")


def is_watched(shell: InteractiveShell, options: argparse.Namespace) -> bool:
    """Whether the plots follow a daemon. A terminal and `--what-if` take it as it is now."""
    return bool(options.daemon and not options.what_if and (has_widgets(shell) or options.seconds))


def source(options: argparse.Namespace) -> Source:
    client = _connect(options)
    from cuzk_nb.views.daemon import Daemon

    try:
        return Daemon(client, with_knobs=options.widgets)
    except InputError:
        client.close()
        raise


def recent_past(options: argparse.Namespace) -> Timeline:
    with closing(_connect(options)) as client:
        return client.timeline()


def _connect(options: argparse.Namespace) -> "DaemonClient":
    with needing_the_extra():
        from cuzk_nb.serve.addresses import Tls
        from cuzk_nb.serve.client import DaemonClient

    return DaemonClient(options.daemon, Tls.read(options.tls_cert, options.tls_key, options.tls_ca))

"""What `%gpu_timeline` does with its flags: it finds the timelines, or starts to watch for one."""

import argparse
from functools import partial
from pathlib import Path

from IPython.core.interactiveshell import InteractiveShell

from cuzk_nb.errors import InputError
from cuzk_nb.file_kinds import FileKind
from cuzk_nb.magics import daemon
from cuzk_nb.magics.arguments import bind
from cuzk_nb.magics.status import has_widgets
from cuzk_nb.magics.timeline_output import monitor, show, show_what_if
from cuzk_nb.pipeline.run import Run
from cuzk_nb.storage import check_outputs, check_writable
from cuzk_nb.timeline.compare import as_timeline
from cuzk_nb.timeline.load import load_timeline
from cuzk_nb.timeline.timeline import Timeline
from cuzk_nb.tuner import TuneResult
from cuzk_nb.views.export import default_format, save_timeline
from cuzk_nb.views.monitor import Monitor, ThisMachine


class TimelineMagic:
    def __init__(self, shell: InteractiveShell) -> None:
        self._shell = shell
        self._monitor: Monitor | None = None
        self._last_watched: Timeline | None = None

    def run(self, options: argparse.Namespace, last_run: Run | None) -> None:
        self._check_flags(options)
        if options.live or daemon.is_watched(self._shell, options):
            source = ThisMachine() if options.live else daemon.source(options)
            self.stop_watching()
            keep = partial(self._keep, options)
            self._monitor = monitor(self._shell, source, options.seconds, keep)
            return
        timelines = {name: self._named(name, options) for name in options.sources}
        if options.daemon:
            timelines["daemon"] = daemon.recent_past(options)
        if not timelines:
            if last_run is None:
                raise InputError("there is no run yet: make one with %%prove")
            timelines["run"] = last_run.timeline
        first, *others = timelines.values()
        if options.save:
            inputs = [other.source_file.path for other in others if other.source_file]
            check_outputs([(options.save, FileKind.OTHER)], inputs)
        self._keep(options, first)
        if options.what_if:
            show_what_if(first)
        else:
            show(self._shell, timelines)

    def stop_watching(self) -> None:
        if self._monitor is not None:
            self._monitor.stop()
            self._monitor = None

    def _check_flags(self, options: argparse.Namespace) -> None:
        if options.save:
            default_format(options.save)  # It refuses a suffix such as .png.
            check_writable(options.save)
        if options.what_if and (options.live or len(options.sources) > 1):
            raise InputError("--what-if takes one run or file, and does not go with --live")
        if options.what_if and not has_widgets(self._shell):
            raise InputError("--what-if needs a notebook; elsewhere, call timeline.what_if")
        if options.live and options.sources:
            raise InputError("--live watches the GPUs now, so it takes no run or file")
        daemon.check_flags(self._shell, options)

    def _named(self, name: str, options: argparse.Namespace) -> Timeline:
        """Returns the timeline of `live:last`, of a variable or of a file."""
        if name == "live:last":
            if self._last_watched is None:
                raise InputError("live:last: no `%gpu_timeline --live` has stopped yet")
            return self._last_watched
        value = self._shell.user_ns.get(name)
        value = value.run if isinstance(value, TuneResult) else value
        if isinstance(value, Run | Timeline):
            return as_timeline(value)
        if name.isidentifier() and not Path(name).exists():
            raise InputError(f"{name} is neither a file nor a variable that holds a run")
        return load_timeline(name, workers_per_device=options.workers_per_device)

    def _keep(self, options: argparse.Namespace, timeline: Timeline) -> None:
        """Keeps the timeline for `live:last`, `-o` and `--save`, where they apply."""
        if options.live or options.daemon:
            self._last_watched = timeline
        bind(self._shell, options, timeline)
        if options.save:
            save_timeline(timeline, options.save)

"""`%gpu_timeline --daemon`: a running daemon as the monitor's source, and knobs that change it."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import ipywidgets as w

from cuzk_nb.errors import CuzkError, InputError
from cuzk_nb.scheduling.tuning import flags_text
from cuzk_nb.serve.client import DaemonClient, tuning_of
from cuzk_nb.serve.settings import KNOBS_IN_FILE
from cuzk_nb.serve.watching import MAY_NOT_TUNE, Knobs
from cuzk_nb.timeline.timeline import Timeline
from cuzk_nb.views.controls import Controls, column_of, line_to_copy, message_html

_REFRESH_SECONDS = 0.5


class Daemon:
    def __init__(self, client: DaemonClient, *, with_knobs: bool) -> None:
        self._client, self._refreshed, self._is_watched = client, time.monotonic(), True
        self._status, self._outcome, self._line = w.HTML(), w.HTML(), w.HTML()
        self._status.add_class("cuzk-daemon")
        self._outcome.add_class("cuzk-status")
        self.changing: list[w.Widget] = [self._status]
        self.controls: Controls | None = None
        self._shown = (client.news.daemon, client.news.knobs.revision)
        """Which of the daemon's settings the knobs show."""
        self._turning = threading.Lock()
        rows = [self._status]
        if with_knobs:
            if not client.news.may_tune:
                raise InputError(f"--widgets: {MAY_NOT_TUNE}")
            knobs = client.news.knobs
            self.controls = Controls(tuning_of(knobs), knobs.automatic, knobs.on_cpu, self._send)
            self._show_knobs(knobs)
            rows = [self.controls.box, self._outcome, self._line, *rows]
            self.changing += [self._line, *self.controls.widgets.values()]
        self.box = column_of(rows)
        self._show_activity()

    @contextmanager
    def watching(self) -> Iterator[None]:
        try:
            yield
            self._refresh()
        finally:
            self._is_watched = False
            if self.controls is not None:
                for widget in self.controls.widgets.values():
                    widget.disabled = True
            self._client.close()
            self._status.value = message_html(f"No longer watching {self._client.address}.")

    def timeline(self) -> Timeline:
        """While the daemon does not answer, this stays as it was, and the status says so."""
        if self._is_watched and time.monotonic() >= self._refreshed + _REFRESH_SECONDS:
            self._refresh()
            self._refreshed = time.monotonic()
        return self._client.timeline()

    def _refresh(self) -> None:
        try:
            self._client.refresh()
        except CuzkError as error:
            self._status.value = message_html(
                f"{error}\nThe plots are as it left them.", is_error=True
            )
            return
        self._show_activity()
        news = self._client.news
        with self._turning:  # Another notebook may have turned a knob, or a restart reset it.
            if news.daemon != self._shown[0] or news.knobs.revision > self._shown[1]:
                self._outcome.value = ""
                self._show_knobs(news.knobs)

    def _show_activity(self) -> None:
        self._status.value = message_html(f"{self._client.address}: {self._client.news.activity}")

    def _show_knobs(self, knobs: Knobs) -> None:
        self._knobs, self._shown = knobs, (self._client.news.daemon, knobs.revision)
        if self.controls is not None:
            self.controls.set(tuning := tuning_of(knobs))
            # A knob that the daemon's file may set needs its flag even at the preset's value.
            flags = flags_text(tuning, ["preset", *KNOBS_IN_FILE, *tuning.changes()])
            self._line.value = f"These flags keep them after a restart: {line_to_copy(flags)}"

    def _send(self) -> None:
        assert self.controls is not None
        with self._turning:
            try:
                self._show_knobs(self._client.tune(self.controls.tuning()))
            except CuzkError as error:
                self._show_knobs(self._knobs)
                self._outcome.value = message_html(f"Not changed: {error}", is_error=True)
            else:
                self._outcome.value = message_html(
                    "Changed, for the partitions that have not begun."
                )

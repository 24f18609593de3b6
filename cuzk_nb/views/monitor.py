"""`%gpu_timeline --live`: the GPUs as they are now, whoever is using them."""

import threading
import time
from collections.abc import Callable

import ipywidgets as w

from cuzk_nb.timeline.nvml import find_driver
from cuzk_nb.timeline.recorder import Recorder
from cuzk_nb.timeline.timeline import Timeline
from cuzk_nb.views.live import Plots

_SAMPLES_KEPT = 6000


class Monitor:
    def __init__(self) -> None:
        driver = find_driver()
        self._bus_ids = driver.bus_ids if driver else ()
        gpus = driver.gpus if driver else ()
        devices = gpus or ("this machine, which shows no GPU: its CPUs",)
        self._recorder = Recorder(devices, "sampling every 100 ms", most_samples=_SAMPLES_KEPT)
        self._stopped = threading.Event()
        self.plots, self.stop_button = Plots(), w.Button(description="Stop", icon="stop")
        self.stop_button.on_click(lambda _: self.stop())
        self.box = w.VBox([self.stop_button, self.plots])

    def stop(self) -> None:
        self._stopped.set()

    def watch(self, seconds: float, finished: Callable[[Timeline], None]) -> None:
        """Samples and draws until `seconds` have passed, Stop is pressed, or an interrupt comes."""
        deadline = time.monotonic() + seconds
        try:
            with self._recorder.sampling(self._bus_ids, whole_machine=True):
                while not self._stopped.wait(0.1) and time.monotonic() < deadline:
                    self.plots.follow(self._recorder.timeline)
        finally:
            self.stop_button.disabled = True
            finished(self._recorder.timeline())

"""Runs the program once, as `truthprof run` would, with a wall profile of its beginning and experiments after it."""

import contextlib
import os
import signal
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from truthprof.probe.line import lineage
from truthprof.record.messages import Report, Stop
from truthprof.record.options import Options
from truthprof.record.output import Output
from truthprof.record.probing import Plans
from truthprof.record.session import Session


class Launch(Session):
    """The recorder has the main thread, since it takes the signals. Experiments are run from another."""

    def __init__(self, command: Sequence[str], title: str, plans: Plans) -> None:
        self._recording = Output(Path(os.devnull), replace=True)
        super().__init__(command, title, self._recording, Options())
        self.plans = {**self.plans, **plans}
        #: The moment from which the profile counts its time.
        self.began = time.monotonic()
        self.ended = threading.Event()
        self._enough, self._recorded = threading.Event(), threading.Event()
        self._was_ended = False

    def run(self, experiment: Callable[[], None]) -> int:
        """Gives the program's exit code. `experiment` must return soon after `ended` is set."""
        failures: list[Exception] = []

        def guarded() -> None:
            try:
                experiment()
            except Exception as failure:
                failures.append(failure)
            self._enough.set()

        def on_step(*_: object) -> bool:
            if thread.ident is None:  # By now the sampler has been forked, and the signals are blocked.
                thread.start()
            return self._enough.is_set()

        thread = threading.Thread(target=guarded, daemon=True)
        try:
            outcome = self.record(on_step)
        finally:
            self.ended.set()
            self._recorded.set()
        on_step()
        thread.join()
        if failures:
            raise failures[0]
        return 0 if self._was_ended else os.waitstatus_to_exitcode(outcome.wait_status or 0)

    def finish_profile(self) -> Path:
        self._enough.set()
        self._recorded.wait()
        return self._recording.readable()

    def end_program(self, processes: Sequence[int]) -> None:
        self._was_ended = not self.ended.is_set()
        # Only our descendants, since the id of one that has ended may have passed to a stranger.
        for pid in [pid for pid in dict.fromkeys([self._root, *processes]) if os.getpid() in lineage(pid)[1:]]:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.kill(pid, signal.SIGTERM)

    def _handle(self, report: Report) -> None:
        super()._handle(report)
        if isinstance(report, Stop):
            self._recorded.set()

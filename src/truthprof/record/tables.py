"""The recorder's side of `--tables`: decides when to look at each process, and writes what was seen once it ends."""

import contextlib
import os
import random
import threading
import time

from truthprof.errors import TruthprofError
from truthprof.model.hash_tables import KEY_TYPE, TABLE_BYTES, TABLE_TYPE, TABLE_WASTE
from truthprof.probe.tables import ASK, BEGIN, DONE, LAST_LOOK, TOPIC, WAIT
from truthprof.record.encoder import Encoder
from truthprof.record.priority import become_ordinary
from truthprof.record.probing import Attendant
from truthprof.record.switchboard import Call, Switchboard
from truthprof.record.table_census import Census, Creators
from truthprof.target.code import marker
from truthprof.target.locate import find_runtime
from truthprof.target.memory import Unreadable
from truthprof.target.procfs import process_cpu_clock

#: The share of a CPU that looks at running processes may take: at first where one is to spare, and otherwise.
_EARLY_SHARE, _LASTING_SHARE, _EARLY_FOR = 0.3, 0.03, 10
_SHORTEST_REST = 0.05
_FAILURES = (OSError, Unreadable, TruthprofError)


class _Abandoned(Exception):
    """Something more urgent has come up."""


class Tables(Attendant):
    """A thread of its own does the looking, so that neither the recorder's loop nor the switchboard is held up."""

    def __init__(
        self, encoder: Encoder, switchboard: Switchboard, creators: Creators, invited: bool, attached: bool
    ) -> None:
        #: A process that we attach to is only read, so that any version will do.
        self._only_read, self._invited = attached and not invited, invited
        self.plans = {} if self._only_read else {"tables": {}}
        self._encoder, self._creators = encoder, creators
        switchboard.handlers[TOPIC] = self._answer
        for metric in (TABLE_BYTES, TABLE_WASTE):
            encoder.declare(metric, "bytes")
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._spare_cpu = len(os.sched_getaffinity(0)) > 1
        self._changed = threading.Condition()
        self._censuses: list[Census] = []
        #: The processes to look at in turn, each with its CPU time at the last look.
        self._round = dict[int, float]()
        #: The threads that stand still until their process has been looked at, as a pid and a thread state.
        self._waiting: list[tuple[int, int]] = []
        self._closing = self._looked = False
        self._failure = "it ended too soon"

    def watch(self, pid: int) -> None:
        with self._changed:
            self._round[pid] = 0
            if not self._invited:  # A look from before its block would lie outside the recording.
                self._start()

    def step(self) -> None:
        with self._changed:
            over = [census for census in self._censuses if self._closing or census.is_over()]
            self._censuses = [census for census in self._censuses if census not in over]
        for census in over:
            self._write(census)

    def finish(self) -> None:
        with self._changed:
            if self._only_read and self._thread.is_alive():  # No probe asks for a last look.
                self._waiting += [(pid, 0) for pid in self._round]
            self._closing = True
            self._changed.notify()
        if self._thread.ident:
            self._thread.join()
            self.step()
            if not self._looked:
                self._encoder.block.notes.append(f"The program's tables were not read: {self._failure}.")

    def _start(self) -> None:
        """Not before the recorder has forked, and has blocked its signals."""
        if not self._thread.ident:
            self._thread.start()

    def _answer(self, call: Call) -> bytes:
        with self._changed:
            if call.message == LAST_LOOK:  # What is left as the interpreter shuts down is of no interest.
                self._round.pop(call.pid, None)
            self._start()
            if call.message not in (ASK, BEGIN):
                self._waiting.append((call.pid, call.state))
                self._changed.notify()
            return WAIT if (call.pid, call.state) in self._waiting and self._thread.is_alive() else DONE

    def _work(self) -> None:
        become_ordinary()  # The switchboard may have started this thread.
        began, cpus = time.monotonic(), os.sched_getaffinity(0)
        due = began + 2 * _SHORTEST_REST
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._closing or self._waiting, due - time.monotonic())
            if self._closing and not (self._only_read and self._waiting):
                return
            spent = time.thread_time()
            # While the program runs, keep off its CPU as the recorder's loop does.
            with contextlib.suppress(OSError):
                os.sched_setaffinity(0, os.sched_getaffinity(os.getpid()) | (cpus if self._waiting else set()))
            if self._waiting:
                self._look(self._waiting[0][0], urgent=True)
                del self._waiting[0]
            else:
                self._look_at_next()
            now = time.monotonic()
            share = _EARLY_SHARE if self._spare_cpu and now - began < _EARLY_FOR else _LASTING_SHARE
            # A random rest cannot lock onto periodic work.
            due = now + random.uniform(0.5, 1.5) * max((time.thread_time() - spent) * (1 / share - 1), _SHORTEST_REST)

    def _look_at_next(self) -> None:
        """At the next that has run since its last look."""
        with self._changed:
            for pid in list(self._round):
                before = self._round.pop(pid)
                with contextlib.suppress(OSError):
                    self._round[pid] = time.clock_gettime(process_cpu_clock(pid))
                    if self._round[pid] != before:
                        break
            else:
                return
        self._look(pid, urgent=False)

    def _look(self, pid: int, urgent: bool) -> None:
        def go_on() -> None:
            if (self._closing and not (self._only_read and urgent)) or (self._waiting and not urgent):
                raise _Abandoned

        try:
            if census := self._census_of(pid):
                census.look(go_on)
                self._looked = True
        except PermissionError as error:
            self._failure = f"{error.filename} may not be read"
        except (_Abandoned, *_FAILURES):
            pass

    def _census_of(self, pid: int) -> Census | None:
        with self._changed:
            census = next((census for census in self._censuses if census.pid == pid and not census.is_over()), None)
        if not census and (runtime := find_runtime(pid)):
            census = Census(pid, runtime, self._creators)
            with self._changed:
                self._censuses.append(census)
        return census

    def _write(self, census: Census) -> None:
        if not (look := census.fullest):
            return
        encoder = self._encoder
        encoder.block.tables += census.kept()
        for metric in (TABLE_BYTES, TABLE_WASTE):
            encoder.declare(metric, "bytes", look.gap)
        for table, _, stack in look.tables:
            labels = f"{KEY_TYPE}={table.key_type.name}\0{TABLE_TYPE}={table.table_type}"
            sites = stack or [marker(f"[{table.table_type}: {table.key_type.name}]")]
            place = encoder.locate(census.pid, census.pid, look.at, sites, labels)
            for metric, size in [(TABLE_BYTES, table.size), (TABLE_WASTE, table.waste)]:
                if size:
                    encoder.add_figure(metric, place, size / table.chance, table.chance)

"""The agent's loop: gives the sampler one turn after another, and hands each window to the spool."""

import contextlib
import itertools
import os
import random
import signal
import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

from truthprof.errors import TruthprofError
from truthprof.fleet.census import Census, Member, Selection
from truthprof.fleet.identity import PROCESS_KEYS
from truthprof.fleet.probes import Probes
from truthprof.fleet.rota import Rota, Ticket
from truthprof.fleet.window import Window
from truthprof.model.digest import Digest
from truthprof.record.kernel import allow_many_files, keep_off_cpu
from truthprof.record.launch import Inheritance
from truthprof.record.messages import Delivery, Dropped, Failed, Link, Stop, Turn, TurnEnded
from truthprof.record.onlooker import Onlooker
from truthprof.record.options import Options
from truthprof.record.spawn import spawn_sampler

_ENDINGS = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}
#: Seconds. The first windows are short, so that there is soon something to query.
_SHORTEST_ROUND = _FIRST_WINDOW = 10
_MEAN_NAP, _SHORTEST_TURN = 0.2, 0.02
_TICKS_FOR_NEWCOMERS = 20


class Plan(NamedTuple):
    selection: Selection
    labels: Mapping[str, str]
    options: Options
    #: Seconds.
    window: float


class Agent:
    """It forks, so make it before any thread is started."""

    def __init__(self, plan: Plan, complain: Callable[[str], None]) -> None:
        self._plan, self._complain = plan, complain
        self._census = Census(plan.selection, plan.labels, complain)
        self._link, self._cpus = Link(), os.sched_getaffinity(0)
        self._stopping = False
        # The sampler keeps them blocked. It ends when we hang up.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, _ENDINGS)
        self._sampler = spawn_sampler(self._link, plan.options, 0, Inheritance(mask, False, [0, 1]), {})
        for ending in _ENDINGS:
            if ending != signal.SIGHUP or signal.getsignal(ending) != signal.SIG_IGN:  # As under nohup.
                signal.signal(ending, lambda *_: setattr(self, "_stopping", True))
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        if isinstance(first := self._link.recorder_end.recv(), Failed):
            raise TruthprofError(first.message)
        allow_many_files()
        duration = plan.options.duration or float("inf")
        self._rota = Rota(plan.options.budget or 0, min(_SHORTEST_ROUND, plan.window, duration / 2), random.Random())
        self._sampler_numbers = itertools.count()
        self._known: set[Member] = set()
        self._window: Window
        self._probes: Probes
        #: How many processes have been found so far.
        self.found = 0

    def run(self, keep: Callable[[Digest], None]) -> None:
        self._census.update()
        self._window = Window(self._sampler_numbers)
        self._probes = Probes(self._census.members, self._window, self._plan.options, self._complain)
        self._take_census()
        began = time.monotonic()
        deadline = began + (self._plan.options.duration or float("inf"))
        try:
            while not (self._stopping or self._census.exhausted) and time.monotonic() < deadline - _SHORTEST_TURN:
                self._take_turn(deadline)
                opened = self._window.began / 1e9
                due = opened + min(max(opened - began, _FIRST_WINDOW), self._plan.window)
                if time.monotonic() + self._rota.slot_length / 2 >= due:
                    self._close_window(keep)
        except (EOFError, ConnectionError):
            raise TruthprofError("the sampler ended unexpectedly") from None
        finally:
            self._probes.close()
            self._close_window(keep)
            self._link.recorder_end.close()
            with contextlib.suppress(ChildProcessError):
                os.waitpid(self._sampler, 0)

    def _take_turn(self, deadline: float) -> None:
        rota, window = self._rota, self._window
        tickets = [ticket for ticket in rota.next_slot(self._known) if self._census.still_is(ticket.member)]
        began = time.monotonic_ns()
        length = max(min(rota.slot_length, deadline - began / 1e9), _SHORTEST_TURN)
        ticks = min((ticket.ticks for ticket in tickets), default=_TICKS_FOR_NEWCOMERS) * length / rota.slot_length
        watches = [ticket.member.watch for ticket in tickets]
        self._link.send_orders(Turn(watches, int(length * 1e9), max(round(ticks), 1)))
        onlooker = Onlooker(window.encoder)
        for watch in watches:
            with contextlib.suppress(OSError):
                onlooker.add(watch)
        self._see_out(began / 1e9 + length, tickets, onlooker)
        self._link.send_orders(Stop())
        while not (ended := self._receive()):
            self._link.send_orders()
        for ticket in tickets:
            rota.charge(ticket.member, ended.spent / 1e9, ended.ticks)
        window.add_turn(tickets, began, ended, len(self._known))

    def _see_out(self, end: float, tickets: list[Ticket], onlooker: Onlooker) -> None:
        """Until the turn's end, or until it must end early. Newcomers are added to `tickets`."""
        while (left := end - time.monotonic()) > 0 and not (self._stopping or self._census.exhausted):
            if self._link.recorder_end.poll(min(2 * _MEAN_NAP * random.random(), left)):
                self._receive()
                continue
            onlooker.look_at_tasks()
            self._probes.step()
            newcomers = self._take_census()
            if self._rota.is_outgrown(self._known):
                return
            for ticket in filter(None, map(self._rota.admit, newcomers)):
                tickets.append(ticket)
                self._link.send_orders(ticket.member.watch)
                with contextlib.suppress(OSError):
                    onlooker.add(ticket.member.watch)

    def _take_census(self) -> set[Member]:
        """Gives the newcomers."""
        self._census.update()
        before, self._known = self._known, set(self._census.members.values())
        for member in before - self._known:
            self._probes.remove(member)
        for member in (newcomers := self._known - before):
            self._probes.add(member)
            self._window.introduce(member.pid, member.labels)
        self.found += len(newcomers)
        return newcomers

    def _receive(self) -> TurnEnded | None:
        match report := self._link.recorder_end.recv():
            case Delivery(batch, until, sampler_cpu):
                keep_off_cpu(sampler_cpu, self._cpus)
                for _ in self._window.encoder.add(batch, until):
                    pass
            case Dropped(pid, _, problem):
                self._census.lose(pid, problem)
        return report if isinstance(report, TurnEnded) else None

    def _close_window(self, keep: Callable[[Digest], None]) -> None:
        window, self._window = self._window, Window(self._sampler_numbers)
        for member in self._known:
            self._window.introduce(member.pid, member.labels)
        self._probes.end_window(self._window.began, self._window)
        if digest := window.close(self._window.began, list(dict.fromkeys([*PROCESS_KEYS, *self._plan.labels]))):
            keep(digest)

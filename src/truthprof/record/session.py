"""One recording from start to end: finds the processes, directs the sampler and writes what it delivers."""

import contextlib
import os
import signal
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from truthprof.errors import TruthprofError
from truthprof.formats.tprof.schema import Facts, encode_text
from truthprof.formats.tprof.writer import Writer
from truthprof.model.text import printable
from truthprof.model.vocabulary import TASK_WALL
from truthprof.probe.line import address_of
from truthprof.record.attendants import attendants_for
from truthprof.record.counters import SWITCHES, available_counters
from truthprof.record.encoder import Encoder
from truthprof.record.family import Family
from truthprof.record.kernel import adopt_orphans, allow_many_files, keep_off_cpu
from truthprof.record.launch import FORWARDED, Inheritance
from truthprof.record.messages import Delivery, Dropped, Failed, Forward, Launched, Link, Order, Report, Stop, Watch
from truthprof.record.onlooker import Onlooker
from truthprof.record.options import Options
from truthprof.record.output import Output
from truthprof.record.remote import Visit
from truthprof.record.sources import Sources
from truthprof.record.spawn import spawn_sampler
from truthprof.record.switchboard import Switchboard
from truthprof.target.procfs import GONE, list_ids, read_stat
from truthprof.target.unwinding import load_libdw

_WRITE_EVERY = 0.3
#: New processes are looked for often after a change, and less and less often while there is none.
_SHORTEST_NAP, _NAP_SHARE, _EARLY_NAP, _LONGEST_NAP = 0.001, 0.05, 0.01, 0.025
_BUSY_NAP = 0.003
_EARLY_FOR = 10
#: A sampler that outruns us must not keep us from signals and from writing.
_REPORTS_AT_ONCE = 20
_ENDS_AN_ATTACHMENT = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}
_MAX_NOTES = 20
_FELL_BEHIND = "Some samples have only their Python frames: no CPU was free to unwind them. A lower --rate helps."

#: Called often, with the seconds and the samples so far. It may return True to end the recording.
OnStep = Callable[[float, int], bool | None]


class Outcome(NamedTuple):
    #: The program's wait status, if we launched it.
    wait_status: int | None
    samples: int
    found_python: bool
    #: What could not be recorded, and why.
    problems: list[str]
    #: Those of them that the recording does not mention, because it could not be written to.
    unrecorded_problems: list[str]
    #: Whether a problem ended the recording early.
    cut_short: bool


class Session:
    """Signals are blocked throughout and taken in the loop, so that none can cut a write short."""

    def __init__(self, program: Sequence[str] | int, title: str, output: Output, options: Options) -> None:
        """`program` is a command to launch, or the id of a process to attach to."""
        self._program, self._output, self._options = program, output, options
        self._attached = isinstance(program, int)
        self._signals = {signal.SIGCHLD, *(_ENDS_AN_ATTACHMENT if self._attached else FORWARDED)}
        self._began = self._written_at = self._looked_at = time.monotonic()
        self._sources = Sources()
        self.encoder = Encoder(time.monotonic_ns(), self._sources)
        self.encoder.block.facts = Facts(encode_text(title), time.time(), options.capture, [TASK_WALL])
        self._onlooker = Onlooker(self.encoder)
        if options.native:
            load_libdw()
        if options.counters:
            counters, remarks = available_counters()
            self.encoder.block.facts.metrics += [*counters, SWITCHES]
            self.encoder.block.notes += remarks
        try:
            self._writer: Writer | None = Writer(output.descriptor)
        except OSError as error:
            raise TruthprofError(f"cannot write {output.path}: {error.strerror}") from None
        attached = program if isinstance(program, int) else None
        self._switchboard = Switchboard(options.priority)
        self._switchboard.listen(ancestor := attached or os.getpid(), address_of(ancestor))
        self._attendants = attendants_for(options, self.encoder, self._switchboard, attached)
        self.plans = {name: plan for attendant in self._attendants for name, plan in attendant.plans.items()}
        self._visit = None
        if attached and self.plans and not options.invited:
            self._visit = Visit(attached, self.plans, options.probing_flags[0])
            self._attendants.append(self._visit)
        self._link = Link()
        self._cpus = os.sched_getaffinity(0)
        self._root = self._sampler = self._samples = self._problems_written = 0
        self._found_python = self._cut_short = self._fell_behind = False
        self._sampler_cpu = -1
        self._sampling, self._stopping = True, False
        self._problems: list[str] = []
        self._wait_statuses: dict[int, int] = {}
        self._family: Family

    def record(self, on_step: OnStep | None = None) -> Outcome:
        """Returns when the recording is complete and, if we launched it, the program has ended."""
        inheritance = Inheritance.take()
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_BLOCK, self._signals)
        try:
            self._start(inheritance)
            while not self._root_has_ended() and (self._sampling or not self._attached):
                self._step()
                if on_step and not self._stopping and on_step(time.monotonic() - self._began, self._samples):
                    self._stop()
            self._stop()
            while self._sampling:
                self._order()
                if self._link.recorder_end.poll(_EARLY_NAP):
                    self._receive()
            self._link.recorder_end.close()
            # The program becomes our child only once the sampler has ended.
            for pid in [self._sampler] if self._attached else [self._sampler, self._root]:
                if pid not in self._wait_statuses:
                    self._wait_statuses[pid] = os.waitpid(pid, 0)[1]
        finally:
            self._switchboard.close()
            for attendant in self._attendants:
                attendant.close()
            while signal.sigtimedwait(self._signals, 0):
                pass
            signal.pthread_sigmask(signal.SIG_SETMASK, inheritance.signal_mask)
            self._keep_off_cpu(-1)
        return Outcome(
            self._wait_statuses.get(self._root),
            self._samples,
            self._found_python,
            self._problems,
            self._problems[self._problems_written :],
            self._cut_short,
        )

    def _start(self, inheritance: Inheritance) -> None:
        if isinstance(self._program, int):
            self._family = Family(self._program, outsiders={os.getpid()})
            self._family.find_descendants(cpu_counted=None)
            inheritance = inheritance._replace(descriptors=[])
        else:
            adopt_orphans()
            self._sources.add_process(os.getpid(), ran_before=False)
            self._family = Family(os.getpid(), outsiders=list_ids("/proc"))
        self._sampler = spawn_sampler(self._link, self._options, self._program, inheritance, self.plans)
        first: Launched | Failed = self._link.recorder_end.recv()
        if isinstance(first, Failed):
            raise TruthprofError(first.message, first.status)
        inheritance.release()
        allow_many_files()
        self._switchboard.start()
        self._root = first.pid
        self._family.ignore(self._sampler)
        self._family.add(self._root, None if self._attached else 0)
        self._began = time.monotonic()

    def _step(self) -> None:
        now = time.monotonic()
        if now - self._began >= (self._options.duration or float("inf")):
            self._stop()
        self._look_for_pythons()
        for _ in range(_REPORTS_AT_ONCE):
            if not (self._sampling and self._link.recorder_end.poll()):
                break
            self._receive()
        if now - self._written_at >= _WRITE_EVERY and self._sampling:
            for attendant in self._attendants:
                attendant.step()
            self._write()
        longest = _EARLY_NAP if now - self._began < _EARLY_FOR else _LONGEST_NAP
        nap = min(max((now - self._family.changed_at) * _NAP_SHARE, _SHORTEST_NAP), longest)
        if not self._stopping:
            nap = min(nap, self._onlooker.look())
        if received := signal.sigtimedwait(self._signals, nap):
            self._on_signal(received)

    def _look_for_pythons(self) -> None:
        self._order()
        if not self._stopping:
            self._family.find_descendants()
            for found in self._family.find_pythons():
                if isinstance(found, Watch):
                    self._watch(found)
                else:
                    self._handle(found)
            for frames in self.encoder.native.values():
                frames.note_libraries()
            self._onlooker.look()  # Tasks, too, come and go while much new code is being named.
            if self._visit:
                self._visit.ask_again()
        self._looked_at = time.monotonic()

    def _watch(self, order: Watch) -> None:
        self._order(order)
        self._found_python = True
        self._sources.add_process(order.pid, ran_before=order.cpu_counted is None)
        self.encoder.block.pythons.append((order.pid, order.runtime.layout.version))
        self._onlooker.add(order)
        for attendant in self._attendants:
            attendant.watch(order.pid)
        if self._options.native:
            from truthprof.record.native import NativeFrames

            self.encoder.native[order.pid] = NativeFrames(order.pid, self._sources.root(order.pid))

    def _receive(self) -> None:
        try:
            report = self._link.recorder_end.recv()
        except (EOFError, ConnectionError):
            self._note("the sampler ended unexpectedly, and the recording with it")
            self._cut_short = True
            report = Stop()
        self._handle(report)

    def _handle(self, report: Report) -> None:
        match report:
            case Delivery(batch, until, sampler_cpu, lightened):
                if lightened and not self._fell_behind:
                    self._fell_behind = True
                    self.encoder.block.notes.append(_FELL_BEHIND)
                for frames in self.encoder.native.values():
                    frames.note_libraries(now_or_never=True)
                # Naming much new code takes long enough for a brief process to come and go.
                for _ in self.encoder.add(batch, until):
                    if time.monotonic() > self._looked_at + _BUSY_NAP:
                        self._look_for_pythons()
                self._samples += len(batch.samples)
                self._keep_off_cpu(sampler_cpu)
            case Dropped(pid, cpu_counted, problem):
                if pid in self.encoder.native:
                    self.encoder.native.pop(pid).close()
                self._onlooker.remove(pid)
                for attendant in self._attendants:
                    attendant.step()
                    attendant.forget(pid)
                self._sources.remove_process(pid)
                if not problem:
                    self._family.add(pid, cpu_counted)  # After an exec it may be a Python again.
                else:
                    self._note(f"cannot sample process {pid}: {problem}")
                    if self._attached and pid == self._root:
                        self._cut_short = True
                        self._stop()
            case Stop():
                self._sampling, self._stopping = False, True
                for refusal in self._family.refusals():
                    self._handle(refusal)
                self._switchboard.close()
                for attendant in self._attendants:
                    attendant.finish()
                self.encoder.finish()
                self._write()

    def _write(self) -> None:
        self._written_at = time.monotonic()
        block = self.encoder.take_block()
        if self._writer is None:
            return
        try:
            self._writer.append(block)
            self._problems_written = len(self._problems)
            if self._samples and self._sampling:
                self._output.claim_name()
        except OSError as error:
            self._writer, self._cut_short = None, True
            self._note(f"recording stopped after {self._written_at - self._began:.1f} s: {error.strerror}")
            self._stop()

    def _note(self, problem: str) -> None:
        if len(self._problems) < _MAX_NOTES:
            self._problems.append(problem)
            self.encoder.block.notes.append(printable(problem))

    def _stop(self) -> None:
        if not self._stopping:
            self._stopping = True
            self._order(Stop())

    def _order(self, *orders: Order) -> bool:
        try:
            self._link.send_orders(*orders)
        except ConnectionError:
            return False
        return True

    def _on_signal(self, received: signal.struct_siginfo) -> None:
        if received.si_signo == signal.SIGCHLD:
            with contextlib.suppress(ChildProcessError):
                while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                    if ended[0] in (self._root, self._sampler):
                        self._wait_statuses[ended[0]] = ended[1]
        elif self._attached:
            self._stop()
        elif not self._order(Forward(received.si_signo, received.si_pid)) and received.si_pid:
            os.kill(self._root, received.si_signo)

    def _root_has_ended(self) -> bool:
        try:
            return self._root in self._wait_statuses or read_stat(self._root).ended
        except GONE:
            return True

    def _keep_off_cpu(self, cpu: int) -> None:
        """The sampler's CPU is the one that the program is using."""
        if cpu != self._sampler_cpu:
            self._sampler_cpu = cpu
            keep_off_cpu(cpu, self._cpus)

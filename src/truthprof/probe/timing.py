"""Times every call of chosen functions, from its start to its end, and takes its own cost off."""

from _thread import _local
from collections.abc import Sequence
from sys import _getframe
from time import perf_counter_ns
from types import CodeType, FunctionType
from typing import Any

from .ledger import Ledger, lane
from .naming import is_named
from .splicing import SUSPENDS, Name, Wire, Wires, name_of, spliced
from .wiring import OUR_FOLDER, Wiring, audit, first_after_fork, monitor, monitoring, shelter

#: The kinds of entry in the ledger.
TIMES, MATCHED = "times", "matched"
#: An entry's cells, in nanoseconds. The total leaves out recursive calls. The shortest is kept plus one, so 0 is none.
STARTED, SUM, TOTAL, SUBTRACTED, SHORTEST, LONGEST, HISTOGRAM = range(7)
#: Each doubling of the time has so many buckets.
_BITS = 6
CELLS = HISTOGRAM + ((50 - _BITS) << _BITS)
#: The kinds of wire. A task is a generator or a coroutine.
_START, _END, _START_TASK, _END_TASK = "start", "end", "start of a task", "end of a task"
_TRIALS, _CALLS_IN_A_TRIAL = 24, 50
#: Coverage passes over code with such a name, and the recorder bills it to the probe.
_NO_FILE = "<truthprof>"
_DISABLE = monitoring and monitoring.DISABLE


def bucket_range(bucket: int) -> tuple[int, int]:
    """The least and the most nanoseconds that fall into it."""
    shift = max((bucket >> _BITS) - 1, 0)
    least = bucket - (shift << _BITS) << shift
    return least, least + (1 << shift) - 1


class _Thread(_local):
    def __init__(self) -> None:
        #: Nanoseconds that the probe has taken from this thread so far.
        self.spent = 0
        #: By function, the frame of the call that its recursive calls lie in.
        self.outermost: dict[Name, int] = {}


class _Timer:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        #: What a call costs the probe between its two readings of the clock, and what it costs beyond all readings.
        self._inside = self._outside = 0
        self.start_afresh()

    def start_afresh(self) -> None:
        """A call that is open across a fork is the parent's."""
        self._thread = _Thread()
        #: By the id of a frame: when the probe was entered, what the thread had spent by then, and when it was left.
        self._open: dict[int, list[int]] = {}
        self._cells: dict[tuple[int, Name], memoryview] = {}

    def wire(self, kind: str, name: Name) -> Wire:
        ways = {_START: self._start, _END: self._end, _START_TASK: self._start, _END_TASK: self._end}
        return Wire(kind, name, ways.get(kind, bool))

    def wires(self, code: CodeType) -> Wires:
        start, end = (_START_TASK, _END_TASK) if code.co_flags & SUSPENDS else (_START, _END)
        return self.wire(start, name_of(code)), None, self.wire(end, name_of(code))

    def _start(self, wire: Wire) -> None:
        entered, thread, frame = perf_counter_ns(), self._thread, id(_getframe(1))
        self._cells_of(wire.name)[STARTED] += 1
        if wire.kind == _START:
            thread.outermost.setdefault(wire.name, frame)
        opened = self._open[frame] = [entered, thread.spent, 0]
        opened[2] = perf_counter_ns()

    def _end(self, wire: Wire) -> None:
        ended, thread, frame = perf_counter_ns(), self._thread, id(_getframe(1))
        if not (opened := self._open.pop(frame, None)):
            return
        cells, (entered, spent, began) = self._cells_of(wire.name), opened
        # What was spent on others while a task was suspended need not have held it up.
        ours = self._inside + (thread.spent - spent if wire.kind == _END else 0)
        took = ended - began - ours
        time = took if took > 0 else 0
        shift = (time >> _BITS + 1).bit_length()
        cells[HISTOGRAM + (shift << _BITS) + (time >> shift)] += 1
        cells[SUM] += took
        cells[SUBTRACTED] += ours
        if thread.outermost.get(wire.name, frame) == frame:
            thread.outermost.pop(wire.name, None)
            cells[TOTAL] += took
        if not 0 < cells[SHORTEST] <= time:
            cells[SHORTEST] = time + 1
        if cells[LONGEST] < time:
            cells[LONGEST] = time
        thread.spent += self._inside + self._outside + began - entered - ended + perf_counter_ns()

    def _cells_of(self, name: Name) -> memoryview:
        if (cells := self._cells.get(key := (lane(), name))) is None:
            cells = self._cells[key] = self._ledger.cells(CELLS, TIMES, *name)
        return cells

    def calibrate(self) -> None:
        """On an empty function, whose true time is none."""
        trial = _Timer(Ledger(""))
        bare, wired = (lambda: None), (lambda: None)
        wired.__code__ = spliced(wired.__code__, wired.__code__.co_consts, trial.wires(wired.__code__))
        cells = trial._cells_of(name_of(wired.__code__))

        def cost(function: Any) -> tuple[int, int]:
            total, spent, began = cells[SUM], trial._thread.spent, perf_counter_ns()
            for _ in range(_CALLS_IN_A_TRIAL):
                function()
            return perf_counter_ns() - began - (trial._thread.spent - spent), cells[SUM] - total

        # A disturbance can only add time.
        (untimed, inside), (plain, _) = (sorted(map(cost, [f] * _TRIALS))[_TRIALS // 4] for f in (wired, bare))
        self._inside = inside // _CALLS_IN_A_TRIAL
        self._outside = max(untimed - plain - inside, 0) // _CALLS_IN_A_TRIAL


def start(folder: str, functions: Sequence[str]) -> None:
    shelter()
    for method in (*vars(_Timer).values(), _Thread.__init__, Ledger.cells, Ledger._page):
        if isinstance(method, FunctionType):
            method.__code__ = method.__code__.replace(co_filename=_NO_FILE)
    ledger = Ledger(folder)
    timer = _Timer(ledger)
    timer.calibrate()
    last_names = {wanted.replace(":", ".").rpartition(".")[2] for wanted in functions}
    matched: set[tuple[str, Name]] = set()

    def wires_for(code: CodeType) -> Wires | None:
        if code.co_name not in last_names or code.co_filename == _NO_FILE:
            return None
        name = name_of(code)
        matches = {(wanted, name) for wanted in functions if is_named(wanted, *name[:2])}
        for wanted, _ in matches - matched:
            ledger.cells(1, MATCHED, *name, wanted)
        matched.update(matches)
        return timer.wires(code) if matches else None

    def on_first_run(code: object, _: int = 0) -> object:
        if type(code) is CodeType and not code.co_filename.startswith(OUR_FOLDER):
            wiring.wire_inside(code)
        return _DISABLE

    def start_afresh() -> None:
        ledger.start_afresh()
        timer.start_afresh()

    first_after_fork(start_afresh)
    wiring = Wiring(wires_for, timer.wire)
    wiring.wire_existing()
    if monitoring:
        monitor(PY_START=on_first_run)
    else:
        audit({"exec": on_first_run, "function.__new__": on_first_run})

"""The recorder's side of `--calls`, `--callers` and `--trace`."""

import contextlib
import time
from collections.abc import Sequence

from truthprof.formats.tprof.schema import encode_text
from truthprof.model.text import printable
from truthprof.model.traces import Trace
from truthprof.probe import timing
from truthprof.probe.counting import CALLS, RESUMES, UNCOUNTED
from truthprof.record.encoder import Encoder
from truthprof.record.ledgers import Entry, Ledgers
from truthprof.record.options import Options
from truthprof.record.probing import Attendant
from truthprof.record.switchboard import Switchboard
from truthprof.target.code import Site

#: Running processes are read after this share of the time so far, so that a long recording stays small.
_PAUSE = 0.2
_MOST_NAMED = 3
_ONLY_A_LINE = 0xE8


def attendants_for_calls(options: Options, encoder: Encoder, switchboard: Switchboard) -> list[Attendant]:
    return [_Timer(encoder, options.trace) if options.trace else _Counter(encoder, options.callers)]


class _Bookkeeper(Attendant):
    def __init__(self, encoder: Encoder) -> None:
        self._encoder, self._ledgers = encoder, Ledgers()
        self._began = self._read_at = time.monotonic()
        self._pythons, self._probed = set[int](), set[int]()

    def watch(self, pid: int) -> None:
        self._pythons.add(pid)

    def step(self) -> None:
        now = time.monotonic()
        if is_due := now - self._read_at >= _PAUSE * (self._read_at - self._began):
            self._read_at = now
        self._read(is_due)

    def finish(self) -> None:
        self._read(True)
        self._ledgers.close()
        if missed := sorted(self._pythons - self._probed):
            self._note(
                f"The calls of process {_some(list(map(str, missed)))} are missing. The probe does not start under -I,"
                " -E or -S, without its PYTHONPATH, without ctypes, or as another user; nor, after an attach, in a"
                " process that ran no Python."
            )

    def _read(self, in_use_too: bool) -> None:
        for entry in self._ledgers.changes(in_use_too):
            self._probed.add(entry.pid)
            with contextlib.suppress(ValueError, LookupError):  # A name with a NUL in it, or a page written over.
                self._take(entry)

    def _take(self, entry: Entry) -> None:
        raise NotImplementedError

    def _note(self, text: str) -> None:
        self._encoder.block.notes.append(printable(text))


class _Counter(_Bookkeeper):
    def __init__(self, encoder: Encoder, by_caller: bool) -> None:
        super().__init__(encoder)
        self.plans = {"counting": {"folder": self._ledgers.folder, "by_caller": by_caller}}
        self._uncounted: set[str] = set()
        encoder.declare(CALLS, "count")
        encoder.declare(RESUMES, "count")

    def finish(self) -> None:
        super().finish()
        if self._uncounted:
            self._note(
                "Python 3.11 cannot count functions that are made from raw code, or whose module uses a compiler of"
                f" bytecode: {_some(sorted(self._uncounted))}."
            )

    def _take(self, entry: Entry) -> None:
        kind, *names = entry.key
        if kind == UNCOUNTED:
            self._uncounted.add(f"{names[0]} in {names[1]}")
        elif kind in (CALLS, RESUMES) and (more := entry.cells[0] - entry.before[0]) > 0:
            sites = [_site(names[3:]), _site(names[:3])] if names[3:] else [_site(names)]
            self._encoder.add_figure(kind, self._encoder.locate(entry.pid, 0, time.monotonic_ns(), sites), more)


class _Timer(_Bookkeeper):
    def __init__(self, encoder: Encoder, functions: Sequence[str]) -> None:
        super().__init__(encoder)
        self.plans = {"timing": {"folder": self._ledgers.folder, "functions": functions}}
        self._unmatched = dict.fromkeys(functions)

    def finish(self) -> None:
        super().finish()
        for wanted in self._unmatched if self._probed else ():
            self._note(f"--trace {wanted}: no Python function of that name was loaded.")

    def _take(self, entry: Entry) -> None:
        kind, function, file, line, *wanted = entry.key
        name = encode_text(function), encode_text(file), _line(line)
        if kind == timing.MATCHED:
            self._unmatched.pop(wanted[0], None)
            self._encoder.block.traces.append(Trace(*name, 0, 0, 0, 0, 0, 0, []))
            return
        if len(entry.cells) != timing.CELLS:
            raise ValueError
        cells, more = entry.cells, [now - before for now, before in zip(entry.cells, entry.before, strict=True)]
        buckets = [(*timing.bucket_range(at), calls) for at, calls in enumerate(more[timing.HISTOGRAM :]) if calls]
        sums = more[timing.STARTED], more[timing.SUM], more[timing.TOTAL], more[timing.SUBTRACTED]
        extremes = max(cells[timing.SHORTEST] - 1, 0), cells[timing.LONGEST]
        if min(more[timing.STARTED], more[timing.SUBTRACTED], *more[timing.HISTOGRAM :], *extremes) < 0:
            raise ValueError
        self._encoder.block.traces.append(Trace(*name, *sums, *extremes, buckets))


def _site(names: list[str]) -> Site:
    """With a line table of one entry, which says only how far below the first line it is."""
    function, file, first_line, *line = names
    number = 2 * max(_line(line[0]) - _line(first_line), 0) if line else 0
    digits = [number >> shift & 63 | 64 * (number >> shift > 63) for shift in range(0, number.bit_length() or 1, 6)]
    return function, file, _line(first_line), bytes([_ONLY_A_LINE, *digits]), 0, False


def _line(text: str) -> int:
    if abs(line := int(text)) >= 1 << 31:
        raise ValueError
    return line


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:_MOST_NAMED]) + f" and {len(names) - _MOST_NAMED:,} more" * (len(names) > _MOST_NAMED)

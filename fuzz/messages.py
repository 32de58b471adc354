"""Targets for what probes tell the recorder. They hold that no message can spoil the recording."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from fuzz.files import scratch_file, write_blocks
from fuzz.target import Target
from fuzz.views import can_be_shown
from truthprof.formats.tprof.schema import Facts
from truthprof.probe import timing
from truthprof.probe.ledger import Ledger
from truthprof.record.calls import attendants_for_calls
from truthprof.record.encoder import Encoder
from truthprof.record.events import Events
from truthprof.record.messages import Batch
from truthprof.record.options import Options
from truthprof.record.sources import Sources
from truthprof.record.switchboard import Call, Switchboard
from truthprof.target.code import Site, marker


@contextlib.contextmanager
def _recording() -> Iterator[tuple[Encoder, Switchboard]]:
    """The switchboard is never started, and listens nowhere."""
    encoder = Encoder(0, Sources())
    encoder.block.facts = Facts(b"", 0, "preempt")
    with contextlib.closing(Switchboard("normal")) as switchboard:
        yield encoder, switchboard
    with scratch_file() as path:
        write_blocks(path, [encoder.take_block()])
        assert can_be_shown(path)


def _sample(encoder: Encoder, site: Site, labels: str = "", messages: bytes = b"") -> None:
    sites: list[Site | None] = [site]
    sample = (0, 0, 10**7, 0, 0, 0, False, 0, sites, labels, 0, 0, 0, None)
    list(encoder.add(Batch([(1, 1, 0)], [], [sample], [(0, 10**7, 0, 0)], [], [messages], [], []), 10**7))


def _check_mailbox(data: bytes) -> bool:
    with _recording() as (encoder, _):
        _sample(encoder, marker("f"), data.decode(errors="ignore"), data)
        return bool(encoder.block.jobs)


def _check_line_table(data: bytes) -> bool:
    with _recording() as (encoder, _):
        _sample(encoder, ("f", "a.py", 1, data[1:], sum(data[:1]), False))
        return encoder.block.frames[0][4] > 1


def _check_event(data: bytes) -> bool:
    with _recording() as (encoder, switchboard):
        events = Events(encoder, switchboard)
        with contextlib.suppress(ValueError):  # The switchboard hangs up.
            switchboard.handlers["event"](Call(os.getpid(), 0, data))
        events.finish()
        return bool(encoder.block.figures)


def _ledger_pages() -> list[bytes]:
    keys = [
        (1, ["calls", "f", "a.py", 3, "main", "a.py", 1, 2]),
        (timing.CELLS, [timing.TIMES, "f", "a.py", 3]),
    ]
    pages = []
    for count, key in keys:
        with scratch_file() as path:
            cells = Ledger(str(path.parent)).cells(count, *key)
            cells[0] = cells[count // 2] = 5
            pages += [page.read_bytes()[: 8 * count + 99] for page in path.parent.iterdir()]
    return pages


def _check_ledger(data: bytes) -> bool:
    taken = False
    for options in (Options(callers=True), Options(trace=("f",))):
        with _recording() as (encoder, switchboard):
            (attendant,) = attendants_for_calls(options, encoder, switchboard)
            (plan,) = attendant.plans.values()
            Path(plan["folder"], "1-page").write_bytes(data + bytes(-len(data) % 8))
            attendant.finish()
            taken |= bool(encoder.block.figures or encoder.block.traces)
    return taken


TARGETS = {
    "mailbox": Target(lambda: [b"7 1000 9000000 \0=7\0\0route=/\0\xff"], _check_mailbox),
    "linetable": Target(lambda: [b"\x09" + _check_ledger.__code__.co_linetable], _check_line_table),
    "event": Target(lambda: [b"7 3.0 2.0 1.0 1 bytes rows"], _check_event),
    "ledger": Target(_ledger_pages, _check_ledger),
}

"""Chooses the probes that a recording's options ask for."""

from truthprof.errors import TruthprofError
from truthprof.record.encoder import Encoder
from truthprof.record.events import Events
from truthprof.record.options import Options
from truthprof.record.probing import Attendant
from truthprof.record.switchboard import Switchboard


class _Locks(Attendant):
    def __init__(self) -> None:
        self.plans = {"locks": {}}


def attendants_for(
    options: Options, encoder: Encoder, switchboard: Switchboard, attached: int | None
) -> list[Attendant]:
    """`attached` is the process, if it runs already."""
    if options.probing_flags and not switchboard.listening:
        raise TruthprofError(f"another truthprof is attached to that process, so {options.probing_flags[0]} cannot be")
    attendants: list[Attendant] = [Events(encoder, switchboard), *[_Locks()] * options.locks]
    heap = None
    if options.samples_heap:
        from truthprof.record.heap import Heap

        attendants.append(heap := Heap(encoder, switchboard, options, attached))
    if options.calls or options.callers or options.trace:
        from truthprof.record.calls import attendants_for_calls

        attendants += attendants_for_calls(options, encoder, switchboard)
    if options.tables:
        from truthprof.record.tables import Tables

        creators = heap.creator_of if heap else lambda pid, address: None
        attendants.append(Tables(encoder, switchboard, creators, options.invited, attached is not None))
    return attendants

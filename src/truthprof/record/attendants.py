"""Chooses the probes that a recording's options ask for."""

from truthprof.record.encoder import Encoder
from truthprof.record.options import Options
from truthprof.record.probing import Attendant
from truthprof.record.switchboard import Switchboard


class _Locks(Attendant):
    def __init__(self) -> None:
        self.plans = {"locks": {}}


def attendants_for(options: Options, encoder: Encoder, switchboard: Switchboard) -> list[Attendant]:
    attendants: list[Attendant] = [_Locks()] * options.locks
    if options.calls or options.callers or options.trace:
        from truthprof.record.calls import attendants_for_calls

        attendants += attendants_for_calls(options, encoder, switchboard)
    if options.tables:
        from truthprof.record.tables import Tables

        attendants.append(Tables(encoder, switchboard, lambda pid, address: None))
    return attendants

"""The recorder's side of `--calls`, `--callers` and `--trace`."""

from truthprof.record.encoder import Encoder
from truthprof.record.options import Options
from truthprof.record.probing import Attendant
from truthprof.record.switchboard import Switchboard


def attendants_for_calls(options: Options, encoder: Encoder, switchboard: Switchboard) -> list[Attendant]:
    raise NotImplementedError

"""The recorder's side of `--tables`."""

from collections.abc import Callable

from truthprof.record.encoder import Encoder
from truthprof.record.probing import Attendant
from truthprof.record.switchboard import Switchboard
from truthprof.target.code import Site

#: Given a process and the address of a live block, the stack that allocated it, if the block was sampled.
Creators = Callable[[int, int], list[Site | None] | None]


class Tables(Attendant):
    def __init__(self, encoder: Encoder, switchboard: Switchboard, creators: Creators) -> None:
        raise NotImplementedError

"""What a recording holds about the functions that `--trace` timed."""

import msgspec


class Trace(msgspec.Struct, array_like=True):
    pass

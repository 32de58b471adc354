"""What a recording holds about the dicts and sets that `--tables` sampled."""

import msgspec


class SampledTable(msgspec.Struct, array_like=True):
    pass

"""Slows chosen code in another Python by a known amount: the outside half of `probe.slowdown`."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from truthprof.probe.places import Place, places_in
from truthprof.probe.rewriting import Site
from truthprof.probe.slowdown import COLUMNS
from truthprof.record.probing import probe_environment


class Account(NamedTuple):
    """What happened at one site, by the probe's own clock. Times are seconds, and leave out sites inside it."""

    visits: int
    base: float
    #: Spinning and bookkeeping together.
    added: float

    @property
    def achieved(self) -> float:
        return self.added / self.base if self.base > 0 else np.nan


class Injection:
    """For one run. With no `share`, visits are only counted."""

    def __init__(self, sites: Sequence[Site], share: float | None, folder: Path) -> None:
        self._count, self._totals = len(sites), folder / "totals"
        self._totals.mkdir()
        self.environment = probe_environment(
            {"slowdown": {"sites": sites, "share": share, "folder": str(self._totals)}}
        )

    def accounts(self) -> list[Account]:
        sums = np.zeros((self._count, len(COLUMNS)))
        for file in self._totals.iterdir():
            if len(numbers := np.fromfile(file)):
                sums += numbers.reshape(sums.shape)
        return [Account(round(visits), base / 1e9, added / 1e9) for visits, base, added in sums.tolist()]


def statements_of(file: str) -> list[tuple[Site, Place]]:
    return [(place.site, place) for place in places_in(file)]

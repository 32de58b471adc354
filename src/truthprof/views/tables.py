from typing import Any

from truthprof.model.tally import Tally
from truthprof.views.captions import Section


def sections(tally: Tally) -> list[Section]:
    return []


def as_json(tally: Tally) -> dict[str, Any]:
    return {}

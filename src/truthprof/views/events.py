"""What a report says of a program's own events."""

from truthprof.model.tally import Tally
from truthprof.model.text import printable
from truthprof.model.vocabulary import BUILT_IN_METRICS
from truthprof.views.captions import Section, captions
from truthprof.views.findings import find
from truthprof.views.wording import estimated

_MOST_EVENTS, _LINES = 5, 3


def sections(tally: Tally) -> list[Section]:
    names = [name for name in tally.whole.gaps if name not in BUILT_IN_METRICS and tally.metric == "wall"]
    tallies = [Tally(tally.whole, name) for name in names[:_MOST_EVENTS]]
    return [
        Section(printable(each.metric), estimated(each.whole_estimate(), each.unit), "", lines)
        for each in tallies
        if (lines := captions(find(each, _LINES), each.total))
    ]

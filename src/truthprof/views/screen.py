"""The first screen that suits a profile."""

from rich.console import Console
from rich.text import Text

from truthprof.model.counts import RESUMES, is_counted, is_only_counted
from truthprof.model.profile import Profile
from truthprof.model.tally import Tally
from truthprof.model.text import printable
from truthprof.model.vocabulary import CALLS
from truthprof.views import events, tables
from truthprof.views.calls import FUNCTIONS_SHOWN, cost_captions, count_captions
from truthprof.views.findings import FINDINGS_SHOWN
from truthprof.views.summary import summarise
from truthprof.views.terminal import show_captions, show_findings, show_sections, show_summary, show_tests
from truthprof.views.wording import plural

_JOINING = "For the cost of each call, also record it without --calls, and give `truthprof report` both files."


def show_first_screen(console: Console, tally: Tally, limit: int | None, hint: str | None) -> None:
    """A `limit` of 0 is none, and None is the usual one."""
    if not (is_counted(tally.profile) and tally.metric in (CALLS, RESUMES)):
        show_findings(console, tally, FINDINGS_SHOWN if limit is None else limit or None, hint)
        return
    totals = [plural(round(tally.profile.total(metric)), metric.removesuffix("s")) for metric in (CALLS, RESUMES)]
    show_summary(console, summarise(tally)._replace(facts=totals))
    if lines := count_captions(tally, FUNCTIONS_SHOWN if limit is None else limit or None):
        show_captions(console, lines)
        console.print()
    show_sections(console, [section for topic in (tables, events) for section in topic.sections(tally)], "")
    for remark in [_JOINING] * is_only_counted(tally.profile) + [f"Next: {hint}"] * bool(hint):
        console.print(Text(printable(remark), "dim"), soft_wrap=True)


def show_session(console: Console, profile: Profile, limit: int | None, hint: str) -> None:
    """Of pytest. Counts know nothing of tests."""
    if is_only_counted(profile):
        show_first_screen(console, Tally(profile, CALLS), limit, hint)
    else:
        show_tests(console, profile, limit, hint)


def show_costs(console: Console, tally: Tally, limit: int | None) -> None:
    show_summary(console, summarise(tally))
    if lines := cost_captions(tally, limit):
        show_captions(console, lines)

"""The lines above every report: what was recorded, and how far to trust it."""

import math
from typing import NamedTuple

import numpy as np

from truthprof.model.idleness import process_time
from truthprof.model.profile import Profile
from truthprof.model.tally import Tally
from truthprof.model.text import printable
from truthprof.model.vocabulary import ALLOC, GC_BLAME, LIVE
from truthprof.views.trust import Trust, assess
from truthprof.views.wording import amount, estimated, plural, seconds

ESTIMATED_PATHS = "Call paths are estimates: the file does not hold whole stacks with their weights."
_LONG_DELAY, _MUCH_NATIVE, _DISAGREEMENT = 0.02, 0.1, 0.15


class Summary(NamedTuple):
    """All of it is printable."""

    title: str
    facts: list[str]
    checks: list[str]
    warnings: list[str]


def summarise(tally: Tally, with_basis: bool = True) -> Summary:
    """`with_basis` adds what the shares are of, where that is not the elapsed time."""
    profile, trust = tally.profile, assess(tally)
    warnings = [printable(note) for note in profile.provenance.notes]
    if profile.known.paths == "estimated":
        warnings.append(ESTIMATED_PATHS)
    if profile.provenance.complete is False:
        warnings.append("The recording was not closed, so it may lack its end.")
    if not tally.total and tally.metric != profile.default_metric:
        warnings.append(f"No sample counts towards {printable(tally.metric)}.")
    elif trust.too_few and tally.metric not in (GC_BLAME, *profile.gaps):
        what = "time" if ALLOC in profile.units else "anything"
        advice = "Query a longer period, or more hosts" if profile.known.pooled else "Run for longer, or raise --rate"
        warnings.append(f"Too few samples to rank {what} with confidence. {advice}.")
    return Summary(printable(profile.title), _facts(tally, with_basis), _checks(tally, trust), warnings)


def _facts(tally: Tally, with_basis: bool) -> list[str]:
    profile = tally.profile
    if profile.known.pooled:
        return [*_coverage(tally.whole), _basis(tally)]
    threads = [profile.threads[index] for index in np.flatnonzero(np.bincount(profile.samples.thread))]
    threads = [thread for thread in threads if thread.tid or not profile.known.quality]  # Not the event loops.
    counts = [(len({thread.pid for thread in threads}), "process"), (len(threads), "thread")]
    crowd = [plural(count, noun) for count, noun in counts if count > 1]
    elapsed = [] if math.isnan(profile.elapsed) else [f"{seconds(profile.elapsed)} wall"]
    if not profile.known.quality or "cpu" not in profile.units:
        total = f"shares are of {amount(tally.total, tally.unit)} ({printable(tally.metric)})"
        others = [printable(metric) for metric in profile.units if metric != tally.metric]
        return [*elapsed, *crowd, total] + [f"other metrics: {', '.join(others)}"] * bool(others)
    cpu, native = profile.total("cpu"), profile.total("native") if profile.has("native") else 0
    peak = profile.peak_resident()
    facts = [
        *elapsed,
        f"{seconds(cpu)} CPU"
        + (f" ({native / cpu:.0%} native)" if native > _MUCH_NATIVE * max(cpu, profile.elapsed) else ""),
    ]
    facts += [f"peak {amount(peak, 'bytes')} resident", *crowd] if peak else crowd
    if with_basis and (tally.metric != "wall" or abs(tally.total - profile.elapsed) > 0.05 * profile.elapsed):
        facts.append(_basis(tally))
    return facts


def _coverage(profile: Profile) -> list[str]:
    """Process time is that of the whole file, and is unknown once the main threads have been filtered away."""
    facts = [f"{seconds(covered)} of process time"] if (covered := process_time(profile).sum()) else []
    facts = [" in ".join([*facts, f"a period of {seconds(profile.elapsed)}"])]
    shown = [profile.label_sets[number] for number in np.unique(profile.samples.labels[profile.samples.stack >= 0])]
    for key in ("service", "host", "version"):
        if (count := len({labels[key] for labels in shown if key in labels})) > 1:
            facts.append(plural(count, key))
    return facts + [f"{seconds(profile.total('cpu'))} CPU" for _ in profile.units.keys() & {"cpu"}]


def _basis(tally: Tally) -> str:
    pooled = tally.profile.known.pooled
    kinds = {"wall": "thread time", "cpu": "CPU time"} | ({LIVE: "memory held on average"} if pooled else {})
    is_estimate = pooled or tally.metric in tally.profile.gaps
    total = estimated(tally.whole_estimate(), tally.unit) if is_estimate else amount(tally.total, tally.unit)
    return f"shares are of {total}{' of' * (tally.unit != 'count')} {printable(kinds.get(tally.metric, tally.metric))}"


def _checks(tally: Tally, trust: Trust) -> list[str]:
    provenance = trust.provenance
    checks = [] if trust.samples is None else [plural(trust.samples, "sample")]
    if tally.profile.known.pooled:
        checks = [f"worth {checks[0]}", f"{trust.unread:,} unread"]
        checks += ["intervals allow for the time not watched"] * bool(tally.profile.samples.swing.any())
    elif (gap := tally.profile.gaps.get(tally.metric)) is not None:
        return [*checks, f"about one in each {amount(gap, tally.unit)}"] if gap else ["exact"]
    elif trust.samples is None or trust.late is None or trust.missed is None:
        return [f"{provenance.capture} file", *checks, "accuracy unknown, so no intervals"]
    else:
        if provenance.thinning > 1:
            checks[0] += f" (up to {provenance.thinning:,} times as many were recorded)"
        checks += [f"{trust.unread:,} unread", f"{trust.late / max(trust.samples, 1):.1%} late"]
        if trust.missed > _LONG_DELAY * tally.profile.elapsed:
            checks[-1] += f" ({seconds(trust.missed)} missed)"
    if provenance.kernel_gap is not None:
        gap = abs(provenance.kernel_gap)
        agrees = f"CPU agrees with the kernel to {gap:.1%}"
        checks.append(agrees if gap < _DISAGREEMENT else f"CPU corrected by the kernel's clock from {gap:.0%} off")
    if provenance.cost is not None:
        checks.append(f"cost {provenance.cost:.1%}")
    return checks

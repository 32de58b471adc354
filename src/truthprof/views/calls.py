"""Counts of calls, the cost of each, and the latencies of traced functions, in words and as JSON."""

import math
from collections.abc import Iterator
from operator import itemgetter
from typing import Any

from truthprof.model.counts import RESUMES, Cost, Count, costs, counts, is_counted
from truthprof.model.profile import Frame
from truthprof.model.tally import Tally
from truthprof.model.text import printable
from truthprof.model.traces import Latencies, latencies
from truthprof.model.vocabulary import CALLS, Unit
from truthprof.views.captions import Caption, Code, Section
from truthprof.views.wording import amount, place, plural

FUNCTIONS_SHOWN = 10
_CALLERS_SHOWN, _RARE_CALLER = 3, 0.02
_QUANTILES = {"p50": 0.5, "p90": 0.9, "p99": 0.99, "p999": 0.999}
_TRACES_SHOWN, _MOST_BARS, _WIDEST_BAR = 20, 8, 30
_SMALL_UNITS = [(0.9995, 1, "s"), (0.9995e-3, 1e3, "ms"), (0.9995e-6, 1e6, "µs")]


def sections(tally: Tally) -> list[Section]:
    traced = latencies(tally.profile.traces)
    found = [_trace_section(one) for one in traced[:_TRACES_SHOWN]]
    if len(traced) > _TRACES_SHOWN:
        found.append(Section(plural(len(traced) - _TRACES_SHOWN, "more traced function"), "see --json", "", []))
    if not is_counted(tally.profile):
        return found
    if tally.metric in (CALLS, RESUMES):
        return [Section("Most called", "exact", "", count_captions(tally, FUNCTIONS_SHOWN)), *found]
    figures = f"{printable(tally.metric)}, with all that each calls"
    return [Section("Cost per call", figures, "", cost_captions(tally, FUNCTIONS_SHOWN)), *found]


def as_json(tally: Tally) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    if tally.profile.traces:
        fields["traces"] = list(map(_trace_fields, latencies(tally.profile.traces)))
    if is_counted(tally.profile):
        fields["counts"] = [
            _count_fields(count) | {"callers": list(map(_count_fields, count.callers))} for count in counts(tally.whole)
        ]
        if tally.metric not in (CALLS, RESUMES):
            fields["costs"] = list(map(_cost_fields, costs(tally)))
    return fields


def with_counts(report: dict[str, Any], tally: Tally) -> dict[str, Any]:
    """Gives each row of a JSON report by function its counts and, if there are times, its cost per call."""
    if not is_counted(tally.profile):
        return report
    known = list(map(_count_fields, counts(tally.profile)))
    known += [] if tally.metric in (CALLS, RESUMES) else map(_cost_fields, costs(tally))
    key = itemgetter("function", "file", "line")
    by_function = {key(fields): fields for fields in known}
    return report | {"rows": [by_function.get(key(row), {}) | row for row in report["rows"]]}


def count_captions(tally: Tally, limit: int | None) -> list[Caption]:
    lines = []
    for rank, count in enumerate(counts(tally.profile, tally.metric)[:limit], 1):
        lines.append(Caption(str(rank), plural(count.calls, "call"), _resumes(count), _named(count.frame), count.frame))
        least = _RARE_CALLER * (count.calls + count.resumes)
        for caller in count.callers[: limit and _CALLERS_SHOWN]:
            if not limit or caller.calls + caller.resumes >= least:
                code = _named(caller.frame)._replace(remark=printable(caller.frame.source.strip()))
                lines.append(Caption("", f"{caller.calls:,}", f"{_resumes(caller)} from".lstrip(), code, caller.frame))
    return lines


def cost_captions(tally: Tally, limit: int | None) -> list[Caption]:
    lines = []
    for rank, cost in enumerate(costs(tally)[:limit], 1):
        count, (each, low, high) = cost.counted, cost.per_call
        remark = f"{finely(cost.own / count.calls, tally.unit)} of it its own"
        remark += f"; {finely(low, tally.unit)} to {finely(high, tally.unit)}" * (not math.isnan(low))
        calls = ", ".join(filter(None, [plural(count.calls, "call"), _resumes(count)]))
        code = _named(count.frame)._replace(remark=remark)
        lines.append(Caption(str(rank), finely(each, tally.unit), f"in each of {calls}", code, count.frame))
    return lines


def _cost_fields(cost: Cost) -> dict[str, Any]:
    low, high = (None if math.isnan(bound) else bound for bound in cost.per_call[1:])
    each = {"per_call": cost.per_call.value, "per_call_low": low, "per_call_high": high}
    each["self_per_call"] = cost.own / cost.counted.calls
    return _count_fields(cost.counted) | {"self": cost.own, "inclusive": cost.inclusive.value} | each


def finely(value: float, unit: Unit = "seconds") -> str:
    """Down to nanoseconds."""
    if unit != "seconds":
        return amount(value, unit)
    factor, name = next(((factor, name) for least, factor, name in _SMALL_UNITS if value >= least), (1e9, "ns"))
    scaled = value * factor
    return f"{scaled:,.{0 if scaled >= 99.95 or name == 'ns' else 1 if scaled >= 9.995 else 2}f} {name}"


def _named(frame: Frame) -> Code:
    return Code(place(frame.file, frame.line), printable(frame.function))


def _resumes(count: Count) -> str:
    return plural(count.resumes, "resume") if count.resumes else ""


def _count_fields(count: Count) -> dict[str, Any]:
    frame = count.frame
    return {
        "function": frame.function,
        "file": frame.file,
        "line": frame.line,
        CALLS: count.calls,
        RESUMES: count.resumes,
    }


def _trace_section(traced: Latencies) -> Section:
    name, ended = f"{printable(traced.function)}  {place(traced.file, traced.line)}", traced.ended
    figures = [plural(traced.started, "call") + f" ({traced.started - ended:,} unfinished)" * (traced.started > ended)]
    if not ended:
        return Section(name, figures[0], "", [])
    times = {"mean": traced.summed / ended, **{key: traced.quantile(_QUANTILES[key]) for key in ("p50", "p90", "p99")}}
    figures += [f"{key} {finely(value)}" for key, value in (times | {"max": traced.longest}).items()]
    basis = (
        f"{finely(traced.total)} in all, after {finely(traced.subtracted / ended)} a call was taken off for the probe"
    )
    return Section(name, " · ".join(figures), basis, list(_bars(traced)))


def _bars(traced: Latencies) -> Iterator[Caption]:
    """A histogram of a few bars, each wider than the last by the same factor."""
    least = max(traced.quantile(0.001), 1e-8)
    factor = max((traced.longest / least) ** (1 / _MOST_BARS), 1.25)
    bars = [0] * _MOST_BARS
    for low, high, calls in traced.buckets:
        bars[min(int(math.log(max((low + high) / 2 / least, 1), factor)), _MOST_BARS - 1)] += calls
    while not bars[-1]:
        bars.pop()
    for at, calls in enumerate(bars):
        bar = "█" * math.ceil(_WIDEST_BAR * calls / max(bars))
        upper = traced.longest if at == len(bars) - 1 else least * factor ** (at + 1)
        yield Caption("•", f"{calls:,}", f"up to {finely(upper)}", Code("", bar))


def _trace_fields(traced: Latencies) -> dict[str, Any]:
    ended = traced.ended
    times = {"mean": traced.summed / (ended or 1), "min": traced.shortest, "max": traced.longest}
    times |= {key: traced.quantile(share) for key, share in _QUANTILES.items()}
    times["overhead"] = traced.subtracted / (ended or 1)
    return {
        "function": traced.function,
        "file": traced.file,
        "line": traced.line,
        "count": traced.started,
        "unfinished": max(traced.started - ended, 0),
        "total": traced.total,
        **(times if ended else dict.fromkeys(times)),
        "histogram": [{"low": low, "high": high, "count": calls} for low, high, calls in traced.buckets],
    }

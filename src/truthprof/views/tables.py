"""What `--tables` found: bad hash functions, and dicts and sets by key type, by creating line and one by one."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from truthprof.model.hash_tables import TABLE_BYTES, KeyType, Line, SampledTable, low_stuck_bits
from truthprof.model.profile import Frame, Profile
from truthprof.model.statistics import Estimate
from truthprof.model.table_groups import TableGroup, add_up, grouped
from truthprof.model.tally import Tally
from truthprof.model.text import printable
from truthprof.views.captions import Caption, Code, Section, code
from truthprof.views.wording import amount, place, plural, share

#: With fewer keys in all, no hash function does harm.
_FEWEST_KEYS = 16
_SHOWN, _LARGEST_SHOWN, _MOST_LISTED = 5, 3, 200
_WORTH_SHOWING, _WASTE_WORTH_SHOWING = 0.01, 0.05
_HASH_BITS = 64


class _Survey(NamedTuple):
    whole: TableGroup
    by_key_type: list[tuple[KeyType, TableGroup]]
    by_line: list[tuple[Line, TableGroup]]
    largest: list[SampledTable]
    #: Each with the line that made most of its tables, if that is known.
    bad: list[tuple[KeyType, TableGroup, Line | None]]


def _survey(profile: Profile) -> _Survey:
    gap, fullest = profile.gaps.get(TABLE_BYTES, 0), [table for table in profile.tables if table.at_fullest]
    by_key_type, by_line = grouped(fullest, lambda table: table.key_type), grouped(fullest, lambda table: table.creator)
    bad = [
        (key_type, group, next(filter(None, grouped(tables, lambda table: table.creator)), None))
        for key_type, tables in grouped((t for t in profile.tables if t.at_worst), lambda t: t.key_type).items()
        if (group := add_up(tables, 0)).entries.value >= _FEWEST_KEYS and group.probes
    ]
    return _Survey(
        add_up(fullest, gap),
        [(key_type, add_up(tables, gap)) for key_type, tables in list(by_key_type.items())[:_MOST_LISTED]],
        [(line, add_up(tables, gap)) for line, tables in list(by_line.items())[:_MOST_LISTED] if line],
        sorted((t for t in profile.tables if t.among_largest), key=lambda table: -table.size)[:_MOST_LISTED],
        sorted(bad, key=lambda found: -found[1].entries.value * (found[1].probes or (0,))[0])[:_MOST_LISTED],
    )


def sections(tally: Tally) -> list[Section]:
    if not tally.profile.tables:
        return []
    whole, by_key_type, by_line, largest, bad = _survey(tally.profile)
    total = whole.size.value or 1
    figures = f"{amount(total, 'bytes')} in about {plural(round(whole.tables.value), 'table')} at the fullest"
    figures += f" · {amount(whole.waste.value, 'bytes')} wasted" + ("" if bad else " · no bad hash function found")

    def captions(rows: list[tuple[TableGroup, Code]]) -> list[Caption]:
        return [
            Caption("•", share(group.size, total), _bytes(group), subject._replace(remark=_shape(group)))
            for group, subject in rows[:_SHOWN]
            if group.size.value > _WORTH_SHOWING * total
        ]

    found = [
        Section("Bad hash functions", "", "", [line for finding in bad[:_SHOWN] for line in _finding(*finding)]),
        Section(
            "Dicts and sets by key type",
            figures,
            "",
            captions([(group, Code("", printable(key_type.name))) for key_type, group in by_key_type]),
        ),
        Section(
            "Dicts and sets by creating line",
            "where the heap sampler saw it",
            "",
            captions([(group, _code(line)) for line, group in by_line]),
        ),
        Section("Largest tables", "at any time", "", [_single(table) for table in largest[:_LARGEST_SHOWN]]),
    ]
    return [section for section in found if section.captions]


def _finding(key_type: KeyType, group: TableGroup, creator: Line | None) -> Iterator[Caption]:
    assert group.probes and group.equals
    name, keys = printable(key_type.name), f"{group.entries.value:,.0f} keys"
    subject = _code(key_type.hashed_by) if key_type.hashed_by else Code("", "its built-in hash")
    remark = f"{keys} of {name} in {plural(round(group.tables.value), 'table')}"
    yield Caption("•", _mean(group.probes), "probes a lookup", subject._replace(remark=remark))
    if group.equals.value >= 0.5:
        yield Caption("", _mean(group.equals), "needless __eq__", Code("", "", remark="other keys have the same hash"))
    if stuck := group.stuck_bits:
        low = low_stuck_bits(stuck)
        which = "the hash never changes" if low >= _HASH_BITS else f"{stuck:#018x}" + f", the lowest {low}" * bool(low)
        yield Caption("", str(stuck.bit_count()), "stuck bits", Code("", "", remark=which))
    if creator:
        yield Caption("", "", "made at", _code(creator))


def _single(table: SampledTable) -> Caption:
    group, where = add_up([msgspec.structs.replace(table, chance=1)], 0), table.creator
    name = printable(f"{table.table_type}: {table.key_type.name}")
    subject = Code(place(where.file, where.line) if where else "", name, remark=_shape(group))
    return Caption("•", amount(table.size, "bytes"), f"{amount(table.waste, 'bytes')} wasted", subject)


def _code(line: Line) -> Code:
    return code(Frame(line.function, line.file, line=line.line))


def _bytes(group: TableGroup) -> str:
    size, waste = group.size.value, group.waste.value
    return amount(size, "bytes") + f", {waste / size:.0%} wasted" * (waste > _WASTE_WORTH_SHOWING * size)


def _shape(group: TableGroup) -> str:
    parts = [plural(round(group.entries.value), "key")]
    if group.capacity.value:
        parts.append(f"{group.entries.value / group.capacity.value:.0%} full")
    return " · ".join(parts + ([f"{_mean(group.probes)} probes"] if group.probes else []))


def _mean(estimate: Estimate) -> str:
    margin, digits = estimate.high - estimate.value, int(estimate.value < 9.95)
    return f"{estimate.value:,.{digits}f}" + f" ±{margin:,.{digits}f}" * (round(margin, digits) > 0)


def as_json(tally: Tally) -> dict[str, Any]:
    if not tally.profile.tables:
        return {}
    whole, by_key_type, by_line, largest, bad = _survey(tally.profile)
    tables = {
        "total": _group_fields(whole),
        "bad_hashes": [_key_fields(key) | {"creator": _line(line)} | _group_fields(group) for key, group, line in bad],
        "key_types": [_key_fields(key_type) | _group_fields(group) for key_type, group in by_key_type],
        "lines": [msgspec.structs.asdict(line) | _group_fields(group) for line, group in by_line],
        "largest": [
            {"pid": table.pid, "table_type": table.table_type, "creator": _line(table.creator)}
            | _key_fields(table.key_type)
            | _group_fields(add_up([msgspec.structs.replace(table, chance=1)], 0))
            for table in largest
        ],
    }
    return {"tables": tables}


def _line(line: Line | None) -> dict[str, Any] | None:
    return msgspec.structs.asdict(line) if line else None


def _key_fields(key_type: KeyType) -> dict[str, Any]:
    return {"key_type": key_type.name, "hash": _line(key_type.hashed_by)}


def _group_fields(group: TableGroup) -> dict[str, Any]:
    fields = {name: part._asdict() if isinstance(part, Estimate) else part for name, part in group._asdict().items()}
    return fields | {"stuck_bits": None if group.stuck_bits is None else f"{group.stuck_bits:#018x}"}

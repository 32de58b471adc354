"""A digest as the blocks of a recording, and back."""

import numpy as np

from truthprof.formats.tprof.contents import Contents, without_dust
from truthprof.formats.tprof.schema import Block, DigestFacts, Facts, decode_text, encode_text
from truthprof.formats.tprof.writer import Writer
from truthprof.model.digest import Digest, Key, Measure, Sum
from truthprof.model.profile import CELLS, Provenance
from truthprof.model.stacks import NO_STACK
from truthprof.model.vocabulary import TIME_METRICS, WHOLE_METRICS, Cause, State

_ENTRIES_IN_A_BLOCK = 500_000
_KEY, _SUM = "<i4", "<f8"


def write_digest(digest: Digest, descriptor: int) -> None:
    strings: dict[str, int] = {}

    def number(text: str) -> int:
        return strings.setdefault(text, len(strings))

    provenance, stacks = digest.provenance, digest.stacks
    head = Block(
        until=round(digest.elapsed * 1e6),
        facts=Facts(encode_text(digest.title), digest.started, provenance.capture),
        digest=DigestFacts(
            digest.id,
            [(number(name), unit, gap) for name, unit, gap in digest.measures],
            list(map(number, digest.process_keys)),
            digest.dropped,
            provenance.cost,
            provenance.kernel_gap,
            provenance.thinning,
        ),
        notes=list(provenance.notes),
        pythons=[(0, version) for version in provenance.pythons],
        frames=[(number(f.function), number(f.file), number(f.source), *f[3:]) for f in digest.frames],
        stack_parent=(np.arange(len(stacks)) - stacks.parent).tolist(),
        stack_frame=stacks.frame.tolist(),
        threads=[(0, 0, 0)] * len(digest.threads),
        names=list(enumerate(map(number, digest.threads))),
        label_sets=[[(number(k), number(v)) for k, v in labels.items()] for labels in digest.label_sets[1:]],
    )
    head.strings = list(map(encode_text, strings))
    writer = Writer(descriptor)
    writer.append(head)
    for start in range(0, digest.keys.shape[1], _ENTRIES_IN_A_BLOCK):
        keys, sums = (table[:, start : start + _ENTRIES_IN_A_BLOCK] for table in (digest.keys, digest.sums))
        writer.append(Block(keys=keys.astype(_KEY).tobytes(), sums=sums.astype(_SUM).tobytes()))
    writer.append(Block(finished=True))


def digest_from(contents: Contents, facts: DigestFacts) -> Digest:
    """Raises ValueError or LookupError if the blocks do not fit together."""
    strings, stacks = contents.strings, contents.stacks()
    keys, sums = (
        np.hstack([np.frombuffer(part, kind).reshape(rows, -1) for part in parts] or [np.zeros((rows, 0), kind)])
        for parts, kind, rows in [(contents.keys, _KEY, len(Key)), (contents.sums, _SUM, len(Sum))]
    )
    measures = [Measure(strings[name], unit, gap) for name, unit, gap in facts.measures]
    limits = {
        Key.THREAD: range(len(contents.threads)),
        Key.STACK: range(NO_STACK, len(stacks)),
        Key.STATE: range(len(State)),
        Key.CAUSE: range(len(Cause)),
        Key.HOLDER: range(NO_STACK, len(stacks)),
        Key.LABELS: range(len(contents.label_sets)),
        Key.CELL: range(CELLS),
        Key.METRIC: range(len(measures)),
    }
    names = {measure.name for measure in measures}
    figures = [contents.facts.started, facts.dropped, *(gap or 0 for _, _, gap in measures)]
    if not (
        keys.shape[1] == sums.shape[1]
        and all(((keys[key] >= span.start) & (keys[key] < span.stop)).all() for key, span in limits.items())
        and ((sums >= 0) & (sums < 1e38)).all()
        and all(0 <= figure < 1e30 for figure in figures)
        and len(names) == len(measures)
        and ("wall" in names or names.isdisjoint(set(TIME_METRICS) - WHOLE_METRICS))  # Those are parts of it.
    ):
        raise ValueError
    pythons, notes = tuple(sorted(contents.pythons)), tuple(contents.notes)
    return Digest(
        facts.id,
        decode_text(contents.facts.title),
        contents.facts.started,
        contents.until / 1e6,
        contents.frames,
        stacks,
        [thread.name for thread in contents.threads],
        contents.label_sets,
        measures,
        keys.astype(np.int64),
        without_dust(sums),
        Provenance(
            contents.facts.capture, pythons, facts.kernel_gap, facts.cost, contents.finished, notes, facts.thinning
        ),
        [strings[key] for key in facts.process_keys],
        facts.dropped,
    )

"""Shows a few pauses of a live process."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from rich.console import Console
from rich.text import Text

from truthprof.model.activity import NAMES, Activity, activity_of
from truthprof.model.text import printable
from truthprof.model.vocabulary import Cause
from truthprof.record.snapshot import LiveFrame, ThreadSnapshot
from truthprof.views.wording import place, plural

_MOST_STACKS = 3


def show_pauses(console: Console, pauses: list[list[ThreadSnapshot]]) -> None:
    by_thread = defaultdict(list)
    for pause in pauses:
        for snapshot in pause:
            by_thread[snapshot.tid].append(snapshot)
    names = {tid: f"{printable(snapshots[-1].name)} ({tid})" for tid, snapshots in by_thread.items()}
    for snapshots in by_thread.values():
        last = snapshots[-1]
        states = Counter(activity_of(snapshot.state, snapshot.cause) for snapshot in snapshots)
        doing = ", ".join(
            f"{NAMES[state]} in {count} of {len(snapshots)}" if len(pauses) > 1 else NAMES[state]
            for state, count in states.most_common()
        )
        if last.holder and len(pauses) == 1:
            doing += f" held by {names[last.holder]}"
        elif last.call and not last.call.startswith("futex") and len(pauses) == 1:
            doing += f" in {printable(last.call)}"
        console.print(Text.assemble((printable(last.name), "bold"), f"  (thread {last.tid}, {doing})"), soft_wrap=True)
        stacks = Counter(_lines(snapshot) for snapshot in snapshots)
        examples = {_lines(snapshot): snapshot for snapshot in snapshots}
        for stack, count in stacks.most_common(_MOST_STACKS):
            if len(pauses) > 1:
                console.out(f"  in {plural(count, 'pause')}:")
            console.out("\n".join(line for frame in reversed(examples[stack].frames) for line in _frame_lines(frame)))
        # A thread that never moved has its whole stack in every pause, which says nothing more.
        if len(pauses) > 1 and (len(stacks) > 1 or Activity.RUNNING in states or len(by_thread) == 1):
            _show_recurring(console, snapshots)
        console.out("")
    for cycle in _deadlocks(pauses[-1]):
        steps = ", which waits for a lock held by ".join(names[tid] for tid in [*cycle[1:], cycle[0]])
        console.print(Text(f"Deadlock: {names[cycle[0]]} waits for a lock held by {steps}.", "red"), soft_wrap=True)


def _deadlocks(pause: list[ThreadSnapshot]) -> Iterator[list[int]]:
    waits_for = {
        snapshot.tid: snapshot.holder for snapshot in pause if snapshot.cause is Cause.LOCK and snapshot.holder
    }
    while waits_for:
        path = [next(iter(waits_for))]
        while path[-1] in waits_for:
            path.append(waits_for.pop(path[-1]))
        if (start := path.index(path[-1])) < len(path) - 1:
            yield path[start:-1]


def _lines(snapshot: ThreadSnapshot) -> tuple[tuple[str, str, int], ...]:
    return tuple((frame.function, frame.file, frame.line) for frame in snapshot.frames)


def _name(frame: LiveFrame) -> str:
    return printable(f"{frame.function} ({frame.file}:{frame.line})" if frame.file else frame.function)


def _frame_lines(frame: LiveFrame) -> list[str]:
    lines = [f"    {_name(frame)}", *([f"        {printable(frame.source.strip())}"] if frame.source else [])]
    return lines + [printable(f"          {name} = {value}") for name, value in frame.variables.items()]


def _show_recurring(console: Console, snapshots: list[ThreadSnapshot]) -> None:
    from truthprof.model.statistics import succession  # It loads numpy, which one pause does without.

    seen = Counter(line for snapshot in snapshots for line in dict.fromkeys(reversed(_lines(snapshot))))
    sources = {(f.function, f.file, f.line): f.source for snapshot in snapshots for f in snapshot.frames}
    recurring = [(line, count) for line, count in seen.most_common() if count > 1]
    console.out("  removing a line would save (95% interval):" if recurring else "  no line recurred; raise -n")
    for (function, file, line), count in recurring:
        value, low, high = succession(count, len(snapshots))
        amount = f"{value:4.0%} ({low:.0%} to {high:.0%})"
        where = f"{printable(function)}  {place(file, line)}  {printable(sources[function, file, line].strip())}"
        console.out(f"    {amount:19} {count:4}/{len(snapshots)}  {where}".rstrip())

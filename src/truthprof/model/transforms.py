"""Pure functions from one profile to another."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from truthprof.errors import TruthprofError
from truthprof.model.activity import NAMES, Activity
from truthprof.model.arrays import Flags, Ids, divide, first_of_each
from truthprof.model.profile import Frame, LabelSet, Profile, Samples, Thread
from truthprof.model.stacks import DROPPED, NO_STACK
from truthprof.model.vocabulary import ALLOC, GC_BLAME, THREAD_STATE, Unit

_ALL_HIDDEN = Frame("[hidden]")


def focus(profile: Profile, pattern: re.Pattern[str]) -> Profile:
    """Keep the stacks that have a matching frame."""
    return through(profile, _matcher(pattern))


def through(profile: Profile, chosen: Callable[[Frame], bool]) -> Profile:
    """Keep the stacks that have a chosen frame."""
    return leave_out(profile, ~_passes_through(profile, chosen))


def ignore(profile: Profile, pattern: re.Pattern[str]) -> Profile:
    """Leave out the stacks that have a matching frame."""
    return leave_out(profile, _passes_through(profile, _matcher(pattern)))


def leave_out(profile: Profile, rows: Flags) -> Profile:
    return profile.with_stack_ids(np.where(rows, NO_STACK, profile.samples.stack))


def hide(profile: Profile, pattern: re.Pattern[str]) -> Profile:
    """Take matching frames out of every stack. Their time passes to their callers."""
    matching = _marked(profile, _matcher(pattern))
    hidden = _with_frames(profile, np.where(matching, DROPPED, np.arange(len(profile.frames))))
    emptied = (hidden.samples.stack == NO_STACK) & (profile.samples.stack != NO_STACK)
    return replace(
        hidden.with_stack_ids(np.where(emptied, len(hidden.stacks), hidden.samples.stack)),
        frames=(*profile.frames, _ALL_HIDDEN),
        stacks=hidden.stacks.with_roots([len(profile.frames)]),
    )


def merge_columns(profile: Profile) -> Profile:
    """Make one stack of those that differ only in where on their lines they are."""
    return _with_frames(profile, first_of_each(frame.line_key for frame in profile.frames))


def select_threads(profile: Profile, pattern: re.Pattern[str]) -> Profile:
    """Keep the threads whose thread or process id is the pattern or, if there are none, whose name matches it."""
    chosen = [pattern.pattern in (str(thread.tid), str(thread.pid)) for thread in profile.threads]
    if not any(chosen):
        chosen = [thread.name == pattern.pattern or bool(pattern.search(thread.name)) for thread in profile.threads]
    return _with_threads(profile, chosen)


def only_thread(profile: Profile, thread: Thread) -> Profile:
    """It is known by its ids, if it has any, since its name may change."""
    return _with_threads(profile, [t[:2] == thread[:2] if thread.tid else t == thread for t in profile.threads])


def _with_threads(profile: Profile, chosen: list[bool]) -> Profile:
    return replace(profile, samples=profile.samples.select(np.array(chosen, bool)[profile.samples.thread]))


def clip_time(profile: Profile, since: float, until: float) -> Profile:
    """Keep what lies between two times, in seconds from the start. Rows across an edge keep their share."""
    if not profile.known.timeline:
        raise TruthprofError(f"this {profile.provenance.capture} file does not say when things happened")
    samples = _with_heap_between(profile, since, until) if ALLOC in profile.units else profile.samples
    ends = samples.start + samples.duration
    samples = samples.select((samples.start < until) & ((ends > since) | (samples.start == since)))
    start = np.maximum(samples.start, since)
    duration = np.minimum(samples.start + samples.duration, until) - start
    kept = divide(duration, samples.duration, 1)
    clipped = replace(
        samples,
        start=start,
        duration=duration,
        observations=np.maximum(samples.observations * kept, np.minimum(samples.observations, 1)),
        weights={
            metric: values * kept if profile.has(metric) else values for metric, values in samples.weights.items()
        },
    )
    jobs = profile.jobs
    jobs = jobs._replace(kept=jobs.kept & (jobs.start < until) & (jobs.start + jobs.duration > since))
    heap = profile.heap._replace(cut_short=profile.heap.cut_short or until < profile.origin + profile.elapsed)
    since, until = max(since, profile.origin), min(until, profile.origin + profile.elapsed)
    return replace(profile, samples=clipped, jobs=jobs, heap=heap, origin=since, elapsed=max(until - since, 0))


def _with_heap_between(profile: Profile, since: float, until: float) -> Samples:
    """An earlier allocation that is still held moves to the start of that time, and counts as held alone."""
    samples, end = profile.samples, profile.origin + profile.elapsed
    moment = min(until, end) if until < end or profile.heap.cut_short else np.inf
    by_block = profile.heap.weights(max(since, profile.origin), moment)
    held = {name: np.append(weights, 0)[samples.block] for name, weights in by_block.items()}
    earlier = (samples.start < since) & (sum(held.values()) > 0)
    weights = {**samples.weights, **{name: samples.weights[name] * ~earlier for name in (ALLOC, GC_BLAME)}, **held}
    return replace(samples, start=np.where(earlier, since, samples.start), weights=weights)


def restart_clock(profile: Profile) -> Profile:
    """Count time from the start of the selected part."""
    samples = replace(profile.samples, start=profile.samples.start - profile.origin)
    jobs = profile.jobs._replace(start=profile.jobs.start - profile.origin)
    resident = profile.resident._replace(time=profile.resident.time - profile.origin)
    heap = profile.heap._replace(start=profile.heap.start - profile.origin, end=profile.heap.end - profile.origin)
    return replace(profile, samples=samples, jobs=jobs, resident=resident, heap=heap, origin=0.0)


def select_labels(profile: Profile, wanted: LabelSet) -> Profile:
    """Keep the samples and the jobs that have all of these labels."""
    profile = label_states(profile) if THREAD_STATE in wanted else profile
    for key in wanted.keys() - (keys := {key for labels in profile.label_sets for key in labels}):
        raise TruthprofError(f"no sample has the label {key}; the labels here are: {', '.join(sorted(keys)) or 'none'}")
    chosen = np.array([wanted.items() <= labels.items() for labels in profile.label_sets])
    rows, jobs = chosen[profile.samples.labels], profile.jobs
    kept = np.append(chosen[jobs.labels], False)
    kept[profile.samples.job[rows]] = True  # A label that was set inside it.
    return replace(leave_out(profile, ~rows), jobs=jobs._replace(kept=jobs.kept & kept[:-1]))


def label_states(profile: Profile) -> Profile:
    """Give each sample its state as a label, for whatever can filter by labels alone."""
    if not profile.known.quality or any(THREAD_STATE in labels for labels in profile.label_sets):
        return profile
    sets = profile.label_sets
    key = profile.samples.labels * len(Activity) + profile.samples.activities()
    used = np.bincount(key) > 0
    pairs = (divmod(number, len(Activity)) for number in np.flatnonzero(used).tolist())
    added = [{**sets[old], THREAD_STATE: NAMES[Activity(activity)]} for old, activity in pairs]
    samples = replace(profile.samples, labels=(len(sets) + np.cumsum(used) - 1)[key])
    return replace(profile, samples=samples, label_sets=(*sets, *added))


def rename_files(profile: Profile, names: Mapping[str, str]) -> Profile:
    frames = tuple(frame._replace(file=names.get(frame.file, frame.file)) for frame in profile.frames)
    return replace(profile, frames=frames, sources={names.get(f, f): source for f, source in profile.sources.items()})


def with_unit(profile: Profile, size: float, unit: Unit) -> Profile:
    """Say what one count stands for, where the file does not."""
    metric = profile.default_metric
    if profile.units[metric] != "count":
        raise TruthprofError(f"this {profile.provenance.capture} file gives its own unit, {profile.units[metric]}")
    name = "time" if unit == "seconds" else "memory"
    samples = replace(profile.samples, weights={name: profile.samples.weights[metric] * size})
    return replace(profile, samples=samples, units={name: unit})


def _matcher(pattern: re.Pattern[str]) -> Callable[[Frame], bool]:
    def matches(frame: Frame) -> bool:
        return any(map(pattern.search, (frame.function, frame.file, f"{frame.file}:{frame.line}")))

    return matches


def _marked(profile: Profile, chosen: Callable[[Frame], bool]) -> Flags:
    return np.array(list(map(chosen, profile.frames)), bool)


def _passes_through(profile: Profile, chosen: Callable[[Frame], bool]) -> Flags:
    return profile.stacks.containing(_marked(profile, chosen))[profile.samples.stack]


def _with_frames(profile: Profile, new_frame: Ids) -> Profile:
    return profile.on_tree(*profile.stacks.rebuilt(new_frame))

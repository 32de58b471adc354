"""The page of a profile, and that of a comparison."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from truthprof.model.activity import NAMES, Activity
from truthprof.model.arrays import Ids, first_of_each, sum_by
from truthprof.model.comparison import Comparison
from truthprof.model.origin import origin_of_frame
from truthprof.model.profile import CELLS, Frame, Known, Profile, Samples, Thread
from truthprof.model.stacks import look_up
from truthprof.model.statistics import student
from truthprof.model.tally import Tally
from truthprof.model.text import printable
from truthprof.model.transforms import label_states
from truthprof.model.vocabulary import Grouping
from truthprof.views.captions import captions, folding, job_sections
from truthprof.views.diff import change_captions, conclusions, summarise_diff
from truthprof.views.findings import FINDINGS_SHOWN, Finder
from truthprof.views.html.cells import cell_columns, gather_cells
from truthprof.views.html.lanes import BUCKETS, arrange_lanes, occupancy, resident_by_bucket
from truthprof.views.html.listing import listings
from truthprof.views.html.page import render
from truthprof.views.jobs import JOBS_SHOWN
from truthprof.views.summary import summarise
from truthprof.views.topics import topic_sections
from truthprof.views.wording import MEANINGS, place

_MOST_LABELS = 2000


def render_report(profile: Profile, metric: str, fold_idle: bool = True) -> str:
    first = Tally(label_states(profile), metric, fold_idle)
    tallies = [first, *(first.of(name) for name in profile.telling_metrics() if name != metric)]
    finder = Finder(first.profile)
    page = _Data(tallies, finder, with_source=True)
    screens = [
        (summarise(tally), captions(finder.findings(tally, FINDINGS_SHOWN), tally.total), folding(tally))
        for tally in tallies
    ]
    return render(
        "report.html",
        page.fields() | {"showIdle": not fold_idle},
        title=printable(profile.title),
        screens=screens,
        topics=topic_sections(first),
        jobs=[(key, *job_sections(profile, key, JOBS_SHOWN)) for key in ("route", "test")],
        function_of=page.function_of,
    )


def render_diff(comparison: Comparison, title: str) -> str:
    """The two sides are two metrics of one profile, so that they get every view of a report."""
    profile = _side_by_side(comparison)
    first = Tally(profile, "after")
    page = _Data([first, first.of("before")], Finder(profile), with_source=False)
    changes = list(zip(change_captions(comparison), comparison.changes, strict=True))
    marks = [
        [
            page.function_of(change.frame),
            change.frame.line if comparison.grain == "line" else None,
            caption.rose,
            f"{caption.difference} ({caption.ratio})",
        ]
        for caption, change in changes
    ]
    return render(
        "diff.html",
        page.fields() | {"changes": marks},
        title=printable(title),
        summary=summarise_diff(comparison, title),
        changes=changes,
        conclusions=conclusions(comparison),
        function_of=page.function_of,
    )


def _side_by_side(comparison: Comparison) -> Profile:
    profiles, parts = [*comparison.before, *comparison.after], []
    for number, (profile, metric) in enumerate(zip(profiles, comparison.metrics, strict=True)):
        is_before, weights = number < len(comparison.before), profile.samples.weights[metric]
        sides = {
            "after": weights * (not is_before) / len(comparison.after),
            "before": weights * is_before / len(comparison.before),
        }
        none = np.zeros(len(weights), np.int64)
        parts.append(replace(profile.samples, thread=none, labels=none, weights=sides))
    last = profiles[-1]
    quality, sample_count = all(p.known.quality for p in profiles), all(p.known.sample_count for p in profiles)
    known = Known(quality, sample_count, pooled=comparison.pooled)
    units = dict.fromkeys(["after", "before"], comparison.unit)
    return Profile(
        last.title,
        np.nan,
        last.frames,
        last.stacks,
        (Thread(0, 0, ""),),
        Samples.joined(*parts),
        units,
        last.provenance,
        known,
    )


class _Data:
    """What the scripts need. Frames, lines and functions are numbered afresh, with only those in use."""

    def __init__(self, tallies: Sequence[Tally], finder: Finder, with_source: bool) -> None:
        self._tallies, self._finder, self._with_source = tallies, finder, with_source
        self._profile = profile = tallies[0].whole
        self._cells, self._nodes = gather_cells(tallies)
        used, self._frame_of_node = np.unique(profile.stacks.frame[self._nodes], return_inverse=True)
        self._used = used
        self._frames = [profile.frames[number] for number in used.tolist()]
        self._functions: dict[tuple[str, str, int], int] = {}
        self._function = [
            self._functions.setdefault(frame.function_key, len(self._functions)) for frame in self._frames
        ]

    def function_of(self, frame: Frame | None) -> int | None:
        return self._functions.get(frame.function_key) if frame else None

    def fields(self) -> dict[str, Any]:
        profile, frames, nodes = self._profile, self._frames, self._nodes
        node_of = np.full(len(profile.stacks), -1)
        node_of[nodes] = np.arange(len(nodes))
        pools, lane_of_thread = arrange_lanes(profile, self._tallies[0].idle_threads)
        files = {file: number for number, file in enumerate(dict.fromkeys(key[1] for key in self._functions))}
        sources = listings(self._heaviest_first(), profile.sources) if self._with_source else {}
        examples = np.unique(self._function, return_index=True)[1].tolist()

        def column(name: str) -> Any:
            return np.array([getattr(frame, name) for frame in frames], np.int64).astype(np.int32)

        return {
            "known": profile.known._asdict(),
            # By the number of pairs of cells in use, less one.
            "student": [student(0.975, max(used + 1, 2)) for used in range(CELLS // 2 * profile.known.pooled)],
            "files": [
                {"path": printable(file), "place": place(file, 0), "listing": sources.get(file)} for file in files
            ],
            "functions": [
                [printable(frame.function), files[frame.file], frame.first_line, origin_of_frame(frame)]
                for frame in map(frames.__getitem__, examples)
            ],
            "meanings": MEANINGS,
            "frames": {
                "function": np.array(self._function, np.int32),
                "lineKey": first_of_each((frame.function_key, frame.line) for frame in frames).astype(np.int32),
                **{name: column(name) for name in ("line", "end_line", "column", "end_column")},
            },
            "nodes": {
                "up": (np.arange(len(nodes)) - look_up(node_of, profile.stacks.parent[nodes])).astype(np.int32),
                "frame": self._frame_of_node.astype(np.int32),
                "toCharged": (np.arange(len(nodes)) - node_of[self._finder.charged()[nodes]]).astype(np.int32),
            },
            "metrics": [
                {
                    "name": printable(tally.metric),
                    "unit": tally.unit,
                    "gap": profile.gaps.get(tally.metric),
                    "cells": cell_columns(cells, tally, nodes, lane_of_thread),
                }
                for tally, cells in zip(self._tallies, self._cells, strict=True)
            ],
            "pools": pools,
            "labels": self._labels(),
            "timeline": self._timeline(lane_of_thread) if profile.known.timeline else None,
        }

    def _heaviest_first(self) -> list[Frame]:
        profile = self._profile
        own = sum_by(
            profile.stacks.frame[self._finder.charged()],
            profile.by_stack(self._tallies[0].weights),
            len(profile.frames),
        )
        return [self._frames[number] for number in np.argsort(-own[self._used], kind="stable").tolist()]

    def _labels(self) -> list[tuple[str, list[int]]]:
        """The heaviest labels, each with the sets that it is in."""
        tally = self._tallies[0]
        if len(self._profile.label_sets) == 1:
            return []
        groupings: list[Grouping] = (
            ["label", "syscall", "state"] if self._profile.known.quality else ["label", "syscall"]
        )
        rows = (row for grouping in groupings for row in tally.rows(grouping, _MOST_LABELS))
        sets: dict[tuple[str, str], list[int]] = {row.label: [] for row in rows if row.label}
        for number, labels in enumerate(self._profile.label_sets):
            for label in labels.items() & sets.keys():
                sets[label].append(number)
        return sorted((printable("=".join(label)), numbers) for label, numbers in sets.items())

    def _timeline(self, lane_of_thread: Ids) -> dict[str, Any]:
        profile = self._profile
        names = [NAMES[state] if profile.known.quality else "sampled" for state in Activity]
        facts = {
            "origin": profile.origin,
            "elapsed": profile.elapsed,
            "buckets": BUCKETS,
            "resident": resident_by_bucket(profile),
        }
        states = [[state.name.lower(), name] for state, name in zip(Activity, names, strict=True)]
        return facts | {"states": states, "occupancy": occupancy(profile, lane_of_thread)}

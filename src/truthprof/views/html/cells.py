"""The samples and the call tree, cut down to what a page can hold."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from truthprof.model.arrays import Flags, Floats, Ids, constant, sum_by
from truthprof.model.profile import CELLS
from truthprof.model.stacks import NO_STACK, Stacks, look_up
from truthprof.model.tally import Tally
from truthprof.model.thinning import thin

_MOST_CELLS, _MOST_NODES = 240_000, 700_000
_FEWEST_CELLS, _CELLS_OF_OTHERS = 20_000, 1000
# Bits of a cell's flags; assets/selection.js knows them too.
_IDLE, _IN_IDLE_THREAD, _THINNED = 1, 2, 4


class Cells(NamedTuple):
    """One metric's rows. Where there are too many, a cell stands for several of the same stack."""

    row: Ids
    stack: Ids
    flags: NDArray[np.uint8]
    #: The sums of the `moments`, then of the observations and then, if pooled, of the swings in each of `CELLS`.
    sums: list[Floats]


def gather_cells(tallies: Sequence[Tally]) -> tuple[list[Cells], Ids]:
    """Also gives the stacks that the cells lie in or under, in depth-first order."""
    tables = [_cells_of(tally, max(_MOST_CELLS // len(tallies), _FEWEST_CELLS)) for tally in tallies]
    stacks, budget = tallies[0].profile.stacks, _MOST_NODES // 4
    thinned = tables
    while (used := _used(stacks, thinned)).sum() > _MOST_NODES and budget > 1:
        budget = int(budget * min(_MOST_NODES / used.sum(), 0.7))
        thinned = [_with_fewer_stacks(table, stacks, max(budget // len(tables), 1)) for table in tables]
    order = np.argsort(stacks.depth_first_places())
    return thinned, order[used[order]]


def cell_columns(cells: Cells, tally: Tally, nodes: Ids, lane_of_thread: Ids) -> dict[str, Any]:
    samples = tally.profile.samples
    node = np.zeros(len(tally.profile.stacks), np.int64)
    node[nodes] = np.arange(len(nodes))
    weight, squares, by_punctual, late_squares, doubt, observations, *swings = cells.sums
    return {
        "node": look_up(node, cells.stack).astype(np.int32),
        "start": samples.start[cells.row].astype(np.float32),
        "duration": _rounded(samples.duration[cells.row]),
        "lane": lane_of_thread[samples.thread[cells.row]].astype(np.uint16),
        "labels": samples.labels[cells.row].astype(np.int32),
        "flags": cells.flags,
        "sums": [
            weight.astype(np.float32),
            *map(_rounded, (squares, by_punctual - weight, late_squares, doubt, observations)),
        ],
        "swings": [swing.astype(np.float32) for swing in swings],
    }


def _cells_of(tally: Tally, budget: int) -> Cells:
    """Rows that only might have counted towards the metric bear on its intervals alone, so a few cells will do."""
    counted, observed = tally.whole.samples.weights[tally.metric] > 0, tally.whole.population(tally.metric)
    cells = _thinned(tally, np.flatnonzero(counted), tally.whole.samples.stack[counted], observed, budget)
    rows = np.flatnonzero(~counted & (observed > 0))
    others = _thinned(tally, rows, np.full(len(rows), NO_STACK), observed, _CELLS_OF_OTHERS)
    sums = list(map(np.append, cells.sums, others.sums))
    return Cells(
        np.append(cells.row, others.row),
        np.append(cells.stack, others.stack),
        np.append(cells.flags, others.flags),
        sums,
    )


def _thinned(tally: Tally, rows: Ids, stack: Ids, weights: Floats, budget: int) -> Cells:
    profile, samples = tally.whole, tally.whole.samples
    flags = tally.idle[rows] * np.uint8(_IDLE) + (tally.idle_threads * np.uint8(_IN_IDLE_THREAD))[samples.thread[rows]]
    nothing = constant(0.0, len(samples))
    columns = [*(tally.moments or [weights, nothing, weights, nothing, nothing]), samples.observations]
    columns = [column[rows] for column in columns]
    if profile.known.pooled:
        swings, cells = (samples.weights[tally.metric] * samples.swing)[rows], samples.cell[rows]
        columns += [swings * (cells == cell) for cell in range(CELLS)]
    if len(rows) <= budget:
        return Cells(rows, stack, flags, columns)
    position = (
        (samples.start[rows] - profile.origin) / profile.elapsed if profile.known.timeline else rows / len(samples)
    )
    slot, chosen = thin((stack + 1) * _THINNED + flags, weights[rows], position, budget // 2)
    flags = flags[chosen] + np.uint8(_THINNED) * ((np.bincount(slot) > 1) & (stack[chosen] != NO_STACK))
    return Cells(rows[chosen], stack[chosen], flags, [sum_by(slot, column, 0) for column in columns])


def _with_fewer_stacks(cells: Cells, stacks: Stacks, budget: int) -> Cells:
    """A light stack may hand its weight to a neighbour that ends on the same frame, if there is room for one each."""
    weight = sum_by(cells.stack + 1, cells.sums[0], len(stacks) + 1)[1:]
    light = np.flatnonzero((weight > 0) & (weight < weight.sum() / budget))
    if not len(light):
        return cells
    leaves, leaf = np.unique(stacks.frame[light], return_inverse=True)
    position = stacks.depth_first_places()[light] / len(stacks)
    slot, chosen = thin(leaf * (len(leaves) <= budget), weight[light], position, budget)
    heir, doubt = np.arange(len(stacks)), np.zeros(len(stacks) + 1)
    heir[light] = light[chosen][slot]
    doubt[light] = (sum_by(slot, weight[light], 0) * (np.bincount(slot) > 1))[slot]
    # A slot counts as one sample of all its weight.
    sums = [cells.sums[0], cells.sums[1] + cells.sums[0] * doubt[cells.stack], *cells.sums[2:]]
    return cells._replace(stack=look_up(heir, cells.stack), sums=sums)


def _used(stacks: Stacks, tables: Sequence[Cells]) -> Flags:
    marks = np.zeros(len(stacks))
    for table in tables:
        marks[table.stack[table.stack != NO_STACK]] = 1
    return stacks.subtree_sums(marks) > 0


def _rounded(values: Floats) -> NDArray[np.float32]:
    """To eight significant bits, which is plenty for what only widens an interval."""
    rounded = (values.astype(np.float32).view(np.uint32) + np.uint32(0x8000)) & np.uint32(0xFFFF0000)
    return rounded.view(np.float32)

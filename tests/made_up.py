"""Windows with made-up contents, for the stores."""

import numpy as np

from truthprof.fleet.identity import PROCESS_KEYS
from truthprof.fleet.pool import Pool
from truthprof.model.digest import Key, Measure
from truthprof.model.profile import CELLS, Frame, Provenance
from truthprof.model.stacks import NO_STACK
from truthprof.model.vocabulary import FLEET, Cause, State

MEASURES = [
    Measure("wall", "seconds", None),
    Measure("cpu", "seconds", None),
    Measure("blame", "seconds", None),
    Measure("live", "bytes", 131072.0),
]


def path_of(stack, depth=6):
    """Stacks share their outer frames, as a program's do."""
    return [
        Frame(f"f{level}_{number}", f"/app/m{number % 50}.py", "", 10 * level, 10 * level + number % 7)
        for level in range(depth)
        for number in [stack // 2 ** min(depth - 1 - level, 60) % 5000]
    ]


def made_up_window(seed, started, label_sets, samples=60, stacks=200, depth=6, elapsed=60.0):
    """A few stacks have most of the samples."""
    random, pool = np.random.default_rng(seed), Pool()
    drawn, which = np.unique((stacks ** random.random(samples)).astype(int), return_inverse=True)
    nodes = []
    for stack in drawn.tolist():
        node = NO_STACK
        for frame in path_of(stack, depth):
            node = pool.tree.child(node, pool.frames[frame])
        nodes.append(node)
    keys, waits = np.zeros((len(Key), samples), np.int64), drawn[which] % 3 == 0
    owner = random.integers(len(label_sets), size=samples)
    keys[Key.THREAD], keys[Key.STACK] = pool.threads["MainThread"], np.array(nodes)[which]
    keys[Key.STATE], keys[Key.CAUSE] = waits * State.WAITING, waits * Cause.LOCK
    keys[Key.HOLDER] = np.where(waits, nodes[0], NO_STACK)
    keys[Key.LABELS] = np.array(list(map(pool.labels, label_sets)))[owner]
    keys[Key.CELL] = random.integers(CELLS, size=len(label_sets))[owner] ^ random.integers(2, size=samples)
    for measure in MEASURES:
        keys[Key.METRIC] = pool.metric(measure)
        rows = {"cpu": ~waits, "live": drawn[which] % 10 == 1}.get(measure.name, np.ones(samples, bool))
        weight = np.full(rows.sum(), (1e9 if measure.unit == "bytes" else len(label_sets)) * elapsed / samples)
        pool.add_entries(keys[:, rows], np.array([weight, weight**2, weight * 0 + 1, weight * 0, weight * 0.9]))
    facts = {"started": started, "provenance": Provenance(FLEET, ("3.13.1",)), "process_keys": PROCESS_KEYS}
    return pool.digest(elapsed, id=int(random.integers(1 << 62)), title=FLEET, **facts)

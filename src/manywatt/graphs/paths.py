"""Orders and longest paths, on edges that are grouped by target."""

import numpy as np

from manywatt.arrays import Floats, Ints
from manywatt.compiled import kernel

_UNVISITED, _ON_STACK, _SORTED = 0, 1, 2


def compute_group_offsets(groups: Ints, count: int) -> Ints:
    """Return the `count + 1` boundary offsets of the groups in the sorted `groups` array."""
    starts = np.zeros(count + 1, np.int32)
    np.cumsum(np.bincount(groups, minlength=count), out=starts[1:])
    return starts


def enumerate_ranges(counts: Ints) -> tuple[Ints, Ints]:
    """Each pair `(i, k)` with `k < counts[i]`, in order, as two arrays."""
    index = np.repeat(np.arange(len(counts)), counts)
    return index, np.arange(len(index)) - (np.cumsum(counts) - counts)[index]


def sort_topologically(count: int, sources: Ints, targets: Ints) -> tuple[Ints, bool]:
    """Every task after its predecessors, and True; or the tasks of one cycle, and False."""
    by_target = sources[np.argsort(targets, kind="stable")].astype(np.int32)
    tasks, acyclic = _search_predecessors(compute_group_offsets(targets, count), by_target)
    return (tasks, True) if acyclic else (np.roll(tasks[::-1], 1), False)


@kernel
def _search_predecessors(pred_start: Ints, edge_source: Ints) -> tuple[Ints, bool]:
    """Topologically sort by depth-first search. An already sorted order is preserved."""
    count = len(pred_start) - 1
    order = np.empty(count, np.int32)
    path = np.empty(count, np.int32)
    state = np.zeros(count, np.int32)
    next_edge = pred_start.copy()
    sorted_count = 0
    for root in range(count):
        depth = 0 if state[root] == _UNVISITED else -1
        path[0] = root
        while depth >= 0:
            task = path[depth]
            if next_edge[task] == pred_start[task + 1]:
                state[task] = _SORTED
                order[sorted_count] = task
                sorted_count += 1
                depth -= 1
                continue
            state[task] = _ON_STACK
            source = edge_source[next_edge[task]]
            next_edge[task] += 1
            if state[source] == _ON_STACK:
                first = depth
                while path[first] != source:
                    first -= 1
                return path[first : depth + 1], False
            if state[source] == _UNVISITED:
                depth += 1
                path[depth] = source
    return order, True


def compute_earliest_starts(
    duration: Floats, edge_source: Ints, edge_target: Ints, delay: Floats | None = None
) -> Floats:
    """Return each task's earliest start on unlimited cores. `delay` is per edge, default 0."""
    delay = np.zeros(len(edge_source)) if delay is None else delay
    return _propagate_starts(duration, edge_source, edge_target, delay)


def compute_longest_tails(
    duration: Floats, edge_source: Ints, edge_target: Ints, delay: Floats | None = None
) -> Floats:
    """The longest path that follows each task, without the task itself."""
    delay = np.zeros(len(edge_source)) if delay is None else delay
    return _propagate_tails(duration, edge_source, edge_target, delay)


@kernel
def _propagate_starts(
    duration: Floats, edge_source: Ints, edge_target: Ints, delay: Floats
) -> Floats:
    start = np.zeros(len(duration))
    for edge in range(len(delay)):
        source, target = edge_source[edge], edge_target[edge]
        start[target] = max(start[target], start[source] + duration[source] + delay[edge])
    return start


@kernel
def _propagate_tails(
    duration: Floats, edge_source: Ints, edge_target: Ints, delay: Floats
) -> Floats:
    tail = np.zeros(len(duration))
    for edge in range(len(delay) - 1, -1, -1):
        source, target = edge_source[edge], edge_target[edge]
        tail[source] = max(tail[source], delay[edge] + duration[target] + tail[target])
    return tail

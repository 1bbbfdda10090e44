"""List scheduling, forwards or backwards in time."""

from typing import NamedTuple

import numpy as np

from manywatt.arrays import Floats, Ints
from manywatt.compiled import inline
from manywatt.graphs.paths import compute_group_offsets
from manywatt.mapping.heaps import Heaps, create_heaps, peek_min_key, pop_item, push_item

_CORES, _WAITING, _READY = 0, 1, 2


class DirectedGraph(NamedTuple):
    """The graph or its reverse. Task `t` precedes `successors[start[t]:start[t + 1]]`."""

    work: Floats
    start: Ints
    successors: Ints
    in_degree: Ints


class SchedulerWorkspace(NamedTuple):
    """Buffers of the list scheduler. `start` and `core` hold its latest schedule."""

    heaps: Heaps
    core_count: int
    pending: Ints
    start: Floats
    core: Ints


def build_directed_graph(work: Floats, source: Ints, target: Ints) -> DirectedGraph:
    grouped = target[np.argsort(source, kind="stable")]
    in_degree = np.bincount(target, minlength=len(work))
    return DirectedGraph(work, compute_group_offsets(source, len(work)), grouped, in_degree)


def create_workspace(task_count: int, core_count: int) -> SchedulerWorkspace:
    heaps = create_heaps([core_count + 1, task_count + 1, task_count + 1])
    pending, core = np.zeros((2, task_count), np.int32)
    return SchedulerWorkspace(heaps, core_count, pending, np.zeros(task_count), core)


@inline
def run_list_scheduler(
    graph: DirectedGraph, workspace: SchedulerWorkspace, rank: Floats, max_wait: float
) -> float:
    """The next free core takes the lowest-ranked task that can start within `max_wait`.

    No core idles while a task is ready if `max_wait` is 0. If it is inf and the ranks are a
    schedule's starts, no task starts later than in that schedule. Returns the length.
    """
    heaps, pending, start = workspace.heaps, workspace.pending, workspace.start
    heaps.size[_CORES] = 0
    for core in range(workspace.core_count):
        push_item(heaps, _CORES, 0.0, core)
    for task in range(len(rank)):
        pending[task], start[task] = graph.in_degree[task], 0.0
        if pending[task] == 0:
            push_item(heaps, _READY, rank[task], task)
    length = 0.0
    for _ in range(len(rank)):
        core_free_time = peek_min_key(heaps, _CORES)
        now = (
            core_free_time
            if heaps.size[_READY]
            else max(core_free_time, peek_min_key(heaps, _WAITING))
        )
        while heaps.size[_WAITING] and peek_min_key(heaps, _WAITING) <= now + max_wait:
            task = pop_item(heaps, _WAITING)
            push_item(heaps, _READY, rank[task], task)
        task, core = pop_item(heaps, _READY), pop_item(heaps, _CORES)
        start[task], workspace.core[task] = max(start[task], core_free_time), core
        finish = start[task] + graph.work[task]
        length = max(length, finish)
        push_item(heaps, _CORES, finish, core)
        for edge in range(graph.start[task], graph.start[task + 1]):
            successor = graph.successors[edge]
            start[successor] = max(start[successor], finish)
            pending[successor] -= 1
            if pending[successor] == 0:
                push_item(heaps, _WAITING, start[successor], successor)
    return length

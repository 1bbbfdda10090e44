"""The minimum period of a graph with delay edges, which is its maximum cycle ratio.

The ratio of a cycle is its work over its delays. Starting from 0, each step of Newton's method
raises the period to the ratio of a cycle that does not fit it, found by a longest-path search
with policy evaluation as in Howard's algorithm. The search is in integers, so it is exact.
"""

import math
from typing import NamedTuple

import numpy as np

from manywatt.arrays import Floats, Ints
from manywatt.compiled import kernel
from manywatt.graphs.graph import DelayEdges, TaskGraph

_MAX_DISTANCE = 2**60
_NO_EDGE = -1
_NO_CYCLE = -1


class CriticalCycle(NamedTuple):
    """A cycle of the maximum ratio. Without any cycle, `tasks` is empty and the period is 0."""

    period_cycles: float
    """The work of the cycle over `delay`."""
    tasks: tuple[int, ...]
    """Indices, in the order of the edges, from the lowest."""
    delay: int
    """The sum of the delays on the cycle, in iterations."""


def find_critical_cycle(graph: TaskGraph, durations: Floats | None = None) -> CriticalCycle:
    """Find the cycle that sets the minimum period, on unlimited cores with free messages.

    Args:
        graph: The graph. Only its delay edges can close a cycle.
        durations: The duration of each task; by default `work_cycles`. The period has its unit.
    """
    best = CriticalCycle(0.0, (), 0)
    work = graph.work_cycles if durations is None else durations
    if graph.delay_edges is None or not work.any():
        return best
    edges = graph.list_all_edges()
    order = np.argsort(edges.target, kind="stable")
    edges = DelayEdges._make(column[order] for column in edges)
    while (cycle := _find_longer_cycle(work, edges, best)).period_cycles > best.period_cycles:
        best = cycle
    return best


def _find_longer_cycle(work: Floats, edges: DelayEdges, best: CriticalCycle) -> CriticalCycle:
    """A cycle of a higher ratio than `best`, or `best` if there is none."""
    weight = _compute_edge_weights(work, edges, best)
    distance = np.zeros(len(work), np.int64)
    parent_edge = np.full(len(work), _NO_EDGE, np.int64)
    while _relax_edges(edges.source, edges.target, weight, distance, parent_edge):
        cycle = _evaluate_policy(edges.source, weight, distance, parent_edge)
        if (tasks := np.flatnonzero(cycle != _NO_CYCLE)).size:
            delay = np.bincount(cycle[tasks], edges.delay[parent_edge[tasks]])
            ratio = np.bincount(cycle[tasks], work[tasks]) / np.maximum(delay, 1)
            first_task = int(tasks[cycle[tasks] == ratio.argmax()][0])
            return _trace_cycle(first_task, edges, parent_edge, work)
    return best


def _compute_edge_weights(work: Floats, edges: DelayEdges, best: CriticalCycle) -> Ints:
    """`work[source] - period * delay`, scaled to integers that sum to exactly 0 around `best`."""
    denominator = max(best.delay, 1)
    exponent = math.floor(math.log2(_MAX_DISTANCE / denominator) - math.log2(work.sum()))
    scaled = np.rint(np.ldexp(work, exponent)).astype(np.int64)
    numerator = int(scaled[list(best.tasks)].sum())
    # No path gains more than _MAX_DISTANCE, so limiting the penalty changes no result.
    delay = np.minimum(edges.delay.astype(np.int64), 2 * _MAX_DISTANCE // max(numerator, 1) + 1)
    return np.asarray(scaled[edges.source] * denominator - numerator * delay)


def _trace_cycle(
    first_task: int, edges: DelayEdges, parent_edge: Ints, work: Floats
) -> CriticalCycle:
    parent = edges.source[parent_edge].tolist()
    reverse_path = [parent[first_task]]
    while reverse_path[-1] != first_task:
        reverse_path.append(parent[reverse_path[-1]])
    tasks = reverse_path[::-1]
    delay = int(edges.delay[parent_edge[tasks]].sum())
    return CriticalCycle(math.fsum(work[tasks]) / delay, tuple(tasks), delay)


@kernel
def _relax_edges(
    source: Ints, target: Ints, weight: Ints, distance: Ints, parent_edge: Ints
) -> bool:
    """One Bellman-Ford pass over edges sorted by target. Returns whether a distance grew."""
    improved = False
    for edge in range(len(weight)):
        candidate = distance[source[edge]] + weight[edge]
        if candidate > distance[target[edge]]:
            distance[target[edge]] = candidate
            parent_edge[target[edge]] = edge
            improved = True
    return improved


@kernel
def _evaluate_policy(source: Ints, weight: Ints, distance: Ints, parent_edge: Ints) -> Ints:
    """Propagate distances along the parent edges, and label the tasks of each of their cycles."""
    task_count = len(distance)
    cycle = np.full(task_count, _NO_CYCLE, np.int64)
    visited_from = np.full(task_count, -1, np.int64)
    stack = np.empty(task_count, np.int64)
    for start in range(task_count):
        task, depth = start, 0
        while visited_from[task] < 0 and parent_edge[task] != _NO_EDGE:
            visited_from[task] = start
            stack[depth] = task
            depth += 1
            task = source[parent_edge[task]]
        while visited_from[task] == start and cycle[task] == _NO_CYCLE:
            cycle[task] = start
            task = source[parent_edge[task]]
        for level in range(depth - 1, -1, -1):
            edge = parent_edge[stack[level]]
            distance[stack[level]] = distance[source[edge]] + weight[edge]
    return cycle

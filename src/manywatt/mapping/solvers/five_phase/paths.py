"""Longest paths through tasks, messages and cores, within the tasks' releases and deadlines."""

from typing import NamedTuple

import numpy as np

from manywatt.arrays import Floats, Ints
from manywatt.compiled import kernel
from manywatt.mapping.model.cost_model import get_work_duration
from manywatt.mapping.model.problem import Problem


class PathGraph(NamedTuple):
    """The tasks and edges, with each edge's `delay`. Times are in ticks.

    A task starts no sooner than `release`, and must finish `margin` before `horizon`. Tasks with
    the same `task_core` run one after another, in the topological `order`.
    """

    pred_start: Ints
    source: Ints
    delay: Floats
    release: Floats
    margin: Floats
    order: Ints
    task_core: Ints
    horizon: float


def build_path_graph(problem: Problem, delay: Floats, horizon: float) -> PathGraph:
    """A graph in which each task has its own core. `horizon` is finite."""
    tasks, index = problem.tasks, np.arange(problem.graph.task_count, dtype=np.int32)
    margin = np.maximum(horizon - problem.task_deadline, 0.0)
    times = delay, problem.task_release, margin
    return PathGraph(tasks.pred_start, tasks.source, *times, index, index, float(horizon))


def compute_path_lengths(graph: PathGraph, duration: Floats) -> Floats:
    """The longest path through each task. One above `graph.horizon` misses a deadline."""
    return compute_starts(graph, duration) + duration + compute_tails(graph, duration)


@kernel
def compute_work_durations(work: Floats, speed: Floats) -> Floats:
    """`get_work_duration` for each task at its own speed."""
    duration = np.empty(len(work))
    for task in range(len(work)):
        duration[task] = get_work_duration(work[task], speed[task])
    return duration


@kernel
def compute_starts(graph: PathGraph, duration: Floats) -> Floats:
    """The earliest start of each task."""
    start, free_at = np.empty(len(duration)), np.zeros(len(duration))
    for task in graph.order:
        core = graph.task_core[task]
        time = max(graph.release[task], free_at[core])
        for edge in range(graph.pred_start[task], graph.pred_start[task + 1]):
            source = graph.source[edge]
            time = max(time, start[source] + duration[source] + graph.delay[edge])
        start[task], free_at[core] = time, time + duration[task]
    return start


@kernel
def compute_tails(graph: PathGraph, duration: Floats) -> Floats:
    """The time that must remain between the finish of each task and the horizon."""
    tail, core_tail = graph.margin.copy(), np.zeros(len(duration))
    for task in graph.order[::-1]:
        core = graph.task_core[task]
        tail[task] = max(tail[task], core_tail[core])
        core_tail[core] = duration[task] + tail[task]
        for edge in range(graph.pred_start[task], graph.pred_start[task + 1]):
            source = graph.source[edge]
            tail[source] = max(tail[source], graph.delay[edge] + duration[task] + tail[task])
    return tail

"""Phase 1: give each task the lowest level that its part of the slack allows."""

import numpy as np

from manywatt.arrays import Floats, Ints
from manywatt.compiled import kernel
from manywatt.mapping.solvers.five_phase.domains import Domains, LevelTable, Windows, form_domains
from manywatt.mapping.solvers.five_phase.paths import (
    PathGraph,
    compute_path_lengths,
    compute_starts,
    compute_work_durations,
)

_STRETCH_ROUNDS = 5
_TOLERANCE = 1e-9


def assign_levels(
    graph: PathGraph, work: Floats, levels: LevelTable, min_speed: float = 0.0
) -> Domains:
    """Use the slack of `graph` to lower levels, on unlimited cores, down to `min_speed`."""
    windows, _ = _distribute_slack(graph, _compute_min_durations(work, levels))
    speed = np.maximum(_compute_required_speeds(work, windows.due - windows.release), min_speed)
    return _form_domains_at_speeds(graph, work, levels, windows, speed)


def assign_core_levels(
    graph: PathGraph, work: Floats, levels: LevelTable, task_level: Ints
) -> Domains | None:
    """Lower the levels from `task_level` within the slack of `graph`, whose tasks share cores.

    The tasks of a core get one level. None means that a path is too long at the fastest level.
    """
    min_duration = _compute_min_durations(work, levels)
    min_length = compute_path_lengths(graph, min_duration)
    if min_length.max() > graph.horizon:
        return None
    duration = compute_work_durations(work, levels.speed[task_level])
    # No path is too long if each task keeps this fraction of its time above the minimum.
    added_length = np.maximum(compute_path_lengths(graph, duration) - min_length, _TOLERANCE)
    fraction = np.minimum((graph.horizon - min_length) / added_length, 1.0)
    windows, duration = _distribute_slack(
        graph, min_duration + fraction * (duration - min_duration)
    )
    core_speed = np.zeros(len(work))
    np.maximum.at(core_speed, graph.task_core, _compute_required_speeds(work, duration))
    return _form_domains_at_speeds(graph, work, levels, windows, core_speed[graph.task_core])


def _compute_min_durations(work: Floats, levels: LevelTable) -> Floats:
    return compute_work_durations(work, np.full(len(work), levels.speed.max()))


def _compute_required_speeds(work: Floats, duration: Floats) -> Floats:
    return work / np.maximum(duration, np.finfo(float).tiny) * (1 - _TOLERANCE)


def _form_domains_at_speeds(
    graph: PathGraph, work: Floats, levels: LevelTable, windows: Windows, speed: Floats
) -> Domains:
    max_speed = np.maximum.accumulate(levels.speed)
    task_level = np.searchsorted(max_speed, np.minimum(speed, max_speed[-1]))
    domains = form_domains(levels, work, windows, windows.release, task_level)
    path_steps = 2 * (_STRETCH_ROUNDS + 1) * (len(work) + len(graph.delay))
    return domains._replace(steps=domains.steps + path_steps)


def _distribute_slack(graph: PathGraph, duration: Floats) -> tuple[Windows, Floats]:
    """Scale each `duration` by `graph.horizon` over the longest path through its task."""
    for _ in range(_STRETCH_ROUNDS):
        length = np.maximum(compute_path_lengths(graph, duration), _TOLERANCE)
        duration = np.maximum(duration, duration / length * graph.horizon)
    start = compute_starts(graph, duration)
    finish = start + duration
    due = _compute_due_times(graph, start, max(graph.horizon, finish.max()))
    return Windows(start, np.maximum(due, finish), graph.horizon), duration


@kernel
def _compute_due_times(graph: PathGraph, start: Floats, horizon: float) -> Floats:
    """The latest finish of each task that delays no successor's `start`."""
    due = horizon - graph.margin
    for task in range(len(start)):
        for edge in range(graph.pred_start[task], graph.pred_start[task + 1]):
            source = graph.source[edge]
            due[source] = min(due[source], start[task] - graph.delay[edge])
    return due

"""Delay tasks so that idle time gathers into gaps that are worth sleeping in."""

from typing import NamedTuple

import numpy as np

from manywatt.arrays import Floats, Ints
from manywatt.compiled import inline, kernel
from manywatt.graphs.paths import compute_group_offsets
from manywatt.mapping.evaluation.dvfs import NONE, find_epochs
from manywatt.mapping.evaluation.evaluator import Evaluation
from manywatt.mapping.model.cost_model import CostModel, get_gap_energy, get_message_latency
from manywatt.mapping.model.solution import Solution

_ROUND_COUNT = 3


class _Timeline(NamedTuple):
    """`by_core[core_start[c]:core_start[c + 1]]` is the tasks of core `c` in order.

    `options[task]` is its earliest and its latest start while the other cores stay as they are.
    """

    by_core: Ints
    core_start: Ints
    task_core: Ints
    task_point: Ints
    duration: Floats
    release: Floats
    deadline: Floats
    start: Floats
    options: Floats
    backpointer: Ints


def gather_idle_time(evaluation: Evaluation) -> Solution:
    """The same solution with start times that cost less in gaps, within the same makespan."""
    problem, solution, timing = evaluation.problem, evaluation.solution, evaluation.timing
    release, makespan = problem.task_release, float(timing.finish.max())
    deadline = np.minimum(np.maximum(problem.task_deadline, timing.finish), makespan)
    task_epoch, previous, switch_time = find_epochs(evaluation.costs, solution)
    epoch_start, has_previous = np.full(len(previous), np.inf), previous != NONE
    np.minimum.at(epoch_start, task_epoch, timing.start)
    epoch_due = np.full(len(previous), np.inf)
    epoch_due[previous[has_previous]] = (epoch_start - switch_time)[has_previous]
    timeline = _Timeline(
        by_core=solution.order[np.argsort(solution.task_core[solution.order], kind="stable")],
        core_start=compute_group_offsets(solution.task_core, len(solution.cores)),
        task_core=solution.task_core,
        task_point=solution.task_point,
        duration=timing.duration,
        release=np.maximum(release, (epoch_start * has_previous)[task_epoch]),
        deadline=np.minimum(deadline, epoch_due[task_epoch]),
        start=timing.start.copy(),
        options=np.empty((len(release), 2)),
        backpointer=np.empty((len(release), 2), np.int64),
    )
    _shift_tasks(evaluation.costs, timeline, makespan)
    return solution._replace(earliest_start=timeline.start)


@kernel
def _shift_tasks(costs: CostModel, timeline: _Timeline, makespan: float) -> None:
    for _ in range(_ROUND_COUNT):
        for core in range(len(timeline.core_start) - 1):
            span = timeline.core_start[core], timeline.core_start[core + 1]
            _find_start_options(costs, timeline, core, span)
            _choose_starts(costs, timeline, core, span, makespan)


@inline
def _find_start_options(
    costs: CostModel, timeline: _Timeline, core: int, span: tuple[int, int]
) -> None:
    tasks, task_core, ready, due = costs.tasks, timeline.task_core, 0.0, np.inf
    for index in range(span[0], span[1]):
        task = timeline.by_core[index]
        ready = max(ready, timeline.release[task])
        for edge in range(tasks.pred_start[task], tasks.pred_start[task + 1]):
            source = tasks.source[edge]
            if task_core[source] != core:
                latency = get_message_latency(costs, edge, task_core[source], core)
                ready = max(ready, timeline.start[source] + timeline.duration[source] + latency)
        timeline.options[task, 0] = ready
        ready += timeline.duration[task]
    for index in range(span[1] - 1, span[0] - 1, -1):
        task = timeline.by_core[index]
        due = min(due, timeline.deadline[task])
        for message in range(tasks.succ_start[task], tasks.succ_start[task + 1]):
            target, edge = tasks.succ_target[message], tasks.succ_edge[message]
            if task_core[target] != core:
                latency = get_message_latency(costs, edge, core, task_core[target])
                due = min(due, timeline.start[target] - latency)
        due = max(due - timeline.duration[task], timeline.options[task, 0])
        timeline.options[task, 1] = due


@inline
def _choose_starts(
    costs: CostModel, timeline: _Timeline, core: int, span: tuple[int, int], makespan: float
) -> None:
    """The cheapest sequence of earliest and latest starts, by the Viterbi algorithm."""
    early_j, late_j, early_free, late_free = 0.0, 0.0, 0.0, 0.0
    point = timeline.task_point[timeline.by_core[span[0]]]
    for index in range(span[0], span[1]):
        task, previous_j, free = timeline.by_core[index], (early_j, late_j), (early_free, late_free)
        for option in range(2):
            start = timeline.options[task, option]
            least_j, source = _extend_cheapest(costs, core, point, previous_j, free, start)
            early_j, late_j, timeline.backpointer[task, option] = late_j, least_j, source
        early_free = timeline.options[task, 0] + timeline.duration[task]
        late_free = timeline.options[task, 1] + timeline.duration[task]
        point = timeline.task_point[task]
    option = _extend_cheapest(
        costs, core, point, (early_j, late_j), (early_free, late_free), makespan
    )[1]
    for index in range(span[1] - 1, span[0] - 1, -1):
        task = timeline.by_core[index]
        timeline.start[task], option = (
            timeline.options[task, option],
            timeline.backpointer[task, option],
        )


@inline
def _extend_cheapest(
    costs: CostModel,
    core: int,
    point: int,
    previous_j: tuple[float, float],
    free: tuple[float, float],
    start: float,
) -> tuple[float, int]:
    """The least energy up to `start`, and which of the two previous options gives it."""
    early_j = previous_j[0] + get_gap_energy(costs, core, point, max(start - free[0], 0.0))
    late_j = previous_j[1] + get_gap_energy(costs, core, point, max(start - free[1], 0.0))
    if free[1] <= start * (1 + 1e-13) and late_j < early_j * (1 - 1e-9):
        return late_j, 1
    return early_j, 0


@kernel
def compute_gap_power(costs: CostModel, point_cluster: Ints, gap: float) -> Floats:
    """The mean watts of a gap of length `gap` at each operating point."""
    power_w = np.empty(len(point_cluster))
    for point, cluster in enumerate(point_cluster):
        power_w[point] = get_gap_energy(costs, costs.clusters.core_start[cluster], point, gap) / gap
    return power_w

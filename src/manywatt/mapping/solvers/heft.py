"""Heterogeneous Earliest Finish Time (Topcuoglu et al., doi:10.1109/71.993206), with insertion."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from manywatt.arrays import Bools, Floats, Ints
from manywatt.compiled import inline, kernel
from manywatt.errors import InputError
from manywatt.graphs.paths import compute_longest_tails
from manywatt.mapping.evaluation.evaluator import evaluate_solution
from manywatt.mapping.evaluation.ideal_timing import get_data_ready_time
from manywatt.mapping.model.cost_model import (
    CostModel,
    gather_task_costs,
    get_task_duration,
    get_task_energy,
)
from manywatt.mapping.model.problem import Problem
from manywatt.mapping.model.solution import Solution, create_solution
from manywatt.mapping.model.topology import get_transfer_latency
from manywatt.mapping.solvers.interface import SolverOptions
from manywatt.mapping.solvers.operating_points import list_full_speed_points, list_points_by_speed

_NONE = -1
_SAMPLED_PAIRS = 64


class _Timelines(NamedTuple):
    """Each core's tasks as a list that runs backwards in time, from `last` through `previous`."""

    last: Ints
    previous: Ints
    start: Floats
    finish: Floats
    task_core: Ints
    task_point: Ints


def solve_heft(problem: Problem, options: SolverOptions | None = None) -> Solution:
    """The HEFT schedule with every core at its fastest operating point. It ignores energy."""
    if problem.chip.is_mesh:
        points = find_fastest_points(problem.costs)
    else:
        points = np.array([points[0] for points, _ in list_full_speed_points(problem)])
    return schedule_heft(problem, points[problem.costs.cores.cluster])


def solve_heft_slowest(problem: Problem, options: SolverOptions | None = None) -> Solution:
    """HEFT with the slowest operating points that are no later than `solve_heft`'s schedule.

    All clusters first slow down by a common factor, with HEFT run again for each factor. Then
    each cluster in turn slows down further under that mapping.
    """
    core_cluster, best = problem.costs.cores.cluster, solve_heft(problem)
    allowed_lateness_s = evaluate_solution(problem, best).lateness_s
    by_speed = list_full_speed_points(problem)

    def bisect_candidates[Value](
        values: Sequence[Value], build: Callable[[Value], Solution], best: Solution
    ) -> Solution:
        low, high = 0, len(values)
        while low < high:
            middle = (low + high) // 2
            solution = build(values[middle])
            if evaluate_solution(problem, solution).lateness_s <= allowed_lateness_s:
                low, best = middle + 1, solution
            else:
                high = middle
        return best

    def schedule_slowdown(factor: float) -> Solution:
        points = [points[slowdown <= max(factor, 1)][-1] for points, slowdown in by_speed]
        return schedule_heft(problem, np.array(points)[core_cluster])

    def set_point(solution: Solution, is_member: Bools, point: int) -> Solution:
        task_point = np.where(is_member, point, solution.task_point).astype(np.int32)
        return solution._replace(task_point=task_point)

    factors = np.unique(np.concatenate([slowdown for _, slowdown in by_speed]))
    best = bisect_candidates(factors[1:].tolist(), schedule_slowdown, best)
    for points, _ in by_speed:
        is_member = np.isin(best.task_point, points)
        if is_member.any():
            slower_points = points[(points == best.task_point[is_member][0]).argmax() + 1 :]
            best = bisect_candidates(
                slower_points.tolist(), partial(set_point, best, is_member), best
            )
    return best


def find_fastest_points(costs: CostModel) -> Ints:
    """Of each cluster's points that run the most tasks, the one with the least total duration."""
    if not costs.has_shared_clocks:
        return np.lexsort((costs.points.voltage, costs.points.speed))[-1:]
    return np.array([points[0] for points, _ in list_points_by_speed(costs)])


def schedule_heft(problem: Problem, core_point: Ints, seconds_per_joule: float = 0.0) -> Solution:
    """The HEFT schedule with each of the chip's cores at the operating point `core_point`.

    A task takes the core with the least finish time plus `seconds_per_joule` times its energy.
    With per-task DVFS, a task that can run at none of those points takes its own fastest mode.
    """
    costs, tasks, core_point = problem.costs, problem.tasks, core_point.astype(np.int32)
    mean_duration, mean_latency = _compute_mean_costs(costs, core_point)
    task_point = np.full(len(mean_duration), _NONE, np.int32)
    if len(unassignable := np.flatnonzero(np.isnan(mean_duration))):
        if problem.dvfs == "static":
            name = problem.graph.names[unassignable[0]]
            raise InputError(f"task {name} cannot run on any core at its cluster's fastest point.")
        point_core = np.repeat(costs.clusters.core_start[:-1], np.diff(costs.clusters.point_start))
        points = np.arange(len(point_core))
        duration = gather_task_costs(costs, unassignable[:, None], point_core, points)[0]
        task_point[unassignable], mean_duration[unassignable] = duration.argmin(1), duration.min(1)
    tail = compute_longest_tails(mean_duration, tasks.source, tasks.target, mean_latency)
    by_rank = np.argsort(-(mean_duration + tail), kind="stable")
    task_count = len(by_rank)
    timelines = _Timelines(
        np.full(len(core_point), _NONE), np.full(task_count, _NONE), np.zeros(task_count),
        np.zeros(task_count), np.zeros(task_count, np.int32), task_point,
    )  # fmt: skip
    ticks_per_joule = float(seconds_per_joule * costs.ticks_per_s)
    _assign_tasks(costs, core_point, by_rank, problem.task_release, timelines, ticks_per_joule)
    order = by_rank[np.lexsort((timelines.finish[by_rank], timelines.start[by_rank]))]
    return create_solution(timelines.task_core, task_point, order)


@kernel
def _compute_mean_costs(costs: CostModel, core_point: Ints) -> tuple[Floats, Floats]:
    """Over the cores that can run a task, and over evenly spaced pairs of distinct cores."""
    core_count, transfer_time = len(core_point), costs.tasks.transfer_time
    duration, latency = np.empty(len(costs.tasks.work)), np.zeros(len(transfer_time))
    for task in range(len(duration)):
        total_duration, runnable_count = 0.0, 0.0
        for core in range(core_count):
            core_duration = get_task_duration(costs, task, core, core_point[core])
            if core_duration < np.inf:
                total_duration, runnable_count = total_duration + core_duration, runnable_count + 1
        duration[task] = total_duration / runnable_count
    pair_count = core_count * (core_count - 1)
    sample_count = min(pair_count, _SAMPLED_PAIRS)
    for sample in range(sample_count):
        sender, offset = divmod(
            sample * (pair_count - 1) // max(sample_count - 1, 1), core_count - 1
        )
        receiver = (sender + 1 + offset) % core_count
        for edge in range(len(latency)):
            latency[edge] += (
                get_transfer_latency(costs.topology, sender, receiver, transfer_time[edge])
                / sample_count
            )
    return duration, latency


@kernel
def _assign_tasks(
    costs: CostModel,
    core_point: Ints,
    by_rank: Ints,
    release: Floats,
    timelines: _Timelines,
    ticks_per_joule: float,
) -> None:
    for task in by_rank:
        best_cost, best_core, best_successor = np.inf, 0, _NONE
        assigned_point, point_start = timelines.task_point[task], costs.clusters.point_start
        for core, cluster in enumerate(costs.cores.cluster):
            point = core_point[core]
            if point_start[cluster] <= assigned_point < point_start[cluster + 1]:
                point = assigned_point
            duration = cost = get_task_duration(costs, task, core, point)
            if ticks_per_joule:
                cost += ticks_per_joule * get_task_energy(costs, task, core, point)
            ready = get_data_ready_time(
                costs.tasks, costs.topology, timelines.task_core, timelines.finish, task, core
            )
            ready = max(ready, release[task])
            if ready + cost < best_cost:
                start, successor = _find_earliest_gap(timelines, core, ready, duration)
                if start + cost < best_cost:
                    best_cost, best_core, best_successor = start + cost, core, successor
                    timelines.start[task], timelines.finish[task] = start, start + duration
                    timelines.task_point[task] = point
        timelines.task_core[task] = best_core
        if best_successor == _NONE:
            timelines.previous[task], timelines.last[best_core] = timelines.last[best_core], task
        else:
            timelines.previous[task], timelines.previous[best_successor] = (
                timelines.previous[best_successor],
                task,
            )


@inline
def _find_earliest_gap(
    timelines: _Timelines, core: int, ready: float, duration: float
) -> tuple[float, int]:
    """The start time, and the task that would follow on the core."""
    task = timelines.last[core]
    start, successor = ready if task == _NONE else max(ready, timelines.finish[task]), _NONE
    while task != _NONE and ready + duration <= timelines.start[task]:
        previous = timelines.previous[task]
        gap_start = ready if previous == _NONE else max(ready, timelines.finish[previous])
        if gap_start + duration <= timelines.start[task]:
            start, successor = gap_start, task
        task = previous
    return start, successor

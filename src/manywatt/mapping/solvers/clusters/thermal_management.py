"""Three responses to a temperature limit: across clusters, across cores and over time."""

import numpy as np

from manywatt.arrays import Floats, Ints
from manywatt.compiled import kernel
from manywatt.mapping.evaluation.evaluator import Evaluation, evaluate_solution
from manywatt.mapping.model.solution import Solution, create_solution
from manywatt.mapping.solvers.clusters.state import Schedule

_MAX_STRETCH_STEPS = 3
_MAX_STRETCH = 1e3
_MARGIN = 1e-4
"""The fraction of the allowed rise by which a stretched schedule aims below the limit."""


def compute_relative_heat(evaluation: Evaluation) -> Floats:
    """The rise of each cluster's hottest core over the chip's peak rise, from 0 to 1."""
    problem, state = evaluation.problem, evaluation.thermal_state
    if state is None or problem.package is None:
        return np.zeros(len(problem.chip.clusters))
    rise_k = state.temperatures.core_k - problem.package.ambient_k
    rise_k = np.maximum.reduceat(rise_k, problem.costs.clusters.core_start[:-1])
    return np.asarray(rise_k / (rise_k.max() or 1.0))


def spread_tasks(
    schedule: Schedule, task_cluster: Ints, task_j: Floats, core_start: Ints, core_limit: Ints
) -> Solution:
    """The schedule on evenly spaced cores of each cluster, with about equal energy on each."""
    order = schedule.order
    order = order[np.lexsort((schedule.finish[order], schedule.start[order]))]
    slot_start = np.append(0, core_limit.cumsum())
    cores = np.concatenate(
        [
            np.linspace(first, end - 1, count).round()
            for first, end, count in zip(core_start[:-1], core_start[1:], core_limit, strict=True)
        ]
    )
    task_slot = _balance_slots(schedule._replace(order=order), task_cluster, task_j, slot_start)
    return create_solution(cores[task_slot], schedule.task_point, order)


@kernel
def _balance_slots(
    schedule: Schedule, task_cluster: Ints, task_j: Floats, slot_start: Ints
) -> Ints:
    """In order of start, each task takes the free core that has drawn the least energy."""
    free_at, slot_j = np.zeros(slot_start[-1]), np.zeros(slot_start[-1])
    task_slot = np.empty(len(task_j), np.int64)
    for task in schedule.order:
        start, best = schedule.start[task], slot_start[task_cluster[task]]
        for slot in range(best + 1, slot_start[task_cluster[task] + 1]):
            if (max(free_at[slot], start), slot_j[slot]) < (
                max(free_at[best], start),
                slot_j[best],
            ):
                best = slot
        task_slot[task], free_at[best] = best, schedule.finish[task]
        slot_j[best] += task_j[task]
    return task_slot


def stretch_schedule(evaluation: Evaluation) -> Evaluation:
    """Lengthen a schedule that is too hot until its lower average power meets the limit.

    The temperature is about linear in the inverse of the makespan, so the secant method is quick.
    """
    problem, best, limit_k = (
        evaluation.problem,
        evaluation,
        evaluation.problem.constraints.max_temperature_k,
    )
    if not limit_k or not problem.package or (evaluation.peak_temperature_k or 0.0) <= limit_k:
        return evaluation
    target_k = limit_k - _MARGIN * (limit_k - problem.package.ambient_k)
    rate, peak_k = 1.0, evaluation.peak_temperature_k or 0.0
    slope_k = peak_k - problem.package.ambient_k
    for _ in range(_MAX_STRETCH_STEPS):
        new_rate = rate - (peak_k - target_k) / slope_k if slope_k > 0 else 0.0
        if new_rate < 1 / _MAX_STRETCH or abs(peak_k - target_k) <= (limit_k - target_k):
            break
        stretched = evaluate_solution(problem, _delay_tasks(evaluation, 1 / new_rate))
        new_peak_k = stretched.peak_temperature_k or 0.0
        slope_k, rate, peak_k = (peak_k - new_peak_k) / (rate - new_rate), new_rate, new_peak_k
        best = min(best, stretched, key=lambda evaluation: evaluation.rank)
    return best


def _delay_tasks(evaluation: Evaluation, factor: float) -> Solution:
    """Multiply the makespan by `factor`, and every start too unless tasks have own deadlines."""
    problem, timing, order = evaluation.problem, evaluation.timing, evaluation.solution.order
    start = timing.start * (factor if problem.graph.deadline_s is None else 1.0)
    last = order[np.lexsort((timing.finish[order], problem.task_deadline[order]))[-1]]
    start[last] = factor * timing.finish.max() - timing.duration[last]
    return evaluation.solution._replace(earliest_start=start)

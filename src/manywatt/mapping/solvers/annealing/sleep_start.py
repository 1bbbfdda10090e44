"""A start for cores that sleep: two levels, each with as many cores as it has concurrent tasks.

A sleeping core costs little, so the widest phases of a graph should take all of its slack. Moves of
single tasks cannot find that, because slowing a part of a phase costs its whole time.
"""

import heapq
from itertools import combinations
from typing import NamedTuple

import numpy as np

from manywatt.arrays import Floats, Ints
from manywatt.graphs.paths import compute_earliest_starts
from manywatt.mapping.solvers.annealing.candidates import Candidate, evaluate_candidate, select_best
from manywatt.mapping.solvers.annealing.core_pool import place_cores
from manywatt.mapping.solvers.annealing.perturbations import Perturbation
from manywatt.mapping.solvers.annealing.search_model import PartialSolution, SearchModel
from manywatt.mapping.solvers.annealing.trials import Trial, run_trial
from manywatt.mapping.solvers.annealing.unit_costs import MIN_SPEED
from manywatt.mapping.solvers.islands import UNPLACED

_PLAN_COUNT, _MAX_LEVEL_COUNT, _PASS_COUNT = 3, 17, 30
_SITE_QUANTILE = 0.1  # Placement chooses sites that are faster and leak less than the median.


class _Plan(NamedTuple):
    """Each task's level and times on unlimited cores with free messages."""

    cost: float
    task_level: Ints
    start: Floats
    duration: Floats


def find_sleep_start(model: SearchModel, best: Candidate) -> Candidate:
    """The best of `best` and the repaired designs of the cheapest pairs of levels."""
    problem = model.problem
    if problem.deadline_ticks == np.inf or problem.objective != "energy":
        return best
    for index, plan in enumerate(_list_plans(model)):
        rng = np.random.default_rng([problem.seed, 8, index])
        if candidate := _realize_plan(model, plan, rng):
            repair = Perturbation(spares=0.1, temperature=0.01, speed_weight=1.0)
            trial = Trial(candidate, repair, _PASS_COUNT, (8, index))
            best = select_best(best, run_trial(model, trial))
    return best


def _list_plans(model: SearchModel) -> list[_Plan]:
    """For each pair of levels, slow the tasks in order of concurrency while the deadline holds."""
    tasks, deadline = model.problem.tasks, model.problem.deadline_ticks
    inverse_speed, work_cost, static_cost = (
        np.quantile(table, _SITE_QUANTILE, axis=1) for table in model.core_rates
    )
    cycle_cost = work_cost + static_cost * inverse_speed
    rank = np.argsort(np.argsort(-_compute_concurrency(model), kind="stable"))

    def build_plan(slow: int, fast: int, slow_count: int) -> _Plan:
        level = np.where(rank < slow_count, slow, fast)
        duration = tasks.work * inverse_speed[level]
        start = compute_earliest_starts(duration, tasks.source, tasks.target)
        return _Plan(float(tasks.work @ cycle_cost[level]), level, start, duration)

    def bisect_slow_count(slow: int, fast: int) -> _Plan:
        low, high = 0, len(rank)
        while low < high:
            plan = build_plan(slow, fast, middle := (low + high + 1) // 2)
            is_late = (plan.start + plan.duration).max() > deadline
            low, high = (low, middle - 1) if is_late else (middle, high)
        return build_plan(slow, fast, low)

    levels = np.unique(np.linspace(0, len(cycle_cost) - 1, _MAX_LEVEL_COUNT).round().astype(int))
    plans = (
        bisect_slow_count(slow, fast)
        for slow, fast in combinations(levels if model.max_levels > 1 else (), 2)
        if model.longest_path.max() * inverse_speed[fast] <= deadline
    )
    return heapq.nsmallest(_PLAN_COUNT, plans, key=lambda plan: plan.cost)


def _compute_concurrency(model: SearchModel) -> Floats:
    """The mean number of running tasks during each task, at one speed on unlimited cores."""
    tasks = model.problem.tasks
    start = compute_earliest_starts(tasks.work, tasks.source, tasks.target)
    times, event = np.unique([start, start + tasks.work], return_inverse=True)
    running = np.bincount(event.ravel(), np.repeat([1.0, -1.0], len(start))).cumsum()
    total_work = np.append(0.0, (running[:-1] * np.diff(times)).cumsum())
    return np.asarray(np.diff(total_work[event], axis=0)[0] / np.maximum(tasks.work, 1e-9))


def _realize_plan(model: SearchModel, plan: _Plan, rng: np.random.Generator) -> Candidate | None:
    """None if the mesh has too few sites that run at the plan's levels."""
    order = np.lexsort((plan.start + plan.duration, plan.start))
    task_core, core_level = _assign_cores(plan, order)
    if len(core_level) > model.problem.chip.core_count:
        return None
    partial = place_cores(
        model,
        PartialSolution(np.full(len(core_level), UNPLACED), core_level, task_core, order),
        model.problem.deadline_ticks,
        speed_weight=1.0,
        region=0,
        step_count=0,
        heat_target=None,
        rng=rng,
    )
    if model.core_rates.inverse_speed[partial.level, partial.sites].max() * MIN_SPEED >= 0.5:
        return None
    return evaluate_candidate(model, model.convert_to_solution(partial))


def _assign_cores(plan: _Plan, order: Ints) -> tuple[Ints, Ints]:
    """Each task's core and each core's level. A core is added when all of a level's are busy."""
    task_core = np.empty(len(order), np.int64)
    core_level: list[int] = []
    free_times: dict[int, list[tuple[float, int]]] = {}
    for task in order:
        heap = free_times.setdefault(level := int(plan.task_level[task]), [])
        if heap and heap[0][0] <= plan.start[task]:
            task_core[task] = heapq.heappop(heap)[1]
        else:
            task_core[task] = len(core_level)
            core_level.append(level)
        heapq.heappush(heap, (plan.start[task] + plan.duration[task], int(task_core[task])))
    return task_core, np.array(core_level)

"""Choose the levels of a finished schedule again, from its actual cores and message waits."""

from collections.abc import Callable

import numpy as np

from manywatt.arrays import Floats, Ints
from manywatt.compiled import kernel
from manywatt.mapping.evaluation.ranking import compute_rank
from manywatt.mapping.model.cost_model import gather_core_costs
from manywatt.mapping.model.problem import Problem
from manywatt.mapping.model.solution import Solution
from manywatt.mapping.model.task_arrays import TaskArrays
from manywatt.mapping.model.topology import Topology, get_transfer_latency, select_cores
from manywatt.mapping.solvers.five_phase.config_run import (
    ConfigRun,
    ObservedRun,
    compute_lateness_ratio,
    observe_run,
)
from manywatt.mapping.solvers.five_phase.domains import LevelTable
from manywatt.mapping.solvers.five_phase.level_reduction import merge_levels
from manywatt.mapping.solvers.five_phase.paths import (
    PathGraph,
    compute_path_lengths,
    compute_work_durations,
)

_MAX_ATTEMPTS = 8  # New levels move the messages in time, and so change their waits.
_REFIT_VISITS = 16
_MIN_SPEEDUP = 0.002
_TOLERANCE = 1e-6  # The cores of one path do not sum its length in the same order.
_STRETCH_ROUNDS = 2


def select_best_refit(
    problem: Problem,
    levels: LevelTable,
    graph: PathGraph,
    observed: ObservedRun,
    incumbent: ConfigRun,
) -> ConfigRun:
    """The best rank among `incumbent`, the observed run and its refits for `graph`'s deadlines."""
    (run, traffic), wait = observed, np.zeros(problem.graph.edge_count)
    runs = [incumbent, run]
    for _ in range(_MAX_ATTEMPTS):
        # A late run seldom meets the deadline for less than its energy times its lateness ratio.
        expected_j = run.energy_j * compute_lateness_ratio(problem, run)
        if run.lateness_s and not incumbent.lateness_s and expected_j >= incumbent.energy_j:
            break
        if traffic:
            wait = np.maximum(wait, traffic.wait[: len(wait)])
        solution = refit_levels(problem, levels, graph, run.solution, wait)
        if np.array_equal(solution.task_point, run.solution.task_point):
            break
        run, traffic = observe_run(problem, solution, _REFIT_VISITS)
        runs.append(run)
        if not run.lateness_s or not traffic:
            break
    best = min(runs, key=lambda run: compute_rank(problem, run.metrics))
    return best._replace(steps=sum(run.steps for run in runs))


def refit_levels(
    problem: Problem, levels: LevelTable, graph: PathGraph, solution: Solution, wait: Floats
) -> Solution:
    """Levels that meet `graph`'s deadlines if messages queue for `wait`, or else the fastest.

    As in `Traffic`, `wait` is in sending order.
    """
    costs, tasks, task_core = problem.costs, problem.tasks, solution.task_core
    topology = select_cores(costs.topology, solution.cores, solution.core_point)
    delay = _compute_delays(tasks, topology, task_core, wait)
    graph = graph._replace(delay=delay, order=solution.order, task_core=task_core)

    def compute_core_paths(speed: Floats) -> Floats:
        """The longest path through any task of each core."""
        duration, length = compute_work_durations(tasks.work, speed[task_core]), 0.0 * speed
        # NumPy's fast path needs its own dtype objects, which cached kernels do not return.
        np.maximum.at(length, task_core, compute_path_lengths(graph, duration).view(np.float64))
        return length

    top_level = np.flatnonzero(np.diff(levels.voltage, append=np.inf))  # of each voltage
    voltage = levels.voltage[top_level]
    top_speed = gather_core_costs(costs, solution.cores, levels.point[top_level, None]).speed
    speed = gather_core_costs(costs, solution.cores, solution.core_point).speed
    for max_speed in top_speed[voltage >= costs.points.voltage[solution.task_point].max()]:
        if (min_length := compute_core_paths(max_speed).max()) <= graph.horizon:
            break
    horizon = max(graph.horizon, min_length)
    required_speed = _find_required_speeds(compute_core_paths, speed, max_speed, horizon)
    is_sufficient = levels.frequency[:, None] >= required_speed
    is_sufficient &= (
        levels.voltage[:, None] >= voltage[(top_speed >= required_speed).argmax(axis=0)]
    )
    core_level, core_work = is_sufficient.argmax(axis=0), np.bincount(task_core, tasks.work)
    level = merge_levels(levels, core_level, core_work, horizon, "SVFR", problem.chip.levels)
    return solution._replace(task_point=levels.point[level][task_core].astype(np.int32))


def _find_required_speeds(
    compute_paths: Callable[[Floats], Floats], speed: Floats, max_speed: Floats, horizon: float
) -> Floats:
    """Raise the speed of cores on late paths up to `max_speed`, then lower it where slack is."""
    ratio, gain = compute_paths(speed) / horizon, 1.0
    while ratio.max() > 1:
        # Messages and cores at `max_speed` do not get faster, so the gain grows in each round.
        speedup = np.where(ratio > 1 - _TOLERANCE, gain * (ratio - 1 + _MIN_SPEEDUP), 0.0)
        speed = np.minimum(speed * (1 + speedup), max_speed)
        ratio, gain = compute_paths(speed) / horizon, 1.5 * gain
    for remaining_rounds in reversed(range(_STRETCH_ROUNDS)):
        speed = np.where(ratio > 0, speed * ratio, speed)
        if remaining_rounds:
            ratio = compute_paths(speed) / horizon
    return np.minimum(speed, max_speed)


@kernel
def _compute_delays(tasks: TaskArrays, topology: Topology, task_core: Ints, wait: Floats) -> Floats:
    """The latency of each edge, with its message's wait."""
    delay = np.empty(len(wait))
    for task, core in enumerate(task_core):
        for message in range(tasks.succ_start[task], tasks.succ_start[task + 1]):
            receiver = task_core[tasks.succ_target[message]]
            time = tasks.succ_transfer_time[message] + wait[message]
            delay[tasks.succ_edge[message]] = get_transfer_latency(topology, core, receiver, time)
    return delay

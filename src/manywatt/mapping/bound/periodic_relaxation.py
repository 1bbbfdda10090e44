"""The relaxation of a periodic problem: tasks demand capacity in classes, and cores supply it.

A class is an operating point of a cluster, or a voltage of a mesh. docs/models/periodic.md proves
that every design is a solution of this relaxation, at no more than its energy.
"""

import math
from typing import NamedTuple

import numpy as np

from manywatt.arrays import Bools, Floats, Ints
from manywatt.compiled import kernel
from manywatt.graphs.cycle_ratio import CriticalCycle, find_critical_cycle
from manywatt.graphs.paths import compute_earliest_starts
from manywatt.mapping.evaluation.periodic_windows import (
    compute_earliest_periodic_starts,
    compute_edge_lags,
    compute_latest_periodic_starts,
)
from manywatt.mapping.model.cost_model import (
    CostModel,
    gather_core_costs,
    gather_task_costs,
    get_sleep_energy,
)
from manywatt.mapping.model.problem import Problem

TOLERANCE = 1e-9
MAX_TIMED_TASKS = 400


class Demand(NamedTuple):
    """By task and class. `duration` is a lower limit, and inf where the task cannot run."""

    duration: Floats
    amount: Floats
    energy_j: Floats


class Supply(NamedTuple):
    """By core and class: what a powered core costs when it supplies `amount`, and nothing.

    The costs are inf where the core lacks the class.
    """

    amount: Floats
    full_j: Floats
    empty_j: Floats


class Relaxation(NamedTuple):
    """Task `t` runs between `earliest_start[t]` and `latest_finish[t]`.

    Each row of `chain_weight` sums to at most 1 over the tasks that run at any instant.
    """

    demand: Demand
    supply: Supply
    core_cluster: Ints
    earliest_start: Floats
    latest_finish: Floats
    fixed_j: float
    chain_weight: Floats


def relax_problem(problem: Problem) -> Relaxation | None:
    """None if the fastest durations already break the period or a deadline."""
    costs, period, edges = problem.costs, problem.period_ticks, problem.costs.edges
    duration = _compute_min_durations(problem)
    duration[duration > period * (1 + TOLERANCE)] = np.inf
    min_duration = duration.min(axis=1)
    if np.isinf(min_duration).any():
        return None
    cycle = find_critical_cycle(problem.graph, min_duration)
    if cycle.period_cycles > period * (1 + TOLERANCE):
        return None
    lag = compute_edge_lags(edges, min_duration, 0.0, period * (1 + TOLERANCE))
    earliest_start = compute_earliest_periodic_starts(edges, lag, problem.task_release).start
    latest_start = problem.task_deadline * (1 + TOLERANCE) - min_duration
    latest_finish = compute_latest_periodic_starts(edges, lag, latest_start) + min_duration
    duration[earliest_start[:, None] + duration > latest_finish[:, None] * (1 + TOLERANCE)] = np.inf
    if np.isinf(duration).all(axis=1).any():
        return None
    span = min(period, float(latest_finish.max() - earliest_start.min()))
    build_tables = _build_mesh_tables if problem.chip.is_mesh else _build_cluster_tables
    fixed_w = costs.base_power_w + costs.rail_w
    fixed_w += float(costs.clusters.off_w @ np.diff(costs.clusters.core_start))
    fixed_j = fixed_w * period / costs.ticks_per_s
    window = earliest_start, latest_finish
    chain_weight = _build_chain_weights(problem, min_duration, cycle, *window)
    return Relaxation(*build_tables(problem, duration, span), *window, fixed_j, chain_weight)


def _build_chain_weights(
    problem: Problem,
    min_duration: Floats,
    cycle: CriticalCycle,
    earliest_start: Floats,
    latest_finish: Floats,
) -> Floats:
    """Rows for the longest task, `cycle` and the longest path that has a deadline.

    A chain that lies within `m` periods runs at most `m` tasks at a time, so each weighs `1 / m`.
    Only a clock that changes its point needs them.
    """
    if problem.chip.is_mesh or problem.dvfs == "static" or len(min_duration) > MAX_TIMED_TASKS:
        return np.empty((0, len(min_duration)))
    chains = [([int(min_duration.argmax())], 1), ([*cycle.tasks], cycle.delay)]
    if np.isfinite(latest_finish).any():
        path = _find_longest_path(problem, min_duration, np.isfinite(latest_finish))
        length = (latest_finish[path[-1]] - earliest_start[path[0]]) * (1 - 2 * TOLERANCE)
        chains.append((path, max(math.ceil(length / problem.period_ticks), 1)))
    weights = [np.bincount(tasks, None, len(min_duration)) / m for tasks, m in chains if tasks]
    return np.unique(weights, axis=0)


def _find_longest_path(problem: Problem, duration: Floats, is_allowed_end: Bools) -> list[int]:
    source, target = problem.tasks.source, problem.tasks.target
    finish = compute_earliest_starts(duration, source, target) + duration
    path, candidates = [], np.flatnonzero(is_allowed_end)
    while len(candidates):
        path.append(int(candidates[finish[candidates].argmax()]))
        candidates = source[target == path[-1]]
    return path[::-1]


def _compute_min_durations(problem: Problem) -> Floats:
    costs, tasks = problem.costs, np.arange(problem.graph.task_count)[:, None]
    if not problem.chip.is_mesh:
        return gather_task_costs(costs, tasks, *_list_cluster_points(costs))[0]
    by_speed = np.lexsort((costs.points.speed, costs.points.voltage_index))
    points = by_speed[np.diff(costs.points.voltage_index[by_speed], append=-1) != 0]
    return gather_task_costs(costs, tasks, costs.cores.top_speed.argmax(axis=1), points)[0]


def _list_cluster_points(costs: CostModel) -> tuple[Ints, Ints]:
    """Every operating point, after a core that has it."""
    cores = np.repeat(costs.clusters.core_start[:-1], np.diff(costs.clusters.point_start))
    return cores, np.arange(len(cores))


def _build_cluster_tables(
    problem: Problem, duration: Floats, span: float
) -> tuple[Demand, Supply, Ints]:
    """Core costs include gap energy for the whole period; task costs subtract it for `duration`."""
    costs, period, clusters = problem.costs, problem.period_ticks, problem.costs.clusters
    cores, points = _list_cluster_points(costs)
    cluster, is_runnable = costs.cores.cluster[cores], np.isfinite(duration)
    gap_w = np.minimum(costs.points.idle_w, _compute_min_sleep_power(costs, period)[cluster])
    amount = np.where(is_runnable, duration, 0.0)
    energy_j = gather_task_costs(costs, np.arange(len(duration))[:, None], cores, points)[1]
    demand = Demand(duration, amount, np.where(is_runnable, energy_j - gap_w * amount, np.inf))
    outside_w = gap_w
    if problem.dvfs == "task":
        outside_w = np.minimum.reduceat(gap_w, clusters.point_start[:-1])[cluster]
    core_j = gap_w * span + outside_w * (period - span) - clusters.off_w[cluster] * period
    core_counts = np.minimum(np.diff(clusters.core_start), len(duration))
    core_cluster = np.repeat(np.arange(len(core_counts)), core_counts)
    cost_j = np.where(core_cluster[:, None] == cluster, core_j, np.inf)
    return demand, Supply(np.full(cost_j.shape, span), cost_j, cost_j), core_cluster


def _build_mesh_tables(
    problem: Problem, duration: Floats, span: float
) -> tuple[Demand, Supply, Ints]:
    """At each voltage, a core's cost is a line in its work that lies below every level's."""
    costs, period, is_runnable = problem.costs, problem.period_ticks, np.isfinite(duration)
    cores = np.argsort(costs.cores.top_speed[-1], kind="stable")
    sleep_w = _compute_min_sleep_power(costs, period)[0]
    supply = Supply(*np.empty((3, len(cores), duration.shape[1])))
    for voltage in range(duration.shape[1]):
        points = np.flatnonzero(costs.points.voltage_index == voltage)
        speed, busy_w, idle_w, leakage_w = gather_core_costs(costs, cores, points[:, None])
        gap_w, amount = np.minimum(idle_w + leakage_w, sleep_w), speed * span
        full_j = ((busy_w + leakage_w) * span + gap_w * (period - span)) / costs.ticks_per_s
        max_amount = amount.max(axis=0)
        with np.errstate(all="ignore"):
            capacity_fraction = amount / max_amount
            line_full_j = np.fmin.reduce(full_j / capacity_fraction)
            intercept_j = np.where(
                capacity_fraction < 1,
                (full_j - capacity_fraction * line_full_j) / (1 - capacity_fraction),
                np.inf,
            )
        empty_j = np.minimum(gap_w * period / costs.ticks_per_s, intercept_j).min(axis=0)
        supply.amount[:, voltage] = max_amount
        supply.full_j[:, voltage] = np.where(max_amount > 0, line_full_j, np.inf)
        supply.empty_j[:, voltage] = np.where(max_amount > 0, empty_j, np.inf)
    demand = Demand(
        duration, costs.tasks.work[:, None] * is_runnable, np.where(is_runnable, 0.0, np.inf)
    )
    return demand, supply, np.zeros(len(cores), np.int64)


def _compute_min_sleep_power(costs: CostModel, period: float) -> Floats:
    """For each cluster, the least energy per second of a gap that is spent asleep."""
    if np.isinf(costs.clusters.sleep_time).all():
        return costs.clusters.sleep_time
    return _evaluate_extreme_gaps(costs, period)


@kernel
def _evaluate_extreme_gaps(costs: CostModel, period: float) -> Floats:
    """Energy per second is monotonic in the gap, so the shortest or the longest is least."""
    power_w = np.full(len(costs.clusters.sleep_time), np.inf)
    for cluster, min_gap in enumerate(costs.clusters.sleep_time):
        for gap in (min_gap, period):
            if 0 < gap <= period * (1 + TOLERANCE):
                energy_j = get_sleep_energy(costs, costs.clusters.core_start[cluster], gap)
                power_w[cluster] = min(power_w[cluster], energy_j * costs.ticks_per_s / gap)
    return power_w

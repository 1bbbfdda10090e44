"""The order of the tasks in a construction, and each task's share of the slack."""

import numpy as np

from manywatt.arrays import Floats
from manywatt.mapping.evaluation.periodic_windows import (
    compute_earliest_periodic_starts,
    compute_edge_lags,
    compute_latest_periodic_starts,
)
from manywatt.mapping.model.cost_model import gather_task_costs
from manywatt.mapping.model.problem import Problem
from manywatt.mapping.solvers.periodic.construction import Plan
from manywatt.mapping.solvers.periodic.core_modes import Platform

_BISECTION_STEPS = 6
_TYPICAL_HOPS = 4


def plan_packing(problem: Problem, platform: Platform) -> Plan:
    """Longest first, for a problem in which start times do not matter."""
    order = np.argsort(-_estimate_durations(platform)[0], kind="stable")
    unlimited, margin = np.full(len(order), np.inf), np.zeros(len(problem.costs.edges.source))
    return Plan(order, problem.task_release, unlimited, margin, False)


def plan_schedule(
    problem: Problem, platform: Platform, margin: Floats, slack_fractions: tuple[float, ...]
) -> list[Plan]:
    """A plan for each fraction of the slack that tasks may use; the rest is left for waiting.

    Durations are first stretched from the fastest lane's towards the cheapest's, as far as the
    deadlines and the delay edges allow, so that early tasks leave slack to later ones.
    """
    edges, period, topology = problem.costs.edges, problem.period_ticks, problem.costs.topology
    min_duration, min_energy_duration = _estimate_durations(platform)
    hops = min(_TYPICAL_HOPS, topology.max_hops)
    latency = (hops * topology.hop_time + edges.transfer_time + margin) * (
        edges.source != edges.target
    )

    def stretch_durations(stretch: float) -> tuple[Floats, Floats, Floats, bool]:
        duration = min_duration + stretch * (min_energy_duration - min_duration)
        lag = compute_edge_lags(edges, duration, latency, period)
        start, is_feasible = compute_earliest_periodic_starts(edges, lag, problem.task_release)
        return (
            duration,
            lag,
            start,
            is_feasible and bool((start + duration <= problem.task_deadline).all()),
        )

    stretch = 0.0
    for step in range(_BISECTION_STEPS * (problem.objective != "makespan")):
        stretch += 0.5 ** (step + 1) * stretch_durations(stretch + 0.5 ** (step + 1))[-1]
    duration, lag, start, is_feasible = stretch_durations(stretch)
    horizon = (start + duration).max() + len(start) * period * (problem.objective == "energy")
    deadline, release = np.minimum(problem.task_deadline, horizon), problem.task_release.copy()
    # A delay edge becomes a release for its target and a deadline for its source.
    delay_edges = np.flatnonzero((edges.delay > 0) & (edges.source != edges.target))
    source, target = edges.source[delay_edges], edges.target[delay_edges]
    release[target] = start[target] if is_feasible else release[target]
    np.minimum.at(deadline, source, start[target] - lag[delay_edges] + duration[source])
    lag[edges.delay > 0] = -np.inf
    latest_start = compute_latest_periodic_starts(edges, lag, deadline - duration)
    order = np.argsort(latest_start, kind="stable")
    slack = np.maximum(latest_start - start, 0.0)
    return [
        Plan(order, release, (latest_start + duration - (1 - fraction) * slack), margin, True)
        for fraction in (slack_fractions if is_feasible else slack_fractions[-1:])
    ]


def _estimate_durations(platform: Platform) -> tuple[Floats, Floats]:
    """Each task's duration on the fastest and on the cheapest of the queues' first lanes."""
    lanes, period = platform.queues.lane[platform.queues.start[:-1]], platform.lanes.period
    tasks = np.arange(len(platform.costs.tasks.work))
    duration, energy_j = gather_task_costs(
        platform.costs, tasks[:, None], lanes, platform.lanes.point[lanes]
    )
    min_duration = np.minimum(duration.min(axis=1), period)
    min_energy_duration = duration[
        tasks, np.where(duration <= period, energy_j, np.inf).argmin(axis=1)
    ]
    return min_duration, np.where(min_energy_duration <= period, min_energy_duration, min_duration)

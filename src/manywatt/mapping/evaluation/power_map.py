"""The spatial power map and the power trace of a timed solution."""

from typing import NamedTuple

import numpy as np

from manywatt.arrays import Floats
from manywatt.mapping.evaluation.energy import ClockSweep, EnergyBreakdown
from manywatt.mapping.evaluation.noc import Traffic
from manywatt.mapping.model.cost_model import CostModel, gather_task_costs
from manywatt.mapping.model.solution import Solution


class PowerMap(NamedTuple):
    """Average watts of each core of the chip, and the base power, which has no location."""

    core_w: Floats
    uniform_w: float


def compute_network_power_fractions(
    costs: CostModel, solution: Solution, traffic: Traffic | None
) -> Floats:
    """Each core's fraction of the network power: by flits sent in `traffic`, or else uniform."""
    core_count = int(costs.clusters.core_start[-1])
    load = np.bincount(solution.cores, minlength=core_count).astype(np.float64)
    if traffic and len(traffic.links) and not costs.has_shared_clocks:
        delayed = costs.edges.transfer_time[len(costs.tasks.source) : len(traffic.hop_start) - 1]
        flits = np.repeat(
            np.append(costs.tasks.succ_transfer_time, delayed), np.diff(traffic.hop_start)
        )
        load = np.bincount(traffic.links % core_count, flits, core_count).astype(np.float64)
    return load / load.sum()


def build_power_map(
    costs: CostModel,
    solution: Solution,
    breakdown: EnergyBreakdown,
    horizon_s: float,
    network_fractions: Floats,
) -> PowerMap:
    """`network_fractions` comes from `compute_network_power_fractions`."""
    core_j = breakdown.energy.network_j * network_fractions
    core_j[solution.cores] += breakdown.core_j
    return PowerMap(core_j / horizon_s, breakdown.energy.base_j / horizon_s)


def build_power_trace(
    costs: CostModel,
    solution: Solution,
    sweep: ClockSweep,
    breakdown: EnergyBreakdown,
    step_count: int,
) -> Floats:
    """Watts at `[step, powered core]` in equal steps of the horizon. A gap has its mean power."""
    task_count, core_count, horizon = len(sweep.order), len(solution.cores), sweep.horizon
    task_j = gather_task_costs(
        costs, np.arange(task_count), solution.task_core, solution.task_point
    )[1]
    by_core = sweep.order[np.argsort(solution.task_core[sweep.order], kind="stable")]
    core_j = breakdown.core_j
    edges, trace = np.linspace(0, horizon, step_count + 1), np.empty((step_count, core_count))
    for core, tasks in enumerate(np.split(by_core, np.bincount(solution.task_core).cumsum()[:-1])):
        times = np.column_stack(
            [sweep.start[tasks], sweep.start[tasks] + sweep.duration[tasks]]
        ).ravel()
        steps_j = np.column_stack([breakdown.gap_j[tasks], task_j[tasks]]).ravel()
        if sweep.is_periodic:
            times, steps_j = (
                np.add.outer([-horizon, 0, horizon], times).ravel(),
                np.tile(steps_j, 3),
            )
        else:
            times = np.concatenate([[-1e-12 * horizon], times, [(1 + 1e-12) * horizon]])
            steps_j = np.concatenate([[0.0], steps_j, [breakdown.gap_j[task_count + core]]])
        step_j = np.diff(np.interp(edges, np.maximum.accumulate(times), steps_j.cumsum()))
        trace[:, core] = step_j + (core_j[core] - step_j.sum()) / step_count  # switches
    return trace * (step_count * costs.ticks_per_s / horizon)

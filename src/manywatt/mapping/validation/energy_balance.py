"""A design's energy, from the equations of the model alone."""

from typing import NamedTuple

import numpy as np

from manywatt.arrays import Floats, Ints
from manywatt.chip import Sleep
from manywatt.chip.clusters import SLEEP_TOLERANCE
from manywatt.mapping.evaluation.design import Design
from manywatt.mapping.evaluation.energy import Energy
from manywatt.mapping.validation.core_rules import unroll_cluster
from manywatt.mapping.validation.faults import list_successions
from manywatt.mapping.validation.task_costs import TaskCosts, find_core_clusters


class _Gaps(NamedTuple):
    """Each gap of each core, with a task of that core."""

    task: Ints
    start_s: Floats
    length_s: Floats


def recompute_energy(design: Design, costs: TaskCosts, network_j: float) -> tuple[Energy, Floats]:
    """The total, and the joules of each listed core."""
    gaps, chip = _list_gaps(design, costs.duration_s), design.chip
    powered = np.unique(design.task_core)
    gap_leakage_j, switch_j = (
        costs.leakage_w[gaps.task] * gaps.length_s,
        np.zeros(len(costs.busy_w)),
    )
    if chip.is_mesh:
        idle_j = costs.idle_w[gaps.task] * gaps.length_s
        sleep_j = _compute_sleep_energy(chip.core.sleep, gaps.length_s)
        fixed_w = chip.islands.rail_w * len(np.unique(design.voltage[powered].round(6)))
    else:
        idle_j, sleep_j, switch_j = _compute_cluster_gaps(design, costs, gaps)
        fixed_w = sum(cluster.off_w * cluster.core_count for cluster in chip.clusters)
        fixed_w -= sum(chip.clusters[index].off_w for index in find_core_clusters(design)[powered])
    is_awake = sleep_j >= idle_j + gap_leakage_j
    task_j = (costs.busy_w + costs.leakage_w) * costs.duration_s + switch_j
    task_j += np.bincount(gaps.task, np.minimum(sleep_j, idle_j + gap_leakage_j), len(task_j))
    energy = Energy(
        busy_j=float(costs.busy_w @ costs.duration_s),
        idle_j=float(idle_j[is_awake].sum()),
        leakage_j=float(costs.leakage_w @ costs.duration_s + gap_leakage_j[is_awake].sum()),
        network_j=network_j,
        sleep_j=float(sleep_j[~is_awake].sum()),
        switch_j=float(switch_j.sum()),
        base_j=(chip.base_power_w + fixed_w) * design.horizon_s,
    )
    return energy, np.bincount(design.task_core, task_j, len(design.sites)).astype(np.float64)


def _list_gaps(design: Design, duration_s: Floats) -> _Gaps:
    before, after, length_s = list_successions(design, design.task_core, design.start_s, duration_s)
    start_s = design.start_s[before] + duration_s[before]
    if design.period_s:
        return _Gaps(before, start_s % design.horizon_s, np.maximum(length_s, 0.0))
    tasks = np.arange(design.graph.task_count)
    first, last = np.delete(tasks, after), np.delete(tasks, before)
    lengths_s = length_s, design.start_s[first], design.horizon_s - design.finish_s[last]
    return _Gaps(
        np.concatenate([before, first, last]),
        np.concatenate([start_s, np.zeros(len(first)), design.finish_s[last]]),
        np.maximum(np.concatenate(lengths_s), 0.0),
    )


def _compute_sleep_energy(sleep: Sleep | None, length_s: Floats) -> Floats:
    if sleep is None:
        return np.full(len(length_s), np.inf)
    asleep_s = length_s - sleep.transition_s
    is_long_enough = asleep_s >= -SLEEP_TOLERANCE * sleep.transition_s
    return np.where(is_long_enough, sleep.transition_j + sleep.power_w * asleep_s, np.inf)


def _compute_cluster_gaps(
    design: Design, costs: TaskCosts, gaps: _Gaps
) -> tuple[Floats, Floats, Floats]:
    """Each gap's energy awake and asleep, and that of the switch before each task."""
    assert design.operating_point is not None
    task_cluster = find_core_clusters(design)[design.task_core]
    idle_j, sleep_j, switch_j = (
        np.zeros(len(gaps.task)),
        np.zeros(len(gaps.task)),
        np.zeros(len(task_cluster)),
    )
    for index in np.unique(task_cluster):
        cluster, is_in_cluster = design.chip.clusters[index], task_cluster[gaps.task] == index
        members = np.flatnonzero(task_cluster == index)
        tasks, start_s = unroll_cluster(design, members, costs.duration_s)
        points = design.operating_point[tasks[: len(members) + 1]]
        switch_j[tasks[1 : len(points)]] = cluster.switch_j * (np.diff(points) != 0)
        # A cluster idles at a task's point from that task's start until the next start.
        knots_s = np.concatenate([[-design.horizon_s], start_s[1:], [2 * design.horizon_s]])
        integral_j = np.append(0.0, np.cumsum(costs.idle_w[tasks] * np.diff(knots_s)))
        ends_s = np.stack(
            [
                gaps.start_s[is_in_cluster],
                gaps.start_s[is_in_cluster] + gaps.length_s[is_in_cluster],
            ]
        )
        idle_j[is_in_cluster] = np.diff(np.interp(ends_s, knots_s, integral_j), axis=0)[0]
        sleep_j[is_in_cluster] = _compute_sleep_energy(cluster.sleep, gaps.length_s[is_in_cluster])
    return idle_j, sleep_j, switch_j

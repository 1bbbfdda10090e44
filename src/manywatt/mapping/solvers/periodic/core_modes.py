"""The lanes that tasks are assigned to. A lane is a core at one operating point."""

from typing import NamedTuple

import numpy as np

from manywatt.arrays import Floats, Ints
from manywatt.graphs.paths import compute_group_offsets
from manywatt.mapping.model.cost_model import (
    CostModel,
    gather_core_costs,
    gather_task_costs,
    select_cost_model,
)
from manywatt.mapping.model.problem import Problem
from manywatt.mapping.model.topology import select_cores

_CENTER_COUNT = 8
_CORE_RESERVE = 1.03
_HOPS_PER_RADIUS = 1.4  # The hops of a message per hop between one of its cores and the center.


class Configuration(NamedTuple):
    """The operating points of each cluster's lanes, as `points[cluster][slot]`.

    A core of a mesh uses one slot. A cluster with two slots spends the fraction
    `second_share[cluster]` of the period at its second point.
    """

    points: tuple[tuple[int, ...], ...]
    second_share: tuple[float, ...]


class Lanes(NamedTuple):
    """Lane `core * slot_count + slot` runs tasks at `point` for up to `capacity` in a period.

    `core` indexes `cores`. A lane that must stay empty has a negative capacity. `island` is by
    core; the other arrays are by lane. `peak_w` is the highest power of any task.
    """

    cores: Ints
    island: Ints
    core: Ints
    point: Ints
    voltage_index: Ints
    capacity: Floats
    peak_w: Floats
    slot_count: int
    period: float
    is_mesh: bool


class LaneQueues(NamedTuple):
    """Queue `q` lists the lanes `lane[start[q]:start[q + 1]]` of one point, the best first.

    A construction opens at most `quota[q]` of them.
    """

    start: Ints
    lane: Ints
    quota: Ints


class Platform(NamedTuple):
    """`costs` has a core for each lane."""

    configuration: Configuration
    costs: CostModel
    lanes: Lanes
    queues: LaneQueues


class Adjacency(NamedTuple):
    """The edges at task `t` are `edge[start[t]:start[t + 1]]`, and lead to `neighbor`.

    `link_time` is how much of the period a sent edge takes from a link that all such edges share.
    `max_message_j` limits the energy of each task's messages.
    """

    start: Ints
    edge: Ints
    neighbor: Ints
    link_time: Floats
    max_message_j: Floats


def build_adjacency(problem: Problem) -> Adjacency:
    """On a mesh only a message that is longer than the period has a `link_time`."""
    costs, edges, mesh = problem.costs, problem.costs.edges, problem.chip.mesh
    edge = np.tile(np.flatnonzero(edges.source != edges.target), 2).astype(np.int32)
    task = np.append(edges.source[edge[: len(edge) // 2]], edges.target[edge[: len(edge) // 2]])
    order = np.argsort(task, kind="stable")
    neighbor = np.roll(task, len(task) // 2)[order].astype(np.int32)
    is_limiting = (edges.transfer_time > problem.period_ticks) | (not problem.chip.is_mesh)
    link_time = edges.transfer_time * is_limiting * (problem.noc != "ideal")
    max_hops = min(mesh.columns + mesh.rows + mesh.layers, costs.topology.max_hops)
    max_j = max_hops * edges.hop_j + costs.crossing_j * edges.transfer_time
    task_count = problem.graph.task_count
    max_message_j = np.bincount(task, max_j[edge], task_count).astype(float)
    start = compute_group_offsets(task, task_count)
    return Adjacency(start, edge[order], neighbor, link_time, max_message_j)


def build_platform(
    problem: Problem, configuration: Configuration, required_cores: Ints, *, has_windows: bool
) -> Platform:
    """The lanes of the cores that are worth using, and of `required_cores`.

    With `has_windows`, each point of a cluster has its own window of the period.
    """
    costs, period, is_mesh = problem.costs, problem.period_ticks, problem.chip.is_mesh
    slot_count = max(map(len, configuration.points))
    points = np.array([(row + row[:1] * slot_count)[:slot_count] for row in configuration.points])
    select_queues = _select_mesh_queues if is_mesh else _select_cluster_queues
    queues, quota = select_queues(problem, configuration)
    cores = np.unique(np.concatenate([required_cores, *(cores for _, cores in queues)]))
    cluster = costs.cores.cluster[cores]
    lane_core, point = np.repeat(cores, slot_count), points[cluster].ravel().astype(np.int32)
    capacity = np.full(points.shape, period)
    for index, row in enumerate(configuration.points):
        capacity[index, len(row) :] = -1.0
        has_many_cores = np.diff(costs.clusters.core_start)[index] > 1
        if has_windows and len(row) > 1 and has_many_cores and not is_mesh:
            fraction = configuration.second_share[index]
            available = max(period - 2 * costs.clusters.switch_time[index], 0.0)
            capacity[index] = available * (1 - fraction), available * fraction
    lanes = Lanes(
        cores.astype(np.int32),
        np.unique(_find_islands(problem, cores), return_inverse=True)[1].astype(np.int32),
        np.arange(len(point)) // slot_count,
        point,
        costs.points.voltage_index[point],
        capacity[cluster].ravel(),
        _compute_peak_powers(problem, lane_core, point),
        slot_count,
        period,
        is_mesh,
    )
    queued = [np.searchsorted(cores, queue) * slot_count + slot for slot, queue in queues]
    start = np.cumsum([0, *map(len, queued)])
    lane_costs = select_cost_model(costs, lane_core, select_cores(costs.topology, lane_core, point))
    lane_queues = LaneQueues(start, np.concatenate(queued).astype(np.int64), quota)
    return Platform(configuration, lane_costs, lanes, lane_queues)


def _compute_peak_powers(problem: Problem, core: Ints, point: Ints) -> Floats:
    costs = problem.costs
    if problem.constraints.peak_power_w is None:
        return np.zeros(len(core))
    if problem.chip.is_mesh:
        core_costs = gather_core_costs(costs, core, point)
        return core_costs.busy_w + core_costs.leakage_w
    points, first, index = np.unique(point, return_index=True, return_inverse=True)
    tasks = np.arange(problem.graph.task_count)[:, None]
    duration_s, energy_j = gather_task_costs(costs, tasks, core[first], points)
    is_runnable = np.isfinite(duration_s) & (duration_s > 0)
    power_w = np.divide(energy_j, duration_s, out=np.zeros(is_runnable.shape), where=is_runnable)
    return np.asarray(power_w.max(axis=0)[index])


def _find_islands(problem: Problem, cores: Ints) -> Ints:
    if not problem.chip.is_mesh:
        return cores
    islands, (x, y, z) = problem.chip.islands, (axis[cores] for axis in problem.costs.topology[:3])
    return np.asarray(problem.chip.mesh.get_site(x // islands.columns, y // islands.rows, z))


def _select_cluster_queues(
    problem: Problem, configuration: Configuration
) -> tuple[list[tuple[int, Ints]], Ints]:
    """The slot and the cores of each queue, and each queue's quota."""
    core_start, task_count = problem.costs.clusters.core_start, problem.graph.task_count
    queues: list[tuple[int, Ints]] = [
        (slot, np.arange(*core_start[cluster : cluster + 2])[:task_count])
        for cluster, points in enumerate(configuration.points)
        for slot in range(len(points))
    ]
    return queues, np.full(len(queues), task_count)


def _select_mesh_queues(
    problem: Problem, configuration: Configuration
) -> tuple[list[tuple[int, Ints]], Ints]:
    """Order the cores by their energy per cycle, messages to the best center included."""
    costs, points = problem.costs, np.array(configuration.points[0])
    cores, total_work = np.arange(problem.chip.core_count), costs.tasks.work.sum()
    speed, busy_w, _, leakage_w = gather_core_costs(costs, cores, points[:, None])
    cycle_j = (busy_w + leakage_w) / np.maximum(speed, 1e-9) / costs.ticks_per_s
    island = _find_islands(problem, cores)
    island_size = np.bincount(island)[island]
    cycle_j = np.array([np.bincount(island, row)[island] / island_size for row in cycle_j])
    mean_speed = np.maximum(speed.mean(axis=1), 1e-9)
    required_speed = _CORE_RESERVE * total_work / problem.period_ticks
    used_count = int(min(required_speed / mean_speed[0] + 1, len(cores), len(costs.tasks.work)))
    position = np.array(costs.topology[:3])
    by_energy = np.argsort(cycle_j[0], kind="stable")[: 4 * used_count]
    centers = [*position[:, by_energy[:: -(-len(by_energy) // _CENTER_COUNT)]].T]
    centers.append(position.max(axis=1) // 2)
    hop_j = _HOPS_PER_RADIUS * costs.edges.hop_j.sum() / total_work
    message_j = min(
        (hop_j * abs(position - center[:, None]).sum(axis=0) for center in centers),
        key=lambda distance_j: np.partition(cycle_j[0] + distance_j, used_count - 1)[
            :used_count
        ].sum(),
    )
    order = np.argsort(cycle_j + message_j, kind="stable")[:, : 2 * len(costs.tasks.work) + 16]
    # If cores are scarce, the slow levels must leave enough of them to the fastest.
    spare_speed, deficit = (
        len(cores) * mean_speed.max() - required_speed,
        mean_speed.max() - mean_speed,
    )
    quota = np.where(deficit > 0, spare_speed / np.maximum(deficit, 1e-9), len(cores))
    # The cheapest cores tend to be slow, so a last queue holds the fastest.
    fastest = np.lexsort((cycle_j[-1] + message_j, -speed[-1]))[: order.shape[1] // 4 + 1]
    quota = np.append(quota.clip(0, len(cores)), len(cores)).astype(np.int64)
    return [*enumerate(order), (len(points) - 1, fastest)], quota

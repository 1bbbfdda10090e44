"""The cost of a task, a gap and a message. Every solver and the evaluator read them here.

Time is in ticks: nominal cycles on a mesh, and seconds on a chip of clusters. A `core` is an index
into `CostModel.cores`, and a `point` is an index into `CostModel.points`.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from manywatt.arrays import Floats, Ints
from manywatt.chip.clusters import SLEEP_TOLERANCE
from manywatt.compiled import inline, kernel
from manywatt.mapping.model.task_arrays import TaskArrays
from manywatt.mapping.model.topology import Topology, count_message_hops, get_transfer_latency

NO_PROFILE = -1


class PointTable(NamedTuple):
    """The operating points of all clusters in turn, for a core without process variation.

    `speed` is in work cycles per tick, and is 0 where only a profile gives costs. `frequency` is
    in clock cycles per tick. `voltage` and `frequency` are NaN where the chip does not state them.
    `voltage_index` is a row of `CoreTable.top_speed`; `column` is one of `ProfileTable`.
    """

    voltage: Floats
    frequency: Floats
    speed: Floats
    busy_w: Floats
    idle_w: Floats
    leakage_w: Floats
    voltage_index: Ints
    column: Ints


class CoreTable(NamedTuple):
    """Each core's cluster, its speed limit at `[voltage_index, core]` and its relative leakage."""

    cluster: Ints
    top_speed: Floats
    leakage_factor: Floats


class ClusterTable(NamedTuple):
    """Cluster `c` has the points `point_start[c]:point_start[c + 1]`, and likewise its cores.

    A mesh is one cluster whose cores have separate clocks. `sleep_time` is inf without sleep.
    """

    point_start: Ints
    core_start: Ints
    off_w: Floats
    switch_time: Floats
    switch_j: Floats
    sleep_w: Floats
    sleep_time: Floats
    sleep_j: Floats


class ProfileTable(NamedTuple):
    """Measured costs at `[row[task], points.column[point]]`; inf where the task cannot run."""

    row: Ints
    duration: Floats
    power_w: Floats


class EdgeTable(NamedTuple):
    """The graph's edges, then its delay edges. `delay` is in iterations."""

    source: Ints
    target: Ints
    delay: Ints
    transfer_time: Floats
    hop_j: Floats


class CostModel(NamedTuple):
    """The tables of one graph on one die. `crossing_j` is per tick of an edge's transfer time."""

    tasks: TaskArrays
    edges: EdgeTable
    topology: Topology
    points: PointTable
    cores: CoreTable
    clusters: ClusterTable
    profile: ProfileTable
    ticks_per_s: float
    has_shared_clocks: bool
    base_power_w: float
    rail_w: float
    crossing_j: float


class CoreCosts(NamedTuple):
    """Cores at given points. A powered core draws `leakage_w` besides `busy_w` or `idle_w`."""

    speed: Floats
    busy_w: Floats
    idle_w: Floats
    leakage_w: Floats


@inline
def get_speed(costs: CostModel, core: int, point: int) -> float:
    """The speed of `point`, limited to the maximum speed of `core` at that voltage."""
    top_speed = costs.cores.top_speed[costs.points.voltage_index[point], core]
    return float(min(costs.points.speed[point], top_speed))


@inline
def get_work_duration(work: float, speed: float) -> float:
    """The duration of `work` cycles, for a kernel that has gathered `get_speed` beforehand."""
    return work / speed


@inline
def get_task_duration(costs: CostModel, task: int, core: int, point: int) -> float:
    """The ticks that `task` takes on `core` at `point`; inf where it cannot run."""
    row = costs.profile.row[task]
    if row != NO_PROFILE:
        return float(costs.profile.duration[row, costs.points.column[point]])
    speed, work = get_speed(costs, core, point), costs.tasks.work[task]
    if speed > 0:
        return get_work_duration(work, speed)
    return 0.0 if work == 0 and costs.has_shared_clocks else np.inf


@inline
def get_activity(costs: CostModel, core: int, point: int) -> float:
    """The dynamic power factor: the speed of `core` over the nominal speed of `point`."""
    speed = costs.points.speed[point]
    return get_speed(costs, core, point) / speed if speed > 0 else 1.0


@inline
def get_idle_power(costs: CostModel, core: int, point: int) -> float:
    """The idle watts of `core` at `point`, excluding leakage."""
    return float(costs.points.idle_w[point] * get_activity(costs, core, point))


@inline
def get_leakage_power(costs: CostModel, core: int, point: int) -> float:
    return float(costs.points.leakage_w[point] * costs.cores.leakage_factor[core])


@inline
def get_task_power(costs: CostModel, task: int, core: int, point: int) -> float:
    """The watts of `task` on `core` at `point`, excluding leakage."""
    row = costs.profile.row[task]
    if row != NO_PROFILE:
        return float(costs.profile.power_w[row, costs.points.column[point]])
    return float(costs.points.busy_w[point] * get_activity(costs, core, point))


@inline
def get_task_energy(costs: CostModel, task: int, core: int, point: int) -> float:
    """The joules of `task` on `core` at `point`, including leakage; inf where it cannot run."""
    duration = get_task_duration(costs, task, core, point)
    power_w = get_task_power(costs, task, core, point) + get_leakage_power(costs, core, point)
    return power_w * duration / costs.ticks_per_s if duration < np.inf else np.inf


@inline
def get_sleep_energy(costs: CostModel, core: int, gap: float) -> float:
    """The joules of sleeping through a gap; inf if the core cannot, or the gap is too short."""
    clusters, cluster = costs.clusters, costs.cores.cluster[core]
    sleep_duration = gap - clusters.sleep_time[cluster]
    if not gap >= clusters.sleep_time[cluster] * (1 - SLEEP_TOLERANCE):
        return np.inf
    return float(
        clusters.sleep_j[cluster] + clusters.sleep_w[cluster] * sleep_duration / costs.ticks_per_s
    )


@inline
def get_gap_energy(costs: CostModel, core: int, point: int, gap: float) -> float:
    """The joules of a gap at one operating point: awake or asleep, whichever is less."""
    awake_w = get_idle_power(costs, core, point) + get_leakage_power(costs, core, point)
    return min(awake_w * gap / costs.ticks_per_s, get_sleep_energy(costs, core, gap))


@inline
def get_message_latency(costs: CostModel, edge: int, source_core: int, target_core: int) -> float:
    """The ticks that `edge` takes from `source_core` to `target_core`, excluding queueing."""
    transfer_time = costs.edges.transfer_time[edge]
    return get_transfer_latency(costs.topology, source_core, target_core, transfer_time)


@inline
def get_message_energy(costs: CostModel, edge: int, source_core: int, target_core: int) -> float:
    """The joules of `edge`, including domain crossings if `costs.topology.point` is set."""
    topology, transfer_time = costs.topology, costs.edges.transfer_time[edge]
    hops = count_message_hops(topology, source_core, target_core, transfer_time)
    is_crossing = (
        costs.crossing_j > 0 and topology.point[source_core] != topology.point[target_core]
    )
    return float(hops * costs.edges.hop_j[edge] + is_crossing * costs.crossing_j * transfer_time)


def select_cost_model(costs: CostModel, cores: Ints, topology: Topology) -> CostModel:
    """The model whose core `i` is `cores[i]`, with `topology` for those cores."""
    table = costs.cores
    top_speed = table.top_speed.take(cores, axis=1)
    selected = CoreTable(table.cluster[cores], top_speed, table.leakage_factor[cores])
    return costs._replace(topology=topology, cores=selected)


def gather_core_costs(costs: CostModel, cores: ArrayLike, points: ArrayLike) -> CoreCosts:
    """Speed and power for tasks without a profile. `cores` and `points` broadcast."""
    core, point = np.broadcast_arrays(cores, points)
    columns = np.empty((len(CoreCosts._fields), core.size))
    _fill_core_costs(costs, core.astype(np.int32).ravel(), point.astype(np.int32).ravel(), columns)
    return CoreCosts(*columns.reshape(len(columns), *core.shape))


def gather_task_costs(
    costs: CostModel, tasks: ArrayLike, cores: ArrayLike, points: ArrayLike
) -> tuple[Floats, Floats]:
    """`get_task_duration` and `get_task_energy` over index arrays that broadcast."""
    indices = np.broadcast_arrays(tasks, cores, points)
    task, core, point = (index.astype(np.int32).ravel() for index in indices)
    duration, energy_j = np.empty(indices[0].shape), np.empty(indices[0].shape)
    _fill_task_costs(costs, task, core, point, duration.reshape(-1), energy_j.reshape(-1))
    return duration, energy_j


@kernel
def _fill_core_costs(costs: CostModel, cores: Ints, points: Ints, columns: Floats) -> None:
    for index in range(len(cores)):
        core, point = cores[index], points[index]
        columns[0, index] = get_speed(costs, core, point)
        columns[1, index] = costs.points.busy_w[point] * get_activity(costs, core, point)
        columns[2, index] = get_idle_power(costs, core, point)
        columns[3, index] = get_leakage_power(costs, core, point)


@kernel
def _fill_task_costs(
    costs: CostModel, tasks: Ints, cores: Ints, points: Ints, duration: Floats, energy_j: Floats
) -> None:
    for index in range(len(tasks)):
        duration[index] = get_task_duration(costs, tasks[index], cores[index], points[index])
        energy_j[index] = get_task_energy(costs, tasks[index], cores[index], points[index])

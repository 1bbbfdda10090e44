"""The part of a state's cost that depends on start times."""

from typing import NamedTuple

import numpy as np

from manywatt.arrays import Floats, Ints
from manywatt.compiled import inline
from manywatt.mapping.evaluation.periodic_placement import (
    Operations,
    Precedences,
    Resources,
    create_resources,
    place_operations,
)
from manywatt.mapping.evaluation.periodic_timetable import Timetable, create_timetable
from manywatt.mapping.model.cost_model import CostModel, get_gap_energy, get_message_latency
from manywatt.mapping.model.problem import DEADLINE_TOLERANCE
from manywatt.mapping.solvers.periodic.core_modes import Lanes, Platform
from manywatt.mapping.solvers.periodic.state import LOAD_TOLERANCE, State

_MAX_PASSES = 3
_GAP_STORAGE, _MIN_GAP_CAPACITY = 1_000_000, 64


class Sequencing(NamedTuple):
    """The order in which tasks are placed, and the earliest start of each, with the proposal.

    `start` is the accepted schedule. `by_phase` lists the tasks by their start within the period.
    """

    order: Ints
    earliest_start: Floats
    trial_order: Ints
    trial_earliest_start: Floats
    release: Floats
    start: Floats
    position: Ints
    by_phase: Ints
    phase: Floats


class Schedule(NamedTuple):
    """Storage for placing tasks on an ideal network, where a sent edge waits for its `margin`."""

    edges: Precedences
    operations: Operations
    resources: Resources
    table: Timetable
    deadline: Floats
    margin: Floats
    core_time: Floats
    cluster_point: Ints


def create_sequencing(order: Ints, earliest_start: Floats, release: Floats) -> Sequencing:
    order, count = order.astype(np.int32), len(order)
    return Sequencing(
        order, earliest_start.copy(), order.copy(), earliest_start.copy(), release,
        np.zeros(count), np.argsort(order), np.arange(count), np.zeros(count),
    )  # fmt: skip


def create_schedule(
    platform: Platform, edges: Precedences, deadline: Floats, margin: Floats
) -> Schedule:
    """Each lane is a resource."""
    lanes, clusters, task_count = platform.lanes, platform.costs.clusters, len(deadline)
    resources, cluster = create_resources(len(lanes.point)), platform.costs.cores.cluster
    if not lanes.is_mesh and lanes.slot_count > 1:
        has_switches = np.array([len(row) > 1 for row in platform.configuration.points])[cluster]
        resources.point[:] = lanes.point
        resources.sibling_start[:] = np.searchsorted(cluster, cluster)
        resources.sibling_end[:] = np.searchsorted(cluster, cluster, "right") * has_switches
        resources.switch_time[:] = clusters.switch_time[cluster]
    gap_capacity = min(task_count + 1, max(_GAP_STORAGE // len(cluster), _MIN_GAP_CAPACITY))
    duration, release, start = np.zeros((3, task_count))
    order, resource = np.zeros((2, task_count), np.int32)
    no_indices = np.empty(0, np.int64)
    return Schedule(
        edges._replace(latency=np.zeros(len(edges.source))),
        Operations(order, resource, duration, release, start, no_indices, 0.0, no_indices),
        resources,
        create_timetable(np.full(len(cluster), gap_capacity)),
        deadline,
        margin,
        np.zeros(len(lanes.cores)),
        np.zeros(len(clusters.off_w), np.int64),
    )


@inline
def place_trial(
    costs: CostModel,
    state: State,
    sequencing: Sequencing,
    schedule: Schedule,
    period: float,
    policy: int,
) -> tuple[float, float]:
    """The total lateness and the makespan of the proposal. An overload lengthens the period."""
    edges, operations, lane = schedule.edges, schedule.operations, state.trial_lane
    for task in range(len(lane)):
        operations.order[task], operations.resource[task] = sequencing.trial_order[task], lane[task]
        operations.duration[task] = state.trial_duration[task]
        operations.release[task] = sequencing.trial_earliest_start[task]
        if state.lane_load[lane[task]] > period * (1 + LOAD_TOLERANCE):
            period = state.lane_load[lane[task]] * (1 + LOAD_TOLERANCE)
    for edge in range(len(edges.source)):
        latency = get_message_latency(
            costs, edge, lane[edges.source[edge]], lane[edges.target[edge]]
        )
        edges.latency[edge] = latency + schedule.margin[edge] * (latency > 0)
    lateness = place_operations(
        edges, operations, schedule.resources, schedule.table, period, policy, _MAX_PASSES
    )
    makespan = 0.0
    for task in range(len(lane)):
        finish = operations.start[task] + operations.duration[task]
        makespan = max(makespan, finish)
        if finish > schedule.deadline[task] * (1 + DEADLINE_TOLERANCE):
            lateness += finish - schedule.deadline[task]
    return lateness, makespan


@inline
def sum_gap_energy(
    costs: CostModel, lanes: Lanes, sequencing: Sequencing, schedule: Schedule
) -> float:
    """The joules of the trial's gaps and switches. A gap idles at its cluster's last point."""
    operations, energy_j = schedule.operations, 0.0
    _sort_by_phase(sequencing, operations.start, lanes.period)
    for iteration in range(2):  # The first iteration only finds each core's last finish.
        for task in sequencing.by_phase:
            lane, start = (
                operations.resource[task],
                sequencing.phase[task] + iteration * lanes.period,
            )
            core, cluster, point = lanes.core[lane], costs.cores.cluster[lane], lanes.point[lane]
            if iteration:
                gap = max(start - schedule.core_time[core], 0.0)
                idle_point = point if lanes.is_mesh else schedule.cluster_point[cluster]
                energy_j += get_gap_energy(costs, lane, idle_point, gap)
                is_switch = point != schedule.cluster_point[cluster]
                energy_j += costs.clusters.switch_j[cluster] * is_switch
            schedule.core_time[core] = start + operations.duration[task]
            schedule.cluster_point[cluster] = point
    return energy_j


@inline
def settle_sequencing(sequencing: Sequencing, start: Floats, is_accepted: bool) -> None:
    """Commit the proposal, whose tasks start at `start`, or revert it."""
    for index in range(len(start)):
        if is_accepted:
            sequencing.order[index] = sequencing.trial_order[index]
            sequencing.position[sequencing.order[index]] = index
            sequencing.earliest_start[index] = sequencing.trial_earliest_start[index]
            sequencing.start[index] = start[index]
        else:
            sequencing.trial_order[index] = sequencing.order[index]
            sequencing.trial_earliest_start[index] = sequencing.earliest_start[index]


@inline
def _sort_by_phase(sequencing: Sequencing, start: Floats, period: float) -> None:
    """Shell sort, which is quick on the previous trial's order and needs no allocation."""
    by_phase, phase = sequencing.by_phase, sequencing.phase
    for task in range(len(start)):
        phase[task] = start[task] - np.floor(start[task] / period) * period
    stride = len(start) // 16 + 1
    while stride:
        for end in range(stride, len(start)):
            task, index = by_phase[end], end
            while index >= stride and phase[by_phase[index - stride]] > phase[task]:
                by_phase[index] = by_phase[index - stride]
                index -= stride
            by_phase[index] = task
        stride = stride // 5 + 1 if stride > 1 else 0

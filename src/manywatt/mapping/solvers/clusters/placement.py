"""The cost of one mode between the placed tasks and the latest starts of all the others."""

from typing import NamedTuple

import numpy as np

from manywatt.compiled import inline
from manywatt.mapping.model.problem import DEADLINE_TOLERANCE
from manywatt.mapping.solvers.clusters.power_budget import find_powered_start, get_extra_power
from manywatt.mapping.solvers.clusters.state import (
    NONE,
    PassInput,
    PassParameters,
    Schedule,
    Workspace,
)
from manywatt.mapping.solvers.clusters.tables import FORWARD, Adjacency


class Placement(NamedTuple):
    """`penalty_j` prices the mode's lateness and its changes of operating point."""

    point: int
    slot: int
    start: float
    epoch_ready: float
    penalty_j: float
    is_on_late_path: bool


@inline
def get_ready_time(
    inputs: PassInput, schedule: Schedule, workspace: Workspace, row: int, cluster: int, time: float
) -> float:
    """The latest of `time` and the arrivals in `cluster` over the edges of `row`."""
    edges = inputs.precedence
    for entry in range(edges.row_start[row], edges.row_start[row + 1]):
        neighbor = edges.neighbor[entry]
        latency = edges.weight[entry] * (workspace.task_cluster[neighbor] != cluster)
        time = max(time, schedule.finish[neighbor] + latency)
    return time


@inline
def get_task_window(
    inputs: PassInput,
    schedule: Schedule,
    workspace: Workspace,
    parameters: PassParameters,
    task: int,
    cluster: int,
) -> tuple[float, float]:
    """The earliest start and the latest finish that the task's edges and own limits allow."""
    forward, backward = task, task + len(schedule.order)
    deadline = min(inputs.deadline[task], parameters.horizon)
    head = get_ready_time(inputs, schedule, workspace, forward, cluster, inputs.release[task])
    tail = get_ready_time(inputs, schedule, workspace, backward, cluster, -deadline)
    return (head, -tail) if parameters.direction == FORWARD else (tail, -head)


@inline
def get_message_change(edges: Adjacency, workspace: Workspace, task: int, cluster: int) -> float:
    """The joules of messages that moving `task` to `cluster` adds."""
    change_j, current = 0.0, workspace.task_cluster[task]
    for row in (task, task + len(workspace.task_cluster)):
        for entry in range(edges.row_start[row], edges.row_start[row + 1]):
            other = workspace.task_cluster[edges.neighbor[entry]]
            change_j += edges.weight[entry] * (int(other == current) - int(other == cluster))
    return change_j


@inline
def get_net_energy(inputs: PassInput, task: int, point: int) -> float:
    """A mode's joules, less those of the gap that it fills; inf if it is forbidden."""
    column, cluster = inputs.column[point], inputs.cluster[point]
    duration = inputs.duration[task, column]
    if duration == np.inf:
        return np.inf
    net_j = inputs.energy_j[task, column] - inputs.gap_w[cluster] * duration
    return float(net_j * inputs.energy_weight[cluster])


@inline
def find_best_slot(
    workspace: Workspace, direction: int, slots: tuple[int, int], ready: float
) -> int:
    """The core that became free last before `ready`, or else the first to become free."""
    slot = slots[0]
    for other in range(slots[0] + 1, slots[1]):
        slot += workspace.slot_time[direction, other] <= ready
    return slot


@inline
def evaluate_placement(
    inputs: PassInput,
    schedule: Schedule,
    workspace: Workspace,
    parameters: PassParameters,
    task: int,
    point: int,
) -> Placement:
    """Where `task` would start at `point`. It must already be off the previous pass's core."""
    cluster, direction = inputs.cluster[point], parameters.direction
    slots = inputs.slot_start[cluster], inputs.slot_start[cluster + 1]
    ready, due = get_task_window(inputs, schedule, workspace, parameters, task, cluster)
    epoch_ready, penalty_j = -np.inf, 0.0
    if inputs.is_per_task:
        epoch_ready, epoch_due, penalty_j = _get_epoch_window(
            inputs, schedule, workspace, direction, point
        )
        ready, due = max(ready, epoch_ready), min(due, epoch_due)
    duration, overload = inputs.duration[task, inputs.column[point]], 0.0
    if inputs.power_budget_w < np.inf:
        available_w = inputs.power_budget_w - get_extra_power(inputs, task, point)
        ready = find_powered_start(workspace, ready, available_w)
        overload = (available_w < 0) * 1e3 * parameters.horizon
        overload *= -available_w / (abs(inputs.power_budget_w) - min(available_w, 0.0) + 1e-30)
    slot = find_best_slot(workspace, direction, slots, ready)
    start = max(ready, workspace.slot_time[direction, slot])
    finish = start + duration
    # A critical task may displace others from a full cluster: they can move in later passes.
    core_lateness = _get_core_lateness(workspace, direction, slots, slot, finish)
    lateness = max(finish - due, core_lateness * (1 - workspace.criticality[task]))
    penalty_j += parameters.lateness_multiplier * (lateness + overload)
    is_on_late_path = finish - due > DEADLINE_TOLERANCE * parameters.horizon
    return Placement(point, slot, start, epoch_ready, penalty_j, is_on_late_path)


@inline
def _get_epoch_window(
    inputs: PassInput, schedule: Schedule, workspace: Workspace, direction: int, point: int
) -> tuple[float, float, float]:
    """When the cluster's clock can be at `point`, and the joules of the switches to and from it."""
    cluster = inputs.cluster[point]
    last_slot, switch_time = inputs.slot_start[cluster + 1] - 1, inputs.switch_time[cluster]
    ready, due, switch_count = workspace.clock_ready[cluster], np.inf, 0
    before, following = (
        workspace.clock_point[cluster],
        workspace.slot_task[1 - direction, last_slot],
    )
    if before != NONE and before != point:
        ready, switch_count = workspace.slot_time[direction, last_slot] + switch_time, 1
    if following != NONE:
        after = schedule.task_point[following]
        due = -workspace.epoch_ready[following]
        if after != point:
            due, switch_count = -schedule.finish[following] - switch_time, switch_count + 1
        switch_count -= before != NONE and before != after
    return ready, due, switch_count * inputs.switch_j[cluster]


@inline
def _get_core_lateness(
    workspace: Workspace, direction: int, slots: tuple[int, int], slot: int, finish: float
) -> float:
    """The lateness added by keeping `slot` until `finish`.

    Equal cores are interchangeable, so the i-th to become free takes the i-th latest start.
    """
    lateness = 0.0
    for index in range(slot, slots[1]):
        latest = -workspace.slot_time[1 - direction, slots[0] + slots[1] - 1 - index]
        old_time, new_time = workspace.slot_time[direction, index], finish
        if index + 1 < slots[1]:
            new_time = min(finish, workspace.slot_time[direction, index + 1])
        lateness += max(new_time - max(old_time, latest), 0.0)
    return lateness

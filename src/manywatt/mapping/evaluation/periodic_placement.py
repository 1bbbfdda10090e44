"""Modulo list scheduling: start times for tasks and messages whose resources are given."""

from typing import NamedTuple

import numpy as np

from manywatt.arrays import Floats, Ints
from manywatt.compiled import inline, kernel
from manywatt.graphs.paths import compute_group_offsets
from manywatt.mapping.evaluation.periodic_timetable import (
    RESERVING,
    TIME_TOLERANCE,
    UNANCHORED,
    Timetable,
    block_interval,
    find_slot,
    occupy_slot,
    open_window,
)
from manywatt.mapping.model.cost_model import EdgeTable


class Precedences(NamedTuple):
    """The edges, and from `first_delay_edge` on the delay edges. `latency` excludes queueing.

    The edges into task `t` are `input_edge[input_start[t]:input_start[t + 1]]`.
    """

    source: Ints
    target: Ints
    delay: Ints
    latency: Floats
    input_start: Ints
    input_edge: Ints
    first_delay_edge: int


class Operations(NamedTuple):
    """The tasks, then the hops of the messages; each holds a `resource` for a `duration`.

    Edge `e` has the operations `hop_start[e]:hop_start[e + 1]`; `hop_start` is empty on an ideal
    network. `start` is the output, and `release` is raised where delay edges require it. A task
    starts after its `previous_task`, unless that is negative or the array is empty.
    """

    order: Ints
    resource: Ints
    duration: Floats
    release: Floats
    start: Floats
    hop_start: Ints
    hop_time: float
    previous_task: Ints


class Resources(NamedTuple):
    """A resource is a core at one operating point, or a link.

    A task on resource `r` blocks those of `sibling_start[r]:sibling_end[r]` that have another
    `point`, from `switch_time[r]` before it until as long after it. Where `window_length[r]` is
    finite, the resource is free only for that long from `window_start[r]` in each period.
    """

    point: Ints
    sibling_start: Ints
    sibling_end: Ints
    switch_time: Floats
    window_start: Floats
    window_length: Floats


def create_resources(count: int) -> Resources:
    """Resources without siblings or windows."""
    point, sibling_start, sibling_end = np.zeros((3, count), np.int32)
    switch_time, window_start = np.zeros((2, count))
    window_length = np.full(count, np.inf)
    return Resources(point, sibling_start, sibling_end, switch_time, window_start, window_length)


def build_precedences(edges: EdgeTable, task_count: int, latency: Floats) -> Precedences:
    """`latency` has an entry for each of `edges`, in ticks."""
    input_start = compute_group_offsets(edges.target, task_count).astype(np.int32)
    input_edge = np.argsort(edges.target, kind="stable").astype(np.int32)
    first_delay_edge = int(np.count_nonzero(edges.delay == 0))
    source, target, delay = (np.array(column, np.int32) for column in edges[:3])
    return Precedences(source, target, delay, latency, input_start, input_edge, first_delay_edge)


@kernel
def place_operations(
    edges: Precedences,
    operations: Operations,
    resources: Resources,
    table: Timetable,
    period: float,
    policy: int,
    max_passes: int,
) -> float:
    """Fill in `operations.start`, and return the total time by which delay edges are late.

    The result is inf if an operation finds no gap. A pass that leaves delay edges late postpones
    their targets for the next pass.
    """
    lateness, min_lateness, stalled_passes = np.inf, np.inf, 0
    for _ in range(max_passes):
        _reset_timetable(operations, resources, table)
        for task in operations.order:
            _place_task(edges, operations, resources, table, task, period, policy)
            if operations.start[task] == np.inf:
                return np.inf
        lateness = _place_backward_edges(edges, operations, table, period, policy)
        stalled_passes += lateness > 0.999 * min_lateness
        min_lateness = min(min_lateness, lateness)
        if lateness == 0 or lateness == np.inf or 4 * stalled_passes > max_passes:
            break
    return lateness


@inline
def _reset_timetable(operations: Operations, resources: Resources, table: Timetable) -> None:
    for resource in range(len(table.gap_count)):
        table.gap_count[resource] = UNANCHORED
        table.remaining_load[resource], table.min_duration[resource] = 0.0, np.inf
        if resources.window_length[resource] < np.inf:
            start, length = resources.window_start[resource], resources.window_length[resource]
            open_window(table, resource, start, length)
    for operation in range(len(operations.start)):
        resource, duration = operations.resource[operation], operations.duration[operation]
        table.remaining_load[resource] += duration
        table.min_duration[resource] = min(table.min_duration[resource], duration)
        operations.start[operation] = -np.inf


@inline
def _place_task(
    edges: Precedences,
    operations: Operations,
    resources: Resources,
    table: Timetable,
    task: int,
    period: float,
    policy: int,
) -> None:
    ready = operations.release[task]
    if len(operations.previous_task) and operations.previous_task[task] >= 0:
        previous = operations.previous_task[task]
        ready = max(ready, operations.start[previous] + operations.duration[previous])
    for index in range(edges.input_start[task], edges.input_start[task + 1]):
        edge = edges.input_edge[index]
        ready = max(ready, _send_message(edges, operations, table, edge, period, policy))
    resource, duration = operations.resource[task], operations.duration[task]
    operations.start[task] = np.inf
    if ready == np.inf:
        return
    slot = find_slot(table, resource, ready, duration, period, policy)
    if slot[0] == np.inf:
        return
    operations.start[task] = slot[0]
    occupy_slot(table, resource, slot, duration, period)
    margin = resources.switch_time[resource]
    for sibling in range(resources.sibling_start[resource], resources.sibling_end[resource]):
        if resources.point[sibling] != resources.point[resource]:
            block_interval(table, sibling, slot[0] - margin, duration + 2 * margin, period)


@inline
def _place_backward_edges(
    edges: Precedences, operations: Operations, table: Timetable, period: float, policy: int
) -> float:
    """Send the messages of the delay edges whose targets were placed before their sources."""
    lateness = 0.0
    for edge in range(edges.first_delay_edge, len(edges.source)):
        target = edges.target[edge]
        ready = _send_message(edges, operations, table, edge, period, policy)
        excess = ready - operations.start[target]
        if excess > 2 * TIME_TOLERANCE * max(period, operations.start[edges.source[edge]]):
            lateness += excess
            operations.release[target] = max(operations.release[target], ready)
    return lateness


@inline
def _send_message(
    edges: Precedences,
    operations: Operations,
    table: Timetable,
    edge: int,
    period: float,
    policy: int,
) -> float:
    """The earliest start that the edge allows its target; -inf if its source is not placed."""
    source = edges.source[edge]
    head = operations.start[source] + operations.duration[source]
    ready: float = head + edges.latency[edge] - edges.delay[edge] * period
    if len(operations.hop_start) == 0 or head == -np.inf:
        return ready
    for hop in range(operations.hop_start[edge], operations.hop_start[edge + 1]):
        link, duration = operations.resource[hop], operations.duration[hop]
        if operations.start[hop] == -np.inf:
            operations.start[hop] = head
            if duration > 0:
                slot = find_slot(table, link, head, duration, period, min(policy, RESERVING))
                if slot[0] == np.inf:
                    return np.inf
                occupy_slot(table, link, slot, duration, period)
                operations.start[hop] = slot[0]
        ready += operations.start[hop] - head
        head = operations.start[hop] + operations.hop_time
    return ready

"""Start times when messages queue for the links of a mesh, or for the bus between clusters.

A message leaves when its task ends, and reserves each link of its route in turn, after whatever
was reserved there before. The bus is link 0, and a route over it has one hop.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from manywatt.arrays import Floats, Ints
from manywatt.compiled import inline, kernel
from manywatt.mapping.evaluation.dvfs import NONE
from manywatt.mapping.evaluation.ideal_timing import TimingInput
from manywatt.mapping.evaluation.routing import (
    LinkState,
    choose_leg_order,
    get_site,
    list_legs,
    write_route,
)
from manywatt.mapping.heaps import Heaps, create_heaps, pop_item, push_item
from manywatt.mapping.model.task_arrays import TaskArrays, index_edge_messages
from manywatt.mapping.model.topology import count_message_hops, get_crossing_time

KEEP_ROUTES: Ints = np.empty(0, np.uint8)


class Traffic(NamedTuple):
    """Message `m` takes `links[hop_start[m]:hop_start[m + 1]]` and queues for `wait[m]` ticks.

    Messages are the edges in sending order, then any delay edges. `link_start` is the start time
    on each link, or is empty if it was not requested.
    """

    hop_start: Ints
    links: Ints
    link_start: Floats
    wait: Floats


class _EventState(NamedTuple):
    """`pending` counts the unfinished predecessors of each task, then the tasks of each epoch.

    The tasks that wait for an epoch form a list, from `first_waiter` through `next_waiter`.
    """

    start: Floats
    pending: Ints
    next_on_core: Ints
    first_waiter: Ints
    next_waiter: Ints
    running: Heaps


def allocate_traffic(inputs: TimingInput, *, with_times: bool) -> Traffic:
    """Storage for minimal routes, with every hop on link 0."""
    hop_start = _compute_hop_offsets(inputs)
    links, link_start = np.zeros(hop_start[-1], np.int32), np.empty(hop_start[-1] * with_times)
    return Traffic(hop_start, links, link_start, np.zeros(len(hop_start) - 1))


def reorder_routes(hop_start: Ints, order: Ints, *by_hop: NDArray[Any]) -> tuple[NDArray[Any], ...]:
    """`hop_start` and each array of hops, with the routes in `order`."""
    new_start = np.append(0, np.diff(hop_start)[order].cumsum())
    return new_start, *(_gather_routes(hop_start, order, values) for values in by_hop)


def estimate_waits(traffic: Traffic, tasks: TaskArrays) -> Floats:
    """Estimate each edge's queueing delay from `traffic`, including edges that were not sent."""
    message = index_edge_messages(tasks)
    is_sent, observed_wait = np.diff(traffic.hop_start)[message] > 0, traffic.wait[message]
    mean_wait = tasks.transfer_time * (
        observed_wait.sum() / (tasks.transfer_time[is_sent].sum() or 1.0)
    )
    wait: Floats = np.where(is_sent, (observed_wait + mean_wait) / 2, mean_wait)
    return wait


def compute_contended_starts(
    inputs: TimingInput, links: LinkState, traffic: Traffic, ties: Ints = KEEP_ROUTES
) -> Floats:
    """The earliest starts under link contention. With `ties`, also write `traffic`'s routes."""
    task_count, epoch_count = len(inputs.order), len(inputs.epochs.previous)
    state = _EventState(
        start=inputs.release.copy(),
        pending=np.zeros(task_count + epoch_count, np.int64),
        next_on_core=np.empty(task_count, np.int64),
        first_waiter=np.full(epoch_count, NONE),
        next_waiter=np.empty(len(inputs.epochs.task_epoch), np.int64),
        running=create_heaps([len(inputs.topology.x)]),
    )
    _simulate_events(inputs, state, links, traffic, ties)
    return state.start


@kernel
def _compute_hop_offsets(inputs: TimingInput) -> Ints:
    tasks, task_core = inputs.tasks, inputs.task_core
    hop_start = np.zeros(len(tasks.source) + 1, np.int64)
    for task, core in enumerate(task_core):
        for message in range(tasks.succ_start[task], tasks.succ_start[task + 1]):
            receiver, transfer_time = (
                task_core[tasks.succ_target[message]],
                tasks.succ_transfer_time[message],
            )
            hops = count_message_hops(inputs.topology, core, receiver, transfer_time)
            hop_start[message + 1] = hop_start[message] + hops
    return hop_start


@kernel
def _gather_routes(hop_start: Ints, order: Ints, values: NDArray[Any]) -> NDArray[Any]:
    gathered, position = np.empty_like(values), 0
    for route in order:
        for hop in range(hop_start[route], hop_start[route + 1]):
            gathered[position] = values[hop]
            position += 1
    return gathered


@kernel
def _simulate_events(
    inputs: TimingInput, state: _EventState, links: LinkState, traffic: Traffic, ties: Ints
) -> None:
    tasks, topology, task_core, _, duration, _, epochs = inputs
    _link_predecessors(inputs, state, np.full(len(topology.x), NONE))
    for task in range(len(duration)):
        if state.pending[task] == 0:
            push_item(state.running, 0, state.start[task] + duration[task], task)
    while state.running.size[0]:
        task = pop_item(state.running, 0)
        now, core = state.start[task] + duration[task], task_core[task]
        for message in range(tasks.succ_start[task], tasks.succ_start[task + 1]):
            target, arrival = tasks.succ_target[message], now
            first, end = traffic.hop_start[message], traffic.hop_start[message + 1]
            if end > first:
                if len(ties):
                    leg_count = list_legs(links, topology, core, task_core[target])
                    site = get_site(links, topology, core)
                    leg_order = choose_leg_order(links, leg_count, site, ties[message], now)
                    write_route(links, leg_order, site, traffic.links, first, end)
                transfer_time = tasks.succ_transfer_time[message]
                arrival = _reserve_route(
                    links, traffic, message, transfer_time, topology.hop_time, now
                )
                arrival += get_crossing_time(topology, core, task_core[target])
            _satisfy_predecessor(state, duration, target, arrival)
        if state.next_on_core[task] != NONE:
            _satisfy_predecessor(state, duration, state.next_on_core[task], now)
        if len(epochs.previous):
            _finish_epoch_task(inputs, state, task, now)


@inline
def _link_predecessors(inputs: TimingInput, state: _EventState, last_task: Ints) -> None:
    """A task waits for its messages, the previous task on its core, and the previous epoch."""
    pred_start, epochs = inputs.tasks.pred_start, inputs.epochs
    for task in inputs.order:
        core = inputs.task_core[task]
        state.pending[task] = pred_start[task + 1] - pred_start[task]
        state.next_on_core[task] = NONE
        if last_task[core] != NONE:
            state.next_on_core[last_task[core]] = task
            state.pending[task] += 1
        last_task[core] = task
        if len(epochs.previous):
            state.pending[len(inputs.order) + epochs.task_epoch[task]] += 1
            previous = epochs.previous[epochs.task_epoch[task]]
            if previous != NONE:
                state.next_waiter[task] = state.first_waiter[previous]
                state.first_waiter[previous] = task
                state.pending[task] += 1


@inline
def _finish_epoch_task(inputs: TimingInput, state: _EventState, task: int, now: float) -> None:
    epochs, epoch = inputs.epochs, inputs.epochs.task_epoch[task]
    state.pending[len(inputs.order) + epoch] -= 1
    waiter = state.first_waiter[epoch] if state.pending[len(inputs.order) + epoch] == 0 else NONE
    while waiter != NONE:
        ready = now + epochs.switch_time[epochs.task_epoch[waiter]]
        _satisfy_predecessor(state, inputs.duration, waiter, ready)
        waiter = state.next_waiter[waiter]


@inline
def _satisfy_predecessor(state: _EventState, duration: Floats, task: int, time: float) -> None:
    state.start[task] = max(state.start[task], time)
    state.pending[task] -= 1
    if state.pending[task] == 0:
        push_item(state.running, 0, state.start[task] + duration[task], task)


@inline
def _reserve_route(
    links: LinkState,
    traffic: Traffic,
    message: int,
    transfer_time: float,
    hop_time: float,
    now: float,
) -> float:
    """Hold each link of the route for `transfer_time`, and return the arrival time."""
    first, end = traffic.hop_start[message], traffic.hop_start[message + 1]
    head = now
    for hop in range(first, end):
        link = traffic.links[hop]
        head = max(head, links.free_at[link])
        links.free_at[link] = head + transfer_time
        if len(traffic.link_start):
            traffic.link_start[hop] = head
        head += hop_time
    traffic.wait[message] = max(head - now - hop_time * (end - first), 0.0)
    return head + transfer_time

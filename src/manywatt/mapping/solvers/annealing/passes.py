"""One pass over the schedule, in which every task in turn may change its core.

Passes alternate between forwards and backwards in time. Visited tasks are packed towards the side
at which the pass began, and the others towards the far side. All slack then lies at the frontier,
so a task's neighbours alone determine the lateness that each core would cause.

A visit bounds the costs of all candidate cores in one vector, and times only those that may win.
"""

from typing import NamedTuple

import numpy as np

from manywatt.arrays import Floats, Ints
from manywatt.compiled import inline
from manywatt.compiled.vectors import (
    BLOCK_COUNT,
    BLOCK_SIZE,
    LANE_COUNT,
    Lanes,
    index_blocks,
    index_range,
    pop_lane,
)
from manywatt.mapping.model.topology import count_hops_between, get_transfer_latency
from manywatt.mapping.solvers.annealing.adjacency import Precedence
from manywatt.mapping.solvers.annealing.pass_state import NEARBY_COUNT, RANDOM_BITS, PassState
from manywatt.mapping.solvers.annealing.unit_costs import get_gap_cost

_MAX_PENALTY = 1e6
_OVERLOAD_WEIGHT = 0.7  # Of the least penalty for lateness.


class _Visit(NamedTuple):
    """An unassigned task, the least time before and after it, and its offset in random tables."""

    task: int
    current_core: int
    ready: float
    tail: float
    random_offset: int


class _Option(NamedTuple):
    cost: float
    core: int
    start_time: float
    lateness: float


@inline
def run_pass(state: PassState, order: Ints, seed: int, moves_tasks: bool) -> float:
    """Visit the tasks in `order`. Return the length, which exceeds the horizon by the lateness."""
    tasks, cores = state.tasks, state.cores
    for core in range(len(cores.elapsed)):
        _set_next_task(state, core, cores.last[core])
        cores.elapsed[core], cores.last[core] = 0.0, len(order)
        change = cores.load[core] - cores.mean_load[core]
        cores.mean_load[core] += state.parameters.load_smoothing * change
    length = 0.0
    for task in order:
        seed = (seed * 1103515245 + 12345) & 0x7FFFFFFF
        core = _unassign_task(state, task)
        ready, arrival = _find_latest_times(state, state.upstream, task, core)
        tail, departure = _find_latest_times(state, state.downstream, task, core)
        visit = _Visit(task, core, ready, tail, seed >> (31 - RANDOM_BITS))
        cost = _compute_execution_cost(state, tasks.work[task], core)
        cost += _get_noise(state, task, visit.random_offset)
        best = _build_option(state, task, core, cost, arrival, departure)
        if moves_tasks:
            best = _choose_option(state, visit, best)
        _assign_task(state, task, best)
        length = max(length, tasks.end[task] + state.downstream.min_time[task])
    return length


@inline
def find_latest_end(side: Precedence, end: Floats, task: int) -> float:
    """Over the task's neighbours on one side, without their messages."""
    latest: float = side.min_time[task]
    for edge in range(side.start[task], side.start[task + 1]):
        latest = max(latest, end[side.neighbour[edge]])
    return latest


@inline
def _choose_option(state: PassState, visit: _Visit, best: _Option) -> _Option:
    """The cheapest move to a candidate core, or else the first swap that is cheaper than `best`."""
    task, source = visit.task, visit.current_core
    _draw_candidates(state, visit)
    targets = index_blocks(state.workspace.block_starts)
    move_cost = _compute_execution_cost(state, state.tasks.work[task], targets)
    move_cost += _compute_message_change(state, task, source, targets)
    cost = move_cost + _get_noise(state, task, index_range(visit.random_offset + 1))
    lateness = _bound_lateness(state, visit, targets, state.cores.remaining[targets])
    min_cost = cost + state.tasks.penalty[task] * lateness
    lanes = min_cost < best.cost
    while lanes:
        lane, lanes = pop_lane(lanes)
        target = _get_candidate(state, lane)
        if target != source:
            option = _time_option(state, task, target, cost[lane])
            best = option if option.cost < best.cost else best
            lanes &= min_cost < best.cost
    if best.core != source:
        return best
    cost, lanes = _bound_swaps(state, visit, targets, move_cost)
    lanes &= cost < best.cost
    while lanes and best.core == source:
        lane, lanes = pop_lane(lanes)
        target = _get_candidate(state, lane)
        if target != source:
            best = _try_swap(state, visit, target, cost[lane], best)
    return best


@inline
def _unassign_task(state: PassState, task: int) -> int:
    tasks, cores = state.tasks, state.cores
    core: int = tasks.core[task] + 0  # Widens uint32 to int64.
    _set_next_task(state, core, tasks.link[task])
    cores.load[core] -= tasks.work[task] * state.pool.inverse_speed[core]
    cores.task_count[core] -= 1
    return core


@inline
def _assign_task(state: PassState, task: int, option: _Option) -> None:
    tasks, cores, parameters, core = state.tasks, state.cores, state.parameters, option.core
    duration = tasks.work[task] * state.pool.inverse_speed[core]
    tasks.core[task], tasks.link[task], cores.last[core] = core, cores.last[core], task
    tasks.start_time[task] = option.start_time
    tasks.end[task] = cores.elapsed[core] = option.start_time + duration
    cores.load[core] += duration
    cores.task_count[core] += 1
    factor = parameters.penalty_growth if option.lateness > 0 else parameters.penalty_decay
    penalty = max(tasks.penalty[task] * factor, parameters.min_penalty)
    tasks.penalty[task] = min(penalty, _MAX_PENALTY)


@inline
def _set_next_task(state: PassState, core: int, task: int) -> None:
    tasks, cores = state.tasks, state.cores
    cores.next[core], cores.remaining[core] = task, tasks.end[task]
    cores.next_work[core], cores.next_position[core] = tasks.work[task], tasks.position[task]
    cores.next_remaining[core] = tasks.end[tasks.link[task]]


@inline
def _draw_candidates(state: PassState, visit: _Visit) -> None:
    """Consecutive blocks of the shuffled pool; in a large pool, also blocks near the neighbours."""
    workspace, edges, nearby = state.workspace, state.communication, state.pool.nearby
    first = edges.start[visit.task]
    neighbour_count = edges.start[visit.task + 1] - first
    block_count = len(nearby) // BLOCK_SIZE
    block = workspace.random_bits[visit.random_offset + BLOCK_COUNT] * block_count >> 30
    for index in range(BLOCK_COUNT):
        block = block + 1 if block + 1 < block_count else 0
        workspace.block_starts[index] = block * BLOCK_SIZE
    is_large = neighbour_count and block_count > BLOCK_COUNT
    for index in range(state.parameters.local_count if is_large else 0):
        bits = workspace.random_bits[visit.random_offset + index]
        neighbour = edges.neighbour[first + (bits * neighbour_count >> 30)]
        core = nearby[state.tasks.core[neighbour], bits % NEARBY_COUNT]
        workspace.block_starts[index] = core - core % BLOCK_SIZE


@inline
def _get_candidate(state: PassState, lane: int) -> int:
    return int(state.workspace.block_starts[lane // BLOCK_SIZE] + lane % BLOCK_SIZE)


@inline
def _get_noise(state: PassState, task: int, index: Lanes) -> Lanes:
    """Gumbel noise, so that the cheapest option is a draw from the Boltzmann distribution."""
    scale = state.parameters.temperature * state.tasks.noise_scale[task]
    return scale * state.workspace.noise[index]


@inline
def _compute_execution_cost(state: PassState, work: Lanes, core: Lanes) -> Lanes:
    """The work's energy, and a part of the core's static energy that is high at a low load."""
    pool, cores, parameters = state.pool, state.cores, state.parameters
    work_cost = work * pool.work_cost[core]
    static_cost: Lanes = cores.horizon_cost[core]
    if parameters.static_weight == 0:
        return work_cost + static_cost * max(1.0 - cores.task_count[core], 0.0)
    duration = work * pool.inverse_speed[core]
    load = cores.mean_load[core] + (parameters.load_offset * parameters.horizon + 1e-9)
    return work_cost + static_cost * (parameters.static_weight * duration / max(load, duration))


@inline
def _compute_message_change(state: PassState, task: int, old: int, new: Lanes) -> Lanes:
    """The change in the energy of the task's messages if it moves from core `old` to `new`."""
    edges, topology, rates = state.communication, state.pool.topology, state.pool.rates
    point, first, end = topology.point, edges.start[task], edges.start[task + 1]
    flit_hops = crossing_flits = np.float32(0) * point[new]
    for edge in range(first, end):
        core = state.tasks.core[edges.neighbour[edge]]
        hops = count_hops_between(topology, core, new) - count_hops_between(topology, core, old)
        flit_hops += edges.weight[edge] * hops
    for edge in range(first, end if rates.crossing_cost > 0 else first):
        other = point[state.tasks.core[edges.neighbour[edge]]]
        crossings = min(abs(point[new] - other), 1) - min(abs(point[old] - other), 1)
        crossing_flits += edges.weight[edge] * crossings
    return flit_hops * rates.hop_cost + crossing_flits * rates.crossing_cost


@inline
def _compute_wake_cost(state: PassState, core: int, start_time: float, duration: float) -> float:
    """The static energy that a task adds by splitting a gap in which the core could sleep."""
    tasks, rates, static_cost = state.tasks, state.pool.rates, state.pool.static_cost[core]
    next_task, gap_end = state.cores.next[core], state.parameters.horizon
    if next_task != len(tasks.work) - 1:
        gap_end = tasks.early_end[next_task] - (tasks.end[next_task] - tasks.start_time[next_task])
    before, after = (
        start_time - state.cores.elapsed[core],
        max(gap_end - start_time - duration, 0.0),
    )
    cost = get_gap_cost(rates, static_cost, before) + get_gap_cost(rates, static_cost, after)
    cost -= get_gap_cost(rates, static_cost, before + duration + after)
    return float(cost + static_cost * duration)


@inline
def _compute_overload_cost(state: PassState, core: int, duration: float) -> float:
    """The penalty for the part of `duration` that raises the core's load above its limit."""
    excess = state.cores.load[core] + duration - state.pool.max_load[core]
    return float(_OVERLOAD_WEIGHT * state.parameters.min_penalty * min(max(excess, 0.0), duration))


@inline
def _find_latest_times(
    state: PassState, side: Precedence, task: int, core: int
) -> tuple[float, float]:
    """The latest end of the task's neighbours on one side, and the latest arrival at `core`."""
    tasks, topology = state.tasks, state.pool.topology
    end = arrival = side.min_time[task]
    for edge in range(side.start[task], side.start[task + 1]):
        neighbour = side.neighbour[edge]
        latency = get_transfer_latency(topology, tasks.core[neighbour], core, side.weight[edge])
        end, arrival = max(end, tasks.end[neighbour]), max(arrival, tasks.end[neighbour] + latency)
    return end, arrival


@inline
def _bound_lateness(state: PassState, visit: _Visit, core: Lanes, remaining: Lanes) -> Lanes:
    """A lower bound, which omits message latencies."""
    start_time = max(state.cores.elapsed[core], visit.ready)
    duration = state.tasks.work[visit.task] * state.pool.inverse_speed[core]
    return max(start_time + duration + max(remaining, visit.tail) - state.parameters.horizon, 0.0)


@inline
def _time_option(state: PassState, task: int, core: int, cost: float) -> _Option:
    _, arrival = _find_latest_times(state, state.upstream, task, core)
    _, departure = _find_latest_times(state, state.downstream, task, core)
    return _build_option(state, task, core, cost, arrival, departure)


@inline
def _build_option(
    state: PassState, task: int, core: int, cost: float, arrival: float, departure: float
) -> _Option:
    """The option of running next on `core`, with the time-dependent terms added to `cost`.

    `arrival` is the time of the task's last input, and `departure` the time that its outputs need.
    """
    start_time = max(state.cores.elapsed[core], arrival)
    tail = max(state.cores.remaining[core], departure)
    duration = state.tasks.work[task] * state.pool.inverse_speed[core]
    lateness = max(start_time + duration + tail - state.parameters.horizon, 0.0)
    if state.pool.rates.transition_time < np.inf:
        cost += _compute_wake_cost(state, core, start_time, duration)
    if len(state.pool.max_load):
        cost += _compute_overload_cost(state, core, duration)
    return _Option(cost + state.tasks.penalty[task] * lateness, core, start_time, lateness)


@inline
def _bound_swaps(
    state: PassState, visit: _Visit, targets: Lanes, move_cost: Lanes
) -> tuple[Lanes, int]:
    """The partial cost of a swap with each target's next task, and the lanes where it may fit."""
    cores, source = state.cores, visit.current_core
    work = cores.next_work[targets]
    gap = state.parameters.horizon - cores.elapsed[source] - cores.remaining[source]
    lanes = work * state.pool.inverse_speed[source] <= gap
    lanes &= _bound_lateness(state, visit, targets, cores.next_remaining[targets]) <= 0.0
    lanes &= cores.next_position[targets] < cores.next_position[source]
    cost = move_cost + _compute_execution_cost(state, work, source)
    cost -= _compute_execution_cost(state, work, targets)
    noise_index = index_range(visit.random_offset + 1 + LANE_COUNT)
    return cost + _get_noise(state, visit.task, noise_index), lanes


@inline
def _try_swap(state: PassState, visit: _Visit, target: int, cost: float, best: _Option) -> _Option:
    """Exchange cores with the next task of `target`, if that makes neither task late."""
    tasks, cores, pool = state.tasks, state.cores, state.pool
    task, source, other = visit.task, visit.current_core, cores.next[target]
    duration = tasks.work[other] * pool.inverse_speed[source]
    _, departure = _find_latest_times(state, state.downstream, other, source)
    tail = max(cores.remaining[source], departure)
    start_time = _find_unvisited_start(state, other, task, source)
    if start_time + duration + tail > state.parameters.horizon:
        return best
    old_load = cores.load[target]
    cores.load[target] -= tasks.work[other] * pool.inverse_speed[target]
    _set_next_task(state, target, tasks.link[other])
    cost += _compute_transfer_cost(state, other, target, source, start_time)
    option = _time_option(state, task, target, cost) if cost < best.cost else best
    if option.cost >= best.cost or option.lateness > 0:
        cores.load[target] = old_load
        _set_next_task(state, target, other)
        return best
    tasks.core[other], tasks.link[other] = source, cores.next[source]
    tasks.start_time[other], tasks.end[other] = tail, tail + duration
    _set_next_task(state, source, other)
    cores.load[source] += duration
    cores.task_count[source] += 1
    cores.task_count[target] -= 1
    return option


@inline
def _compute_transfer_cost(
    state: PassState, task: int, old: int, new: int, start_time: float
) -> float:
    """The change in message, wake and overload costs for moving a task that is on neither core."""
    pool, work = state.pool, state.tasks.work[task]
    old_duration, new_duration = work * pool.inverse_speed[old], work * pool.inverse_speed[new]
    cost: float = _compute_message_change(state, task, old, new)
    if pool.rates.transition_time < np.inf:
        cost += _compute_wake_cost(state, new, start_time, new_duration)
        cost -= _compute_wake_cost(
            state, old, max(start_time, state.cores.elapsed[old]), old_duration
        )
    if len(pool.max_load):
        cost += _compute_overload_cost(state, new, new_duration)
        cost -= _compute_overload_cost(state, old, old_duration)
    return cost


@inline
def _find_unvisited_start(state: PassState, task: int, current_task: int, core: int) -> float:
    """When an unvisited task could start on `core`, with other unvisited ones at their latest."""
    tasks, upstream, topology = state.tasks, state.upstream, state.pool.topology
    start_time: float = max(state.cores.elapsed[core], upstream.min_time[task])
    for edge in range(upstream.start[task], upstream.start[task + 1]):
        neighbour = upstream.neighbour[edge]
        if neighbour == current_task:
            return np.inf
        is_visited = tasks.position[neighbour] < tasks.position[current_task]
        latest_end = state.parameters.horizon - tasks.start_time[neighbour]
        end = tasks.end[neighbour] if is_visited else latest_end
        latency = get_transfer_latency(topology, tasks.core[neighbour], core, upstream.weight[edge])
        start_time = max(start_time, end + latency)
    return start_time

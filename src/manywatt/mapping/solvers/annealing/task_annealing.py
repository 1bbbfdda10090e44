"""Simulated annealing of the assignment and the order of tasks, on a fixed pool of cores."""

from functools import cache
from typing import NamedTuple

import numpy as np

from manywatt.arrays import Floats, Ints
from manywatt.compiled import inline, kernel
from manywatt.compiled.vectors import BLOCK_COUNT, BLOCK_SIZE, LANE_COUNT
from manywatt.mapping.model.topology import count_hops_between, select_cores
from manywatt.mapping.solvers.annealing.adjacency import TaskEdges
from manywatt.mapping.solvers.annealing.pass_state import (
    RANDOM_BITS,
    CorePool,
    CoreState,
    PassParameters,
    PassState,
    PassWorkspace,
    TaskState,
)
from manywatt.mapping.solvers.annealing.passes import find_latest_end, run_pass
from manywatt.mapping.solvers.annealing.unit_costs import get_gap_cost

_OVERLOAD_COST = 100.0
_RECORDING_START = 0.8  # The fraction of the passes after which the best schedule is recorded.


class CoolingSchedule(NamedTuple):
    """Temperatures are fractions of a task's work. `PassParameters` describes the weights.

    Each task's penalty starts at `initial_penalty`, and adapts at `penalty_rate` so that the task
    is late in a fraction of the passes that falls from `late_fraction`.
    """

    pass_count: int
    initial_temperature: float
    static_weight: float
    local_fraction: float
    final_temperature: float = 0.0015
    initial_penalty: float = 1.3
    load_offset: float = 0.3
    late_fraction: float = 0.8
    penalty_rate: float = 0.07


class _OrderBuffers(NamedTuple):
    """The order of the next pass, buffers for sorting it, and the best schedule so far."""

    order: Ints
    sorted: Ints
    buckets: Ints
    best_core: Ints
    best_order: Ints


def anneal_tasks(
    work: Floats,
    edges: TaskEdges,
    pool: CorePool,
    initial: tuple[Ints, Ints],
    horizon: float,
    cooling: CoolingSchedule,
    rng: np.random.Generator,
) -> tuple[Ints, Ints, float]:
    """Improve the `initial` cores and order of the tasks. Also return the schedule's length."""
    (task_core, order), task_count, pool = initial, len(work), _pad_pool(pool)
    tasks, cores = _create_task_state(work, task_core), _create_core_state(work, task_core, pool)
    workspace = PassWorkspace(*_draw_random_tables(), np.arange(0, LANE_COUNT, BLOCK_SIZE))
    sorted_, best_core, best_order = np.zeros((3, task_count), np.int64)
    buckets = np.zeros(2 * task_count + 2, np.int64)
    buffers = _OrderBuffers(order.astype(np.int64), sorted_, buckets, best_core, best_order)
    table = _tabulate_parameters(horizon, cooling)
    draws = rng.random((len(table), 3))
    length = _run_passes(edges, pool, tasks, cores, workspace, buffers, table, draws)
    return best_core, best_order, length


def _pad_pool(pool: CorePool) -> CorePool:
    """Fill a whole number of blocks, and at least one vector, with cores of infinite cost."""
    core_count = len(pool.inverse_speed)
    index = np.arange(max(core_count + -core_count % BLOCK_SIZE, LANE_COUNT))
    cores = np.minimum(index, core_count - 1)
    return CorePool(
        select_cores(pool.topology, cores),
        pool.inverse_speed[cores],
        np.where(index < core_count, pool.work_cost[cores], np.inf),
        pool.static_cost[cores],
        pool.nearby[cores],
        pool.rates,
        pool.max_load[cores] if len(pool.max_load) else pool.max_load,
    )


def _create_task_state(work: Floats, task_core: Ints) -> TaskState:
    sentinel, mean_work = len(work), work.mean()
    start_time, end, early_end, penalty = np.zeros((4, sentinel + 1))
    link, position = np.full((2, sentinel + 1), sentinel, np.uint32)
    noise_scale, core = np.sqrt((work + 0.01 * mean_work) * mean_work), task_core.astype(np.uint32)
    times = start_time, end, early_end
    return TaskState(np.append(work, np.inf), noise_scale, core, *times, link, position, penalty)


def _create_core_state(work: Floats, task_core: Ints, pool: CorePool) -> CoreState:
    core_count = len(pool.inverse_speed)
    elapsed, remaining, next_work, next_remaining, horizon_cost = np.zeros((5, core_count))
    last, next_, next_position = np.full((3, core_count), len(work), np.int32)
    task_count = np.bincount(task_core, minlength=core_count).astype(float)
    load = np.bincount(task_core, work, core_count) * pool.inverse_speed
    next_task = next_, next_work, next_remaining, next_position
    return CoreState(
        elapsed, remaining, last, *next_task, task_count, load, load.copy(), horizon_cost
    )


@cache
def _draw_random_tables() -> tuple[Floats, Ints]:
    """All runs share them, and read them at random offsets."""
    rng, size = np.random.default_rng(0), 2**RANDOM_BITS + 2 * LANE_COUNT + 1
    noise = np.log(rng.standard_exponential(size, np.float32) + np.float32(1e-9))
    return noise, rng.integers(2**30, size=size, dtype=np.int32)


def _tabulate_parameters(horizon: float, cooling: CoolingSchedule) -> Floats:
    """A row of `PassParameters` for each pass. The first only times; the last runs forwards."""
    pass_count = max(cooling.pass_count, 2) | 1
    progress = np.arange(pass_count) / (pass_count - 1)
    late_fraction = cooling.late_fraction * (1 - 0.85 * progress)
    final_ramp = 9 * np.maximum(progress - 0.9, 0) / 0.1
    columns = (
        np.full(pass_count, horizon),
        cooling.initial_temperature ** (1 - progress) * cooling.final_temperature**progress,
        cooling.initial_penalty * np.exp(1.5 * progress + final_ramp),
        np.exp(cooling.penalty_rate * (1 - late_fraction)),
        np.exp(-cooling.penalty_rate * late_fraction),
        cooling.static_weight * (progress < 0.7),
        cooling.load_offset * np.maximum(1 - progress / 0.45, 0) ** 2,
        np.full(pass_count, min(20 / pass_count, 1)),
        np.full(pass_count, round(BLOCK_COUNT * cooling.local_fraction)),
    )
    return np.column_stack(columns)


@kernel
def _run_passes(
    edges: TaskEdges,
    pool: CorePool,
    tasks: TaskState,
    cores: CoreState,
    workspace: PassWorkspace,
    buffers: _OrderBuffers,
    table: Floats,
    draws: Floats,
) -> float:
    min_lateness = min_cost = best_length = np.inf
    predecessors, successors, communication = edges
    for core in range(len(cores.horizon_cost)):
        cores.horizon_cost[core] = get_gap_cost(pool.rates, pool.static_cost[core], table[0, 0])
    for index in range(len(table)):
        is_forward = index % 2 == 0
        upstream, downstream = (
            (predecessors, successors) if is_forward else (successors, predecessors)
        )
        parameters = _read_parameters(table, index)
        state = PassState(
            upstream, downstream, communication, pool, tasks, cores, workspace, parameters
        )
        length = run_pass(state, buffers.order, int(draws[index, 0] * 2**31), index > 0)
        lateness = max(length - parameters.horizon, 0.0)
        if is_forward and index >= _RECORDING_START * (len(table) - 1) and lateness <= min_lateness:
            cost = _compute_total_cost(state, length)
            if lateness < min_lateness or cost < min_cost:
                min_lateness, min_cost, best_length = lateness, cost, length
                for task in range(len(tasks.core)):
                    buffers.best_core[task] = tasks.core[task]
                    buffers.best_order[task] = buffers.order[task]
        _reverse_order(state, buffers, length, draws[index, 1], draws[index, 2])
    return best_length


@inline
def _read_parameters(table: Floats, row: int) -> PassParameters:
    return PassParameters(
        table[row, 0],
        table[row, 1],
        table[row, 2],
        table[row, 3],
        table[row, 4],
        table[row, 5],
        table[row, 6],
        table[row, 7],
        int(table[row, 8]),
    )


@inline
def _compute_total_cost(state: PassState, length: float) -> float:
    tasks, pool = state.tasks, state.pool
    cost = pool.rates.base_cost * length
    for task in range(len(tasks.core)):
        core, previous, start_time = tasks.core[task], tasks.link[task], tasks.start_time[task]
        gap = start_time - tasks.end[previous]
        cost += get_gap_cost(pool.rates, pool.static_cost[core], gap)
        cost += pool.static_cost[core] * (tasks.end[task] - start_time)
        cost += tasks.work[task] * pool.work_cost[core]
        cost += _sum_message_costs(state, task) / 2
    for core in range(len(pool.static_cost)):
        if state.cores.task_count[core]:
            gap = length - state.cores.elapsed[core]
            cost += get_gap_cost(pool.rates, pool.static_cost[core], gap)
    for core in range(len(pool.max_load)):
        cost += _OVERLOAD_COST * max(state.cores.load[core] - pool.max_load[core], 0.0)
    return cost


@inline
def _sum_message_costs(state: PassState, task: int) -> float:
    edges, topology, rates = state.communication, state.pool.topology, state.pool.rates
    core, cost = state.tasks.core[task], 0.0
    for edge in range(edges.start[task], edges.start[task + 1]):
        other = state.tasks.core[edges.neighbour[edge]]
        flit_cost = rates.hop_cost * count_hops_between(topology, core, other)
        flit_cost += rates.crossing_cost * (topology.point[core] != topology.point[other])
        cost += flit_cost * edges.weight[edge]
    return cost


@inline
def _reverse_order(
    state: PassState, buffers: _OrderBuffers, length: float, phase: float, early_weight: float
) -> None:
    """Order the next pass by the instant at `phase` of each task, between its early and late time.

    That instant never decreases along an edge or a core, and the counting sort is stable, so the
    order is topological.
    """
    tasks, cores, buckets, count = state.tasks, state.cores, buffers.buckets, len(buffers.order)
    scale = (len(buckets) - 2) / length
    for core in range(len(cores.remaining)):
        cores.remaining[core] = 0.0
    for bucket in range(len(buckets)):
        buckets[bucket] = 0
    for index in range(count - 1, -1, -1):
        task = buffers.order[index]
        core, duration = tasks.core[task], tasks.end[task] - tasks.start_time[task]
        start_time = max(
            cores.remaining[core], find_latest_end(state.downstream, tasks.early_end, task)
        )
        tasks.early_end[task] = cores.remaining[core] = start_time + duration
        earliest = start_time + phase * duration
        latest = length - (tasks.start_time[task] + (1 - phase) * duration)
        bucket = int((early_weight * earliest + (1 - early_weight) * latest) * scale)
        tasks.position[task] = min(max(bucket, 0), len(buckets) - 2)
        buckets[tasks.position[task] + 1] += 1
    for bucket in range(1, len(buckets)):
        buckets[bucket] += buckets[bucket - 1]
    for index in range(count - 1, -1, -1):
        task = buffers.order[index]
        buffers.sorted[buckets[tasks.position[task]]] = task
        buckets[tasks.position[task]] += 1
    for index in range(count):
        buffers.order[index] = buffers.sorted[index]
        tasks.position[buffers.sorted[index]] = index

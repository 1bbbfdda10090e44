"""Anneal a small solution as a whole, with every legal operating point and the full objective.

Each move retimes the schedule, which only small graphs can afford. It finds what the passes cannot:
a lower frequency for a lightly loaded core, or an early finish that saves static energy.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from manywatt.arrays import Floats, Ints
from manywatt.compiled import inline, kernel
from manywatt.mapping.model.solution import Solution, create_solution
from manywatt.mapping.model.task_arrays import TaskArrays
from manywatt.mapping.model.topology import (
    Topology,
    count_hops_between,
    get_transfer_latency,
    select_cores,
)
from manywatt.mapping.solvers.annealing.search_model import SearchModel
from manywatt.mapping.solvers.annealing.unit_costs import (
    MIN_SPEED,
    ChipRates,
    CoreRates,
    gather_core_rates,
    get_gap_cost,
    get_unit_power,
)
from manywatt.mapping.solvers.islands import index_islands

_SPARE_SITE_COUNT = 24
_EXPONENTS = {"energy": (1.0, 0.0), "edp": (1.0, 1.0), "makespan": (1e-4, 1.0)}
_CORE, _POINT, _ORDER = range(3)
_VOLTAGE, _FREQUENCY = range(2)
_MOVE_TASK, _SWAP_TASKS, _REORDER, _SWAP_CORES, _MERGE_CORES, _SET_POINT, _SET_DOMAIN = range(7)
_MOVE_PROBABILITIES = 0.3, 0.1, 0.2, 0.12, 0.03, 0.13, 0.12
_NONE = -1


class LocalSearchRun(NamedTuple):
    """`deadline` is each task's, in ticks. `temperature` is a fraction of the objective.

    With `merges_gaps`, the idle time of each core is priced as one gap, as delays may achieve.
    """

    deadline: Floats
    move_count: int
    temperature: float
    merges_gaps: bool


class _Tables(NamedTuple):
    """`grid[axis, point]` numbers a point's voltage and frequency, of which `max_counts` are legal.

    `core_rates` is indexed `[point, core]`. `exponents` weigh energy and makespan.
    """

    tasks: TaskArrays
    topology: Topology
    island: Ints
    core_rates: CoreRates
    chip_rates: ChipRates
    grid: Ints
    max_counts: tuple[int, int]
    exponents: tuple[float, float]
    release: Floats
    inverse_deadline: Floats
    max_power: float
    merges_gaps: bool


class _Moves(NamedTuple):
    kind: Ints
    task: Ints
    other: Ints
    core: Ints
    point: Ints
    threshold: Floats
    excess_weight: Floats


class _Workspace(NamedTuple):
    """`used_cores` lists the cores that have tasks, and `idle` sums their gaps.

    `latency` and `message_cost` are by edge, and are valid for each task's `location`.
    """

    finish: Floats
    free_at: Floats
    idle: Floats
    used_cores: Ints
    is_seen: Ints
    island_voltage: Ints
    location: Ints
    latency: Floats
    message_cost: Floats


def run_local_search(
    model: SearchModel, solution: Solution, run: LocalSearchRun, rng: np.random.Generator
) -> Solution:
    """The best solution visited, on an ideal network."""
    sites = _list_candidate_sites(model, solution.cores, rng)
    task_count, core_count = len(solution.order), len(sites)
    # A row each for the tasks' cores, the cores' operating points and the tasks' order.
    state = np.zeros((3, max(task_count, core_count)), np.int32)
    state[_CORE, :task_count], state[_ORDER, :task_count] = solution.task_core, solution.order
    state[_POINT, : len(solution.cores)] = solution.core_point
    trial, best = state.copy(), state.copy()
    tables = _build_tables(model, sites, trial, run)
    workspace = _create_workspace(tables)
    _anneal_state(tables, _draw_moves(tables, run, rng), workspace, state, trial, best)
    task_core = best[_CORE, :task_count]
    return create_solution(
        task_core, best[_POINT, task_core], best[_ORDER, :task_count], cores=sites
    )


def _build_tables(model: SearchModel, sites: Ints, trial: Ints, run: LocalSearchRun) -> _Tables:
    """The topology's operating points are a view of `trial`, so that crossings follow the moves."""
    problem, costs, levels = model.problem, model.costs, model.problem.chip.levels
    axes, point_count = (costs.points.voltage, costs.points.frequency), len(costs.points.speed)
    return _Tables(
        problem.tasks,
        select_cores(costs.topology, sites)._replace(point=trial[_POINT]),
        np.unique(index_islands(problem)[sites], return_inverse=True)[1],
        gather_core_rates(costs, np.arange(point_count)[:, None], sites),
        model.chip_rates,
        np.stack([np.unique(axis, return_inverse=True)[1] for axis in axes]),
        (min(levels.max_voltages, point_count), min(levels.max_frequencies, point_count)),
        _EXPONENTS[problem.objective],
        problem.task_release,
        1 / np.maximum(run.deadline, np.finfo(np.float32).tiny),
        (problem.constraints.peak_power_w or np.inf) / get_unit_power(costs),
        run.merges_gaps,
    )


def _create_workspace(tables: _Tables) -> _Workspace:
    task_count, core_count = len(tables.tasks.work), len(tables.island)
    free_at, idle = np.zeros((2, core_count))
    used_cores, voltage = np.zeros((2, core_count), int)
    cores = free_at, idle, used_cores, tables.grid.copy(), voltage
    edges = np.full(task_count, _NONE), *np.zeros((2, len(tables.tasks.source)))
    return _Workspace(np.zeros(task_count), *cores, *edges)


def _list_candidate_sites(model: SearchModel, used: Ints, rng: np.random.Generator) -> Ints:
    x, y = model.topology[:2]
    distance = abs(x - x[used].mean()) + abs(y - y[used].mean()) + 3 * rng.random(len(x))
    distance[used] = np.inf
    return np.append(used, np.argsort(distance)[: min(_SPARE_SITE_COUNT, len(x) - len(used))])


def _draw_moves(tables: _Tables, run: LocalSearchRun, rng: np.random.Generator) -> _Moves:
    (point_count, core_count), count = tables.core_rates.inverse_speed.shape, run.move_count
    top_points = np.flatnonzero(np.diff(tables.grid[_VOLTAGE], append=-1))
    task, other = rng.integers(len(tables.tasks.work), size=(2, count))
    is_top = rng.random(count) < 0.5
    point = np.where(is_top, rng.choice(top_points, count), rng.choice(point_count, count))
    progress = np.linspace(0, 1, count)
    return _Moves(
        rng.choice(len(_MOVE_PROBABILITIES), count, p=_MOVE_PROBABILITIES),
        task,
        other,
        rng.integers(2 * core_count, size=count),
        point,
        run.temperature * np.exp(-5 * progress) * rng.standard_exponential(count),
        np.exp(5 * progress),
    )


@kernel
def _anneal_state(
    tables: _Tables, moves: _Moves, workspace: _Workspace, state: Ints, trial: Ints, best: Ints
) -> None:
    """The first iteration scores the initial state."""
    excess = value = min_excess = min_value = np.inf
    for move in range(len(moves.kind)):
        if move:
            _apply_move(tables, moves, move, trial)
            if not _count_differences(state, trial):
                continue
        new_excess, new_value = _score_state(tables, workspace, trial)
        if new_excess < min_excess or (new_excess == min_excess and new_value < min_value):
            min_excess, min_value = new_excess, new_value
            _copy_state(trial, best)
        change = new_value - value + moves.excess_weight[move] * (new_excess - excess)
        if change <= moves.threshold[move]:
            excess, value = new_excess, new_value
            _copy_state(trial, state)
        else:
            _copy_state(state, trial)


@inline
def _copy_state(source: Ints, target: Ints) -> None:
    for row in range(3):
        for column in range(source.shape[1]):
            target[row, column] = source[row, column]


@inline
def _count_differences(first: Ints, second: Ints) -> int:
    count = 0
    for row in range(3):
        for column in range(first.shape[1]):
            count += first[row, column] != second[row, column]
    return count


@inline
def _apply_move(tables: _Tables, moves: _Moves, move: int, state: Ints) -> None:
    """Half of the moves target a used core. A newly used core copies a point or draws its own."""
    kind, task, other = moves.kind[move], moves.task[move], moves.other[move]
    task_count, core_count = len(tables.tasks.work), len(tables.island)
    source, peer, point = state[_CORE, task], state[_CORE, other], moves.point[move]
    target = moves.core[move] if moves.core[move] < core_count else peer
    if kind == _MOVE_TASK:
        if not _has_task(state, task_count, target):
            state[_POINT, target] = point if move % 2 else state[_POINT, peer]
        state[_CORE, task] = target
    elif kind == _SWAP_TASKS:
        state[_CORE, task], state[_CORE, other] = peer, source
    elif kind in (_SWAP_CORES, _MERGE_CORES):
        for member in range(task_count):
            if state[_CORE, member] == source:
                state[_CORE, member] = target
            elif state[_CORE, member] == target and kind == _SWAP_CORES:
                state[_CORE, member] = source
        if kind == _SWAP_CORES or not move % 3:
            point = state[_POINT, target]
            state[_POINT, target], state[_POINT, source] = state[_POINT, source], point
    elif kind == _SET_POINT:
        state[_POINT, source] = point if move % 3 else state[_POINT, peer]
    elif kind == _SET_DOMAIN:
        old_point = state[_POINT, source]
        for core in range(core_count):
            if state[_POINT, core] == old_point or move % 4 == 0:
                state[_POINT, core] = point
    if kind == _REORDER or (kind == _MOVE_TASK and move % 4 < 2):
        _shift_in_order(tables.tasks, state, task, other)


@inline
def _has_task(state: Ints, task_count: int, core: int) -> bool:
    found = False
    for task in range(task_count):
        found |= state[_CORE, task] == core
    return found


@inline
def _shift_in_order(tasks: TaskArrays, state: Ints, task: int, target_index: int) -> None:
    """Move a task towards `target_index` in the order, as far as its edges allow."""
    index = 0
    while state[_ORDER, index] != task:
        index += 1
    while index != target_index:
        next_index = index + 1 if target_index > index else index - 1
        other = state[_ORDER, next_index]
        first, second = min(task, other), max(task, other)
        for edge in range(tasks.pred_start[second], tasks.pred_start[second + 1]):
            if tasks.source[edge] == first:
                return
        state[_ORDER, index], state[_ORDER, next_index], index = other, task, next_index


@inline
def _score_state(tables: _Tables, workspace: _Workspace, state: Ints) -> tuple[float, float]:
    """The relative excess over the deadlines and the power cap, and the objective's logarithm."""
    rates, chip_rates = tables.core_rates, tables.chip_rates
    used_count = _list_used_cores(tables, workspace, state)
    rail_count = _count_legal_rails(tables, workspace, state, used_count)
    if not rail_count:
        return np.inf, np.inf
    _update_edges(tables, workspace, state)
    energy, makespan, deadline_ratio = _time_tasks(tables, workspace, state)
    power = chip_rates.base_cost + chip_rates.rail_cost * rail_count
    energy += power * makespan + _sum_message_costs(workspace)
    for index in range(used_count):
        core = workspace.used_cores[index]
        point, gap = state[_POINT, core], makespan - workspace.free_at[core] + workspace.idle[core]
        energy += get_gap_cost(chip_rates, rates.static_cost[point, core], gap)
        power += rates.static_cost[point, core]
        power += rates.work_cost[point, core] / rates.inverse_speed[point, core]
    excess = max(deadline_ratio - 1, 0.0) + max(power / tables.max_power - 1, 0.0)
    return excess, tables.exponents[0] * np.log(energy) + tables.exponents[1] * np.log(makespan)


@inline
def _list_used_cores(tables: _Tables, workspace: _Workspace, state: Ints) -> int:
    """Reset the times of the cores that have tasks, list those cores, and return their number."""
    used_count = 0
    for core in range(len(tables.island)):
        workspace.free_at[core], workspace.island_voltage[core] = _NONE, _NONE
    for task in range(len(workspace.finish)):
        workspace.free_at[state[_CORE, task]] = 0.0
    for core in range(len(tables.island)):
        workspace.used_cores[used_count], workspace.idle[core] = core, 0.0
        used_count += workspace.free_at[core] == 0
    return used_count


@inline
def _count_legal_rails(tables: _Tables, workspace: _Workspace, state: Ints, used_count: int) -> int:
    """0 if a core does not run, an island has two voltages, or a limit on levels is exceeded."""
    grid, is_seen, voltage_count, frequency_count = tables.grid, workspace.is_seen, 0, 0
    for index in range(used_count):
        point = state[_POINT, workspace.used_cores[index]]
        is_seen[_VOLTAGE, grid[_VOLTAGE, point]] = is_seen[_FREQUENCY, grid[_FREQUENCY, point]] = 0
    for index in range(used_count):
        core = workspace.used_cores[index]
        point, island = state[_POINT, core], tables.island[core]
        voltage, frequency = grid[_VOLTAGE, point], grid[_FREQUENCY, point]
        is_stalled = tables.core_rates.inverse_speed[point, core] * MIN_SPEED >= 0.5
        if is_stalled or _NONE != workspace.island_voltage[island] != voltage:
            return 0
        voltage_count += 1 - is_seen[_VOLTAGE, voltage]
        frequency_count += 1 - is_seen[_FREQUENCY, frequency]
        is_seen[_VOLTAGE, voltage] = is_seen[_FREQUENCY, frequency] = 1
        workspace.island_voltage[island] = voltage
    is_legal = voltage_count <= tables.max_counts[0] and frequency_count <= tables.max_counts[1]
    return voltage_count * is_legal


@inline
def _time_tasks(tables: _Tables, workspace: _Workspace, state: Ints) -> tuple[float, float, float]:
    """The energy of the tasks and of the gaps before them, the makespan, and the deadline ratio."""
    tasks, rates, finish, task_core = (
        tables.tasks,
        tables.core_rates,
        workspace.finish,
        state[_CORE],
    )
    energy = makespan = deadline_ratio = 0.0
    for index in range(len(finish)):
        task = state[_ORDER, index]
        core = task_core[task]
        point, free_at = state[_POINT, core], workspace.free_at[core]
        start = max(free_at, tables.release[task])
        for edge in range(tasks.pred_start[task], tasks.pred_start[task + 1]):
            start = max(start, finish[tasks.source[edge]] + workspace.latency[edge])
        duration = tasks.work[task] * rates.inverse_speed[point, core]
        finish[task] = workspace.free_at[core] = start + duration
        energy += tasks.work[task] * rates.work_cost[point, core]
        energy += duration * rates.static_cost[point, core]
        if tables.merges_gaps:
            workspace.idle[core] += start - free_at
        else:
            energy += get_gap_cost(
                tables.chip_rates, rates.static_cost[point, core], start - free_at
            )
        makespan = max(makespan, finish[task])
        deadline_ratio = max(deadline_ratio, finish[task] * tables.inverse_deadline[task])
    return energy, makespan, deadline_ratio


@inline
def _update_edges(tables: _Tables, workspace: _Workspace, state: Ints) -> None:
    """Recompute the edges of each task whose core, or point if crossings cost, has changed."""
    tasks = tables.tasks
    has_crossings = tables.topology.crossing_time > 0 or tables.chip_rates.crossing_cost > 0
    for task in range(len(tasks.work)):
        core = state[_CORE, task]
        location = core + len(tables.island) * state[_POINT, core] * has_crossings
        if location != workspace.location[task]:
            workspace.location[task] = location
            for edge in range(tasks.pred_start[task], tasks.pred_start[task + 1]):
                _update_edge(tables, workspace, state, edge)
            for message in range(tasks.succ_start[task], tasks.succ_start[task + 1]):
                _update_edge(tables, workspace, state, tasks.succ_edge[message])


@inline
def _update_edge(tables: _Tables, workspace: _Workspace, state: Ints, edge: int) -> None:
    tasks, rates, flits = tables.tasks, tables.chip_rates, tables.tasks.transfer_time[edge]
    source, target = state[_CORE, tasks.source[edge]], state[_CORE, tasks.target[edge]]
    flit_cost = rates.hop_cost * count_hops_between(tables.topology, source, target)
    flit_cost += rates.crossing_cost * (state[_POINT, source] != state[_POINT, target])
    workspace.latency[edge] = get_transfer_latency(tables.topology, source, target, flits)
    workspace.message_cost[edge] = flit_cost * flits


@partial(inline, any_order=True)
def _sum_message_costs(workspace: _Workspace) -> float:
    cost = 0.0
    for edge in range(len(workspace.message_cost)):
        cost += workspace.message_cost[edge]
    return cost

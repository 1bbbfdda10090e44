"""Delay tasks within their slack, so that a core's short gaps merge into ones worth sleeping in."""

from typing import NamedTuple

import numpy as np

from manywatt.arrays import Floats, Ints
from manywatt.compiled import inline, kernel
from manywatt.graphs.paths import compute_group_offsets
from manywatt.mapping.model.cost_model import CostModel, get_gap_energy, get_message_latency
from manywatt.mapping.model.solution import Solution
from manywatt.mapping.model.task_arrays import index_edge_messages
from manywatt.mapping.solvers.annealing.candidates import Candidate, evaluate_candidate, select_best
from manywatt.mapping.solvers.annealing.search_model import SearchModel

_SWEEP_COUNT = 4
_MAX_EXTENSION, _MAX_EXTENSION_COUNT = 1.15, 2
_EARLIEST, _CURRENT, _LATEST = range(3)
_TIME_TOLERANCE = 1e-13


class _Schedule(NamedTuple):
    """Core `c` runs `core_tasks[core_start[c]:core_start[c + 1]]`. `wait` is per edge."""

    core_start: Ints
    core_tasks: Ints
    core_point: Ints
    task_core: Ints
    start: Floats
    duration: Floats
    release: Floats
    deadline: Floats
    wait: Floats
    makespan: float


class _Choices(NamedTuple):
    """For each task and each of its three start times: the least gap energy up to that start."""

    start: Floats
    energy_j: Floats
    previous: Ints


def merge_gaps(model: SearchModel, candidate: Candidate) -> Candidate:
    """The candidate, with delayed starts if they rank higher. A replay would not keep them."""
    if not model.can_sleep or model.population or candidate.is_late:
        return candidate
    # A slightly later finish can make a core's idle time just long enough to sleep in.
    solution, makespan = candidate.solution, candidate.makespan
    idle_time = makespan - np.bincount(solution.task_core, candidate.evaluation.timing.duration)
    extended = np.unique(makespan + model.chip_rates.transition_time - idle_time)
    limit = min(model.problem.deadline_ticks, _MAX_EXTENSION * makespan)
    extended = extended[(makespan < extended) & (extended <= limit)][:_MAX_EXTENSION_COUNT]
    delayed = (_delay_tasks(model, candidate, float(horizon)) for horizon in (makespan, *extended))
    return select_best(candidate, *(evaluate_candidate(model, variant) for variant in delayed))


def _delay_tasks(model: SearchModel, candidate: Candidate, makespan: float) -> Solution:
    evaluation = candidate.evaluation
    solution, costs, timing = evaluation.solution, evaluation.costs, evaluation.timing
    task_core, order = solution.task_core, solution.order
    wait = np.zeros(len(costs.tasks.source))
    if timing.traffic:
        wait = timing.traffic.wait[index_edge_messages(costs.tasks)]
    schedule = _Schedule(
        compute_group_offsets(task_core, len(solution.cores)),
        order[np.argsort(task_core[order], kind="stable")],
        solution.core_point,
        task_core,
        timing.start.copy(),
        timing.duration,
        model.problem.task_release,
        np.minimum(model.problem.task_deadline, makespan),
        wait,
        makespan,
    )
    shape = len(order), 3
    _sweep_cores(costs, schedule, _Choices(np.zeros(shape), np.zeros(shape), np.zeros(shape, int)))
    is_delayed = schedule.start > timing.start
    return solution._replace(earliest_start=np.where(is_delayed, schedule.start, 0.0))


@kernel
def _sweep_cores(costs: CostModel, schedule: _Schedule, choices: _Choices) -> None:
    """Retime one core at a time. Gap energy is concave, so only extreme start times matter."""
    for _ in range(_SWEEP_COUNT):
        for core in range(len(schedule.core_point)):
            _list_start_times(costs, schedule, choices, core)
            _choose_start_times(costs, schedule, choices, core)


@inline
def _list_start_times(costs: CostModel, schedule: _Schedule, choices: _Choices, core: int) -> None:
    """The earliest and the latest start of each task of the core, with all other cores fixed."""
    tasks, task_core, start = costs.tasks, schedule.task_core, schedule.start
    first, end, time = schedule.core_start[core], schedule.core_start[core + 1], 0.0
    for index in range(first, end):
        task = schedule.core_tasks[index]
        time = max(time, schedule.release[task])
        for edge in range(tasks.pred_start[task], tasks.pred_start[task + 1]):
            source = tasks.source[edge]
            if task_core[source] != core:
                delay = get_message_latency(costs, edge, task_core[source], core)
                time = max(
                    time, start[source] + schedule.duration[source] + delay + schedule.wait[edge]
                )
        choices.start[task, _EARLIEST] = min(time, start[task])
        choices.start[task, _CURRENT] = start[task]
        time += schedule.duration[task]
    time = schedule.makespan
    for index in range(end - 1, first - 1, -1):
        task = schedule.core_tasks[index]
        time = min(time, schedule.deadline[task])
        for message in range(tasks.succ_start[task], tasks.succ_start[task + 1]):
            edge, target = tasks.succ_edge[message], tasks.succ_target[message]
            if task_core[target] != core:
                delay = get_message_latency(costs, edge, core, task_core[target])
                time = min(time, start[target] - delay - schedule.wait[edge])
        time -= schedule.duration[task]
        choices.start[task, _LATEST] = max(time, start[task])


@inline
def _choose_start_times(
    costs: CostModel, schedule: _Schedule, choices: _Choices, core: int
) -> None:
    """Dynamic programming over the core's tasks. Ties go to the later start, which frees slack."""
    first, end = schedule.core_start[core], schedule.core_start[core + 1]
    for index in range(first, end):
        task = schedule.core_tasks[index]
        for choice in range(3):
            start = choices.start[task, choice]
            energy_j, previous = _find_best_previous(costs, schedule, choices, core, index, start)
            choices.energy_j[task, choice], choices.previous[task, choice] = energy_j, previous
    _, choice = _find_best_previous(costs, schedule, choices, core, end, schedule.makespan)
    for index in range(end - 1, first - 1, -1):
        task = schedule.core_tasks[index]
        schedule.start[task], choice = choices.start[task, choice], choices.previous[task, choice]


@inline
def _find_best_previous(
    costs: CostModel, schedule: _Schedule, choices: _Choices, core: int, index: int, start: float
) -> tuple[float, int]:
    """The least gap energy up to `start`, and the choice for the task before position `index`."""
    point = schedule.core_point[core]
    if index == schedule.core_start[core]:
        return get_gap_energy(costs, core, point, start), _CURRENT
    task, min_energy_j, best = schedule.core_tasks[index - 1], np.inf, _CURRENT
    for choice in range(3):
        gap = start - choices.start[task, choice] - schedule.duration[task]
        energy_j = choices.energy_j[task, choice] + get_gap_energy(
            costs, core, point, max(gap, 0.0)
        )
        if gap >= -_TIME_TOLERANCE * schedule.makespan and energy_j <= min_energy_j:
            min_energy_j, best = energy_j, choice
    return min_energy_j, best

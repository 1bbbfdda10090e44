"""Iterated forward-backward list scheduling (Valls et al., doi:10.1016/j.ejor.2004.04.008)."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from manywatt.arrays import Floats, Ints
from manywatt.compiled import inline, kernel
from manywatt.errors import InputError
from manywatt.graphs import TaskGraph
from manywatt.graphs.paths import compute_earliest_starts, compute_longest_tails
from manywatt.mapping.packing.list_scheduling import (
    DirectedGraph,
    SchedulerWorkspace,
    build_directed_graph,
    create_workspace,
    run_list_scheduler,
)
from manywatt.mapping.packing.lower_bound import compute_length_bound
from manywatt.mapping.transitive_reduction import find_irreducible_edges

_MAX_PASSES = 50_000
_BASE_STEPS, _STEPS_PER_TASK, _MAX_STEPS = 1.5e7, 3e3, 1e8
_EDGES_PER_STEP = 20
_ATTEMPTS_BEFORE_RESTART = 100
_DISPLACED_TASKS = 4
# In mean task lengths.
_TIE_NOISE, _GLOBAL_NOISE, _DISPLACEMENT_NOISE = 1e-4, 3.0, 15.0
_FORWARD = 0


@dataclass(frozen=True, eq=False)
class Packing:
    """A schedule. It is optimal if its length reaches `lower_bound_cycles`."""

    task_core: Ints
    start_cycles: Floats
    length_cycles: float
    lower_bound_cycles: float


class _SearchInput(NamedTuple):
    """`graphs` and the rows of `remaining_path` are forwards, then backwards."""

    graphs: tuple[DirectedGraph, DirectedGraph]
    remaining_path: Floats
    mean_work: float
    target_length: float
    passes: int
    seed: int


def shortest_schedule(
    graph: TaskGraph, core_count: int, *, effort: float = 1.0, seed: int = 0
) -> Packing:
    """The shortest schedule found on identical cores of nominal speed, with free messages.

    Args:
        graph: The tasks and their precedence.
        core_count: The number of cores.
        effort: Scales the number of scheduling passes.
        seed: The seed of the perturbations. Equal arguments give equal results.
    """
    if core_count < 1:
        raise InputError(f"a schedule needs at least 1 core, not {core_count}.")
    work, task_count, is_kept = graph.work_cycles, graph.task_count, find_irreducible_edges(graph)
    source, target = graph.edge_source[is_kept], graph.edge_target[is_kept]
    head, tail = (
        compute_earliest_starts(work, source, target),
        compute_longest_tails(work, source, target),
    )
    core_count = int(min(core_count, task_count))
    lower_bound = compute_length_bound(work, head, tail, core_count)
    steps = min(_BASE_STEPS + _STEPS_PER_TASK * task_count, _MAX_STEPS)
    inputs = _SearchInput(
        (build_directed_graph(work, source, target), build_directed_graph(work, target, source)),
        np.stack([work + tail, work + head]),
        float(work.mean()),
        lower_bound * (1 + 1e-9),
        int(effort * min(steps / (task_count + len(source) / _EDGES_PER_STEP), _MAX_PASSES)),
        int(np.random.default_rng(seed).integers(2**32)),
    )
    task_core, start = np.empty(task_count, np.int32), np.empty(task_count)
    _search_schedules(inputs, create_workspace(task_count, core_count), task_core, start)
    length = float((start + work).max())
    return Packing(task_core, start, length, lower_bound)


@kernel
def _search_schedules(
    inputs: _SearchInput, workspace: SchedulerWorkspace, best_core: Ints, best_start: Floats
) -> None:
    """Perturb the priorities and justify the schedule; keep the result unless it is longer."""
    np.random.seed(inputs.seed)
    work = inputs.graphs[_FORWARD].work
    rank, finish = np.empty(len(work)), np.empty(len(work))
    best = current = np.inf
    current_direction, failures, passes = 1 - _FORWARD, _ATTEMPTS_BEFORE_RESTART, 0
    while passes == 0 or (best > inputs.target_length and passes < inputs.passes):
        direction = 1 - current_direction
        if failures == _ATTEMPTS_BEFORE_RESTART:
            _assign_ranks(
                inputs.remaining_path[direction],
                rank,
                inputs.mean_work * (_GLOBAL_NOISE if passes else 0.0),
                1.0,
            )
            current = np.inf
        elif np.random.random() < 0.5:
            _assign_ranks(
                finish, rank, inputs.mean_work * _GLOBAL_NOISE * np.random.random() ** 2, 1.0
            )
        else:
            noise = inputs.mean_work * _DISPLACEMENT_NOISE * np.random.random() ** 2
            _assign_ranks(finish, rank, noise, _DISPLACED_TASKS / len(work))
        max_wait = inputs.mean_work * max(2 * np.random.random() - 1, 0.0) ** 2 if passes else 0.0
        length, direction, pass_count = _justify_schedule(
            inputs, workspace, rank, direction, max_wait
        )
        passes += pass_count
        failures = 0 if length < current else failures + 1
        if length <= current:
            current, current_direction = length, direction
            _write_finishes(workspace, work, finish)
        if length < best:
            best = length
            for task in range(len(work)):
                best_core[task] = workspace.core[task]
                best_start[task] = (
                    workspace.start[task] if direction == _FORWARD else length - finish[task]
                )


@inline
def _justify_schedule(
    inputs: _SearchInput,
    workspace: SchedulerWorkspace,
    rank: Floats,
    direction: int,
    max_wait: float,
) -> tuple[float, int, int]:
    """Schedule, then justify against each end in turn while the length falls.

    Returns the length and direction of the schedule in the workspace, and the passes made.
    """
    length, passes = run_list_scheduler(inputs.graphs[direction], workspace, rank, max_wait), 1
    previous_length = np.inf
    while inputs.target_length < length < previous_length and passes < inputs.passes:
        _write_finishes(workspace, inputs.graphs[direction].work, rank)
        _assign_ranks(rank, rank, inputs.mean_work * _TIE_NOISE, 1.0)
        direction, previous_length = 1 - direction, length
        length = run_list_scheduler(inputs.graphs[direction], workspace, rank, np.inf)
        passes += 1
    return length, direction, passes


@inline
def _assign_ranks(priority: Floats, rank: Floats, noise: float, fraction: float) -> None:
    """The highest priority first, with noise on a fraction of the tasks."""
    for task in range(len(rank)):
        draw = np.random.random() / fraction
        rank[task] = (noise * (draw - 0.5) if draw < 1 else 0.0) - priority[task]


@inline
def _write_finishes(workspace: SchedulerWorkspace, work: Floats, finish: Floats) -> None:
    for task in range(len(work)):
        finish[task] = workspace.start[task] + work[task]

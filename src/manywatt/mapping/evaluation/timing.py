"""The start time of every task and message of a solution."""

from typing import NamedTuple

import numpy as np

from manywatt.arrays import Floats
from manywatt.compiled import kernel
from manywatt.mapping.evaluation.dvfs import find_epochs
from manywatt.mapping.evaluation.ideal_timing import TimingInput, compute_ideal_starts
from manywatt.mapping.evaluation.noc import (
    KEEP_ROUTES,
    Traffic,
    allocate_traffic,
    compute_contended_starts,
)
from manywatt.mapping.evaluation.routing import create_link_state
from manywatt.mapping.model.cost_model import CostModel, get_task_duration, select_cost_model
from manywatt.mapping.model.problem import Problem
from manywatt.mapping.model.solution import Solution
from manywatt.mapping.model.topology import select_cores


class Timing(NamedTuple):
    """Times are in ticks. An ideal network has no `traffic`.

    A periodic schedule that does not fit its period repeats every period plus `overrun`.
    """

    start: Floats
    duration: Floats
    traffic: Traffic | None
    overrun: float = 0.0

    @property
    def finish(self) -> Floats:
        return self.start + self.duration


def select_powered_cores(costs: CostModel, solution: Solution) -> CostModel:
    """The model whose cores are those that `solution.task_core` indexes."""
    has_crossings = costs.topology.crossing_time > 0 or costs.crossing_j > 0
    point = solution.core_point if has_crossings else None
    topology = select_cores(costs.topology, solution.cores, point)
    return select_cost_model(costs, solution.cores, topology)


def build_timing_input(costs: CostModel, solution: Solution, release: Floats) -> TimingInput:
    """`costs` comes from `select_powered_cores`. `release` is in ticks."""
    if len(solution.earliest_start):
        release = np.maximum(release, solution.earliest_start)
    duration, epochs = compute_durations(costs, solution), find_epochs(costs, solution)
    return TimingInput(
        costs.tasks, costs.topology, solution.task_core, solution.order, duration, release, epochs
    )


def compute_timing(problem: Problem, inputs: TimingInput, *, link_times: bool = False) -> Timing:
    """The earliest start times for `inputs`, with routes unless `problem.noc` is "ideal"."""
    if problem.noc == "ideal":
        return Timing(compute_ideal_starts(inputs), inputs.duration, None)
    traffic = allocate_traffic(inputs, with_times=link_times)
    ties = problem.route_ties if problem.chip.is_mesh else KEEP_ROUTES
    start = compute_contended_starts(inputs, create_link_state(problem.chip.mesh), traffic, ties)
    return Timing(start, inputs.duration, traffic)


@kernel
def compute_durations(costs: CostModel, solution: Solution) -> Floats:
    """Inf for a task that cannot run on its core at its operating point."""
    duration = np.empty(len(solution.task_core))
    for task, core in enumerate(solution.task_core):
        duration[task] = get_task_duration(costs, task, core, solution.task_point[task])
    return duration

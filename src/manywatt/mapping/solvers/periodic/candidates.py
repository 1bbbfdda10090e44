"""Build and improve an assignment for one configuration."""

import math
from dataclasses import dataclass
from itertools import count
from typing import Literal, NamedTuple

import numpy as np

from manywatt.arrays import Floats, Ints
from manywatt.mapping.evaluation.periodic_placement import build_precedences
from manywatt.mapping.evaluation.periodic_timetable import EARLIEST, RESERVING
from manywatt.mapping.evaluation.ranking import compute_objective
from manywatt.mapping.model.problem import Problem
from manywatt.mapping.solvers.periodic.annealing import Incumbent, Settings, Weights, anneal_state
from manywatt.mapping.solvers.periodic.construction import construct_assignment
from manywatt.mapping.solvers.periodic.core_modes import (
    Configuration,
    Platform,
    build_adjacency,
    build_platform,
)
from manywatt.mapping.solvers.periodic.planning import plan_packing, plan_schedule
from manywatt.mapping.solvers.periodic.schedule import create_schedule, create_sequencing
from manywatt.mapping.solvers.periodic.state import NONE, create_state

Mode = Literal["pack", "schedule", "reorder"]
""""pack" ignores start times, and "reorder" keeps each task's core and point."""

_SLACK_FRACTIONS = 1.0, 0.6, 0.0
# Temperatures are fractions of a mean task's value.
_FIRST_TEMPERATURE, _LAST_TEMPERATURE, _FULL_STEPS_PER_TASK = 0.06, 0.002, 1000
_LATENCY_WEIGHT = 2e-3  # It keeps postponements from growing without limit.
_NO_CORES: Ints = np.empty(0, np.int32)


@dataclass(frozen=True, eq=False)
class Candidate:
    """An assignment with the search's own estimates. `task_core` holds the chip's indices.

    `start` and `makespan` are 0 where start times were ignored.
    """

    configuration: Configuration
    task_core: Ints
    task_point: Ints
    order: Ints
    earliest_start: Floats
    start: Floats
    policy: int
    violation: float
    value: float
    energy_j: float
    makespan: float

    @property
    def score(self) -> tuple[float, float]:
        return self.violation, self.value


class _Start(NamedTuple):
    task_lane: Ints
    order: Ints
    earliest_start: Floats
    policy: int


class Annealer:
    """`margin`, `message_weight` and `max_power_w` correct the estimates, and may be changed."""

    def __init__(self, problem: Problem) -> None:
        costs, task_count = problem.costs, problem.graph.task_count
        self.problem, self._graph = problem, build_adjacency(problem)
        self.margin, self.message_weight = np.zeros(len(costs.edges.source)), 1.0
        self.max_power_w = math.inf
        self._edges = build_precedences(costs.edges, task_count, self.margin)
        off_w = costs.clusters.off_w @ np.diff(costs.clusters.core_start)
        self.fixed_w = costs.base_power_w + float(off_w)
        self._seeds = count(problem.seed % 2**20 * 2**10)

    def improve_configuration(
        self, configuration: Configuration, parent: Candidate | None, mode: Mode, budget: float
    ) -> Candidate | None:
        """Anneal a construction or `parent`, whichever is better. None if a task cannot run."""
        platform = self._build_platform(configuration, parent, mode)
        inherited = parent and self._measure_start(
            platform, _adapt_candidate(platform, parent), mode
        )
        starts = [*filter(None, (inherited, self._construct_candidate(platform, mode)))]
        if not starts:
            return None
        # The annealer repairs a small violation, so it is only penalized here.
        period = self.problem.period_ticks
        start = min(
            starts,
            key=lambda candidate: candidate.value * (1 + candidate.violation / (10 * period)),
        )
        return min(
            *starts,
            self._anneal_candidate(platform, start, mode, budget),
            key=lambda candidate: candidate.score,
        )

    def improve_candidate(self, candidate: Candidate, mode: Mode, budget: float) -> Candidate:
        """Anneal `candidate` for `budget` steps. Recomputed estimates may worsen its score."""
        platform = self._build_platform(candidate.configuration, candidate, mode)
        return self._anneal_candidate(platform, candidate, mode, budget)

    def _build_platform(
        self, configuration: Configuration, parent: Candidate | None, mode: Mode
    ) -> Platform:
        cores = parent.task_core if parent else _NO_CORES
        return build_platform(self.problem, configuration, cores, has_windows=mode == "pack")

    def _construct_candidate(self, platform: Platform, mode: Mode) -> Candidate | None:
        problem, results = self.problem, []
        if mode == "pack":
            plans, policies = [plan_packing(problem, platform)], [RESERVING]
        else:
            plans = plan_schedule(problem, platform, self.margin, _SLACK_FRACTIONS)
            policies = [RESERVING, EARLIEST]
        table = create_schedule(platform, self._edges, problem.task_deadline, self.margin).table
        for plan in plans:
            task_lane = construct_assignment(platform, self._graph, plan, table)
            if task_lane.min() == NONE:
                return None
            order = plan.order if plan.is_timed else np.arange(len(task_lane))
            for policy in policies:
                start = _Start(task_lane, order, plan.release, policy)
                if result := self._measure_start(platform, start, mode):
                    results.append(result)
                    if not result.violation:
                        return result
        return min(results, key=lambda candidate: candidate.score, default=None)

    def _measure_start(self, platform: Platform, start: _Start, mode: Mode) -> Candidate | None:
        return self._run_kernel(platform, start, mode, Weights(1, 0, 1, 1, 1), 0.0)

    def _anneal_candidate(
        self, platform: Platform, candidate: Candidate, mode: Mode, budget: float
    ) -> Candidate:
        problem, period = self.problem, self.problem.period_ticks
        energy_j, makespan = candidate.energy_j or 1.0, candidate.makespan or period
        if problem.objective == "energy":
            energy_j = max(energy_j - self.fixed_w * (problem.period_s or 0.0), 1e-3 * energy_j)
        energy_weight, makespan_weight = {
            "energy": (1.0, 0.1 if mode == "reorder" else _LATENCY_WEIGHT),
            "edp": (1.0, 1.0),
            "makespan": (1e-3, 1.0),
        }[problem.objective]
        penalty = 2 / (len(np.unique(candidate.task_core)) * period)
        weights = Weights(energy_weight / energy_j, makespan_weight / makespan, 1.0, penalty, 1.0)
        start = _adapt_candidate(platform, candidate)
        return self._run_kernel(platform, start, mode, weights, budget) or candidate

    def _run_kernel(
        self, platform: Platform, start: _Start, mode: Mode, weights: Weights, budget: float
    ) -> Candidate | None:
        problem, lanes, task_count = self.problem, platform.lanes, len(start.order)
        placement_cost = 0.6 * task_count + 0.15 * len(self.margin) + 0.05 * len(lanes.point) + 8
        placement_cost *= 1.4 if self._edges.delay.any() else 1.0  # Some trials need more passes.
        step_count = budget / (1 if mode == "pack" else placement_cost / 4)
        scale = min(1.0, max(step_count, 1.0) / (_FULL_STEPS_PER_TASK * task_count)) ** 0.5
        scale *= 1 if mode == "pack" else 2  # Lateness adds local minima.
        has_switches = lanes.slot_count > 1 and not lanes.is_mesh
        settings = Settings(
            float(budget), placement_cost,
            _FIRST_TEMPERATURE * scale / task_count, _LAST_TEMPERATURE * scale / task_count,
            next(self._seeds), start.policy, mode != "pack", mode != "reorder",
            has_switches or "sleep" in problem.features,
        )  # fmt: skip
        weights = Weights._make(map(float, weights))._replace(
            message=self.message_weight, max_power_w=self.max_power_w
        )
        indices, times = np.zeros((2, task_count), np.int64), np.zeros((2, task_count))
        best = Incumbent(indices[0], indices[1], times[0], times[1], np.full(4, np.inf))
        anneal_state(
            platform.costs, lanes, self._graph, create_state(lanes, start.task_lane),
            create_sequencing(start.order, start.earliest_start, problem.task_release),
            create_schedule(platform, self._edges, problem.task_deadline, self.margin),
            weights, settings, best,
        )  # fmt: skip
        if best.scores[0] == np.inf:
            return None
        return self._build_candidate(platform, best, start.policy, mode)

    def _build_candidate(
        self, platform: Platform, best: Incumbent, policy: int, mode: Mode
    ) -> Candidate:
        problem, lanes, costs = self.problem, platform.lanes, self.problem.costs
        violation, _, energy_j, makespan = best.scores.tolist()
        point = lanes.point[best.lane]
        rail_w = costs.rail_w * len(np.unique(costs.points.voltage_index[point]))
        energy_j += (self.fixed_w + rail_w) * (problem.period_s or 0.0)
        if mode == "pack" and not lanes.is_mesh:
            cluster = np.searchsorted(costs.clusters.point_start, np.unique(point), "right") - 1
            energy_j += 2 * costs.clusters.switch_j[cluster[1:][np.diff(cluster) == 0]].sum()
        configuration = platform.configuration
        if lanes.is_mesh:  # An unused level would only multiply equal neighbors.
            configuration = configuration._replace(points=(tuple(np.unique(point).tolist()),))
        value = compute_objective(problem.objective, energy_j, makespan or 1.0)
        return Candidate(
            configuration, lanes.cores[lanes.core[best.lane]], point, best.order,
            best.earliest_start, best.start, policy, violation, value, energy_j, makespan,
        )  # fmt: skip


def _adapt_candidate(platform: Platform, candidate: Candidate) -> _Start:
    """Each task keeps its core, and takes the lane with the nearest point."""
    lanes = platform.lanes
    core = np.searchsorted(lanes.cores, candidate.task_core)
    distance = abs(lanes.point.reshape(-1, lanes.slot_count)[core] - candidate.task_point[:, None])
    task_lane = core * lanes.slot_count + distance.argmin(axis=1)
    return _Start(task_lane, candidate.order, candidate.earliest_start, candidate.policy)

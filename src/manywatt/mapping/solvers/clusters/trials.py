"""One trial: anneal a schedule under given cluster settings, and rank it with the evaluator."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from manywatt.arrays import Floats, Ints
from manywatt.graphs.paths import compute_earliest_starts
from manywatt.mapping.evaluation.evaluator import Evaluation, evaluate_solution
from manywatt.mapping.evaluation.ranking import SolutionRank
from manywatt.mapping.model.mode_table import ModeTable
from manywatt.mapping.model.problem import Problem
from manywatt.mapping.model.solution import Solution, create_solution
from manywatt.mapping.solvers.clusters.annealing import AnnealingPlan, anneal_schedule, assign_cores
from manywatt.mapping.solvers.clusters.margins import Margins, draw_margins, widen_margins
from manywatt.mapping.solvers.clusters.settings import ClusterSettings
from manywatt.mapping.solvers.clusters.sleep import compute_gap_power, gather_idle_time
from manywatt.mapping.solvers.clusters.state import (
    PassInput,
    Schedule,
    create_schedule,
    create_workspace,
)
from manywatt.mapping.solvers.clusters.tables import build_search_tables
from manywatt.mapping.solvers.clusters.thermal_management import (
    spread_tasks,
    stretch_schedule,
)

_OBJECTIVE_EXPONENTS = {"energy": (1.0, 0.0), "edp": (1.0, 1.0), "makespan": (1e-6, 1.0)}
_FIRST_TEMPERATURE, _LAST_TEMPERATURE = 0.05, 0.004
"""As fractions of a typical task's energy."""
_MAX_REPAIRS = 3


class TrialStart(NamedTuple):
    """`task_point` must be legal under `settings`, and `order` topological."""

    settings: ClusterSettings
    task_point: Ints
    order: Ints
    margins: Margins
    is_per_task: bool = False


@dataclass(frozen=True, eq=False)
class Trial:
    """`start` continues from the result."""

    start: TrialStart
    evaluation: Evaluation

    @property
    def rank(self) -> SolutionRank:
        return self.evaluation.rank

    def draw_continuation(self, rng: np.random.Generator) -> TrialStart:
        """`start` with new margins."""
        return self.start._replace(margins=draw_margins(self.start.margins, self.evaluation, rng))


class TrialRunner:
    """`step_count` counts the task placements of all trials so far."""

    def __init__(self, problem: Problem, modes: ModeTable, rng: np.random.Generator) -> None:
        self.problem, self.modes, self.rng, self.step_count = problem, modes, rng, 0
        self.tables = build_search_tables(problem, modes)
        counts = problem.graph.task_count, len(problem.chip.clusters), problem.chip.core_count
        self.workspace = create_workspace(*counts)
        typical_s = float(modes.duration.min(axis=1).mean()) or 1.0
        self.gap_w = problem.costs.points.idle_w
        self.has_sleep = "sleep" in problem.features
        if self.has_sleep:
            self.gap_w = compute_gap_power(problem.costs, modes.cluster, 2 * typical_s)

    def adapt_points(
        self, task_point: Ints, old: ClusterSettings, new: ClusterSettings
    ) -> Ints | None:
        """Move the tasks to the points of `new`, or None if some task can then run nowhere.

        A task that its cluster cannot keep goes to a random core that can run it.
        """
        modes, cluster = self.modes, self.modes.cluster[task_point]
        task_point = np.where(task_point == old.point[cluster], new.point[cluster], task_point)
        duration = modes.duration[np.arange(len(cluster)), modes.column[task_point]]
        is_kept = self.rng.random(len(cluster)) * old.core_limit[cluster] < new.core_limit[cluster]
        displaced = np.flatnonzero(~is_kept | np.isinf(duration))
        runs = np.isfinite(modes.duration[displaced[:, None], modes.column[new.point]])
        weight = (runs * new.core_limit).cumsum(axis=1)
        if not weight[:, -1].all():
            return None
        draw = self.rng.random((len(displaced), 1)) * weight[:, -1:]
        task_point[displaced] = new.point[(weight <= draw).sum(axis=1)]
        return task_point

    def can_improve(self, settings: ClusterSettings, best: SolutionRank) -> bool:
        """False if static `settings` must be late, or must take more energy than `best`."""
        problem, is_active = self.problem, settings.core_limit > 0
        if not best.is_feasible or not is_active.any():
            return bool(is_active.any())
        columns = np.unique(self.modes.column[settings.point[is_active]])
        min_energy_j = self.modes.energy_j[:, columns].min(axis=1).sum()
        if problem.objective == "energy" and min_energy_j >= best.energy_j:
            return False
        duration = self.modes.duration[:, columns].min(axis=1)
        start = compute_earliest_starts(duration, problem.tasks.source, problem.tasks.target)
        limit = np.minimum(
            problem.task_deadline, best.value if problem.objective == "makespan" else np.inf
        )
        limit *= 1 + 1e-9
        capacity = limit.max() * settings.core_limit.sum()
        return bool((start + duration <= limit).all() and duration.sum() <= capacity)

    def run_trial(
        self, start: TrialStart, round_count: int, temperature_scale: float = 1.0
    ) -> Trial:
        """Anneal for `round_count` rounds, and repair what queueing or the power cap breaks.

        `temperature_scale` scales the first temperature.
        """
        trial, schedule = self._anneal_once(start, round_count, temperature_scale)
        best = trial
        for _ in range(_MAX_REPAIRS):
            margins = widen_margins(trial.start.margins, schedule, trial.evaluation)
            if margins is None:
                break
            start = trial.start._replace(margins=margins)
            trial, schedule = self._anneal_once(start, round_count // 8, temperature_scale=0.0)
            best = min(best, trial, key=lambda trial: trial.rank)
        return Trial(best.start, stretch_schedule(best.evaluation))

    def _anneal_once(
        self, start: TrialStart, round_count: int, temperature_scale: float
    ) -> tuple[Trial, Schedule]:
        problem, costs = self.problem, self.problem.costs
        schedule, best = (create_schedule(start.task_point, start.order) for _ in range(2))
        inputs, plan = (
            self._build_input(start),
            self._build_plan(start, round_count, temperature_scale),
        )
        anneal_schedule(costs, inputs, plan, schedule, best, self.workspace)
        self.step_count += (2 * round_count + 1) * len(start.order)
        evaluation = evaluate_solution(problem, self._build_solution(best, start.settings))
        if self.has_sleep:
            delayed = evaluate_solution(problem, gather_idle_time(evaluation))
            evaluation = min(evaluation, delayed, key=lambda evaluation: evaluation.rank)
        start = start._replace(task_point=best.task_point, order=best.order)
        return Trial(start, evaluation), best

    def _build_solution(self, schedule: Schedule, settings: ClusterSettings) -> Solution:
        """Under a power cap the start times are kept, since the cap is why some tasks wait."""
        limits, modes, point = self.problem.constraints, self.modes, schedule.task_point
        core_start = self.problem.costs.clusters.core_start
        if limits.max_temperature_k and self.rng.random() < 0.7:
            task_j = modes.energy_j[np.arange(len(point)), modes.column[point]]
            solution = spread_tasks(
                schedule, modes.cluster[point], task_j, core_start, settings.core_limit
            )
        else:
            task_core = assign_cores(schedule, modes.cluster, core_start.copy())
            solution = create_solution(task_core, point, schedule.order)
        return solution._replace(earliest_start=schedule.start) if limits.peak_power_w else solution

    def _build_input(self, start: TrialStart) -> PassInput:
        problem, tables, costs = self.problem, self.tables, self.problem.costs
        settings, margins, clusters = start.settings, start.margins, costs.clusters
        precedence, messages, max_message_j = (
            tables.precedence,
            tables.messages,
            tables.max_message_j,
        )
        if isinstance(margins.edge_wait, np.ndarray):
            latency = precedence.weight + margins.edge_wait[tables.precedence_edge]
            precedence = precedence._replace(weight=latency)
        if margins.bus_price_w:
            bus_j = margins.bus_price_w * costs.tasks.transfer_time[tables.message_edge]
            messages = messages._replace(weight=messages.weight + bus_j)
            max_message_j = np.bincount(messages.neighbor, messages.weight, len(start.order))
        budget_w = (problem.constraints.peak_power_w or np.inf) - margins.power_w
        return PassInput(
            *self.modes,
            precedence=precedence,
            messages=messages,
            max_message_j=max_message_j,
            release=problem.task_release,
            deadline=problem.task_deadline - margins.deadline,
            point_start=clusters.point_start,
            idle_w=costs.points.idle_w,
            switch_time=clusters.switch_time,
            switch_j=clusters.switch_j,
            slot_start=np.append(0, settings.core_limit.cumsum()),
            default_point=settings.point,
            active_clusters=np.flatnonzero(settings.core_limit),
            gap_w=self.gap_w[settings.point],
            energy_weight=np.full(len(settings.point), margins.energy_weight),
            power_budget_w=budget_w - self._compute_floor_power(settings, costs.points.idle_w),
            is_per_task=start.is_per_task,
        )

    def _compute_floor_power(self, settings: ClusterSettings, point_w: Floats) -> float:
        """The watts of the chip when every allowed core draws `point_w` at its point."""
        costs = self.problem.costs
        off_count = np.diff(costs.clusters.core_start) - settings.core_limit
        idle_w = point_w[settings.point] @ settings.core_limit
        return float(costs.base_power_w + idle_w + costs.clusters.off_w @ off_count)

    def _build_plan(
        self, start: TrialStart, round_count: int, temperature_scale: float
    ) -> AnnealingPlan:
        modes = np.arange(len(start.order)), self.modes.column[start.task_point]
        busy_j, busy_s = self.modes.energy_j[modes].sum(), self.modes.duration[modes].sum()
        horizon_w = self._compute_floor_power(start.settings, self.gap_w)
        core_count = start.settings.core_limit.sum()
        typical_w = float(busy_j / (busy_s or 1.0) + horizon_w / core_count) or 1.0
        task_j = typical_w * (busy_s or 1.0) / len(start.order)
        energy_exponent, makespan_exponent = _OBJECTIVE_EXPONENTS[self.problem.objective]
        horizon_w += typical_w * core_count * min(makespan_exponent / energy_exponent, 3)
        return AnnealingPlan(
            int(self.rng.integers(2**31)),
            round_count,
            float(task_j * max(temperature_scale * _FIRST_TEMPERATURE, _LAST_TEMPERATURE)),
            float(task_j * _LAST_TEMPERATURE),
            typical_w,
            float(horizon_w),
            energy_exponent,
            makespan_exponent,
        )

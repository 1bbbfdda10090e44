"""The result of one configuration, and the work that it took to find."""

import math
from typing import NamedTuple

from manywatt.mapping.evaluation.evaluator import evaluate_solution
from manywatt.mapping.evaluation.noc import Traffic
from manywatt.mapping.evaluation.ranking import Metrics, SolutionRank, compute_rank
from manywatt.mapping.model.problem import Problem
from manywatt.mapping.model.solution import Solution
from manywatt.mapping.solvers.islands import legalize_islands


class ConfigRun(NamedTuple):
    """`steps` counts the work that the configuration would take on its own.

    `peak_temperature_k` is 0 unless leakage or a limit depends on it.
    """

    solution: Solution
    energy_j: float
    makespan_s: float
    lateness_s: float
    peak_temperature_k: float
    steps: int

    @property
    def metrics(self) -> Metrics:
        times = self.makespan_s, self.lateness_s
        return Metrics(self.energy_j, *times, peak_temperature_k=self.peak_temperature_k)


class ObservedRun(NamedTuple):
    """A run with its messages, which are too large to keep for every configuration."""

    run: ConfigRun
    traffic: Traffic | None


def observe_run(problem: Problem, solution: Solution, visit_count: int) -> ObservedRun:
    """Evaluate a solution whose construction visited each task and edge `visit_count` times."""
    solution = legalize_islands(problem, solution)
    graph, evaluation = problem.graph, evaluate_solution(problem, solution)
    traffic = evaluation.timing.traffic
    steps = visit_count * (graph.task_count + graph.edge_count) + (
        len(traffic.links) if traffic else 0
    )
    totals = evaluation.energy_j, evaluation.makespan_s, evaluation.lateness_s
    return ObservedRun(
        ConfigRun(solution, *totals, evaluation.metrics.peak_temperature_k, steps), traffic
    )


def compute_lateness_ratio(problem: Problem, run: ConfigRun) -> float:
    """1 plus the lateness as a fraction of the deadline or period, or else of the makespan."""
    limit_s = min(problem.deadline_s, problem.period_s or math.inf)
    return 1 + run.lateness_s / (limit_s if math.isfinite(limit_s) else run.makespan_s)


def rank_run(problem: Problem, run: ConfigRun) -> SolutionRank:
    """`problem` may have another objective and other limits than the one that was run."""
    needs_temperature = problem.constraints.max_temperature_k or problem.chip.thermal
    if problem.constraints.peak_power_w or (needs_temperature and not run.peak_temperature_k):
        return evaluate_solution(problem, run.solution).rank
    return compute_rank(problem, run.metrics)

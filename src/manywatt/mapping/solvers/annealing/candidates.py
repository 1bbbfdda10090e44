"""A ranked solution, with the corrections that make the planning model agree with its timing."""

from typing import NamedTuple

import numpy as np

from manywatt.arrays import Floats
from manywatt.mapping.evaluation.evaluator import Evaluation, evaluate_solution
from manywatt.mapping.evaluation.ideal_timing import TimingInput, compute_ideal_starts
from manywatt.mapping.evaluation.ranking import SolutionRank
from manywatt.mapping.evaluation.timing import build_timing_input, select_powered_cores
from manywatt.mapping.model.problem import DEADLINE_TOLERANCE
from manywatt.mapping.model.solution import Solution
from manywatt.mapping.solvers.annealing.search_model import SearchModel

NEAR_DEADLINE = 0.97
_MAX_CONGESTION = 100.0


class Candidate(NamedTuple):
    """Under a yield target, `makespan` (in ticks), the ratio and the temperature are quantiles.

    `congestion` multiplies transfer times so that an ideal network gives the real makespan.
    `time_scale` is then the planning model's time over the real time.
    """

    evaluation: Evaluation
    rank: SolutionRank
    makespan: float
    deadline_ratio: float
    time_scale: float
    congestion: float
    queueing_fraction: float
    peak_temperature_k: float

    @property
    def solution(self) -> Solution:
        return self.evaluation.solution

    @property
    def is_late(self) -> bool:
        return self.deadline_ratio > 1 + DEADLINE_TOLERANCE

    @property
    def network_fraction(self) -> float:
        return self.evaluation.energy.network_j / self.evaluation.energy_j


def select_best(*candidates: Candidate) -> Candidate:
    """The first of those with the best rank."""
    return min(candidates, key=lambda candidate: candidate.rank)


def evaluate_candidate(
    model: SearchModel, solution: Solution, rival: Candidate | None = None
) -> Candidate:
    """An estimate over dies is less exact for a solution that cannot beat `rival`."""
    evaluation = evaluate_solution(model.problem, solution)
    finish = evaluation.timing.finish
    makespan, ratio = float(finish.max()), model.windows.compute_deadline_ratio(finish)
    congestion, queueing = _fit_congestion(evaluation) if evaluation.timing.traffic else (1.0, 0.0)
    if not model.population:
        timing, peak_k = (makespan, ratio, 1.0), evaluation.metrics.peak_temperature_k
        return Candidate(evaluation, evaluation.rank, *timing, congestion, queueing, peak_k)
    estimate = model.population.estimate_solution(evaluation, rival and rival.rank)
    costs = select_powered_cores(model.planning.costs, solution)
    inputs = build_timing_input(costs, solution, model.problem.task_release)
    planned = _compute_ideal_finishes(inputs, congestion)
    ratio, scale = max(ratio, estimate.deadline_ratio), 1.0
    if np.isfinite(planned).all():
        if 0 < ratio < np.inf:
            scale = float(np.clip(model.windows.compute_deadline_ratio(planned) / ratio, 0.5, 2))
        makespan = float(planned.max()) / scale
    timing, peak_k = (makespan, ratio, scale), estimate.metrics.peak_temperature_k
    return Candidate(evaluation, estimate.rank, *timing, congestion, queueing, peak_k)


def _compute_ideal_finishes(inputs: TimingInput, congestion: float) -> Floats:
    tasks = inputs.tasks._replace(transfer_time=inputs.tasks.transfer_time * congestion)
    return compute_ideal_starts(inputs._replace(tasks=tasks)) + inputs.duration


def _fit_congestion(evaluation: Evaluation) -> tuple[float, float]:
    """The congestion, by secant steps from below, and the makespan's fraction due to queueing."""
    release, makespan = evaluation.problem.task_release, float(evaluation.timing.finish.max())
    inputs = build_timing_input(evaluation.costs, evaluation.solution, release)

    def compute_residual(congestion: float) -> float:
        return makespan - float(_compute_ideal_finishes(inputs, congestion).max())

    queueing = compute_residual(1.0)
    low, low_residual, high = 1.0, queueing, 4.0
    for _ in range(4):
        if low_residual <= 1e-6 * makespan:
            break
        if (high_residual := compute_residual(high)) >= low_residual:
            break
        low += (high - low) * low_residual / (low_residual - high_residual)
        low_residual = compute_residual(low)
        high = max(high, 2 * low) if high_residual > 0 else high
    return min(low, _MAX_CONGESTION), max(queueing, 0.0) / makespan

"""The total order in which solutions are compared."""

import math
from typing import NamedTuple

from manywatt.mapping.model.problem import Objective, Problem

_LIMIT_TOLERANCE = 1e-9
_RUNAWAY_EXCESS = 1e6


class Metrics(NamedTuple):
    """The metrics of a solution. A metric that no constraint limits may keep its default."""

    energy_j: float
    makespan_s: float
    lateness_s: float
    peak_power_w: float = 0.0
    timing_yield: float = 1.0
    peak_temperature_k: float = 0.0
    """Inf in thermal runaway."""


class SolutionRank(NamedTuple):
    """Lower is better, field by field. The first three are 0 where the constraints are met."""

    limit_excess: float
    lateness_s: float
    yield_shortfall: float
    value: float
    energy_j: float
    makespan_s: float

    @property
    def is_feasible(self) -> bool:
        return not (self.limit_excess or self.lateness_s or self.yield_shortfall)


def compute_objective(objective: Objective, energy_j: float, makespan_s: float) -> float:
    values = {"energy": energy_j, "edp": energy_j * makespan_s, "makespan": makespan_s}
    return values[objective]


def compute_violations(problem: Problem, metrics: Metrics) -> dict[str, float]:
    """By how much each constraint is missed, or 0. Power and temperature are fractions of the
    limit; for temperature, of its rise above ambient.
    """
    limits = problem.constraints
    power_excess = metrics.peak_power_w / limits.peak_power_w - 1 if limits.peak_power_w else 0.0
    return {
        "period" if problem.period_s else "deadline": metrics.lateness_s,
        "peak power": power_excess if power_excess > _LIMIT_TOLERANCE else 0.0,
        "temperature": _compute_temperature_excess(problem, metrics),
        "yield": max((limits.yield_target or 0.0) - metrics.timing_yield, 0.0),
    }


def _compute_temperature_excess(problem: Problem, metrics: Metrics) -> float:
    limit_k, peak_k = problem.constraints.max_temperature_k, metrics.peak_temperature_k
    if math.isinf(peak_k):
        # Designs in thermal runaway are ordered by their average power.
        return _RUNAWAY_EXCESS + metrics.energy_j / (problem.period_s or metrics.makespan_s)
    if limit_k is None or problem.package is None or peak_k <= limit_k:
        return 0.0
    return (peak_k - limit_k) / (limit_k - problem.package.ambient_k)


def compute_rank(problem: Problem, metrics: Metrics) -> SolutionRank:
    """The limits on power and temperature come first, then timing, yield and the objective."""
    violations = compute_violations(problem, metrics)
    energy_j, makespan_s = metrics.energy_j, metrics.makespan_s
    value = compute_objective(problem.objective, energy_j, makespan_s)
    return SolutionRank(
        violations["peak power"] + violations["temperature"],
        metrics.lateness_s,
        violations["yield"],
        value,
        energy_j,
        makespan_s,
    )

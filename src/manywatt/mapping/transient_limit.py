"""Meet a temperature limit on the periodic transient with steady-state solvers."""

import math
from collections.abc import Callable
from dataclasses import replace

from manywatt.mapping.evaluation.ranking import SolutionRank, compute_rank
from manywatt.mapping.model.problem import Constraints, Problem
from manywatt.mapping.result import MappingResult

_MAX_ROUNDS = 3
_MARGIN = 0.97


def meet_transient_limit(
    problem: Problem, solve: Callable[[Problem], MappingResult]
) -> MappingResult:
    """While only the ripple exceeds the limit, solve with a lower steady limit or power cap."""
    best = solve(problem)
    if problem.chip.is_mesh and not problem.period_s:  # The annealer has its own correction.
        return best
    for _ in range(_MAX_ROUNDS):
        tightened = (replace(problem, constraints=limits) for limits in _list_tighter_limits(best))
        results = [_restore_limits(solve(candidate), problem) for candidate in tightened]
        previous, best = best, min([best, *results], key=_rank_result)
        if best is previous:
            break
    return best


def _restore_limits(result: MappingResult, problem: Problem) -> MappingResult:
    design, replayed = result.design, result.replay
    if replayed:
        # A die counts if its estimated peak, with this design's error, is within the limit.
        error_k = (design.peak_temperature_k or 0.0) - design.evaluation.metrics.peak_temperature_k
        limit_k = (problem.constraints.max_temperature_k or math.inf) - error_k
        replayed = replace(replayed, max_temperature_k=limit_k)
        design = replace(design, timing_yield=replayed.timing_yield)
    return replace(result, problem=problem, design=design, replay=replayed)


def _rank_result(result: MappingResult) -> SolutionRank:
    return compute_rank(result.problem, result.metrics)


def _list_tighter_limits(result: MappingResult) -> list[Constraints]:
    design, limits = result.design, result.problem.constraints
    limit_k, peak_k = limits.max_temperature_k, design.peak_temperature_k
    if not (limit_k and peak_k and design.package and peak_k > limit_k):
        return []
    steady_k, ambient_k = design.evaluation.peak_temperature_k or peak_k, design.package.ambient_k
    if steady_k > limit_k:
        return []
    scale = _MARGIN * (limit_k - ambient_k) / (peak_k - ambient_k)
    ranked_k = design.evaluation.metrics.peak_temperature_k  # On a mesh, with estimated ripple.
    return [
        replace(limits, max_temperature_k=ambient_k + scale * (ranked_k - ambient_k)),
        replace(
            limits,
            peak_power_w=min(
                scale * design.peak_power_w, limits.peak_power_w or design.peak_power_w
            ),
        ),
    ]

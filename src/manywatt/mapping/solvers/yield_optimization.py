"""A yield target for any solver: solve on a slow process corner, and search that guard band."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from statistics import NormalDist

from manywatt.mapping.evaluation.evaluator import evaluate_solution
from manywatt.mapping.evaluation.population import (
    Population,
    PopulationEstimate,
    create_corner_problem,
)
from manywatt.mapping.model.problem import Problem, remove_heat
from manywatt.mapping.solvers.five_phase.sweep import sweep
from manywatt.mapping.solvers.interface import NamedSolution
from manywatt.threads import map_in_threads

_MIN_ROUNDS, _MAX_ROUNDS = 4, 8
_MIN_STEP, _MAX_STEP = 0.1, 1.0
_CAP_MARGIN = 0.98
_RANKED_CONFIGS, _RETAINED_CONFIGS = 4, 24


def search_guard_band(
    population: Population,
    solve_corner: Callable[[Problem], list[NamedSolution]],
    workers: int | None = None,
) -> NamedSolution:
    """The solution that ranks highest over the population, among those for several corners.

    Args:
        population: The problem with its yield target, and the dies on which to rank solutions.
        solve_corner: Gives one or more solutions of a problem on one die, the best first.
        workers: The number of threads that rank them.
    """
    problem, sigmas, cap_fraction = population.problem, population.sigmas, 1.0
    ranked: list[tuple[PopulationEstimate, NamedSolution]] = []

    def estimate_solution(named: NamedSolution) -> PopulationEstimate:
        return population.estimate_solution(evaluate_solution(problem, named.solution))

    def rank_corner(corner: Problem) -> tuple[PopulationEstimate, NamedSolution]:
        solutions = solve_corner(corner)
        results = [
            *zip(map_in_threads(estimate_solution, solutions, workers), solutions, strict=True)
        ]
        ranked.extend(results)
        return results[0]

    for round_count in range(1, _MAX_ROUNDS + 1):
        corner = create_corner_problem(problem, sigmas)
        if cap_w := problem.constraints.peak_power_w:
            limits = replace(corner.constraints, peak_power_w=cap_fraction * cap_w)
            corner = replace(corner, constraints=limits)
        estimate, named = rank_corner(corner)
        if round_count >= _MIN_ROUNDS and any(result.rank.is_feasible for result, _ in ranked):
            break
        step = _choose_step(population.required_yield, estimate.timing_yield)
        if step > 0 and not cap_w and all(result.rank.limit_excess for result, _ in ranked):
            break  # All are too hot, and a wider guard band would add heat.
        sigmas += step
        if cap_w:  # The problem's own die is faster than the corner, and so draws more.
            corner_w = evaluate_solution(corner, named.solution).peak_power_w
            cap_fraction = _CAP_MARGIN * corner_w / estimate.metrics.peak_power_w
    else:
        # Where no guard band fits into the deadline, the fastest design may serve the most dies.
        rank_corner(replace(create_corner_problem(problem, 0.0), objective="makespan"))
    return min(ranked, key=lambda result: result[0].rank)[1]


def find_best_config(
    population: Population, configs: str | Sequence[str], workers: int | None
) -> NamedSolution:
    """The published configuration, with its guard band, that ranks highest over the population.

    Every configuration runs on the first corner, and the leading ones on the others.
    """
    retained: list[str] = []

    def sweep_corner(corner: Problem) -> list[NamedSolution]:
        is_narrowed = retained and corner.objective == population.problem.objective
        runs = sweep(remove_heat(corner), retained if is_narrowed else configs, workers=workers)
        names = [runs.configs[index] for index in runs.ranking]
        retained[:] = retained or names[:_RETAINED_CONFIGS]
        distinct = {runs.runs[name].energy_j: name for name in reversed(names)}
        names = [name for name in names if name in distinct.values()][:_RANKED_CONFIGS]
        return [NamedSolution(name, runs.runs[name].solution) for name in names]

    return search_guard_band(population, sweep_corner, workers)


def _choose_step(required_yield: float, measured_yield: float) -> float:
    """The change of the guard band, in standard deviations."""
    quantile = NormalDist().inv_cdf
    change = abs(quantile(required_yield) - quantile(min(max(measured_yield, 1e-4), 1 - 1e-4)))
    return min(max(change, _MIN_STEP), _MAX_STEP) * (1 if measured_yield < required_yield else -1)

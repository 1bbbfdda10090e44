"""Run any solver under a yield target and physical limits, after the baselines that start it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from manywatt.chip import create_uniform_die
from manywatt.mapping.evaluation.evaluator import evaluate_solution
from manywatt.mapping.evaluation.ranking import SolutionRank
from manywatt.mapping.evaluation.transient_peak import compute_peak_temperature
from manywatt.mapping.model.cost_model import gather_task_costs
from manywatt.mapping.model.problem import Problem, remove_heat
from manywatt.mapping.model.solution import Solution
from manywatt.mapping.model.solution_rules import validate_solution
from manywatt.mapping.solvers.five_phase.config import NOMINAL
from manywatt.mapping.solvers.five_phase.sweep import Sweep, sweep
from manywatt.mapping.solvers.interface import NamedSolution, Solver, SolverOptions
from manywatt.mapping.solvers.registry import TOP_FREQUENCY, get_baseline_solvers, optimize_solution
lazy from manywatt.mapping.evaluation.population import Population
lazy from manywatt.mapping.solvers.yield_optimization import find_best_config, search_guard_band

_MAX_WARM_START_EXCESS = 0.25
_FEEDBACK_EFFORT, _WARM_START_EFFORT = 0.15, 0.4
_MAX_CORRECTIONS = 3
# The estimated transient peak's errors and margin, as fractions of the allowed rise.
_RIPPLE_ERROR, _MAX_RIPPLE_ERROR, _CORRECTION_MARGIN = 0.007, 0.1, 0.001


def _can_run(problem: Problem, solution: Solution) -> bool:
    """Whether every task runs on the problem's die."""
    tasks, cores = np.arange(len(solution.order)), solution.cores[solution.task_core]
    return bool(
        np.isfinite(gather_task_costs(problem.costs, tasks, cores, solution.task_point)[0]).all()
    )


@dataclass(frozen=True, eq=False)
class SolverRun:
    """One problem and its baselines. `runs` is its sweep, or None where no sweep is a baseline."""

    problem: Problem
    runs: Sweep | None
    configs: str | Sequence[str]
    options: SolverOptions
    task_variation: bool = False
    returns_baseline: bool = False
    """Whether the best baseline is the design, and so must also suit the problem's own die."""

    @cached_property
    def population(self) -> Population | None:
        if not self.problem.constraints.yield_target:
            return None
        return Population(self.problem, task_variation=self.task_variation)

    @cached_property
    def baselines(self) -> dict[str, NamedSolution]:
        """The solutions of "full speed" and of the "best" baseline, at the same yield target."""
        problem, runs = self.problem, self.runs
        if runs is None:
            solutions = {
                name: solve(problem, self.options)
                for name, solve in get_baseline_solvers(problem).items()
            }
            name = min(solutions, key=lambda name: self._rank_solution(solutions[name]))
            return {
                "full speed": NamedSolution(TOP_FREQUENCY, solutions[TOP_FREQUENCY]),
                "best": NamedSolution(name, solutions[name]),
            }
        if self.population is None:
            name = replace(runs, problem=problem).best
            best = NamedSolution(name, runs.runs[name].solution)
        elif problem.is_population and not self.returns_baseline:
            # Use a uniform die, so that the sample die's slow sites do not bias the ranking.
            uniform_die_run = replace(
                self, problem=replace(problem, die=create_uniform_die(problem.chip))
            )
            best = uniform_die_run._find_best_config()
            best = best if _can_run(problem, best.solution) else self._find_best_config()
        else:
            best = self._find_best_config()
        return {"full speed": NamedSolution(NOMINAL, runs.nominal.solution), "best": best}

    def run_solver(self, solver: Solver) -> Solution:
        """Solve without the last physical limit first, so that a slack limit costs nothing."""
        limits, is_annealer = self.problem.constraints, self._is_annealer(solver)
        if is_annealer and self.problem.chip.thermal and not limits.peak_power_w:
            return self._anneal_with_heat(solver)
        baseline = self.baselines["best"].solution
        if not limits.has_physical_limits:
            return self._solve_problem(solver, baseline, 1.0)
        if limits.peak_power_w:
            relaxed = self._replace_limits(peak_power_w=None)
        else:
            relaxed = self._replace_limits(max_temperature_k=None)
        unlimited = relaxed.run_solver(solver)
        rank = self._rank_solution(unlimited)
        if rank <= relaxed._rank_solution(unlimited):
            return unlimited
        if not is_annealer:
            limited = self._solve_problem(solver, baseline, 1.0)
            return min(limited, unlimited, key=self._rank_solution)
        if rank.limit_excess < _MAX_WARM_START_EXCESS:
            return self._anneal_within_limits(solver, unlimited, _WARM_START_EFFORT, [baseline])
        return self._anneal_within_limits(solver, baseline, 1.0, [unlimited])

    def _anneal_with_heat(self, solver: Solver) -> Solution:
        """Most of the search runs without the cost of thermal solves."""
        isothermal, runs = remove_heat(self.problem), self.runs
        if not self.population:  # From its own sweep, this is the design that no heat would give.
            runs = sweep(isothermal, self.configs, workers=self.options.workers)
        solution = replace(self, problem=isothermal, runs=runs).run_solver(solver)
        if not self.problem.constraints.max_temperature_k:
            return self._solve_problem(solver, solution, _FEEDBACK_EFFORT)
        relaxed = self._replace_limits(max_temperature_k=None)
        if self._rank_solution(solution) <= relaxed._rank_solution(solution):
            solution = relaxed._solve_problem(solver, solution, _FEEDBACK_EFFORT)
            rank = self._correct_limit(solution)._rank_solution(solution)
            if rank <= relaxed._rank_solution(solution):
                return solution
        baseline = self.baselines["best"].solution
        return self._anneal_within_limits(solver, solution, _WARM_START_EFFORT, [baseline])

    def _anneal_within_limits(
        self, solver: Solver, initial: Solution, effort: float, fallbacks: list[Solution]
    ) -> Solution:
        """The search estimates the transient peak, so its limit is lowered by the measured error.

        That limit starts slightly high, because an overestimate could exclude the best designs.
        """
        limit_k, package = self.problem.constraints.max_temperature_k, self.problem.package
        state = evaluate_solution(self.problem, initial).thermal_state
        if not (limit_k and package and state and state.power_trace):
            solution = self._solve_problem(solver, initial, effort)
            return min(solution, *fallbacks, key=self._rank_solution)
        allowed_rise_k = limit_k - package.ambient_k
        search = self._replace_limits(max_temperature_k=limit_k + _RIPPLE_ERROR * allowed_rise_k)
        ranked: list[tuple[SolutionRank, Solution]] = []
        for round_count in range(1, _MAX_CORRECTIONS + 2):
            initial = search._solve_problem(solver, initial, effort)
            corrected = self._correct_limit(initial)
            ranked.append((corrected._rank_solution(initial), initial))
            if not ranked[-1][0].limit_excess or search._rank_solution(initial).limit_excess:
                break
            limit_k = corrected.problem.constraints.max_temperature_k or limit_k
            limit_k -= _CORRECTION_MARGIN * round_count**2 * allowed_rise_k
            search, effort = self._replace_limits(max_temperature_k=limit_k), _FEEDBACK_EFFORT
        ranked += [(self._correct_limit(other)._rank_solution(other), other) for other in fallbacks]
        return min(ranked, key=lambda entry: entry[0])[1]

    def _correct_limit(self, solution: Solution) -> SolverRun:
        """The run whose limit on the estimated peak of `solution` holds for its solved peak."""
        limit_k, package = self.problem.constraints.max_temperature_k, self.problem.package
        evaluation = evaluate_solution(self.problem, solution)
        if not (limit_k and package and (state := evaluation.thermal_state) and state.power_trace):
            return self
        estimate_k = state.estimated_peak_k
        if abs(estimate_k - limit_k) > _MAX_RIPPLE_ERROR * (limit_k - package.ambient_k):
            return self
        error_k = (compute_peak_temperature(evaluation) or 0.0) - estimate_k
        # A replay has only estimates, which must meet the limit too.
        error_k = max(error_k, 0.0) if self.population else error_k
        return self._replace_limits(max_temperature_k=limit_k - error_k)

    def _replace_limits(self, **limits: float | None) -> SolverRun:
        constraints = replace(self.problem.constraints, **limits)
        return replace(self, problem=replace(self.problem, constraints=constraints))

    def _is_annealer(self, solver: Solver) -> bool:
        problem = self.problem
        return solver is optimize_solution and problem.chip.is_mesh and not problem.period_s

    def _solve_problem(self, solver: Solver, initial: Solution, effort: float) -> Solution:
        options = replace(self.options, effort=effort * self.options.effort, initial=initial)

        def solve_corner(corner: Problem) -> list[NamedSolution]:
            runs = self.runs and sweep(corner, self.configs, workers=options.workers)
            start = runs.runs[runs.best].solution if runs else None
            solution = solver(corner, replace(options, effort=options.effort / 2, initial=start))
            validate_solution(corner, solution)
            if corner.period_s:
                # Replays keep the cyclic orders, so those must be the slow corner's.
                planned = solution._replace(
                    earliest_start=evaluate_solution(corner, solution).timing.start
                )
                return [NamedSolution("", planned)]
            return [NamedSolution("", solution)]

        # Only the annealer ranks its candidates over the population itself.
        if self.population and not self._is_annealer(solver):
            return search_guard_band(self.population, solve_corner).solution
        solution = solver(self.problem, replace(options, population=self.population))
        validate_solution(self.problem, solution)
        return solution

    def _find_best_config(self) -> NamedSolution:
        assert self.population is not None
        return find_best_config(self.population, self.configs, self.options.workers)

    def _rank_solution(self, solution: Solution) -> SolutionRank:
        evaluation = evaluate_solution(self.problem, solution)
        if self.population:
            return self.population.estimate_solution(evaluation).rank
        return evaluation.rank

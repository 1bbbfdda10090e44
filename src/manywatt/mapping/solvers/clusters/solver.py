"""The stages of the search on a chip of clusters, and the number of steps that each gets."""

from operator import attrgetter

import numpy as np

from manywatt.mapping.evaluation.evaluator import evaluate_solution
from manywatt.mapping.model.mode_table import build_mode_table
from manywatt.mapping.model.problem import Problem
from manywatt.mapping.model.solution import Solution
from manywatt.mapping.solvers.clusters.chains import solve_chain
from manywatt.mapping.solvers.clusters.local_search import refine_solution
from manywatt.mapping.solvers.clusters.search import SettingsSearch
from manywatt.mapping.solvers.clusters.thermal_management import stretch_schedule
from manywatt.mapping.solvers.clusters.trials import TrialRunner
from manywatt.mapping.solvers.heft import solve_heft
from manywatt.mapping.solvers.interface import SolverOptions

_STAGE = "Optimising"
_MAKESPAN_PRICES = {"energy": 0.0, "edp": 1.0, "makespan": 1e6}
"""What a second of makespan is worth, in units of the design's average power."""
_get_rank = attrgetter("rank")


def solve_clusters(problem: Problem, options: SolverOptions) -> Solution:
    """Choose cores, operating points and start times for a problem without a period.

    Args:
        problem: A problem on a chip of clusters.
        options: The result ranks no lower than `options.initial`, by default HEFT's schedule.
    """
    initial = evaluate_solution(problem, options.initial or solve_heft(problem))
    rng = np.random.default_rng([problem.seed, 3])
    runner = TrialRunner(problem, build_mode_table(problem), rng)
    search = SettingsSearch(runner, _count_steps(runner, options.effort), options.effort)
    trials = search.find_best_trials(
        initial, lambda done: options.progress(_STAGE, int(100 * done), 100)
    )
    best = min(initial, trials[0].evaluation, key=_get_rank)
    average_w = best.energy_j / (best.makespan_s or 1.0)
    makespan_price_w = _MAKESPAN_PRICES[problem.objective] * average_w
    if chain := solve_chain(problem, runner.modes, makespan_price_w, options.effort):
        best = min(best, stretch_schedule(evaluate_solution(problem, chain)), key=_get_rank)
    best = refine_solution(best, runner.modes, rng, _count_refinements(problem, options.effort))
    options.progress(_STAGE, 100, 100)
    return best.solution


def _count_steps(runner: TrialRunner, effort: float) -> int:
    """The number of task placements; fewer where each one reads many edges."""
    task_count = runner.problem.graph.task_count
    degree = len(runner.tables.precedence.neighbor) / task_count
    steps = min(3e3 * task_count**2, 5.6e6 + 8e3 * task_count, 9e7)
    return max(int(effort * steps / (0.75 + degree / 20)), 1)


def _count_refinements(problem: Problem, effort: float) -> int:
    """Each takes a whole evaluation, which pays only for a few dozen tasks."""
    task_count = problem.graph.task_count
    steps = min(600 * task_count, 3000 * (12 / task_count) ** 3, 3000)
    return int(effort * steps / (5 if problem.constraints.max_temperature_k else 1))

"""Which solver `optimize` runs for a problem, and the baselines that it is compared with."""

from manywatt.mapping.model.problem import Problem
from manywatt.mapping.model.solution import Solution
from manywatt.mapping.solvers.heft import solve_heft, solve_heft_slowest
from manywatt.mapping.solvers.interface import Solver, SolverOptions
lazy from manywatt.mapping.solvers.annealing import solve_by_annealing
lazy from manywatt.mapping.solvers.clusters import solve_clusters
lazy from manywatt.mapping.solvers.periodic.search import (
    solve_at_slowest_fit,
    solve_at_top_frequency,
    solve_periodic,
)

TOP_FREQUENCY = "top-frequency"

CLUSTER_BASELINES: dict[str, Solver] = {
    TOP_FREQUENCY: solve_heft,
    "heft-slowest": solve_heft_slowest,
}
"""A mesh's baselines are the published configurations."""


def get_baseline_solvers(problem: Problem) -> dict[str, Solver]:
    """The baselines by name, where the published configurations are not the baselines."""
    if problem.period_s:
        return {TOP_FREQUENCY: solve_at_top_frequency, "slowest-fit": solve_at_slowest_fit}
    return CLUSTER_BASELINES


def optimize_solution(problem: Problem, options: SolverOptions) -> Solution:
    """Run the search that suits the problem's features."""
    if problem.period_s:
        return solve_periodic(problem, options)
    if not problem.chip.is_mesh:
        return solve_clusters(problem, options)
    return solve_by_annealing(problem, options)

"""What every solver promises. To test another one, add a row to `SOLVERS`."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from manywatt.graphs import layrpred
from manywatt.mapping import SolverOptions, build_design, check, evaluate_solution, pose
from manywatt.mapping.model.solution_rules import validate_solution
from manywatt.mapping.solvers.heft import solve_heft, solve_heft_slowest
from manywatt.mapping.solvers.registry import optimize_solution
from tests.mapping.cases import build_mesh
from tests.mapping.cluster_cases import draw_cluster_problem
from tests.mapping.periodic_cases import draw_periodic_problem


def draw_mesh_problem(rng):
    graph = layrpred(20, seed=int(rng.integers(1000)))
    noc = str(rng.choice(["ideal", "contention"]))
    return pose(graph, chip=build_mesh(3, 3), noc=noc, single_die=True)


# The solver, a function that draws its problems, and whether it searches from `options.initial`.
SOLVERS = {
    "heft on a mesh": (solve_heft, draw_mesh_problem, False),
    "heft on clusters": (solve_heft, draw_cluster_problem, False),
    "heft-slowest": (solve_heft_slowest, draw_cluster_problem, False),
    "optimize on a mesh": (optimize_solution, draw_mesh_problem, True),
    "optimize on clusters": (optimize_solution, draw_cluster_problem, True),
    "optimize with a period": (
        optimize_solution,
        lambda rng: draw_periodic_problem(int(rng.integers(1000))),
        True,
    ),
}
SEARCHES = [name for name, (_, _, is_search) in SOLVERS.items() if is_search]
EFFORT = 0.05


@cache
def solve_case(name, seed):
    solver, draw_problem, _ = SOLVERS[name]
    problem = draw_problem(np.random.default_rng(seed))
    options = SolverOptions(EFFORT, workers=1, initial=solve_heft(problem))
    return problem, options, solver(problem, options)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("name", SOLVERS)
def test_solution_is_legal_and_passes_the_checker(name, seed):
    problem, _, solution = solve_case(name, seed)
    validate_solution(problem, solution)
    assert check(build_design(problem, solution, name)).faults == ()


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("name", SOLVERS)
def test_solution_is_independent_of_workers(name, seed):
    problem, options, expected = solve_case(name, seed)
    solution = SOLVERS[name][0](problem, replace(options, workers=3))
    np.testing.assert_equal(tuple(solution), tuple(expected))


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("name", SEARCHES)
def test_search_ranks_no_lower_than_its_initial_solution(name, seed):
    problem, options, first = solve_case(name, seed)
    second = SOLVERS[name][0](problem, replace(options, effort=1e-3, initial=first))
    ranks = [evaluate_solution(problem, each).rank for each in (options.initial, first, second)]
    assert ranks[0] >= ranks[1] >= ranks[2]

"""Timing a given solution in a schedule that repeats."""

from dataclasses import replace

import numpy as np
import pytest

from manywatt.chip import Chip
from manywatt.graphs import TaskGraph
from manywatt.mapping import build_design, check, create_solution, evaluate_solution, pose
from manywatt.mapping.solvers.heft import solve_heft
from tests.mapping.cluster_cases import draw_cluster_solution
from tests.mapping.periodic_cases import draw_periodic_problem, find_unrolled_faults


def build_one_hertz_chip(core_count, **keys):
    points = [{"frequency_hz": 1, "busy_w": 1}, {"frequency_hz": 2, "busy_w": 4}]
    return Chip(
        clusters=[{"name": "c", "core_count": core_count, "operating_points": points} | keys]
    )


def build_chain(work, **keys):
    return TaskGraph.from_arrays(work, range(len(work) - 1), range(1, len(work)), **keys)


def draw_solution(problem, seed):
    rng = np.random.default_rng(seed)
    if not problem.chip.is_mesh:
        return draw_cluster_solution(rng, problem)
    task_core = rng.integers(problem.chip.core_count, size=problem.graph.task_count)
    return create_solution(task_core, solve_heft(problem).task_point)


def test_iterations_of_a_pipeline_overlap():
    problem = pose(build_chain([3, 3, 3, 3]), chip=build_one_hertz_chip(4), period_s=3)
    evaluation = evaluate_solution(problem, create_solution(range(4), 0))
    assert evaluation.timing.start.tolist() == [0, 3, 6, 9]
    assert (evaluation.lateness_s, evaluation.energy_j) == (0, 12)


def test_a_full_core_sustains_the_period_although_the_earliest_starts_fragment_it():
    problem = pose(build_chain([2, 1, 2, 2]), chip=build_one_hertz_chip(2), period_s=6)
    timing = evaluate_solution(problem, create_solution([0, 1, 0, 0], 0)).timing
    assert (timing.start.tolist(), timing.overrun) == ([0, 2, 4, 8], 0)


def test_a_core_runs_its_tasks_in_the_given_order():
    graph = TaskGraph.from_arrays([3, 1, 1], [0], [1])
    problem = pose(graph, chip=build_one_hertz_chip(2), period_s=10)
    timing = evaluate_solution(problem, create_solution([1, 0, 0], 0)).timing
    assert timing.start.tolist() == [0, 3, 4]


def test_the_overrun_is_the_excess_of_the_highest_load():
    problem = pose(build_chain([3, 3, 3]), chip=build_one_hertz_chip(2), period_s=4)
    assert evaluate_solution(problem, create_solution([0, 1, 0], 0)).timing.overrun == 2


def test_the_overrun_includes_both_switches():
    problem = pose(build_chain([4, 4]), chip=build_one_hertz_chip(2, switch_s=0.5), period_s=5)
    assert evaluate_solution(problem, create_solution([0, 1], [0, 1])).timing.overrun == 2


def test_a_feedback_cycle_limits_the_period():
    graph = build_chain([3, 3, 3], delay_edges=([2], [0], 0, [2]))
    problem = pose(graph, chip=build_one_hertz_chip(3), period_s=4)
    overrun = evaluate_solution(problem, create_solution(range(3), 0)).timing.overrun
    assert 0.5 <= overrun <= 0.505


def test_a_delay_edge_postpones_its_target():
    graph = TaskGraph.from_arrays([1, 3, 3], [1], [2], delay_edges=([2], [0], 0, [1]))
    problem = pose(graph, chip=build_one_hertz_chip(3), period_s=4)
    timing = evaluate_solution(problem, create_solution(range(3), 0)).timing
    assert (timing.start.tolist(), timing.overrun) == ([2, 0, 3], 0)


@pytest.mark.parametrize("first_seed", range(0, 200, 50))
def test_random_solutions_unroll_without_overlap_or_late_token(first_seed):
    for seed in range(first_seed, first_seed + 50):
        problem = draw_periodic_problem(seed)
        problem = problem if problem.chip.is_mesh else replace(problem, dvfs="task")
        design = build_design(problem, draw_solution(problem, seed), "random")
        assert (check(design).faults, find_unrolled_faults(design)) == ((), []), seed


def test_the_oracle_finds_a_period_that_is_too_short():
    problem = pose(build_chain([3, 3, 3]), chip=build_one_hertz_chip(2), period_s=4)
    design = build_design(problem, create_solution([0, 1, 0], 0), "short")
    assert find_unrolled_faults(replace(design, overrun_s=1.0))[0][0] == "overlap"


def test_feasible_start_times_are_reproduced():
    for seed in range(100):
        problem = replace(draw_periodic_problem(seed), noc="ideal")
        solution = draw_solution(problem, seed)
        timing = evaluate_solution(problem, solution).timing
        period_s = (problem.period_ticks + timing.overrun) / problem.costs.ticks_per_s
        planned = solution._replace(earliest_start=timing.start)
        repeated = evaluate_solution(replace(problem, period_s=period_s), planned).timing
        assert repeated.overrun == 0, seed
        np.testing.assert_allclose(repeated.start, timing.start, 0, 1e-11 * timing.finish.max())

"""The periodic search, its baselines, its bound and the replay of its designs."""

import math
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pytest

from manywatt.chip import Chip, create_uniform_die, read_chip
from manywatt.graphs import TaskGraph, layrpred, read_graph
from manywatt.mapping import (
    SolverOptions,
    build_design,
    check,
    create_solution,
    evaluate_solution,
    map_graph,
    pose,
    replay,
)
from manywatt.mapping.bound.periodic_search import compute_periodic_bound
from manywatt.mapping.evaluation.periodic_replay import PeriodicRetimer
from manywatt.mapping.model.solution_rules import validate_solution
from manywatt.mapping.solvers.periodic.search import solve_periodic
from tests.mapping.cases import build_mesh
from tests.mapping.periodic_cases import draw_periodic_problem, find_unrolled_faults
from tests.mapping.test_periodic_timing import build_chain, build_one_hertz_chip


@pytest.mark.parametrize("seed", range(30))
def test_random_designs_are_valid_and_above_the_bound(seed):
    problem = draw_periodic_problem(seed)
    solution = solve_periodic(problem, SolverOptions(0.03))
    validate_solution(problem, solution)
    design = build_design(problem, solution, "optimize")
    assert (check(design).faults, find_unrolled_faults(design)) == ((), [])
    assert not design.meets_deadline or compute_periodic_bound(problem, 0.2) <= design.energy_j


@pytest.mark.parametrize("seed", range(4))
def test_the_search_finds_the_best_of_all_assignments(seed):
    work = np.random.default_rng(seed).uniform(1, 4, 5)
    chip = build_one_hertz_chip(2)
    small = chip.clusters[0].model_copy(update={"name": "small", "core_count": 1})
    chip = Chip(clusters=[chip.clusters[0], small])
    problem = pose(build_chain(work), chip=chip, period_s=0.3 * work.sum(), dvfs="static")
    energies_j = []
    for speeds, task_core in product(product((1, 2), repeat=2), product(range(3), repeat=5)):
        speed = np.array(speeds)[[0, 0, 1]]
        load_s = np.bincount(task_core, work, 3) / speed
        energies_j += [load_s @ speed**2] * int(load_s.max() <= problem.period_s)
    energy_j = evaluate_solution(problem, solve_periodic(problem, SolverOptions())).energy_j
    assert energy_j == pytest.approx(min(energies_j), rel=1e-9, abs=0)
    assert 0.7 * energy_j < compute_periodic_bound(problem) <= energy_j


def test_per_task_dvfs_divides_the_period_between_two_points():
    chip = build_one_hertz_chip(1, switch_s=0.25, switch_j=0.1)
    result = map_graph(pose(build_chain([2, 2, 2, 2]), chip=chip, period_s=6.5))
    assert result.design.meets_deadline
    assert result.design.energy_j == pytest.approx(4 * 1 + 2 * 4 + 0.2, rel=1e-12, abs=0)
    assert result.baselines["full speed"].metrics.energy_j == 16


@pytest.mark.parametrize(
    ("timing", "delay_edges"), [({"deadline_s": 4}, None), ({}, ([1], [0], 0, [1]))]
)
def test_the_bound_knows_that_a_critical_chain_holds_the_shared_clock(timing, delay_edges):
    """Tasks 0 and 1 fill the period at 2 Hz, so task 2 cannot have the cheaper 1 Hz."""
    graph = TaskGraph.from_arrays([4, 4, 2], [0], [1], delay_edges=delay_edges)
    problem = pose(graph, chip=build_one_hertz_chip(2), period_s=4, **timing)
    assert 20 * (1 - 1e-6) < compute_periodic_bound(problem) <= 20


def test_the_bound_lets_iterations_of_a_chain_overlap():
    """With two periods for the cycle, both of its tasks fit into 2.5 s at 2 Hz, side by side."""
    graph = TaskGraph.from_arrays([5, 5, 2], [0], [1], delay_edges=([1], [0], 0, [2]))
    problem = pose(graph, chip=build_one_hertz_chip(2), period_s=4.5)
    evaluation = evaluate_solution(problem, create_solution([0, 1, 0], [1, 1, 0], [0, 2, 1]))
    assert (evaluation.lateness_s, evaluation.energy_j) == (0, 22)
    assert 21.9 < compute_periodic_bound(problem) <= 22


def test_the_certified_gap_of_the_h263_example_is_below_one_percent():
    graph = read_graph(Path(__file__).parents[2] / "examples" / "h263.dot")
    result = map_graph(pose(graph, chip=read_chip("odroid-xu3"), period_s=1 / 3000), effort=0.2)
    assert 0 <= result.gap < 0.01


def test_a_core_sleeps_through_one_merged_gap():
    points = [{"frequency_hz": 1, "busy_w": 1, "idle_w": 0.5}]
    sleep = {"transition_s": 5, "transition_j": 0.25}
    chip = build_one_hertz_chip(1, operating_points=points, sleep=sleep)
    graph = build_chain([2, 2], release_s=[0, 5])
    design = map_graph(pose(graph, chip=chip, period_s=10)).design
    assert design.energy_j == pytest.approx(4.25, rel=1e-12, abs=0)


def test_a_power_cap_prefers_slow_cores_to_one_fast_core():
    points = [{"frequency_hz": 1, "busy_w": 1}, {"frequency_hz": 4, "busy_w": 3}]
    problem = pose(
        build_chain([4, 4]), chip=build_one_hertz_chip(2, operating_points=points), period_s=4
    )
    assert map_graph(problem).design.energy_j == 6
    capped = map_graph(problem, peak_power_w=2.5)
    assert (capped.misses, capped.design.energy_j) == ([], 8)


def test_the_makespan_objective_minimises_latency():
    problem = pose(build_chain([2, 2, 2]), chip=build_one_hertz_chip(3), period_s=2)
    assert map_graph(problem, objective="makespan").design.makespan_s == 3


@pytest.mark.parametrize(
    ("work", "keys"),
    [
        ([9], {}),
        ([5, 5, 5, 5], {}),
        ([5, 5], {"delay_edges": ([1], [0], 0, [1])}),
        ([5, 5], {"deadline_s": [math.inf, 4.9]}),
    ],
    ids=["long task", "total load", "cycle", "deadline"],
)
def test_the_bound_proves_that_no_design_exists(work, keys):
    problem = pose(build_chain(work, **keys), chip=build_one_hertz_chip(2), period_s=4)
    assert compute_periodic_bound(problem) == math.inf


def test_a_replay_on_the_same_die_is_no_later_than_the_design():
    for seed in range(1, 30, 2):
        problem = draw_periodic_problem(seed)
        design = build_design(problem, solve_periodic(problem, SolverOptions(0.01)), "optimize")
        planned = design.evaluation.timing
        timing = PeriodicRetimer(design).compute_timing(planned.duration, problem.task_release)
        assert timing.overrun <= planned.overrun * (1 + 1e-6), seed
        assert planned.overrun or (timing.start <= planned.start + 1e-3).all(), seed


def test_a_replay_finds_the_period_of_a_slowed_cycle():
    graph = build_chain([300, 300, 300], edge_bytes=0, delay_edges=([2], [0], 0, [2]))
    problem = pose(graph, die=create_uniform_die(build_mesh(3)), period_s=5e-7)
    top_point = len(problem.costs.points.speed) - 1
    retimer = PeriodicRetimer(build_design(problem, create_solution(range(3), top_point), "cycle"))
    timing = retimer.compute_timing(np.array([400.0, 400.0, 300.0]), problem.task_release)
    assert timing.start.tolist() == [0, 400, 800]
    assert timing.overrun == pytest.approx(1100 / 2 - 500, rel=1e-9, abs=0)


def test_a_design_for_the_population_sustains_its_period_on_other_dies():
    graph = layrpred(12, seed=1)
    problem = pose(graph, chip=build_mesh(4, 4), period_s=3e-9 * graph.work_cycles.max())
    design = map_graph(problem, effort=0.1, dies=0).design
    single = map_graph(replace(problem, is_population=False), effort=0.1, dies=0).design
    assert replay(design, 200, seed=5).timing_yield >= 0.9 > replay(single, 200).timing_yield

from dataclasses import replace
from statistics import NormalDist

import numpy as np
import pytest
from scipy.stats import binomtest

from manywatt.chip import Variation, create_uniform_die
from manywatt.chip.physics import compute_top_speed
from manywatt.errors import InputError
from manywatt.graphs import TaskGraph, samepred
from manywatt.mapping import (
    Replay,
    check,
    evaluate_solution,
    map_graph,
    pareto_curve,
    pose,
    read_design,
    replay,
    sweep,
    write_design,
)
from manywatt.mapping.evaluation.die_simulation import DesignSimulator
from manywatt.mapping.evaluation.monte_carlo import DESIGN_STREAM
from manywatt.mapping.evaluation.population import Population
from manywatt.mapping.model.problem import Constraints
from tests.mapping.cases import build_graph, build_mesh, draw_problem, pose_without_variation

NO_VARIATION = Variation(systematic=0, random=0)


@pytest.mark.parametrize("seed", range(20))
def test_a_replay_on_the_designs_own_die_changes_nothing(seed):
    design = sweep(draw_problem(seed)).design()
    result = DesignSimulator(design).simulate_die(design.threshold_v, design.graph.work_cycles)
    assert result[:3] == pytest.approx(
        (design.makespan_s, design.energy_j, design.lateness_s), rel=1e-9, abs=1e-20
    )


@pytest.mark.parametrize("seed", range(10))
def test_tasks_without_work_keep_their_order_in_a_saved_design(seed, tmp_path):
    rng = np.random.default_rng(seed)
    endpoints = np.sort(rng.integers(50, size=(100, 2)), axis=1)
    work = rng.integers(1, 300, 50) * (rng.random(50) < 0.4)
    graph = build_graph(work, endpoints[endpoints[:, 0] < endpoints[:, 1]].tolist(), 100)
    runs = sweep(pose(graph, chip=build_mesh(3, 2), seed=seed))
    for config in runs.configs[::12]:
        write_design(runs.design(config), tmp_path / "design.json")
        design = read_design(tmp_path / "design.json")
        makespan_s, *_ = DesignSimulator(design).simulate_die(
            design.threshold_v, design.graph.work_cycles
        )
        assert makespan_s == pytest.approx(design.makespan_s, rel=1e-9, abs=0)


def test_a_task_ordered_before_its_predecessor_is_a_fault():
    design = sweep(
        pose_without_variation(build_graph([0, 0, 5], [(0, 1), (1, 2)]), build_mesh(1))
    ).design()
    assert check(design).valid
    [fault] = check(replace(design, turn=np.array([1, 0, 2]))).faults
    assert "has its turn before" in fault


def test_the_yield_of_one_core_is_a_normal_probability():
    # The deadline just allows a threshold one deviation above the mean.
    chip = build_mesh(1)
    deadline_s = 1e-6 / compute_top_speed(chip.core, 1.4, 0.45 * (1 + np.hypot(0.06, 0.03)))
    design = sweep(
        pose_without_variation(build_graph([1000]), chip, deadline_s), ["nominal"]
    ).design()
    low, high = replay(design, 3000).yield_interval
    assert low < NormalDist().cdf(1) < high < low + 0.03


@pytest.mark.parametrize("passed", [0, 7, 19, 20])
def test_the_interval_is_wilsons(passed):
    times_s = np.where(np.arange(20) < passed, 1.0, 3.0)
    expected = binomtest(passed, 20).proportion_ci(method="wilson")
    assert Replay(
        2.0, times_s, times_s, np.maximum(times_s - 2, 0)
    ).yield_interval == pytest.approx(tuple(expected), abs=1e-6)


def test_a_die_on_which_a_core_does_not_run_fails():
    chip = build_mesh(1, variation=Variation(systematic=0.5))
    result = replay(sweep(pose_without_variation(build_graph([1000]), chip)).design(), 200)
    assert 0.1 < np.isinf(result.makespan_s).mean() <= 1 - result.timing_yield + 1e-12
    assert np.isfinite(result.energy_spread_j.mean)


def test_task_times_vary_only_when_asked():
    graph = TaskGraph.from_arrays([1000, 1000], [0], [1], work_sd_cycles=[30, 40])
    design = sweep(
        pose_without_variation(graph, build_mesh(1, variation=NO_VARIATION)), ["nominal"]
    ).design()
    assert np.ptp(replay(design, 20).makespan_s) == 0
    spread = replay(design, 2000, task_variation=True).makespan_spread_s
    assert (spread.mean, spread.deviation) == pytest.approx((2e-6, 50e-9), rel=0.05, abs=0)
    with pytest.raises(InputError, match="the graph has none"):
        map_graph(pose(build_graph([1])), task_variation=True)
    with pytest.raises(InputError, match="the graph has none"):
        replay(sweep(pose(build_graph([1])), "nominal").design(), task_variation=True)


def test_dies_depend_on_the_seed_and_the_stream_but_not_on_the_workers():
    design = sweep(pose(samepred(30, 2, seed=0), chip=build_mesh(4, 4))).design()
    energy_j = replay(design, 60, workers=1).energy_j
    assert (replay(design, 90, workers=3).energy_j[:60] == energy_j).all()
    assert not set(energy_j) & set(replay(design, 60, seed=1).energy_j)
    assert not set(energy_j) & set(replay(design, 60, stream=DESIGN_STREAM).energy_j)


@pytest.mark.parametrize("method", ["sweep", "optimize"])
def test_a_yield_target_is_met_on_fresh_dies(method):
    problem = pose(samepred(160, 3, seed=4), chip=build_mesh(8, 8))
    single = map_graph(replace(problem, is_population=False), method=method, effort=0.05)
    population = map_graph(problem, method=method, effort=0.05, yield_target=0.95, dies=600)
    assert single.replay.timing_yield < 0.7 < 0.93 < population.replay.timing_yield
    assert population.misses == []
    assert single.design.energy_j < population.design.energy_j < population.sweep.nominal.energy_j


def test_only_the_optimiser_designs_for_the_population_by_default():
    problem = pose(samepred(160, 3, seed=4), chip=build_mesh(8, 8))
    result = map_graph(problem, effort=0.1)
    best = result.baselines["best"].metrics
    assert (result.yield_target, result.design.lower_bound_j) == (0.95, None)
    assert result.metrics.energy_j == result.replay.energy_spread_j.mean < 0.95 * best.energy_j
    assert best.timing_yield >= 0.95
    assert map_graph(problem, method="sweep", dies=0).yield_target is None
    assert map_graph(problem, method="heft", dies=0).yield_target is None


def test_a_users_solver_reaches_a_yield_target_through_a_guard_band():
    def keep_baseline(problem, options):
        return options.initial

    problem = pose(samepred(40, 2, seed=1), chip=build_mesh(4, 4))
    result = map_graph(problem, method=keep_baseline, yield_target=0.9, dies=500)
    assert result.replay.timing_yield > 0.88
    assert result.saving > 0.1


@pytest.mark.parametrize("noc", ["ideal", "contention"])
@pytest.mark.parametrize("task_variation", [False, True])
def test_the_estimate_over_the_population_matches_a_replay(noc, task_variation):
    graph = samepred(80, 3, seed=2)
    graph = replace(graph, work_sd_cycles=0.2 * graph.work_cycles)
    problem = pose(graph, chip=build_mesh(5, 5), noc=noc)
    runs = sweep(problem)
    design = runs.design()
    dies = replay(design, 800, task_variation=task_variation)
    deadline_s = float(np.quantile(dies.makespan_s, 0.9))
    problem = replace(problem, deadline_s=deadline_s, constraints=Constraints(yield_target=0.9))
    estimate = Population(problem, task_variation=task_variation).estimate_solution(
        evaluate_solution(problem, runs.runs[runs.best].solution)
    )
    assert estimate.timing_yield == pytest.approx(0.9, abs=0.04)
    assert estimate.metrics.energy_j == pytest.approx(dies.energy_spread_j.mean, rel=0.015, abs=0)


def test_a_design_for_the_population_keeps_the_power_cap_on_its_own_die():
    graph, chip = samepred(160, 3, seed=5), build_mesh(10, 10)
    problem = pose(graph, chip=chip, deadline_s=1.1 * pose(graph, chip=chip).deadline_s)
    uncapped = map_graph(problem, effort=0.02, yield_target=0.9)
    cap_w = 0.9 * uncapped.design.peak_power_w
    capped = map_graph(problem, effort=0.02, yield_target=0.9, peak_power_w=cap_w)
    assert capped.design.peak_power_w <= cap_w


def test_a_pareto_curve_marks_the_deadlines_that_too_few_dies_meet():
    problem = pose(build_graph([1000, 1000], [(0, 1)]), die=create_uniform_die(build_mesh(1)))
    curve = pareto_curve(problem, 2, method="sweep", yield_target=0.9)
    assert [point.misses for point in curve.points] == [["yield"], []]
    tight, loose = curve.table()["timing_yield"]
    assert tight == pytest.approx(0.5, abs=0.12)  # Half of all cores are below the mean speed.
    assert loose > 0.9

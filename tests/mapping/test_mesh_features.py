"""The optimiser with time windows, base power, measured points, islands, sleep and heat."""

import math
from dataclasses import replace
from itertools import pairwise, product

import numpy as np
import pytest

from manywatt.chip import Chip, Core, Die, Islands, Sleep, create_uniform_die, draw_die
from manywatt.graphs import samepred
from manywatt.mapping import (
    build_design,
    check,
    create_solution,
    evaluate_solution,
    map_graph,
    pose,
    replay,
    sweep,
)
from manywatt.mapping.evaluation.monte_carlo import REPORT_STREAM
from manywatt.mapping.model.solution_rules import validate_solution
from manywatt.mapping.solvers.islands import legalize_islands
from manywatt.studies.heat import design_heat
from tests.mapping.cases import build_graph, build_mesh, draw_problem, pose_without_variation
from tests.mapping.exact_sleep import draw_tiny_sleep_problem, enumerate_sleep_optimum

HOT_CHIP = build_mesh(12, 12, core=Core(dynamic_w=4, leakage_w=0.1))


def map_and_check(problem, **options):
    result = map_graph(problem, **{"effort": 0.05, "dies": 0, **options})
    assert check(result.design).faults == ()
    return result


def draw_extended_problem(seed):
    """`draw_problem` with random islands, sleep and base power."""
    problem, rng = draw_problem(seed), np.random.default_rng([seed, 1])
    islands = Islands(
        columns=rng.integers(1, 4),
        rows=rng.integers(1, 3),
        crossing_cycles=rng.choice([0, 40]),
        crossing_flit_j=rng.choice([0, 1e-11]),
        rail_w=rng.choice([0, 0.02]),
    )
    sleep = Sleep(transition_s=rng.choice([1e-8, 1e-6]), transition_j=1e-9) if seed % 3 else None
    core = problem.chip.core.model_copy(update={"sleep": sleep})
    update = {"islands": islands, "core": core, "base_power_w": rng.choice([0, 0.1]).item()}
    die = Die(problem.chip.model_copy(update=update), problem.die.threshold_v)
    return replace(problem, die=die, is_population=seed % 8 == 0)


@pytest.mark.parametrize("seed", range(24))
def test_every_method_is_legal_with_islands_and_sleep(seed):
    problem = draw_extended_problem(seed)
    result = map_and_check(problem)
    for run in result.sweep.runs.values():
        validate_solution(problem, run.solution)
    assert check(map_graph(problem, method="heft", dies=0).design).faults == ()
    best = result.baselines["best"].metrics
    if not (problem.is_population or best.lateness_s):
        assert result.design.energy_j <= best.energy_j * (1 + 1e-12)


def test_legalising_moves_cores_where_there_is_room_and_otherwise_raises_their_voltage():
    graph, islands = build_graph([1000, 1000]), Islands(columns=2)
    for columns, expected_sites, expected_voltages in ((4, [2, 1], 2), (2, [0, 1], 1)):
        problem = pose_without_variation(graph, build_mesh(columns, islands=islands))
        solution = create_solution([0, 1], [0, len(problem.costs.points.speed) - 1])
        design = build_design(problem, legalize_islands(problem, solution), "legalised")
        assert design.sites.tolist() == expected_sites
        assert (len(set(design.voltage)), design.voltage.max()) == (expected_voltages, 1.4)


def test_an_expensive_rail_or_crossing_leaves_one_voltage():
    def count_voltages(**keys):
        chip = build_mesh(8, 8, islands=Islands(**keys))
        design = map_and_check(
            pose(samepred(160, 3, seed=4), chip=chip, single_die=True), effort=0.2
        ).design
        return len(set(design.voltage))

    assert count_voltages() == 2
    assert count_voltages(rail_w=2.0) == count_voltages(crossing_flit_j=1e-7) == 1


def test_base_power_makes_an_early_finish_worthwhile():
    graph = samepred(160, 3, seed=4)
    without, with_base = (
        map_and_check(
            pose_without_variation(graph, build_mesh(8, 8, base_power_w=power_w)), effort=0.2
        ).design
        for power_w in (0, 50)
    )
    assert with_base.makespan_s < 0.4 * without.makespan_s
    assert with_base.makespan_s < 1.1 * graph.critical_path_cycles / 1e9


@pytest.mark.parametrize("task_count", [5, 200])
def test_the_slowest_measured_point_is_skipped_where_it_costs_more(task_count):
    points = [
        {"frequency_hz": hz, "voltage_v": volts, "busy_w": watts, "idle_w": 0.01}
        for hz, volts, watts in (
            (2e8, 0.7, 0.05),
            (6e8, 0.7, 0.06),
            (8e8, 0.9, 0.1),
            (1e9, 1.1, 0.3),
        )
    ]
    chip = Chip(mesh={"columns": 3, "rows": 3, "layers": 1}, core={"operating_points": points})
    graph = samepred(task_count, 2, seed=0)
    design = map_and_check(pose(graph, chip=chip, deadline_s=1.0), effort=0.2).design
    assert design.energy_j == pytest.approx(graph.work_cycles.sum() * 1e-10, rel=0.01, abs=0)


@pytest.mark.parametrize(("task_count", "single_die"), [(30, True), (200, True), (200, False)])
def test_releases_and_task_deadlines_are_met_with_less_energy(task_count, single_die):
    """The windows are those of a full-speed schedule that is slowed down by half."""
    graph, chip, rng = samepred(task_count, 2, seed=3), build_mesh(8, 8), np.random.default_rng(0)
    fast = sweep(pose_without_variation(graph, chip), "nominal").design()
    has_window = rng.random(task_count) < 0.3
    graph = replace(
        graph,
        release_s=np.where(has_window, 1.2 * fast.start_s, 0.0),
        deadline_s=np.where(has_window, 1.5 * fast.finish_s + 1e-6, math.inf),
    )
    result = map_and_check(pose(graph, chip=chip, single_die=single_die), effort=0.2, dies=200)
    assert result.misses == []
    assert (result.design.start_s >= graph.release_s * (1 - 1e-12)).all()
    assert (result.design.finish_s <= graph.deadline_s * (1 + 1e-9)).all()
    assert result.saving > 0.4


@pytest.mark.parametrize("seed", [*range(4), 106, 118])
def test_with_sleep_the_optimiser_is_within_one_per_cent_of_enumeration(seed):
    """The last two optima finish later than necessary, to make a gap long enough to sleep in."""
    graph, die, deadline_s = draw_tiny_sleep_problem(seed)
    optimum_j = enumerate_sleep_optimum(graph, die, deadline_s)
    problem = pose(graph, die=die, deadline_s=deadline_s, noc="ideal")
    design = map_and_check(problem, effort=0.3).design
    assert design.meets_deadline == math.isfinite(optimum_j)
    assert not design.meets_deadline or 1 - 1e-6 <= design.energy_j / optimum_j <= 1.01


def test_with_sleep_the_widest_phase_takes_the_slack():
    """Phases of 16, 60 and 16 tasks of 1 ms. The reference tries every pair of levels on them."""
    phases = range(16), range(16, 76), range(76, 92)
    edges = [*product(*pair) for pair in pairwise(phases)]
    core = Core(leakage_w=0, sleep=Sleep(transition_s=1e-9, transition_j=0.0))
    problem = pose_without_variation(
        build_graph([1e6] * 92, edges), build_mesh(10, 10, core=core), deadline_s=4.3e-3
    )
    points = problem.costs.points
    task_j = 1e-3 * points.busy_w / points.speed
    is_in_time = np.add.outer(1 / points.speed, 2 / points.speed) <= 4.3
    expected_j = np.add.outer(60 * task_j, 32 * task_j)[is_in_time].min()
    assert map_and_check(problem).design.energy_j <= 1.001 * expected_j


def test_a_task_is_delayed_to_merge_two_short_gaps():
    """Task 3 has slack on its own core. Neither gap around it would be long enough to sleep in."""
    graph = build_graph([3000, 1000, 3000, 1000], [(0, 1), (1, 2), (0, 3)])
    sleep = Sleep(transition_s=5e-6, transition_j=0.0)
    chip = build_mesh(2, levels={"voltages": [1.4], "frequencies": [1.0]}, core=Core(sleep=sleep))
    design = map_and_check(pose_without_variation(graph, chip, deadline_s=7e-6), effort=0.3).design
    assert design.energy_j == pytest.approx(0.11 * 8e-6, rel=1e-9, abs=0)


@pytest.fixture(scope="module")
def hot_problem():
    return pose(samepred(160, 3, seed=4), chip=HOT_CHIP, single_die=True)


@pytest.fixture(scope="module")
def unlimited_design(hot_problem):
    return map_and_check(hot_problem, effort=0.1).design


def limit_rise(problem, peak_k, fraction, **options):
    limit_k = 318.15 + fraction * (peak_k - 318.15)
    return pose(problem.graph, chip=problem.chip, max_temperature_k=limit_k, **options), limit_k


def test_a_temperature_limit_is_met_on_time(hot_problem, unlimited_design):
    peak_k = design_heat(unlimited_design).peak_k
    problem, limit_k = limit_rise(hot_problem, peak_k, 0.85, single_die=True)
    result = map_and_check(problem, effort=0.1)
    assert result.misses == []
    assert design_heat(result.design).peak_k <= limit_k + 0.01


def test_a_slack_limit_costs_no_more_than_the_unlimited_design(hot_problem, unlimited_design):
    problem, _ = limit_rise(hot_problem, 1000, 1.0, single_die=True)
    expected_j = evaluate_solution(problem, unlimited_design.evaluation.solution).energy_j
    assert map_and_check(problem, effort=0.1).design.energy_j <= expected_j


def test_a_temperature_limit_holds_on_the_target_fraction_of_dies(hot_problem):
    unlimited = map_and_check(replace(hot_problem, is_population=True), effort=0.1).design
    problem, limit_k = limit_rise(hot_problem, design_heat(unlimited).peak_k, 1.0)
    dies = map_and_check(problem, effort=0.1, dies=500).replay
    assert ((dies.peak_temperature_k <= limit_k) & dies.meets_deadline).mean() == dies.timing_yield
    assert dies.timing_yield > 0.93


def test_a_replay_estimates_temperature_and_energy_as_a_full_solve_does():
    graph = samepred(60, 2, seed=1)
    problem = pose(graph, die=create_uniform_die(HOT_CHIP), max_temperature_k=400, noc="ideal")
    solution = sweep(problem, "nominal").nominal.solution
    dies = replay(build_design(problem, solution, "nominal"), 10)
    for index in range(dies.dies):
        die = draw_die(problem.chip, np.random.default_rng([0, REPORT_STREAM, index]))
        exact = evaluate_solution(replace(problem, die=die), solution)
        assert dies.peak_temperature_k[index] == pytest.approx(exact.peak_temperature_k, abs=0.4)
        assert dies.energy_j[index] == pytest.approx(exact.energy_j, rel=1e-3, abs=0)


@pytest.fixture(scope="module")
def burst_design():
    """A serial task, then 16 parallel ones. Each lasts far longer than the die's time constant."""
    graph = build_graph([3e9, *[1e9] * 16], [(0, task) for task in range(1, 17)])
    chip = build_mesh(9, 9, core=Core(dynamic_w=4, leakage_w=0.1))
    problem = pose(graph, die=create_uniform_die(chip), deadline_s=4.01, max_temperature_k=1000)
    return problem, sweep(problem, "nominal").design()


def test_solvers_rank_by_an_estimate_of_the_transient_peak(burst_design):
    problem, design = burst_design
    evaluation = evaluate_solution(problem, design.evaluation.solution)
    rise_k = design.peak_temperature_k - 318.15
    assert evaluation.peak_temperature_k - 318.15 < 0.7 * rise_k
    assert evaluation.metrics.peak_temperature_k - 318.15 == pytest.approx(rise_k, rel=0.02)


def test_the_temperatures_of_replayed_dies_include_the_ripple(burst_design):
    _, design = burst_design
    median_k = np.median(replay(design, 10).peak_temperature_k)
    assert median_k - 318.15 == pytest.approx(design.peak_temperature_k - 318.15, rel=0.1)


def test_a_limit_on_the_transient_is_met_by_placement_alone(burst_design):
    """The deadline leaves no slack, so the reference only moves the cores to a sparse grid."""
    problem, design = burst_design
    sites = (np.add.outer(9 * np.arange(1, 9, 2), np.arange(1, 9, 2))).astype(np.int32).ravel()
    reference = build_design(problem, design.evaluation.solution._replace(cores=sites), "grid")
    limit_k = 318.15 + 1.01 * (reference.peak_temperature_k - 318.15)
    assert reference.evaluation.peak_temperature_k + 5 < limit_k < design.peak_temperature_k
    limited = pose(problem.graph, die=problem.die, deadline_s=4.01, max_temperature_k=limit_k)
    result = map_and_check(limited)
    assert result.misses == []
    assert result.design.energy_j <= 1.02 * reference.energy_j

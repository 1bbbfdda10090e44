from dataclasses import replace

import numpy as np
import pytest

from manywatt.chip import Core, Die, create_uniform_die
from manywatt.mapping import CONFIG_NAMES, build_design, evaluate_solution, pose, sweep
from manywatt.mapping.solvers.five_phase.domains import build_level_table
from manywatt.mapping.solvers.five_phase.paths import build_path_graph
from manywatt.mapping.solvers.five_phase.refitting import refit_levels
from manywatt.mapping.solvers.five_phase.simulator import Simulator
from manywatt.mapping.solvers.heft import find_fastest_points
from manywatt.studies.dataset import DatasetSettings, generate_application
from tests.mapping.cases import (
    build_graph,
    build_level_solution,
    build_mesh,
    draw_problem,
    pose_without_variation,
)


def build_refitted_design(problem, solution, wait=0.0):
    levels, wait = build_level_table(problem.costs), np.full(problem.graph.edge_count, float(wait))
    paths = build_path_graph(problem, wait, problem.deadline_ticks)
    return build_design(problem, refit_levels(problem, levels, paths, solution, wait), "refit")


def assign_one_core_per_task(problem, voltage, frequency):
    tasks = np.arange(len(voltage))
    return build_level_solution(problem, tasks, voltage, frequency)


def test_a_late_core_gets_faster_and_an_early_one_slower():
    problem = pose_without_variation(build_graph([780, 280]), build_mesh(2), deadline_s=1e-6)
    schedule = build_refitted_design(
        problem, assign_one_core_per_task(problem, [1.0, 1.0], [0.6, 0.6])
    )
    # By the alpha-power law, 1.15 V is the first to reach 0.8, and 0.70 V the first to reach 0.3.
    assert schedule.frequency.tolist() == [0.8, 0.3]
    assert schedule.voltage.tolist() == [1.15, 0.7]


def test_a_slow_core_gets_the_voltage_that_it_needs():
    problem = pose(build_graph([780]), die=Die(build_mesh(1), np.array([0.55])), deadline_s=1e-6)
    schedule = build_refitted_design(problem, assign_one_core_per_task(problem, [1.15], [0.8]))
    assert (schedule.voltage[0], schedule.frequency[0]) == (1.3, 0.8)


@pytest.mark.parametrize(("wait", "frequency"), [(0, 0.5), (146, 0.6), (5000, 1.0)])
def test_time_is_reserved_for_message_waits(wait, frequency):
    problem = pose_without_variation(
        build_graph([240, 240], [(0, 1)], 4), build_mesh(2), deadline_s=1e-6
    )
    schedule = build_refitted_design(
        problem, assign_one_core_per_task(problem, [1.4, 1.4], [1.0, 1.0]), wait
    )
    assert schedule.frequency.tolist() == [frequency] * 2


@pytest.mark.parametrize("seed", range(0, 200, 4))
def test_on_an_ideal_network_a_refit_is_in_time_whenever_full_speed_is(seed):
    problem = draw_problem(seed)
    schedule = Simulator(problem).run("C2MD-VFR-ADL-NOVFL-CTP").solution
    ones = np.ones_like(schedule.task_point)
    fastest_s = evaluate_solution(
        problem, schedule._replace(task_point=ones * int(find_fastest_points(problem.costs)[0]))
    ).makespan_s
    for factor in (0.5, 1, 1.07, 4):
        constrained = replace(problem, deadline_s=factor * fastest_s)
        design = build_refitted_design(constrained, schedule)
        assert design.makespan_s <= max(factor, 1) * fastest_s * (1 + 1e-12)
        assert len(set(design.voltage)) <= problem.chip.levels.max_voltages
        assert len(set(design.frequency)) <= problem.chip.levels.max_frequencies


def test_an_application_bound_by_the_network_still_saves():
    problem = generate_application(DatasetSettings(min_tasks=40, tail_share=0, seed=5), 116).problem
    runs = sweep(problem, ["C2MD-SVFR-SDL-NOVFL-STP"])
    assert problem.deadline_ticks > 1.5 * problem.graph.critical_path_cycles
    assert runs.meets_deadline.all()
    assert runs.energy_j[0] < 0.5 * runs.nominal.energy_j


def test_the_estimate_is_exact_where_nothing_is_left_to_scheduling():
    chip = build_mesh(40, core=Core(idle_ratio=0, leakage_w=0))
    problem = pose(build_graph([790, 790, 290]), die=create_uniform_die(chip), deadline_s=1e-6)
    simulator = Simulator(problem)
    expected_j = 0.1 * 1e-9 * (2 * 790 * 1.15**2 + 290 * 0.7**2) / 1.4**2
    for name in CONFIG_NAMES[:-1:13]:
        assert simulator.estimate_energy(name) == pytest.approx(expected_j, rel=1e-9, abs=0)
        assert simulator.run(name).energy_j == pytest.approx(expected_j, rel=1e-9, abs=0)

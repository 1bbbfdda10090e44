import math
from dataclasses import replace

import numpy as np
import pytest

from manywatt.chip import Chip, Core, Levels, OperatingPoint, create_uniform_die, read_chip
from manywatt.errors import InputError
from manywatt.graphs import read_graph, samepred
from manywatt.mapping import CONFIG_NAMES, check, pose, sweep
from tests.mapping.cases import build_graph, build_mesh, draw_problem, pose_without_variation
from tests.mapping.exact import draw_tiny_problem


@pytest.mark.parametrize("seed", range(60))
def test_every_configurations_design_passes_check(seed):
    runs = sweep(draw_problem(seed))
    assert runs.configs == CONFIG_NAMES
    assert len(CONFIG_NAMES) == 145
    distinct = {id(run.solution): name for name, run in runs.runs.items()}
    for name in distinct.values():
        result = check(runs.design(name))
        assert result.faults == (), name
        assert result.energy.total_j == pytest.approx(runs.runs[name].energy_j, rel=1e-9, abs=0)


@pytest.mark.parametrize("noc", ["ideal", "contention"])
def test_results_do_not_depend_on_workers_or_on_what_else_is_run(noc):
    problem = pose(samepred(150, 3, seed=1), noc=noc, seed=3)
    serial, threaded = sweep(problem, workers=1), sweep(problem, workers=5)
    assert serial.table().equals(threaded.table())
    for name in CONFIG_NAMES[::29]:
        assert sweep(problem, [name]).runs[name][1:] == serial.runs[name][1:]


def test_the_default_deadline_is_the_same_for_every_die_and_seed():
    graph = samepred(80, 3, seed=2)
    problem = pose(graph)
    nominal = sweep(pose(graph, die=create_uniform_die(problem.chip)), ["nominal"]).nominal
    assert problem.deadline_s == pose(graph, seed=7).deadline_s == 1.2 * nominal.makespan_s


def test_a_miss_never_ranks_above_a_run_in_time():
    graph = build_graph([10, 10, 10, 10, 100], [(0, 2), (0, 3), (1, 4)])
    runs = sweep(pose_without_variation(graph, build_mesh(2), deadline_s=110e-9))
    late = runs.runs["nominal"]._replace(energy_j=1e-12, makespan_s=220e-9, lateness_s=110e-9)
    runs = type(runs)(runs.problem, {**runs.runs, "nominal": late}, late)
    assert runs.costs[-1] == pytest.approx(2 * runs.energy_j.max(), rel=1e-9, abs=0)
    assert runs.design().meets_deadline


@pytest.mark.parametrize("columns", [1, 3, 12])
def test_a_chip_narrower_than_the_graph_still_saves_in_time(columns):
    runs = sweep(pose(samepred(200, 1, seed=3), die=create_uniform_die(build_mesh(columns))))
    assert runs.meets_deadline.mean() > 0.9
    assert runs.design().energy_j < 0.9 * runs.nominal.energy_j


def test_names_are_read_in_any_case_and_wrong_ones_explained():
    problem = pose_without_variation(build_graph([1]), build_mesh(1))
    assert sweep(problem, ["c2md-svfr-sdl-novfl-stp"]).best == "C2MD-SVFR-SDL-NOVFL-STP"
    with pytest.raises(InputError, match="the order is 'TOVEL', but must be one of NOVFL, TOVFL"):
        sweep(problem, ["C2MD-SVFR-SDL-TOVEL-STP"])


@pytest.mark.parametrize("noc", ["ideal", "contention"])
def test_every_run_meets_the_default_deadline(reference_data, noc):
    paths = sorted((reference_data / "graphs/stg/1000").glob("*.stg"))
    problems = [pose(read_graph(path), noc=noc, seed=seed) for seed, path in enumerate(paths)]
    assert all(sweep(problem).meets_deadline.all() for problem in problems)


def assert_designs_pass_check(runs):
    for name in {id(run.solution): name for name, run in runs.runs.items()}.values():
        assert check(runs.design(name)).faults == (), name


def test_slack_is_spent_on_fewer_cores_where_that_saves_more():
    # A long task, then 300 short ones. At 1.2 times the critical path, two cores run them all.
    graph = build_graph([100_000] + [100] * 300, [(0, task) for task in range(1, 301)], 0)
    large, small = (
        sweep(pose_without_variation(graph, chip, deadline_s=120e-6)).design()
        for chip in (Chip(), build_mesh(3))
    )
    assert len(large.sites) <= 6
    assert large.energy_j <= 1.1 * small.energy_j


def test_releases_and_task_deadlines_set_each_level():
    graph = replace(
        build_graph([490, 290, 190]),
        release_s=np.array([0, 0, 800e-9]),
        deadline_s=np.array([500e-9, 1e-6, math.inf]),
    )
    runs = sweep(pose_without_variation(graph, build_mesh(3)))
    design = runs.design("VFDNC-SVFR-SDL-NOVFL-STP")
    assert runs.meets_deadline.all()
    assert runs.best != "nominal"
    assert design.start_s[2] >= 800e-9
    assert_designs_pass_check(runs)


@pytest.mark.parametrize("period_s", [None, 1e-9, 1e-4, 1e-2])
def test_costs_are_finite_without_a_deadline(period_s):
    problem = pose(samepred(40, 2, seed=1), deadline_s=math.inf, period_s=period_s)
    runs = sweep(problem, CONFIG_NAMES[::12])
    assert np.isfinite(runs.costs).all()
    assert runs.meets_deadline.any() == (period_s != 1e-9)
    if period_s in (None, 1e-2):
        assert runs.design().energy_j < 0.5 * runs.nominal.energy_j
    assert_designs_pass_check(runs)


def draw_measured_chip(seed):
    """A sparse table in which a higher voltage need not be faster."""
    rng = np.random.default_rng(seed)
    grid = [
        (0.6 + 0.1 * voltage_step, 0.4e9 * frequency_step)
        for voltage_step in range(5)
        for frequency_step in range(1, 6)
    ]
    points = [
        OperatingPoint(voltage_v=voltage, frequency_hz=hz, busy_w=voltage**2 * hz * 1e-10)
        for voltage, hz in rng.permutation(grid)[: rng.integers(1, 9)].tolist()
    ]
    levels = Levels(max_voltages=int(rng.integers(1, 3)), max_frequencies=int(rng.integers(1, 4)))
    return Chip(core=Core(operating_points=tuple(points)), levels=levels)


@pytest.mark.parametrize("seed", range(13))
def test_a_measured_table_is_swept_within_its_limits(seed):
    chip = draw_measured_chip(seed) if seed else read_chip("kilocore")
    runs = sweep(pose(samepred(40, 1, seed=seed), chip=chip), CONFIG_NAMES[::6])
    assert runs.meets_deadline.all()
    assert_designs_pass_check(runs)


def test_a_core_budget_without_a_core_that_runs_at_the_lowest_voltage():
    graph, die, deadline_s = draw_tiny_problem(158)
    assert check(sweep(pose(graph, die=die, deadline_s=deadline_s, noc="ideal")).design()).valid

import math
import subprocess
import sys
from dataclasses import replace
from queue import Queue

import numpy as np
import pytest

from manywatt.chip import read_die
from manywatt.errors import InputError
from manywatt.graphs import read_graph, samepred
from manywatt.mapping import check, evaluate_solution, map_graph, pareto_curve, pose
from manywatt.mapping.evaluation.ranking import compute_objective
from manywatt.mapping.solvers.annealing.solver import solve_by_annealing
from manywatt.mapping.solvers.interface import SolverOptions
from tests.mapping.cases import build_graph, build_mesh, draw_problem, pose_without_variation
from tests.mapping.exact import draw_tiny_problem, enumerate_optimum


def map_quickly(problem, **options):
    return map_graph(problem, **{"effort": 0.05, "dies": 0, **options})


@pytest.fixture(scope="module")
def problem():
    return pose(samepred(200, 3, seed=5), chip=build_mesh(10, 10, 2), single_die=True, seed=1)


@pytest.mark.parametrize("seed", range(36))
def test_the_optimiser_is_valid_and_never_worse_than_the_sweep(seed):
    objective = ("energy", "edp", "makespan")[seed % 3]
    result = map_quickly(replace(draw_problem(seed), is_population=False), objective=objective)
    design, runs = result.design, result.sweep
    assert check(design).faults == ()
    if runs.meets_deadline.any():
        best_value = compute_objective(result.problem.objective, runs.energy_j, runs.makespan_s)[
            runs.meets_deadline
        ].min()
        assert design.meets_deadline
        assert compute_objective(
            result.problem.objective, design.energy_j, design.makespan_s
        ) <= best_value * (1 + 1e-12)
    else:
        assert design.makespan_s <= runs.makespan_s.min() * (1 + 1e-12)


@pytest.mark.parametrize("seed", range(24))
def test_the_optimiser_is_within_one_per_cent_of_the_exact_optimum(seed):
    objective = ("energy", "energy", "edp", "makespan")[seed % 4]
    graph, die, deadline_s = draw_tiny_problem(seed)
    optimum = enumerate_optimum(graph, die, deadline_s, objective)
    result = map_quickly(
        pose(graph, die=die, deadline_s=deadline_s, noc="ideal"), objective=objective, effort=1
    )
    design = result.design
    assert design.meets_deadline == math.isfinite(optimum)
    if design.meets_deadline:
        assert (
            1 - 1e-9
            <= compute_objective(result.problem.objective, design.energy_j, design.makespan_s)
            / optimum
            <= 1.01
        )
        assert (design.lower_bound_j or 0) <= optimum * (1 + 1e-9)


def test_the_optimiser_beats_the_sweep_and_repeats_on_any_number_of_workers(problem):
    serial, threaded = map_quickly(problem, workers=1), map_quickly(problem, workers=6)
    assert (serial.design.start_s == threaded.design.start_s).all()
    assert serial.design.lower_bound_j == threaded.design.lower_bound_j < serial.design.energy_j
    assert serial.design.energy_j < 0.9 * serial.sweep.costs.min()


def test_an_interrupt_stops_the_bound(problem, monkeypatch):
    stop_conditions = Queue()

    def raise_interrupt(stage, *_):
        if stage == "Optimising":
            raise KeyboardInterrupt

    monkeypatch.setattr(
        "manywatt.mapping.bound.registry.lower_bound_j",
        lambda *_, should_stop, **__: stop_conditions.put(should_stop),
    )
    with pytest.raises(KeyboardInterrupt):
        map_quickly(problem, workers=2, progress=raise_interrupt)
    assert stop_conditions.get(timeout=60)()


def test_each_objective_wins_on_its_own_measure(problem):
    # At the default deadline, the least energy and the least product are nearly one design.
    relaxed = replace(problem, deadline_s=2 * problem.deadline_s)
    energy, edp, makespan = (
        map_quickly(relaxed, objective=name, effort=0.3).design
        for name in ("energy", "edp", "makespan")
    )
    assert energy.energy_j < min(edp.energy_j, makespan.energy_j)
    assert edp.edp_js < min(energy.edp_js, makespan.edp_js)
    assert makespan.makespan_s < min(energy.makespan_s, edp.makespan_s)
    assert (edp.lower_bound_j, makespan.lower_bound_j) == (None, None)


def test_peak_power_matches_a_manual_calculation():
    # Both cores are busy at once, and the message's 10 flits go one hop in 400 ns.
    graph = build_graph([100, 300, 200], [(0, 1), (0, 2)], 40)
    design = map_quickly(pose_without_variation(graph, build_mesh(4)), config="nominal").design
    assert design.peak_power_w == pytest.approx(2 * 0.11 + 10 * 3.2e-12 / 400e-9, rel=1e-12)


def test_a_power_cap_holds_even_at_the_cost_of_the_deadline(problem):
    uncapped_w = map_quickly(problem).design.peak_power_w
    capped = map_quickly(problem, peak_power_w=0.5 * uncapped_w)
    assert capped.design.peak_power_w <= 0.5 * uncapped_w
    assert capped.misses == ["deadline"]
    assert "peak power" in map_quickly(problem, peak_power_w=1e-6).misses


@pytest.mark.parametrize("is_population", [False, True])
def test_a_cap_that_the_uncapped_design_meets_changes_nothing(problem, is_population):
    problem = replace(problem, is_population=is_population)
    uncapped = map_quickly(problem).design
    capped = map_quickly(problem, peak_power_w=1.001 * uncapped.peak_power_w).design
    assert (capped.energy_j, capped.makespan_s) == (uncapped.energy_j, uncapped.makespan_s)


def test_energy_falls_along_the_pareto_curve(problem):
    table = pareto_curve(problem, 4, effort=0.03).table()
    assert table["meets_deadline"].all()
    assert (np.diff(table["energy_j"]) < 0).all()
    assert (table["lower_bound_j"] < table["energy_j"]).all()


def test_a_curve_never_trades_time_for_energy_while_it_is_late(problem, monkeypatch):
    """The tighter deadline is given a slow, low-energy design, and the looser one a fast one."""
    slow = map_quickly(replace(problem, deadline_s=3 * problem.deadline_s), method="sweep")
    fast = map_quickly(problem, config="nominal")
    points = iter([slow, fast])

    def map_next_point(posed, **_):
        point = next(points)
        return replace(point, design=replace(point.design, deadline_s=posed.deadline_s))

    monkeypatch.setattr("manywatt.mapping.pareto.map_graph", map_next_point)
    curve = pareto_curve(problem, 2, shortest_s=1e-9, longest_s=2e-9)
    assert slow.design.energy_j < fast.design.energy_j
    assert curve.designs[1].makespan_s == fast.design.makespan_s


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"effort": 0}, "effort"),
        ({"effort": math.nan}, "effort"),
        ({"yield_target": 95}, "as in 0.95"),
        ({"peak_power_w": -1}, "peak power"),
        ({"objective": "area"}, "objective"),
        ({"method": "sweep", "config": "nominal"}, "not both"),
        ({"dies": 10**9}, "dies"),
    ],
)
def test_wrong_options_are_refused(problem, options, cause):
    with pytest.raises(InputError, match=cause):
        map_quickly(problem, **options)


def test_the_optimiser_beats_a_reference_design(reference_data):
    graph = read_graph(reference_data / "graphs/stg/1000/rand0100.stg")
    die = read_die(reference_data / "graphs/reference-die.csv")
    result = map_quickly(pose(graph, die=die, deadline_s=6.04e-4, noc="ideal"), effort=0.3)
    assert result.design.meets_deadline
    assert result.design.energy_j < 0.9 * 2.3478e-4


def test_a_design_without_heat_imports_no_thermal_solver():
    script = (
        "import sys; from manywatt.graphs import samepred; import manywatt.mapping as mapping\n"
        "mapping.map_graph(mapping.pose(samepred(20, 2), single_die=True), effort=0.01, dies=2)\n"
        "print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "manywatt.mapping.solvers.annealing" in modules
    assert "manywatt.thermal" not in modules


def test_a_large_graph_uses_the_slack_that_the_sweep_leaves(reference_data):
    """The best configuration ends at 0.94 of the deadline, and few trials run."""
    graph = read_graph(reference_data / "graphs/mcsl/FFT-1024_complex_mesh_8x8.stp")
    problem = pose(graph, noc="ideal", single_die=True, seed=130)
    solution = solve_by_annealing(problem, SolverOptions(effort=0.15))
    assert 0.97 < evaluate_solution(problem, solution).makespan_s / problem.deadline_s <= 1

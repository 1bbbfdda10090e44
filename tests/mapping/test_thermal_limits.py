"""Temperature and leakage feedback in the evaluator, the checker and saved designs."""

import math
from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import brentq

from manywatt.chip import Chip, Core, Thermal, create_uniform_die
from manywatt.errors import InputError
from manywatt.graphs import samepred
from manywatt.mapping import build_design, check, map_graph, pose, read_design, write_design
from manywatt.mapping.evaluation.power_map import build_power_trace
from manywatt.mapping.thermal_model import ThermalModel, fit_package
from manywatt.report.mapping import write_design_report
from manywatt.studies.heat import design_heat
from manywatt.thermal import Floorplan, Layer, Package
from tests.mapping.cases import build_graph, build_mesh
from tests.mapping.cluster_cases import (
    draw_cluster_chip,
    draw_cluster_solution,
    draw_profiled_graph,
)


def map_one_core(resistance_k_per_w, **options):
    """A thin, well-conducting die makes the package one resistance."""
    layers = (Layer("die", 1e-6, 1e6, powered=True),)
    package = Package(layers, heat_sink=None, convection_k_per_w=resistance_k_per_w)
    die = create_uniform_die(
        build_mesh(1, core=Core(dynamic_w=2, leakage_w=0.5), thermal=Thermal())
    )
    return map_graph(
        pose(build_graph([1000]), die=die, package=package, **options), config="nominal", dies=0
    )


def test_leakage_and_temperature_reach_the_fixed_point():
    rise_k = brentq(lambda rise: 10 * (2 + 0.5 * math.exp(rise / 36)) - rise, 0, 60)
    result = map_one_core(10, max_temperature_k=340)
    assert result.design.peak_temperature_k == pytest.approx(318.15 + rise_k, abs=1e-3)
    assert result.design.energy_j == pytest.approx(rise_k / 10 * 1e-6, rel=1e-5, abs=0)
    assert result.misses == ["temperature"]
    assert map_one_core(10, max_temperature_k=360).misses == []


def test_a_design_without_a_fixed_point_is_in_runaway(tmp_path):
    result = map_one_core(30)
    assert (result.design.peak_temperature_k, result.misses) == (math.inf, ["temperature"])
    write_design(result.design, tmp_path / "design.json")
    assert read_design(tmp_path / "design.json").peak_temperature_k == math.inf
    with pytest.raises(InputError, match="thermal runaway"):
        design_heat(result.design)


def test_a_limit_turns_leakage_feedback_on_and_the_checker_agrees(tmp_path):
    chip, graph = (
        build_mesh(4, 4, 2, core=Core(dynamic_w=2, leakage_w=0.2)),
        samepred(60, 2, seed=1),
    )
    free, limited = (
        map_graph(
            pose(graph, chip=chip, max_temperature_k=limit_k), config="nominal", dies=0
        ).design
        for limit_k in (None, 500)
    )
    assert limited.energy.leakage_j > 1.2 * free.energy.leakage_j
    write_design(limited, tmp_path / "design.json")
    saved = read_design(tmp_path / "design.json")
    assert design_heat(saved).peak_k == pytest.approx(limited.peak_temperature_k, abs=1e-3)
    assert "peak_temperature_k is given" in check(replace(saved, peak_temperature_k=320)).faults[0]
    assert "leakage_j is given" in check(replace(saved, energy=free.energy)).faults[0]


@pytest.mark.parametrize("seed", range(4))
def test_clusters_heat_the_blocks_named_like_them(seed, tmp_path):
    rng = np.random.default_rng(seed)
    chip, ones = draw_cluster_chip(rng), np.full(3, 2e-3)
    floorplan = Floorplan(("C0", "C1", "C2"), np.arange(3) * 2e-3, 0 * ones, ones, ones)
    package = Package(
        (Layer("die", 150e-6, 100, powered=True, floorplan=floorplan),), grid_shape=(8, 24)
    )
    problem = pose(draw_profiled_graph(rng, chip), chip=chip, package=package)
    design = build_design(problem, draw_cluster_solution(rng, problem), "random")
    write_design(design, tmp_path / "design.json")
    heat = design_heat(read_design(tmp_path / "design.json"))
    assert heat.solution.power_w == pytest.approx(design.average_power_w, rel=1e-9)
    result = design.evaluation
    trace_w = build_power_trace(
        result.costs, result.solution, result.clock_sweep, result.breakdown, 50
    )
    assert trace_w.mean(axis=0) == pytest.approx(design.core_power_w, rel=1e-9, abs=0)


@pytest.mark.parametrize(
    "package",
    [Package(), Package(model="hotspot"), Package(heat_sink=None, convection_k_per_w=2)],
    ids=["resolved", "hotspot", "bare"],
)
def test_the_solve_for_the_dies_alone_equals_that_of_all_layers(package):
    chip = build_mesh(5, 3, 2)
    model, core_w = ThermalModel(chip, fit_package(chip, package)), np.arange(30.0) % 7
    die_k = model.solve_layers(core_w, 3.0).temperature_k[model.package.powered]
    tiles_k = die_k.reshape(2, 3, 16, 5, 16)
    actual = model.compute_temperatures(core_w, 3.0)
    assert actual.core_k == pytest.approx(tiles_k.mean(axis=(2, 4)).ravel(), abs=1e-8, rel=0)
    assert actual.core_peak_k == pytest.approx(tiles_k.max(axis=(2, 4)).ravel(), abs=1e-8, rel=0)


def test_clusters_need_a_floorplan():
    chip = Chip(clusters=[{"name": "a", "operating_points": [{"frequency_hz": 1e9, "busy_w": 1}]}])
    with pytest.raises(InputError, match="floorplan"):
        pose(build_graph([1]), chip=chip, max_temperature_k=350)


def pose_bursts(**options):
    """One burst of 10 ms at 4 W or 20 ms at 2.2 W, on a die that is one RC element of 10 ms."""
    points = [{"frequency_hz": 1e9, "busy_w": 2.2}, {"frequency_hz": 2e9, "busy_w": 4.0}]
    side_m = np.full(1, 1e-3)
    floorplan = Floorplan(("cpu",), 0 * side_m, 0 * side_m, side_m, side_m)
    die = Layer("die", 1e-4, 1e5, powered=True, floorplan=floorplan, heat_capacity_j_m3k=1e7)
    package = Package((die,), heat_sink=None, convection_k_per_w=10, grid_shape=(2, 2))
    chip = Chip(clusters=[{"name": "cpu", "operating_points": points}])
    return pose(build_graph([2e7]), chip=chip, period_s=0.1, package=package, **options)


def compute_burst_peak(power_w, burst_s):
    return 318.15 + 10 * power_w * math.expm1(-burst_s / 0.01) / math.expm1(-0.1 / 0.01)


def test_a_long_period_has_the_peak_of_the_repeating_transient(tmp_path):
    result = map_graph(pose_bursts(), effort=0.01)
    assert result.design.peak_temperature_k == pytest.approx(compute_burst_peak(4, 0.01), abs=0.1)
    assert check(result.design).valid
    write_design_report(result, tmp_path / "design.html")
    assert "The hottest cores over time" in (tmp_path / "design.html").read_text("utf-8")


def test_a_limit_on_the_transient_takes_the_slower_point():
    result = map_graph(pose_bursts(max_temperature_k=340), effort=0.01)
    assert result.misses == []
    assert result.design.peak_temperature_k == pytest.approx(compute_burst_peak(2.2, 0.02), abs=0.1)

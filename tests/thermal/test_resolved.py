from dataclasses import replace

import numpy as np
import pytest

from benchmarks.accuracy.thermal_finite_volume import FiniteVolumeSolver
from benchmarks.accuracy.thermal_resolved import (
    build_3d_ice_case,
    build_test_packages,
    compare_with_spreading_series,
)
from manywatt import thermal
from manywatt.errors import InputError

PACKAGES = build_test_packages()


@pytest.mark.parametrize("name", PACKAGES)
def test_every_layer_is_within_one_percent_of_a_finite_volume_solve(name):
    package = PACKAGES[name]
    solution = thermal.solve(package, shape=(12, 16))
    block_w = [floorplan.power_w for floorplan in package.powered_floorplans]
    expected_k = FiniteVolumeSolver(package, (12, 16), density=2).solve_faces_k(block_w)
    error_k = np.abs(solution.temperature_k - expected_k).max()
    assert error_k < 0.01 * (expected_k.max() - package.ambient_k)
    assert solution.heat_out_w == pytest.approx(solution.power_w, rel=1e-5)


def test_a_source_on_a_plate_matches_the_analytic_spreading_series():
    actual_k, expected_k = compare_with_spreading_series()
    assert actual_k == pytest.approx(expected_k, rel=0.01)


@pytest.mark.parametrize("sinks", ["top", "bottom", "both"])
def test_steady_cases_match_3d_ice(reference_data, sinks):
    text = (reference_data / f"thermal/3d-ice/solid/steady/output_{sinks}.txt").read_text()
    expected_k = np.array(text.split()[1:], float)
    np.testing.assert_allclose(build_3d_ice_case(sinks) - 300, expected_k - 300, rtol=0.01)


@pytest.mark.parametrize("name", PACKAGES)
def test_a_written_package_solves_as_its_source(tmp_path, name):
    package = replace(PACKAGES[name], leakage=thermal.Leakage())
    thermal.write_package(package, tmp_path / "a.toml")
    expected, actual = (
        thermal.solve(variant, shape=(3, 4))
        for variant in (package, thermal.read_package(tmp_path / "a.toml"))
    )
    np.testing.assert_allclose(actual.temperature_k, expected.temperature_k, atol=1e-4, rtol=0)
    assert actual.leakage_w > 0


@pytest.mark.parametrize("shape", [(1, 1), (1, 5), (35, 2)])
def test_responses_between_tiles_are_reciprocal_and_add_up(shape):
    package = replace(PACKAGES["board"], block_mode="avg")
    responses = thermal.compute_block_responses(package, tiles=shape)
    np.testing.assert_allclose(responses, responses.T, rtol=1e-8)
    power_w, grid = np.random.default_rng(0).random(shape), package.grid(shape)
    solution = thermal.Solver(package, grid).solve(power_w / grid.cell_w_per_mw_mm2)
    expected_k = solution.temperature_k[package.powered[0]].ravel() - package.ambient_k
    np.testing.assert_allclose(responses @ power_w.ravel(), expected_k, rtol=1e-8)


def test_a_smaller_floorplan_in_a_layer_file_is_a_chiplet(tmp_path):
    (tmp_path / "base.flp").write_text("base 0.008 0.008 0 0")
    (tmp_path / "top.flp").write_text("top 0.002 0.004 0.004 0.002")
    layer = "{}\nY\nY\n1.75e6\n0.01\n1e-4\n{}.flp\n"
    (tmp_path / "a.lcf").write_text(layer.format(0, "top") + layer.format(1, "base"))
    with pytest.raises(InputError, match="resolved model takes layers of different sizes"):
        thermal.read_package(layers=tmp_path / "a.lcf")
    package = thermal.read_package(layers=tmp_path / "a.lcf", model="resolved")
    solution = thermal.solve(package, {"top": 4, "base": 1}, shape=(8, 8))
    assert package.layers[0].chiplets.left_m == [0.004]
    assert np.argwhere(solution.power_mw_mm2[0] > 1)[[0, -1]].tolist() == [[2, 4], [5, 5]]

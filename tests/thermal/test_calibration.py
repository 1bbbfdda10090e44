from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from benchmarks.accuracy.thermal_calibration import Scene, build_chip, disturb_package, score_blocks
from benchmarks.accuracy.thermal_inversion import BARE, PACKAGED, generate_smooth_power
from manywatt import thermal
from manywatt.errors import InputError
from manywatt.thermal import SensorReading, calibrate_package

EXAMPLES = Path(__file__).parents[2] / "examples"
SOC = thermal.read_package(EXAMPLES / "soc.toml")


def simulate_images(package, powers_w, shape=(12, 16)):
    solution, rng = (
        thermal.solve(replace(package, die_m=SOC.die_m), np.ones(shape)),
        np.random.default_rng(0),
    )
    power = generate_smooth_power(solution.grid, 1.0, rng)
    images_k = thermal.Solver(package, solution.grid).surface_k(np.multiply.outer(powers_w, power))
    return images_k + rng.normal(0, 0.02, images_k.shape)


@pytest.mark.parametrize(
    ("package", "use_floorplan"), [(BARE, True), (BARE, False), (PACKAGED, True)]
)
def test_calibration_corrects_values_that_are_20_percent_off(package, use_floorplan):
    rng = np.random.default_rng(1)
    scene = Scene(build_chip(package, 8, rng), (32, 32), refinement=1)
    start = disturb_package(scene.package, rng)
    fitted = scene.calibrate_package(start, rng, use_floorplan=use_floorplan)
    image_k, true_w = scene.draw_image(1.0, rng)
    before, after = (score_blocks(candidate, image_k, true_w) for candidate in (start, fitted))
    assert after.errors.max() < min(0.05, before.errors.max() / 2)
    assert after.is_covered.mean() >= 0.75
    assert np.median(after.half_widths) < np.median(before.half_widths) / 3


@pytest.mark.parametrize("package", [BARE, PACKAGED])
def test_totals_alone_give_the_cooling_and_the_ambient(package):
    images_k = simulate_images(package, [5, 15, 25])
    start = replace(package, convection_k_per_w=30.0, die_m=SOC.die_m)
    single_image_fit = calibrate_package(images_k[2:], [25], start)
    ambient_fit = calibrate_package(
        images_k, [5, 15, 25], replace(start, ambient_k=280.0), fit_ambient=True
    )
    for fitted in single_image_fit.package, ambient_fit.package:
        assert fitted.convection_k_per_w == pytest.approx(package.convection_k_per_w, rel=0.005)
        assert fitted.ambient_k == pytest.approx(package.ambient_k, abs=0.01)
    assert ambient_fit.worst_error < 0.001


def test_smooth_power_leaves_the_layers_as_given():
    start = replace(BARE, die_m=SOC.die_m)
    calibration = calibrate_package(simulate_images(BARE, [25], (32, 32)), [25], start)
    assert not calibration.fitted_spreading
    assert calibration.package.layers == BARE.layers


@pytest.mark.parametrize(
    ("powers_w", "fit_ambient", "message"),
    [
        ([25], False, "one power a frame"),
        ([24, 25], True, "differ by at least 20%"),
        ([25, 5], True, "do not grow warmer"),
        ([80, 100], True, "would put the coolant at"),
        ([5e4, 25e4], False, "too cool"),
        ([-1, 25], False, "0 to 1e6"),
    ],
)
def test_calibration_refuses_what_it_cannot_fit(powers_w, fit_ambient, message):
    images_k, start = simulate_images(BARE, [5, 50]), replace(BARE, die_m=SOC.die_m)
    with pytest.raises(InputError, match=message):
        calibrate_package(images_k, powers_w, start, fit_ambient=fit_ambient)


def test_a_sensor_in_every_block_determines_the_powers():
    package = replace(SOC, grid_shape=(15, 20))
    expected_w = dict(zip(SOC.die.floorplan.names, [1, 2, 0.4, 1.5, 2, 0.2], strict=True))
    blocks_k = thermal.solve(package, expected_w).block_temperatures_k(0)
    readings = [SensorReading(name.upper(), value_k) for name, value_k in blocks_k.items()]
    exact = thermal.invert_sensors(package, readings, noise_k=0.001, package_tolerance=0)
    assert exact.block_power_w == pytest.approx(expected_w, rel=0.01)
    underdetermined = thermal.invert_sensors(package, readings[::2])
    assert not underdetermined.poor_fit
    for name, (low_w, high_w) in underdetermined.block_interval_w.items():
        exact_low_w, exact_high_w = exact.block_interval_w[name]
        assert high_w - low_w > 10 * (exact_high_w - exact_low_w)
    readings[2] = replace(readings[2], temperature_k=package.ambient_k)
    assert thermal.invert_sensors(package, readings, noise_k=0.1, package_tolerance=0).poor_fit


@pytest.mark.parametrize(
    "text",
    [
        "sensor,temperature_c\nnpu,55\n",
        "Sensor;Temperature (°F)\nnpu;131,0\n",
        "Readings of run 2\n\nSENSOR\ttemp\n\tK\nnpu\t328.15\n",
    ],
)
def test_a_sensor_table_is_read_in_its_stated_unit(tmp_path, text):
    (tmp_path / "a.csv").write_text(text)
    (reading,) = thermal.read_sensors(tmp_path / "a.csv")
    assert (reading.name, reading.temperature_k) == ("npu", pytest.approx(328.15, abs=1e-9))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sensor,temperature\nnpu,55", "does not state its unit"),
        ("sensor,temperature_k\nnpu,55", "no die is in kelvin"),
        ("sensor,temperature_c\ngpu,55", "not a block's name"),
        ("sensor,x_mm,y_mm,temperature_c\na,9,1,55", "outside the die"),
        ("sensor,x_mm,y_mm,temperature_c\na,1,,55", "line 2: needs"),
        ("sensor,x_um,y_um,temperature_c\nnpu,1,1,55", "x_um"),
    ],
)
def test_a_bad_sensor_table_is_refused(cli, tmp_path, text, message):
    (tmp_path / "a.csv").write_text(text)
    result = cli("thermal", "sensors", tmp_path / "a.csv", "--package", EXAMPLES / "soc.toml")
    assert result.exit_code == 2
    assert message in result.stderr


def test_the_sensors_command_writes_intervals_that_hold_the_true_powers(cli, tmp_path):
    inputs = [EXAMPLES / "soc-sensors.csv", "--package", EXAMPLES / "soc.toml"]
    assert cli("thermal", "sensors", *inputs, "--out", tmp_path / "a.csv").exit_code == 0
    table, true_w = pl.read_csv(tmp_path / "a.csv"), SOC.die.floorplan.power_w
    assert ((table["low_w"].to_numpy() < true_w) & (true_w < table["high_w"].to_numpy())).all()

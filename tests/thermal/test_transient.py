import math
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy.integrate import solve_ivp
from scipy.linalg import expm

from manywatt import thermal
from manywatt.errors import InputError
from manywatt.thermal import Layer, Leakage, Package, Stepper

EXAMPLES = Path(__file__).parents[2] / "examples"
FIXTURES = Path(__file__).parents[1] / "fixtures/thermal"
QUAD = ["--package", EXAMPLES / "quad.config", "--floorplan", EXAMPLES / "quad.flp"]
POWER_W = np.random.default_rng(0).uniform(0, 12, (12, 7))


def load_quad(model="hotspot", **changes):
    package = thermal.read_package(EXAMPLES / "quad.config", floorplan=EXAMPLES / "quad.flp")
    return replace(package, model=model, grid_shape=(6, 8), **changes)


def write_trace(path, power_w):
    header = "\t".join(load_quad().die.floorplan.names)
    np.savetxt(path, power_w, "%.10g", header=header, comments="")


@pytest.mark.parametrize(("model", "name"), [("hotspot", "grid_32x32_rk4"), ("block", "block")])
def test_a_trace_matches_hotspot(reference_data, tmp_path, model, name):
    directory = reference_data / "thermal/transient"
    package = thermal.read_package(directory / "case.config", floorplan=directory / "chip.flp")
    package = replace(package, model=model)
    thermal.simulate_transient(package, directory / "chip.ptrace", out=tmp_path / "T.csv")
    expected = pl.read_csv(directory / f"{name}.ttrace", separator="\t")
    actual = pl.read_csv(tmp_path / "T.csv")
    assert actual.columns == expected.columns
    np.testing.assert_allclose(actual, expected, atol=0.02, rtol=0)


@pytest.mark.parametrize("method", ["reduced", "full"])
def test_a_heated_slab_follows_its_analytic_series(method):
    die = Layer("die", 500e-6, 130.0, powered=True)
    package = Package((die,), None, convection_k_per_w=0.0, die_m=(0.01, 0.01))
    stepper, steady_k = Stepper(package, tiles=(1, 1), method=method), 100e4 * 500e-6 / 130
    odd = np.arange(1, 200, 2) * math.pi / 2
    for step_s in 5e-5, 2e-4, 1e-3, 1e-2:
        rise_k = stepper.advance_time([100.0], step_s)[0] - package.ambient_k
        fourier_number = stepper.time_s * 130 / die.heat_capacity_j_m3k / 500e-6**2
        expected_k = steady_k * (1 - np.sum(2 / odd**2 * np.exp(-(odd**2) * fourier_number)))
        assert rise_k == pytest.approx(expected_k, abs=0.015 * steady_k)


@pytest.mark.parametrize("model", ["hotspot", "block", "resolved"])
@pytest.mark.parametrize("block_mode", ["avg", "max"])
def test_neither_the_method_nor_the_interval_changes_the_result(model, block_mode):
    package = load_quad(model, block_mode=block_mode)
    reduced, full = (Stepper(package, method=method) for method in ("reduced", "full"))
    for stepper in reduced, full:
        stepper.set_uniform_state(330.0)
    start = reduced.save_state()
    expected_k = reduced.run_trace(POWER_W[:3], 0.02)
    np.testing.assert_allclose(full.run_trace(POWER_W[:3], 0.02), expected_k, atol=0.01, rtol=0)
    np.testing.assert_allclose(full.temperature_k, reduced.temperature_k, atol=0.02, rtol=0)
    reduced.restore_state(start)
    divided_k = reduced.run_trace(POWER_W[:3].repeat(50, axis=0), 0.02 / 50)
    np.testing.assert_allclose(divided_k[49::50], expected_k, atol=1e-4, rtol=0)
    power = dict(zip(reduced.block_names, POWER_W[0], strict=True))
    reduced.advance_time(power, 1e5)
    steady_k = thermal.solve(package, power).temperature_k
    np.testing.assert_allclose(reduced.temperature_k, steady_k, atol=0.002, rtol=0)


@pytest.mark.parametrize("method", ["reduced", "full"])
def test_a_saved_state_continues_bit_for_bit_in_another_stepper(tmp_path, method):
    first, second = (Stepper(load_quad(), method=method) for _ in range(2))
    first.run_trace(POWER_W[:4], 1e-3)
    thermal.write_state(first.save_state(), tmp_path / "a.state")
    second.restore_state(thermal.read_state(tmp_path / "a.state"))
    np.testing.assert_array_equal(second.run_trace(POWER_W, 1e-3), first.run_trace(POWER_W, 1e-3))
    assert second.time_s == first.time_s
    with pytest.raises(InputError, match="belongs to another network"):
        Stepper(load_quad("resolved")).restore_state(first.save_state())


def test_a_state_saved_in_format_1_still_continues():
    expected, actual = Stepper(load_quad()), Stepper(load_quad())
    expected.advance_time(np.arange(7), 0.1)
    actual.restore_state(thermal.read_state(FIXTURES / "quad-format1.state"))
    np.testing.assert_allclose(
        actual.run_trace(POWER_W, 1e-3), expected.run_trace(POWER_W, 1e-3), atol=0.005, rtol=0
    )


def test_the_exported_state_space_model_reproduces_a_step():
    stepper = Stepper(load_quad())
    state_matrix, input_matrix, output_matrix, ambient_k, names = vars(
        stepper.export_state_space()
    ).values()
    state = np.linalg.solve(
        state_matrix,
        (expm(state_matrix * 0.01) - np.eye(len(state_matrix))) @ input_matrix @ POWER_W[0],
    )
    expected_k = Stepper(load_quad(), method="full").advance_time(POWER_W[0], 0.01)
    np.testing.assert_allclose(output_matrix @ state + ambient_k, expected_k, atol=0.005, rtol=0)
    assert names == stepper.block_names


@pytest.mark.parametrize("method", ["reduced", "full"])
@pytest.mark.parametrize("interval_s", [1e-5, 0.3])
def test_a_periodic_state_returns_to_itself_around_the_steady_mean(method, interval_s):
    stepper = Stepper(load_quad(), method=method)
    stepper.set_periodic_state(POWER_W, interval_s)
    start_k, rows_k = stepper.temperature_k, stepper.run_trace(POWER_W, interval_s)
    np.testing.assert_allclose(stepper.temperature_k, start_k, atol=2e-3, rtol=0)
    steady_k = thermal.compute_block_responses(load_quad()) @ POWER_W.mean(axis=0)
    np.testing.assert_allclose(rows_k.mean(axis=0) - 303.15, steady_k, atol=0.01, rtol=0)


def test_leakage_follows_an_adaptive_integration_of_the_same_model():
    package = load_quad("block", leakage=Leakage(2e6))
    state_matrix, input_matrix, output_matrix, ambient_k, _ = vars(
        Stepper(package).export_state_space()
    ).values()

    def compute_derivative(_, state):
        leakage_w = (
            2e6
            * package.die.floorplan.area_m2
            * np.exp(0.036 * (output_matrix @ state + ambient_k - 383.15))
        )
        return state_matrix @ state + input_matrix @ (POWER_W[0] + leakage_w)

    state = solve_ivp(
        compute_derivative, (0, 5), np.zeros(len(state_matrix)), "BDF", rtol=1e-7, jac=state_matrix
    ).y[:, -1]
    actual_k = Stepper(package).advance_time(POWER_W[0], 5.0)
    np.testing.assert_allclose(actual_k, output_matrix @ state + ambient_k, atol=0.02, rtol=0)
    linear_k = Stepper(replace(package, leakage=None)).advance_time(POWER_W[0], 5.0)
    assert (actual_k - linear_k).min() > 2


def test_runaway_is_reported_as_such():
    package = load_quad("block", leakage=Leakage(), convection_k_per_w=8.0)
    power = dict(zip(package.die.floorplan.names, POWER_W[0], strict=True))
    with pytest.raises(thermal.ThermalRunawayError, match="Thermal runaway"):
        thermal.solve(package, power)
    with pytest.raises(thermal.ThermalRunawayError, match="Thermal runaway"):
        Stepper(package, tolerance=0.01).advance_time(power, 1e5)


def test_memory_does_not_grow_with_the_trace():
    package, peaks = replace(thermal.read_package(EXAMPLES / "soc.toml"), model="block"), []
    for row_count in 5_000, 50_000:
        tracemalloc.start()
        result = thermal.simulate_transient(package, interval_s=1e-4, duration_s=row_count * 1e-4)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert result.envelope.row_count == row_count
    assert peaks[1] < 1.5 * peaks[0]


def test_the_command_reports_the_peak_and_continues_from_its_state(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, rows in ("all", POWER_W), ("first", POWER_W[:5]), ("rest", POWER_W[5:]):
        write_trace(f"{name}.ptrace", rows)
    command = ["thermal", "transient", *QUAD, "--grid", "6x8", "--json", "--power"]
    summary = cli(*command, "all.ptrace", "--out", "all.csv", "--report", "T.html").json
    all_k = pl.read_csv("all.csv")
    row = all_k[summary["peak_block"]].arg_max()
    assert summary["peak_k"] == pytest.approx(all_k.to_numpy().max(), abs=1e-4)
    assert summary["peak_time_s"] == pytest.approx((row + 1) * 0.01, rel=1e-9)
    assert Path("T.html").read_text().count("<img") == 2
    cli(*command, "first.ptrace", "--save-state", "a.state")
    cli(
        *command,
        "rest.ptrace",
        "--initial",
        "a.state",
        "--save-state",
        "a.state",
        "--out",
        "rest.csv",
    )
    np.testing.assert_array_equal(pl.read_csv("rest.csv"), all_k[5:])
    steady = cli(*command, "all.ptrace", "--initial", "steady", "--interval", 1e-9).json
    solved = cli("thermal", "solve", *QUAD, "--grid", "6x8", "--json", "--power", "all.ptrace").json
    assert steady["peak_k"] == pytest.approx(
        max(solved["layers"][0]["block_k"].values()), abs=0.002
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "either a power trace, or a duration"),
        (["--power", "bad.ptrace", "--interval", "0"], "The interval is 0 s"),
        (["--power", "bad.ptrace"], "sample 2: the power of core0 is -1"),
        (["--power", EXAMPLES / "quad.ptrace", "--initial", "60"], "like 25C"),
        (["--power", EXAMPLES / "quad.ptrace", "--initial", "bad.ptrace"], "a name and a temper"),
    ],
)
def test_bad_input_writes_nothing(cli, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    write_trace("bad.ptrace", [np.ones(7), -np.ones(7)])
    result = cli("thermal", "transient", *QUAD, "--out", "T.csv", *arguments)
    assert (result.exit_code, Path("T.csv").exists()) == (2, False)
    assert message in result.stderr

import math

import numpy as np
import pytest

from manywatt.chip import (
    Chip,
    Die,
    Mesh,
    Variation,
    draw_die,
    read_chip,
    read_die,
    write_die,
)
from manywatt.chip.physics import compute_top_speed, list_legal_levels
from manywatt.errors import InputError
from manywatt.graphs import TaskGraph
from manywatt.mapping import pose
from manywatt.mapping.model.cost_model import gather_core_costs

CLUSTER = "[[clusters]]\nname = 'a'\noperating_points = "
TWO_CORE_CHIP = Chip(mesh=Mesh(columns=2, rows=1, layers=1))


def test_top_speed_follows_the_alpha_power_law():
    core = Chip().core
    assert compute_top_speed(core, 1.4, 0.45) == pytest.approx(1)
    assert compute_top_speed(core, 0.7, 0.5) == pytest.approx((0.2**1.3 / 0.7) / (0.95**1.3 / 1.4))
    assert compute_top_speed(core, 0.6, 0.61) == 0


def test_threshold_limits_speed_and_scales_leakage():
    die = Die(Chip(mesh=Mesh(columns=3, rows=1, layers=1)), [0.405, 0.45, 0.495])
    costs = pose(TaskGraph.from_arrays([1], [], []), die=die, deadline_s=1).costs
    [point] = np.flatnonzero((costs.points.voltage == 0.7) & (costs.points.frequency == 0.35))
    power = gather_core_costs(costs, [0, 1, 2], point)
    assert power.speed[0] == power.speed[1] == 0.35 > power.speed[2]
    assert power.busy_w[1] == pytest.approx(0.1 * 0.25 * 0.35)
    assert power.idle_w[1] == pytest.approx(0.01 * 0.25 * 0.35)
    assert power.leakage_w == pytest.approx(0.0025 * np.array([math.e, 1, 1 / math.e]))


def test_legal_levels_end_at_each_voltages_top_speed():
    voltage, frequency, *_ = list_legal_levels(Chip())
    highest = {volts: frequency[voltage == volts].max() for volts in (0.6, 0.7, 1.2, 1.4)}
    assert highest == {0.6: 0.2, 0.7: 0.35, 1.2: 0.85, 1.4: 1.0}


@pytest.mark.parametrize(("rows", "correlation_range"), [(16, 0.5), (5, 1.5)])
def test_dies_have_the_specified_variance_and_correlation(rows, correlation_range):
    chip = Chip(
        mesh=Mesh(columns=16, rows=rows, layers=2), variation=Variation(range=correlation_range)
    )
    dies = np.array([draw_die(chip, seed).threshold_v for seed in range(3000)])
    deviation = (dies / 0.45 - 1).reshape(-1, *chip.mesh.shape)
    assert deviation.mean() == pytest.approx(0, abs=0.002)
    assert (deviation**2).mean() == pytest.approx(0.06**2 + 0.03**2, rel=0.03)
    assert (deviation[:, 0] * deviation[:, 1]).mean() == pytest.approx(0, abs=1.5e-4)
    for dx, dy in [(1, 0), (0, 2), (3, 4), (8, 0), (15, 0)]:
        relative_distance = min(math.hypot(dx, dy) / (correlation_range * 16), 1)
        product = deviation[..., dy:, dx:] * deviation[..., : rows - dy, : 16 - dx]
        assert product.mean() / 0.06**2 == pytest.approx(
            1 - 1.5 * relative_distance + 0.5 * relative_distance**3, abs=0.04
        )


def test_draw_die_scales_to_100_000_cores():
    die = draw_die(Chip(mesh=Mesh(columns=320, rows=320, layers=1)))
    assert 0.015 < die.threshold_v.std() < 0.045


def test_write_die_round_trips(tmp_path):
    die = draw_die(Chip(mesh=Mesh(columns=3, rows=4, layers=2)), 1)
    write_die(die, tmp_path / "die.csv")
    assert (read_die(tmp_path / "die.csv", die.chip).threshold_v == die.threshold_v).all()


def test_read_die_accepts_spreadsheet_output(tmp_path):
    path = tmp_path / "die.csv"
    path.write_bytes(b"\xef\xbb\xbfWafer 7\r\n\r\nThreshold_V;X;Y;Z\r\n0,5;1;0;0\r\n0,4;0;0;0\r\n")
    assert read_die(path, TWO_CORE_CHIP).threshold_v.tolist() == [0.4, 0.5]


def test_read_die_accepts_threshold_above_nominal_voltage(tmp_path):
    (tmp_path / "die.csv").write_text("x,y,z,threshold_v\n0,0,0,9.9\n1,0,0,0.4\n")
    assert read_die(tmp_path / "die.csv", TWO_CORE_CHIP).threshold_v.tolist() == [9.9, 0.4]


def test_levels_tolerate_rounding_error(tmp_path):
    voltages = np.arange(0.6, 1.41, 0.05).tolist()
    assert 1.4 not in voltages
    (tmp_path / "chip.toml").write_text(f"[levels]\nvoltages = {voltages}\n")
    assert read_chip(tmp_path / "chip.toml") == Chip()


def test_read_die_matches_reference_values(reference_data):
    die = read_die(reference_data / "graphs/reference-die.csv")
    assert die.threshold_v.mean() == pytest.approx(0.436, abs=5e-4)
    assert die.threshold_v[40] == 0.46968  # x = 0, y = 1


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("0,0,0,0.4", "lists 1 cores"),
        ("0,0,0,0.4\n0,0,0,0.4", "listed twice"),
        ("1,0,0,0.4\n2,0,0,0.4", "line 3 .* outside the 2 x 1 x 1 mesh"),
        ("0,0,0,450\n1,0,0,440", "in volts"),
        ("0,0,0,45\n1,0,0,44", "no core runs"),
        ("0,0,0,0.4\n1,0,0,", "empty"),
        ("0,0,0,0.4\n0.5,0,0,0.4", "whole numbers"),
    ],
)
def test_invalid_die_is_refused(tmp_path, rows, cause):
    path = tmp_path / "die.csv"
    path.write_text(f"x,y,z,threshold_v\n{rows}\n")
    with pytest.raises(InputError, match=cause):
        read_die(path, TWO_CORE_CHIP)


def test_die_needs_a_threshold_for_each_core():
    with pytest.raises(InputError, match="each of its 2 cores"):
        Die(TWO_CORE_CHIP, [0.4])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[mesh]\ncolums = 4", "mesh.colums is not a known key. Did you mean columns"),
        ("[mesh]\nrows = 0", "mesh.rows is 0"),
        ("[mesh]\nrows = 1024\ncolumns = 1024", "the limit is 1,048,576"),
        ("[core]\nidle_ratio = nan", "core.idle_ratio"),
        ("[core]\nleakage_w = -1", "core.leakage_w is -1"),
        ("[core]\nthreshold_voltage = 1.5", "must be below"),
        ("[levels]\nvoltages = [0.8, 1.0]", "must hold the nominal value, 1.4"),
        ("[levels]\nfrequencies = [0.5]", "must hold the nominal value, 1"),
        (CLUSTER + "[{busy_w = 1, idle_w = 2}]", r"clusters\[0\].operating_points\[0\]: idle_w"),
        (CLUSTER + "[{frequency_hz = 9}, {frequency_hz = 9}]", r"operating_points\[1\] repeats"),
        (CLUSTER + "[{name = 'a'}, {name = 'A'}]", "2 operating points are named 'a'"),
        ("[mesh]\nrows = 2\n" + CLUSTER + "[{}]", "describes a mesh"),
        ("[mesh\nrows = 4", "not valid TOML"),
    ],
)
def test_invalid_chip_is_refused(tmp_path, text, cause):
    path = tmp_path / "chip.toml"
    path.write_text(text)
    with pytest.raises(InputError, match=cause):
        read_chip(path)

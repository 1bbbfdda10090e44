from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from manywatt.chip import Chip, Mesh
from manywatt.errors import InputError
from manywatt.graphs import samepred
from manywatt.mapping import map_graph, pose, write_design
from manywatt.report.thermal_figures import draw_batch
from manywatt.studies.heat import design_heat
from manywatt.thermal import BARE_DIE, Inverter, read_package, solve

EXAMPLES = Path(__file__).parents[2] / "examples"
SOC = EXAMPLES / "soc.toml"
QUAD = ["--package", EXAMPLES / "quad.config", "--floorplan", EXAMPLES / "quad.flp"]


@pytest.fixture(autouse=True)
def create_images(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    celsius = solve(read_package(SOC), shape=(30, 40)).temperature_k[0] - 273.15
    np.savetxt("full.csv", celsius, "%.2f", ",")
    np.save("half.npy", (celsius + 25) / 2)


def test_solve_then_invert_gives_each_block_its_watts(cli):
    outputs = ["--out", "T.npy", "--steady", "T.steady", "--picture", "T.svg", "--report", "T.html"]
    power = ["--power", EXAMPLES / "quad.ptrace", "--grid", "20x30"]
    solved = cli("thermal", "solve", *QUAD, *power, *outputs, "--json").json
    assert np.load("T.npy").shape == (4, 20, 30)
    assert np.load("T.npy").max() == solved["peak_k"]
    name, kelvin = Path("T.steady").read_text().splitlines()[0].split("\t")
    assert float(kelvin) == pytest.approx(solved["layers"][0]["block_k"][name], abs=1e-4)
    assert "<svg" in Path("T.svg").read_text()
    assert f"{solved['peak_k']:.2f} K" in Path("T.html").read_text()

    outputs = ["--out", "P.npy", "--blocks", "P.csv", "--report", "P.html"]
    run = cli("thermal", "invert", "T.npy", *QUAD, "--unit", "k", "--frames", "first", *outputs)
    assert "Total 36.8 W" in run.stdout
    assert np.load("P.npy").shape == (20, 30)
    assert pl.read_csv("P.csv").row(0) == pytest.approx([13, 7, 2, 10, 3, 1.1, 0.7], abs=0.01)
    assert "36.8 W" in Path("P.html").read_text()
    resolved = cli("thermal", "solve", *QUAD[:2], "--power", "P.npy", "--die-mm", "10x10", "--json")
    assert resolved.json["peak_k"] == pytest.approx(solved["peak_k"], abs=0.01)


def test_calibrate_then_invert_a_batch(cli):
    images = ["full.csv", "half.npy", "--unit", "C"]
    known = ["--watts", "9.1,4.55", "--die-mm", "8x6", "--out", "fit.toml", "--report", "fit.html"]
    assert cli("thermal", "calibrate", *images, *known, "--json").json["fitted_ambient"]
    assert read_package("fit.toml").ambient_k == pytest.approx(298.15, abs=0.01)
    assert "K/W" in Path("fit.html").read_text()
    batch = ["invert", *images, "--package", "fit.toml", "--out", "P.npy", "--json"]
    frames = cli("thermal", *batch, "--report", "P.html").json["frames"]
    assert [frame["total_power_w"] for frame in frames] == pytest.approx([9.1, 4.55], rel=1e-3)
    assert np.load("P.npy").shape == (2, 30, 40)
    options = ["--package", SOC, "--method", "laplacian", "--cutoff", 20]
    published = cli("thermal", *batch, *options).json["frames"]
    assert published[0]["total_power_w"] < 0.75 * 9.1


def test_a_poor_fit_prints_a_warning(cli):
    np.save(
        "patch.npy",
        np.load("half.npy") - 5 * np.pad(np.outer(*[np.hanning(14)] * 2), [(8,), (13,)]),
    )
    for image, is_poor_fit in ("half.npy", False), ("patch.npy", True):
        summary = cli("thermal", "invert", image, "--unit", "C", "--package", SOC).stdout
        assert ("well above the noise" in summary) == is_poor_fit
    batch = ["half.npy", "patch.npy", "--unit", "C", "--package", SOC, "--report", "P.html"]
    for text in cli("thermal", "invert", *batch).stdout, Path("P.html").read_text():
        assert "above the noise in 1 of the frames, first in frame 2" in text


def test_a_batch_figure_includes_the_first_last_and_peak_frames():
    package = read_package(SOC)
    factors = np.where(np.arange(40) == 23, 2, 1)[:, None, None]
    images_k = package.ambient_k + factors * np.load("half.npy")
    inversions = Inverter(package, package.grid(images_k.shape), "laplacian").invert_each(images_k)
    titles = {panel.get_title("left").partition(":")[0] for panel in draw_batch(inversions).axes}
    assert {"Frame 1", "Frame 24", "Frame 40"} <= titles


def test_calibration_takes_the_package_options_of_the_other_commands(cli):
    cli("thermal", "solve", *QUAD, "--power", EXAMPLES / "quad.ptrace", "--out", "T.npy")
    image = ["T.npy", "--frames", "first", "--unit", "K", "--watts", 36.8]
    fitted = cli("thermal", "calibrate", *image, *QUAD, "--set", "r_convec=9", "--json").json
    expected_k_per_w = read_package(EXAMPLES / "quad.config").convection_k_per_w
    assert fitted["convection_k_per_w"] == pytest.approx(expected_k_per_w, rel=1e-4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["solve", *QUAD], "No power is given"),
        (["solve", "--package", SOC, "--grid", "64"], "rows by columns"),
        (["solve", "--package", SOC, "--grid", "5000x5"], "1 to 4096"),
        (["solve", "--package", SOC, "--ambient", "25"], "like 25C"),
        (["solve", "--package", SOC, "--ambient", "25K"], "the other unit"),
        (["solve", "--package", SOC, "--picture", "T.gif"], ".png or .svg"),
        (["solve", *QUAD, "--set", "use_microchannels=1"], "not model microchannels"),
        (["solve", "--power", "half.npy", "--die-mm", "8x6", "--steady", "T"], "need a floorplan"),
        (["invert", "full.csv", "--unit", "C", "--die-mm", "8x6"], "thermal calibrate"),
        (["invert", "full.csv", "--package", SOC, "--unit", "K"], "give --unit C"),
        (["invert", "full.csv", "--package", SOC, "--unit", "C", "--method", "x"], "laplacian"),
        (["invert", "full.csv", *QUAD[:2], "--unit", "C"], "Give --die-mm"),
        (["invert", "full.csv", *QUAD, "--unit", "C", "--die-mm", "8x6"], "span 10 by 10 mm"),
        (
            ["invert", "full.csv", *QUAD[:2], "--unit=C", "--die-mm=80x60", "--method=laplacian"],
            "larger than the spreader",
        ),
    ],
)
def test_bad_input_exits_2_and_preserves_the_output_file(cli, arguments, message):
    Path("out.npy").write_text("kept")
    result = cli("thermal", *arguments, "--out", "out.npy")
    assert result.exit_code == 2
    assert message in result.stderr
    assert Path("out.npy").read_text() == "kept"


@pytest.mark.parametrize("noc", ["ideal", "contention"])
def test_the_hottest_core_of_a_design_has_above_average_power(cli, noc):
    chip = Chip(mesh=Mesh(columns=9, rows=5, layers=3))
    design = map_graph(pose(samepred(30, 2, seed=0), chip=chip, noc=noc), config="nominal").design
    heat = design_heat(design)
    assert heat.core_k.shape == (3, 5, 9)
    assert heat.solution.heat_out_w == pytest.approx(design.average_power_w)
    x, y, _ = heat.hottest_core
    assert heat.site_power_w[:, y, x].sum() > heat.site_power_w.sum(axis=0).mean()
    assert design_heat(design, pitch_m=0.5e-3).peak_k > heat.peak_k
    assert design_heat(design, BARE_DIE).temperature_k.shape == heat.temperature_k.shape
    with pytest.raises(InputError, match="has 3 of cores"):
        design_heat(design, replace(BARE_DIE, layers=BARE_DIE.layers * 2))

    write_design(design, "design.json")
    run = cli("thermal", "design", "design.json", "--out", "T.npy", "--report", "T.html", "--json")
    np.testing.assert_allclose(np.load("T.npy"), heat.temperature_k)
    assert tuple(run.json["hottest_core"].values()) == heat.hottest_core
    assert f"core x {x}, y {y}" in Path("T.html").read_text()
    cooler = cli("thermal", "design", "design.json", "--ambient", "25C", "--json").json
    assert cooler["peak_k"] == pytest.approx(heat.peak_k - 20)


def test_milliwatts_typed_as_watts_give_a_warning_and_a_missing_interval_its_option(cli, tmp_path):
    (tmp_path / "a.flp").write_text("a 0.01 0.01 0 0\n")
    inputs = "--floorplan", tmp_path / "a.flp", "--power", tmp_path / "a.ptrace", "--grid", "4x4"
    for power_w in (2, 2000):
        (tmp_path / "a.ptrace").write_text(f"a\n{power_w}\n")
        assert ("not in mW" in cli("thermal", "solve", *inputs).stdout) == (power_w == 2000)
    assert "Set --interval" in cli("thermal", "transient", *inputs).stderr
    assert "number of seconds" in cli("thermal", "transient", *inputs, "--interval", "2ms").stderr

"""`manywatt hotspot` against files that HotSpot's RK4 build wrote at commit f18831e."""

import shutil
from pathlib import Path

import numpy as np
import pytest

FIXTURES = Path(__file__).parents[1] / "fixtures/thermal"
CASES = {
    "block": "-f a.flp -block_omit_lateral 1 -leakage_used 1",
    "oblong": "-f a.flp -model_type grid -grid_rows 2 -grid_cols 8 -grid_map_mode max",
    "secondary": "-f a.flp -c secondary.config -grid_rows 4 -grid_cols 4 -s_sub 0.025",
    "detailed": "-grid_layer_file stack.lcf -model_type grid -grid_rows 4 -grid_cols 8"
    " -detailed_3D on -model_secondary 1",
    "clipped": "-f a.flp -init_file block.steady -dtm_used 1 -thermal_threshold 320",
}
INPUTS = ["-f", "a.flp", "-p", "a.ptrace"]


@pytest.fixture(autouse=True)
def copy_fixtures(tmp_path, monkeypatch):
    shutil.copytree(FIXTURES, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def run_case(cli, name, *outputs):
    trace = ["-p", "steps.ptrace", "-sampling_intvl", "0.002"]
    result = cli("hotspot", *CASES[name].split(), *trace, *outputs)
    assert result.exit_code == 0, result.stderr
    return result


@pytest.mark.parametrize("name", CASES)
def test_steady_and_transient_files_match_hotspot(cli, name):
    run_case(cli, name, "-o", "new.ttrace", "-steady_file", "new.steady")
    for suffix, labels, values in ("steady", np.s_[:, 0], np.s_[:, 1]), ("ttrace", 0, np.s_[1:]):
        actual, expected = (np.loadtxt(f"{stem}.{suffix}", str) for stem in ("new", name))
        assert actual[labels].tolist() == expected[labels].tolist()
        np.testing.assert_allclose(
            actual[values].astype(float), expected[values].astype(float), atol=0.0201, rtol=0
        )


def test_a_dumped_configuration_equals_that_of_hotspot_and_runs(cli):
    outputs = ["-o", "secondary.ttrace", "-steady_file", "secondary.steady", "-d", "secondary.dump"]
    run_case(cli, "secondary", *outputs, "--overwrite")
    assert Path("secondary.dump").read_text() == (FIXTURES / "secondary.dump").read_text()
    expected = Path("secondary.ttrace").read_text()
    Path("secondary.ttrace").unlink()
    assert cli("hotspot", "-c", "secondary.dump").exit_code == 0
    assert Path("secondary.ttrace").read_text() == expected


@pytest.mark.parametrize(
    ("name", "expected_k"),
    [("leakage", [322.31, 321.37]), ("secondary", [322.22, 321.30]), ("block", [322.57, 321.49])],
)
def test_both_commands_give_the_steady_values_of_hotspot(cli, name, expected_k):
    inputs = ["--floorplan", "a.flp", "--power", "a.ptrace", "--package", f"{name}.config"]
    layers = cli("thermal", "solve", *inputs, "--json").json["layers"]
    (block_k,) = (layer["block_k"] for layer in layers if layer["block_k"])
    assert [block_k["a"], block_k["b"]] == pytest.approx(expected_k, abs=0.0051)
    printed = dict(
        map(str.split, cli("hotspot", *INPUTS, "-c", f"{name}.config").stdout.splitlines())
    )
    assert [float(printed["a"]), float(printed["b"])] == expected_k


def test_a_configuration_that_hotspot_dumped_solves(cli):
    inputs = ["--floorplan", "a.flp", "--power", "a.ptrace", "--package", "dumped.config"]
    summary = cli("thermal", "solve", *inputs, "--json").json
    assert (summary["model"], summary["rows"]) == ("hotspot", 16)


def test_grid_files_are_written_for_every_model_and_command(cli):
    grid = ["-grid_rows", 2, "-grid_cols", 2, "-grid_steady_file", "g.steady", "-htc", 1]
    assert cli("hotspot", *INPUTS, *grid, "-grid_transient_file", "g.ttrace").exit_code == 0
    assert Path("g.steady").read_text().startswith("Layer 0:\n0\t322.57\n1\t321.49\n2\t322.57\n")
    assert Path("g.ttrace").read_text().startswith("t = 0.000000\nLayer 0:\n0\t333.1")
    Path("a.config").write_text("-steady_file s.steady\n-grid_transient_file s.ttrace")
    inputs = ["--floorplan", "a.flp", "--power", "a.ptrace", "--package", "a.config"]
    assert cli("thermal", "transient", *inputs).exit_code == 0
    assert Path("s.steady").read_text().startswith("a\t322.57")
    assert Path("s.ttrace").read_text().count("Layer") == 4


def test_the_model_comparison_is_printed(cli):
    result = run_case(cli, "detailed", "--json")
    peaks = result.json["comparison"]
    assert f"{peaks['resolved_k']:.2f} K" in result.stderr
    assert (
        3 * abs(peaks["corrected_k"] - peaks["resolved_k"])
        < peaks["hotspot_k"] - peaks["resolved_k"]
    )
    assert not run_case(cli, "secondary").stderr


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("hotspot -f a.flp", "No power trace"),
        ("hotspot -p a.ptrace", "No floorplan"),
        ("hotspot -f a.flp -p", "Expected an option and its value"),
        ("hotspot -f a.flp -p a.ptrace -use_microchannels 1", "does not model microchannels"),
        ("hotspot -f a.flp -p a.ptrace -model_type block -model_secondary 1", "no secondary"),
        ("hotspot -f a.flp -p a.ptrace -leakage_used 1 -r_convec 20", "Thermal runaway"),
        ("hotspot -f a.flp -p a.ptrace -o a.flp", "is an input"),
        ("hotspot -f a.flp -p a.ptrace -steady_file vias.flp", "exists"),
        ("hotspot -grid_layer_file stack.lcf -p a.ptrace -d vias.flp", "is an input"),
        ("thermal solve --layers stack.lcf --power a.ptrace --steady vias.flp", "is an input"),
    ],
)
def test_an_error_names_its_cause_and_keeps_the_floorplans(cli, command, message):
    result = cli(*command.split())
    assert result.exit_code == 2
    assert message in result.stderr
    for name in "a.flp", "vias.flp":
        assert Path(name).read_text() == (FIXTURES / name).read_text()

import json
import re
from pathlib import Path

import polars as pl
import pytest

from manywatt.graphs import read_graph, samepred, write_graph
from manywatt.mapping import map_graph, pose, read_design
from manywatt.studies import advise

EXAMPLE = Path(__file__).parents[2] / "examples/app1000.stg"


@pytest.fixture
def app(tmp_path):
    write_graph(samepred(30, 2, seed=1), tmp_path / "app.stg")
    return tmp_path / "app.stg"


def test_the_example_maps_to_a_design_that_checks(cli, tmp_path):
    out = tmp_path / "design.json"
    result = cli("map", EXAMPLE, "--method", "sweep", "--out", out)
    assert result.exit_code == 0
    for phrase in (
        "leakage",
        "Against nominal",
        "Timing yield",
        "Links",
        "1,000 cycles",
        "256 bytes",
    ):
        assert phrase in result.stdout
    design = json.loads(out.read_text())
    assert (design["format"], design["noc"], design["lower_bound_j"]) == (1, "contention", None)
    assert 0 <= design["timing_yield"] <= 1
    assert set(design["cores"][0]) == {"x", "y", "z", "voltage", "frequency", "threshold_v"}
    assert design["tasks"][0]["name"] == "1"
    validation = cli("check", out, "--json")
    assert validation.exit_code == 0
    assert validation.json["energy_j"] == pytest.approx(design["energy_j"], rel=1e-9, abs=0)


def test_the_command_and_python_agree(cli, app):
    result = cli("map", app, "--effort", 0.05, "--seed", 4, "--dies", 10, "--json").json
    mapping_result = map_graph(pose(read_graph(app), seed=4), effort=0.05, dies=10)
    assert (result["energy_j"], result["gap"]) == (
        mapping_result.design.energy_j,
        mapping_result.gap,
    )
    assert "of optimal" in cli("map", app, "--effort", 0.05, "--dies", 0, "--single-die").stdout


def test_a_design_that_misses_is_written_and_exits_3(cli, app, tmp_path):
    out = tmp_path / "late.json"
    result = cli("map", app, "--deadline", 1e-9, "--effort", 0.02, "--single-die", "--out", out)
    assert result.exit_code == 3
    assert "MISSES its deadline" in result.stdout
    assert "no design on this die can meet" in result.stdout
    assert "--yield" not in result.stdout
    assert json.loads(out.read_text())["meets_deadline"] is False
    assert cli("check", out).exit_code == 0


def test_check_exits_1_on_an_invalid_design(cli, app, tmp_path):
    out = tmp_path / "design.json"
    cli("map", app, "--config", "nominal", "--dies", 0, "--out", out)
    out.write_text(json.dumps(json.loads(out.read_text()) | {"energy_j": 1e-9}))
    result = cli("check", out)
    assert result.exit_code == 1
    assert "energy_j is given as 1e-09" in result.stdout


def test_sweep_writes_145_rows_and_only_marks_misses(cli, app, tmp_path):
    assert cli("sweep", app, "--deadline", 1e-9, "--out", tmp_path / "s.csv").exit_code == 0
    table = pl.read_csv(tmp_path / "s.csv")
    assert table.height == 145
    assert table.columns[:5] == [
        "config",
        "energy_j",
        "average_power_w",
        "makespan_s",
        "meets_deadline",
    ]
    assert not table["meets_deadline"].any()


def test_several_graphs_run_side_by_side(cli, app, tmp_path):
    cli("map", app, app, "--config", "nominal", "--dies", 0, "--out", tmp_path / "d.json")
    names = [task["name"] for task in json.loads((tmp_path / "d.json").read_text())["tasks"]]
    assert (len(names), names[0], names[-1]) == (60, "1:1", "2:30")


def test_pareto_writes_a_row_a_deadline(cli, app, tmp_path):
    result = cli("pareto", app, "--points", 3, "--method", "sweep", "--out", tmp_path / "p.csv")
    assert result.exit_code == 0
    assert pl.read_csv(tmp_path / "p.csv")["energy_j"].is_sorted(descending=True)


def test_a_missed_power_cap_is_named_in_every_output(cli, app):
    options = app, "--method", "sweep", "--peak-power", 1e-6
    assert "its peak power of 1 µW" in cli("map", *options, "--dies", 0).stdout
    for point in cli("pareto", *options, "--points", 2, "--json").json["points"]:
        assert "peak power" in point["misses"]
        assert point["peak_power_w"] > 1e-6


def test_a_baseline_that_breaks_the_cap_is_marked(cli, app):
    result = cli("map", app, "--peak-power", 0.01, "--effort", 0.02, "--dies", 0)
    assert "over the power cap)" in result.stdout


def test_sweep_shows_the_best_and_nominal(cli, app):
    best, lines = cli("sweep", app, "--json").json["best"], cli("sweep", app).stdout.splitlines()
    assert lines[0].startswith(f"{best} is best")
    assert (lines[3].split()[0], lines[8].split()[0]) == (best, "nominal")


def test_pareto_refuses_a_deadline_that_map_would(cli, app):
    result = cli("pareto", app, "--longest", 1e308)
    assert (result.exit_code, "to 1e+30 s" in result.stderr) == (2, True)


def test_the_best_configuration_is_best_on_the_objective(cli, app):
    options = "map", app, "--objective", "makespan", "--dies", 0
    result = cli(*options, "--method", "sweep", "--json").json
    assert result["best_config"] == result["method"]
    assert result["best_config_makespan_s"] == pytest.approx(result["makespan_s"], rel=1e-9, abs=0)
    assert re.search(
        r"best of 145 +[\d.]+% less than [\d.]+ µs", cli(*options, "--effort", 0.02).stdout
    )


def test_advice_on_another_objective_is_the_sweep(cli, app):
    options = "map", app, "--objective", "edp", "--dies", 0, "--json", "--method"
    advised, swept = cli(*options, "advise").json, cli(*options, "sweep").json
    assert advised["edp_js"] == swept["edp_js"]
    assert "only the least energy" in advised["fallback_reason"]


def test_advice_that_misses_the_deadline_falls_back_to_the_sweep(cli, app, monkeypatch):
    monkeypatch.setattr(advise, "advise", lambda *_, **__: advise.Advice(("nominal",)))
    result = cli("map", app, "--method", "advise", "--deadline", 1e-9, "--dies", 0, "--json").json
    assert (result["configs_run"], "deadline" in result["fallback_reason"]) == (145, True)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--deadline", "-1"], "must be positive"),
        (["--deadline", "nan"], "must be positive"),
        (["--deadline", "1e40"], "from 1e-30 to 1e+30 s"),
        (["--model", "my.advisor"], "is for --method advise"),
        (["--config", "C2MD"], "five options"),
        (["--config", "nominal", "--method", "sweep"], "not both"),
        (["--chip", "absent.toml"], "absent.toml"),
        (["--square", "0"], "square"),
    ],
)
def test_bad_input_exits_2_and_touches_nothing(cli, app, tmp_path, options, cause):
    out = tmp_path / "design.json"
    out.write_text("earlier")
    result = cli("map", app, *options, "--out", out)
    assert (result.exit_code, result.stdout, out.read_text()) == (2, "", "earlier")
    assert cause in result.stderr


@pytest.fixture
def mesh_options(app, tmp_path):
    (tmp_path / "mesh.toml").write_text("[mesh]\ncolumns = 4\nrows = 4\nlayers = 1\n")
    return app, "--chip", tmp_path / "mesh.toml", "--noc", "ideal"


def test_sweep_marks_a_missed_temperature_limit(cli, mesh_options):
    result = cli("sweep", *mesh_options, "--max-temperature", "45.01C", "--json").json
    assert all(
        "temperature" in run["misses"] and run["peak_temperature_k"] > 318.16
        for run in result["runs"]
    )


def test_sweep_averages_power_over_the_period(cli, mesh_options):
    run = cli("sweep", *mesh_options, "--period", 0.01, "--json").json["runs"][-1]
    assert run["average_power_w"] == pytest.approx(run["energy_j"] / 0.01, rel=1e-9, abs=0)


def test_a_missed_yield_shows_without_a_requested_replay(cli, mesh_options):
    nominal_s = cli("map", *mesh_options, "--config", "nominal", "--json").json["makespan_s"]
    result = cli(
        "map",
        *mesh_options,
        "--config",
        "nominal",
        "--deadline",
        nominal_s,
        "--yield",
        0.999,
        "--dies",
        0,
    )
    assert (result.exit_code, "temperature" in result.stdout) == (3, False)


def test_a_stated_deadline_ends_the_curve(cli, mesh_options):
    options = "--method", "sweep", "--yield", 0.5, "--points", 2, "--ambient", "60C", "--json"
    assert (
        cli("pareto", *mesh_options, "--deadline", 1e-3, *options).json["points"][-1]["deadline_s"]
        == 1e-3
    )


@pytest.mark.parametrize(
    ("name", "options", "max_makespan_s", "period_s"),
    [
        ("deadline.tgff", ["--single-die"], 0.00105, 0.00105),
        # Four stages of 1 ms sustain a period of 2 ms only if iterations overlap.
        ("pipeline.dot", ["--period", 0.002], 0.009, 0.002),
    ],
)
def test_stated_timing_constraints_bind(cli, tmp_path, name, options, max_makespan_s, period_s):
    graph, out = Path(__file__).parents[1] / "graphs/cases" / name, tmp_path / "design.json"
    assert cli("map", graph, *options, "--effort", 0.1, "--out", out).exit_code == 0
    design = read_design(out)
    assert design.makespan_s <= max_makespan_s
    assert design.horizon_s == pytest.approx(period_s, rel=1e-9, abs=0)

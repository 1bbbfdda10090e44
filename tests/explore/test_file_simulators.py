"""Simulators that read templates and write logs, tables and documents."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

from manywatt.errors import InputError
from manywatt.explore import explore
from tests.commands import wait_until

SIMULATOR = r"""#!/bin/sh
n=$(sed -n 's/^size \([0-9]*\).*/\1/p' "$1")
echo "$n" >> "$2/calls"
[ -e "$2/stall" ] && [ "$(wc -l < "$2/calls")" -eq 3 ] && touch "$2/stalled" && sleep 100
case $n in
  7) echo "warning: old syntax" >&2; echo "ERROR: no valid organization"; echo bye; exit 1;;
  8) echo "licence refused" >&2; exit 0;;
esac
printf 'Total cycles: 1\nTotal cycles: %s\n' $((1200 / n))
echo "Energy = 1,234,50$n.5" >&2
printf 'Name, Area (mm2)\nfirst, 0\nlast, %s.5\n' "$n" > out.csv
echo "{\"cores\": [{\"l1.misses\": $n}]}" > stats.json
"""
STUDY = r"""
minimize = ["cycles", "area"]
parameters.n = SIZES
[high]
command = ["./simulate", "in/run.cfg", "{study_directory}"]
budget = 9
templates = { "in/run.cfg" = "run.cfg.in" }
metrics.cycles = { regex = 'Total cycles: (\d+)' }
metrics.area = { file = "out.csv", column = "Area (mm2)" }
metrics.energy = { stream = "stderr", regex = 'Energy = (\S+)' }
metrics.misses = { file = "stats.json", json = "$.cores[0]['l1.misses']" }
"""


@pytest.fixture
def write_study(tmp_path):
    (tmp_path / "simulate").write_text(SIMULATOR)
    (tmp_path / "simulate").chmod(0o755)
    (tmp_path / "run.cfg.in").write_bytes(b"size {n}\r\n# \xb5m {other} {{n}} {{1}}\r\n")

    def write_file(sizes, old="", new=""):
        (tmp_path / "study.toml").write_text(STUDY.replace("SIZES", str(sizes)).replace(old, new))
        return "explore", tmp_path / "study.toml", "--out", tmp_path / "out.csv"

    return write_file


def test_metrics_come_from_streams_and_files_and_the_directory_is_kept(write_study, cli, tmp_path):
    assert cli(*write_study([2, 3, 7, 8]), "--workers", 2).exit_code == 0
    runs = pl.read_csv(tmp_path / "out.csv").sort("n")
    assert runs["cycles", "area", "energy", "misses"].row(1) == (400, 3.5, 1234503.5, 3)
    assert runs["detail"][2] == "exit status 1: warning: old syntax | ERROR: no valid organization"
    assert runs["detail"][3].startswith("no finite value for cycles: nothing in stdout.txt matches")
    assert runs["detail"][3].endswith("output: licence refused")
    directory = tmp_path / runs["run_directory"][1]
    assert (directory / "in/run.cfg").read_bytes() == b"size 3\r\n# \xb5m {other} {n} {{1}}\r\n"
    assert (directory / "stdout.txt").read_text().endswith("400\n")
    assert (directory / "stderr.txt").read_text().startswith("Energy")


def test_a_corrected_rule_reads_the_kept_runs_and_a_changed_template_is_refused(
    write_study, cli, tmp_path
):
    assert cli(*write_study([2, 3], "Total cycles", "Total time")).exit_code == 3
    assert cli(*write_study([2, 3]), "--json").json["statuses"] == {"ok": 2}
    assert len((tmp_path / "calls").read_text().split()) == 2
    (tmp_path / "run.cfg.in").write_text("size {n}0")
    assert "with other templates" in cli(*write_study([2, 3])).stderr


def test_a_kill_loses_and_repeats_no_finished_run(write_study, cli, tmp_path):
    command = write_study([1, 2, 3, 4, 5])
    (tmp_path / "stall").touch()
    with subprocess.Popen([sys.executable, "-m", "manywatt", *command]) as search:
        wait_until((tmp_path / "stalled").exists)
        search.kill()
    assert cli(*command, "--json").json["statuses"] == {"ok": 5}
    calls = (tmp_path / "calls").read_text().split()
    assert sorted(calls) == sorted([*"12345", calls[2]])
    assert pl.read_csv(tmp_path / "out.csv")["run_directory"].str.slice(-1).to_list() == [*"12456"]


def test_values_stay_text(tmp_path):
    values = ["{b}", r"\1 $(touch made)", "007", 'a"b;c']
    (tmp_path / "in").write_text("{a}")
    high = {
        "command": ["sh", "-c", 'echo "cost 1"; printf %s "$1" > argument', "sh", "{a}"],
        "templates": {"filled": str(tmp_path / "in")},
        "metrics": {"cost": {"regex": r"cost (\d)"}},
        "budget": 9,
    }
    study = {"minimize": ["cost"], "parameters": {"a": values, "b": [1]}, "high": high}
    for value, name in explore(study, out=tmp_path / "out.csv").runs["a", "run_directory"].rows():
        assert [(tmp_path / name / f).read_text() for f in ("filled", "argument")] == [value] * 2
    with pytest.raises(InputError, match="the shell would interpret"):
        explore(study | {"high": high | {"command": ["sh", "-c", "echo {a}"]}})


def test_a_file_left_by_an_earlier_run_is_no_result(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    high = {
        "command": ["sh", "-c", "[ -e out ] || echo cost {n} > out"],
        "metrics": {"cost": {"file": "out", "regex": r"cost (\d)"}},
        "budget": 2,
    }
    study = {"minimize": ["cost"], "parameters": {"n": [1, 2]}, "high": high}
    runs = explore(study).runs
    assert runs["status"].to_list() == ["ok", "failed"]
    assert "the run did not write out" in runs["detail"][1]
    with pytest.raises(InputError, match="parallel runs would all write out"):
        explore(study, workers=2)


def test_a_mistyped_placeholder_in_a_template_is_refused(tmp_path):
    (tmp_path / "in").write_text(json.dumps({"size": "{cache_sise}"}))
    high = {"command": ["true"], "templates": {"a": str(tmp_path / "in")}, "budget": 1}
    with pytest.raises(InputError, match=r"template of a has \{cache_sise\}"):
        explore({"minimize": ["cost"], "parameters": {"cache_size": [1]}, "high": high})


@pytest.mark.skipif(not shutil.which("ngspice"), reason="ngspice is not on PATH")
def test_the_ngspice_example(tmp_path):
    examples = shutil.copytree(Path(__file__).parents[2] / "examples/ngspice", tmp_path / "study")
    text = (examples / "driver.toml").read_text().replace("budget = 30", "budget = 6")
    (examples / "driver.toml").write_text(text)
    runs = explore(examples / "driver.toml").runs
    assert set(runs["status"]) == {"ok"}
    # Charging the 1 pF load takes C V^2, and the inverters add capacitance and leakage.
    assert 1 < (runs["energy_j"] / (1e-12 * runs["vdd"] ** 2)).min() < 1.5

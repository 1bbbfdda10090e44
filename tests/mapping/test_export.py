"""Designs in other tools' formats."""

import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from manywatt.chip import Core
from manywatt.errors import InputError
from manywatt.graphs import samepred, write_graph
from manywatt.mapping import build_design, export_design, map_graph, pose
from manywatt.studies.heat import design_heat
from tests.mapping.cases import (
    build_graph,
    build_level_solution,
    build_mesh,
    pose_without_variation,
)
from tests.mapping.cluster_cases import (
    draw_cluster_chip,
    draw_cluster_solution,
    draw_profiled_graph,
)


def build_pair_design():
    problem = pose_without_variation(build_graph([1000, 1000], [(0, 1)], 320), build_mesh(3, 2))
    return build_design(
        problem, build_level_solution(problem, [0, 5], [1.4, 1.4], [1, 1]), "manual"
    )


def build_cluster_design():
    rng = np.random.default_rng(5)
    chip = draw_cluster_chip(rng)
    problem = pose(draw_profiled_graph(rng, chip), chip=chip)
    return build_design(problem, draw_cluster_solution(rng, problem), "random")


def test_a_trace_has_each_task_in_microseconds(tmp_path):
    export_design(build_pair_design(), "perfetto", tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert [
        (event["name"], event["ts"], event["dur"]) for event in events if event["ph"] == "X"
    ] == [
        ("0", 0, 1),
        ("1", 1.089, 1),
    ]
    assert [event["args"]["name"] for event in events if event["name"] == "thread_name"] == [
        "0, 0, 0",
        "2, 1, 0",
    ]
    assert [event["ph"] for event in events if event["name"] == "message"] == ["s", "f"]


def test_a_traffic_table_has_packets_per_cycle(tmp_path):
    export_design(build_pair_design(), "noxim", tmp_path / "traffic.txt")
    assert "-dimx 3 -dimy 2" in (tmp_path / "traffic.txt").read_text()
    assert np.loadtxt(tmp_path / "traffic.txt", comments="%") == pytest.approx(
        [0, 5, 10 / 2089], rel=1e-8
    )
    with pytest.raises(InputError, match="needs a mesh"):
        export_design(build_cluster_design(), "noxim", tmp_path / "traffic.txt")


def test_a_power_trace_follows_the_schedule(tmp_path):
    export_design(build_pair_design(), "hotspot", tmp_path, step_count=4)
    trace = pl.read_csv(tmp_path / "design.ptrace", separator="\t")
    network_w = 80 * 3 * 3.2e-12 / 2089e-9 / 2
    assert trace["c0_0_0"][[0, 3]].to_list() == pytest.approx(
        [0.11 + network_w, 0.02 + network_w], rel=1e-5
    )


@pytest.mark.parametrize("layers", [0, 1, 2])
def test_hotspot_files_hold_the_designs_power_and_heat(cli, tmp_path, layers):
    design = build_cluster_design()
    if layers:
        problem = pose(
            samepred(40, 2, seed=1), chip=build_mesh(8, 8, layers, core=Core(dynamic_w=2))
        )
        design = map_graph(problem, config="nominal", dies=0).design
    export_design(design, "hotspot", tmp_path)
    stack = (
        ("--layers", tmp_path / "design.lcf")
        if layers > 1
        else ("--floorplan", tmp_path / "design.flp")
    )
    files = "--package", tmp_path / "design.config", "--power", tmp_path / "design.ptrace", *stack
    summary = cli("thermal", "solve", *files, "--json").json
    assert summary["power_w"] == pytest.approx(design.average_power_w, rel=1e-5)
    if layers:
        package = replace(design_heat(design).solution.package, model="hotspot")
        assert summary["peak_k"] == pytest.approx(design_heat(design, package).peak_k, abs=0.05)


def test_an_output_named_csv_is_a_table(cli, tmp_path):
    write_graph(samepred(10, 2, seed=1), tmp_path / "app.stg")
    cli(
        "map", tmp_path / "app.stg", "--config", "nominal", "--dies", 0, "--out", tmp_path / "x.csv"
    )
    assert pl.read_csv(tmp_path / "x.csv").columns[:6] == [
        "task",
        "x",
        "y",
        "z",
        "voltage",
        "frequency",
    ]

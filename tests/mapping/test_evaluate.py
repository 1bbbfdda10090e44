"""A user's own mappings and solvers."""

import json

import numpy as np
import polars as pl
import pytest

from manywatt.chip import read_chip
from manywatt.errors import InputError
from manywatt.graphs import ReadOptions, read_graph, samepred
from manywatt.mapping import (
    build_design,
    check,
    create_solution,
    evaluate_mappings,
    export_design,
    map_graph,
    pose,
)
from tests.mapping.cases import build_graph, build_mesh, pose_without_variation
from tests.mapping.cluster_cases import (
    draw_cluster_chip,
    draw_cluster_solution,
    draw_profiled_graph,
)

GRAPH = "digraph { a [work_cycles=1e6]; b [work_cycles=2e6]; c [work_cycles=1e6]; a -> b; a -> c }"
CHIP = """
[[clusters]]
name = "little"
core_count = 2
operating_points = [
  { name = "low", frequency_hz = 5e8, busy_w = 0.1 }, { frequency_hz = 1e9, busy_w = 0.3 },
]
"""
HEADER = "task,cluster,core,operating_point\n"


@pytest.fixture
def evaluate_text(cli, tmp_path):
    (tmp_path / "app.dot").write_text(GRAPH)
    (tmp_path / "chip.toml").write_text(CHIP)

    def run_command(text, *options):
        (tmp_path / "m.csv").write_text(text)
        files = (
            tmp_path / "app.dot",
            "--chip",
            tmp_path / "chip.toml",
            "--mapping",
            tmp_path / "m.csv",
        )
        return cli("evaluate", *files, *options)

    return run_command


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "a,little,0,low\nb,little,0,1\nc,little,1,1\n",
        HEADER + "c,little,1,1\na,little,0,0\nb,little,0,1\n",
        HEADER + "a,little,0.0,0.0\nb,little,0.0,1.0\nc,little,1.0,1.0\n",
        "My mapping\n\nTask;Cluster;Core;Operating Point\n"
        "A;Little;0;LOW\nB;little;0;1\n\nC;little;1;1\n",
    ],
)
def test_a_mapping_scores_its_analytically_derived_values(evaluate_text, text):
    [row] = evaluate_text(text, "--json").json["mappings"]
    assert (row["makespan_s"], row["energy_j"]) == pytest.approx(
        (4e-3, 2e-4 + 9e-4), rel=1e-12, abs=0
    )


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("a,little,0,0\nb,little,0,0\nd,little,0,0", "line 4: task is 'd', but the graph has no"),
        (
            "a,little,0,0\nb,big,0,0\nc,little,0,0",
            "line 3: cluster is 'big', but the chip has little",
        ),
        ("a,little,2,0\nb,little,0,0\nc,little,0,0", "line 2: core is 2, which is outside"),
        ("a,little,0,0\nb,little,0,2\nc,little,0,0", "line 3: operating_point is '2'"),
        ("a,little,0,0\nb,little,0,\nc,little,0,0", "line 3: operating_point is empty"),
        ("a,little,0,0\nb,little,0,0\nb,little,1,0", "line 4: task b is listed twice"),
        ("a,little,0,0\nb,little,0,0", "has no row for task c"),
        ("b,little,0,0\na,little,0,0\nc,little,1,0", "line 2: task b waits for task a"),
    ],
)
def test_an_impossible_mapping_gets_its_line_and_cause(evaluate_text, rows, cause):
    result = evaluate_text(HEADER + rows)
    assert result.exit_code == 2
    assert cause in result.stderr


def test_static_dvfs_refuses_two_points_in_a_cluster(evaluate_text):
    result = evaluate_text(HEADER + "a,little,0,0\nb,little,0,1\nc,little,1,0", "--dvfs", "static")
    assert "line 3: task b has another operating point than task a" in result.stderr


def test_one_mapping_is_saved_as_a_design_that_checks(cli, evaluate_text, tmp_path):
    out = tmp_path / "design.json"
    assert (
        evaluate_text(HEADER + "a,little,0,0\nb,little,0,1\nc,little,1,1", "--out", out).exit_code
        == 0
    )
    document = json.loads(out.read_text())
    assert document["cores"] == [{"cluster": "little", "index": index} for index in (0, 1)]
    assert [task["operating_point"] for task in document["tasks"]] == [0, 1, 1]
    assert cli("check", out).exit_code == 0


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"x": [0, 1, 3]}, "row 3: x is 3"),
        ({"voltage": [1.4, 1.4, 0.6]}, "row 3: 0.6 V at the frequency 0.5"),
        ({"voltage": [1.4, 1.3, 1.2]}, "row 3: task 2 exceeds the chip's limit of 2 voltages"),
        ({"x": [0, 0, 1], "voltage": [1.4, 1.3, 1.3]}, "row 2: task 1 has another level"),
    ],
)
def test_a_mesh_refuses_illegal_levels(changes, cause):
    columns = {"task": [0, 1, 2], "x": [0, 1, 2], "y": 0, "voltage": 1.4, "frequency": 0.5}
    with pytest.raises(InputError, match=cause):
        evaluate_mappings(
            pose_without_variation(build_graph([1, 1, 1]), build_mesh(3)),
            pl.DataFrame(columns | changes),
        )


@pytest.mark.parametrize("seed", range(12))
def test_an_exported_placement_scores_like_its_design(seed, tmp_path):
    rng = np.random.default_rng(seed)
    if seed < 2:
        problem = pose(
            samepred(40, 2, seed=seed), chip=build_mesh(4, 3, 2), noc=("ideal", "contention")[seed]
        )
        design = map_graph(problem, config="C2MD-SVFR-SDL-NOVFL-STP", dies=0).design
    else:
        chip = draw_cluster_chip(rng)
        problem = pose(draw_profiled_graph(rng, chip), chip=chip, noc="ideal")
        design = build_design(problem, draw_cluster_solution(rng, problem), "random")
    export_design(design, "csv", tmp_path / "placement.csv")
    scores = (
        evaluate_mappings(problem, tmp_path / "placement.csv")
        .select("makespan_s", "energy_j")
        .row(0)
    )
    assert scores == pytest.approx((design.makespan_s, design.energy_j), rel=1e-9, abs=0)


@pytest.fixture
def profiled_problem(tmp_path):
    """The task draws 1.2 W where the core's table has 0.3 W. The chip has no `dsp`."""
    (tmp_path / "graph.dot").write_text("digraph { a }")
    (tmp_path / "chip.toml").write_text(CHIP)
    (tmp_path / "profile.csv").write_text(
        "task,core_type,time_s,frequency_hz,power_w\na,little,1,1e9,1.2\na,dsp,1,1e9,1\n"
    )
    graph = read_graph(
        tmp_path / "graph.dot", options=ReadOptions(profile=tmp_path / "profile.csv")
    )
    return pose(graph, chip=read_chip(tmp_path / "chip.toml"))


def test_measured_power_extends_to_other_operating_points(profiled_problem):
    design = build_design(profiled_problem, create_solution([0], 0), "test")
    assert (design.makespan_s, design.energy_j) == pytest.approx((2, 2 * 0.4))
    assert check(design).faults == ()


def test_unused_core_types_of_a_profile_are_named(profiled_problem):
    assert any("rows for dsp are unused" in note for note in profiled_problem.graph.notes)


def test_the_sum_of_a_measured_profile_has_the_known_error(reference_data):
    directory = reference_data / "platforms/rk3399"
    graph = read_graph(
        directory / "alex.dot", options=ReadOptions(profile=directory / "alex-profile.csv")
    )
    problem = pose(graph, chip=read_chip(directory / "rk3399.toml"))
    scores, measured = (
        evaluate_mappings(problem, directory / "alex-mappings.csv"),
        pl.read_csv(directory / "alex-measured.csv"),
    )
    errors = [abs(scores[key] / measured[key] - 1).mean() for key in ("makespan_s", "energy_j")]
    assert errors == pytest.approx([0.097, 0.101], abs=5e-4)


def test_a_users_solver_plugs_in_and_is_validated():
    problem = pose_without_variation(build_graph([1000, 1000], [(0, 1)]), build_mesh(2))

    def use_first_core(problem, options):
        return create_solution([0, 0], len(problem.costs.points.speed) - 1)

    design = map_graph(problem, method=use_first_core, dies=0).design
    assert (design.method, design.makespan_s) == ("use_first_core", 2e-6)
    for solution, cause in (
        (create_solution([0, 2], 0), "task 1 is on a core that the chip lacks"),
        (create_solution([0, 0], -1), "task 0 has an operating point that its core lacks"),
        (create_solution([0, 0], 0, [1, 0]), "task 1 precedes its input 0"),
        (None, "must return a Solution"),
    ):
        with pytest.raises(InputError, match=cause):
            map_graph(problem, method=lambda *_, solution=solution: solution)

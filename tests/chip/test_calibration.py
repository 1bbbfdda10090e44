import copy

import numpy as np
import polars as pl
import pytest

from manywatt.chip import Chip, read_chip
from manywatt.errors import InputError
from manywatt.graphs import ReadOptions, TaskGraph, read_graph
from manywatt.mapping import (
    build_design,
    calibrate_chip,
    check,
    create_solution,
    evaluate_mappings,
    evaluate_solution,
    pose,
)
from manywatt.report.calibration_text import describe_calibration
from tests.mapping.cluster_cases import (
    draw_cluster_chip,
    draw_cluster_solution,
    draw_profiled_graph,
)

OUTPUTS = ["makespan_s", "energy_j"]
GRAPH = TaskGraph.from_arrays(
    [3e6, 1e6, 2e6, 4e6, 1e6, 2e6], [0, 0, 1, 2, 3, 4], [1, 2, 3, 4, 5, 5]
)
GRAPH = copy.replace(GRAPH, edge_bytes=np.array([1e3, 9e4, 2e4, 5e3, 2e5, 1e2]))


def update_clusters(chip, *updates, **keys):
    values = chip.model_dump()
    clusters = [old | new for old, new in zip(values["clusters"], updates, strict=True)]
    return Chip(**values | keys | {"clusters": clusters})


def create_problem(chip, graph=GRAPH):
    return pose(graph, chip=chip, deadline_s=np.inf)


def compute_errors(chip, solutions, expected):
    predicted = evaluate_mappings(create_problem(chip), solutions)
    return abs(predicted[OUTPUTS].to_numpy() / expected[OUTPUTS].to_numpy() - 1).mean(axis=0)


@pytest.fixture(scope="module")
def board():
    """A preset, random mappings, and their simulated runs on a board that differs from it."""
    chip, rng = read_chip("rk3399"), np.random.default_rng(0)
    true_chip = update_clusters(
        chip,
        {"time_scale": 1.4, "power_scale": 0.9, "switch_s": 3e-4},
        {"time_scale": 1.0, "power_scale": 1.3, "switch_s": 3e-4, "switch_j": 2e-5},
        base_power_w=0.1,
        interconnect={"latency_s": 5e-4, "bytes_per_s": 1e8, "message_j": 1e-4},
    )
    problem = create_problem(chip)
    solutions = {str(index): draw_cluster_solution(rng, problem) for index in range(80)}
    runs = evaluate_mappings(create_problem(true_chip), solutions)["mapping", *OUTPUTS]
    return problem, solutions, runs


@pytest.mark.parametrize("seed", range(10))
def test_scales_agree_with_the_checker(seed):
    rng = np.random.default_rng(seed)
    chip = draw_cluster_chip(rng)
    graph = draw_profiled_graph(rng, chip)
    scales = [{"time_scale": 2 + i, "power_scale": 3 + i} for i in range(len(chip.clusters))]
    problem = create_problem(update_clusters(chip, *scales), graph)
    assert check(build_design(problem, draw_cluster_solution(rng, problem), "test")).faults == ()


def test_the_summary_questions_measurements_in_another_unit(board):
    problem, solutions, runs = board
    for factor in (1, 1000):
        measurements = runs.head(5).with_columns(pl.col(OUTPUTS) * factor)
        summary = " ".join(describe_calibration(calibrate_chip(problem, solutions, measurements)))
        assert ("Check the units" in summary) == (factor > 1)


def test_equal_clusters_keep_their_own_scales(tmp_path):
    (tmp_path / "graph.dot").write_text("digraph { a [size=1] }")
    (tmp_path / "profile.csv").write_text("task,core_type,time_s,power_w\na,x,0.5,4\n")
    graph = read_graph(
        tmp_path / "graph.dot", options=ReadOptions(profile=tmp_path / "profile.csv")
    )
    cluster = {"core_type": "x", "operating_points": [{}]}
    scales = {"time_scale": 2, "power_scale": 3}
    chip = Chip(clusters=[cluster | {"name": "a"}, cluster | scales | {"name": "b"}])
    problem = create_problem(chip, graph)
    results = [evaluate_solution(problem, create_solution([core], [core])) for core in (0, 1)]
    assert [(evaluation.makespan_s, evaluation.energy_j) for evaluation in results] == [
        (0.5, 2),
        (1, 12),
    ]
    assert "time_scale" not in chip.clusters[0].model_dump()


def test_fit_predicts_unmeasured_mappings(board):
    problem, solutions, runs = board
    calibration = calibrate_chip(problem, solutions, runs[:30])
    assert compute_errors(problem.chip, solutions, runs).min() > 0.25
    assert compute_errors(calibration.chip, solutions, runs).max() < 0.005
    assert calibration.chip.interconnect.bytes_per_s == pytest.approx(1e8, rel=0.1)
    assert calibration.compute_error("energy_j") < 0.01


def test_four_runs_halve_the_error(board):
    problem, solutions, runs = board
    chip = calibrate_chip(problem, solutions, runs[:4]).chip
    before = compute_errors(problem.chip, solutions, runs)
    assert (compute_errors(chip, solutions, runs) < before / 2).all()


def test_outlier_affects_neither_the_fit_nor_its_own_prediction(board):
    problem, solutions, runs = board
    factor = pl.when(pl.col("mapping") == "3").then(3).otherwise(1)
    calibration = calibrate_chip(
        problem, solutions, runs[:30].with_columns(pl.col(OUTPUTS) * factor)
    )
    assert compute_errors(calibration.chip, solutions, runs).max() < 0.01
    [predicted_s] = calibration.runs.filter(mapping="3")["predicted_makespan_s"]
    assert predicted_s == pytest.approx(runs["makespan_s"][3], rel=0.02)


def test_cross_validation_does_not_report_the_training_error(board):
    problem, solutions, runs = board
    noise = np.random.default_rng(1).lognormal(0, 0.05, 6)
    noisy = runs[:6].with_columns(pl.col(OUTPUTS) * noise)
    calibration = calibrate_chip(problem, solutions, noisy)
    measured = {name: solutions[name] for name in noisy["mapping"]}
    training_error = compute_errors(calibration.chip, measured, noisy)[0]
    assert calibration.compute_error("makespan_s") > 1.2 * training_error


def test_times_alone_leave_the_power_keys_unchanged(board):
    problem, solutions, runs = board
    calibration = calibrate_chip(problem, solutions, runs[:20].drop("energy_j"))
    assert calibration.compute_error("energy_j") is None
    assert {value.key for value in calibration.fitted} == {
        *("time_scale", "switch_s", "latency_s", "bytes_per_s")
    }
    assert calibration.chip.clusters[1].power_scale == 1


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("mapping,makespan_s\n0,1\nother,1", "line 3: mapping is 'other', but the mappings have"),
        ("mapping,makespan_s,energy_j\n0,1,1\n1,1,0", "line 3: energy_j is 0.0"),
        ("mapping,makespan_s\n0,1\n0,1\n1,1", "at least 3 measured mappings"),
        ("mapping,makespan_s,joules\n0,1,1", "has no column energy_j. If 'joules'"),
        ("mapping,time\n0,1", "needs the column mapping, and makespan_s or energy_j"),
    ],
)
def test_invalid_measurements_are_refused(tmp_path, board, text, cause):
    (tmp_path / "runs.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        calibrate_chip(*board[:2], tmp_path / "runs.csv")


def test_mesh_is_refused(board):
    with pytest.raises(InputError, match="needs a chip of clusters"):
        calibrate_chip(create_problem(read_chip("kilocore")), *board[1:])


@pytest.mark.parametrize("network", ["alex", "mobile", "res50"])
def test_30_measured_rk3399_runs_predict_the_rest(tmp_path, cli, reference_data, network):
    stem, fitted = reference_data / "platforms/rk3399" / network, tmp_path / "fitted.toml"
    measured = pl.read_csv(f"{stem}-measured.csv")
    measured[:30].write_csv(tmp_path / "runs.csv")
    common = f"{stem}.dot", "--profile", f"{stem}-profile.csv", "--mapping", f"{stem}-mappings.csv"
    inputs = "--chip", stem.with_name("rk3399.toml"), "--measured", tmp_path / "runs.csv"
    assert cli("chip", "calibrate", *common, *inputs, "--out", fitted, "--json").json["runs"] == 30
    predicted = pl.DataFrame(cli("evaluate", *common, "--chip", fitted, "--json").json["mappings"])
    error = abs(predicted[OUTPUTS].to_numpy() / measured[OUTPUTS].to_numpy() - 1)
    assert error[30:].mean(axis=0).max() < 0.03

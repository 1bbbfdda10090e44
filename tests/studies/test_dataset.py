import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from manywatt.advisor import read_sweep_directory
from manywatt.graphs import samepred, write_graph
from manywatt.mapping import CONFIG_NAMES, check, sweep
from manywatt.studies.dataset import DatasetSettings, generate_application
from manywatt.studies.dataset_applications import combine_sources, generate_sources
from tests.commands import wait_until

SIZE_OPTIONS = ["--min-tasks", "6", "--max-tasks", "20", "--tail-share", "0"]
BUILD_COMMAND = ["dataset", "build", "--applications", "48", *SIZE_OPTIONS]


def read_files(directory):
    return {file.name: file.read_bytes() for file in directory.iterdir()}


def count_finished_batches(directory):
    journal = directory / "journal.jsonl"
    return journal.read_bytes().count(b"\n") - 1 if journal.exists() else 0


@pytest.fixture(scope="module")
def built_directory(cli, tmp_path_factory):
    directory = tmp_path_factory.mktemp("built")
    assert (
        cli(*BUILD_COMMAND, "--out", directory, "--workers", 1, "--json").json["runs"] == 48 * 145
    )
    return directory


@pytest.fixture
def start_process():
    processes = []

    def start_module(*arguments):
        command = [sys.executable, "-m", *map(str, arguments)]
        processes.append(subprocess.Popen(command, stderr=subprocess.DEVNULL))
        return processes[-1]

    yield start_module
    for process in processes:
        process.kill()
        process.wait()


def test_a_row_is_the_sweep_of_its_application(built_directory):
    sweeps = read_sweep_directory(built_directory)
    dataset_settings = DatasetSettings(min_tasks=6, max_tasks=20, tail_share=0)
    runs = sweep(generate_application(dataset_settings, 7).problem)
    assert check(runs.design()).valid
    assert sweeps.configs == CONFIG_NAMES
    assert (sweeps.costs[7] == runs.costs).all()
    assert (sweeps.work[7] == runs.steps).all()
    assert (len(sweeps.select_training_rows()), len(sweeps.select_test_rows())) == (32, 16)
    assert pl.read_parquet(built_directory / "instances.parquet")["seed"].n_unique() == 48


@given(st.integers(4, 600), st.integers(0, 10**6))
def test_generated_applications_have_about_the_size_requested(tasks, seed):
    rng = np.random.default_rng(seed)
    assert (
        tasks / 2 <= combine_sources(generate_sources(tasks, rng), rng).task_count <= 2 * tasks + 8
    )


def test_most_generated_applications_combine_stg_like_graphs():
    families = {"sameprob", "samepred", "layrprob", "layrpred"}
    applications = [generate_sources(80, np.random.default_rng(seed)) for seed in range(60)]
    combined = [
        len(parts) > 1 and {part.name for part in parts} <= families for parts in applications
    ]
    assert 0.55 < np.mean(combined) < 0.8


def test_no_source_is_on_both_sides_even_under_two_names(cli, tmp_path):
    files = [tmp_path / f"{number}.stg" for number in range(8)]
    for number, file in enumerate(files):
        write_graph(samepred(8, seed=number % 4), file)
    cli(
        "dataset",
        "build",
        *files,
        "--applications",
        12,
        *SIZE_OPTIONS,
        "--workers",
        1,
        "--out",
        tmp_path,
    )
    rows = pl.read_parquet(tmp_path / "instances.parquet")
    source_usage = rows.select("split", pl.col("fingerprints").str.split(" ")).explode(
        "fingerprints"
    )
    assert source_usage.unique()["fingerprints"].is_unique().all()
    assert set(rows["split"]) == {"train", "test"}
    assert rows["tasks"].max() > 8


def test_nothing_else_is_overwritten(cli, built_directory, tmp_path):
    original_files = read_files(built_directory)
    assert cli(*BUILD_COMMAND, "--out", built_directory).exit_code == 0
    assert "seed = 0, not 1" in cli(*BUILD_COMMAND, "--out", built_directory, "--seed", 1).stderr
    assert read_files(built_directory) == original_files
    (tmp_path / "costs.parquet").write_text("mine")
    assert "would be overwritten" in cli(*BUILD_COMMAND, "--out", tmp_path).stderr
    assert read_files(tmp_path) == {"costs.parquet": b"mine"}


def test_a_data_set_of_the_first_release_is_read_but_not_taken_for_a_new_one(cli, tmp_path):
    directory = shutil.copytree(
        Path(__file__).parents[1] / "fixtures" / "dataset-1", tmp_path / "old"
    )
    original_files = read_files(directory)
    assert read_sweep_directory(directory).costs.shape == (3, 145)
    result = cli("dataset", "build", "--applications", 3, *SIZE_OPTIONS, "--out", directory)
    assert "another release's simulator" in result.stderr
    assert read_files(directory) == original_files


def test_a_killed_build_ends_with_the_same_files(cli, built_directory, tmp_path, start_process):
    build = start_process("manywatt", *BUILD_COMMAND, "--out", tmp_path, "--workers", 1)
    wait_until(lambda: count_finished_batches(tmp_path) >= 2, timeout_s=300)
    build.kill()
    build.wait()
    assert count_finished_batches(tmp_path) in range(2, 6)
    assert "was started with seed" in cli(*BUILD_COMMAND, "--out", tmp_path, "--seed", 1).stderr
    with (tmp_path / "journal.jsonl").open("ab") as journal:
        journal.write(b'{"key":"40","val')
    assert cli(*BUILD_COMMAND, "--out", tmp_path, "--workers", 1).exit_code == 0
    assert read_files(tmp_path) == read_files(built_directory)


@pytest.mark.skipif(os.name != "posix", reason="uses POSIX signals")
def test_losing_one_of_two_dask_workers_ends_with_the_same_files(
    built_directory, tmp_path, start_process
):
    distributed = pytest.importorskip("distributed")
    no_dashboard = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    output_directory = tmp_path / "data"
    with distributed.LocalCluster(
        n_workers=0,
        host="127.0.0.1",
        protocol="tcp://",
        dashboard_address=None,
        scheduler_kwargs=no_dashboard,
    ) as cluster:
        address, states = cluster.scheduler_address, cluster.scheduler.workers
        options = ["--host=127.0.0.1", "--nthreads=1", "--no-nanny", "--no-dashboard"]
        options += ["--dashboard-address=127.0.0.1:0", f"--local-directory={tmp_path}"]
        lost_worker, _ = (
            start_process("distributed.cli.dask_worker", address, *options) for _ in range(2)
        )
        wait_until(lambda: len(states) == 2, timeout_s=300)
        build = start_process(
            "manywatt", *BUILD_COMMAND, "--out", output_directory, "--scheduler", address
        )
        wait_until(lambda: all(state.processing for state in list(states.values())), timeout_s=300)
        lost_worker.kill()
        assert build.wait() == 0
        assert len(states) == 1
    assert read_files(output_directory) == read_files(built_directory)

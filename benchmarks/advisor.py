"""Coercion, training, prediction and building a data set."""

import shutil

import numpy as np
import polars as pl

from benchmarks.harness import Case
from manywatt.advisor import Advisor, Phases, Terms, read_sweeps, train
from manywatt.advisor.clustering import cluster_in_passes
from manywatt.advisor.published import coerce_in_passes
from manywatt.graphs import layrpred
from manywatt.mapping import CONFIG_NAMES, pose
from manywatt.mapping.solvers.five_phase.simulator import Simulator
from manywatt.studies.advise import load_shipped_advisor
from manywatt.studies.dataset import DatasetSettings, build_dataset
from manywatt.studies.dataset_features import compute_problem_features

TABLES = ["--features", "features.parquet", "--costs", "costs.parquet"]


def generate_cases(directory):
    small, large = (
        read_sweeps(*generate_tables(row_count), loss="relative") for row_count in (2400, 24_000)
    )
    for sweeps in (small, large):
        yield Case(
            "Cluster and coerce",
            _format_size(sweeps),
            call=lambda sweeps=sweeps: _cluster_and_coerce(sweeps),
        )
    yield Case("Train `costs`", _format_size(small), call=lambda: train(small))
    for name, table in zip(TABLES[1::2], generate_tables(len(large)), strict=True):
        table.write_parquet(directory / name)
    command = ["advisor", "train", *TABLES, "--out", "model"]
    yield Case("Train `costs`", _format_size(large), command=command)

    advisor, row = Advisor.load(directory / "model"), large.features[0]
    yield Case("Rank all 145, `costs`", "1 instance", call=lambda: advisor.rank(row))
    command = ["advisor", "predict", "model", *TABLES[:2], "--out", "picks.csv"]
    yield Case("Predict, `costs`", f"{len(large):,} instances", command=command)
    shipped = load_shipped_advisor()
    problem_features = pl.DataFrame(
        [compute_problem_features(Simulator(pose(layrpred(1000, seed=1))))]
    )
    yield Case(
        "Top 3, shipped model", "1 instance", call=lambda: shipped.rank(problem_features, top=3)
    )
    yield Case(
        "Build a data set", "48 applications", call=lambda: _build_small_dataset(directory / "data")
    )


def _format_size(sweeps):
    return f"{len(sweeps):,} x {len(sweeps.configs)}"


def _cluster_and_coerce(sweeps):
    inputs = sweeps.features[:, :10].to_numpy()
    clusterings = cluster_in_passes(inputs, side=round((len(inputs) / 100) ** 0.5))
    coerce_in_passes(
        sweeps, [clustering.clusters for clustering in clusterings], Terms(1, 0, 50, 10)
    )


def _build_small_dataset(directory):
    shutil.rmtree(directory, ignore_errors=True)
    build_dataset(directory, DatasetSettings(applications=48, tail_share=0))


def generate_tables(row_count):
    """Simulate costs of the data set's shape. Each option's effect is nonlinear in the features."""
    rng = np.random.default_rng(0)
    features = rng.uniform(-1, 1, (row_count, 45))
    codes = Phases.from_names(CONFIG_NAMES).codes
    effects = np.tanh(features[:, :12] @ rng.normal(0, 0.5, (12, codes.shape[1])))
    costs = np.exp(0.03 * effects @ codes.T + rng.normal(0, 0.02, (row_count, len(codes))))
    names = pl.DataFrame({"instance": [f"app{row}" for row in range(row_count)]})
    costs = pl.DataFrame(costs, CONFIG_NAMES, orient="row")
    return names.hstack(pl.DataFrame(features)), names.hstack(costs)

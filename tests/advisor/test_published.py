from pathlib import Path

import numpy as np
import polars as pl
import pytest

from manywatt.advisor import Phases, PublishedOptions, evaluate, read_sweeps, train
from manywatt.advisor.clustering import cluster_in_passes, generate_synthetic_samples
from manywatt.advisor.feature_ranking import compute_correlations, rank_features, select_features
from manywatt.advisor.options import PAPER_FEATURES
from manywatt.mapping import CONFIG_NAMES
from tests.advisor.tables import generate_tables


def test_the_145_configurations_have_15_outputs():
    phases = Phases.from_names(CONFIG_NAMES)
    assert [len(options) for options in phases.options] == [4, 3, 3, 2, 2]
    assert phases.codes.shape == (145, 15)
    assert len(np.unique(phases.codes, axis=0)) == 145
    assert phases.codes[-1].tolist() == [False] * 14 + [True]


@pytest.mark.parametrize("names", [["a", "b"], ["a-b", "a-b-c", "d"]])
def test_names_that_do_not_split_alike_are_one_phase(names):
    assert Phases.from_names(names).options == (tuple(names),)


@pytest.mark.parametrize("classes", [2, 4])
def test_features_rank_by_how_well_they_separate_each_phases_labels(classes):
    rng = np.random.default_rng(0)
    labels = rng.integers(classes, size=(2000, 2))
    noise = rng.normal(size=(2000, 4))
    features = noise + np.column_stack([labels * 3, labels[:, 0] * 0.8, np.zeros(2000)])
    ranks = rank_features(features, labels)
    assert (ranks[0, 0], ranks[2, 0], ranks[1, 1]) == (1, 2, 1)


def test_a_feature_that_correlates_with_a_better_one_is_skipped():
    first_feature, second_feature = np.random.default_rng(0).normal(size=(2, 100))
    features = np.column_stack(
        [first_feature, 0.01 * second_feature - first_feature, second_feature]
    )
    assert compute_correlations(features) == pytest.approx(np.corrcoef(features.T))
    ranks = np.array([[1], [2], [3]])
    assert select_features(ranks, compute_correlations(features), 2).tolist() == [0, 2]


def test_the_map_never_joins_distant_groups():
    rng = np.random.default_rng(0)
    group = rng.integers(4, size=400)
    samples = np.column_stack(divmod(group, 2)) + rng.normal(0, 0.03, (400, 2))
    synthetic = generate_synthetic_samples(samples, 50, rng)
    assert ((samples.min(axis=0) <= synthetic) & (synthetic <= samples.max(axis=0))).all()
    clusters = cluster_in_passes(samples, side=3)[-1].clusters
    assert len(clusters) == len(samples)
    assert all(len(set(group[clusters == unit])) == 1 for unit in set(clusters))


def test_the_papers_ten_features_are_read_where_the_data_has_them():
    features, costs = generate_tables(40)
    noise = np.random.default_rng(0).normal(size=(40, 10))
    sweeps = read_sweeps(features.hstack(pl.DataFrame(noise, PAPER_FEATURES, orient="row")), costs)

    def list_selected_features(**options):
        details = train(sweeps, model="uncoerced", published=PublishedOptions(**options)).details
        return [details["features"][index] for index in details["selected_features"]]

    assert list_selected_features() == list(PAPER_FEATURES)
    assert "heat" in list_selected_features(inputs=10)


def test_the_papers_features_are_the_first_ten_of_a_graph(cli):
    graph = Path(__file__).parents[2] / "examples" / "app1000.stg"
    assert tuple(cli("graph", "info", graph, "--json").json["features"])[:10] == PAPER_FEATURES


def test_coercion_cleans_noisy_labels():
    sweeps = read_sweeps(*generate_tables(400, noise=0.4))
    plain, coerced = train(sweeps, model="uncoerced"), train(sweeps, model="coerced")
    coercion = coerced.details["coercion"]
    assert coercion["true_outliers"] < coercion["outliers"]
    assert coerced.details["layers"] == [3, 50, 30, 15, 6]
    assert coerced.details["fit"]["accuracy"] > plain.details["fit"]["accuracy"]
    assert evaluate(coerced, read_sweeps(*generate_tables(300, seed=1))).scores[0].gap_closed > 0.6

import numpy as np
import polars as pl
import pytest
from scipy.spatial.distance import mahalanobis

from manywatt.powermap import train_model
from manywatt.powermap.novelty import fit_novelty_detector
from manywatt.powermap.simulation import FAMILIES, simulate_dataset


@pytest.fixture(scope="module", name="workloads")
def simulate_workloads(tmp_path_factory):
    directory = tmp_path_factory.mktemp("families")
    simulate_dataset(directory, count=2400, side=16, seed=3)
    return pl.read_csv(directory / "train-features.csv")


@pytest.mark.parametrize("family", FAMILIES)
def test_an_unseen_family_is_flagged_and_known_families_are_not(workloads, family):
    is_family = pl.col("model").str.starts_with(f"{family}-")
    training, test = workloads[:1500].filter(~is_family), workloads[1500:]
    # The flags of the mean map depend on the features alone, so it needs no real maps.
    model = train_model(training, np.ones((len(training), 2, 2)), model="mean")

    def compute_flag_rate(table):
        summaries = model.predict(table).summaries
        return np.mean([bool(summary.outside_training_range) for summary in summaries])

    assert compute_flag_rate(test.filter(is_family)) >= 0.85
    assert compute_flag_rate(test.filter(~is_family)) <= 0.05


@pytest.mark.parametrize("input_count", [3, 40])
def test_the_threshold_is_a_mahalanobis_distance(input_count):
    points, queries = np.random.default_rng(0).normal(size=(2, 30, input_count))
    queries *= np.geomspace(0.1, 10, 30)[:, None]
    detector = fit_novelty_detector(points, seed=0)
    precision = np.linalg.inv(np.cov(points.T, bias=True) + 1e-4 * np.eye(input_count))
    distances = np.array([mahalanobis(query, points.mean(axis=0), precision) for query in queries])
    expected = 1 + distances**2 > detector.threshold
    assert 0 < expected.sum() < 30
    assert detector.detect_outliers(queries) == expected.tolist()


def test_repeats_do_not_lower_the_threshold():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(240, 10))
    repeats = features[:40].repeat(5, axis=0) + rng.normal(0, 1e-3, (200, 10))
    table = pl.DataFrame(repeats).with_columns(model=pl.format("net{}", pl.row_index() // 5))
    model = train_model(table, np.ones((200, 2, 2)), model="mean")
    summaries = model.predict(pl.DataFrame(features[40:])).summaries
    flags = [summary.outside_training_range for summary in summaries]
    assert flags.count(("(the combination of features)",)) <= 10

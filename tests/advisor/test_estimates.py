from pathlib import Path

import numpy as np
import polars as pl
import pytest

from manywatt.advisor import Advisor, evaluate, read_sweeps, train
from manywatt.errors import InputError
from manywatt.files.models import load_model
from tests.advisor.tables import CONFIGS, generate_tables

ESTIMATES = [f"estimate:{config}" for config in CONFIGS]
FIXTURE = Path(__file__).parents[1] / "fixtures" / "advisor" / "estimates.advisor"


def generate_estimates(row_count, seed, error=0.02):
    """Return random costs, and estimates in another unit that are too low for `plain`."""
    rng = np.random.default_rng(seed)
    features = generate_tables(row_count, seed)[0]
    costs = rng.lognormal(0, 0.2, (row_count, len(CONFIGS))) * [1, 1, 1, 1, 1, 1, 1.5]
    estimates = 1000 * costs * rng.lognormal(0, error, costs.shape) / [1, 1, 1, 1, 1, 1, 1.5]
    costs = features.select("instance").hstack(pl.DataFrame(costs, CONFIGS, orient="row"))
    return features.hstack(pl.DataFrame(estimates, ESTIMATES, orient="row")), costs


@pytest.fixture(scope="module")
def advisor():
    return train(read_sweeps(*generate_estimates(200, 0)))


def test_estimates_are_followed_and_their_bias_is_learnt(advisor, tmp_path):
    test = read_sweeps(*generate_estimates(300, 1))
    lowest_estimates = test.features[ESTIMATES].to_numpy().argmin(axis=1)
    advisor.save(tmp_path / "model")
    [score] = evaluate(Advisor.load(tmp_path / "model"), test).scores
    assert score.gap_closed > 0.9
    assert score.loss < test.losses[np.arange(300), lowest_estimates].mean() / 3
    assert score.top_losses[1] < score.loss / 3


def test_useless_estimates_do_no_harm():
    def read_noisy_sweeps(seed):
        features, costs = generate_tables(200, seed)
        return read_sweeps(features.hstack(generate_estimates(200, seed + 5)[0][ESTIMATES]), costs)

    assert evaluate(train(read_noisy_sweeps(0)), read_noisy_sweeps(1)).scores[0].gap_closed > 0.85


def test_estimates_alone_with_missing_cells_and_in_upper_case_are_enough():
    features, costs = generate_estimates(200, 0)
    features = features.select("instance", *ESTIMATES)
    features[list(range(20)), ESTIMATES[0]], features[5, ESTIMATES[1]] = None, -1.0
    advisor = train(read_sweeps(features.rename({n: n.upper() for n in ESTIMATES}), costs))
    assert evaluate(advisor, read_sweeps(*generate_estimates(200, 1))).scores[0].gap_closed > 0.8


def test_a_missing_or_non_numeric_estimate_is_named(advisor):
    features, costs = generate_estimates(20, 0)
    with pytest.raises(InputError, match="no column 'estimate:plain'"):
        train(read_sweeps(features.drop("estimate:plain"), costs))
    with pytest.raises(InputError, match="'estimate:plain' needs numbers"):
        advisor.predict(features.with_columns(pl.lit("slow").alias("estimate:plain")))


def test_the_published_models_leave_estimates_out():
    advisor = train(read_sweeps(*generate_estimates(40, 0)), model="uncoerced")
    assert advisor.encoder.inputs == ["size", "heat", "unrelated"]


def test_a_saved_model_with_estimates_still_opens():
    row = {"instance": "a", "size": 20.0, "heat": 1.0, "unrelated": 0.0}
    row |= dict(zip(ESTIMATES, [9.0, 8.0, 9.0, 5.0, 9.0, 6.0, 9.0], strict=True))
    picks = Advisor.load(FIXTURE).predict(pl.DataFrame([row]), top=2)
    assert picks.row(0) == ("a", "large-cold", "large-hot")


def test_a_reader_that_knows_no_estimates_refuses_their_model(advisor, tmp_path):
    advisor.save(tmp_path / "new.advisor")
    with pytest.raises(InputError, match="has format 2"):
        load_model(tmp_path / "new.advisor", "advisor", newest_format=1)

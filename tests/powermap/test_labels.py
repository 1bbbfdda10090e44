import numpy as np
import polars as pl
import pytest

from manywatt.errors import InputError
from manywatt.powermap import evaluate_model, train_model

ROWS = np.arange(60)
LOAD = np.random.default_rng(0).random(60)


def find_unused_columns(**columns):
    table = pl.DataFrame({"load": LOAD} | columns)
    return train_model(table, np.ones((60, 2, 2)), model="mean").record.unused_columns


@pytest.mark.parametrize("is_named", [False, True])
def test_repeats_of_a_workload_are_held_out_together(is_named):
    rng = np.random.default_rng(0)

    def generate_pairs(count, repeats):
        features = rng.random((count, 4)).repeat(repeats, axis=0)
        table = pl.DataFrame(features)
        if is_named:
            time = features[:, 0] + rng.normal(0, 1e-3, len(table))
            names = [f"net{row // repeats}" for row in range(len(table))]
            table = table.with_columns(time=time, model=pl.Series(names))
        return table, 100 * features.reshape(-1, 2, 2)

    # The nearest neighbour of a leaked repeat is another repeat, at an error of zero.
    model = train_model(*generate_pairs(200, 3), model="nearest")
    scores = evaluate_model(model, *generate_pairs(300, 1)).scores
    assert model.record.validation_workloads == 40
    assert model.record.validation_rmse_mw_per_mm2 == pytest.approx(scores.rmse_mw_per_mm2, 0.25)
    assert scores.interval_coverage_percent > 80


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("Model", [f"net{row // 3}" for row in ROWS]),
        ("workload", ROWS // 3),
        ("workload_id", ROWS // 3 * 7),
        ("job_id", ROWS + 1000),
        ("run", ROWS),
        ("row", ROWS.astype(float)),
        ("file", [f"{row}_net.tflite" for row in ROWS]),
    ],
)
def test_names_are_no_features(name, cells):
    assert find_unused_columns(**{name: cells}) == (name,)


@pytest.mark.parametrize(
    "columns",
    [
        {"row": LOAD**2},
        {"threads": ROWS + 1},
        {"core_id": ROWS % 16},
        {"workload": ROWS % 10 * 10},
        {"model": ["small", "large"] * 30},
        {"model": [f"net{row // 3}" for row in ROWS], "load": ROWS % 3},
        {"cache": ["32KB", "64KB"] * 30},
    ],
)
def test_features_that_look_like_names_are_kept(columns):
    assert find_unused_columns(**columns) == ()


@pytest.mark.parametrize("template", ["{:.2f}MiB", "about {:.2f}"])
def test_a_feature_with_its_unit_is_refused_and_not_dropped(template):
    with pytest.raises(InputError, match=r"row 1: size is .* plain numbers"):
        find_unused_columns(size=[template.format(value) for value in LOAD])

"""Comparison of a model's maps with measured ones."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from manywatt.arrays import AnyFloats
from manywatt.errors import InputError
from manywatt.powermap.images import Measurements, ThermalImages, open_measurements
from manywatt.powermap.inputs import EncodedTable, FeatureSource
from manywatt.powermap.maps import MapStack, compute_map_rmse, format_shape
from manywatt.powermap.model import PowerMapModel, build_summary_table
from manywatt.progress import Progress, ignore_progress

_EXAMPLE_QUANTILES = {"Median": 0.5, "90th percentile": 0.9, "Best": 0.0, "Worst": 1.0}
"""If two quantiles select one workload, the later label is used."""


class Scores(NamedTuple):
    """An RMSE is computed for each map and then averaged over the workloads, as published."""

    workloads: int
    rmse_mw_per_mm2: float
    rmse_deviation_mw_per_mm2: float
    full_scale_mw_per_mm2: float
    """From zero to the highest measured value."""
    rmse_percent_of_full_scale: float | None
    total_power_error_percent: float | None
    """The mean absolute error, over the workloads with positive power."""
    interval_coverage_percent: float
    """The measured totals that lie in their predicted 90% interval."""
    outside_training_range: int
    mean_map_rmse_mw_per_mm2: float
    """The RMSE of the mean training map."""
    covered_or_flagged_percent: float
    """The workloads that lie in their interval or are outside the training range."""


class MapExample(NamedTuple):
    rank: str
    workload: str
    rmse_mw_per_mm2: float
    measured: AnyFloats
    predicted: AnyFloats


@dataclass(frozen=True)
class Evaluation:
    model: PowerMapModel
    scores: Scores
    table: pl.DataFrame
    """A row for each workload, with its prediction summary and its errors."""
    examples: list[MapExample]


def evaluate_model(
    model: PowerMapModel,
    features: FeatureSource,
    maps: Measurements,
    *,
    unit: str | None = None,
    progress: Progress = ignore_progress,
) -> Evaluation:
    """Score a model's predictions against measured maps.

    Args:
        model: The result of `train_model` or `load_model`.
        features: A table, or its path, with a row for each measurement.
        maps: The measurements, in any form that `train_model` takes.
        unit: The maps' unit, as for `train_model`. The default is the training maps' unit.
        progress: Called with a stage's name, its completed steps and its total.
    """
    workloads = model.input_encoder.encode_table(features)
    if not isinstance(maps, ThermalImages):
        unit = unit or model.record.unit
    with open_measurements(maps, workloads, unit, model.die_mm, progress) as stack:
        if stack.shape != model.shape:
            raise InputError(
                f"{stack.source}: the maps are {format_shape(stack.shape)}, "
                f"but the model predicts {format_shape(model.shape)}."
            )
        table, scores = _compare_maps(model, workloads, stack, progress)
        return Evaluation(model, scores, table, _select_examples(model, workloads, stack, table))


def _compare_maps(
    model: PowerMapModel, workloads: EncodedTable, stack: MapStack, progress: Progress
) -> tuple[pl.DataFrame, Scores]:
    rmse, mean_map_rmse, measured_means = np.empty((3, len(stack)))
    summaries, minimum, maximum = [], 0.0, 0.0
    for rows, batch in model.predict_batches(workloads, progress):
        measured = stack.read_maps(rows)
        rmse[rows] = compute_map_rmse(batch.power_mw_per_mm2, measured)
        mean_map_rmse[rows] = compute_map_rmse(model.statistics.mean_map, measured)
        measured_means[rows] = measured.mean(axis=(1, 2))
        minimum, maximum = min(minimum, float(measured.min())), max(maximum, float(measured.max()))
        summaries += batch.summaries

    measured_mean = pl.col("measured_mean_mw_per_mm2")
    error_percent = 100 * (pl.col("mean_mw_per_mm2") / measured_mean - 1)
    table = (
        build_summary_table(workloads, summaries)
        .with_columns(rmse_mw_per_mm2=rmse, measured_mean_mw_per_mm2=measured_means)
        .with_columns(total_power_error_percent=pl.when(measured_mean > 0).then(error_percent))
    )
    return table, _compute_scores(table, maximum - minimum, float(mean_map_rmse.mean()))


def _select_examples(
    model: PowerMapModel, workloads: EncodedTable, stack: MapStack, table: pl.DataFrame
) -> list[MapExample]:
    """Return the maps at a few quantiles of the RMSE, from best to worst."""
    rmse = table["rmse_mw_per_mm2"].to_numpy()
    label_by_rank = {
        round(quantile * (len(rmse) - 1)): label for label, quantile in _EXAMPLE_QUANTILES.items()
    }
    ranks = sorted(label_by_rank)
    rows = rmse.argsort()[ranks]
    predicted, _ = model.estimator.estimate_maps(workloads.inputs[rows])
    labels, names = [label_by_rank[rank] for rank in ranks], table["workload"].gather(rows)
    fields = labels, names, rmse[rows].tolist(), stack.read_maps(rows), predicted
    return [MapExample(*values) for values in zip(*fields, strict=True)]


def _compute_scores(table: pl.DataFrame, full_scale: float, mean_map_rmse: float) -> Scores:
    rmse = table["rmse_mw_per_mm2"].to_numpy()
    total_errors = table["total_power_error_percent"].drop_nulls().abs().to_numpy()
    mean_errors = (table["mean_mw_per_mm2"] - table["measured_mean_mw_per_mm2"]).abs()
    is_covered = (mean_errors <= table["mean_margin_mw_per_mm2"]).to_numpy()
    is_flagged = table["outside_training_range"].is_not_null().to_numpy()
    return Scores(
        workloads=len(table),
        rmse_mw_per_mm2=float(rmse.mean()),
        rmse_deviation_mw_per_mm2=float(rmse.std()),
        full_scale_mw_per_mm2=full_scale,
        rmse_percent_of_full_scale=100 * float(rmse.mean()) / full_scale if full_scale else None,
        total_power_error_percent=float(total_errors.mean()) if total_errors.size else None,
        interval_coverage_percent=100 * float(is_covered.mean()),
        outside_training_range=int(is_flagged.sum()),
        mean_map_rmse_mw_per_mm2=mean_map_rmse,
        covered_or_flagged_percent=100 * float((is_covered | is_flagged).mean()),
    )

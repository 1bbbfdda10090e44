"""A trained power-map model, and its predictions."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
from pydantic import Field

from manywatt.arrays import AnyFloats
from manywatt.errors import InputError
from manywatt.files.npy import write_npy_batches
from manywatt.files.settings import Settings
from manywatt.powermap.estimators import Estimator
from manywatt.powermap.inputs import EncodedTable, FeatureSource, InputEncoder
from manywatt.powermap.map_statistics import MapStatistics
from manywatt.powermap.maps import split_into_chunks
from manywatt.powermap.novelty import NoveltyDetector
from manywatt.powermap.options import ModelName
from manywatt.powermap.uncertainty import Uncertainty
from manywatt.progress import Progress, ignore_progress

NOVEL_COMBINATION = "(the combination of features)"


class TrainingRecord(Settings):
    """The fields that default to None are absent from models of format 1."""

    workloads: int = Field(ge=1)
    validation_workloads: int = Field(ge=1)
    validation_rmse_mw_per_mm2: float
    mean_map_rmse_mw_per_mm2: float | None = None
    """On the same held-out workloads."""
    validation_curve: tuple[float, ...] = ()
    """The GAN's validation RMSE after each epoch."""
    unused_columns: tuple[str, ...] = ()
    unit: str | None = None
    """The unit of the training maps, if one was given."""
    mean_power_quantiles_mw_per_mm2: tuple[float, float, float] | None = None
    """The minimum, median and maximum of the training maps' means."""


class PredictionSummary(NamedTuple):
    """The scalar results for one map. Those in watts are None without the die's size."""

    mean_mw_per_mm2: float
    mean_margin_mw_per_mm2: float
    """90% of measured means should be within this of the predicted mean."""
    total_power_w: float | None
    total_margin_w: float | None
    expected_rmse_mw_per_mm2: float
    outside_training_range: tuple[str, ...]
    """The features that are unlike those in training. If any, the other fields are unreliable."""


class Prediction(NamedTuple):
    power_mw_per_mm2: AnyFloats
    """[row, column]"""
    summary: PredictionSummary


class PredictionBatch(NamedTuple):
    power_mw_per_mm2: AnyFloats
    """[workload, row, column]"""
    summaries: list[PredictionSummary]


@dataclass(frozen=True)
class PowerMapModel:
    """What `train_model` and `load_model` return."""

    name: ModelName
    input_encoder: InputEncoder
    estimator: Estimator
    statistics: MapStatistics
    uncertainty: Uncertainty
    novelty: NoveltyDetector | None
    record: TrainingRecord
    die_mm: tuple[float, float] | None = None
    """Width and height."""

    @property
    def shape(self) -> tuple[int, int]:
        row_count, column_count = self.statistics.mean_map.shape
        return row_count, column_count

    def replace_die_size(self, die_mm: tuple[float, float] | None) -> Self:
        """Return a copy for a die of `die_mm`, width by height. None keeps the current size."""
        return replace(self, die_mm=validate_die_size(die_mm) or self.die_mm)

    def compute_total_w(self, mean_mw_per_mm2: float) -> float | None:
        """Return the die's power at a density of `mean_mw_per_mm2`, or None without its size."""
        return None if self.die_mm is None else mean_mw_per_mm2 * math.prod(self.die_mm) / 1e3

    def predict_one(self, features: Mapping[str, Any]) -> Prediction:
        """Predict one map, with the low latency that a control loop needs.

        Args:
            features: The workload's value of each feature, by name.
        """
        row = self.input_encoder.align_row(features)
        maps, summaries = self._predict_rows([row], self.input_encoder.encode_row(row))
        return Prediction(maps[0], summaries[0])

    def predict(self, features: FeatureSource) -> PredictionBatch:
        """Predict a map for each row, all in memory.

        Args:
            features: A table, or its path, with a row for each workload.
        """
        workloads = self.input_encoder.encode_unpaired_table(features)
        maps, summaries = np.empty((len(workloads), *self.shape), dtype=np.float32), []
        for rows, batch in self.predict_batches(workloads):
            maps[rows] = batch.power_mw_per_mm2
            summaries += batch.summaries
        return PredictionBatch(maps, summaries)

    def predict_to_file(
        self, features: FeatureSource, path: str | Path, *, progress: Progress = ignore_progress
    ) -> pl.DataFrame:
        """Write a map for each row, and return a table of their summaries.

        Args:
            features: A table, or its path, with a row for each workload.
            path: The `.npy` file to write. It may be larger than memory.
            progress: Called with the stage's name, the completed rows and their total.
        """
        workloads = self.input_encoder.encode_unpaired_table(features)
        summaries: list[PredictionSummary] = []

        def generate_maps() -> Iterator[AnyFloats]:
            for _, batch in self.predict_batches(workloads, progress):
                summaries.extend(batch.summaries)
                yield batch.power_mw_per_mm2

        shape = len(workloads), *self.shape
        write_npy_batches(generate_maps(), path, shape=shape, dtype=np.float32)
        return build_summary_table(workloads, summaries)

    def predict_batches(
        self, workloads: EncodedTable, progress: Progress = ignore_progress
    ) -> Iterator[tuple[slice, PredictionBatch]]:
        """Yield successive slices of `workloads`, each with its predictions."""
        for rows in split_into_chunks(len(workloads), self.shape):
            yield rows, self._predict_rows(workloads.table[rows].to_dicts(), workloads.inputs[rows])
            progress("Predicting", rows.stop, len(workloads))

    def _predict_rows(
        self, rows: Sequence[Mapping[str, Any]], inputs: AnyFloats
    ) -> PredictionBatch:
        maps, disagreements = self.estimator.estimate_maps(inputs)
        outliers = self.novelty.detect_outliers(inputs) if self.novelty else [False] * len(rows)
        summaries = map(
            self._summarize_map, rows, maps, disagreements.tolist(), outliers, strict=True
        )
        return PredictionBatch(maps, list(summaries))

    def _summarize_map(
        self, row: Mapping[str, Any], power: AnyFloats, disagreement: float, is_outlier: bool
    ) -> PredictionSummary:
        mean = float(power.sum()) / power.size
        margin = self.uncertainty.estimate_mean_margin(disagreement)
        flags = self.input_encoder.find_out_of_range_features(row)
        if not flags and (is_outlier or disagreement > self.uncertainty.most_disagreement):
            flags = (NOVEL_COMBINATION,)
        return PredictionSummary(
            mean,
            margin,
            self.compute_total_w(mean),
            self.compute_total_w(margin),
            self.uncertainty.estimate_rmse(disagreement),
            flags,
        )


def validate_die_size(die_mm: tuple[float, float] | None) -> tuple[float, float] | None:
    if die_mm is not None and not (len(die_mm) == 2 and all(0 < side < 1e4 for side in die_mm)):
        raise InputError(f"die_mm is {die_mm}, not a positive width and height in mm.")
    return die_mm


def build_summary_table(
    workloads: EncodedTable, summaries: list[PredictionSummary]
) -> pl.DataFrame:
    *numeric_columns, flags = zip(*summaries, strict=True)
    columns = zip(PredictionSummary._fields, numeric_columns, strict=False)
    return pl.DataFrame(
        {
            "workload": workloads.get_row_names(),
            **{name: pl.Series(values, dtype=pl.Float64) for name, values in columns},
            "outside_training_range": pl.Series(
                [", ".join(names) or None for names in flags], dtype=pl.String
            ),
        }
    )

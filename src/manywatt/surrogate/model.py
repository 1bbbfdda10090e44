"""A fitted surrogate, which predicts values and intervals for the rows of a table."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from manywatt.arrays import Bools, Floats, Ints
from manywatt.encoding import Encoder
from manywatt.errors import InputError
from manywatt.surrogate.ensemble import Ensemble
from manywatt.surrogate.extrapolation import TrainingRange, compute_extrapolation_variance
from manywatt.surrogate.low_fidelity import LowFidelityModel, ModelRows
from manywatt.surrogate.samples import Columns, Table, encode_rows, extract_numbers, open_table
from manywatt.surrogate.validation import Interval, Predictor, Validation, compute_interval
from manywatt.threads import limit_blas_threads

FLAG_COLUMNS = ("extrapolated", "known_failure")


@dataclass(frozen=True)
class MetricModel:
    """One slow metric. `measured` is its validation on rows with fast results, if it reads them."""

    name: str
    rows: int
    predictor: Predictor
    measured: Validation
    estimated: Validation
    repeat_variance: float
    training_range: TrainingRange

    @property
    def low_fidelity_weight(self) -> float | None:
        """The weight of the ensemble members that use the fast simulator."""
        return self.predictor.low_fidelity_weight if isinstance(self.predictor, Ensemble) else None

    def predict(self, rows: ModelRows, distances: Floats) -> Interval:
        """`distances` are those of the rows from `training_range`."""
        noise = self.repeat_variance + compute_extrapolation_variance(
            rows, distances, self.predictor.scale
        )
        width = np.where(rows.measured, self.measured.width, self.estimated.width)
        return compute_interval(self.predictor, self.predictor.predict(rows), width, noise)


@dataclass(frozen=True)
class Surrogate:
    """A fitted model. `known_low` holds the fast results of the designs in `known_points`."""

    method: str
    columns: Columns
    encoder: Encoder
    low_model: LowFidelityModel
    known_points: Floats
    known_low: Floats
    metrics: tuple[MetricModel, ...]
    failed_points: Floats

    def predict(self, table: Table) -> pl.DataFrame:
        """`prediction`, `lower` and `upper` (90%) for each row of `table`, in order.

        `table` is a frame or a file with the parameters. A row's own fast results are used where
        it has them. With several slow metrics, each name starts with the metric's, as in
        `cycles_prediction`.
        """
        return self._predict_frame(*self._open_table(table)).drop(FLAG_COLUMNS)

    def annotate_table(self, table: Table) -> pl.DataFrame:
        """The columns of `table`, those of `predict`, and two flags.

        `extrapolated` marks a design outside the range of the slow runs, and `known_failure` one
        whose slow run failed. An input column with an output's name gets the prefix `input_`.
        """
        frame, source = self._open_table(table)
        outputs = self._predict_frame(frame, source)
        for name in set(frame.columns) & set(outputs.columns):
            prefixed = name
            while prefixed in frame:
                prefixed = f"input_{prefixed}"
            frame = frame.rename({name: prefixed})
        return frame.hstack(outputs)

    def predict_points(self, points: Floats, low: Floats) -> tuple[list[Interval], Bools]:
        """Return each metric's intervals at `points`, and a mask of the extrapolated points."""
        with limit_blas_threads():
            rows = self.low_model.impute_rows(points, self._fill_known_low(points, low))
            distances = [
                m.training_range.compute_distances(rows, self.encoder) for m in self.metrics
            ]
            pairs = zip(self.metrics, distances, strict=True)
            return [metric.predict(rows, distance) for metric, distance in pairs], np.any(
                distances, axis=0
            )

    def describe_metrics(self) -> list[str]:
        """A sentence or two for each metric."""
        lines = []
        for metric in self.metrics:
            line = f"{metric.name}: cross-validated error {metric.measured}"
            line += f", from {metric.rows:,} slow designs."
            if self.low_model.metrics:
                line += (
                    f" The fast simulator has {metric.low_fidelity_weight:.0%} of the blend's"
                    " weight."
                    f" For a design that it did not run, the error is {metric.estimated}."
                )
            lines.append(line)
        return lines

    def get_summary(self) -> dict[str, Any]:
        """What was fitted, and the cross-validated errors."""
        return {
            "model": self.method,
            "parameters": self.columns.parameters,
            "low": self.columns.low,
            "metrics": {
                metric.name: {
                    "rows": metric.rows,
                    "error": metric.measured.error,
                    "error_percent": metric.measured.error_percent,
                    "error_without_low": metric.estimated.error,
                    "error_percent_without_low": metric.estimated.error_percent,
                    "low_weight": metric.low_fidelity_weight,
                }
                for metric in self.metrics
            },
        }

    @property
    def _low_names(self) -> tuple[str, ...]:
        return self.columns.low if self.low_model.metrics else ()

    def _open_table(self, table: Table) -> tuple[pl.DataFrame, str]:
        text_names = [column.name for column in self.encoder.columns if column.levels]
        numeric_names = [name for name in self.columns.parameters if name not in text_names]
        frame, source, units = open_table(
            table, self.columns.parameters, text_names, [*numeric_names, *self._low_names]
        )
        return units.convert_frame(frame, self.encoder.units, source), source

    def _predict_frame(self, frame: pl.DataFrame, source: str) -> pl.DataFrame:
        points = encode_rows(self.encoder, frame, source)
        with np.errstate(over="ignore", invalid="ignore"):
            low = extract_numbers(frame, self._low_names, source)
            intervals, extrapolated = self.predict_points(points, low)
        if not np.isfinite(intervals).all():
            raise InputError(f"{source}: the model gives no number for a row. Fit it again.")
        prefixes = [f"{name}_" for name in self.columns.high] if len(intervals) > 1 else [""]
        columns = {
            prefix + name: values
            for prefix, interval in zip(prefixes, intervals, strict=True)
            for name, values in interval._asdict().items()
        }
        failed = np.zeros(len(points), dtype=bool)
        failed[_match_points(points, self.failed_points)[0]] = True
        return pl.DataFrame(columns | dict(zip(FLAG_COLUMNS, (extrapolated, failed), strict=True)))

    def _fill_known_low(self, points: Floats, low: Floats) -> Floats:
        low = np.where(np.isnan(self.low_model.scale_values(low)), np.nan, low)
        missing = np.flatnonzero(np.isnan(low).any(axis=1))
        matched, known = _match_points(points[missing], self.known_points)
        rows = missing[matched]
        low[rows] = np.where(np.isnan(low[rows]), self.known_low[known], low[rows])
        return low


def _match_points(queries: Floats, known: Floats) -> tuple[Ints, Ints]:
    """Return the row indices in `queries` and in `known` of each pair of equal rows."""
    if not (len(queries) and len(known)):
        return np.empty(0, np.int64), np.empty(0, np.int64)
    left, right = (pl.DataFrame(points, orient="row") for points in (queries, known))
    pairs = left.with_row_index("query").join(right.with_row_index("known"), on=left.columns)
    return pairs["query"].to_numpy(), pairs["known"].to_numpy()

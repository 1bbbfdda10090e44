"""The fast simulator's results, and a model of it for the rows that it did not run."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from manywatt.arrays import Bools, Floats
from manywatt.surrogate.gaussian_process import (
    SMOOTH,
    STEPPED,
    TUNING_ROWS,
    GaussianProcess,
    ProcessInputs,
)
from manywatt.surrogate.main_effects import MainEffects
from manywatt.surrogate.scale import MAX_DEVIATIONS, Scale

MAX_TRAINING_ROWS = 800

_SMOOTH_ERROR_FACTOR = 1.5  # its weak priors bias its leave-one-out error low


class ModelRows(NamedTuple):
    """Encoded parameters, and each fast metric on its own scale."""

    points: Floats
    low: Floats
    measured: Bools  # whether the row's fast metrics all come from the simulator

    def select_rows(self, rows: Bools) -> ModelRows:
        return ModelRows(self.points[rows], self.low[rows], self.measured[rows])


@dataclass(frozen=True)
class LowFidelityMetric:
    scale: Scale
    effects: MainEffects
    process: GaussianProcess

    @classmethod
    def fit(cls, points: Floats, values: Floats) -> Self:
        scale = Scale.fit(values)
        inputs, targets = _select_training_rows(points, scale.transform_values(values))
        sample, sample_targets = inputs.select_rows(slice(TUNING_ROWS)), targets[:TUNING_ROWS]
        stepped, smooth = (
            GaussianProcess.fit(sample, sample_targets, prior=prior) for prior in (STEPPED, SMOOTH)
        )
        best = (
            smooth
            if _SMOOTH_ERROR_FACTOR * _compute_loo_error(smooth) < _compute_loo_error(stepped)
            else stepped
        )
        process = GaussianProcess(inputs, targets, best.log_hyperparameters)
        return cls(scale, MainEffects.fit(inputs.points, targets), process)

    def scale_values(self, values: Floats) -> Floats:
        """Transform `values` to `scale`. On a log scale, negative values become NaN."""
        return self.scale.transform_values(
            np.where(self.scale.logarithmic & (values < 0), np.nan, values)
        )

    def retrain_on_rows(self, points: Floats, values: Floats) -> Self:
        """Return a copy conditioned on `points` and `values`, with the same hyperparameters."""
        training = _select_training_rows(points, self.scale_values(values))
        return replace(self, process=GaussianProcess(*training, self.process.log_hyperparameters))


@dataclass(frozen=True)
class LowFidelityModel:
    """`metrics` is empty if there is no fast simulator."""

    metrics: tuple[LowFidelityMetric, ...] = ()

    @classmethod
    def fit(cls, points: Floats, values: Floats) -> Self:
        """Learn each column of `values` from its first `MAX_TRAINING_ROWS` numbers."""
        return cls(tuple(LowFidelityMetric.fit(points, column) for column in values.T))

    def retrain_on_rows(self, points: Floats, values: Floats) -> Self:
        pairs = zip(self.metrics, values.T, strict=True)
        return type(self)(tuple(metric.retrain_on_rows(points, column) for metric, column in pairs))

    def scale_values(self, values: Floats) -> Floats:
        low = np.empty(values.shape)
        for index, metric in enumerate(self.metrics):
            low[:, index] = metric.scale_values(values[:, index])
        return low

    def impute_rows(self, points: Floats, values: Floats) -> ModelRows:
        """Return model rows for `points`, with each NaN in `values` replaced by a prediction."""
        low = self.scale_values(values)
        measured = np.asarray(~np.isnan(low).any(axis=1))
        for index, metric in enumerate(self.metrics):
            missing = np.isnan(low[:, index])
            low[missing, index] = metric.process.predict_mean(
                ProcessInputs.from_points(points[missing])
            )
        return ModelRows(points, low.clip(-MAX_DEVIATIONS, MAX_DEVIATIONS), measured)

    def estimate_leave_one_out(self, points: Floats) -> Floats:
        """Return leave-one-out predictions of the fast metrics at `points`."""
        low = np.empty((len(points), len(self.metrics)))
        for index, metric in enumerate(self.metrics):
            process = metric.process
            keys = map(np.ndarray.tobytes, process.inputs.points)
            loo_means = dict(zip(keys, process.predict_leave_one_out().mean, strict=True))
            estimates = zip(
                points, process.predict_mean(ProcessInputs.from_points(points)), strict=True
            )
            low[:, index] = [loo_means.get(row.tobytes(), mean) for row, mean in estimates]
        return low


def _select_training_rows(points: Floats, scaled: Floats) -> tuple[ProcessInputs, Floats]:
    rows = np.flatnonzero(~np.isnan(scaled))[:MAX_TRAINING_ROWS]
    return ProcessInputs.from_points(points[rows]), scaled[rows]


def _compute_loo_error(process: GaussianProcess) -> float:
    return float(np.mean((process.predict_leave_one_out().mean - process.targets) ** 2))

"""Cross-validation: a model's own error, and how wide its 90% intervals must be."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from manywatt.arrays import Bools, Floats
from manywatt.surrogate.ensemble import Ensemble
from manywatt.surrogate.gaussian_process import Normal
from manywatt.surrogate.low_fidelity import ModelRows
from manywatt.surrogate.network import FlagNetwork

Predictor = Ensemble | FlagNetwork

FOLDS = 5

_MAX_HELD_OUT_ROWS = 300
_NORMAL_WIDTH = 1.645
_PRIOR_ROWS = 40  # the weight of the predicted variance, in held-out rows


@dataclass(frozen=True)
class Validation:
    """The held-out rows of one kind: with their fast results, or without."""

    truth: Floats
    prediction: Floats
    width: float  # of half an interval, in the model's standard deviations

    def __str__(self) -> str:
        percent = self.error_percent
        return f"{self.error:.3g} (RMS)" if percent is None else f"{percent:.3g}% (RMS)"

    @property
    def error(self) -> float:
        """The root mean square, in the metric's unit."""
        errors = self.prediction - self.truth
        max_error = float(np.abs(errors).max()) or 1.0
        return max_error * float(np.sqrt(np.mean((errors / max_error) ** 2)))

    @property
    def error_percent(self) -> float | None:
        """The root mean square of `prediction / truth - 1`, if the metric is positive."""
        return (
            compute_relative_error_percent(self.prediction, self.truth)
            if self.truth.min() > 0
            else None
        )


class Interval(NamedTuple):
    prediction: Floats
    lower: Floats
    upper: Floats


def compute_relative_error_percent(prediction: Floats, truth: Floats) -> float:
    with np.errstate(over="ignore"):  # the ratio overflows if `truth` is near 0
        return float(100 * np.sqrt(np.mean((prediction / truth - 1) ** 2)))


def compute_interval(
    predictor: Predictor,
    normal: Normal,
    width: Floats | float = _NORMAL_WIDTH,
    noise: Floats | float = 0.0,
) -> Interval:
    """Convert `normal` to an interval in the metric's unit, widened by the variance `noise`."""
    scale = predictor.scale
    half_width = np.sqrt(width**2 * normal.variance + _NORMAL_WIDTH**2 * noise)
    centre = normal.mean
    if isinstance(predictor, Ensemble) and scale.relative:
        # For a log-normal result, exp(mean - 1.5 variance) has the least relative error.
        centre = centre - np.minimum(1.5 * normal.variance * scale.spread, 0.6 * half_width)
    return Interval(
        *map(scale.restore_values, (centre, normal.mean - half_width, normal.mean + half_width))
    )


def cross_validate(
    fit: Callable[[Bools], Predictor], row_variants: list[ModelRows], values: Floats
) -> list[Validation]:
    """Refit without each fold, and predict it as each of `row_variants`."""
    fold_of_row = np.arange(len(values)) % FOLDS
    fold_count = min(FOLDS, len(values), -(-_MAX_HELD_OUT_ROWS * FOLDS // len(values)))
    results: list[list[Floats]] = [[] for _ in row_variants]
    for fold in range(fold_count):
        held_out = fold_of_row == fold
        predictor, truth = fit(~held_out), values[held_out]
        for rows, result in zip(row_variants, results, strict=True):
            normal = predictor.predict(rows.select_rows(held_out))
            errors = np.abs(predictor.scale.transform_values(truth) - normal.mean)
            z_scores = np.nan_to_num(errors / np.sqrt(normal.variance), nan=np.inf)
            result.append(
                np.array([truth, compute_interval(predictor, normal).prediction, z_scores])
            )
    has_variance = isinstance(predictor, Ensemble)
    tables = (np.hstack(result) for result in results)
    return [
        Validation(truth, predicted, _compute_width(scores, has_variance))
        for truth, predicted, scores in tables
    ]


def _compute_width(z_scores: Floats, has_variance: bool) -> float:
    """Return the 90% quantile of `z_scores`; if `has_variance`, shrunk to the normal one."""
    level = min(0.9 * (len(z_scores) + 1) / len(z_scores), 1.0)
    if not has_variance:
        return float(np.quantile(np.minimum(z_scores, 100), level))
    observed = np.quantile(np.minimum(z_scores, 5), level)
    return float(np.average((observed, _NORMAL_WIDTH), weights=(len(z_scores), _PRIOR_ROWS)))

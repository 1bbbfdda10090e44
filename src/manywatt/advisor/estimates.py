"""Features that are low-cost estimates of one configuration's cost each."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from typing import Self

import numpy as np
import polars as pl

from manywatt.advisor.sweeps import MAX_COST, Loss, compute_excess, extract_matrix
from manywatt.arrays import AnyFloats
from manywatt.files.tables import match_columns

ESTIMATE = "estimate:"

_CLIP_QUANTILE = 0.99  # Beyond this quantile an estimate only says that a run is bad.


def list_estimate_columns(configs: Sequence[str]) -> list[str]:
    """Return the names of the features that estimate `configs`."""
    return [ESTIMATE + config for config in configs]


def compute_estimated_losses(
    features: pl.DataFrame, configs: Sequence[str], loss: Loss, source: str
) -> AnyFloats:
    """Return `[row, config]`: each estimate's excess over its row's minimum, or NaN."""
    columns = list_estimate_columns(configs)
    table = match_columns(features, (), required=columns, source=source)
    values = extract_matrix(table, columns, source)
    minimum = 1 / MAX_COST if loss == "relative" else -MAX_COST
    return compute_excess(np.where((minimum < values) & (values < MAX_COST), values, np.nan), loss)


@dataclass(frozen=True, eq=False)
class EstimateRegression:
    """The regression of scores and losses on the estimated losses. Scorers fit the residual."""

    score_slope: AnyFloats
    loss_slope: AnyFloats
    most_loss: AnyFloats

    def __post_init__(self) -> None:
        if any(number.ndim for number in astuple(self)) or not self.most_loss >= 0:
            raise ValueError("its trend is not three numbers")

    @classmethod
    def fit(cls, estimated: AnyFloats, scores: AnyFloats, losses: AnyFloats) -> Self:
        """Fit by least squares, so that uninformative estimates get no weight."""
        known = estimated[~np.isnan(estimated)]
        most_loss = np.array(np.quantile(known, _CLIP_QUANTILE) if known.size else 0.0)
        unit = cls(np.array(1.0), np.array(1.0), most_loss)
        slopes = (
            _fit_slope(unit.predict_scores(estimated), scores),
            _fit_slope(unit.predict_losses(estimated), losses),
        )
        return cls(*slopes, most_loss)

    def predict_scores(self, estimated: AnyFloats) -> AnyFloats:
        """Predict scores from the square roots of `estimated`, which separate small losses."""
        return self.score_slope * _centre_rows(np.sqrt(np.minimum(estimated, self.most_loss)))

    def predict_losses(self, estimated: AnyFloats) -> AnyFloats:
        centred = self.loss_slope * _centre_rows(np.minimum(estimated, self.most_loss))
        excess: AnyFloats = centred - centred.min(axis=1, keepdims=True)
        return excess


def _centre_rows(values: AnyFloats) -> AnyFloats:
    """Subtract each row's mean. A missing value becomes zero."""
    value_counts = np.count_nonzero(~np.isnan(values), axis=1, keepdims=True)
    mean = np.nansum(values, axis=1, keepdims=True) / np.maximum(value_counts, 1)
    centred: AnyFloats = np.nan_to_num(values - mean)
    return centred


def _fit_slope(predictors: AnyFloats, targets: AnyFloats) -> AnyFloats:
    """Fit by least squares, after removing the row and column means of `predictors`."""
    predictors = _centre_rows(predictors - predictors.mean(axis=0))
    return np.array((predictors * targets).sum() / ((predictors**2).sum() or 1))

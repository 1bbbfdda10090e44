"""Distinguish predictable failures from runs that are missing at random."""

from dataclasses import replace

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor

from manywatt.advisor.sweeps import Sweeps
from manywatt.arrays import AnyFloats, Bools

_MIN_ROWS = 30
_PREDICTABLE_THRESHOLD = 0.4  # a fraction of the interval from the base failure rate to 1
_ITERATIONS = 4
_ROWS_PER_TREE = 2000


def impute_missing_runs(inputs: AnyFloats, sweeps: Sweeps, seed: int) -> Sweeps:
    """Return `sweeps` with imputed losses. A failure that `inputs` predict keeps its penalty.

    Any other, such as a crashed node, would only be noise, so its loss is estimated. A
    configuration that has clearly more of those than the rest gets a penalty on every row.
    """
    failed = np.isnan(sweeps.costs)
    if not failed.any() or len(sweeps) < _MIN_ROWS:
        return sweeps
    base_rate = failed.mean(axis=0).min()
    failure_probability = _predict_out_of_bag(inputs, failed.astype(np.float64), seed)
    is_missing = failed & (
        failure_probability < base_rate + _PREDICTABLE_THRESHOLD * (1 - base_rate)
    )
    losses = _estimate_losses(inputs, sweeps.losses, is_missing, seed)
    rates = is_missing.mean(axis=0)
    sampling_error = 3 * np.sqrt(rates * (1 - rates) / len(sweeps))
    losses += (
        np.maximum(rates - np.quantile(rates, 0.25) - sampling_error, 0)
        * sweeps.losses[failed].mean()
    )
    return replace(sweeps, costs=losses - losses.min(axis=1, keepdims=True) + 1)


def _estimate_losses(
    inputs: AnyFloats, losses: AnyFloats, is_missing: Bools, seed: int
) -> AnyFloats:
    """Impute `losses` where `is_missing`, as a row offset plus an out-of-bag prediction."""
    is_observed = ~is_missing
    expected = np.zeros_like(losses) + (losses * is_observed).sum(axis=0) / is_observed.sum(
        axis=0
    ).clip(min=1)
    for iteration in range(_ITERATIONS):
        row_offsets = ((losses - expected) * is_observed).sum(axis=1) / is_observed.sum(
            axis=1
        ).clip(min=1)
        imputed_losses = np.where(is_missing, expected + row_offsets[:, None], losses)
        if iteration < _ITERATIONS - 1:
            expected = _predict_out_of_bag(
                inputs, imputed_losses - imputed_losses.mean(axis=1, keepdims=True), seed
            )
    return imputed_losses


def _predict_out_of_bag(inputs: AnyFloats, targets: AnyFloats, seed: int) -> AnyFloats:
    forest = ExtraTreesRegressor(
        40,
        min_samples_leaf=3,
        bootstrap=True,
        oob_score=True,
        max_samples=min(len(inputs), _ROWS_PER_TREE),
        random_state=seed,
    )
    predictions: AnyFloats = forest.fit(inputs, targets).oob_prediction_
    return predictions

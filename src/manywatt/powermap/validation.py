"""Errors on held-out workloads, and the comparison with the mean map."""

import math
from typing import NamedTuple

import numpy as np

from manywatt.arrays import AnyFloats, Ints
from manywatt.errors import InputError
from manywatt.powermap.estimators import Estimator
from manywatt.powermap.maps import MapStack, compute_map_rmse

_MAX_FOLDS = 5
_MAX_FOLD_SIZE = 200
_MIN_HELD_OUT = 20  # with fewer workloads, shuffled maps often beat the mean map by chance
_MIN_IMPROVEMENT = 0.05


class PoorFitError(InputError):
    """The trained model does not beat the mean map on held-out workloads."""


class Fold(NamedTuple):
    training_rows: Ints
    validation_rows: Ints


class ValidationErrors(NamedTuple):
    """One value for each held-out row, in mW/mm2."""

    rmse: AnyFloats
    mean_errors: AnyFloats
    disagreements: AnyFloats
    mean_map_rmse: AnyFloats


def split_folds(workload_ids: Ints, rng: np.random.Generator) -> list[Fold]:
    """Return one fold, or several for a small table. A workload's repeats stay in one fold."""
    order = rng.permutation(workload_ids.max() + 1)
    fold_size = min(len(order) // _MAX_FOLDS, _MAX_FOLD_SIZE)
    folds = []
    for index in range(min(math.ceil(_MIN_HELD_OUT / fold_size), _MAX_FOLDS)):
        is_held_out = np.isin(workload_ids, order[index * fold_size :][:fold_size])
        folds.append(Fold(np.flatnonzero(~is_held_out), np.flatnonzero(is_held_out)))
    return folds


def measure_errors(
    estimators: list[Estimator],
    folds: list[Fold],
    inputs: AnyFloats,
    maps: MapStack,
    mean_map: AnyFloats,
) -> ValidationErrors:
    """Score each of `estimators` on its fold. `mean_map` is the mean of all `maps`."""
    chunk_errors = []
    for estimator, (training_rows, validation_rows) in zip(estimators, folds, strict=True):
        held_out = maps.select_maps(validation_rows)
        offset = sum((chunk - mean_map).sum(axis=0) for _, chunk in held_out.iterate_chunks())
        training_mean_map = mean_map - offset / len(training_rows)
        for rows, measured in held_out.iterate_chunks():
            predicted, disagreements = estimator.estimate_maps(inputs[validation_rows[rows]])
            chunk_errors.append(
                ValidationErrors(
                    compute_map_rmse(predicted, measured),
                    (predicted - measured).mean(axis=(1, 2)),
                    disagreements,
                    compute_map_rmse(training_mean_map, measured),
                )
            )
    return ValidationErrors(*np.concatenate(chunk_errors, axis=1))


def reject_poor_fit(errors: ValidationErrors, feature_source: str, maps: MapStack) -> None:
    rmse, mean_map_rmse = errors.rmse.mean(), errors.mean_map_rmse.mean()
    if rmse < (1 - _MIN_IMPROVEMENT) * mean_map_rmse:
        return
    pairing_hint = (
        "check the maps' names"
        if maps.locations
        else "check that the maps are in the table's row order, or give a directory of named maps"
    )
    raise PoorFitError(
        f"{feature_source}: the model does not beat the mean map by {_MIN_IMPROVEMENT:.0%}. On "
        f"{len(errors.rmse):,} held-out maps its RMSE is {rmse:.3g} mW/mm2, and the mean map's is "
        f"{mean_map_rmse:.3g}. The features may not explain the maps, or the rows may be too few "
        f"or paired wrongly: {pairing_hint}."
    )

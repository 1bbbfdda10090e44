"""Training of a model on pairs of features and maps."""

from collections.abc import Collection
from typing import NamedTuple, cast, get_args

import numpy as np

from manywatt.arrays import AnyFloats, Ints
from manywatt.errors import InputError
from manywatt.powermap.basis import fit_basis
from manywatt.powermap.estimators import BasisEstimator, Estimator
from manywatt.powermap.images import Measurements, ThermalImages, open_measurements
from manywatt.powermap.inputs import FeatureSource, fit_input_encoder
from manywatt.powermap.labels import MIN_WORKLOADS, assign_workload_ids
from manywatt.powermap.map_statistics import MapStatistics, compute_statistics
from manywatt.powermap.maps import MapStack
from manywatt.powermap.model import PowerMapModel, TrainingRecord, validate_die_size
from manywatt.powermap.novelty import fit_novelty_detector
from manywatt.powermap.options import GanOptions, ModelName
from manywatt.powermap.regressors import select_regressor
from manywatt.powermap.uncertainty import fit_uncertainty
from manywatt.powermap.units import parse_unit
from manywatt.powermap.validation import Fold, measure_errors, reject_poor_fit, split_folds
from manywatt.progress import Progress, ignore_progress
lazy from manywatt.powermap.gan.checkpoints import validate_checkpoint
lazy from manywatt.powermap.gan.training import train_gan

_MAX_REFIT_WORKLOADS = 2000  # with more, the held-out fraction is too small to matter


class TrainingSet(NamedTuple):
    inputs: AnyFloats
    maps: MapStack
    statistics: MapStatistics
    workload_ids: Ints


class _FitResult(NamedTuple):
    estimator: Estimator
    folds: list[Fold]
    fold_estimators: list[Estimator]
    """Each was fitted to its fold's training rows only."""
    validation_curve: tuple[float, ...] = ()


def train_model(
    features: FeatureSource,
    maps: Measurements,
    *,
    model: str = "basis",
    die_mm: tuple[float, float] | None = None,
    unit: str | None = None,
    ignore: Collection[str] = (),
    allow_poor_fit: bool = False,
    gan: GanOptions | None = None,
    seed: int = 0,
    progress: Progress = ignore_progress,
) -> PowerMapModel:
    """Train a model that predicts a power map from a workload's features.

    Args:
        features: A table, or its path, with a row for each measurement.
        maps: A directory, `.npz` file or mapping of maps named after the rows; an array or `.npy`
            file of [row of `features`, row, column]; or `ThermalImages`.
        model: "basis", "gan", "linear", "nearest" or "mean".
        die_mm: The die's width and height, for totals in watts.
        unit: The maps' unit: mW/mm2, W/mm2, W/cm2, mW/cm2, W/m2, or W or mW per cell. None means
            mW/mm2, and refuses maps that look like temperatures.
        ignore: Columns that are not features.
        allow_poor_fit: Return a model even if it does not beat the mean map.
        gan: The GAN's options, for `model="gan"`.
        seed: The seed of the validation split and of training.
        progress: Called with a stage's name, its completed steps and its total.

    Raises:
        PoorFitError: The held-out RMSE is not 5% below the mean map's.
    """
    name, gan = _validate_model_name(model, gan), gan or GanOptions()
    die_mm = validate_die_size(die_mm) or (maps.die_mm if isinstance(maps, ThermalImages) else None)
    unit = unit and parse_unit(unit)
    input_encoder, workloads = fit_input_encoder(features, ignore)
    if len(workloads) < MIN_WORKLOADS:
        raise InputError(
            f"{workloads.source}: has {len(workloads)} rows; training needs {MIN_WORKLOADS}."
        )
    if name == "gan":
        validate_checkpoint(gan, seed, workloads.inputs)  # also imports PyTorch before inverting
    unused_columns = workloads.table.drop(workloads.features)
    workload_ids = assign_workload_ids(unused_columns, workloads.inputs)

    with open_measurements(maps, workloads, unit, die_mm, progress) as stack:
        statistics, mean_densities = compute_statistics(stack, progress)
        data = TrainingSet(workloads.inputs, stack, statistics, workload_ids)
        fit = _fit_estimators(name, data, gan, seed, progress)
        errors = measure_errors(
            fit.fold_estimators, fit.folds, data.inputs, stack, statistics.mean_map
        )
    if name != "mean" and not allow_poor_fit:
        reject_poor_fit(errors, workloads.source, stack)

    record = TrainingRecord(
        workloads=len(workloads),
        validation_workloads=len({*workload_ids[fold.validation_rows] for fold in fit.folds}),
        validation_rmse_mw_per_mm2=float(errors.rmse.mean()),
        mean_map_rmse_mw_per_mm2=float(errors.mean_map_rmse.mean()),
        validation_curve=fit.validation_curve,
        unused_columns=tuple(unused_columns.columns),
        unit=unit,
        mean_power_quantiles_mw_per_mm2=np.quantile(mean_densities, [0, 0.5, 1]).tolist(),
    )
    uncertainty = fit_uncertainty(errors.rmse, errors.mean_errors, errors.disagreements)
    first_rows = np.unique(workload_ids, return_index=True)[1]
    novelty = fit_novelty_detector(workloads.inputs[first_rows], seed)
    return PowerMapModel(
        name, input_encoder, fit.estimator, statistics, uncertainty, novelty, record, die_mm
    )


def _fit_estimators(
    name: ModelName, data: TrainingSet, gan: GanOptions, seed: int, progress: Progress
) -> _FitResult:
    rng = np.random.default_rng(seed)
    folds = split_folds(data.workload_ids, rng)
    if name == "gan":  # too slow to train more than once
        generator, curve = train_gan(
            data.inputs, data.maps, data.statistics, folds[0], gan, seed=seed, progress=progress
        )
        return _FitResult(generator, folds[:1], [generator], tuple(curve))

    basis, coefficients = fit_basis(data.maps, data.statistics.mean_map, rng, progress)
    training, validation = ((data.inputs[rows], coefficients[rows]) for rows in folds[0])
    first_regressor, fit_regressor = select_regressor(name, training, validation, seed, progress)
    regressors = [first_regressor]
    regressors += [fit_regressor(data.inputs[rows], coefficients[rows]) for rows, _ in folds[1:]]
    needs_refit = name != "basis" or data.workload_ids.max() + 1 < _MAX_REFIT_WORKLOADS
    final_regressor = fit_regressor(data.inputs, coefficients) if needs_refit else first_regressor
    return _FitResult(
        BasisEstimator(basis, final_regressor, data.statistics),
        folds,
        [BasisEstimator(basis, regressor, data.statistics) for regressor in regressors],
    )


def _validate_model_name(model: str, gan: GanOptions | None) -> ModelName:
    if model not in get_args(ModelName):
        raise InputError(f"There is no model {model!r}. Use {', '.join(get_args(ModelName))}.")
    if gan is not None and model != "gan":
        raise InputError(f"Width, epochs, batch size and checkpoint are the GAN's, not {model}'s.")
    return cast(ModelName, model)

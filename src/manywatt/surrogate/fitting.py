"""Fitting a surrogate to a table."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from manywatt.arrays import Bools, Floats, Ints
from manywatt.errors import InputError
from manywatt.surrogate.ensemble import Ensemble
from manywatt.surrogate.extrapolation import TrainingRange
from manywatt.surrogate.low_fidelity import LowFidelityModel, ModelRows
from manywatt.surrogate.model import MetricModel, Surrogate
from manywatt.surrogate.network import FlagNetwork, NetworkShape
from manywatt.surrogate.samples import Columns, Names, Samples, Table
from manywatt.surrogate.scale import Scale
from manywatt.surrogate.validation import Predictor, cross_validate
from manywatt.threads import limit_blas_threads

MODELS = ("blend", "high-only", "flag-network", "flag-network-log")
MAX_HIGH_ROWS = 3000


def fit_surrogate(
    table: Table,
    *,
    parameters: Names,
    high: Names,
    low: Names = (),
    model: str = "blend",
    categorical: Sequence[str] = (),
    ordered: Mapping[str, Sequence[str]] | None = None,
    status: str | None = None,
    layers: int = 1,
    neurons: int = 5,
    seed: int = 0,
) -> Surrogate:
    """Learn the `high` columns from the parameters and the `low` columns.

    Args:
        table: A frame, or a CSV or Parquet file. An empty cell means not simulated.
        parameters: The columns of the design parameters.
        high: The columns of the slow simulator's results.
        low: The columns of the fast simulator's results.
        model: One of `MODELS`.
        categorical: Numeric parameters that have no order.
        ordered: The levels, in order, of text parameters that have an order.
        status: The column that says which slow runs failed. Default: `status`, if there is one.
        layers: The hidden layers of a flag network.
        neurons: The neurons in each of those layers.
        seed: The random seed of the folds and a network's initial weights.
    """
    if model not in MODELS:
        raise InputError(f"there is no model {model!r}. Choose from {', '.join(MODELS)}.")
    shape = NetworkShape(layers, neurons)
    columns = Columns.from_names(parameters, () if model == "high-only" else low, high)
    is_network = model.startswith("flag-network")
    if is_network and len(columns.low) not in (0, len(columns.high)):
        raise InputError("a flag network needs one fast column for each slow one, in that order.")
    samples = Samples.from_table(
        table, columns, categorical=categorical, ordered=ordered, status=status, seed=seed
    )
    low_values = samples.low[:, :0] if is_network else samples.low

    with limit_blas_threads():
        low_model = LowFidelityModel.fit(samples.points, low_values)
        metrics = []
        for metric_index in range(len(columns.high)):
            design_indices = np.flatnonzero(~np.isnan(samples.high[:, metric_index]))[
                :MAX_HIGH_ROWS
            ]
            rows = low_model.impute_rows(samples.points[design_indices], low_values[design_indices])
            if is_network:
                fit = _create_network_fitter(
                    samples, metric_index, design_indices, shape, model.endswith("-log"), seed
                )
            else:
                fit = _create_ensemble_fitter(
                    rows, samples.high[design_indices, metric_index], low_model
                )
            metrics.append(_fit_metric(samples, metric_index, design_indices, rows, low_model, fit))
    has_low_result = ~np.isnan(low_values).all(axis=1)
    return Surrogate(
        model,
        columns,
        samples.encoder,
        low_model,
        samples.points[has_low_result],
        low_values[has_low_result],
        tuple(metrics),
        samples.points[samples.failed],
    )


_Fitter = Callable[[Bools], Predictor]
"""Fits a model to the designs that a mask selects."""


def _create_ensemble_fitter(
    rows: ModelRows, values: Floats, low_model: LowFidelityModel
) -> _Fitter:
    full_model = Ensemble.fit(rows, values, low_model)

    def fit_subset(mask: Bools) -> Ensemble:
        return (
            full_model
            if mask.all()
            else Ensemble.fit(rows.select_rows(mask), values[mask], low_model, template=full_model)
        )

    return fit_subset


def _create_network_fitter(
    samples: Samples,
    metric_index: int,
    design_indices: Ints,
    shape: NetworkShape,
    logarithmic: bool,
    seed: int,
) -> _Fitter:
    missing = np.full(len(samples.points), np.nan)
    low = samples.low[:, metric_index] if samples.columns.low else missing

    def fit_subset(mask: Bools) -> FlagNetwork:
        high = missing.copy()
        high[design_indices[mask]] = samples.high[design_indices[mask], metric_index]
        return FlagNetwork.fit(
            samples.points, low, high, shape=shape, logarithmic=logarithmic, seed=seed
        )

    return fit_subset


def _fit_metric(
    samples: Samples,
    metric_index: int,
    design_indices: Ints,
    rows: ModelRows,
    low_model: LowFidelityModel,
    fit: _Fitter,
) -> MetricModel:
    all_rows = np.ones(len(design_indices), dtype=bool)
    predictor = fit(all_rows)
    row_variants = [rows]
    if low_model.metrics:
        row_variants.append(
            ModelRows(rows.points, low_model.estimate_leave_one_out(rows.points), ~all_rows)
        )
    validations = cross_validate(fit, row_variants, samples.high[design_indices, metric_index])
    repeat_variance = _compute_repeat_variance(samples, metric_index, predictor.scale)
    name = samples.columns.high[metric_index]
    return MetricModel(
        name,
        len(design_indices),
        predictor,
        validations[0],
        validations[-1],
        repeat_variance,
        TrainingRange.from_rows(rows),
    )


def _compute_repeat_variance(samples: Samples, metric_index: int, scale: Scale) -> float:
    """Return the within-design variance of the slow metric `metric_index`, on `scale`."""
    means = samples.high[samples.design_of_row, metric_index]
    values = samples.high_by_row[:, metric_index]
    differences = scale.transform_values(values) - scale.transform_values(means)
    return float(np.nanmean(differences**2))

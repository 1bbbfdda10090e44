"""Saving and loading a surrogate, as nested records of the types listed here and nothing else."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from polars.exceptions import PolarsError

from manywatt.encoding import Encoder, NumericColumn
from manywatt.errors import InputError
from manywatt.files.models import load_model, save_model
from manywatt.surrogate.ensemble import Ensemble, InputTransform, Member, Mixture
from manywatt.surrogate.extrapolation import TrainingRange
from manywatt.surrogate.gaussian_process import GaussianProcess, ProcessInputs
from manywatt.surrogate.low_fidelity import LowFidelityMetric, LowFidelityModel, ModelRows
from manywatt.surrogate.main_effects import MainEffects
from manywatt.surrogate.model import MetricModel, Surrogate
from manywatt.surrogate.network import FlagNetwork
from manywatt.surrogate.samples import Columns
from manywatt.surrogate.scale import MAX_DEVIATIONS, Scale
from manywatt.surrogate.validation import Validation

_KIND = "surrogate"
_CORRUPTION_ERRORS = (
    ArithmeticError,
    AttributeError,
    LookupError,
    TypeError,
    ValueError,
    PolarsError,
)
_FORMAT = 2
# These classes' fields are the file format: to change one, raise the format number.
_RECORDS: dict[str, Any] = {
    "Blend": Ensemble,
    "Link": InputTransform,
    "CheapModel": LowFidelityModel,
    "CheapMetric": LowFidelityMetric,
    "Effects": MainEffects,
    "Inputs": ProcessInputs,
} | {
    record.__name__: record
    for record in (
        *(Surrogate, Columns, MetricModel, TrainingRange, Validation, Scale, FlagNetwork),
        *(Member, Mixture, GaussianProcess),
    )
}
_RECORD_NAMES = {record: name for name, record in _RECORDS.items()}
_FIELD_BY_KEY = {
    "cheap": "low_model",
    "link": "transform",
    "plan": "candidate_index",
    "bend": "exponent",
    "guide": "covariate",
    "guide_bend": "covariate_exponent",
    "reads_parameters": "uses_parameters",
    "settings": "log_hyperparameters",
    "least": "minimum",
}
_KEY_BY_FIELD = {field: key for key, field in _FIELD_BY_KEY.items()}
_ADDED_IN_FORMAT_2 = {"Surrogate": "failed_points", "MetricModel": "training_range"}


def save_surrogate(surrogate: Surrogate, path: str | Path) -> None:
    """Replace the file at `path` with `surrogate`."""
    arrays: dict[str, NDArray[Any]] = {}
    save_model(path, _KIND, _serialize_value(surrogate, arrays), arrays, format=_FORMAT)


def load_surrogate(path: str | Path) -> Surrogate:
    """The model that `save_surrogate` wrote to `path`."""
    saved = load_model(path, _KIND, newest_format=_FORMAT)
    try:
        surrogate: Surrogate = _deserialize_value(saved.meta, saved.arrays)
        if saved.format == 1:
            surrogate = _migrate_format_1(surrogate)
        _validate_surrogate(surrogate)
    except _CORRUPTION_ERRORS as error:
        raise InputError(f"{path}: the model is damaged. Fit it again.") from error
    return surrogate


def _migrate_format_1(surrogate: Surrogate) -> Surrogate:
    """Add `failed_points` and each `training_range`, which format 1 lacks, to `surrogate`."""
    encoder, low_count = surrogate.encoder, len(surrogate.low_model.metrics)
    width = len(encoder.outputs)
    extremes = np.array([np.zeros(width), np.ones(width)])  # of the 0/1 columns
    for column in encoder.columns:
        if isinstance(column, NumericColumn):
            bounds = np.array([column.least, column.most])
            bounds = bounds if column.knee is None else np.arcsinh(bounds / column.knee)
            extremes[:, encoder.outputs.index(column.name)] = (
                bounds - column.centre
            ) / column.spread
    metrics = []
    for metric in surrogate.metrics:
        members = metric.predictor.members if isinstance(metric.predictor, Ensemble) else ()
        inputs = [
            member.process.inputs.points for member in members if member.transform.uses_parameters
        ]
        points = inputs[0][:, :width] if inputs else extremes
        low_fidelity_values = np.outer([-MAX_DEVIATIONS, MAX_DEVIATIONS], np.ones(low_count))
        rows = ModelRows(points, low_fidelity_values, np.ones(len(points), dtype=bool))
        metrics.append(dataclasses.replace(metric, training_range=TrainingRange.from_rows(rows)))
    return dataclasses.replace(surrogate, metrics=tuple(metrics), failed_points=extremes[:0])


def _serialize_value(value: Any, arrays: dict[str, NDArray[Any]]) -> Any:
    if isinstance(value, np.ndarray):
        arrays[name := str(len(arrays))] = value
        return {"array": name}
    if isinstance(value, Encoder):
        return {"encoder": value.to_meta()}
    if type(value) in _RECORD_NAMES:
        names = getattr(value, "_fields", None) or [f.name for f in dataclasses.fields(value)]
        fields = {
            _KEY_BY_FIELD.get(name, name): _serialize_value(getattr(value, name), arrays)
            for name in names
        }
        return {"record": _RECORD_NAMES[type(value)], "fields": fields}
    return [_serialize_value(item, arrays) for item in value] if isinstance(value, tuple) else value


def _deserialize_value(value: Any, arrays: dict[str, NDArray[Any]]) -> Any:
    match value:
        case {"array": name}:
            if arrays[name].dtype.str not in ("<f8", "<i8"):
                raise TypeError(f"array {name} has the wrong type")
            return arrays[name]
        case {"encoder": meta}:
            return Encoder.from_meta(meta)
        case {"record": name, "fields": fields}:
            field_values = {
                _FIELD_BY_KEY.get(key, key): _deserialize_value(item, arrays)
                for key, item in fields.items()
            }
            for key, field_value in field_values.items():
                if isinstance(field_value, float | np.ndarray) and key != "known_low":
                    np.asarray_chkfinite(field_value)
            if name in _ADDED_IN_FORMAT_2:
                field_values.setdefault(_ADDED_IN_FORMAT_2[name], None)
            return _RECORDS[name](**field_values)
        case list():
            return tuple(_deserialize_value(item, arrays) for item in value)
    return value


def _validate_surrogate(surrogate: Surrogate) -> None:
    """Run a test prediction, so that a corrupt `surrogate` raises an error at load time."""
    points = np.ones((2, len(surrogate.encoder.outputs)))
    low_fidelity_values = np.outer([1.0, np.nan], np.ones(len(surrogate.low_model.metrics)))
    with np.errstate(all="raise", under="ignore"):
        results, _ = surrogate.predict_points(points, low_fidelity_values)
    with np.errstate(all="ignore"):
        surrogate.get_summary()
    names = (*surrogate.columns.low, *surrogate.columns.high)
    if not (
        np.isfinite(results).all()
        and len(results) == len(surrogate.columns.high) > 0
        and len(surrogate.low_model.metrics) in (0, len(surrogate.columns.low))
        and surrogate.known_low.shape == (len(surrogate.known_points), low_fidelity_values.shape[1])
        and surrogate.failed_points.shape[1:] == points.shape[1:]
        and list(surrogate.columns.parameters) == surrogate.encoder.inputs
        and all(isinstance(name, str) for name in names)
    ):
        raise ValueError("the parts do not fit together")

"""Saving and loading of power-map models."""

from pathlib import Path

import numpy as np
from pydantic import PositiveFloat

from manywatt.encoding import Encoder
from manywatt.errors import InputError
from manywatt.files import models
from manywatt.files.settings import Settings, validate_settings
from manywatt.powermap.estimators import BasisEstimator, Estimator
from manywatt.powermap.inputs import InputEncoder
from manywatt.powermap.map_statistics import MapStatistics
from manywatt.powermap.model import PowerMapModel, TrainingRecord
from manywatt.powermap.novelty import NoveltyDetector
from manywatt.powermap.options import ModelName
from manywatt.powermap.regressors import NamedArrays
from manywatt.powermap.uncertainty import Uncertainty
lazy from manywatt.powermap.gan.estimator import GanEstimator

_KIND = "powermap"
_FORMAT = 2  # adds the novelty detector and the optional fields of TrainingRecord
_MAX_MAGNITUDE = 1e18  # Squares must fit single precision.


class _ModelMetadata(Settings):
    """The fields are a saved model's keys."""

    name: ModelName
    encoder: Encoder
    deviation: PositiveFloat
    least: float
    most: float
    uncertainty: Uncertainty
    record: TrainingRecord
    die_mm: tuple[PositiveFloat, PositiveFloat] | None


def save_model(model: PowerMapModel, path: str | Path) -> None:
    """Save a model as a zip archive of JSON and arrays.

    Args:
        model: The result of `train_model` or `load_model`.
        path: The file to write or replace.
    """
    metadata = _ModelMetadata(
        name=model.name,
        encoder=model.input_encoder.encoder,
        deviation=model.statistics.deviation,
        least=model.statistics.minimum,
        most=model.statistics.maximum,
        uncertainty=model.uncertainty,
        record=model.record,
        die_mm=model.die_mm,
    )
    arrays = {
        "mean": model.statistics.mean_map,
        "limits": model.input_encoder.limits,
        **model.estimator.export_arrays(),
        **(model.novelty.export_arrays() if model.novelty else {}),
    }
    models.save_model(path, _KIND, metadata.model_dump(mode="json"), arrays, format=_FORMAT)


def load_model(path: str | Path) -> PowerMapModel:
    """Load a model.

    Args:
        path: A file from `save_model` or `manywatt powermap train`.
    """
    saved = models.load_model(path, _KIND, newest_format=_FORMAT)
    source = f"{path}: the model is damaged"
    metadata = validate_settings(dict(saved.meta), _ModelMetadata, source=source)
    try:
        model = _build_model(metadata, saved.arrays)
        _validate_arrays(model)
    except InputError:
        raise
    except (ValueError, IndexError, TypeError, ArithmeticError) as error:
        raise InputError(f"{source}: {error}.") from error
    return model


def _build_model(metadata: _ModelMetadata, arrays: NamedArrays) -> PowerMapModel:
    if not all((np.abs(array) < _MAX_MAGNITUDE).all() for array in arrays.values()):
        raise ValueError(f"it holds numbers that are not finite, or over {_MAX_MAGNITUDE:g}")
    statistics = MapStatistics(arrays["mean"], metadata.deviation, metadata.least, metadata.most)
    estimator: Estimator
    if metadata.name == "gan":
        estimator = GanEstimator.import_arrays(arrays, len(metadata.encoder.outputs), statistics)
    else:
        estimator = BasisEstimator.import_arrays(arrays, statistics)
    has_novelty = any(name.startswith("novelty.") for name in arrays)
    return PowerMapModel(
        metadata.name,
        InputEncoder(metadata.encoder, arrays["limits"]),
        estimator,
        statistics,
        metadata.uncertainty,
        NoveltyDetector.import_arrays(arrays) if has_novelty else None,
        metadata.record,
        metadata.die_mm,
    )


def _validate_arrays(model: PowerMapModel) -> None:
    """Predict at both input limits, which fails if the arrays' shapes or values are invalid."""
    encoder, limits = model.input_encoder.encoder, model.input_encoder.limits
    with np.errstate(all="raise", under="ignore"):
        model.input_encoder.encode_row(dict.fromkeys(encoder.inputs))
        maps, disagreements = model.estimator.estimate_maps(limits.astype(np.float32))
        outliers = model.novelty.detect_outliers(limits) if model.novelty else [False, False]
    shapes = maps.shape, disagreements.shape, np.shape(outliers), limits.shape
    if shapes != ((2, *model.statistics.mean_map.shape), (2,), (2,), (2, len(encoder.outputs))):
        raise ValueError("its arrays have inconsistent shapes")

"""Additional features from a table with one row per model."""

import math
import re
from pathlib import Path

from manywatt.errors import InputError
from manywatt.files.tables import match_columns, read_annotated_table
from manywatt.files.units import parse_unit_suffix, split_unit
from manywatt.workloads.features import METADATA_COLUMNS, PUBLISHED_FEATURES, FeatureValue
from manywatt.workloads.report import parse_model_name

_TEXT_FEATURES = ("model", "image_shape", "pooling_mode")
_TIME_ALIAS = "inference_time"  # as in Coral's own benchmark tables, in milliseconds
_SHAPE = re.compile(
    r"[(\[ ]*(?:1 ?[x,] ?)?([0-9]{1,6}) ?[x,] ?([0-9]{1,6})(?: ?[x,] ?[1-4])?[)\] ]*"
)


def read_side_table(path: str | Path) -> dict[str, dict[str, FeatureValue]]:
    """Return each model's non-null features, in the table's row order."""
    numeric_columns = [
        name for name in (*PUBLISHED_FEATURES, _TIME_ALIAS) if name not in _TEXT_FEATURES
    ]
    table, row_units, *_ = read_annotated_table(
        path,
        required=["model"],
        text_columns=_TEXT_FEATURES,
        numeric_columns=numeric_columns,
        get_unit=lambda name: "ms" if name == _TIME_ALIAS else parse_unit_suffix(name),
    )
    # The feature table has no row of units, so the unit of a user's column moves to its name.
    table = table.rename(
        {
            name: f"{name} ({unit.strip('()[] ')})"
            for name, unit in row_units.items()
            if name not in (*_TEXT_FEATURES, *numeric_columns) and not split_unit(name)[1]
        }
    )
    if "inference_time_ms" not in table.columns:
        table = table.rename({_TIME_ALIAS: "inference_time_ms"}, strict=False)
    table = match_columns(table, METADATA_COLUMNS, source=str(path))
    models: dict[str, dict[str, FeatureValue]] = {}
    for row_number, row in enumerate(
        table.drop(METADATA_COLUMNS, strict=False).to_dicts(), start=1
    ):
        location, name = f"{path}, data row {row_number}", row.pop("model")
        if not name:
            raise InputError(f"{location}: names no model.")
        values = validate_features(row, location)
        key = name if name.endswith(")") else parse_model_name(name)
        if models.setdefault(key, values) != values:
            raise InputError(f"{location}: {key} is listed again, with other values.")
    return models


def validate_features(values: dict[str, FeatureValue], location: str) -> dict[str, FeatureValue]:
    """Return the non-null values, with an image's shape as its side and pooling in lower case."""
    features: dict[str, FeatureValue] = {
        name: value for name, value in values.items() if value is not None
    }
    if "image_shape" in features:
        features["image_shape"] = _parse_image_side(str(features["image_shape"]), location)
    if "pooling_mode" in features:
        features["pooling_mode"] = str(features["pooling_mode"]).strip().lower()
    for name in features.keys() & set(PUBLISHED_FEATURES) - {"pooling_mode"}:
        value = features[name]
        if not (isinstance(value, int | float) and 0 <= value < 1e15):
            raise InputError(f"{location}: {name} is {value!r:.40}, not a number of zero or more.")
    return features


def _parse_image_side(text: str, location: str) -> float:
    if shape := _SHAPE.fullmatch(text.lower().replace("\N{MULTIPLICATION SIGN}", "x")):
        if min(int(shape[1]), int(shape[2])):
            return math.sqrt(int(shape[1]) * int(shape[2]))
    elif re.fullmatch(r"[0-9]{1,6}(\.[0-9]*)?", text.strip()):
        return float(text.strip())
    raise InputError(
        f"{location}: image_shape is {text!r:.40}, not a shape such as 224 or 224x224x3."
    )

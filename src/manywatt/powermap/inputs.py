"""Encoding of a feature table as a model's inputs."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from manywatt.arrays import AnyFloats
from manywatt.encoding import Encoder, NumericColumn
from manywatt.errors import InputError
from manywatt.files.stated_units import StatedUnits
from manywatt.files.tables import LIMIT_BYTES, match_columns, read_annotated_table
from manywatt.files.text import read_text
from manywatt.powermap.labels import find_label_columns, is_workload_name
from manywatt.workloads.features import METADATA_COLUMNS, add_operator_counts, is_count_column

_EXTRAPOLATION_FRACTION = 0.25  # of an input's training range
_RANGE_TOLERANCE = 0.05  # likewise. Without it, a small table flags many ordinary workloads
_MAX_FEATURES = 2000
_MAX_LISTED_NAMES = 10
_EMPTY_ROW = re.compile(r' *[",;|\t][",;|\t ]*')

FeatureSource = pl.DataFrame | str | Path


@dataclass(frozen=True)
class EncodedTable:
    """A validated feature table, with its matrix of inputs."""

    source: str
    table: pl.DataFrame
    features: list[str]
    inputs: AnyFloats

    def __len__(self) -> int:
        return len(self.inputs)

    def get_label_columns(self) -> list[str]:
        """Return the columns that name the rows, workload names first."""
        unused = self.table.drop(*self.features, *METADATA_COLUMNS, strict=False)
        return [*filter(is_workload_name, self.table.columns), *find_label_columns(unused)]

    def get_row_names(self) -> pl.Series:
        """Return the first label column, or else the row indices."""
        labels = self.get_label_columns()
        names = self.table[labels[0]] if labels else pl.int_range(len(self), eager=True)
        return names.cast(pl.String).fill_null("")


@dataclass(frozen=True)
class InputEncoder:
    encoder: Encoder
    limits: AnyFloats
    """[minimum or maximum, input]: inputs are clipped to this widened training range."""

    def encode_table(self, features: FeatureSource) -> EncodedTable:
        text_columns = [column.name for column in self.encoder.columns if column.levels]
        numeric_columns = [column.name for column in self.encoder.columns if not column.levels]
        table, source, units = _load_table(features, numeric_columns, text_columns)
        table = self._align_columns(units.convert_frame(table, self.encoder.units, source), source)
        inputs = self.encoder.transform(table, allow_unseen=True, source=source)
        return EncodedTable(source, table, self.encoder.inputs, self._clip_inputs(inputs))

    def encode_unpaired_table(self, features: FeatureSource) -> EncodedTable:
        """Encode a table for prediction, where no map count would reveal a skipped row."""
        workloads = self.encode_table(features)
        if not isinstance(features, pl.DataFrame) and not workloads.get_label_columns():
            _refuse_empty_rows(Path(features))
        return workloads

    def align_row(self, row: Mapping[str, Any]) -> Mapping[str, Any]:
        """Return `row` with every feature under its training name."""
        if row.keys() >= self._feature_names:
            return row
        table = pl.DataFrame([{str(name): cell for name, cell in row.items()}])
        return self._align_columns(table, "the row").row(0, named=True)

    def encode_row(self, row: Mapping[str, Any]) -> AnyFloats:
        return self._clip_inputs(self.encoder.transform_row(row)[None])

    def find_out_of_range_features(self, row: Mapping[str, Any]) -> tuple[str, ...]:
        """Return features outside their training range, and operators absent from training."""
        new_operators = [
            name
            for name in row.keys() - self._feature_names
            if is_count_column(str(name)) and _is_positive_count(row[name])
        ]
        return (*self.encoder.find_unfamiliar_columns(row), *sorted(new_operators))

    @cached_property
    def _feature_names(self) -> frozenset[str]:
        return frozenset(self.encoder.inputs)

    def _align_columns(self, table: pl.DataFrame, source: str) -> pl.DataFrame:
        names = self.encoder.inputs
        table = add_operator_counts(match_columns(table, names, source=source), names)
        if missing := [name for name in names if name not in table.columns]:
            unused = [name for name in table.columns if name not in names]
            hint = f" It has these that the model does not use: {format_names(unused)}."
            raise InputError(
                f"{source}: lacks features that the model was trained on: {format_names(missing)}."
                + (hint if unused else "")
            )
        return table

    def _clip_inputs(self, inputs: AnyFloats) -> AnyFloats:
        clipped: AnyFloats = np.minimum(np.maximum(inputs, self.limits[0]), self.limits[1])
        return clipped.astype(np.float32)


def fit_input_encoder(
    features: FeatureSource, ignore: Collection[str]
) -> tuple[InputEncoder, EncodedTable]:
    """Fit an encoder to all columns except labels and `ignore`, and encode `features` with it."""
    table, source, units = _load_table(features)
    table = match_columns(table, METADATA_COLUMNS, required=ignore, source=source)
    feature_table = table.drop({*ignore, *METADATA_COLUMNS}, strict=False)
    feature_table = feature_table.drop(find_label_columns(feature_table))
    if not 1 <= feature_table.width <= _MAX_FEATURES:
        raise InputError(
            f"{source}: has {feature_table.width:,} features, besides the columns that name its "
            f"rows. It needs 1 to {_MAX_FEATURES:,}."
        )
    encoder = Encoder.fit(feature_table, source=source)
    inputs = encoder.transform(feature_table, source=source)
    margin = _EXTRAPOLATION_FRACTION * np.ptp(inputs, axis=0)
    limits = np.array([inputs.min(axis=0) - margin, inputs.max(axis=0) + margin])
    columns = tuple(
        _widen_range(column) if isinstance(column, NumericColumn) else column
        for column in encoder.columns
    )
    workloads = EncodedTable(source, table, encoder.inputs, inputs.astype(np.float32))
    return InputEncoder(Encoder(columns=columns, units=units), limits), workloads


def format_names(names: Sequence[str]) -> str:
    omitted_count = len(names) - _MAX_LISTED_NAMES
    suffix = f" and {omitted_count:,} more" if omitted_count > 0 else ""
    return ", ".join(names[:_MAX_LISTED_NAMES]) + suffix


def _widen_range(column: NumericColumn) -> NumericColumn:
    """Add the tolerance to the range that is not flagged, on the scale that the model uses."""
    bounds = np.array([column.least, column.most])
    if column.knee is None:
        widened = bounds + _RANGE_TOLERANCE * np.ptp(bounds) * np.array([-1, 1])
    else:
        compressed = np.arcsinh(bounds / column.knee)
        compressed += _RANGE_TOLERANCE * np.ptp(compressed) * np.array([-1, 1])
        with np.errstate(over="ignore"):
            widened = np.nan_to_num(column.knee * np.sinh(compressed))
    return column.model_copy(update={"least": float(widened[0]), "most": float(widened[1])})


def _load_table(
    features: FeatureSource, numeric_columns: Sequence[str] = (), text_columns: Sequence[str] = ()
) -> tuple[pl.DataFrame, str, StatedUnits]:
    """Return the table, its name for error messages and its units."""
    if not isinstance(features, pl.DataFrame):
        table = read_annotated_table(
            features, numeric_columns=numeric_columns, text_columns=text_columns
        )
        return table.frame, str(features), StatedUnits.from_table(table)
    if features.is_empty():
        raise InputError("The table of features is empty.")
    return features, "the table", StatedUnits()


def _refuse_empty_rows(path: Path) -> None:
    """Raise `InputError` if a data row has only separators: skipping it would shift indices."""
    data_lines = read_annotated_table(path).lines
    if skipped := sorted(set(range(data_lines[0], data_lines[-1])).difference(data_lines)):
        lines = read_text(path, limit_bytes=LIMIT_BYTES).split("\n")
        for number in (number for number in skipped if _EMPTY_ROW.fullmatch(lines[number - 1])):
            raise InputError(
                f"{path}, line {number}: every cell is empty, and no column names the rows, so it "
                "is unclear whether this is a workload. Delete it, or add a column 'model'."
            )


def _is_positive_count(count: object) -> bool:
    """Return whether `count`, a number or numeric text, is positive."""
    try:
        return float(str(count)) > 0
    except ValueError:
        return False

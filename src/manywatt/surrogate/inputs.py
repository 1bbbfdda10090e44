"""Encoding of design parameters as model inputs."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
import polars as pl

from manywatt.encoding import Encoder, NumericColumn
from manywatt.errors import InputError
from manywatt.files.numbers import looks_like_number

_SIZE_RATIO = 3


def fit_encoder(
    parameters: pl.DataFrame,
    *,
    categorical: Collection[str] = (),
    ordered: Mapping[str, Sequence[str]] | None = None,
    source: str = "the table",
) -> Encoder:
    """Fit an `Encoder` to `parameters`, with a log scale for wide-ranging positive integers."""
    encoder = Encoder.fit(parameters, categorical=categorical, ordered=ordered, source=source)
    return Encoder(
        columns=tuple(
            _use_log_scale(column, parameters[column.name])
            if isinstance(column, NumericColumn) and not column.levels
            else column
            for column in encoder.columns
        )
    )


def refuse_units_row(frame: pl.DataFrame, source: str) -> None:
    """Raise `InputError` if the first row of `frame` is text above numeric columns."""
    non_null_columns = (
        [column for column in frame if column[0] is not None] if frame.height > 1 else []
    )
    if frame.width > 1 and non_null_columns and all(map(_is_word_above_numbers, non_null_columns)):
        raise InputError(
            f"{source}, data row 1: {non_null_columns[0][0]!r:.40} in the column "
            f"{non_null_columns[0].name} looks like part of a row of units. "
            "Delete the row or, if it is data, move it down."
        )


def _is_word_above_numbers(column: pl.Series) -> bool:
    if column.dtype != pl.String or looks_like_number(column[0]):
        return False
    return all(map(looks_like_number, column[1:].drop_nulls().unique()))


def _use_log_scale(column: NumericColumn, cells: pl.Series) -> NumericColumn:
    values = cells.cast(pl.Float64).to_numpy()
    values = values[np.isfinite(values)]
    if not values.size or (values % 1).any() or not 0 < values.min() <= values.max() / _SIZE_RATIO:
        return column
    knee = float(values.min()) / 1024
    logs = np.arcsinh(values / knee)
    updates = {"knee": knee, "centre": float(logs.mean()), "spread": float(logs.std())}
    return column.model_copy(update=updates)

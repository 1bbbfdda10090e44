"""The surrogate as a scikit-learn regressor."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any, Self, cast

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from manywatt.arrays import Floats
from manywatt.errors import InputError
from manywatt.surrogate.fitting import fit_surrogate

Column = str | int


class SurrogateRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """`X` holds the parameters and the fast results, and `y` the slow ones. NaN: not simulated.

    `X` is an array or a data frame. `low`, `categorical` and `ordered` give its columns by name or
    position. After `fit`, `surrogate_` is the `Surrogate`.
    """

    def __init__(
        self,
        *,
        low: Column | Sequence[Column] = (),
        model: str = "blend",
        categorical: Sequence[Column] = (),
        ordered: Mapping[Column, Sequence[str]] | None = None,
        layers: int = 1,
        neurons: int = 5,
        random_state: int = 0,
    ) -> None:
        self.low = low
        self.model = model
        self.categorical = categorical
        self.ordered = ordered
        self.layers = layers
        self.neurons = neurons
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:  # noqa: N803
        frame, targets = _convert_to_frame(X), np.asarray(y, dtype=np.float64)
        if targets.ndim not in (1, 2) or len(targets) != frame.height:
            raise InputError(f"X has {frame.height} rows, but y has the shape {targets.shape}.")

        def get_name(column: Column) -> str:
            return column if isinstance(column, str) else frame.columns[column]

        low_columns = self.low if np.ndim(self.low) else [self.low]
        low = [get_name(column) for column in cast(Sequence[Column], low_columns)]
        high = {f"y[{i}]": column for i, column in enumerate(targets.reshape(len(targets), -1).T)}
        self.surrogate_ = fit_surrogate(
            frame.with_columns(**high),
            parameters=[column for column in frame.columns if column not in low],
            low=low,
            high=list(high),
            model=self.model,
            categorical=[get_name(column) for column in self.categorical],
            ordered={get_name(column): levels for column, levels in (self.ordered or {}).items()},
            layers=self.layers,
            neurons=self.neurons,
            seed=self.random_state,
        )
        self._names = frame.columns
        self.n_features_in_, self._target_shape = frame.width, targets.shape[1:]
        return self

    def predict(self, X: Any) -> Floats:  # noqa: N803
        return self._predict_columns(X)[0]

    def predict_interval(self, X: Any) -> tuple[Floats, Floats]:  # noqa: N803
        """The lower and the upper ends of the 90% intervals."""
        _, lower, upper = self._predict_columns(X)
        return lower, upper

    def _predict_columns(self, rows: Any) -> list[Floats]:
        check_is_fitted(self)
        frame = _convert_to_frame(rows)
        if not hasattr(rows, "columns"):
            if frame.width != self.n_features_in_:
                raise InputError(
                    f"X has {frame.width} columns, but had {self.n_features_in_} in fit."
                )
            frame.columns = self._names
        table = self.surrogate_.predict(frame).to_numpy()
        return [table[:, part::3].reshape(len(table), *self._target_shape) for part in range(3)]


def _convert_to_frame(rows: Any) -> pl.DataFrame:
    if isinstance(rows, pl.DataFrame):
        return rows
    if hasattr(rows, "columns"):
        columns = {str(name): np.asarray(rows[name]) for name in rows.columns}
    else:
        array = rows if isinstance(rows, np.ndarray) else np.array(rows, dtype=object)
        if array.ndim != 2:
            raise InputError(f"X must have rows and columns, but has the shape {array.shape}.")
        columns = {f"x{index}": column for index, column in enumerate(array.T)}
    return pl.DataFrame([_convert_to_series(name, column) for name, column in columns.items()])


def _convert_to_series(name: str, column: Any) -> pl.Series:
    if column.dtype.kind == "U":  # NumPy turns the numbers of a row with a word into text
        with contextlib.suppress(ValueError):
            column = column.astype(np.float64)
    if column.dtype != object:
        return pl.Series(name, column)
    return pl.Series(name, [None if cell != cell else cell for cell in column], strict=False)

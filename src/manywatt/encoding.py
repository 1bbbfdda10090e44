"""Encode a table's columns as a model's input. An encoder is fitted once, and saved with it."""

import functools
import math
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from typing import Annotated, Any, Literal, NoReturn, Self

import numpy as np
import polars as pl
from pydantic import Field

from manywatt.arrays import Bools, Floats
from manywatt.errors import InputError
from manywatt.files.settings import Settings, validate_settings
from manywatt.files.stated_units import StatedUnits
from manywatt.files.tables import match_columns

CATEGORY_LIMIT = 1000

# More different quantities than this are measurements. The second is for those that seldom repeat.
_MAX_QUANTITY_LEVELS, _MAX_UNIQUE_QUANTITY_LEVELS = 16, 8
_MAX_MAGNITUDE = 1e300  # so that sums stay finite; some tools write 1.8e308 for "unknown"
_ESTIMATE_PREFIX = r"(?i:about|~)\s*"
_NUMBER = r"[-+\u2212]?[.,]?\d+([.,' ]\d{3})*([.,]\d+)?([eE][-+]?\d+)?"
_UNIT = r"[\pL\s%°/()\[\]*?+]*([\pL^][23²³])?\.?"
# `0.5MiB`, `<5 ms` and `peak 0.5`, but not the names `v1`, `4x4` and `run 7`.
_PREFIX = rf"{_ESTIMATE_PREFIX}|[<>=≤≥≈\p{{Sc}}]+\s*"
_QUANTITY = rf"^\s*(({_PREFIX})?{_NUMBER}|[\pL\s]+[\s:=]-?\d+[.,]\d+){_UNIT}$"

Scale = Literal["standard", "unit", "none"]


class NumericColumn(Settings):
    """Becomes `(value - centre) / spread`, and a 0/1 flag if training saw missing cells."""

    kind: Literal["numeric"] = "numeric"
    name: str
    # Values first pass through asinh(value / knee): a logarithm that also takes zero and less.
    knee: float | None = Field(gt=0)
    centre: float
    spread: float = Field(gt=0)
    least: float
    median: float
    most: float
    flags_missing: bool
    levels: tuple[str, ...] = ()  # the names, if the numbers are the ranks of ordered categories

    @property
    def outputs(self) -> list[str]:
        return [self.name, f"{self.name} missing"] if self.flags_missing else [self.name]


class CategoricalColumn(Settings):
    """Becomes one 0/1 column a level. The level of missing cells is the empty string."""

    kind: Literal["categorical"] = "categorical"
    name: str
    levels: tuple[str, ...] = Field(min_length=1)

    @property
    def outputs(self) -> list[str]:
        return [f"{self.name}={level}" for level in self.levels]


Column = Annotated[NumericColumn | CategoricalColumn, Field(discriminator="kind")]


class Encoder(Settings):
    """Turns rows into a matrix of finite floats."""

    columns: tuple[Column, ...] = Field(min_length=1)
    units: StatedUnits = Field(
        default=StatedUnits(), exclude_if=lambda units: units == StatedUnits()
    )
    """Of the training table, where they are not part of the columns' names."""

    @classmethod
    def fit(
        cls,
        frame: pl.DataFrame,
        *,
        scale: Scale = "standard",
        compress: bool = True,
        categorical: Collection[str] = (),
        ordered: Mapping[str, Sequence[str]] | None = None,
        units: StatedUnits | None = None,
        source: str = "the table",
    ) -> Self:
        """Learn every column of `frame`.

        `scale` gives numbers mean 0 and deviation 1 ("standard"), the range 0 to 1 ("unit"), or
        leaves them. `compress` takes the logarithm of the columns that it makes less skewed.
        Text and Booleans are categories, as are the numbers named in `categorical`. Enum columns
        and those in `ordered`, which lists their levels from least to most, become ranks.
        `units` are recorded for `StatedUnits.convert_frame`.
        """
        if frame.is_empty():
            raise InputError(f"{source}: has no rows or no columns to learn from.")
        columns: list[Column] = []
        for column in frame:
            levels = tuple((ordered or {}).get(column.name, ()))
            if not levels and isinstance(column.dtype, pl.Enum):
                levels = tuple(column.dtype.categories)
            if column.name in categorical:
                columns.append(_fit_categorical(column, source))
            elif levels or column.dtype.is_numeric() or column.null_count() == len(column):
                columns.append(_fit_numeric(column, scale, compress and not levels, levels, source))
            else:
                _refuse_mistyped_numbers(column, source)
                columns.append(_fit_categorical(column, source))
        return cls(columns=tuple(columns), units=units or StatedUnits())

    @classmethod
    def from_meta(cls, meta: Any, *, source: str = "the model") -> Self:
        """Restore an encoder from the result of `to_meta`."""
        return validate_settings(meta, cls, source=source)

    def to_meta(self) -> dict[str, Any]:
        """Return the encoder as JSON values, for a saved model."""
        return self.model_dump(mode="json")

    @property
    def inputs(self) -> list[str]:
        """The table's columns that are read."""
        return [column.name for column in self.columns]

    @property
    def outputs(self) -> list[str]:
        """A name for each column of the matrix."""
        return [name for column in self.columns for name in column.outputs]

    @property
    def origins(self) -> list[int]:
        """For each column of the matrix, its position in `inputs`."""
        return [index for index, column in enumerate(self.columns) for _ in column.outputs]

    def transform(
        self, frame: pl.DataFrame, *, allow_unseen: bool = False, source: str = "the table"
    ) -> Floats:
        """Return the matrix `[row, output]`. Columns are found by name, and others are ignored.

        A new category, or a missing cell in a column that had none in training, is refused. With
        `allow_unseen` it sets no category's flag, or counts as the column's median.
        """
        frame = match_columns(frame, (), required=self.inputs, source=source)
        values = np.empty((frame.height, len(self.columns)))
        for index, column in enumerate(self.columns):
            cells = frame.get_column(column.name)
            if not column.levels:
                _refuse_text(cells, source)
            values[:, index] = _convert_column(cells, column.levels)
            unseen = ~np.isfinite(values[:, index])
            if isinstance(column, NumericColumn) and column.flags_missing:
                unseen &= cells.is_not_null().to_numpy() if column.levels else False
            if not allow_unseen and unseen.any():
                known_values = ", ".join(filter(None, column.levels[:12])) or "finite numbers"
                _refuse_cell(cells, unseen, f"but the model knows only {known_values}", source)
        with np.errstate(over="ignore"):
            matrix = self._vectorized.apply(values)
        for output in np.flatnonzero(np.isinf(matrix).any(axis=0)):
            cells = frame.get_column(self.inputs[self.origins[output]])
            _refuse_cell(
                cells, np.isinf(matrix[:, output]), "too far from the training data", source
            )
        return matrix

    def transform_row(self, row: Mapping[str, Any]) -> Floats:
        """Encode one row as `transform` does with `allow_unseen`, faster. Names must be exact."""
        matrix = self._vectorized.apply(np.array([self._convert_row(row)]))
        return matrix.reshape(-1)

    def find_unfamiliar_columns(self, row: Mapping[str, Any]) -> list[str]:
        """Return the columns in which `row` is out of range, newly missing or a new level."""
        return [
            column.name
            for column, value in zip(self.columns, self._convert_row(row), strict=True)
            if not _is_familiar(value, column)
        ]

    def _convert_row(self, row: Mapping[str, Any]) -> list[float]:
        values = []
        for column in self.columns:
            try:
                cell = row[column.name]
                if column.levels:
                    values.append(_find_level_index(cell, column.levels))
                else:
                    values.append(math.nan if cell is None or cell == "" else float(cell))
            except KeyError:
                raise InputError(f"The row has no {column.name!r}.") from None
            except TypeError, ValueError:
                raise InputError(f"{column.name} is {cell!r:.60}, not a number.") from None
        return values

    @functools.cached_property
    def _vectorized(self) -> _VectorizedEncoder:
        return _VectorizedEncoder(self.columns)


class _VectorizedEncoder:
    """The columns' parameters as arrays, so that one row costs as few NumPy calls as many rows."""

    def __init__(self, columns: Sequence[Column]) -> None:
        numeric, flags, levels = [], [], []
        self.width = 0
        for origin, column in enumerate(columns):
            if isinstance(column, CategoricalColumn):
                levels += [(origin, self.width + n, n) for n in range(len(column.levels))]
            else:
                numeric.append((origin, self.width))
                flags += [(origin, self.width + 1)] * column.flags_missing
            self.width += len(column.outputs)
        self.numeric_in, self.numeric_out = np.array(numeric, dtype=int).reshape(-1, 2).T
        self.flag_in, self.flag_out = np.array(flags, dtype=int).reshape(-1, 2).T
        self.level_in, self.level_out, self.level = np.array(levels, dtype=int).reshape(-1, 3).T
        numeric_columns = [column for column in columns if isinstance(column, NumericColumn)]
        self.compressed = np.array(
            [column.knee is not None for column in numeric_columns], dtype=bool
        )
        self.knee = np.array([column.knee or 1.0 for column in numeric_columns])
        self.median = np.array([column.median for column in numeric_columns])
        self.centre = np.array([column.centre for column in numeric_columns])
        self.spread = np.array([column.spread for column in numeric_columns])

    def apply(self, values: Floats) -> Floats:
        """Encode `values[row, input]`, in which a level is its index and NaN is missing."""
        missing = ~np.isfinite(values)
        numbers = np.where(missing[:, self.numeric_in], self.median, values[:, self.numeric_in])
        np.arcsinh(numbers / self.knee, out=numbers, where=self.compressed)
        matrix = np.empty((len(values), self.width))
        matrix[:, self.numeric_out] = (numbers - self.centre) / self.spread
        matrix[:, self.flag_out] = missing[:, self.flag_in]
        matrix[:, self.level_out] = values[:, self.level_in] == self.level
        return matrix


def _is_familiar(value: float, column: Column) -> bool:
    if isinstance(column, CategoricalColumn):
        return math.isfinite(value)
    return column.least <= value <= column.most if math.isfinite(value) else column.flags_missing


def _fit_numeric(
    column: pl.Series, scale: Scale, compress: bool, levels: tuple[str, ...], source: str
) -> NumericColumn:
    values = _convert_column(column, levels)
    if (is_too_large := np.isfinite(values) & (np.abs(values) > _MAX_MAGNITUDE)).any():
        _refuse_cell(
            column,
            is_too_large,
            "too large to be a measurement. Leave an unknown value empty",
            source,
        )
    finite_values = values[np.isfinite(values)]
    if not finite_values.size:
        finite_values = np.zeros(1)
    knee = _choose_knee(finite_values) if compress else None
    compressed = finite_values if knee is None else np.arcsinh(finite_values / knee)
    centre, spread = 0.0, 1.0
    if scale != "none":
        centre = float(compressed.mean() if scale == "standard" else compressed.min())
        if compressed.min() < compressed.max():
            spread = (
                _compute_deviation(compressed) if scale == "standard" else float(np.ptp(compressed))
            )
    return NumericColumn(
        name=column.name,
        knee=knee,
        centre=centre,
        spread=spread or 1.0,
        least=float(finite_values.min()),
        median=float(np.median(finite_values)),
        most=float(finite_values.max()),
        flags_missing=column.has_nulls() if levels else not np.isfinite(values).all(),
        levels=levels,
    )


def _fit_categorical(column: pl.Series, source: str) -> CategoricalColumn:
    spellings = sorted({_format_label(cell) for cell in column.unique()})
    levels = sorted({normalize_label(label): label for label in spellings}.values())
    if len(levels) > CATEGORY_LIMIT:
        raise InputError(
            f"{source}: column {column.name} has {len(levels):,} different values, but the limit "
            f"for categories is {CATEGORY_LIMIT:,}. Leave it out if it only names the rows."
        )
    return CategoricalColumn(name=column.name, levels=tuple(levels))


def _choose_knee(values: Floats) -> float | None:
    """Return a knee for the logarithm, if that would leave the values markedly less skewed."""
    magnitudes = np.abs(values[values != 0])
    if len(np.unique(values)) < 3:
        return None
    # Far below positive values the curve is a true logarithm; zero must stay near the others.
    knee = magnitudes.min() / 1024 if values.min() > 0 else np.quantile(magnitudes, 0.1)
    knee = float(max(knee, magnitudes.max() * 1e-100, 1e-300))
    return (
        knee
        if _compute_skewness(np.arcsinh(values / knee)) < 0.7 * _compute_skewness(values) - 0.05
        else None
    )


def _compute_deviation(values: Floats) -> float:
    largest = np.abs(values).max()
    return float((values / largest).std() * largest)


def _compute_skewness(values: Floats) -> float:
    spread = _compute_deviation(values)
    return float(abs(np.mean(((values - values.mean()) / spread) ** 3))) if spread else 0.0


def _convert_column(column: pl.Series, levels: Sequence[str]) -> Floats:
    """Return the cells as numbers, or as indices in `levels` if there are any."""
    if not levels:
        return column.cast(pl.Float64, strict=False).to_numpy()
    cells = column.to_list()
    positions = {cell: _find_level_index(cell, levels) for cell in set(cells)}
    return np.array([positions[cell] for cell in cells], dtype=np.float64)


def _format_label(cell: object) -> str:
    if cell is None or cell != cell:
        return ""
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def _find_level_index(cell: object, levels: Sequence[str]) -> float:
    label = _format_label(cell)
    if label in levels:
        return levels.index(label)
    normalized, normalized_levels = normalize_label(label), list(map(normalize_label, levels))
    return normalized_levels.index(normalized) if normalized in normalized_levels else math.nan


def normalize_label(label: str) -> str:
    """Return `label` in NFKC form, case-folded and without a trailing ".0", for comparison."""
    return unicodedata.normalize("NFKC", label).casefold().removesuffix(".0")


def _find_text_cells(column: pl.Series) -> Bools:
    return (column.cast(pl.Float64, strict=False).is_null() & column.is_not_null()).to_numpy()


def _refuse_text(column: pl.Series, source: str) -> None:
    if not column.dtype.is_numeric() and (text := _find_text_cells(column)).any():
        _refuse_cell(column, text, "but the column needs numbers", source)


def _refuse_mistyped_numbers(column: pl.Series, source: str) -> None:
    """Raise `InputError` if `column` is text only because some of its numbers are mistyped."""
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object):
        raise InputError(f"{source}: column {column.name} holds neither numbers nor text.")
    if column.dtype != pl.String:
        return
    distinct = column.drop_nulls().unique()
    texts = distinct.filter(_find_text_cells(distinct))
    number_count = len(distinct) - len(texts)
    # `1.2x` and `about 5` are mistyped numbers, but `fp16` is a category.
    mistyped = number_count > len(texts) and texts.str.contains(r"\b\d").any()
    if mistyped or number_count > 12 * len(texts):
        _refuse_text(column, source)
    if len(texts) and _are_measurements(distinct, column.count()):
        has_text = _find_text_cells(column.str.replace_all("[,' ]", ""))
        cause = "but the column holds measurements, not categories. Write plain numbers in one unit"
        _refuse_cell(
            column, has_text if has_text.any() else _find_text_cells(column), cause, source
        )


def contains_quantities(column: pl.Series) -> bool:
    """Whether most of a text column's different values are numbers, with or without a unit."""
    distinct = column.drop_nulls().unique()
    return 2 * distinct.str.contains(_QUANTITY).sum() > len(distinct)


def _are_measurements(distinct: pl.Series, cell_count: int) -> bool:
    """Return whether the `distinct` values are quantities, and numerous or approximate."""
    limit = _MAX_UNIQUE_QUANTITY_LEVELS if 2 * len(distinct) > cell_count else _MAX_QUANTITY_LEVELS
    is_estimated = distinct.str.contains(rf"^\s*{_ESTIMATE_PREFIX}{_NUMBER}").any()
    return (len(distinct) > limit or is_estimated) and contains_quantities(distinct)


def _refuse_cell(column: pl.Series, invalid: Bools, cause: str, source: str) -> NoReturn:
    row = int(np.argmax(invalid))
    cell = "empty" if column[row] is None else f"{column[row]!r:.60}"
    raise InputError(f"{source}, data row {row + 1}: {column.name} is {cell}, {cause}.")

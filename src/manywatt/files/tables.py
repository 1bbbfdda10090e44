"""Reading and writing CSV and Parquet tables, including spreadsheet exports."""

import io
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import NamedTuple

import polars as pl

from manywatt.errors import InputError
from manywatt.files.atomic import replace_atomically, write_text
from manywatt.files.column_units import extract_units_row, plan_conversions
from manywatt.files.formulas import escape_formulas, unescape_formulas
from manywatt.files.layout import CELL_LIMIT, open_sheet
from manywatt.files.numbers import Origin, parse_numbers
from manywatt.files.table_trimming import drop_row_numbers, extract_table_cells, match_columns
from manywatt.files.text import MEGABYTE, read_bytes, read_text
from manywatt.files.units import convert_unit, parse_unit_suffix
from manywatt.files.workbooks import refuse_workbook

__all__ = [
    "AnnotatedTable",
    "match_columns",
    "read_annotated_table",
    "read_table",
    "to_csv",
    "write_table",
]

LIMIT_BYTES = 2048 * MEGABYTE

_TEXT_TYPES = (pl.String, pl.Categorical, pl.Enum)


class AnnotatedTable(NamedTuple):
    """A table with the units, titles and line numbers from its file."""

    frame: pl.DataFrame
    units: dict[str, str]
    """The row of units by column name, without the columns that were converted."""
    titles: tuple[str, ...]
    """The text of each line above the header."""
    lines: pl.Series
    """The line number of each row. In Parquet, the row number."""


def read_table(
    path: str | Path,
    *,
    required: Sequence[str] = (),
    text_columns: Sequence[str] = (),
    numeric_columns: Sequence[str] = (),
    rest_numeric: bool = False,
    get_unit: Callable[[str], str | None] = parse_unit_suffix,
    label_column: str | None = None,
) -> pl.DataFrame:
    """Read a table with at least one row. Empty cells and NaN become null.

    The names given are found whatever their case and spacing, and are returned as given. A column
    that states another unit is converted: `time (ms)` is returned as a requested `time_s`.

    Args:
        path: Parquet if the suffix is `.parquet` or `.pq`, otherwise delimited text.
        required: The columns that must exist.
        text_columns: The columns that stay text.
        numeric_columns: The columns in which a cell that is not a number is refused.
        rest_numeric: Whether all columns but `text_columns` are numeric.
        get_unit: Gives the unit that is expected under a name, or None.
        label_column: The name for a first column of text whose header cell is empty.
    """
    return read_annotated_table(
        path,
        required=required,
        text_columns=text_columns,
        numeric_columns=numeric_columns,
        rest_numeric=rest_numeric,
        get_unit=get_unit,
        label_column=label_column,
    ).frame


def read_annotated_table(
    path: str | Path,
    *,
    required: Sequence[str] = (),
    text_columns: Sequence[str] = (),
    numeric_columns: Sequence[str] = (),
    rest_numeric: bool = False,
    get_unit: Callable[[str], str | None] = parse_unit_suffix,
    label_column: str | None = None,
) -> AnnotatedTable:
    """Read a table as `read_table` does, with its units, titles and line numbers."""
    frame, origin, units = _read_cells(path, required, label_column)
    requested = list(dict.fromkeys([*required, *text_columns, *numeric_columns]))
    matched = match_columns(frame, requested, source=origin.source)
    units = {
        new: units[old]
        for old, new in zip(frame.columns, matched.columns, strict=True)
        if old in units
    }
    frame = drop_row_numbers(matched, keep=requested)

    non_text = [name for name in frame.columns if name not in text_columns]
    requested_numbers = [name for name in requested if name not in text_columns]
    conversions = plan_conversions(non_text, requested_numbers, get_unit, units, origin)
    new_names = {name: conversion.name for name, conversion in conversions.items()}
    match_columns(frame.rename(new_names), (), required=required, source=origin.source)
    scaled = [
        name
        for name, column_conversion in conversions.items()
        if column_conversion.source != column_conversion.target
    ]
    renamed = [
        name
        for name, column_conversion in conversions.items()
        if column_conversion.name in numeric_columns
    ]
    numeric = {*(non_text if rest_numeric else numeric_columns), *scaled, *renamed}
    parse = _parse_parquet_columns if _is_parquet(path) else _parse_text_columns
    frame = parse(frame, origin, text_columns, numeric)
    frame = frame.with_columns(
        convert_unit(frame[name], conversions[name].source, conversions[name].target)
        for name in scaled
    ).rename(new_names)
    frame = frame.with_columns(pl.selectors.float().fill_nan(None))
    units = {name: unit for name, unit in units.items() if name not in conversions}
    return AnnotatedTable(frame, units, origin.titles, origin.lines)


def write_table(frame: pl.DataFrame, path: str | Path) -> None:
    """Replace `path` with the table: Parquet or tab-separated by its suffix, otherwise CSV."""
    refuse_workbook(path)
    if not _is_parquet(path):
        separator = "\t" if Path(path).suffix.lower() == ".tsv" else ","
        write_text(path, to_csv(frame, separator=separator))
        return
    # Through memory, because Polars reports a full disk as an error of its own.
    data = io.BytesIO()
    frame.write_parquet(data)
    with replace_atomically(path) as temporary_path:
        temporary_path.write_bytes(data.getbuffer())


def to_csv(frame: pl.DataFrame, *, separator: str = ",") -> str:
    """Return CSV in which text that a spreadsheet would run as a formula is escaped."""
    names = escape_formulas(pl.Series(frame.columns, dtype=pl.String))
    # Unnamed, because Polars takes a name such as `^a$` for a pattern.
    columns = {
        name: escape_formulas(column.alias("").cast(pl.String))
        if column.dtype in _TEXT_TYPES
        else column
        for name, column in zip(names, frame, strict=True)
    }
    return pl.DataFrame(columns).write_csv(separator=separator)


def _is_parquet(path: str | Path) -> bool:
    return Path(path).suffix.lower() in (".parquet", ".pq")


def _read_cells(
    path: str | Path, required: Sequence[str], label_column: str | None
) -> tuple[pl.DataFrame, Origin, dict[str, str]]:
    """Return the unparsed table, its origin and its row of units."""
    refuse_workbook(path)
    if _is_parquet(path):
        frame, origin = _read_parquet(path)
    else:
        sheet = open_sheet(read_text(path, limit_bytes=LIMIT_BYTES), str(path))
        frame, origin = extract_table_cells(sheet, required, label_column)
    if frame.is_empty():
        raise InputError(f"{path}: the table has no rows below its header.")
    for name in frame.columns:
        if name == "*" or (name.startswith("^") and name.endswith("$")):  # patterns, to Polars
            raise InputError(f"{path}: {name!r} cannot be a column's name. Rename the column.")
    return (frame, origin, {}) if _is_parquet(path) else extract_units_row(frame, origin)


def _parse_text_columns(
    frame: pl.DataFrame, origin: Origin, text_columns: Sequence[str], numeric: Collection[str]
) -> pl.DataFrame:
    candidates = [column for column in frame if column.name not in text_columns]
    frame = frame.with_columns(parse_numbers(candidates, origin, required=numeric))
    return frame.with_columns(
        unescape_formulas(column) for column in frame if column.dtype == pl.String
    )


def _parse_parquet_columns(
    frame: pl.DataFrame, origin: Origin, text_columns: Sequence[str], numeric: Collection[str]
) -> pl.DataFrame:
    texts = [_cast_to_text(column, origin) for column in frame if column.name in text_columns]
    unparsed = [
        _cast_to_text(column, origin)
        for column in frame
        if column.name in numeric and not column.dtype.is_numeric()
    ]
    return frame.with_columns(*texts, *parse_numbers(unparsed, origin, required=numeric))


def _read_parquet(path: str | Path) -> tuple[pl.DataFrame, Origin]:
    data = read_bytes(path, limit_bytes=LIMIT_BYTES)
    try:
        scan = pl.scan_parquet(io.BytesIO(data))
        if scan.select(pl.len()).collect().item() * len(scan.collect_schema()) > CELL_LIMIT:
            raise InputError(f"{path}: has more than the limit of {CELL_LIMIT:,} cells.")
        frame = scan.collect()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{path}: not a Parquet file, or damaged: {cause}.") from error
    frame = frame.drop("__index_level_0__", strict=False)  # the row labels of pandas
    rows = pl.int_range(1, frame.height + 1, eager=True)
    return frame, Origin(str(path), rows, counted_in="row")


def _cast_to_text(column: pl.Series, origin: Origin) -> pl.Series:
    try:
        return column.cast(pl.String)
    except pl.exceptions.PolarsError as error:
        location = f"{origin.source}, column {column.name}"
        raise InputError(f"{location}: holds {column.dtype}, not numbers or text.") from error

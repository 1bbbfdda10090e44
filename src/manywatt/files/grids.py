"""Parsing of a headerless numeric matrix, as exported by cameras and scripts."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from manywatt.arrays import Floats
from manywatt.errors import InputError
from manywatt.files.layout import Sheet, open_sheet, read_cells
from manywatt.files.numbers import Origin, looks_like_number, parse_numbers

_MIN_AXIS_LENGTH = 4
# In steps of the axis. Positions are rounded when they are written.
_AXIS_TOLERANCE = 0.3
_AXIS_CONTRAST = 3.0


def parse_grid(text: str, *, source: str) -> Floats:
    """Return the matrix without its titles, labels and axes. Empty cells are NaN."""
    sheet = open_sheet(text, source)
    cells, lines = _read_data_cells(sheet)
    _refuse_equal_blocks(lines, source)
    columns = cells.get_columns()
    if _is_axis(columns[:3]) or (len(columns) > 1 and _are_labels(columns[0])):
        del columns[0]
    origin = Origin(source, lines, sheet.separator, may_group_digits=False)
    numbers = pl.DataFrame(parse_numbers(columns, origin, required=set(cells.columns)))
    return np.array(numbers.to_numpy(), dtype=np.float64, order="C")


def _read_data_cells(sheet: Sheet) -> tuple[pl.DataFrame, pl.Series]:
    # A row of numbers with a few missing cells is corrupt data, not a title.
    min_width = sheet.modal_length / 2
    rows = [
        row
        for row in sheet.sample
        if 2 * row.number_count > row.filled_count and row.width > min_width and not row.is_comment
    ]
    if not rows:
        raise InputError(f"{sheet.source}: holds no rows of numbers.")
    if _is_axis([pl.Series(row.cells) for row in rows[:3]]):
        del rows[0]
    width = max(sheet.modal_length, len(rows[0].cells))
    return read_cells(sheet, rows[0].line, width, allow_short_rows=False)


def _is_axis(lines: Sequence[pl.Series]) -> bool:
    """Whether the first of three rows or columns has uniform steps, far from the others."""
    values = [
        line.str.replace(",", ".").cast(pl.Float64, strict=False).to_numpy() for line in lines
    ]
    values = [vector[np.abs(vector) < 1e300] for vector in values]
    length = min(map(len, values))
    if len(values) < 3 or not length or len(values[0]) < _MIN_AXIS_LENGTH:
        return False
    uniform, step = np.linspace(values[0][0], values[0][-1], len(values[0]), retstep=True)
    axis_distance, data_distance = np.median(
        np.abs(np.diff([vector[:length] for vector in values], axis=0)), axis=1
    )
    is_uniform = np.abs(values[0] - uniform).max() < _AXIS_TOLERANCE * abs(step)
    return bool(is_uniform and axis_distance > _AXIS_CONTRAST * data_distance)


def _are_labels(column: pl.Series) -> bool:
    """Whether the non-null cells of `column` are unique and non-numeric.

    Repeated text is a missing-value marker, not a label.
    """
    labels = column.drop_nulls()
    return labels.is_unique().all() and not any(map(looks_like_number, labels))


def _refuse_equal_blocks(lines: pl.Series, source: str) -> None:
    """Raise `InputError` if gaps in `lines` split the rows into blocks of equal height.

    Such blocks are probably concatenated frames, not one image.
    """
    starts = np.flatnonzero(np.diff(lines.to_numpy()) > 1) + 1
    heights = np.diff([0, *starts, len(lines)])
    if starts.size and heights.min() == heights.max() >= _MIN_AXIS_LENGTH:
        raise InputError(
            f"{source}, line {lines[int(starts[0])]}: blank lines split the numbers into "
            f"{len(heights)} equal blocks. If these are frames, put `Frame 1`, `Frame 2` and so on "
            "above them; if they are one image, remove the blank lines."
        )

"""Detection of row numbers, failure markers and units in a cost table."""

import re
from collections.abc import Mapping, Sequence
from itertools import takewhile
from typing import NoReturn

import numpy as np
import polars as pl

from manywatt.arrays import AnyFloats, Bools
from manywatt.errors import InputError
from manywatt.files.table_trimming import is_row_counter
from manywatt.files.units import convert_unit, parse_unit, split_unit

_MIN_COUNTER_ROWS = 5
_MAX_DISTINCT_MARKERS = 3
# 999999, 1000000 and the maxima of 32-bit integers, if far above every other cost.
_LARGE_MARKER = re.compile(r"9{4,}|10{6,}|2147483647|4294967295")
_LARGE_MARKER_RATIO = 10


def drop_leading_counters(table: pl.DataFrame, key: str) -> pl.DataFrame:
    """Drop the first columns, before `key`, that count the rows, whatever their names."""
    leading = table.get_columns()[: table.get_column_index(key)]
    counters = [column.name for column in takewhile(is_row_counter, leading)]
    return table.drop(counters) if table.height >= _MIN_COUNTER_ROWS else table


def refuse_counter_column(table: pl.DataFrame, costs: AnyFloats, source: str) -> None:
    """Refuse a column of `table` that counts the rows, and would be the usual best of `costs`."""
    best_columns = np.nan_to_num(costs, nan=np.inf).argmin(axis=1)
    index = int(np.bincount(best_columns).argmax())
    column = table.to_series(index)
    # Among small whole numbers, a count may be a real cost.
    others = np.delete(costs, index, axis=1)
    is_distinct = np.any(others % 1 > 0) or np.any(others > 2 * len(column))
    if len(column) >= _MIN_COUNTER_ROWS and is_distinct and is_row_counter(column):
        raise InputError(
            f"{source}: column {column.name!r} holds row numbers, not a configuration's costs. "
            "Delete it, or make it the first column."
        )


def find_failure_markers(
    costs: AnyFloats, configs: Sequence[str], source: str, *, trust_ambiguous: bool
) -> Bools:
    """Return a mask of the cells of `costs` that stand for a failed run, such as -1 or 999999.

    A value that may be either a marker or a cost is refused, unless `trust_ambiguous` is set.
    """
    is_marker = _find_large_markers(costs)
    values = np.unique(costs[~np.isnan(costs) & ~is_marker])
    negative, others = values[values < 0], values[values >= 0]
    if not len(others) or np.any(negative % 1) or len(negative) > _MAX_DISTINCT_MARKERS:
        return is_marker
    # In a table of small integer scores, -1 continues the range.
    continues_range = others[0] == 0 and not np.any(others % 1)
    if len(negative) == 1 and _is_negative_marker(negative[0]) and not continues_range:
        is_marker |= costs == negative[0]
    elif len(negative) and (len(negative) == 1 or not continues_range) and not trust_ambiguous:
        _refuse_ambiguous(costs, costs < 0, configs, source)
    if not trust_ambiguous and _is_zero_isolated(np.where(costs < 0, np.nan, costs), others):
        _refuse_ambiguous(costs, costs == 0, configs, source)
    return is_marker


def unify_units(table: pl.DataFrame, row_units: Mapping[str, str], source: str) -> pl.DataFrame:
    """Convert the columns that state a unit, in `row_units` or in brackets, to the first one's."""
    unit_by_column = dict(row_units)
    for name in table.columns:
        text = split_unit(name)[1] if name.endswith((")", "]")) else None
        if text and parse_unit(text):
            unit_by_column.setdefault(name, text)
    spellings = {
        name: unit_by_column[name].strip("[]() ")
        for name in table.columns
        if name in unit_by_column
    }
    if len(set(spellings.values())) < 2:
        return table
    first_name, first_text = next(iter(spellings.items()))
    target = parse_unit(first_text)
    for name, text in spellings.items():
        unit = parse_unit(text)
        if unit and target and unit.dimension == target.dimension:
            table = table.with_columns(convert_unit(table[name], unit, target))
        elif text != first_text:
            raise InputError(
                f"{source}: column {name!r} is in {text}, but {first_name!r} is in {first_text}."
            )
    return table


def _is_negative_marker(value: float) -> bool:
    return bool(re.fullmatch(r"-(1|9+)", f"{value:.17g}"))


def _find_large_markers(costs: AnyFloats) -> Bools:
    values = np.unique(costs[costs > 0])[-2:]
    is_outlier = len(values) == 2 and values[1] > _LARGE_MARKER_RATIO * values[0]
    if is_outlier and _LARGE_MARKER.fullmatch(f"{values[1]:.17g}"):
        return np.asarray(costs == values[1])
    return np.zeros(costs.shape, dtype=bool)


def _is_zero_isolated(costs: AnyFloats, distinct: AnyFloats) -> bool:
    """Return whether the zeros in `costs` are neither row minima (regrets) nor rounding."""
    has_zero = (costs == 0).any(axis=1)
    if len(distinct) < 3 or not has_zero.any() or has_zero.all():
        return False
    row_minima = np.where(costs > 0, costs, np.inf).min(axis=1)
    is_rounding = distinct[1] < 10 * np.diff(distinct).min()
    return bool(not is_rounding and 2 * np.median(row_minima[has_zero]) > np.median(row_minima))


def _refuse_ambiguous(
    costs: AnyFloats, ambiguous: Bools, configs: Sequence[str], source: str
) -> NoReturn:
    row, column = np.argwhere(ambiguous)[0]
    raise InputError(
        f"{source}, data row {row + 1}, column {configs[column]!r}: {costs[row, column]:g} may "
        "mark a failed run. Leave such cells empty or, if it is a cost, choose the absolute loss."
    )

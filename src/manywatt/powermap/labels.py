"""Which columns only name a table's rows, and which rows measure the same workload."""

import re

import numpy as np
import polars as pl

from manywatt.arrays import AnyFloats, Ints
from manywatt.encoding import contains_quantities

MIN_WORKLOADS = 10

_WORKLOAD_NAME = re.compile(r"(model|workload|instance)([ _-]?(name|id))?|name|id", re.IGNORECASE)
_ROW_NAME = re.compile(r"index|sample|row|run|trial|.*[ _-]id", re.IGNORECASE)


def find_label_columns(table: pl.DataFrame) -> list[str]:
    """Return the columns that identify the rows and are not features."""
    labels = [column.name for column in table if _is_row_label(column)]
    remaining = table.drop(labels)
    return labels + [column.name for column in remaining if _is_repeated_label(column, remaining)]


def is_workload_name(column_name: str) -> bool:
    return _WORKLOAD_NAME.fullmatch(column_name.strip()) is not None


def assign_workload_ids(unused_columns: pl.DataFrame, inputs: AnyFloats) -> Ints:
    """Return an id from 0 for each row, shared by the repeats of a workload.

    Repeats have one name in `unused_columns`, or else equal `inputs`. The name has priority
    because a measured feature, such as a time, differs between repeats.
    """
    name_columns = [column.to_list() for column in unused_columns if is_workload_name(column.name)]
    for keys in (*name_columns, map(np.ndarray.tobytes, inputs)):
        id_by_key: dict[object, int] = {}
        workload_ids = [
            id_by_key.setdefault((row,) if key is None else str(key), len(id_by_key))
            for row, key in enumerate(keys)
        ]
        if MIN_WORKLOADS <= len(id_by_key) < len(inputs):
            return np.array(workload_ids)
    return np.arange(len(inputs))


def _is_row_label(column: pl.Series) -> bool:
    if column.dtype.is_nested() or column.n_unique() * 2 <= len(column):
        return False
    has_label_name = is_workload_name(column.name) or bool(_ROW_NAME.fullmatch(column.name.strip()))
    if column.dtype == pl.String:
        # Numbers with a unit or a typo are text too, but must be refused, not dropped.
        return has_label_name or not contains_quantities(column)
    return has_label_name and (not column.dtype.is_float() or (column % 1 == 0).all())


def _is_repeated_label(column: pl.Series, table: pl.DataFrame) -> bool:
    if not is_workload_name(column.name) or column.dtype.is_nested() or table.width == 1:
        return False
    if column.drop_nulls().n_unique() < MIN_WORKLOADS:
        return False
    # A `workload` of 10, 20, 30 is a quantity, but one of 1, 2, 3 is a serial number.
    may_be_quantity = column.dtype.is_numeric() and not column.name.casefold().endswith("id")
    if may_be_quantity and (column.drop_nulls().unique().sort().diff() != 1).any():
        return False
    # In a sweep of models by clock frequencies, only the name distinguishes the models.
    return 2 * table.drop(column.name).n_unique() > table.n_unique()

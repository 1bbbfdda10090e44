"""The fields of a table, with the units that its header, its row of units or its title state."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import polars as pl

from manywatt.errors import InputError
from manywatt.files.tables import AnnotatedTable, read_annotated_table
from manywatt.files.units import find_title_units, parse_unit
from manywatt.graphs.formats.fields import Field, parse_field
from manywatt.graphs.formats.values import ContentError


class FieldTable:
    """A table whose numeric columns are chosen by name after it is read.

    A unit in the row of units is appended to its column's name.
    """

    def __init__(self, path: Path, text_columns: Sequence[str]) -> None:
        self.path, self._text_columns = path, text_columns
        table = self._read_file()
        self.lines = table.lines
        self._titles = table.titles
        self._original_names = {
            _append_unit(name, table.units.get(name)): name for name in table.frame.columns
        }
        self.frame = table.frame.rename({old: new for new, old in self._original_names.items()})

    @property
    def label_column(self) -> str:
        """The column of a matrix that names its rows: the first of text, or else the first."""
        return min(self.frame.columns, key=lambda name: self.frame[name].dtype != pl.String)

    def read_numbers(self, name: str) -> pl.Series:
        """The column `name` as floats. A cell that is not a number is refused with its line."""
        column = self.frame[name]
        if not column.dtype.is_numeric():
            original = self._original_names[name]
            column = self._read_file([original]).frame[original]
        return column.cast(pl.Float64)

    def read_texts(self, name: str) -> pl.Series:
        return self.frame[name].cast(pl.String)

    def apply_title_unit(self, field: Field, dimensions: Iterable[str]) -> Field:
        """Give a field without a unit the one in the title, if that has one of `dimensions`."""
        if field.unit:
            return field
        units = {
            unit: text
            for text in find_title_units("\n".join(self._titles))
            if (unit := parse_unit(text)) and unit.dimension in dimensions
        }
        if len(units) > 1:
            raise ContentError(
                f"the title states both {' and '.join(units.values())}. "
                f"Put the unit of column {field.name!r} in its name."
            )
        return field._replace(unit=next(iter(units), None))

    def _read_file(self, numeric_columns: Sequence[str] = ()) -> AnnotatedTable:
        return read_annotated_table(
            self.path,
            text_columns=self._text_columns,
            numeric_columns=numeric_columns,
            get_unit=lambda name: None,
            label_column="task",
        )


def _append_unit(name: str, unit: str | None) -> str:
    named_unit = parse_field(name).unit
    if unit and named_unit and named_unit != parse_unit(unit):
        raise InputError(f"column {name!r} is in another unit than the row of units, {unit!r}.")
    return f"{name} ({unit.strip('()[] ')})" if unit and not named_unit else name

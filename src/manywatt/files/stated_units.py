"""The units of a user's own columns, which a model records in training and applies later."""

from collections.abc import Iterable
from typing import Self

import polars as pl

from manywatt.errors import InputError
from manywatt.files.settings import Settings
from manywatt.files.table_trimming import normalize_name
from manywatt.files.tables import AnnotatedTable
from manywatt.files.units import (
    convert_unit,
    find_title_units,
    is_same_unit,
    parse_unit,
    split_unit,
)


class StatedUnits(Settings):
    """A table's row of units by column name, and the units in its titles."""

    columns: dict[str, str] = {}  # noqa: RUF012
    titles: tuple[str, ...] = ()

    @classmethod
    def from_table(cls, table: AnnotatedTable) -> Self:
        return cls(columns=table.units, titles=tuple(find_title_units("\n".join(table.titles))))

    def convert_frame(self, frame: pl.DataFrame, trained: StatedUnits, source: str) -> pl.DataFrame:
        """Convert the numeric columns of `frame` from these units to the `trained` units.

        A column keeps its values unless both state its unit. A title does not name its columns,
        so a title that disagrees is refused.
        """
        trained_texts = {normalize_name(name): text for name, text in trained.columns.items()}
        for column in frame.select(pl.selectors.numeric()) if self.columns or self.titles else ():
            text = self.columns.get(column.name)
            trained_text = trained_texts.get(normalize_name(column.name))
            if text and trained_text:
                unit, target = parse_unit(text), parse_unit(trained_text)
                if unit and target and unit.dimension == target.dimension:
                    frame = frame.with_columns(convert_unit(column, unit, target))
                elif not is_same_unit(text, trained_text):
                    raise InputError(
                        f"{source}: column {column.name!r} is in {text}, but the model was trained "
                        f"on {trained_text}. Convert the column."
                    )
            elif not split_unit(column.name)[1]:
                texts = [text] if text else self.titles
                _check_titles(texts, [trained_text] if trained_text else trained.titles, source)
        return frame


def _check_titles(texts: Iterable[str], trained_texts: Iterable[str], source: str) -> None:
    units, trained_units = (
        {unit: text for text in side if (unit := parse_unit(text))}
        for side in (texts, trained_texts)
    )
    for unit in sorted(units.keys() - trained_units.keys()):
        for trained_unit, trained_text in trained_units.items():
            if unit.dimension == trained_unit.dimension:
                raise InputError(
                    f"{source}: states the unit {units[unit]}, but the training table stated "
                    f"{trained_text}. Use that unit, or put the units in the columns' names."
                )

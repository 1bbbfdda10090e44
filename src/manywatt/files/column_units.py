"""Find the unit that a table states for each column, and match it with the reader's."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import polars as pl

from manywatt.errors import InputError
from manywatt.files.numbers import Origin, looks_like_number
from manywatt.files.table_trimming import normalize_stem
from manywatt.files.units import (
    AMBIGUOUS_SPELLINGS,
    Unit,
    find_title_units,
    is_same_unit,
    parse_unit,
    parse_unit_suffix,
    split_unit,
)

_SAMPLE_CELLS = 100
_SYMBOL = (
    r"(?:[fpnuµμmckKMGT]i?)?(?:s|V|W|Wh|J|Hz|B|b|bps|A|m|FLOPS|OPS)(?:\^?[23]|[²³])?"
    r"|°?[CK]|%|px|dBm?|(?i:(?:pixel|count|op)s?)"
)
# Also the units that cannot be converted.
_UNIT_CELL = re.compile(rf"(?:{_SYMBOL})(?:[/*·]\w+)*|[\[(](?:[^\W\d].*|{_SYMBOL})[\])]")
_NO_UNIT = re.compile(r"[\[(]?[-\u2013\u2014]?[\])]?|(?i:#? ?units?:?)")
_DECLARED_UNIT = re.compile(r"(?im)^\W*units?\s*[:=]\s*([^\s,;]+)")


class Conversion(NamedTuple):
    """The name under which a column is returned, and the units to convert it from and to."""

    name: str
    source: Unit
    target: Unit


def extract_units_row(
    cells: pl.DataFrame, origin: Origin
) -> tuple[pl.DataFrame, Origin, dict[str, str]]:
    """Remove a first row of units from `cells`, and return it by column name."""
    first_row = {name: cell for name, cell in cells.row(0, named=True).items() if cell}
    units = {name: cell for name, cell in first_row.items() if not _NO_UNIT.fullmatch(cell)}
    unit_columns = {
        name for name, cell in units.items() if parse_unit(cell) or _UNIT_CELL.fullmatch(cell)
    }
    # A row of dashes alone is a row of units if it has no name, as a row of data would.
    is_placeholder = not units and any(
        column[0] is None and column.count() and not _is_mostly_numeric(column) for column in cells
    )
    # The row of a failed run also has text in numeric columns, but names the run too.
    is_units_row = (
        not any(map(looks_like_number, first_row.values()))
        and any(_is_mostly_numeric(cells[name]) for name in unit_columns)
        and all(_is_mostly_numeric(cells[name]) for name in units.keys() - unit_columns)
    )
    if not (is_units_row or is_placeholder):
        return cells, origin, {}
    return cells.slice(1), replace(origin, lines=origin.lines.slice(1)), units


def plan_conversions(
    columns: Sequence[str],
    requested: Collection[str],
    get_unit: Callable[[str], str | None],
    row_units: Mapping[str, str],
    origin: Origin,
) -> dict[str, Conversion]:
    """Return a conversion for each column that states a unit and for which one is expected.

    Args:
        columns: The names of the table's columns that may hold numbers.
        requested: The names that the reader asks for.
        get_unit: Gives the unit that the reader expects under a name, or None.
        row_units: The row of units, by column name.
        origin: The table's source and titles.
    """
    absent_by_stem: dict[str, list[str]] = defaultdict(list)
    present, requested = set(columns), dict.fromkeys(requested)
    for name in requested:
        if name not in present:
            absent_by_stem[normalize_stem(name)].append(name)
    supplied_stems = {normalize_stem(name) for name in columns if name in requested}
    conversions: dict[str, Conversion] = {}
    unitless_columns: dict[str, dict[str, str]] = {}
    for column in columns:
        named_unit, stem = split_unit(column)[1], normalize_stem(column)
        if column in requested:
            names = [column] if named_unit else [column, *absent_by_stem[stem]]
        elif absent_by_stem[stem] and stem not in supplied_stems:
            names = absent_by_stem[stem]
        else:
            name, named_unit = _split_unrequested_name(column, get_unit)
            names = [name]
        if expected := {name: unit for name in names if (unit := get_unit(name))}:
            other_unit = row_units.get(column)
            if not other_unit and (not named_unit or column in requested):
                other_unit = _select_title_unit(column, expected, origin)
            _check_agreement(column, named_unit, other_unit, origin.source)
            if unit_text := named_unit or other_unit:
                conversions[column] = _choose_conversion(column, unit_text, expected, origin.source)
            else:
                unitless_columns[column] = expected
    # `Unit: X` in a title must apply to some column.
    for declared in _DECLARED_UNIT.findall("\n".join(origin.titles)):
        if all(conversion.source != parse_unit(declared) for conversion in conversions.values()):
            for column, expected in unitless_columns.items():
                conversions[column] = _choose_conversion(column, declared, expected, origin.source)
    new_names = {name: conversions[name].name if name in conversions else name for name in columns}
    _refuse_duplicates(new_names, origin.source)
    return conversions


def _is_mostly_numeric(column: pl.Series) -> bool:
    sample = column.slice(1).drop_nulls().head(_SAMPLE_CELLS)
    return 2 * sum(map(looks_like_number, sample)) > len(sample)


def _split_unrequested_name(
    column: str, get_unit: Callable[[str], str | None]
) -> tuple[str, str | None]:
    """Return the name and the unit of a column that the user named. `core(0)` has no unit."""
    stem, text = split_unit(column)
    unit, expected = parse_unit(text or ""), parse_unit(get_unit(column) or "")
    if text and column.endswith((")", "]")) and (unit or re.fullmatch(_SYMBOL, text)):
        return stem if get_unit(stem) else column, text
    return column, text if unit and expected and unit.dimension == expected.dimension else None


def _check_agreement(column: str, named: str | None, other: str | None, source: str) -> None:
    if named and other and not is_same_unit(named, other):
        raise InputError(
            f"{source}, column {column}: its name states the unit {named!r}, but the title or the "
            f"row of units states {other!r}."
        )


def _select_title_unit(column: str, expected: Mapping[str, str], origin: Origin) -> str | None:
    """Return the unit that the titles state for a column that has none of its own."""
    title = "\n".join(origin.titles)
    dimensions = {unit.dimension for text in expected.values() if (unit := parse_unit(text))}
    units = {
        unit: text
        for text in find_title_units(title)
        if (unit := parse_unit(text)) and unit.dimension in dimensions
    }
    if len(units) > 1:
        raise InputError(
            f"{origin.source}: the title states both {' and '.join(units.values())}. "
            f"Put the unit of column {column!r} in its name."
        )
    return next(iter(units.values()), None)


def _choose_conversion(
    column: str, unit_text: str, expected: Mapping[str, str], source: str
) -> Conversion:
    source_unit = parse_unit(unit_text)
    # A name with a suffix comes first, because it tells the reader that the unit was stated.
    for name in sorted(expected, key=lambda name: parse_unit_suffix(name) is None):
        target_unit = parse_unit(expected[name])
        if source_unit and target_unit and source_unit.dimension == target_unit.dimension:
            return Conversion(name, source_unit, target_unit)
        if unit_text.strip("[]() ") == expected[name]:  # a unit that has no multiples here
            return Conversion(name, Unit(unit_text, 1.0), Unit(unit_text, 1.0))
    targets = " or ".join(dict.fromkeys(map(_format_unit, expected.values())))
    cause = f"cannot be converted to {targets}"
    if unit_text.replace(" ", "") in AMBIGUOUS_SPELLINGS:
        cause += ": it may be mega or milli, or bits or bytes. Spell the unit out"
    raise InputError(f"{source}, column {column}: {unit_text!r} {cause}.")


def _format_unit(text: str) -> str:
    unit = parse_unit(text)
    return unit.dimension if unit else text


def _refuse_duplicates(new_names: Mapping[str, str], source: str) -> None:
    columns_by_name: dict[str, str] = {}
    for column, name in new_names.items():
        if (other := columns_by_name.setdefault(name, column)) != column:
            raise InputError(f"{source}: both {other!r} and {column!r} could be {name!r}.")

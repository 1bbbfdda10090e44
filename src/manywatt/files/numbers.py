"""Parse text cells as numbers, with either decimal mark and with digit groups."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import NoReturn

import polars as pl

from manywatt.errors import InputError

_MISSING_MARKERS = [
    *("na", "n/a", "n.a.", "nan", "-nan", "null", "none", "<na>", "?", "-", "--"),
    *("\u2013", "\u2014", "#n/a", "#nv", "#div/0!", "#value!", "#num!", "#ref!"),
]
_SPACES = " '\u00a0\u2009\u202f\u2019"
_MINUS = "\u2212"
_OTHER_MARK = {".": ",", ",": "."}
_AMBIGUOUS = (
    "is ambiguous: its mark may separate decimals or thousands. "
    "Save the file with commas between cells, decimal points and no thousands separators"
)


def _build_number_pattern(mark: str) -> str:
    """Return the pattern of a number whose decimal mark is `mark`."""
    group_separator = f"[{_OTHER_MARK[mark]}{_SPACES}]"
    grouped = f"[1-9][0-9]{{0,2}}(?:{group_separator}[0-9]{{3}})+"
    digits = f"(?:[0-9]+|{grouped})(?:[{mark}][0-9]*)?|[{mark}][0-9]+"
    sign = f"[-+{_MINUS}]?"
    return f"^{sign}(?:(?:{digits})(?:[eE]{sign}[0-9]+)?[{_SPACES}]?%?|(?i:inf|infinity|nan))$"


_NUMBER = {mark: _build_number_pattern(mark) for mark in _OTHER_MARK}
_ANY_NUMBER = re.compile("|".join(_NUMBER.values()))


def looks_like_number(cell: str) -> bool:
    """Whether the cell is a number under either decimal mark."""
    return bool(_ANY_NUMBER.match(cell))


@dataclass(frozen=True)
class Origin:
    """The source location of cells, for messages, and their separator, a hint for the locale."""

    source: str
    lines: pl.Series
    separator: str = ","
    counted_in: str = "line"
    may_group_digits: bool = True
    """False where 1,500 and 1.500 parse as 1.5 unless another cell determines the mark."""
    titles: tuple[str, ...] = ()

    def refuse(self, column: pl.Series, invalid: pl.Series, cause: str) -> NoReturn:
        """Raise an error about the first cell that is `invalid`."""
        row = invalid.arg_true()[0]
        location = f"{self.source}, {self.counted_in} {self.lines[row]}, column {column.name:.60}"
        raise InputError(f"{location}: {column[row]!r:.60} {cause}.")


def parse_numbers(
    columns: Iterable[pl.Series], origin: Origin, *, required: Collection[str]
) -> list[pl.Series]:
    """Return the columns that hold numbers, as integers or floats. The ones in `required` must."""
    candidates = [
        _select_numeric_cells(column, origin, required=column.name in required)
        for column in columns
    ]
    numeric = [cells for cells in candidates if cells is not None]
    if origin.separator in ", |":
        directly_parsed = list(map(_cast_to_numbers, numeric))
        if all(
            parsed_column.null_count() == text_column.null_count()
            for parsed_column, text_column in zip(directly_parsed, numeric, strict=True)
        ):
            return directly_parsed
    marks_by_column = [_find_decimal_marks(cells) for cells in numeric]
    file_marks: set[str] = set().union(*marks_by_column)
    parsed = []
    for cells, marks in zip(numeric, marks_by_column, strict=True):
        # Beside decimal points, a quoted "4,4" is a pair.
        is_list = origin.separator == "," and "," in marks and "." in file_marks
        if cells.name in required or not (is_list or len(marks) == 2):
            parsed.append(
                _parse_column(cells, _choose_decimal_mark(cells, marks, file_marks, origin))
            )
    return parsed


def _select_numeric_cells(column: pl.Series, origin: Origin, *, required: bool) -> pl.Series | None:
    """Return `column` with its missing-value markers as null, or None if it is text."""
    cells = column
    floats = column.cast(pl.Float64, strict=False)
    if floats.null_count() > column.null_count():
        invalid = ~column.str.contains(_ANY_NUMBER.pattern).fill_null(True)
        if invalid.any():
            lowercase = column.str.to_lowercase()
            cells = column.set(lowercase.is_in(_MISSING_MARKERS).fill_null(False), None)
            if required:
                for literal, digit in (("true", "1"), ("false", "0")):
                    cells = cells.set((lowercase == literal).fill_null(False), digit)
            invalid = ~cells.str.contains(_ANY_NUMBER.pattern).fill_null(True)
            if required and invalid.any():
                origin.refuse(column, invalid, "is not a number")
            if not required and (invalid.any() or cells.null_count() == len(cells)):
                return None
    if not required and cells.filter(floats == floats.floor()).str.contains("^0[0-9]+$").any():
        return None  # 007 is a name
    return cells


def _find_decimal_marks(cells: pl.Series) -> set[str]:
    """Return the decimal marks that some cell determines: 0,5 does and 1,500 does not."""
    return {
        mark for mark in _OTHER_MARK if not cells.str.contains(_NUMBER[_OTHER_MARK[mark]]).all()
    }


def _choose_decimal_mark(
    cells: pl.Series, column_marks: set[str], file_marks: set[str], origin: Origin
) -> str:
    if len(column_marks) == 2:
        commas = ~cells.str.contains(_NUMBER["."])
        origin.refuse(cells, commas, "has a decimal comma, but other cells have a decimal point")
    if column_marks:
        return min(column_marks)
    has_point, has_comma = (cells.str.contains(mark, literal=True) for mark in ".,")
    if len(file_marks) == 1 and not (
        origin.separator == "," and file_marks == {","} and has_point.any()
    ):
        return min(file_marks)
    if not origin.may_group_digits:
        return "," if has_comma.any() else "."
    if has_comma.any():
        origin.refuse(cells, has_comma, _AMBIGUOUS)
    # Semicolons suggest a locale in which 1.500 is 1500, and so does 950 beside it between tabs.
    groups_with_point = origin.separator == ";" or file_marks == {","}
    groups_with_point |= origin.separator == "\t" and bool(cells.str.contains("^[0-9]{3}$").any())
    if groups_with_point and has_point.any():
        origin.refuse(cells, has_point, _AMBIGUOUS)
    return "."


def _parse_column(cells: pl.Series, mark: str) -> pl.Series:
    numbers = _cast_to_numbers(cells.str.replace(",", ".", literal=True) if mark == "," else cells)
    has_groups = cells.str.contains(_OTHER_MARK[mark], literal=True).any()
    if numbers.null_count() == cells.null_count() and not has_groups:
        return numbers
    removals = dict.fromkeys([_OTHER_MARK[mark], "%", *_SPACES], "")
    numbers = _cast_to_numbers(cells.str.replace_many({mark: ".", _MINUS: "-"} | removals))
    percent = cells.str.ends_with("%").fill_null(False)
    return (numbers / 100).zip_with(percent, numbers.cast(pl.Float64)) if percent.any() else numbers


def _cast_to_numbers(cells: pl.Series) -> pl.Series:
    """Cast `cells` to Int64 if all are integral, including `4.0`, and otherwise to Float64."""
    floats = cells.cast(pl.Float64, strict=False)
    if floats.null_count() == len(cells) or (floats != floats.floor()).any():
        return floats
    integers = cells.cast(pl.Int64, strict=False)
    if integers.null_count() == floats.null_count():
        return integers
    floats = floats.fill_nan(None)
    return floats.cast(pl.Int64) if (floats.abs() < 2**53).all() else floats

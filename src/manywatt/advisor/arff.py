"""The part of ARFF that ASlib uses: dense rows of numeric, nominal and string attributes."""

import re
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from manywatt.errors import InputError
from manywatt.files.text import read_text

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ATTRIBUTE = re.compile(rf"\s*@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\S?)", re.IGNORECASE)
_CELL = rf"(?:\s*(?:{_QUOTED})\s*|[^,]*),"
_MISSING = ("?", "", "NA")


def read_arff(path: Path, *, required: Sequence[str], text: Sequence[str] = ()) -> pl.DataFrame:
    """Read an ARFF file. ARFF libraries refuse several of ASlib's, which deviate from the format.

    Args:
        path: The file.
        required: The attributes that must exist, in any letter case.
        text: The attributes that are text whatever their type. Other nominal and string attributes
            are text too, with null for `?`, unless they are `required`. The rest must be numbers.
    """
    lines = read_text(path).split("\n")
    start = next((i for i, line in enumerate(lines) if line.lstrip()[:5].lower() == "@data"), None)
    if start is None:
        raise InputError(f"{path}: has no @DATA line, so it is not an ARFF file.")
    attributes = [match for line in lines[:start] if (match := _ATTRIBUTE.match(line))]
    names = _resolve_names([match[1].strip("'\"") for match in attributes], required, path)
    rows = _split_rows(lines, start + 1, len(names), path)
    columns = []
    for index, (name, attribute) in enumerate(zip(names, attributes, strict=True)):
        cells = rows["cells"].list.get(index).alias(name)
        if name in text:
            columns.append(cells)
        elif attribute[2] in ("{", "s", "S") and name not in required:
            columns.append(cells.replace("?", None))
        else:
            columns.append(_parse_numbers(cells, rows["line"], path))
    return pl.DataFrame(columns)


def _resolve_names(names: list[str], required: Sequence[str], path: Path) -> list[str]:
    spelling = {name.casefold(): name for name in required}
    names = [spelling.get(name.casefold(), name) for name in names]
    for name in [*required, *names]:
        if names.count(name) != 1:
            raise InputError(f"{path}: needs one attribute {name!r}, but has {names.count(name)}.")
        if name.startswith("^") and name.endswith("$"):  # Polars would take it for a pattern.
            raise InputError(f"{path}: an attribute's name cannot be {name!r}. Rename it.")
    return names


def _split_rows(
    lines: list[str], first_line_index: int, attribute_count: int, path: Path
) -> pl.DataFrame:
    bare_cell = pl.element().str.strip_suffix(",").str.strip_chars().str.strip_chars("'\"")
    rows = (
        pl.DataFrame({"text": lines[first_line_index:]}, schema={"text": pl.String})
        .with_row_index("line", first_line_index + 1)
        .filter(pl.col("text").str.contains(r"^\s*[^\s%]"))
        .with_columns(pl.col("text").str.replace(r"""\s+%[^'"]*$""", ""))  # a trailing comment
        .with_columns(cells=(pl.col("text") + ",").str.extract_all(_CELL).list.eval(bare_cell))
    )
    if rows.is_empty():
        raise InputError(f"{path}: has no rows below its @DATA line.")
    for line in rows.filter(pl.col("text").str.contains(r"^\s*\{"))["line"].head(1):
        raise InputError(f"{path}, line {line}: is a sparse row. Only dense rows are read.")
    for line, _, cells in (
        rows.filter(pl.col("cells").list.len() != attribute_count).head(1).iter_rows()
    ):
        raise InputError(
            f"{path}, line {line}: has {len(cells)} values for {attribute_count} attributes."
            + " Separate the values with commas." * (len(cells) == 1)
        )
    return rows


def _parse_numbers(cells: pl.Series, lines: pl.Series, path: Path) -> pl.Series:
    numbers = cells.cast(pl.Float64, strict=False)
    for row in (numbers.is_null() & ~cells.is_in(_MISSING)).arg_true().head(1):
        raise InputError(
            f"{path}, line {lines[row]}: {cells.name} is {cells[row]!r:.60}, which is not a number."
        )
    return numbers.fill_nan(None)

"""Delimited text as cells: which separator it has, and each row's line number."""

import csv
import functools
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from manywatt.errors import InputError
from manywatt.files.numbers import looks_like_number

COLUMN_LIMIT = 20_000
CELL_LIMIT = 200_000_000

# A tie goes to the earlier one: commas and spaces also occur inside cells.
_SEPARATORS = ("\t", ";", "|", ",", " ")
_SAMPLE_ROWS = 100
_SAMPLE_CELLS = 40
_SAMPLE_CHARACTERS = 2_000_000
_DECLARED_SEPARATOR = re.compile(r'"?sep=([\t;|, ])"?[\t;|, ]*\n', re.IGNORECASE)
_COMMENT_PREFIXES = ("#", "```")  # the second is left by copying from Markdown
_PADDING = ' \t\v\f"'
_END_SENTINEL = "\0"  # `read_text` never returns one


class Row(NamedTuple):
    """A row that is not blank. Lines count from 1, and `width` counts empty last cells too."""

    line: int
    next_line: int
    width: int
    cells: list[str]

    @property
    def filled_count(self) -> int:
        return sum(map(bool, self.cells))

    @property
    def number_count(self) -> int:
        return sum(map(looks_like_number, self.cells))

    @property
    def is_comment(self) -> bool:
        """`#1` may be a name and `#` a column of row numbers, but `# text` is a comment."""
        return self.cells[0].startswith(("# ", "##")) or (
            self.width == 1 and self.cells[0].startswith(_COMMENT_PREFIXES)
        )


@dataclass(frozen=True)
class Sheet:
    """Delimited text with its separator and its first rows."""

    source: str
    text: str
    separator: str
    sample: list[Row]

    @functools.cached_property
    def modal_length(self) -> int:
        """The most frequent row length, excluding trailing empty cells and title rows."""
        rows = [row for row in self.sample if len(row.cells) > 1 and not row.is_comment]
        if not rows:
            return 1
        width = _find_mode([row.width for row in rows])
        return _find_mode([len(row.cells) for row in rows if row.width == width])


def open_sheet(text: str, source: str, separators: Iterable[str] = _SEPARATORS) -> Sheet:
    """Return `text` with the one of `separators` that scores highest."""
    if declared := _DECLARED_SEPARATOR.match(text):
        separators, text = [declared[1]], text[declared.end() - 1 :]
    sample_text = text[:_SAMPLE_CHARACTERS]
    sheets = [
        Sheet(source, text, candidate, _sample_rows(sample_text, candidate, source))
        for candidate in separators
    ]
    sheet = max(sheets, key=_score_separator)
    if not sheet.sample:
        # A sample also ends at a syntax error, which is the more useful message.
        next(_parse_rows(sample_text, sheet.separator, source), None)
        raise InputError(f"{source}: the file is empty.")
    if any(len(row.cells) > COLUMN_LIMIT for row in sheet.sample):
        raise InputError(f"{source}: has more than the limit of {COLUMN_LIMIT:,} columns.")
    return sheet


def read_cells(
    sheet: Sheet, first_line: int, width: int, *, allow_short_rows: bool
) -> tuple[pl.DataFrame, pl.Series]:
    """Return the cells from `first_line` on, as text or null, and the line of each row.

    Blank rows and comments are skipped. `allow_short_rows` lets a row omit its last cells.
    """
    body = "".join(sheet.text.split("\n", first_line - 1)[first_line - 1 :]).rstrip("\n")
    line_count = body.count("\n") + 1
    if line_count * width > CELL_LIMIT:
        raise InputError(f"{sheet.source}: has more than the limit of {CELL_LIMIT:,} cells.")
    if _is_regular(body, sheet.separator, width, allow_short_rows):
        cells = _split_uniform_rows(body, sheet.separator, width)
        lines = pl.int_range(first_line, first_line + cells.height, eager=True)
    else:
        rows = _parse_rows(body, sheet.separator, sheet.source, first_line)
        cells, lines = _collect_cells(rows, sheet, width, allow_short_rows)
    is_filled = cells.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
    return (cells, lines) if is_filled.all() else (cells.filter(is_filled), lines.filter(is_filled))


def _is_regular(body: str, separator: str, width: int, allow_short_rows: bool) -> bool:
    """Whether Polars, ten times faster, splits the text as the `csv` module would."""
    if separator == " " or not body or body.startswith("\ufeff"):
        return False
    lines = pl.Series([body]).str.split("\n").explode()
    comment = f"^[{_PADDING}]*(?:{'|'.join(_COMMENT_PREFIXES)})"
    if lines.str.contains(comment).any() or (lines.str.len_bytes() > csv.field_size_limit()).any():
        return False
    if '"' in body:
        cell = rf'(?:"(?:[^"]|"")*"|[^"{separator}]*)'
        if not lines.str.contains(rf"^{cell}(?:[{separator}]{cell})*$").all():
            return False
        lines = lines.str.replace_all(r'"[^"]*"', "")
    widths = lines.str.count_matches(separator, literal=True) + 1
    return bool(widths[0] == widths.max() == width and (allow_short_rows or widths.min() == width))


def _split_uniform_rows(body: str, separator: str, width: int) -> pl.DataFrame:
    schema = {str(column): pl.String for column in range(1, width + 1)}
    # Without a header, Polars takes text that starts with `x^` for zlib data.
    data = f"{separator.join(schema)}\n{body}\n".encode()
    cells = pl.read_csv(data, separator=separator, schema=schema)
    if not body.isascii() or any(
        character in body for character in _PADDING if character != separator
    ):
        cells = cells.select(pl.all().str.strip_chars().replace("", None))
    return cells


def _collect_cells(
    rows: Iterable[Row], sheet: Sheet, width: int, allow_short_rows: bool
) -> tuple[pl.DataFrame, pl.Series]:
    cells: list[str] = []
    lines = []
    for row in rows:
        if row.is_comment and (row.width != width or row.filled_count == 1):
            continue
        if len(row.cells) > width or (row.width < width and not allow_short_rows):
            hint = f" Put a cell that holds {sheet.separator!r} in double quotes."
            raise InputError(
                f"{sheet.source}, line {row.line}: has {len(row.cells)} cells, but the table has "
                f"{width} columns.{hint if len(row.cells) > width else ''}"
            )
        cells += row.cells + [""] * (width - len(row.cells))
        lines.append(row.line)
    flat = pl.Series(cells, dtype=pl.String).replace("", None)
    columns = {str(column + 1): flat.gather_every(width, column) for column in range(width)}
    return pl.DataFrame(columns), pl.Series(lines, dtype=pl.Int64)


def _parse_rows(text: str, separator: str, source: str, first_line: int = 1) -> Iterator[Row]:
    lines: Iterable[str] = io.StringIO(text)
    if separator == " ":
        lines = (
            f'"{line.strip().replace(chr(34), "")}"\n'
            if line.startswith("#")
            else line.replace("\t", " ").strip() + "\n"
            for line in lines
        )
    # An unclosed quote, which `csv.reader` accepts, consumes the sentinel.
    reader = csv.reader(
        itertools.chain(lines, [_END_SENTINEL]), delimiter=separator, skipinitialspace=True
    )
    line = first_line
    try:
        for record in reader:
            if record == [_END_SENTINEL] and not next(reader, None):
                return
            if record and record[-1].endswith(_END_SENTINEL):
                raise csv.Error
            cells = list(map(str.strip, record))
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield Row(line, first_line + reader.line_num, len(record), cells)
            line = first_line + reader.line_num
    except csv.Error as error:
        raise InputError(
            f"{source}, line {line}: a quote is never closed, or a cell is longer than "
            f"{csv.field_size_limit():,} characters."
        ) from error


def _sample_rows(text: str, separator: str, source: str) -> list[Row]:
    """Return the first rows, not counting comments. A syntax error ends the sample."""
    rows, comment_count = [], 0
    try:
        for row in itertools.islice(_parse_rows(text, separator, source), 100 * _SAMPLE_ROWS):
            rows.append(row)
            comment_count += row.is_comment
            if len(rows) - comment_count == _SAMPLE_ROWS:
                break
    except InputError:
        pass
    return rows


def _score_separator(sheet: Sheet) -> float:
    """Count the rows of the modal width, weighted by their fraction of numeric cells."""
    rows = [row for row in sheet.sample if not row.is_comment]
    split_rows = [row for row in rows if row.width > 1]
    if sheet.separator.isspace():  # which only pads the cells of `1, 2`
        split_rows = [row for row in split_rows if not row.cells[0].endswith((",", ";"))]
    if not split_rows or 2 * len(split_rows) <= len(rows) - rows.index(split_rows[0]) - 1:
        return 0.0
    width = _find_mode([row.width for row in split_rows])
    fractions = [_compute_numeric_fraction(row) for row in split_rows if row.width == width]
    consistency = (len(split_rows) + len(fractions)) / 2
    if sheet.separator == " ":  # splits any sentence, so the numbers count for more
        return consistency / 2 + sum(fractions) if any(fractions) else 0.0
    return consistency + sum(fractions) / 2


def _compute_numeric_fraction(row: Row) -> float:
    cells = row.cells[:_SAMPLE_CELLS]
    numeric = sum(len(cell) for cell in cells if looks_like_number(cell))
    return numeric / max(sum(map(len, cells)), 1)


def _find_mode(widths: list[int]) -> int:
    return max((count, width) for width, count in Counter(widths).items())[1]

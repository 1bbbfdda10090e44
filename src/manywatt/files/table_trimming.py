"""Separate a table's data from its titles, header, row numbers, totals and footnotes."""

import difflib
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence

import polars as pl

from manywatt.errors import InputError
from manywatt.files.formulas import unescape_formulas
from manywatt.files.layout import Row, Sheet, open_sheet, read_cells
from manywatt.files.numbers import Origin, looks_like_number
from manywatt.files.units import AMBIGUOUS_SPELLINGS, split_unit

_TOTAL = re.compile(r"((?i:(grand )?totals?)|Sum|SUM|Mean|Average|AVERAGE):?")
_NO_NAME = re.compile(r"(Unnamed: \d+(\.\d+)?)?")
_ROW_NUMBER_NAME = re.compile(
    r"(?P<index>index|level_0|unnamed:_0|\.\.\.1)|#|idx|n[or]\.?|row_?(id|index|n[or]|num|number)?"
)


def extract_table_cells(
    sheet: Sheet, required: Sequence[str], label_column: str | None = None
) -> tuple[pl.DataFrame, Origin]:
    """Return a table's data as text, under the names in its header."""
    sheet, header = _find_header(sheet, required)
    names = unescape_formulas(pl.Series(header.cells)).to_list()
    for name, count in Counter(filter(None, names)).items():
        if count > 1:
            location = f"{sheet.source}, line {header.line}"
            raise InputError(f"{location}: {count} columns are called {name!r:.60}.")
    # With a space separator, the position of a short row's missing cell is ambiguous.
    cells, lines = read_cells(
        sheet, header.next_line, len(names), allow_short_rows=sheet.separator != " "
    )
    is_data = ~_find_repeated_headers(cells, header) & (lines < _find_footnote_line(cells, lines))
    titles = tuple(" ".join(row.cells).strip() for row in sheet.sample if row.line < header.line)
    cells = cells.filter(is_data)
    origin = Origin(sheet.source, lines.filter(is_data), sheet.separator, titles=titles)
    _refuse_totals(cells, origin)
    columns = {}
    for name, column in zip(names, cells, strict=True):
        if not _NO_NAME.fullmatch(name):
            columns[name] = column
        elif column.is_not_null().any() and (columns or not _are_row_labels(column)):
            if columns or not label_column or label_column in map(normalize_name, names):
                origin.refuse(column, column.is_not_null(), "is in a column that has no name")
            columns[label_column] = column
    return pl.DataFrame(columns), origin


def drop_row_numbers(frame: pl.DataFrame, *, keep: Collection[str] = ()) -> pl.DataFrame:
    """Drop the row numbers that pandas, R or Polars wrote under a name, unless it is in `keep`."""
    for name in frame.columns:
        match = _ROW_NUMBER_NAME.fullmatch(normalize_name(name))
        if match and name not in keep and frame.width > 1:
            column = frame[name]
            # A data frame keeps its index when it is filtered or sorted.
            is_index = match["index"] and _are_row_labels(column) and column.is_unique().all()
            if is_index or is_row_counter(column):
                frame = frame.drop(name)
    return frame


def is_row_counter(column: pl.Series) -> bool:
    """Whether `column` counts up in steps of one, from 0 or from 1."""
    numbers = column.cast(pl.String).cast(pl.Int64, strict=False)
    offsets = numbers - pl.int_range(len(column), eager=True)
    return len(column) > 1 and offsets.unique().to_list() in ([0], [1])


def match_columns(
    frame: pl.DataFrame, names: Iterable[str], *, required: Iterable[str] = (), source: str
) -> pl.DataFrame:
    """Give columns the spelling in `names` and `required`, whatever their case and spacing."""
    required, present = list(required), set(frame.columns)
    expected = {*names, *required}
    if expected <= present:
        return frame
    spellings: dict[str, list[str]] = {}
    for column in present - expected:
        spellings.setdefault(normalize_name(column), []).append(column)
    renamed: dict[str, str] = {}
    for name in sorted(expected - present):
        matches = sorted(spellings.pop(normalize_name(name), []))
        if len(matches) > 1:
            raise InputError(f"{source}: both {matches[0]!r} and {matches[1]!r} could be {name!r}.")
        for match in matches:
            _refuse_other_unit(match, name, source)
            renamed[match] = name
        if not matches and name in required:
            similar = difflib.get_close_matches(name, frame.columns, n=10, cutoff=0)
            column_list = ", ".join(
                f"{column!r:.40}" for column in frame.columns if column in similar
            )
            raise InputError(
                f"{source}: has no column {name!r}. Its columns include {column_list}."
            )
    return frame.rename(renamed)


def _refuse_other_unit(column: str, name: str, source: str) -> None:
    """Refuse a `column` that equals `name` but for the case of its unit, as `MB` and `Mb` do."""
    unit, expected = split_unit(column)[1] or "", split_unit(name)[1] or ""
    if unit != expected and {unit, expected} & set(AMBIGUOUS_SPELLINGS):
        raise InputError(f"{source}: column {column!r} may be in another unit than {name!r}.")


def normalize_name(name: str) -> str:
    """Return the form in which names are compared: `Threshold (V)` is `threshold_v`."""
    name = unicodedata.normalize("NFKC", name).strip().casefold().rstrip(")]")
    return re.sub(r"[\s_(\[-]+", "_", name)


def normalize_stem(name: str) -> str:
    """Return a column's name without its unit, in the form in which names are compared."""
    return normalize_name(split_unit(name)[0])


def _find_header(sheet: Sheet, required: Sequence[str]) -> tuple[Sheet, Row]:
    rows = _select_header_candidates(sheet)
    expected = set(map(normalize_stem, required))
    for row in rows if expected else ():
        is_wide_enough = row.filled_count > 1 or sheet.modal_length == 1
        if is_wide_enough and expected <= set(map(normalize_stem, row.cells)):
            return sheet, row
    title_count = 0
    while title_count < len(rows) - 1 and _is_title(rows[title_count:], sheet.modal_length):
        title_count += 1
    header = rows[title_count]
    if title_count and header.number_count:
        preceding = rows[title_count - 1]
        if preceding.filled_count > 1 and preceding.next_line == header.line:
            return sheet, preceding  # a header that is too short, which reading the rows reports
        if preceding.width == 1 and sheet.separator in ", ":
            # One column, split by its decimal commas or by the spaces in its names.
            return _find_header(open_sheet(sheet.text, sheet.source, "\t"), required)
    if header.number_count == header.filled_count:
        raise InputError(
            f"{sheet.source}, line {header.line}: holds numbers where the columns' names should "
            "be. Add a header row."
        )
    return sheet, header


def _select_header_candidates(sheet: Sheet) -> list[Row]:
    """Return the rows that are not comments, and a commented header as NumPy writes it."""
    rows = [row for row in sheet.sample if not row.is_comment]
    if not rows:
        return sheet.sample
    preceding = sheet.sample[: sheet.sample.index(rows[0])]
    if preceding and rows[0].number_count:
        cells = [preceding[-1].cells[0].lstrip("# "), *preceding[-1].cells[1:]]
        cells = cells[0].split() if sheet.separator == " " else cells
        if len(cells) == sheet.modal_length and any(cells):
            return [preceding[-1]._replace(cells=cells), *rows]
    return rows


def _is_title(rows: list[Row], modal_length: int) -> bool:
    """Whether the first of these rows is above the header."""
    row, next_row = rows[:2]
    if len(row.cells) < modal_length or (row.filled_count == 1 and modal_length > 2):
        return True
    if row.cells[0].endswith(":") and not row.cells[-1].endswith(":"):
        return True
    # A title as wide as the table: then a blank row separates it from the header.
    is_text_below = next_row.filled_count == modal_length and not next_row.number_count
    return (
        row.next_line < next_row.line
        and is_text_below
        and any(third_row.number_count for third_row in rows[2:3])
    )


def _find_repeated_headers(cells: pl.DataFrame, header: Row) -> pl.Series:
    """Return a mask of the rows that repeat the header, as in concatenated files."""
    comparisons = [(column == name, name) for column, name in zip(cells, header.cells, strict=True)]
    return pl.select(
        pl.all_horizontal(is_equal.fill_null(False) for is_equal, name in comparisons if name)
    ).to_series()


def _find_footnote_line(cells: pl.DataFrame, lines: pl.Series) -> int:
    """Return the line of trailing notes: text in the first column alone, below a blank row."""
    line = lines[-1] + 1 if len(lines) else 0
    for index in range(cells.height - 1, max(cells.height - 50, 0), -1):
        first, *other_cells = cells.row(index)
        if not other_cells or any(other_cells) or looks_like_number(first):
            break
        if lines[index] > lines[index - 1] + 1 and " " in first:
            line = lines[index]
    return int(line)


def _refuse_totals(cells: pl.DataFrame, origin: Origin) -> None:
    if cells.height < 2 or not _TOTAL.fullmatch(label := next(filter(None, cells.row(-1)))):
        return
    if not any((column.head(-1) == label).any() for column in cells):  # a name in use is data
        raise InputError(
            f"{origin.source}, line {origin.lines[-1]}: {label!r} looks like a row of totals. "
            "Delete it or, if it is data, move it up."
        )


def _are_row_labels(column: pl.Series) -> bool:
    """Whether `column` holds whole numbers. Its first cell may be empty, in a row of units."""
    labels = column.slice(int(column[0] is None)).cast(pl.String)
    return len(labels) > 0 and not labels.cast(pl.UInt64, strict=False).has_nulls()

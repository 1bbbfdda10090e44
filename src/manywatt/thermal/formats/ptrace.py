"""HotSpot's power traces, and the same table as CSV or Parquet."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import batched, chain, islice
from pathlib import Path

import numpy as np

from manywatt.arrays import Floats
from manywatt.errors import InputError
from manywatt.files.protection import record_read
from manywatt.files.text import MEGABYTE, read_text
from manywatt.files.units import find_title_units, parse_unit, split_unit
from manywatt.thermal.formats.lines import LIMIT_BYTES, Line, is_number, strip_comment
from manywatt.thermal.model.power import MAX_BLOCK_W, compute_mean_power_w
lazy from manywatt.files.tables import read_annotated_table

MAX_LINE_CHARACTERS = 16 * MEGABYTE

_VALUES_PER_BATCH = 2**17
_MAX_HEADER_LINES = 1000
_SPACE_BEFORE_UNIT = re.compile(r"(?<=\w) +(?=[(\[][^\s()\[\]]+[)\]])")


@dataclass(frozen=True)
class PowerTrace:
    """A trace that is being read. Stacked dies may repeat a name."""

    names: list[str]
    batches: Iterator[Floats]
    """Watts as [row, column]. There is at least one row."""
    estimated_row_count: int
    """For progress reports."""


def open_power_trace(path: str | Path) -> PowerTrace:
    """Read the header of the trace in `path`, and return its rows in batches of bounded size."""
    path = Path(path)
    is_table = path.suffix.lower() == ".parquet" or (
        path.suffix.lower() in (".csv", ".tsv") and not _is_large(path)
    )
    trace = _open_table(path) if is_table else _open_text(path)
    return replace(trace, batches=_validate_batches(trace.batches, trace.names, path))


def read_mean_power(path: str | Path) -> tuple[list[str], Floats]:
    """Return the names of a trace's columns, and the mean watts of each."""
    trace = open_power_trace(path)
    return trace.names, compute_mean_power_w(trace.batches)[0]


def _validate_batches(batches: Iterator[Floats], names: list[str], path: Path) -> Iterator[Floats]:
    row_count = 0
    for batch in batches:
        for row, column in np.argwhere(~((batch >= 0) & (batch <= MAX_BLOCK_W)))[:1]:
            raise InputError(
                f"{path}, sample {row_count + row + 1}: the power of {names[column]:.40} is "
                f"{batch[row, column]:g}, but it must be 0 to {MAX_BLOCK_W:g} W."
            )
        row_count += len(batch)
        yield batch


def _open_table(path: Path) -> PowerTrace:
    table = read_annotated_table(path, rest_numeric=True, get_unit=lambda _: None)
    names = table.frame.columns
    if all(cell is None for cell in table.frame.row(0)):
        raise InputError(
            f"{path}, line {table.lines[0]}: has neither watts nor units. Delete the row."
        )
    units = [table.units.get(name) for name in names]
    names, factors = _resolve_units(names, units, list(table.titles), str(path))
    values = table.frame.to_numpy().astype(float) * factors
    batch_size = _VALUES_PER_BATCH // len(names) + 1
    batches = (values[row : row + batch_size] for row in range(0, len(values), batch_size))
    return PowerTrace(names, batches, len(values))


def _open_text(path: Path) -> PowerTrace:
    lines = enumerate(_iterate_raw_lines(path), 1)
    comments: list[str] = []
    header: list[Line] = []
    for number, raw_text in islice(lines, _MAX_HEADER_LINES):
        if not (text := strip_comment(raw_text)):
            comments.append(raw_text)
        elif header and all(map(is_number, re.split(r"[\s,;|]+", text.strip(",;"))[:2])):
            break
        else:
            header.append(Line(f"{path}, line {number}", text))
    else:
        if not header:
            raise InputError(f"{path}: the file is empty.")
        raise InputError(f"{header[0].location}: the names are not followed by any line of watts.")
    separator = next(
        (candidate for candidate in ";,|" if candidate in text and candidate in header[-1].text),
        None,
    )
    rows = [_split_fields(_SPACE_BEFORE_UNIT.sub("", line.text), separator) for line in header]
    has_units = len(rows) > 1 and all(map(parse_unit, rows[-1]))
    units = rows.pop() if has_units else [None] * len(rows[-1])
    names_line = header[len(rows) - 1]
    if len(units) != len(rows[-1]):
        header[-1].raise_error(f"has {len(units)} units for {len(rows[-1])} names.")
    titles = [*comments, *(line.text for line in header[: len(rows) - 1])]
    names, factors = _resolve_units(rows[-1], list(units), titles, names_line.location)
    samples = (
        (number, text)
        for number, raw_text in chain([(number, text)], lines)
        if (text := strip_comment(raw_text)).strip(",;\x1a")
    )
    batches = batched(samples, _VALUES_PER_BATCH // len(names) + 1, strict=False)
    values = (_parse_rows(batch, names, separator, path) * factors for batch in batches)
    return PowerTrace(names, values, path.stat().st_size // (len(text) + 1))


def _is_large(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > LIMIT_BYTES


def _iterate_raw_lines(path: Path) -> Iterator[str]:
    """Yield the lines. A large file is streamed, so it must be UTF-8."""
    if not _is_large(path):
        yield from (match[0] for match in re.finditer(r"(?m)^.*", read_text(path)))
        return
    record_read(path)
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for line in iter(partial(file.readline, MAX_LINE_CHARACTERS), ""):
            if len(line) == MAX_LINE_CHARACTERS:
                raise InputError(f"{path}: a line is longer than the limit of 16 MB.")
            yield line


def _split_fields(text: str, separator: str | None) -> list[str]:
    return [field.strip().strip('"') for field in text.rstrip(separator).split(separator)]


def _resolve_units(
    names: list[str], units: list[str | None], titles: list[str], location: str
) -> tuple[list[str], Floats]:
    """Return the names without their units, and each column's factor to watts."""
    title_units = {unit for title in titles for unit in map(parse_unit, find_title_units(title))}
    title_factors = {unit.factor for unit in title_units if unit and unit.dimension == "W"}
    if len(title_factors) > 1:
        raise InputError(f"{location}: the titles state several units of power. Keep one.")
    default_factor = title_factors.pop() if title_factors else 1.0
    # A suffix is part of a block's name, as in `bus_w`.
    pairs = [split_unit(name) if name.endswith((")", "]")) else (name, None) for name in names]
    pairs = [
        pair if pair[1] and parse_unit(pair[1]) else (name, row_unit)
        for name, pair, row_unit in zip(names, pairs, units, strict=True)
    ]
    factors = []
    for name, unit_text in pairs:
        unit = parse_unit(unit_text) if unit_text else None
        if unit_text and not (unit and unit.dimension == "W"):
            raise InputError(
                f"{location}: {name:.40} is in {unit_text:.20}, not in a unit of power."
            )
        factors.append(unit.factor if unit else default_factor)
    return [name for name, _ in pairs], np.array(factors)


def _parse_rows(
    samples: tuple[tuple[int, str], ...], names: list[str], separator: str | None, path: Path
) -> Floats:
    try:
        values = np.loadtxt(
            [text for _, text in samples], delimiter=separator, ndmin=2, comments=None
        )
        if values.shape[1] == len(names):
            return values
    except ValueError:
        pass  # the loop below finds the line
    rows = []
    for number, text in samples:
        line, fields = Line(f"{path}, line {number}", text), _split_fields(text, separator)
        if len(fields) != len(names):
            line.raise_error(f"has {len(fields)} values, but the header names {len(names)} blocks.")
        pairs = zip(fields, names, strict=True)
        rows.append([line.parse_number(field, f"the power of {name:.40}") for field, name in pairs])
    return np.array(rows)

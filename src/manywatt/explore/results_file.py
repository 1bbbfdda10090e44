"""The results table on disk, which keeps the rows and columns that a user adds to it."""

import csv
import io
import itertools
import math
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import polars as pl

from manywatt.encoding import normalize_label
from manywatt.errors import InputError
from manywatt.explore.criteria import STATUSES
from manywatt.explore.history import RunHistory
from manywatt.explore.outcomes import SimulationRun
from manywatt.explore.parameters import Design, normalize_value
from manywatt.explore.problem import SearchProblem
from manywatt.explore.result import build_run_table
from manywatt.explore.simulators.output import parse_value
from manywatt.explore.study import DIRECTORY_COLUMN
from manywatt.files.atomic import write_text
from manywatt.files.formulas import unescape_formulas
from manywatt.files.tables import LIMIT_BYTES, match_columns, to_csv, write_table
from manywatt.files.text import read_text

_DesignKey = tuple[float | str, ...]


class ResultsFile:
    """The results file. Journal data is rewritten; user-added rows and columns are preserved."""

    def __init__(self, path: Path, problem: SearchProblem, history: RunHistory) -> None:
        self._path, self._problem = path, problem
        self._is_parquet = path.suffix.lower() in (".parquet", ".pq")
        self._written_runs = history.runs["high"] + history.discarded
        self._written_columns = build_run_table(problem, self._written_runs).columns
        self._version: tuple[int, int] | None = None
        self._user_rows = self._user_columns = pl.DataFrame()
        self._row_by_design: dict[_DesignKey, int] = {}
        self._read_additions()

    @property
    def user_row_count(self) -> int:
        return self._user_rows.height

    def write_runs(self, runs: list[SimulationRun]) -> None:
        """Replace the file with `runs`, merged with the user's current additions."""
        self._read_additions()
        table = build_run_table(self._problem, runs)
        if not (self._user_rows.height or self._user_columns.width):
            write_table(table, self._path)
        elif self._is_parquet:
            write_table(self._merge_additions(table, runs), self._path)
        else:  # as text, so that the user's numbers and formulas stay as they were typed
            cells = pl.read_csv(io.StringIO(to_csv(table)), infer_schema=False)
            separator = "\t" if self._path.suffix.lower() == ".tsv" else ","
            write_text(
                self._path, self._merge_additions(cells, runs).write_csv(separator=separator)
            )
        self._written_runs, self._written_columns = list(runs), table.columns
        self._version = self._get_version()

    def _merge_additions(self, table: pl.DataFrame, runs: list[SimulationRun]) -> pl.DataFrame:
        rows = pl.Series(
            [self._row_by_design.get(self._build_key(run.design)) for run in runs], dtype=pl.Int64
        )
        # A metric that a simulator reports for the first time may have a user column's name.
        renamed = {name: f"user_{name}" for name in self._user_columns.columns if name in table}
        columns = [column.gather(rows) for column in self._user_columns.rename(renamed)]
        user_rows = self._user_rows.rename(renamed)
        return pl.concat([table.hstack(columns), user_rows], how="diagonal_relaxed")

    def _get_version(self) -> tuple[int, int] | None:
        if not self._path.is_file() or not (status := self._path.stat()).st_size:
            return None
        return status.st_mtime_ns, status.st_size

    def _read_additions(self) -> None:
        if (version := self._get_version()) in (None, self._version):
            return
        names = [*self._problem.space.parameters, "status"]
        frame = self._read_parquet() if self._is_parquet else self._read_cells(names)
        frame = match_columns(frame, self._written_columns, required=names, source=str(self._path))
        texts = [
            unescape_formulas(frame[name].cast(pl.String).str.strip_chars()).to_list()
            for name in names
        ]
        unmatched = Counter(self._build_key(run.design) for run in self._written_runs)
        self._row_by_design, is_user_row = {}, []
        for row, (*cells, status) in enumerate(zip(*texts, strict=True)):
            key = self._build_key(self._parse_design(cells))
            is_user_row.append(not ((status or "").lower() in STATUSES and unmatched[key] > 0))
            if not is_user_row[-1]:
                unmatched[key] -= 1
                self._row_by_design.setdefault(key, row)
        own_columns = {*self._written_columns, DIRECTORY_COLUMN}
        self._user_columns = pl.DataFrame(
            [column for column in frame if column.name not in own_columns]
        )
        self._user_rows = frame.filter(pl.Series(is_user_row, dtype=pl.Boolean))
        self._version = version

    def _read_parquet(self) -> pl.DataFrame:
        try:
            return pl.read_parquet(self._path, glob=False)
        except pl.exceptions.PolarsError as error:
            raise InputError(
                f"{self._path}: not a Parquet file, or damaged. Move it away."
            ) from error

    def _read_cells(self, names: list[str]) -> pl.DataFrame:
        """Read every cell as text, including the rows that `read_table` would drop."""
        text, expected = read_text(self._path, limit_bytes=LIMIT_BYTES), _normalize_names(names)
        for separator in ",;\t":
            rows = [row for row in csv.reader(io.StringIO(text), delimiter=separator) if any(row)]
            if header := next((row for row in rows if expected <= _normalize_names(row)), None):
                rows.remove(header)
                columns: dict[str, Any] = {}
                for index, (name, *cells) in enumerate(itertools.zip_longest(header, *rows)):
                    name = (
                        name if name and name not in columns else f"{name or 'column'}_{index + 1}"
                    )
                    columns[name] = pl.Series([cell or None for cell in cells], dtype=pl.String)
                return pl.DataFrame(columns)
        raise InputError(
            f"{self._path}: no row has the column names {', '.join(names)}, so its additions "
            "cannot be kept. Restore the header, or move the file away: the journal has every run."
        )

    def _parse_design(self, cells: Iterable[str | None]) -> Design:
        design: Design = {}
        for (name, parameter), cell in zip(
            self._problem.space.parameters.items(), cells, strict=True
        ):
            if not cell:
                design[name] = parameter.decode_value(parameter.first_code)
            else:
                design[name] = parse_value(cell.replace(",", ".")) if parameter.numeric else cell
        return design

    def _build_key(self, design: Design) -> _DesignKey:
        space = self._problem.space
        pairs = zip(space.parameters, space.encode_design(design).tolist(), strict=True)
        return tuple(
            normalize_label(normalize_value(design[name])) if math.isnan(code) else code
            for name, code in pairs
        )


def _normalize_names(names: Iterable[str]) -> set[str]:
    return {name.strip().lstrip("'").casefold() for name in names}

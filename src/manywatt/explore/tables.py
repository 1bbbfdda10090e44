"""Tables of designs: the candidates, earlier results, and results to replay."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import polars as pl

from manywatt.arrays import Bools, Floats
from manywatt.encoding import Encoder, normalize_label
from manywatt.errors import InputError
from manywatt.explore.criteria import Criteria
from manywatt.explore.outcomes import Outcome, SimulationRun
from manywatt.explore.parameters import Design, ListParameter, Parameter
from manywatt.explore.space import DesignSpace
from manywatt.explore.study import DIRECTORY_COLUMN, REPORTED_PREFIX, RESERVED_NAMES
from manywatt.files.tables import match_columns, read_table
from manywatt.surrogate.inputs import refuse_units_row

_MAX_MAGNITUDE = 1e100


def read_candidates(
    path: Path, columns: Sequence[str], *, spellings: Collection[str]
) -> tuple[dict[str, Parameter], Floats]:
    """A parameter for each of the `columns`, or else for every column, and the distinct rows.

    A column takes the study's `spellings` of its name, whatever its own case and spacing.
    """
    columns = list(dict.fromkeys(columns))
    frame = read_table(path, required=columns)
    frame = frame.select(frame[name] for name in columns or frame.columns)
    frame = match_columns(frame, spellings, source=str(path))
    refuse_units_row(frame, str(path))
    _refuse_missing_values(
        frame,
        path,
        np.ones(frame.shape, dtype=bool),
        " If the column is no parameter, list those that are in candidate_columns.",
    )
    Encoder.fit(frame, source=str(path))  # refuses a mistyped number, and a column of row names
    _refuse_case_variants(frame, path)
    frame = frame.unique(maintain_order=True)
    parameters: dict[str, Parameter] = {
        column.name: ListParameter(tuple(column.unique().sort())) for column in frame
    }
    return parameters, _encode_designs(frame, parameters)


class ResultTable:
    """Designs with their metrics. `columns` maps a metric to a column of another name.

    The table must have the `required_metrics` metrics.
    """

    def __init__(
        self,
        path: Path,
        space: DesignSpace,
        criteria: Criteria,
        columns: Mapping[str, str] | None,
        required_metrics: Sequence[str],
    ) -> None:
        self._path, self._space = path, space
        parameters, renamed = space.parameters, dict(columns or {})
        unrenamed = [name for name in required_metrics if name not in renamed]
        numeric = [name for name, parameter in parameters.items() if parameter.numeric]
        frame = read_table(
            path,
            required=[*parameters, *renamed.values(), *unrenamed],
            text_columns=[
                *(name for name in parameters if name not in numeric),
                "status",
                "detail",
            ],
            numeric_columns=[*numeric, *(renamed.get(name, name) for name in criteria.signs)],
        )
        frame = match_columns(frame, criteria.metrics, source=str(path))
        self._designs = frame.select(frame[name] for name in parameters)
        points = _encode_designs(self._designs, parameters)
        _refuse_missing_values(self._designs, path, space.conditions.compute_active_mask(points))
        self._points = space.conditions.canonicalize_points(points)
        ignored = {*parameters, *RESERVED_NAMES, DIRECTORY_COLUMN}
        reported = {
            name: REPORTED_PREFIX + name
            for name in sorted(ignored)
            if REPORTED_PREFIX + name in frame
        }
        ignored.update(reported.values())
        renamed = (
            renamed
            or {
                column_name: column_name
                for column_name in frame.columns
                if column_name not in ignored
            }
            | reported
        )
        renamed |= {name: reported.get(name, name) for name in unrenamed}
        self._metrics = pl.DataFrame({metric: frame[column] for metric, column in renamed.items()})
        # A remark in another column does not mean that the design was run.
        self._results = set(criteria.metrics) & renamed.keys() or set(renamed)
        self._statuses = frame.select(frame[name] for name in ("status", "detail") if name in frame)

    def list_runs(self) -> list[SimulationRun]:
        """Return a run for each row that has a result or a failure status."""
        runs = []
        for row, point in enumerate(self._points):
            outcome = self._compute_outcome([row])
            if outcome.failure or self._results & outcome.metrics.keys():
                cells = self._designs.row(row, named=True)
                design = {
                    name: cells[name] if math.isnan(code) else parameter.decode_value(code)
                    for (name, parameter), code in zip(
                        self._space.parameters.items(), point.tolist(), strict=True
                    )
                }
                runs.append(self._space.create_run(design, outcome, None))
        return runs

    def replay_design(self, design: Design) -> Outcome:
        """Return the mean outcome of the rows of `design`, or a failure if it has none."""
        rows = self._rows.get(self._space.encode_design(design).tobytes())
        if rows is None:
            return Outcome(failure="failed", detail=f"not in {self._path.name}")
        return self._compute_outcome(rows)

    @cached_property
    def _rows(self) -> dict[bytes, list[int]]:
        rows = defaultdict(list)
        for row, point in enumerate(self._points):
            rows[point.tobytes()].append(row)
        return rows

    def _get_failure(self, row: int) -> Outcome | None:
        statuses = self._statuses.row(row, named=True) if self._statuses.width else {}
        status: Any = (statuses.get("status") or "").lower()
        if status in ("failed", "timeout"):
            return Outcome(failure=status, detail=statuses.get("detail") or "")
        return None

    def _compute_outcome(self, rows: list[int]) -> Outcome:
        """Return the mean of the successful `rows`, or the first failure if all failed."""
        failures = [self._get_failure(row) for row in rows]
        if failures[0] and all(failures):
            return failures[0]
        rows = [row for row, failure in zip(rows, failures, strict=True) if not failure]
        cells = {column.name: [column[row] for row in rows] for column in self._metrics}
        return Outcome.from_metrics({name: _merge_cells(values) for name, values in cells.items()})


def _merge_cells(cells: list[Any]) -> Any:
    non_null_cells = [cell for cell in cells if cell is not None]
    if not non_null_cells:
        return None
    if isinstance(non_null_cells[0], str):
        return {"true": True, "false": False}.get(non_null_cells[0].lower(), non_null_cells[0])
    return (
        fmean(non_null_cells)
        if len(non_null_cells) > 1 and type(non_null_cells[0]) in (int, float)
        else non_null_cells[0]
    )


def _refuse_case_variants(designs: pl.DataFrame, path: Path) -> None:
    for column in designs.select(pl.col(pl.String)):
        spellings: dict[str, str] = {}
        for value in column.unique(maintain_order=True):
            if (first := spellings.setdefault(normalize_label(value), value)) != value:
                raise InputError(
                    f"{path}: the parameter {column.name} has both {first!r:.40} and "
                    f"{value!r:.40}. Use one spelling or, if they differ, list the values under "
                    "[parameters]."
                )


def _refuse_missing_values(
    designs: pl.DataFrame, path: Path, active: Bools, advice: str = ""
) -> None:
    for column, is_active in zip(designs, active.T, strict=True):
        is_invalid = column.is_null() & pl.Series(is_active)
        if column.dtype.is_float():
            is_invalid |= column.abs() > _MAX_MAGNITUDE
        if is_invalid.any():
            row = is_invalid.arg_true()[0]
            cause = "has no value" if column[row] is None else f"is beyond ±{_MAX_MAGNITUDE:g}"
            raise InputError(
                f"{path}, data row {row + 1}: the parameter {column.name} {cause}.{advice}"
            )


def _encode_designs(designs: pl.DataFrame, parameters: Mapping[str, Parameter]) -> Floats:
    columns = []
    for column, parameter in zip(designs, parameters.values(), strict=True):
        codes = {value: parameter.encode_value(value) for value in column.drop_nulls().unique()}
        columns.append([codes.get(value, math.nan) for value in column.to_list()])
    return np.ascontiguousarray(np.column_stack(columns))

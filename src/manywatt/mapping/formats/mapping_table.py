"""`mappings.csv`: a row for each task of each mapping."""

from pathlib import Path
from typing import NamedTuple, NoReturn

import numpy as np
import polars as pl

from manywatt.arrays import Bools, Floats, Ints
from manywatt.errors import InputError
from manywatt.files.tables import read_annotated_table
from manywatt.mapping.evaluation.design import Design
from manywatt.mapping.evaluation.dispatch_order import find_dispatch_order
from manywatt.mapping.model.problem import Problem
from manywatt.mapping.model.solution import NO_TIMES, Solution, create_solution
from manywatt.mapping.model.solution_rules import IllegalTaskError, validate_assignment

_MESH_COLUMNS = ("x", "y", "z", "voltage", "frequency")
_TEXT_COLUMNS = ("mapping", "task", "cluster", "operating_point")
_LEVEL_TOLERANCE = 1e-6


class _Source(NamedTuple):
    name: str
    lines: pl.Series | None

    def raise_row_error(self, row: int, cause: str) -> NoReturn:
        location = f"row {row + 1}" if self.lines is None else f"line {self.lines[row]}"
        raise InputError(f"{self.name}, {location}: {cause.rstrip('.')}.")

    def validate_cells(self, column: pl.Series, invalid: Bools, cause: str) -> None:
        if invalid.any():
            row = int(invalid.argmax())
            cell = "empty" if column[row] is None else repr(column[row])
            self.raise_row_error(row, f"{column.name} is {cell}, {cause}")


def read_mappings(table: str | Path | pl.DataFrame, problem: Problem) -> dict[str, Solution]:
    """Each mapping of a table as a legal solution, by its name, in the order of first appearance.

    Args:
        table: A file or a data frame. It has `task`, then `cluster, core, operating_point` or
            `x, y, z, voltage, frequency`. A `mapping` column tells several mappings apart, and
            `start_s` gives the earliest start. Each core runs its tasks in row order.
        problem: The graph and the chip that the rows refer to.
    """
    frame, source = _load_frame(table, problem)
    task = _look_up_names(frame["task"], list(problem.graph.names))
    source.validate_cells(frame["task"], task < 0, "but the graph has no such task")
    core, point = (_locate_on_mesh if problem.chip.is_mesh else _locate_on_clusters)(
        frame, problem, source
    )
    start = NO_TIMES
    if "start_s" in frame.columns:
        start = frame["start_s"].fill_null(0).to_numpy() * problem.costs.ticks_per_s
        source.validate_cells(
            frame["start_s"], ~(np.isfinite(start) & (start >= 0)), "but must be 0 or more"
        )
    groups = (
        frame.select("mapping")
        .with_row_index()
        .group_by("mapping", maintain_order=True)
        .agg("index")
    )
    return {
        name: _build_solution(problem, source, name, rows.to_numpy(), (task, core, point, start))
        for name, rows in zip(groups["mapping"], groups["index"], strict=True)
    }


def tabulate_design(design: Design) -> pl.DataFrame:
    """A row for each task in order of start, in the layout that `read_mappings` takes."""
    order, chip = design.order, design.chip
    core = design.task_core[order]
    columns: dict[str, object] = {"task": [design.graph.names[task] for task in order.tolist()]}
    if design.operating_point is None:
        level = design.voltage[core], design.frequency[core]
        columns |= zip(
            _MESH_COLUMNS, (*chip.mesh.get_position(design.sites[core]), *level), strict=True
        )
    else:
        cluster, index = chip.locate_cores(design.sites[core])
        clusters = [chip.clusters[cluster_index] for cluster_index in cluster.tolist()]
        points = zip(clusters, design.operating_point[order].tolist(), strict=True)
        columns["cluster"], columns["core"] = (
            [task_cluster.name for task_cluster in clusters],
            index,
        )
        columns["operating_point"] = [c.operating_points[p].name or str(p) for c, p in points]
    return pl.DataFrame(
        columns | {"start_s": design.start_s[order], "finish_s": design.finish_s[order]}
    )


def _load_frame(table: str | Path | pl.DataFrame, problem: Problem) -> tuple[pl.DataFrame, _Source]:
    chip = problem.chip
    numeric = [*_MESH_COLUMNS] if chip.is_mesh else ["core"]
    if isinstance(table, pl.DataFrame):
        frame, source = table, _Source("the table", None)
    else:
        annotated = read_annotated_table(
            table,
            required=["task"],
            text_columns=_TEXT_COLUMNS,
            numeric_columns=[*numeric, "start_s", "frequency_hz", "voltage_v"],
        )
        frame, source = annotated.frame, _Source(str(table), annotated.lines)
    defaults = {"mapping": pl.lit("0")}
    if chip.is_mesh:
        defaults |= {"z": pl.lit(0)} if chip.mesh.layers == 1 else {}
        defaults |= {"voltage": pl.col("voltage_v")} if "voltage_v" in frame.columns else {}
        if "frequency_hz" in frame.columns:
            defaults["frequency"] = pl.col("frequency_hz") / chip.core.nominal_hz
    frame = frame.with_columns(
        **{name: value for name, value in defaults.items() if name not in frame.columns}
    )
    required = [
        "task",
        *(_MESH_COLUMNS if chip.is_mesh else ("cluster", "core", "operating_point")),
    ]
    if missing := [name for name in required if name not in frame.columns]:
        kind = "a mesh" if chip.is_mesh else "a chip of clusters"
        raise InputError(
            f"{source.name}: has no column {missing[0]!r}. "
            f"For {kind} it needs {', '.join(required)}."
        )
    frame = frame.with_columns(
        pl.selectors.by_name(_TEXT_COLUMNS, require_all=False).cast(pl.String)
    )
    for name in ("mapping", *required):
        source.validate_cells(
            frame[name], frame[name].is_null().to_numpy(), "but every row needs one"
        )
    for name in numeric:
        if not frame[name].dtype.is_numeric():
            raise InputError(f"{source.name}: the column {name} must hold numbers.")
    return frame, source


def _look_up_names(column: pl.Series, names: list[str]) -> Ints:
    """-1 for an unknown name. Letter case is ignored where that is unambiguous."""
    index = column.cast(pl.Enum(names), strict=False).to_physical()
    folded = [name.lower() for name in names]
    if index.has_nulls() and len(set(folded)) == len(names):
        index = column.str.to_lowercase().cast(pl.Enum(folded), strict=False).to_physical()
    if index.has_nulls():  # A spreadsheet may save task 1 as 1.0.
        whole = column.str.strip_suffix(".0").cast(pl.Enum(names), strict=False).to_physical()
        index = index.fill_null(whole)
    return index.cast(pl.Int32).fill_null(-1).to_numpy()


def _read_indices(column: pl.Series, counts: Ints | int, source: _Source, container: str) -> Ints:
    values = column.to_numpy()
    is_valid = (values >= 0) & (values < counts) & (values == np.floor(values))
    source.validate_cells(column, ~is_valid, f"which is outside {container}; indices count from 0")
    return values.astype(np.int32)


def _locate_on_mesh(frame: pl.DataFrame, problem: Problem, source: _Source) -> tuple[Ints, Ints]:
    mesh, points = problem.chip.mesh, problem.costs.points
    container = f"the {mesh.columns} x {mesh.rows} x {mesh.layers} mesh"
    position = [
        _read_indices(frame[axis], size, source, container)
        for axis, size in zip("zyx", mesh.shape, strict=True)
    ]
    levels = frame.select("voltage", "frequency").cast(pl.Float64)
    distinct = levels.unique()
    voltage, frequency = distinct.to_numpy().T
    error = abs(voltage[:, None] - points.voltage) + abs(frequency[:, None] - points.frequency)
    distinct = distinct.with_columns(
        point=np.where(error.min(1) <= _LEVEL_TOLERANCE, error.argmin(1), -1)
    )
    point = levels.join(distinct, on=levels.columns, how="left", maintain_order="left")[
        "point"
    ].to_numpy()
    if (point < 0).any():
        row = int(point.argmin())
        source.raise_row_error(
            row,
            "{:g} V at the frequency {:g} (a fraction of nominal_hz) is not a legal level".format(
                *levels.row(row)
            ),
        )
    return mesh.get_site(*position[::-1]), point


def _locate_on_clusters(
    frame: pl.DataFrame, problem: Problem, source: _Source
) -> tuple[Ints, Ints]:
    clusters, table = problem.chip.clusters, problem.costs.clusters
    names = [cluster.name for cluster in clusters]
    cluster = _look_up_names(frame["cluster"], names)
    source.validate_cells(frame["cluster"], cluster < 0, f"but the chip has {', '.join(names[:8])}")
    index = _read_indices(frame["core"], np.diff(table.core_start)[cluster], source, "its cluster")
    # A spreadsheet may save the index 1 as 1.0.
    label = pl.col("operating_point").str.replace(r"^(\d+)\.0$", "$1")
    point_names = [point.name or "" for entry in clusters for point in entry.operating_points]
    is_name = pl.col("operating_point").is_in(point_names)
    labels = frame.select(
        pl.when(is_name).then("operating_point").otherwise(label), cluster=cluster
    )
    distinct = labels.unique()
    point_indices = [
        clusters[cluster_index].find_point(label) for label, cluster_index in distinct.iter_rows()
    ]
    distinct = distinct.with_columns(point=pl.Series(point_indices, dtype=pl.Int32).fill_null(-1))
    point = labels.join(distinct, on=labels.columns, how="left", maintain_order="left")[
        "point"
    ].to_numpy()
    source.validate_cells(
        frame["operating_point"],
        point < 0,
        "which is not a name or an index of a point of its cluster",
    )
    return table.core_start[cluster] + index, table.point_start[cluster] + point


def _build_solution(
    problem: Problem,
    source: _Source,
    name: str,
    rows: Ints,
    columns: tuple[Ints, Ints, Ints, Floats],
) -> Solution:
    (task, core, point, start), names = columns, problem.graph.names
    order, task_row = task[rows], np.full(len(names), -1)
    task_row[order[::-1]] = rows[::-1]
    if (is_repeated := task_row[order] != rows).any():
        row = int(rows[is_repeated.argmax()])
        source.raise_row_error(row, f"task {names[task[row]]} is listed twice in mapping {name}")
    if len(rows) < len(names):
        raise InputError(
            f"{source.name}: mapping {name} has no row for task {names[int(task_row.argmin())]}."
        )
    earliest_start = start[task_row] if len(start) else NO_TIMES
    solution = create_solution(
        core[task_row], point[task_row], order, earliest_start=earliest_start
    )
    try:
        validate_assignment(problem, solution)
        return solution._replace(order=find_dispatch_order(problem, solution))
    except IllegalTaskError as error:
        source.raise_row_error(int(task_row[error.task]), str(error))

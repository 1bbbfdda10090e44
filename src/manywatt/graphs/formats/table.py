"""A graph as one table, in CSV or Parquet: rows of tasks and edges, or a connectivity matrix.

A row that names a task gives its work and may list its predecessors. A row that names a source
and a target is an edge. One row may be both.
"""

import difflib
import re
from collections.abc import Container, Mapping, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from manywatt.arrays import Floats
from manywatt.errors import InputError
from manywatt.files.tables import write_table as write_frame
from manywatt.graphs.formats import fields
from manywatt.graphs.formats.columns import (
    DELAY_NAME,
    Column,
    convert_columns,
    list_optional_columns,
)
from manywatt.graphs.formats.fields import Field
from manywatt.graphs.formats.graph_file import GraphFile
from manywatt.graphs.formats.raw_graph import UNKNOWN_SIZE, RawGraph
from manywatt.graphs.formats.table_fields import FieldTable
from manywatt.graphs.formats.units import get_size_scale
from manywatt.graphs.formats.values import (
    ContentError,
    TaskIndex,
    group_names,
    normalize_name,
    strip_punctuation,
)
from manywatt.graphs.graph import TaskGraph
from manywatt.graphs.options import ReadOptions

_TEXT_ROLES = {
    "task": fields.TASK_COLUMNS,
    "predecessors": ("predecessors", "predecessor", "parents", "depends_on", "dependencies"),
    "successors": ("successors", "successor", "children"),
    "source": ("source", "from", "src"),
    "target": ("target", "to", "dst", "destination"),
}
_EDGE_ROLES = ("size", "delay")
_WORK = fields.WORK.exclude_stems("size")
_TRAFFIC = fields.TRAFFIC.exclude_stems("cost", "weight")
_SUGGESTED_NAMES = {
    "predecessors": ("predecessors",),
    "successors": ("successors",),
    "size": ("edge_bytes", "bytes"),
    "work_sd": ("work_sd_cycles",),
    **{kind: (kind, kind.removesuffix("_s")) for kind in fields.CONSTRAINTS},
}
_LIST_SEPARATOR = re.compile(r"\s*[;,|\n]\s*")
_EMPTY_LISTS = ("", "-", "\u2013", "\u2014", "none", "n/a")


def read_table(file: GraphFile, options: ReadOptions) -> RawGraph:
    table = FieldTable(file.path, [*names for names in _TEXT_ROLES.values()])
    if _is_connectivity_matrix(table):
        return _read_matrix(table, options)
    texts, numbers = _select_columns(table, options)
    rows = _select_roles(table, texts, numbers)
    tasks = _group_tasks(rows, numbers)
    names = tasks["task"].to_list()
    if texts.keys() & {"predecessors", "successors"}:
        _refuse_similar_names(names)
    edges = _collect_edges(rows, names)
    used = {*texts.values(), *(field.name for field in numbers.values())}
    unused = [name for name in table.frame.columns if name not in used]
    if "size" not in numbers and options.edge_bytes is None:
        _refuse_unknown_sizes(table, unused, edges["row"])
    index, lines = TaskIndex(names), table.lines.gather(edges["row"]).to_list()
    raw = RawGraph(
        names=names,
        work=None,
        sources=index.find_indices(edges["source"].to_list(), lines),
        targets=index.find_indices(edges["target"].to_list(), lines),
        notes=[f"These columns are not used: {', '.join(unused)}."] if unused else [],
    )
    columns = {
        role: Column(
            field,
            (rows[role].gather(edges["row"]) if role in _EDGE_ROLES else tasks[role]).to_numpy(),
        )
        for role, field in numbers.items()
    }
    return convert_columns(raw, columns, options)


def _is_connectivity_matrix(table: FieldTable) -> bool:
    label_column = table.label_column
    value_columns = [name for name in table.frame.columns if name != label_column]
    if table.frame.height != len(value_columns) or table.frame[label_column].dtype.is_nested():
        return False
    labels = table.read_texts(label_column).fill_null("")
    return sorted(map(strip_punctuation, labels)) == sorted(map(strip_punctuation, value_columns))


def _read_matrix(table: FieldTable, options: ReadOptions) -> RawGraph:
    """Read `table` as an adjacency matrix of edge sizes, with sources in rows."""
    label_column = table.label_column
    value_columns = [name for name in table.frame.columns if name != label_column]
    names = table.read_texts(label_column).to_list()
    column_names = {strip_punctuation(name): name for name in value_columns}
    matrix = np.column_stack(
        [table.read_numbers(column_names[strip_punctuation(name)]).to_numpy() for name in names]
    )
    # Where -1 marks the absent edges, 0 is an edge without data.
    is_edge = matrix != (-1 if (matrix == -1).any() else 0)
    np.fill_diagonal(is_edge, matrix.diagonal() > 0)
    sources, targets = np.nonzero(is_edge & ~np.isnan(matrix))
    sizes = matrix[sources, targets]
    unit = table.apply_title_unit(Field(label_column, "", None), ("bytes", "s", "cycles")).unit
    return RawGraph(
        names=names,
        work=None,
        sources=sources,
        targets=targets,
        sizes=UNKNOWN_SIZE
        if (sizes == 1).all() and not (unit or options.bytes_per_unit)
        else sizes,
        size_scale=get_size_scale(options, unit),
    )


def _select_columns(
    table: FieldTable, options: ReadOptions
) -> tuple[dict[str, str], dict[str, Field]]:
    """The text columns and the numeric columns, each by role."""
    column_names = table.frame.columns
    texts = {
        role: next(name for name in names if name in column_names)
        for role, names in _TEXT_ROLES.items()
        if not set(names).isdisjoint(column_names)
    }
    value_columns = [name for name in column_names if name not in texts.values()]
    numbers = fields.select_task_fields(value_columns, options, _WORK) if "task" in texts else {}
    value_columns = [
        name for name in value_columns if all(name != field.name for field in numbers.values())
    ]
    traffic = _TRAFFIC if "task" in texts else fields.TRAFFIC
    numbers |= fields.select_edge_fields(value_columns, options, traffic)
    unused = [
        name for name in value_columns if all(name != field.name for field in numbers.values())
    ]
    _check_columns(texts.keys() | numbers.keys(), unused, column_names, options)
    for role, field in numbers.items():
        is_time = role not in _EDGE_ROLES or fields.is_time_field(field)
        dimensions = () if role == "delay" else ("s", "cycles") if is_time else ("bytes",)
        numbers[role] = table.apply_title_unit(field, dimensions)
    return texts, numbers


def _check_columns(
    roles: set[str], unused: Sequence[str], column_names: Sequence[str], options: ReadOptions
) -> None:
    has_lists = not roles.isdisjoint(("predecessors", "successors"))
    has_pairs = not roles.isdisjoint(("source", "target"))
    is_task_set = not roles.isdisjoint(fields.CONSTRAINTS) and not unused
    required = {
        "task": (has_lists or not has_pairs, "'task'"),
        "work": (
            "task" in roles and options.profile is None,
            "'work_cycles', and neither `work_attribute` nor `profile` is set",
        ),
        "source": (has_pairs or not (has_lists or is_task_set), "'source' or 'predecessors'"),
        "target": (has_pairs, "'target'"),
    }
    for role, (is_required, description) in required.items():
        if is_required and role not in roles:
            raise ContentError(
                f"has no column {description}. It has {', '.join(column_names[:20])}."
            )
    for name in unused if "task" not in roles else ():
        if fields.find_field([name], _WORK):
            raise ContentError(f"has the work in {name!r}, but no column 'task'.")
    missing_names = [*names for role, names in _SUGGESTED_NAMES.items() if role not in roles]
    for name in unused:
        if close_matches := difflib.get_close_matches(
            name.lower(), missing_names, n=1, cutoff=0.87
        ):
            raise ContentError(
                f"the column {name!r} is unknown; did you mean {close_matches[0]!r}?"
            )


def _select_roles(
    table: FieldTable, texts: Mapping[str, str], numbers: Mapping[str, Field]
) -> pl.DataFrame:
    """The table with its columns named by role, an empty one for each absent text, and `row`."""
    empty = pl.repeat(None, table.frame.height, dtype=pl.String, eager=True)
    columns = {
        text_role: table.read_texts(texts[text_role]) if text_role in texts else empty
        for text_role in _TEXT_ROLES
    }
    columns |= {role: table.read_numbers(field.name) for role, field in numbers.items()}
    return pl.DataFrame(columns).with_row_index("row")


def _refuse_similar_names(names: Sequence[str]) -> None:
    for first, *variants in group_names(names).values():
        if variants:
            raise ContentError(
                f"{first!r} and {variants[0]!r} may be one task or two. Make the names equal, or "
                "make them differ in more than letter case and a final full stop."
            )


def _refuse_unknown_sizes(table: FieldTable, unused: Sequence[str], edge_rows: pl.Series) -> None:
    """Raise `ContentError` if a numeric `unused` column is non-zero only in `edge_rows`."""
    for name in unused:
        if table.frame[name].dtype.is_numeric():
            filled_rows = (table.frame[name] != 0).arg_true()
            if len(filled_rows) and filled_rows.is_in(edge_rows.implode()).all():
                raise ContentError(
                    f"the column {name!r} seems to give the edges' sizes, but is not a known name. "
                    f"Set `traffic_attribute` to {name!r} or another column, or set `edge_bytes`."
                )


def _group_tasks(rows: pl.DataFrame, numbers: Mapping[str, Field]) -> pl.DataFrame:
    """A row for each task. A task may have several rows, to give each predecessor a size."""
    roles = [role for role in numbers if role not in _EDGE_ROLES]
    unnamed_rows = rows.filter(pl.col("task").is_null())
    for role in (*roles, "predecessors", "successors"):
        for value in unnamed_rows[role].drop_nulls().head(1):
            raise ContentError(f"the row with the {role.removesuffix('_s')} {value} names no task.")
    if unnamed_rows.height == rows.height:  # an edge list
        endpoints = rows.select(task=pl.concat_list("source", "target").explode())
        return endpoints.drop_nulls().unique(maintain_order=True)
    groups = rows.drop_nulls("task").group_by("task", maintain_order=True)
    tasks, minima = (groups.agg(map(aggregate, roles)) for aggregate in (pl.max, pl.min))
    for role in roles:
        for row in (tasks[role] != minima[role]).arg_true().head(1):
            raise ContentError(
                f"task {tasks['task'][row]} has the {role.removesuffix('_s')} "
                f"{minima[role][row]:g} in one row and {tasks[role][row]:g} in another."
            )
    if "work" in roles:
        for name in tasks.filter(pl.col("work").is_null())["task"].head(1):
            raise ContentError(f"task {name} has no work.")
    return tasks


def _collect_edges(rows: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
    """The source, target and table row of each edge."""
    pairs = rows.select("source", "target", "row")
    incomplete = pairs.filter(pl.col("source").is_null() != pl.col("target").is_null())
    for source, target, _ in incomplete.head(1).iter_rows():
        raise ContentError(f"the edge {source or '?'} -> {target or '?'} lacks one end.")
    incoming = _expand_lists(rows, "predecessors", names).select(
        "row", source="item", target="task"
    )
    outgoing = _expand_lists(rows, "successors", names).select("row", source="task", target="item")
    edges = pl.concat([pairs.drop_nulls("source"), incoming], how="diagonal")
    if outgoing.is_empty():
        return edges
    # A table may state an edge at both of its ends.
    keys = [pl.col(end).str.to_lowercase() for end in ("source", "target")]
    outgoing = outgoing.join(edges, on=keys, how="anti", maintain_order="left")
    return pl.concat([edges, outgoing], how="diagonal")


def _expand_lists(rows: pl.DataFrame, role: str, names: Sequence[str]) -> pl.DataFrame:
    """The task and the table row of each item in the lists of column `role`."""
    lists = rows.select(role, "task", "row").drop_nulls(role)
    known_names = set(map(normalize_name, names)) if lists.height else set()
    items = [(*_split_list(cell, known_names),) for cell in lists[role]]
    row_indices = np.repeat(np.arange(len(items)), [len(item) for item in items])
    return lists[row_indices].with_columns(
        item=pl.Series([*item for item in items], dtype=pl.String)
    )


def _split_list(cell: str, known_names: Container[str]) -> list[str]:
    """Split `cell` into task names, keeping names in `known_names` that contain separators."""
    if normalize_name(cell) in known_names:
        return [cell]
    if cell.startswith("[") and cell.endswith("]"):  # a list, as Python and JSON write it
        items = [item.strip(" '\"") for item in cell[1:-1].split(",") if item.strip()]
        if all(normalize_name(item) in known_names for item in items):
            return items
    items = []
    for part in _LIST_SEPARATOR.split(cell):
        if normalize_name(part) in known_names:
            items.append(part)
        elif part.lower() not in _EMPTY_LISTS:
            tokens = part.split()
            items += (
                tokens if any(normalize_name(token) in known_names for token in tokens) else [part]
            )
    return items


def write_table(graph: TaskGraph, path: Path) -> list[str]:
    """Write the tasks and then the edges of `graph` to `path`. The profile is omitted."""
    for name in graph.names:
        if not name or name != name.strip():
            raise InputError(f"{path}: a table cannot hold the task name {name!r}.")
    names, edges = pl.Series(graph.names, dtype=pl.String), graph.list_all_edges()
    task_columns = {"work_cycles": graph.work_cycles, **list_optional_columns(graph)}
    if graph.period_s:
        task_columns["period_s"] = np.full(graph.task_count, graph.period_s)
    edge_columns = {
        "source": names.gather(edges.source),
        "target": names.gather(edges.target),
        "edge_bytes": _convert_to_series(edges.bytes),
        **({DELAY_NAME: pl.Series(edges.delay)} if graph.delay_edges else {}),
    }
    tasks = {"task": names} | {
        name: _convert_to_series(values) for name, values in task_columns.items()
    }
    write_frame(pl.concat([pl.DataFrame(tasks), pl.DataFrame(edge_columns)], how="diagonal"), path)
    return []


def _convert_to_series(values: Floats) -> pl.Series:
    is_integral = (values == np.rint(values)).all()
    return pl.Series(values.astype(np.int64) if is_integral else values, nan_to_null=True)

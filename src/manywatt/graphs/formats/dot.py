"""Graphviz DOT. As in daggen's files, `size` is a task's cycles or an edge's bytes."""

import math
import re
from collections.abc import Iterator
from pathlib import Path

from manywatt.errors import InputError
from manywatt.files.atomic import replace_atomically
from manywatt.graphs.formats import fields
from manywatt.graphs.formats.attributes import convert_attributes
from manywatt.graphs.formats.columns import DELAY_NAME, list_optional_columns
from manywatt.graphs.formats.dot_parser import parse_dot
from manywatt.graphs.formats.graph_file import GraphFile
from manywatt.graphs.formats.raw_graph import RawGraph
from manywatt.graphs.formats.values import format_number
from manywatt.graphs.graph import TaskGraph
from manywatt.graphs.options import ReadOptions

# DOT has no escape for a backslash, so an unpaired one would join the character after it.
_UNQUOTABLE = re.compile(r'(?<!\\)(\\\\)*+\\(["\n]|\Z)|[\r\0]')


def read_dot(file: GraphFile, options: ReadOptions) -> RawGraph:
    graph = parse_dot(file.text)
    for attributes, members in graph.subgraphs:  # inner ones first
        for field in fields.select_constraint_fields(attributes).values():
            for name in members:
                graph.nodes[name].setdefault(field.name, attributes[field.name])
    return convert_attributes(graph.nodes, graph.edges, graph.attributes, options)


def write_dot(graph: TaskGraph, path: Path) -> list[str]:
    """Write `graph`, except its profile, to `path`. Returns an empty list of warnings."""
    if name := next(filter(_UNQUOTABLE.search, graph.names), None):
        raise InputError(f"{path}: DOT cannot hold the task name {name!r}.")
    with replace_atomically(path) as temporary, temporary.open("w", encoding="utf-8") as file:
        file.writelines(_format_lines(graph))
    return []


def _format_lines(graph: TaskGraph) -> Iterator[str]:
    yield "// size is a task's cycles or an edge's bytes\ndigraph tasks {\n"
    if graph.period_s:
        yield f'  period_s="{format_number(graph.period_s)}"\n'
    names = ['"' + name.replace('"', '\\"') + '"' for name in graph.names]
    optional_columns = {
        key: values.tolist() for key, values in list_optional_columns(graph).items()
    }
    for task, work in enumerate(graph.work_cycles.tolist()):
        extra_text = "".join(
            f', {key}="{format_number(values[task])}"'
            for key, values in optional_columns.items()
            if not math.isnan(values[task])
        )
        yield f'  {names[task]} [size="{format_number(work)}"{extra_text}]\n'
    columns = (column.tolist() for column in graph.list_all_edges())
    for source, target, size, delay in zip(*columns, strict=True):
        extra_text = f", {DELAY_NAME}={delay}" if delay else ""
        yield f'  {names[source]} -> {names[target]} [size="{format_number(size)}"{extra_text}]\n'
    yield "}\n"

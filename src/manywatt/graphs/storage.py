"""Reading and writing task graphs. Each format's module is imported on first use."""

import copy
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from manywatt.arrays import Bools
from manywatt.errors import InputError
from manywatt.files.gc_pause import pause_garbage_collection
from manywatt.graphs.composition import in_series, side_by_side
from manywatt.graphs.formats.graph_file import GraphFile
from manywatt.graphs.formats.raw_graph import RawGraph
from manywatt.graphs.formats.units import format_quantity
from manywatt.graphs.formats.values import ContentError
from manywatt.graphs.graph import TaskGraph
from manywatt.graphs.options import ReadOptions
lazy from manywatt.graphs.formats.networkx_graphs import convert_networkx
lazy from manywatt.graphs.formats.profile_table import read_profile_table
lazy from manywatt.graphs.formats.xml_stream import iterate_elements
lazy from manywatt.graphs.profile_matching import attach_profile

_NETWORKX_FORMATS = ("gml", "graphml", "node-link")
_FORMATS_WITH_NAMED_FIELDS = ("tgff", "dot", "table", *_NETWORKX_FORMATS)
READABLE_FORMATS = ("stg", "mcsl", "sdf3", "dax", "wfformat", "saga", *_FORMATS_WITH_NAMED_FIELDS)
WRITABLE_FORMATS = ("stg", "dot", "table")

_BY_SUFFIX = {
    ".stg": "stg",
    ".stp": "mcsl",
    ".rtp": "mcsl",
    ".tgff": "tgff",
    ".dax": "dax",
    ".dot": "dot",
    ".gv": "dot",
    ".gml": "gml",
    ".graphml": "graphml",
    ".csv": "table",
    ".tsv": "table",
    ".parquet": "table",
    ".pq": "table",
}
_BY_XML_ROOT = {"adag": "dax", "sdf3": "sdf3", "graphml": "graphml"}
_BY_JSON_KEY = {
    "workflow": "wfformat",
    "task_graph": "saga",
    "dependencies": "saga",
    "nodes": "node-link",
}
_LEADING_COMMENTS = re.compile(r"(?:\s++|#.*+|//.*+|/\*(?s:.*?)\*/)*+")
_BY_PREFIX = {
    "gml": r"((Creator|Version) .*\s+)*graph\s*\[",
    "dot": r"(?i)(strict\s+)?(di)?graph\b[^{]{0,200}\{",
    "tgff": r"@\w",
    "mcsl": r"[01]\s*\n\s*\d+([ \t]+\d+){3}\s*\n\s*\d+[ \t]+\d+",
    "stg": r"\d+([ \t]+\d+)?[ \t]*[\n#]",
    "table": r"(?i)[^{]{0,2000}\b((predec|succ)essors?|source|from|parents|depends.on)\b",
}


def read_graph(path: str | Path, *, options: ReadOptions | None = None) -> TaskGraph:
    """Read a task graph in any supported format. Its `notes` say how units were converted.

    Args:
        path: The graph file.
        options: Its format, units and profile, where the defaults do not apply.
    """
    return read_graphs([path], options=options)


def read_graphs(
    paths: Sequence[str | Path], *, options: ReadOptions | None = None, series: bool = False
) -> TaskGraph:
    """Read files as one application. One file keeps its task names.

    Args:
        paths: The graph files.
        options: They apply to every file.
        series: Whether to join the graphs with `in_series`, not `side_by_side`.
    """
    options = options or ReadOptions()
    # With a profile, `processor` names one of its core types, not a table of the graph's file.
    file_options = copy.replace(options, processor=None) if options.profile else options
    results = [_read_file(Path(path), file_options) for path in paths]
    if len(results) == 1:
        return _apply_profile(*results[0], options)
    graph = (in_series if series else side_by_side)([graph for graph, _ in results])
    prefixes = tuple(f"{index}:" for index, (_, lacks_work) in enumerate(results, 1) if lacks_work)
    return _apply_profile(
        graph, np.array([name.startswith(prefixes) for name in graph.names]), options
    )


def read_profile(
    path: str | Path, graph: TaskGraph, *, options: ReadOptions | None = None
) -> TaskGraph:
    """Return `graph` with the profile in a table.

    Args:
        path: A table with a row for each task and core type, or a matrix of tasks by core types.
        graph: The graph whose tasks the table names.
        options: `cycles_per_unit` converts a matrix without units. With `processor`, that core
            type gives `work_cycles` and the result has no profile.
    """
    return _apply_profile(graph, False, copy.replace(options or ReadOptions(), profile=path))


def from_networkx(digraph: Any, *, options: ReadOptions | None = None) -> TaskGraph:
    """Convert a NetworkX graph.

    Args:
        digraph: A `DiGraph` or `MultiDiGraph`, with attributes named as in a DOT file.
        options: Its units, attribute names and profile, where the defaults do not apply.
    """
    options = options or ReadOptions()
    raw = convert_networkx(digraph, options)
    return _apply_profile(raw.build_graph(options), raw.work is None, options)


def write_graph(graph: TaskGraph, path: str | Path, *, format: str | None = None) -> list[str]:
    """Write `graph` to `path`, and return a warning for each property the format cannot store.

    Args:
        graph: The graph.
        path: The output file.
        format: `stg`, `dot` or `table`; by default that of the suffix.
    """
    name = (format or _BY_SUFFIX.get(Path(path).suffix.lower(), "")).lower()
    if name not in WRITABLE_FORMATS:
        raise InputError(
            f"{path}: can be written only as stg, dot or table. "
            "Name one of those, or end the file's name in .stg, .dot, .csv or .parquet."
        )
    warnings: list[str] = _import_function("write", name)(graph, Path(path))
    if graph.profile:
        core_types = format_quantity(len(graph.profile.core_types), "core type")
        warnings.append(
            f"The file cannot hold the profile of {core_types}: each task has only its work."
        )
    if graph.resources.min_link_bytes_per_s or graph.resources.min_link_latency_s:
        warnings.append("The file cannot hold the minimum bandwidth and latency of a link.")
    return warnings


@contextmanager
def _locate_errors(path: Path) -> Iterator[None]:
    """Start the message of an `InputError` with `path` and the line."""
    try:
        yield
    except InputError as error:
        if str(error).startswith((f"{path}:", f"{path},")):
            raise
        line = error.line if isinstance(error, ContentError) else None
        raise InputError(f"{path}{f', line {line}' if line else ''}: {error}") from None


def _read_file(path: Path, options: ReadOptions) -> tuple[TaskGraph, bool]:
    """The graph, and whether its work is a placeholder that the profile must replace."""
    with _locate_errors(path), pause_garbage_collection():
        raw = _parse_file(GraphFile(path), options)
        if raw.work is None and options.profile is None:
            raise ContentError("gives only edges. Give the work of its tasks in a `profile`.")
        return raw.build_graph(options), raw.work is None


def _parse_file(file: GraphFile, options: ReadOptions) -> RawGraph:
    name = options.format or _BY_SUFFIX.get(file.path.suffix.lower()) or _detect_format(file)
    if (name := name.lower()) not in READABLE_FORMATS:
        raise ContentError(
            f"the format must be one of {', '.join(READABLE_FORMATS)}, not {name!r}."
        )
    if name not in _FORMATS_WITH_NAMED_FIELDS and (
        options.work_attribute or options.traffic_attribute
    ):
        raise ContentError(
            f"{name} has no field that `work_attribute` or `traffic_attribute` could name."
        )
    raw: RawGraph = _import_function("read", name)(file, options)
    return raw


def _apply_profile(graph: TaskGraph, lacks_work: Bools | bool, options: ReadOptions) -> TaskGraph:
    if options.profile is None:
        return graph
    with _locate_errors(Path(options.profile)):
        profile, names, notes = read_profile_table(Path(options.profile), options)
        graph = copy.replace(graph, notes=(*notes, *graph.notes))
        return attach_profile(
            graph, profile, names, np.broadcast_to(lacks_work, graph.task_count), options
        )


def _import_function(verb: str, format: str) -> Callable[..., Any]:
    module = "networkx_graphs" if format in _NETWORKX_FORMATS else format
    name = f"{verb}_{format.replace('-', '_')}"
    function: Callable[..., Any] = getattr(import_module(f"manywatt.graphs.formats.{module}"), name)
    return function


def _detect_format(file: GraphFile) -> str:
    comments = _LEADING_COMMENTS.match(file.text)
    start = comments.end() if comments else 0
    prefix = file.text[start : start + 4000]
    if prefix.startswith("<"):
        root, _ = next(iterate_elements(file.text))
        matches = [name for tag, name in _BY_XML_ROOT.items() if root == tag]
    elif prefix.startswith("{"):
        matches = [name for key, name in _BY_JSON_KEY.items() if key in file.json.members]
    else:
        matches = [name for name, pattern in _BY_PREFIX.items() if re.match(pattern, prefix)]
    if not matches:
        raise ContentError(
            f"not recognised as a task graph. Set `format` to one of {', '.join(READABLE_FORMATS)}."
        )
    return matches[0]

"""Parse `design.json` without validating the design."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from manywatt.arrays import Floats, Ints
from manywatt.chip import Chip, Mesh
from manywatt.errors import InputError
from manywatt.files.documents import parse_json
from manywatt.files.gc_pause import pause_garbage_collection
from manywatt.files.settings import validate_settings
from manywatt.files.text import read_text
from manywatt.graphs import TaskGraph
from manywatt.graphs.graph import DelayEdges
from manywatt.graphs.profile import Profile
from manywatt.mapping.evaluation.design import Design, Messages
from manywatt.mapping.formats import design_schema as schema
from manywatt.mapping.formats.design_schema import Columns, DesignDocument, Header, select_columns
lazy from manywatt.mapping.thermal_model import fit_package
lazy from manywatt.thermal import Package

FORMATS = (1, 2)
LIMIT_BYTES = 2**33


class ContradictionError(InputError):
    """A well-formed file whose lists disagree, such as an edge to a task that is not listed."""


class Claims(NamedTuple):
    """The derived values that a design file states. `arrival_s` is NaN without a route."""

    energy_j: float
    makespan_s: float
    meets_deadline: bool
    arrival_s: Floats


@pause_garbage_collection()
def read_design_and_claims(path: str | Path) -> tuple[Design, Claims]:
    """The design in the file `path`, and the derived values that the file states."""
    header, lists = _read_lists(path)
    chip, tasks = header.chip, lists["tasks"]
    with _report_contradictions(path):
        graph, edge_order = _build_graph(header, tasks, lists["edges"], lists.get("profile"))
        messages, arrival_s = _order_messages(lists["messages"], edge_order, chip)
        if header.period_s and (header.required_period_s or 0) > header.period_s:
            raise InputError("period_s is below required_period_s, over which energy is counted.")
    row = {name: index for index, name in enumerate(tasks["name"])}
    rows = np.array([row[name] for name in graph.names])
    design = Design(
        graph=graph,
        chip=chip,
        noc=header.noc,
        method=header.method,
        deadline_s=header.deadline_s or math.inf,
        sites=_find_cores(chip, lists["cores"]),
        **{
            key: lists["cores"].get(key, np.empty(0))
            for key in ("voltage", "frequency", "threshold_v")
        },
        task_core=tasks["core"][rows],
        operating_point=None if chip.is_mesh else tasks["operating_point"][rows],
        start_s=tasks["start_s"][rows],
        finish_s=tasks["finish_s"][rows],
        messages=messages if header.noc == "contention" else None,
        energy=header.energy,
        lower_bound_j=header.lower_bound_j,
        timing_yield=header.timing_yield,
        turn=tasks["turn"][rows],
        period_s=graph.period_s,
        overrun_s=(header.period_s or 0.0) - (graph.period_s or 0.0),
        dvfs="static" if chip.is_mesh else header.dvfs,
        package=_build_package(header, path),
        peak_temperature_k=math.inf if header.thermal_runaway else header.peak_temperature_k,
    )
    return design, Claims(header.energy_j, header.makespan_s, header.meets_deadline, arrival_s)


@contextmanager
def _report_contradictions(path: str | Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise ContradictionError(f"{path}: {error}") from error


def _read_lists(path: str | Path) -> tuple[Header, dict[str, Columns]]:
    text, source = read_text(path, limit_bytes=LIMIT_BYTES), str(path)
    try:
        members = msgspec.json.decode(text, type=dict[str, msgspec.Raw])
    except (msgspec.DecodeError, RecursionError) as error:
        parse_json(text, source=source)  # Its message gives the line and the column.
        raise InputError(f"{path}: is not a design: {error}.") from error
    keys = members.keys() & {"format", *Header.model_fields}
    values = {key: parse_json(bytes(members[key]).decode(), source=source) for key in keys}
    if (format_version := values.get("format")) is None:
        raise InputError(f"{path}: is not a design: it has no key 'format'.")
    if format_version not in FORMATS:
        raise InputError(f"{path}: its format is {format_version!r:.40}, but a design's is 1 or 2.")
    header, document = (
        validate_settings(values, Header, source=source),
        DesignDocument(members, source),
    )
    lists = {"tasks": document.read_columns("tasks", schema.TaskRow, schema.TASK_COLUMNS)}
    index = _TaskIndex(lists["tasks"]["name"])
    if header.chip.is_mesh:
        columns = select_columns(x=0, y=0, z=0, voltage=0.0, frequency=0.0, threshold_v=0.0)
        lists["cores"] = document.read_columns("cores", schema.MeshCoreRow, columns)
    else:
        lists["cores"] = document.read_columns(
            "cores", schema.ClusterCoreRow, select_columns(cluster="", index=0)
        )

    def convert_edges(rows: list[schema.EdgeRow]) -> Columns:
        edges = select_columns(source="", target="", bytes=0.0, delay=0)(rows)
        with _report_contradictions(path):
            return edges | {
                end: index.find_tasks(edges[end], "an edge") for end in ("source", "target")
            }

    def convert_messages(rows: list[schema.MessageRow]) -> Columns:
        return _flatten_messages(rows, header.chip.mesh)

    lists["edges"] = document.read_columns("edges", schema.EdgeRow, convert_edges)
    if document.has_rows("profile"):
        lists["profile"] = document.read_columns(
            "profile", schema.ProfileRow, schema.PROFILE_COLUMNS
        )
    lists["messages"] = convert_messages([])
    if document.has_rows("messages"):
        lists["messages"] = document.read_columns("messages", schema.MessageRow, convert_messages)
    return header, lists


class _TaskIndex:
    def __init__(self, names: Iterable[str]) -> None:
        self._index = {name: task for task, name in enumerate(names)}

    def find_tasks(self, names: Iterable[str], subject: str) -> Ints:
        try:
            return np.array([self._index[name] for name in names], np.int32)
        except KeyError as error:
            raise InputError(f"{subject} names the task {error}, which is not in tasks.") from error


def _build_graph(
    header: Header, tasks: Columns, edges: Columns, profile: Columns | None
) -> tuple[TaskGraph, Ints]:
    """The graph, and the index in the file of each of `Design.edges`."""
    undelayed, delayed = np.flatnonzero(edges["delay"] == 0), np.flatnonzero(edges["delay"])
    if len(delayed) and not header.period_s:
        raise InputError("an edge has a delay, but there is no period_s.")
    source, target, index = (
        edges["source"][undelayed],
        edges["target"][undelayed],
        _TaskIndex(tasks["name"]),
    )
    graph = TaskGraph.from_arrays(
        tasks["work_cycles"],
        source,
        target,
        edges["bytes"][undelayed],
        tasks["name"],
        notes=header.notes,
        release_s=tasks["release_s"],
        deadline_s=tasks["deadline_s"],
        soft_deadline_s=tasks["soft_deadline_s"],
        period_s=header.period_s and (header.required_period_s or header.period_s),
        delay_edges=DelayEdges(*(edges[key][delayed] for key in DelayEdges._fields))
        if len(delayed)
        else None,
        profile=None if profile is None else _build_profile(profile, index),
    )
    position = np.argsort(index.find_tasks(graph.names, "the graph"))
    return graph, np.append(undelayed[np.lexsort((position[source], position[target]))], delayed)


def _build_profile(columns: Columns, index: _TaskIndex) -> Profile:
    core_types, core_type = np.unique(columns["core_type"], return_inverse=True)
    return Profile(
        core_types=tuple(core_types),
        task=index.find_tasks(columns["task"], "the profile"),
        core_type=core_type,
        operating_point=tuple(columns["operating_point"]),
        cycles=columns["cycles"],
        time_s=columns["time_s"],
        frequency_hz=columns["frequency_hz"],
        power_w=columns["power_w"],
    )


def _build_package(header: Header, path: str | Path) -> Package | None:
    if header.package is None:
        return fit_package(header.chip, None) if header.chip.thermal else None
    try:
        package = msgspec.convert(
            header.package, Package, dec_hook=lambda _, values: np.array(values, np.float64)
        )
    except msgspec.ValidationError as error:
        raise InputError(f"{path}: package: {error}.") from error
    return fit_package(header.chip, package)


def _flatten_messages(rows: list[schema.MessageRow], mesh: Mesh) -> Columns:
    routes, starts = [row.get("route", []) for row in rows], [row["link_start_s"] for row in rows]
    positions = np.fromiter(chain.from_iterable(chain.from_iterable(routes)), np.int64)
    return select_columns(edge=0, arrival_s=0.0)(rows) | {
        "router_count": np.array([*map(len, routes)], np.int32),
        "hop_count": np.array([*map(len, starts)], np.int32),
        "routers": _find_sites(mesh, *positions.reshape(-1, 3).T),
        "start_s": np.fromiter(chain.from_iterable(starts), np.float64),
    }


def _order_messages(rows: Columns, edge_order: Ints, chip: Chip) -> tuple[Messages, Floats]:
    """The messages and their stated arrivals, in the order of `Design.edges`."""
    edge, hop_count, edge_count = rows["edge"], rows["hop_count"], len(edge_order)
    is_repeated = np.ones(len(edge), bool)
    is_repeated[np.unique(edge, return_index=True)[1]] = False
    if (invalid := is_repeated | (edge < 0) | (edge >= edge_count)).any():
        row_index = int(invalid.argmax())
        raise InputError(f"messages[{row_index}]: edge {edge[row_index]} is unknown or sent twice.")
    if chip.is_mesh and (invalid := rows["router_count"] != hop_count + 1).any():
        raise InputError(
            f"messages[{int(invalid.argmax())}]: link_start_s needs one time for each link."
        )
    edge_row = np.full(edge_count, len(edge))  # A row past the end stands for an unsent edge.
    edge_row[edge] = np.arange(len(edge))
    row = edge_row[edge_order]
    counts = np.append(hop_count, 0)[row]
    hop_start, row_start = np.append(0, counts.cumsum()), np.append(0, hop_count.cumsum())
    hop = np.repeat(row_start[row] - hop_start[:-1], counts) + np.arange(hop_start[-1])
    start_s, arrival_s = rows["start_s"][hop], np.append(rows["arrival_s"], np.nan)[row]
    if not chip.is_mesh:
        bus = np.zeros(len(hop), np.int32)
        return Messages(hop_start, bus, bus, start_s), arrival_s
    hop += np.repeat(row, counts)  # Each earlier row has one more router than it has hops.
    return Messages(hop_start, rows["routers"][hop], rows["routers"][1:][hop], start_s), arrival_s


def _find_cores(chip: Chip, cores: Columns) -> Ints:
    """The index in `chip` of each of `cores`, or -1 if there is no such core."""
    if chip.is_mesh:
        return _find_sites(chip.mesh, cores["x"], cores["y"], cores["z"])
    return chip.find_cores(cores["cluster"], cores["index"])


def _find_sites(mesh: Mesh, x: Ints, y: Ints, z: Ints) -> Ints:
    is_inside = mesh.contains_position(x, y, z)
    sites = mesh.get_site(x * is_inside, y * is_inside, z * is_inside)
    return np.where(is_inside, sites, -1).astype(np.int32)

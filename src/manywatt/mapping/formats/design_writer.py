"""Write `design.json`, which holds all that is needed to check the design."""

import math
from collections.abc import Iterator
from itertools import batched, pairwise
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from pydantic_core import PydanticSerializationError, to_json

from manywatt.chip.settings import BASIC_SECTIONS
from manywatt.errors import InputError
from manywatt.files.atomic import replace_atomically
from manywatt.files.gc_pause import pause_garbage_collection
from manywatt.graphs.profile import Profile
from manywatt.mapping.evaluation.design import Design, Messages

_Row = dict[str, Any]
_ROWS_PER_BATCH = 2048
_TASK_TIMES = ("release_s", "deadline_s", "soft_deadline_s")


@pause_garbage_collection()
def write_design(design: Design, path: str | Path) -> None:
    """Save `design` at `path` as JSON, in the lowest format that can hold it."""
    lists = {
        "cores": _list_cores(design),
        "tasks": _list_tasks(design),
        "edges": _list_edges(design),
        **(
            {"profile": _list_profile(design, design.graph.profile)} if design.graph.profile else {}
        ),
        **({"messages": _list_messages(design, design.messages)} if design.messages else {}),
    }
    try:
        with replace_atomically(path) as temporary_path, temporary_path.open("wb") as file:
            file.write(to_json(_build_header(design), inf_nan_mode="null")[:-1])
            for key, rows in lists.items():
                file.write(f',"{key}":['.encode())
                for index, batch in enumerate(batched(rows, _ROWS_PER_BATCH, strict=False)):
                    file.write(b"," * (index > 0) + to_json(batch)[1:-1])
                file.write(b"]")
            file.write(b"}\n")
    except PydanticSerializationError as error:
        raise InputError(f"{path}: cannot be written: a name or a note is not Unicode.") from error


def _build_header(design: Design) -> _Row:
    graph, is_extended = design.graph, _needs_format_2(design)
    header = {
        "format": 2 if is_extended else 1,
        "method": design.method,
        "energy_j": design.energy_j,
        "energy": dict(list(design.energy._asdict().items())[: None if is_extended else 4]),
        "makespan_s": design.makespan_s,
        "deadline_s": design.deadline_s,
        "meets_deadline": design.meets_deadline,
        "noc": design.noc,
        "lower_bound_j": design.lower_bound_j,
        "timing_yield": design.timing_yield,
        "notes": graph.notes,
        "chip": design.chip,
    }
    if design.period_s:
        header |= {"period_s": design.horizon_s, "required_period_s": design.period_s}
    if design.package:
        header["peak_temperature_k"] = design.peak_temperature_k
        header["thermal_runaway"] = design.peak_temperature_k == math.inf
        header["package"] = msgspec.to_builtins(
            design.package, enc_hook=lambda array: array.tolist()
        )
    header |= {} if design.chip.is_mesh else {"dvfs": design.dvfs}
    return header if design.messages else header | {"messages": None}


def _needs_format_2(design: Design) -> bool:
    chip = design.chip.model_dump()
    return bool(
        design.period_s
        or design.package
        or math.isinf(design.deadline_s)
        or any(getattr(design.graph, key) is not None for key in _TASK_TIMES)
        or chip.keys() != BASIC_SECTIONS
        or chip["core"].keys() & {"sleep", "operating_points"}
    )


def _zip_columns(**columns: np.ndarray) -> Iterator[_Row]:
    """A row omits the keys whose value is NaN or infinite."""
    optional = [
        name
        for name, array in columns.items()
        if array.dtype.kind == "f" and not np.isfinite(array).all()
    ]
    for first in range(0, len(next(iter(columns.values()))), _ROWS_PER_BATCH):
        values = (column[first : first + _ROWS_PER_BATCH].tolist() for column in columns.values())
        for cells in zip(*values, strict=True):
            row = dict(zip(columns, cells, strict=True))
            for key in optional:
                if not math.isfinite(row[key]):
                    del row[key]
            yield row


def _list_cores(design: Design) -> Iterator[_Row]:
    if not design.chip.is_mesh:
        cluster, index = design.chip.locate_cores(design.sites)
        names = np.array([chip_cluster.name for chip_cluster in design.chip.clusters], dtype=object)
        return _zip_columns(cluster=names[cluster], index=index)
    x, y, z = design.chip.mesh.get_position(design.sites)
    return _zip_columns(
        x=x,
        y=y,
        z=z,
        voltage=design.voltage,
        frequency=design.frequency,
        threshold_v=design.threshold_v,
    )


def _list_tasks(design: Design) -> Iterator[_Row]:
    graph, order = design.graph, design.order
    optional = {key: getattr(graph, key) for key in _TASK_TIMES} | {
        "operating_point": design.operating_point
    }
    rows = _zip_columns(
        name=np.array(graph.names, dtype=object),
        core=design.task_core,
        start_s=design.start_s,
        finish_s=design.finish_s,
        work_cycles=graph.work_cycles,
        **{key: column for key, column in optional.items() if column is not None},
    )
    # Only zero-duration tasks need `turn`; start times order all others.
    zero_duration_tasks = order[(design.start_s == design.finish_s)[order]].tolist()
    turns = {task: turn for turn, task in enumerate(zero_duration_tasks)}
    return (row | {"turn": turns[task]} if task in turns else row for task, row in enumerate(rows))


def _list_edges(design: Design) -> Iterator[_Row]:
    names, (source, target, size, delay) = np.array(design.graph.names, dtype=object), design.edges
    periodic = {"delay": delay, "buffer_bytes": design.buffer_bytes} if design.period_s else {}
    return _zip_columns(source=names[source], target=names[target], bytes=size, **periodic)


def _list_profile(design: Design, profile: Profile) -> Iterator[_Row]:
    """Only the rows for the core type that each task runs on."""
    cluster = design.chip.locate_cores(design.sites)[0][design.task_core]
    cluster_types = np.array(
        [chip_cluster.type_name.casefold() for chip_cluster in design.chip.clusters], dtype=object
    )
    row_types = np.array([name.casefold() for name in profile.core_types], dtype=object)
    rows = np.flatnonzero(row_types[profile.core_type] == cluster_types[cluster[profile.task]])
    return _zip_columns(
        task=np.array(design.graph.names, dtype=object)[profile.task[rows]],
        core_type=np.array(profile.core_types, dtype=object)[profile.core_type[rows]],
        operating_point=np.array(profile.operating_point, dtype=object)[rows],
        **{
            key: getattr(profile, key)[rows]
            for key in ("cycles", "time_s", "frequency_hz", "power_w")
        },
    )


def _list_messages(design: Design, messages: Messages) -> Iterator[_Row]:
    mesh, arrival_s = design.chip.mesh, design.arrival_s.tolist()
    routers = np.column_stack(mesh.get_position(np.arange(mesh.core_count))).tolist()
    for edge, (first, end) in enumerate(pairwise(messages.hop_start.tolist())):
        if end > first:
            row = {
                "edge": edge,
                "link_start_s": messages.start_s[first:end].tolist(),
                "arrival_s": arrival_s[edge],
            }
            if design.chip.is_mesh:
                sites = *messages.from_site[first:end].tolist(), messages.to_site[end - 1]
                row["route"] = [routers[site] for site in sites]
            yield row

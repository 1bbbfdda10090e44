"""A schedule in the Trace Event format, which Perfetto and Chrome's tracing page open."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from manywatt.files.documents import write_json
from manywatt.mapping.evaluation.design import Design

_Event = dict[str, Any]
_MAX_ITERATIONS, _MAX_FLOWS = 8, 100_000
_US_PER_S = 1e6


def write_perfetto(design: Design, path: str | Path) -> None:
    """A process for each cluster or domain, a thread for each core, a flow for each message."""
    group, group_names = design.core_groups
    events: list[_Event] = [
        {"ph": "M", "name": "process_name", "pid": index + 1, "args": {"name": name}}
        for index, name in enumerate(group_names)
    ]
    # Process and thread identifiers share one name space.
    tracks = [
        {"pid": index + 1, "tid": len(group_names) + core + 1}
        for core, index in enumerate(group.tolist())
    ]
    for track, name in zip(tracks, design.core_names, strict=True):
        events.append({"ph": "M", "name": "thread_name", **track, "args": {"name": name}})
    iteration_count = 1
    if design.period_s:
        iteration_count = min(math.ceil(design.makespan_s / design.horizon_s) + 1, _MAX_ITERATIONS)
    task_tracks = [tracks[core] for core in design.task_core.tolist()]
    for iteration in range(iteration_count):
        events += _list_slices(design, task_tracks, iteration)
        events += _list_flows(design, task_tracks, iteration, iteration_count)
    write_json({"displayTimeUnit": "ns", "traceEvents": events}, path)


def _convert_times(design: Design, iteration: int) -> tuple[list[float], list[float]]:
    """Perfetto counts whole nanoseconds; rounding both ends keeps neighbors from overlapping."""
    start, finish = (
        np.round((time_s + iteration * design.horizon_s) * _US_PER_S, 3)
        for time_s in (design.start_s, design.finish_s)
    )
    return start.tolist(), np.round(finish - start, 3).tolist()


def _list_slices(design: Design, tracks: list[_Event], iteration: int) -> Iterator[_Event]:
    start_us, duration_us = _convert_times(design, iteration)
    costs, point = design.evaluation.costs, design.evaluation.solution.task_point
    frequency_hz = (costs.points.frequency[point] * costs.ticks_per_s).tolist()
    for task in design.order.tolist():
        arguments = {"frequency_hz": frequency_hz[task], "iteration": iteration}
        if design.operating_point is not None:
            arguments["operating_point"] = int(design.operating_point[task])
        times = {"ts": start_us[task], "dur": duration_us[task]}
        yield {
            "ph": "X",
            "name": design.graph.names[task],
            **tracks[task],
            **times,
            "args": arguments,
        }


def _list_flows(
    design: Design, tracks: list[_Event], iteration: int, iteration_count: int
) -> Iterator[_Event]:
    source, target, _, delay = design.edges
    is_remote = design.task_core[source] != design.task_core[target]
    edges = np.flatnonzero(is_remote & (iteration + delay < iteration_count))
    middle_us = ((design.start_s + design.finish_s) / 2 + iteration * design.horizon_s) * _US_PER_S
    for edge in edges.tolist() if len(edges) * iteration_count <= _MAX_FLOWS else ():
        flow = {"name": "message", "cat": "message", "id": iteration * len(source) + edge}
        arrival_us = middle_us[target[edge]] + delay[edge] * design.horizon_s * _US_PER_S
        yield {"ph": "s", **flow, **tracks[source[edge]], "ts": middle_us[source[edge]]}
        yield {"ph": "f", "bp": "e", **flow, **tracks[target[edge]], "ts": arrival_us}

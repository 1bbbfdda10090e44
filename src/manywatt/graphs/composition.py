"""Parallel and serial composition of task graphs."""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np

from manywatt.arrays import Floats
from manywatt.errors import InputError
from manywatt.graphs.graph import TASK_ARRAY_DEFAULTS, DelayEdges, Resources, TaskGraph
from manywatt.graphs.limits import check_size
from manywatt.graphs.periods import unroll_periods
from manywatt.graphs.profile import concatenate_profiles


def side_by_side(graphs: Sequence[TaskGraph]) -> TaskGraph:
    """Run `graphs` independently. Tasks are named `<position from 1>:<name>`.

    Graphs of different periods are unrolled over the hyperperiod, with instances `<name>#<k>`.
    """
    if not graphs:
        raise InputError("there is no graph to combine.")
    check_size(sum(g.task_count for g in graphs), sum(g.edge_count for g in graphs))
    graph_offsets = list(zip(graphs, _compute_task_offsets(graphs), strict=True))
    delayed = [
        edges._replace(source=edges.source + offset, target=edges.target + offset)
        for graph, offset in graph_offsets
        if (edges := graph.delay_edges)
    ]
    profiles = [(graph.profile, offset) for graph, offset in graph_offsets if graph.profile]
    union = TaskGraph(
        names=tuple(f"{index}:{name}" for index, g in enumerate(graphs, 1) for name in g.names),
        edge_source=np.concatenate([g.edge_source + offset for g, offset in graph_offsets]),
        edge_target=np.concatenate([g.edge_target + offset for g, offset in graph_offsets]),
        edge_bytes=np.concatenate([g.edge_bytes for g in graphs]),
        notes=_merge_notes(graphs),
        delay_edges=DelayEdges(*map(np.concatenate, zip(*delayed, strict=True)))
        if delayed
        else None,
        profile=concatenate_profiles(*zip(*profiles, strict=True)) if profiles else None,
        period_s=None,
        resources=Resources(*map(max, zip(*(graph.resources for graph in graphs), strict=True))),
        **_concatenate_task_arrays(graphs),
    )
    periods_s = [graph.period_s or math.nan for graph in graphs]
    return unroll_periods(union, np.repeat(periods_s, [graph.task_count for graph in graphs]))


def in_series(graphs: Sequence[TaskGraph]) -> TaskGraph:
    """Start each of `graphs` when the one before has finished. Names are as in `side_by_side`.

    A barrier task without work, `after:<position>`, is between two graphs, on edges without data.
    Joining every exit to every entry instead would take a quadratic number of edges. Releases and
    deadlines count from the start of the first graph.
    """
    periods = sorted({graph.period_s for graph in graphs if graph.period_s})
    if len(periods) > 1:
        raise InputError(
            f"graphs in series need one period, but have {periods[0]:g} s and {periods[1]:g} s."
        )
    union = side_by_side(graphs)
    sources, targets = [union.edge_source], [union.edge_target]
    neighbours = pairwise(zip(graphs, _compute_task_offsets(graphs), strict=True))
    for barrier, ((previous_graph, previous_offset), (next_graph, next_offset)) in enumerate(
        neighbours, union.task_count
    ):
        exits = previous_offset + np.flatnonzero(np.diff(previous_graph.succ_start) == 0)
        entries = next_offset + np.flatnonzero(np.diff(next_graph.pred_start) == 0)
        sources += [exits, np.full(len(entries), barrier)]
        targets += [np.full(len(exits), barrier), entries]
    barrier_count = len(graphs) - 1
    return TaskGraph.from_arrays(
        sources=np.concatenate(sources),
        targets=np.concatenate(targets),
        edge_bytes=np.pad(union.edge_bytes, (0, sum(map(len, sources[1:])))),
        names=[*union.names, *(f"after:{index + 1}" for index in range(barrier_count))],
        notes=union.notes,
        period_s=union.period_s,
        delay_edges=union.delay_edges,
        profile=union.profile,
        resources=union.resources,
        **{
            name: np.pad(values, (0, barrier_count), constant_values=TASK_ARRAY_DEFAULTS[name])
            for name, values in _concatenate_task_arrays([union]).items()
        },
    )


def _compute_task_offsets(graphs: Sequence[TaskGraph]) -> list[int]:
    return list(accumulate((graph.task_count for graph in graphs[:-1]), initial=0))


def _concatenate_task_arrays(graphs: Sequence[TaskGraph]) -> dict[str, Floats]:
    """The per-task arrays that at least one graph has."""
    return {
        name: np.concatenate(
            [
                np.full(graph.task_count, default) if values is None else values
                for graph in graphs
                for values in [getattr(graph, name)]
            ]
        )
        for name, default in TASK_ARRAY_DEFAULTS.items()
        if any(getattr(graph, name) is not None for graph in graphs)
    }


def _merge_notes(graphs: Sequence[TaskGraph]) -> tuple[str, ...]:
    """Return the distinct notes of `graphs`, prefixed by position unless all graphs share them."""
    positions_by_note: dict[str, list[str]] = {}
    for position, graph in enumerate(graphs, 1):
        for note in graph.notes:
            positions_by_note.setdefault(note, []).append(str(position))
    return tuple(
        note if len(positions) == len(graphs) else f"Graph {', '.join(positions)}: {note}"
        for note, positions in positions_by_note.items()
    )

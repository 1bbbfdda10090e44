"""The task graph as flat arrays for kernels."""

from typing import NamedTuple

import numpy as np

from manywatt.arrays import Floats, Ints
from manywatt.compiled import kernel
from manywatt.graphs import TaskGraph
from manywatt.graphs.paths import compute_longest_tails


class TaskArrays(NamedTuple):
    """Edges are grouped by target. Messages are the same edges by source, in sending order.

    The network simulation reads the `succ_` arrays sequentially. `transfer_time` is how long an
    edge holds a link, in ticks; a planner may replace it to allow for queueing.
    """

    work: Floats
    pred_start: Ints
    source: Ints
    target: Ints
    transfer_time: Floats
    succ_start: Ints
    succ_edge: Ints
    succ_target: Ints
    succ_transfer_time: Floats


def build_task_arrays(graph: TaskGraph, transfer_time: Floats) -> TaskArrays:
    """A task sends first to the successor with the longest remaining path."""
    work, source, target = graph.work_cycles, graph.edge_source, graph.edge_target
    by_remaining_path = np.argsort(
        -(work + compute_longest_tails(work, source, target)), kind="stable"
    )
    order = _group_edges_by_source(
        by_remaining_path, graph.pred_start, source, graph.succ_start.copy()
    )
    messages = graph.succ_start, order, target[order], transfer_time[order]
    return TaskArrays(work, graph.pred_start, source, target, transfer_time, *messages)


def index_edge_messages(tasks: TaskArrays) -> Ints:
    """The index of each edge in sending order."""
    message = np.empty_like(tasks.succ_edge)
    message[tasks.succ_edge] = np.arange(len(message))
    return message


@kernel
def _group_edges_by_source(targets: Ints, pred_start: Ints, source: Ints, free_slot: Ints) -> Ints:
    """Each source's edges, in the order of `targets`."""
    edges = np.empty(len(source), np.int32)
    for target in targets:
        for edge in range(pred_start[target], pred_start[target + 1]):
            edges[free_slot[source[edge]]] = edge
            free_slot[source[edge]] += 1
    return edges

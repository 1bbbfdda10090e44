"""The read-only input of the scheduling kernels. On clusters a tick is a second."""

from typing import NamedTuple

import numpy as np

from manywatt.arrays import Floats, Ints
from manywatt.graphs.paths import compute_group_offsets
from manywatt.mapping.model.mode_table import ModeTable
from manywatt.mapping.model.problem import Problem
from manywatt.mapping.transitive_reduction import find_irreducible_edges

FORWARD, BACKWARD = 0, 1


class Adjacency(NamedTuple):
    """Row `direction * task_count + task` lists the edges that enter `task` in that direction.

    `weight` is each entry's latency or energy when its two tasks are in different clusters.
    """

    row_start: Ints
    neighbor: Ints
    weight: Floats


class SearchTables(NamedTuple):
    """`precedence` omits edges that can never delay a task; `messages` has every edge's energy.

    `precedence_edge` is the graph's edge of each entry of `precedence`, and `max_message_j` the
    energy of all messages of each task.
    """

    precedence: Adjacency
    precedence_edge: Ints
    messages: Adjacency
    message_edge: Ints
    max_message_j: Floats


def build_search_tables(problem: Problem, modes: ModeTable) -> SearchTables:
    """Edges in both directions, with the latency of a bus without queueing."""
    costs, graph = problem.costs, problem.graph
    latency = costs.topology.hop_time + costs.tasks.transfer_time
    # A redundant edge is bypassed through a successor, which must outlast the message.
    shortest_successor = np.full(graph.task_count, np.inf)
    np.minimum.at(shortest_successor, graph.edge_source, modes.duration.min(1)[graph.edge_target])
    is_kept = find_irreducible_edges(graph) | (latency > shortest_successor[graph.edge_source])
    is_parallel = (np.diff(graph.edge_source) == 0) & (np.diff(graph.edge_target) == 0)
    is_kept[:-1] |= is_parallel
    is_kept[1:] |= is_parallel
    precedence = _build_adjacency(problem, np.flatnonzero(is_kept), latency)
    messages = _build_adjacency(problem, np.arange(graph.edge_count), costs.edges.hop_j)
    max_message_j = np.zeros(graph.task_count)
    np.add.at(max_message_j, messages[0].neighbor, messages[0].weight)
    return SearchTables(*precedence, *messages, max_message_j)


def _build_adjacency(problem: Problem, edges: Ints, weight: Floats) -> tuple[Adjacency, Ints]:
    graph = problem.graph
    source, target = graph.edge_source[edges], graph.edge_target[edges]
    row = np.concatenate([target, source + graph.task_count])
    by_row = np.argsort(row, kind="stable")
    entry_edge = np.tile(edges, 2)[by_row]
    row_start = compute_group_offsets(row, 2 * graph.task_count)
    neighbor = np.concatenate([source, target])[by_row]
    return Adjacency(row_start, neighbor, weight[entry_edge]), entry_edge

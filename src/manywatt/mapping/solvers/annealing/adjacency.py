"""The graph's edges in the two forms that the search reads: for timing, and for network energy."""

from typing import NamedTuple

import numpy as np

from manywatt.arrays import Floats, Ints
from manywatt.graphs.paths import compute_group_offsets
from manywatt.mapping.model.problem import Problem
from manywatt.mapping.transitive_reduction import find_irreducible_edges


class Adjacency(NamedTuple):
    """Node `n` has the neighbours `neighbour[start[n]:start[n + 1]]`, each with a weight."""

    start: Ints
    neighbour: Ints
    weight: Floats


class Precedence(NamedTuple):
    """The predecessors or the successors of each task, weighted by transfer time.

    `min_time` is the task's release, or for successors the time from its deadline to the horizon.
    """

    start: Ints
    neighbour: Ints
    weight: Floats
    min_time: Floats


class TaskEdges(NamedTuple):
    """`communication` holds both directions of each edge that costs energy, in flits."""

    predecessors: Precedence
    successors: Precedence
    communication: Adjacency


def build_adjacency(node_count: int, node: Ints, neighbour: Ints, weight: Floats) -> Adjacency:
    by_node = np.argsort(node, kind="stable")
    start = compute_group_offsets(node, node_count)
    return Adjacency(start, neighbour[by_node].astype(np.uint32), weight[by_node])


def build_undirected_adjacency(
    node_count: int, source: Ints, target: Ints, weight: Floats
) -> Adjacency:
    """Self-loops and edges of weight 0 are omitted."""
    is_kept = (weight > 0) & (source != target)
    source, target, weight = source[is_kept], target[is_kept], weight[is_kept]
    ends = np.concatenate([source, target]), np.concatenate([target, source])
    return build_adjacency(node_count, *ends, np.concatenate([weight, weight]))


def find_timing_edges(problem: Problem) -> Ints:
    """The edges that can delay a task: no path through another task is certain to take longer."""
    tasks, costs, is_irreducible = (
        problem.tasks,
        problem.costs,
        find_irreducible_edges(problem.graph),
    )
    min_detour = np.full(len(tasks.work), np.inf)
    np.minimum.at(
        min_detour, tasks.target[is_irreducible], tasks.work[tasks.source[is_irreducible]]
    )
    min_detour /= costs.points.speed.max()
    max_hop_time = costs.topology.hop_time * sum(problem.chip.mesh.shape)
    max_latency = (tasks.transfer_time > 0) * (
        tasks.transfer_time + max_hop_time + costs.topology.crossing_time
    )
    is_parallel = (np.diff(tasks.source, append=-1) == 0) & (np.diff(tasks.target, append=-1) == 0)
    return np.flatnonzero(is_irreducible | is_parallel | (max_latency > min_detour[tasks.target]))

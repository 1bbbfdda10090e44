"""Timing constraints that the graph implies. Times are fractions of the deadline."""

from typing import NamedTuple

import numpy as np

from manywatt.arrays import Floats, Ints
from manywatt.graphs import TaskGraph
from manywatt.graphs.paths import compute_earliest_starts, compute_longest_tails
from manywatt.mapping.model.cost_model import CostModel
from manywatt.mapping.transitive_reduction import find_irreducible_edges


class Precedence(NamedTuple):
    """The tasks and the edges that no longer path implies. `work` is a time at nominal speed."""

    work: Floats
    head_work: Floats
    tail_work: Floats
    in_degree: Floats
    out_degree: Floats
    source: Ints
    target: Ints
    message_time: Floats
    sibling_work: Floats


class Windows(NamedTuple):
    """The timing constraints of every design of one case.

    Each task runs between `release` and `due`. It starts `gap` or more after a predecessor ends,
    except over a set of edges of which no two share a source or a target.
    """

    release: Floats
    due: Floats
    gap: Floats


def build_precedence(graph: TaskGraph, costs: CostModel, deadline_cycles: float) -> Precedence:
    """`sibling_work` is the least work that may share an edge's source or its target."""
    task_count, work = graph.task_count, graph.work_cycles / deadline_cycles
    irreducible_edges = find_irreducible_edges(graph)
    source, target = graph.edge_source[irreducible_edges], graph.edge_target[irreducible_edges]
    flits = costs.tasks.transfer_time[irreducible_edges]
    min_successor, min_predecessor = np.full((2, task_count), np.inf)
    np.minimum.at(min_successor, source, work[target])
    np.minimum.at(min_predecessor, target, work[source])
    return Precedence(
        work,
        compute_earliest_starts(work, source, target),
        compute_longest_tails(work, source, target),
        np.bincount(target, minlength=task_count).astype(np.float64),
        np.bincount(source, minlength=task_count).astype(np.float64),
        source.astype(np.uint32),
        target.astype(np.uint32),
        np.where(flits > 0, flits + costs.topology.hop_time, 0) / deadline_cycles,
        np.minimum(min_successor[source], min_predecessor[target]),
    )


def compute_windows(graph: Precedence, inverse_speed: float, makespan: float) -> Windows:
    """For cores no faster than `inverse_speed` and a schedule no longer than `makespan`."""
    gap = np.minimum(graph.message_time, graph.sibling_work * inverse_speed)
    return Windows(graph.head_work * inverse_speed, makespan - graph.tail_work * inverse_speed, gap)

"""The edges that no longer path implies."""

import numpy as np

from manywatt.arrays import Bools, Ints
from manywatt.compiled import kernel
from manywatt.graphs import TaskGraph

_WORD_BITS = 64
_MAX_STEPS = 500_000_000


def find_irreducible_edges(graph: TaskGraph) -> Bools:
    """The transitive reduction. A huge graph also keeps one edge between any distant pair."""
    window = _MAX_STEPS * _WORD_BITS // max(graph.edge_count, 1)
    source, target = graph.edge_source, graph.edge_target
    is_irreducible = _mark_irreducible_edges(graph.pred_start, source, window)
    is_irreducible[:-1] &= (source[:-1] != source[1:]) | (target[:-1] != target[1:])
    return is_irreducible


@kernel
def _mark_irreducible_edges(pred_start: Ints, source: Ints, window: int) -> Bools:
    """Trace the descendants of one word of sources at a time, for `window` tasks."""
    task_count = len(pred_start) - 1
    is_irreducible = np.ones(len(source), np.bool_)
    ancestors = np.empty(task_count, np.int64)
    for first in range(0, task_count, _WORD_BITS):
        for task in range(first, min(task_count, first + window)):
            ancestor_bits = 0
            for edge in range(pred_start[task + 1] - 1, pred_start[task] - 1, -1):
                offset = source[edge] - first
                if offset < 0:
                    break
                if offset < _WORD_BITS:
                    is_irreducible[edge] = not ancestor_bits >> offset & 1
                    ancestor_bits |= 1 << offset
                ancestor_bits |= ancestors[source[edge]]
            ancestors[task] = ancestor_bits
    return is_irreducible

"""A lower bound on the energy per period, by branch and bound over the periodic relaxation."""

import heapq
import math
from collections.abc import Callable, Iterator
from itertools import count, pairwise
from typing import NamedTuple

import numpy as np

from manywatt.mapping.bound.periodic_dual import DualSolution, PeriodicDual, Restriction
from manywatt.mapping.bound.periodic_relaxation import relax_problem
from manywatt.mapping.model.problem import Problem

_SIZE_BUDGET, _MIN_NODES, _MAX_NODES = 120_000, 3, 60
_MAX_BRANCHED_VOLTAGES = 3
_USAGE_TOLERANCE = 1e-6

type _Ranges = tuple[tuple[int, int], ...]


class _Node(NamedTuple):
    """Inclusive ranges: of the class of each clock or voltage rail, and of each core count."""

    classes: _Ranges
    core_counts: _Ranges


def compute_periodic_bound(
    problem: Problem, effort: float = 1.0, should_stop: Callable[[], bool] = lambda: False
) -> float:
    """A lower bound in joules on the energy of every design that meets the timing constraints.

    Args:
        problem: A problem with a period. Inf proves that it has no such design.
        effort: Scales the number of nodes of the branch and bound.
        should_stop: Polled before each branching; the bound so far is still valid.
    """
    if (relaxation := relax_problem(problem)) is None:
        return math.inf
    dual, class_count = PeriodicDual(problem, relaxation), relaxation.demand.duration.shape[1]
    core_counts = np.minimum(np.bincount(relaxation.core_cluster), problem.graph.task_count)
    classes = _list_class_ranges(problem, class_count)
    root = _Node(classes, tuple((0, high) for high in core_counts.tolist()))
    solutions: dict[tuple[bytes, _Ranges], DualSolution] = {}
    leaves: list[tuple[float, int, _Node, DualSolution]] = []
    sequence_numbers = count()

    def add_leaf(node: _Node, parent_j: float) -> None:
        is_allowed = np.full(class_count, not node.classes)
        for low, high in node.classes:
            is_allowed[low : high + 1] = True
        if (key := (is_allowed.tobytes(), node.core_counts)) not in solutions:
            restriction = Restriction(is_allowed, *np.array(node.core_counts).T)
            solutions[key] = dual.solve_restriction(restriction)
        solution = solutions[key]
        heapq.heappush(
            leaves, (max(solution.bound_j, parent_j), next(sequence_numbers), node, solution)
        )

    add_leaf(root, 0.0)
    max_nodes = effort * min(max(_SIZE_BUDGET / dual.size, _MIN_NODES), _MAX_NODES)
    while True:
        bound_j, _, node, solution = heapq.heappop(leaves)
        if bound_j == math.inf or len(solutions) >= max_nodes or should_stop():
            return bound_j
        children = [*_branch_on_classes(problem, node, solution)] or _branch_on_cores(
            node, solution
        )
        if not children:
            return bound_j
        for child in children:
            add_leaf(child, bound_j)


def _list_class_ranges(problem: Problem, class_count: int) -> _Ranges:
    """No range at all leaves every class free."""
    if problem.chip.is_mesh:
        rail_count = problem.chip.levels.max_voltages
        return ((0, class_count - 1),) * rail_count * (rail_count <= _MAX_BRANCHED_VOLTAGES)
    start = problem.costs.clusters.point_start.tolist()
    ranges = tuple((low, end - 1) for low, end in pairwise(start))
    return ranges if problem.dvfs == "static" else ()


def _branch_on_classes(problem: Problem, node: _Node, solution: DualSolution) -> Iterator[_Node]:
    """Split the range that is most divided among its classes. A mesh's rails are in order."""
    usage = np.where(solution.class_usage > _USAGE_TOLERANCE, solution.class_usage, 0.0)
    if problem.chip.is_mesh and np.count_nonzero(usage) <= len(node.classes):
        return
    spread = [
        usage[low : high + 1].sum() - usage[low : high + 1].max() for low, high in node.classes
    ]
    if max(spread, default=0.0) <= 0:
        return
    index = int(np.argmax(spread))
    low, high = node.classes[index]
    used = low + np.flatnonzero(usage[low : high + 1])
    middle = int(np.clip(np.average(used, weights=usage[used]), used[0], used[-1] - 1))
    for subrange in ((low, middle), (middle + 1, high)):
        ranges = np.array(node.classes)
        ranges[index] = subrange
        ranges[:, 0] = np.maximum.accumulate(ranges[:, 0])
        ranges[::-1, 1] = np.minimum.accumulate(ranges[::-1, 1])
        yield node._replace(classes=tuple(map(tuple, ranges.tolist())))


def _branch_on_cores(node: _Node, solution: DualSolution) -> list[_Node]:
    """Split the range of the most fractional number of powered cores.

    If all are integers, split just below the one whose chains lack the most time: a chain holds the
    clock of only as many cores as the range starts with.
    """
    ranges = node.core_counts
    min_cores, max_cores = np.array(ranges).T
    core_count = solution.core_count.clip(min_cores, max_cores)
    distance = abs(core_count - core_count.round())
    if distance.max() <= _USAGE_TOLERANCE:
        distance = solution.chain_excess * (core_count.round() > min_cores)
        core_count -= 0.5
    if distance.max() <= _USAGE_TOLERANCE:
        return []
    index = int(distance.argmax())
    (low, high), middle = ranges[index], int(core_count[index])
    return [
        node._replace(core_counts=(*ranges[:index], subrange, *ranges[index + 1 :]))
        for subrange in ((low, middle), (middle + 1, high))
    ]

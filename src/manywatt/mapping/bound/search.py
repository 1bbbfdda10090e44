"""Split the designs into cases, and always work on the case whose bound is lowest."""

import heapq
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from manywatt.arrays import Floats
from manywatt.chip import Die
from manywatt.errors import InputError
from manywatt.graphs import TaskGraph
from manywatt.mapping.bound.cases import Case
from manywatt.mapping.bound.certificate import Relaxation
from manywatt.mapping.bound.dual_ascent import (
    AscentState,
    create_ascent_state,
    inherit_ascent_state,
    run_ascent,
)
from manywatt.mapping.bound.initial_bounds import compute_capacity_bound, compute_path_bound
from manywatt.mapping.bound.modes import Modes, build_modes
from manywatt.mapping.bound.network import compute_cut_bound
from manywatt.mapping.bound.precedence import Precedence, build_precedence
from manywatt.mapping.model.problem import Problem, require_mesh
from manywatt.threads import map_in_threads

_MARGIN = 1e-9
_BASE_WORK, _WORK_PER_TASK, _MAX_WORK = 0.8e9, 1e6, 25e9
_INITIAL_INTERVALS, _BURST_INTERVALS, _MAX_INTERVALS = 12, 48, 192
_BURSTINESS_THRESHOLD = 1.6
_STALLED_GAIN = 1e-3
_MIN_ASCENTS = 3
_MAX_PATH_PARALLELISM = 2
_NARROW_MAKESPANS = 0.97
_MIN_THREADED_TASKS = 2000  # Smaller problems finish before the optimiser that runs beside them.


@dataclass
class _Node:
    """A case and its bound. Until its first ascent, its `ascent` is still its parent's."""

    bound_w: float
    case: Case
    ascent: AscentState
    base_multiplier: Floats
    interval_count: int = _INITIAL_INTERVALS
    coarser_bound_w: float = 0.0
    relaxation: Relaxation | None = None
    ascent_count: int = 0
    stalled: bool = False
    bursty: bool = False

    def __lt__(self, other: _Node) -> bool:
        return self.bound_w < other.bound_w

    def raise_bound(self, budget: float) -> float:
        """Raise the bound by one ascent, and return the work that took."""
        case = self.relaxation
        assert case is not None
        if not self.ascent_count:
            self.ascent = inherit_ascent_state(
                self.ascent, case, self.interval_count, self.base_multiplier
            )
        result = run_ascent(case, self.ascent, float(budget))
        self.ascent_count += 1
        self.stalled = self.ascent_count >= _MIN_ASCENTS and not _is_improvement(
            result.bound_w, self.bound_w
        )
        self.bursty = result.burstiness > _BURSTINESS_THRESHOLD
        self.bound_w = max(self.bound_w, result.bound_w)
        return result.work


def lower_bound_j(
    graph: TaskGraph,
    die: Die,
    deadline_s: float,
    *,
    effort: float = 1.0,
    should_stop: Callable[[], bool] = lambda: False,
    workers: int | None = None,
) -> float:
    """No legal design on this die meets the deadline with less energy, on either network.

    Infinity means that none meets it at all.

    Args:
        graph: The application. Its own deadlines and period are not considered.
        die: A die of a mesh without sleep or leakage feedback.
        deadline_s: The limit on the makespan.
        effort: Scales a count of steps, so results repeat.
        should_stop: Once it returns true, the bound that is proven until then is returned.
        workers: The number of threads, of which up to two are used. The result does not change.
    """
    if not deadline_s > 0:
        raise InputError(f"the deadline must be above 0 seconds, not {deadline_s:g}.")
    require_mesh(die.chip, "lower_bound_j")
    if die.chip.core.sleep or die.chip.thermal:
        raise InputError("lower_bound_j is not proven for a chip with sleep or leakage feedback.")
    costs = Problem(graph, die, deadline_s, "ideal", 0).costs
    modes, hz = build_modes(costs, die.threshold_v), costs.ticks_per_s
    if not len(modes.inverse_speed):
        return math.inf
    work_s = float(graph.work_cycles.sum()) / hz
    per_work_w = modes.work_w + modes.static_w * modes.inverse_speed
    best_mode = per_work_w.argmin()
    if work_s * modes.inverse_speed[best_mode] <= deadline_s:
        # A single core runs all tasks without idle time.
        return work_s * float(per_work_w[best_mode]) * (1 - _MARGIN)

    deadline_s *= 1 + _MARGIN
    precedence = build_precedence(graph, costs, deadline_s * hz)
    meets_deadline = (
        graph.critical_path_cycles * modes.inverse_speed[modes.first[:-1]] <= deadline_s * hz
    )
    root_case = Case.cover_all_designs(
        len(meets_deadline), die.chip.levels.max_voltages, int(meets_deadline.argmax())
    )
    ascent = create_ascent_state(precedence, modes)
    root = _Node(0.0, root_case, ascent, ascent.base_multiplier)
    budget = effort * min(_BASE_WORK + _WORK_PER_TASK * graph.task_count, _MAX_WORK)
    # The nearer the graph is to a chain, the less the search can add to the path bound.
    budget *= min(0.01 + 4 * (graph.parallelism - 1), 1.0)
    workers = workers if graph.task_count >= _MIN_THREADED_TASKS else 1
    bound_w = _search_cases(root, precedence, modes, budget, should_stop, workers)
    if graph.parallelism < _MAX_PATH_PARALLELISM:
        path_work = graph.critical_path_cycles / (deadline_s * hz)
        max_voltages = die.chip.levels.max_voltages
        bound_w = max(
            bound_w, compute_path_bound(modes, work_s / deadline_s, path_work, max_voltages)
        )
    core_cycles = deadline_s * hz / modes.inverse_speed.min()
    hop_j = costs.edges.hop_j[: graph.edge_count]
    return bound_w * deadline_s + compute_cut_bound(graph, hop_j, core_cycles)


def _search_cases(
    root: _Node,
    graph: Precedence,
    modes: Modes,
    budget: float,
    should_stop: Callable[[], bool],
    workers: int | None,
) -> float:
    """The queue's cases cover every design at all times, so the search can stop anywhere."""
    core_count = min(modes.knot_cores.sum(), len(graph.work))
    max_w = graph.work.sum() * modes.work_w.max() + core_count * modes.static_w.max()
    queue = _open_node(root, graph, modes)
    while queue and queue[0].bound_w <= max_w:
        node = heapq.heappop(queue)
        assert node.relaxation is not None
        if budget <= 0 or should_stop():
            return node.bound_w
        if node.stalled or (node.ascent_count and not node.case.voltages_are_fixed):
            children = _refine_node(node, node.relaxation.earliest_end)
            if not children:
                return node.bound_w
            successors = [*_open_node(child, graph, modes) for child in children]
        else:
            # The halves of a split case have one bound, so both need an ascent before it can rise.
            has_sibling = queue and not queue[0].ascent_count and queue[0].bound_w == node.bound_w
            successors = [node, heapq.heappop(queue)] if has_sibling else [node]
            raise_bound = partial(_Node.raise_bound, budget=budget / len(successors))
            budget -= sum(map_in_threads(raise_bound, successors, workers))
        for successor in successors:
            heapq.heappush(queue, successor)
    return math.inf


def _open_node(node: _Node, graph: Precedence, modes: Modes) -> list[_Node]:
    """The node with its relaxation and its first bound, unless it holds no design."""
    case = node.case.build_relaxation(graph, modes)
    if case is None:
        return []
    bound_w, capacity_multiplier = compute_capacity_bound(
        modes, case.voltages, graph.work.sum(), case.latest_end
    )
    bound_w = max(node.bound_w, bound_w)
    return [
        replace(
            node,
            relaxation=case,
            bound_w=bound_w,
            base_multiplier=capacity_multiplier[modes.knot_class],
        )
    ]


def _refine_node(node: _Node, earliest_end: float) -> list[_Node]:
    """Fix the voltages, then the makespan, then shorten the intervals while that helps.

    Where the demand for cores comes in bursts, shorter intervals help from the start.
    """
    case, child = node.case, replace(node, relaxation=None, ascent_count=0, stalled=False)
    if node.bursty and node.interval_count < _BURST_INTERVALS:
        child.interval_count *= 2
    if not case.voltages_are_fixed:
        return [replace(child, case=subcase) for subcase in case.split_voltages()]
    if earliest_end < _NARROW_MAKESPANS * case.latest_end:
        return [replace(child, case=subcase) for subcase in case.split_makespan(earliest_end)]
    if node.interval_count < _MAX_INTERVALS and _is_improvement(node.bound_w, node.coarser_bound_w):
        return [
            replace(child, interval_count=2 * node.interval_count, coarser_bound_w=node.bound_w)
        ]
    return []


def _is_improvement(new_w: float, old_w: float) -> bool:
    return new_w > old_w * (1 + _STALLED_GAIN)

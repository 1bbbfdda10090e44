"""Best-first branch and bound over each cluster's points, its powered cores and the makespan."""

import heapq
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from manywatt.arrays import Floats, Ints
from manywatt.graphs.paths import compute_earliest_starts
from manywatt.mapping.bound.clusters.dual import Multipliers, Relaxation, ascend_dual
from manywatt.mapping.model.mode_table import build_mode_table, compute_mean_costs
from manywatt.mapping.model.problem import DEADLINE_TOLERANCE, Problem
from manywatt.mapping.transitive_reduction import find_irreducible_edges

_MAX_SEPARATE_CLUSTERS = 5
_ROOT_STEPS, _NODE_STEPS = 300, 30
_LEAF_VISITS = 30
_CLOCK_UNCERTAINTY = 0.1
"""With per-task DVFS, the fraction of a typical core's power that a range of cores may hide."""
_MAX_VISITS = 1500
_ROUNDING = 1e-7
"""The fraction taken off the result, which covers rounding and the evaluator's tolerances."""


@dataclass(order=True)
class _Node:
    """The designs whose pools use a point in `point_range` and a core count in `core_range`.

    `point_range[pool]` is a first and a last index into the pool's points, from fast to slow.
    """

    bound_j: float
    point_range: Ints = field(compare=False)
    core_range: Ints = field(compare=False)
    makespan_range: tuple[float, float] = field(compare=False)
    multipliers: Multipliers = field(compare=False)
    visit_count: int = field(compare=False, default=0)
    is_leaf: bool = field(compare=False, default=False)


def bound_cluster_energy(
    problem: Problem, effort: float = 1.0, should_stop: Callable[[], bool] = bool
) -> float:
    """Joules that no design meeting the deadlines undercuts, or inf if none can meet them.

    Args:
        problem: A problem without a period on a chip of clusters.
        effort: Scales the number of nodes. More never lowers the bound.
        should_stop: Polled between nodes. Stopping early gives a weaker, valid bound.
    """
    tree = _Tree(problem)
    next(tree.generate_leaves(int(effort * tree.visit_budget), _LEAF_VISITS, should_stop), None)
    return max(tree.open_nodes[0].bound_j, 0.0) * (1 - _ROUNDING)


def generate_relaxed_settings(problem: Problem, effort: float) -> Iterator[tuple[Ints, Ints]]:
    """Each cluster's point and core count under static DVFS, in order of their lower bound.

    There are none for a chip whose clusters would be pooled.
    """
    if len(problem.chip.clusters) <= _MAX_SEPARATE_CLUSTERS:
        # Splitting the makespan would yield the same settings once for each of its ranges.
        tree = _Tree(replace(problem, dvfs="static"), splits_makespan=False)
        for leaf in tree.generate_leaves(int(effort * tree.visit_budget), 1, bool):
            point = [
                own[first] for own, first in zip(tree.points, leaf.point_range[:, 0], strict=True)
            ]
            yield np.array(point), leaf.core_range[:, 1].copy()


class _Tree:
    """What all nodes share. On a large chip, clusters with equal costs form one pool."""

    def __init__(self, problem: Problem, *, splits_makespan: bool = True) -> None:
        self.splits_makespan = splits_makespan
        self.problem, self.modes = problem, build_mode_table(problem)
        costs, modes = problem.costs, self.modes
        clusters, runs = costs.clusters, np.isfinite(modes.duration)
        self.mean_duration, self.mean_energy_j = compute_mean_costs(modes)
        points = np.split(np.arange(len(modes.column)), clusters.point_start[1:-1])
        pools: dict[object, list[int]] = {}
        for cluster, own in enumerate(points):
            is_separate = len(points) <= _MAX_SEPARATE_CLUSTERS
            key = modes.column[own].tobytes(), costs.points.idle_w[own].tobytes()
            pools.setdefault(cluster if is_separate else key, []).append(cluster)
        members = [*pools.values()]
        self.points = [points[m[0]][np.argsort(self.mean_duration[points[m[0]]])] for m in members]
        self.is_static = np.array([problem.dvfs == "static" and len(m) == 1 for m in members])
        self.is_per_task = np.array([problem.dvfs == "task" and len(m) == 1 for m in members])
        self.core_count = np.array([np.diff(clusters.core_start)[m].sum() for m in members])
        self.off_w = np.array([clusters.off_w[m].min() for m in members])
        sleep_w = _compute_min_sleep_power(problem)
        for pool_clusters in members:
            sleep_w[pool_clusters] = sleep_w[pool_clusters].min()
        self.point_gap_w = np.minimum(costs.points.idle_w, sleep_w[modes.cluster])
        self.open_nodes: list[_Node] = []
        self.shared = self._build_shared_relaxation()
        # No solution of a relaxation costs more, so a higher dual value proves that it has none.
        max_w = self.shared.fixed_w + costs.points.idle_w.max() * self.core_count.sum()
        task_j = modes.energy_j.max(axis=1, where=runs, initial=0.0).sum()
        self.max_energy_j = (task_j + max_w * self.shared.max_makespan) * (1 + _ROUNDING)
        step_cost = problem.graph.task_count * (30 + sum(map(len, self.points)) / 3)
        step_cost += 25 * len(self.shared.source)
        self.visit_budget = min(
            (3e8 + 1e5 * problem.graph.task_count) / (_NODE_STEPS * step_cost), _MAX_VISITS
        )

    def _build_shared_relaxation(self) -> Relaxation:
        problem, modes = self.problem, self.modes
        is_kept = find_irreducible_edges(problem.graph)
        source, target = problem.tasks.source[is_kept], problem.tasks.target[is_kept]
        shortest = modes.duration.min(axis=1)
        finish = compute_earliest_starts(shortest, source, target) + shortest
        min_makespan = max(
            finish.max(),
            (problem.task_release + shortest).max(),
            shortest.sum() / self.core_count.sum(),
        )
        deadline = problem.task_deadline * (1 + DEADLINE_TOLERANCE)
        typical_s = float(shortest.mean()) or 1.0
        fixed_w = float(problem.costs.base_power_w + self.off_w @ self.core_count)
        no_modes = np.empty(0, np.int64)
        return Relaxation(
            modes.duration,
            modes.energy_j,
            mode_column=no_modes,
            mode_point=no_modes,
            mode_pool=no_modes,
            core_range=no_modes,
            clock_core_count=no_modes,
            point_gap_w=self.point_gap_w,
            gap_w=np.empty(0),
            off_w=self.off_w,
            fixed_w=fixed_w,
            min_makespan=float(min_makespan),
            max_makespan=min(float(deadline.max()), self._compute_longest_useful_makespan()),
            release=problem.task_release,
            deadline=deadline,
            source=source,
            target=target,
            typical_w=float(modes.energy_j.min(axis=1).mean() / typical_s + fixed_w) or 1.0,
            typical_s=typical_s,
            step_scale=1.0,
        )

    def _compute_longest_useful_makespan(self) -> float:
        """A longer schedule has a pause of the whole chip, and shortening that adds no energy."""
        costs, duration = self.problem.costs, self.modes.duration
        waits = np.concatenate([costs.clusters.sleep_time, costs.clusters.switch_time])
        pause = waits.max(where=np.isfinite(waits), initial=costs.topology.hop_time)
        activity = duration.max(axis=1, where=np.isfinite(duration), initial=0.0).sum()
        activity += costs.tasks.transfer_time.sum()
        pause_count = len(duration) + len(costs.tasks.source)
        return float(self.problem.task_release.max() + activity + pause_count * pause)

    def generate_leaves(
        self, visit_budget: int, leaf_visits: int, should_stop: Callable[[], bool]
    ) -> Iterator[_Node]:
        """The lowest open node, whenever it has had `leaf_visits` and cannot be split.

        It stays in `open_nodes`, a heap that covers all designs, until the next one is requested.
        """
        nodes = self.open_nodes = [self.create_root()]
        self.visit_node(nodes[0], _ROOT_STEPS, math.inf)
        for _ in range(visit_budget):
            if not nodes or should_stop() or nodes[0].bound_j == math.inf:
                return
            if nodes[0].visit_count >= leaf_visits and nodes[0].is_leaf:
                yield nodes[0]
                heapq.heappop(nodes)
                continue
            node = heapq.heappop(nodes)
            for child in self.visit_and_split(node, 1.02 * nodes[0].bound_j if nodes else math.inf):
                heapq.heappush(nodes, child)

    def create_root(self) -> _Node:
        """Paths start at sources and releases, and end at sinks and deadlines."""
        shared, pool_count = self.shared, len(self.points)
        log_weight = np.zeros((3, len(shared.release)))
        log_weight[1, shared.target] = log_weight[2, shared.source] = -np.inf
        log_weight[1, shared.release > 0] = 0.0
        log_weight[2, shared.deadline < shared.max_makespan] = 0.0
        multipliers = Multipliers(
            log_weight,
            log_multiplier=np.full(pool_count + 1, -1.0),
            multiplier_step=np.ones(pool_count + 1),
            path_fraction=np.zeros(len(self.modes.column)),
        )
        point_range = np.array([(0, len(points) - 1) for points in self.points])
        core_range = np.column_stack([np.zeros(pool_count, np.int64), self.core_count])
        makespan_range = min(shared.min_makespan, shared.max_makespan), shared.max_makespan
        return _Node(-math.inf, point_range, core_range, makespan_range, multipliers)

    def visit_node(self, node: _Node, step_count: int, cutoff_j: float) -> Floats:
        """Raise the node's bound. Returns what each range may hide: points, cores, makespan."""
        allowed = [
            points[first : last + 1]
            for points, (first, last) in zip(self.points, node.point_range.tolist(), strict=True)
        ]
        gap_w = np.array([self.point_gap_w[points].min() for points in allowed])
        mode_pool = np.repeat(np.arange(len(allowed)), [*map(len, allowed)])
        is_powered = node.core_range[mode_pool, 1] > 0
        mode_point = np.concatenate(allowed)[is_powered]
        relaxation = self.shared._replace(
            mode_column=self.modes.column[mode_point],
            mode_point=mode_point,
            clock_core_count=np.maximum(node.core_range[:, 0] * self.is_per_task, 1),
            step_scale=(1 + node.visit_count) ** -0.5,
            mode_pool=mode_pool[is_powered],
            core_range=node.core_range,
            gap_w=gap_w,
            min_makespan=node.makespan_range[0],
            max_makespan=node.makespan_range[1],
        )
        bound_j, busy, short_fraction = ascend_dual(
            relaxation, node.multipliers, step_count, cutoff_j
        )
        bound_j = math.inf if bound_j > self.max_energy_j else bound_j
        node.bound_j, node.visit_count = max(node.bound_j, bound_j), node.visit_count + 1
        low, high = node.makespan_range
        point_j = [
            np.ptp(self.mean_energy_j[points])
            * (1 + time / (self.mean_duration[points].mean() or 1))
            for points, time in zip(allowed, busy, strict=True)
        ]
        clock_w = _CLOCK_UNCERTAINTY * self.shared.typical_w * self.is_per_task
        core_w = abs(gap_w - self.off_w) + clock_w
        core_j = core_w * high * (node.core_range[:, 1] - node.core_range[:, 0])
        horizon_w = relaxation.fixed_w + gap_w @ node.core_range[:, 1]
        makespan_j = horizon_w * (high - low) * short_fraction * self.splits_makespan
        return np.concatenate([point_j * self.is_static, core_j, [makespan_j]])

    def visit_and_split(self, node: _Node, cutoff_j: float) -> list[_Node]:
        """The nodes that replace `node`: itself if it passes `cutoff_j` or cannot be split."""
        uncertainty_j = self.visit_node(node, _NODE_STEPS, cutoff_j)
        if node.bound_j > cutoff_j:
            node.visit_count -= 1
            return [node]
        node.is_leaf = bool(uncertainty_j.max() <= 1e-4 * node.bound_j)
        if node.is_leaf:
            return [node]
        kind, pool = divmod(int(uncertainty_j.argmax()), len(self.points))
        halves = [self._copy_node(node) for _ in range(2)]
        if kind == 2:
            low, high = node.makespan_range
            middle = math.sqrt(low * high) or high / 2
            halves[0].makespan_range, halves[1].makespan_range = (low, middle), (middle, high)
        else:
            lower, upper = ((half.point_range, half.core_range)[kind][pool] for half in halves)
            lower[1] = lower.sum() // 2
            upper[0] = lower[1] + 1
        return halves

    def _copy_node(self, node: _Node) -> _Node:
        multipliers = Multipliers._make(values.copy() for values in node.multipliers)
        return replace(
            node,
            point_range=node.point_range.copy(),
            core_range=node.core_range.copy(),
            multipliers=multipliers._replace(
                multiplier_step=np.sign(multipliers.multiplier_step) * 0.2
            ),
            visit_count=0,
        )


def _compute_min_sleep_power(problem: Problem) -> Floats:
    """The least mean power of a gap asleep in each cluster; inf where it cannot sleep."""
    clusters = problem.costs.clusters
    transition_w = np.full(len(clusters.sleep_j), np.inf)
    np.divide(clusters.sleep_j, clusters.sleep_time, transition_w, where=clusters.sleep_time > 0)
    return np.where(
        np.isinf(clusters.sleep_time), np.inf, np.minimum(clusters.sleep_w, transition_w)
    )

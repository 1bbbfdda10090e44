"""Dynamic programming for a graph that is one chain, with per-task DVFS.

A label is a schedule of the first tasks, on one core of each cluster. A step extends every label
by every mode, drops the dominated ones, and keeps those with the least Lagrangian total cost.
"""

from typing import NamedTuple

import numpy as np

from manywatt.arrays import Floats, Ints
from manywatt.mapping.model.mode_table import ModeTable
from manywatt.mapping.model.problem import DEADLINE_TOLERANCE, Problem
from manywatt.mapping.model.solution import Solution, create_solution

_UNUSED = -1
_RELATIVE_PRICES = np.append(0.0, np.geomspace(0.02, 200, 23))
_CANDIDATE_BUDGET, _MAX_WIDTH, _MIN_WIDTH = 1e6, 2000, 8


class _Labels(NamedTuple):
    """`clock_point` and `clock_free` are the last point and finish of each cluster.

    `cost_j` includes the gaps up to `finish`, as if no core slept.
    """

    point: Ints
    finish: Floats
    cost_j: Floats
    clock_point: Ints
    clock_free: Floats


def solve_chain(
    problem: Problem, modes: ModeTable, makespan_price_w: float, effort: float
) -> Solution | None:
    """Minimise energy plus `makespan_price_w` times the makespan within the deadlines.

    None if the problem is no chain with per-task DVFS, is too large, or no label is on time.
    """
    tasks, edges = np.arange(problem.graph.task_count), problem.tasks
    is_chain = np.array_equal(edges.source, tasks[:-1]) and np.array_equal(edges.target, tasks[1:])
    width = int(min(effort * _CANDIDATE_BUDGET / (len(tasks) * len(modes.column)), _MAX_WIDTH))
    if not is_chain or problem.dvfs != "task" or width < _MIN_WIDTH:
        return None
    program, shape = (
        _ChainProgram(problem, modes, makespan_price_w),
        (1, len(problem.chip.clusters)),
    )
    clocks = np.full(shape, _UNUSED), np.zeros(shape)
    labels, steps = _Labels(np.zeros(1, np.int64), np.zeros(1), np.zeros(1), *clocks), []
    for task in range(len(tasks)):
        parent, labels = program.extend_labels(labels, task, width)
        if len(parent) == 0:
            return None
        steps.append((parent, labels.point))
    label, task_point = labels.cost_j.argmin(), np.empty(len(tasks), np.int64)
    for task, (parent, point) in reversed([*enumerate(steps)]):
        task_point[task], label = point[label], parent[label]
    return create_solution(problem.costs.clusters.core_start[modes.cluster[task_point]], task_point)


class _ChainProgram:
    """`latency[task]` and `message_j[task]` are those of the edge into `task`."""

    def __init__(self, problem: Problem, modes: ModeTable, makespan_price_w: float) -> None:
        costs, self.problem, self.cluster = problem.costs, problem, modes.cluster
        self.duration, self.energy_j = (
            modes.duration[:, modes.column],
            modes.energy_j[:, modes.column],
        )
        self.latency = np.append(0.0, costs.topology.hop_time + costs.tasks.transfer_time)
        self.message_j = np.append(0.0, costs.edges.hop_j[: len(costs.tasks.source)])
        self.switch_time = costs.clusters.switch_time[modes.cluster]
        self.switch_j = costs.clusters.switch_j[modes.cluster]
        off_w = costs.clusters.off_w
        self.fixed_w = (
            costs.base_power_w + off_w @ np.diff(costs.clusters.core_start) + makespan_price_w
        )
        # A core draws this in place of off_w once it is used. The last entry is for _UNUSED.
        self.core_w = np.append(costs.points.idle_w - off_w[modes.cluster], 0.0)
        shortest = self.duration.min(axis=1)
        elapsed, deadline = shortest.cumsum(), problem.task_deadline * (1 + DEADLINE_TOLERANCE)
        self.due = np.minimum.accumulate((deadline - elapsed)[::-1])[::-1] + elapsed
        typical_w = self.energy_j.min(axis=1).sum() / (elapsed[-1] or 1.0) + self.fixed_w
        self.prices_w = typical_w * _RELATIVE_PRICES[: None if deadline[-1] < np.inf else 1]
        self.remaining_j = self._compute_remaining_costs()

    def _compute_remaining_costs(self) -> Floats:
        """At `[task, point, price]`, about the least priced cost of the tasks after `task`."""
        price_w, first_points = (
            self.prices_w + self.fixed_w,
            self.problem.costs.clusters.point_start[:-1],
        )
        remaining_j = np.zeros((*self.duration.shape, len(price_w)))
        switch_j = self.switch_j[:, None] + self.switch_time[:, None] * price_w
        for task in range(len(remaining_j) - 1, 0, -1):
            time_j = np.nan_to_num(self.duration[task], posinf=0.0)[:, None] * price_w
            stay_j = self.energy_j[task][:, None] + time_j + remaining_j[task]
            retune_j = np.minimum.reduceat(stay_j, first_points)[self.cluster] + switch_j
            move_j = stay_j.min(axis=0) + self.message_j[task] + self.latency[task] * price_w
            remaining_j[task - 1] = np.minimum(np.minimum(stay_j, retune_j), move_j)
        return remaining_j

    def extend_labels(self, labels: _Labels, task: int, width: int) -> tuple[Ints, _Labels]:
        """The best `width` labels that end with `task`, and the index of each one's parent."""
        finish, cost_j = self._price_extensions(labels, task)
        parent, point = np.nonzero((finish <= self.due[task]) & (cost_j < np.inf))
        finish, cost_j = finish[parent, point], cost_j[parent, point]
        slack = np.nan_to_num(self.due[-1] - finish, posinf=0.0)
        total_j = cost_j + (self.remaining_j[task, point] - slack[:, None] * self.prices_w).max(1)
        kept = np.argsort(total_j, kind="stable")[: 8 * width]
        parent, point, finish, cost_j = parent[kept], point[kept], finish[kept], cost_j[kept]
        clock_point, clock_free = labels.clock_point[parent], labels.clock_free[parent]
        entry = np.arange(len(kept)), self.cluster[point]
        clock_point[entry], clock_free[entry] = point, finish
        extended = _Labels(point, finish, cost_j, clock_point, clock_free)
        best = self._find_undominated(extended)[:width]
        return parent[best], _Labels._make(values[best] for values in extended)

    def _price_extensions(self, labels: _Labels, task: int) -> tuple[Floats, Floats]:
        """The finish and the cost at `[label, point]`; the cost is inf for a forbidden mode."""
        previous, last_finish = labels.clock_point[:, self.cluster], labels.finish[:, None]
        is_sent = self.cluster[labels.point][:, None] != self.cluster
        is_switch = (previous != _UNUSED) & (previous != np.arange(len(self.cluster)))
        start = np.maximum(
            last_finish + is_sent * self.latency[task], self.problem.task_release[task]
        )
        start = np.maximum(start, labels.clock_free[:, self.cluster] + is_switch * self.switch_time)
        duration = np.nan_to_num(self.duration[task], posinf=0.0)
        chip_w = self.fixed_w + self.core_w[labels.clock_point].sum(axis=1, keepdims=True)
        off_w = self.problem.costs.clusters.off_w[self.cluster]
        cost_j = labels.cost_j[:, None] + self.energy_j[task] + is_sent * self.message_j[task]
        cost_j += is_switch * self.switch_j + chip_w * (start + duration - last_finish)
        cost_j -= (self.core_w[previous] + off_w) * duration
        cost_j += (previous == _UNUSED) * self.core_w[:-1] * start
        return start + duration, cost_j

    def _find_undominated(self, labels: _Labels) -> Ints:
        """In order, the labels than which none in the same state is both earlier and cheaper."""
        has_state = (self.switch_time + self.switch_j + abs(self.core_w[:-1])).any()
        states = np.column_stack([self.cluster[labels.point], labels.clock_point * has_state])
        order = np.lexsort((labels.cost_j, labels.finish, *states.T))
        group = np.diff(states[order], axis=0, prepend=states[order[:1]]).any(axis=1).cumsum()
        cost_rank = np.unique(labels.cost_j[order], return_inverse=True)[1] - group * len(order)
        return np.sort(order[np.diff(np.minimum.accumulate(cost_rank), prepend=len(order)) < 0])

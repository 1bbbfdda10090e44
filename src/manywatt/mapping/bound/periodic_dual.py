"""The Lagrangian dual of the periodic relaxation, and the linear program that finds multipliers.

The bound is the dual function, which is valid for any multipliers. So neither the solver's
tolerances nor the sampling of tasks and cores in the program can make it too high.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from manywatt.arrays import Bools, Floats, Ints
from manywatt.mapping.bound.periodic_relaxation import MAX_TIMED_TASKS, TOLERANCE, Relaxation
from manywatt.mapping.model.problem import Problem

_MAX_TIMED_EDGES, _SAMPLED_TASKS, _SAMPLED_CORES = 8000, 120, 32
_SLACK_COST = 1e6


class Restriction(NamedTuple):
    """The classes that may be used, and the range of each cluster's number of powered cores."""

    is_allowed: Bools
    min_cores: Ints
    max_cores: Ints


class Multipliers(NamedTuple):
    """Joules per unit of each class's capacity, and per tick of each task and each edge.

    `capacity` has a row for the load, then one for each chain.
    """

    capacity: Floats
    task: Floats
    edge: Floats


class DualSolution(NamedTuple):
    """`bound_j` is inf if the restriction is infeasible. The rest is the program's own solution.

    `chain_excess` is the core time that each cluster's chains lack, if all its powered cores share
    one clock.
    """

    bound_j: float
    class_usage: Floats
    core_count: Floats
    chain_excess: Floats


class PeriodicDual:
    """Bounds one relaxation under any restriction."""

    def __init__(self, problem: Problem, relaxation: Relaxation) -> None:
        self._relaxation, self._period = relaxation, problem.period_ticks
        demand, supply, edges = relaxation.demand, relaxation.supply, problem.costs.edges
        task_count = len(demand.duration)
        self._edges = edges
        has_timing_constraints = np.isfinite(relaxation.latest_finish).any() or edges.delay.any()
        is_small = task_count <= MAX_TIMED_TASKS and len(edges.source) <= _MAX_TIMED_EDGES
        self._is_timed = bool(has_timing_constraints and is_small)
        # With no task longer than the period, the earliest schedule ends by this horizon.
        horizon = relaxation.earliest_start.max() + (task_count + 1) * self._period
        self._latest = np.minimum(relaxation.latest_finish, horizon)
        all_tasks: tuple[Ints, Floats] = np.arange(task_count), np.ones(task_count)
        self._tasks, self._task_weight = all_tasks if is_small else _sample_tasks(relaxation)
        cluster = relaxation.core_cluster
        stratum = np.arange(len(cluster)) * _SAMPLED_CORES // len(cluster)
        _, first, self._core_weight = np.unique(
            stratum if problem.chip.is_mesh else cluster, return_index=True, return_counts=True
        )
        self._cores = first + self._core_weight // 2
        self._class_cluster = cluster[np.isfinite(supply.full_j).argmax(axis=0)]
        self._capacity_unit = np.maximum(supply.amount.max(axis=0), 1e-300)
        unit_j = (abs(supply.full_j) / np.maximum(supply.amount, 1e-300)).min(axis=0)
        cheapest_j = (abs(demand.energy_j) + demand.amount * np.minimum(unit_j, 1e30)).min(axis=1)
        self._energy_unit = float(cheapest_j.mean()) or 1.0
        self.size = int(np.isfinite(demand.duration[self._tasks]).sum()) + 64 * len(unit_j)
        self.size += 4 * len(edges.source) * self._is_timed

    def solve_restriction(self, restriction: Restriction) -> DualSolution:
        demand, supply = self._relaxation.demand, self._relaxation.supply
        infeasible = DualSolution(np.inf, *np.empty((3, 0)))
        if np.isinf(demand.duration[:, restriction.is_allowed]).all(axis=1).any():
            return infeasible
        multipliers, *primal = self._solve_program(restriction)
        # Without costs, a positive dual value is a Farkas certificate.
        zero_costs = (
            np.where(np.isinf(costs), np.inf, 0.0) for costs in (demand.energy_j, *supply[1:])
        )
        terms = self._list_dual_terms(restriction, multipliers, *zero_costs)
        if terms.sum() > 10 * TOLERANCE * abs(terms).sum():
            return infeasible
        terms = self._list_dual_terms(restriction, multipliers, demand.energy_j, *supply[1:])
        bound_j = terms.sum() - TOLERANCE * abs(terms).sum() + self._relaxation.fixed_j
        return DualSolution(float(bound_j), *primal)

    def _count_clock_cores(self, restriction: Restriction) -> Ints:
        """For each class, how many cores at least are in it while any of them is."""
        return np.maximum(restriction.min_cores, 1)[self._class_cluster]

    def _list_dual_terms(
        self,
        restriction: Restriction,
        multipliers: Multipliers,
        task_j: Floats,
        full_j: Floats,
        empty_j: Floats,
    ) -> Floats:
        """The least Lagrangian cost of each task, core, start time and finish time."""
        relaxation, edges, allowed = self._relaxation, self._edges, restriction.is_allowed
        capacity_multiplier, flow, edge_flow = multipliers
        duration = np.nan_to_num(relaxation.demand.duration, posinf=0.0)
        chain_price = relaxation.chain_weight.T @ capacity_multiplier[1:]
        demand_price = capacity_multiplier[0] + chain_price * self._count_clock_cores(restriction)
        task_j = task_j + demand_price * relaxation.demand.amount + flow[:, None] * duration
        supply_price = capacity_multiplier.sum(axis=0)
        core_j = np.minimum(full_j - supply_price * relaxation.supply.amount, empty_j)
        core_j = core_j.min(axis=1, where=allowed, initial=np.inf)
        terms = [task_j[:, allowed].min(axis=1), -edge_flow * edges.delay * self._period]
        for cluster, (low, high) in enumerate(zip(*restriction[1:], strict=True)):
            cluster_core_j = np.sort(core_j[relaxation.core_cluster == cluster])
            terms += cluster_core_j[:low], np.minimum(cluster_core_j[low:high], 0.0)
        for coefficient in (
            flow - np.bincount(edges.target, edge_flow, len(flow)),
            np.bincount(edges.source, edge_flow, len(flow)) - flow,
        ):
            terms.append(
                coefficient * np.where(coefficient > 0, relaxation.earliest_start, self._latest)
            )
        return np.concatenate(terms)

    def _solve_program(
        self, restriction: Restriction
    ) -> tuple[Multipliers, Floats, Floats, Floats]:
        """Slack variables keep the program feasible. If it fails anyway, the multipliers are 0."""
        relaxation, allowed, unit = self._relaxation, restriction.is_allowed, self._capacity_unit
        demand, program, cluster_count = relaxation.demand, _Program(), len(restriction.min_cores)
        row, task_class = np.nonzero(np.isfinite(demand.duration[self._tasks]) & allowed)
        demand_index, weight = (self._tasks[row], task_class), self._task_weight[row]
        fraction = program.add_columns(weight * demand.energy_j[demand_index] / self._energy_unit)
        program.add_entries(program.add_rows(-np.ones(len(self._tasks)))[row], fraction, -1.0)
        program.equality_count = len(self._tasks)
        capacity = program.add_rows(np.zeros((1 + len(relaxation.chain_weight)) * len(unit)))
        program.add_slack(capacity)
        capacity = capacity.reshape(-1, len(unit))
        usage = weight * demand.amount[demand_index] / unit[task_class]
        chain_usage = relaxation.chain_weight[:, demand_index[0]] * usage
        clock_usage = chain_usage * self._count_clock_cores(restriction)[task_class]
        program.add_entries(capacity[:, task_class], fraction, np.vstack([usage, clock_usage]))
        core_columns, core_class, core_cluster = self._add_cores(program, restriction, capacity)
        flow_rows = self._add_times(program, fraction, demand_index) if self._is_timed else None
        primal, dual = program.solve_dual()
        dual *= self._energy_unit
        flows = np.zeros(len(demand.duration)), np.zeros(len(self._edges.source))
        if flow_rows:
            flows = dual[flow_rows[0]] / self._period, dual[flow_rows[1]] / self._period
        cores = primal[core_columns].sum(axis=0)
        core_count = np.bincount(core_cluster, cores, cluster_count).astype(float)
        chain_time = np.zeros((len(chain_usage), len(unit)))
        np.add.at(chain_time.T, task_class, (chain_usage * primal[fraction]).T)
        excess = chain_time.max(axis=0, initial=0.0) * core_count[self._class_cluster]
        excess -= np.bincount(core_class, cores, len(unit))
        return (
            Multipliers(dual[capacity] / unit, *flows),
            np.bincount(task_class, usage * primal[fraction], len(unit)).astype(float),
            core_count,
            np.bincount(self._class_cluster, excess.clip(0.0), cluster_count).astype(float),
        )

    def _add_cores(
        self, program: _Program, restriction: Restriction, capacity: Ints
    ) -> tuple[Ints, Ints, Ints]:
        """Add the supply to the rows `capacity`. Returns its columns, classes and clusters.

        The columns of full cores are in the first row, and those of empty cores in the second.
        """
        supply = self._relaxation.supply
        is_offered = np.isfinite(supply.full_j[self._cores]) & restriction.is_allowed
        group, core_class = np.nonzero(is_offered)
        supply_index = self._cores[group], core_class
        cluster = self._relaxation.core_cluster[self._cores[group]]
        columns = np.array(
            [program.add_columns(cost_j[supply_index] / self._energy_unit) for cost_j in supply[1:]]
        )
        amount = supply.amount[supply_index] / self._capacity_unit[core_class]
        program.add_entries(capacity[:, core_class], columns[0], -amount)
        for limit, index, sign in (
            (self._core_weight, group, 1),
            (restriction.max_cores, cluster, 1),
            (restriction.min_cores, cluster, -1),
        ):
            rows = program.add_rows(sign * limit)
            program.add_entries(rows[index], columns, sign)
        program.add_slack(rows)
        return columns, core_class, cluster

    def _add_times(
        self, program: _Program, fraction: Ints, demand_index: tuple[Ints, Ints]
    ) -> tuple[Ints, Ints]:
        """Add start and finish times in periods; return the rows of the tasks and the edges."""
        edges, relaxation, zeros = self._edges, self._relaxation, np.zeros(len(self._latest))
        window = relaxation.earliest_start / self._period, self._latest / self._period
        start, finish = program.add_columns(zeros, *window), program.add_columns(zeros, *window)
        task_rows, edge_rows = program.add_rows(zeros), program.add_rows(edges.delay)
        duration = relaxation.demand.duration[demand_index] / self._period
        program.add_entries(task_rows[demand_index[0]], fraction, duration)
        program.add_entries(task_rows, start, 1.0)
        program.add_entries(task_rows, finish, -1.0)
        program.add_slack(task_rows)
        program.add_entries(edge_rows, finish[edges.source], 1.0)
        program.add_entries(edge_rows, start[edges.target], -1.0)
        return task_rows, edge_rows


class _Program:
    """A sparse linear program whose rows are upper limits, but for the first `equality_count`."""

    def __init__(self) -> None:
        self.equality_count = 0
        self._columns, self._limits = np.empty((3, 0)), np.empty(0)
        self._entries: list[tuple[Ints, Ints, Floats]] = []

    def add_columns(
        self, cost: Floats, low: Floats | float = 0.0, high: Floats | float = np.inf
    ) -> Ints:
        first = self._columns.shape[1]
        self._columns = np.hstack([self._columns, np.broadcast_arrays(cost, low, high)])
        return np.arange(first, first + len(cost))

    def add_rows(self, limit: Floats | Ints) -> Ints:
        self._limits = np.append(self._limits, limit)
        return np.arange(len(self._limits) - len(limit), len(self._limits))

    def add_entries(self, rows: Ints, columns: Ints, values: Floats | float) -> None:
        rows, columns, values = np.broadcast_arrays(rows, columns, values)
        is_nonzero = values != 0
        self._entries.append((rows[is_nonzero], columns[is_nonzero], values[is_nonzero]))

    def add_slack(self, rows: Ints) -> None:
        self.add_entries(rows, self.add_columns(np.full(len(rows), _SLACK_COST)), -1.0)

    def solve_dual(self) -> tuple[Floats, Floats]:
        """The value of each column, and the multiplier of each row that is an upper limit."""
        rows, columns, values = map(np.concatenate, zip(*self._entries, strict=True))
        shape, count = (len(self._limits), self._columns.shape[1]), self.equality_count
        matrix = sparse.csr_array((values, (rows, columns)), shape)
        result = linprog(
            self._columns[0], matrix[count:], self._limits[count:], matrix[:count],
            self._limits[:count], self._columns[1:].T, options={"presolve": False},
        )  # fmt: skip
        if not result.success:
            return np.zeros(shape[1]), np.zeros(shape[0])
        return result.x, np.append(np.zeros(count), np.maximum(-result.ineqlin.marginals, 0.0))


def _sample_tasks(relaxation: Relaxation) -> tuple[Ints, Floats]:
    """Representatives among the tasks that have the same classes, weighted by duration."""
    duration = relaxation.demand.duration
    size = duration.min(axis=1)
    class_set = np.unique(np.packbits(np.isfinite(duration), axis=1), axis=0, return_inverse=True)[
        1
    ]
    order = np.lexsort((size, class_set))
    stratum = class_set[order] + np.arange(len(size)) * _SAMPLED_TASKS // len(size)
    last = np.flatnonzero(np.diff(stratum, append=-1))
    total = np.diff(size[order].cumsum()[last], prepend=0.0)
    return order[last], total / np.maximum(size[order[last]], 1e-300)

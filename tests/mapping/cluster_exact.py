"""Optima of small problems on clusters, found without the optimiser."""

from itertools import permutations, product

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.sparse import coo_array

from manywatt.mapping import create_solution, evaluate_solution
from manywatt.mapping.model.mode_table import build_mode_table


def enumerate_best_rank(problem):
    """The best rank over every core, point and order, with every task as early as possible."""
    modes, costs, count = build_mode_table(problem), problem.costs, problem.graph.task_count
    cores, points = np.nonzero(costs.cores.cluster[:, None] == modes.cluster)
    choices = [np.flatnonzero(row < np.inf) for row in modes.duration[:, modes.column[points]]]
    source, target = costs.tasks.source, costs.tasks.target
    orders = [
        np.array(order)
        for order in permutations(range(count))
        if (np.argsort(order)[source] < np.argsort(order)[target]).all()
    ]
    ranks = []
    for choice in map(list, product(*choices)):
        core, point = cores[choice], points[choice]
        cluster = modes.cluster[point]
        is_dynamic = len(set(point)) > len(set(cluster))
        if (is_dynamic and problem.dvfs == "static") or not uses_cores_in_order(costs, core):
            continue
        # Only the order within each cluster matters.
        distinct = {
            order[np.argsort(cluster[order], kind="stable")].tobytes(): order for order in orders
        }
        ranks += [
            evaluate_solution(problem, create_solution(core, point, order)).rank
            for order in distinct.values()
        ]
    return min(ranks)


def uses_cores_in_order(costs, task_core):
    """The cores of a cluster are equal, so one numbering of them is enough."""
    return all(
        core in costs.clusters.core_start or core - 1 in task_core[:task]
        for task, core in enumerate(task_core)
    )


def solve_chain_milp(problem):
    """The least energy of a chain with per-task DVFS by HiGHS, to a relative gap of 1e-5.

    It covers messages, switches and base power, but no idle power, and needs switches no longer
    than a message's latency.
    """
    modes, costs = build_mode_table(problem), problem.costs
    assert not costs.points.idle_w.any()
    assert costs.clusters.switch_time.max() <= costs.topology.hop_time
    duration, energy_j = modes.duration[:, modes.column], modes.energy_j[:, modes.column]
    (count, point_count), runs = duration.shape, np.isfinite(duration)
    # runs_at[t, p] is binary. held[t, p] is whether p's cluster is at p after task t.
    runs_at, held = np.arange(2 * duration.size).reshape(2, count, point_count)
    is_sent, is_switched, is_stalled = 2 * duration.size + np.arange(3 * count).reshape(3, count)
    time, cost, rows = np.zeros(is_stalled[-1] + 1), np.zeros(is_stalled[-1] + 1), []
    time[runs_at[runs]], cost[runs_at[runs]] = duration[runs], energy_j[runs]
    time[is_sent[1:]] = costs.topology.hop_time + costs.tasks.transfer_time
    cost[is_sent[1:]] = costs.edges.hop_j
    (time[is_stalled],) = set(costs.clusters.switch_time)
    (cost[is_switched],) = set(costs.clusters.switch_j)

    def require_sum(plus, minus, low, high=np.inf):
        rows.append(([*plus, *minus], [1] * len(plus) + [-1] * len(minus), low, high))

    for task in range(count):
        require_sum(runs_at[task], [], 1, 1)
        require_sum([is_stalled[task], is_sent[task]], [is_switched[task]], 0)
        for point in range(point_count):
            require_sum([held[task, point]], [runs_at[task, point]], 0)
        for own in np.split(np.arange(point_count), costs.clusters.point_start[1:-1]):
            require_sum(held[task, own], [], 1, 1)
            if task:
                require_sum([is_sent[task], *runs_at[task - 1, own]], runs_at[task, own], 0)
                for point in own:
                    before, after = held[task - 1, point], held[task, point]
                    require_sum([before, runs_at[task, point]], [after], 0)
                    require_sum([is_switched[task], before], [after], 0)
    columns, values, low, high = zip(*rows, strict=True)
    row = np.repeat(np.arange(len(rows)), [*map(len, columns)])
    matrix = coo_array((np.concatenate(values), (row, np.concatenate(columns))))
    upper, scale_j = np.ones(len(cost)), energy_j.min(axis=1).sum()
    upper[runs_at[~runs]] = 0
    result = milp(
        (cost + costs.base_power_w * time) / scale_j * 1e3,
        constraints=[
            LinearConstraint(matrix, low, high),
            LinearConstraint(time / problem.deadline_s * 1e3, 0, 1e3),
        ],
        integrality=np.arange(len(cost)) < duration.size,
        bounds=Bounds(0, upper),
        options={"mip_rel_gap": 1e-5},
    )
    assert result.success
    return result.fun * scale_j / 1e3

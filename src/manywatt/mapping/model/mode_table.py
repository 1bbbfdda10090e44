"""The cost of every task at every operating point of a chip of clusters, as dense tables."""

from typing import NamedTuple

import numpy as np

from manywatt.arrays import Floats, Ints
from manywatt.mapping.model.cost_model import gather_task_costs
from manywatt.mapping.model.problem import Problem


class ModeTable(NamedTuple):
    """A mode is a task at a point. Its costs are at `[task, column[point]]`, or inf if forbidden.

    Clusters with equal task costs share their columns. `cluster[point]` is the point's cluster.
    """

    duration: Floats
    energy_j: Floats
    column: Ints
    cluster: Ints


def build_mode_table(problem: Problem) -> ModeTable:
    """Gather the table from `problem.costs`."""
    costs, tasks = problem.costs, np.arange(problem.graph.task_count)[:, None]
    clusters, cluster_count = costs.clusters, len(problem.chip.clusters)
    cluster = np.repeat(np.arange(cluster_count), np.diff(clusters.point_start))
    keys = np.stack([costs.points.column, costs.points.speed], axis=1)
    _, points, column = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    duration, energy_j = gather_task_costs(
        costs, tasks, clusters.core_start[cluster[points]], points
    )
    return ModeTable(duration, energy_j, column, cluster)


def compute_mean_costs(modes: ModeTable) -> tuple[Floats, Floats]:
    """At each point, the mean duration and energy of the tasks that can run there, or 0."""
    is_runnable = np.isfinite(modes.duration)
    runnable_count = np.maximum(is_runnable.sum(0), 1)
    duration = modes.duration.sum(0, where=is_runnable) / runnable_count
    return duration[modes.column], (modes.energy_j.sum(0, where=is_runnable) / runnable_count)[
        modes.column
    ]

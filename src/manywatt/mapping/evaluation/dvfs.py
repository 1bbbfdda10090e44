"""Per-task DVFS as precedence: a cluster runs its tasks in epochs of one operating point."""

from typing import NamedTuple

import numpy as np

from manywatt.arrays import Floats, Ints
from manywatt.compiled import kernel
from manywatt.mapping.model.cost_model import CostModel
from manywatt.mapping.model.solution import Solution

NONE = -1


class Epochs(NamedTuple):
    """The tasks of epoch `e` start `switch_time[e]` after all those of `previous[e]` finish.

    All arrays are empty where cores have separate clocks.
    """

    task_epoch: Ints
    previous: Ints
    switch_time: Floats


NO_EPOCHS = Epochs(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0))


def find_epochs(costs: CostModel, solution: Solution) -> Epochs:
    """Each change of operating point along `solution.order` opens an epoch in its cluster."""
    if not costs.has_shared_clocks:
        return NO_EPOCHS
    task_cluster = costs.cores.cluster[solution.task_core]
    return Epochs(*_split_epochs(solution, task_cluster, costs.clusters.switch_time))


@kernel
def _split_epochs(
    solution: Solution, task_cluster: Ints, cluster_switch_time: Floats
) -> tuple[Ints, Ints, Floats]:
    task_count, epoch_count = len(task_cluster), 0
    task_epoch, previous = np.empty(task_count, np.int32), np.empty(task_count, np.int32)
    switch_time = np.empty(task_count)
    current_epoch = np.full(len(cluster_switch_time), NONE)
    current_point = np.full(len(cluster_switch_time), NONE)
    for task in solution.order:
        cluster = task_cluster[task]
        if solution.task_point[task] != current_point[cluster]:
            previous[epoch_count] = current_epoch[cluster]
            switch_time[epoch_count] = cluster_switch_time[cluster]
            current_epoch[cluster], current_point[cluster] = epoch_count, solution.task_point[task]
            epoch_count += 1
        task_epoch[task] = current_epoch[cluster]
    return task_epoch, previous[:epoch_count], switch_time[:epoch_count]

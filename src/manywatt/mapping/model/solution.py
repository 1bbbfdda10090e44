"""The decision variables of a mapping problem."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from manywatt.arrays import Floats, Ints

NO_TIMES: Floats = np.empty(0)


class Solution(NamedTuple):
    """Each task's core, operating point and order. Build one with `create_solution`.

    `cores` lists the powered cores, and `task_core` indexes that list. `task_point` indexes
    `CostModel.points`. `order` is a topological order of all tasks, in which each core runs its
    own. `earliest_start`, in ticks, delays tasks on purpose; if it is empty, none is delayed.
    """

    cores: Ints
    task_core: Ints
    task_point: Ints
    order: Ints
    earliest_start: Floats = NO_TIMES

    @property
    def core_point(self) -> Ints:
        """The operating point of each powered core, where a core keeps one."""
        point = np.zeros(len(self.cores), np.int32)
        point[self.task_core] = self.task_point
        return point


def create_solution(
    task_core: ArrayLike,
    task_point: ArrayLike,
    order: ArrayLike | None = None,
    *,
    cores: ArrayLike | None = None,
    earliest_start: ArrayLike = NO_TIMES,
) -> Solution:
    """A solution in which only cores with tasks are powered.

    Args:
        task_core: Each task's core: an index into `cores`, or else into the chip's cores.
        task_point: Each task's index into `problem.costs.points`, or one for all tasks.
        order: A topological order of the tasks. The default is the graph's own.
        cores: The chip's index of each core that `task_core` may name.
        earliest_start: For each task, a time in ticks before which it does not start.
    """
    task_core = np.asarray(task_core, np.int32)
    if cores is None:
        cores, task_core = np.unique(task_core, return_inverse=True)
    else:
        is_used = np.bincount(task_core, minlength=np.size(cores)) > 0
        cores, task_core = np.asarray(cores)[is_used], (is_used.cumsum() - 1)[task_core]
    return Solution(
        np.array(cores, np.int32),
        task_core.astype(np.int32),
        np.full(len(task_core), task_point, np.int32),
        np.array(np.arange(len(task_core)) if order is None else order, np.int32),
        np.array(earliest_start, np.float64),
    )

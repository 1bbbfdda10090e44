"""The arrays that the scheduling kernels share.

A pass schedules every task as early as possible in its own direction of time; a backward pass
works in negated time. It overwrites the previous pass in place, so `-finish[task]` of a task that
is not yet placed is its latest start.
"""

from typing import NamedTuple

import numpy as np

from manywatt.arrays import Floats, Ints
from manywatt.compiled import inline
from manywatt.mapping.solvers.clusters.tables import Adjacency

NONE = -1


class PassInput(NamedTuple):
    """What is constant while a schedule is annealed.

    The first four fields are a `ModeTable`'s. Cluster `c` may use the slots
    `slot_start[c]:slot_start[c + 1]`, one for each core, and starts at `default_point[c]`.
    `gap_w[c]` is the power that a task displaces there, and a move multiplies its energy by
    `energy_weight[c]`. Running tasks may together draw `power_budget_w` above `idle_w`.
    """

    duration: Floats
    energy_j: Floats
    column: Ints
    cluster: Ints
    precedence: Adjacency
    messages: Adjacency
    max_message_j: Floats
    release: Floats
    deadline: Floats
    point_start: Ints
    idle_w: Floats
    switch_time: Floats
    switch_j: Floats
    slot_start: Ints
    default_point: Ints
    active_clusters: Ints
    gap_w: Floats
    energy_weight: Floats
    power_budget_w: float
    is_per_task: bool


class PassParameters(NamedTuple):
    """A move costs `lateness_multiplier` joules for each second of a path beyond `horizon`.

    `is_late` is whether the last forward pass missed a deadline.
    """

    direction: int
    horizon: float
    temperature_j: float
    lateness_multiplier: float
    is_late: bool


class Schedule(NamedTuple):
    """`previous` is the task before each one on its core, or `NONE`."""

    task_point: Ints
    order: Ints
    previous: Ints
    start: Floats
    finish: Floats


class Workspace(NamedTuple):
    """Row `direction` of `slot_time` has each cluster's core finish times in ascending order.

    `slot_task` is the last task of each of those cores. `clock_point` and `clock_ready` are the
    point and the start of each cluster's current epoch, and `epoch_ready` that start for each
    task. Under a power cap, the tasks `running_range[0]:running_range[1]` of `running_finish` and
    `running_w` may still run, in order of finish. `criticality` is a moving average of how often
    each task was on a late path.
    """

    task_cluster: Ints
    task_direction: Ints
    epoch_ready: Floats
    criticality: Floats
    queue: Ints
    slot_time: Floats
    slot_task: Ints
    clock_point: Ints
    clock_ready: Floats
    running_finish: Floats
    running_w: Floats
    running_range: Ints
    totals: Floats
    random_state: Ints


MESSAGE_J, LAST_START, RUNNING_W = range(3)
"""Indices into `Workspace.totals`."""


def create_schedule(task_point: Ints, order: Ints) -> Schedule:
    """A schedule that has no times yet."""
    count = len(order)
    indices = task_point.astype(np.int64), order.astype(np.int64), np.full(count, NONE)
    return Schedule(*indices, np.zeros(count), np.zeros(count))


def create_workspace(task_count: int, cluster_count: int, core_count: int) -> Workspace:
    return Workspace(
        task_cluster=np.empty(task_count, np.int64),
        task_direction=np.empty(task_count, np.int64),
        epoch_ready=np.empty(task_count),
        criticality=np.empty(task_count),
        queue=np.empty(task_count, np.int64),
        slot_time=np.empty((2, core_count)),
        slot_task=np.empty((2, core_count), np.int64),
        clock_point=np.empty(cluster_count, np.int64),
        clock_ready=np.empty(cluster_count),
        running_finish=np.empty(task_count),
        running_w=np.empty(task_count),
        running_range=np.empty(2, np.int64),
        totals=np.empty(3),
        random_state=np.empty(1, np.int64),
    )


@inline
def draw_uniform(workspace: Workspace) -> float:
    """From [0, 1), by Knuth's 64-bit congruential generator, which is cheaper than NumPy's."""
    workspace.random_state[0] = (
        workspace.random_state[0] * 6364136223846793005 + 1442695040888963407
    )
    return float(workspace.random_state[0] >> 24 & (2**40 - 1)) * 2.0**-40


@inline
def replace_slot(
    workspace: Workspace, row: int, slots: tuple[int, int], slot: int, time: float, task: int
) -> None:
    """Overwrite `slot`, and keep the range `slots` sorted by time."""
    while slot + 1 < slots[1] and workspace.slot_time[row, slot + 1] < time:
        workspace.slot_time[row, slot] = workspace.slot_time[row, slot + 1]
        workspace.slot_task[row, slot] = workspace.slot_task[row, slot + 1]
        slot += 1
    while slot > slots[0] and workspace.slot_time[row, slot - 1] > time:
        workspace.slot_time[row, slot] = workspace.slot_time[row, slot - 1]
        workspace.slot_task[row, slot] = workspace.slot_task[row, slot - 1]
        slot -= 1
    workspace.slot_time[row, slot], workspace.slot_task[row, slot] = time, task

"""Start times when messages do not queue."""

from typing import NamedTuple

import numpy as np

from manywatt.arrays import Floats, Ints
from manywatt.compiled import inline, kernel
from manywatt.mapping.evaluation.dvfs import NONE, Epochs
from manywatt.mapping.model.task_arrays import TaskArrays
from manywatt.mapping.model.topology import Topology, get_transfer_latency


class TimingInput(NamedTuple):
    """The inputs of the start times. `topology` holds the cores that `task_core` indexes."""

    tasks: TaskArrays
    topology: Topology
    task_core: Ints
    order: Ints
    duration: Floats
    release: Floats
    epochs: Epochs


@inline
def get_data_ready_time(
    tasks: TaskArrays, topology: Topology, task_core: Ints, finish: Floats, task: int, core: int
) -> float:
    """When the last input of `task` reaches `core`."""
    ready = 0.0
    for edge in range(tasks.pred_start[task], tasks.pred_start[task + 1]):
        source = tasks.source[edge]
        latency = get_transfer_latency(topology, task_core[source], core, tasks.transfer_time[edge])
        ready = max(ready, finish[source] + latency)
    return ready


@kernel
def compute_ideal_starts(inputs: TimingInput) -> Floats:
    """Each task's earliest start given its release, core, DVFS epoch and input arrival times."""
    tasks, topology, task_core, order, duration, release, epochs = inputs
    start, finish = np.empty(len(order)), np.empty(len(order))
    free_at, epoch_finish = np.zeros(len(topology.x)), np.zeros(len(epochs.previous))
    for task in order:
        core = task_core[task]
        ready = get_data_ready_time(tasks, topology, task_core, finish, task, core)
        ready = max(ready, free_at[core], release[task])
        if len(epoch_finish):
            epoch = epochs.task_epoch[task]
            if epochs.previous[epoch] != NONE:
                ready = max(ready, epoch_finish[epochs.previous[epoch]] + epochs.switch_time[epoch])
            epoch_finish[epoch] = max(epoch_finish[epoch], ready + duration[task])
        start[task] = ready
        finish[task] = free_at[core] = ready + duration[task]
    return start

"""One pass: schedule every task, and offer each one another mode or a swap on its core."""

import numpy as np

from manywatt.compiled import inline
from manywatt.mapping.solvers.clusters.placement import (
    Placement,
    evaluate_placement,
    find_best_slot,
    get_message_change,
    get_net_energy,
    get_task_window,
)
from manywatt.mapping.solvers.clusters.power_budget import add_running_task, get_extra_power
from manywatt.mapping.solvers.clusters.state import (
    LAST_START,
    MESSAGE_J,
    NONE,
    RUNNING_W,
    PassInput,
    PassParameters,
    Schedule,
    Workspace,
    draw_uniform,
    replace_slot,
)

_SWAP_PROBABILITY = 0.1
_CRITICALITY_RATE = 0.04


@inline
def run_pass(
    inputs: PassInput, schedule: Schedule, workspace: Workspace, parameters: PassParameters
) -> None:
    """Place the queued tasks. At a temperature of 0 they keep their modes and order."""
    direction, has_moves = parameters.direction, parameters.temperature_j > 0
    _clear_timelines(workspace, direction)
    index, position = 0, 0
    while position < len(workspace.queue):
        task = workspace.queue[index]
        if workspace.task_direction[task] == direction:
            index += 1
            continue
        if has_moves:
            if draw_uniform(workspace) < _SWAP_PROBABILITY:
                task = _swap_with_follower(inputs, schedule, workspace, parameters, task)
            _vacate_slot(inputs, schedule, workspace, 1 - direction, task)
        placement = _choose_placement(inputs, schedule, workspace, parameters, task)
        _place_task(inputs, schedule, workspace, direction, task, placement)
        schedule.order[position] = task
        position += 1


@inline
def _clear_timelines(workspace: Workspace, direction: int) -> None:
    for slot in range(workspace.slot_time.shape[1]):
        workspace.slot_time[direction, slot], workspace.slot_task[direction, slot] = -np.inf, NONE
    for cluster in range(len(workspace.clock_point)):
        workspace.clock_point[cluster], workspace.clock_ready[cluster] = NONE, -np.inf
    workspace.running_range[0] = workspace.running_range[1] = 0
    workspace.totals[LAST_START], workspace.totals[RUNNING_W] = -np.inf, 0.0


@inline
def _find_task_slot(inputs: PassInput, workspace: Workspace, row: int, task: int) -> int:
    slot: int = inputs.slot_start[workspace.task_cluster[task] + 1] - 1
    while workspace.slot_task[row, slot] != task:
        slot -= 1
    return slot


@inline
def _vacate_slot(
    inputs: PassInput, schedule: Schedule, workspace: Workspace, row: int, task: int
) -> None:
    """Undo the placement of `task` in the previous pass."""
    cluster, follower = workspace.task_cluster[task], schedule.previous[task]
    slots = inputs.slot_start[cluster], inputs.slot_start[cluster + 1]
    time = -np.inf if follower == NONE else schedule.finish[follower]
    replace_slot(
        workspace, row, slots, _find_task_slot(inputs, workspace, row, task), time, follower
    )


@inline
def _choose_placement(
    inputs: PassInput,
    schedule: Schedule,
    workspace: Workspace,
    parameters: PassParameters,
    task: int,
) -> Placement:
    """The task's own mode, or a random one that passes the Metropolis test."""
    point = schedule.task_point[task]
    current = evaluate_placement(inputs, schedule, workspace, parameters, task, point)
    is_critical = parameters.is_late and current.is_on_late_path
    workspace.criticality[task] += _CRITICALITY_RATE * (is_critical - workspace.criticality[task])
    other_point = _draw_point(inputs, schedule, workspace, parameters.direction, task)
    if other_point == point or parameters.temperature_j == 0:
        return current
    gain_j = get_net_energy(inputs, task, point) - get_net_energy(inputs, task, other_point)
    gain_j += current.penalty_j
    if gain_j + inputs.max_message_j[task] < -8 * parameters.temperature_j:
        return current
    other = evaluate_placement(inputs, schedule, workspace, parameters, task, other_point)
    gain_j -= other.penalty_j + parameters.temperature_j * np.log(draw_uniform(workspace))
    if not gain_j + inputs.max_message_j[task] > 0:
        return current
    message_j = get_message_change(inputs.messages, workspace, task, inputs.cluster[other_point])
    if gain_j < message_j:
        return current
    workspace.totals[MESSAGE_J] += message_j
    return other


@inline
def _draw_point(
    inputs: PassInput, schedule: Schedule, workspace: Workspace, direction: int, task: int
) -> int:
    """Another cluster's point; with per-task DVFS, mostly that of any cluster's adjacent epoch."""
    count = len(inputs.active_clusters) - (not inputs.is_per_task)
    cluster = inputs.active_clusters[int(draw_uniform(workspace) * count)]
    if cluster == workspace.task_cluster[task] and not inputs.is_per_task:
        cluster = inputs.active_clusters[count]
    point: int = inputs.default_point[cluster]
    if inputs.is_per_task:
        draw, first = draw_uniform(workspace), inputs.point_start[cluster]
        following = workspace.slot_task[1 - direction, inputs.slot_start[cluster + 1] - 1]
        if draw < 0.4:
            point = first + int(draw / 0.4 * (inputs.point_start[cluster + 1] - first))
        elif draw < 0.7 and following != NONE:
            point = schedule.task_point[following]
        elif workspace.clock_point[cluster] != NONE:
            point = workspace.clock_point[cluster]
    return point


@inline
def _place_task(
    inputs: PassInput,
    schedule: Schedule,
    workspace: Workspace,
    direction: int,
    task: int,
    placement: Placement,
) -> None:
    point, slot, start, epoch_ready, _, _ = placement
    cluster, finish = inputs.cluster[point], start + inputs.duration[task, inputs.column[point]]
    schedule.task_point[task], schedule.previous[task] = point, workspace.slot_task[direction, slot]
    schedule.start[task], schedule.finish[task] = start, finish
    workspace.task_cluster[task], workspace.task_direction[task] = cluster, direction
    workspace.clock_point[cluster] = point
    workspace.clock_ready[cluster] = workspace.epoch_ready[task] = epoch_ready
    slots = inputs.slot_start[cluster], inputs.slot_start[cluster + 1]
    replace_slot(workspace, direction, slots, slot, finish, task)
    if inputs.power_budget_w < np.inf:
        add_running_task(workspace, start, finish, get_extra_power(inputs, task, point))


@inline
def _swap_with_follower(
    inputs: PassInput,
    schedule: Schedule,
    workspace: Workspace,
    parameters: PassParameters,
    task: int,
) -> int:
    """The task to place next: the one after `task` on its core if that is no later, or `task`."""
    follower, direction = schedule.previous[task], parameters.direction
    if follower == NONE or not _can_overtake(
        inputs, schedule, workspace, direction, task, follower
    ):
        return task
    cluster, column = workspace.task_cluster[task], inputs.column[schedule.task_point[task]]
    first_ready, first_due = get_task_window(inputs, schedule, workspace, parameters, task, cluster)
    second_ready, second_due = get_task_window(
        inputs, schedule, workspace, parameters, follower, cluster
    )
    first_duration, second_duration = (
        inputs.duration[task, column],
        inputs.duration[follower, column],
    )
    slots = inputs.slot_start[cluster], inputs.slot_start[cluster + 1]
    free_at = workspace.slot_time[
        direction, find_best_slot(workspace, direction, slots, first_ready)
    ]
    third = schedule.previous[follower]
    core_due = np.inf if third == NONE else -schedule.finish[third]
    first_finish, second_finish = (
        max(first_ready, free_at) + first_duration,
        max(second_ready, free_at) + second_duration,
    )
    kept = max(
        first_finish - first_due,
        max(second_ready, first_finish) + second_duration - min(second_due, core_due),
    )
    swapped = max(
        second_finish - second_due,
        max(first_ready, second_finish) + first_duration - min(first_due, core_due),
    )
    loss_j = parameters.lateness_multiplier * (max(swapped, 0.0) - max(kept, 0.0))
    if loss_j > -parameters.temperature_j * np.log(draw_uniform(workspace)):
        return task
    workspace.slot_task[1 - direction, _find_task_slot(inputs, workspace, 1 - direction, task)] = (
        follower
    )
    schedule.previous[follower], schedule.previous[task] = task, third
    schedule.finish[task] = first_duration - min(first_due, core_due)
    return int(follower)


@inline
def _can_overtake(
    inputs: PassInput,
    schedule: Schedule,
    workspace: Workspace,
    direction: int,
    task: int,
    follower: int,
) -> bool:
    """Whether `follower` is in the epoch of `task`, and all of its inputs are placed."""
    edges, row = inputs.precedence, follower + direction * len(schedule.order)
    for entry in range(edges.row_start[row], edges.row_start[row + 1]):
        if workspace.task_direction[edges.neighbor[entry]] != direction:
            return False
    is_same_point: bool = schedule.task_point[task] == schedule.task_point[follower]
    return is_same_point and workspace.epoch_ready[task] == workspace.epoch_ready[follower]

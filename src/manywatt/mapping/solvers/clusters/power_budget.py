"""Delay tasks so that those running at one time stay within a power budget.

Tasks start in the order in which they are placed, so the power can only fall after the last start.
"""

from manywatt.compiled import inline
from manywatt.mapping.solvers.clusters.state import LAST_START, RUNNING_W, PassInput, Workspace


@inline
def get_extra_power(inputs: PassInput, task: int, point: int) -> float:
    """The watts that a mode draws above an idle core."""
    duration = inputs.duration[task, inputs.column[point]]
    if duration == 0:
        return 0.0
    return float(
        max(inputs.energy_j[task, inputs.column[point]] / duration - inputs.idle_w[point], 0)
    )


@inline
def find_powered_start(workspace: Workspace, ready: float, available_w: float) -> float:
    """The first time from `ready` at which the running tasks draw at most `available_w`."""
    start, running_w = max(ready, workspace.totals[LAST_START]), workspace.totals[RUNNING_W]
    index = workspace.running_range[0]
    while running_w > available_w and index < workspace.running_range[1]:
        start = max(start, workspace.running_finish[index])
        running_w -= workspace.running_w[index]
        index += 1
    return float(start)


@inline
def add_running_task(workspace: Workspace, start: float, finish: float, power_w: float) -> None:
    """Drop the tasks that have finished by `start`, and insert the new one by its finish."""
    first, index = workspace.running_range[0], workspace.running_range[1]
    while first < index and workspace.running_finish[first] <= start:
        workspace.totals[RUNNING_W] -= workspace.running_w[first]
        first += 1
    workspace.running_range[0], workspace.running_range[1] = first, index + 1
    while index > first and workspace.running_finish[index - 1] > finish:
        workspace.running_finish[index] = workspace.running_finish[index - 1]
        workspace.running_w[index] = workspace.running_w[index - 1]
        index -= 1
    workspace.running_finish[index], workspace.running_w[index] = finish, power_w
    workspace.totals[LAST_START] = start
    workspace.totals[RUNNING_W] += power_w

"""Simulated annealing by alternating backward and forward passes."""

from typing import NamedTuple

import numpy as np

from manywatt.arrays import Floats, Ints
from manywatt.compiled import inline, kernel
from manywatt.mapping.model.cost_model import CostModel, get_gap_energy
from manywatt.mapping.model.problem import DEADLINE_TOLERANCE
from manywatt.mapping.solvers.clusters.passes import run_pass
from manywatt.mapping.solvers.clusters.power_budget import get_extra_power
from manywatt.mapping.solvers.clusters.state import (
    MESSAGE_J,
    NONE,
    PassInput,
    PassParameters,
    Schedule,
    Workspace,
    draw_uniform,
)
from manywatt.mapping.solvers.clusters.tables import BACKWARD, FORWARD

_PHASE_LENGTH = 8
_MULTIPLIER_STEP = 1.15
_MAX_MULTIPLIER = 30
_MAX_KEY_NOISE = 0.5
_HORIZON_SPREAD = 0.03


class AnnealingPlan(NamedTuple):
    """`round_count` pairs of passes, cooling from `first_temperature_j` to `last_temperature_j`.

    The objective is `energy ** energy_exponent * makespan ** makespan_exponent`. `typical_w` is
    the unit of the lateness price, and `horizon_w` about what a second of makespan costs.
    """

    seed: int
    round_count: int
    first_temperature_j: float
    last_temperature_j: float
    typical_w: float
    horizon_w: float
    energy_exponent: float
    makespan_exponent: float


@kernel
def anneal_schedule(
    costs: CostModel,
    inputs: PassInput,
    plan: AnnealingPlan,
    schedule: Schedule,
    best: Schedule,
    workspace: Workspace,
) -> None:
    """Anneal from the modes and the order of `schedule`, and keep the best forward pass in `best`.

    Paths may end late at a price, which rises while a deadline is missed and falls otherwise.
    """
    workspace.random_state[0] = plan.seed
    keys, counts = np.empty(len(workspace.queue)), np.empty(len(workspace.queue) + 1, np.int64)
    _initialize_workspace(inputs, schedule, workspace)
    best_score, best_makespan, lateness = (np.inf, np.inf, np.inf), 0.0, 0.0
    multiplier, min_multiplier, horizon, temperature_j = plan.typical_w, 0.0, 1.0, 0.0
    cooling = (plan.last_temperature_j / plan.first_temperature_j) ** (1 / max(plan.round_count, 1))
    for step in range(2 * plan.round_count + 1):
        direction = BACKWARD if step % 2 else FORWARD
        parameters = PassParameters(direction, horizon, temperature_j, multiplier, lateness > 0)
        run_pass(inputs, schedule, workspace, parameters)
        _queue_reversed_order(schedule, workspace, keys, counts)
        if direction == BACKWARD:
            continue
        overload_w, lateness, makespan = _measure_schedule(inputs, schedule)
        if (overload_w, lateness) <= best_score[:2]:
            energy_j = _estimate_energy(costs, inputs, schedule, workspace, makespan)
            value = energy_j**plan.energy_exponent * makespan**plan.makespan_exponent
            if (overload_w, lateness, value) < best_score:
                best_score, best_makespan = (overload_w, lateness, value), makespan
                _copy_schedule(schedule, best)
        if step % (2 * _PHASE_LENGTH) == 0:
            horizon = best_makespan * (1 + _HORIZON_SPREAD * (3 * draw_uniform(workspace) - 1.5))
            min_multiplier = max(
                plan.horizon_w * 0.1 ** draw_uniform(workspace), 0.01 * plan.typical_w
            )
        multiplier = max(
            multiplier * (_MULTIPLIER_STEP if lateness > 0 else _MULTIPLIER_STEP**-3),
            min_multiplier,
        )
        if multiplier > _MAX_MULTIPLIER * max(
            plan.typical_w, plan.horizon_w
        ):  # A late local minimum.
            multiplier *= 0.1 ** (1 + draw_uniform(workspace))
        temperature_j = temperature_j * cooling if step else plan.first_temperature_j


@inline
def _initialize_workspace(inputs: PassInput, schedule: Schedule, workspace: Workspace) -> None:
    """`totals[MESSAGE_J]` starts as the energy of the messages between clusters."""
    messages, workspace.totals[MESSAGE_J] = inputs.messages, 0.0
    for slot in range(workspace.slot_task.shape[1]):
        workspace.slot_time[BACKWARD, slot], workspace.slot_task[BACKWARD, slot] = -np.inf, NONE
    for task in range(len(workspace.queue)):
        workspace.queue[task], workspace.task_direction[task] = schedule.order[task], BACKWARD
        workspace.criticality[task] = 0.0
        cluster = workspace.task_cluster[task] = inputs.cluster[schedule.task_point[task]]
        for entry in range(messages.row_start[task], messages.row_start[task + 1]):
            is_sent = workspace.task_cluster[messages.neighbor[entry]] != cluster
            workspace.totals[MESSAGE_J] += is_sent * messages.weight[entry]


@inline
def _copy_schedule(source: Schedule, target: Schedule) -> None:
    for task in range(len(source.order)):
        target.task_point[task], target.order[task] = source.task_point[task], source.order[task]
        target.start[task], target.finish[task] = source.start[task], source.finish[task]
        target.previous[task] = source.previous[task]


@inline
def _queue_reversed_order(
    schedule: Schedule, workspace: Workspace, keys: Floats, counts: Ints
) -> None:
    """Sort by descending time of a random instant in each task: a bucket sort, then insertion.

    The sort is stable, so that tasks without duration keep their precedence.
    """
    queue, noise = workspace.queue, _MAX_KEY_NOISE * draw_uniform(workspace) ** 2
    count, low, high = len(queue), np.inf, -np.inf
    for task in range(count):
        start, finish = schedule.start[task], schedule.finish[task]
        keys[task] = -max(finish - noise * draw_uniform(workspace) * (finish - start), start)
        low, high, counts[task + 1] = min(low, keys[task]), max(high, keys[task]), 0
    scale, counts[0] = (count - 1) / (high - low) if high > low else 0.0, 0
    for task in range(count):
        counts[int((keys[task] - low) * scale) + 1] += 1
    for bucket in range(count):
        counts[bucket + 1] += counts[bucket]
    for position in range(count - 1, -1, -1):
        task = schedule.order[position]
        bucket = int((keys[task] - low) * scale)
        queue[counts[bucket]] = task
        counts[bucket] += 1
    for position in range(1, count):
        task, index = queue[position], position
        while index > 0 and keys[queue[index - 1]] > keys[task]:
            queue[index] = queue[index - 1]
            index -= 1
        queue[index] = task


@inline
def _measure_schedule(inputs: PassInput, schedule: Schedule) -> tuple[float, float, float]:
    """The largest excess of one task over the power budget, the lateness and the makespan."""
    overload_w, lateness, makespan = 0.0, 0.0, 0.0
    for task, finish in enumerate(schedule.finish):
        lateness = max(lateness, finish - inputs.deadline[task] * (1 + DEADLINE_TOLERANCE))
        makespan = max(makespan, finish)
        if inputs.power_budget_w < np.inf:
            power_w = get_extra_power(inputs, task, schedule.task_point[task])
            overload_w = max(overload_w, power_w - inputs.power_budget_w)
    return overload_w, lateness, makespan


@inline
def _estimate_energy(
    costs: CostModel, inputs: PassInput, schedule: Schedule, workspace: Workspace, makespan: float
) -> float:
    """Exact with static DVFS. Otherwise a gap is priced at the point of the task before it."""
    energy_j = workspace.totals[MESSAGE_J] + costs.base_power_w * makespan
    for cluster in range(len(workspace.clock_point)):
        workspace.clock_point[cluster], core = NONE, costs.clusters.core_start[cluster]
        off_count = costs.clusters.core_start[cluster + 1] - core
        for slot in range(inputs.slot_start[cluster], inputs.slot_start[cluster + 1]):
            last = workspace.slot_task[FORWARD, slot]
            if last != NONE:
                gap, off_count = makespan - schedule.finish[last], off_count - 1
                energy_j += get_gap_energy(costs, core, schedule.task_point[last], gap)
        energy_j += costs.clusters.off_w[cluster] * off_count * makespan
    for task in schedule.order:
        point, previous = schedule.task_point[task], schedule.previous[task]
        cluster, gap, gap_point = workspace.task_cluster[task], schedule.start[task], point
        if previous != NONE:
            gap, gap_point = gap - schedule.finish[previous], schedule.task_point[previous]
        energy_j += inputs.energy_j[task, inputs.column[point]]
        energy_j += get_gap_energy(costs, costs.clusters.core_start[cluster], gap_point, gap)
        if workspace.clock_point[cluster] != NONE and workspace.clock_point[cluster] != point:
            energy_j += inputs.switch_j[cluster]
        workspace.clock_point[cluster] = point
    return float(energy_j)


@kernel
def assign_cores(schedule: Schedule, point_cluster: Ints, next_core: Ints) -> Ints:
    """Give each chain of `previous` the next core of its cluster."""
    task_core = np.empty(len(schedule.order), np.int32)
    for task in schedule.order:
        if schedule.previous[task] == NONE:
            cluster = point_cluster[schedule.task_point[task]]
            task_core[task] = next_core[cluster]
            next_core[cluster] += 1
        else:
            task_core[task] = task_core[schedule.previous[task]]
    return task_core

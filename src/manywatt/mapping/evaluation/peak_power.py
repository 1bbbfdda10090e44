"""The highest power that a timed solution draws at one instant."""

import numpy as np

from manywatt.arrays import Floats
from manywatt.compiled import kernel
from manywatt.mapping.evaluation.energy import ClockSweep, Energy
from manywatt.mapping.model.cost_model import (
    CostModel,
    get_idle_power,
    get_leakage_power,
    get_task_power,
)
from manywatt.mapping.model.solution import Solution

_TIME_TOLERANCE = 1e-12


def compute_peak_power(
    costs: CostModel, solution: Solution, sweep: ClockSweep, energy: Energy
) -> float:
    """The cores' peak, with idle cores counted as awake, plus the average of all other power."""
    idle_total_w, task_w, switch_w = _list_power_steps(costs, solution, sweep)
    order = sweep.order
    task_w = np.where(sweep.duration > 0, task_w, 0.0)[order]
    start = sweep.start[order]
    # Rounding must not make a task overlap its successor.
    finish = np.maximum(start + sweep.duration[order] - _TIME_TOLERANCE * sweep.horizon, start)
    if sweep.is_periodic:
        period_offsets, finish = np.divmod(finish, sweep.horizon)
        idle_total_w += float(task_w @ period_offsets)
    times = np.concatenate([finish, start])
    by_time = np.argsort(times, kind="stable")
    power_w = np.concatenate([-task_w, task_w + switch_w[order]])[by_time].cumsum()
    has_duration = np.diff(times[by_time], append=sweep.horizon) > 0
    peak_w = power_w.max(where=has_duration, initial=0.0 if times.min() > 0 else -np.inf)
    other_j = energy.network_j + energy.switch_j + energy.base_j
    return float(idle_total_w + peak_w + other_j * costs.ticks_per_s / sweep.horizon)


@kernel
def _list_power_steps(
    costs: CostModel, solution: Solution, sweep: ClockSweep
) -> tuple[float, Floats, Floats]:
    """The idle power at time 0, each task's power above idle, and the idle step at its start."""
    task_count, core_count = len(sweep.order), len(sweep.core_clock)
    clock_point = np.zeros(max(core_count, len(costs.clusters.off_w)), np.int64)
    clock_cores, idle_total_w = np.zeros(len(clock_point)), 0.0
    for index in range(task_count):  # The first task's point, or in a period the last task's.
        task = sweep.order[index if sweep.is_periodic else task_count - 1 - index]
        clock_point[sweep.core_clock[solution.task_core[task]]] = solution.task_point[task]
    for core, clock in enumerate(sweep.core_clock):
        point = clock_point[clock]
        idle_total_w += get_idle_power(costs, core, point) + get_leakage_power(costs, core, point)
        clock_cores[clock] += 1
    task_w, switch_w = np.empty(task_count), np.empty(task_count)
    for task in sweep.order:
        core, point = solution.task_core[task], solution.task_point[task]
        clock, idle_w = sweep.core_clock[core], get_idle_power(costs, core, point)
        task_w[task] = get_task_power(costs, task, core, point) - idle_w
        switch_w[task] = clock_cores[clock] * (
            idle_w - get_idle_power(costs, core, clock_point[clock])
        )
        clock_point[clock] = point
    return idle_total_w, task_w, switch_w

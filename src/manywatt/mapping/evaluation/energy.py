"""The energy of a timed solution. `costs` holds the powered cores, and times are in ticks."""

from typing import NamedTuple

import numpy as np

from manywatt.arrays import Floats, Ints
from manywatt.compiled import inline, kernel
from manywatt.mapping.evaluation.timing import Timing
from manywatt.mapping.model.cost_model import (
    CostModel,
    get_idle_power,
    get_leakage_power,
    get_message_energy,
    get_sleep_energy,
    get_task_power,
)
from manywatt.mapping.model.solution import Solution

_BUSY, _IDLE, _LEAKAGE, _SLEEP, _SWITCH = range(5)
_UNSET = -1


class Energy(NamedTuple):
    """`base_j` is the chip's base power, its rails and its unused cores over the horizon."""

    busy_j: float
    idle_j: float
    leakage_j: float
    network_j: float
    sleep_j: float = 0.0
    switch_j: float = 0.0
    base_j: float = 0.0

    @property
    def total_j(self) -> float:
        return sum(self)


class EnergyBreakdown(NamedTuple):
    """The total, and the part that each powered core draws.

    `core_parts_j` has a column for each of busy, idle, leakage, sleep and switch energy.
    `gap_j` is the gap before each task, then the last gap of each core; `is_asleep` likewise.
    """

    energy: Energy
    core_parts_j: Floats
    gap_j: Floats
    is_asleep: Ints

    @property
    def core_j(self) -> Floats:
        return np.asarray(self.core_parts_j.sum(axis=1))

    @property
    def core_leakage_j(self) -> Floats:
        return self.core_parts_j[:, _LEAKAGE]


class ClockSweep(NamedTuple):
    """The tasks in time order, with each one's start within the horizon and each core's clock."""

    order: Ints
    start: Floats
    duration: Floats
    core_clock: Ints
    horizon: float
    is_periodic: bool


class _Accumulators(NamedTuple):
    """`clock_idle` integrates the idle power of one core of a clock up to `clock_time`.

    `core_idle` is that integral at `core_time`, the core's last finish.
    """

    clock_point: Ints
    clock_idle_w: Floats
    clock_time: Floats
    clock_idle: Floats
    core_leakage_w: Floats
    core_time: Floats
    core_idle: Floats
    parts_j: Floats
    gap_j: Floats
    is_asleep: Ints


def build_clock_sweep(
    costs: CostModel, solution: Solution, timing: Timing, period: float
) -> ClockSweep:
    """The horizon is `period`, or the makespan if `period` is 0."""
    start, order = timing.start % period if period else timing.start, solution.order
    if period or costs.has_shared_clocks:
        # Complex keys sort by start, then duration, and quickly where `order` is nearly sorted.
        order = order[np.argsort(start[order] + 1j * timing.duration[order], kind="stable")]
    cores = np.arange(len(solution.cores), dtype=np.int32)
    core_clock = costs.cores.cluster if costs.has_shared_clocks else cores
    horizon = period or float(timing.finish.max())
    return ClockSweep(order, start, timing.duration, core_clock, horizon, period > 0)


def compute_energy(costs: CostModel, solution: Solution, sweep: ClockSweep) -> EnergyBreakdown:
    """The energy of `solution`. Each core with a task is powered throughout `sweep.horizon`."""
    parts_j, gap_j, is_asleep, network_j = _integrate_energy(costs, solution, sweep)
    busy_j, idle_j, leakage_j, sleep_j, switch_j = parts_j.sum(axis=0).tolist()
    base_j = compute_base_power(costs, solution) * sweep.horizon / costs.ticks_per_s
    energy = Energy(busy_j, idle_j, leakage_j, network_j, sleep_j, switch_j, base_j)
    return EnergyBreakdown(energy, parts_j, gap_j, is_asleep)


def compute_base_power(costs: CostModel, solution: Solution) -> float:
    """The watts that do not depend on the schedule: the base, the rails and the unused cores."""
    power_w, clusters = costs.base_power_w, costs.clusters
    if costs.rail_w:
        power_w += costs.rail_w * len(np.unique(costs.points.voltage_index[solution.task_point]))
    if costs.has_shared_clocks:
        powered = np.bincount(costs.cores.cluster, minlength=len(clusters.off_w))
        power_w += float(clusters.off_w @ (np.diff(clusters.core_start) - powered))
    return power_w


@kernel
def _integrate_energy(
    costs: CostModel, solution: Solution, sweep: ClockSweep
) -> tuple[Floats, Floats, Ints, float]:
    task_count, core_count = len(sweep.order), len(sweep.core_clock)
    clock_count = max(core_count, len(costs.clusters.off_w))
    accumulators = _Accumulators(
        np.full(clock_count, _UNSET),
        np.zeros(clock_count),
        np.zeros(clock_count),
        np.zeros(clock_count),
        np.zeros(core_count),
        np.full(core_count, -sweep.horizon * sweep.is_periodic),
        np.zeros(core_count),
        np.zeros((core_count, 5)),
        np.zeros(task_count + core_count),
        np.zeros(task_count + core_count, np.int8),
    )
    # A periodic schedule first passes through the previous period, to set the initial state.
    for period_offset in range(-1 if sweep.is_periodic else 0, 1):
        accumulators.parts_j.fill(0.0)
        for task in sweep.order:
            _add_task(
                costs,
                solution,
                sweep,
                accumulators,
                task,
                sweep.start[task] + period_offset * sweep.horizon,
            )
    for core in range(0 if sweep.is_periodic else core_count):
        _add_gap(
            costs, accumulators, core, sweep.core_clock[core], sweep.horizon, task_count + core
        )
    edges, task_core, network_j = costs.edges, solution.task_core, 0.0
    for edge in range(len(edges.source if sweep.is_periodic else costs.tasks.source)):
        source_core, target_core = task_core[edges.source[edge]], task_core[edges.target[edge]]
        network_j += get_message_energy(costs, edge, source_core, target_core)
    return accumulators.parts_j, accumulators.gap_j, accumulators.is_asleep, network_j


@inline
def _add_task(
    costs: CostModel,
    solution: Solution,
    sweep: ClockSweep,
    accumulators: _Accumulators,
    task: int,
    start: float,
) -> None:
    core, point = solution.task_core[task], solution.task_point[task]
    clock, duration, tick_s = sweep.core_clock[core], sweep.duration[task], 1 / costs.ticks_per_s
    busy_w, idle_w = get_task_power(costs, task, core, point), get_idle_power(costs, core, point)
    accumulators.core_leakage_w[core] = leakage_w = get_leakage_power(costs, core, point)
    if accumulators.clock_point[clock] == _UNSET:
        accumulators.clock_point[clock], accumulators.clock_idle_w[clock] = point, idle_w
    _add_gap(costs, accumulators, core, clock, start, task)
    if point != accumulators.clock_point[clock]:
        accumulators.parts_j[core, _SWITCH] += costs.clusters.switch_j[costs.cores.cluster[core]]
        accumulators.clock_point[clock], accumulators.clock_idle_w[clock] = point, idle_w
    accumulators.parts_j[core, _BUSY] += busy_w * duration * tick_s
    accumulators.parts_j[core, _LEAKAGE] += leakage_w * duration * tick_s
    # Modulo a period, rounding can sort a task without duration after its successor.
    if duration > 0 or start >= accumulators.core_time[core]:
        accumulators.core_time[core] = start + duration
        accumulators.core_idle[core] = accumulators.clock_idle[clock] + idle_w * duration


@inline
def _add_gap(
    costs: CostModel, accumulators: _Accumulators, core: int, clock: int, end: float, index: int
) -> None:
    """Add the gap from the core's last finish to `end`, during which its clock may have changed."""
    accumulators.clock_idle[clock] += accumulators.clock_idle_w[clock] * (
        end - accumulators.clock_time[clock]
    )
    accumulators.clock_time[clock] = end
    gap, tick_s = max(end - accumulators.core_time[core], 0.0), 1 / costs.ticks_per_s
    idle_j = max(accumulators.clock_idle[clock] - accumulators.core_idle[core], 0.0) * tick_s
    leakage_j = accumulators.core_leakage_w[core] * gap * tick_s
    sleep_j = get_sleep_energy(costs, core, gap)
    accumulators.gap_j[index] = min(sleep_j, idle_j + leakage_j)
    accumulators.is_asleep[index] = is_asleep = sleep_j < idle_j + leakage_j
    if is_asleep:
        accumulators.parts_j[core, _SLEEP] += sleep_j
    else:
        accumulators.parts_j[core, _IDLE] += idle_j
        accumulators.parts_j[core, _LEAKAGE] += leakage_j

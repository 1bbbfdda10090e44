"""The state of phases 1 to 3: tasks at levels, on cores that have no site yet."""

from typing import NamedTuple

import numpy as np

from manywatt.arrays import Floats, Ints
from manywatt.compiled import kernel
from manywatt.mapping.heaps import Heaps, create_heaps, peek_min_key, pop_item, push_item
from manywatt.mapping.model.cost_model import CostModel, gather_core_costs
from manywatt.mapping.solvers.five_phase.paths import compute_work_durations
from manywatt.mapping.solvers.heft import find_fastest_points


class LevelTable(NamedTuple):
    """The legal levels in ascending order, with what planning assumes of a core at each.

    `work_j` is the energy of a cycle of work above idling, and `power_j` that of being powered
    for a tick. The two rows of `axis_index` number the distinct voltages and frequencies.
    """

    point: Ints
    voltage: Floats
    frequency: Floats
    speed: Floats
    work_j: Floats
    power_j: Floats
    axis_index: Ints


class Windows(NamedTuple):
    """A span of time for each task. Tasks that stay within theirs all finish by `horizon`."""

    release: Floats
    due: Floats
    horizon: float


class Domains(NamedTuple):
    """Each task's core and start, and each core's row in `levels`."""

    levels: LevelTable
    work: Floats
    windows: Windows
    start: Floats
    task_core: Ints
    core_level: Ints
    steps: int

    @property
    def task_level(self) -> Ints:
        return self.core_level[self.task_core]


def build_level_table(costs: CostModel, core: int | None = None) -> LevelTable:
    """The levels at which `core` runs. The default is a core without variation.

    The last level has the highest voltage and frequency: any above its voltage are left out.
    """
    table, ticks_per_s = costs.points, costs.ticks_per_s
    point = np.arange(find_fastest_points(costs)[0] + 1)
    speed, busy_w, idle_w = table.speed[point], table.busy_w[point], table.idle_w[point]
    if core is not None:
        point = point[gather_core_costs(costs, core, point).speed > 0]
        speed, busy_w, idle_w, _ = gather_core_costs(costs, core, point)
    cycle_s = compute_work_durations(np.ones(len(point)), speed) / ticks_per_s
    work_j, power_j = (busy_w - idle_w) * cycle_s, (idle_w + table.leakage_w[point]) / ticks_per_s
    axes = table.voltage[point], table.frequency[point]
    index = np.array([np.unique(values, return_inverse=True)[1] for values in axes])
    return LevelTable(point, *axes, speed, work_j, power_j, index)


def estimate_domain_energy(domains: Domains) -> float:
    """The joules of the work and of the powered cores until the horizon, without messages."""
    levels = domains.levels
    idle_j = levels.power_j[domains.core_level].sum() * domains.windows.horizon
    return float(domains.work @ levels.work_j[domains.task_level] + idle_j)


def form_domains(
    levels: LevelTable, work: Floats, windows: Windows, start: Floats, task_level: Ints
) -> Domains:
    """Give the tasks of each level as many cores as their peak concurrency."""
    finish = start + compute_work_durations(work, levels.speed[task_level])
    heaps = create_heaps([*np.bincount(task_level, minlength=len(levels.speed)), len(work)])
    by_start = np.argsort(start, kind="stable")
    task_core, core_level = _assign_first_fit(by_start, start, finish, task_level, heaps)
    return Domains(levels, work, windows, start, task_core, core_level, len(work))


@kernel
def _assign_first_fit(
    by_start: Ints, start: Floats, finish: Floats, task_level: Ints, heaps: Heaps
) -> tuple[Ints, Ints]:
    """One heap per level holds its free cores; the last holds the busy ones."""
    task_core = np.zeros(len(start), np.int64)
    core_level = np.zeros(len(start), np.int64)
    busy_heap, core_count = len(heaps.size) - 1, 0
    for task in by_start:
        while peek_min_key(heaps, busy_heap) <= start[task]:
            core = pop_item(heaps, busy_heap)
            push_item(heaps, core_level[core], float(core), core)
        level = task_level[task]
        if heaps.size[level]:
            core = pop_item(heaps, level)
        else:
            core, core_count = core_count, core_count + 1
            core_level[core] = level
        task_core[task] = core
        push_item(heaps, busy_heap, finish[task], core)
    return task_core, core_level[:core_count]

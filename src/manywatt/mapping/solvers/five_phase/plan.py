"""Domains fitted to the chip: the input of the layout and of the scheduler."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from manywatt.arrays import Ints
from manywatt.mapping.model.cost_model import gather_core_costs
from manywatt.mapping.model.problem import Problem
from manywatt.mapping.model.topology import select_cores
from manywatt.mapping.solvers.five_phase.domains import Domains, LevelTable
from manywatt.mapping.solvers.five_phase.layout import (
    SPARE,
    CoreAllocation,
    allocate_cores,
    build_layout,
)
from manywatt.mapping.solvers.five_phase.paths import PathGraph, compute_work_durations
from manywatt.mapping.solvers.five_phase.scheduling import CoreBlock, TaskPriorities, rank_tasks


class Plan(NamedTuple):
    """`block` describes `sites`, which include the spare ones. Plans with one `key` are equal."""

    key: Hashable
    levels: LevelTable
    allocation: CoreAllocation
    sites: Ints
    block: CoreBlock
    horizon: float
    steps: int


def create_plan(problem: Problem, sites: Ints, domains: Domains) -> Plan:
    """Fit the domains to those of `sites` that run at their lowest voltage."""
    costs, levels = problem.costs, domains.levels
    voltage_index = costs.points.voltage_index[levels.point[domains.core_level.min()]]
    sites = sites[costs.cores.top_speed[voltage_index][sites] > 0]
    allocation = allocate_cores(domains, len(sites))
    sites = sites[: allocation.core_count.sum() + len(domains.work)]
    speed = gather_core_costs(costs, sites, levels.point[allocation.level[:, None]]).speed
    busy_j = costs.points.busy_w[levels.point[-1]] / costs.ticks_per_s
    flit_hop_cycles = problem.chip.noc.flit_hop_j / busy_j if busy_j else 0.0
    block = CoreBlock(select_cores(costs.topology, sites), speed, float(flit_hop_cycles))
    key = tuple(array.tobytes() for array in allocation)
    return Plan(key, levels, allocation, sites, block, domains.windows.horizon, domains.steps)


def build_stacked_layout(plan: Plan) -> Ints:
    """The layout of SDL and NOVFL."""
    core_count = plan.allocation.core_count
    return build_layout(core_count, np.arange(len(core_count)), plan.block.topology, "SDL", 1)


def prioritize_tasks(problem: Problem, plan: Plan, graph: PathGraph, option: str) -> TaskPriorities:
    """The priorities of CTP or STP at the plan's levels."""
    task_domain, speed = plan.allocation.task_domain, plan.levels.speed[plan.allocation.level]
    return rank_tasks(graph, problem.tasks.work, task_domain, speed, option, problem.task_shuffle)


def estimate_plan_energy(problem: Problem, plan: Plan, layout: Ints, horizon: float) -> float:
    """The joules until `horizon`, with each domain's work divided evenly and free messages."""
    level, core_count, task_domain = plan.allocation
    domain, sites = layout[layout != SPARE], plan.sites[layout != SPARE]
    cores = gather_core_costs(problem.costs, sites, plan.levels.point[level[domain]])
    core_work = np.bincount(task_domain, problem.tasks.work, len(core_count)) / core_count
    busy_energy = (cores.busy_w - cores.idle_w) @ compute_work_durations(
        core_work[domain], cores.speed
    )
    static_energy = (cores.idle_w + cores.leakage_w).sum() * horizon
    return float(busy_energy + static_energy) / problem.costs.ticks_per_s

"""Phases 1 to 3 in turn: the domains of a configuration, and the core count of each."""

import math

import numpy as np

from manywatt.arrays import Floats, Ints
from manywatt.mapping.model.problem import Problem
from manywatt.mapping.solvers.five_phase.config import Config
from manywatt.mapping.solvers.five_phase.core_reduction import reduce_cores
from manywatt.mapping.solvers.five_phase.domains import (
    Domains,
    LevelTable,
    Windows,
    build_level_table,
    estimate_domain_energy,
    form_domains,
)
from manywatt.mapping.solvers.five_phase.level_reduction import reduce_levels
from manywatt.mapping.solvers.five_phase.levels import assign_core_levels, assign_levels
from manywatt.mapping.solvers.five_phase.memo import Memo
from manywatt.mapping.solvers.five_phase.paths import PathGraph, compute_starts
from manywatt.mapping.solvers.five_phase.plan import (
    Plan,
    build_stacked_layout,
    create_plan,
    prioritize_tasks,
)
from manywatt.mapping.solvers.five_phase.scheduling import SCHEDULE_VISITS, schedule_tasks

_PLANNED_FRACTION = 0.995  # of each deadline
_PACKING_ALLOWANCE = 1.01
_BUDGET_RATIO = 1.5  # between one core budget and the next
_MAX_ENERGY_RATIO = 0.97  # A smaller planned saving is within the error of the estimate.
_REFERENCE_REDUCTIONS = "C2MD", "SVFR"


class Planner:
    """Plans on the working `sites`, and caches what configurations share. Thread-safe.

    `graph` holds the deadlines to plan for, and the time to reserve for each message.
    """

    def __init__(
        self, problem: Problem, sites: Ints, nominal_core_count: int, graph: PathGraph
    ) -> None:
        self.graph = graph._replace(
            margin=_PLANNED_FRACTION * graph.margin, horizon=_PLANNED_FRACTION * graph.horizon
        )
        self._problem, self._sites, self._memo = problem, sites, Memo()
        # Lower levels need more cores than nominal does, and a block of them lies in one corner.
        block = sites[: 2 * nominal_core_count]
        median_core = block[np.argsort(problem.die.threshold_v[block])[len(block) // 2]]
        levels, work = build_level_table(problem.costs, int(median_core)), problem.tasks.work
        min_speed = _PACKING_ALLOWANCE * work.sum() / len(sites) / graph.horizon
        self._search_steps = 0
        self._unlimited = assign_levels(self.graph, work, levels, min_speed)
        self._initial = self._select_budget(self._unlimited)

    def get_plan(self, config: Config) -> Plan:
        """The plan of the configuration's core reduction and level reduction."""
        options = config.core_reduction, config.level_reduction

        def build_plan() -> Plan:
            domains = self._reduce_domains(self._initial, *options)
            domains = domains._replace(steps=domains.steps + self._search_steps)
            return create_plan(self._problem, self._sites, domains)

        return self._memo.get_or_compute(options, build_plan)

    def _reduce_domains(self, initial: Domains, core_option: str, level_option: str) -> Domains:
        """Phases 2 and 3, then phase 2 again."""
        domains = self._memo.get_or_compute(
            (initial is self._unlimited, core_option), lambda: reduce_cores(initial, core_option)
        )
        domains = reduce_levels(domains, level_option, self._problem.chip.levels)
        return reduce_cores(domains, core_option)

    def _select_budget(self, unlimited: Domains) -> Domains:
        """`unlimited`, or the levels under a core budget if they plan for less energy."""
        candidates = self._search_budgets(unlimited)
        energy_j = {
            budget: estimate_domain_energy(domains) for budget, domains in candidates.items()
        }
        budget = min(energy_j, key=energy_j.__getitem__, default=len(self._sites))
        if budget == len(self._sites):  # Phase 4 imposes that limit.
            return unlimited

        def estimate_reduced_energy(initial: Domains) -> float:
            domains = self._reduce_domains(initial, *_REFERENCE_REDUCTIONS)
            self._search_steps += domains.steps
            fits_chip = len(domains.core_level) <= len(self._sites)
            return estimate_domain_energy(domains) if fits_chip else math.inf

        unlimited_j, limited_j = map(estimate_reduced_energy, (unlimited, candidates[budget]))
        return candidates[budget] if limited_j < _MAX_ENERGY_RATIO * unlimited_j else unlimited

    def _search_budgets(self, unlimited: Domains) -> dict[int, Domains]:
        """Lower the budget until a deadline is missed, then bisect the last step once."""
        merged = reduce_levels(unlimited, _REFERENCE_REDUCTIONS[1], self._problem.chip.levels)
        budget = min(int(len(merged.core_level) / _BUDGET_RATIO), len(self._sites))
        candidates = {}
        while budget and (domains := self._apply_budget(merged, budget)):
            candidates[budget], budget = domains, int(budget / _BUDGET_RATIO)
        midpoint = min(round(budget * _BUDGET_RATIO**0.5), len(self._sites))
        if midpoint > budget and (domains := self._apply_budget(merged, midpoint)):
            candidates[midpoint] = domains
        return candidates

    def _apply_budget(self, domains: Domains, budget: int) -> Domains | None:
        """Schedule on `budget` cores, and assign levels from the slack that remains."""
        problem, tasks = self._problem, self._problem.tasks
        plan = create_plan(problem, self._sites[:budget], domains)
        if not len(plan.sites):  # None of these cores runs at the lowest voltage.
            return None
        priorities = prioritize_tasks(problem, plan, self.graph, "STP")
        layout = build_stacked_layout(plan)
        core_domain, task_core, order = schedule_tasks(tasks, priorities, plan.block, layout)
        self._search_steps += SCHEDULE_VISITS * (len(tasks.work) + len(tasks.source))
        graph = self.graph._replace(order=order, task_core=task_core)
        task_level = plan.allocation.level[core_domain[task_core]]
        return assign_core_levels(graph, tasks.work, domains.levels, task_level)


def create_nominal_plan(
    problem: Problem, sites: Ints, levels: LevelTable, graph: PathGraph, duration: Floats
) -> Plan:
    """One domain at the fastest level, with the graph's peak concurrency in cores."""
    start, work = compute_starts(graph, duration), problem.tasks.work
    windows = Windows(start, start + duration, graph.horizon)
    task_level = np.full(len(work), len(levels.point) - 1)
    return create_plan(problem, sites, form_domains(levels, work, windows, start, task_level))

"""Run the published configurations, and cache the intermediate results that they share."""

import math

import numpy as np

from manywatt.arrays import Floats, Ints
from manywatt.errors import InputError
from manywatt.mapping.evaluation.noc import estimate_waits
from manywatt.mapping.model.problem import Problem, require_mesh
from manywatt.mapping.model.solution import create_solution
from manywatt.mapping.solvers.five_phase.config import NOMINAL, Config
from manywatt.mapping.solvers.five_phase.config_run import ConfigRun, ObservedRun, observe_run
from manywatt.mapping.solvers.five_phase.delays import estimate_delays, limit_delays
from manywatt.mapping.solvers.five_phase.domains import build_level_table
from manywatt.mapping.solvers.five_phase.layout import (
    SPARE,
    build_layout,
    order_domains,
    order_sites_compactly,
)
from manywatt.mapping.solvers.five_phase.memo import Memo
from manywatt.mapping.solvers.five_phase.paths import build_path_graph, compute_work_durations
from manywatt.mapping.solvers.five_phase.plan import (
    Plan,
    build_stacked_layout,
    estimate_plan_energy,
    prioritize_tasks,
)
from manywatt.mapping.solvers.five_phase.planning import Planner, create_nominal_plan
from manywatt.mapping.solvers.five_phase.refitting import select_best_refit
from manywatt.mapping.solvers.five_phase.scheduling import (
    SCHEDULE_VISITS,
    TaskPriorities,
    schedule_tasks,
)

_MAX_CORE_GROWTH = 1.25  # The cores that a run powers, over those that were planned.


class Simulator:
    """The five phases on one problem, after a first run of `nominal`. Thread-safe."""

    def __init__(self, problem: Problem) -> None:
        require_mesh(problem.chip, "the sweep of published configurations")
        self.problem = problem
        self._sites = order_sites_compactly(problem)
        if not len(self._sites):
            raise InputError("no core of the die runs: every threshold is above the supply.")
        self._get_or_compute = Memo().get_or_compute
        self._levels, work = build_level_table(problem.costs), problem.tasks.work
        self._min_duration = compute_work_durations(
            work, np.full(len(work), self._levels.speed[-1])
        )
        self._nominal, self._wait = self._run_nominal()
        delay = estimate_delays(problem, len(self._sites), self._wait)
        self._graph = build_path_graph(problem, delay, self._select_horizon())

    def run(self, name: str) -> ConfigRun:
        """The run of the configuration with this canonical name."""
        if name == NOMINAL:
            return self._nominal
        config = Config(*name.split("-"))
        plan, layout = self._get_layout(config)
        priorities = self._get_or_compute(
            (plan.key, config.priority),
            lambda: prioritize_tasks(
                self.problem, plan, self._get_planner().graph, config.priority
            ),
        )
        run = self._get_or_compute(
            (plan.key, config.priority, layout.tobytes()),
            lambda: self._schedule_with_refits(plan, layout, priorities),
        )
        return ConfigRun(*run[:-1], self._nominal.steps + plan.steps + run.steps)

    def estimate_energy(self, name: str) -> float:
        """The configuration's joules as its first four phases plan them, without scheduling."""
        if name == NOMINAL:
            return self._nominal.energy_j
        plan, layout = self._get_layout(Config(*name.split("-")))
        return self._get_or_compute(
            (plan.key, layout.tobytes()),
            lambda: estimate_plan_energy(self.problem, plan, layout, self._graph.horizon),
        )

    def _select_horizon(self) -> float:
        """The deadline or the period. Without either, time to run at the most efficient level."""
        problem, levels = self.problem, self._levels
        horizon = min(problem.deadline_ticks, problem.period_ticks or math.inf)
        if math.isfinite(horizon):
            return horizon
        cycle_time = compute_work_durations(np.ones(len(levels.speed)), levels.speed)
        slowdown = (
            cycle_time[(levels.work_j + levels.power_j * cycle_time).argmin()] / cycle_time[-1]
        )
        makespan = self._nominal.makespan_s * problem.costs.ticks_per_s
        return float(max(slowdown * makespan, _find_latest_deadline(problem)))

    def _get_planner(self) -> Planner:
        def create_planner() -> Planner:
            problem, nominal = self.problem, self._nominal
            makespan = nominal.makespan_s * problem.costs.ticks_per_s
            graph = self._graph._replace(
                delay=limit_delays(self._graph, self._min_duration, makespan)
            )
            return Planner(problem, self._sites, len(nominal.solution.cores), graph)

        return self._get_or_compute("planner", create_planner)

    def _get_layout(self, config: Config) -> tuple[Plan, Ints]:
        """Phases 1 to 4."""
        problem, plan = self.problem, self._get_planner().get_plan(config)
        order = self._get_or_compute(
            (plan.key, config.order),
            lambda: order_domains(plan.allocation, problem.tasks, config.order),
        )
        return plan, self._get_or_compute(
            (plan.key, config.shape, order.tobytes()),
            lambda: build_layout(
                plan.allocation.core_count, order, plan.block.topology, config.shape, problem.square
            ),
        )

    def _schedule_with_refits(
        self, plan: Plan, layout: Ints, priorities: TaskPriorities
    ) -> ConfigRun:
        """Phase 5. If it is late or adds many cores, the best refit of up to three schedules."""
        first_run = self._run_schedule(plan, layout, priorities, self._wait)
        core_count_ratio = len(first_run.run.solution.cores) / plan.allocation.core_count.sum()
        if not first_run.run.lateness_s and core_count_ratio <= _MAX_CORE_GROWTH:
            return first_run.run
        best = self._refit_run(
            first_run, self._get_or_compute("nominal refit", self._refit_nominal)
        )
        if core_count_ratio > 1:
            without_spares = self._run_schedule(
                plan, layout[layout != SPARE], priorities, self._wait
            )
            best = self._refit_run(without_spares, best)
        return best

    def _refit_nominal(self) -> ConfigRun:
        nominal = observe_run(self.problem, self._nominal.solution, 0)
        return self._refit_run(nominal, nominal.run._replace(steps=0))

    def _refit_run(self, observed: ObservedRun, incumbent: ConfigRun) -> ConfigRun:
        return select_best_refit(self.problem, self._levels, self._graph, observed, incumbent)

    def _run_nominal(self) -> tuple[ConfigRun, Floats]:
        """The nominal run, and the wait that it predicts for each edge."""
        problem, wait = self.problem, np.zeros(self.problem.graph.edge_count)
        # The deadlines only order the tasks: with an infinite horizon, no core is added.
        graph = build_path_graph(problem, wait, _find_latest_deadline(problem))
        graph = graph._replace(horizon=math.inf)
        plan = create_nominal_plan(problem, self._sites, self._levels, graph, self._min_duration)
        layout = build_stacked_layout(plan)

        def run_with_waits(wait: Floats) -> ObservedRun:
            delay = estimate_delays(problem, len(self._sites), wait)
            priorities = prioritize_tasks(problem, plan, graph._replace(delay=delay), "STP")
            return self._run_schedule(plan, layout, priorities, wait)

        run, traffic = run_with_waits(wait)
        steps = plan.steps + run.steps
        if traffic and traffic.wait.any():
            wait = estimate_waits(traffic, problem.tasks)
            second_run = run_with_waits(wait).run
            run = min(run, second_run, key=lambda run: (run.lateness_s, run.makespan_s))
            steps += second_run.steps
        return run._replace(steps=steps), wait

    def _run_schedule(
        self, plan: Plan, layout: Ints, priorities: TaskPriorities, wait: Floats
    ) -> ObservedRun:
        """Schedule on the sites of `layout`, for edges that queue for `wait`."""
        tasks = self.problem.tasks
        tasks = tasks._replace(transfer_time=tasks.transfer_time + wait)
        core_domain, task_core, order = schedule_tasks(tasks, priorities, plan.block, layout)
        task_point = plan.levels.point[plan.allocation.level][core_domain[task_core]]
        solution = create_solution(task_core, task_point, order, cores=plan.sites[: len(layout)])
        return observe_run(self.problem, solution, SCHEDULE_VISITS)


def _find_latest_deadline(problem: Problem) -> float:
    """The largest finite deadline of a task in ticks, or 0."""
    return float(problem.task_deadline.max(where=np.isfinite(problem.task_deadline), initial=0.0))


def get_simulator(problem: Problem | Simulator) -> Simulator:
    """Return `problem` if it is a `Simulator`, to reuse its cache, or else create one."""
    return problem if isinstance(problem, Simulator) else Simulator(problem)


def get_problem(problem: Problem | Simulator) -> Problem:
    """The problem alone, for checks that should not wait for a run of `nominal`."""
    return problem.problem if isinstance(problem, Simulator) else problem

"""CP-SAT's design for each generated periodic instance, with static DVFS and no contention.

python -m benchmarks.accuracy.periodic_cp_sat CACHE_DIRECTORY

Needs `ortools`. An interrupted run resumes.
"""

import json
import math
import sys
from pathlib import Path

import numpy as np
lazy from ortools.sat.python import cp_model

from benchmarks.accuracy.cp_sat import solve_model
from benchmarks.accuracy.periodic_instances import REPORTED_SEEDS, generate_instance
from manywatt.mapping import create_solution
from manywatt.mapping.model.cost_model import gather_task_costs

PERIOD_STEPS = 200_000


class PeriodicModel:
    """Tasks are packed into cores. Start times exist only with a latency limit or delay edges.

    Durations are rounded up to steps of the period, so every solution sustains it.
    """

    def __init__(self, problem):
        self.problem, self.model = problem, cp_model.CpModel()
        self.step_s, self.tasks = problem.period_s / PERIOD_STEPS, range(problem.graph.task_count)
        self.modes, self.cores = [{} for _ in self.tasks], [{} for _ in self.tasks]
        self.energy_terms, self.is_in_cluster, self.start = [], [], []
        for cluster in range(len(problem.chip.clusters)):
            self.add_cluster(cluster)
        for modes in self.modes:
            self.model.add_exactly_one(is_selected for is_selected, _ in modes.values())
        if math.isfinite(problem.deadline_s) or problem.graph.delay_edges:
            self.add_start_times()
        for edge in range(len(problem.costs.edges.source)):
            self.add_edge(edge)
        self.model.minimize(
            sum(round(energy_j * 1e12) * variable for energy_j, variable in self.energy_terms)
        )

    def add_cluster(self, cluster):
        model, costs, period_s = self.model, self.problem.costs, self.problem.period_s
        cores = range(*costs.clusters.core_start[cluster : cluster + 2])
        points = range(*costs.clusters.point_start[cluster : cluster + 2])
        is_point = {point: model.new_bool_var("") for point in points}
        is_on = {(core, point): model.new_bool_var("") for core in cores for point in points}
        model.add_exactly_one(is_point.values())
        for (core, point), is_selected in is_on.items():
            model.add_implication(is_selected, is_on.get((core - 1, point), is_point[point]))
            self.energy_terms.append((costs.points.idle_w[point] * period_s, is_selected))
        for point in points:
            duration_s, energy_j = gather_task_costs(costs, self.tasks, cores[0], point)
            load = 0
            for task in np.flatnonzero(duration_s <= period_s):
                is_selected, steps = (
                    model.new_bool_var(""),
                    math.ceil(duration_s[task] / self.step_s),
                )
                model.add_implication(is_selected, is_on[cores[0], point])
                self.modes[task][point] = is_selected, steps
                idle_j = costs.points.idle_w[point] * duration_s[task]
                self.energy_terms.append((energy_j[task] - idle_j, is_selected))
                load += is_selected * steps
            model.add(load <= PERIOD_STEPS * sum(is_on[core, point] for core in cores))
        # The instances state cycles, so a core's capacity is linear in its operating point.
        frequency_hz = costs.points.frequency
        cycles = np.round(duration_s * frequency_hz[points[-1]])
        runnable = np.flatnonzero(np.isfinite(cycles))
        for core in cores:
            for task in runnable:
                self.cores[task][core] = model.new_bool_var("")
            capacity = sum(
                int(frequency_hz[point_index] * period_s) * is_on[core, point_index]
                for point_index in points
            )
            model.add(
                sum(
                    int(cycles[task_index]) * self.cores[task_index][core]
                    for task_index in runnable
                )
                <= capacity
            )
        is_member = [model.new_bool_var("") for _ in self.tasks]
        for member, modes, is_on_core in zip(is_member, self.modes, self.cores, strict=True):
            model.add(member == sum(modes[point][0] for point in points if point in modes))
            model.add(member == sum(is_on_core[core] for core in cores if core in is_on_core))
        self.is_in_cluster.append(is_member)

    def add_start_times(self):
        """Each task is an interval at its phase in the period, and another one a period later."""
        model, problem = self.model, self.problem
        horizon = int(min(problem.deadline_s / self.step_s, len(self.tasks) * PERIOD_STEPS))
        self.finish, intervals = [], [[] for _ in range(problem.chip.core_count)]
        for modes, is_on_core in zip(self.modes, self.cores, strict=True):
            start, finish = (model.new_int_var(0, horizon, "") for _ in range(2))
            phase, duration = (model.new_int_var(0, PERIOD_STEPS, "") for _ in range(2))
            end = model.new_int_var(0, 2 * PERIOD_STEPS, "")
            iteration = model.new_int_var(0, (horizon - 1) // PERIOD_STEPS, "")
            model.add(duration == sum(is_selected * steps for is_selected, steps in modes.values()))
            model.add(start == phase + iteration * PERIOD_STEPS)
            model.add(finish == start + duration)
            model.add(end == phase + duration)
            self.start.append(start)
            self.finish.append(finish)
            for core, is_selected in is_on_core.items():
                intervals[core] += (
                    model.new_optional_interval_var(
                        phase + shift, duration, end + shift, is_selected, ""
                    )
                    for shift in ((0, PERIOD_STEPS) if horizon > PERIOD_STEPS else (0,))
                )
        for core_intervals in intervals:
            model.add_no_overlap(core_intervals)

    def add_edge(self, edge):
        costs, is_sent = self.problem.costs, self.model.new_bool_var("")
        source, target = costs.edges.source[edge], costs.edges.target[edge]
        for is_member in self.is_in_cluster:
            self.model.add_bool_or(~is_member[source], is_member[target], is_sent)
            self.model.add_bool_or(is_member[source], ~is_member[target], is_sent)
        self.energy_terms.append((costs.edges.hop_j[edge], is_sent))
        if self.start:
            latency_s = costs.topology.hop_time + costs.edges.transfer_time[edge]
            arrival = self.finish[source] + math.ceil(latency_s / self.step_s) * is_sent
            lag = int(costs.edges.delay[edge]) * PERIOD_STEPS
            self.model.add(self.start[target] + lag >= arrival)

    def extract_solution(self, solver):
        task_point = [
            next(point for point, (is_selected, _) in modes.items() if solver.value(is_selected))
            for modes in self.modes
        ]
        task_core = [
            next(core for core, is_assigned in cores.items() if solver.value(is_assigned))
            for cores in self.cores
        ]
        start = [solver.value(variable) * self.step_s for variable in self.start]
        return create_solution(task_core, task_point, earliest_start=start)


def load_reference(seed, cache_directory):
    """CP-SAT's result for `generate_instance(seed)`, which is computed if it is not cached."""
    problem = generate_instance(seed)
    path = Path(cache_directory) / f"{seed}-{problem.period_s}.json"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(solve_model(PeriodicModel(problem))))
    return json.loads(path.read_text())


if __name__ == "__main__":
    for seed in REPORTED_SEEDS:
        print(seed, load_reference(seed, sys.argv[1]), flush=True)

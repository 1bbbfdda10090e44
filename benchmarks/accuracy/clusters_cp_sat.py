"""CP-SAT's design for each generated instance, with static DVFS and no contention.

python -m benchmarks.accuracy.clusters_cp_sat CACHE_DIRECTORY

Needs `ortools`. An interrupted run resumes.
"""

import json
import math
import sys
from pathlib import Path

import numpy as np
lazy from ortools.sat.python import cp_model

from benchmarks.accuracy.clusters_instances import REPORTED_SEEDS, generate_instance
from benchmarks.accuracy.cp_sat import solve_model
from manywatt.mapping import create_solution
from manywatt.mapping.model.cost_model import gather_task_costs
from manywatt.mapping.solvers.heft import solve_heft

HORIZON_STEPS = 200_000


class ScheduleModel:
    """A cluster is a cumulative resource whose capacity is its number of powered cores.

    Durations are rounded up to steps of the deadline, so every solution meets it.
    """

    def __init__(self, problem):
        self.problem, self.model = problem, cp_model.CpModel()
        costs, task_count = problem.costs, problem.graph.task_count
        self.step_s = problem.deadline_s / HORIZON_STEPS
        self.makespan = self.create_time()
        self.start, self.duration, self.finish = (
            [self.create_time() for _ in range(task_count)] for _ in range(3)
        )
        self.modes = [{} for _ in range(task_count)]
        self.energy_terms, self.is_in_cluster = [], []
        for cluster in range(len(problem.chip.clusters)):
            self.add_cluster(cluster)
        for task, modes in enumerate(self.modes):
            self.model.add_exactly_one(chosen for chosen, _ in modes.values())
            self.model.add(self.duration[task] == sum(x * steps for x, steps in modes.values()))
            self.model.add(self.finish[task] == self.start[task] + self.duration[task])
            self.model.add(self.makespan >= self.finish[task])
        for edge in range(len(costs.edges.source)):
            self.add_edge(edge)
        self.model.minimize(sum(round(j * 1e12) * variable for j, variable in self.energy_terms))

    def create_time(self):
        return self.model.new_int_var(0, HORIZON_STEPS, "")

    def add_cluster(self, cluster):
        model, costs = self.model, self.problem.costs
        tasks = np.arange(len(self.modes))
        first_core, end_core = costs.clusters.core_start[cluster : cluster + 2].tolist()
        points = range(*costs.clusters.point_start[cluster : cluster + 2])
        counts = range(1, end_core - first_core + 1)
        is_set = {(p, count): model.new_bool_var("") for p in points for count in counts}
        powered_time = {key: self.create_time() for key in is_set}
        model.add_at_most_one(is_set.values())
        is_unused = model.new_bool_var("")
        unused_time = self.create_time()
        model.add(is_unused + sum(is_set.values()) == 1)
        model.add(unused_time <= HORIZON_STEPS * is_unused)
        model.add(unused_time + sum(powered_time.values()) == self.makespan)
        for (point, count), steps in powered_time.items():
            model.add(steps <= HORIZON_STEPS * is_set[point, count])
            self.energy_terms.append((costs.points.idle_w[point] * count * self.step_s, steps))
        for point in points:
            is_point, load = model.new_bool_var(""), 0
            model.add(is_point == sum(is_set[point, count] for count in counts))
            duration_s, energy_j = gather_task_costs(costs, tasks, first_core, point)
            for task in np.flatnonzero(duration_s <= self.problem.deadline_s):
                chosen, steps = model.new_bool_var(""), math.ceil(duration_s[task] / self.step_s)
                model.add_implication(chosen, is_point)
                self.modes[task][point] = chosen, steps
                idle_j = costs.points.idle_w[point] * duration_s[task]
                self.energy_terms.append((energy_j[task] - idle_j, chosen))
                load += chosen * steps
            model.add(load <= sum(count * powered_time[point, count] for count in counts))
        is_member, intervals = [model.new_bool_var("") for _ in tasks], []
        for task, modes in enumerate(self.modes):
            model.add(is_member[task] == sum(modes[p][0] for p in points if p in modes))
            times = self.start[task], self.duration[task], self.finish[task]
            intervals.append(model.new_optional_interval_var(*times, is_member[task], ""))
        capacity = model.new_int_var(0, len(counts), "")
        model.add(capacity == sum(count * chosen for (_, count), chosen in is_set.items()))
        model.add_cumulative(intervals, [1] * len(intervals), capacity)
        self.is_in_cluster.append(is_member)

    def add_edge(self, edge):
        costs, is_sent = self.problem.costs, self.model.new_bool_var("")
        source, target = costs.edges.source[edge], costs.edges.target[edge]
        for is_member in self.is_in_cluster:
            self.model.add_bool_or(~is_member[source], is_member[target], is_sent)
        steps = math.ceil((costs.topology.hop_time + costs.edges.transfer_time[edge]) / self.step_s)
        self.model.add(self.start[target] >= self.finish[source] + steps * is_sent)
        self.energy_terms.append((costs.edges.hop_j[edge], is_sent))

    def add_hint(self, solution):
        for modes, hinted_point in zip(self.modes, solution.task_point, strict=True):
            for point, (chosen, _) in modes.items():
                self.model.add_hint(chosen, bool(point == hinted_point))

    def extract_solution(self, solver):
        """Each task takes the first free core of its cluster, which uses the fewest cores."""
        clusters = self.problem.costs.clusters
        start = [solver.value(variable) for variable in self.start]
        task_point = [
            next(point for point, (chosen, _) in modes.items() if solver.value(chosen))
            for modes in self.modes
        ]
        order, task_core = np.argsort(start, kind="stable"), np.empty(len(start), int)
        free_at = np.zeros(clusters.core_start[-1])
        for task in order:
            cluster = np.searchsorted(clusters.point_start, task_point[task], "right") - 1
            cores = range(*clusters.core_start[cluster : cluster + 2])
            task_core[task] = next(core for core in cores if free_at[core] <= start[task])
            free_at[task_core[task]] = solver.value(self.finish[task])
        return create_solution(task_core, task_point, order)


def solve_with_cp_sat(problem):
    schedule = ScheduleModel(problem)
    schedule.add_hint(solve_heft(problem))
    return solve_model(schedule)


def read_reference(seed, cache_directory):
    """CP-SAT's energy for `generate_instance(seed)`: NaN if not cached, inf without a design."""
    path = Path(cache_directory) / f"{seed}.json"
    return json.loads(path.read_text()).get("energy_j", math.inf) if path.exists() else math.nan


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir(parents=True, exist_ok=True)
    for seed in REPORTED_SEEDS:
        path = Path(sys.argv[1]) / f"{seed}.json"
        if not path.exists():
            path.write_text(json.dumps(solve_with_cp_sat(generate_instance(seed))))
        print(seed, path.read_text(), flush=True)

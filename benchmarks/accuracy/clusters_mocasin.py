"""The optimiser against the mappers of mocasin (tud-ccc/mocasin), on small deadline instances.

python -m benchmarks.accuracy.clusters_mocasin MOCASIN_PYTHON CACHE_DIRECTORY

mocasin's mappers choose each task's core at fixed frequencies, so they get the operating points of
Manywatt's design. Manywatt's evaluator then scores every mapping that they simulated.
"""

import json
import subprocess
import sys
import tempfile
from itertools import product
from pathlib import Path

import numpy as np

from benchmarks.accuracy.clusters import format_change, measure_validated_mapping
from benchmarks.accuracy.clusters_instances import generate_instance
from benchmarks.harness import Table
from manywatt.graphs.paths import compute_longest_tails
from manywatt.mapping import create_solution, evaluate_solution
from manywatt.mapping.model.mode_table import build_mode_table
from manywatt.mapping.solvers.clusters.settings import SettingsSpace

SEEDS = 7, 11, 19
"""The generated instances with at most 32 tasks."""
MAPPERS = "genetic", "tabu", "annealing"
WORKER_PATH = Path(__file__).with_name("clusters_mocasin_worker.py").resolve()
FINALIST_COUNT = 3


def get_cluster_points(space, evaluation):
    """The points of `evaluation`. A cluster that it leaves off gets its most efficient point."""
    points, task_point = space.select_by_price(0.0).point, evaluation.solution.task_point
    points[build_mode_table(evaluation.problem).cluster[task_point]] = task_point
    return points


def encode_problem(problem, points):
    """A task takes twice the deadline on a core that cannot run it."""
    modes, graph = build_mode_table(problem), problem.graph
    durations_s = np.nan_to_num(
        modes.duration[:, modes.column[points]], posinf=2 * problem.deadline_s
    )
    edges = graph.edge_source, graph.edge_target, graph.edge_bytes
    return json.dumps(
        {
            "durations_s": durations_s.tolist(),
            "edges": np.column_stack(edges).astype(int).tolist(),
            "core_cluster": problem.costs.cores.cluster.tolist(),
            "busy_w": problem.costs.points.busy_w[points].tolist(),
            "idle_w": problem.costs.points.idle_w[points].tolist(),
            "deadline_s": problem.deadline_s,
        }
    )


def run_mapper(interpreter, mapper, problem_json, cache_path):
    """The cached result, if it is for the same problem. mocasin writes logs where it runs."""
    cached = json.loads(cache_path.read_text()) if cache_path.exists() else {}
    if cached.get("problem") != problem_json:
        with tempfile.TemporaryDirectory() as directory:
            command = [interpreter, WORKER_PATH, mapper]
            output = subprocess.check_output(command, input=problem_json, text=True, cwd=directory)
        cached = json.loads(output) | {"problem": problem_json}
        cache_path.write_text(json.dumps(cached))
    return cached


def list_dispatch_orders(problem, task_core, duration):
    """The task orders of two list schedules: first ready first, and longest remaining path."""
    source, target = problem.tasks.source, problem.tasks.target
    tail = compute_longest_tails(duration, source, target) + duration
    successors = [target[source == task].tolist() for task in range(len(duration))]
    for is_fifo in (True, False):
        input_count = np.bincount(target, minlength=len(duration))
        ready = dict.fromkeys(np.flatnonzero(input_count == 0).tolist(), 0.0)
        arrival, free_at, order = np.zeros(len(duration)), np.zeros(problem.chip.core_count), []
        while ready:
            start, _, task = min(
                (max(time, free_at[task_core[task]]), time if is_fifo else -tail[task], task)
                for task, time in ready.items()
            )
            del ready[task]
            order.append(task)
            free_at[task_core[task]] = finish = start + duration[task]
            for successor in successors[task]:
                arrival[successor] = max(arrival[successor], finish)
                input_count[successor] -= 1
                if input_count[successor] == 0:
                    ready[successor] = arrival[successor]
        yield order


def evaluate_mapping(problem, task_core, points, order):
    task_point = np.array(points)[problem.costs.cores.cluster[task_core]]
    return evaluate_solution(problem, create_solution(task_core, task_point, order))


def score_mappings(problem, space, points, task_cores):
    """The best rank of any mapping. The finalists also try all efficient operating points."""
    modes, scored = build_mode_table(problem), []
    core_column = modes.column[points[problem.costs.cores.cluster]]
    for task_core in np.array(task_cores):
        duration = modes.duration[np.arange(len(task_core)), core_column[task_core]]
        if np.isfinite(duration).all():
            for order in list_dispatch_orders(problem, task_core, duration):
                rank = evaluate_mapping(problem, task_core, points, order).rank
                scored.append((rank, task_core.tolist(), order))
    return min(
        evaluate_mapping(problem, task_core, choice, order).rank
        for _, task_core, order in sorted(scored)[:FINALIST_COUNT]
        for choice in [points, *product(*space.efficient_points)]
    )


def compare_mappers(interpreter, cache_directory):
    rows = []
    measure_validated_mapping(generate_instance(SEEDS[0]))
    for seed in SEEDS:
        problem = generate_instance(seed)
        result, _, cpu_s = measure_validated_mapping(problem)
        space = SettingsSpace(problem, build_mode_table(problem))
        points = get_cluster_points(space, result.design.evaluation)
        rows.append([seed, problem.graph.task_count, f"{cpu_s:.1f} s"])
        for mapper in MAPPERS:
            cache_path = Path(cache_directory) / f"mocasin-{mapper}-{seed}.json"
            run = run_mapper(interpreter, mapper, encode_problem(problem, points), cache_path)
            rank = score_mappings(problem, space, points, run["task_cores"])
            outcome = format_change(result.design.energy_j, rank.energy_j)
            if not rank.is_feasible:
                outcome = f"late by {rank.lateness_s / problem.deadline_s:.1%}"
            effort = f"{run['cpu_s']:.0f} s, {len(run['task_cores'])} mappings"
            rows[-1].append(f"{outcome} ({effort})")
    header = "Seed", "Tasks", "Manywatt's CPU time", *MAPPERS
    return Table("Manywatt's energy against mocasin's mappers", header, rows)


if __name__ == "__main__":
    Path(sys.argv[2]).mkdir(parents=True, exist_ok=True)
    print(compare_mappers(*sys.argv[1:]).format_markdown())

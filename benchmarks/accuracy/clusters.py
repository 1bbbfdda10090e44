"""The optimiser and the lower bound on chips of clusters, against exact methods and peers.

python -m benchmarks.accuracy.clusters CACHE_DIRECTORY [deadlines|defaults|chains|tiny|scale ...]

The directory caches the references. `benchmarks.accuracy.clusters_cp_sat` writes CP-SAT's.
"""

import json
import resource
import sys
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.accuracy.clusters_cp_sat import read_reference
from benchmarks.accuracy.clusters_instances import (
    DATA_DIRECTORY,
    REPORTED_SEEDS,
    generate_instance,
    generate_large_instance,
    read_instance,
    read_network_instance,
)
from benchmarks.harness import Table
from manywatt.mapping import check, evaluate_solution, map_graph
from manywatt.mapping.evaluation.ranking import compute_rank
from manywatt.mapping.model.mode_table import build_mode_table
from manywatt.mapping.problem_setup import compute_full_speed_makespan
from manywatt.mapping.solvers.clusters.settings import SettingsSpace
from manywatt.mapping.solvers.heft import schedule_heft, solve_heft_slowest
from tests.mapping.cluster_cases import draw_cluster_problem
from tests.mapping.cluster_exact import enumerate_best_rank, solve_chain_milp

DEADLINE_FACTORS = 1.05, 1.2, 1.5, 2, 3
TINY_SEEDS = range(1000, 1060)


def measure_validated_mapping(problem):
    """The result, which has passed the checker, and the wall and CPU seconds that it took."""
    start_s = np.array([time.perf_counter(), time.process_time()])
    limits = {"objective": problem.objective, "peak_power_w": problem.constraints.peak_power_w}
    result = map_graph(problem, **limits)
    wall_s, cpu_s = [time.perf_counter(), time.process_time()] - start_s
    assert check(result.design).faults == ()
    return result, wall_s, cpu_s


def list_priced_points(problem):
    """From fast to slow, the clusters' best points at 13 prices of time; and a typical power."""
    space = SettingsSpace(problem, build_mode_table(problem))
    typical_w = np.median(space.energy_j) / np.median(space.duration)
    prices_w = typical_w * np.append(np.geomspace(30, 0.1, 12), 0.0)
    points = dict.fromkeys(tuple(space.select_by_price(price).point) for price in prices_w)
    return np.array([*points]), typical_w


def solve_energy_aware_heft(problem):
    """HEFT on finish time plus weighted energy: the best over weights and operating points.

    For each choice of points, the weight is doubled until the deadline is missed.
    """
    (choices, typical_w), candidates = list_priced_points(problem), []
    for points in choices:
        for weight in [0.0, *2.0 ** np.arange(-2, 11)]:
            solution = schedule_heft(
                problem, points[problem.costs.cores.cluster], weight / typical_w
            )
            candidates.append(evaluate_solution(problem, solution))
            if candidates[-1].lateness_s and weight >= 1:
                break
    candidates.append(evaluate_solution(problem, solve_heft_slowest(problem)))
    return min(candidates, key=lambda evaluation: evaluation.rank)


def format_change(energy_j, reference_j):
    return f"{energy_j / reference_j - 1:+.2%}"


def summarize_percentages(values):
    return f"{np.median(values):+.2%} ({min(values):+.2%} to {max(values):+.2%})"


def measure_instance(name, problem):
    """The energy, its change against both HEFT baselines, the gap, and wall and CPU seconds."""
    result, wall_s, cpu_s = measure_validated_mapping(problem)
    assert not result.misses
    energy_j, peer = result.design.energy_j, solve_energy_aware_heft(problem)
    peers_j = np.array([result.baselines["best"].metrics.energy_j, peer.energy_j])
    measures = [energy_j, *(energy_j / peers_j - 1).tolist(), result.gap, wall_s, cpu_s]
    print(json.dumps([name, *measures]), file=sys.stderr, flush=True)
    return measures


def compare_deadlines(cache_directory, **options):
    paths = sorted((DATA_DIRECTORY / "platforms" / "instances").glob("deadline-*.json"))
    groups = {
        "Reference": [(path.stem, *read_instance(path, **options)) for path in paths],
        "Generated": [
            (seed, generate_instance(seed, **options), read_reference(seed, cache_directory))
            for seed in REPORTED_SEEDS
        ],
    }
    measure_validated_mapping(groups["Generated"][-1][1])
    rows = []
    for group, instances in groups.items():
        measures = np.array([measure_instance(name, problem) for name, problem, _ in instances])
        energy_j, *percentages, wall_s, cpu_s = measures.T
        changes = energy_j / [reference_j for *_, reference_j in instances] - 1
        changes = changes[~np.isnan(changes)]
        summaries = [summarize_percentages(values) for values in (changes, *percentages)]
        times = [f"{np.median(s):.2f} s (at most {max(s):.2f})" for s in (wall_s, cpu_s)]
        rows.append([group, f"{len(instances)} ({len(changes)})", *summaries, *times])
    header = "Set", "Count (with CP-SAT)", "CP-SAT", "heft-slowest", "Energy-aware HEFT"
    title = "Energy against each reference: median and range"
    return Table(title, (*header, "Gap", "Wall", "CPU"), rows)


def compare_chains(cache_directory):
    rows = []
    for has_overheads in (False, True):
        for network in ("alex", "mobile", "res50"):
            base, changes = read_network_instance(network, has_overheads), []
            for factor in DEADLINE_FACTORS:
                problem = replace(base, deadline_s=factor * compute_full_speed_makespan(base))
                path = Path(cache_directory) / f"{network}-{has_overheads}-{factor}.json"
                if not path.exists():
                    path.write_text(json.dumps(solve_chain_milp(problem)))
                result = measure_validated_mapping(problem)[0]
                assert not result.misses
                changes.append(format_change(result.design.energy_j, json.loads(path.read_text())))
            rows.append([network, "yes" if has_overheads else "no", *changes])
            print(rows[-1], file=sys.stderr, flush=True)
    header = "Network", "Overheads", *(f"{factor} x" for factor in DEADLINE_FACTORS)
    return Table("RK3399 chains: energy above the MILP optimum, by deadline", header, rows)


def compare_tiny(cache_directory):
    outcomes, bound_count, violation_count = [], 0, 0
    for seed in TINY_SEEDS:
        problem = draw_cluster_problem(np.random.default_rng(seed), 5, max_cores=2, max_points=2)
        result, expected = measure_validated_mapping(problem)[0], enumerate_best_rank(problem)
        rank, bound_j = compute_rank(problem, result.metrics), result.design.lower_bound_j
        differs = ~np.isclose(rank[:4], expected[:4], rtol=1e-9, atol=0)
        outcomes.append(np.sign(np.subtract(rank[:4], expected[:4])[differs][:1].sum()))
        if outcomes[-1] > 0:
            print(seed, rank, expected, file=sys.stderr, flush=True)
        if bound_j is not None and min(rank, expected).is_feasible:
            bound_count += 1
            violation_count += bound_j > min(rank, expected).energy_j
    header = "Problems", "Better", "Equal", "Worse", "Bounds", "Bounds above the optimum"
    counts = [outcomes.count(sign) for sign in (-1, 0, 1)]
    return Table(
        "Against enumeration", header, [[len(outcomes), *counts, bound_count, violation_count]]
    )


def compare_scale(cache_directory):
    rows = []
    measure_validated_mapping(generate_instance(0, dvfs="task", noc="contention"))
    for task_count, cluster_count in ((1000, 3), (10_000, 64)):
        problem = generate_large_instance(task_count, cluster_count, seed=0)
        result, wall_s, cpu_s = measure_validated_mapping(problem)
        assert not result.misses
        peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        peers = [result.baselines[role].metrics for role in ("full speed", "best")]
        peers.append(solve_energy_aware_heft(problem))
        changes = [format_change(result.design.energy_j, peer.energy_j) for peer in peers]
        size = task_count, cluster_count, problem.chip.core_count
        rows.append([*size, *changes, f"{result.gap:.1%}", wall_s, cpu_s, peak_mb])
    header = "Tasks", "Clusters", "Cores", "Top frequency", "heft-slowest", "Energy-aware HEFT"
    return Table("Large problems", (*header, "Gap", "Wall (s)", "CPU (s)", "Peak MB"), rows)


COMPARISONS = {
    "deadlines": compare_deadlines,
    "defaults": partial(compare_deadlines, dvfs="task", noc="contention"),
    "chains": compare_chains,
    "tiny": compare_tiny,
    "scale": compare_scale,
}

if __name__ == "__main__":
    Path(sys.argv[1]).mkdir(parents=True, exist_ok=True)
    for name in sys.argv[2:] or COMPARISONS:
        print(COMPARISONS[name](sys.argv[1]).format_markdown(), end="\n\n", flush=True)

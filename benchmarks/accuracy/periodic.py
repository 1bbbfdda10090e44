"""The periodic search against CP-SAT and the bound, on real applications, and on large graphs.

python -m benchmarks.accuracy.periodic instances CACHE_DIRECTORY
python -m benchmarks.accuracy.periodic e3s E3S_DIRECTORY
python -m benchmarks.accuracy.periodic h263
python -m benchmarks.accuracy.periodic scaling

`periodic_cp_sat` fills the cache. Times are CPU seconds of `map_graph` in one thread: baselines,
search, bound and design, after a first call that loads the kernels.
"""

import math
import sys
import time
from pathlib import Path

import numpy as np

from benchmarks.accuracy.clusters_instances import DATA_DIRECTORY, read_instance
from benchmarks.accuracy.periodic_cp_sat import load_reference
from benchmarks.accuracy.periodic_instances import (
    REPORTED_SEEDS,
    generate_instance,
    get_kind,
)
from manywatt.chip import Chip, read_chip
from manywatt.graphs import ReadOptions, layrpred, read_graph
from manywatt.mapping import check, map_graph, pose

E3S_APPLICATIONS = "auto-indust", "consumer", "networking", "office-automation", "telecom"


def time_mapping(problem):
    start_s = time.process_time()
    result = map_graph(problem, workers=1, dies=0)
    time_s = time.process_time() - start_s
    assert check(result.design).faults == ()
    return result, time_s


def describe_result(result, time_s):
    design = result.design
    if not design.meets_deadline:
        proof = "proven impossible" if design.lower_bound_j == math.inf else "not proven impossible"
        return f"late by {design.lateness_s:.3g} s, {proof}, {time_s:.2f} s"
    best = result.baselines["best"]
    return (
        f"{design.energy_j:.5g} J on {len(design.sites)} cores, gap {result.gap:.1%}, "
        f"{result.saving:.1%} below full speed, "
        f"{1 - design.energy_j / best.metrics.energy_j:.1%} below {best.method}, {time_s:.2f} s"
    )


def compare_instances(cache_directory):
    paths = sorted((DATA_DIRECTORY / "platforms/instances").glob("periodic-*.json"))
    cases = [(path.stem, "reference", *read_instance(path), "") for path in paths]
    for seed in REPORTED_SEEDS:
        reference = load_reference(seed, cache_directory)
        energy_j, status = reference.get("energy_j", math.nan), reference["status"]
        cases.append((seed, get_kind(seed), generate_instance(seed), energy_j, status))
    time_mapping(cases[0][2])
    rows = {}
    for name, kind, problem, reference_j, status in cases:
        result, time_s = time_mapping(problem)
        excess = result.design.energy_j / reference_j - 1
        print(
            f"{name} {kind}: {excess:+.2%} against CP-SAT {status};",
            describe_result(result, time_s),
        )
        for group in (kind, "all"):
            rows.setdefault(group, []).append((excess, result.gap or math.nan, time_s))
    for group, values in rows.items():
        excess, gap, time_s = np.array(values).T
        print(
            f"{group} ({len(values)}): excess median {np.nanmedian(excess):+.2%}, "
            f"from {np.nanmin(excess):+.2%} to {np.nanmax(excess):+.2%}; gap median "
            f"{np.nanmedian(gap):.1%}, max {np.nanmax(gap):.1%}; time max {time_s.max():.2f} s"
        )


def build_e3s_chip(profile):
    """One core of each processor of the file, with its idle power."""
    clusters = [
        {"name": name, "operating_points": [{"idle_w": attributes["idle_w"]}]}
        for name, attributes in profile.core_type_facts.items()
    ]
    return Chip(clusters=clusters)


def map_e3s(directory):
    for variant in ("cords", "mocsyn"):
        for application in E3S_APPLICATIONS:
            graph = read_graph(Path(directory) / f"{application}-{variant}.tgff")
            result = time_mapping(pose(graph, chip=build_e3s_chip(graph.profile)))
            print(f"{application}-{variant}, {graph.task_count} tasks:", describe_result(*result))


def map_h263():
    options = ReadOptions(cycles_per_second=5e8)
    graph = read_graph(DATA_DIRECTORY / "graphs/sdf3/h263decoder.xml", options=options)
    for preset in ("odroid-xu3", "rk3399", "snapdragon-865", "kilocore"):
        result = time_mapping(pose(graph, chip=read_chip(preset), single_die=True))
        print(f"{preset}, {1 / graph.period_s:.1f} frames a second:", describe_result(*result))


def measure_scaling():

    for task_count in (1000, 10_000):
        graph = layrpred(task_count, seed=1)
        work_s, path_s = graph.work_cycles / 1e9, graph.critical_path_cycles / 1e9
        for name, chip, period_s, latency_s in (
            ("mesh", Chip(), 5 * work_s.max(), 2 * path_s),
            ("snapdragon-865", read_chip("snapdragon-865"), work_s.sum() / 12, work_s.sum() / 8),
        ):
            for limit_s in (None, latency_s):
                problem = pose(
                    graph, chip=chip, period_s=period_s, deadline_s=limit_s, single_die=True
                )
                label = f"{task_count} tasks, {name}{', latency limit' * bool(limit_s)}:"
                print(label, describe_result(*time_mapping(problem)), flush=True)


if __name__ == "__main__":
    commands = {
        "instances": compare_instances,
        "e3s": map_e3s,
        "h263": map_h263,
        "scaling": measure_scaling,
    }
    commands[sys.argv[1]](*sys.argv[2:])

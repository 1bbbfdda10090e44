"""Small problems for the mapping tests."""

import numpy as np

from manywatt.chip import Chip, Core, Levels, Mesh, Noc, Variation, create_uniform_die
from manywatt.graphs import TaskGraph
from manywatt.mapping import create_solution, pose, sweep


def build_graph(work, edges=(), edge_bytes=0):
    sources, targets = zip(*edges, strict=True) if edges else ((), ())
    return TaskGraph.from_arrays(work, sources, targets, edge_bytes)


def build_mesh(columns, rows=1, layers=1, **sections):
    return Chip(mesh=Mesh(columns=columns, rows=rows, layers=layers), **sections)


def pose_without_variation(graph, chip, deadline_s=1.0, noc="ideal"):
    return pose(graph, die=create_uniform_die(chip), deadline_s=deadline_s, noc=noc)


def build_level_solution(problem, sites, voltage, frequency):
    """Task `i` alone on `sites[i]`, at `voltage[i]` and `frequency[i]`."""
    table = problem.costs.points
    is_level = (table.voltage == np.c_[voltage]) & (table.frequency == np.c_[frequency])
    return create_solution(np.arange(len(sites)), is_level.argmax(axis=1), cores=sites)


def draw_problem(seed, max_tasks=40):
    """A random problem of up to `max_tasks`, with empty tasks, parallel edges and dead cores."""
    rng = np.random.default_rng(seed)
    task_count = int(rng.integers(1, max_tasks + 1))
    work = rng.integers(0, rng.choice([3, 300, 30_000]), task_count).astype(float)
    work[rng.integers(task_count)] += 1
    endpoints = np.sort(
        rng.integers(task_count, size=(int(task_count * rng.choice([0, 1, 4])), 2)), axis=1
    )
    endpoints = endpoints[endpoints[:, 0] < endpoints[:, 1]]
    size = rng.integers(0, rng.choice([2, 300, 30_000]), len(endpoints))
    graph = TaskGraph.from_arrays(work, endpoints[:, 0], endpoints[:, 1], size)
    chip = build_mesh(
        *(int(rng.integers(1, maximum + 1)) for maximum in (6, 4, 3)),
        levels=Levels(max_voltages=rng.integers(1, 5), max_frequencies=rng.integers(1, 5)),
        core=Core(idle_ratio=rng.choice([0, 0.1, 1]), leakage_w=rng.choice([0, 0.01, 0.1])),
        variation=Variation(systematic=rng.choice([0, 0.06, 0.25]), random=rng.choice([0, 0.03])),
        noc=Noc(hop_cycles=rng.choice([0, 3, 50])),
    )
    noc = ("ideal", "contention")[seed % 2]
    default_s = pose(graph, chip=chip, noc=noc).deadline_s
    deadline_s = default_s * rng.choice([0.5, 1, 1, 1, 3, 30])
    return pose(graph, chip=chip, deadline_s=deadline_s, noc=noc, seed=seed, square=1 + seed % 3)


def build_congested_design(seed, edge_bytes):
    """`nominal` for 60 short tasks on 32 uniform cores, so that every time is a whole cycle."""
    rng = np.random.default_rng(seed)
    endpoints = np.sort(rng.integers(60, size=(150, 2)), axis=1)
    endpoints = endpoints[endpoints[:, 0] < endpoints[:, 1]]
    graph = build_graph(rng.integers(20, 200, 60), endpoints.tolist(), edge_bytes)
    return sweep(
        pose_without_variation(graph, build_mesh(4, 4, 2), noc="contention"), ["nominal"]
    ).design()

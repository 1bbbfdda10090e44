"""Deadline problems on phone chips: the reference instances, and more drawn in the same way."""

import json
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from manywatt.chip import Chip, read_chip
from manywatt.graphs import Profile, TaskGraph, cholesky, fft, layrpred, read_graph, read_profile
from manywatt.mapping import pose
from manywatt.mapping.problem_setup import compute_full_speed_makespan

DATA_DIRECTORY = Path(os.environ["MANYWATT_REFERENCE_DATA"])
CORE_COUNTS = {
    "sdm660": (4, 4),
    "sdm845": (4, 4),
    "sm8150": (4, 3, 1),
    "sm8250": (4, 3, 1),
    "gs101": (4, 2, 2),
}
INTERCONNECT = {"latency_s": 2e-6, "bytes_per_s": 2e9, "message_j": 2e-8, "byte_j": 5e-11}
IDLE_FRACTION = 0.05
REPORTED_SEEDS = range(20)
"""The search was tuned on seeds from 100."""


def read_phone_clusters(name):
    """The clusters of one freqbench file, and the CoreMark score per cycle of each."""
    table = pl.read_csv(DATA_DIRECTORY / "platforms" / "freqbench" / f"{name}.csv")
    clusters, scores = [], []
    for core_count, rows in zip(CORE_COUNTS[name], table.partition_by("CPU"), strict=True):
        busy_w = rows["Power (mW)"] / 1e3
        points = zip(rows["Frequency (kHz)"] * 1e3, busy_w, busy_w * IDLE_FRACTION, strict=True)
        clusters.append(
            {"name": f"c{len(clusters)}", "core_count": core_count, "points": [*points]}
        )
        scores.append(rows["CoreMarks/MHz"].median())
    return clusters, np.array(scores)


def build_chip(clusters, interconnect=INTERCONNECT):
    """Each cluster has `points`, which are rows of frequency, busy power and idle power."""
    keys = "frequency_hz", "busy_w", "idle_w"
    return Chip(
        interconnect=interconnect,
        clusters=[
            {key: value for key, value in cluster.items() if key != "points"}
            | {"operating_points": [dict(zip(keys, row, strict=True)) for row in cluster["points"]]}
            for cluster in clusters
        ],
    )


def build_profiled_graph(cycles, sources, targets, edge_bytes, core_types):
    """`cycles[task, core type]` is NaN where the task cannot run. Edges must ascend."""
    graph = TaskGraph.from_arrays(np.nanmax(cycles, axis=1), sources, targets, edge_bytes)
    task, core_type = np.nonzero(~np.isnan(cycles))
    profile = Profile.from_columns(core_types, task, core_type, cycles=cycles[task, core_type])
    return replace(graph, profile=profile)


def draw_profiled_graph(rng, shape, scores, core_types):
    """The tasks and edges of `shape`, with random message sizes and cycles on each core type."""
    size = shape.task_count, len(scores)
    work = np.maximum(shape.work_cycles / shape.work_cycles.mean(), 0.05) * 1.3e6
    cycles = np.round(work[:, None] * scores[0] / scores * rng.lognormal(0, 0.25, size))
    is_forbidden = rng.random(size) < 0.05
    cycles[is_forbidden & ~is_forbidden.all(axis=1, keepdims=True)] = np.nan
    edge_bytes = 2 ** rng.integers(6, 15, shape.edge_count)
    edges = shape.edge_source, shape.edge_target, edge_bytes
    return build_profiled_graph(cycles, *edges, core_types)


def generate_instance(seed, *, dvfs="static", noc="ideal"):
    """30 to 100 tasks, with a deadline of 1.1 to 2 times HEFT's makespan at the top frequency."""
    rng = np.random.default_rng([seed, 15])
    clusters, scores = read_phone_clusters(list(CORE_COUNTS)[seed % len(CORE_COUNTS)])
    if seed % 4 == 3:
        shape = (cholesky(6), fft(8), layrpred(30, seed=seed))[seed % 3]
    else:
        paths = sorted((DATA_DIRECTORY / "graphs/stg" / ("50", "100", "50")[seed % 4]).iterdir())
        shape = read_graph(paths[rng.integers(len(paths))])
    graph = draw_profiled_graph(rng, shape, scores, [cluster["name"] for cluster in clusters])
    chip = build_chip(clusters)
    makespan_s = compute_full_speed_makespan(pose(graph, chip=chip, noc="ideal"))
    # Rounded, so that cached references outlive a change in HEFT's arithmetic.
    deadline_s = float(f"{makespan_s * rng.uniform(1.1, 2):.3g}")
    return pose(graph, chip=chip, deadline_s=deadline_s, dvfs=dvfs, noc=noc)


def read_instance(path, *, dvfs="static", noc="ideal"):
    """A problem of `platforms/instances`, and the energy of its CP-SAT design."""
    data = json.loads(path.read_text())
    core_types = [cluster["name"] for cluster in data["clusters"]]
    edges = np.array(data["edges"]).T
    graph = build_profiled_graph(np.array(data["cycles"], float), *edges, core_types)
    chip = build_chip(data["clusters"], data["interconnect"])
    timing = {key: data[key] for key in ("deadline_s", "period_s") if key in data}
    problem = pose(graph, chip=chip, dvfs=dvfs, noc=noc, **timing)
    return problem, data["reference_energy_j"]


def generate_large_instance(task_count, cluster_count, seed, **options):
    """A layered graph on a Snapdragon 855's clusters, repeated; by default with pose's options."""
    rng = np.random.default_rng([seed, 16])
    types, scores = read_phone_clusters("sm8150")
    clusters = [
        types[index % 3] | {"name": f"n{index}", "core_type": types[index % 3]["name"]}
        for index in range(cluster_count)
    ]
    shape = layrpred(task_count, seed=seed, layers=task_count // (4 * cluster_count))
    graph = draw_profiled_graph(rng, shape, scores, [cluster["name"] for cluster in types])
    chip = build_chip(clusters)
    makespan_s = compute_full_speed_makespan(pose(graph, chip=chip, **options))
    return pose(graph, chip=chip, deadline_s=1.5 * makespan_s, **options)


def read_network_instance(network, has_overheads):
    """A measured RK3399 network. The overheads of messages and switches are assumed values."""
    directory = DATA_DIRECTORY / "platforms" / "rk3399"
    graph = read_profile(
        directory / f"{network}-profile.csv", read_graph(directory / f"{network}.dot")
    )
    chip = read_chip(directory / "rk3399.toml").model_dump(exclude_unset=True)
    if has_overheads:
        chip["interconnect"] = {"latency_s": 3e-3, "message_j": 1e-2}
        for cluster in chip["clusters"]:
            cluster |= {"switch_s": 1e-3, "switch_j": 3e-3}
    return pose(graph, chip=Chip(**chip))

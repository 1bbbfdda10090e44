"""Periodic problems on phone chips: the reference instances, and more drawn in the same way."""

import math
from dataclasses import replace

import numpy as np

from benchmarks.accuracy.clusters_instances import (
    CORE_COUNTS,
    DATA_DIRECTORY,
    build_chip,
    draw_profiled_graph,
    read_phone_clusters,
)
from manywatt.graphs import cholesky, fft, layrpred, read_graph
from manywatt.graphs.graph import DelayEdges
from manywatt.graphs.paths import compute_earliest_starts
from manywatt.mapping import pose
from manywatt.mapping.model.cost_model import gather_task_costs

REPORTED_SEEDS = range(20)
"""The search was tuned on seeds from 100."""
KINDS = "period", "latency", "period", "delay edges"


def get_kind(seed):
    return KINDS[seed % len(KINDS)]


def draw_shape(rng, seed):
    """20 to 50 tasks where start times matter, and 50 or 100 where only the period binds."""
    if get_kind(seed) != "period" and seed % 3:
        return (cholesky(5), fft(8), layrpred(20, seed=seed), layrpred(30, seed=seed))[
            seed // 4 % 4
        ]
    size = "100" if seed % 8 == 2 else "50"
    paths = sorted((DATA_DIRECTORY / "graphs/stg" / size).iterdir())
    return read_graph(paths[rng.integers(len(paths))])


def generate_instance(seed, *, dvfs="static", noc="ideal"):
    """The period is 1.3 to 2.6 times the least that the cores' top frequencies could sustain."""
    rng = np.random.default_rng([seed, 16])
    clusters, scores = read_phone_clusters(list(CORE_COUNTS)[seed % len(CORE_COUNTS)])
    chip, names = build_chip(clusters), [cluster["name"] for cluster in clusters]
    graph = draw_profiled_graph(rng, draw_shape(rng, seed), scores, names)
    costs, tasks = pose(graph, chip=chip, period_s=1.0).costs, np.arange(graph.task_count)
    top_points, cores = costs.clusters.point_start[1:] - 1, costs.clusters.core_start
    duration_s = gather_task_costs(costs, tasks[:, None], cores[:-1], top_points)[0]
    fastest_s = duration_s.min(axis=1)
    min_period_s = max((1 / (np.diff(cores) / duration_s).sum(axis=1)).sum(), fastest_s.max())
    period_s = float(f"{min_period_s * rng.uniform(1.3, 2.6):.3g}")
    start_s = compute_earliest_starts(fastest_s, graph.edge_source, graph.edge_target)
    latency_s = None
    if get_kind(seed) == "latency":
        min_latency_s = max((start_s + fastest_s).max(), min_period_s)
        latency_s = float(f"{min_latency_s * rng.uniform(1.6, 2.6):.3g}")
    elif get_kind(seed) == "delay edges":
        by_start, third_count = np.argsort(start_s, kind="stable"), graph.task_count // 3
        source, target = (
            rng.choice(by_start[-third_count:], 4),
            rng.choice(by_start[:third_count], 4),
        )
        span_s = (start_s + fastest_s)[source] - start_s[target]
        delay = np.array([math.ceil(1.5 * edge_span_s / period_s) for edge_span_s in span_s])
        edges = source.astype(np.int32), target.astype(np.int32), np.full(4, 1024.0)
        graph = replace(graph, delay_edges=DelayEdges(*edges, delay.astype(np.int32)))
    return pose(graph, chip=chip, period_s=period_s, deadline_s=latency_s, dvfs=dvfs, noc=noc)

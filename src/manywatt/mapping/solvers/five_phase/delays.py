"""The time to reserve for each message before any task has a core, in ticks."""

import math

import numpy as np

from manywatt.arrays import Floats
from manywatt.mapping.model.problem import Problem
from manywatt.mapping.solvers.five_phase.paths import PathGraph, compute_starts


def estimate_delays(problem: Problem, site_count: int, wait: Floats) -> Floats:
    """Each edge's latency across a block of at most `site_count` cores, including `wait`."""
    chip, flits = problem.chip, problem.tasks.transfer_time
    core_count = min(3 * problem.graph.parallelism, site_count)
    hop_delay = problem.costs.topology.hop_time * math.sqrt(core_count / chip.mesh.layers)
    return (flits > 0) * (core_count > 1) * (flits + wait + hop_delay)


def limit_delays(graph: PathGraph, duration: Floats, makespan: float) -> Floats:
    """Scale `graph.delay` down so that its paths are about as long as an achieved `makespan`."""
    without_delays = graph._replace(delay=np.zeros_like(graph.delay))
    critical_path = (compute_starts(without_delays, duration) + duration).max()
    assumed_delay = (compute_starts(graph, duration) + duration).max() - critical_path
    achieved_delay = max(makespan - critical_path, 0.0)
    return (
        graph.delay * (achieved_delay / assumed_delay)
        if assumed_delay > achieved_delay
        else graph.delay
    )

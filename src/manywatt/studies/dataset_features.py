"""The features of a mapping problem that are known before any configuration is chosen."""

import numpy as np

from manywatt.advisor.estimates import ESTIMATE
from manywatt.arrays import Floats
from manywatt.graphs import TaskGraph
from manywatt.graphs.paths import compute_earliest_starts, compute_longest_tails
from manywatt.mapping import NOMINAL, Problem
from manywatt.mapping.features import graph_features
from manywatt.mapping.solvers.five_phase.config_run import ConfigRun
from manywatt.mapping.solvers.five_phase.layout import order_sites_compactly
from manywatt.mapping.solvers.five_phase.simulator import Simulator
from manywatt.mapping.solvers.five_phase.sweep import estimate_energies

_PERCENTILES = (5, 25, 50, 75)


def compute_problem_features(simulator: Simulator, workers: int | None = None) -> dict[str, float]:
    """The paper's features, ratios that mean the same at any size, and each plan's energy.

    Only `nominal` is scheduled, and every other configuration starts from that run anyway.
    """
    problem, nominal = simulator.problem, simulator.run(NOMINAL)
    features = graph_features(problem.graph, problem.chip)
    features |= _describe_shape(problem.graph, features["width"])
    features |= (
        _describe_messages(problem) | _describe_slack(problem) | _describe_die(problem, nominal)
    )
    features |= _describe_plans(estimate_energies(simulator, workers))
    return {name: float(value) for name, value in features.items()}


def _describe_shape(graph: TaskGraph, width: float) -> dict[str, float]:
    work, edges = graph.work_cycles, (graph.edge_source, graph.edge_target)
    depth = compute_earliest_starts(np.ones(graph.task_count), *edges).max() + 1
    midpoint = (compute_earliest_starts(work, *edges) + work / 2) / graph.critical_path_cycles
    return {
        "tasks": graph.task_count,
        "edges_per_task": graph.edge_count / graph.task_count,
        "depth": depth,
        "tasks_per_layer": graph.task_count / depth,
        "width_over_parallelism": width / graph.parallelism,
        "entry_share": np.mean(np.diff(graph.pred_start) == 0),
        "exit_share": np.mean(np.diff(graph.succ_start) == 0),
        "children_variation": _compute_variation(np.diff(graph.succ_start).astype(np.float64)),
        "mean_task_cycles": work.mean(),
        "work_variation": _compute_variation(work),
        "longest_task_share": work.max() / graph.critical_path_cycles,
        "work_centre": np.average(midpoint, weights=work),
    }


def _describe_messages(problem: Problem) -> dict[str, float]:
    graph, flits = problem.graph, problem.tasks.transfer_time.astype(np.float64)
    max_flits = max(
        np.bincount(ends, flits, minlength=1).max()
        for ends in (graph.edge_source, graph.edge_target)
    )
    return {
        "flits_per_cycle": flits.sum() / graph.work_cycles.sum(),
        "message_over_task": flits.sum() / max(len(flits), 1) / graph.work_cycles.mean(),
        "message_variation": _compute_variation(flits),
        "busiest_task_traffic": max_flits / problem.deadline_ticks,
    }


def _describe_slack(problem: Problem) -> dict[str, float]:
    """A task's longest path over the critical path is about the speed that it requires."""
    graph, work = problem.graph, problem.graph.work_cycles
    edges = graph.edge_source, graph.edge_target
    path = compute_earliest_starts(work, *edges) + work + compute_longest_tails(work, *edges)
    speed = path / graph.critical_path_cycles
    percentiles = np.percentile(speed, _PERCENTILES, weights=work, method="inverted_cdf")
    return {
        "deadline_over_path": problem.deadline_ticks / graph.critical_path_cycles,
        "least_cores": work.sum() / problem.deadline_ticks,
        "mean_pace": np.average(speed, weights=work),
        "least_pace": speed.min(),
        "critical_work_share": np.average(speed > 0.95, weights=work),
        **{f"pace_p{rank}": value for rank, value in zip(_PERCENTILES, percentiles, strict=True)},
    }


def _describe_die(problem: Problem, nominal: ConfigRun) -> dict[str, float]:
    """The results of `nominal` on this die, and the thresholds of the cores in use."""
    core, work = problem.chip.core, problem.graph.work_cycles.sum()
    core_count = len(nominal.solution.cores)
    block = problem.die.threshold_v[order_sites_compactly(problem)[: 2 * core_count]]
    block = block / core.threshold_voltage
    return {
        "nominal_cores": core_count,
        "nominal_utilisation": work / (core_count * nominal.makespan_s * core.nominal_hz),
        "nominal_time_share": nominal.makespan_s / problem.deadline_s,
        "nominal_energy_over_work": nominal.energy_j / (work / core.nominal_hz * core.dynamic_w),
        "threshold_median": np.quantile(block, 0.5, method="higher"),
        "threshold_deviation": block.std(),
        "threshold_outer_step": block[len(block) // 2 :].mean() - block.mean(),
    }


def _describe_plans(energy_j: dict[str, float]) -> dict[str, float]:
    planned_j = [energy for name, energy in energy_j.items() if name != NOMINAL]
    return {
        "least_planned_share": min(planned_j) / energy_j[NOMINAL],
        "planned_spread": max(planned_j) / min(planned_j),
        **{ESTIMATE + name: energy for name, energy in energy_j.items()},
    }


def _compute_variation(values: Floats) -> float:
    return float(values.std() / values.mean()) if values.any() else 0.0

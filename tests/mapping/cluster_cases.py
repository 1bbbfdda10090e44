"""Random chips of clusters, profiles and solutions with every feature of the model."""

from dataclasses import replace

import numpy as np

from manywatt.chip import Chip
from manywatt.graphs import TaskGraph
from manywatt.graphs.profile import Profile
from manywatt.mapping import create_solution, evaluate_solution, pose
from manywatt.mapping.model.cost_model import gather_task_costs
from manywatt.mapping.model.problem import Constraints
from manywatt.mapping.solvers.heft import solve_heft


def draw_cluster_chip(rng, max_clusters=3, max_cores=3, max_points=3):
    """Tasks of about 1e6 cycles take about 1 ms, which the overheads are comparable with."""

    def draw_value(scale):
        return float(rng.choice([0, scale]) * rng.random())

    def draw_cluster(index):
        frequencies = np.sort(rng.uniform(3e8, 2e9, rng.integers(1, max_points + 1)))
        busy_w = rng.uniform(0.1, 0.4, len(frequencies)) * (frequencies / 1e9) ** 2 + 0.02
        sleep = {
            "power_w": draw_value(0.005),
            "transition_s": draw_value(1e-3),
            "transition_j": draw_value(2e-5),
        }
        return {
            "name": f"c{index}",
            "core_count": int(rng.integers(1, max_cores + 1)),
            "performance": rng.uniform(0.5, 2),
            "off_w": draw_value(0.01),
            "switch_s": draw_value(3e-4),
            "switch_j": draw_value(3e-5),
            "sleep": sleep if rng.random() < 0.5 else None,
            "operating_points": [
                {"frequency_hz": hz, "busy_w": watts, "idle_w": watts * draw_value(0.4)}
                for hz, watts in zip(frequencies, busy_w, strict=True)
            ],
        }

    return Chip(
        base_power_w=draw_value(0.1),
        interconnect={
            "latency_s": draw_value(2e-4),
            "bytes_per_s": 1e7 if rng.random() < 0.7 else None,
            "message_j": draw_value(2e-5),
            "byte_j": draw_value(1e-8),
        },
        clusters=[draw_cluster(index) for index in range(rng.integers(1, max_clusters + 1))],
    )


def draw_profiled_graph(rng, chip, max_tasks=12):
    """Some tasks have no row, some rows of cycles, and some times at a few points."""
    count = int(rng.integers(1, max_tasks + 1))
    work = rng.uniform(2e5, 2e6, count) * (rng.random(count) < 0.9)
    work[0] = 1e6
    sources, targets = np.nonzero(np.triu(rng.random((count, count)) < 0.3, 1))
    graph = TaskGraph.from_arrays(work, sources, targets, rng.choice([0, 500, 5000], len(sources)))
    rows = []
    for task in np.flatnonzero(rng.random(count) < 0.6):
        for index in rng.permutation(len(chip.clusters))[: rng.integers(1, 4)]:
            points = chip.clusters[index].operating_points
            power_w = rng.choice([np.nan, rng.uniform(0.2, 1)])
            if rng.random() < 0.5:
                rows.append((task, index, rng.uniform(2e5, 2e6), np.nan, power_w, ""))
                continue
            for point in rng.permutation(len(points))[:2]:
                time_s = rng.uniform(0, 5e-4) + 1e6 / points[point].frequency_hz
                rows.append((task, index, np.nan, time_s, power_w, str(point)))
    if not rows:
        return graph
    task, core_type, cycles, time_s, power_w, point = zip(*rows, strict=True)
    profile = Profile(
        core_types=tuple(cluster.name for cluster in chip.clusters),
        task=np.array(task),
        core_type=np.array(core_type),
        cycles=np.array(cycles),
        time_s=np.array(time_s),
        frequency_hz=np.full(len(rows), np.nan),
        power_w=np.array(power_w),
        operating_point=point,
    )
    return replace(graph, profile=profile)


def draw_cluster_solution(rng, problem):
    """Each task on a random core and point at which it can run."""
    costs, choices = problem.costs, []
    cores, points = np.nonzero(
        costs.cores.cluster[:, None]
        == np.searchsorted(costs.clusters.point_start, np.arange(len(costs.points.speed)), "right")
        - 1
    )
    for task in range(problem.graph.task_count):
        choices.append(
            rng.choice(
                np.flatnonzero(np.isfinite(gather_task_costs(costs, task, cores, points)[0]))
            )
        )
    return create_solution(cores[choices], points[choices])


def draw_cluster_problem(rng, max_tasks=12, objectives=("energy", "edp", "makespan"), **limits):
    """Any DVFS mode, network and objective, and at times task windows or a power cap.

    `limits` are those of `draw_cluster_chip`.
    """
    chip = draw_cluster_chip(rng, **limits)
    graph = draw_profiled_graph(rng, chip, max_tasks)
    dvfs, noc = str(rng.choice(["static", "task"])), str(rng.choice(["ideal", "contention"]))
    if rng.random() < 0.3:
        is_delayed = rng.random(graph.task_count) < 0.3
        graph = replace(graph, release_s=is_delayed * rng.uniform(0, 2e-3, graph.task_count))
    problem = pose(graph, chip=chip, dvfs=dvfs, noc=noc)
    heft = evaluate_solution(problem, solve_heft(problem))
    if rng.random() < 0.3:
        deadline_s = (heft.timing.finish + 1e-4) * rng.uniform(1, 2, graph.task_count)
        graph = replace(
            graph, deadline_s=np.where(rng.random(graph.task_count) < 0.5, np.inf, deadline_s)
        )
        problem = replace(problem, graph=graph, deadline_s=np.inf)
    else:
        problem = replace(problem, deadline_s=heft.makespan_s * rng.uniform(1, 2.5))
    peak_power_w = heft.peak_power_w * rng.uniform(0.6, 1) if rng.random() < 0.25 else None
    return replace(
        problem, objective=str(rng.choice(objectives)), constraints=Constraints(peak_power_w)
    )

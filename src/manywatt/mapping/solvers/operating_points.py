"""Each cluster's operating points in order of speed, where a profile may forbid some."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from manywatt.arrays import Bools, Floats, Ints
from manywatt.errors import InputError
from manywatt.mapping.model.cost_model import CostModel, gather_task_costs
from manywatt.mapping.model.problem import Problem

_MAX_COVER_STEPS = 100_000


class PointsBySpeed(NamedTuple):
    """Points that run the same tasks, and their total durations relative to the first's."""

    points: Ints
    slowdown: Floats


def list_points_by_speed(costs: CostModel) -> list[PointsBySpeed]:
    """For each cluster, the points that run the most tasks, from fast to slow."""
    return [groups[0][1] for groups in _group_points(costs)]


def list_full_speed_points(problem: Problem) -> list[PointsBySpeed]:
    """`list_points_by_speed`, or with static DVFS other points if some task needs them."""
    groups = _group_points(problem.costs)
    is_uncovered = ~np.any([cluster_groups[0][0] for cluster_groups in groups], axis=0)
    selected_groups: dict[int, int] | None = {}
    if problem.dvfs == "static" and is_uncovered.any():
        steps = _search_cover(groups, {}, np.ones(problem.graph.task_count, bool))
        selected_groups = next(filter(None, islice(steps, _MAX_COVER_STEPS)), None)
    if selected_groups is None:
        raise InputError(
            "no choice of one operating point in each cluster was found that runs task "
            f"{problem.graph.names[int(is_uncovered.argmax())]} and all the others. "
            "Use per-task DVFS."
        )
    return [
        cluster_groups[selected_groups.get(cluster, 0)][1]
        for cluster, cluster_groups in enumerate(groups)
    ]


def _group_points(costs: CostModel) -> list[list[tuple[Bools, PointsBySpeed]]]:
    """For each cluster, its points by the tasks that they run; the most tasks come first."""
    tasks, clusters, groups = np.arange(len(costs.tasks.work))[:, None], costs.clusters, []
    for cluster, core in enumerate(clusters.core_start[:-1]):
        points = np.arange(*clusters.point_start[cluster : cluster + 2])
        duration = gather_task_costs(costs, tasks, core, points)[0]
        is_runnable = np.isfinite(duration)
        total_duration = duration.sum(0, where=is_runnable)
        by_tasks: dict[bytes, list[int]] = {}
        for index in np.lexsort((total_duration, -is_runnable.sum(0))):
            by_tasks.setdefault(is_runnable[:, index].tobytes(), []).append(index)
        groups.append(
            [
                (
                    is_runnable[:, indices[0]],
                    PointsBySpeed(
                        points[indices],
                        total_duration[indices] / (total_duration[indices[0]] or 1.0),
                    ),
                )
                for indices in by_tasks.values()
            ]
        )
    return groups


def _search_cover(
    groups: list[list[tuple[Bools, PointsBySpeed]]],
    selected_groups: dict[int, int],
    is_uncovered: Bools,
) -> Iterator[dict[int, int] | None]:
    """Depth first. Yields None for each step, and each cluster's group once every task runs."""
    if not is_uncovered.any():
        yield selected_groups
        return
    yield None
    task = is_uncovered.argmax()
    for cluster, cluster_groups in enumerate(groups):
        for index, (is_runnable, _) in enumerate(cluster_groups):
            if is_runnable[task] and cluster not in selected_groups:
                yield from _search_cover(
                    groups, selected_groups | {cluster: index}, is_uncovered & ~is_runnable
                )

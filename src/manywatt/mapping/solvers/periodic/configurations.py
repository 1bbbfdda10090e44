"""The sets of operating points that the search tries, and which of them are neighbors."""

from collections.abc import Iterator
from itertools import pairwise, permutations

import numpy as np

from manywatt.arrays import Bools, Floats, Ints
from manywatt.mapping.model.cost_model import gather_core_costs, gather_task_costs
from manywatt.mapping.model.problem import Problem
from manywatt.mapping.solvers.periodic.core_modes import Configuration

_MAX_LEVELS, _MAX_SAMPLED_TASKS, _START_COUNT = 4, 256, 7
_FRACTION_STEP = 1 / 8


class ClusterConfigurations:
    """`useful_points[cluster]` lists the points that no other dominates, from slow to fast."""

    def __init__(self, problem: Problem) -> None:
        costs, task_count = problem.costs, problem.graph.task_count
        # Tasks with a profile may be the only ones that can use a point.
        is_sampled = np.arange(task_count) % (task_count // _MAX_SAMPLED_TASKS + 1) == 0
        tasks = np.flatnonzero(is_sampled | (costs.profile.row >= 0))[:, None]
        self.useful_points: list[list[int]] = []
        self._curves: list[tuple[Floats, Floats]] = []
        for cluster, core in enumerate(costs.clusters.core_start[:-1]):
            points = np.arange(*costs.clusters.point_start[cluster : cluster + 2])
            duration, energy_j = gather_task_costs(costs, tasks, core, points)
            is_runnable = np.isfinite(duration)
            speed = (
                costs.tasks.work[tasks[:, 0]]
                @ is_runnable
                / (duration.sum(0, where=is_runnable) + 1e-300)
            )
            power_w = energy_j.sum(0, where=is_runnable) / (
                duration.sum(0, where=is_runnable) + 1e-300
            )
            useful = _find_useful_points(speed, power_w, costs.points.idle_w[points], is_runnable)
            if problem.constraints.has_physical_limits:  # A costlier point may draw less power.
                useful = np.lexsort((power_w, speed))
            self.useful_points.append(points[useful].tolist())
            self._curves.append((speed[useful], power_w[useful]))

    def select_uniform(self, fraction: float) -> Configuration:
        """Every cluster at `fraction` of the way from its slowest point to its fastest."""
        return _build_static([row[round(fraction * (len(row) - 1))] for row in self.useful_points])

    def list_starts(self) -> list[Configuration]:
        """From efficient to fast, with all clusters at one marginal power per speed."""
        with np.errstate(all="ignore"):
            slopes = [np.diff(power_w) / np.diff(speed) for speed, power_w in self._curves]
            slopes += [power_w / speed for speed, power_w in self._curves]
        marginal_costs = np.sort(np.concatenate(slopes))
        configurations = [
            _build_static(
                [
                    row[int((marginal_cost * speed - power_w).argmax())]
                    for row, (speed, power_w) in zip(self.useful_points, self._curves, strict=True)
                ]
            )
            for marginal_cost in marginal_costs[np.isfinite(marginal_costs)]
        ]
        configurations = [*dict.fromkeys([*configurations, self.select_uniform(1.0)])]
        samples = np.linspace(len(configurations) - 1, 0, _START_COUNT).round().astype(int)
        return [*dict.fromkeys(configurations[index] for index in samples)]

    def list_neighbors(self, configuration: Configuration) -> Iterator[Configuration]:
        """One cluster's point moves, or one moves up and another down."""
        points = [row[0] for row in configuration.points]
        for steps in _list_steps(len(points)):
            yield _build_static(
                [
                    _step_point(self.useful_points[cluster], point, steps.get(cluster, 0))
                    for cluster, point in enumerate(points)
                ]
            )

    def remove_extra_points(self, configuration: Configuration) -> Configuration:
        """Keep each cluster's first point."""
        return _build_static([row[0] for row in configuration.points])

    def list_switching_neighbors(self, configuration: Configuration) -> Iterator[Configuration]:
        """One cluster gains a second point, or changes one of its two points or their shares."""
        for step in (-1, 1, -2, 2, -3, 3):
            for cluster, useful in enumerate(self.useful_points):
                first, last = configuration.points[cluster][0], configuration.points[cluster][-1]
                fraction = configuration.second_share[cluster]
                options = [(first, _step_point(useful, last, step), fraction or 3 * _FRACTION_STEP)]
                if fraction:
                    options.append((first, last, fraction + step * _FRACTION_STEP))
                    options.append((_step_point(useful, first, step), last, fraction))
                for first, last, fraction in options:
                    if 0 < fraction < 1 and first != last:
                        points, fractions = [*configuration.points], [*configuration.second_share]
                        points[cluster], fractions[cluster] = (first, last), fraction
                        yield Configuration(tuple(points), tuple(fractions))


class MeshConfigurations:
    """`useful_points` lists the fastest level of each voltage."""

    def __init__(self, problem: Problem) -> None:
        points, levels = problem.costs.points, problem.chip.levels
        order = np.lexsort((points.speed, points.voltage))
        self.useful_points: list[int] = order[
            np.diff(points.voltage[order], append=np.inf) > 0
        ].tolist()
        self._problem = problem
        self._max_levels = min(levels.max_voltages, levels.max_frequencies, _MAX_LEVELS)

    def select_uniform(self, fraction: float) -> Configuration:
        """One level, at `fraction` of the way from the lowest voltage to the highest."""
        return self._build_levels([round(fraction * (len(self.useful_points) - 1))])

    def list_starts(self) -> list[Configuration]:
        """The highest voltage is at least the first that sustains the period."""
        problem, top = self._problem, len(self.useful_points) - 1
        work = problem.tasks.work
        required_speed = (
            max(work.max(), work.sum() / problem.chip.core_count) / problem.period_ticks
        )
        is_enough = problem.costs.points.speed[self.useful_points] >= required_speed
        first = int(is_enough.argmax()) if is_enough.any() else top
        top_indices = (
            top,
            (2 * top + first) // 3,
            (top + 2 * first) // 3,
            min(first + 1, top),
            first,
        )
        starts = [(high // 3, high) for high in top_indices] + [(0, first), (top,)]
        return [*dict.fromkeys(map(self._build_levels, starts))]

    def list_neighbors(self, configuration: Configuration) -> Iterator[Configuration]:
        """A level is added, one level moves, or one moves up and another down."""
        indices = [self.useful_points.index(point) for point in configuration.points[0]]
        if len(indices) < self._max_levels:
            for low, high in pairwise([-1, *indices, indices[-1] + 4]):
                yield self._build_levels([*indices, (low + high) // 2])
        for steps in _list_steps(len(indices)):
            yield self._build_levels(
                [index + steps.get(slot, 0) for slot, index in enumerate(indices)]
            )

    def remove_extra_points(self, configuration: Configuration) -> Configuration:
        """Keep the fastest level of each voltage."""
        voltage_index = self._problem.costs.points.voltage_index
        return self._build_levels(voltage_index[[*configuration.points[0]]].tolist())

    def add_frequencies(self, task_core: Ints, task_point: Ints) -> Configuration:
        """The levels in use, and the lower frequencies that would save most idle energy."""
        problem, table = self._problem, self._problem.costs.points
        cores, first, index = np.unique(task_core, return_index=True, return_inverse=True)
        core_point, work = task_point[first], np.bincount(index, problem.tasks.work)[:, None]
        points = np.arange(len(table.speed))
        speed, busy_w, idle_w, _ = gather_core_costs(problem.costs, cores[:, None], points)
        utilization = work / np.maximum(speed, 1e-30) / problem.period_ticks
        is_allowed = (utilization <= 1 + 1e-12) & (table.voltage[core_point, None] == table.voltage)
        power_w = np.where(is_allowed, idle_w + utilization * (busy_w - idle_w), np.inf)
        selected_points = np.unique(core_point).tolist()
        while len(selected_points) < min(problem.chip.levels.max_frequencies, 2 * _MAX_LEVELS):
            current_w = power_w[:, selected_points].min(axis=1, keepdims=True)
            is_runnable = np.isfinite(current_w[:, 0])
            saving_w = np.maximum(current_w[is_runnable] - power_w[is_runnable], 0.0).sum(axis=0)
            if not saving_w.any():
                break
            selected_points.append(int(saving_w.argmax()))
        return Configuration((tuple(sorted(selected_points)),), (0.0,))

    def _build_levels(self, indices: list[int] | tuple[int, ...]) -> Configuration:
        retained_indices = np.unique(np.clip(indices, 0, len(self.useful_points) - 1))[
            -self._max_levels :
        ]
        return Configuration(
            (tuple(self.useful_points[index] for index in retained_indices),), (0.0,)
        )


def _find_useful_points(speed: Floats, power_w: Floats, idle_w: Floats, is_runnable: Bools) -> Ints:
    """A faster point dominates if it runs the same tasks with less energy at half and full load."""
    useful: list[int] = []
    for point in np.lexsort((power_w, -speed)).tolist():
        faster, load = np.array(useful, int), np.array([[0.5], [1.0]])
        faster_load = load * speed[point] / np.maximum(speed[faster], 1e-300)
        faster_w = idle_w[faster] + faster_load * (power_w - idle_w)[faster]
        own_w = idle_w[point] + load * (power_w - idle_w)[point]
        runs_all = (is_runnable[:, faster] >= is_runnable[:, [point]]).all(axis=0)
        if not (runs_all & (faster_w <= own_w).all(axis=0)).any():
            useful.append(point)
    return np.array(useful[::-1])


def _list_steps(count: int) -> Iterator[dict[int, int]]:
    """Changes to a list of `count` indices, the smallest first."""
    yield from ({index: step} for step in (-1, 1) for index in range(count))
    yield from ({up: 1, down: -1} for up, down in permutations(range(count), 2))
    yield from ({index: step} for step in (-2, 2) for index in range(count))


def _step_point(useful: list[int], point: int, step: int) -> int:
    return useful[min(max(useful.index(point) + step, 0), len(useful) - 1)]


def _build_static(points: list[int]) -> Configuration:
    return Configuration(tuple((point,) for point in points), (0.0,) * len(points))

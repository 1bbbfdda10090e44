"""The choices above single tasks: each cluster's operating point and number of cores."""

from typing import NamedTuple

import numpy as np

from manywatt.arrays import Ints
from manywatt.mapping.model.mode_table import ModeTable, compute_mean_costs
from manywatt.mapping.model.problem import Problem


class ClusterSettings(NamedTuple):
    """With per-task DVFS, `point` is only where the tasks of a cluster start."""

    point: Ints
    core_limit: Ints

    @property
    def key(self) -> bytes:
        return np.where(self.core_limit > 0, self.point, -1).tobytes() + self.core_limit.tobytes()


class SettingsSpace:
    """Generates settings from the mean duration and energy of the tasks at each point."""

    def __init__(self, problem: Problem, modes: ModeTable) -> None:
        costs, runs = problem.costs, np.isfinite(modes.duration)
        self.duration, self.energy_j = compute_mean_costs(modes)
        self.core_count = np.diff(costs.clusters.core_start).astype(np.int64)
        self.cluster_type = modes.column[costs.clusters.point_start[:-1]]
        self.points = np.split(np.arange(len(modes.column)), costs.clusters.point_start[1:-1])
        coverage = runs.sum(0)[modes.column]
        self.efficient_points = [
            self._list_efficient_points(points[coverage[points] == coverage[points].max()])
            for points in self.points
        ]

    def _list_efficient_points(self, points: Ints) -> Ints:
        """From fast to slow, the points that take less energy than every faster one."""
        points = points[np.lexsort((self.energy_j[points], self.duration[points]))]
        least_j = np.minimum.accumulate(self.energy_j[points])
        return np.asarray(points[np.diff(least_j, prepend=np.inf) < 0])

    def select_by_price(self, time_price_w: float, core_fraction: float = 1.0) -> ClusterSettings:
        """The cheapest points when a core-second costs `time_price_w`, on the cheapest cores."""
        cost_j = self.energy_j + time_price_w * self.duration
        point = np.array([points[cost_j[points].argmin()] for points in self.efficient_points])
        by_cost, core_limit = np.argsort(cost_j[point], kind="stable"), self.core_count.copy()
        counts = self.core_count[by_cost]
        available = np.ceil(core_fraction * counts.sum()) - (counts.cumsum() - counts)
        core_limit[by_cost] = np.clip(available, 0, counts)
        return ClusterSettings(point, core_limit)

    def draw_neighbor(self, settings: ClusterSettings, rng: np.random.Generator) -> ClusterSettings:
        """Change one group of clusters, or two in opposite directions."""
        settings = ClusterSettings(settings.point.copy(), settings.core_limit.copy())
        direction = 1 if rng.random() < 0.5 else -1
        for _ in range(rng.geometric(0.6)):
            group = self._draw_group(settings, rng)
            if rng.random() < 0.6 and settings.core_limit[group[0]]:
                settings.point[group] += self._draw_point_offset(settings, group[0], direction, rng)
            else:
                change = direction * rng.geometric(1 / (1.2 + self.core_count[group[0]] / 4))
                limit = settings.core_limit[group] + change
                settings.core_limit[group] = np.clip(limit, 0, self.core_count[group])
            direction = -direction
        return settings

    def _draw_group(self, settings: ClusterSettings, rng: np.random.Generator) -> Ints:
        """A random cluster, and a log-uniform number of those of its type that are set alike."""
        cluster = rng.integers(len(self.points))
        offset = settings.point - [points[0] for points in self.points]
        is_alike = (self.cluster_type == self.cluster_type[cluster]) & (offset == offset[cluster])
        is_alike &= (settings.core_limit > 0) == (settings.core_limit[cluster] > 0)
        alike = rng.permutation(np.flatnonzero(is_alike))
        return alike[: int((2 * len(alike)) ** rng.random())]

    def _draw_point_offset(
        self, settings: ClusterSettings, cluster: int, direction: int, rng: np.random.Generator
    ) -> int:
        point = int(settings.point[cluster])
        return self.draw_point(cluster, point, direction, rng) - point

    def draw_point(self, cluster: int, point: int, direction: int, rng: np.random.Generator) -> int:
        """Mostly an efficient point near `point`, and a faster one if `direction` is 1.

        A slower point that takes more energy can still be best for its idle or peak power.
        """
        points = self.efficient_points[cluster]
        beyond = points[direction * self.duration[points] < direction * self.duration[point]]
        if len(beyond) == 0 or rng.random() < 0.1:
            return int(rng.choice(self.points[cluster]))
        distance = rng.geometric(0.6 if rng.random() < 0.6 else 0.2)
        return int(beyond[::-direction][min(distance, len(beyond)) - 1])

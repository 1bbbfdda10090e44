"""The tables that the search derives from a problem."""

from typing import NamedTuple

import numpy as np

from manywatt.arrays import Floats, Ints
from manywatt.graphs.paths import compute_earliest_starts, compute_longest_tails
from manywatt.mapping.evaluation.population import Population, create_corner_problem
from manywatt.mapping.evaluation.time_windows import build_time_windows
from manywatt.mapping.model.cost_model import gather_core_costs
from manywatt.mapping.model.problem import Problem
from manywatt.mapping.model.solution import Solution, create_solution
from manywatt.mapping.model.topology import select_cores
from manywatt.mapping.solvers.annealing.adjacency import (
    Precedence,
    TaskEdges,
    build_adjacency,
    build_undirected_adjacency,
    find_timing_edges,
)
from manywatt.mapping.solvers.annealing.pass_state import CorePool
from manywatt.mapping.solvers.annealing.unit_costs import (
    CoreRates,
    gather_chip_rates,
    gather_core_rates,
)

_NEARBY_OFFSETS = np.array(
    [(0, 0, 0), (0, 0, 0), (1, 0, 0), (-1, 0, 0), (0, 1, 0), (0, -1, 0), (0, 0, 1), (0, 0, -1)]
)
# A die fails through its slowest cores, which are slower than a given core at the same quantile.
_EXTRA_SIGMAS = 0.7
_MIN_ELASTICITY, _MAX_ELASTICITY = 0.3, 4.0


class PartialSolution(NamedTuple):
    """Cores at levels of `SearchModel.level_point`. A core may have no task, or no site yet."""

    sites: Ints
    level: Ints
    task_core: Ints
    order: Ints


class SearchModel:
    """`problem` ranks solutions, and `planning` gives the costs that moves are chosen by.

    They differ under a yield target, where `planning` is a slow process corner. The levels are
    operating points in ascending order of speed, and `core_rates` is indexed `[level, site]`.
    `leakage_scale` is the expected effect of temperature on leakage.
    """

    def __init__(
        self, problem: Problem, population: Population | None, leakage_scale: float = 1.0
    ) -> None:
        self.problem, self.population, self.planning = problem, population, problem
        if population:
            self.planning = create_corner_problem(problem, population.sigmas + _EXTRA_SIGMAS)
        chip, costs, tasks = problem.chip, self.planning.costs, problem.tasks
        cores = costs.cores._replace(leakage_factor=costs.cores.leakage_factor * leakage_scale)
        self.costs = costs = costs._replace(cores=cores)
        self.level_point = _list_level_points(self.planning)
        self.level_speed = costs.points.speed[self.level_point]
        self.max_levels = min(chip.levels.max_voltages, chip.levels.max_frequencies)
        self.topology = costs.topology
        sites = np.arange(chip.core_count)
        self.core_rates = gather_core_rates(costs, self.level_point[:, None], sites)
        self.chip_rates = gather_chip_rates(costs)
        self.windows = build_time_windows(problem)
        self.timing_edges = find_timing_edges(problem)
        source, target = tasks.source[self.timing_edges], tasks.target[self.timing_edges]
        flits, task_count = tasks.transfer_time[self.timing_edges], len(tasks.work)
        self._predecessors = build_adjacency(task_count, target, source, flits)
        self._successors = build_adjacency(task_count, source, target, flits)
        has_cost = self.chip_rates.hop_cost + self.chip_rates.crossing_cost > 0
        flits = (tasks.transfer_time * has_cost).astype(np.float32)
        self._communication = build_undirected_adjacency(
            task_count, tasks.source, tasks.target, flits
        )
        paths = tasks.work, tasks.source, tasks.target
        self.longest_path = (
            compute_earliest_starts(*paths) + tasks.work + compute_longest_tails(*paths)
        )
        self.level_energy, self.level_elasticity = self._fit_energy_curve()

    @property
    def can_sleep(self) -> bool:
        return self.chip_rates.transition_time < np.inf

    def build_edges(self, congestion: float, deadline: Floats) -> TaskEdges:
        """The edges with transfer times multiplied by `congestion`, and the tasks' windows."""
        before, after = self._predecessors, self._successors
        return TaskEdges(
            Precedence(*before[:2], before.weight * congestion, self.problem.task_release),
            Precedence(*after[:2], after.weight * congestion, deadline.max() - deadline),
            self._communication,
        )

    def build_pool(self, partial: PartialSolution) -> CorePool:
        mesh, cores = self.problem.chip.mesh, np.arange(len(partial.sites))
        topology = select_cores(self.topology, partial.sites, self.level_point[partial.level])
        x, y, z = topology[:3]
        core_at = np.full(np.add(mesh.shape, 2), -1)
        core_at[z + 1, y + 1, x + 1] = cores
        dx, dy, dz = _NEARBY_OFFSETS.T + 1
        nearby = core_at[z[:, None] + dz, y[:, None] + dy, x[:, None] + dx]
        rates = CoreRates(*(table[partial.level, partial.sites] for table in self.core_rates))
        nearby = np.where(nearby < 0, cores[:, None], nearby)
        return CorePool(topology, *rates, nearby, self.chip_rates, np.empty(0))

    def convert_to_partial(self, solution: Solution) -> PartialSolution:
        """A point that is no level becomes the level of its voltage, within `max_levels`."""
        voltage = self.planning.costs.points.voltage
        is_level = solution.core_point[:, None] == self.level_point
        distance = abs(voltage[solution.core_point, None] - voltage[self.level_point]) - is_level
        level = distance.argmin(axis=1)
        level = np.maximum(level, np.unique(level)[-self.max_levels :][0])
        return PartialSolution(
            solution.cores.astype(np.int64),
            level,
            solution.task_core.astype(np.int64),
            solution.order,
        )

    def convert_to_solution(self, partial: PartialSolution) -> Solution:
        sites, level, task_core, order = partial
        return create_solution(task_core, self.level_point[level][task_core], order, cores=sites)

    def sum_core_work(self, partial: PartialSolution) -> Floats:
        work = np.bincount(partial.task_core, self.problem.tasks.work, len(partial.sites))
        return work.astype(float)

    def estimate_awake_time(self, partial: PartialSolution, work: Floats, horizon: float) -> Floats:
        """The ticks for which each core draws static power, with half of its gaps slept in."""
        if not self.can_sleep:
            return np.full(len(work), horizon)
        rates, static_cost = self.chip_rates, self.core_rates.static_cost.mean(axis=1) + 1e-12
        break_even = np.maximum(rates.transition_cost / static_cost, rates.transition_time)
        gap_count = 1 + np.bincount(partial.task_core, minlength=len(work)) / 2
        busy_time = work / self.level_speed[partial.level]
        return np.minimum(busy_time + gap_count * break_even[partial.level], horizon)

    def _fit_energy_curve(self) -> tuple[Floats, Floats]:
        """Each level's relative energy per cycle, and its smoothed elasticity to speed."""
        energy = self.planning.costs.points.busy_w[self.level_point] / self.level_speed
        log_speed, energy = np.log(self.level_speed), energy / energy[-1]
        gradient = np.ones_like(energy)
        if degree := min(len(np.unique(log_speed)) - 1, 2):
            gradient = np.polynomial.Polynomial.fit(log_speed, np.log(energy), degree).deriv()(
                log_speed
            )
        return energy, np.clip(gradient, _MIN_ELASTICITY, _MAX_ELASTICITY)


def _list_level_points(problem: Problem) -> Ints:
    """Every measured point, or else each voltage's top frequency: a lower one saves little."""
    points = problem.costs.points
    is_level = np.append(points.voltage[1:] > points.voltage[:-1], True)
    is_level |= "measured_points" in problem.features
    fastest_site = problem.costs.cores.top_speed[-1].argmax()
    is_level &= gather_core_costs(problem.costs, fastest_site, np.arange(len(is_level))).speed > 0
    levels = np.flatnonzero(is_level)
    return levels[np.argsort(points.speed[levels], kind="stable")]

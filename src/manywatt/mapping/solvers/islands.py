"""Voltage islands: the powered cores of each tile of a mesh share one voltage."""

from typing import NamedTuple

import numpy as np

from manywatt.arrays import Bools, Floats, Ints
from manywatt.compiled import kernel
from manywatt.mapping.model.cost_model import gather_core_costs
from manywatt.mapping.model.problem import Problem
from manywatt.mapping.model.solution import Solution

UNPLACED = -1
_UNCLAIMED = -1


class IslandAssignment(NamedTuple):
    """Each site's rail, and each core's rail and site. A core that must move is `UNPLACED`."""

    site_rail: Ints
    core_rail: Ints
    sites: Ints


def has_islands(problem: Problem) -> bool:
    """Whether a tile holds more than one site."""
    return problem.chip.islands.columns * problem.chip.islands.rows > 1


def index_islands(problem: Problem) -> Ints:
    """The island of each site, numbered from 0."""
    mesh, islands, (x, y, z) = problem.chip.mesh, problem.chip.islands, problem.costs.topology[:3]
    columns, rows = -(-mesh.columns // islands.columns), -(-mesh.rows // islands.rows)
    return np.asarray((z * rows + y // islands.rows) * columns + x // islands.columns)


def assign_islands(
    site_island: Ints, sites: Ints, core_rail: Ints, distance: Floats, rng: np.random.Generator
) -> IslandAssignment:
    """Give each island a rail, so that few of the cores on `sites` must move.

    Rails are numbered from 0 by ascending voltage. From the highest down, each takes the islands
    on which it has the most cores, then those of least `distance` until its cores fit. A core for
    which no island remains changes to a higher rail. Islands that nothing needs get random rails.
    """
    capacity, is_placed = np.bincount(site_island), sites != UNPLACED
    demand = np.bincount(core_rail)
    occupancy = np.zeros((len(demand), len(capacity)), np.int64)
    np.add.at(occupancy, (core_rail[is_placed], site_island[sites[is_placed]]), 1)
    mean_distance = np.bincount(site_island, distance) / capacity
    island_rail = np.full(len(capacity), _UNCLAIMED)
    for rail in range(len(demand) - 1, -1, -1):
        advantage = occupancy[rail] - occupancy[:rail].max(axis=0, initial=0)
        islands = np.lexsort((mean_distance, -advantage))
        islands = islands[island_rail[islands] == _UNCLAIMED]
        is_needed = capacity[islands].cumsum() - capacity[islands] < demand[rail]
        lower_demand = demand[:rail].sum() + rail * (capacity.max() - 1)
        is_surplus = capacity[islands][::-1].cumsum()[::-1] - capacity[islands] >= lower_demand
        island_rail[islands[is_needed | (is_surplus & (advantage[islands] > 0))]] = rail
    is_unclaimed = island_rail == _UNCLAIMED
    island_rail[is_unclaimed] = rng.choice(core_rail, is_unclaimed.sum())
    site_rail, core_rail = island_rail[site_island], core_rail.copy()
    must_move = ~is_placed | (site_rail[sites] != core_rail)
    free_count = np.bincount(site_rail, minlength=len(demand))
    free_count -= np.bincount(core_rail[~must_move], minlength=len(demand))
    for core in np.flatnonzero(must_move)[np.argsort(-core_rail[must_move], kind="stable")]:
        rails = np.flatnonzero(free_count)
        core_rail[core] = rails[min(np.searchsorted(rails, core_rail[core]), len(rails) - 1)]
        free_count[core_rail[core]] -= 1
    return IslandAssignment(site_rail, core_rail, np.where(must_move, UNPLACED, sites))


def legalize_islands(problem: Problem, solution: Solution) -> Solution:
    """The solution with no two voltages on an island. A legal solution is returned as it is.

    Cores move to the nearest free site on an island of their voltage. Where the mesh has no room
    for that, they take the fastest operating point that the solution uses at a higher voltage.

    Args:
        problem: A problem on a mesh.
        solution: A solution in which each core keeps one operating point.
    """
    if not has_islands(problem):
        return solution
    site_island, core_point = index_islands(problem), solution.core_point
    voltage_index = problem.costs.points.voltage_index[core_point]
    core_rail = np.unique(voltage_index, return_inverse=True)[1]
    core_island = site_island[solution.cores]
    if len(np.unique(core_island * len(core_rail) + core_rail)) == len(np.unique(core_island)):
        return solution
    position = np.column_stack(problem.costs.topology[:3])
    distance = abs(position - np.median(position[solution.cores], axis=0)).sum(axis=1)
    rng = np.random.default_rng(problem.seed)
    site_rail, new_rail, sites = assign_islands(
        site_island, solution.cores, core_rail, distance, rng
    )
    rail_point = np.zeros(core_rail.max() + 1, np.int32)
    np.maximum.at(rail_point, core_rail, core_point)
    core_point = np.where(new_rail == core_rail, core_point, rail_point[new_rail])
    is_free: Bools = (
        gather_core_costs(problem.costs, np.arange(len(site_rail)), rail_point[site_rail]).speed > 0
    )
    is_free[sites[sites != UNPLACED]] = False
    for rail in range(len(rail_point)):
        cores = np.flatnonzero((sites == UNPLACED) & (new_rail == rail))
        free_sites = np.flatnonzero(is_free & (site_rail == rail))
        if len(free_sites) < len(cores):  # Some sites do not run at this voltage.
            return solution._replace(task_point=np.full_like(solution.task_point, rail_point[-1]))
        free_sites = free_sites[np.argsort(distance[free_sites], kind="stable")][
            : 4 * len(cores) + 64
        ]
        sites[cores] = free_sites[
            _match_nearest(position[solution.cores[cores]], position[free_sites])
        ]
    return solution._replace(
        cores=sites.astype(np.int32), task_point=core_point[solution.task_core]
    )


@kernel
def _match_nearest(sources: Ints, targets: Ints) -> Ints:
    """For each source position in turn, the index of the nearest target that is still free."""
    match, is_taken = np.zeros(len(sources), np.int64), np.zeros(len(targets), np.bool_)
    for source in range(len(sources)):
        min_hops = np.inf
        for target in range(len(targets)):
            hops = 0.0
            for axis in range(3):
                hops += abs(sources[source, axis] - targets[target, axis])
            if hops < min_hops and not is_taken[target]:
                min_hops, match[source] = hops, target
        is_taken[match[source]] = True
    return match

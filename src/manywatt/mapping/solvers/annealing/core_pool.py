"""Changes to the pool of cores: their number, their levels and their sites."""

import math

import numpy as np

from manywatt.arrays import Bools, Floats, Ints
from manywatt.compiled.vectors import BLOCK_SIZE
from manywatt.mapping.model.cost_model import gather_core_costs
from manywatt.mapping.solvers.annealing.adjacency import Adjacency, build_undirected_adjacency
from manywatt.mapping.solvers.annealing.placement import (
    PlacementCosts,
    anneal_sites,
    choose_centre,
    place_new_cores,
)
from manywatt.mapping.solvers.annealing.search_model import PartialSolution, SearchModel
from manywatt.mapping.solvers.islands import UNPLACED, assign_islands, has_islands, index_islands
lazy from manywatt.mapping.solvers.annealing.thermal_costs import HeatTarget, build_heat_costs
lazy from manywatt.mapping.solvers.annealing.thermal_placement import anneal_hot_sites

_SPARE_LOAD = 0.35  # The expected load of a new core, as a fraction of the horizon.
_MAX_MOVES_PER_CORE = 250
_BITS = 1 << np.arange(20)
_CRITICAL_SLACK = 0.1
_NEW_CORE_SPEED_WEIGHT = 0.8


def add_spare_cores(
    model: SearchModel, partial: PartialSolution, level: int, count: int
) -> PartialSolution:
    """Add up to `count` cores at `level`, as the mesh has room. `place_cores` gives them sites."""
    count = min(count, model.problem.chip.core_count - len(partial.sites))
    return partial._replace(
        sites=np.append(partial.sites, np.full(count, UNPLACED)),
        level=np.append(partial.level, np.full(count, level)),
    )


def retain_cores(
    partial: PartialSolution, is_kept: Bools, rng: np.random.Generator
) -> PartialSolution:
    """Remove the other cores, and assign their tasks to random kept ones."""
    task_core = (is_kept.cumsum() - 1)[partial.task_core]
    is_unassigned = ~is_kept[partial.task_core]
    task_core[is_unassigned] = rng.integers(is_kept.sum(), size=is_unassigned.sum())
    return PartialSolution(partial.sites[is_kept], partial.level[is_kept], task_core, partial.order)


def find_least_loaded(
    model: SearchModel, partial: PartialSolution, level: int, fraction: float
) -> Ints:
    """That fraction of the cores at `level`, rounded up, with the least work."""
    cores = np.flatnonzero(partial.level == level)
    by_work = np.argsort(model.sum_core_work(partial)[cores], kind="stable")
    return cores[by_work[: math.ceil(fraction * len(cores))]]


def gather_busy_power(model: SearchModel, sites: Ints, points: Ints) -> Floats:
    """The watts of each core while it runs a task, on the problem's own die."""
    cores = gather_core_costs(model.problem.costs, sites, points)
    return cores.busy_w + cores.leakage_w


def limit_busy_power(
    model: SearchModel, partial: PartialSolution, limit_w: float, rng: np.random.Generator
) -> PartialSolution:
    """Remove the cores that do least for their power, until all can be busy within `limit_w`."""
    busy_w = gather_busy_power(model, partial.sites, model.level_point[partial.level])
    work = model.sum_core_work(partial)
    by_utility = np.argsort(-(work + 0.1 * work.mean()) / np.sqrt(busy_w), kind="stable")
    is_kept = np.zeros(len(busy_w), bool)
    is_kept[by_utility[: max(int((busy_w[by_utility].cumsum() <= limit_w).sum()), 1)]] = True
    return retain_cores(partial, is_kept, rng)


def shuffle_cores(
    model: SearchModel, partial: PartialSolution, rng: np.random.Generator
) -> PartialSolution:
    """Renumber the cores in blocks of nearby ones. Consecutive blocks are an unbiased sample."""
    x, y = (axis[partial.sites, None] + rng.integers(16) for axis in model.topology[:2])
    cores = (((x & _BITS) + 2 * (y & _BITS)) @ _BITS).argsort(kind="stable")  # Morton order
    rng.shuffle(cores[: len(cores) // BLOCK_SIZE * BLOCK_SIZE].reshape(-1, BLOCK_SIZE))
    task_core = cores.argsort()[partial.task_core]
    return PartialSolution(partial.sites[cores], partial.level[cores], task_core, partial.order)


def place_cores(
    model: SearchModel,
    partial: PartialSolution,
    horizon: float,
    *,
    speed_weight: float,
    region: int | None,
    step_count: int,
    heat_target: HeatTarget | None,
    rng: np.random.Generator,
) -> PartialSolution:
    """Place the new cores, or all cores in the `region` of that rank, then anneal all sites.

    `speed_weight` scales the value of more speed against leakage. Less speed has its full cost.
    `heat_target` is None if heat has no effect.
    """
    shape, (x, y) = model.problem.chip.mesh.shape, model.topology[:2]
    work = model.sum_core_work(partial)
    work = np.where(work > 0, work, _SPARE_LOAD * horizon * model.level_speed[partial.level])
    centre: tuple[float, float]
    if region is None:
        placed = partial.sites[partial.sites != UNPLACED]
        centre = float(np.median(x[placed])), float(np.median(y[placed]))
    else:
        partial = partial._replace(sites=np.full(len(work), UNPLACED))
        costs = _build_placement_costs(model, partial, work, horizon, speed_weight)
        centre = choose_centre(costs, shape, region)
    distance = np.abs(x - centre[0]) + np.abs(y - centre[1])
    site_level = None
    if has_islands(model.problem):
        levels, core_rail = np.unique(partial.level, return_inverse=True)
        islands = assign_islands(
            index_islands(model.problem), partial.sites, core_rail, distance, rng
        )
        partial = partial._replace(sites=islands.sites, level=levels[islands.core_rail])
        site_level = levels[islands.site_rail]
    costs = _build_placement_costs(model, partial, work, horizon, speed_weight)
    if site_level is not None:
        costs.static_cost[np.unique(partial.level)[:, None] != site_level] = np.inf
    traffic = _build_core_traffic(model, partial)
    distance_weight = 0.7 * traffic.weight.sum() * work / work.sum()
    sites = place_new_cores(costs, partial.sites, distance, distance_weight)
    partial, move_steps = partial._replace(sites=sites), 21 + len(traffic.neighbour) // len(sites)
    if heat_target is not None:
        heat = build_heat_costs(model, partial, work, horizon, heat_target)
        move_count = step_count // (move_steps + len(sites) // 2)
        sites = anneal_hot_sites(
            costs, heat, model.topology, shape, sites, traffic, move_count, rng
        )
    elif move_count := min(step_count // move_steps, _MAX_MOVES_PER_CORE * len(sites)):
        sites = anneal_sites(costs, model.topology, shape, sites, traffic, move_count, rng)
    return partial._replace(sites=sites)


def _build_placement_costs(
    model: SearchModel, partial: PartialSolution, work: Floats, horizon: float, speed_weight: float
) -> PlacementCosts:
    """At an optimal level, speed is worth the energy that a faster level would spend on it."""
    speed, energy = model.level_speed[partial.level], model.level_energy[partial.level]
    slack = horizon * speed.max() / np.maximum(model.longest_path, 1e-9) - 1
    critical_work = model.problem.tasks.work * (slack < _CRITICAL_SLACK)
    critical = energy * np.bincount(partial.task_core, critical_work, len(work))
    marginal = energy * model.level_elasticity[partial.level] * work
    is_new = partial.sites == UNPLACED
    new_weight = _NEW_CORE_SPEED_WEIGHT * marginal + 2 * critical
    weight = np.where(is_new, new_weight, speed_weight * (marginal + critical))
    regression_weight = np.maximum(marginal * (0.5 + speed_weight) + 2 * critical - weight, 0.0)
    levels, row = np.unique(partial.level, return_inverse=True)
    slowdown = model.core_rates.inverse_speed[levels] * model.level_speed[levels, None] - 1
    return PlacementCosts(
        model.core_rates.static_cost[levels],
        slowdown,
        row,
        model.estimate_awake_time(partial, work, horizon),
        weight,
        slowdown[row, partial.sites],
        np.where(is_new, 0.0, regression_weight),
    )


def _build_core_traffic(model: SearchModel, partial: PartialSolution) -> Adjacency:
    """Each pair of cores' cost for a hop: its energy, and a part of its latency."""
    tasks, core_count, edges = model.problem.tasks, len(partial.sites), model.timing_edges
    ends = partial.task_core[tasks.source], partial.task_core[tasks.target]
    cost = model.chip_rates.hop_cost * tasks.transfer_time
    cost[edges] += 0.3 * model.topology.hop_time * (tasks.transfer_time[edges] > 0)
    pairs, pair = np.unique(np.minimum(*ends) * core_count + np.maximum(*ends), return_inverse=True)
    pair_cost = np.bincount(pair, cost).astype(float)
    return build_undirected_adjacency(core_count, *np.divmod(pairs, core_count), pair_cost)

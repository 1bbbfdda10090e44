"""The sites of the cores: low in leakage, fast enough, and close together."""

from typing import NamedTuple

import numpy as np

from manywatt.arrays import Floats, Ints
from manywatt.compiled import inline, kernel
from manywatt.mapping.model.topology import Topology, count_hops_between
from manywatt.mapping.solvers.annealing.adjacency import Adjacency
from manywatt.mapping.solvers.islands import UNPLACED

_MIN_CANDIDATE_SITES = 4096


class PlacementCosts(NamedTuple):
    """A core costs `awake_time * static_cost + slowdown_weight * slowdown` at `[level, site]`.

    Slowdown beyond `current_slowdown`, which its schedule assumes, also costs `regression_weight`.
    `static_cost` is inf on an island of another voltage.
    """

    static_cost: Floats
    slowdown: Floats
    level: Ints
    awake_time: Floats
    slowdown_weight: Floats
    current_slowdown: Floats
    regression_weight: Floats


def choose_centre(
    costs: PlacementCosts, shape: tuple[int, int, int], rank: int
) -> tuple[float, float]:
    """The centre of a square whose better sites suit these cores; `rank` 0 is the best square."""
    layers, rows, columns = shape
    side = min(max(int(np.sqrt(2 * len(costs.level) / layers)), 2), rows, columns)
    total = np.zeros((rows, columns))
    for level in np.unique(costs.level):
        cores = costs.level == level
        static_cost = costs.static_cost[level] * costs.awake_time[cores].mean()
        for weight in np.quantile(costs.slowdown_weight[cores], [0.25, 0.9]):
            site_cost = static_cost + weight * costs.slowdown[level]
            site_cost = np.minimum(site_cost, np.median(site_cost))  # The worse half goes unused.
            total += cores.sum() * site_cost.reshape(shape).min(axis=0)
    summed = np.pad(total.cumsum(axis=0).cumsum(axis=1), ((1, 0), (1, 0)))
    squares = summed[side:, side:] - summed[:-side, side:] - summed[side:, :-side]
    squares += summed[:-side, :-side]
    for _ in range(rank + 1):
        y, x = divmod(int(squares.argmin()), squares.shape[1])
        squares[max(y - side, 0) : y + side, max(x - side, 0) : x + side] = np.inf
    return float(x + side // 2), float(y + side // 2)


def place_new_cores(
    costs: PlacementCosts, sites: Ints, distance: Floats, distance_weight: Floats
) -> Ints:
    """Give each unplaced core its cheapest free site, in descending order of `slowdown_weight`.

    `distance` is each site's from the centre, and `distance_weight` each core's cost for a hop.
    """
    is_free = np.ones(len(distance), bool)
    is_free[sites[sites != UNPLACED]] = False
    by_distance = np.flatnonzero(is_free)[np.argsort(distance[is_free], kind="stable")]
    is_allowed = np.isfinite(costs.static_cost[:, by_distance])
    is_near = is_allowed.cumsum(axis=1) <= 8 * len(sites) + _MIN_CANDIDATE_SITES
    candidates = by_distance[(is_allowed & is_near).any(axis=0)]
    cores, sites = np.flatnonzero(sites == UNPLACED), sites.copy()
    cores = cores[np.argsort(-costs.slowdown_weight[cores], kind="stable")]
    _place_greedily(costs, sites, cores, candidates, distance, distance_weight)
    return sites


def anneal_sites(
    costs: PlacementCosts,
    topology: Topology,
    shape: tuple[int, int, int],
    sites: Ints,
    traffic: Adjacency,
    move_count: int,
    rng: np.random.Generator,
) -> Ints:
    """Anneal the cores' sites. `traffic` holds each pair's cost for a hop between them."""
    core_at, sites = index_cores_by_site(sites, shape), sites.copy()
    proposals = draw_site_moves(len(sites), shape, move_count, rng)
    threshold = draw_acceptance_thresholds(traffic, len(sites), move_count, rng)
    _swap_sites(costs, topology, traffic, sites, core_at, proposals, threshold)
    return sites


def draw_acceptance_thresholds(
    traffic: Adjacency, core_count: int, move_count: int, rng: np.random.Generator
) -> Floats:
    """The largest cost increase that each move may cause, under geometric cooling."""
    temperature = traffic.weight.sum() / core_count * 0.1 * np.exp(np.linspace(0, -3.9, move_count))
    return np.asarray(temperature * rng.standard_exponential(move_count))


def index_cores_by_site(sites: Ints, shape: tuple[int, int, int]) -> Ints:
    """The core at `[z, y, x]`, or `UNPLACED`."""
    core_at = np.full(shape, UNPLACED)
    core_at.flat[sites] = np.arange(len(sites))
    return core_at


def draw_site_moves(
    core_count: int, shape: tuple[int, int, int], count: int, rng: np.random.Generator
) -> Ints:
    """Rows of a core, an anchor core, an offset from the anchor in x and y, and a layer."""
    layers, rows, columns = shape
    cores = rng.integers(core_count, size=count)
    anchors = np.where(rng.random(count) < 0.7, cores, rng.integers(core_count, size=count))
    radius = np.where(rng.random(count) < 0.9, 3, max(rows, columns))
    dx, dy = np.rint(rng.uniform(-1, 1, (2, count)) * radius).astype(np.int64)
    return np.column_stack([cores, anchors, dx, dy, rng.integers(layers, size=count)])


@inline
def get_proposed_site(
    topology: Topology, sites: Ints, core_at: Ints, proposals: Ints, move: int
) -> int:
    """`UNPLACED` if the site is outside the mesh."""
    _, rows, columns = core_at.shape
    anchor = sites[proposals[move, 1]]
    x, y = topology.x[anchor] + proposals[move, 2], topology.y[anchor] + proposals[move, 3]
    is_inside = 0 <= x < columns and 0 <= y < rows
    return int((proposals[move, 4] * rows + y) * columns + x) if is_inside else UNPLACED


@inline
def exchange_sites(topology: Topology, sites: Ints, core_at: Ints, core: int, site: int) -> None:
    """Move `core` to `site`, and any core that is there to the site that it leaves."""
    x, y, z, old_site = topology.x, topology.y, topology.z, sites[core]
    other = core_at[z[site], y[site], x[site]]
    sites[core], core_at[z[site], y[site], x[site]] = site, core
    core_at[z[old_site], y[old_site], x[old_site]] = other
    if other != UNPLACED:
        sites[other] = old_site


@inline
def compute_move_cost(
    costs: PlacementCosts,
    topology: Topology,
    traffic: Adjacency,
    sites: Ints,
    core: int,
    site: int,
    other: int,
) -> float:
    """The change for moving `core` to `site`. `other` takes its site, so their distance stays."""
    old_site = sites[core]
    change = _get_site_cost(costs, core, site) - _get_site_cost(costs, core, old_site)
    for edge in range(traffic.start[core], traffic.start[core + 1]):
        neighbour = traffic.neighbour[edge]
        hops = count_hops_between(topology, sites[neighbour], site)
        hops -= count_hops_between(topology, sites[neighbour], old_site)
        change += traffic.weight[edge] * hops * (neighbour != other)
    return change


@inline
def _get_site_cost(costs: PlacementCosts, core: int, site: int) -> float:
    level = costs.level[core]
    slowdown = costs.slowdown[level, site]
    cost = costs.awake_time[core] * costs.static_cost[level, site]
    cost += costs.regression_weight[core] * max(slowdown - costs.current_slowdown[core], 0.0)
    return float(cost + costs.slowdown_weight[core] * slowdown)


@kernel
def _place_greedily(
    costs: PlacementCosts,
    sites: Ints,
    cores: Ints,
    candidates: Ints,
    distance: Floats,
    distance_weight: Floats,
) -> None:
    free_count = len(candidates)
    for core in cores:
        best, min_cost = 0, np.inf
        for index in range(free_count):
            site = candidates[index]
            cost = _get_site_cost(costs, core, site) + distance_weight[core] * distance[site]
            if cost < min_cost:
                best, min_cost = index, cost
        free_count -= 1
        sites[core], candidates[best] = candidates[best], candidates[free_count]


@kernel
def _swap_sites(
    costs: PlacementCosts,
    topology: Topology,
    traffic: Adjacency,
    sites: Ints,
    core_at: Ints,
    proposals: Ints,
    threshold: Floats,
) -> None:
    for move in range(len(threshold)):
        core, site = (
            proposals[move, 0],
            get_proposed_site(topology, sites, core_at, proposals, move),
        )
        if site == UNPLACED:
            continue
        other = core_at[topology.z[site], topology.y[site], topology.x[site]]
        change = compute_move_cost(costs, topology, traffic, sites, core, site, other)
        if other != UNPLACED:
            change += compute_move_cost(costs, topology, traffic, sites, other, sites[core], core)
        if change < threshold[move]:
            exchange_sites(topology, sites, core_at, core, site)

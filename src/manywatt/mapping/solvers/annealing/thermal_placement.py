"""Site annealing with the heat that cores exchange, for leakage and for a temperature limit."""

from typing import NamedTuple

import numpy as np

from manywatt.arrays import Floats, Ints
from manywatt.compiled import inline, kernel
from manywatt.mapping.model.topology import Topology
from manywatt.mapping.solvers.annealing.adjacency import Adjacency
from manywatt.mapping.solvers.annealing.placement import (
    PlacementCosts,
    compute_move_cost,
    draw_acceptance_thresholds,
    draw_site_moves,
    exchange_sites,
    get_proposed_site,
    index_cores_by_site,
)
from manywatt.mapping.solvers.islands import UNPLACED
from manywatt.mapping.thermal_response import ResponseTable, get_response

_FINAL_PENALTY_RANGE = 3.0, 1000.0  # As multiples of the total energy.


class HeatCosts(NamedTuple):
    """Each core costs `leakage_weight` for a kelvin, and is penalised above `max_rise_k`.

    A core's `rise_k` comes from the power of all cores in its `power_row` of `power_w`.
    """

    responses: ResponseTable
    power_w: Floats
    power_row: Ints
    rise_k: Floats
    leakage_weight: Floats
    max_rise_k: float
    total_cost: float


class _Moves(NamedTuple):
    """`penalty` weighs the square of a core's excess in kelvins."""

    proposals: Ints
    threshold: Floats
    penalty: Floats


def anneal_hot_sites(
    costs: PlacementCosts,
    heat: HeatCosts,
    topology: Topology,
    shape: tuple[int, int, int],
    sites: Ints,
    traffic: Adjacency,
    move_count: int,
    rng: np.random.Generator,
) -> Ints:
    """`anneal_sites`, with each core's temperature updated by every move."""
    core_at, sites = index_cores_by_site(sites, shape), sites.copy()
    penalty = np.geomspace(0.01, 1, move_count) * heat.total_cost
    penalty *= np.exp(rng.uniform(*np.log(_FINAL_PENALTY_RANGE)))
    moves = _Moves(
        draw_site_moves(len(sites), shape, move_count, rng),
        draw_acceptance_thresholds(traffic, len(sites), move_count, rng),
        penalty / heat.max_rise_k**2 / np.sqrt(len(sites)),
    )
    rise_k = heat.rise_k.copy()
    _swap_hot_sites(costs, heat, topology, traffic, sites, core_at, moves, rise_k, rise_k.copy())
    return sites


@kernel
def _swap_hot_sites(
    costs: PlacementCosts,
    heat: HeatCosts,
    topology: Topology,
    traffic: Adjacency,
    sites: Ints,
    core_at: Ints,
    moves: _Moves,
    rise_k: Floats,
    new_rise_k: Floats,
) -> None:
    for move in range(len(moves.threshold)):
        core = moves.proposals[move, 0]
        site = get_proposed_site(topology, sites, core_at, moves.proposals, move)
        if site == UNPLACED or site == sites[core]:
            continue
        other = core_at[topology.z[site], topology.y[site], topology.x[site]]
        change = compute_move_cost(costs, topology, traffic, sites, core, site, other)
        if other != UNPLACED:
            change += compute_move_cost(costs, topology, traffic, sites, other, sites[core], core)
        _predict_rises(heat, sites, core, site, other, rise_k, new_rise_k)
        for index in range(len(sites)):
            old_excess = max(rise_k[index] - heat.max_rise_k, 0.0)
            new_excess = max(new_rise_k[index] - heat.max_rise_k, 0.0)
            change += heat.leakage_weight[index] * (new_rise_k[index] - rise_k[index])
            change += moves.penalty[move] * (new_excess**2 - old_excess**2)
        if change < moves.threshold[move]:
            exchange_sites(topology, sites, core_at, core, site)
            rise_k, new_rise_k = new_rise_k, rise_k


@inline
def _predict_rises(
    heat: HeatCosts, sites: Ints, core: int, site: int, other: int, old_k: Floats, new_k: Floats
) -> None:
    """Each core's rise after `core` moves to `site`, and `other` to the site of `core`."""
    responses, power_w, old_site = heat.responses, heat.power_w, sites[core]
    is_swap = other != UNPLACED
    partner = other if is_swap else core
    core_row, other_row = heat.power_row[core], heat.power_row[partner]
    between = get_response(responses, site, old_site) * is_swap
    at_new_site = power_w[core_row, core] * get_response(responses, site, site)
    at_new_site += power_w[core_row, partner] * between
    at_old_site = power_w[other_row, partner] * get_response(responses, old_site, old_site)
    at_old_site += power_w[other_row, core] * between
    for index in range(len(sites)):
        if index != core and index != other:
            to_new = get_response(responses, site, sites[index])
            to_old = get_response(responses, old_site, sites[index])
            row = heat.power_row[index]
            moved_w = power_w[row, core] - power_w[row, partner] * is_swap
            new_k[index] = old_k[index] + moved_w * (to_new - to_old)
            at_new_site += power_w[core_row, index] * to_new
            at_old_site += power_w[other_row, index] * to_old
    new_k[core] = at_new_site
    if is_swap:
        new_k[other] = at_old_site

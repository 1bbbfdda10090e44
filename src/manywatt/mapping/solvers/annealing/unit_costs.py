"""The cost model's tables, gathered for kernels and scaled to the search's unit of energy.

That unit is the dynamic energy of one cycle of work at the fastest operating point.
"""

from typing import NamedTuple

import numpy as np

from manywatt.arrays import Floats, Ints
from manywatt.compiled import inline
from manywatt.mapping.model.cost_model import CostModel, gather_core_costs

MIN_SPEED = 1e-6


class CoreRates(NamedTuple):
    """The ticks and the energy above idle for a cycle of work, and the energy of a tick awake."""

    inverse_speed: Floats
    work_cost: Floats
    static_cost: Floats


class ChipRates(NamedTuple):
    """Messages cost per flit, and the base, a rail and sleep cost per tick.

    `transition_time` is inf for cores that cannot sleep.
    """

    hop_cost: float
    crossing_cost: float
    base_cost: float
    rail_cost: float
    sleep_cost: float
    transition_cost: float
    transition_time: float


def get_unit_power(costs: CostModel) -> float:
    """The watts of one unit of energy in each tick."""
    fastest = costs.points.speed.argmax()
    return float(costs.points.busy_w[fastest] / costs.points.speed[fastest])


def gather_core_rates(costs: CostModel, points: Ints, sites: Ints) -> CoreRates:
    """`points` and `sites` broadcast. A core that does not run has `MIN_SPEED`."""
    table, unit_w = costs.points, get_unit_power(costs)
    cores = gather_core_costs(costs, sites, points)
    work_cost = ((table.busy_w - table.idle_w) / table.speed)[points] / unit_w
    return CoreRates(
        1 / np.maximum(cores.speed, MIN_SPEED),
        work_cost + np.zeros_like(cores.speed),
        (cores.idle_w + cores.leakage_w) / unit_w,
    )


def gather_chip_rates(costs: CostModel) -> ChipRates:
    unit_w, edges, clusters = get_unit_power(costs), costs.edges, costs.clusters
    unit_j = unit_w / costs.ticks_per_s
    return ChipRates(
        hop_cost=float(edges.hop_j.sum() / max(edges.transfer_time.sum(), 1.0) / unit_j),
        crossing_cost=costs.crossing_j / unit_j,
        base_cost=costs.base_power_w / unit_w,
        rail_cost=costs.rail_w / unit_w,
        sleep_cost=float(clusters.sleep_w[0] / unit_w),
        transition_cost=float(clusters.sleep_j[0] / unit_j),
        transition_time=float(clusters.sleep_time[0]),
    )


@inline
def get_gap_cost(rates: ChipRates, static_cost: float, gap: float) -> float:
    """`get_gap_energy` for gathered rates."""
    if gap < rates.transition_time:
        return static_cost * gap
    asleep = rates.transition_cost + rates.sleep_cost * (gap - rates.transition_time)
    return min(static_cost * gap, asleep)

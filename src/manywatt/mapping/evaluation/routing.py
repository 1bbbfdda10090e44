"""The mesh's links, and which of them a message takes.

Link `direction * cores + site` leaves `site` along +x, -x, +y, -y, +z or -z.
"""

from typing import NamedTuple

import numpy as np

from manywatt.arrays import Floats, Ints
from manywatt.chip import Mesh
from manywatt.compiled import inline
from manywatt.mapping.model.topology import Topology

# The first n! rows are the orders of n legs.
_LEG_ORDERS = np.array([(0, 1, 2), (1, 0, 2), (0, 2, 1), (2, 0, 1), (1, 2, 0), (2, 1, 0)])
_ORDER_COUNTS = np.array([1, 1, 2, 6])
_HOPS, _STRIDE, _FIRST_LINK = 0, 1, 2


class LinkState(NamedTuple):
    """When each link is next free. `legs` is scratch storage for the straight runs of one route."""

    free_at: Floats
    legs: Ints
    strides: Ints


def create_link_state(mesh: Mesh) -> LinkState:
    return LinkState(
        np.zeros(6 * mesh.core_count), np.zeros((3, 3), np.int64), _compute_strides(mesh)
    )


def get_link_endpoints(mesh: Mesh, links: Ints) -> tuple[Ints, Ints]:
    """The site that each link leaves, and the one that it reaches."""
    from_site = np.tile(np.arange(mesh.core_count, dtype=np.int32), 6)
    to_site = from_site + np.repeat(_compute_strides(mesh), mesh.core_count)
    return from_site[links], to_site[links]


def find_links(mesh: Mesh, from_site: Ints, to_site: Ints) -> Ints:
    """The link from each site to its neighbor."""
    strides = _compute_strides(mesh)
    first_link = np.zeros(2 * strides.max() + 1, np.int32)
    for direction, stride in enumerate(strides):  # A flat axis shares the next one's stride.
        first_link[stride] = direction * mesh.core_count
    links: Ints = first_link[to_site - from_site]
    links += from_site
    return links


def _compute_strides(mesh: Mesh) -> Ints:
    """The site index offset of one hop in each direction of `mesh`."""
    layer = mesh.columns * mesh.rows
    return np.array([1, -1, mesh.columns, -mesh.columns, layer, -layer], np.int32)


@inline
def get_site(links: LinkState, topology: Topology, core: int) -> int:
    strides = links.strides
    return int(topology.x[core] + topology.y[core] * strides[2] + topology.z[core] * strides[4])


@inline
def list_legs(links: LinkState, topology: Topology, source_core: int, target_core: int) -> int:
    """Store the legs from `source_core` to `target_core` in `links`; return their count."""
    offsets = (
        topology.x[target_core] - topology.x[source_core],
        topology.y[target_core] - topology.y[source_core],
        topology.z[target_core] - topology.z[source_core],
    )
    leg_count = 0
    for axis in range(3):
        direction = 2 * axis + (offsets[axis] < 0)
        links.legs[leg_count, _HOPS] = abs(offsets[axis])
        links.legs[leg_count, _STRIDE] = links.strides[direction]
        links.legs[leg_count, _FIRST_LINK] = direction * (len(links.free_at) // 6)
        leg_count += offsets[axis] != 0
    return leg_count


@inline
def choose_leg_order(links: LinkState, leg_count: int, site: int, tie: int, now: float) -> int:
    """The leg order with the fewest queued cycles. Ties go to the first order from `tie`."""
    if leg_count == 1:
        return 0
    queued, order_count = (
        _sum_queues_by_order(links, leg_count, site, now),
        _ORDER_COUNTS[leg_count],
    )
    order = best = tie % 2 if leg_count == 2 else tie
    for _ in range(order_count - 1):
        order = order + 1 if order + 1 < order_count else 0
        best = order if queued[order] < queued[best] else best
    return best


@inline
def write_route(links: LinkState, order: int, site: int, route: Ints, first: int, end: int) -> None:
    """Write the links to `route[first:end]`. A single loop avoids branch mispredictions."""
    first_turn = first + links.legs[_LEG_ORDERS[order, 0], _HOPS]
    second_turn = first_turn + links.legs[_LEG_ORDERS[order, 1], _HOPS]
    for hop in range(first, end):
        leg = _LEG_ORDERS[order, (hop >= first_turn) + (hop >= second_turn)]
        route[hop] = links.legs[leg, _FIRST_LINK] + site
        site += links.legs[leg, _STRIDE]


@inline
def _sum_queues_by_order(
    links: LinkState, leg_count: int, site: int, now: float
) -> tuple[float, ...]:
    """The queued cycles for each order of legs a, b and c. `queue_ba` is along b, then a."""
    span_a, span_b = _get_leg_span(links, 0), _get_leg_span(links, 1)
    queue_a, queue_b = (
        _sum_leg_queue(links, 0, site, now, 0.0),
        _sum_leg_queue(links, 1, site, now, 0.0),
    )
    queue_ab, queue_ba = (
        _sum_leg_queue(links, 1, site + span_a, now, queue_a),
        _sum_leg_queue(links, 0, site + span_b, now, queue_b),
    )
    if leg_count == 2:
        return queue_ab, queue_ba, np.inf, np.inf, np.inf, np.inf
    span_c, queue_c = _get_leg_span(links, 2), _sum_leg_queue(links, 2, site, now, 0.0)
    queue_ac, queue_ca = (
        _sum_leg_queue(links, 2, site + span_a, now, queue_a),
        _sum_leg_queue(links, 0, site + span_c, now, queue_c),
    )
    queue_bc, queue_cb = (
        _sum_leg_queue(links, 2, site + span_b, now, queue_b),
        _sum_leg_queue(links, 1, site + span_c, now, queue_c),
    )
    return (
        _sum_leg_queue(links, 2, site + span_a + span_b, now, queue_ab),
        _sum_leg_queue(links, 2, site + span_a + span_b, now, queue_ba),
        _sum_leg_queue(links, 1, site + span_a + span_c, now, queue_ac),
        _sum_leg_queue(links, 1, site + span_a + span_c, now, queue_ca),
        _sum_leg_queue(links, 0, site + span_b + span_c, now, queue_bc),
        _sum_leg_queue(links, 0, site + span_b + span_c, now, queue_cb),
    )


@inline
def _get_leg_span(links: LinkState, leg: int) -> int:
    return int(links.legs[leg, _HOPS] * links.legs[leg, _STRIDE])


@inline
def _sum_leg_queue(links: LinkState, leg: int, site: int, now: float, queued: float) -> float:
    """`queued`, and the cycles that are still reserved along this leg from `site`."""
    link = links.legs[leg, _FIRST_LINK] + site
    for _ in range(links.legs[leg, _HOPS]):
        queued += max(links.free_at[link] - now, 0.0)
        link += links.legs[leg, _STRIDE]
    return queued

"""The rules for messages, their routes and the links that they hold."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from manywatt.arrays import Floats, Ints
from manywatt.mapping.evaluation.design import Design, Messages
from manywatt.mapping.validation.faults import get_time_tolerance, list_successions, report_first
from manywatt.mapping.validation.task_costs import find_core_clusters


class EdgeCosts(NamedTuple):
    """An entry for each edge; with a period, delay edges follow. `hops` is 0 if none is sent."""

    source: Ints
    target: Ints
    delay: Ints
    hops: Ints
    hop_s: float
    transfer_s: Floats
    crossing_s: Floats
    energy_j: Floats


def compute_edge_costs(design: Design) -> EdgeCosts:
    chip, (source, target, size, delay) = design.chip, design.edges
    endpoint_cores = design.task_core[source], design.task_core[target]
    if not chip.is_mesh:
        link, cluster = chip.interconnect, find_core_clusters(design)
        hops = (cluster[endpoint_cores[0]] != cluster[endpoint_cores[1]]).astype(np.int64)
        transfer_s = size / link.bytes_per_s if link.bytes_per_s else 0 * size
        energy_j = hops * (link.message_j + size * link.byte_j)
        return EdgeCosts(
            source, target, delay, hops, link.latency_s, transfer_s, 0 * size, energy_j
        )
    flits, hz = np.ceil(size / chip.noc.flit_bytes), chip.core.nominal_hz
    hops = _measure_distance(
        design, design.sites[endpoint_cores[0]], design.sites[endpoint_cores[1]]
    ) * (flits > 0)
    is_crossing = (hops > 0) & (
        design.core_domain[endpoint_cores[0]] != design.core_domain[endpoint_cores[1]]
    )
    energy_j = flits * (hops * chip.noc.flit_hop_j + is_crossing * chip.islands.crossing_flit_j)
    times_s = chip.noc.hop_cycles / hz, flits / hz, is_crossing * chip.islands.crossing_cycles / hz
    return EdgeCosts(source, target, delay, hops, *times_s, energy_j)


def find_message_faults(design: Design, edges: EdgeCosts) -> Iterator[str]:
    latency_s = (edges.hops > 0) * (edges.hop_s * edges.hops + edges.transfer_s + edges.crossing_s)
    arrival_s = design.finish_s[edges.source] + latency_s
    if design.messages:
        if faults := [*_find_route_faults(design, edges, design.messages)]:
            yield from faults
            return
        yield from _find_link_faults(design, edges, design.messages)
        arrival_s = np.fmax(arrival_s, compute_arrivals(edges, design.messages))
    target_start_s = design.start_s[edges.target] + edges.delay * design.horizon_s
    yield from report_first(
        target_start_s < arrival_s - get_time_tolerance(design),
        lambda edge: f"{describe_edge(design, edge)}: the task starts before its input has arrived",
    )


def compute_arrivals(edges: EdgeCosts, messages: Messages) -> Floats:
    """The arrival time in seconds of each of `edges`; NaN for one that uses no link."""
    is_sent = np.diff(messages.hop_start) > 0
    last_start_s = np.full(len(is_sent), np.nan)
    last_start_s[is_sent] = messages.start_s[messages.hop_start[1:][is_sent] - 1]
    return np.asarray(last_start_s + edges.hop_s + edges.transfer_s + edges.crossing_s)


def describe_edge(design: Design, edge: int) -> str:
    names, edges = design.graph.names, design.edges
    return f"edge {names[edges.source[edge]]} -> {names[edges.target[edge]]}"


def _find_route_faults(design: Design, edges: EdgeCosts, messages: Messages) -> Iterator[str]:
    """A chain of single steps that joins the two cores in `hops` steps is a minimal route."""
    hop_count = np.diff(messages.hop_start)
    yield from report_first(
        hop_count != edges.hops,
        lambda edge: (
            f"{describe_edge(design, edge)}: its route has {hop_count[edge]} links, "
            f"not {edges.hops[edge]}"
        ),
    )
    if not design.chip.is_mesh:
        return
    is_sent, site = hop_count > 0, design.sites[design.task_core]
    previous = np.roll(messages.to_site, 1)
    previous[messages.hop_start[:-1][is_sent]] = site[edges.source[is_sent]]
    is_broken = (messages.from_site != previous) | (messages.to_site < 0)
    is_broken |= (
        _measure_distance(design, np.maximum(previous, 0), np.maximum(messages.to_site, 0)) != 1
    )
    last = messages.hop_start[1:][is_sent] - 1
    is_broken[last] |= messages.to_site[last] != site[edges.target[is_sent]]
    yield from report_first(
        is_broken,
        lambda hop: (
            f"{_describe_hop(design, messages, hop)}: its route does not join the two cores"
        ),
    )


def _find_link_faults(design: Design, edges: EdgeCosts, messages: Messages) -> Iterator[str]:
    tolerance_s, hop_count = get_time_tolerance(design), np.diff(messages.hop_start)
    earliest_s = np.roll(messages.start_s, 1) + edges.hop_s
    earliest_s[messages.hop_start[:-1][hop_count > 0]] = design.finish_s[
        edges.source[hop_count > 0]
    ]
    yield from report_first(
        messages.start_s < earliest_s - tolerance_s,
        lambda hop: (
            f"{_describe_hop(design, messages, hop)}: it takes a link before it can have reached it"
        ),
    )
    del earliest_s
    link = messages.from_site.astype(np.int64) * design.chip.core_count + messages.to_site
    link *= design.chip.is_mesh  # Clusters share one bus.
    hold_s = np.repeat(edges.transfer_s, hop_count)
    before, after, gap_s = list_successions(design, link, messages.start_s, hold_s)
    yield from report_first(
        (gap_s < -tolerance_s) & (hold_s[before] > 0) & (hold_s[after] > 0),
        lambda pair: (
            f"{_describe_hop(design, messages, before[pair])} and "
            f"{_describe_hop(design, messages, after[pair])} hold one link at once"
        ),
    )


def _describe_hop(design: Design, messages: Messages, hop: int) -> str:
    return describe_edge(design, int(np.searchsorted(messages.hop_start, hop, side="right")) - 1)


def _measure_distance(design: Design, sites: Ints, other_sites: Ints) -> Ints:
    mesh = design.chip.mesh
    axes = mesh.get_position(np.arange(mesh.core_count))
    return np.asarray(sum(abs(axis[sites] - axis[other_sites]) for axis in axes))

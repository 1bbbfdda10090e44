"""Retime a periodic schedule for other task durations, with the same routes and cyclic orders."""

from typing import NamedTuple

import numpy as np

from manywatt.arrays import Floats, Ints
from manywatt.compiled import inline, kernel
from manywatt.mapping.evaluation.design import Design
from manywatt.mapping.evaluation.periodic_timing import measure_messages
from manywatt.mapping.evaluation.routing import find_links
from manywatt.mapping.evaluation.timing import Timing

_NONE = -1
_TIME_TOLERANCE, _PERIOD_TOLERANCE = 1e-12, 1e-9


class _Arcs(NamedTuple):
    """`start[target] + iterations * period >= start[source] + lag`, between tasks and hops."""

    source: Ints
    target: Ints
    lag: Floats
    iterations: Ints


class PeriodicRetimer:
    """The order of a design's tasks on each core and messages on each link, as a graph."""

    def __init__(self, design: Design) -> None:
        base = design.evaluation
        costs, edges, task_count = base.costs, base.costs.edges, design.graph.task_count
        self._period, self._task_core = base.problem.period_ticks, base.solution.task_core
        latency = measure_messages(edges, costs.topology, self._task_core)[1]
        hop_count, link, hop_start = np.zeros(len(latency), int), np.empty(0, int), np.empty(0)
        if messages := design.messages:
            hop_count, hop_start = np.diff(messages.hop_start), messages.start_s * costs.ticks_per_s
            link = find_links(design.chip.mesh, messages.from_site, messages.to_site)
        start = np.append(base.timing.start, hop_start)
        occupancy_time = np.repeat(edges.transfer_time, hop_count)
        # Each edge is a chain from its source through its hops to its target.
        hops, ends = task_count + np.arange(len(link)), hop_count.cumsum()
        source, target = (
            np.insert(hops, ends - hop_count, edges.source),
            np.insert(hops, ends, edges.target),
        )
        hop_lag = np.where(hops - task_count == np.repeat(ends - hop_count, hop_count), 0.0, 1.0)
        last_lag = latency - np.maximum(hop_count - 1, 0) * costs.topology.hop_time
        lag = np.insert(hop_lag * costs.topology.hop_time, ends, last_lag)
        chains = _Arcs(source, target, lag, np.insert(np.zeros(len(link), int), ends, edges.delay))
        cycles = _link_successions(
            np.append(self._task_core, len(design.sites) + link),
            start + np.append(base.timing.duration, occupancy_time) / 2,
            np.append(np.argsort(design.order), hops),
            np.append(np.zeros(task_count), occupancy_time),
            self._period + base.timing.overrun,
        )
        arcs = _Arcs._make(map(np.append, chains, cycles, strict=True))
        order = np.argsort(start[arcs.target], kind="stable")
        self._arcs, self._hop_count = _Arcs._make(column[order] for column in arcs), len(link)

    def compute_timing(self, duration: Floats, release: Floats) -> Timing:
        """The earliest starts at the design's period, or else at the least that can be sustained.

        Args:
            duration: Each task's duration in ticks.
            release: Each task's earliest start in ticks.
        """
        padding = np.zeros(self._hop_count)
        arcs = self._arcs._replace(
            lag=self._arcs.lag + np.append(duration, padding)[self._arcs.source]
        )
        period = max(self._period, float(np.bincount(self._task_core, duration).max()))
        while True:
            start = np.append(release, padding)
            if not (cycle_period := _relax_arcs(arcs, start, period)):
                break
            if cycle_period == np.inf:  # Tasks without work in the design wait for each other.
                return Timing(np.full(len(duration), np.inf), duration, None, np.inf)
            period = max(cycle_period, period * (1 + _TIME_TOLERANCE))
        overrun = period - self._period
        overrun *= overrun > _PERIOD_TOLERANCE * self._period
        return Timing(start[: len(duration)], duration, None, overrun)


def _link_successions(
    resource: Ints, midpoint: Floats, tie_rank: Ints, occupancy_time: Floats, period: float
) -> _Arcs:
    """An arc from each use of a resource to the next one modulo the period."""
    iteration, phase = np.divmod(midpoint, period)
    order = np.lexsort((tie_rank, phase, resource))
    is_last = np.diff(resource[order], append=_NONE) != 0
    successor = np.roll(order, -1)
    successor[is_last] = order[np.roll(is_last, 1)]
    return _Arcs(
        order,
        successor,
        occupancy_time[order],
        (iteration[order] - iteration[successor]).astype(int) + is_last,
    )


@kernel
def _relax_arcs(arcs: _Arcs, start: Floats, period: float) -> float:
    """Raise `start` until every arc holds and return 0, or return the period that a cycle needs."""
    parent_arc, visited_from = np.full(len(start), _NONE), np.empty(len(start), np.int64)
    path = np.empty(len(start), np.int64)
    while True:
        has_changed = False
        for arc in range(len(arcs.source)):
            target, earliest = arcs.target[arc], _get_earliest_start(arcs, start, arc, period)
            if earliest > start[target] + _TIME_TOLERANCE * max(period, earliest):
                start[target], parent_arc[target], has_changed = earliest, arc, True
        if not has_changed:
            return 0.0
        # Updating along the parent arcs carries a change over many periods at once.
        visited_from.fill(_NONE)
        for first in range(len(start)):
            node, depth = first, 0
            while visited_from[node] == _NONE and parent_arc[node] != _NONE:
                visited_from[node], path[depth] = first, node
                node, depth = arcs.source[parent_arc[node]], depth + 1
            if visited_from[node] == first:
                return _measure_cycle(arcs, parent_arc, node)
            for index in range(depth - 1, -1, -1):
                node = path[index]
                start[node] = _get_earliest_start(arcs, start, parent_arc[node], period)


@inline
def _get_earliest_start(arcs: _Arcs, start: Floats, arc: int, period: float) -> float:
    return float(start[arcs.source[arc]] + arcs.lag[arc] - arcs.iterations[arc] * period)


@inline
def _measure_cycle(arcs: _Arcs, parent_arc: Ints, first: int) -> float:
    """The total lag over the total iterations of the cycle of parent arcs through `first`."""
    lag, iterations, node = 0.0, 0, first
    while True:
        arc = parent_arc[node]
        lag, iterations, node = (
            lag + arcs.lag[arc],
            iterations + arcs.iterations[arc],
            arcs.source[arc],
        )
        if node == first:
            return lag / iterations if iterations > 0 else np.inf

"""The time window of each task in a periodic schedule, with unlimited cores."""

from typing import NamedTuple

import numpy as np

from manywatt.arrays import Floats, Ints
from manywatt.compiled import kernel
from manywatt.mapping.model.cost_model import EdgeTable

_MAX_SWEEPS = 32


class EarliestStarts(NamedTuple):
    """`start` is a lower limit even if it has not converged, as with a cycle that is too long."""

    start: Floats
    has_converged: bool


def compute_edge_lags(
    edges: EdgeTable, duration: Floats, latency: Floats | float, period: float
) -> Floats:
    """The least time from the start of each edge's source to the start of its target."""
    return np.asarray(duration[edges.source] + latency - edges.delay * period)


def compute_earliest_periodic_starts(
    edges: EdgeTable, lag: Floats, release: Floats
) -> EarliestStarts:
    """The least start times that respect `release` and each edge's `lag`."""
    start = release.copy()
    return EarliestStarts(start, _propagate_times(edges.source, edges.target, lag, start))


def compute_latest_periodic_starts(edges: EdgeTable, lag: Floats, latest_start: Floats) -> Floats:
    """The greatest start times that respect `latest_start` and each edge's `lag`."""
    negated = -latest_start
    _propagate_times(
        edges.target[::-1].copy(), edges.source[::-1].copy(), lag[::-1].copy(), negated
    )
    return np.negative(negated)


@kernel
def _propagate_times(source: Ints, target: Ints, lag: Floats, time: Floats) -> bool:
    for _ in range(_MAX_SWEEPS):
        has_changed = False
        for edge in range(len(source)):
            arrival = time[source[edge]] + lag[edge]
            if arrival > time[target[edge]]:
                has_changed |= arrival - time[target[edge]] > 1e-12 * abs(lag[edge])
                time[target[edge]] = arrival
        if not has_changed:
            return True
    return False

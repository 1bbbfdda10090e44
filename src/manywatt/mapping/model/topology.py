"""The distance and the message latency between two cores."""

from typing import NamedTuple

from manywatt.arrays import Ints
from manywatt.compiled import inline


class Topology(NamedTuple):
    """The coordinates of a set of cores. Times are in ticks.

    On a chip of clusters `x` is the cluster, `max_hops` is 1 and `hop_time` is the latency of the
    interconnect. A mesh does not send a message of zero bytes, so `sends_empty` is false there.
    `point` is each core's operating point, and is read only if `crossing_time` is above 0.
    """

    x: Ints
    y: Ints
    z: Ints
    point: Ints
    hop_time: float
    max_hops: int
    sends_empty: bool
    crossing_time: float


def select_cores(topology: Topology, cores: Ints, point: Ints | None = None) -> Topology:
    """The topology whose core `i` is `cores[i]`, at the operating point `point[i]` if given."""
    x, y, z = topology.x[cores], topology.y[cores], topology.z[cores]
    point = topology.point[cores] if point is None else point.astype(x.dtype)
    return Topology(x, y, z, point, *topology[4:])


@inline
def count_hops_between(topology: Topology, source_core: int, target_core: int) -> int:
    x_hops: int = abs(topology.x[source_core] - topology.x[target_core])
    y_hops: int = abs(topology.y[source_core] - topology.y[target_core])
    z_hops: int = abs(topology.z[source_core] - topology.z[target_core])
    return min(x_hops + y_hops + z_hops, topology.max_hops)


@inline
def count_message_hops(
    topology: Topology, source_core: int, target_core: int, transfer_time: float
) -> int:
    """The hops from `source_core` to `target_core`, or 0 for a message that is not sent."""
    return count_hops_between(topology, source_core, target_core) * (
        (transfer_time > 0) | topology.sends_empty
    )


@inline
def get_crossing_time(topology: Topology, source_core: int, target_core: int) -> float:
    """The time added to a sent message whose cores differ in voltage or frequency."""
    is_crossing = (
        topology.crossing_time > 0 and topology.point[source_core] != topology.point[target_core]
    )
    return topology.crossing_time if is_crossing else 0.0


@inline
def get_transfer_latency(
    topology: Topology, source_core: int, target_core: int, transfer_time: float
) -> float:
    """The latency from `source_core` to `target_core` without queueing."""
    hops = count_message_hops(topology, source_core, target_core, transfer_time)
    latency = (
        topology.hop_time * hops
        + transfer_time
        + get_crossing_time(topology, source_core, target_core)
    )
    return (hops > 0) * latency

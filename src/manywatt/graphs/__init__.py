"""Task graphs, their files and their generators."""

from manywatt.graphs.algorithms import cholesky, fft, stencil
from manywatt.graphs.composition import in_series, side_by_side
from manywatt.graphs.cycle_ratio import CriticalCycle, find_critical_cycle
from manywatt.graphs.graph import DelayEdges, TaskGraph
from manywatt.graphs.options import ReadOptions
from manywatt.graphs.profile import Profile
from manywatt.graphs.random_graphs import layrpred, layrprob, samepred, sameprob
from manywatt.graphs.storage import (
    from_networkx,
    read_graph,
    read_graphs,
    read_profile,
    write_graph,
)

__all__ = [
    "CriticalCycle",
    "DelayEdges",
    "Profile",
    "ReadOptions",
    "TaskGraph",
    "cholesky",
    "fft",
    "find_critical_cycle",
    "from_networkx",
    "in_series",
    "layrpred",
    "layrprob",
    "read_graph",
    "read_graphs",
    "read_profile",
    "samepred",
    "sameprob",
    "side_by_side",
    "stencil",
    "write_graph",
]

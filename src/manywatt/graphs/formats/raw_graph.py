"""The result of every reader: a graph in the file's own units, not yet validated."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from manywatt.arrays import Floats
from manywatt.graphs.formats.constraints import Constraint, apply_constraints
from manywatt.graphs.formats.units import IDENTITY_SCALE, Scale, format_quantity
from manywatt.graphs.formats.values import TaskIndex
from manywatt.graphs.graph import DEFAULT_EDGE_BYTES, Resources, TaskGraph
from manywatt.graphs.options import ReadOptions
from manywatt.graphs.profile import Profile

UNKNOWN_SIZE = math.nan
"""The size of an edge for which the file gives none."""


@dataclass(frozen=True, kw_only=True)
class RawGraph:
    names: Sequence[str]
    work: ArrayLike | None
    """None if the file gives no work, and a profile supplies it."""
    sources: ArrayLike
    targets: ArrayLike
    sizes: ArrayLike = UNKNOWN_SIZE
    delays: ArrayLike = 0
    """The delay of each edge in iterations; 0 for an edge of the DAG."""
    work_sd_cycles: ArrayLike = 0.0
    work_scale: Scale = IDENTITY_SCALE
    size_scale: Scale = IDENTITY_SCALE
    constraints: Sequence[Constraint] = ()
    shortest_cycles: Floats | None = None
    """The work of each task on its fastest processor, if the file has several."""
    profile: Profile | None = None
    resources: Resources | None = None
    notes: Sequence[str] = ()

    def build_graph(self, options: ReadOptions) -> TaskGraph:
        """Convert to cycles, bytes and seconds, note each conversion, and validate."""
        edge_bytes, notes = self._convert_sizes(options)
        work_cycles = np.ones(len(self.names))
        if self.work is not None:
            work_cycles = self.work_scale.convert_values(self.work)
            notes.insert(0, self.work_scale.describe_conversion("Task times", "cycle"))
        edges: list[ArrayLike] = [self.sources, self.targets, edge_bytes]
        delay_edges = None
        if np.any(self.delays):
            columns = np.broadcast_arrays(*edges, self.delays)
            is_delayed = columns[-1] != 0
            edges = [column[~is_delayed] for column in columns[:-1]]
            delay_edges = [column[is_delayed] for column in columns]
        graph = TaskGraph.from_arrays(
            work_cycles,
            edges[0],
            edges[1],
            edges[2],
            self.names,
            work_sd_cycles=self.work_sd_cycles,
            notes=[*notes, *self.notes],
            delay_edges=delay_edges,
            profile=self.profile,
            resources=self.resources,
        )
        return self._add_constraints(graph, work_cycles, options)

    def _add_constraints(
        self, graph: TaskGraph, work_cycles: Floats, options: ReadOptions
    ) -> TaskGraph:
        constraints = [
            constraint for constraint in self.constraints if not np.isnan(constraint.values).all()
        ]
        if not constraints:
            return graph
        if options.ignore_timing:
            note = "The file's periods, releases and deadlines are ignored."
            return copy.replace(graph, notes=(*graph.notes, note))
        order = TaskIndex(self.names).find_indices(graph.names)
        shortest_cycles = work_cycles if self.shortest_cycles is None else self.shortest_cycles
        return apply_constraints(
            graph,
            [constraint.select_tasks(order) for constraint in constraints],
            shortest_cycles[order],
            self.work_scale.factor,
            options,
        )

    def _convert_sizes(self, options: ReadOptions) -> tuple[ArrayLike, list[str]]:
        sizes = self.size_scale.convert_values(self.sizes)
        is_unset = np.isnan(sizes)
        if options.edge_bytes is not None or is_unset.all():
            size = DEFAULT_EDGE_BYTES if options.edge_bytes is None else options.edge_bytes
            return size, [f"Every edge is {format_quantity(size, 'byte')}."]
        notes = [self.size_scale.describe_conversion("Edge sizes", "byte")]
        if is_unset.any():
            notes.append(
                f"An edge without a size is {DEFAULT_EDGE_BYTES:g} bytes ({is_unset.sum():,} such)."
            )
        return np.where(is_unset, DEFAULT_EDGE_BYTES, sizes), notes

"""A plain finite-volume solver for a whole package. It shares no code with Manywatt's solvers.

Cells are boxes on one tensor mesh, with the temperature at their centre. The mesh is uniform over
the die and grows geometrically across the overhang.
"""

import math
from itertools import pairwise

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg, splu

# Each layer starts with a cell this thin, which takes its power and gives its face temperature.
FACE_CELL_M = 5e-8


class FiniteVolumeSolver:
    """`refinement` divides each cell of `shape` along both axes; `density` scales the others."""

    def __init__(self, package, shape, *, refinement=1, density=1.0):
        self.package, self.shape, self.refinement = package, shape, refinement
        self.x_m, self.y_m = (
            build_lateral_edges(package, extent_m, count * refinement, density)
            for extent_m, count in zip(package.die_m, shape[::-1], strict=True)
        )
        self.die_cells = tuple(
            slice(start := (len(edges) - 1 - count * refinement) // 2, start + count * refinement)
            for edges, count in zip((self.y_m, self.x_m), shape, strict=True)
        )
        steps_m = [build_vertical_steps(layer, density) for layer in package.all_layers]
        counts = list(map(len, steps_m))
        self.face_planes = np.cumsum([0, *counts[:-1]])
        maps = [self.map_conductivity(layer) for layer in package.all_layers]
        conductivity = np.repeat(np.stack(maps, axis=1), counts, axis=1)
        self.is_solid = conductivity[0] > 0
        self.matrix = self.assemble_matrix(conductivity, np.concatenate(steps_m))
        self.preconditioner = self.build_preconditioner()

    def solve_faces_k(self, block_w):
        """Return [layer, row, column] for the watts of each powered layer's blocks."""
        package, source_w = self.package, np.zeros(self.is_solid.shape)
        for layer, power_w in zip(package.powered, block_w, strict=True):
            floorplan = package.layers[layer].floorplan
            coverage = self.sum_coverage(
                floorplan, np.asarray(power_w) / (floorplan.width_m * floorplan.height_m)
            )
            source_w[self.face_planes[layer]] = coverage * np.outer(*self.get_pitches_m())
        rise_k = np.zeros(source_w.shape)
        rise_k[self.is_solid], failed = cg(
            self.matrix, source_w[self.is_solid], M=self.preconditioner, rtol=1e-7, maxiter=5000
        )
        assert not failed
        faces_k = rise_k[self.face_planes][:, *self.die_cells][:, ::-1]
        bins = (-1, self.shape[0], self.refinement, self.shape[1], self.refinement)
        return faces_k.reshape(bins).mean(axis=(2, 4)) + package.ambient_k

    def get_pitches_m(self):
        return np.diff(self.y_m), np.diff(self.x_m)

    def sum_coverage(self, floorplan, values):
        """Return each cell's sum of `values`, weighted by the fraction that each block covers."""
        rows, columns = (
            np.diff(np.clip(edges, start[:, None], (start + size)[:, None])) / np.diff(edges)
            for edges, start, size in (
                (self.y_m, floorplan.bottom_m, floorplan.height_m),
                (self.x_m, floorplan.left_m, floorplan.width_m),
            )
        )
        return (rows.T * values) @ columns

    def map_conductivity(self, layer):
        """Return [axis z, y, x; row; column], with 0 outside the layer."""
        x_w_mk, y_w_mk = layer.in_plane_w_mk or [layer.conductivity_w_mk] * 2
        values = np.array([layer.conductivity_w_mk, y_w_mk, x_w_mk])[:, None, None]
        if layer.chiplets:
            coverage = self.sum_coverage(layer.chiplets, 1.0)
            values = values * coverage + layer.fill_w_mk * (1 - coverage)
        if (floorplan := layer.floorplan) and floorplan.conductivity_w_mk is not None:
            coverage = self.sum_coverage(floorplan, 1.0 - np.isnan(floorplan.conductivity_w_mk))
            values = values * (1 - coverage)
            values = values + self.sum_coverage(
                floorplan, np.nan_to_num(floorplan.conductivity_w_mk)
            )
        inside = [
            np.abs(edges[1:] + edges[:-1] - extent_m) < (layer.side_m or extent_m)
            for edges, extent_m in zip((self.y_m, self.x_m), self.package.die_m[::-1], strict=True)
        ]
        return values * np.outer(*inside)

    def assemble_matrix(self, conductivity, steps_m):
        package, is_solid = self.package, self.is_solid
        sizes_m = np.meshgrid(steps_m, *self.get_pitches_m(), indexing="ij")
        volume_m3, size = math.prod(sizes_m), int(is_solid.sum())
        nodes = np.where(is_solid, is_solid.cumsum().reshape(is_solid.shape) - 1, -1)
        links = sparse.csr_array((size, size))
        for axis in 2, 1, 0:
            half_resistance = sizes_m[axis] ** 2 / (
                2 * volume_m3 * np.where(is_solid, conductivity[axis], 1)
            )
            axis_nodes, resistance = (
                np.moveaxis(nodes, axis, 0),
                np.moveaxis(half_resistance, axis, 0),
            )
            is_linked = (axis_nodes[:-1] >= 0) & (axis_nodes[1:] >= 0)
            values = 1 / (resistance[:-1] + resistance[1:])[is_linked]
            links += sparse.csr_array(
                (values, (axis_nodes[:-1][is_linked], axis_nodes[1:][is_linked])), links.shape
            )
        links += links.T
        diagonal = links.sum(axis=0)
        for plane, cooling in (-1, package), (0, package.secondary):
            if cooling:
                area_m2 = (volume_m3 / sizes_m[0])[plane][is_solid[plane]]
                film = cooling.convection_k_per_w * area_m2.sum() + cooling.film_k_m2_per_w
                resistance = half_resistance[plane][is_solid[plane]] + film / area_m2
                diagonal[nodes[plane][is_solid[plane]]] += 1 / resistance
        return sparse.csr_array(sparse.diags_array(diagonal) - links)

    def build_preconditioner(self):
        """Return exact solves along vertical lines, plus a correction on aggregates of cells."""
        plane, row, column = np.nonzero(self.is_solid)
        entries = self.matrix.tocoo()
        is_vertical = (row[entries.row] == row[entries.col]) & (
            column[entries.row] == column[entries.col]
        )
        coordinates = entries.row[is_vertical], entries.col[is_vertical]
        lines = splu(sparse.csc_array((entries.data[is_vertical], coordinates)), "NATURAL")
        layer = np.searchsorted(self.face_planes, plane, "right")
        span = max(len(self.x_m) // 24, 2)
        _, aggregate = np.unique(
            (layer * 4096 + row // span) * 4096 + column // span, return_inverse=True
        )
        basis = sparse.csr_array((np.ones(len(plane)), (np.arange(len(plane)), aggregate)))
        coarse = splu(sparse.csc_array(basis.T @ self.matrix @ basis))
        return LinearOperator(
            self.matrix.shape,
            lambda residual: lines.solve(residual) + basis @ coarse.solve(basis.T @ residual),
            dtype=float,
        )


def build_lateral_edges(package, extent_m, cell_count, density):
    """Return the cell boundaries along one axis, with the die from 0 to `extent_m`."""
    sides_m = {layer.side_m for layer in package.all_layers if (layer.side_m or 0) > extent_m}
    pitch_m, growth, outer_m = extent_m / cell_count, 0.3 / density, []
    for start_m, end_m in pairwise([0, *sorted((side_m - extent_m) / 2 for side_m in sides_m)]):
        first, last = (pitch_m / growth + distance_m for distance_m in (start_m, end_m))
        count = math.ceil(math.log(last / first) / growth)
        outer_m += list(np.geomspace(first, last, count + 1)[1:] - pitch_m / growth)
    outer_m = np.array(outer_m)
    return np.concatenate(
        [-outer_m[::-1], np.linspace(0, extent_m, cell_count + 1), extent_m + outer_m]
    )


def build_vertical_steps(layer, density):
    count = math.ceil(density * (2 if layer.thickness_m < 50e-6 else 6 if layer.side_m else 4))
    boundaries = np.linspace(0, 1, count + 1) ** (1.7 if layer.side_m else 1)
    return np.array([FACE_CELL_M, *np.diff(boundaries) * (layer.thickness_m - FACE_CELL_M)])

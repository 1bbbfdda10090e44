"""Approximate temperature responses between the sites of a mesh, from one solve for each layer."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from manywatt.arrays import Floats, Ints
from manywatt.chip import Mesh
from manywatt.compiled import inline, kernel


class ResponseTable(NamedTuple):
    """`by_offset[z, z', dy, dx]` is the rise in K/W of a tile at that offset from a source.

    `self_response` is each site's rise from its own power, which is higher at the die's edges.
    `peak_ratio` is that rise at the tile's hottest cell over its mean.
    """

    by_offset: Floats
    self_response: Floats
    peak_ratio: float
    x: Ints
    y: Ints
    z: Ints

    def gather_matrix(self, sites: Ints) -> Floats:
        """The symmetric matrix of responses between `sites`."""
        matrix = np.empty((len(sites), len(sites)))
        _fill_matrix(self, sites.astype(np.int64), matrix)
        return matrix


def build_response_table(
    mesh: Mesh, solve_tiles: Callable[[Floats], tuple[Floats, float]]
) -> ResponseTable:
    """`solve_tiles` maps each site's watts to each site's mean temperature and the peak."""
    layers, rows, columns = mesh.shape
    unpowered_k, _ = solve_tiles(np.zeros(mesh.core_count))
    peak_ratios = []

    def compute_response(z: int, y: int, x: int) -> Floats:
        power_w = np.zeros(mesh.shape)
        power_w[z, y, x] = 1.0
        tile_k, peak_k = solve_tiles(power_w.ravel())
        peak_ratios.append((peak_k - unpowered_k.max()) / (tile_k - unpowered_k).max())
        return (tile_k - unpowered_k).reshape(mesh.shape)

    centre_y, centre_x = (rows - 1) // 2, (columns - 1) // 2
    quadrant = np.array([compute_response(z, centre_y, centre_x) for z in range(layers)])
    quadrant = quadrant[..., centre_y:, centre_x:]
    by_offset = np.pad(quadrant, ((0, 0), (0, 0), (0, centre_y), (0, centre_x)), mode="edge")
    corner = np.array([compute_response(z, 0, 0)[z, 0, 0] for z in range(layers)])
    x, y, z = mesh.get_position(np.arange(mesh.core_count))
    edge_count = np.isin(x, (0, columns - 1)).astype(float) + np.isin(y, (0, rows - 1))
    centre = by_offset[z, z, 0, 0]
    self_response = centre * (corner[z] / centre) ** (edge_count / 2)
    by_offset = (by_offset + by_offset.swapaxes(0, 1)) / 2
    return ResponseTable(by_offset, self_response, float(np.mean(peak_ratios)), x, y, z)


@inline
def get_response(table: ResponseTable, source: int, target: int) -> float:
    if source == target:
        return float(table.self_response[source])
    dx, dy = abs(table.x[source] - table.x[target]), abs(table.y[source] - table.y[target])
    return float(table.by_offset[table.z[source], table.z[target], dy, dx])


@kernel
def _fill_matrix(table: ResponseTable, sites: Ints, matrix: Floats) -> None:
    for row in range(len(sites)):
        for column in range(len(sites)):
            matrix[row, column] = get_response(table, sites[row], sites[column])

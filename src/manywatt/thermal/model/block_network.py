"""HotSpot's block model: one node for each block in each layer, and the lumped overhang."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
lazy from scipy import sparse

from manywatt.arrays import Floats, Ints
from manywatt.errors import InputError
from manywatt.thermal.model.floorplan import Floorplan
from manywatt.thermal.model.overhang import (
    LUMPED_CAPACITY_FACTOR,
    build_overhang,
    compute_face_cooling,
)
from manywatt.thermal.model.package import Package

if TYPE_CHECKING:
    from scipy.sparse import csc_array

MAX_BLOCK_MODEL_BLOCKS = 8192
# Edges that are closer than this coincide, as in HotSpot.
_ADJACENCY_TOLERANCE_M = 1e-6

type _Links = tuple[Ints, Ints, Floats]


class BlockNetwork(NamedTuple):
    """Nodes are [layer, block], then the overhang's [node, side]."""

    conductance_w_per_k: csc_array
    capacity_j_per_k: Floats


def build_block_network(package: Package) -> BlockNetwork:
    """Return the block model of a package with one floorplan and uniform layers."""
    floorplan, layers = _get_only_floorplan(package), package.all_layers
    area_m2, die_m = floorplan.area_m2, floorplan.die_m
    nodes = np.arange(len(layers) * len(area_m2)).reshape(len(layers), -1)
    _, cooling = compute_face_cooling(package, die_m[0] * die_m[1])
    vertical_k_m2_per_w = np.array(
        [layer.thickness_m / layer.conductivity_w_mk for layer in layers]
    )
    links: list[_Links] = [(nodes[:-1], nodes[1:], area_m2 / vertical_k_m2_per_w[:-1, None])]
    ambient_w_per_k = np.zeros(nodes.shape)
    ambient_w_per_k[-1] = area_m2 / (vertical_k_m2_per_w[-1] + cooling.resistance_k_m2_per_w)
    capacity = np.outer(
        [layer.heat_capacity_j_m3k * layer.thickness_m for layer in layers], area_m2
    )
    capacity[-1] += cooling.capacity_j_per_k_m2 * area_m2

    sheets_w_per_k = np.array(
        [np.multiply(layer.lateral_w_mk, layer.thickness_m * layer.lateral) for layer in layers]
    )
    sheets_w_per_k[package.powered] *= not package.block_omit_lateral
    for axis in 0, 1:
        first, second, shape_factor = _find_adjacent_blocks(floorplan, axis)
        conductance = np.outer(sheets_w_per_k[:, axis], shape_factor)
        links.append((nodes[:, first], nodes[:, second], conductance))

    diagonal_blocks = [sparse.diags_array(ambient_w_per_k.ravel())]
    capacities = [LUMPED_CAPACITY_FACTOR * capacity.ravel()]
    if overhang := build_overhang(package, die_m):
        sides = [overhang[0], overhang[0], overhang[1], overhang[1]]
        selectors = map(np.diag, np.eye(4))
        diagonal_blocks.append(
            sum(map(np.kron, (side.conductance_w_per_k for side in sides), selectors, strict=True))
        )
        capacities.append(np.transpose([side.capacity_j_per_k for side in sides]).ravel())
        for index, side in enumerate(sides):
            edge_w_per_k = np.outer(sheets_w_per_k[-2:, index // 2], _weigh_edge(floorplan, index))
            edge_w_per_k /= 1 + (side.plate_k_per_w * edge_w_per_k.sum(axis=1))[:, None]
            side_nodes = nodes.size + 4 * np.array(side.plate_nodes)[:, None] + index
            links.append((nodes[-2:], side_nodes, edge_w_per_k))
    matrix = _assemble_matrix(links, sparse.block_diag(diagonal_blocks))
    return BlockNetwork(matrix, np.concatenate(capacities))


def _get_only_floorplan(package: Package) -> Floorplan:
    floorplan = package.die.floorplan
    if package.secondary or package.board_layers:
        raise InputError("The block model has no secondary heat path. Use a grid model.")
    if (
        floorplan is None
        or len(package.powered) > 1
        or any(layer.chiplets for layer in package.layers)
    ):
        raise InputError("The block model needs exactly one die, with a floorplan.")
    if package.mixed and not package.reproduce_hotspot:
        raise InputError("The block model cannot use the blocks' own materials. Use a grid model.")
    if len(floorplan.names) > MAX_BLOCK_MODEL_BLOCKS:
        raise InputError(
            f"The floorplan has {len(floorplan.names):,} blocks, and the block model's limit is "
            f"{MAX_BLOCK_MODEL_BLOCKS:,}. Use a grid model."
        )
    return floorplan


def _get_extents_m(floorplan: Floorplan, axis: int) -> tuple[Floats, Floats]:
    """Return each block's start and length along x (`axis` 0) or y."""
    return (
        (floorplan.bottom_m, floorplan.height_m) if axis else (floorplan.left_m, floorplan.width_m)
    )


def _find_adjacent_blocks(floorplan: Floorplan, axis: int) -> _Links:
    """Return the pairs that touch along `axis`, with their shared length over their distance."""
    start_m, length_m = _get_extents_m(floorplan, axis)
    low_m, breadth_m = _get_extents_m(floorplan, 1 - axis)
    high_m = low_m + breadth_m
    pairs = []
    for block, end_m in enumerate(start_m + length_m):
        neighbours = np.flatnonzero(np.abs(start_m - end_m) < _ADJACENCY_TOLERANCE_M)
        shared_m = np.minimum(high_m[neighbours], high_m[block])
        shared_m -= np.maximum(low_m[neighbours], low_m[block])
        shape_factor = 2 * shared_m / (length_m[neighbours] + length_m[block])
        columns = np.array([np.full(len(neighbours), block), neighbours, shape_factor])
        pairs.append(columns[:, shared_m >= _ADJACENCY_TOLERANCE_M])
    first, second, shape_factor = np.hstack(pairs)
    return first.astype(np.int64), second.astype(np.int64), shape_factor


def _weigh_edge(floorplan: Floorplan, side: int) -> Floats:
    """Return each block's breadth over its half length if it lies on `side` (W, E, N, S), or 0."""
    start_m, length_m = _get_extents_m(floorplan, side // 2)
    _, breadth_m = _get_extents_m(floorplan, 1 - side // 2)
    gap_m = floorplan.die_m[side // 2] - (start_m + length_m) if side in (1, 2) else start_m
    return np.where(np.abs(gap_m) < _ADJACENCY_TOLERANCE_M, 2 * breadth_m / length_m, 0)


def _assemble_matrix(links: list[_Links], base: csc_array) -> csc_array:
    flattened = ([array.ravel() for array in np.broadcast_arrays(*link)] for link in links)
    first, second, conductance = map(np.concatenate, zip(*flattened, strict=True))
    adjacency = sparse.coo_array((conductance, (first, second)), base.shape)
    adjacency = adjacency + adjacency.T
    return sparse.csc_array(base + sparse.diags_array(adjacency.sum(axis=0)) - adjacency)

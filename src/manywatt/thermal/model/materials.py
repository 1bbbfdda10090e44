"""A layer's material properties, cell by cell."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from manywatt.arrays import Floats
from manywatt.thermal.model.grid import Grid
from manywatt.thermal.model.package import AIR_W_MK, Layer, Package
from manywatt.thermal.model.raster import BlockRaster

_AIR_J_M3K = 1.2e3
_MOULD_COMPOUND_J_M3K = 1.7e6
# In HotSpot's `detailed_3D`, a block that covers this fraction of a cell determines its material.
_DOMINANT_COVERAGE = 0.95


class MaterialMap(NamedTuple):
    """Arrays are [row, column], or have no dimensions where the property is uniform."""

    x_w_mk: Floats
    y_w_mk: Floats
    z_w_mk: Floats
    heat_capacity_j_m3k: Floats


def map_materials(layer: Layer, package: Package, grid: Grid) -> MaterialMap:
    """Return the properties of `layer`, averaged by area in a cell that has several materials."""
    if package.reproduce_hotspot:
        # HotSpot reads block materials only in `detailed_3D`, where it ignores the lateral flag.
        if not package.centred_nodes:
            return _average_materials(replace(layer, floorplan=None), grid)
        return _apply_dominant_blocks(replace(layer, lateral=True), grid)
    return _average_materials(layer, grid)


def _average_materials(layer: Layer, grid: Grid) -> MaterialMap:
    uniform = *layer.lateral_w_mk, layer.conductivity_w_mk, layer.heat_capacity_j_m3k
    maps = [np.array(float(value)) for value in uniform]
    if layer.chiplets:
        raster = BlockRaster(layer.chiplets, grid)
        fill_j_m3k = _AIR_J_M3K if layer.fill_w_mk < 2 * AIR_W_MK else _MOULD_COMPOUND_J_M3K
        maps = [
            raster.paint_average(np.full(len(layer.chiplets.names), value), fill)
            for value, fill in zip(uniform, [*[layer.fill_w_mk] * 3, fill_j_m3k], strict=True)
        ]
    if (floorplan := layer.floorplan) and floorplan.has_materials:
        raster = BlockRaster(floorplan, grid)
        block_values = [*[floorplan.conductivity_w_mk] * 3, floorplan.heat_capacity_j_m3k]
        maps = [
            background if values is None else raster.paint_average(values, background)
            for values, background in zip(block_values, maps, strict=True)
        ]
    if not layer.lateral:
        maps[:2] = np.zeros(()), np.zeros(())
    return MaterialMap(*maps)


def _apply_dominant_blocks(layer: Layer, grid: Grid) -> MaterialMap:
    """Return HotSpot's materials: a cell with no dominant block has `layer`'s heat capacity."""
    average, floorplan = _average_materials(layer, grid), layer.floorplan
    if not floorplan or floorplan.conductivity_w_mk is None:
        return average
    assert floorplan.heat_capacity_j_m3k is not None, "a floorplan file states both properties"
    block_w_mk = np.nan_to_num(floorplan.conductivity_w_mk, nan=layer.conductivity_w_mk)
    block_j_m3k = np.nan_to_num(floorplan.heat_capacity_j_m3k, nan=layer.heat_capacity_j_m3k)
    conductivity, capacity = average.z_w_mk, np.full(grid.shape, layer.heat_capacity_j_m3k)
    for block, (cells, coverage) in enumerate(BlockRaster(floorplan, grid).iterate_coverage()):
        conductivity[cells][coverage >= _DOMINANT_COVERAGE] = block_w_mk[block]
        capacity[cells][coverage >= _DOMINANT_COVERAGE] = block_j_m3k[block]
    return MaterialMap(conductivity, conductivity, conductivity, capacity)

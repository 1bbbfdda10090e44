"""A package on a grid, as conductances and heat capacities of cells."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from manywatt.arrays import Floats
from manywatt.errors import InputError
from manywatt.thermal.model.grid import Grid
from manywatt.thermal.model.materials import MaterialMap, map_materials
from manywatt.thermal.model.overhang import (
    LUMPED_CAPACITY_FACTOR,
    OverhangSide,
    build_overhang,
    compute_face_cooling,
)
from manywatt.thermal.model.package import Package
from manywatt.thermal.model.subdivision import Subdivision, subdivide_layers

MAX_LAYER_CELLS = 2**26
MAX_NODES = 2**28


@dataclass(frozen=True)
class Sheet:
    """One plane of nodes. Arrays are [row, column], or have no dimensions where uniform."""

    row_w_per_k: Floats
    """Across a cell, from one row to the next."""
    column_w_per_k: Floats
    vertical_w_per_k: Floats
    """To the next sheet; from the last sheet, to the coolant."""
    capacity_j_per_k: Floats
    side_m: float | None
    """The side of a plate that overhangs the die."""

    @cached_property
    def links_w_per_k(self) -> tuple[Floats, Floats]:
        """The conductances between neighbouring rows, and between neighbouring columns."""
        row, column = self.row_w_per_k, self.column_w_per_k
        if row.ndim == 0:
            return row, column
        return 2 / (1 / row[1:] + 1 / row[:-1]), 2 / (1 / column[:, 1:] + 1 / column[:, :-1])


@dataclass(frozen=True)
class ThermalNetwork:
    """Sheets of cells over the die, from the outer face towards the heat sink."""

    grid: Grid
    sheets: tuple[Sheet, ...]
    front_w_per_k: Floats
    """From a cell of the first sheet to ambient."""
    layer_sheets: list[int]
    """The index of each layer's first sheet, which takes its power and gives its temperature."""
    overhang: list[OverhangSide]
    """HotSpot's lumped nodes. Without them, the overhang of plates is resolved."""

    @property
    def is_uniform(self) -> bool:
        """Whether every sheet is the same in all its cells."""
        arrays = (
            array
            for sheet in self.sheets
            for array in (sheet.row_w_per_k, sheet.vertical_w_per_k, sheet.capacity_j_per_k)
        )
        return not (self.front_w_per_k.ndim or any(array.ndim for array in arrays))

    def truncate_at(self, sheet: int) -> ThermalNetwork:
        """Return the sheets after `sheet`, with `sheet` held at ambient."""
        return replace(
            self,
            sheets=self.sheets[sheet + 1 :],
            front_w_per_k=self.sheets[sheet].vertical_w_per_k,
            layer_sheets=[],
        )


def compute_lateral_outflow_w(links_w_per_k: tuple[Floats, Floats], rise_k: Floats) -> Floats:
    """Return the heat that each cell of one sheet gives to its four neighbours."""
    northward = links_w_per_k[0] * (rise_k[1:] - rise_k[:-1])
    westward = links_w_per_k[1] * (rise_k[:, 1:] - rise_k[:, :-1])
    outflow = np.zeros_like(rise_k)
    outflow[1:] += northward
    outflow[:-1] -= northward
    outflow[:, 1:] += westward
    outflow[:, :-1] -= westward
    return outflow


def build_network(package: Package, grid: Grid) -> ThermalNetwork:
    """Return the resolved network of `package`, or HotSpot's grid network."""
    layers, is_resolved = package.all_layers, package.model == "resolved"
    undivided = [Subdivision(*np.full((2, 1), layer.thickness_m)) for layer in layers]
    subdivisions = subdivide_layers(package) if is_resolved else undivided
    *layer_sheets, sheet_count = np.cumsum(
        [0, *(len(subdivision.thickness_m) for subdivision in subdivisions)]
    ).tolist()
    _validate_size(len(layers), sheet_count, grid)
    validate_plates(package, grid)

    materials = [map_materials(layer, package, grid) for layer in layers]
    capacity_factor = 1.0 if is_resolved else LUMPED_CAPACITY_FACTOR
    sheets = [
        _build_sheet(material, grid, (thickness_m, spacing_m), capacity_factor, layer.side_m)
        for layer, material, subdivision in zip(layers, materials, subdivisions, strict=True)
        for thickness_m, spacing_m in zip(*subdivision, strict=True)
    ]
    secondary, primary = compute_face_cooling(package, grid.width_m * grid.height_m)
    area_m2 = grid.cell_area_m2
    if not is_resolved:
        sheets = _apply_hotspot_options(sheets, package, primary.resistance_k_m2_per_w / area_m2)
    exit_k_per_w = 1 / sheets[-1].vertical_w_per_k + primary.resistance_k_m2_per_w / area_m2
    sheets[-1] = replace(sheets[-1], vertical_w_per_k=1 / exit_k_per_w)
    for index, cooling in (0, secondary), (-1, primary):
        extra_j_per_k = capacity_factor * cooling.capacity_j_per_k_m2 * area_m2
        capacity_j_per_k = sheets[index].capacity_j_per_k + extra_j_per_k
        sheets[index] = replace(sheets[index], capacity_j_per_k=capacity_j_per_k)
    overhang = [] if is_resolved else build_overhang(package, (grid.width_m, grid.height_m))
    front_w_per_k = np.array(area_m2 / secondary.resistance_k_m2_per_w)
    return ThermalNetwork(grid, tuple(sheets), front_w_per_k, layer_sheets, overhang)


def validate_plates(package: Package, grid: Grid) -> None:
    """Raise `InputError` if a plate is smaller than `grid` or, if resolved, an inner plate."""
    for layer in package.all_layers:
        if layer.side_m and max(grid.width_m, grid.height_m) > layer.side_m * (1 + 1e-9):
            raise InputError(
                f"The die, {grid.width_m * 1e3:g} by {grid.height_m * 1e3:g} mm, is larger than "
                f"the {layer.name}, whose side is {layer.side_m * 1e3:g} mm."
            )
    for outer, inner in pairwise(package.board_layers if package.model == "resolved" else ()):
        if (outer.side_m or 0) < (inner.side_m or 0):
            raise InputError(
                f"The {outer.name} is smaller than the {inner.name}, but the resolved model needs "
                "plates that grow away from the die."
            )


def _validate_size(layer_count: int, sheet_count: int, grid: Grid) -> None:
    for count, noun, limit in (
        (layer_count, "layers", MAX_LAYER_CELLS),
        (sheet_count, "resolved sheets", MAX_NODES),
    ):
        if count * grid.rows * grid.columns > limit:
            raise InputError(
                f"{count} {noun} of {grid.rows}x{grid.columns} cells are more than the limit of "
                f"{limit:,} cells. Use a coarser grid."
            )


def _build_sheet(
    material: MaterialMap,
    grid: Grid,
    extent_m: tuple[float, float],
    capacity_factor: float,
    side_m: float | None,
) -> Sheet:
    (thickness_m, spacing_m), aspect = extent_m, grid.cell_width_m / grid.cell_height_m
    return Sheet(
        material.y_w_mk * (thickness_m * aspect),
        material.x_w_mk * (thickness_m / aspect),
        material.z_w_mk * (grid.cell_area_m2 / spacing_m),
        material.heat_capacity_j_m3k * (capacity_factor * thickness_m * grid.cell_area_m2),
        side_m,
    )


def _apply_hotspot_options(
    sheets: list[Sheet], package: Package, cooling_k_per_w: float
) -> list[Sheet]:
    """Centre the nodes, and reproduce HotSpot's two departures from the physics, if requested."""
    if package.centred_nodes:
        halves_k_per_w = [0.5 / sheet.vertical_w_per_k for sheet in sheets]
        halves_k_per_w[0] = 2 * halves_k_per_w[0]
        halves_k_per_w[-1] = halves_k_per_w[-1] + package.reproduce_hotspot * cooling_k_per_w / 2
        for index, (upper, lower) in enumerate(pairwise(halves_k_per_w)):
            sheets[index] = replace(sheets[index], vertical_w_per_k=1 / (upper + lower))
    if package.reproduce_hotspot:
        return [
            replace(sheet, row_w_per_k=sheet.column_w_per_k, column_w_per_k=sheet.row_w_per_k)
            for sheet in sheets
        ]
    return sheets

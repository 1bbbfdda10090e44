"""A linear system together with its inputs and outputs: power and temperature by block or cell."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from manywatt.arrays import Floats
from manywatt.errors import InputError
from manywatt.thermal.model.block_network import build_block_network
from manywatt.thermal.model.floorplan import Floorplan, build_tile_floorplan
from manywatt.thermal.model.grid import Grid
from manywatt.thermal.model.network import build_network, validate_plates
from manywatt.thermal.model.package import Package
from manywatt.thermal.model.raster import BlockRaster
from manywatt.thermal.solvers.mixed import build_grid_system
from manywatt.thermal.solvers.resolved import ResolvedSystem
from manywatt.thermal.solvers.sparse import SparseSystem
from manywatt.thermal.solvers.spectral import transform_to_cells, transform_to_modes
from manywatt.thermal.solvers.system import GridSystem, LinearSolver, LinearSystem


class Discretisation(ABC):
    """Blocks are those of the powered layers, in order. Temperatures are rises above ambient."""

    name: str
    system: LinearSystem
    overhang_node_count: int
    """HotSpot's lumped nodes, which are the last entries of a vector."""
    has_linear_output = True
    """Whether `read_blocks_k` is a linear function."""

    def __init__(self, package: Package, grid: Grid, tiles: tuple[int, int] | None = None) -> None:
        self.package, self.grid, self._tiles = package, grid, tiles

    @cached_property
    def rasters(self) -> list[BlockRaster]:
        """The blocks of each powered layer."""
        package, grid = self.package, self.grid
        if self._tiles:
            floorplan = build_tile_floorplan(self._tiles, (grid.width_m, grid.height_m))
            return [BlockRaster(floorplan, grid)] * len(package.powered)
        return [BlockRaster(floorplan, grid) for floorplan in get_powered_floorplans(package)]

    @cached_property
    def block_names(self) -> tuple[str, ...]:
        """If stacked dies share a name, every name has a prefix such as `layer_0_`."""
        names = tuple(name for raster in self.rasters for name in raster.floorplan.names)
        if len(set(names)) == len(names):
            return names
        layers = zip(self.package.powered, self.rasters, strict=True)
        return tuple(
            f"layer_{index}_{name}" for index, raster in layers for name in raster.floorplan.names
        )

    @cached_property
    def block_area_m2(self) -> Floats:
        return np.concatenate([raster.floorplan.area_m2 for raster in self.rasters])

    @cached_property
    def solve_steady(self) -> LinearSolver:
        return self.system.factorise_matrix()

    def paint_power_mw_mm2(self, power_w: Floats) -> Floats:
        """Convert watts by block to [powered layer, row, column]."""
        maps, start = [], 0
        for raster in self.rasters:
            maps.append(raster.paint_power_mw_mm2(power_w[start : start + raster.cell_counts.size]))
            start += raster.cell_counts.size
        return np.array(maps)

    def sample_blocks(self, powered_k: Floats) -> Floats:
        """Convert [..., powered layer, row, column] to [..., block]."""
        blocks_k = [
            raster.sample_blocks(powered_k[..., index, :, :], self.package.block_mode)
            for index, raster in enumerate(self.rasters)
        ]
        return np.concatenate(blocks_k, axis=-1)

    def read_overhang_k(self, rise_k: Floats) -> Floats:
        return rise_k[len(rise_k) - self.overhang_node_count :]

    def read_block_nodes_k(self, rise_k: Floats) -> Floats | None:
        """Return [layer, block] in the block model."""
        return None

    @abstractmethod
    def build_source_w(self, power_w: Floats) -> Floats:
        """Return the system's right-hand side for watts by block."""

    @abstractmethod
    def read_blocks_k(self, rise_k: Floats) -> Floats:
        """Return each block's rise."""

    @abstractmethod
    def read_layers_k(self, rise_k: Floats, layers: list[int]) -> Floats:
        """Return [layer, row, column] for the indices `layers`."""

    @abstractmethod
    def build_rise_k(self, blocks_k: list[Floats], overhang_k: Floats) -> Floats:
        """Return the vector for absolute temperatures under `get_layer_floorplans`."""


class GridDiscretisation(Discretisation):
    """The resolved model, or HotSpot's grid model."""

    system: GridSystem

    def __init__(self, package: Package, grid: Grid, tiles: tuple[int, int] | None = None) -> None:
        super().__init__(package, grid, tiles)
        self.name = "resolved" if package.model == "resolved" else "hotspot"
        self.network = build_network(package, grid)
        self.system = build_grid_system(self.network, swapped_axes=package.reproduce_hotspot)
        self.overhang_node_count = 2 * sum(
            side.capacity_j_per_k.size for side in self.network.overhang
        )
        self.has_linear_output = package.block_mode in ("avg", "center")
        self._powered_sheets = [self.network.layer_sheets[layer] for layer in package.powered]

    def build_map_source_w(self, power_mw_mm2: Floats) -> Floats:
        """Return the right-hand side for maps on the first powered layers."""
        cell_w = np.multiply(power_mw_mm2, self.grid.cell_w_per_mw_mm2, dtype=np.float64)
        sheets = self._powered_sheets[: len(cell_w)]
        return self.system.scatter_sheets(transform_to_modes(cell_w), sheets)

    def solve_powered_k(self, power_mw_mm2: Floats) -> Floats:
        """Return the steady rise of the powered layers alone, for a map on each of them."""
        modes_w = transform_to_modes(power_mw_mm2 * self.grid.cell_w_per_mw_mm2)
        return transform_to_cells(self._solve_powered_sheets(modes_w))

    @cached_property
    def _solve_powered_sheets(self) -> LinearSolver:
        system, sheets = self.system, self._powered_sheets
        if isinstance(system, ResolvedSystem) and set(sheets) <= set(system.own_sheets):
            return system.condense_sheets(sheets)
        return lambda modes_w: system.gather_sheets(
            self.solve_steady(system.scatter_sheets(modes_w, sheets)), sheets
        )

    def build_source_w(self, power_w: Floats) -> Floats:
        return self.build_map_source_w(self.paint_power_mw_mm2(power_w))

    def read_blocks_k(self, rise_k: Floats) -> Floats:
        return self.sample_blocks(self.read_layers_k(rise_k, self.package.powered))

    def read_layers_k(self, rise_k: Floats, layers: list[int]) -> Floats:
        sheets = [self.network.layer_sheets[layer] for layer in layers]
        return transform_to_cells(self.system.gather_sheets(rise_k, sheets))

    def build_rise_k(self, blocks_k: list[Floats], overhang_k: Floats) -> Floats:
        package = self.package
        cells_k = []
        for floorplan, values_k in zip(get_layer_floorplans(package), blocks_k, strict=True):
            raster = BlockRaster(floorplan, self.grid)
            # HotSpot starts the gaps between blocks at 0 K.
            gaps_k = 0.0 if package.reproduce_hotspot else float(values_k.mean())
            cells_k.append(raster.paint_average(values_k, gaps_k) - package.ambient_k)
        modes_k = transform_to_modes(np.array(cells_k))
        rise_k = self.system.scatter_sheets(modes_k, self.network.layer_sheets)
        self.read_overhang_k(rise_k)[:] = overhang_k - package.ambient_k
        return rise_k


class BlockDiscretisation(Discretisation):
    """HotSpot's block model. Its grid serves only to draw the blocks."""

    def __init__(self, package: Package, grid: Grid) -> None:
        super().__init__(package, grid)
        self.name = "block"
        validate_plates(package, grid)
        self.system = SparseSystem(build_block_network(package))
        self._shape = len(package.all_layers), len(self.block_area_m2)
        self.overhang_node_count = self.system.size - self._shape[0] * self._shape[1]
        self._die = package.powered[0]

    def read_block_nodes_k(self, rise_k: Floats) -> Floats:
        return rise_k[: len(rise_k) - self.overhang_node_count].reshape(self._shape)

    def build_source_w(self, power_w: Floats) -> Floats:
        source_w = np.zeros(self.system.size)
        self.read_block_nodes_k(source_w)[self._die] = power_w
        return source_w

    def read_blocks_k(self, rise_k: Floats) -> Floats:
        return np.array(self.read_block_nodes_k(rise_k)[self._die])

    def read_layers_k(self, rise_k: Floats, layers: list[int]) -> Floats:
        maps_k = []
        for blocks_k in self.read_block_nodes_k(rise_k)[layers]:
            # Only non-negative values can be painted. Gaps show the mean.
            offset_k = blocks_k - blocks_k.min()
            maps_k.append(self.rasters[0].paint_average(offset_k, offset_k.mean()) + blocks_k.min())
        return np.array(maps_k)

    def build_rise_k(self, blocks_k: list[Floats], overhang_k: Floats) -> Floats:
        return np.concatenate([*blocks_k, overhang_k]) - self.package.ambient_k


def discretise_package(
    package: Package, shape: tuple[int, int] | None = None, tiles: tuple[int, int] | None = None
) -> Discretisation:
    """Return the package's model. `shape` or `tiles` replace the block model by a grid model."""
    if not tiles:
        get_powered_floorplans(package)
    grid = package.grid(shape or tiles or package.grid_shape)
    if package.model == "block" and not (shape or tiles):
        return BlockDiscretisation(package, grid)
    return GridDiscretisation(package, grid, tiles)


def get_powered_floorplans(package: Package) -> list[Floorplan]:
    """Return the floorplan of each powered layer. Raise `InputError` if one is missing."""
    if len(package.powered_floorplans) < len(package.powered):
        raise InputError("A layer that dissipates power has no blocks. Give it a floorplan.")
    return package.powered_floorplans


def get_layer_floorplans(package: Package) -> list[Floorplan]:
    """Return a floorplan for every layer: its own, or else the nearest before or after it."""
    layer_floorplans = [layer.floorplan for layer in package.all_layers]
    floorplans = [next(filter(None, layer_floorplans), None) or get_powered_floorplans(package)[0]]
    for floorplan in layer_floorplans:
        floorplans.append(floorplan or floorplans[-1])
    return floorplans[1:]

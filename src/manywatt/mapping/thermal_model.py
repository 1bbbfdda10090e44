"""A chip's cores as tiles of a thermal package: from the power of each core to its temperature."""

import re
from dataclasses import replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from manywatt.arrays import Bools, Floats
from manywatt.chip import Chip
from manywatt.errors import InputError
from manywatt.mapping.thermal_response import ResponseTable, build_response_table
from manywatt.mapping.transient_model import TransientModel
from manywatt.thermal import BlockRaster, Floorplan, HeatSink, Layer, Package, Solution
from manywatt.thermal.model.package import RunSettings
from manywatt.thermal.solvers.discretisation import GridDiscretisation
from manywatt.thermal.solvers.steady import build_solution
from manywatt.threads import limit_blas_threads

DEFAULT_PITCH_M = 1e-3

_BOND = Layer("bond", 20e-6, 4.0, heat_capacity_j_m3k=4e6)
_CELLS_PER_SIDE, _MAX_CELLS_PER_CORE = 160, 16
_SPREADER_MARGIN_M = 7e-3


class Temperatures(NamedTuple):
    """A steady state: each core's mean and hottest cell, and the hottest cell of any die."""

    core_k: Floats
    core_peak_k: Floats
    peak_k: float


def fit_package(chip: Chip, package: Package | None, pitch_m: float | None = None) -> Package:
    """`package` with the chip's die size, and one powered layer for each layer of its cores.

    Cores of a mesh are `pitch_m` apart; by default as the chip states, or else so that they fill
    the package's die, or else 1 mm. The default package is widened where the die needs it.
    """
    if package and package.leakage:
        raise InputError(
            "the package adds HotSpot's leakage, but a design's leakage is its chip's. Switch it "
            "off in the package; the chip's [thermal] section makes leakage rise with temperature."
        )
    package = package and replace(package, settings=RunSettings())
    if not chip.is_mesh:
        if package is None or package.die.floorplan is None or len(package.powered) > 1:
            raise InputError(
                "the temperature of clusters needs a package with one die, and its `floorplan`."
            )
        return replace(package, die_m=package.die_m or package.die.floorplan.die_m)
    mesh = chip.mesh
    if pitch_m is None and chip.thermal and chip.thermal.pitch_mm:
        pitch_m = chip.thermal.pitch_mm * 1e-3
    die_m = package.die_m if package and pitch_m is None else None
    pitch_m = DEFAULT_PITCH_M if pitch_m is None else pitch_m
    die_m = die_m or (mesh.columns * pitch_m, mesh.rows * pitch_m)
    return replace(_stack_dies(package or _build_default_package(die_m), mesh.layers), die_m=die_m)


def build_core_floorplan(chip: Chip, floorplan: Floorplan) -> Floorplan:
    """A block for each core of `chip`, from the block named like the core or like its cluster."""
    blocks = {_normalize_name(name): index for index, name in enumerate(floorplan.names)}
    names, rows = [], []
    for cluster in chip.clusters:
        for index in range(cluster.core_count):
            core_block = blocks.get(_normalize_name(f"{cluster.name}{index}"))
            block = blocks.get(_normalize_name(cluster.name)) if core_block is None else core_block
            if block is None:
                raise InputError(
                    f"the floorplan has no block named {cluster.name}_{index} or {cluster.name}."
                )
            width_m = floorplan.width_m[block] / (cluster.core_count if core_block is None else 1)
            left_m = floorplan.left_m[block] + width_m * index * (core_block is None)
            names.append(f"{cluster.name}_{index}")
            rows.append((left_m, floorplan.bottom_m[block], width_m, floorplan.height_m[block]))
    return Floorplan(tuple(names), *np.array(rows).T.copy())


class ThermalModel:
    """`package` comes from `fit_package`. On a mesh the highest z is next to the cooling."""

    def __init__(self, chip: Chip, package: Package) -> None:
        self.chip, self.package = chip, package
        mesh, floorplan = chip.mesh, package.die.floorplan
        side = _CELLS_PER_SIDE // max(mesh.rows, mesh.columns)
        self._cells = min(max(side, 1), _MAX_CELLS_PER_CORE)
        shape = mesh.rows * self._cells, mesh.columns * self._cells
        self.grid = package.grid(shape if chip.is_mesh else package.grid_shape)
        self._discretisation = GridDiscretisation(package, self.grid, self.grid.shape)
        self.core_blocks, self._other_blocks_mw_mm2 = None, np.zeros(self.grid.shape)
        if floorplan and not chip.is_mesh:
            self.core_blocks = build_core_floorplan(chip, floorplan)
            other_w = list_other_block_power(chip, floorplan)
            self._other_blocks_mw_mm2 = BlockRaster(floorplan, self.grid).paint_power_mw_mm2(
                other_w
            )
        self.transient = TransientModel(chip.mesh, package, self.core_blocks, self.grid.shape)
        with limit_blas_threads():  # The first solves factorise, and reject too weak a cooling.
            self.solve_layers(np.ones(chip.core_count))
            self.compute_temperatures(np.ones(chip.core_count))

    def build_power_map(self, core_w: Floats, uniform_w: float = 0.0) -> Floats:
        """mW/mm2 at [die, row, column], with `uniform_w` spread evenly over all dies."""
        grid, cells = self.grid, self._cells
        if self.core_blocks:
            density = (
                BlockRaster(self.core_blocks, grid).paint_power_mw_mm2(core_w)[None]
                + self._other_blocks_mw_mm2
            )
        else:
            tiles = core_w.reshape(self.chip.mesh.shape) / (cells**2 * grid.cell_w_per_mw_mm2)
            density = tiles.repeat(cells, axis=1).repeat(cells, axis=2)
        return density + uniform_w / (density.size * grid.cell_w_per_mw_mm2)

    def solve_layers(self, core_w: Floats, uniform_w: float = 0.0) -> Solution:
        """The steady state of every layer when each of the chip's cores draws `core_w`."""
        power, model = self.build_power_map(core_w, uniform_w), self._discretisation
        return build_solution(model, model.build_map_source_w(power), power)

    def compute_temperatures(self, core_w: Floats, uniform_w: float = 0.0) -> Temperatures:
        """`solve_layers` for the dies alone, which is several times faster."""
        die_k = self._discretisation.solve_powered_k(self.build_power_map(core_w, uniform_w))
        die_k += self.package.ambient_k
        return Temperatures(
            self.reduce_tiles(die_k, "avg"), self.reduce_tiles(die_k, "max"), float(die_k.max())
        )

    def reduce_tiles(self, die_k: Floats, mode: Literal["avg", "max"]) -> Floats:
        """One temperature for each core, from those at [die, row, column]."""
        if self.core_blocks:
            return BlockRaster(self.core_blocks, self.grid).sample_blocks(die_k[0], mode)
        layers, rows, columns = self.chip.mesh.shape
        tiles = die_k.reshape(layers, rows, self._cells, columns, self._cells)
        # NumPy is slow along a short last axis, so the cells of each row move to the front.
        reduce = np.add.reduce if mode == "avg" else np.maximum.reduce
        tile_k: Floats = reduce(np.moveaxis(reduce(tiles, axis=2), 3, 0).copy()).ravel()
        return tile_k / self._cells**2 if mode == "avg" else tile_k

    @cached_property
    def response_table(self) -> ResponseTable:
        """Approximate responses between all sites of a mesh."""

        def solve_tiles(core_w: Floats) -> tuple[Floats, float]:
            core_k, _, peak_k = self.compute_temperatures(core_w)
            return core_k, peak_k

        return build_response_table(self.chip.mesh, solve_tiles)

    @cached_property
    def uniform_response(self) -> Floats:
        """Each core's rise in K/W from power that is spread evenly over the dies of a mesh."""
        core_k = self.compute_temperatures(np.zeros(self.chip.core_count), 1.0).core_k
        return core_k - self.package.ambient_k


def list_other_block_power(chip: Chip, floorplan: Floorplan) -> Floats:
    """The power that the floorplan states for each block that holds no core of `chip`."""
    stated_w = 0.0 if floorplan.power_w is None else floorplan.power_w
    return np.where(mark_other_blocks(chip, floorplan), stated_w, 0.0)


def mark_other_blocks(chip: Chip, floorplan: Floorplan) -> Bools:
    """Whether each block holds no core of `chip`."""
    core_names = {
        _normalize_name(f"{cluster.name}{index}")
        for cluster in chip.clusters
        for index in ("", *range(cluster.core_count))
    }
    return np.array([_normalize_name(name) not in core_names for name in floorplan.names])


def _normalize_name(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def _build_default_package(die_m: tuple[float, float]) -> Package:
    side_m = max(HeatSink().spreader_side_m, min(max(die_m), 0.98) + 2 * _SPREADER_MARGIN_M)
    return Package(heat_sink=HeatSink(spreader_side_m=side_m, sink_side_m=2 * side_m))


def _stack_dies(package: Package, die_count: int) -> Package:
    """A package for one die gets a copy of that die, and a bond, for each further one."""
    if len(package.powered) == die_count:
        return package
    if len(package.powered) > 1:
        raise InputError(
            f"The package has {len(package.powered)} layers that dissipate power, but the chip "
            f"has {die_count} of cores."
        )
    first = package.powered[0]
    stack = [
        layer for z in range(die_count) for layer in (_BOND, replace(package.die, name=f"die {z}"))
    ]
    return replace(
        package, layers=(*package.layers[:first], *stack[1:], *package.layers[first + 1 :])
    )

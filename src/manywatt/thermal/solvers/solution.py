"""The temperatures of a package at one time."""

from dataclasses import dataclass
from typing import Any

from manywatt.arrays import Floats
from manywatt.thermal.model.grid import Grid
from manywatt.thermal.model.package import Package
from manywatt.thermal.model.raster import BlockRaster


@dataclass(frozen=True)
class Solution:
    package: Package
    model: str
    """The model that was solved: `resolved`, `hotspot` or `block`."""
    grid: Grid
    power_mw_mm2: Floats
    """[powered layer, row, column], including any leakage."""
    temperature_k: Floats
    """[layer, row, column] over the die, including the spreader and the sink."""
    overhang_k: Floats
    """HotSpot's lumped nodes, in its order. Empty on a bare die and in the resolved model."""
    heat_out_w: float
    """The heat that reaches ambient, computed from the temperatures."""
    leakage_w: float = 0.0
    block_nodes_k: Floats | None = None
    """The block model's [layer, block], of which `temperature_k` is a rasterisation."""

    @property
    def power_w(self) -> float:
        return self.grid.integrate_power_w(self.power_mw_mm2)

    @property
    def peak_k(self) -> float:
        nodes_k = self.temperature_k if self.block_nodes_k is None else self.block_nodes_k
        return float(nodes_k.max())

    def block_temperatures_k(self, layer: int) -> dict[str, float]:
        """Return the temperature of each block of layer `layer`. Empty if it has no floorplan."""
        floorplan = self.package.all_layers[layer].floorplan
        if floorplan is None:
            return {}
        blocks_k = self.sample_layer_k(layer, BlockRaster(floorplan, self.grid))
        return dict(zip(floorplan.names, blocks_k.tolist(), strict=True))

    def sample_layer_k(self, layer: int, raster: BlockRaster) -> Floats:
        """Return the temperature of layer `layer` under each block of `raster`."""
        if self.block_nodes_k is not None and raster.floorplan is self.package.die.floorplan:
            blocks_k: Floats = self.block_nodes_k[layer]
            return blocks_k
        return raster.sample_blocks(self.temperature_k[layer], self.package.block_mode)

    def build_summary(self) -> dict[str, Any]:
        layers = zip(self.package.all_layers, self.temperature_k, strict=True)
        return {
            "model": self.model,
            "rows": self.grid.rows,
            "columns": self.grid.columns,
            "power_w": self.power_w,
            "leakage_w": self.leakage_w,
            "heat_out_w": self.heat_out_w,
            "ambient_k": self.package.ambient_k,
            "peak_k": self.peak_k,
            "layers": [
                {
                    "name": layer.name,
                    "min_k": float(temperature_k.min()),
                    "mean_k": float(temperature_k.mean()),
                    "max_k": float(temperature_k.max()),
                    "block_k": self.block_temperatures_k(index),
                }
                for index, (layer, temperature_k) in enumerate(layers)
            ],
        }

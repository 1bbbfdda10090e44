"""Named rectangles on a die."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from manywatt.arrays import Floats

BlockMode = Literal["avg", "min", "max", "center"]


@dataclass(frozen=True, eq=False)
class Floorplan:
    """Blocks, measured from the die's bottom left corner. They may leave gaps or overlap."""

    names: tuple[str, ...]
    left_m: Floats
    bottom_m: Floats
    width_m: Floats
    height_m: Floats
    conductivity_w_mk: Floats | None = None
    """Each block's own conductivity, NaN where it is the layer's; None where no block has one."""
    power_w: Floats | None = None
    """Each block's power, where the floorplan states it."""
    heat_capacity_j_m3k: Floats | None = None
    """Each block's own heat capacity, in the form of `conductivity_w_mk`."""

    @property
    def die_m(self) -> tuple[float, float]:
        """The width and height that contain every block."""
        right, top = self.left_m + self.width_m, self.bottom_m + self.height_m
        return float(right.max()), float(top.max())

    @property
    def origin_m(self) -> tuple[float, float]:
        """The bottom left corner of the blocks' bounding box."""
        return float(self.left_m.min()), float(self.bottom_m.min())

    @property
    def area_m2(self) -> Floats:
        return self.width_m * self.height_m

    @property
    def has_materials(self) -> bool:
        return self.conductivity_w_mk is not None or self.heat_capacity_j_m3k is not None

    def move_origin(self, x_m: float, y_m: float) -> Floorplan:
        """Return the same blocks, measured from the point (`x_m`, `y_m`)."""
        return replace(self, left_m=self.left_m - x_m, bottom_m=self.bottom_m - y_m)


def build_tile_floorplan(shape: tuple[int, int], die_m: tuple[float, float]) -> Floorplan:
    """Return equal tiles in row-major order, with row 0 at the top.

    Args:
        shape: The rows and columns of tiles.
        die_m: The die's width and height.
    """
    rows, columns = np.indices(shape, np.float64).reshape(2, -1)
    width_m, height_m = die_m[0] / shape[1], die_m[1] / shape[0]
    return Floorplan(
        tuple(f"tile_{row}_{column}" for row, column in np.ndindex(shape)),
        columns * width_m,
        (shape[0] - 1 - rows) * height_m,
        np.full(rows.size, width_m),
        np.full(rows.size, height_m),
    )

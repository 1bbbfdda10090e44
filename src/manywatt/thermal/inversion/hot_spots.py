"""The hot spots of a power map."""

from dataclasses import dataclass

import numpy as np
lazy from scipy import ndimage

from manywatt.arrays import Floats
from manywatt.thermal.model.grid import Grid

_MIN_PEAK_RATIO = 1.25
_MAX_CANDIDATES = 25


@dataclass(frozen=True)
class HotSpot:
    """A peak, and the connected area that is above half way from the map's mean to that peak.

    Its centre is measured from the die's bottom left corner, as a floorplan is.
    """

    x_mm: float
    y_mm: float
    peak_mw_mm2: float
    power_w: float
    area_mm2: float


def find_hot_spots(power_mw_mm2: Floats, grid: Grid, *, max_count: int = 5) -> list[HotSpot]:
    """Return at most `max_count`, highest first, omitting any that touches a higher one."""
    mean = float(power_mw_mm2.mean())
    assigned = np.zeros(grid.shape, bool)
    spots: list[HotSpot] = []
    for _ in range(_MAX_CANDIDATES):
        peak_index = np.unravel_index(np.argmax(np.where(assigned, -1, power_mw_mm2)), grid.shape)
        peak = float(power_mw_mm2[peak_index])
        if len(spots) == max_count or peak <= _MIN_PEAK_RATIO * mean:
            break
        labels, _ = ndimage.label(power_mw_mm2 >= (peak + mean) / 2)
        region = labels == labels[peak_index]
        if not assigned[region].any():
            rows, columns = np.nonzero(region)
            region_power = power_mw_mm2[region]
            x_m = np.average(columns + 0.5, weights=region_power) * grid.cell_width_m
            y_m = grid.height_m - np.average(rows + 0.5, weights=region_power) * grid.cell_height_m
            area_mm2 = len(region_power) * grid.cell_area_m2 * 1e6
            spots.append(
                HotSpot(
                    float(x_m * 1e3),
                    float(y_m * 1e3),
                    peak,
                    grid.integrate_power_w(region_power),
                    area_mm2,
                )
            )
        assigned |= region
    return spots

"""The least-squares fit of an image by blocks of uniform power."""

import math

import numpy as np

from manywatt.arrays import Floats
from manywatt.thermal.model.floorplan import Floorplan
from manywatt.thermal.model.grid import Grid
from manywatt.thermal.model.raster import BlockRaster
from manywatt.thermal.solvers.spectral import transform_to_modes

MAX_FITTED_BLOCKS = 1024

_MAX_FITTED_CELLS = 128 * 128
_MIN_GAP_FRACTION = 0.005


def coarsen_grid(grid: Grid) -> Grid:
    """Return `grid`, or a coarser grid over the same die on which a fit is fast."""
    factor = math.sqrt(max(grid.rows * grid.columns / _MAX_FITTED_CELLS, 1))
    rows, columns = (math.ceil(count / factor) for count in grid.shape)
    return Grid(rows, columns, grid.width_m, grid.height_m)


def resample_cells(values: Floats, shape: tuple[int, int]) -> Floats:
    """Return the area average of [row, column] over `shape` cells."""
    if values.shape == shape:
        return values
    rows, columns = (
        np.diff(
            np.clip(np.linspace(0, new_count, old_count + 1) - np.arange(new_count)[:, None], 0, 1)
        )
        for old_count, new_count in zip(values.shape, shape, strict=True)
    )
    resampled: Floats = rows @ values @ columns.T
    return resampled


def build_block_modes(floorplan: Floorplan, grid: Grid) -> Floats:
    """Return [block, mode] for one watt in each block, then in the gaps if there are any."""
    raster, block_count = BlockRaster(floorplan, grid), len(floorplan.names)
    maps = [raster.paint_power_mw_mm2(power_w) for power_w in np.eye(block_count)]
    gaps = np.maximum(1 - raster.paint_values(np.ones(block_count)), 0)
    if gaps.mean() > _MIN_GAP_FRACTION:
        maps.append(gaps / grid.integrate_power_w(gaps))
    return transform_to_modes(np.array(maps)).reshape(len(maps), -1)


def fit_blocks(design: Floats, observed: Floats, scale_w: float) -> tuple[Floats, Floats]:
    """Return the blocks' watts and their standard deviations.

    Args:
        design: [block, observation], in units of the observations' noise.
        observed: The observations, in the same units.
        scale_w: A weak prior on each power, for blocks that the image cannot separate.
    """
    gram = design @ design.T
    gram += np.eye(len(gram)) * max(scale_w**-2, 1e-12 * gram.diagonal().max())
    covariance = np.linalg.inv(gram)
    return covariance @ (design @ observed), np.sqrt(covariance.diagonal())

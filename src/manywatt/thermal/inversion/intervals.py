"""Block powers with 90% intervals, from the image's noise and the package's uncertainty."""

import numpy as np

from manywatt.arrays import Floats
from manywatt.thermal.inversion.block_fit import (
    build_block_modes,
    coarsen_grid,
    fit_blocks,
    resample_cells,
)
from manywatt.thermal.inversion.parameters import COVERAGE_DEVIATIONS, list_perturbations
from manywatt.thermal.inversion.surface import SurfaceModel
from manywatt.thermal.model.floorplan import Floorplan
from manywatt.thermal.model.grid import Grid
from manywatt.thermal.model.package import Package
from manywatt.thermal.model.raster import BlockRaster
from manywatt.thermal.solvers.spectral import transform_to_modes
from manywatt.thermal.solvers.steady import Solver

# The discretisation error of a block's power, relative to that power.
_MODEL_DEVIATION = 0.005
# The residual, in units of the noise, up to which uniform blocks explain an image.
_MAX_UNIFORM_MISFIT = 1.5


class BlockEstimator:
    """Set up once for a package and an image size."""

    def __init__(
        self, package: Package, floorplan: Floorplan, grid: Grid, tolerance: float | None
    ) -> None:
        self._package, self._grid = package, coarsen_grid(grid)
        self._noise_factor = np.sqrt(np.prod(self._grid.shape) / np.prod(grid.shape))
        self._raster = BlockRaster(floorplan, self._grid)
        self._block_modes = build_block_modes(floorplan, self._grid)
        self._solver, self._surface = Solver(package, self._grid), SurfaceModel(package, self._grid)
        self._perturbations = [
            (SurfaceModel(variant, self._grid), variant.ambient_k, factor)
            for variant, factor in list_perturbations(package, tolerance)
        ]

    def estimate_blocks_w(
        self, image_k: Floats, noise_k: float, power_mw_mm2: Floats, map_w: Floats
    ) -> tuple[Floats, Floats]:
        """Return each block's power and half width. `map_w` integrates `power_mw_mm2` by block."""
        image_k, power = (
            resample_cells(values, self._grid.shape) for values in (image_k, power_mw_mm2)
        )
        exact = self._surface.compute_exact_power(image_k - self._package.ambient_k)
        weights = self._surface.gain_k_per_mw_mm2.ravel() / (noise_k * self._noise_factor)
        observed, total_w = transform_to_modes(exact).ravel(), self._grid.integrate_power_w(power)
        fitted_w, noise_w = fit_blocks(self._block_modes * weights, observed * weights, total_w)
        misfit = np.sqrt(np.mean(((observed - fitted_w @ self._block_modes) * weights) ** 2))
        fitted_w, noise_w = np.maximum(fitted_w[: len(map_w)], 0), noise_w[: len(map_w)]
        # The fit has no regularisation bias, but it needs uniform blocks that the pixels resolve.
        is_fit_better = (misfit < _MAX_UNIFORM_MISFIT) & (noise_w < 0.2 * map_w)
        block_w = np.where(is_fit_better, fitted_w, map_w)
        errors_w = [noise_w, fitted_w - map_w, _MODEL_DEVIATION * block_w]
        clean_k = self._solver.surface_k(power)
        nominal = self._surface.compute_exact_power(clean_k - self._package.ambient_k)
        for surface, ambient_k, factor in self._perturbations:
            change = surface.compute_exact_power(clean_k - ambient_k) - nominal
            errors_w.append(factor * self._raster.sum_cells(change) * self._grid.cell_w_per_mw_mm2)
        return block_w, COVERAGE_DEVIATIONS * np.linalg.norm(errors_w, axis=0)

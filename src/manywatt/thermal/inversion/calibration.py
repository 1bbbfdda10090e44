"""Fitting a package to images of a die whose total power is known."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
lazy from scipy.optimize import minimize_scalar

from manywatt.arrays import Floats
from manywatt.errors import InputError
from manywatt.thermal.inversion.block_fit import (
    MAX_FITTED_BLOCKS,
    build_block_modes,
    coarsen_grid,
    resample_cells,
)
from manywatt.thermal.inversion.dead_pixels import repair_image
from manywatt.thermal.inversion.inverter import compute_rise_k
from manywatt.thermal.inversion.noise import estimate_noise
from manywatt.thermal.inversion.parameters import COVERAGE_DEVIATIONS, DEFAULT_PACKAGE_TOLERANCE
from manywatt.thermal.inversion.shape_misfit import FlatnessMisfit, FloorplanMisfit, ShapeMisfit
from manywatt.thermal.inversion.spreading import Measurements, SpreadingFit, fit_spreading
from manywatt.thermal.inversion.surface import SurfaceModel
from manywatt.thermal.model.grid import Grid
from manywatt.thermal.model.package import MIN_PLAUSIBLE_K, HeatSink, Layer, Package
from manywatt.thermal.solvers.spectral import transform_to_modes
from manywatt.threads import limit_blas_threads

BARE_DIE = Package(
    layers=(Layer("die", 500e-6, 130.0, powered=True),),
    heat_sink=None,
    convection_k_per_w=10.0,
    ambient_k=298.15,
    block_mode="avg",
)
"""The start for a package of which nothing is known."""

# Powers that differ by less would extrapolate to the ambient temperature from too far.
_MIN_POWER_SPREAD = 0.2
_LOG_RESISTANCE_RANGE = (-12.0, 14.0)
_UNKNOWN_LAYER_DEVIATION = 0.7
_MAX_SHAPE_IMAGES = 3
_MIN_SHAPE_SIDE = 16
_MAX_MISFIT = 2.0
# A heat sink is added to a bare die only if it lowers the cost by this much.
_MIN_COST_DECREASE = 10.0


@dataclass(frozen=True)
class Calibration:
    package: Package
    fitted_ambient: bool
    known_w: Floats
    fitted_w: Floats
    """The total that the fitted package finds in each image."""
    mean_k: Floats
    fitted_spreading: bool
    """False where no package explains the images by uniform blocks, so the layers were kept."""

    @property
    def worst_error(self) -> float:
        """As a fraction of the largest known power."""
        return float(np.abs(self.fitted_w - self.known_w).max() / self.known_w.max())

    def build_summary(self) -> dict[str, Any]:
        return {
            "convection_k_per_w": self.package.convection_k_per_w,
            "ambient_k": self.package.ambient_k,
            "fitted_ambient": self.fitted_ambient,
            "fitted_spreading": self.fitted_spreading,
            "worst_error": self.worst_error,
            "known_w": self.known_w.tolist(),
            "fitted_w": self.fitted_w.tolist(),
            "mean_k": self.mean_k.tolist(),
            "layers": [
                {key: getattr(layer, key) for key in ("name", "thickness_m", "conductivity_w_mk")}
                for layer in self.package.all_layers
            ],
        }


def can_fit_ambient(known_w: Sequence[float]) -> bool:
    """Whether these powers determine the ambient temperature as well as the cooling."""
    return max(known_w) - min(known_w) >= _MIN_POWER_SPREAD * max(known_w)


def calibrate_package(
    images_k: Sequence[Floats] | Floats,
    known_w: Sequence[float],
    package: Package,
    *,
    fit_ambient: bool = False,
    fit_layers: bool = True,
    is_unknown: bool = False,
) -> Calibration:
    """Return the package under which the images have these totals and uniform blocks.

    Args:
        images_k: [image, row, column] in kelvin, with NaN for a missing pixel.
        known_w: The die's power in each image.
        package: The start. The floorplan of its die, if any, gives the blocks.
        fit_ambient: Whether to fit the ambient temperature.
        fit_layers: Whether to fit the layers to the images' shape, or only the cooling.
        is_unknown: Whether `package` is only a guess, so that a heat sink may be added to it.
    """
    powers_w = _validate_powers(known_w, len(images_k), fit_ambient)
    grid = package.grid(np.shape(images_k[0]))
    package = replace(package, uncertainty=None)
    deviation = _UNKNOWN_LAYER_DEVIATION if is_unknown else DEFAULT_PACKAGE_TOLERANCE
    problem = _Problem(images_k, powers_w, grid, fit_ambient, deviation)
    with limit_blas_threads():
        start = problem.fit_cooling(package)
        starts = [start]
        if is_unknown and package.heat_sink is None:
            with suppress(InputError):  # the images are too cool for the assumed heat sink
                starts.append(problem.fit_cooling(_add_heat_sink(start, grid)))
        can_fit_layers = fit_layers and min(grid.shape) >= _MIN_SHAPE_SIDE
        fit = problem.fit_layers(starts) if can_fit_layers else None
        fitted = fit.package if fit else problem.estimate_uncertainty(start)
        images = problem.prepare_images(fitted)
        rises_k = (image_k - fitted.ambient_k for image_k in images)
        fitted_w = SurfaceModel(fitted, problem.grid).compute_totals_w(rises_k)
    mean_k = np.mean(images, axis=(1, 2))
    return Calibration(fitted, fit_ambient, powers_w, fitted_w, mean_k, fit is not None)


class _Problem:
    def __init__(
        self,
        images_k: Sequence[Floats] | Floats,
        known_w: Floats,
        grid: Grid,
        fit_ambient: bool,
        prior_deviation: float,
    ) -> None:
        self._images_k, self._known_w, self._image_grid = images_k, known_w, grid
        self._fit_ambient, self._prior_deviation = fit_ambient, prior_deviation
        self.grid = coarsen_grid(grid)

    def prepare_images(self, package: Package) -> list[Floats]:
        """Return the images on `grid`, without the pixels that are dead under `package`."""
        surface = SurfaceModel(package, self._image_grid)
        rises_k = (compute_rise_k(image, package, self._image_grid) for image in self._images_k)
        repaired = (repair_image(rise_k, surface)[0] for rise_k in rises_k)
        return [resample_cells(rise_k, self.grid.shape) + package.ambient_k for rise_k in repaired]

    def fit_cooling(self, package: Package) -> Package:
        """Return `package` with the resistance, and perhaps the ambient, that fit the totals."""
        rises_k = [image_k - package.ambient_k for image_k in self.prepare_images(package)]

        def evaluate_resistance(log_resistance: float) -> tuple[float, Package]:
            trial = replace(
                package, convection_k_per_w=math.exp(log_resistance), film_k_m2_per_w=0.0
            )
            totals_w = SurfaceModel(trial, self.grid).compute_totals_w(
                [*rises_k, 0 * rises_k[0] + 1]
            )
            errors_w = totals_w[:-1] - self._known_w
            excess_w = errors_w.mean() if self._fit_ambient else 0.0
            ambient_k = float(np.clip(package.ambient_k + excess_w / totals_w[-1], 1, 1000))
            return float(np.sum((errors_w - excess_w) ** 2)), replace(trial, ambient_k=ambient_k)

        # The totals fall as the resistance grows, so the squared error has one minimum.
        log_resistance = minimize_scalar(
            lambda point: evaluate_resistance(point)[0],
            bounds=_LOG_RESISTANCE_RANGE,
            options={"xatol": 1e-5},
        ).x
        fitted = evaluate_resistance(log_resistance)[1]
        _validate_cooling(log_resistance, fitted.ambient_k if self._fit_ambient else math.inf)
        return fitted

    def fit_layers(self, starts: list[Package]) -> SpreadingFit | None:
        """Return the lowest-cost fit from `starts`, or None if its misfit reaches `_MAX_MISFIT`."""
        floorplan = starts[0].die.floorplan
        has_blocks = floorplan is not None and len(floorplan.names) <= MAX_FITTED_BLOCKS
        for use_floorplan in (True, False) if has_blocks else (False,):
            # The last start is the most general. Its fit gives a cleaner view of the images.
            initial_fit = self._fit_measurements(
                starts[-1], self._prepare_measurements(starts[-1], use_floorplan)
            )
            measurements = self._prepare_measurements(initial_fit.package, use_floorplan)
            best, *other_fits = (self._fit_measurements(start, measurements) for start in starts)
            for fit in other_fits:
                best = fit if fit.cost + _MIN_COST_DECREASE < best.cost else best
            if best.misfit < _MAX_MISFIT:
                return best
        return None

    def estimate_uncertainty(self, package: Package) -> Package:
        """Return `package` with the uncertainty that the totals alone leave."""
        measurements = Measurements(self.grid, self.prepare_images(package), self._known_w, {})
        deviation = self._prior_deviation / COVERAGE_DEVIATIONS
        fit = fit_spreading(package, measurements, deviation, fit_ambient=self._fit_ambient)
        return replace(package, uncertainty=fit.package.uncertainty)

    def _fit_measurements(self, start: Package, measurements: Measurements) -> SpreadingFit:
        return fit_spreading(
            start, measurements, self._prior_deviation, fit_ambient=self._fit_ambient
        )

    def _prepare_measurements(self, start: Package, use_floorplan: bool) -> Measurements:
        """Return the images and their misfits. Dead pixels, noise and steps depend on `start`."""
        images_k = self.prepare_images(start)
        surface, floorplan = SurfaceModel(start, self.grid), start.die.floorplan
        block_modes = (
            build_block_modes(floorplan, self.grid) if use_floorplan and floorplan else None
        )
        misfits: dict[int, ShapeMisfit] = {}
        for index in np.argsort(-self._known_w)[:_MAX_SHAPE_IMAGES].tolist():
            rise_k = images_k[index] - start.ambient_k
            power = surface.compute_exact_power(rise_k)
            gain = surface.gain_k_per_mw_mm2
            noise_k = estimate_noise(transform_to_modes(power) * gain, gain).deviation_k
            misfits[index] = (
                FlatnessMisfit(power, gain, noise_k)
                if block_modes is None
                else FloorplanMisfit(block_modes, rise_k, noise_k, self._known_w.max())
            )
        return Measurements(self.grid, images_k, self._known_w, misfits)


def _add_heat_sink(package: Package, grid: Grid) -> Package:
    """Return `package` with a thinned die on the built-in interface, spreader and sink."""
    side_m = max(HeatSink().spreader_side_m, min(1.5 * max(grid.width_m, grid.height_m), 1))
    heat_sink = HeatSink(spreader_side_m=side_m, sink_side_m=2 * side_m)
    layers = replace(package.die, thickness_m=package.die.thickness_m / 2), Package().layers[1]
    return replace(package, layers=layers, heat_sink=heat_sink)


def _validate_powers(known_w: Sequence[float], image_count: int, fit_ambient: bool) -> Floats:
    powers_w = np.array(known_w, dtype=float)
    if len(powers_w) != image_count:
        raise InputError(
            f"The number of frames is {image_count} and the number of powers {len(powers_w)}. "
            "Give one power a frame."
        )
    if not (((powers_w >= 0) & (powers_w <= 1e6)).all() and powers_w.any()):
        raise InputError("Each power must be 0 to 1e6 W, and at least one more than 0.")
    if fit_ambient and not can_fit_ambient(known_w):
        raise InputError(
            "The ambient temperature is not known. Give it, or give frames whose powers differ "
            f"by at least {_MIN_POWER_SPREAD:.0%}."
        )
    return powers_w


def _validate_cooling(log_resistance: float, ambient_k: float) -> None:
    low, high = _LOG_RESISTANCE_RANGE
    if log_resistance < low + 1:
        raise InputError(
            "The frames are too cool for their power, even with perfect cooling. Check the "
            "powers, the ambient temperature, the die's size and the package's layers."
        )
    if log_resistance > high - 1:
        raise InputError(
            "The frames do not grow warmer with their power. Check the order of the powers "
            "and the ambient temperature."
        )
    if ambient_k < MIN_PLAUSIBLE_K:
        raise InputError(
            f"These frames and powers would put the coolant at {ambient_k:.0f} K. Check the "
            "powers, or give the ambient temperature."
        )

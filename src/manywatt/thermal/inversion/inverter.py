"""From a thermal image of a die to its power map."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from manywatt.arrays import Floats
from manywatt.errors import InputError
from manywatt.progress import Progress, ignore_progress
from manywatt.thermal.inversion import boundary
from manywatt.thermal.inversion.block_fit import MAX_FITTED_BLOCKS
from manywatt.thermal.inversion.dead_pixels import repair_image
from manywatt.thermal.inversion.hot_spots import HotSpot, find_hot_spots
from manywatt.thermal.inversion.intervals import BlockEstimator
from manywatt.thermal.inversion.laplacian import PUBLISHED_CUTOFF, compute_laplacian_power
from manywatt.thermal.inversion.noise import estimate_noise
from manywatt.thermal.inversion.regularisation import Observation, compute_regularised_power
from manywatt.thermal.inversion.surface import SurfaceModel
from manywatt.thermal.model.grid import Grid
from manywatt.thermal.model.package import Package
from manywatt.thermal.model.raster import BlockRaster
from manywatt.thermal.solvers.spectral import transform_to_cells, transform_to_modes
from manywatt.thermal.solvers.steady import Solver
from manywatt.threads import map_in_threads

METHODS = ("regularised", "laplacian")
BORDERS = ("auto", "insulated", "open")
MIN_SIDE = 4

_MIN_CONTRAST = 1e-6
_POOR_FIT_RATIO = 3.0
_NEGLIGIBLE_RESIDUAL_K = 0.01


@dataclass(frozen=True, eq=False)
class Inversion:
    """One image's power map. Derived results are computed on first use."""

    inverter: Inverter
    power_mw_mm2: Floats
    image_k: Floats
    """With its dead pixels filled in."""
    dead_pixels: int
    noise_k: float | None = None
    open_border: bool = False

    @property
    def total_w(self) -> float:
        return self.inverter.grid.integrate_power_w(self.power_mw_mm2)

    @cached_property
    def residual_k(self) -> Floats:
        """`image_k` minus the image simulated from `power_mw_mm2`."""
        return self.image_k - self.inverter.render_image_k(self.power_mw_mm2)

    @property
    def residual_rms_k(self) -> float:
        return float(np.sqrt(np.mean(self.residual_k**2)))

    @property
    def poor_fit(self) -> bool:
        """Whether `residual_rms_k` exceeds `_POOR_FIT_RATIO` times `noise_k`."""
        threshold_k = max(_POOR_FIT_RATIO * (self.noise_k or math.inf), _NEGLIGIBLE_RESIDUAL_K)
        return self.residual_rms_k > threshold_k

    @cached_property
    def hot_spots(self) -> list[HotSpot]:
        return find_hot_spots(self.power_mw_mm2, self.inverter.grid)

    @property
    def block_power_w(self) -> dict[str, float]:
        """Empty where the package's die has no floorplan."""
        names, power_w, _ = self._block_estimate
        return dict(zip(names, power_w.tolist(), strict=True))

    @property
    def block_interval_w(self) -> dict[str, tuple[float, float]]:
        """Each block's 90% interval. Empty where the inverter has no `block_estimator`."""
        names, power_w, half_w = self._block_estimate
        if half_w is None:
            return {}
        bounds_w = np.maximum([power_w - half_w, power_w + half_w], 0).T.tolist()
        return dict(zip(names, map(tuple, bounds_w), strict=True))

    @cached_property
    def _block_estimate(self) -> tuple[tuple[str, ...], Floats, Floats | None]:
        """The blocks' names, powers and half widths."""
        floorplan, estimator = self.inverter.package.die.floorplan, self.inverter.block_estimator
        if floorplan is None:
            return (), np.zeros(0), None
        map_w = BlockRaster(floorplan, self.inverter.grid).integrate_power_w(self.power_mw_mm2)
        if estimator is None or self.noise_k is None:
            return floorplan.names, map_w, None
        noise_k = max(self.noise_k, self.residual_rms_k)
        estimate = estimator.estimate_blocks_w(self.image_k, noise_k, self.power_mw_mm2, map_w)
        return floorplan.names, *estimate

    def build_summary(self) -> dict[str, Any]:
        return {
            "method": self.inverter.method,
            "rows": self.inverter.grid.rows,
            "columns": self.inverter.grid.columns,
            "total_power_w": self.total_w,
            "peak_mw_mm2": float(self.power_mw_mm2.max()),
            "residual_rms_k": self.residual_rms_k,
            "noise_k": self.noise_k,
            "poor_fit": self.poor_fit,
            "dead_pixels": self.dead_pixels,
            "open_border": self.open_border,
            "hot_spots": [asdict(spot) for spot in self.hot_spots],
            "block_power_w": self.block_power_w,
            "block_interval_w": self.block_interval_w,
        }


@dataclass(frozen=True, eq=False)
class Inverter:
    """A package and a camera, set up once for any number of images. Threads may share it."""

    package: Package
    grid: Grid
    method: str = "regularised"
    cutoff: int = PUBLISHED_CUTOFF
    """The highest DCT index that the Laplacian method keeps."""
    noise_k: float | None = None
    """A pixel's standard deviation. By default it is read from each image."""
    smoothing: float = 1.0
    """Multiplies the weight that the regularised method picks."""
    blur_m: float = 0.0
    """The standard deviation of the lens's Gaussian blur, on the die."""
    border: str = "auto"
    find_stuck: bool | None = None
    """Whether to fill in stuck pixels as well as missing ones. By default, unless Laplacian."""
    seed: int = 0
    package_tolerance: float | None = None
    """The relative error of the package's values, for intervals. By default that of its
    calibration, or else 20%."""

    def __post_init__(self) -> None:
        for name, value, choices in (
            ("method", self.method, METHODS),
            ("border", self.border, BORDERS),
        ):
            if value not in choices:
                raise InputError(f"The {name} is {value!r}, but it must be {' or '.join(choices)}.")
        if self.noise_k is not None and not 1e-9 <= self.noise_k <= 100:
            raise InputError(f"The noise is {self.noise_k:g} K, but it must be 1e-9 to 100 K.")
        if not 1e-3 <= self.smoothing <= 1e6:
            raise InputError(f"The smoothing is {self.smoothing:g}, but it must be 0.001 to 1e6.")
        if not 0 <= self.blur_m <= min(self.grid.width_m, self.grid.height_m) / 4:
            raise InputError(
                f"The blur is {self.blur_m * 1e6:g} um, but it must be from 0 to a quarter "
                "of the die's side."
            )
        min_side = boundary.MIN_SIDE if self.border == "open" else MIN_SIDE
        if min(self.grid.shape) < min_side:
            raise InputError(
                f"The image is {self.grid.rows}x{self.grid.columns} pixels, but each side needs "
                f"at least {min_side}."
            )

    def invert_image(self, image_k: Floats) -> Inversion:
        """Invert `image_k`: [row, column] in kelvin, with NaN for a missing pixel."""
        rise_k = compute_rise_k(image_k, self.package, self.grid)
        find_stuck = self.method != "laplacian" if self.find_stuck is None else self.find_stuck
        rise_k, dead_pixels = repair_image(rise_k, self._surface if find_stuck else None)
        image_k = rise_k + self.package.ambient_k
        if self.method == "laplacian":
            sheet_w_per_k = self.package.die.sheet_w_per_k
            power = compute_laplacian_power(rise_k, self.grid, sheet_w_per_k, cutoff=self.cutoff)
            return Inversion(self, power, image_k, dead_pixels)

        exact = self._surface.compute_exact_power(rise_k)
        if exact.mean() <= 0:
            raise InputError(
                f"The image averages {image_k.mean():.2f} K and the coolant is at "
                f"{self.package.ambient_k:.2f} K, so the die gives off no heat. Check the "
                "ambient temperature, the unit and any idle frame."
            )
        stack_gain = self._surface.gain_k_per_mw_mm2
        modes, gain = stack_gain * transform_to_modes(exact), stack_gain * self._contrast
        noise = estimate_noise(modes, gain)
        observation = Observation(modes, gain, self.noise_k or noise.deviation_k)
        is_open = self.border == "open"
        if self.border == "auto" and min(self.grid.shape) >= boundary.MIN_SIDE:
            is_open = not noise.white or boundary.detect_boundary_flux(exact)
        if is_open:
            exact += self._flux_localiser.compute_correction(rise_k)
            observation = replace(observation, modes=stack_gain * transform_to_modes(exact))
        power = compute_regularised_power(
            observation, smoothing=self.smoothing, open_border=is_open, seed=self.seed
        )
        return Inversion(self, power, image_k, dead_pixels, observation.noise_k, is_open)

    def invert_each(
        self,
        images_k: Sequence[Floats] | Floats,
        *,
        workers: int | None = None,
        progress: Progress = ignore_progress,
    ) -> list[Inversion]:
        """Return the inversion of each image, in order.

        Args:
            images_k: The images, as `invert_image` takes them.
            workers: The number of threads. By default one for each core.
            progress: Called after each image.
        """

        def invert_frame(frame: int) -> Inversion:
            try:
                return self.invert_image(images_k[frame])
            except InputError as error:
                prefix = f"Frame {frame + 1} of {len(images_k)}: " if len(images_k) > 1 else ""
                raise InputError(f"{prefix}{error}") from error

        return map_in_threads(invert_frame, range(len(images_k)), workers, "Inverting", progress)

    def render_image_k(self, power_mw_mm2: Floats) -> Floats:
        """Return the image that the camera would record under `power_mw_mm2`."""
        image_k = self._solver.surface_k(power_mw_mm2)
        return (
            transform_to_cells(transform_to_modes(image_k) * self._contrast)
            if self.blur_m
            else image_k
        )

    @cached_property
    def _surface(self) -> SurfaceModel:
        return SurfaceModel(self.package, self.grid)

    @cached_property
    def _flux_localiser(self) -> boundary.FluxLocaliser:
        return boundary.FluxLocaliser(self.package, self.grid, self._surface.gain_k_per_mw_mm2)

    @cached_property
    def _solver(self) -> Solver:
        return Solver(self.package, self.grid)

    @cached_property
    def block_estimator(self) -> BlockEstimator | None:
        """None without a floorplan, with too many blocks, or for the Laplacian method."""
        floorplan = self.package.die.floorplan
        if not floorplan or len(floorplan.names) > MAX_FITTED_BLOCKS or self.method == "laplacian":
            return None
        return BlockEstimator(self.package, floorplan, self.grid, self.package_tolerance)

    @cached_property
    def _contrast(self) -> Floats:
        """The lens's transfer function, by cosine mode."""
        row_phase = np.arange(self.grid.rows) * (math.pi * self.blur_m / self.grid.height_m)
        column_phase = np.arange(self.grid.columns) * (math.pi * self.blur_m / self.grid.width_m)
        contrast: Floats = np.exp(-(row_phase[:, None] ** 2 + column_phase**2) / 2)
        return np.maximum(contrast, _MIN_CONTRAST)


def list_warnings(inversions: Sequence[Inversion]) -> list[str]:
    """Return accuracy warnings for `inversions`, which share one inverter."""
    if inversions[0].inverter.method == "laplacian":
        return ["The Laplacian method leaves out heat that goes through the die's face."]
    poor_frames = [frame for frame, inversion in enumerate(inversions, 1) if inversion.poor_fit]
    if not poor_frames:
        return []
    location = f" in {len(poor_frames)} of the frames, first in frame {poor_frames[0]}" * (
        len(inversions) > 1
    )
    return [f"The residual is well above the noise{location}: check the package and the crop."]


def compute_rise_k(image_k: Floats, package: Package, grid: Grid) -> Floats:
    """Return `image_k` minus ambient. Raise if its shape is not `grid`'s or it looks Celsius."""
    rise_k = np.subtract(image_k, package.ambient_k, dtype=np.float64)
    if rise_k.shape != grid.shape:
        raise InputError(
            f"The image has shape {rise_k.shape}, but the grid is {grid.rows}x{grid.columns}."
        )
    if np.mean(rise_k < -package.ambient_k / 2) > 0.5:
        raise InputError(
            f"The image is far colder than the coolant, {package.ambient_k:.2f} K. It must be in "
            "kelvin, not Celsius."
        )
    return rise_k

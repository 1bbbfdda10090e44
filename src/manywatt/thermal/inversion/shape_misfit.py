"""How far the power that a package implies for an image is from blocks of uniform power.

A wrong conductivity leaves halos around every block. Residuals are in units of their expected
error, so a package that explains the image gives residuals of about 1.
"""

import math
from typing import NamedTuple, Protocol

import numpy as np
from scipy.fft import dct
lazy from scipy.ndimage import uniform_filter

from manywatt.arrays import Floats
from manywatt.thermal.inversion.block_fit import fit_blocks
from manywatt.thermal.inversion.segmentation import build_windows, find_flat_regions
from manywatt.thermal.solvers.spectral import transform_to_modes

# The model's own error, relative to the amplitude of each mode or to the power's contrast.
_MODE_DEVIATION = 0.003
_DENSITY_DEVIATION = 0.01
_OUTLIER_RATIO = 2.0
_MIN_WIDE_SIDE = 6
_MIN_FLAT_FRACTION = 0.4
_MIN_RESIDUAL_COUNT = 20
_CELLS_PER_ORDER = 3
_MAX_ORDER_COUNT = 6


class Weighting(NamedTuple):
    weights: Floats
    misfit: float
    """The residuals' typical size."""
    cost: float
    """Twice the negative log-likelihood, to compare packages on the same residuals."""


class ShapeMisfit(Protocol):
    def weigh_residuals(self, residuals: Floats) -> Weighting:
        """Return the weights for the next least-squares step."""

    def compute_residuals(self, power_mw_mm2: Floats, gain: Floats) -> Floats:
        """Return the residuals for the exact inverse, given the gain of each mode."""


class FloorplanMisfit:
    """For a known floorplan: what the best block powers leave unexplained, mode by mode."""

    def __init__(self, block_modes: Floats, rise_k: Floats, noise_k: float, total_w: float) -> None:
        amplitudes = transform_to_modes(rise_k - rise_k.mean()) ** 2
        variance = noise_k**2 + _MODE_DEVIATION**2 * np.abs(uniform_filter(amplitudes, 5))
        self._weights, self._block_modes = variance.ravel() ** -0.5, block_modes
        self._weights[0] = 0  # the known total power determines the mean
        self._total_w = total_w

    def compute_residuals(self, power_mw_mm2: Floats, gain: Floats) -> Floats:
        weights = self._weights * gain.ravel()
        design, observed = (
            self._block_modes * weights,
            transform_to_modes(power_mw_mm2).ravel() * weights,
        )
        residuals: Floats = observed - fit_blocks(design, observed, self._total_w)[0] @ design
        return residuals

    def weigh_residuals(self, residuals: Floats) -> Weighting:
        misfit = float(np.sqrt(np.mean(residuals**2)))
        weights = np.full(len(residuals), 1 / max(misfit, 1.0))
        return Weighting(weights, misfit, float(residuals @ residuals))


class FlatnessMisfit:
    """Without a floorplan: the low moments of the power within each region that has no step.

    `power_mw_mm2` and `gain` are those of any plausible package.
    """

    def __init__(self, power_mw_mm2: Floats, gain: Floats, noise_k: float) -> None:
        self._noise_k = noise_k
        self._model_variance = (_DENSITY_DEVIATION * power_mw_mm2.std()) ** 2
        regions = find_flat_regions(power_mw_mm2, self._compute_spectrum(gain))
        self._windows = [
            [
                build_windows(span, cell_count, _count_orders(span))
                for span, cell_count in zip(region, gain.shape, strict=True)
            ]
            for region in regions
        ]
        self._spectra = [
            [dct(window, norm="ortho") ** 2 for window in pair] for pair in self._windows
        ]
        counts = np.array([len(rows) * len(columns) - 1 for rows, columns in self._windows], int)
        sides = np.reshape(
            [[span.stop - span.start for span in region] for region in regions], (-1, 2)
        )
        # Smooth power is cut into narrow strips, which are too noisy to show that it is not flat.
        self._wide_fractions = (
            sides.prod(axis=1) * (sides.min(axis=1) >= _MIN_WIDE_SIDE) / gain.size
        )
        self._labels = np.repeat(np.arange(len(regions)), counts)

    def compute_residuals(self, power_mw_mm2: Floats, gain: Floats) -> Floats:
        spectrum, residuals = self._compute_spectrum(gain), [np.zeros(0)]
        for (rows, columns), spectra in zip(self._windows, self._spectra, strict=True):
            deviations = np.sqrt(spectra[0] @ spectrum @ spectra[1].T)
            residuals.append((rows @ power_mw_mm2 @ columns.T / deviations).ravel()[1:])
        return np.concatenate(residuals)

    def weigh_residuals(self, residuals: Floats) -> Weighting:
        """Discount whole regions, since one undetected step affects all of a region's moments."""
        if len(residuals) < _MIN_RESIDUAL_COUNT:
            return Weighting(0 * residuals, math.inf, math.inf)
        mean_squares = np.bincount(self._labels, residuals**2) / np.bincount(self._labels)
        squares = mean_squares[self._labels]
        misfit = math.sqrt(np.median(squares))
        scale = max(misfit, 1.0)
        if self._wide_fractions[mean_squares < _OUTLIER_RATIO**2].sum() < _MIN_FLAT_FRACTION:
            misfit = math.inf
        # Geman and McClure's loss, and the square root of its weight.
        cost = float(np.sum(squares / (1 + squares / _OUTLIER_RATIO**2)))
        return Weighting(1 / scale / (1 + squares / (_OUTLIER_RATIO * scale) ** 2), misfit, cost)

    def _compute_spectrum(self, gain: Floats) -> Floats:
        spectrum: Floats = (self._noise_k / gain) ** 2 + self._model_variance
        return spectrum


def _count_orders(span: slice) -> int:
    return min(max((span.stop - span.start) // _CELLS_PER_ORDER, 2), _MAX_ORDER_COUNT)

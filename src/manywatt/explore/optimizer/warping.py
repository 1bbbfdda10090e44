"""A family of increasing output transforms that includes the identity and the logarithm."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from manywatt.arrays import Floats
from manywatt.compiled import kernel
from manywatt.surrogate.scale import MAX_DEVIATIONS

_MAX_LOG_RATIO = 1e3  # of the median to the least value; beyond it the least is treated as 0
_MIN_CURVATURE, _MAX_CURVATURE = -30.0, 200.0  # within the precision and range of a float


@dataclass(frozen=True)
class Warping:
    """A standardised, shifted logarithm from `lower` to `lower + extent`, and linear outside.

    `curvature` is the logarithm of its slope at the lower end over its slope at the upper end.
    """

    lower: float
    extent: float
    curvature: float
    centre: float
    spread: float

    @classmethod
    def fit(cls, values: Floats, curvature: float) -> Self:
        """Return the warping with `curvature` that standardises `values`."""
        warped, _ = _warp_fractions(normalize_values(values), curvature)
        extent, spread = float(np.ptp(values)), float(warped.std())
        return cls(float(values.min()), extent or 1.0, curvature, warped.mean(), spread or 1.0)

    def transform_values(self, values: Floats) -> Floats:
        fractions = (np.atleast_1d(values) - self.lower) / self.extent
        inside = fractions.clip(0, 1)
        warped, slopes = _warp_fractions(inside, self.curvature)
        scaled = (warped + slopes * (fractions - inside) - self.centre) / self.spread
        return np.reshape(scaled.clip(-MAX_DEVIATIONS, MAX_DEVIATIONS), np.shape(values))


def normalize_values(values: Floats) -> Floats:
    """Map `values` linearly to the range from 0 to 1."""
    return np.asarray((values - values.min()) / (np.ptp(values) or 1.0))


def compute_logarithm_curvature(values: Floats) -> float:
    """Return the curvature that takes the logarithm of `values`, or 0 if their signs differ."""
    if values.max() < 0:
        return -compute_logarithm_curvature(-values)
    if values.min() < 0 or values.max() == 0:
        return 0.0
    median = np.median(values[values > 0])
    shift = median if values.min() < median / _MAX_LOG_RATIO else 0.0
    return float(np.log(values.max() + shift) - np.log(values.min() + shift))


@kernel
def standardize_fractions(fractions: Floats, curvature: float) -> tuple[Floats, float]:
    """Return `fractions` warped and standardised, and the log Jacobian of that transform."""
    warped, _ = _warp_fractions(fractions, curvature)
    spread = warped.std() or 1.0
    # The slope at an extreme value would make the likelihood unbounded in `curvature`.
    margin_below, margin_above = 1.0, 1.0
    for fraction in fractions:
        margin_below = min(margin_below, fraction or 1.0)
        margin_above = min(margin_above, 1 - fraction or 1.0)
    _, slopes = _warp_fractions(fractions.clip(margin_below / 2, 1 - margin_above / 2), curvature)
    return (warped - warped.mean()) / spread, np.log(slopes / spread).sum()


@kernel
def _warp_fractions(fractions: Floats, curvature: float) -> tuple[Floats, Floats]:
    """Return the warped `fractions` and the slope at each."""
    stretch = np.expm1(min(max(curvature, _MIN_CURVATURE), _MAX_CURVATURE)) or 1e-30
    return np.log1p(stretch * fractions) / stretch, 1 / (1 + stretch * fractions)

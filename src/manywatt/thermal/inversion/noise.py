"""The estimate of an image's noise from its own spectrum.

Real cameras are noisier at coarse scales than between neighbouring pixels, and a weight chosen
from the finest scale would turn that noise into ripples. So the noise is read at the scale where
it exceeds the signal.
"""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from manywatt.arrays import Floats

_SQUARED_NORMAL_MEDIAN = 0.4549
_MIN_BAND_MODES = 48
_BAND_GROWTH = 1.5
# Past the band where the implied power is weakest, a band with this multiple of it is noise.
_NOISE_RISE = 8.0
_RESIDUAL_SIGNAL_RATIO = 1.15
# Four standard errors of a variance taken from the median of one mode.
_MEDIAN_SCATTER = 4 * 2.33
_CUTOFF_RATIO = 100.0
_MIN_CUTOFF_INDEX = 8
_MIN_NOISE_K = 1e-7
_TYPICAL_NOISE_K = 0.04


@dataclass(frozen=True)
class Noise:
    deviation_k: float
    """Of one pixel."""
    white: bool
    """False where it grows towards coarse scales, as optics and image processing make it."""


def estimate_noise(image_modes: Floats, gain: Floats) -> Noise:
    """Return the noise, given the DCT of an image and the stack's gain for each mode."""
    order = np.argsort(-gain, axis=None)
    modes = image_modes.ravel()[order]
    start, end, dominates = _find_noise_band(modes, gain.ravel()[order])
    deviation_k = max(math.sqrt(_estimate_variance(modes[start:end])), _MIN_NOISE_K)
    if (cutoff_k := math.sqrt(_estimate_variance_at_cutoff(image_modes))) > deviation_k:
        return Noise(cutoff_k, white=False)
    if not dominates:
        # The signal lasts to the finest scale, so the image gives only a bound. Noise is hardly
        # amplified then, and smoothing too little does less harm than smoothing too much.
        return Noise(min(deviation_k, _TYPICAL_NOISE_K), white=True)
    if end == len(modes):
        return Noise(deviation_k, white=True)
    coarse, fine = modes[start : end + (len(modes) - end) // 10], modes[(end + len(modes)) // 2 :]
    max_ratio = _RESIDUAL_SIGNAL_RATIO + _MEDIAN_SCATTER * np.sqrt(1 / len(coarse) + 1 / len(fine))
    return Noise(
        deviation_k, bool(_estimate_variance(coarse) <= max_ratio * _estimate_variance(fine))
    )


def _find_noise_band(modes: Floats, gain: Floats) -> tuple[int, int, bool]:
    """Return the start and end in `modes` of the first band that noise dominates.

    The third result is False if there is no such band; the last band is then returned.
    """
    ends = [len(modes)]
    while ends[0] > _MIN_BAND_MODES * 3:
        ends.insert(0, int(ends[0] / _BAND_GROWTH))
    bands = list(pairwise([0, *ends]))
    power_variances = np.array(
        [
            _estimate_variance(modes[start:end]) / gain[(start + end) // 2] ** 2
            for start, end in bands
        ]
    )
    last_signal = int(np.flatnonzero(power_variances <= _NOISE_RISE * power_variances.min())[-1])
    return *bands[min(last_signal + 1, len(bands) - 1)], last_signal + 1 < len(bands)


def _estimate_variance_at_cutoff(image_modes: Floats) -> float:
    """Return the variance of `image_modes` just below a low-pass cutoff, or 0 without one."""
    shells = np.array(
        [
            _estimate_variance(np.append(image_modes[index, :index], image_modes[:index, index]))
            for index in range(_MIN_CUTOFF_INDEX, min(image_modes.shape))
        ]
    )
    tail_maxima = np.maximum.accumulate(shells[::-1])[::-1]
    cutoffs = np.flatnonzero(shells[:-1] > _CUTOFF_RATIO * tail_maxima[1:])
    return float(shells[cutoffs[0]]) if cutoffs.size else 0.0


def _estimate_variance(values: Floats) -> float:
    """Return the variance of `values` from their median square, which ignores outliers."""
    return float(np.median(values**2)) / _SQUARED_NORMAL_MEDIAN

"""The rectangles of a power map that contain no step, found by recursive straight cuts.

Each cut is the most significant step in a region's mean profile, by generalised least squares. A
polynomial absorbs the smooth error of a wrong package.
"""

import numpy as np
from scipy.fft import dct

from manywatt.arrays import Floats

_MIN_REGION_SIDE = 4
_MIN_STEP_DEVIATIONS = 4.0
_CELLS_PER_DEGREE = 6
_MAX_DEGREE = 3

type Region = tuple[slice, slice]


def find_flat_regions(power_mw_mm2: Floats, noise_spectrum: Floats) -> list[Region]:
    """Return each rectangle's rows and columns. `noise_spectrum` is the variance of each mode."""
    views = (power_mw_mm2, noise_spectrum), (power_mw_mm2.T, noise_spectrum.T)
    rows, columns = power_mw_mm2.shape
    pending, regions = [(slice(0, rows), slice(0, columns))], []
    while pending:
        region = pending.pop()
        if min(span.stop - span.start for span in region) < _MIN_REGION_SIDE:
            continue
        cuts = [_find_best_cut(*views[axis], region[axis], region[1 - axis]) for axis in (0, 1)]
        significance, index = max(cuts)
        if significance < _MIN_STEP_DEVIATIONS:
            regions.append(region)
            continue
        axis = cuts.index((significance, index))
        for span in slice(region[axis].start, index), slice(index, region[axis].stop):
            pending.append((region[0], span) if axis else (span, region[1]))
    return regions


def build_windows(span: slice, cell_count: int, order_count: int) -> Floats:
    """Return [order, cell]: tapered polynomials over `span`. All but the first sum to 0."""
    position = np.linspace(-1, 1, span.stop - span.start)[1:-1]  # the ends may straddle a step
    taper = np.cos(np.pi / 2 * position)
    basis, _ = np.linalg.qr(taper[:, None] * np.vander(position, order_count, increasing=True))
    windows = np.zeros((order_count, cell_count))
    windows[:, span.start + 1 : span.stop - 1] = basis.T * taper
    normalised: Floats = windows / np.abs(windows).sum(axis=1, keepdims=True)
    return normalised


def _find_best_cut(
    power: Floats, spectrum: Floats, rows: slice, columns: slice
) -> tuple[float, int]:
    """Return the largest step between two rows, in deviations, and the first row after it."""
    (window,) = build_windows(columns, power.shape[1], 1)
    profile, length = power[rows] @ window, rows.stop - rows.start
    row_modes = dct(np.eye(len(power))[rows], norm="ortho")
    covariance = (row_modes * (spectrum @ dct(window, norm="ortho") ** 2)) @ row_modes.T
    precision = np.linalg.inv(covariance)
    degree = min(length // _CELLS_PER_DEGREE, _MAX_DEGREE)
    weighted = precision @ (trend := np.vander(np.linspace(-1, 1, length), degree + 1))
    precision -= weighted @ np.linalg.solve(trend.T @ weighted, weighted.T)
    steps = np.tri(length - 1, length)
    filters = steps @ precision
    significance = np.abs(filters @ profile) / np.sqrt(np.abs(np.sum(filters * steps, axis=1)))
    return float(significance.max()), rows.start + 1 + int(significance.argmax())

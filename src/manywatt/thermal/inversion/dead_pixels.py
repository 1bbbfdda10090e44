"""Dead pixels: finding the stuck ones, and filling them and the missing ones in."""

import numpy as np
lazy from scipy import sparse
lazy from scipy.sparse.linalg import spsolve

from manywatt.arrays import Bools, Floats
from manywatt.errors import InputError
from manywatt.thermal.inversion.surface import SurfaceModel

MAX_MISSING_FRACTION = 0.25

_MIN_SPIKE_K = 0.1
# In medians of a pixel's distance from its neighbours' mean: 6.8 deviations of white noise.
_SPIKE_MEDIANS = 9.0
_MIN_DEFICIT_SIDES = 3
_WINDOW_OFFSETS = np.array([(row, column) for row in (0, 1, 2) for column in (0, 1, 2)])


def _find_stuck_pixels(rise_k: Floats, surface: SurfaceModel) -> Bools:
    """Return the pixels whose deviation from their neighbours needs negative power.

    A true hot spot, however small, warms its neighbours, so it is never included.
    """
    padded = np.pad(rise_k, 1, mode="edge")
    neighbours = padded[:-2, 1:-1] + padded[2:, 1:-1] + padded[1:-1, :-2] + padded[1:-1, 2:]
    deviation_k = np.abs(rise_k - neighbours / 4)
    threshold_k = max(_SPIKE_MEDIANS * float(np.median(deviation_k[::2, ::2])), _MIN_SPIKE_K)
    stuck = np.zeros(rise_k.shape, bool)
    # A pixel in a stuck row or cluster shows only part of its error against its neighbours' mean.
    rows, columns = np.nonzero(deviation_k > threshold_k / 2)
    windows = rows[:, None] + _WINDOW_OFFSETS[:, 0], columns[:, None] + _WINDOW_OFFSETS[:, 1]
    spike_k = np.abs(rise_k[rows, columns] - np.median(padded[windows], axis=1))
    if (spike_k > threshold_k).any():
        power = surface.compute_exact_power(rise_k) / surface.link_mw_mm2_per_k
        window_power = np.pad(power, 1)[windows]
        needs_negative_power = window_power.min(axis=1) < -(spike_k / 2 + 1.5 * threshold_k)
        # On a block of high power, a hot stuck pixel leaves only an equal deficit around it.
        outer = (
            rows[:, None] + 2 * _WINDOW_OFFSETS[:, 0],
            columns[:, None] + 2 * _WINDOW_OFFSETS[:, 1],
        )
        deficit_k = np.pad(power, 2)[outer] - window_power
        is_deficit = np.abs(deficit_k - spike_k[:, None]) < spike_k[:, None] / 3
        needs_deficit = is_deficit[:, 1::2].sum(axis=1) >= _MIN_DEFICIT_SIDES
        stuck[rows, columns] = (needs_negative_power | needs_deficit) & (spike_k > threshold_k)
    return stuck


def _interpolate_pixels(image: Floats, unknown: Bools) -> Floats:
    """Return `image` with the `unknown` pixels filled by minimum-curvature interpolation."""
    if not unknown.any():
        return image
    if unknown.mean() > MAX_MISSING_FRACTION:
        raise InputError(
            f"{unknown.mean():.0%} of the pixels are missing or dead, and at most "
            f"{MAX_MISSING_FRACTION:.0%} can be filled in. Crop the image to the die with --crop."
        )
    differences = [
        sparse.eye_array(size - 1, size, k=1) - sparse.eye_array(size - 1, size)
        for size in image.shape
    ]
    curvature = sparse.kronsum(
        *(difference.T @ difference for difference in differences[::-1]), format="csc"
    )
    filled = np.where(unknown, 0, image)
    unknown_columns = curvature[:, np.flatnonzero(unknown)]
    filled[unknown] = spsolve(
        (unknown_columns.T @ unknown_columns).tocsc(),
        -unknown_columns.T @ (curvature @ filled.ravel()),
    )
    return filled


def repair_image(rise_k: Floats, surface: SurfaceModel | None) -> tuple[Floats, int]:
    """Return the image without dead pixels, and their count. Stuck ones need `surface`."""
    dead = ~np.isfinite(rise_k)
    rise_k = _interpolate_pixels(rise_k, dead)
    # The interior of a cluster is detected only after its outline is repaired.
    while surface and (new_stuck := _find_stuck_pixels(rise_k, surface) & ~dead).any():
        dead |= new_stuck
        rise_k = _interpolate_pixels(rise_k, dead)
    return rise_k, int(dead.sum())

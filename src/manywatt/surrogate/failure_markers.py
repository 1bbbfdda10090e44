"""The 0 or -1 that many simulators print in place of a result when they fail."""

import numpy as np

from manywatt.arrays import Bools, Floats

NEGATIVE_MARKERS = (-1, -99, -999, -9999, -99999)
MARKERS = (0, *NEGATIVE_MARKERS)

_RARE_FRACTION = 0.05
_MIN_CLUSTER_SIZE = 4


def mask_failure_markers(low: Floats) -> Floats:
    """Return the fast results `low[row, metric]` with each failure marker replaced by NaN."""
    marked, eligible = np.zeros(low.shape, dtype=bool), np.zeros(low.shape[1], dtype=bool)
    for index, column in enumerate(low.T):
        others = np.unique(column[~np.isnan(column) & ~np.isin(column, MARKERS)])
        eligible[index] = len(others) > 1 and others[0] > 0
        if eligible[index]:
            marked[:, index] = np.isin(column, NEGATIVE_MARKERS) | _find_zero_markers(
                column, others
            )
    # A run that failed in one metric and has no other number failed in all.
    failed = marked.any(axis=1) & np.isin(low, MARKERS).all(axis=1)
    return np.where(marked | np.outer(failed, eligible), np.nan, low)


def find_negative_markers(values: Floats) -> Bools:
    """Return a mask of the negative markers in `values`, if all other values are positive."""
    is_marker = np.isin(values, NEGATIVE_MARKERS)
    others = values[~is_marker & ~np.isnan(values)]
    return np.asarray(is_marker & (len(others) > 0) & (others > 0).all())


def _find_zero_markers(column: Floats, positives: Floats) -> Bools:
    """Return a mask of the zeros in `column`, if they are rare or isolated from `positives`."""
    zeros = column == 0
    is_rare = zeros.sum() <= _RARE_FRACTION * (~np.isnan(column)).sum()
    is_isolated = (positives < 2 * positives[0]).sum() >= _MIN_CLUSTER_SIZE
    return np.asarray(zeros & (is_rare or is_isolated))

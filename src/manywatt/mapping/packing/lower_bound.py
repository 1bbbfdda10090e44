"""A lower bound on the schedule length, at which the search stops."""

import numpy as np

from manywatt.arrays import Floats

_CUT_STEPS = 200_000
_ROUNDING = 1e-12
_EXACT_INTEGERS = 2.0**53


def compute_length_bound(work: Floats, head: Floats, tail: Floats, core_count: int) -> float:
    """After Fernandez and Bussell (doi:10.1109/TC.1973.5009153), cutting both ends at once.

    Work that fits neither in the first `a` cycles nor in the last `b` must share the cores
    in between.
    """
    bound = max(float((head + work + tail).max()), float(work.sum()) / core_count)
    heads, tails = np.unique(head), np.unique(tail)
    cuts = np.geomspace(1, len(heads), max(_CUT_STEPS // len(work), 1)).round().astype(np.int64)
    beyond_tails = _sum_excesses(tail, tails)
    for head_cut in heads[np.unique(cuts) - 1]:
        between = (
            _sum_excesses(tail + np.clip(head + work - head_cut, 0, work), tails) - beyond_tails
        )
        lengths = head_cut + tails + between / core_count
        bound = float(lengths.max(where=between > 1e-9 * work.sum(), initial=bound))
    divisor = _compute_work_gcd(work)
    return float(np.ceil(bound / divisor * (1 - _ROUNDING)) * divisor) if divisor else bound


def _compute_work_gcd(work: Floats) -> float:
    """The whole number of cycles that every task is a multiple of, or 0."""
    if work.sum() >= _EXACT_INTEGERS or (work % 1).any():
        return 0.0
    return float(np.gcd.reduce(work.astype(np.int64)))


def _sum_excesses(values: Floats, levels: Floats) -> Floats:
    """The sum of `max(values - level, 0)` for each of `levels`."""
    ordered = np.sort(values)
    sums = np.append(ordered[::-1].cumsum()[::-1], 0)
    first = np.searchsorted(ordered, levels)
    return np.asarray(sums[first] - (len(values) - first) * levels)

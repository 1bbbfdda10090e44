"""Power by block: its limit, its mean over a trace, and the matching of names."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from manywatt.arrays import Floats, Ints
from manywatt.errors import InputError

MAX_BLOCK_W = 1e6

_MAX_LISTED_NAMES = 5


def match_block_names(
    column_names: list[str], block_names: list[str], quantity: str = "power"
) -> Ints:
    """Return each block's index in `column_names`. A repeated name takes its columns in order."""
    # HotSpot ignores letter case. Here it counts only where it distinguishes two blocks.
    canonical_names = {name.casefold(): name for name in block_names}
    if len(canonical_names) == len(set(block_names)):
        column_names = [canonical_names.get(name.casefold(), name) for name in column_names]
    actual, expected = Counter(column_names), Counter(block_names)
    if actual != expected:
        differences = (f"no {quantity} for", expected - actual), ("no block for", actual - expected)
        causes = [f"{cause} {_list_names(list(names))}" for cause, names in differences if names]
        raise InputError(
            f"The {quantity} and the floorplan differ: there is {', and '.join(causes)}."
        )
    indices: dict[str, list[int]] = {}
    for index, name in reversed(list(enumerate(column_names))):
        indices.setdefault(name, []).append(index)
    return np.array([indices[name].pop() for name in block_names])


def compute_mean_power_w(batches: Iterable[Floats]) -> tuple[Floats, int]:
    """Return the mean of batches of [row, block], and the number of rows."""
    total_w, row_count = np.zeros(()), 0
    for batch in batches:
        total_w, row_count = total_w + batch.sum(axis=0), row_count + len(batch)
    return total_w / row_count, row_count


def _list_names(names: list[str]) -> str:
    listed = ", ".join(f"{name:.40}" for name in names[:_MAX_LISTED_NAMES])
    excess = len(names) - _MAX_LISTED_NAMES
    return f"{listed} and {excess} more" if excess > 0 else listed

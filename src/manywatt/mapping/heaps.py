"""Several binary min-heaps in one pair of arrays, for kernels."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from manywatt.arrays import Floats, Ints
from manywatt.compiled import inline


class Heaps(NamedTuple):
    keys: Floats
    items: Ints
    base: Ints
    size: Ints


def create_heaps(capacities: ArrayLike) -> Heaps:
    """One heap for each capacity."""
    sizes = np.asarray(capacities, np.int64)
    ends = sizes.cumsum()
    return Heaps(
        np.empty(ends[-1]), np.empty(ends[-1], np.int64), ends - sizes, np.zeros_like(sizes)
    )


@inline
def peek_min_key(heaps: Heaps, heap: int) -> float:
    """Infinity when the heap is empty."""
    return float(heaps.keys[heaps.base[heap]]) if heaps.size[heap] else np.inf


@inline
def push_item(heaps: Heaps, heap: int, key: float, item: int) -> None:
    base, index = heaps.base[heap], heaps.size[heap]
    heaps.size[heap] += 1
    while index > 0:
        parent = (index - 1) >> 1
        if heaps.keys[base + parent] <= key:
            break
        heaps.keys[base + index] = heaps.keys[base + parent]
        heaps.items[base + index] = heaps.items[base + parent]
        index = parent
    heaps.keys[base + index] = key
    heaps.items[base + index] = item


@inline
def pop_item(heaps: Heaps, heap: int) -> int:
    base, size = heaps.base[heap], heaps.size[heap] - 1
    heaps.size[heap] = size
    min_item: int = heaps.items[base]
    key, item = heaps.keys[base + size], heaps.items[base + size]
    index, child = 0, 1
    while child < size:
        child += heaps.keys[base + child + 1] < heaps.keys[base + child]
        if key <= heaps.keys[base + child]:
            break
        heaps.keys[base + index] = heaps.keys[base + child]
        heaps.items[base + index] = heaps.items[base + child]
        index, child = child, 2 * child + 1
    heaps.keys[base + index] = key
    heaps.items[base + index] = item
    return min_item

"""A modulo reservation table: the free time of each core and link within one period."""

from typing import NamedTuple

import numpy as np

from manywatt.arrays import Floats, Ints
from manywatt.compiled import inline

TIME_TOLERANCE = 1e-13
"""The rounding error allowed, as a fraction of the period or of a later start time."""

EARLIEST, RESERVING, CONTIGUOUS = range(3)
"""Placement policies. `EARLIEST` takes the first gap that fits. `RESERVING` also keeps one gap
long enough for the resource's remaining load. `CONTIGUOUS` never splits that gap."""

UNANCHORED = -1


class Timetable(NamedTuple):
    """Resource `r` is free from `low[i]` to `high[i]` after `origin[r]`, modulo the period.

    Its `gap_count[r]` gaps are stored in ascending order from `i = gap_start[r]`; the count is
    `UNANCHORED` while it is wholly free. Gaps shorter than `min_duration[r]` are dropped, and so is
    the shorter part of a split gap if the storage is full. `reserved_low[r]` identifies the gap
    that is kept for `remaining_load[r]`.
    """

    gap_start: Ints
    gap_count: Ints
    origin: Floats
    min_duration: Floats
    remaining_load: Floats
    reserved_low: Floats
    low: Floats
    high: Floats


def create_timetable(gap_capacity: Ints) -> Timetable:
    """A table in which resource `r` is wholly free, and can store `gap_capacity[r]` gaps."""
    gap_start = np.append(0, gap_capacity.cumsum(dtype=np.int64))
    by_resource = (np.zeros(len(gap_capacity)) for _ in range(4))
    gap_count = np.full(len(gap_capacity), UNANCHORED)
    low, high = np.empty((2, gap_start[-1]))
    origin, min_duration, remaining_load, reserved_low = by_resource
    return Timetable(
        gap_start, gap_count, origin, min_duration, remaining_load, reserved_low, low, high
    )


@inline
def open_window(table: Timetable, resource: int, start: float, length: float) -> None:
    """Make the resource free only for `length` from `start` in each period."""
    first = table.gap_start[resource]
    table.origin[resource], table.reserved_low[resource], table.gap_count[resource] = start, 0.0, 1
    table.low[first], table.high[first] = 0.0, length


@inline
def find_slot(
    table: Timetable, resource: int, ready: float, duration: float, period: float, policy: int
) -> tuple[float, int, float]:
    """The earliest start from `ready` on, or inf; its gap's index; and its offset from `origin`."""
    first, count = table.gap_start[resource], table.gap_count[resource]
    if count == UNANCHORED:
        return ready if duration <= period * (1 + TIME_TOLERANCE) else np.inf, first, 0.0
    tolerance, origin = TIME_TOLERANCE * max(period, ready), table.origin[resource]
    period_start = origin + np.floor((ready - origin - tolerance) / period) * period
    phase = ready - period_start
    gap = _find_gap(table, resource, phase + duration - tolerance)
    for _ in range(count + (count > 0)):
        if gap == first + count:
            gap, period_start, phase = first, period_start + period, phase - period
        low, latest = table.low[gap], table.high[gap] - duration
        if latest >= low - TIME_TOLERANCE * period:
            offset = phase
            if policy != EARLIEST and low == table.reserved_low[resource]:
                load = table.remaining_load[resource] - duration if policy == RESERVING else np.inf
                offset = max(phase, low + load) if phase > latest - load + tolerance else phase
            # Snapping to the gap's ends keeps rounding from wasting capacity.
            offset = latest if offset >= latest - tolerance else offset
            offset = low if phase <= low + tolerance else offset
            return max(period_start + offset, ready), gap, offset
        gap += 1
    return np.inf, first, 0.0


@inline
def occupy_slot(
    table: Timetable, resource: int, slot: tuple[float, int, float], duration: float, period: float
) -> None:
    """Take a slot that `find_slot` returned."""
    start, gap, offset = slot
    table.remaining_load[resource] -= duration
    if table.gap_count[resource] == UNANCHORED:
        open_window(table, resource, start + duration, period - duration)
    else:
        _cut_gap(table, resource, gap, offset, offset + duration, period)


@inline
def block_interval(
    table: Timetable, resource: int, start: float, length: float, period: float
) -> None:
    """Make the resource unavailable for `length` from `start`, whether it was free or not."""
    if table.gap_count[resource] == UNANCHORED:
        open_window(table, resource, start + length, period - length)
        return
    phase, first = (start - table.origin[resource]) % period, table.gap_start[resource]
    for iteration in range(2):
        low, high = phase - iteration * period, phase - iteration * period + length
        gap = min(_find_gap(table, resource, high), first + table.gap_count[resource] - 1)
        while gap >= first and table.high[gap] > low:
            if table.low[gap] < high:
                _cut_gap(table, resource, gap, low, high, period)
            gap -= 1


@inline
def _find_gap(table: Timetable, resource: int, phase: float) -> int:
    """The index of the first gap that ends at or after `phase`, or the end of the gaps."""
    first: int = table.gap_start[resource]
    end = first + table.gap_count[resource]
    while first < end:
        middle = (first + end) >> 1
        if table.high[middle] < phase:
            first = middle + 1
        else:
            end = middle
    return first


@inline
def _cut_gap(
    table: Timetable, resource: int, gap: int, cut_low: float, cut_high: float, period: float
) -> None:
    low, high = table.low[gap], table.high[gap]
    end = table.gap_start[resource] + table.gap_count[resource]
    min_length = table.min_duration[resource] - TIME_TOLERANCE * period
    keeps_left, keeps_right = cut_low - low >= min_length, high - cut_high >= min_length
    is_right_longer = high - cut_high >= cut_low - low
    if is_right_longer and low == table.reserved_low[resource]:
        table.reserved_low[resource] = cut_high
    if keeps_left and keeps_right and end < table.gap_start[resource + 1]:
        for index in range(end, gap, -1):
            table.low[index], table.high[index] = table.low[index - 1], table.high[index - 1]
        table.high[gap], table.low[gap + 1] = cut_low, cut_high
        table.gap_count[resource] += 1
    elif not (keeps_left or keeps_right):
        for index in range(gap, end - 1):
            table.low[index], table.high[index] = table.low[index + 1], table.high[index + 1]
        table.gap_count[resource] -= 1
    elif is_right_longer:
        table.low[gap] = cut_high
    else:
        table.high[gap] = cut_low

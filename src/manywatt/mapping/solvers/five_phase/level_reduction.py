"""Phase 3: drop voltages and frequencies by removal cost until the chip's limits hold."""

from typing import NamedTuple

import numpy as np

from manywatt.arrays import Floats, Ints
from manywatt.chip import Levels
from manywatt.compiled import inline, kernel
from manywatt.mapping.solvers.five_phase.domains import Domains, LevelTable, form_domains

_VOLTAGE, _FREQUENCY = 0, 1
_NONE = -1
# For each stage of an option, whether it limits the voltages and the frequencies.
_STAGES = {
    "VFR": ((True, False), (False, True)),
    "FVR": ((False, True), (True, False)),
    "SVFR": ((True, True),),
}


class _MergeState(NamedTuple):
    """Each domain's level, work and total powered time.

    `usage[axis, index]` counts the domains at a voltage or frequency of `LevelTable.axis_index`.
    """

    level: Ints
    work: Floats
    powered_time: Floats
    usage: Ints


def reduce_levels(domains: Domains, option: str, limits: Levels) -> Domains:
    """VFR drops voltages first, FVR frequencies first, and SVFR whichever costs least."""
    levels, horizon = domains.levels, domains.windows.horizon
    core_work = np.bincount(domains.task_core, domains.work, len(domains.core_level))
    core_level = merge_levels(levels, domains.core_level, core_work, horizon, option, limits)
    task_level = core_level[domains.task_core]
    merged = form_domains(levels, domains.work, domains.windows, domains.start, task_level)
    merging_steps = int(np.count_nonzero(np.bincount(domains.core_level))) ** 3
    return merged._replace(steps=domains.steps + merged.steps + merging_steps)


def merge_levels(
    levels: LevelTable,
    core_level: Ints,
    core_work: Floats,
    horizon: float,
    option: str,
    limits: Levels,
) -> Ints:
    """Each core's level once `limits` hold. No core's voltage or frequency falls."""
    core_count, level_count = np.bincount(core_level), len(levels.point)
    used_levels = np.flatnonzero(core_count)
    work, usage = (
        np.bincount(core_level, core_work)[used_levels],
        np.zeros((2, level_count), np.int64),
    )
    state = _MergeState(
        used_levels.copy(), work, np.asarray(core_count[used_levels] * horizon, float), usage
    )
    for limits_voltages, limits_frequencies in _STAGES[option]:
        max_voltages = min(limits.max_voltages, level_count) if limits_voltages else level_count
        max_frequencies = (
            min(limits.max_frequencies, level_count) if limits_frequencies else level_count
        )
        _drop_values(levels, state, (max_voltages, max_frequencies))
    return state.level[np.searchsorted(used_levels, core_level)]


@kernel
def _drop_values(levels: LevelTable, state: _MergeState, max_count: tuple[int, int]) -> None:
    """Drop the voltage or frequency of least removal cost while its axis exceeds `max_count`."""
    while True:
        value_count = _count_usage(levels, state, _VOLTAGE), _count_usage(levels, state, _FREQUENCY)
        if value_count[0] <= max_count[0] and value_count[1] <= max_count[1]:
            return
        min_cost_j, min_cost_entry = np.inf, (_NONE, _NONE)
        for axis in range(2):
            for index in range(state.usage.shape[1] if value_count[axis] > max_count[axis] else 0):
                if state.usage[axis, index]:
                    cost_j = _raise_domains(levels, state, axis, index, False)
                    if cost_j < min_cost_j:
                        min_cost_j, min_cost_entry = cost_j, (axis, index)
        if min_cost_j < np.inf:
            _raise_domains(levels, state, min_cost_entry[0], min_cost_entry[1], True)
        else:  # A measured table may lack the combinations in use. Use its last level.
            for domain in range(len(state.level)):
                state.level[domain] = len(levels.point) - 1


@inline
def _count_usage(levels: LevelTable, state: _MergeState, axis: int) -> int:
    """Refresh `state.usage`, and return the number of values in use on the axis."""
    for index in range(state.usage.shape[1]):
        state.usage[axis, index] = 0
    value_count = 0
    for level in state.level:
        value_count += state.usage[axis, levels.axis_index[axis, level]] == 0
        state.usage[axis, levels.axis_index[axis, level]] += 1
    return value_count


@inline
def _raise_domains(
    levels: LevelTable, state: _MergeState, axis: int, index: int, commit: bool
) -> float:
    """The energy added by moving the domains at a voltage or frequency up; inf if one cannot."""
    added_j = 0.0
    for domain, level in enumerate(state.level):
        if levels.axis_index[axis, level] != index:
            continue
        higher_level = _find_higher_level(levels, state.usage, level, axis)
        if higher_level == _NONE:
            return np.inf
        added_j += state.work[domain] * (levels.work_j[higher_level] - levels.work_j[level])
        added_j += state.powered_time[domain] * (
            levels.power_j[higher_level] - levels.power_j[level]
        )
        if commit:
            state.level[domain] = higher_level
    return added_j


@inline
def _find_higher_level(levels: LevelTable, usage: Ints, level: int, axis: int) -> int:
    """The first level of values in use that is higher on `axis`, and no lower on the other."""
    index = levels.axis_index
    for higher_level in range(level + 1, len(levels.point)):
        voltage, frequency = index[_VOLTAGE, higher_level], index[_FREQUENCY, higher_level]
        is_higher = index[axis, higher_level] > index[axis, level]
        is_in_use = usage[_VOLTAGE, voltage] > 0 and usage[_FREQUENCY, frequency] > 0
        if is_higher and is_in_use and frequency >= index[_FREQUENCY, level]:
            return higher_level
    return _NONE

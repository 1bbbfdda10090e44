"""Bounds in closed form: from the capacity of the cores, and from the critical path."""

import numpy as np

from manywatt.arrays import Floats, Ints
from manywatt.compiled import inline, kernel
from manywatt.mapping.bound.modes import Modes

_BISECTIONS = 36
_MAX_MULTIPLIER_RATIO = 1e5
_ROUNDING = 1e-9


@kernel
def compute_capacity_bound(
    modes: Modes, voltages: Ints, work: float, makespan: float
) -> tuple[float, Floats]:
    """The bound from the amount of work, and each class's capacity multiplier.

    Any work multiplier is valid. The best one makes the cores' total speed just sufficient.
    """
    low, high = np.inf, 0.0
    for voltage in voltages:
        for mode in range(modes.first[voltage], modes.first[voltage + 1]):
            cost = modes.work_w[mode] + modes.static_w[mode] * modes.inverse_speed[mode]
            low, high = min(low, cost), max(high, cost * _MAX_MULTIPLIER_RATIO)
    low = max(low, high * 1e-30)
    capacity_multiplier, speed = np.empty(len(modes.class_cores)), np.empty(len(modes.class_cores))
    for _ in range(_BISECTIONS):
        work_multiplier = np.sqrt(low * high)
        if (
            _compute_total_speed(modes, voltages, work_multiplier, capacity_multiplier, speed)
            * makespan
            < work
        ):
            low = work_multiplier
        else:
            high = work_multiplier
    _compute_total_speed(modes, voltages, low, capacity_multiplier, speed)
    bound = low * work * (1 - _ROUNDING)
    for core_class in range(len(capacity_multiplier)):
        bound -= capacity_multiplier[core_class] * modes.class_cores[core_class] * makespan
    return bound, capacity_multiplier


def compute_path_bound(modes: Modes, work: float, path_work: float, max_voltages: int) -> float:
    """Whole cores run the critical path within the deadline, 1. Other work costs only `work_w`.

    For a set of cores the cost is linear in their fractions of the path, so at most two run it.
    """
    by_voltage = np.split(modes.static_w, modes.first[1:-1])
    is_efficient = np.concatenate(
        [static_w <= np.minimum.accumulate(static_w) for static_w in by_voltage]
    )
    time, work_w = (
        path_work * modes.inverse_speed[is_efficient],
        path_work * modes.work_w[is_efficient],
    )
    static_w, voltage, is_slow = modes.static_w[is_efficient], modes.voltage[is_efficient], time > 1
    bound = (work_w + static_w * time).min(where=~is_slow, initial=np.inf)
    for fast_mode in np.flatnonzero(~is_slow):
        slow_fraction = (1 - time[fast_mode]) / (time[is_slow] - time[fast_mode])
        cost = (
            work_w[fast_mode]
            + slow_fraction * (work_w[is_slow] - work_w[fast_mode])
            + static_w[fast_mode]
            + static_w[is_slow]
        )
        bound = min(
            bound,
            cost.min(
                where=(max_voltages > 1) | (voltage[is_slow] == voltage[fast_mode]), initial=np.inf
            ),
        )
    return float((bound + (work - path_work) * modes.work_w.min()) * (1 - _ROUNDING))


@inline
def _compute_total_speed(
    modes: Modes, voltages: Ints, work_multiplier: float, capacity_multiplier: Floats, speed: Floats
) -> float:
    """Fill each class's multiplier and best speed, and return the speed of all cores together."""
    for core_class in range(len(capacity_multiplier)):
        capacity_multiplier[core_class] = speed[core_class] = 0.0
    for voltage in voltages:
        for mode in range(modes.first[voltage], modes.first[voltage + 1]):
            surplus = (work_multiplier - modes.work_w[mode]) / modes.inverse_speed[
                mode
            ] - modes.static_w[mode]
            if surplus > capacity_multiplier[modes.core_class[mode]]:
                capacity_multiplier[modes.core_class[mode]], speed[modes.core_class[mode]] = (
                    surplus,
                    1 / modes.inverse_speed[mode],
                )
    total = 0.0
    for core_class in range(len(capacity_multiplier)):
        total += speed[core_class] * modes.class_cores[core_class]
    return total

"""The ways to run a task: a level, on a class of cores with nearly equal thresholds."""

from typing import NamedTuple

import numpy as np

from manywatt.arrays import Floats, Ints
from manywatt.graphs.paths import compute_group_offsets
from manywatt.mapping.model.cost_model import CostModel, gather_core_costs

_CLASS_COUNT = 256
_KNOT_COUNT = 24


class Modes(NamedTuple):
    """Sorted by voltage, then from fast to slow. Voltage `v` has `first[v]:first[v + 1]`.

    `inverse_speed` is a mode's time per unit of work. `work_w` is the energy per unit of work
    on top of `static_w`, which a powered core draws even when idle.

    Capacity multipliers are set at a few classes, `knot_class`. A mode's lies `knot_offset` of the
    way from that of `knot` to the next, and `knot_cores` divides the cores among knots likewise.
    """

    first: Ints
    voltage: Ints
    core_class: Ints
    inverse_speed: Floats
    work_w: Floats
    static_w: Floats
    knot: Ints
    knot_offset: Floats
    class_cores: Ints
    knot_cores: Floats
    knot_class: Ints


def build_modes(costs: CostModel, threshold_v: Floats) -> Modes:
    """A class is as fast as its fastest core, and draws as little as its slowest."""
    fastest, slowest, core_count = _group_cores(threshold_v)
    knot_class, knot, knot_offset = _choose_knots(threshold_v[fastest])
    knot_cores = np.bincount(
        np.r_[knot, knot + 1], np.r_[1 - knot_offset, knot_offset] * np.tile(core_count, 2)
    )

    table = costs.points
    points = np.arange(len(table.speed))
    points = points[gather_core_costs(costs, fastest[0], points).speed > 0]
    voltages, voltage = np.unique(table.voltage[points], return_inverse=True)
    speed = gather_core_costs(costs, fastest, points[:, None]).speed
    slowest_costs = gather_core_costs(costs, slowest, points[:, None])
    static_w = slowest_costs.idle_w + slowest_costs.leakage_w
    work_w = ((table.busy_w - table.idle_w) / table.speed)[points]

    # Frequencies above a core's maximum speed give duplicate modes.
    is_duplicate = (np.diff(voltage, prepend=-1) == 0)[:, None] & (
        np.diff(speed, axis=0, prepend=0) == 0
    )
    level, core_class = np.nonzero((speed > 0) & ~is_duplicate)
    order = np.lexsort((static_w[level, core_class], -speed[level, core_class], voltage[level]))
    level, core_class = level[order], core_class[order]
    return Modes(
        compute_group_offsets(voltage[level], len(voltages)),
        voltage[level],
        core_class,
        1 / speed[level, core_class],
        work_w[level],
        static_w[level, core_class],
        knot[core_class],
        knot_offset[core_class],
        core_count,
        knot_cores.astype(np.float64),
        np.append(knot_class, knot_class[-1]),
    )


def _group_cores(threshold_v: Floats) -> tuple[Ints, Ints, Ints]:
    """The fastest core, the slowest and the number of cores of each class."""
    cores = np.argsort(threshold_v, kind="stable")
    ordered = threshold_v[cores]
    class_boundaries = np.linspace(ordered[0], ordered[-1], _CLASS_COUNT, endpoint=False)
    first = np.unique(np.searchsorted(ordered, class_boundaries))
    end = np.append(first[1:], len(ordered))
    return cores[first], cores[end - 1], end - first


def _choose_knots(threshold_v: Floats) -> tuple[Ints, Ints, Floats]:
    """The capacity multiplier is smooth in the threshold, so a few values converge faster."""
    knot_count = min(_KNOT_COUNT, len(threshold_v))
    knot_class = np.linspace(0, len(threshold_v) - 1, knot_count).round().astype(np.int64)
    knot, knot_offset = np.divmod(
        np.interp(threshold_v, threshold_v[knot_class], np.arange(knot_count)), 1
    )
    return knot_class, knot.astype(np.int64), knot_offset

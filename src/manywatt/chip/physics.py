"""The speed and power models of a mesh's operating points. Array arguments broadcast."""

from typing import NamedTuple

import numpy as np

from manywatt.arrays import Floats
from manywatt.chip.settings import LEVEL_TOLERANCE, Chip, Core


class LevelTable(NamedTuple):
    """The legal levels by ascending voltage, then frequency, for a core of the mean threshold.

    `frequency` is a fraction of `nominal_hz`. Leakage is drawn besides `busy_w` or `idle_w`.
    """

    voltage: Floats
    frequency: Floats
    busy_w: Floats
    idle_w: Floats
    leakage_w: Floats


def compute_top_speed(core: Core, voltage: Floats | float, threshold_v: Floats | float) -> Floats:
    """The highest frequency as a fraction of nominal, by the alpha-power law."""
    if core.operating_points:
        return np.full(np.broadcast(voltage, threshold_v).shape, np.inf)
    overdrive = np.maximum(voltage - threshold_v, 0.0)
    nominal_overdrive = core.nominal_voltage - core.threshold_voltage
    drive = (overdrive / nominal_overdrive) ** core.alpha
    return np.asarray(drive * (core.nominal_voltage / voltage))


def compute_leakage_factor(core: Core, threshold_v: Floats) -> Floats:
    """The leakage at `threshold_v` over that at the mean threshold."""
    return np.exp((core.threshold_voltage - threshold_v) / core.leakage_slope_v)


def list_legal_levels(chip: Chip) -> LevelTable:
    """The measured operating points of a mesh, or else those that a mean core reaches."""
    core = chip.core
    if core.operating_points:
        rows = [
            (point.voltage_v, point.frequency_hz, point.busy_w, point.idle_w)
            for point in core.operating_points
        ]
        voltage, frequency_hz, busy_w, idle_w = np.array(sorted(rows), np.float64).T.copy()
        voltage, frequency = voltage.round(12), (frequency_hz / core.nominal_hz).round(12)
    else:
        grid = np.meshgrid(chip.levels.voltages, chip.levels.frequencies, indexing="ij")
        top_speed = compute_top_speed(core, grid[0], core.threshold_voltage)
        voltage, frequency = (axis[grid[1] <= top_speed + LEVEL_TOLERANCE] for axis in grid)
        busy_w = core.dynamic_w * (voltage / core.nominal_voltage) ** 2 * frequency
        idle_w = core.idle_ratio * busy_w
    leakage_w = core.leakage_w * (voltage / core.nominal_voltage) ** 2
    return LevelTable(voltage, frequency, busy_w, idle_w, leakage_w)

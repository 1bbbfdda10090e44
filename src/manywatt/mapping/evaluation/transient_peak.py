"""The transient peak temperature, for horizons above the die's thermal time constant."""

from typing import NamedTuple

import numpy as np

from manywatt.arrays import Floats
from manywatt.mapping.evaluation.evaluator import Evaluation


class TemperatureTrace(NamedTuple):
    """The hottest cell of each powered core at `[step, core]`, at the end of each equal step."""

    interval_s: float
    core_k: Floats


def compute_peak_temperature(evaluation: Evaluation) -> float | None:
    """The peak of the periodic transient, or else the steady one. None without a package."""
    steady_k, trace = evaluation.peak_temperature_k, compute_temperature_trace(evaluation)
    return max(steady_k, float(trace.core_k.max())) if trace and steady_k else steady_k


def compute_temperature_trace(evaluation: Evaluation) -> TemperatureTrace | None:
    """The ripple of the repeating power, added to the steady state. Leakage keeps its mean.

    None without a package, in thermal runaway, or for a horizon below the die's time constant.
    """
    state, cores = evaluation.thermal_state, evaluation.solution.cores
    if state is None or (trace := state.power_trace) is None:
        return None
    power_w = np.zeros((len(trace.core_w), state.model.chip.core_count))
    power_w[:, cores] = trace.core_w
    ripple_k = state.model.transient.solve_ripple(power_w, trace.interval_s)
    return TemperatureTrace(trace.interval_s, (state.temperatures.core_peak_k + ripple_k)[:, cores])

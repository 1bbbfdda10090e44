"""The fixed point of the leakage-temperature feedback loop."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from manywatt.arrays import Floats, Ints
from manywatt.chip import Thermal
from manywatt.mapping.evaluation.energy import ClockSweep, EnergyBreakdown, compute_energy
from manywatt.mapping.evaluation.power_map import PowerMap, build_power_map, build_power_trace
from manywatt.mapping.model.cost_model import CostModel
from manywatt.mapping.model.solution import Solution

if TYPE_CHECKING:  # A dataclass evaluates its annotations, which would resolve a lazy import.
    from manywatt.mapping.thermal_model import Temperatures, ThermalModel

_TOLERANCE_K, _ESTIMATE_TOLERANCE_K, _MAX_CORRECTION_K = 1e-3, 1e-2, 5e-3
_MAX_ITERATIONS, _MAX_ACCELERATED_ITERATIONS, _MAX_ESTIMATE_ITERATIONS = 500, 8, 60
_MAX_EXPONENT = 20.0
_MAX_ACCELERATED_CORES = 1000


class PowerTrace(NamedTuple):
    """Watts at `[step, powered core]`, in equal steps of the horizon."""

    interval_s: float
    core_w: Floats


@dataclass(frozen=True, eq=False, repr=False)
class ThermalState:
    """The steady state under a solution's average power. `costs` has the leakage at that state.

    In thermal runaway `peak_k` is inf, and the rest is for leakage at its reference temperature.
    """

    model: ThermalModel
    solution: Solution
    sweep: ClockSweep
    costs: CostModel
    breakdown: EnergyBreakdown
    power: PowerMap
    temperatures: Temperatures
    peak_k: float

    @cached_property
    def power_trace(self) -> PowerTrace | None:
        """None in thermal runaway, and for a horizon below the die's time constant."""
        transient, horizon_s = self.model.transient, self.sweep.horizon / self.costs.ticks_per_s
        if math.isinf(self.peak_k) or horizon_s < transient.time_constant_s:
            return None
        core_w = build_power_trace(
            self.costs, self.solution, self.sweep, self.breakdown, transient.step_count
        )
        return PowerTrace(horizon_s / transient.step_count, core_w.clip(min=0))

    @cached_property
    def estimated_ripple_k(self) -> Floats:
        """Kelvins above the steady state at `[step, powered core]`. Only a mesh has an estimate."""
        cores = self.solution.cores
        if not self.model.chip.is_mesh or (trace := self.power_trace) is None:
            return np.zeros((1, len(cores)))
        # The tables omit most effects of the die's edges, which the exact steady state includes.
        model, power = self.model, self.power
        rise_k = self.temperatures.core_k - model.package.ambient_k
        rise_k = (rise_k - power.uniform_w * model.uniform_response)[cores]
        estimate_k = model.response_table.gather_matrix(cores) @ power.core_w[cores]
        scale = rise_k / np.maximum(estimate_k, 1e-30)
        return scale * model.transient.estimate_ripple(cores, trace.core_w, trace.interval_s)

    @property
    def estimated_peak_k(self) -> float:
        """The peak of the periodic transient, by `estimated_ripple_k`."""
        core_peak_k = self.temperatures.core_peak_k[self.solution.cores]
        return max(self.peak_k, float((core_peak_k + self.estimated_ripple_k).max()))


class _PowerState(NamedTuple):
    """The energy and the power with each core's leakage multiplied by `leakage_scale`."""

    leakage_scale: Floats | float
    costs: CostModel
    breakdown: EnergyBreakdown
    power: PowerMap


def solve_thermal_state(
    model: ThermalModel,
    costs: CostModel,
    solution: Solution,
    sweep: ClockSweep,
    network_fractions: Floats,
) -> ThermalState:
    """Iterate from the ambient temperature to the lowest fixed point, if one exists."""
    feedback, cores, horizon_s = (
        model.chip.thermal,
        solution.cores,
        sweep.horizon / costs.ticks_per_s,
    )

    def compute_power(scale: Floats | float) -> _PowerState:
        leakage_factor = costs.cores.leakage_factor * scale
        heated_costs = costs._replace(cores=costs.cores._replace(leakage_factor=leakage_factor))
        breakdown = compute_energy(heated_costs, solution, sweep)
        power = build_power_map(heated_costs, solution, breakdown, horizon_s, network_fractions)
        return _PowerState(scale, heated_costs, breakdown, power)

    def build_state(state: _PowerState, temperatures: Temperatures) -> ThermalState:
        return ThermalState(model, solution, sweep, *state[1:], temperatures, temperatures.peak_k)

    has_feedback = feedback is not None and costs.points.leakage_w.any()
    if feedback and has_feedback:
        fixed_point = None
        if len(cores) <= _MAX_ACCELERATED_CORES:
            fixed_point = _predict_fixed_point(model, feedback, cores, horizon_s, compute_power)
        # A prediction can overshoot close to runaway, where only the plain iteration is conclusive.
        if fixed_point := fixed_point or _iterate_fixed_point(
            model, feedback, cores, compute_power
        ):
            return build_state(*fixed_point)
    reference = compute_power(1.0)
    state = build_state(reference, model.compute_temperatures(*reference.power))
    return replace(state, peak_k=math.inf) if has_feedback else state


def _predict_fixed_point(
    model: ThermalModel,
    feedback: Thermal,
    cores: Ints,
    horizon_s: float,
    compute_power: Callable[[Floats | float], _PowerState],
) -> tuple[_PowerState, Temperatures] | None:
    """Approximate responses predict the fixed point, and each solve corrects their error."""
    matrix, state = model.response_table.gather_matrix(cores), compute_power(1.0)
    core_k, solved = model.package.ambient_k + matrix @ state.power.core_w[cores], None
    for _ in range(_MAX_ACCELERATED_ITERATIONS):
        leakage_w = state.breakdown.core_leakage_j / horizon_s
        fixed_k, leakage_w = core_k - matrix @ leakage_w, leakage_w / state.leakage_scale
        predicted_k = _iterate_responses(feedback, matrix, fixed_k, leakage_w, _TOLERANCE_K / 10)
        if np.isinf(scale := compute_leakage_scale(feedback, predicted_k)).any():
            break
        state, correction_k = compute_power(scale), predicted_k - core_k
        if solved and abs(correction_k).max() <= _MAX_CORRECTION_K:
            peak_k = solved.peak_k + float(correction_k[solved.core_peak_k[cores].argmax()])
            solved.core_k[cores] += correction_k
            solved.core_peak_k[cores] += correction_k
            return state, solved._replace(peak_k=peak_k)
        solved = model.compute_temperatures(*state.power)
        core_k = solved.core_k[cores]
    return None


def _iterate_fixed_point(
    model: ThermalModel,
    feedback: Thermal,
    cores: Ints,
    compute_power: Callable[[Floats | float], _PowerState],
) -> tuple[_PowerState, Temperatures] | None:
    """None in thermal runaway."""
    core_k = np.full(len(cores), model.package.ambient_k)
    for _ in range(_MAX_ITERATIONS):
        if np.isinf(scale := compute_leakage_scale(feedback, core_k)).any():
            break
        state = compute_power(scale)
        solved = model.compute_temperatures(*state.power)
        previous_k, core_k = core_k, solved.core_k[cores]
        if abs(core_k - previous_k).max() <= _TOLERANCE_K:
            return state, solved
    return None


def compute_leakage_scale(feedback: Thermal, temperature_k: Floats) -> Floats:
    """Leakage at `temperature_k` relative to the reference temperature; inf in thermal runaway."""
    exponent = (temperature_k - feedback.leakage_reference_k) / feedback.leakage_scale_k
    return np.where(exponent < _MAX_EXPONENT, np.exp(np.minimum(exponent, _MAX_EXPONENT)), np.inf)


class LinearizedThermalState:
    """Estimates one design's temperatures on other dies, from its exact `state` on one die.

    Approximate responses are scaled to reproduce that state, and its ripple, at every powered core.
    """

    def __init__(self, model: ThermalModel, state: ThermalState, cores: Ints, horizon_s: float):
        self._feedback, self._ambient_k = model.chip.thermal, model.package.ambient_k
        matrix, temperatures = model.response_table.gather_matrix(cores), state.temperatures
        rise_k = np.maximum(temperatures.core_k[cores] - self._ambient_k, 1e-9)
        estimate_k = np.maximum(matrix @ state.breakdown.core_j / horizon_s, 1e-30)
        self._matrix = _convert_to_single(matrix * (rise_k / estimate_k))
        tile_peak_k = temperatures.core_peak_k[cores] - self._ambient_k
        tile_peak_k *= (temperatures.peak_k - self._ambient_k) / max(tile_peak_k.max(), 1e-9)
        tile_peak_k += state.estimated_ripple_k.max(axis=0).clip(min=0)
        self._peak_ratio = _convert_to_single(tile_peak_k / rise_k)

    def estimate_dies(self, dynamic_w: Floats, leakage_w: Floats) -> tuple[Floats, Floats]:
        """Each core's leakage scale, and each die's peak temperature; inf in thermal runaway.

        The arguments are average watts at `[core, die]`, with leakage at its reference temperature.
        """
        dynamic_w, leakage_w = _convert_to_single(dynamic_w.T), _convert_to_single(leakage_w.T)
        feedback, ambient_k = self._feedback, self._ambient_k
        core_k = ambient_k + (dynamic_w + leakage_w * (feedback is None)) @ self._matrix
        scale = np.ones_like(leakage_w)
        if feedback:
            core_k = _iterate_responses(
                feedback, self._matrix, core_k, leakage_w, _ESTIMATE_TOLERANCE_K
            )
            scale = compute_leakage_scale(feedback, core_k)
        peak_rise_k = ((core_k - ambient_k) * self._peak_ratio).max(axis=1).astype(float)
        return scale.T, ambient_k + np.where(np.isinf(scale).any(axis=1), np.inf, peak_rise_k)


def _convert_to_single(values: Floats) -> NDArray[Any]:
    """Single precision halves the time for a population of dies, and resolves 3e-5 K."""
    return np.ascontiguousarray(values, np.float32)


def _iterate_responses(
    feedback: Thermal, matrix: Floats, fixed_k: Floats, leakage_w: Floats, tolerance_k: float
) -> Floats:
    """Solve `T = fixed_k + (leakage_w * scale(T)) @ matrix` for each row, from below."""
    shape, runaway_k = (
        fixed_k.shape,
        feedback.leakage_reference_k + _MAX_EXPONENT * feedback.leakage_scale_k,
    )
    fixed_k, leakage_w = np.atleast_2d(fixed_k, leakage_w)
    core_k, active, previous_k = np.empty_like(fixed_k), np.arange(len(fixed_k)), fixed_k
    for _ in range(_MAX_ESTIMATE_ITERATIONS):
        excess_k = np.minimum(previous_k, runaway_k) - feedback.leakage_reference_k
        updated_k = fixed_k + (leakage_w * np.exp(excess_k / feedback.leakage_scale_k)) @ matrix
        is_active = abs(updated_k - previous_k).max(axis=1) > tolerance_k
        core_k[active], previous_k = updated_k, updated_k
        if not is_active.all():
            active, previous_k = active[is_active], updated_k[is_active]
            fixed_k, leakage_w = fixed_k[is_active], leakage_w[is_active]
        if not len(active):
            break
    return core_k.reshape(shape)

"""Time steps of any length on the whole network, with a bounded error.

Under constant power the exact step is a matrix exponential. It is evaluated as a Chebyshev
polynomial in one backward-Euler step, whose eigenvalues lie in [0, 1] however stiff the network is.
The error is therefore a known fraction of the temperature change, for every step length.
"""

import math
from collections.abc import Callable
from functools import lru_cache

import numpy as np
from numpy.polynomial import chebyshev

from manywatt.arrays import Floats
from manywatt.thermal.solvers.discretisation import Discretisation

# The polynomial is shortest where the shift times the step is near this.
_SHIFT_TIMES_STEP = 7.0
_MAX_DEGREE = 48


class FullOrderIntegrator:
    """Its state is the system's own vector."""

    def __init__(self, model: Discretisation, tolerance: float) -> None:
        self._model, self._tolerance = model, tolerance
        self._factorise_matrix = lru_cache(3)(model.system.factorise_matrix)
        self.expand_state = self.project_state = np.copy
        self.read_blocks_k = model.read_blocks_k
        self.read_layers_k = model.read_layers_k

    def solve_steady(self, power_w: Floats) -> Floats:
        return self._model.solve_steady(self._model.build_source_w(power_w))

    def advance_state(self, state: Floats, power_w: Floats, step_s: float) -> tuple[Floats, Floats]:
        """Return the state after the rows of `power_w`, and the blocks' rise after each row."""
        model, shift_per_s = self._model, _choose_shift(step_s)
        blocks_k = np.empty(power_w.shape)
        for row, row_w in enumerate(power_w):
            imbalance_w = model.build_source_w(row_w) - model.system.apply_conductance(state)
            euler_change_k = self._factorise_matrix(shift_per_s)(imbalance_w)
            state = state + self._apply_function(_correct_euler_step, euler_change_k, step_s)
            blocks_k[row] = model.read_blocks_k(state)
        return state, blocks_k

    def accumulate_drift(self, drift_k: Floats, period_s: float) -> Floats:
        """Return the sum of the state's change over one period and all its later decays."""
        slow_k = self._model.solve_steady(self._model.system.apply_capacitance(drift_k)) / period_s
        return slow_k + self._apply_function(_sum_bounded_decays, drift_k, period_s)

    def _apply_function(
        self, function: Callable[[Floats, float], Floats], vector: Floats, step_s: float
    ) -> Floats:
        system, shift_per_s = self._model.system, _choose_shift(step_s)
        solve_shifted = self._factorise_matrix(shift_per_s)
        coefficients = _fit_polynomial(function, shift_per_s * step_s, self._tolerance)
        total, previous, current = coefficients[0] * vector, None, vector
        for coefficient in coefficients[1:]:
            mapped = solve_shifted(system.apply_capacitance(current))
            mapped *= 2 * shift_per_s
            mapped -= current
            previous, current = current, mapped if previous is None else 2 * mapped - previous
            total += coefficient * current
        return total


def _choose_shift(step_s: float) -> float:
    """Return the power-of-two shift for `step_s`, so that similar steps share a factorisation."""
    return 2.0 ** round(math.log2(_SHIFT_TIMES_STEP / step_s))


def _correct_euler_step(decay: Floats, shift: float) -> Floats:
    """Return the exact change over the backward-Euler change, for scaled `decay` and `shift`."""
    return -np.expm1(-decay) * (1 + shift / decay)


def _sum_bounded_decays(decay: Floats, shift: float) -> Floats:
    """Return the geometric series of `exp(-decay)`, less its pole at 0."""
    return -1 / np.expm1(-decay) - 1 / decay


@lru_cache(256)
def _fit_polynomial(
    function: Callable[[Floats, float], Floats], shift: float, tolerance: float
) -> list[float]:
    """Return the Chebyshev coefficients of `function` over the backward-Euler eigenvalues."""
    points = chebyshev.chebpts1(_MAX_DEGREE + 1)
    values = function(shift * (1 - points) / (1 + points), shift)
    coefficients = chebyshev.chebfit(points, values, _MAX_DEGREE)
    tails = np.abs(coefficients[::-1]).cumsum()[::-1]
    return [float(value) for value in coefficients[tails > tolerance]]

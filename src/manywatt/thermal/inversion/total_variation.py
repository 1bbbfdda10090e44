"""The non-negative map with few, straight edges that explains an image.

It minimises squared misfit plus weighted anisotropic total variation, by over-relaxed ADMM (Boyd
et al., Foundations and Trends in Machine Learning 3(1), 2011). The misfit and the differences are
both diagonal in cosine modes, so a step is one transform each way.
"""

import numpy as np
lazy from scipy.ndimage import uniform_filter1d

from manywatt.arrays import Bools, Floats
from manywatt.thermal.model.grid import compute_difference_spectrum
from manywatt.thermal.solvers.spectral import transform_to_cells, transform_to_modes

_ITERATIONS_PER_REWEIGHTING = (150, 100, 100)
_RELAXATION = 1.8
_BOUND_PENALTY = 0.2
# Differences are averaged along an edge over this fraction of the die.
_EDGE_LENGTH = 1 / 16


def solve_total_variation(
    image_modes: Floats, gain: Floats, penalty: float, step: float, free_depth: int
) -> Floats:
    """Return the map for a weight of `penalty * step`, where `step` is a typical difference.

    Cells within `free_depth` of the border may be negative, and are not penalised.
    """
    eigenvalues = compute_difference_spectrum(gain.shape)
    passband = gain**2 / (gain**2 + penalty * eigenvalues)
    bound_penalty = float(_BOUND_PENALTY * np.average(eigenvalues, weights=passband) + 1e-9)
    denominator = gain**2 + penalty * (eigenvalues + bound_penalty)
    # In units of `step` everything is near 1, which single precision holds well.
    data_term = (gain * image_modes / denominator / step).astype(np.float32)
    split_gain = (penalty / denominator).astype(np.float32)

    power = transform_to_cells((passband * image_modes / gain / step).astype(np.float32))
    rows, columns = power.shape
    lower_bound = np.full_like(power, -np.inf)
    lower_bound[free_depth : rows - free_depth, free_depth : columns - free_depth] = 0
    bound_state, projected = power.copy(), np.maximum(power, lower_bound)
    row_split, column_split = (
        _DifferenceSplit(power, np.isinf(lower_bound), axis) for axis in (0, 1)
    )
    for iteration_count in _ITERATIONS_PER_REWEIGHTING:
        for _ in range(iteration_count):
            bound_state += _RELAXATION * (power - projected)
            np.maximum(bound_state, lower_bound, out=projected)
            split_term = bound_penalty * (2 * projected - bound_state)
            row_split.update_split(power, split_term)
            column_split.update_split(power, split_term)
            power = transform_to_cells(transform_to_modes(split_term) * split_gain + data_term)
        row_split.update_weights(power)
        column_split.update_weights(power)
    return power.astype(np.float64) * step


class _DifferenceSplit:
    """ADMM's split variable, plus its dual, for the differences along one axis."""

    def __init__(self, power: Floats, free: Bools, axis: int) -> None:
        self._axis = axis
        self._before = np.s_[:-1, :] if axis == 0 else np.s_[:, :-1]
        self._after = np.s_[1:, :] if axis == 0 else np.s_[:, 1:]
        self._state = np.diff(power, axis=axis)
        self._is_penalised = ~(free[self._before] | free[self._after])
        self._high = self._is_penalised.astype(np.float32)
        self._low = -self._high
        self._dual = np.clip(self._state, self._low, self._high)

    def update_split(self, power: Floats, split_term: Floats) -> None:
        """Do one iteration, and add the adjoint of the split variable to `split_term`."""
        change = power[self._after] - power[self._before]
        change -= self._state
        change += self._dual
        change *= _RELAXATION
        self._state += change
        np.minimum(np.maximum(self._state, self._low, out=self._dual), self._high, out=self._dual)
        target = np.subtract(self._state, self._dual, out=change)
        target -= self._dual
        split_term[self._after] += target
        split_term[self._before] -= target

    def update_weights(self, power: Floats) -> None:
        """Lower the penalty on detected edges, so that blocks keep their full contrast."""
        differences = np.abs(np.diff(power, axis=self._axis))
        edge_axis = 1 - self._axis
        cells = int(differences.shape[edge_axis] * _EDGE_LENGTH) | 1
        self._high = self._is_penalised / (1 + uniform_filter1d(differences, cells, edge_axis))
        self._low = -self._high

"""The default inversion: a mix of a piecewise-constant estimate and a smooth one.

Every choice minimises Stein's unbiased estimate of the error. The first estimate's degrees of
freedom come from a random probe (Ramani, Blu and Unser, IEEE Transactions on Image Processing
17(9), 2008).
"""

from dataclasses import dataclass

import numpy as np

from manywatt.arrays import Floats
from manywatt.thermal.inversion import boundary
from manywatt.thermal.inversion.total_variation import solve_total_variation
from manywatt.thermal.model.grid import compute_difference_spectrum
from manywatt.thermal.solvers.spectral import transform_to_cells, transform_to_modes

# Total variation takes this many times the weight that suits squared differences. On simulated
# floorplans the error changes little between 4 and 16.
_VARIATION_WEIGHT = 6.0
_PROBE_SIZE = 0.3
_WEIGHT_COUNT = 200
_BAND_COUNT = 400


@dataclass(frozen=True)
class Observation:
    """`modes` is `gain` times the power's DCT, plus white noise. The total power is positive."""

    modes: Floats
    gain: Floats
    noise_k: float

    @property
    def mean_mw_mm2(self) -> float:
        return float(self.modes[0, 0] / self.gain[0, 0] / np.sqrt(self.gain.size))


def compute_regularised_power(
    observation: Observation, *, smoothing: float, open_border: bool, seed: int
) -> Floats:
    """Return the power map in mW/mm2. `smoothing` multiplies the weights that the image chooses."""
    free_depth = boundary.DEPTH if open_border else 0
    piecewise, piecewise_dof = _estimate_piecewise_constant(
        observation, smoothing, free_depth, seed
    )
    if open_border:
        return _clip_negative_power(boundary.replace_border(piecewise), observation)

    _, filter_factors = _select_tikhonov_weight(observation, smoothing, order=2)
    smooth = _clip_negative_power(
        transform_to_cells(filter_factors * observation.modes / observation.gain), observation
    )
    smooth_k = observation.gain * transform_to_modes(smooth)
    difference_k = observation.gain * transform_to_modes(piecewise) - smooth_k
    risk_reduction = np.sum((observation.modes - smooth_k) * difference_k)
    risk_reduction -= observation.noise_k**2 * (piecewise_dof - filter_factors.sum())
    fraction = np.clip(risk_reduction / max(np.sum(difference_k**2), np.finfo(float).tiny), 0, 1)
    return _clip_negative_power(smooth + fraction * (piecewise - smooth), observation)


def _estimate_piecewise_constant(
    observation: Observation, smoothing: float, free_depth: int, seed: int
) -> tuple[Floats, float]:
    """Return the total-variation estimate and its degrees of freedom."""
    weight, filter_factors = _select_tikhonov_weight(observation, smoothing, order=1)
    squared_differences = (
        compute_difference_spectrum(filter_factors.shape)
        * (filter_factors * observation.modes / observation.gain) ** 2
    )
    step = max(float(np.sqrt(squared_differences.mean())), 1e-9 * observation.mean_mw_mm2)
    perturbation_k = _PROBE_SIZE * observation.noise_k
    probe = np.random.default_rng(seed).choice([-1.0, 1.0], filter_factors.shape)
    probe[0, 0] = 0
    plus_estimate, minus_estimate = (
        solve_total_variation(modes, observation.gain, _VARIATION_WEIGHT * weight, step, free_depth)
        for modes in (
            observation.modes + perturbation_k * probe,
            observation.modes - perturbation_k * probe,
        )
    )
    degrees_of_freedom = 1 + np.sum(
        probe * observation.gain * transform_to_modes(plus_estimate - minus_estimate)
    ) / (2 * perturbation_k)
    return (plus_estimate + minus_estimate) / 2, float(degrees_of_freedom)


def _select_tikhonov_weight(
    observation: Observation, smoothing: float, order: int
) -> tuple[float, Floats]:
    """Return the weight that minimises Mallows' Cp, and each mode's filter factor."""
    cost = compute_difference_spectrum(observation.gain.shape) ** order / observation.gain**2
    log_cost = np.log(cost.ravel()[1:])
    counts, edges = np.histogram(log_cost, _BAND_COUNT)
    energy, _ = np.histogram(log_cost, _BAND_COUNT, weights=observation.modes.ravel()[1:] ** 2)
    weights = np.geomspace(1e-5 / np.exp(edges[-1]), 10 / np.exp(edges[0]), _WEIGHT_COUNT)
    attenuation = 1 - 1 / (1 + np.outer(weights, np.exp((edges[:-1] + edges[1:]) / 2)))
    risk = attenuation**2 @ energy - 2 * observation.noise_k**2 * attenuation @ counts
    weight = float(weights[np.argmin(risk)]) * smoothing
    return weight, 1 / (1 + weight * cost)


def _clip_negative_power(power: Floats, observation: Observation) -> Floats:
    """Clip `power` at zero, and rescale it to `observation.mean_mw_mm2`."""
    power = np.maximum(power, 1e-12 * observation.mean_mw_mm2)
    scaled: Floats = power * (observation.mean_mw_mm2 / power.mean())
    return scaled

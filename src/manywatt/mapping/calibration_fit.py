"""One Gauss-Newton step of a calibration: bounded, robust least squares with a Gaussian prior."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import lsq_linear

from manywatt.arrays import Floats

_STUDENT_DEGREES = 6
_PRIOR_NOISE = 0.02
_REWEIGHTINGS = 12


class Prior(NamedTuple):
    """The parameters are `mean + factor @ z` for standard normal `z`, and lie within the bounds."""

    mean: Floats
    factor: Floats
    lower: Floats
    upper: Floats


class Linearization(NamedTuple):
    """`residual[run, output] + jacobian[run, output] @ (x - values)` is the residual at `x`.

    A residual is the logarithm of predicted over measured, and NaN without a measurement.
    The outputs are time and energy.
    """

    values: Floats
    residual: Floats
    jacobian: Floats


def solve_linearized(model: Linearization, prior: Prior) -> Floats:
    """The most probable parameters under Student's t noise, whose scale is estimated too."""
    residual, jacobian = model.residual.copy(), model.jacobian.copy()
    # Noise in time carries over into energy, so the second output becomes the average power.
    has_time = ~np.isnan(residual[:, 0])
    residual[has_time, 1] -= residual[has_time, 0]
    jacobian[has_time, 1] -= jacobian[has_time, 0]
    is_measured = ~np.isnan(residual)
    output = np.nonzero(is_measured)[1]
    # In units of each parameter's prior deviation, which keeps the system well conditioned.
    unit = np.linalg.norm(prior.factor, axis=1)
    target = jacobian[is_measured] @ (model.values - prior.mean) - residual[is_measured]
    design_matrix, penalty = jacobian[is_measured] * unit, np.linalg.inv(prior.factor) * unit
    bounds = (prior.lower - prior.mean) / unit, (prior.upper - prior.mean) / unit
    variance = np.full(2, _PRIOR_NOISE**2)
    error = residual[is_measured]
    for _ in range(_REWEIGHTINGS):
        weight = (_STUDENT_DEGREES + 1) / (_STUDENT_DEGREES + error**2 / variance[output])
        row_scale = np.sqrt(weight / variance[output])
        orthogonal, triangular = np.linalg.qr(
            np.vstack([design_matrix * row_scale[:, None], penalty])
        )
        orthogonal = orthogonal[: len(target)]
        step = lsq_linear(triangular, orthogonal.T @ (target * row_scale), bounds, method="bvls").x
        error = design_matrix @ step - target
        degrees_of_freedom = np.bincount(output, 1 - (orthogonal**2).sum(axis=1), 2)
        squares = np.bincount(output, weight * error**2, 2)
        variance = (squares + _PRIOR_NOISE**2) / (degrees_of_freedom + 1)
    return np.asarray(np.clip(prior.mean + unit * step, prior.lower, prior.upper))

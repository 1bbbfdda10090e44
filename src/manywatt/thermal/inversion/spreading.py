"""The fit of a package's layers to the shape of images, under a prior on each value."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from manywatt.arrays import Floats
from manywatt.thermal.inversion.parameters import (
    AMBIENT_DEVIATION_K,
    build_uncertainty,
    list_parameters,
    offset_package,
)
from manywatt.thermal.inversion.shape_misfit import ShapeMisfit, Weighting
from manywatt.thermal.inversion.surface import SurfaceModel
from manywatt.thermal.model.grid import Grid
from manywatt.thermal.model.package import Package

_POWER_DEVIATION = 0.005
_FREE_COOLING_DEVIATION = 2.0
_FREE_AMBIENT_DEVIATION_K = 20.0
_MAX_LOG_STEP = 0.5
_MAX_LOG_OFFSET = 3.5
_DIFFERENCE_STEP = 1e-4
_MAX_ITERATIONS = 25


@dataclass(frozen=True)
class Measurements:
    grid: Grid
    images_k: Sequence[Floats]
    known_w: Floats
    misfits: dict[int, ShapeMisfit]
    """By index, for the images whose shape is used."""


@dataclass(frozen=True)
class SpreadingFit:
    package: Package
    """With its uncertainty."""
    misfit: float
    """The residuals over their expected size. Near 1 where the package explains the shapes."""
    cost: float
    """Twice the negative log-posterior."""


def fit_spreading(
    package: Package, measurements: Measurements, prior_deviation: float, *, fit_ambient: bool
) -> SpreadingFit:
    """Return the most probable package, by iteratively reweighted Gauss-Newton steps.

    Args:
        package: The prior's centre, and the start.
        measurements: The images and their powers.
        prior_deviation: The standard deviation of the logarithm of each layer's values.
        fit_ambient: Whether the ambient temperature is unknown.
    """
    problem = _Problem(package, measurements, prior_deviation, fit_ambient)
    offsets = np.zeros(len(problem.names))
    groups = problem.compute_residuals(offsets)
    for _ in range(_MAX_ITERATIONS):
        weights = problem.weigh_residuals(groups).weights

        def compute_weighted(point: Floats, weights: Floats = weights) -> Floats:
            return weights * np.concatenate(problem.compute_residuals(point))

        residuals = weights * np.concatenate(groups)
        steps = _DIFFERENCE_STEP * np.eye(len(offsets))
        jacobian = np.array([compute_weighted(offsets + step) - residuals for step in steps])
        jacobian /= _DIFFERENCE_STEP
        next_offsets = _search_step(
            compute_weighted, offsets, residuals, jacobian, problem.step_limits
        )
        decrease = np.sum(((next_offsets - offsets) @ jacobian) ** 2)
        offsets, groups = next_offsets, problem.compute_residuals(next_offsets)
        if decrease < 1:
            break
    precisions, directions = np.linalg.eigh(jacobian @ jacobian.T)
    deviations = directions.T / np.sqrt(precisions)[:, None]
    if not fit_ambient:
        # The stated ambient is kept, and the intervals allow for its error on another day.
        deviations = np.pad(deviations, (0, 1))
        deviations[-1, -1] = AMBIENT_DEVIATION_K / 3
    uncertainty = build_uncertainty(problem.names + ["ambient"] * (not fit_ambient), deviations)
    fitted = replace(offset_package(package, problem.names, offsets), uncertainty=uncertainty)
    return SpreadingFit(fitted, *problem.weigh_residuals(groups)[1:])


class _Problem:
    def __init__(
        self, package: Package, measurements: Measurements, deviation: float, fit_ambient: bool
    ) -> None:
        self._package, self._measurements = package, measurements
        self.names = [name for name in list_parameters(package) if fit_ambient or name != "ambient"]
        free_deviations = {"cooling": _FREE_COOLING_DEVIATION, "ambient": _FREE_AMBIENT_DEVIATION_K}
        self._deviations = np.array([free_deviations.get(name, deviation) for name in self.names])
        self.step_limits = np.array(
            [5.0 if name == "ambient" else _MAX_LOG_STEP for name in self.names]
        )

    def compute_residuals(self, offsets: Floats) -> list[Floats]:
        """Return the residuals of the prior and the totals, then those of each image's shape."""
        measurements = self._measurements
        package = offset_package(self._package, self.names, offsets)
        surface, known_w = SurfaceModel(package, measurements.grid), measurements.known_w
        rises_k = [image_k - package.ambient_k for image_k in measurements.images_k]
        totals = (surface.compute_totals_w(rises_k) - known_w) / (_POWER_DEVIATION * known_w.max())
        groups = [np.append(offsets / self._deviations, totals)]
        for index, misfit in measurements.misfits.items():
            power = surface.compute_exact_power(rises_k[index])
            groups.append(misfit.compute_residuals(power, surface.gain_k_per_mw_mm2))
        return groups

    def weigh_residuals(self, groups: list[Floats]) -> Weighting:
        """Return the weights of all residuals, the worst image's misfit and the total cost."""
        misfits = self._measurements.misfits.values()
        parts = [Weighting(np.ones(len(groups[0])), 0.0, float(groups[0] @ groups[0]))]
        parts += [
            misfit.weigh_residuals(residuals)
            for misfit, residuals in zip(misfits, groups[1:], strict=True)
        ]
        weights, scales, costs = zip(*parts, strict=True)
        return Weighting(np.concatenate(weights), max(scales), sum(costs))


def _search_step(
    compute_residuals: Callable[[Floats], Floats],
    offsets: Floats,
    residuals: Floats,
    jacobian: Floats,
    step_limits: Floats,
) -> Floats:
    """Return the first damped Gauss-Newton point that lowers the cost, or else `offsets`."""
    hessian, gradient = jacobian @ jacobian.T, jacobian @ residuals
    for damping in [0.0, *np.geomspace(1, 1e9, 10)]:
        damped = hessian + np.diag(damping / step_limits**2)
        step = np.linalg.solve(damped, -gradient)
        if (np.abs(step) > step_limits).any():
            continue
        limits = _MAX_LOG_OFFSET * step_limits / _MAX_LOG_STEP
        # A second solve with the same matrix returns to the floor of a curved valley.
        point = np.clip(offsets + step, -limits, limits)
        correction = np.linalg.solve(damped, -jacobian @ compute_residuals(point))
        point = np.clip(point + np.clip(correction, -step_limits, step_limits), -limits, limits)
        if np.sum(compute_residuals(point) ** 2) < np.sum(residuals**2):
            return np.array(point)
    return offsets

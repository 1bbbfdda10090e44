"""Block powers from a few temperature sensors.

There are usually fewer sensors than blocks, so each power has a log-normal prior. Randomised
maximum likelihood samples the posterior: each sample is the optimum for a perturbed prior and
perturbed readings.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from manywatt.arrays import Floats
from manywatt.errors import InputError
from manywatt.thermal.inversion.block_fit import MAX_FITTED_BLOCKS
from manywatt.thermal.inversion.parameters import list_perturbations
from manywatt.thermal.model.package import Package, validate_range
from manywatt.thermal.model.sensor import SensorReading
from manywatt.thermal.solvers.discretisation import Discretisation, discretise_package
from manywatt.threads import limit_blas_threads

DEFAULT_SENSOR_NOISE_K = 0.5
MAX_SENSORS = 256

_SAMPLE_COUNT = 400
_ITERATION_COUNT = 30
# Of the logarithm of a block's power: around a stated power, and around a uniform density.
_STATED_DEVIATION = 0.7
_UNSTATED_DEVIATION = 1.0
_COMMON_DEVIATION = 1.0
_MAX_MISFIT = 3.0


@dataclass(frozen=True)
class SensorInversion:
    """Medians and 90% intervals."""

    block_power_w: dict[str, float]
    block_interval_w: dict[str, tuple[float, float]]
    total_w: float
    total_interval_w: tuple[float, float]
    residual_k: list[float]
    """Each reading, less the mean temperature that the samples give it."""
    poor_fit: bool
    """Whether no non-negative powers explain the readings within their errors."""

    def build_summary(self) -> dict[str, Any]:
        summary = dict(vars(self))
        return {"total_power_w": summary.pop("total_w"), **summary}


def invert_sensors(
    package: Package,
    readings: Sequence[SensorReading],
    *,
    noise_k: float = DEFAULT_SENSOR_NOISE_K,
    package_tolerance: float | None = None,
    seed: int = 0,
) -> SensorInversion:
    """Return the steady power of each block.

    Args:
        package: Its powered layers need blocks. Powers that they state centre the prior.
        readings: The sensors.
        noise_k: The standard deviation of one reading.
        package_tolerance: The relative error of the package's values. By default that of its
            calibration, or else 20%.
        seed: Fixes the samples.
    """
    validate_range("The sensors' noise", noise_k, 1e-4, 100, "K")
    with limit_blas_threads():
        model = discretise_package(package)
        if not 0 < len(readings) <= MAX_SENSORS or len(model.block_area_m2) > MAX_FITTED_BLOCKS:
            raise InputError(
                f"There are {len(readings)} sensors and {len(model.block_area_m2)} blocks, but the "
                f"limits are 1 to {MAX_SENSORS} and {MAX_FITTED_BLOCKS}."
            )
        rise_k = np.array([reading.temperature_k for reading in readings]) - package.ambient_k
        if rise_k.mean() <= 0:
            raise InputError(
                f"The sensors average {rise_k.mean() + package.ambient_k:.2f} K, and the coolant "
                f"is at {package.ambient_k:.2f} K. Check the ambient temperature and the unit."
            )
        responses = _compute_sensor_rises_k(model, readings, np.eye(len(model.block_area_m2))).T
        prior_w, deviation = _build_prior(model, responses, rise_k)
        errors_k = noise_k * np.eye(len(readings))
        power_w = _sample_posterior(responses, rise_k, errors_k, (prior_w, deviation), None)
        package_k = _compute_package_errors_k(package, readings, power_w, package_tolerance)
        errors_k = np.vstack([errors_k, package_k])
        rng = np.random.default_rng(seed)
        samples_w = _sample_posterior(responses, rise_k, errors_k, (prior_w, deviation), rng)
    residual_k = rise_k - responses @ samples_w.mean(axis=0)
    misfit = residual_k @ np.linalg.solve(errors_k.T @ errors_k, residual_k) / len(readings)
    low_w, median_w, high_w = np.quantile(samples_w, [0.05, 0.5, 0.95], axis=0).tolist()
    total_low_w, total_w, total_high_w = np.quantile(samples_w.sum(axis=1), [0.05, 0.5, 0.95])
    return SensorInversion(
        dict(zip(model.block_names, median_w, strict=True)),
        dict(zip(model.block_names, zip(low_w, high_w, strict=True), strict=True)),
        float(total_w),
        (float(total_low_w), float(total_high_w)),
        residual_k.tolist(),
        bool(misfit > _MAX_MISFIT**2),
    )


def _compute_sensor_rises_k(
    model: Discretisation, readings: Sequence[SensorReading], powers_w: Floats
) -> Floats:
    """Convert [case, block] to [case, sensor]. A sensor without a position reads its block."""
    package, grid = model.package, model.grid
    names = {name.casefold(): index for index, name in enumerate(model.block_names)}
    names |= {name: index for index, name in enumerate(model.block_names)}
    indices = []
    for reading in readings:
        if reading.position_m is not None:
            indices.append(len(model.block_names) + reading.find_cell(grid))
        elif (index := names.get(reading.name, names.get(reading.name.casefold()))) is not None:
            indices.append(index)
        else:
            raise InputError(
                f"Sensor {reading.name:.40} has no position, and is not a block's name."
            )
    rises_k = []
    for power_w in powers_w:
        rise_k = model.solve_steady(model.build_source_w(power_w))
        cells_k = model.read_layers_k(rise_k, package.powered[:1]).ravel()
        rises_k.append(np.append(model.read_blocks_k(rise_k), cells_k)[indices])
    return np.array(rises_k)


def _build_prior(model: Discretisation, responses: Floats, rise_k: Floats) -> tuple[Floats, float]:
    """Return the median powers, scaled to the mean reading, and their deviation."""
    floorplans = model.package.powered_floorplans
    prior_w, deviation = model.block_area_m2, _UNSTATED_DEVIATION
    declared_powers = [
        floorplan.power_w for floorplan in floorplans if floorplan.power_w is not None
    ]
    if (
        len(declared_powers) == len(floorplans)
        and (stated_w := np.concatenate(declared_powers)).any()
    ):
        prior_w, deviation = (
            stated_w + 0.01 * stated_w.sum() * prior_w / prior_w.sum(),
            _STATED_DEVIATION,
        )
    return prior_w * rise_k.mean() / (responses @ prior_w).mean(), deviation


def _compute_package_errors_k(
    package: Package, readings: Sequence[SensorReading], power_w: Floats, tolerance: float | None
) -> Floats:
    """Return [independent error, sensor] at the power `power_w`, which is one row."""

    def compute_readings_k(variant: Package) -> Floats:
        model = discretise_package(replace(variant, leakage=None))
        readings_k: Floats = (
            _compute_sensor_rises_k(model, readings, power_w)[0] + variant.ambient_k
        )
        return readings_k

    nominal_k, perturbations = compute_readings_k(package), list_perturbations(package, tolerance)
    errors_k = [
        factor * (compute_readings_k(perturbed) - nominal_k) for perturbed, factor in perturbations
    ]
    return np.reshape(errors_k, (-1, len(readings)))


def _sample_posterior(
    responses: Floats,
    rise_k: Floats,
    errors_k: Floats,
    prior: tuple[Floats, float],
    rng: np.random.Generator | None,
) -> Floats:
    """Return [sample, block], or without `rng` the one most probable row."""
    prior_w, deviation = prior
    centres, targets_k = np.log(prior_w)[None], rise_k[None]
    if rng:
        centres = centres + deviation * rng.standard_normal((_SAMPLE_COUNT, len(prior_w)))
        centres += _COMMON_DEVIATION * rng.standard_normal((_SAMPLE_COUNT, 1))
        targets_k = targets_k + rng.standard_normal((_SAMPLE_COUNT, len(errors_k))) @ errors_k
    covariance_k2, samples = errors_k.T @ errors_k, []
    for centre, target_k in zip(centres, targets_k, strict=True):
        log_w = np.log(prior_w)
        for _ in range(_ITERATION_COUNT):
            jacobian = responses * np.exp(log_w)
            predicted_k = jacobian.sum(axis=1)
            cross = deviation**2 * jacobian + _COMMON_DEVIATION**2 * predicted_k[:, None]
            innovation_k = target_k - predicted_k + jacobian @ (log_w - centre)
            step = np.linalg.solve(cross @ jacobian.T + covariance_k2, innovation_k) @ cross
            step += centre - log_w
            log_w = log_w + 0.8 * np.clip(step, -1, 1)
            if np.abs(step).max() < 0.01:
                break
        samples.append(np.exp(log_w))
    return np.array(samples)

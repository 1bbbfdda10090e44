"""Regression from a workload's inputs to its basis coefficients: the default and the baselines."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from manywatt.arrays import AnyFloats, Ints
from manywatt.powermap.ensemble import Ensemble, fit_ensemble
from manywatt.powermap.options import ModelName
from manywatt.powermap.ridge import LinearModel, fit_ridge
from manywatt.progress import Progress

NamedArrays = Mapping[str, NDArray[Any]]

_RAMPS_PER_INPUT = 32
_MAX_RAMPS = 1024
_RAMP_SCALE = 0.7
_MIN_RAMP_WIDTH = 1e-6
_BASELINE_PENALTY = 1e-3
_MAX_RIDGE_ERROR_RATIO = 1.5  # to the networks' error: above it, skip the residual networks


@dataclass(frozen=True)
class RampEncoding:
    """Piecewise-linear extra inputs, each rising between two adjacent quantiles of one feature.

    They let a small network follow steps and knees, such as the onset of memory spill
    (Gorishniy, Rubachev and Babenko, arXiv:2203.05556).
    """

    sources: Ints
    starts: AnyFloats
    widths: AnyFloats
    centres: AnyFloats

    def extend_inputs(self, inputs: AnyFloats) -> AnyFloats:
        ramps = np.minimum(np.maximum((inputs[:, self.sources] - self.starts) / self.widths, 0), 1)
        return np.concatenate([inputs, _RAMP_SCALE * (ramps - self.centres)], axis=1)


def _fit_ramps(inputs: AnyFloats, ramps_per_input: int) -> RampEncoding:
    levels = np.linspace(0, 1, ramps_per_input + 1)
    quantiles = np.quantile(inputs, levels, axis=0, method="nearest").T
    widths = np.diff(quantiles, axis=1)
    is_used = widths > _MIN_RAMP_WIDTH
    is_used[is_used.sum(axis=1) < 2] = False  # a single ramp would duplicate its feature
    sources, starts = np.nonzero(is_used)[0], quantiles[:, :-1][is_used]
    centres = np.clip((inputs[:, sources] - starts) / widths[is_used], 0, 1).mean(axis=0)
    return RampEncoding(sources, starts, widths[is_used], centres)


@dataclass(frozen=True)
class NetworkRegressor:
    """Also represents the linear model and the mean map, as one member with no hidden layer."""

    ramps: RampEncoding
    ensemble: Ensemble

    @classmethod
    def import_arrays(cls, arrays: NamedArrays) -> Self:
        layers = range(sum(name.startswith("weights.") for name in arrays))
        ramps = RampEncoding(*(arrays[f"ramps.{name}"] for name in RampEncoding.__annotations__))
        weights = [arrays[f"weights.{layer}"] for layer in layers]
        return cls(ramps, Ensemble(weights, [arrays[f"biases.{layer}"] for layer in layers]))

    def export_arrays(self) -> NamedArrays:
        return {
            **{f"ramps.{name}": array for name, array in vars(self.ramps).items()},
            **{f"weights.{layer}": array for layer, array in enumerate(self.ensemble.weights)},
            **{f"biases.{layer}": array for layer, array in enumerate(self.ensemble.biases)},
        }

    def predict_members(self, inputs: AnyFloats) -> AnyFloats:
        return self.ensemble.predict_members(self.ramps.extend_inputs(inputs))


@dataclass(frozen=True)
class ResidualRegressor:
    """A ridge regression plus networks for its residual. Small data fits a linear trend poorly."""

    linear: LinearModel
    networks: NetworkRegressor

    @classmethod
    def import_arrays(cls, arrays: NamedArrays) -> Self:
        linear = LinearModel(arrays["line.slopes"], arrays["line.bias"])
        return cls(linear, NetworkRegressor.import_arrays(arrays))

    def export_arrays(self) -> NamedArrays:
        linear_arrays = {"line.slopes": self.linear.weights, "line.bias": self.linear.bias}
        return {**linear_arrays, **self.networks.export_arrays()}

    def predict_members(self, inputs: AnyFloats) -> AnyFloats:
        return self.networks.predict_members(inputs) + self.linear.predict_targets(inputs)


@dataclass(frozen=True)
class NearestNeighborRegressor:
    inputs: AnyFloats
    targets: AnyFloats

    @classmethod
    def import_arrays(cls, arrays: NamedArrays) -> Self:
        return cls(arrays["nearest.inputs"], arrays["nearest.weights"])

    def export_arrays(self) -> NamedArrays:
        return {"nearest.inputs": self.inputs, "nearest.weights": self.targets}

    def predict_members(self, inputs: AnyFloats) -> AnyFloats:
        indices = [np.square(self.inputs - row).sum(axis=1).argmin() for row in inputs]
        return self.targets[indices][None]


Regressor = NetworkRegressor | ResidualRegressor | NearestNeighborRegressor
FitFunction = Callable[[AnyFloats, AnyFloats], Regressor]


def deserialize_regressor(arrays: NamedArrays) -> Regressor:
    if "nearest.inputs" in arrays:
        return NearestNeighborRegressor.import_arrays(arrays)
    if any(name.startswith("line.") for name in arrays):
        return ResidualRegressor.import_arrays(arrays)
    return NetworkRegressor.import_arrays(arrays)


def select_regressor(
    name: ModelName,
    training: tuple[AnyFloats, AnyFloats],
    validation: tuple[AnyFloats, AnyFloats],
    seed: int,
    progress: Progress,
) -> tuple[Regressor, FitFunction]:
    """Return a regressor fitted to `training`, and a function that fits its type to other data.

    `training` and `validation` are pairs of inputs and targets.
    """
    if name != "basis":
        return _BASELINES[name](*training), _BASELINES[name]

    def fit_networks(inputs: AnyFloats, targets: AnyFloats) -> NetworkRegressor:
        ramps = _fit_ramps(inputs, min(_RAMPS_PER_INPUT, _MAX_RAMPS // inputs.shape[1]))
        rng = np.random.default_rng(seed)
        ensemble = fit_ensemble(ramps.extend_inputs(inputs), targets, rng, progress)
        return NetworkRegressor(ramps, ensemble)

    def fit_residual(inputs: AnyFloats, targets: AnyFloats) -> ResidualRegressor:
        linear = fit_ridge(inputs, targets)
        residuals = targets - linear.predict_targets(inputs)
        return ResidualRegressor(linear, fit_networks(inputs, residuals))

    validation_inputs, validation_targets = validation

    def fit_ridge_only(inputs: AnyFloats, targets: AnyFloats) -> NetworkRegressor:
        return _convert_linear_model(fit_ridge(inputs, targets), inputs)

    def compute_error(regressor: Regressor) -> float:
        predicted = regressor.predict_members(validation_inputs).mean(axis=0)
        return float(np.linalg.norm(predicted - validation_targets, axis=1).mean())

    networks, ridge = fit_networks(*training), fit_ridge_only(*training)
    # Where the residual is only noise, networks overfit it and the ridge regression alone is best.
    candidates: list[tuple[Regressor, FitFunction]]
    candidates = [(networks, fit_networks), (ridge, fit_ridge_only)]
    if compute_error(ridge) < _MAX_RIDGE_ERROR_RATIO * compute_error(networks):
        candidates.append((fit_residual(*training), fit_residual))
    return min(candidates, key=lambda candidate: compute_error(candidate[0]))


def _fit_linear(inputs: AnyFloats, targets: AnyFloats) -> NetworkRegressor:
    return _convert_linear_model(fit_ridge(inputs, targets, [_BASELINE_PENALTY]), inputs)


def _convert_linear_model(linear: LinearModel, inputs: AnyFloats) -> NetworkRegressor:
    ensemble = Ensemble([linear.weights[None]], [linear.bias[None, None]])
    return NetworkRegressor(_fit_ramps(inputs, 0), ensemble)


def _fit_mean(inputs: AnyFloats, targets: AnyFloats) -> NetworkRegressor:
    return _fit_linear(np.zeros_like(inputs), targets)


_BASELINES: dict[str, FitFunction] = {
    "nearest": NearestNeighborRegressor,
    "linear": _fit_linear,
    "mean": _fit_mean,
}

"""The published ensemble: one network on both simulators' rows, told apart by a 0/1 flag.

Paone et al., "Improving Simulation Speed and Accuracy for Many-Core Embedded Platforms with
Ensemble Models", DATE 2013, equations 4 to 7.
"""

import warnings
from dataclasses import dataclass
from typing import Self

import numpy as np
lazy from sklearn.exceptions import ConvergenceWarning
lazy from sklearn.neural_network import MLPRegressor

from manywatt.arrays import Floats
from manywatt.errors import InputError
from manywatt.surrogate.gaussian_process import Normal
from manywatt.surrogate.low_fidelity import ModelRows
from manywatt.surrogate.scale import Scale

LAYER_LIMIT, NEURON_LIMIT = 20, 500

_ITERATIONS = 300
_PENALTY = 1e-2


@dataclass(frozen=True)
class NetworkShape:
    """The hidden layers. The paper's best was one of five neurons."""

    layers: int = 1
    neurons: int = 5

    def __post_init__(self) -> None:
        if not (1 <= self.layers <= LAYER_LIMIT and 1 <= self.neurons <= NEURON_LIMIT):
            raise InputError(
                f"a network cannot have {self.layers} layers of {self.neurons} neurons: "
                f"give 1 to {LAYER_LIMIT} layers and 1 to {NEURON_LIMIT} neurons."
            )


@dataclass(frozen=True)
class FlagNetwork:
    """The network's output is on `output_scale`, and its predictions on `scale`."""

    scale: Scale
    output_scale: Scale
    minimum: float  # half of the smallest result, if the metric is never negative
    weights: tuple[Floats, ...]
    biases: tuple[Floats, ...]

    @classmethod
    def fit(
        cls,
        points: Floats,
        low: Floats,
        high: Floats,
        *,
        shape: NetworkShape,
        logarithmic: bool = False,
        seed: int = 0,
    ) -> Self:
        """Train on every value that is not NaN. Each fidelity is standardised by itself."""
        inputs, targets = [], []
        for flag, values in enumerate((low, high)):
            has_result = ~np.isnan(values)
            if has_result.any():
                output_scale = Scale.fit(values, allow_logarithm=logarithmic)
                inputs.append(_append_flag(points[has_result], flag))
                targets.append(output_scale.transform_values(values[has_result]))
        network = MLPRegressor(
            hidden_layer_sizes=(shape.neurons,) * shape.layers,
            activation="tanh",
            solver="lbfgs",
            alpha=_PENALTY,
            max_iter=_ITERATIONS,
            random_state=seed,
        )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            network.fit(np.vstack(inputs), np.concatenate(targets))
        scale = Scale.fit(high)
        minimum = float(np.nanmin(high)) / 2 if scale.logarithmic else -1e300
        return cls(scale, output_scale, minimum, tuple(network.coefs_), tuple(network.intercepts_))

    def predict_values(self, points: Floats) -> Floats:
        """Return the predicted slow results at `points`, in the metric's unit."""
        activations = _append_flag(points, 1)
        for weights, biases in zip(self.weights[:-1], self.biases[:-1], strict=True):
            activations = np.tanh(activations @ weights + biases)
        output = (activations @ self.weights[-1] + self.biases[-1]).ravel()
        return np.maximum(self.output_scale.restore_values(output), self.minimum)

    def predict(self, rows: ModelRows) -> Normal:
        """Return predictions for `rows` on `scale`, with a constant variance of 1."""
        return Normal(
            self.scale.transform_values(self.predict_values(rows.points)), np.ones(len(rows.points))
        )


def _append_flag(points: Floats, flag: int) -> Floats:
    return np.column_stack((points, np.full(len(points), flag)))

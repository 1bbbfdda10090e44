"""An ensemble of small neural networks, whose disagreement estimates their error.

Written on NumPy because scikit-learn's network cannot take the maps' RMSE as its loss, and has no
smooth unbounded activation.
"""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from manywatt.arrays import AnyFloats
from manywatt.progress import Progress
from manywatt.threads import limit_blas_threads

_MEMBER_COUNT = 4
_HIDDEN_SIZES = (128, 128, 128)
_BATCH_SIZE = 64
_EPOCHS = 200
_MIN_STEPS, _MAX_STEPS = 1500, 20_000
_PEAK_LEARNING_RATE = 6e-3
_WARM_UP_FRACTION = 0.03
_LOSS_SMOOTHING = 0.01  # of the targets' deviation: below it, the loss is quadratic


@dataclass(frozen=True)
class Ensemble:
    weights: list[AnyFloats]
    """For each layer, [member, input, output]."""
    biases: list[AnyFloats]
    """For each layer, [member, 1, output]."""

    def predict_members(self, inputs: AnyFloats) -> AnyFloats:
        """Return [member, sample, output]."""
        return self.compute_activations(inputs)[0][-1]

    def compute_activations(self, inputs: AnyFloats) -> tuple[list[AnyFloats], list[AnyFloats]]:
        """Return each layer's activations, `inputs` first, and each hidden layer's SiLU gates."""
        activations, gates = [inputs], list[AnyFloats]()
        for weight, bias in zip(self.weights[:-1], self.biases, strict=False):
            sums = activations[-1] @ weight + bias
            gates.append(0.5 + 0.5 * np.tanh(0.5 * sums))
            activations.append(sums * gates[-1])
        return [*activations, activations[-1] @ self.weights[-1] + self.biases[-1]], gates


def fit_ensemble(
    inputs: AnyFloats, targets: AnyFloats, rng: np.random.Generator, progress: Progress
) -> Ensemble:
    """Minimise the mean norm of the error, which in an orthonormal basis is the maps' RMSE."""
    _raise_mmap_threshold()
    scale = float(np.sqrt(np.mean(np.sum(targets**2, axis=1)))) or 1.0
    targets = targets / scale
    ensemble = _initialize_ensemble([inputs.shape[1], *_HIDDEN_SIZES, targets.shape[1]], rng)
    # Small training sets need more regularisation.
    optimizer = _AdamW(ensemble, weight_decay=min(max(600 / len(inputs), 0.1), 1.5))
    batch_size = min(_BATCH_SIZE, len(inputs))
    step_count = int(np.clip(_EPOCHS * len(inputs) // batch_size, _MIN_STEPS, _MAX_STEPS))
    with limit_blas_threads():
        for step in range(1, step_count + 1):
            rows = rng.integers(len(inputs), size=(_MEMBER_COUNT, batch_size))
            fraction = step / (step_count + 1)
            learning_rate = _PEAK_LEARNING_RATE * min(fraction / _WARM_UP_FRACTION, 1 - fraction)
            gradients = compute_gradients(ensemble, inputs[rows], targets[rows])
            optimizer.apply_gradients(gradients, learning_rate)
            if step % 100 == 0 or step == step_count:
                progress("Training", step, step_count)
    ensemble.weights[-1] *= scale
    ensemble.biases[-1] *= scale
    return ensemble


def compute_gradients(ensemble: Ensemble, inputs: AnyFloats, targets: AnyFloats) -> list[AnyFloats]:
    """Return the gradients of each member's loss, for the weights and then the biases."""
    activations, gates = ensemble.compute_activations(inputs)
    error = activations[-1] - targets
    norms = np.sqrt(np.sum(error**2, axis=-1, keepdims=True) + _LOSS_SMOOTHING**2)
    gradient = error / (norms * error.shape[1])
    weight_gradients, bias_gradients = [], []
    for layer in reversed(range(len(ensemble.weights))):
        weight_gradients.append(activations[layer].mT @ gradient)
        bias_gradients.append(gradient.sum(axis=1, keepdims=True))
        if layer:
            gate = gates[layer - 1]
            derivative = gate + activations[layer] * (1 - gate)
            gradient = (gradient @ ensemble.weights[layer].mT) * derivative
    return weight_gradients[::-1] + bias_gradients[::-1]


def _raise_mmap_threshold() -> None:
    """Stop glibc from unmapping each step's temporaries, whose page faults dominate the time.

    Freeing one large block raises its thresholds to that size: see M_MMAP_THRESHOLD in mallopt(3).
    """
    np.empty(30 * 2**20, dtype=np.uint8)


def _initialize_ensemble(layer_sizes: list[int], rng: np.random.Generator) -> Ensemble:
    weights = [
        rng.standard_normal((_MEMBER_COUNT, fan_in, fan_out), dtype=np.float32) / math.sqrt(fan_in)
        for fan_in, fan_out in pairwise(layer_sizes)
    ]
    weights[-1] *= 0.1
    biases = [np.zeros((_MEMBER_COUNT, 1, size), np.float32) for size in layer_sizes[1:]]
    return Ensemble(weights, list(biases))


class _AdamW:
    """Loshchilov and Hutter, arXiv:1711.05101. The warm-up replaces the bias correction."""

    def __init__(self, ensemble: Ensemble, weight_decay: float) -> None:
        self._weight_decay = weight_decay
        self._parameters = [*ensemble.weights, *ensemble.biases]
        self._first_moments = [np.zeros_like(parameter) for parameter in self._parameters]
        self._second_moments = [np.zeros_like(parameter) for parameter in self._parameters]

    def apply_gradients(self, gradients: list[AnyFloats], learning_rate: float) -> None:
        for parameter, first_moment, second_moment, gradient in zip(
            self._parameters, self._first_moments, self._second_moments, gradients, strict=True
        ):
            first_moment += 0.1 * (gradient - first_moment)
            second_moment += 0.01 * (gradient * gradient - second_moment)
            parameter -= learning_rate * (
                first_moment / (np.sqrt(second_moment) + 1e-8) + self._weight_decay * parameter
            )

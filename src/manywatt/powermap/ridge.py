"""Ridge regression: the linear baseline, and the default's first stage for near-linear power."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
lazy from sklearn.linear_model import RidgeCV

from manywatt.arrays import AnyFloats

_DEFAULT_PENALTIES = tuple(np.geomspace(1e-3, 1e4, 15))


@dataclass(frozen=True)
class LinearModel:
    """The fitted arrays alone, so that prediction does not import scikit-learn."""

    weights: AnyFloats
    """[input, output]"""
    bias: AnyFloats

    def predict_targets(self, inputs: AnyFloats) -> AnyFloats:
        return inputs @ self.weights + self.bias


def fit_ridge(
    inputs: AnyFloats, targets: AnyFloats, penalties: Sequence[float] = _DEFAULT_PENALTIES
) -> LinearModel:
    """Fit with the one of the `penalties` that has the lowest leave-one-out error."""
    ridge = RidgeCV(alphas=penalties).fit(inputs.astype(float), targets.astype(float))
    weights = ridge.coef_.reshape(targets.shape[1], -1).T
    return LinearModel(weights.astype(np.float32, order="C"), ridge.intercept_.astype(np.float32))

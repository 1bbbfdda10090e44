"""Piecewise-linear scaling of each input, clipped to the training range."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from manywatt.arrays import AnyFloats

_KNOTS = 65


@dataclass(frozen=True, eq=False)
class Scaling:
    """Input `i` goes from `knots[i]` to `levels[i]`."""

    knots: AnyFloats
    levels: AnyFloats

    @classmethod
    def fit_ranks(cls, inputs: AnyFloats) -> Self:
        """Fit a map from `inputs` to their ranks, scaled to mean 0 and deviation about 1."""
        ordered = np.sort(inputs, axis=0).T
        knots = ordered[:, np.linspace(0, len(inputs) - 1, _KNOTS).round().astype(int)]
        ranks = np.array(
            [
                np.searchsorted(column, column_knots, "left")
                + np.searchsorted(column, column_knots, "right")
                for column, column_knots in zip(ordered, knots, strict=True)
            ]
        )
        return cls(knots, (ranks / len(inputs) - 1) * 3**0.5)

    @classmethod
    def fit_range(cls, inputs: AnyFloats) -> Self:
        """Fit a linear map from the range of each column of `inputs` to -1..1."""
        knots = np.column_stack([inputs.min(axis=0), inputs.max(axis=0)])
        return cls(knots, np.array([-1.0, 1.0]) * (np.ptp(knots, axis=1, keepdims=True) > 0))

    def apply(self, inputs: AnyFloats) -> AnyFloats:
        columns = zip(inputs.T, self.knots, self.levels, strict=True)
        return np.array([np.interp(*column) for column in columns], dtype=np.float32).T

    def compute_overshoot(self, inputs: AnyFloats) -> AnyFloats:
        """Return each value's distance from the training range, as a fraction of that range."""
        low, high = self.knots[:, 0], self.knots[:, -1]
        outside = np.maximum(np.maximum(low - inputs, inputs - high), 0)
        overshoot: AnyFloats = outside / np.where(high > low, high - low, 1)
        return overshoot

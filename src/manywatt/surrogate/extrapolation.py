"""How far a design lies outside the slow runs, and the uncertainty that this adds."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from manywatt.arrays import Floats
from manywatt.encoding import Encoder, NumericColumn
from manywatt.surrogate.low_fidelity import ModelRows
from manywatt.surrogate.scale import Scale

# Per unit of distance. A design's own fast result explains much of the change.
_DEVIATION_WITH_LOW, _DEVIATION_WITHOUT_LOW = 0.35, 0.75
_MIN_LOG_SPREAD = 0.5  # a metric that is flat in the training range need not stay flat outside it
_LOW_MARGIN = 1.0  # standard deviations by which a fast result may exceed the training range
_TOLERANCE = 1e-6


@dataclass(frozen=True)
class TrainingRange:
    """The bounding box of the slow runs: their encoded parameters, then their fast metrics."""

    lower: Floats
    upper: Floats

    @classmethod
    def from_rows(cls, rows: ModelRows) -> Self:
        return cls(
            np.r_[rows.points.min(axis=0), rows.low.min(axis=0) - _LOW_MARGIN],
            np.r_[rows.points.max(axis=0), rows.low.max(axis=0) + _LOW_MARGIN],
        )

    def compute_distances(self, rows: ModelRows, encoder: Encoder) -> Floats:
        """Return the distance of each of `rows` from the box, in standard deviations."""
        inputs = np.hstack((rows.points, rows.low))
        excess = np.maximum(np.maximum(self.lower - inputs, inputs - self.upper), 0)
        for output, origin in enumerate(encoder.origins):
            column = encoder.columns[origin]
            if isinstance(column, NumericColumn) and column.least == column.most != 0:
                # A constant has no standard deviation, so its change is taken as a ratio.
                ratio = np.abs(1 + inputs[:, output] / column.least).clip(1e-6, 1e6)
                is_value = encoder.outputs[output] == column.name
                excess[:, output] = 2 * np.abs(np.log(ratio)) if is_value else excess[:, output]
        return np.asarray(np.linalg.norm(np.where(excess > _TOLERANCE, excess, 0), axis=1))


def compute_extrapolation_variance(rows: ModelRows, distances: Floats, scale: Scale) -> Floats:
    """Return the variance to add on `scale` for `rows` at `distances` from the training range."""
    factor = max(_MIN_LOG_SPREAD / scale.spread, 1) if scale.logarithmic else 1
    growth = np.arcsinh(distances) if scale.logarithmic else distances
    has_low = rows.measured & bool(rows.low.shape[1])
    deviation = np.where(has_low, _DEVIATION_WITH_LOW, _DEVIATION_WITHOUT_LOW)
    return np.asarray((deviation * factor * growth) ** 2)

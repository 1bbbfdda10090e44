"""The scale on which a metric is modelled."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from manywatt.arrays import Floats

MAX_DEVIATIONS = 30.0  # an extreme query must not overflow


@dataclass(frozen=True)
class Scale:
    """The logarithm of a metric that is never negative, or else the metric, standardised.

    `shift` is added before the logarithm, and is 0 unless the metric has been 0.
    """

    logarithmic: bool
    shift: float
    centre: float
    spread: float

    @classmethod
    def fit(cls, values: Floats, *, allow_logarithm: bool = True) -> Self:
        """Fit a scale to the finite entries of `values`."""
        values = values[np.isfinite(values)]
        logarithmic = allow_logarithm and bool(values.min() >= 0 and values.max() > 0)
        shift = 0.0
        if logarithmic and values.min() == 0:
            shift = float(np.median(values[values > 0]))
        raw = np.log(values + shift) if logarithmic else values
        magnitude = float(np.abs(raw).max()) or 1.0
        spread = float((raw / magnitude).std()) * magnitude if raw.min() < raw.max() else 1.0
        return cls(logarithmic, shift, float((raw / magnitude).mean()) * magnitude, spread)

    @property
    def relative(self) -> bool:
        """Whether a difference on this scale is a ratio of the metric."""
        return self.logarithmic and self.shift == 0

    def transform_values(self, values: Floats) -> Floats:
        """Return `values` on this scale, with NaN where the logarithm is undefined."""
        if self.logarithmic:
            values = np.log(np.where(values + self.shift > 0, values + self.shift, np.nan))
        return np.clip((values - self.centre) / self.spread, -MAX_DEVIATIONS, MAX_DEVIATIONS)

    def restore_values(self, scaled: Floats) -> Floats:
        raw = self.centre + self.spread * scaled
        if self.logarithmic:
            return np.asarray(np.maximum(np.exp(np.clip(raw, -700, 700)) - self.shift, 0.0))
        return raw

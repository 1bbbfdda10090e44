"""The expected error of a prediction, calibrated on held-out workloads."""

import math

import numpy as np
from pydantic import Field

from manywatt.arrays import AnyFloats
from manywatt.files.settings import Settings

COVERAGE = 0.9


class ErrorScale(Settings):
    """An error is proportional to `disagreement + offset`. The fields are a saved model's keys."""

    offset: float = Field(gt=0)
    typical: float = Field(ge=0)
    """The mean factor."""
    bound: float = Field(ge=0)
    """The factor that 90% of errors stay under (a split-conformal quantile)."""


class Uncertainty(Settings):
    """The fields are a saved model's keys."""

    of_map: ErrorScale
    of_mean: ErrorScale
    most_disagreement: float = Field(ge=0)
    """A workload with a larger disagreement is flagged."""

    def estimate_rmse(self, disagreement: float) -> float:
        return self.of_map.typical * (disagreement + self.of_map.offset)

    def estimate_mean_margin(self, disagreement: float) -> float:
        """Return half the width of the 90% interval of a map's mean."""
        return self.of_mean.bound * (disagreement + self.of_mean.offset)


def fit_uncertainty(
    rmse: AnyFloats, mean_errors: AnyFloats, disagreements: AnyFloats
) -> Uncertainty:
    """Calibrate on each held-out map's RMSE, error of the mean and ensemble disagreement."""
    return Uncertainty(
        of_map=fit_error_scale(rmse, disagreements),
        of_mean=fit_error_scale(np.abs(mean_errors), disagreements),
        # A disagreement below half the mean RMSE is harmless, however rare.
        most_disagreement=float(max(disagreements.max(), rmse.mean() / 2)),
    )


def fit_error_scale(errors: AnyFloats, disagreements: AnyFloats) -> ErrorScale:
    offsets = (float(disagreements.mean()) or 1.0) * np.geomspace(0.1, 100, 31)
    scales = disagreements + offsets[:, None]
    # The negative log-likelihood, if each error is exponentially distributed with its scale.
    losses = np.log(np.mean(errors / scales, axis=1) + 1e-30) + np.log(scales).mean(axis=1)
    best_index = losses.argmin()
    ratios = np.sort(errors / scales[best_index])
    rank = min(math.ceil(COVERAGE * (len(ratios) + 1)), len(ratios))
    return ErrorScale(offset=offsets[best_index], typical=ratios.mean(), bound=ratios[rank - 1])

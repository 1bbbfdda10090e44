"""The model of one metric: a stepped or a smooth one, whichever predicts the runs best."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from manywatt.arrays import Floats
from manywatt.explore.optimizer.smooth_process import fit_smooth_process
from manywatt.explore.optimizer.warping import (
    Warping,
    compute_logarithm_curvature,
    normalize_values,
    standardize_fractions,
)
from manywatt.explore.space import DesignSpace
from manywatt.surrogate.ensemble import MEMBER_TYPES, Ensemble
from manywatt.surrogate.gaussian_process import GaussianProcess, Normal, ProcessInputs
from manywatt.surrogate.low_fidelity import LowFidelityModel, ModelRows
from manywatt.surrogate.scale import Scale

_STEPPED_LOG_ODDS = 4.0  # in a discrete space; the negative of this in a real one
_DEGREES_OF_FREEDOM = 4  # of the Student's t that scores a model, for robustness to outliers
_MIN_COMPARISON_ROWS = 6
_IDENTITY_SCALE = Scale(logarithmic=False, shift=0.0, centre=0.0, spread=1.0)
# The prior on a smooth model's curvature lies between the identity and the logarithm.
_LOGARITHM_FRACTION = 0.3
_CURVATURE_DEVIATION = 0.5
# A single objective is stretched further at its best values, which the model must resolve.
_SINGLE_OBJECTIVE_CURVATURE = 0.7
_SINGLE_OBJECTIVE_DEVIATION = 1.0


@dataclass(frozen=True)
class MetricModel:
    """A predictor of the metric after `warping`."""

    predictor: Ensemble | GaussianProcess
    warping: Warping
    map_features: Callable[[Floats], Floats] = np.asarray  # for a single process

    @property
    def low_fidelity_weight(self) -> float:
        return self.predictor.low_fidelity_weight if isinstance(self.predictor, Ensemble) else 0.0

    def transform_values(self, values: Floats) -> Floats:
        return self.warping.transform_values(values)

    def predict_rows(self, rows: ModelRows) -> Normal:
        if isinstance(self.predictor, Ensemble):
            return self.predictor.predict(rows)
        return self.predictor.predict(ProcessInputs.from_points(self.map_features(rows.points)))

    def compute_log_score(self, rows: ModelRows, values: Floats) -> float:
        """The leave-one-out log density of the training `values`, in units of their range."""
        if isinstance(self.predictor, Ensemble):
            mean, variance = self.predictor.predict_leave_one_out(rows)
        else:
            mean, variance = self.predictor.predict_leave_one_out()
        targets, log_jacobian = standardize_fractions(
            normalize_values(values), self.warping.curvature
        )
        squares = (targets - mean) ** 2 / variance
        densities = -(_DEGREES_OF_FREEDOM + 1) / 2 * np.log1p(squares / _DEGREES_OF_FREEDOM)
        score = (densities - 0.5 * np.log(variance)).sum() + log_jacobian
        return float(np.nan_to_num(score, nan=-np.inf))


def fit_metric_model(
    space: DesignSpace,
    rows: ModelRows,
    values: Floats,
    low_model: LowFidelityModel,
    sign: float = 0.0,
) -> MetricModel:
    """Return the model of `values` with the best leave-one-out score.

    `sign` is 1 if only the lowest values matter, -1 if only the highest do, and otherwise 0.
    """
    logarithm_curvature = compute_logarithm_curvature(values)

    def fit_stepped() -> MetricModel:
        if low_model.metrics:
            warping = Warping.fit(values, logarithm_curvature)
            targets, member_types = warping.transform_values(values), MEMBER_TYPES[:1]
            ensemble = Ensemble.fit(rows, targets, low_model, member_types, scale=_IDENTITY_SCALE)
            return MetricModel(ensemble, warping)
        warping = Warping.fit(values, logarithm_curvature + _SINGLE_OBJECTIVE_CURVATURE * sign)
        map_features = space.feature_map.append_alignments
        inputs = ProcessInputs.from_points(map_features(rows.points))
        process = GaussianProcess.fit(inputs, warping.transform_values(values))
        return MetricModel(process, warping, map_features)

    def fit_smooth(map_features: Callable[[Floats], Floats]) -> MetricModel:
        features, groups = map_features(rows.points), space.feature_map.groups
        mean = _LOGARITHM_FRACTION * logarithm_curvature
        deviation = abs(mean) + _CURVATURE_DEVIATION + _SINGLE_OBJECTIVE_DEVIATION * abs(sign)
        prior = mean + _SINGLE_OBJECTIVE_CURVATURE * sign, deviation
        return MetricModel(*fit_smooth_process(features, values, groups, prior), map_features)

    is_discrete = bool(low_model.metrics) or space.size is not None
    linearize_ranges = space.feature_map.linearize_ranges
    if len(values) < _MIN_COMPARISON_ROWS:
        return fit_stepped() if is_discrete else fit_smooth(linearize_ranges)
    models = [fit_stepped(), fit_smooth(linearize_ranges)]
    if not np.array_equal(linearize_ranges(rows.points), rows.points):
        models.append(fit_smooth(np.asarray))
    scores = [model.compute_log_score(rows, values) for model in models]
    scores[0] += _STEPPED_LOG_ODDS if is_discrete else -_STEPPED_LOG_ODDS
    return models[np.argmax(scores)]

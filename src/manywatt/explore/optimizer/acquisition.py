"""The acquisition function: the expected gain from a slow run of a design."""

from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr

from manywatt.arrays import Floats, Ints
from manywatt.explore.constraints import Constraint
from manywatt.explore.criteria import Criteria
from manywatt.explore.optimizer.improvement import compute_log_improvement
from manywatt.explore.optimizer.low_fidelity import LowFidelityData
from manywatt.explore.optimizer.metric_model import MetricModel, fit_metric_model
from manywatt.explore.optimizer.success_classifier import SuccessClassifier
from manywatt.explore.outcomes import SimulationRun, collect_numbers
from manywatt.explore.space import DesignSpace
from manywatt.surrogate.gaussian_process import Normal
from manywatt.surrogate.low_fidelity import ModelRows

MAX_MODEL_RUNS = 300
MIN_MODEL_RUNS = 3

_METRIC_RELEVANCE = 1.5
# Designs that fail tend to have the best predictions, so the probability of success is squared.
_SUCCESS_EXPONENT = 2.0
# A heavy tail on each prediction, so that an overconfident model keeps exploring.
_TAIL_WEIGHT, _TAIL_FACTOR, _TAIL_CEILING_FACTOR = 0.003, 4.0, 3.0


class _Limit(NamedTuple):
    """A constraint that is met where `sign * (quantity - threshold)` is at most 0."""

    model: MetricModel
    threshold: float  # on the model's scale
    sign: float


class AcquisitionFunction:
    """Models of the objectives, of the constrained quantities, and of whether a run succeeds."""

    def __init__(
        self,
        space: DesignSpace,
        criteria: Criteria,
        low_data: LowFidelityData,
        runs: list[SimulationRun],
    ) -> None:
        self._space, self._criteria, self._low_model = space, criteria, low_data.model
        self._signs = np.array(list(criteria.signs.values()))
        self.front = criteria.find_front(runs)
        indices = select_model_runs(runs, self.front)
        has_metrics = np.array(
            [status.has_metrics for status in criteria.classify_runs(runs)], bool
        )[indices]
        runs = [runs[index] for index in indices]
        rows = low_data.build_rows(space.stack_points(runs))
        result_runs = [runs[index] for index in np.flatnonzero(has_metrics)]
        metric_constraints = [
            constraint
            for constraint in criteria.constraints
            if not constraint.names <= criteria.parameters
        ]
        graded = [
            constraint for constraint in metric_constraints if _is_graded(constraint, result_runs)
        ]

        self.objective_models: list[MetricModel] = []
        self._limits: list[_Limit] = []
        if len(result_runs) >= MIN_MODEL_RUNS:
            result_rows = rows.select_rows(has_metrics)
            self.objective_models = [
                fit_metric_model(
                    space,
                    result_rows,
                    collect_numbers(result_runs, name),
                    low_data.model,
                    sign if len(criteria.signs) == 1 else 0.0,
                )
                for name, sign in criteria.signs.items()
            ]
            self._floors = self._find_floors(result_runs)
            self._limits = [
                *self._fit_limits(constraint, result_rows, result_runs) for constraint in graded
            ]

        # A Boolean constraint has no continuous violation, so it is modelled as a failure.
        ungraded = [constraint for constraint in metric_constraints if constraint not in graded]
        succeeded = has_metrics.copy()
        succeeded[has_metrics] = [
            all(criteria.meets_constraint(run, constraint) for constraint in ungraded)
            for run in result_runs
        ]
        self._classifier = None
        if not succeeded.all():
            features = _append_predictions(rows, self._predict_objectives(rows))
            is_metric = np.arange(features.shape[1]) >= rows.points.shape[1]
            self._classifier = SuccessClassifier(features, succeeded, _METRIC_RELEVANCE * is_metric)

    @property
    def has_front(self) -> bool:
        """Whether the front is not empty and the objective models are fitted."""
        return bool(self.front and self.objective_models)

    @property
    def low_fidelity_weight(self) -> float:
        """The maximum weight that any model gives to the fast simulator."""
        models = [*self.objective_models, *(limit.model for limit in self._limits)]
        return max((model.low_fidelity_weight for model in models), default=0.0)

    def predict_front(self, pending: ModelRows) -> Floats:
        """Return the scaled costs of the front, followed by the predicted costs of `pending`."""
        values = (self._signs * self._criteria.compute_costs(self.front)).T
        pairs = zip(self.objective_models, values, strict=True)
        observed_costs = np.column_stack(
            [model.transform_values(column) for model, column in pairs]
        )
        return np.asarray(
            self._signs * np.vstack((observed_costs, self._predict_objectives(pending).mean))
        )

    def compute_log_scores(self, rows: ModelRows, front: Floats | None, ceiling: float) -> Floats:
        """Return log(feasibility probability * expected improvement of `front`) for `rows`.

        The objectives' deviations saturate at `ceiling`, on their standardised scales. Otherwise
        the corners of the space, where they are largest, would take many runs.
        """
        scores = np.zeros(len(rows.points))
        for model, threshold, sign in self._limits:
            mean, variance = model.predict_rows(rows)
            scores += log_ndtr(sign * (threshold - mean) / np.sqrt(variance))
        objectives = self._predict_objectives(rows)
        if self._classifier is not None:
            features = _append_predictions(rows, objectives)
            scores += _SUCCESS_EXPONENT * self._classifier.predict_log_probability(features)
        if front is None:
            return scores
        means = objectives.mean * self._signs

        def compute_gain(factor: float, limit: float) -> Floats:
            variances = 1 / (1 / (factor**2 * objectives.variance) + limit**-2)
            return compute_log_improvement(Normal(means, variances), front, self._floors)

        tail = compute_gain(_TAIL_FACTOR, _TAIL_CEILING_FACTOR * ceiling) + np.log(_TAIL_WEIGHT)
        return np.asarray(scores + np.logaddexp(compute_gain(1.0, ceiling), tail))

    def _predict_objectives(self, rows: ModelRows) -> Normal:
        """Return `[row, objective]` predictions for `rows`, on the models' scales."""
        means, variances = np.empty((2, len(rows.points), len(self.objective_models)))
        for index, model in enumerate(self.objective_models):
            means[:, index], variances[:, index] = model.predict_rows(rows)
        return Normal(means, variances)

    def _find_floors(self, runs: list[SimulationRun]) -> Floats:
        """Return each objective's lower bound: 0 if two `runs` have that minimum, else -inf."""
        floors = np.full(len(self.objective_models), -np.inf)
        for index, costs in enumerate(self._criteria.compute_costs(runs).T):
            if (
                costs.min() >= 0
                and (costs <= 1e-12 * costs.max()).sum() >= 2
                and self._signs[index] > 0
            ):
                floors[index] = self.objective_models[index].transform_values(costs.min())
        return floors

    def _fit_limits(
        self, constraint: Constraint, rows: ModelRows, runs: list[SimulationRun]
    ) -> list[_Limit]:
        """Model each inequality of `constraint`: its varying side, or the sides' difference."""
        limits = []
        columns = {name: collect_numbers(runs, name) for name in constraint.names}
        for left, right in constraint.compute_inequalities(columns):
            sign = 1.0 if left.ndim else -1.0
            values, limit = (left, right) if left.ndim else (right, left)
            if limit.ndim:
                values, limit = values - limit, np.zeros(())
            is_finite = np.broadcast_to(np.abs(values - limit) < 1e300, len(runs))
            if values.ndim and is_finite.sum() >= MIN_MODEL_RUNS:
                training = rows.select_rows(is_finite), values[is_finite]
                model = fit_metric_model(self._space, *training, self._low_model)
                limits.append(_Limit(model, float(model.transform_values(limit)), sign))
        return limits


def select_model_runs(runs: list[SimulationRun], front: list[SimulationRun]) -> Ints:
    """Return up to `MAX_MODEL_RUNS` shuffled indices of `runs`, preferring `front` and recent."""
    rng = np.random.default_rng(0)
    priority = rng.random(len(runs))
    priority[-MAX_MODEL_RUNS // 3 :] += 1
    front_runs = set(front[-MAX_MODEL_RUNS // 3 :])
    priority[[run in front_runs for run in runs]] += 2
    return rng.permutation(np.argsort(-priority)[:MAX_MODEL_RUNS])


def _append_predictions(rows: ModelRows, objectives: Normal) -> Floats:
    """Return the classifier's features: `rows` and the predicted means of `objectives`."""
    return np.hstack((rows.points, rows.low, objectives.mean))


def _is_graded(constraint: Constraint, runs: list[SimulationRun]) -> bool:
    values = (run.get_value(name) for run in runs for name in constraint.names)
    return constraint.is_graded and not any(isinstance(value, str) for value in values)

"""The fast simulator's results and their models."""

from collections import Counter

import numpy as np

from manywatt.arrays import Bools, Floats, Ints
from manywatt.explore.criteria import Criteria
from manywatt.explore.optimizer.success_classifier import SuccessClassifier
from manywatt.explore.outcomes import SimulationRun, collect_numbers
from manywatt.explore.space import DesignSpace
from manywatt.surrogate.failure_markers import mask_failure_markers
from manywatt.surrogate.low_fidelity import LowFidelityModel, ModelRows

_OTHER_METRICS = 4
_MODEL_ROWS = 200  # of the first runs, which cover the space, and again of the latest
# The slow simulator might still take a design on which the fast one fails.
_LOG_SUCCESS_AFTER_FAILURE = -9.0


class LowFidelityData:
    """The fast runs as arrays. Its metrics and their scales are fixed by the `survey` runs."""

    def __init__(self, space: DesignSpace, criteria: Criteria, survey: list[SimulationRun]) -> None:
        self._space = space
        self._rows: dict[bytes, int] = {}
        self.metrics = _select_metrics(criteria, survey)
        self.points = np.empty((0, len(space.parameters)))
        self._values = np.empty((0, len(self.metrics)))
        self.model = LowFidelityModel()
        self._append_runs(survey)
        if self.metrics:
            self.model = LowFidelityModel.fit(
                space.compute_features(self.points), mask_failure_markers(self._values)
            )

    def add_runs(self, runs: list[SimulationRun]) -> None:
        """Add the new entries of `runs`, which lists all fast runs so far, and retrain."""
        if len(runs) == len(self.points):
            return
        self._append_runs(runs[len(self.points) :])
        complete = ~np.isnan(self.model.scale_values(self._values)).any(axis=1)
        if self.metrics and complete.any():
            rows = _select_first_and_latest(np.flatnonzero(complete))
            features = self._space.compute_features(self.points[rows])
            self.model = self.model.retrain_on_rows(features, self._values[rows])

    def build_rows(self, points: Floats) -> ModelRows:
        """Return model rows for `points`, with measured or imputed fast metrics."""
        features = self._space.compute_features(points)
        values = np.full((len(points), len(self.metrics)), np.nan)
        if not self.metrics:
            return ModelRows(features, values, np.ones(len(points), dtype=bool))
        row_indices = self._find_rows(points)
        values[row_indices >= 0] = self._values[row_indices[row_indices >= 0]]
        return self.model.impute_rows(features, values)

    def contains_points(self, points: Floats) -> Bools:
        return np.asarray(self._find_rows(points) >= 0)

    def predict_log_success(self, points: Floats, features: Floats) -> Floats:
        """Return the log probability that the fast simulator succeeds on each of `points`."""
        if not self._failed.any():
            return np.zeros(len(points))
        row_indices = self._find_rows(points)
        observed_log_success = np.where(self._failed[row_indices], _LOG_SUCCESS_AFTER_FAILURE, 0.0)
        predicted = np.maximum(
            self._classifier.predict_log_probability(features), _LOG_SUCCESS_AFTER_FAILURE
        )
        return np.where(row_indices >= 0, observed_log_success, predicted)

    def _find_rows(self, points: Floats) -> Ints:
        return np.array([self._rows.get(point.tobytes(), -1) for point in points], dtype=np.int64)

    def _append_runs(self, runs: list[SimulationRun]) -> None:
        for index, run in enumerate(runs, start=len(self.points)):
            self._rows[run.point.tobytes()] = index
        values = [[run.get_number(name) for name in self.metrics] for run in runs]
        self.points = np.vstack((self.points, *(run.point for run in runs)))
        self._values = np.vstack((self._values, *values))
        self._failed = np.asarray(np.isnan(self._values).all(axis=1) & bool(self.metrics))
        if self._failed.any():
            rows = _select_first_and_latest(np.arange(len(self.points)))
            self._classifier = SuccessClassifier(
                self._space.compute_features(self.points[rows]), ~self._failed[rows]
            )


def _select_first_and_latest(rows: Ints) -> Ints:
    return np.union1d(rows[:_MODEL_ROWS], rows[-_MODEL_ROWS:])


def _select_metrics(criteria: Criteria, runs: list[SimulationRun]) -> list[str]:
    """Return the metrics of `criteria`, then a few others, that vary and are in most `runs`."""
    results = [run for run in runs if run.outcome.metrics]
    counts = Counter(name for run in results for name in run.outcome.metrics)
    other_metrics = [
        name for name in counts if name not in criteria.metrics and name not in criteria.parameters
    ]
    selected: list[str] = []
    complete = np.ones(len(results), dtype=bool)
    for name in [
        *(name for name in criteria.metrics if name in counts and name not in criteria.parameters),
        *other_metrics,
    ]:
        values = collect_numbers(results, name)
        present = complete & ~np.isnan(values)
        if 2 * present.sum() > len(results) and len(np.unique(values[present])) > 1:
            selected.append(name)
            complete = present
        if len(set(selected) - set(criteria.metrics)) == _OTHER_METRICS:
            break
    return selected

"""Model-based analysis of a search: parameter importance and the benefit of fast runs."""

from dataclasses import dataclass, field

import numpy as np

from manywatt.arrays import Floats
from manywatt.explore.criteria import Criteria
from manywatt.explore.optimizer.acquisition import select_model_runs
from manywatt.explore.optimizer.low_fidelity import LowFidelityData
from manywatt.explore.optimizer.metric_model import MetricModel
from manywatt.explore.optimizer.planner import Observations, Planner
from manywatt.explore.outcomes import SimulationRun, collect_numbers
from manywatt.explore.space import DesignSpace
from manywatt.surrogate.ensemble import MEMBER_TYPES, Ensemble
from manywatt.surrogate.low_fidelity import LowFidelityModel, ModelRows
from manywatt.threads import limit_blas_threads

MIN_ANALYSIS_RUNS = 6

_SAMPLE_RANGE = (8, 256)
_KERNEL_TERM_BUDGET = 5e7  # for each objective, so that a wide study's analysis stays quick
_HELPFUL_ERROR_RATIO = 0.8


@dataclass(frozen=True)
class LowFidelityBenefit:
    """One objective's leave-one-out RMS errors, in per cent of its standard deviation."""

    error_with_percent: float
    error_without_percent: float

    @property
    def helped(self) -> bool:
        return self.error_with_percent < _HELPFUL_ERROR_RATIO * self.error_without_percent


@dataclass(frozen=True)
class Analysis:
    """By objective. Both are empty until `MIN_ANALYSIS_RUNS` slow runs have results.

    `importance` gives each parameter's total Sobol index as a fraction of their sum.
    """

    importance: dict[str, dict[str, float]] = field(default_factory=dict)
    low_fidelity: dict[str, LowFidelityBenefit] = field(default_factory=dict)


def analyse_runs(
    space: DesignSpace, criteria: Criteria, planner: Planner, observed: Observations
) -> Analysis:
    pairs = zip(observed.high, criteria.classify_runs(observed.high), strict=True)
    runs = [run for run, status in pairs if status.has_metrics]
    runs = [runs[index] for index in select_model_runs(runs, [])]
    analysis = Analysis()
    if len(runs) < MIN_ANALYSIS_RUNS:
        return analysis
    with limit_blas_threads():
        low_data, acquisition = planner.fit_models(observed)
        for name, model in zip(criteria.signs, acquisition.objective_models, strict=False):
            if name in criteria.parameters or not np.ptp(collect_numbers(runs, name)):
                continue
            indices = _compute_total_indices(space, low_data, model, len(runs))
            analysis.importance[name] = dict(zip(space.parameters, indices.tolist(), strict=True))
            if low_data.metrics:
                analysis.low_fidelity[name] = _measure_benefit(space, low_data, runs, name)
    return analysis


def _compute_total_indices(
    space: DesignSpace, low_data: LowFidelityData, model: MetricModel, run_count: int
) -> Floats:
    """Return the normalised total Sobol index of each parameter of `space` (Jansen's method)."""
    parameter_count, rng = len(space.parameters), np.random.default_rng(0)
    kernel_term_count = (
        parameter_count
        * len(space.feature_map.groups)
        * (run_count + min(len(low_data.points), 400))
    )
    base_points = space.sample_points(
        rng, int(np.clip(_KERNEL_TERM_BUDGET / kernel_term_count, *_SAMPLE_RANGE))
    )
    permuted_points = rng.permutation(base_points)
    # Few listed designs would give a noisy estimate, so each is paired several times.
    while (
        len(base_points) < _SAMPLE_RANGE[1] / 2
        and len(base_points) * kernel_term_count < _KERNEL_TERM_BUDGET / 2
    ):
        base_points, permuted_points = (
            np.vstack((base_points, base_points)),
            np.vstack((permuted_points, rng.permutation(permuted_points))),
        )

    def predict_means(points: Floats) -> Floats:
        rows = low_data.build_rows(space.conditions.canonicalize_points(points))
        return model.predict_rows(rows).mean

    means = predict_means(base_points)
    changes = [
        predict_means(np.where(mask, permuted_points, base_points)) - means
        for mask in np.eye(parameter_count, dtype=bool)
    ]
    effects = np.mean(np.square(changes), axis=1)
    return np.asarray(effects / (effects.sum() or 1.0))


def _measure_benefit(
    space: DesignSpace, low_data: LowFidelityData, runs: list[SimulationRun], name: str
) -> LowFidelityBenefit:
    rows, values = low_data.build_rows(space.stack_points(runs)), collect_numbers(runs, name)

    def compute_error_percent(rows: ModelRows, low_model: LowFidelityModel) -> float:
        ensemble = Ensemble.fit(rows, values, low_model, MEMBER_TYPES[:2])
        errors = ensemble.predict_leave_one_out(rows).mean - ensemble.scale.transform_values(values)
        return float(100 * np.sqrt(np.mean(errors**2)))

    return LowFidelityBenefit(
        compute_error_percent(rows, low_data.model),
        compute_error_percent(rows._replace(low=rows.low[:, :0]), LowFidelityModel()),
    )

"""The default model of one metric: Gaussian processes, blended by their leave-one-out errors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from manywatt.arrays import Floats
from manywatt.surrogate.gaussian_process import (
    SMOOTH,
    STEPPED,
    GaussianProcess,
    Normal,
    Prior,
    ProcessInputs,
)
from manywatt.surrogate.low_fidelity import LowFidelityMetric, LowFidelityModel, ModelRows
from manywatt.surrogate.main_effects import MainEffects
from manywatt.surrogate.scale import Scale


class MemberType(NamedTuple):
    """`prior_weight` is its weight before cross-validation."""

    power: float  # Box-Cox: 0 suits effects that multiply, -0.5 faster ones, and 1 those that add
    prior: Prior
    prior_weight: float


MEMBER_TYPES = (
    MemberType(0.0, STEPPED, 1.0),
    MemberType(1.0, SMOOTH, 0.05),
    MemberType(-0.5, STEPPED, 1.0),
    MemberType(1.0, STEPPED, 0.15),
    MemberType(0.0, SMOOTH, 0.7),
)

_PRIOR_COUNT = 2  # the first member types have one prior each
_MIN_RELATIVE_WEIGHT = 0.08
_EVIDENCE_PER_ROW = 0.06  # the likelihood's 0.5 overfits the leave-one-out errors
_TRANSFERRED_RELEVANCE = 0.5
_COVARIATE_RELEVANCE = 2.3
_CALIBRATION_RELEVANCE = 1.0
_SMOOTH_RELEVANCE = -1.0


@dataclass(frozen=True)
class InputTransform:
    """A member's inputs: the parameters, the `covariate` among the fast metrics, or both.

    Its target and its trend, the covariate, get Box-Cox transforms with these exponents.
    """

    exponent: float = 0.0
    covariate: int | None = None
    covariate_exponent: float = 0.0
    uses_parameters: bool = True
    effects: MainEffects | None = None

    def build_inputs(self, points: Floats, low: Floats) -> ProcessInputs:
        if self.covariate is None:
            return ProcessInputs.from_points(points)
        covariate = low[:, self.covariate]
        trend = np.column_stack(
            (np.ones(len(covariate)), _apply_box_cox(covariate, self.covariate_exponent))
        )
        if not self.uses_parameters:
            return ProcessInputs(covariate[:, None], trend)
        effects = [self.effects.compute_inputs(points, covariate)] if self.effects else []
        return ProcessInputs(np.hstack((points, low, *effects)), trend)


class _Candidate(NamedTuple):
    transform: InputTransform
    prior: Prior
    relevance: Floats | float
    prior_weight: float

    def fit(self, rows: ModelRows, targets: Floats) -> GaussianProcess:
        inputs, transformed = (
            self.transform.build_inputs(rows.points, rows.low),
            _apply_box_cox(targets, self.transform.exponent),
        )
        return GaussianProcess.fit(inputs, transformed, self.relevance, self.prior)


@dataclass(frozen=True)
class Member:
    transform: InputTransform
    process: GaussianProcess
    candidate_index: int  # its index among the candidates

    def predict(self, points: Floats, low: Floats) -> Normal:
        return self._invert_box_cox(self.process.predict(self.transform.build_inputs(points, low)))

    def predict_leave_one_out(self, points: Floats, low: Floats) -> Normal:
        return self._invert_box_cox(
            self.process.predict_leave_one_out(self.transform.build_inputs(points, low))
        )

    def _invert_box_cox(self, transformed: Normal) -> Normal:
        exponent = self.transform.exponent
        if exponent == 0:
            return transformed
        # The inverse has a pole at 0: clamp the derivative to half its training minimum.
        floor = 0.5 * (1 + exponent * self.process.targets).min()
        derivative = np.maximum(1 + exponent * transformed.mean, max(floor, 1e-12))
        return Normal(np.log(derivative) / exponent, transformed.variance / derivative**2)


@dataclass(frozen=True)
class Mixture:
    """The members' weights for one kind of row."""

    weights: Floats
    extra_variance: float  # from estimating the fast metrics

    def __post_init__(self) -> None:
        if (self.weights < 0).any() or self.extra_variance < 0:
            raise ValueError("a weight or a variance is negative")


@dataclass(frozen=True)
class Ensemble:
    """It predicts on `scale`, with one mixture for rows that the fast simulator ran."""

    scale: Scale
    members: tuple[Member, ...]
    measured: Mixture
    estimated: Mixture

    @classmethod
    def fit(
        cls,
        rows: ModelRows,
        values: Floats,
        low_model: LowFidelityModel,
        member_types: Sequence[MemberType] = MEMBER_TYPES,
        template: Ensemble | None = None,
        scale: Scale | None = None,
    ) -> Self:
        """With `template`, only the members of that ensemble are candidates."""
        scale = scale or Scale.fit(values)
        targets = scale.transform_values(values)
        candidates = _list_candidates(rows, targets, scale, low_model, member_types)
        indices: Sequence[int] = range(len(candidates))
        if template is not None and template.scale.logarithmic == scale.logarithmic:
            indices = [member.candidate_index for member in template.members]
        members = [
            Member(
                candidates[candidate_index].transform,
                candidates[candidate_index].fit(rows, targets),
                candidate_index,
            )
            for candidate_index in indices
        ]
        measured = [member.predict_leave_one_out(rows.points, rows.low) for member in members]
        estimates = low_model.estimate_leave_one_out(rows.points)
        estimated = [member.predict_leave_one_out(rows.points, estimates) for member in members]
        prior_weight = np.array(
            [candidates[candidate_index].prior_weight for candidate_index in indices]
        )
        mixtures = [
            _fit_mixture(predictions, measured, targets, prior_weight)
            for predictions in (measured, estimated)
        ]
        used_members = np.flatnonzero(sum(mixture.weights for mixture in mixtures))
        pruned_mixtures = [
            Mixture(mixture.weights[used_members], mixture.extra_variance) for mixture in mixtures
        ]
        return cls(scale, tuple(members[index] for index in used_members), *pruned_mixtures)

    @property
    def low_fidelity_weight(self) -> float:
        """The weight of the members that use the fast simulator, on a row that it ran."""
        uses_low = [member.transform.covariate is not None for member in self.members]
        return float(self.measured.weights[uses_low].sum())

    def predict_leave_one_out(self, rows: ModelRows) -> Normal:
        """Return the leave-one-out prediction for each of the training `rows`."""
        predictions = [
            member.predict_leave_one_out(rows.points, rows.low) for member in self.members
        ]
        return _combine_normals(predictions, self.measured.weights)

    def predict(self, rows: ModelRows) -> Normal:
        mean, variance = np.zeros((2, len(rows.points)))
        for mixture, row_mask in ((self.measured, rows.measured), (self.estimated, ~rows.measured)):
            if row_mask.any():
                points, low = rows.points[row_mask], rows.low[row_mask]
                used_members = np.flatnonzero(mixture.weights)
                predictions = [self.members[index].predict(points, low) for index in used_members]
                mean[row_mask], variance[row_mask] = _combine_normals(
                    predictions, mixture.weights[used_members]
                )
                variance[row_mask] += mixture.extra_variance
        return Normal(mean, variance)


def _apply_box_cox(scaled: Floats, exponent: float) -> Floats:
    return np.expm1(exponent * scaled) / exponent if exponent else scaled


def _compute_exponent(scale: Scale, power: float) -> float:
    return float(np.clip(power * scale.spread, -1, 1)) if scale.logarithmic else 0.0


def _list_candidates(
    rows: ModelRows,
    targets: Floats,
    scale: Scale,
    low_model: LowFidelityModel,
    member_types: Sequence[MemberType],
) -> list[_Candidate]:
    """Return `member_types` with and without fast inputs, plus a one-metric calibration."""
    if not scale.logarithmic:  # the powers make no difference then
        member_types = member_types[:_PRIOR_COUNT]

    # The fraction of the target's variance that a regression on each fast metric explains.
    centred = rows.low - rows.low.mean(axis=0)
    r_squared = (targets @ centred) ** 2 / ((centred**2).sum(axis=0) * len(targets) + 1e-12)
    low_prior_weight = float(np.clip(r_squared.max(initial=0), 0.05, 0.95))
    covariate = int(r_squared.argmax()) if low_model.metrics else None
    candidates = []
    for power, prior, prior_weight in member_types:
        transform = InputTransform(_compute_exponent(scale, power))
        relevance: Floats | float = _SMOOTH_RELEVANCE if prior is SMOOTH else 0.0
        candidates.append(
            _Candidate(transform, prior, relevance, (1 - low_prior_weight) * prior_weight)
        )
        if covariate is not None:
            metric = low_model.metrics[covariate]
            transform = InputTransform(
                transform.exponent, covariate, _compute_exponent(metric.scale, power)
            )
            if prior is STEPPED:
                transform = replace(transform, effects=metric.effects)
                relevance = _compute_prior_relevance(metric, r_squared)
            candidates.append(
                _Candidate(transform, prior, relevance, low_prior_weight * prior_weight)
            )
    if covariate is not None:
        calibration, prior_weight = (
            InputTransform(covariate=covariate, uses_parameters=False),
            sum(member_type.prior_weight for member_type in member_types),
        )
        candidates.append(
            _Candidate(
                calibration, STEPPED, _CALIBRATION_RELEVANCE, low_prior_weight * prior_weight
            )
        )
    return candidates


def _compute_prior_relevance(covariate: LowFidelityMetric, r_squared: Floats) -> Floats:
    """Return prior log relevances from the model of `covariate`, in `build_inputs` order."""
    log_relevance = covariate.process.log_relevance
    transferred = _TRANSFERRED_RELEVANCE * np.maximum(
        log_relevance - np.log(np.exp(log_relevance).mean()), -5
    )
    prior = np.r_[
        transferred, _COVARIATE_RELEVANCE * r_squared, transferred[covariate.effects.columns] - 1, 0
    ]
    return np.asarray(prior + np.log(len(prior) / (len(log_relevance) + 1)))


def _fit_mixture(
    loo_predictions: list[Normal], measured: list[Normal], targets: Floats, prior_weight: Floats
) -> Mixture:
    errors = (
        np.array([np.mean((prediction.mean - targets) ** 2) for prediction in loo_predictions])
        + 1e-24
    )
    weights = prior_weight * (errors.min() / errors) ** (_EVIDENCE_PER_ROW * min(len(targets), 100))
    weights[weights < _MIN_RELATIVE_WEIGHT * weights.max()] = 0
    weights /= weights.sum()
    shifts = (
        _combine_normals(loo_predictions, weights).mean - _combine_normals(measured, weights).mean
    )
    return Mixture(weights, float(np.mean(shifts**2)))


def _combine_normals(predictions: list[Normal], weights: Floats) -> Normal:
    means, variances = np.array(predictions).transpose(1, 0, 2)
    mean = weights @ means
    return Normal(mean, weights @ (variances + (means - mean) ** 2))

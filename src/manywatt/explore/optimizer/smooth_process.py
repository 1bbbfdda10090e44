"""A Gaussian process for smooth responses, precise enough to converge on an optimum.

Its covariance adds a joint and a per-input rational quadratic kernel to a second-degree
polynomial. All share one relevance per parameter.
"""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from scipy.optimize import minimize

from manywatt.arrays import Floats, Ints
from manywatt.compiled import kernel
from manywatt.explore.optimizer.warping import Warping, normalize_values, standardize_fractions
from manywatt.surrogate.gaussian_process import (
    GaussianProcess,
    ProcessInputs,
    compute_sensitivity,
    transpose_points,
)


class _Variances(NamedTuple):
    """Relative to the variance of the targets."""

    joint: float
    additive: float
    linear: float
    quadratic: float
    square: float  # of each input alone, without the products that `quadratic` includes
    noise: float


_PRIOR_MEANS = _Variances(0.0, -1.0, -1.0, -2.5, -1.0, -11.0)
# The products of inputs give each category slopes of its own.
_CATEGORICAL_PRIOR_MEANS = _PRIOR_MEANS._replace(quadratic=-1.0)
_PRIOR_DEVIATIONS = _Variances(2.0, 2.0, 2.0, 2.5, 2.5, 5.0)
_RELEVANCE_MEAN = 0.2
_SHARED_RELEVANCE_DEVIATION = 1.2
_OWN_RELEVANCE_DEVIATION = 0.9
_CONSTANT_VARIANCE = 2.0
_TUNING_ROWS = 100
_MAX_LOG_HYPERPARAMETER = 12.0  # a line search must not overflow
_CURVATURE_STEP = 1e-6
_OPTIMIZER_OPTIONS = {"maxfun": 40, "ftol": 1e-4}


@dataclass(frozen=True)
class SmoothProcess(GaussianProcess):
    """`log_hyperparameters` holds each input's relevance, then the `_Variances`."""

    scale_count: ClassVar[int] = len(_Variances._fields)

    @property
    def _noise_variance(self) -> float:
        return float(np.exp(self.log_hyperparameters[-1]))

    def _compute_covariance(self, queries: ProcessInputs) -> Floats:
        relevance, variances = _unpack_hyperparameters(self.log_hyperparameters)
        columns = transpose_points(self.inputs.points)
        return _compute_covariance(queries.points, columns, relevance, variances)

    def _compute_prior_variance(self, queries: ProcessInputs) -> Floats:
        relevance, variances = _unpack_hyperparameters(self.log_hyperparameters)
        product = queries.points**2 @ relevance
        polynomial = product * (variances.linear + variances.quadratic * product)
        polynomial += variances.square * (np.square(queries.points**2) @ relevance)
        return np.asarray(polynomial + _CONSTANT_VARIANCE + variances.joint + variances.additive)


def fit_smooth_process(
    features: Floats, values: Floats, groups: Ints, curvature_prior: tuple[float, float]
) -> tuple[SmoothProcess, Warping]:
    """Return the joint MAP fit of a process and of the warping of `values` that it predicts.

    Columns of `features` with equal `groups` share a relevance, so that a category that is seldom
    run cannot seem irrelevant. `curvature_prior` is the mean and the standard deviation.
    """
    sample, fractions = features[:_TUNING_ROWS], normalize_values(values)[:_TUNING_ROWS]
    means, factor = _build_prior(groups, curvature_prior)

    def compute_objective(z_scores: Floats) -> tuple[float, Floats]:
        cost, gradient = compute_likelihood(sample, fractions, means + factor @ z_scores)
        return cost + 0.5 * float(z_scores @ z_scores), gradient @ factor + z_scores

    optimum = minimize(
        compute_objective,
        np.zeros(factor.shape[1]),
        jac=True,
        method="L-BFGS-B",
        options=_OPTIMIZER_OPTIONS,
    )
    hyperparameters = means + factor @ optimum.x
    warping = Warping.fit(values, hyperparameters[-1])
    inputs = ProcessInputs.from_points(features)
    return SmoothProcess(inputs, warping.transform_values(values), hyperparameters[:-1]), warping


def compute_likelihood(
    points: Floats, fractions: Floats, hyperparameters: Floats
) -> tuple[float, Floats]:
    """The negative log-likelihood of `fractions`, and its gradient in `hyperparameters`.

    Those are a process's `log_hyperparameters`, and then the curvature of the warping.
    """
    relevance, variances = _unpack_hyperparameters(hyperparameters[:-1])
    targets, log_jacobian = standardize_fractions(fractions, hyperparameters[-1])
    shifted, shifted_log_jacobian = standardize_fractions(
        fractions, hyperparameters[-1] + _CURVATURE_STEP
    )
    columns = transpose_points(points)
    covariance = _compute_covariance(points, columns, relevance, variances)
    cost, sensitivity, by_target = compute_sensitivity(covariance, variances.noise, targets)
    gradient = np.empty(len(hyperparameters))
    gradient[:-1] = _sum_gradients(columns, relevance, variances, sensitivity)
    gradient[:-1] *= (*relevance, *variances)
    change = by_target @ (shifted - targets) - (shifted_log_jacobian - log_jacobian)
    gradient[-1] = change / _CURVATURE_STEP
    return cost - log_jacobian, gradient


def _build_prior(groups: Ints, curvature_prior: tuple[float, float]) -> tuple[Floats, Floats]:
    """Return the means of the hyperparameters, and a factor of their covariance matrix."""
    group_count = groups[-1] + 1
    variance_means = _CATEGORICAL_PRIOR_MEANS if len(groups) > group_count else _PRIOR_MEANS
    relevance_means = np.full(group_count, _RELEVANCE_MEAN - np.log(group_count))
    relevance_deviations = np.full(group_count, _OWN_RELEVANCE_DEVIATION)
    covariance = np.diag(np.r_[relevance_deviations, _PRIOR_DEVIATIONS, curvature_prior[1]] ** 2)
    covariance[:group_count, :group_count] += _SHARED_RELEVANCE_DEVIATION**2
    means = np.r_[relevance_means, variance_means, curvature_prior[0]]
    indices = np.r_[groups, group_count : len(means)]
    return means[indices], np.linalg.cholesky(covariance)[indices]


def _unpack_hyperparameters(log_hyperparameters: Floats) -> tuple[Floats, _Variances]:
    values = np.exp(np.minimum(log_hyperparameters, _MAX_LOG_HYPERPARAMETER))
    width = len(values) - len(_PRIOR_MEANS)
    return values[:width], _Variances(*values[width:].tolist())


@kernel
def _compute_base(squared_distance: float) -> float:
    """Return the square root of the order-2 rational quadratic kernel of `squared_distance`."""
    return 1.0 / (1.0 + 0.25 * squared_distance)


@kernel
def _compute_covariance(
    queries: Floats, columns: Floats, relevance: Floats, variances: _Variances
) -> Floats:
    width, rows = columns.shape
    covariance, additive = np.empty((len(queries), rows)), variances.additive / width
    distances, products, sums = np.empty(rows), np.empty(rows), np.empty(rows)
    for query in range(len(queries)):
        distances[:], products[:], sums[:] = 0.0, 0.0, 0.0
        for column in range(width):
            value, weight = queries[query, column], relevance[column]
            for row in range(rows):
                distance = weight * (value - columns[column, row]) ** 2
                product = value * columns[column, row]
                distances[row] += distance
                products[row] += weight * product
                sums[row] += additive * _compute_base(width * distance) ** 2
                sums[row] += variances.square * weight * product**2
        for row in range(rows):
            covariance[query, row] = (
                _CONSTANT_VARIANCE
                + variances.joint * _compute_base(distances[row]) ** 2
                + sums[row]
                + products[row] * (variances.linear + variances.quadratic * products[row])
            )
    return covariance


@kernel
def _sum_gradients(
    columns: Floats, relevance: Floats, variances: _Variances, sensitivity: Floats
) -> Floats:
    """The covariance's derivative in each hyperparameter, weighted by `sensitivity` and summed."""
    width, rows = columns.shape
    sums = np.zeros((width + 6, rows))
    by_distance, by_product = np.empty(rows), np.empty(rows)
    for query in range(rows):
        by_distance[:], by_product[:] = 0.0, 0.0
        for column in range(width):
            value, weight = columns[column, query], relevance[column]
            for row in range(rows):
                by_distance[row] += weight * (value - columns[column, row]) ** 2
                by_product[row] += weight * value * columns[column, row]
        weights = sensitivity[query]
        for row in range(rows):
            base, product = _compute_base(by_distance[row]), by_product[row]
            sums[width, row] += weights[row] * base**2
            sums[width + 2, row] += weights[row] * product
            sums[width + 3, row] += weights[row] * product**2
            by_distance[row] = -0.5 * variances.joint * base**3
            by_product[row] = variances.linear + 2 * variances.quadratic * product
        for column in range(width):
            value, weight = columns[column, query], width * relevance[column]
            for row in range(rows):
                square = (value - columns[column, row]) ** 2
                base, product = _compute_base(weight * square), value * columns[column, row]
                sums[width + 4, row] += weights[row] * relevance[column] * product**2
                sums[width + 1, row] += weights[row] * base**2 / width
                sums[column, row] += weights[row] * (
                    square * (by_distance[row] - 0.5 * variances.additive * base**3)
                    + product * (by_product[row] + variances.square * product)
                )
        sums[width + 5, query] = weights[query]
    return np.asarray(sums.sum(axis=1))

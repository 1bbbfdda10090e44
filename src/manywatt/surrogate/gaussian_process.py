"""The Gaussian process behind both the surrogate and the search.

Its covariance has a linear part, an additive part with a triangular kernel per input, and a joint
part for interactions. All three share one relevance per input, so a few dozen rows can tune them.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple, Self

import numpy as np
from scipy.linalg import lapack
lazy from scipy.optimize import minimize

from manywatt.arrays import Floats
from manywatt.compiled import kernel

TUNING_ROWS = 150

_TRIANGLE_WIDTH = 1.5  # in standard deviations of the input
_TREND_VARIANCE = 0.1
_JITTER = 1e-6
_VARIANCE_ROWS = 300  # a variance costs O(rows^2), so further rows affect only the mean
_BLOCK_CELLS = 2**17  # covariances computed at once: few enough to stay in the cache


class _Hyperparameters(NamedTuple):
    """The variances are relative to what the trend leaves unexplained."""

    linear: float
    additive: float
    joint: float
    roughness: float  # near 0 for a smooth response; hardware tends to respond in steps
    noise: float


class Prior(NamedTuple):
    """Normal priors on the log hyperparameters.

    The residual of a good trend is seldom linear, so the means move from `scales` towards
    `scales_after_trend` as the trend explains more.
    """

    scales: _Hyperparameters
    scales_after_trend: _Hyperparameters
    scale_deviations: _Hyperparameters
    relevance_deviation: float


STEPPED = Prior(
    _Hyperparameters(0.0, -1.5, -0.5, 0.0, -3.0),
    _Hyperparameters(-3.0, -2.5, 0.5, 0.0, -3.0),
    _Hyperparameters(1.0, 1.0, 1.0, 0.3, 2.0),
    1.3,
)
SMOOTH = Prior(
    _Hyperparameters(0.0, -1.5, 1.0, -7.0, -7.0),
    _Hyperparameters(-1.0, -1.5, 1.0, -7.0, -7.0),
    _Hyperparameters(2.0, 1.0, 2.0, 2.0, 3.0),
    2.5,
)


class Normal(NamedTuple):
    """A normal distribution for each row."""

    mean: Floats
    variance: Floats


class ProcessInputs(NamedTuple):
    """The input rows of a process. The `trend` columns are fitted first, by least squares."""

    points: Floats
    trend: Floats

    @classmethod
    def from_points(cls, points: Floats) -> Self:
        return cls(points, np.ones((len(points), 1)))

    def select_rows(self, rows: slice) -> ProcessInputs:
        return ProcessInputs(self.points[rows], self.trend[rows])


class _Posterior(NamedTuple):
    coefficients: Floats  # of the trend, by least squares
    spread: float  # of the targets about that trend
    inverse_factor: Floats  # of the Cholesky factor of the training rows' covariance
    weights: Floats


@dataclass(frozen=True)
class GaussianProcess:
    """Training rows, and the logarithms of the relevances and of the `_Hyperparameters`."""

    inputs: ProcessInputs
    targets: Floats
    log_hyperparameters: Floats
    scale_count: ClassVar[int] = len(_Hyperparameters._fields)

    def __post_init__(self) -> None:
        rows, width = self.inputs.points.shape
        if (len(self.inputs.trend), len(self.targets), len(self.log_hyperparameters)) != (
            (rows, rows, width + self.scale_count)
        ):
            raise ValueError("the arrays of a Gaussian process differ in size")

    @classmethod
    def fit(
        cls,
        inputs: ProcessInputs,
        targets: Floats,
        relevance: Floats | float = 0.0,
        prior: Prior = STEPPED,
    ) -> Self:
        """The maximum a posteriori fit. `relevance` is the prior mean of each log relevance.

        Only the first `TUNING_ROWS` rows tune the hyperparameters, so shuffle the rows.
        """
        input_count = inputs.points.shape[1]
        sample, sample_targets = inputs.select_rows(slice(TUNING_ROWS)), targets[:TUNING_ROWS]
        _, spread, residuals = remove_trend(sample.trend, sample_targets)
        explained = max(1 - spread**2 / (sample_targets.var() + 1e-24), 0) ** 2
        scales = np.average((prior.scales, prior.scales_after_trend), 0, (1 - explained, explained))
        centre = np.r_[np.broadcast_to(relevance, input_count), scales]
        deviation = np.r_[np.full(input_count, prior.relevance_deviation), prior.scale_deviations]

        def compute_objective(log_hyperparameters: Floats) -> tuple[float, Floats]:
            value, gradient = compute_negative_log_likelihood(
                sample, residuals, log_hyperparameters
            )
            distance = (log_hyperparameters - centre) / deviation
            return value + 0.5 * float(distance @ distance), gradient + distance / deviation

        optimum = minimize(
            compute_objective,
            centre,
            jac=True,
            method="L-BFGS-B",
            bounds=[(-16.0, 7.0)] * len(centre),
            options={"maxiter": 30, "ftol": 1e-4},
        )
        return cls(inputs, targets, optimum.x)

    @property
    def log_relevance(self) -> Floats:
        return self.log_hyperparameters[: -self.scale_count]

    def predict_mean(self, queries: ProcessInputs) -> Floats:
        """Return the posterior mean at `queries`, skipping the variance that `predict` adds."""
        blocks = self._split_queries(queries)
        return np.concatenate(
            [self._compute_mean(block, self._compute_covariance(block)) for block in blocks]
        )

    def predict(self, queries: ProcessInputs) -> Normal:
        """Return the predictive distribution at `queries`, including the noise variance."""
        if len(self.targets) > _VARIANCE_ROWS:
            return Normal(
                self.predict_mean(queries), self._variance_process.predict(queries).variance
            )
        means, explained = [], []
        for block in self._split_queries(queries):
            cross_covariance = self._compute_covariance(block)
            means.append(self._compute_mean(block, cross_covariance))
            whitened = cross_covariance @ self._posterior.inverse_factor.T
            explained.append(np.einsum("ij,ij->i", whitened, whitened))
        prior = self._compute_prior_variance(queries)
        variance = np.maximum(prior - np.concatenate(explained), 0) + self._noise_variance
        return Normal(np.concatenate(means), variance * self._posterior.spread**2)

    def predict_leave_one_out(self, shifted: ProcessInputs | None = None) -> Normal:
        """Return leave-one-out predictions at the training inputs, or at `shifted` inputs."""
        _, spread, inverse_factor, weights = self._posterior
        precision = inverse_factor.T @ inverse_factor
        loo_residual = spread * weights / precision.diagonal()
        variance = spread**2 / precision.diagonal()
        if shifted is None:
            return Normal(self.targets - loo_residual, variance)
        cross_covariance = self._compute_covariance(shifted)
        own_weight = np.einsum("ij,ij->i", cross_covariance, precision)
        return Normal(
            self._compute_mean(shifted, cross_covariance) - own_weight * loo_residual, variance
        )

    @cached_property
    def _variance_process(self) -> GaussianProcess:
        rows = slice(_VARIANCE_ROWS)
        return type(self)(
            self.inputs.select_rows(rows), self.targets[rows], self.log_hyperparameters
        )

    @cached_property
    def _posterior(self) -> _Posterior:
        coefficients, spread, residuals = remove_trend(self.inputs.trend, self.targets)
        covariance = self._compute_covariance(self.inputs)
        inverse_factor, weights, _ = solve_covariance(covariance, self._noise_variance, residuals)
        return _Posterior(coefficients, spread, inverse_factor, weights)

    @property
    def _noise_variance(self) -> float:
        return float(np.exp(self.log_hyperparameters[-1])) + _JITTER

    def _compute_prior_variance(self, queries: ProcessInputs) -> Floats:
        relevance, scales = _unpack_hyperparameters(self.log_hyperparameters)
        prior = scales.linear * (queries.points**2 @ relevance) + scales.joint
        prior += scales.additive * scales.roughness * relevance.sum()
        return np.asarray(prior + _TREND_VARIANCE * (queries.trend**2).sum(axis=1))

    def _split_queries(self, queries: ProcessInputs) -> list[ProcessInputs]:
        if queries.points.shape[1] != self.inputs.points.shape[1]:
            raise ValueError("the queries and the training rows differ in width")
        step = max(_BLOCK_CELLS // len(self.targets), 1)
        starts = range(0, max(len(queries.points), 1), step)
        return [queries.select_rows(slice(start, start + step)) for start in starts]

    def _compute_covariance(self, queries: ProcessInputs) -> Floats:
        return _compute_covariance(queries, self.inputs, self.log_hyperparameters)

    def _compute_mean(self, queries: ProcessInputs, cross_covariance: Floats) -> Floats:
        posterior = self._posterior
        trend = queries.trend @ posterior.coefficients
        return np.asarray(trend + posterior.spread * (cross_covariance @ posterior.weights))


def compute_negative_log_likelihood(
    inputs: ProcessInputs, residuals: Floats, log_hyperparameters: Floats
) -> tuple[float, Floats]:
    """The negative log-likelihood and gradient (Rasmussen and Williams, 5.8 and 5.9)."""
    relevance, scales = _unpack_hyperparameters(log_hyperparameters)
    covariance = _compute_covariance(inputs, inputs, log_hyperparameters)
    cost, sensitivity, _ = compute_sensitivity(covariance, scales.noise + _JITTER, residuals)
    triangles, gaps, squares, joint = _sum_nonlinear_gradients(
        transpose_points(inputs.points), relevance, scales, sensitivity
    )
    # For each input, the derivative in its log relevance that comes through each term.
    by_linear = (
        relevance * scales.linear * ((sensitivity @ inputs.points) * inputs.points).sum(axis=0)
    )
    by_triangle = relevance * scales.additive * scales.roughness * triangles
    by_gap = relevance * scales.joint * scales.roughness * gaps / 2
    by_square = relevance * scales.joint * squares / 4
    by_scale = _Hyperparameters(
        linear=by_linear.sum(),
        additive=by_triangle.sum(),
        joint=scales.joint * joint,
        roughness=by_triangle.sum() + by_gap.sum(),
        noise=scales.noise * sensitivity.trace(),
    )
    return cost, np.concatenate((by_linear + by_triangle + by_gap + by_square, by_scale))


def _unpack_hyperparameters(log_hyperparameters: Floats) -> tuple[Floats, _Hyperparameters]:
    values = np.exp(log_hyperparameters)
    width = len(log_hyperparameters) - len(_Hyperparameters._fields)
    return values[:width] / width, _Hyperparameters(*values[width:].tolist())


def remove_trend(trend: Floats, targets: Floats) -> tuple[Floats, float, Floats]:
    """Regress `targets` on `trend`; return coefficients, deviation and scaled residuals."""
    coefficients = np.linalg.lstsq(trend, targets, rcond=1e-6)[0]
    residuals = targets - trend @ coefficients
    # A regression on two or three rows underestimates the residual variance.
    regularizer = 0.05 * targets.var() + 1e-24
    spread = np.sqrt((residuals @ residuals + regularizer) / max(len(targets) - trend.shape[1], 1))
    return coefficients, float(spread), residuals / spread


def solve_covariance(
    covariance: Floats, noise_variance: float, residuals: Floats
) -> tuple[Floats, Floats, float]:
    """Return the inverse Cholesky factor, weights and negative log-likelihood, in place."""
    covariance.flat[:: len(covariance) + 1] += noise_variance + 1e-13 * covariance.trace()
    factor, _ = lapack.dpotrf(covariance.T, lower=True, overwrite_a=True)
    inverse_factor, _ = lapack.dtrtri(factor, lower=True)
    whitened = inverse_factor @ residuals
    cost = 0.5 * whitened @ whitened + np.log(factor.diagonal()).sum()
    return inverse_factor, whitened @ inverse_factor, float(cost)


def compute_sensitivity(
    covariance: Floats, noise_variance: float, residuals: Floats
) -> tuple[float, Floats, Floats]:
    """The negative log-likelihood, and its gradients in `covariance` and in `residuals`."""
    inverse_factor, weights, cost = solve_covariance(covariance, noise_variance, residuals)
    return cost, 0.5 * (inverse_factor.T @ inverse_factor - weights[:, None] * weights), weights


def _compute_covariance(
    queries: ProcessInputs, inputs: ProcessInputs, log_hyperparameters: Floats
) -> Floats:
    relevance, scales = _unpack_hyperparameters(log_hyperparameters)
    left = np.hstack(
        (queries.points * (scales.linear * relevance), _TREND_VARIANCE * queries.trend)
    )
    covariance: Floats = left @ np.hstack(inputs).T
    points = np.ascontiguousarray(queries.points, dtype=np.float64)
    _add_nonlinear_covariance(
        covariance, points, transpose_points(inputs.points), relevance, scales
    )
    return covariance


def transpose_points(points: Floats) -> Floats:
    """Return `points` as contiguous `[input, row]`, for the kernels' inner loops."""
    return np.ascontiguousarray(points.T, dtype=np.float64)


@kernel
def _compute_triangle(gap: float) -> float:
    """The triangular kernel of one input, which needs no exponential."""
    return max(1.0 - gap * (1.0 / _TRIANGLE_WIDTH), 0.0)


@kernel
def _compute_distance(gap: float, roughness: float) -> float:
    return gap * (0.5 * roughness + 0.25 * gap)


@kernel
def _add_nonlinear_covariance(
    covariance: Floats,
    queries: Floats,
    columns: Floats,
    relevance: Floats,
    scales: _Hyperparameters,
) -> None:
    width, rows = columns.shape
    distances, triangles = np.empty(rows), np.empty(rows)
    additive = scales.additive * scales.roughness
    for query in range(len(queries)):
        distances[:] = 1.0
        triangles[:] = 0.0
        for column in range(width):
            value, weight = queries[query, column], relevance[column]
            for row in range(rows):
                gap = abs(value - columns[column, row])
                distances[row] += weight * _compute_distance(gap, scales.roughness)
                triangles[row] += weight * _compute_triangle(gap)
        for row in range(rows):
            covariance[query, row] += additive * triangles[row] + scales.joint / distances[row]


@kernel
def _sum_nonlinear_gradients(
    columns: Floats, relevance: Floats, scales: _Hyperparameters, sensitivity: Floats
) -> tuple[Floats, Floats, Floats, float]:
    """Sums over all pairs of rows, weighted by `sensitivity`.

    For each input: its triangular kernel, and its gap and squared gap times the joint part's
    derivative in the distance. Last, the joint part itself.
    """
    width, rows = columns.shape
    triangles, gaps, squares = (
        np.zeros((width, rows)),
        np.zeros((width, rows)),
        np.zeros((width, rows)),
    )
    joint, distances, derivatives = np.zeros(rows), np.empty(rows), np.empty(rows)
    for query in range(rows):
        distances[:] = 1.0
        for column in range(width):
            value, weight = columns[column, query], relevance[column]
            for row in range(rows):
                gap = abs(value - columns[column, row])
                distances[row] += weight * _compute_distance(gap, scales.roughness)
        for row in range(rows):
            joint[row] += sensitivity[query, row] / distances[row]
            derivatives[row] = -sensitivity[query, row] / distances[row] ** 2
        for column in range(width):
            value = columns[column, query]
            for row in range(rows):
                gap = abs(value - columns[column, row])
                triangles[column, row] += sensitivity[query, row] * _compute_triangle(gap)
                gaps[column, row] += derivatives[row] * gap
                squares[column, row] += derivatives[row] * gap * gap
    return triangles.sum(axis=1), gaps.sum(axis=1), squares.sum(axis=1), float(joint.sum())

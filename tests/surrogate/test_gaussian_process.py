import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import approx_fprime
from scipy.stats import multivariate_normal

from manywatt.surrogate.gaussian_process import (
    GaussianProcess,
    ProcessInputs,
    compute_negative_log_likelihood,
)
from manywatt.surrogate.scale import Scale


def create_sample(seed, rows=12, width=3):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(rows, width))
    return (
        ProcessInputs.from_points(points),
        np.sin(points).sum(axis=1),
        rng.normal(size=width + 5) - 1,
    )


def compute_covariance(left, right, log_hyperparameters):
    """The formula of docs/models/surrogate.md."""
    relevance = np.exp(log_hyperparameters[:-5]) / left.shape[1]
    linear, additive, joint, roughness, _ = np.exp(log_hyperparameters[-5:])
    distances = np.abs(left[:, None] - right)
    return (
        0.1
        + linear * (left * relevance) @ right.T
        + additive * roughness * np.maximum(1 - distances / 1.5, 0) @ relevance
        + joint / (1 + (roughness * distances / 2 + distances**2 / 4) @ relevance)
    )


@given(st.integers(0, 1000))
def test_the_likelihood_is_the_normal_density_and_its_gradient_is_right(seed):
    inputs, targets, log_hyperparameters = create_sample(seed)
    matrix = compute_covariance(inputs.points, inputs.points, log_hyperparameters)
    matrix += (np.exp(log_hyperparameters[-1]) + 1e-6) * np.eye(12)
    cost, gradient = compute_negative_log_likelihood(inputs, targets, log_hyperparameters)
    assert cost + 6 * np.log(2 * np.pi) == pytest.approx(
        -multivariate_normal.logpdf(targets, cov=matrix)
    )
    numeric = approx_fprime(
        log_hyperparameters, lambda s: compute_negative_log_likelihood(inputs, targets, s)[0], 1e-7
    )
    assert gradient == pytest.approx(numeric, abs=1e-4)


@given(st.integers(0, 1000))
def test_leaving_one_out_is_conditioning_on_the_others(seed):
    inputs, targets, log_hyperparameters = create_sample(seed)
    shifted = inputs.points + 0.3
    matrix = compute_covariance(inputs.points[1:], inputs.points[1:], log_hyperparameters)
    matrix += (np.exp(log_hyperparameters[-1]) + 1e-6) * np.eye(11)
    weights = np.linalg.solve(matrix, targets[1:] - targets.mean())
    expected = (
        targets.mean()
        + compute_covariance(shifted[:1], inputs.points[1:], log_hyperparameters) @ weights
    )
    left_out = GaussianProcess(inputs, targets, log_hyperparameters).predict_leave_one_out(
        ProcessInputs.from_points(shifted)
    )
    assert left_out.mean[0] == pytest.approx(expected[0])


def test_fit_identifies_relevant_input_and_variance_grows_on_extrapolation():
    points = np.random.default_rng(0).normal(size=(60, 4))
    process = GaussianProcess.fit(ProcessInputs.from_points(points), np.sin(2 * points[:, 2]))
    assert process.log_relevance.argmax() == 2
    mean, variance = process.predict(
        ProcessInputs.from_points(np.array([[0, 0, 0.5, 0], [0, 0, 6.0, 0]]))
    )
    assert mean[0] == pytest.approx(np.sin(1), abs=0.05)
    assert variance[1] > 20 * variance[0]


@given(st.lists(st.floats(-1e6, 1e6, width=32), min_size=1, max_size=8))
def test_a_scale_can_be_undone(values):
    values = np.array(values)
    scale = Scale.fit(values)
    assert scale.restore_values(scale.transform_values(values)) == pytest.approx(
        values, abs=1e-9 * np.abs(values).max()
    )

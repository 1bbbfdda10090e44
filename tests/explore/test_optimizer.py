"""The quality of the search on problems with known optima, and its models against formulas."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, optimize, stats

from manywatt.explore import explore
from manywatt.explore.optimizer.improvement import compute_log_improvement
from manywatt.explore.optimizer.smooth_process import compute_likelihood
from manywatt.explore.optimizer.warping import Warping, compute_logarithm_curvature
from manywatt.surrogate.gaussian_process import Normal
from tests.explore.accelerator import build_study, estimate_design

UNIT = {"min": 0.0, "max": 1.0}


def minimize_cost(function, parameters, budget, seed=0, **overrides):
    high = {"function": function, "budget": budget}
    return explore(
        {"minimize": ["cost"], "parameters": parameters, "high": high} | overrides, seed=seed
    )


def test_it_ends_on_the_best_categories():
    def compute_cost(x, y, z, a, b):
        i, j = "abcde".index(a), "abcde".index(b)
        distance = (x - 0.2 - 0.12 * i) ** 2 + (y - 0.75 + 0.1 * j) ** 2 + (z - 0.37) ** 2
        return {"cost": 10 * distance + (0.7, 0, 1.3, 0.4, 1)[i] + (0.9, 0.3, 1.2, 0, 0.6)[j]}

    parameters = dict.fromkeys("xyz", UNIT) | dict.fromkeys("ab", tuple("abcde"))
    assert minimize_cost(compute_cost, parameters, 40).front["a", "b"].rows() == [("b", "d")]


def test_it_converges_on_a_constraint():
    def compute_gramacy(x, y):
        wave = x + 2 * y + 0.5 * math.sin(2 * math.pi * (x**2 - 2 * y))
        return {"cost": x + y, "wave": wave, "radius": math.hypot(x, y)}

    constraints = ["wave >= 1.5 and radius ** 2 <= 1.5"]
    result = minimize_cost(compute_gramacy, dict.fromkeys("xy", UNIT), 30, constraints=constraints)
    assert 0 < result.front["cost"][0] - 0.599788 < 1e-4


def test_a_smaller_budget_gives_a_prefix_of_the_runs():
    short, long = (explore(build_study(budget)).runs["cycles", "area"] for budget in (4, 7))
    assert short.equals(long.head(4))


def test_seed_changes_run_order_in_small_space():
    study = build_study(5, parameters={"unroll": [1, 2, 4, 8], "simd": [1, 2, 4], "banks": [1, 2]})
    orders = {tuple(explore(study, seed=seed).runs.rows()) for seed in range(5)}
    assert len(orders) >= 4


@pytest.mark.parametrize("size", [[4, 2, 8], {"min": 4, "max": 6}])
def test_an_inactive_parameter_is_empty_and_makes_no_duplicate_run(size):
    calls = []

    def compute_cost(policy, ways, cache):
        calls.append((cache, ways, policy))
        return {"cost": ways}

    parameters = {
        "policy": {"values": ["lru", "fifo"], "active_if": "ways >= 4"},
        "ways": ({"values": size} if isinstance(size, list) else size)
        | {"active_if": "cache == 'on'"},
        "cache": ["off", "on"],
    }
    result = minimize_cost(compute_cost, parameters, 50)
    assert len(calls) == len(set(calls)) == (6 if isinstance(size, list) else 7)
    assert [call for call in calls if call[0] == "off"] == [("off", 4, "lru")]
    assert result.runs.filter(cache="off")["ways", "policy"].rows() == [(None, None)]
    assert result.stop_reason == "exhausted"


def test_a_conditional_real_parameter_and_its_results_as_a_start_table(tmp_path):
    def compute_cost(gated, duty):
        return {"cost": 1 + (duty - 0.3) ** 2 if gated else 0.5}

    parameters = {"gated": [False, True], "duty": UNIT | {"active_if": "gated"}}
    study = {"minimize": ["cost"], "parameters": parameters}
    high = {"function": compute_cost, "budget": 6}
    explore(study | {"high": high}, out=tmp_path / "first.csv")
    runs = explore(study | {"high": high | {"start": str(tmp_path / "first.csv")}}).runs
    assert (runs.height, runs["duty"].null_count(), runs["duty"].n_unique()) == (12, 1, 12)


def test_importance_is_the_fraction_of_variance():
    parameters = dict.fromkeys("xyz", UNIT)
    result = minimize_cost(lambda x, y, z: {"cost": 2 * x + y - 1.5}, parameters, 10)
    assert result.analysis.importance["cost"] == pytest.approx(
        {"x": 0.8, "y": 0.2, "z": 0}, abs=0.05
    )


@pytest.mark.parametrize("is_useful", [True, False])
def test_it_says_whether_the_fast_simulator_helped(is_useful):
    rng = np.random.default_rng(0)
    function = estimate_design if is_useful else lambda **_: {"cycles": 1 + rng.random()}
    result = explore(build_study(12, low={"function": function, "budget": 100}))
    assert result.analysis.low_fidelity["cycles"].helped == is_useful
    assert ("did not help" in " ".join(result.describe_outcome())) != is_useful


@given(st.floats(-3, 30))
def test_one_objective_gives_the_expected_improvement_even_far_in_the_tail(mean):
    costs = Normal(np.array([[2 * mean]]), np.array([[4.0]]))
    value = compute_log_improvement(costs, np.zeros((1, 1)), np.array([-np.inf]))[0]
    scaled, _ = integrate.quad(lambda gain: gain * np.exp(-gain * mean - gain**2 / 2), 0, 20)
    assert value == pytest.approx(np.log(2 * scaled) + stats.norm.logpdf(mean), abs=1e-6)


@given(st.integers(0, 1000))
def test_the_smooth_likelihood_is_the_warped_normal_density_and_its_gradient_is_right(seed):
    rng = np.random.default_rng(seed)
    points, hyperparameters = rng.normal(size=(9, 3)), rng.normal(size=10) - 1
    fractions = np.r_[0, np.sort(rng.random(7)), 1]
    relevance, variances = np.split(np.exp(hyperparameters[:-1]), [3])
    joint, additive, linear, quadratic, square, noise = variances
    squares, products = relevance * (points[:, None] - points) ** 2, (points * relevance) @ points.T
    covariance = 2 + joint / (1 + squares.sum(axis=2) / 4) ** 2 + noise * np.eye(9)
    covariance += additive * ((1 + 3 * squares / 4) ** -2).mean(axis=2)
    covariance += linear * products + quadratic * products**2
    covariance += square * (points**2 * relevance) @ points.T**2
    offset = 1 / np.expm1(hyperparameters[-1])
    logarithms = np.sign(offset) * np.log(abs(fractions + offset))
    # The slope of an extreme value is taken halfway to its neighbour.
    slope_points = np.r_[fractions[:2].mean(), fractions[1:-1], fractions[-2:].mean()]
    log_jacobian = -np.log(abs(slope_points + offset) * logarithms.std()).sum()
    density = stats.multivariate_normal.logpdf(stats.zscore(logarithms), cov=covariance)
    cost, gradient = compute_likelihood(points, fractions, hyperparameters)
    assert cost + 4.5 * np.log(2 * np.pi) == pytest.approx(-density - log_jacobian, abs=1e-6)
    numeric = optimize.approx_fprime(
        hyperparameters, lambda x: compute_likelihood(points, fractions, x)[0], 1e-7
    )
    assert gradient == pytest.approx(numeric, abs=1e-4)


@pytest.mark.parametrize(
    ("values", "transform"),
    [
        ([2.0, 3.0, 50.0, 1e30], np.log),
        ([-400.0, -30.0, -2.0, -1.0], lambda values: -np.log(-values)),
        ([0.0, 1.0, 3.0, 90.0], lambda values: np.log(values + 3)),
        ([-1.0, 0.0, 3.0, 90.0], lambda values: values),
    ],
)
def test_warping_is_the_standardized_logarithm_unless_signs_differ(values, transform):
    values = np.array(values)
    warping = Warping.fit(values, compute_logarithm_curvature(values))
    expected = stats.zscore(transform(values))
    assert warping.transform_values(values) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("curvature", [-1.5, 0.0, 1.5])
def test_warping_increases_beyond_its_training_range(curvature):
    warping = Warping.fit(np.array([1.0, 2.0, 3.0]), curvature)
    assert (np.diff(warping.transform_values(np.linspace(-2, 6, 33))) > 0).all()


def test_it_finds_a_size_that_is_aligned_to_a_power_of_two():
    def compute_cost(size):
        return {"cost": (1 + abs(math.log(size / 300))) * (1 + 4 / (size & -size) ** 0.5)}

    result = minimize_cost(compute_cost, {"size": {"min": 1, "max": 500}}, 10)
    assert result.front["size"].to_list() == [256]

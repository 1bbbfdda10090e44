import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.base import clone
from sklearn.model_selection import cross_val_score

from manywatt.errors import InputError
from manywatt.surrogate import MODELS, SurrogateRegressor, fit_surrogate
from manywatt.surrogate.failure_markers import mask_failure_markers

PARAMETERS = ["unroll", "banks", "memory", "volts"]


def fit_table(table, **options):
    return fit_surrogate(
        table, **{"parameters": PARAMETERS, "low": "fast", "high": "slow"} | options
    )


def score_model(surrogate, table, expected):
    """The error in per cent and the intervals' coverage, on the rows not simulated."""
    unseen = table["slow"].is_null()
    prediction, lower, upper = surrogate.predict(table.filter(unseen)).to_numpy().T
    expected = expected.filter(unseen).to_numpy()
    assert ((lower <= prediction) & (prediction <= upper)).all()
    error = 100 * np.sqrt(np.mean((prediction / expected - 1) ** 2))
    return error, np.mean((lower <= expected) & (expected <= upper))


@pytest.fixture(scope="module")
def fitted(hide_results):
    return fit_table(hide_results(40))


def test_the_default_beats_the_other_models_and_knows_its_error(fitted, designs, hide_results):
    table = hide_results(40)
    error, coverage = score_model(fitted, table, designs["slow"])
    assert error < 4
    assert 0.82 < coverage < 0.98
    assert 0.6 < fitted.metrics[0].measured.error_percent / error < 1.6
    for model in MODELS[1:]:
        assert (
            3 * error < score_model(fit_table(table, model=model), table, designs["slow"])[0] < 150
        )


def test_the_flag_network_gains_from_the_fast_rows(designs, hide_results):
    designs = designs.with_columns(slow=1 / pl.col("unroll") + pl.col("volts") / pl.col("banks"))
    table = hide_results(12, frame=designs.with_columns(fast=pl.col("slow") * 900))
    single_fidelity, two_fidelity = (
        fit_table(table, model="flag-network-log", low=low) for low in ((), "fast")
    )
    assert two_fidelity.metrics[0].predictor.weights[0].shape == (6 + 1, 5)
    assert (
        score_model(two_fidelity, table, designs["slow"])[0]
        < 0.8 * score_model(single_fidelity, table, designs["slow"])[0]
    )


def test_a_useless_fast_simulator_does_no_harm(designs, hide_results):
    table = hide_results(60).with_columns(pl.col("fast").shuffle(seed=1))
    errors = [
        score_model(fit_table(table, model=model), table, designs["slow"])[0]
        for model in MODELS[:2]
    ]
    assert errors[0] < 1.1 * errors[1]


def test_rows_without_a_fast_result_get_wider_intervals_that_hold(designs, hide_results):
    table = hide_results(40, fast_rows=150)
    surrogate = fit_table(table)
    with_fast = score_model(surrogate, table[:150], designs["slow"][:150])
    without_fast = score_model(surrogate, table[150:], designs["slow"][150:])
    assert 3 * with_fast[0] < without_fast[0] < 30
    assert 0.8 < without_fast[1] < 0.98


def test_surrogate_stores_the_fast_results(fitted, designs):
    assert_frame_equal(fitted.predict(designs.drop("fast")), fitted.predict(designs))


@pytest.mark.parametrize("unit", [lambda fast: fast * 1e-9, lambda fast: 5 / fast])
def test_the_fast_unit_hardly_matters(unit, designs, hide_results):
    table = hide_results(40).with_columns(unit(pl.col("fast")).alias("fast"))
    assert score_model(fit_table(table), table, designs["slow"])[0] < 4


def test_the_order_of_rows_and_split_or_repeated_rows_change_nothing(fitted, designs, hide_results):
    table = hide_results(40)
    split = pl.concat([table.drop("slow"), table.drop("fast"), table], how="diagonal").reverse()
    assert_frame_equal(fit_table(split).predict(designs), fitted.predict(designs), rel_tol=1e-5)


def test_intervals_cover_the_noise_of_repeated_runs(designs):
    rng = np.random.default_rng(0)
    runs = pl.concat([designs[:40]] * 6).with_columns(pl.col("slow") * rng.lognormal(0, 0.2, 240))
    _, lower, upper = fit_table(runs).predict(designs).to_numpy().T
    repeated_runs = designs["slow"].to_numpy() * rng.lognormal(0, 0.2, len(designs))
    assert 0.83 < np.mean((lower <= repeated_runs) & (repeated_runs <= upper)) < 0.97


def test_signed_zero_inflated_and_constant_metrics(hide_results):
    slow = pl.col("slow")
    table = hide_results(30).with_columns(
        signed=slow.log() - 2, zeros=(slow - 8).clip(0), constant=slow * 0 + 7
    )
    surrogate = fit_table(table, high=["signed", "zeros", "constant"], low="fast")
    far = table.with_columns(pl.col("unroll") * 1000, pl.col("fast") * 1e-6)
    near, extreme = surrogate.predict(table), surrogate.predict(far)
    assert near["signed_prediction"].min() < 0
    assert near["constant_upper"].to_numpy() == pytest.approx(7)
    assert min(near["zeros_lower"].min(), extreme["zeros_lower"].min()) >= 0
    assert np.isfinite(extreme.to_numpy()).all()


@pytest.mark.parametrize("model", MODELS)
def test_two_slow_runs_are_enough_and_stay_positive(model, hide_results):
    assert fit_table(hide_results(2, 20), model=model).predict(hide_results(0))["lower"].min() > 0


def test_ordered_levels_are_interpolated():
    sizes = ["xs", "s", "m", "l", "xl"]
    table = pl.DataFrame({"size": sizes, "slow": [1, 2, None, 8, 16]})
    surrogate = fit_surrogate(table, parameters="size", high="slow", ordered={"size": sizes})
    _, lower, upper = surrogate.predict(table).row(2)
    assert (lower * upper) ** 0.5 == pytest.approx(4, rel=0.1)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"high": "slw"}, "no column 'slw'"),
        ({"low": "slow"}, "named twice"),
        ({"model": "forest"}, "no model 'forest'"),
        ({"low": "memory", "parameters": "banks"}, "memory must hold numbers"),
        ({"categorical": ["fast"]}, "is no parameter"),
        ({"model": "flag-network", "layers": 0}, "0 layers"),
    ],
)
def test_bad_options(options, cause, hide_results):
    with pytest.raises(InputError, match=cause):
        fit_table(hide_results(5), **options)


def test_regressor_implements_the_scikit_learn_interface(fitted, designs, hide_results):
    table = hide_results(40)
    regressor = clone(SurrogateRegressor(low="fast")).fit(table.drop("slow"), table["slow"])
    expected = fitted.predict(designs)
    assert regressor.predict(designs) == pytest.approx(expected["prediction"].to_numpy())
    assert regressor.predict_interval(designs)[1] == pytest.approx(expected["upper"].to_numpy())
    array = designs[:45].drop("slow").to_numpy()
    assert (
        cross_val_score(SurrogateRegressor(low=-1), array, designs["slow"][:45], cv=2).min() > 0.95
    )


def test_real_fpga_builds(reference_data):
    frame = pl.read_csv(reference_data / "design-spaces/spector_sobel.csv")
    frame = frame[np.random.default_rng(7).permutation(len(frame))]
    table = frame.with_columns(slow=pl.when(pl.int_range(pl.len()) < 69).then("logic_hi"))
    surrogate = fit_table(table, parameters=frame.columns[:8], low="logic_lo")
    error, coverage = score_model(surrogate, table, frame["logic_hi"])
    assert error < 2.8  # half of the flag network's 5.6
    assert 0.8 < coverage < 0.97


@pytest.mark.parametrize("marker", [0, -1])
def test_a_failed_fast_run_marked_by_a_number_is_not_a_result(marker, designs, hide_results):
    table = hide_results(40).with_columns(pl.col("fast") ** 3)
    last = pl.int_range(pl.len()) == pl.len() - 1
    marked, empty = (
        fit_table(table.with_columns(fast=pl.when(~last).then("fast").otherwise(cell))).predict(
            table
        )
        for cell in (marker, None)
    )
    assert_frame_equal(marked, empty)


@pytest.mark.parametrize("marker", [0.0, -1.0])
def test_common_markers_are_not_averaged_with_a_repeat(marker, fitted, designs, hide_results):
    failed = designs[::3].with_columns(fast=marker, slow=None)
    surrogate = fit_table(pl.concat([hide_results(40), failed]))
    assert_frame_equal(surrogate.predict(failed), fitted.predict(designs[::3]), rel_tol=0.02)


@pytest.mark.parametrize(
    ("columns", "dropped"),
    [
        ([[0, 0, 1, 2, 4, 8]], []),  # a count
        ([[-1, 0, -2.5, 3, 4, 5]], []),  # a slack
        ([[-1, 1, 1, 0]], []),  # a sign
        ([[-1, 0, 0, 2, 4, 8]], [0]),
        ([[0, 0, 50, 60, 70, 80]], [0, 1]),
        ([[0, 9, 50, 60, 70, 80], [0, 1, 2, 4, 8, 9]], []),
        ([[0, 45, 50, 60, 70, 80], [0, 0, 1, 10, 100, 1000]], [0]),
    ],
)
def test_which_numbers_mark_a_failure(columns, dropped):
    cleaned = mask_failure_markers(np.array(columns, float).T)
    assert [np.flatnonzero(np.isnan(c)).tolist() for c in cleaned.T] == [dropped] * len(columns)


def test_a_subnormal_result_gives_a_large_relative_error():
    table = pl.DataFrame({"n": [1, 2, 3, 4, 5], "slow": [10.0, 8, 1e-320, 4, 7]})
    error = fit_surrogate(table, parameters="n", high="slow").metrics[0].measured.error_percent
    assert error > 1e100


def test_an_extreme_parameter_gives_finite_numbers(fitted, designs):
    extreme = designs[:2].drop("fast").with_columns(volts=pl.Series([1e300, -1e300]))
    assert np.isfinite(fitted.predict(extreme).to_numpy()).all()


def test_arrays_of_any_kind_stand_for_the_frame(fitted, designs, hide_results):
    table, expected = hide_results(40), fitted.predict(designs)["prediction"].to_numpy()
    objects = table.drop("slow").to_numpy()
    for rows in (table.drop("slow"), objects.astype(str)):
        regressor = SurrogateRegressor(low=np.int64(4)).fit(rows, table["slow"])
        assert regressor.predict(objects) == pytest.approx(expected)


@pytest.mark.parametrize("model", ["blend", "flag-network-log"])
@pytest.mark.parametrize("trained", [[6e-5, 7e-5, 8e-5], [8e-5]], ids=["varied", "constant"])
def test_intervals_widen_with_distance_from_the_data(model, trained):
    table = pl.DataFrame({"period_s": trained}).join(pl.DataFrame({"n": range(9)}), how="cross")
    table = table.with_columns(slow=7 + pl.col("n") / 10)
    surrogate = fit_surrogate(table, parameters=["period_s", "n"], high="slow", model=model)
    rows = surrogate.annotate_table(pl.DataFrame({"period_s": [8e-5, 1e-4, 2e-4, 1e-3], "n": 4}))
    ratios = (rows["upper"] / rows["lower"]).to_numpy()
    assert rows["extrapolated"].to_list() == [False, True, True, True]
    assert ratios[0] < 1.1
    assert (np.diff(ratios) > 0.1).all()
    assert ratios[-1] > 4


def test_coverage_beyond_the_range_of_real_builds(reference_data):
    frame = pl.read_csv(reference_data / "design-spaces/hls_atax.csv")
    inside, outside = frame.filter(pl.col("factor0") < 8), frame.filter(factor0=8)
    sample = inside.sample(40, seed=0)
    rows = fit_surrogate(sample, parameters=frame.columns[:9], high="lut_hi").annotate_table(
        outside
    )
    assert rows["extrapolated"].all()
    assert rows["lut_hi"].is_between(rows["lower"], rows["upper"]).mean() > 0.8

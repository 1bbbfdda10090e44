import platform
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from manywatt.errors import InputError
from manywatt.files import models
from manywatt.powermap import evaluate_model, load_model, save_model, train_model
from manywatt.powermap.ensemble import Ensemble, compute_gradients
from manywatt.powermap.ridge import fit_ridge
from manywatt.powermap.uncertainty import fit_error_scale

FIXTURES = Path(__file__).parents[1] / "fixtures/powermap"
ROW = {"load": 0.8, "clock": 0.5, "mode": "fast"}


def test_the_default_learns_what_the_baselines_cannot(toy):
    test_pairs = toy.generate_pairs(300, seed=2)
    scores = evaluate_model(toy.model, *test_pairs).scores
    assert scores.rmse_mw_per_mm2 < 0.35  # the noise alone is 0.2
    assert 80 <= scores.interval_coverage_percent <= 100
    baselines = {
        name: evaluate_model(train_model(toy.table, toy.maps, model=name), *test_pairs).scores
        for name in ("mean", "linear", "nearest")
    }
    assert all(other.rmse_mw_per_mm2 > 3 * scores.rmse_mw_per_mm2 for other in baselines.values())
    assert baselines["mean"].rmse_mw_per_mm2 == pytest.approx(scores.mean_map_rmse_mw_per_mm2, 1e-3)


def test_a_small_linear_table_is_learnt_as_well_as_by_least_squares(tmp_path):
    rng = np.random.default_rng(0)
    features = rng.random((300, 6))
    maps = 20 + np.tensordot(features[:, :4], 50 * rng.random((4, 8, 8)), 1)
    maps += rng.normal(0, 0.5, maps.shape)
    table = pl.DataFrame(features)
    save_model(train_model(table[:100], maps[:100]), tmp_path / "m")
    default, linear = (
        evaluate_model(model, table[100:], maps[100:]).scores
        for model in (
            load_model(tmp_path / "m"),
            train_model(table[:100], maps[:100], model="linear"),
        )
    )
    assert default.rmse_mw_per_mm2 < 1.1 * linear.rmse_mw_per_mm2
    assert default.outside_training_range == linear.outside_training_range


def test_the_ridge_penalty_grows_for_uninformative_inputs():
    inputs, noise = np.random.default_rng(0).normal(size=(2, 30, 20))
    assert np.abs(fit_ridge(inputs, noise).weights).max() < 0.1
    np.testing.assert_allclose(fit_ridge(inputs, 2 * inputs).weights, 2 * np.eye(20), atol=1e-2)


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="about glibc's allocator")
def test_training_steps_reuse_their_memory():
    script = """
import resource, numpy as np
from manywatt.powermap.ensemble import fit_ensemble

def count_faults():
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt

def report_faults(*_):
    raise SystemExit(print(count_faults() - initial_faults))

inputs, initial_faults = np.ones((60, 660), "f4"), count_faults()
fit_ensemble(inputs, inputs[:, :8], np.random.default_rng(0), report_faults)
"""
    assert int(subprocess.check_output([sys.executable, "-c", script])) < 20_000


def test_one_prediction_is_the_known_function_and_matches_the_batch(toy):
    power, summary = toy.model.predict_one(ROW)
    assert [power[2, 3], power[8, 15], power[0, 0]] == pytest.approx([45, 65, 5], abs=1)
    assert summary.total_power_w == pytest.approx((5 + 100 * 28 / 240) * 10 / 1e3, rel=0.02)
    assert summary.outside_training_range == ()
    batch = toy.model.predict(pl.DataFrame([ROW, ROW]).select("mode", "clock", "load"))
    np.testing.assert_allclose(batch.power_mw_per_mm2[1], power, atol=1e-3)


@pytest.mark.parametrize(
    "change", [{"load": 1.5}, {"mode": "turbo"}, {"clock": None}, {"TANH_count": 2}]
)
def test_unfamiliar_workloads_are_flagged(toy, change):
    power, summary = toy.model.predict_one(ROW | change)
    assert summary.outside_training_range == tuple(change)
    assert np.isfinite(power).all()


@pytest.mark.parametrize("load", ["load", "Load"])
def test_a_row_of_text_from_the_csv_module_is_read_as_numbers(toy, load):
    text_row = {load: "0.8", "clock": "", "mode": "fast", "TANH_count": "0", "EXP_count": "2"}
    actual = toy.model.predict_one(text_row | {None: ["surplus"]})
    expected = toy.model.predict_one(ROW | {"clock": None})
    np.testing.assert_array_equal(actual.power_mw_per_mm2, expected.power_mw_per_mm2)
    assert actual.summary.outside_training_range == ("clock", "EXP_count")


def test_a_gap_inside_every_features_range_is_flagged(toy):
    table, maps = toy.generate_pairs(900, seed=3)
    is_selected = (table["load"] - table["clock"]).abs() < 0.1
    model = train_model(table.filter(is_selected), maps[is_selected.to_numpy()], model="linear")
    summary = model.predict_one({"load": 0.9, "clock": 0.1, "mode": "fast"}).summary
    assert summary.outside_training_range == ("(the combination of features)",)


def test_scores_follow_the_published_definition(toy):
    model = train_model(toy.table, np.full((300, 4, 4), 10.0), model="mean")
    measured = np.full((2, 4, 4), 10.0)
    measured[0], measured[1, 0, 0] = 8, 26
    scores = evaluate_model(model, toy.table[:2], measured).scores
    assert scores[:6] == pytest.approx((2, 3, 1, 26, 300 / 26, (25 + 100 / 11) / 2))


def test_the_linear_model_is_least_squares(toy):
    table = toy.table.select("load", "clock")
    design = np.c_[table.to_numpy(), np.ones(300)]
    expected = design @ np.linalg.lstsq(design, toy.maps.reshape(300, -1))[0]
    predicted = train_model(table, toy.maps, model="linear").predict(table).power_mw_per_mm2
    np.testing.assert_allclose(predicted.reshape(300, -1), expected.clip(0), atol=0.15)


def test_gradients_match_finite_differences():
    rng = np.random.default_rng(0)
    weights = [rng.normal(size=(2, *shape)) for shape in ((3, 4), (4, 4), (4, 2))]
    ensemble = Ensemble(weights, [rng.normal(size=(2, 1, size)) for size in (4, 4, 2)])
    inputs, targets = rng.normal(size=(2, 5, 3)), rng.normal(size=(2, 5, 2))

    def compute_loss():
        return np.linalg.norm(ensemble.predict_members(inputs) - targets, axis=2).mean(axis=1).sum()

    gradients = compute_gradients(ensemble, inputs, targets)
    for parameter, gradient in zip(weights + ensemble.biases, gradients, strict=True):
        before = compute_loss()
        parameter[1, 0, 1] += 1e-6
        assert (compute_loss() - before) / 1e-6 == pytest.approx(gradient[1, 0, 1], abs=1e-3)


def test_the_interval_covers_nine_errors_in_ten_and_follows_the_disagreement():
    rng = np.random.default_rng(0)
    disagreements = rng.lognormal(size=4000)
    errors = np.abs(rng.normal(0, 3 * disagreements))
    scale = fit_error_scale(errors[:2000], disagreements[:2000])
    covered = errors[2000:] <= scale.bound * (disagreements[2000:] + scale.offset)
    assert covered.mean() == pytest.approx(0.9, abs=0.025)
    assert covered[disagreements[2000:] > 2].mean() > 0.8


def test_an_operator_with_no_column_counts_as_zero_only_if_the_rest_add_up(toy):
    tanh = np.arange(20) % 3
    table = pl.DataFrame({"total_ops": 5 + tanh, "ADD_count": 5, "TANH_count": tanh})
    model = train_model(table, toy.maps[:20], model="mean")
    rows = pl.DataFrame({"total_ops": [5, 6], "ADD_count": 5})
    flags = [summary.outside_training_range for summary in model.predict(rows).summaries]
    assert flags == [(), ("TANH_count",)]


def test_peak_memory_is_below_the_size_of_the_maps(tmp_path):
    load = np.linspace(0, 1, 1200)
    maps = np.lib.format.open_memmap(tmp_path / "maps.npy", "w+", "f4", (len(load), 192, 192))
    maps[:] = load[:, None, None]
    table = pl.DataFrame({"load": load})
    train_model(table[::100], maps[::100], model="linear")  # imports are not part of the peak
    tracemalloc.start()
    model = train_model(table, tmp_path / "maps.npy", model="linear")
    model.predict_to_file(table, tmp_path / "out.npy")
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < maps.nbytes / 2
    predicted = np.load(tmp_path / "out.npy", mmap_mode="r")
    np.testing.assert_allclose(predicted[:, 5, 7], load, atol=1e-3)


def test_the_same_seed_gives_the_same_file(toy, tmp_path):
    def serialize_model(**options):
        save_model(train_model(toy.table, toy.maps, die_mm=(4, 2.5), **options), tmp_path / "m")
        return (tmp_path / "m").read_bytes()

    assert serialize_model() == (toy.directory / "toy.model").read_bytes()
    assert serialize_model(model="linear") != serialize_model(model="linear", seed=1)


def test_a_saved_model_predicts_exactly_the_same(toy):
    before, after = (
        toy.model.predict_one(ROW),
        load_model(toy.directory / "toy.model").predict_one(ROW),
    )
    np.testing.assert_array_equal(before.power_mw_per_mm2, after.power_mw_per_mm2)
    assert before.summary == after.summary


@pytest.mark.parametrize(
    ("name", "block"), [("basis", 44.218), ("line", 38.937), ("nearest", 38.371)]
)
def test_models_of_format_1_still_open(name, block):
    power, summary = load_model(FIXTURES / f"{name}-1.model").predict_one(ROW)
    assert power[2, 3] == pytest.approx(block, abs=1e-2)
    assert summary.total_power_w == pytest.approx(power.mean() / 100, rel=1e-4)


def test_a_model_of_format_2_still_opens():
    model = load_model(FIXTURES / "linear-2.model")
    power, summary = model.predict_one({"load": 0.8, "clock": 0.75, "mode": "fast"})
    assert power[2, 3] == pytest.approx(53.506, abs=1e-2)
    assert (summary.outside_training_range, model.record.unit) == ((), "W/cm2")
    flags = model.predict_one(ROW).summary.outside_training_range
    assert flags == ("(the combination of features)",)


@pytest.mark.parametrize("name", ["centroids", "projections", "threshold"])
def test_a_model_with_a_damaged_novelty_detector_is_refused(tmp_path, name):
    saved = models.load_model(FIXTURES / "linear-2.model", "powermap", newest_format=2)
    saved.arrays[f"novelty.{name}"] = np.ones((2, 7, 7))
    models.save_model(tmp_path / "m", "powermap", saved.meta, saved.arrays, format=2)
    with pytest.raises(InputError, match="damaged"):
        load_model(tmp_path / "m")


@pytest.mark.parametrize("name", ["mean", "limits", "cores", "down", "weights.1", "ramps.starts"])
@pytest.mark.parametrize(
    "damage", [lambda a: a[..., :-1], lambda a: a * np.nan, lambda a: a + 1e30, None]
)
def test_a_model_with_a_damaged_array_is_refused(tmp_path, name, damage):
    saved = models.load_model(FIXTURES / "basis-1.model", "powermap")
    array = saved.arrays.pop(name)
    if damage:
        saved.arrays[name] = damage(array)
    models.save_model(tmp_path / "m", "powermap", saved.meta, saved.arrays)
    with pytest.raises(InputError, match="damaged"):
        load_model(tmp_path / "m")


@pytest.mark.parametrize(
    ("name", "damage"), [("ramps.widths", np.zeros_like), ("biases.2", lambda a: a[None])]
)
def test_damage_that_broadcasts_or_divides_by_zero_is_refused(tmp_path, name, damage):
    test_a_model_with_a_damaged_array_is_refused(tmp_path, name, damage)


def test_a_model_whose_encoder_overflows_is_refused(tmp_path):
    saved = models.load_model(FIXTURES / "basis-1.model", "powermap")
    saved.meta["encoder"]["columns"][0]["centre"] = 1e308
    models.save_model(tmp_path / "m", "powermap", saved.meta, saved.arrays)
    with pytest.raises(InputError, match="damaged"):
        load_model(tmp_path / "m")


def test_a_workload_is_shown_as_one_example_at_most(toy):
    examples = evaluate_model(toy.model, *toy.generate_pairs(2, seed=2)).examples
    assert [example.rank for example in examples] == ["Best", "Worst"]
    assert examples[0].rmse_mw_per_mm2 < examples[1].rmse_mw_per_mm2


@given(st.floats(), st.floats() | st.none())
def test_any_numbers_give_a_finite_map_with_no_negative_power(toy, load, clock):
    power, _ = toy.model.predict_one(ROW | {"load": load, "clock": clock})
    assert np.isfinite(power).all()
    assert power.min() >= 0

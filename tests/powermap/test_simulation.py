import numpy as np
import polars as pl
import pytest

from manywatt.errors import InputError
from manywatt.powermap import evaluate_model, train_model
from manywatt.powermap.simulation import FAMILIES, simulate_dataset
from manywatt.powermap.simulation.accelerator import simulate_inference
from manywatt.powermap.simulation.network import NetworkBuilder
from manywatt.workloads import PUBLISHED_FEATURES


@pytest.fixture(scope="module", name="dataset")
def create_dataset(tmp_path_factory):
    directory = tmp_path_factory.mktemp("dataset")
    assert simulate_dataset(directory, count=400, side=48, keep_images=True) == {
        "train": 360,
        "test": 40,
    }
    return directory


def test_mobilenet_v1_has_about_its_published_size():
    """Howard et al., arXiv:1704.04861: 569 million multiply-adds and 4.2 million weights.

    The simulated outline lacks the last block (52 million and 1.1 million) and here has no head.
    """
    builder = NetworkBuilder(224, width_multiplier=1, depth_multiplier=1)
    FAMILIES["mobilenet_v1"](builder, 3)
    products = sum(layer.side**2 * layer.channels * layer.fan_in for layer in builder.layers)
    assert products == pytest.approx(569e6 - 52e6 - 1e6, rel=0.01)
    assert sum(layer.weight_bytes for layer in builder.layers) == pytest.approx(2.1e6, rel=0.03)
    execution = simulate_inference(builder.layers)
    assert execution.multipliers.sum() * 256 * 500e6 * execution.time_s == pytest.approx(products)


def test_the_dataset_has_spill_fallback_and_saturation(dataset):
    table = pl.read_csv(dataset / "train-features.csv")
    assert table.columns == ["model", *PUBLISHED_FEATURES]
    assert 0.1 < (table["offchip_mem_used_bytes"] > 0).mean() < 0.4
    assert 0.05 < (table["cpu_ops"] > 0).mean() < 0.2
    means = np.load(dataset / "train-true-maps.npy").mean(axis=(1, 2))
    assert 0.15 < np.isclose(means, means.max(), rtol=1e-4).mean() < 0.4


def test_heat_out_equals_power_in(dataset):
    total_w = np.load(dataset / "test-true-maps.npy").mean(axis=(1, 2)) * 25e-3
    rise_k = np.load(dataset / "test-images.npy").mean(axis=(1, 2), dtype=float) - 298.15
    np.testing.assert_allclose(rise_k / 20, total_w, rtol=0.01)


def test_a_linear_model_has_a_large_error(dataset):
    model = train_model(dataset / "train-features.csv", dataset / "train-maps.npy", model="linear")
    scores = evaluate_model(model, dataset / "test-features.csv", dataset / "test-maps.npy").scores
    assert scores.rmse_percent_of_full_scale > 1.3


def test_an_interrupt_leaves_no_mix_of_two_datasets(tmp_path):
    def raise_interrupt(stage, *_):
        if "test-" in stage:
            raise KeyboardInterrupt

    simulate_dataset(tmp_path, count=10, side=16)
    original_files = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(KeyboardInterrupt):
        simulate_dataset(
            tmp_path, count=10, side=16, seed=1, overwrite=True, progress=raise_interrupt
        )
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == original_files


def test_held_out_families_are_the_same_workloads_split_another_way(dataset, tmp_path):
    simulate_dataset(tmp_path, count=40, side=48, hold_out=["vgg"])
    train, test = (pl.read_csv(tmp_path / f"{p}-features.csv")["model"] for p in ("train", "test"))
    assert test.str.starts_with("vgg").all()
    assert not train.str.starts_with("vgg").any()
    rows = [int(name.split("-")[1]) for name in test]
    expected = np.load(dataset / "train-maps.npy")[rows]
    np.testing.assert_allclose(np.load(tmp_path / "test-maps.npy"), expected, atol=1e-3)
    with pytest.raises(InputError, match="no family 'lenet'"):
        simulate_dataset(tmp_path, hold_out=["lenet"])

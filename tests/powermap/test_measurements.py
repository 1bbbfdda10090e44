"""Pairing by name, units, and the refusal of temperatures and of poor fits."""

import numpy as np
import polars as pl
import pytest

from manywatt.errors import InputError
from manywatt.powermap import (
    PoorFitError,
    ThermalImages,
    UnknownUnitError,
    evaluate_model,
    load_model,
    train_model,
)
from manywatt.powermap.simulation import PACKAGE, simulate_dataset
from manywatt.thermal import Camera

NAMES = [f"net{index}" for index in range(1, 13)]
LOAD = np.random.default_rng(0).permutation(12) + 1.0
TABLE = pl.DataFrame({"model": NAMES, "load": LOAD})
MAPS = LOAD[:, None, None] * np.array([[1.0, 9, 2, 0], [0, 4, 30, 2], [3, 0, 5, 4]])
NAMED_MAPS = dict(sorted(zip(NAMES, MAPS, strict=True)))  # net10 precedes net2


def write_maps(directory, named_maps, template="{}.npy"):
    directory.mkdir(exist_ok=True)
    for name, values in named_maps.items():
        path = directory / template.format(name)
        np.save(path, values) if path.suffix == ".npy" else np.savetxt(path, values, "%g", ";")
    return directory


def assert_predicts_maps(model):
    np.testing.assert_allclose(model.predict(TABLE).power_mw_per_mm2, MAPS, atol=0.05)


@pytest.mark.parametrize("template", ["{}.npy", "{}_edgetpu.npy", "{}.tflite.npy", "{}.CSV"])
def test_a_directory_is_paired_by_name(tmp_path, template):
    directory = write_maps(tmp_path / "maps", NAMED_MAPS | {"unused": MAPS[0, :1]}, template)
    (directory / "notes.md").write_text("not a map")
    table = TABLE.with_columns(pl.col("model").str.to_uppercase())
    assert_predicts_maps(train_model(table, directory, model="linear"))


def test_an_archive_and_a_mapping_are_paired_by_name(tmp_path):
    np.savez(tmp_path / "maps.npz", **NAMED_MAPS)
    model = train_model(TABLE, tmp_path / "maps.npz", model="linear")
    assert_predicts_maps(model)
    assert evaluate_model(model, TABLE[3:7], NAMED_MAPS).scores.rmse_mw_per_mm2 < 0.05


def test_composed_and_decomposed_accents_match():
    table = TABLE.with_columns(model="r\u00e9s" + pl.col("model"))
    maps = {f"re\u0301s{name}": values for name, values in NAMED_MAPS.items()}
    assert_predicts_maps(train_model(table, maps, model="linear"))


def test_repeats_take_successive_maps_or_their_own_files():
    table = pl.concat([TABLE, TABLE]).with_row_index("run")
    model = train_model(TABLE, MAPS, model="linear")
    stacks = {name: np.array([values, values + 2]) for name, values in NAMED_MAPS.items()}
    files = {f"{run:03}": values for run, values in enumerate([*MAPS, *MAPS + 2])}
    for maps in stacks, files:
        rmse = evaluate_model(model, table, maps).table["rmse_mw_per_mm2"]
        np.testing.assert_allclose(rmse, [0] * 12 + [2] * 12, atol=0.05)


@pytest.mark.parametrize(
    ("table", "changes", "message"),
    [
        (TABLE, {"net7": None}, "no map for these values of model in the table: 'net7'"),
        (TABLE, {"net7": None, "Net7": MAPS[0], "NET7": MAPS[0]}, "both match the workload net7"),
        (TABLE, {"net7": MAPS[0].T}, "net7.npy: is 4x3, but .*net1.npy is 3x4"),
        (TABLE, {"net7": MAPS[:2]}, "net7.npy: its map count is 2, .* is 1"),
        (TABLE, {"net7": MAPS[0] * np.nan}, "net7.npy, row 0, column 0: nan"),
        (TABLE, dict.fromkeys(NAMES), "has no file that ends in .npy"),
        (TABLE.drop("model"), {}, "no column of the table names the rows"),
    ],
)
def test_invalid_named_maps_are_refused(tmp_path, table, changes, message):
    maps = {name: values for name, values in (NAMED_MAPS | changes).items() if values is not None}
    with pytest.raises(InputError, match=message):
        train_model(table, write_maps(tmp_path, maps), model="linear")


def test_an_archive_of_python_objects_is_refused(tmp_path):
    np.savez(tmp_path / "maps.npz", **NAMED_MAPS | {"net3": np.array([None])})
    with pytest.raises(InputError, match=r"maps\.npz, net3: not a usable"):
        train_model(TABLE, tmp_path / "maps.npz", model="linear")


@pytest.fixture(scope="module", name="dataset")
def create_dataset(tmp_path_factory):
    directory = tmp_path_factory.mktemp("dataset")
    simulate_dataset(directory, count=13, side=40, keep_images=True)
    return directory


def test_a_directory_of_images_is_paired_by_name(dataset, tmp_path):
    table = pl.read_csv(dataset / "train-features.csv")
    celsius = np.load(dataset / "train-images.npy").astype(float) - 273.15
    directory = write_maps(tmp_path / "images", dict(zip(table["model"], celsius, strict=True)))
    images = ThermalImages(
        directory, PACKAGE, Camera("C"), "laplacian", keep_maps=tmp_path / "inverted.npy"
    )
    train_model(table, images, model="mean")
    expected = np.load(dataset / "train-maps.npy")
    np.testing.assert_allclose(np.load(tmp_path / "inverted.npy"), expected, atol=1)


def test_maps_in_the_wrong_order_are_refused_unless_allowed(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.write_csv("f.csv")
    np.save("maps.npy", list(NAMED_MAPS.values()))
    arguments = ["powermap", "train", "--features=f.csv", "--maps=maps.npy", "--model=linear"]
    result = cli(*arguments, "--out=m")
    assert (result.exit_code, (tmp_path / "m").exists()) == (2, False)
    assert "does not beat the mean map" in result.stderr
    assert "--allow-poor-fit" in result.stderr
    assert cli(*arguments, "--out=m", "--allow-poor-fit").exit_code == 0
    assert load_model("m").record.validation_workloads == 10


@pytest.mark.parametrize("model", ["linear", "nearest"])
def test_unrelated_maps_are_refused(toy, model):
    with pytest.raises(PoorFitError, match="row order"):
        train_model(toy.table[:100], toy.maps[100:200], model=model)


@pytest.mark.parametrize(
    ("unit", "factor"),
    [("mW/mm²", 1), ("w/cm^2", 0.1), ("W/m2", 1e3), ("W/mm2", 1e-3), ("mW/cm2", 100), ("W", 2e-3)],
)
def test_a_unit_is_converted_and_is_the_default_in_evaluation(unit, factor):
    model = train_model(TABLE, MAPS * factor, model="linear", unit=unit, die_mm=(8, 3))
    assert_predicts_maps(model)
    assert evaluate_model(model, TABLE, MAPS * factor).scores.rmse_mw_per_mm2 < 0.05
    assert evaluate_model(model, TABLE, MAPS, unit="mW/mm2").scores.rmse_mw_per_mm2 < 0.05


def test_training_prints_the_total_power(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.write_csv("f.csv")
    write_maps(tmp_path / "maps", NAMED_MAPS)
    arguments = [
        "powermap",
        "train",
        "--features=f.csv",
        "--maps=maps",
        "--model=linear",
        "--out=m",
    ]
    assert "read as mW/mm2: 5 to 60 mW/mm2, median 32.5" in cli(*arguments).stdout
    arguments += ["--unit=W/cm2", "--die-mm=4x5"]
    assert "Total power of the maps, read as W/cm2: 1 to 12 W" in cli(*arguments).stdout
    totals_w = cli(*arguments, "--json").json["total_power_quantiles_w"]
    assert totals_w == pytest.approx([1, 6.5, 12], rel=1e-6)


@pytest.mark.parametrize(
    "convert",
    [
        lambda kelvin: kelvin,
        lambda kelvin: kelvin - 273.15,
        lambda kelvin: 1.8 * kelvin - 459.67,
        lambda kelvin: np.where(np.eye(40, k=38), 0, kelvin - 273.15),
        lambda kelvin: 40 + 50 * (kelvin[:1] - kelvin[0].min()).repeat(12, 0) / np.ptp(kelvin[0]),
    ],
    ids=["kelvin", "celsius", "fahrenheit", "dead pixels", "40 to 90 celsius"],
)
def test_temperatures_are_refused_unless_a_unit_is_given(dataset, convert):
    features, images = (
        dataset / "train-features.csv",
        convert(np.load(dataset / "train-images.npy")),
    )
    with pytest.raises(UnknownUnitError, match="look like temperatures"):
        train_model(features, images, model="mean")
    assert train_model(features, images, model="mean", unit="mW/mm2").record.workloads == 12


@pytest.mark.parametrize("name", ["train-maps.npy", "train-true-maps.npy"])
@pytest.mark.parametrize("offset", [0, 20])
def test_power_maps_are_not_mistaken_for_temperatures(dataset, name, offset):
    maps = np.load(dataset / name) + offset
    assert train_model(dataset / "train-features.csv", maps, model="mean").record.workloads == 12

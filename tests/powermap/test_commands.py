import subprocess
import sys

import numpy as np
import polars as pl
import pytest


@pytest.fixture(name="directory")
def create_inputs(toy, tmp_path, monkeypatch):
    """Enter a working directory with the toy model's files, and invalid versions of them."""
    for file in toy.directory.iterdir():
        (tmp_path / file.name).write_bytes(file.read_bytes())
    monkeypatch.chdir(tmp_path)
    np.save("fewer.npy", toy.maps[1:])
    np.save("transposed.npy", toy.maps.mT)
    np.save("flat.npy", toy.maps.ravel())
    np.save("nan.npy", np.where(np.arange(300)[:, None, None] == 7, np.nan, toy.maps))
    toy.table.rename({"load": "burden"}).write_csv("renamed.csv")
    toy.table.select("label").write_csv("labels.csv")
    typo = pl.col("load").cast(pl.String).replace(str(toy.table["load"][4]), "0.5o")
    toy.table.with_columns(typo).write_csv("typo.csv")
    (tmp_path / "truncated.model").write_bytes((tmp_path / "toy.model").read_bytes()[:-100])
    (tmp_path / "truncated.npy").write_bytes((tmp_path / "maps.npy").read_bytes()[:-100])
    return tmp_path


def run_powermap(cli, arguments):
    return cli("powermap", *arguments.split())


def test_predict_writes_maps_and_totals(cli, directory, toy):
    result = run_powermap(
        cli, "predict toy.model --features features.csv --out p.npy --table t.csv --json"
    )
    maps, table = np.load("p.npy"), pl.read_csv("t.csv")
    np.testing.assert_allclose(maps, toy.maps, atol=3)
    np.testing.assert_allclose(table["total_power_w"], maps.mean(axis=(1, 2)) / 100, rtol=1e-5)
    assert result.json["workloads"][1]["workload"] == "run1"


def test_watts_are_given_only_with_the_dies_size(cli, directory):
    run_powermap(cli, "train --features features.csv --maps maps.npy --out m --model linear")
    arguments = "predict m --features features.csv --out p.npy"
    assert "Give --die-mm" in run_powermap(cli, arguments).stdout
    assert run_powermap(cli, f"{arguments} --json").json["workloads"][0]["total_power_w"] is None
    first = run_powermap(cli, f"{arguments} --json --die-mm 10x20").json["workloads"][0]
    assert first["total_power_w"] == pytest.approx(first["mean_mw_per_mm2"] / 5)


def test_the_report_shows_names_as_text(cli, directory, toy):
    toy.table.with_columns(label="<b>$x_" + pl.col("label") + "$").write_csv("features.csv")
    result = run_powermap(
        cli, "evaluate toy.model --features features.csv --maps maps.npy --report r.html"
    )
    page = (directory / "r.html").read_text(encoding="utf-8")
    assert "RMSE" in result.stdout
    assert (page.count("<img"), "<b>$x" in page, "&lt;b&gt;$x" in page) == (2, False, True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            "train --features features.csv --maps fewer.npy",
            "300 rows of features, but fewer.npy has 299",
        ),
        ("train --features features.csv --maps flat.npy", "not [sample, row, column]"),
        ("train --features features.csv --maps nan.npy", "nan.npy, map 7, row 0, column 0"),
        ("train --features features.csv --maps truncated.npy", "truncated.npy: not a usable"),
        ("train --features labels.csv --maps maps.npy", "has 0 features"),
        ("train --features typo.csv --maps maps.npy", "row 5: load is '0.5o'"),
        ("train --features features.csv --maps maps.npy --ignore lode", "no column 'lode'"),
        ("train --features features.csv --maps maps.npy --model forest", "no model 'forest'"),
        ("train --features features.csv --maps maps.npy --width 0.5", "the GAN's"),
        ("train --features features.csv --maps maps.npy --model gan --width 0", "width"),
        ("train --features features.csv --maps maps.npy --unit K", "K is a temperature"),
        ("train --features features.csv --maps maps.npy --unit W", "need the die's size"),
        ("train --features features.csv --maps maps.npy --unit hp", "must be one of mW/mm2"),
        ("train --features features.csv --images maps.npy", "--package"),
        ("train --features features.csv --maps maps.npy --method laplacian", "either --maps"),
        ("train --features features.csv --maps maps.npy --cutoff 0", "either --maps"),
        ("train --features features.csv --maps maps.npz", "maps.npz: not a usable .npz file"),
        (
            "predict toy.model --features renamed.csv",
            "trained on: load. It has these that the model does not use: label, burden",
        ),
        ("predict toy.model --features typo.csv", "line 6"),
        (
            "predict truncated.model --features features.csv",
            "truncated.model: not a Manywatt model, or damaged",
        ),
        (
            "evaluate toy.model --features features.csv --maps transposed.npy",
            "20x12, but the model predicts 12x20",
        ),
        ("evaluate toy.model --features features.csv --maps fewer.npy", "has 299"),
    ],
)
def test_bad_input_is_named_and_touches_nothing(cli, directory, arguments, message):
    (directory / "existing.npy").write_text("existing")
    result = run_powermap(
        cli, f"{arguments} {'--table' if 'evaluate' in arguments else '--out'} existing.npy"
    )
    assert (result.exit_code, (directory / "existing.npy").read_text()) == (2, "existing")
    assert message in result.stderr


def test_training_on_images_inverts_them(cli, directory):
    assert (
        run_powermap(cli, "simulate --out b --workloads 13 --side 40 --images --json").json["train"]
        == 12
    )
    np.save("celsius.npy", np.load("b/train-images.npy").astype(float) - 273.15)
    arguments = (
        "train --features b/train-features.csv --images celsius.npy --package b/package.toml "
        "--model mean --keep-maps inverted.npy --out m"
    )
    assert "If they are Celsius" in run_powermap(cli, f"{arguments} --unit K").stderr
    assert run_powermap(cli, f"{arguments} --unit C --method laplacian").exit_code == 0
    np.testing.assert_allclose(np.load("inverted.npy"), np.load("b/train-maps.npy"), atol=1)
    assert run_powermap(cli, f"{arguments} --unit C").exit_code == 0
    first = run_powermap(cli, "predict m --features b/test-features.csv --out p.npy --json").json
    true_w = np.load("b/train-true-maps.npy").mean() * 25e-3
    assert first["workloads"][0]["total_power_w"] == pytest.approx(true_w, rel=0.02)
    assert "gives off no heat" in run_powermap(cli, f"{arguments} --unit C --ambient 150C").stderr


def test_only_the_gan_needs_pytorch(directory):
    (directory / "torch.py").write_text("raise ModuleNotFoundError")  # shadows the real package
    script = (
        "from manywatt.cli.main import run; "
        "command = 'powermap train --features features.csv --maps maps.npy --out m --model '; "
        "print(*(run((command + model).split()) for model in ('linear', 'gan')))"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stdout.endswith("0 2\n")
    assert "pip install torch" in result.stderr


def test_too_few_rows_are_refused_before_any_inversion(cli, directory):
    run_powermap(cli, "simulate --out b --workloads 10 --side 16 --images")
    (directory / "existing.npy").write_text("existing")
    images = (
        "--images b/train-images.npy --package b/package.toml --unit K --keep-maps existing.npy"
    )
    result = run_powermap(cli, f"train --features b/train-features.csv {images} --out m")
    assert "has 9 rows" in result.stderr
    assert (directory / "existing.npy").read_bytes() == b"existing"


@pytest.mark.parametrize("name", ["train-features.csv", "test-maps.npy", "package.toml"])
def test_simulate_replaces_no_file_without_overwrite(cli, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    (tmp_path / name).write_text("mine")
    arguments = "simulate --out . --workloads 10 --side 16 --images"
    assert f"{name}: exists" in run_powermap(cli, arguments).stderr
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"mine"]
    assert run_powermap(cli, f"{arguments} --overwrite").exit_code == 0
    assert (tmp_path / name).read_bytes() != b"mine"


@pytest.mark.parametrize("separator", ",;\t")
def test_an_empty_row_never_shifts_unnamed_maps(cli, directory, separator):
    def predict_from_text(text):
        (directory / "g.csv").write_text(text.replace(",", separator))
        return run_powermap(cli, "predict toy.model --features g.csv --out p.npy --json")

    ambiguous = "load,clock,mode\n0.2,0.3,fast\n,,\n0.5,0.6,slow\n"
    assert "g.csv, line 3: every cell is empty" in predict_from_text(ambiguous).stderr
    for unambiguous in (
        "Title,,\n,,\nload,clock,mode\n0.2,0.3,fast\n\n0.5,0.6,slow\n,,\n",
        "model,load,clock,mode\na,0.2,0.3,fast\n,,,\nb,0.5,0.6,slow\n",
    ):
        assert len(predict_from_text(unambiguous).json["workloads"]) == 2

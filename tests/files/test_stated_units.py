"""Training and prediction never disagree silently on the unit of a user's own column."""

import numpy as np
import polars as pl
import pytest

SIZES = 1000 * np.arange(1, 13)
COMMANDS = {
    "advisor": (
        "advisor train --features train.csv --costs costs.csv --out m.model",
        "advisor predict m.model --features test.csv --out out.csv",
        "config",
    ),
    "surrogate": (
        "surrogate fit train.csv --params {name} --high cycles --model high-only --out m.model",
        "surrogate predict m.model test.csv --out out.csv",
        "prediction",
    ),
    "powermap": (
        "powermap train --features train.csv --ignore cycles --maps maps.npy --model nearest"
        " --allow-poor-fit --out m.model",
        "powermap predict m.model --features test.csv --out out.npy --table out.csv",
        "mean_mw_per_mm2",
    ),
}


@pytest.fixture(params=COMMANDS)
def commands(request, cli, tmp_path, monkeypatch):
    """Functions that train and that predict on a table, given its header and its sizes."""
    monkeypatch.chdir(tmp_path)
    train_line, predict_line, result_column = COMMANDS[request.param]
    names = [f"net{index}" for index in range(len(SIZES))]
    pl.DataFrame({"instance": names, "a": SIZES, "b": SIZES[::-1]}).write_csv("costs.csv")
    np.save("maps.npy", np.ones((len(SIZES), 2, 2)) * SIZES[:, None, None] / 1000)

    def write_features(path, header, sizes):
        rows = (f"{n},{size},{n[3:] + '5'}\n" for n, size in zip(names, sizes, strict=True))
        (tmp_path / path).write_text(f"{header}\n{''.join(rows)}")

    def train_model(header, name="size"):
        write_features("train.csv", header, SIZES)
        result = cli(*(word.format(name=name) for word in train_line.split()))
        assert result.exit_code == 0, result.stderr

    def predict_rows(header, sizes):
        write_features("test.csv", header, sizes)
        return cli(*predict_line.split()).stderr or pl.read_csv("out.csv")[result_column].to_list()

    return train_model, predict_rows


def test_a_row_of_units_is_converted_or_refused(commands):
    train_model, predict_rows = commands
    train_model("instance,size,cycles\n,KB,")
    expected = predict_rows("instance,size,cycles", SIZES)
    assert len(expected) == len(SIZES)
    assert predict_rows("instance,Size,cycles\n,MB,", SIZES / 1000) == expected
    assert "is in ms, but the model was trained on KB" in predict_rows(
        "instance,size,cycles\n,ms,", SIZES
    )
    assert "states the unit MB" in predict_rows("Sizes in MB\n\ninstance,size,cycles", SIZES)


def test_a_unit_in_a_name_is_converted_or_refused(commands):
    train_model, predict_rows = commands
    train_model("instance,size (MB),cycles", "size (MB)")
    expected = predict_rows("instance,size (MB),cycles", SIZES)
    assert len(expected) == len(SIZES)
    assert predict_rows("instance,size_kb,cycles", SIZES * 1000) == expected
    assert "may be in another unit" in predict_rows("instance,size (Mb),cycles", SIZES)

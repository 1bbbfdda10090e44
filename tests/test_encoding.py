import json

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from manywatt.encoding import Encoder
from manywatt.errors import InputError

TABLE = pl.DataFrame(
    {
        "unroll": [1, 2, 4, 8, 16],
        "ports": [1.0, 2.0, None, 4.0, 5.0],
        "cache": ["lru", "fifo", "lru", None, "fifo"],
        "size": ["s", "l", "m", "s", "s"],
    }
)
ENCODER = Encoder.fit(TABLE, scale="unit", ordered={"size": ["s", "m", "l"]})


def test_each_kind_of_column():
    expected = {
        "unroll": [0, 0.25, 0.5, 0.75, 1],
        "ports": [0, 0.25, 0.5, 0.75, 1],
        "ports missing": [0, 0, 1, 0, 0],
        "cache=": [0, 0, 0, 1, 0],
        "cache=fifo": [0, 1, 0, 0, 1],
        "cache=lru": [1, 0, 1, 0, 0],
        "size": [0, 1, 0.5, 0, 0],
    }
    assert ENCODER.outputs == list(expected)
    assert ENCODER.origins == [0, 1, 1, 2, 2, 2, 3]
    np.testing.assert_allclose(ENCODER.transform(TABLE).T, list(expected.values()), atol=1e-6)


def test_a_stored_encoder_reads_a_table_that_a_spreadsheet_rewrote():
    stored = Encoder.from_meta(json.loads(json.dumps(ENCODER.to_meta())))
    rewritten = TABLE.select(reversed(TABLE.columns)).with_columns(
        pl.col("cache").str.to_uppercase(), note=pl.lit("ignored")
    )
    np.testing.assert_array_equal(
        stored.transform(rewritten.rename(str.title)), ENCODER.transform(TABLE)
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"cache": "random"}, "row 1: cache is 'random', but the model knows only fifo, lru"),
        ({"unroll": None}, "row 1: unroll is empty"),
        ({"size": "xl"}, "knows only s, m, l"),
    ],
)
def test_unseen_cells_are_refused_unless_allowed(change, message):
    table = TABLE.with_columns(**{name: pl.lit(value) for name, value in change.items()})
    with pytest.raises(InputError, match=message):
        ENCODER.transform(table)
    assert np.isfinite(ENCODER.transform(table, allow_unseen=True)).all()


def test_a_mistyped_number_does_not_make_a_category():
    with pytest.raises(InputError, match=r"row 3: x is '1\.2x'"):
        Encoder.fit(pl.DataFrame({"x": ["1.5", "2", "1.2x", "7"]}))
    with pytest.raises(InputError, match="row 1: x is 'about 5'"):
        Encoder.fit(pl.DataFrame({"x": ["about 5", "2", "7"]}))
    assert len(Encoder.fit(pl.DataFrame({"x": ["8", "16", "fp16", "32"]})).outputs) == 4


def test_spellings_of_one_word_are_one_category():
    table = pl.DataFrame({"x": ["Caf\u00e9", "cafe\u0301", "tea"]})
    assert Encoder.fit(table).transform(table).tolist() == [[1, 0], [1, 0], [0, 1]]


@given(st.lists(st.none() | st.floats(-1e100, 1e100) | st.just(np.inf), min_size=1, max_size=20))
def test_standard_scaling_is_finite_and_bounded(values):
    table = pl.DataFrame({"x": values}, schema={"x": pl.Float64})
    assert np.abs(Encoder.fit(table).transform(table)).max() <= np.sqrt(len(values)) + 1


def test_one_row_is_encoded_like_a_table():
    rows = [ENCODER.transform_row(row) for row in TABLE.to_dicts()]
    np.testing.assert_array_equal(rows, ENCODER.transform(TABLE))


def test_unfamiliar_names_what_training_never_saw():
    assert not any(map(ENCODER.find_unfamiliar_columns, TABLE.to_dicts()))
    row = {"unroll": 32, "ports": None, "cache": "random", "size": None}
    assert ENCODER.find_unfamiliar_columns(row) == ["unroll", "cache", "size"]


@pytest.mark.parametrize(
    "typed", ["{}MiB", "{} ms", "about {}", "~{}", "<{}", "{} mW/mm2", "${}", "peak {}", "{}e-3 s"]
)
@pytest.mark.parametrize("plain", [0, 3, 15])
@pytest.mark.parametrize("repeats", [1, 5])
def test_measurements_typed_with_a_unit_or_a_word_are_refused(typed, plain, repeats):
    cells = [f"0.{n}" if n < 10 + plain else typed.format(f"0.{n}") for n in range(10, 30)]
    with pytest.raises(InputError, match=f"row {plain + 1}: x is .*numbers"):
        Encoder.fit(pl.DataFrame({"x": cells * repeats}))


@pytest.mark.parametrize(
    "cells",
    [
        ["0.5", "about 0.51", "about 0.6"],
        [f"{n},5 MB" for n in range(10)],
        [*map(str, range(20)), "timeout", "failed"],
    ],
)
def test_short_or_mixed_columns_of_measurements_are_refused(cells):
    with pytest.raises(InputError, match="measurements, not categories"):
        Encoder.fit(pl.DataFrame({"x": cells}))


@pytest.mark.parametrize(
    "levels",
    [
        ["32KB", "64KB"],
        ["0", "32KB", "64KB"],
        ["0.8V", "0.9V", "1.0V", "1.1V", "1.2V"],
        ["<5", "5-10", ">10"],
        [f"{2**n}KB" for n in range(12)] * 3,
        *([name.format(n) for n in range(30)] for name in ("v{}", "v1.{}", "{}x4", "run {}")),
        *([name.format(n) for n in range(30)] for name in ("{}.tflite", "{}.01.2027")),
    ],
)
def test_levels_with_digits_stay_categories(levels):
    assert len(Encoder.fit(pl.DataFrame({"x": levels})).outputs) == len(set(levels))


def test_an_empty_string_in_a_row_is_a_missing_number():
    row = TABLE.row(2, named=True)
    np.testing.assert_array_equal(
        ENCODER.transform_row(row | {"ports": ""}), ENCODER.transform_row(row)
    )


def test_values_that_would_overflow_are_refused_by_row():
    with pytest.raises(InputError, match=r"data row 2: a is 1.797e.308, too large"):
        Encoder.fit(pl.DataFrame({"a": [1.0, 1.797e308, 1.797e308]}))
    encoder = Encoder.fit(pl.DataFrame({"b": ["x", "y"], "a": [1e-20, 2e-20]}))
    with pytest.raises(InputError, match=r"data row 1: a is 1e.299, too far"):
        encoder.transform(pl.DataFrame({"b": ["x"], "a": [1e299]}))

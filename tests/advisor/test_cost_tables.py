"""Row numbers, failure markers and units in a table of costs."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

from manywatt.advisor import read_sweeps, train
from manywatt.errors import InputError

TABLES = Path(__file__).parents[1] / "fixtures" / "advisor" / "tables"
FEATURES = TABLES / "features.csv"
CLEAN = pl.read_csv(TABLES / "costs_with_index.csv").drop("index")
COSTS = CLEAN.drop("instance").to_numpy()
IS_FAILED = np.arange(len(CLEAN)) % 3 == 0


@pytest.fixture
def read_costs(tmp_path):
    def write_and_read(costs, **options):
        text = costs if isinstance(costs, str) else costs.write_csv()
        (tmp_path / "C.csv").write_text(text)
        return read_sweeps(FEATURES, tmp_path / "C.csv", **options)

    return write_and_read


def mark_failures(marker, table=CLEAN):
    return table.with_columns(u4=np.where(IS_FAILED, marker, table["u4"]))


def test_an_index_column_is_not_a_configuration_or_a_feature():
    features = pl.read_csv(FEATURES).with_row_index()
    sweeps = read_sweeps(features, TABLES / "costs_with_index.csv")
    assert (sweeps.configs, sweeps.features.columns) == (("u1", "u4", "u16"), ["trips"])


@pytest.mark.parametrize("name", ["", "Unnamed: 0", "#", "X", "run"])
def test_leading_row_numbers_are_dropped_under_any_name(read_costs, name):
    np.testing.assert_array_equal(read_costs(CLEAN.with_row_index(name, offset=1)).costs, COSTS)


def test_other_row_numbers_are_refused(read_costs):
    with pytest.raises(InputError, match="column 'run' holds row numbers"):
        read_costs(CLEAN.with_columns(run=pl.int_range(len(CLEAN))))


def test_the_unnamed_index_of_pandas_names_the_instances(read_costs):
    text = CLEAN.write_csv().removeprefix("instance")
    assert read_costs(text).instances.equals(CLEAN["instance"])


def test_a_configuration_marked_as_failing_is_not_picked():
    path = TABLES / "costs_with_failures.csv"
    sweeps = read_sweeps(FEATURES, path)
    is_marked = pl.read_csv(path).drop("instance").to_numpy() == -1
    np.testing.assert_array_equal(np.isnan(sweeps.costs), is_marked)
    picks = train(sweeps).rank(sweeps.features, top=1)
    assert (is_marked.sum(), np.take_along_axis(is_marked, picks, axis=1).sum()) == (23, 0)


@pytest.mark.parametrize("marker", [-1, -999, 999_999, 1e9, 2**31 - 1])
def test_a_marker_equals_an_empty_cell(read_costs, marker):
    expected = read_costs(mark_failures(np.nan)).costs
    np.testing.assert_array_equal(read_costs(mark_failures(marker)).costs, expected)


@pytest.mark.parametrize(
    "costs",
    [
        mark_failures(0),
        mark_failures(-5),
        mark_failures(-1 - np.arange(len(CLEAN)) % 2),
        mark_failures(-1, CLEAN.with_columns(pl.exclude("instance").cast(int) % 4)),
    ],
    ids=["zero", "unusual", "exit codes", "small integers"],
)
def test_an_ambiguous_marker_is_refused_unless_the_loss_is_absolute(read_costs, costs):
    with pytest.raises(InputError, match=r"data row 1, column 'u4': .* may mark a failed run"):
        read_costs(costs)
    assert not np.isnan(read_costs(costs, loss="absolute").costs).any()


@pytest.mark.parametrize(
    "values",
    [-COSTS, COSTS - 1500, COSTS - COSTS.min(axis=1, keepdims=True), COSTS // 1300],
    ids=["negated", "centred", "regrets", "rounded"],
)
def test_real_costs_of_zero_or_less_are_kept(read_costs, values):
    table = CLEAN.select("instance").hstack(pl.DataFrame(values, CLEAN.columns[1:], orient="row"))
    np.testing.assert_array_equal(read_costs(table).costs, values)


@pytest.mark.parametrize("header", ["instance,a (ms),b (s)", "instance,a,b\n,ms,s"])
def test_costs_in_different_units_are_converted(read_costs, header):
    assert read_costs(f"{header}\nk0,900,2\nk1,800,0.5\n").costs.tolist() == [
        [900, 2000],
        [800, 500],
    ]


def test_costs_of_different_quantities_are_refused(read_costs):
    with pytest.raises(InputError, match="'b' is in mW, but 'a' is in ms"):
        read_costs("instance,a,b\n,ms,mW\nk0,900,2\n")

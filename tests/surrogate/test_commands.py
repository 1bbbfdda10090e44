import json
import zipfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from manywatt.errors import InputError
from manywatt.files.models import load_model, save_model
from manywatt.files.npy import serialize_npy
from manywatt.surrogate import load_surrogate
from manywatt.surrogate.model import FLAG_COLUMNS

FIXTURES = Path(__file__).parents[1] / "fixtures"
COLUMNS = ("--params", "unroll,banks, memory,volts", "--low", "fast", "--high", "slow")
QUERY = pl.DataFrame({"size": [3, 6], "kind": ["a", "b"], "fast": [30.0, None]})


@pytest.fixture
def table(hide_results, tmp_path):
    hide_results(20, 60)[:80].write_csv(tmp_path / "runs.csv")
    return tmp_path / "runs.csv"


def test_fit_and_predict_also_from_a_spreadsheet(cli, table, tmp_path):
    saved = tmp_path / "saved.csv"
    header, rows = table.read_text().split("\n", 1)
    text = f"Runs of May\n\n{header.upper()}\n{rows}".replace(",", ";").replace(".", ",")
    saved.write_text(text, encoding="utf-16", newline="\r\n")
    for path in (table, saved):
        fit = cli("surrogate", "fit", path, *COLUMNS, "--out", tmp_path / "model", "--json")
        assert fit.json["metrics"]["slow"]["rows"] == 20
        cli("surrogate", "predict", tmp_path / "model", path, "--out", path.with_suffix(".out"))
    predictions = pl.read_csv(table.with_suffix(".out"))
    assert predictions.columns[6:] == ["prediction", "lower", "upper", *FLAG_COLUMNS]
    assert predictions["prediction"][:20].to_list() == pytest.approx(
        pl.read_csv(table)["slow"][:20].to_list(), rel=0.1
    )
    assert predictions.rows() == pl.read_csv(saved.with_suffix(".out")).rows()


def test_bad_tables_name_the_row_and_write_nothing(cli, table, tmp_path):
    model = tmp_path / "model"
    cli("surrogate", "fit", table, *COLUMNS, "--out", model)
    table.write_text("unroll,banks,memory,volts,fast,slow\n1,1,sram,1,5,\n2,1,flash,1,4,9\n")
    for command, cause in (
        (("fit", table, *COLUMNS), "slow has a value for one design"),
        (("predict", model, table), "row 2: memory is 'flash'"),
        (("study", table, *COLUMNS, "--layers", "x"), "--layers is 'x'"),
    ):
        result = cli("surrogate", *command, "--out", tmp_path / "out")
        assert (result.exit_code, cause in result.stderr) == (2, True)
        assert not (tmp_path / "out").exists()


def test_reports(cli, table, tmp_path):
    page, trials = tmp_path / "page.html", tmp_path / "trials.csv"
    cli("surrogate", "fit", table, *COLUMNS, "--out", tmp_path / "model", "--report", page)
    assert "cross-validated error" in page.read_text()
    grid = ("--layers", "1", "--neurons", "1,2", "--high-percent", "30", "--workers", 1)
    result = cli(
        "surrogate", "study", table, *COLUMNS, *grid, "--out", trials, "--report", page, "--json"
    )
    assert result.json["kruskal_wallis"]["flag-network"]["degrees_of_freedom"] == 2
    assert page.read_text().count("<img") == 3
    assert pl.read_csv(trials).height == (2 + 5) * 3


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("blend", [[3.65257, 3.39738, 3.95597], [12.0689, 10.5621, 14.178]]),
        ("network", [[3.71813, 1.30258, 10.6132], [11.7821, 4.12766, 33.6313]]),
    ],
)
def test_models_of_format_1_still_open(name, expected):
    surrogate = load_surrogate(FIXTURES / f"surrogate-{name}-1.model")
    assert surrogate.predict(QUERY).to_numpy() == pytest.approx(np.array(expected), rel=1e-4)


def test_a_damaged_model_is_refused_or_still_predicts(tmp_path):
    with zipfile.ZipFile(FIXTURES / "surrogate-blend-1.model") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    rng, rejected_count = np.random.default_rng(0), 0
    for _ in range(40):
        header = json.loads(members["model.json"])
        node = header["meta"]
        while True:
            key = rng.choice(list(node)) if isinstance(node, dict) else rng.integers(len(node))
            if not (isinstance(node[key], dict | list) and node[key]) or rng.random() < 0.1:
                break
            node = node[key] if key != "record" else node
        node[key] = [None, "0", -1, [], {"array": "3"}][rng.integers(5)]
        with zipfile.ZipFile(tmp_path / "model", "w") as archive:
            for name, data in (members | {"model.json": json.dumps(header)}).items():
                archive.writestr(name, data)
        try:
            assert load_surrogate(tmp_path / "model").predict(QUERY).height == 2
        except InputError:
            rejected_count += 1
    assert rejected_count > 20


@pytest.mark.parametrize(
    ("member", "array"), [("9.npy", np.empty((0, 1))), ("12.npy", np.full((8, 1), np.inf))]
)
def test_a_model_with_a_wrong_array_is_refused(member, array, tmp_path):
    with (
        zipfile.ZipFile(FIXTURES / "surrogate-blend-1.model") as source,
        zipfile.ZipFile(tmp_path / "model", "w") as archive,
    ):
        for name in source.namelist():
            archive.writestr(name, serialize_npy(array) if name == member else source.read(name))
    with pytest.raises(InputError, match="damaged"):
        load_surrogate(tmp_path / "model")


@pytest.mark.parametrize("units", ["-,-,,level,,", "x,x,,level,,"])
def test_a_row_of_units_does_not_turn_numbers_into_categories(units, cli, table, tmp_path):
    clean = table.read_text()
    for name, text in (("clean", clean), ("volts", clean.replace("\n", "\n-,-,,V,,\n", 1))):
        table.write_text(text)
        cli("surrogate", "fit", table, *COLUMNS, "--out", tmp_path / name)
    models = [load_surrogate(tmp_path / name) for name in ("clean", "volts")]
    assert models[0].encoder.columns == models[1].encoder.columns
    assert models[0].predict(table).equals(models[1].predict(table))
    table.write_text(clean.replace("\n", f"\n{units}\n", 1))
    result = cli("surrogate", "fit", table, *COLUMNS, "--out", tmp_path / "model")
    assert (result.exit_code, "row of units" in result.stderr) == (2, True)


@pytest.mark.filterwarnings("error")
def test_a_model_that_overflows_on_a_row_is_refused(tmp_path):
    saved = load_model(FIXTURES / "surrogate-blend-1.model", "surrogate")
    edited = saved.arrays["12"].copy()
    edited.flat[0] = 1e308
    save_model(tmp_path / "m", "surrogate", saved.meta, saved.arrays | {"12": edited})
    rows = pl.DataFrame({"size": [3, 6], "kind": ["a", "b"], "fast": [30.0, None]})
    with pytest.raises(InputError, match="gives no number"):
        load_surrogate(tmp_path / "m").predict(rows)


@pytest.mark.parametrize(("slow", "status"), [("-1", ""), ("", "failed"), ("1e9", "Timeout")])
def test_a_failed_slow_run_is_no_result_and_is_marked(slow, status, cli, table, tmp_path):
    frame = pl.read_csv(table, infer_schema=False)
    is_failed = pl.int_range(pl.len()) == 30
    frame.with_columns(
        slow=pl.when(is_failed).then(pl.lit(slow)).otherwise("slow"),
        Status=pl.when(is_failed).then(pl.lit(status)),
    ).write_csv(tmp_path / "failed.csv")
    rows = []
    for path in (table, tmp_path / "failed.csv"):
        cli("surrogate", "fit", path, *COLUMNS, "--out", tmp_path / "model")
        rows.append(cli("surrogate", "predict", tmp_path / "model", table, "--json").json)
    assert [row["prediction"] for row in rows[0]] == [row["prediction"] for row in rows[1]]
    assert [index for index, row in enumerate(rows[1]) if row["known_failure"]] == [30]


@pytest.mark.parametrize("name", ["blend-1", "network-1", "blend-2"])
def test_a_saved_model_marks_rows_outside_its_data(name):
    query = QUERY.with_columns(size=pl.Series([3, 600]), prediction=pl.lit("mine"))
    rows = load_surrogate(FIXTURES / f"surrogate-{name}.model").annotate_table(query)
    assert rows["extrapolated", "input_prediction"].rows() == [(False, "mine"), (True, "mine")]

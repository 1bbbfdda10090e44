import polars as pl
import pytest

from tests.advisor.tables import generate_tables

TABLES = ["--features", "F.csv", "--costs", "C.csv"]


@pytest.fixture(autouse=True)
def directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, frame in zip(("F.csv", "C.csv"), generate_tables(90), strict=True):
        frame.sample(fraction=1, shuffle=True, seed=ord(name[0])).write_csv(name)
    return tmp_path


def test_train_predict_and_evaluate_agree(cli, directory):
    assert cli("advisor", "train", *TABLES, "--out", "m", "--json").json["instances"] == 90
    features, costs = generate_tables(40, seed=1)
    features.write_csv("F.csv")
    costs.select("instance", *reversed(costs.columns[1:])).write_csv("C.csv")
    assert cli("advisor", "predict", "m", *TABLES[:2], "--out", "p.csv").exit_code == 0
    picks = pl.read_csv("p.csv")
    assert picks.columns == ["instance", "config"]
    assert picks["instance"].equals(features["instance"])
    rows = zip(picks["config"], costs.drop("instance").to_dicts(), strict=True)
    loss = sum(row[pick] / min(row.values()) - 1 for pick, row in rows) / 40
    result = cli("advisor", "evaluate", "m", *TABLES, "--json").json
    assert result["scores"][0]["loss"] == pytest.approx(loss)
    assert loss < result["single_best_loss"] / 2


def test_a_trained_model_keeps_its_cutoff_and_knows_its_training_rows(cli):
    cli("advisor", "train", *TABLES, "--out", "m", "--model", "top-n", "--cutoff", 30)
    result = cli("advisor", "evaluate", "m", *TABLES, "--json").json
    assert (result["loss"], result["seen_in_training"]) == ("absolute", 90)
    assert result["scores"][0]["failed_picks"] > 0
    assert "90 of these instances were in" in cli("advisor", "evaluate", "m", *TABLES).stdout


def test_predict_warns_of_unlike_instances(cli, directory):
    cli("advisor", "train", *TABLES, "--out", "m", "--model", "top-n")
    (directory / "F.csv").write_text("instance,size,heat,unrelated\na,20,1,0\nb,1e9,,0\n")
    warning = cli("advisor", "predict", "m", *TABLES[:2]).stderr
    assert "1 of 2 instances are unlike the training data, the first in size, heat" in warning


def test_the_same_seed_gives_the_same_file(cli, directory):
    for name in "ab":
        cli("advisor", "train", *TABLES, "--out", name)
    assert (directory / "a").read_bytes() == (directory / "b").read_bytes()


def test_the_report_compares_models_and_escapes_names(cli, directory):
    pl.read_csv("F.csv").rename({"heat": "<b>$heat_{$"}).write_csv("F.csv")
    models = ["--model", "top-n", "--model", "uncoerced"]
    result = cli("advisor", "evaluate", *TABLES, *models, "--folds", 2, "--report", "r.html")
    assert "the model 'uncoerced'" in result.stdout
    page = (directory / "r.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;$heat" in page
    assert page.count("<img") == 4
    assert "Whole configuration" in page


@pytest.mark.parametrize(
    ("costs", "options", "message"),
    [
        ("instance,a,b\ni0_1,1,2\ni0_2,1,x\n", [], "C.csv, line 3"),
        ("instance,a,b\ni0_1,1,2\ni0_1,1,2\n", [], "data row 2: instance 'i0_1' already"),
        ("instance,a,b\ni0_1,1,2\nnew,1,2\n", [], "F.csv: has no row for instance 'new'"),
        ("name,a,b\ni0_1,1,2\n", [], "no column 'instance'"),
        ("instance,a\ni0_1,1\ni0_2,1\n", [], "2 to 5,000 configurations"),
        ("instance,a,b\ni0_1,1,2\n", [], "at least 2 instances"),
        ("instance,a,b\ni0_1,0,2\ni0_2,1,2\n", ["--loss", "relative"], "positive costs"),
        ("instance,a,b\ni0_1,1,2\ni0_2,1,2\n", ["--model", "best"], "no model 'best'"),
        ("instance,a,b\ni0_1,1,2\ni0_2,1,2\n", ["--passes", "3"], "do not apply"),
        ("instance,a,b\ni0_1,1,2\ni0_2,1,2\n", ["--cutoff", "0"], "positive time"),
        ("instance,a,b\ni0_1,1,2\ni0_2,1,2\n", ["--cutoff", "0.1"], "No run ends within"),
    ],
)
def test_bad_input_is_refused_and_writes_nothing(cli, directory, costs, options, message):
    (directory / "C.csv").write_text(costs)
    result = cli("advisor", "train", *TABLES, "--out", "m", *options)
    assert (result.exit_code, (directory / "m").exists()) == (2, False)
    assert message in result.stderr


@pytest.mark.parametrize("model", ["costs", "compact", "coerced", "top-n", "portfolio"])
@pytest.mark.parametrize("costs", ["1,1\ni0_2,1,1", "1,2\ni0_2,,"])
def test_the_smallest_tables_train(cli, directory, model, costs):
    (directory / "C.csv").write_text(f"instance,a,b\ni0_1,{costs}\n")
    assert cli("advisor", "train", *TABLES, "--out", "m", "--model", model).exit_code == 0
    assert (
        cli("advisor", "train", *TABLES, "--out", "m", "--model", model, "--cutoff", 5).exit_code
        == 0
    )
    picks = cli("advisor", "predict", "m", *TABLES[:2], "--top", 5, "--json").json["picks"]
    assert {picks[0]["config"], picks[0]["config_2"]} == {"a", "b"}


def test_an_ignored_column_is_not_needed_to_predict(cli):
    assert cli("advisor", "train", *TABLES, "--out", "m", "--ignore", "Unrelated").exit_code == 0
    pl.read_csv("F.csv").drop("unrelated").write_csv("F.csv")
    assert cli("advisor", "predict", "m", *TABLES[:2]).exit_code == 0
    assert "has no column 'hat'" in cli("advisor", "evaluate", *TABLES, "--ignore", "hat").stderr

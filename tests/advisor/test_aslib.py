from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from manywatt.advisor import evaluate, read_sweep_directory, train
from manywatt.errors import InputError

FIXTURES = Path(__file__).parents[1] / "fixtures" / "advisor"
SCENARIO = {
    "description.txt": """performance_measures: time
performance_type: [runtime]
maximize: no
algorithm_cutoff_time: 1e2
default_steps: [cheap]
feature_steps:
  cheap: {provides: [n, free rows]}
  costly: {provides: [probe]}
""",
    "algorithm_runs.arff": """% Repetitions are averaged.
@relation runs
@attribute instance_id string
@attribute repetition numeric
@attribute algorithm string
@attribute time numeric
@attribute runstatus {ok, crash}
@data
'p, 1',1,a,10,ok
'p, 1',2,"a",20,ok
'p, 1',1,b,3,crash
q,1,a,99,ok
q, 1, b, 1, ok
""",
    "feature_values.arff": """@ATTRIBUTE instance_id STRING
@ATTRIBUTE repetition NUMERIC
@ATTRIBUTE n NUMERIC
@ATTRIBUTE 'free rows' NUMERIC
@ATTRIBUTE probe NUMERIC
@DATA,
q,1,2,?,7

"p, 1",1,1,5,7
""",
    "feature_costs.arff": """@attribute instance_id string
@attribute repetition numeric
@attribute cheap numeric
@attribute costly numeric
@data
'p, 1',1,4,50
q,1,2,50
""",
    "cv.arff": """@attribute instance_id string
@attribute repetition numeric
@attribute fold numeric
@data
q,1,1
'p, 1',1,2
""",
}


def write_scenario(directory, name="", old="", new=""):
    for file, text in SCENARIO.items():
        (directory / file).write_text(text.replace(old, new) if file == name else text)
    return directory


def test_a_scenario_matches_a_manual_calculation(tmp_path):
    sweeps = read_sweep_directory(write_scenario(tmp_path))
    assert sweeps.instances.to_list() == ["p, 1", "q"]
    assert sweeps.costs.tolist() == [[15, 1000], [99, 1]]
    assert sweeps.features.to_dict(as_series=False) == {"n": [1, 2], "free rows": [5, None]}
    assert sweeps.folds.tolist() == [1, 0]
    # Both get `a`. Features add 4 to the first, and push the second past the cutoff.
    [score] = evaluate(train(sweeps, model="top-n"), sweeps).scores
    assert (score.loss, score.failed_picks) == ((4 + 999) / 2, 1)


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("algorithm_runs.arff", "99", "9x", "line 12: time is '9x'"),
        ("algorithm_runs.arff", "99,", "", "line 12: has 4 values for 5"),
        ("algorithm_runs.arff", "time", "par", "needs one attribute 'time'"),
        ("feature_values.arff", "q,", "r,", "no row for instance 'q'"),
        ("cv.arff", "@data", "", "no @DATA"),
        ("cv.arff", "repetition", "^a$", "name cannot be"),
        ("description.txt", ": time", ": instance_id", "cannot be the performance measure"),
        ("description.txt", "1e2", "'?'", "algorithm_cutoff_time must be positive"),
        ("description.txt", "[cheap]", "[cheap", "not valid YAML"),
        ("description.txt", "[cheap]", "[chaep]", "'chaep' is used, but is not in feature_steps"),
        ("feature_costs.arff", "cheap", "other", "has no column 'cheap'"),
        ("feature_values.arff", "q,1,2,?,7", "{0 q, 1 1}", "line 7: is a sparse row"),
    ],
)
def test_faults_are_named(tmp_path, name, old, new, message):
    with pytest.raises(InputError, match=message):
        read_sweep_directory(write_scenario(tmp_path, name, old, new))


def test_a_nominal_feature_is_a_category():
    sweeps = read_sweep_directory(FIXTURES / "aslib_categorical")
    assert sweeps.features["k"].to_list() == ["red", "blue"] * 6
    assert train(sweeps, model="top-n").encoder.outputs == ["n", "k=blue", "k=red"]


def test_a_required_step_is_run_and_charged():
    sweeps = read_sweep_directory(FIXTURES / "aslib_requires")
    assert (sweeps.feature_costs.tolist(), sweeps.features.columns) == ([31] * 12, ["n", "k"])


def test_the_statuses_of_feature_steps_apply(tmp_path):
    write_scenario(tmp_path, "feature_costs.arff", "'p, 1',1,4,", "'p, 1',1,?,")
    with (tmp_path / "description.txt").open("a") as description:
        description.write("features_cutoff_time: 30\n")
    (tmp_path / "feature_runstatus.arff").write_text(
        "@attribute instance_id string\n@attribute repetition numeric\n"
        "@attribute cheap {ok, timeout, presolved}\n@attribute costly{ok, presolved}\n"
        "@data\n'p, 1',1,timeout,presolved\nq,1,presolved,ok % solved by probing\n"
    )
    sweeps = read_sweep_directory(tmp_path)
    assert sweeps.compute_advised_costs(np.array([0, 0])).tolist() == [15 + 30, 2]


def test_the_folds_are_those_of_the_first_repetition(tmp_path):
    write_scenario(tmp_path, "cv.arff", "@data\n", "@data\nq,2,2\n'p, 1',2,1\n")
    assert read_sweep_directory(tmp_path).folds.tolist() == [1, 0]


def test_other_columns_of_the_folds_are_ignored(tmp_path):
    sweeps = read_sweep_directory(write_scenario(tmp_path, "cv.arff", "repetition", "instance"))
    assert sweeps.folds.tolist() == [1, 0]


@given(st.sampled_from(list(SCENARIO)), st.data())
def test_a_corrupted_file_is_read_or_refused(tmp_path_factory, name, data):
    text = SCENARIO[name]
    start = data.draw(st.integers(0, len(text)))
    inserted = data.draw(st.text(",'\"\n?@:-[0e", max_size=3))
    corrupted = text[:start] + inserted + text[start + data.draw(st.integers(0, 12)) :]
    try:
        sweeps = read_sweep_directory(
            write_scenario(tmp_path_factory.mktemp("s"), name, text, corrupted)
        )
    except InputError as error:
        assert "\n" not in str(error)  # noqa: PT017
    else:
        assert np.isfinite(sweeps.losses).all()


@pytest.mark.parametrize(
    ("name", "shape", "features"),
    [
        ("BNSL-2016", (1179, 8), 86),
        ("CPMP-2015", (527, 4), 22),
        ("CSP-Minizinc-Obj-2016", (100, 22), 95),
        ("OPENML-WEKA-2017", (105, 30), 103),
        ("QBF-2016", (825, 24), 46),
    ],
)
def test_real_scenarios_have_their_published_sizes(reference_data, name, shape, features):
    sweeps = read_sweep_directory(reference_data / "aslib" / name)
    assert (sweeps.costs.shape, sweeps.features.width) == (shape, features)
    assert np.isfinite(sweeps.costs).all()
    assert (sweeps.costs.max() <= 0) == (name == "OPENML-WEKA-2017"), "only it is maximised"
    assert set(sweeps.folds) == set(range(10))


def test_most_of_the_gap_is_closed_on_a_real_scenario(reference_data):
    sweeps = read_sweep_directory(reference_data / "aslib" / "BNSL-2016")
    advisor = train(sweeps.select_rows(sweeps.folds < 5))
    assert (
        evaluate(advisor, sweeps.select_rows(sweeps.folds >= 5)).scores[0].gap_closed_one_run > 0.7
    )


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("description.txt", "provides: [n,", "Provides: [n,"),
        ("description.txt", "maximize", "Maximize"),
        ("feature_values.arff", "@ATTRIBUTE n ", "@ATTRIBUTE N "),
        ("feature_values.arff", "@ATTRIBUTE instance_id", "Features\n\n@ATTRIBUTE Instance_ID"),
    ],
)
def test_letter_case_and_titles_do_not_change_a_scenario(tmp_path, name, old, new):
    sweeps = read_sweep_directory(write_scenario(tmp_path, name, old, new))
    assert sweeps.features.to_dict(as_series=False) == {"n": [1, 2], "free rows": [5, None]}


@pytest.mark.parametrize(
    ("new", "message"),
    [("q,1,A,99,ok", "'A' and 'a' may be one algorithm"), ("q;1;a;99;ok", "with commas")],
)
def test_an_ambiguous_run_is_refused(tmp_path, new, message):
    with pytest.raises(InputError, match=message):
        read_sweep_directory(write_scenario(tmp_path, "algorithm_runs.arff", "q,1,a,99,ok", new))


def test_a_step_status_applies_in_any_letter_case(tmp_path):
    (write_scenario(tmp_path) / "feature_runstatus.arff").write_text(
        "@attribute instance_id string\n@attribute repetition numeric\n"
        "@attribute CHEAP {ok, presolved}\n@data\n'p, 1',1,ok\nq,1,PRESOLVED\n"
    )
    assert read_sweep_directory(tmp_path).is_presolved.tolist() == [False, True]

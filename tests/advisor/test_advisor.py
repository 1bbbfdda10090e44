import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.ensemble import ExtraTreesRegressor

from manywatt.advisor import Advisor, cross_validate, evaluate, read_sweeps, train
from manywatt.advisor.cost_learning import _flatten_trees
from manywatt.advisor.warmup import WarmupRun, compute_time_with_warmup
from manywatt.errors import InputError
from manywatt.files.models import load_model, save_model
from tests.advisor.tables import generate_tables

FIXTURES = Path(__file__).parents[1] / "fixtures" / "advisor"
KNOWN_INSTANCES = pl.DataFrame(
    {"instance": ["a", "b"], "size": [3.0, 90.0], "heat": [0.4, 2.6], "unrelated": [0.0, 0.0]}
)


def build_table(**columns):
    row_count = len(next(iter(columns.values())))
    return pl.DataFrame({"instance": range(row_count), **columns}, strict=False)


@pytest.fixture(scope="module")
def advisor():
    return train(read_sweeps(*generate_tables(200)))


@pytest.mark.parametrize("model", ["costs", "compact"])
def test_costs_are_learnt_and_saving_changes_nothing(model, tmp_path):
    advisor, test = (
        train(read_sweeps(*generate_tables(200)), model=model),
        read_sweeps(*generate_tables(200, 1)),
    )
    [score] = evaluate(advisor, test).scores
    assert score.gap_closed > 0.85
    assert score.top_losses[2] < score.loss / 4
    advisor.save(tmp_path / "model")
    ranking = Advisor.load(tmp_path / "model").rank(test.features)
    assert (ranking == advisor.rank(test.features)).all()
    assert (np.sort(ranking) == np.arange(7)).all()
    assert (advisor.rank(test.features, top=2) == ranking[:, :2]).all()


def test_the_forests_arrays_predict_as_scikit_learn_does():
    inputs, unseen = np.random.default_rng(0).normal(size=(2, 80, 3)).astype(np.float32)
    targets = inputs[:, :2] ** 2
    trees = ExtraTreesRegressor(5, min_samples_leaf=2, random_state=0).fit(inputs, targets)
    forest = _flatten_trees([tree.tree_ for tree in trees], inputs, targets)
    assert forest.score(unseen) == pytest.approx(trees.predict(unseen), abs=1e-5)


def test_the_lowest_expected_loss_outranks_the_most_frequent_best():
    is_very_slow = np.arange(100) % 5 < 2
    costs = build_table(risky=np.where(is_very_slow, 10.0, 1.0), safe=np.full(100, 1.01))
    advisor = train(read_sweeps(build_table(x=np.zeros(100)), costs))
    assert advisor.predict(build_table(x=[0.0]))["config"].to_list() == ["safe"]


@pytest.mark.parametrize("model", ["costs", "portfolio"])
def test_the_second_pick_complements_the_first(model):
    is_rare = np.random.default_rng(0).random(200) < 0.25
    good = np.where(is_rare, 2.0, 1.0)
    costs = build_table(good=good, twin=good + 0.01, other=3 - good)
    advisor = train(read_sweeps(build_table(x=np.zeros(200)), costs), model=model)
    assert advisor.predict(build_table(x=[0.0]), top=3).row(0)[1:] == ("good", "other", "twin")


def test_the_top_n_heuristics_curves_match_a_manual_calculation():
    costs = build_table(a=[1.0, 3.0], b=[2.0, 2.0], c=[4.0, 4.0])
    work = build_table(a=[1, 1], b=[2, 2], c=[3, 3])
    sweeps = read_sweeps(build_table(x=[0, 1]), costs, work=work, loss="relative")
    result = evaluate(train(sweeps, model="top-n"), sweeps)
    assert (result.single_best, result.scores[0].gap_closed) == ("a", 0)
    assert result.scores[0].top_losses == [0.25, 0, 0]
    assert result.scores[0].top_work_ratios == [0.75, 2.25, 4.5]


def test_accuracy_is_reported_by_phase_and_by_configuration():
    # `a-x` is always picked. The best are a-x; a-y; b-y; and a tie of a-y with b-x.
    columns = {"a-x": [1, 2, 2, 2], "a-y": [9, 1, 9, 1], "b-x": [9, 9, 9, 1], "b-y": [9, 9, 1, 9]}
    sweeps = read_sweeps(build_table(x=[0, 1, 2, 3]), build_table(**columns))
    result = evaluate(train(sweeps, model="top-n"), sweeps)
    assert (result.scores[0].phase_accuracies, result.scores[0].best_found) == ([0.75, 0.5], 0.25)
    assert "75% 50%" in result.format_rows()[1]


def test_the_loss_under_which_instances_weigh_more_evenly_is_chosen():
    features, costs = generate_tables(100)
    assert read_sweeps(features, costs.with_columns(hopeless=3600.0)).loss == "relative"
    times = np.random.default_rng(0).lognormal(0, 3, (2, 100)).clip(max=50)
    assert (
        read_sweeps(build_table(x=times[0]), build_table(a=times[0], b=times[1])).loss == "absolute"
    )


def test_random_missing_runs_are_imputed_but_a_flaky_configuration_is_avoided():
    rng, test = np.random.default_rng(0), read_sweeps(*generate_tables(200, seed=1))
    features, costs = generate_tables(300)

    def train_with_missing_runs(fraction, columns):
        masks = {name: pl.Series(rng.random(300) < fraction) for name in columns}
        incomplete = costs.with_columns(
            pl.when(~is_missing).then(name) for name, is_missing in masks.items()
        )
        return train(read_sweeps(features, incomplete))

    assert (
        evaluate(train_with_missing_runs(0.3, costs.columns[1:]), test).scores[0].gap_closed > 0.85
    )
    assert (
        "small-cold"
        not in train_with_missing_runs(0.3, ["small-cold"]).predict(KNOWN_INSTANCES)["config"]
    )


def test_missing_features_categories_and_failed_runs():
    kind = np.tile(["x", "y", "z"], 30)
    features = build_table(kind=kind, gap=np.where(kind == "z", np.nan, 1.0), empty=[None] * 90)
    costs = build_table(
        fast=np.where(kind == "x", 1.0, np.nan),
        slow=np.where(kind == "z", np.inf, 5.0),
        last=np.full(90, 9.0),
    )
    picks = train(read_sweeps(features, costs)).predict(features.head(3))
    assert picks["config"].to_list() == ["fast", "slow", "last"]


def test_times_with_timeouts_get_the_absolute_loss_and_a_warmup():
    rng = np.random.default_rng(0)
    is_solved_early = rng.random(90) < 0.3
    steady = np.where(rng.random(90) < 0.4, 100.0, rng.lognormal(0, 2, 90))
    costs = build_table(steady=steady, lucky=np.where(is_solved_early, 0.5, 100.0))
    sweeps = read_sweeps(build_table(x=rng.random(90)), costs, cutoff=100)
    [score] = cross_validate(sweeps, folds=2).scores
    assert sweeps.loss == "absolute"
    assert score.gap_closed > 0.6 > 0.2 > score.gap_closed_one_run


def test_warmup_times_match_a_manual_calculation():
    times = np.array([[0.5, 99], [99, 2], [99, 99], [99, 99]])
    total = compute_time_with_warmup(
        [WarmupRun(1, 0), WarmupRun(3, 1)], times, np.array([9, 9, 5, 7]), cutoff=10
    )
    assert total.tolist() == [0.5, 3, 9, 100]


def test_cross_validation_finds_nothing_in_noise():
    features, costs = generate_tables(150)[0], generate_tables(150, seed=1)[1]
    sweeps = read_sweeps(features.with_columns(costs["instance"]), costs)
    assert cross_validate(sweeps, folds=2).scores[0].gap_closed < 0.1


def test_run_top_keeps_the_best_and_continues_after_failures(advisor):
    order = advisor.predict(KNOWN_INSTANCES[0], top=7).row(0)[1:]
    costs = dict(zip(order, [3, 2, 4, 1, 1, 1, 1], strict=True))
    assert advisor.run_top(KNOWN_INSTANCES[0], costs.get) == (order[1], 2)
    failing = costs | dict.fromkeys(order[:4], np.nan)
    assert advisor.run_top(KNOWN_INSTANCES[0], failing.get) == (order[4], 1)


def test_unfamiliar_features_are_named(advisor):
    assert advisor.find_unfamiliar_features(
        KNOWN_INSTANCES.with_columns(heat=pl.Series([1.0, 9.0]))
    ) == [
        [],
        ["heat"],
    ]


@pytest.mark.parametrize("model", ["costs", "coerced", "top-n"])
def test_models_of_format_1_still_open(model):
    picks = Advisor.load(FIXTURES / f"{model}.advisor").predict(KNOWN_INSTANCES)["config"].to_list()
    assert picks == (["large-mild"] * 2 if model == "top-n" else ["small-cold", "large-hot"])


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("scorer0.children", np.zeros_like),
        ("scorer0.children", np.ravel),
        ("scorer0.children", lambda a: a[:, :1]),
        ("scorer0.children", lambda a: a * 3),
        ("scorer0.features", lambda a: np.append(a[:-1], 30_000)),
        ("scaling.knots", lambda a: a > 0),
        ("scaling.levels", lambda a: a * np.nan),
    ],
)
def test_corrupt_model_is_rejected(name, damage, tmp_path):
    saved = load_model(FIXTURES / "costs.advisor", "advisor")
    arrays = saved.arrays | {name: damage(saved.arrays[name])}
    save_model(tmp_path / "m", "advisor", saved.meta, arrays)
    with pytest.raises(InputError, match="damaged"):
        Advisor.load(tmp_path / "m")


def test_advising_a_mapping_imports_no_learner():
    script = (
        "import sys; from manywatt.studies.advise import advise;"
        "from manywatt.graphs import layrpred; from manywatt.mapping import pose;"
        "assert len(advise(pose(layrpred(120, seed=3))).configs) == 3;"
        "print(sorted({'sklearn', 'minisom', 'scipy.spatial'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"

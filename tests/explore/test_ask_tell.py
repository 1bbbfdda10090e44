"""A search whose slow runs the caller makes: from Python, the command line and Optuna."""

import pickle
import subprocess
import sys

import polars as pl
import pytest

from manywatt.errors import InputError
from manywatt.explore import explore, open_search
from tests.explore.accelerator import SMALL, build_study, estimate_design, simulate_design

STUDY = 'minimize = ["cost"]\nparameters.n = [1, 2, 3, 4]\n[high]\nbudget = 3\n'


@pytest.mark.parametrize("low", [None, {"function": estimate_design, "budget": 40}])
def test_ask_and_tell_make_the_runs_of_explore_and_share_its_journal(low, tmp_path):
    study, out = build_study(6, low=low), tmp_path / "out.csv"
    for _ in range(4):
        with open_search(study, out=out, seed=2) as search:
            suggestion = search.ask()
            search.tell(suggestion, simulate_design(**suggestion.design))
    resumed = explore(study, out=out, seed=2)
    assert resumed.resumed == 4
    assert resumed.runs.equals(explore(study, seed=2).runs)


def test_a_kill_keeps_the_pending_suggestions_and_repeats_none(cli, tmp_path):
    study, out = tmp_path / "study.toml", tmp_path / "out.csv"
    study.write_text(STUDY)
    script = """if True:
        import os, sys
        from manywatt.explore import open_search
        search = open_search(sys.argv[1], out=sys.argv[2])
        first, second = search.ask(), search.ask()
        search.tell(second, {"cost": 5})
        os.kill(os.getpid(), 9)"""
    assert subprocess.run([sys.executable, "-c", script, study, out]).returncode == -9
    assert [
        suggestion["id"]
        for suggestion in cli("ask", study, "--out", out, "--pending", "--json").json
    ] == [1]
    assert [
        suggestion["id"]
        for suggestion in cli("ask", study, "--out", out, "--count", 5, "--json").json
    ] == [3]
    assert cli("ask", study, "--out", out).exit_code == 3
    for result in (["2", "cost=5"], ["3", '{"cost": -4.5}'], ["1", "--failed", "no licence"]):
        assert cli("tell", study, *result, "--out", out).exit_code == 0
    table = pl.read_csv(out)
    assert table["cost", "detail"].rows() == [(5, None), (-4.5, None), (None, "no licence")]
    assert table["n"].is_unique().all()


def test_a_wrong_result_is_refused_and_the_suggestion_stays_pending(cli, tmp_path):
    study, out = tmp_path / "study.toml", tmp_path / "out.csv"
    study.write_text(STUDY)
    cli("ask", study, "--out", out, "--count", 2)
    cli("tell", study, 1, "cost=1", "--out", out)
    for result, cause in (
        (["1", "cost=2"], "already has another result"),
        (["9", "cost=2"], "Pending: 2"),
        (["2", "cots=2"], "needs 'cost', but the result has cots"),
        (["2", "cost=1,500"], "not a number"),
        (["2", "cost"], "NAME=VALUE"),
        (["2"], "either the metrics or"),
    ):
        assert cause in cli("tell", study, *result, "--out", out).stderr
    assert cli("tell", study, 2, "cost=2", "--out", out, "--json").json["pending"] == 0


def test_a_failed_suggestion_is_retried_only_on_request(tmp_path):
    study, out = build_study(1, None, parameters=dict.fromkeys(SMALL, (1,))), tmp_path / "out.csv"
    with open_search(study, out=out) as search:
        search.tell(search.ask(), failure="no licence")
        assert search.ask() is None
    with open_search(study, out=out, retry_failed=True) as search:
        assert search.ask().id == 2
    with open_search(study, out=out) as search:
        search.tell(search.pending[0], {"cycles": 1, "area": 1})
    assert pl.read_csv(out)["status"].to_list() == ["ok"]
    with pytest.raises(InputError, match="ask and tell"):
        explore(study, out=out)


def test_the_optuna_sampler_handles_constraints_conditions_and_failures():
    optuna = pytest.importorskip("optuna")
    from manywatt.explore.optuna_sampler import ManywattSampler

    def compute_objective(trial):
        x = trial.suggest_float("x", 0, 1)
        trial.set_constraint("x at most 0.6", x - 0.6)
        if trial.suggest_categorical("cache", [None, "on"]) is None:
            return x - 1
        if (ways := trial.suggest_int("ways", 1, 16, log=True)) > 12:
            raise MemoryError
        return x - (ways - 4) ** 2 / 100

    study = optuna.create_study(direction="maximize", sampler=ManywattSampler(seed=0))
    study.optimize(compute_objective, n_trials=20, catch=MemoryError)
    study = pickle.loads(pickle.dumps(study))
    study.optimize(compute_objective, n_trials=10, catch=MemoryError)
    assert study.best_params == {"x": pytest.approx(0.6, abs=1e-3), "cache": "on", "ways": 4}


def test_the_optuna_sampler_repeats_no_pending_trial():
    optuna = pytest.importorskip("optuna")
    from manywatt.explore.optuna_sampler import ManywattSampler

    study = optuna.create_study(directions=["minimize"] * 2, sampler=ManywattSampler(seed=0))
    space = {"n": optuna.distributions.IntDistribution(10, 80, step=10)}
    for trial in [study.ask(space) for _ in range(4)]:
        study.tell(trial, [trial.params["n"], 1 / trial.params["n"]])
    for _ in range(4):
        study.ask(space)
    assert sorted(trial.params["n"] for trial in study.trials) == list(range(10, 81, 10))

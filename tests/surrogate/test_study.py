import numpy as np
import polars as pl
import pytest
from scipy import stats

from manywatt.errors import InputError
from manywatt.surrogate import Grid, study_fidelities
from manywatt.surrogate.samples import Columns
from manywatt.surrogate.study_result import analyse_trials
from manywatt.surrogate.time_saving import compute_time_saving

GRID = Grid(layers=[1], neurons=[2, 3], high_percent=[3, 5], low_percent=[0, 100], repeats=3)


def run_study(table, grid=GRID):
    parameters = ["unroll", "banks", "memory", "volts"]
    return study_fidelities(
        table, parameters=parameters, low="fast", high="slow", grid=grid, low_cost=0.01, workers=1
    )


def test_a_good_fast_simulator_helps(designs):
    result = run_study(designs[:200])
    networks = result.networks
    assert result.answer.startswith("Yes")
    assert networks.height == 24
    assert result.get_summary()["time_saving"]["blend"]["speedup"] == pytest.approx(5 / 4)
    assert result.pearson == pytest.approx(
        np.corrcoef(designs["fast", "slow"][:200].to_numpy().T)[0, 1]
    )
    assert set(networks["time_percent"].round(6)) == {3, 4, 5, 6}

    groups = [group["error_percent"] for group in networks.partition_by("low_percent")]
    assert result.network.p_value == pytest.approx(stats.kruskal(*groups).pvalue)
    by_setting = result.correlations.rows_by_key("setting", named=True, unique=True)
    assert by_setting["low_percent"]["error_percent"] < 0
    assert by_setting["high_percent"]["time_percent"] == pytest.approx(2 / 5**0.5)
    assert by_setting["layers"]["error_percent"] is None

    for error, time, on_front in networks["error_percent", "time_percent", "pareto"].rows():
        is_dominated = (networks["error_percent"] < error) & (networks["time_percent"] <= time)
        assert on_front != is_dominated.any()


def test_a_shuffled_fast_simulator_does_not_help(designs):
    grid = Grid(layers=[1], neurons=[2], high_percent=[5], low_percent=[0, 100], repeats=5)
    result = run_study(designs[:200].with_columns(pl.col("fast").shuffle(seed=0)), grid)
    assert result.answer.startswith("No")


@pytest.mark.parametrize(
    "options",
    [{"low_percent": [50, 100]}, {"high_percent": [100]}, {"layers": []}, {"neurons": [1, 1]}],
)
def test_bad_grids(options):
    with pytest.raises(InputError):
        Grid(**options)


def test_too_few_trials_do_not_prove_a_good_fast_simulator_useless(designs):
    trials = pl.DataFrame(
        {
            "model": ["flag-network"] * 2 + ["blend"] * 2,
            "low_percent": [0, 100] * 2,
            "error_percent": [50.0, 5.0] * 2,
            "time_percent": [2.0, 2.1] * 2,
        }
    )
    fast, slow = designs["fast", "slow"].to_numpy().T
    result = analyse_trials(trials, fast, slow, Columns.from_names("unroll", "fast", "slow"))
    assert result.answer.startswith("No clear sign")


@pytest.mark.parametrize(
    ("factor", "speedup", "is_lower_bound"), [(0.5, 4, False), (0.1, 16, True), (1.5, None, False)]
)
def test_the_time_saving_of_a_power_law(factor, speedup, is_lower_bound):
    times = np.array([1.0, 3, 16])
    trials = pl.DataFrame(
        {
            "low_percent": [0] * 3 + [100] * 3,
            "time_percent": np.tile(times, 2),
            "error_percent": np.r_[40 / times**0.5, factor * 40 / times**0.5],
        }
    )
    saving = compute_time_saving(trials)
    assert (saving.speedup, saving.is_lower_bound) == (pytest.approx(speedup), is_lower_bound)
    assert saving.error_reduction_percent == pytest.approx(100 * (1 - factor))

import itertools
import math
import shutil
import threading
import time
from pathlib import Path

import moocore
import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from manywatt.errors import InputError
from manywatt.explore import explore
from manywatt.explore.parameters import RangeParameter
from tests.explore.accelerator import GRID, SMALL, build_study, estimate_design, simulate_design


def compute_adrs(result, true_objectives):
    front = true_objectives[moocore.is_nondominated(true_objectives)]
    return (
        np.maximum(result.front[result.objectives].to_numpy() / front[:, None] - 1, 0)
        .max(2)
        .min(1)
        .mean()
    )


def test_a_fast_simulator_leads_to_the_front():
    true_objectives = np.array(
        [list(simulate_design(*d).values()) for d in itertools.product(*GRID.values())]
    )
    two_fidelity, single_fidelity = (
        explore(build_study(16, low={"function": estimate_design})),
        explore(build_study(16)),
    )
    assert compute_adrs(two_fidelity, true_objectives) < min(
        0.08, compute_adrs(single_fidelity, true_objectives) / 2
    )
    assert two_fidelity.runs.height == 16


def test_the_seed_decides_and_a_larger_budget_continues(tmp_path):
    uninterrupted = explore(
        build_study(8, parameters=GRID | {"banks": {"min": 1, "max": 10**6}}), seed=3
    ).runs
    for budget in (5, 8):
        study = build_study(budget, parameters=GRID | {"banks": {"min": 1, "max": 10**6}})
        resumed = explore(study, seed=3, out=tmp_path / "out.csv")
    assert resumed.resumed == 5
    assert resumed.runs.equals(uninterrupted)
    assert not explore(study, seed=4).runs.equals(uninterrupted)


@pytest.mark.parametrize("workers", [1, 3])
def test_a_small_space_is_run_once_and_budgets_hold(workers):
    calls = {"low": [], "high": []}

    def create_logging_simulator(name):
        return lambda **design: (
            calls[name].append(tuple(design.values())) or simulate_design(**design)
        )

    study = build_study(
        50, create_logging_simulator("high"), parameters=SMALL, constraints=["unroll * simd < 8"]
    )
    result = explore(
        study | {"low": {"function": create_logging_simulator("low"), "budget": 3}}, workers=workers
    )
    assert sorted(calls["high"]) == [(1, 1, 1), (1, 2, 1), (2, 1, 1), (2, 2, 1), (4, 1, 1)]
    assert len(set(calls["low"])) == len(calls["low"]) == 3
    assert result.stop_reason == "exhausted"


def test_slow_runs_overlap():
    barrier = threading.Barrier(3, timeout=20)

    def simulate_at_barrier(**design):
        barrier.wait()
        return simulate_design(**design)

    runs = explore(build_study(9, simulate_at_barrier), workers=3).runs
    assert runs["status"].to_list() == ["ok"] * 9
    assert runs[list(GRID)].is_unique().all()


def test_a_space_too_large_to_list_with_every_kind_of_parameter():
    parameters = {f"n{i}": {"min": 0, "max": 999} for i in range(6)} | {
        "rate": {"min": 1e-4, "max": 1.0, "log": True},
        "volts": {"min": 0.5, "max": 1.2, "step": 0.1},
        "effort": {"ordered": ["low", "mid", "high"]},
        "memory": ["sram", "dram", "hbm"],
        "fused": [False, True],
    }

    def compute_score(n0, n1, rate, memory, **rest):
        assert (type(n0), type(rest["fused"]), rest["volts"] * 10 % 1) == (int, bool, 0)
        return {
            "score": -((n0 / 1e3 - 0.3) ** 2)
            - (math.log10(rate) + 2) ** 2 / 16
            - (memory != "hbm") / 5
        }

    study = build_study(25, compute_score, minimize=[], maximize=["score"], parameters=parameters)
    result = explore(study | {"constraints": ["n2 + n3 < 300"]})
    assert (result.runs["n2"] + result.runs["n3"]).max() < 300
    assert set(result.runs["status"]) == {"ok"}
    assert result.front["score"][0] > -0.02


def test_search_avoids_the_failing_region():
    def simulate_with_crashes(unroll, simd, banks):
        if unroll * simd > 8:  # two thirds of the space, and the fastest designs
            raise MemoryError("does not fit")
        return simulate_design(unroll, simd, banks)

    runs = explore(build_study(25, simulate_with_crashes)).runs
    assert (runs["status"][10:] == "failed").mean() < 0.35
    assert "does not fit" in runs["detail"].drop_nulls()[0]


def test_a_limit_on_a_metric_and_a_parameter_as_an_objective():
    result = explore(build_study(16, minimize=["cycles", "banks"], constraints=["area <= 30"]))
    assert ((result.runs["area"] > 30) == (result.runs["status"] == "infeasible")).all()
    assert (result.runs["status"][6:] == "ok").mean() >= 0.5  # of all designs, a fifth
    assert result.front["area"].max() <= 30


def test_a_broken_fast_simulator_is_no_longer_run():
    result = explore(build_study(5, low={"function": lambda **_: 1 / 0}))
    assert (result.fast_runs, len(result.fast_failures), result.runs.height) == (40, 40, 5)


@pytest.mark.parametrize("marker", [0, -1])
def test_a_low_fidelity_failure_marker_is_not_a_valid_result(marker):
    def has_failed(unroll, simd, banks):
        return (unroll + simd + banks) % 5 == 0

    def estimate_with_markers(**design):
        return (
            dict.fromkeys(("cycles", "area"), marker)
            if has_failed(**design)
            else estimate_design(**design)
        )

    first = explore(build_study(1, low={"function": estimate_with_markers, "budget": 360})).runs
    assert first["unroll", "simd"].row(0) == (32, 16)  # the fastest, whatever its banks


def test_a_time_budget_ends_the_search():
    def simulate_slowly(**design):
        time.sleep(0.05)
        return simulate_design(**design)

    result = explore(build_study(None, simulate_slowly, time_budget_s=0.3))
    assert result.stop_reason == "time"
    assert result.runs.height <= 6


def test_a_start_table_is_built_on_and_not_run_again(tmp_path):
    start = tmp_path / "start.csv"
    start.write_text(
        "Unroll;SIMD;banks;cycles;area;status\n1;1;1;5,5;1;\n2;1;1;;;failed\n4;1;1;;;\n64;1;1;9;9;ok\n"
    )
    study = build_study(50, parameters=SMALL)
    study["high"]["start"] = str(start)
    runs = explore(study).runs
    assert runs.height == 6 + 1
    assert runs["cycles", "status", "pareto"].rows()[:2] == [
        (5.5, "ok", True),
        (None, "failed", False),
    ]


def test_a_misspelt_metric_stops_at_once_and_loses_nothing(tmp_path):
    with pytest.raises(InputError, match="Did you mean 'cycles'"):
        explore(build_study(9, minimize=["cycels", "area"]), out=tmp_path / "out.csv")
    result = explore(build_study(2), out=tmp_path / "out.csv")
    assert (result.resumed, result.runs["status"].to_list()) == (1, ["ok", "ok"])


def test_a_metric_that_is_never_reported_stops_the_search_until_it_is_resumed(tmp_path):
    study, out = build_study(8, constraints=["watts < 2"]), tmp_path / "out.csv"
    with pytest.raises(InputError, match=r"value for 'watts'.*reports area, cycles"):
        explore(study, out=out)
    result = explore(study, out=out)
    assert (result.resumed, result.runs.height) == (5, 8)


def test_a_misspelling_of_a_metric_rule_is_refused_before_the_first_run(tmp_path):
    high = {"command": ["touch", str(tmp_path / "ran")], "budget": 1}
    high["metrics"] = {name: {"regex": r"(\d)"} for name in ("cycles", "area")}
    with pytest.raises(InputError, match="Did you mean 'area'"):
        explore(build_study(1, minimize=["cycles"], constraints=["aera <= 20"], high=high))
    assert not (tmp_path / "ran").exists()


def test_candidates_that_differ_only_in_letter_case_are_refused(tmp_path):
    (tmp_path / "points.csv").write_text("n,effort\n1,low\n2,LOW\n3,high\n")
    study = {"minimize": ["n"], "candidates": str(tmp_path / "points.csv")}
    with pytest.raises(InputError, match="effort has both 'low' and 'LOW'"):
        explore(study | {"high": {"function": lambda **_: {}, "budget": 1}})


def test_failed_runs_are_retried_only_on_request(tmp_path):
    results = iter([None] * 6)

    def simulate_with_failures(**design):
        return next(results, simulate_design(**design))

    study, out = build_study(6, simulate_with_failures, parameters=SMALL), tmp_path / "out.csv"
    statuses = [
        explore(study, out=out, retry_failed=r).runs["status"] for r in (False, False, True)
    ]
    assert [set(status) for status in statuses] == [{"failed"}, {"failed"}, {"ok"}]


def test_results_are_never_overwritten_or_mixed(tmp_path):
    out = tmp_path / "out.csv"
    explore(build_study(2), out=out)
    before = out.read_text()
    with pytest.raises(InputError, match="was started with high"):
        explore(build_study(3, estimate_design), out=out)
    (tmp_path / "out.csv.journal").unlink()
    with pytest.raises(InputError, match="would be lost"):
        explore(build_study(3), out=out)
    assert out.read_text() == before


def test_a_journal_of_format_1_still_resumes(tmp_path):
    shutil.copy(
        Path(__file__).parents[1] / "fixtures/explore-1.journal", tmp_path / "out.csv.journal"
    )
    study = {"minimize": ["cost"], "parameters": {"n": [1, 2]}}
    study["high"] = {"command": ["echo", '{"cost": {n}}'], "budget": 2}
    result = explore(study, out=tmp_path / "out.csv")
    assert (result.resumed, result.front.rows()) == (2, [(1, 1)])


def test_real_fpga_builds(reference_data):
    path = str(reference_data / "design-spaces/spector_sobel.csv")
    frame = pl.read_csv(path)
    low, high = (
        {"table": path, "columns": {m: f"{m}_{s}" for m in ("logic", "time")}} for s in ("lo", "hi")
    )
    study = {
        "minimize": ["logic", "time"],
        "candidates": path,
        "candidate_columns": frame.columns[:8],
    }
    result = explore(study | {"low": low, "high": high | {"budget": 20}})
    assert (
        compute_adrs(result, frame["logic_hi", "time_hi"].to_numpy()) < 0.03
    )  # random search: 0.24


@given(st.integers(1, 50), st.integers(1, 500), st.sampled_from([1, 3, 0.1, None]), st.booleans())
def test_a_range_draws_only_its_own_values(minimum, width, step, logarithmic):
    parameter = RangeParameter(minimum, minimum + width, step, logarithmic)
    codes = parameter.compute_quantiles(np.linspace(0, 1, 50))
    assert minimum == codes.min() <= codes.max() <= minimum + width
    assert (parameter.compute_quantiles(parameter.compute_fractions(codes)) == codes).all()
    assert step is None or np.isin(codes, parameter.levels).all()


def test_a_start_table_may_have_remarks_and_other_letter_case(tmp_path):
    (tmp_path / "start.csv").write_text("memory,cost,remark\nSRAM,5,\ndram,,to do\n")
    high = {
        "function": lambda memory: {"cost": 7},
        "budget": 9,
        "start": str(tmp_path / "start.csv"),
    }
    result = explore(
        {"minimize": ["cost"], "parameters": {"memory": ["sram", "dram"]}, "high": high}
    )
    assert result.runs["memory", "cost"].rows() == [("sram", 5), ("dram", 7)]


def test_a_mistyped_candidate_is_refused(tmp_path):
    (tmp_path / "points.csv").write_text("unroll,simd,banks\n1,1,1\n2,1,1\n4,1,1\n1O,1,1\n")
    with pytest.raises(InputError, match="1O"):
        explore(build_study(3, parameters={}, candidates=str(tmp_path / "points.csv")))


def test_a_row_of_units_is_no_candidate(tmp_path):
    (tmp_path / "points.csv").write_text("unroll,simd,banks\nx,lanes,KB\n1,1,1\n2,1,1\n")
    study = build_study(3, parameters={}, candidates=str(tmp_path / "points.csv"))
    assert sorted(explore(study).runs["unroll"]) == [1, 2]
    (tmp_path / "points.csv").write_text("unroll,simd,banks\nx,lanes,ways\n1,1,1\n2,1,1\n")
    with pytest.raises(InputError, match="row of units"):
        explore(build_study(3, parameters={}, candidates=str(tmp_path / "points.csv")))


def test_candidates_take_the_spelling_of_the_study(tmp_path):
    (tmp_path / "points.csv").write_text("Block Size,SIMD\n1,1\n2,8\n3,1\n")
    study = {"minimize": ["cost"], "candidates": str(tmp_path / "points.csv")}
    study["high"] = {"command": ["echo", '{"cost": {block_size}}'], "budget": 5}
    runs = explore(study | {"constraints": ["simd < 8"]}).runs
    assert sorted(runs["block_size", "simd", "cost"].rows()) == [(1, 1, 1), (3, 1, 3)]


def test_a_metric_that_columns_omits_keeps_its_own_name(tmp_path):
    (tmp_path / "all.csv").write_text("n,Cycles,area_mm2\n1,5,7\n")
    high = {"table": str(tmp_path / "all.csv"), "columns": {"area": "area_mm2"}, "budget": 1}
    assert explore(build_study(1, parameters={"n": [1]}, high=high)).front.rows() == [(1, 5, 7)]


def test_constraints_on_a_parameter_of_words_and_numbers():
    study = build_study(9, lambda ways, n: {"cycles": n, "area": 1})
    study["parameters"] = {"ways": ["auto", 1, 2], "n": [1, 2]}
    runs = explore(study | {"constraints": ["ways != 'auto' or n > 1", "ways not in [2]"]}).runs
    assert sorted(runs["ways", "n"].rows()) == [("1", 1), ("1", 2), ("auto", 2)]
    assert set(runs["status"]) == {"ok"}
    with pytest.raises(InputError, match="cannot be an objective"):
        explore(study | {"minimize": ["ways"]})


def test_an_early_invalid_design_is_not_taken_for_a_misspelling():
    def simulate_mostly_invalid(l2_latency):
        return {"latency": 1} if l2_latency == 9 else {"valid": False}

    study = build_study(
        3, simulate_mostly_invalid, minimize=["latency"], parameters={"l2_latency": [1, 5, 9]}
    )
    assert explore(study).front["l2_latency"].to_list() == [9]
    with pytest.raises(InputError, match="Did you mean 'unroll'"):
        explore(build_study(9, constraints=["unrol < 4"]))


def test_a_function_that_ctrl_c_breaks_is_run_again(tmp_path):
    interrupted = threading.Event()

    def wrap_program(**design):
        interrupted.wait(20)
        time.sleep(0.05)
        raise ChildProcessError("died of SIGINT")

    def raise_interrupt(*_):
        interrupted.set()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        explore(build_study(1, wrap_program), out=tmp_path / "out.csv", progress=raise_interrupt)
    assert "SIGINT" not in (tmp_path / "out.csv.journal").read_text()


def test_a_space_with_more_designs_than_a_float_can_count():
    parameters = {f"n{i}": {"min": 1, "max": 10**15} for i in range(21)}
    study = build_study(1, lambda **_: {"cycles": 1, "area": 1})
    study["parameters"] = parameters | {"volts": {"min": 0.6, "max": 1.2}}
    assert explore(study).front.height == 1


def test_metrics_with_taken_names_are_kept_and_read_back(tmp_path):
    def build_design(mhz, n):
        return {"cost": mhz, "mhz": mhz - 3, "n": n, "status": "met", "^a$": "a pattern"}

    study = build_study(
        1, build_design, minimize=["cost"], parameters={"mhz": [100, 200], "n": [1]}
    )
    study["constraints"] = ["status == 'met'"]
    explore(study, out=tmp_path / "first.csv")
    study["high"]["start"] = str(tmp_path / "first.csv")
    runs = explore(study).runs.sort("mhz")
    assert runs["reported_mhz", "reported_status", "status"].rows() == [
        (97, "met", "ok"),
        (197, "met", "ok"),
    ]
    assert "reported_n" not in runs


@pytest.mark.parametrize("rows", ["1,0,failed\n1,6,ok", "1,6,ok\n1,0,failed"])
def test_a_replay_leaves_a_failed_repeat_out(rows, tmp_path):
    (tmp_path / "all.csv").write_text(f"n,cost,status\n{rows}\n")
    high = {"table": str(tmp_path / "all.csv"), "budget": 1}
    study = {"minimize": ["cost"], "candidates": high["table"], "candidate_columns": ["n", "n"]}
    assert explore(study | {"high": high}).front.rows() == [(1, 6)]


def test_earlier_runs_far_outside_the_space(tmp_path):
    rows = "".join(f"{unroll},1,1,{unroll % 7 + 1},{unroll}\n" for unroll in (1, 2, 4, 8))
    (tmp_path / "start.csv").write_text(f"unroll,simd,banks,cycles,area\n{rows}")
    study = build_study(1, parameters=SMALL | {"unroll": {"min": 1, "max": 1.0000000001}})
    study["high"]["start"] = str(tmp_path / "start.csv")
    assert 1 <= explore(study).runs["unroll"][-1] <= 1.0000000001


@pytest.mark.parametrize("seconds", [10**400, "Infinity"], ids=["huge", "infinite"])
def test_a_journal_with_an_invalid_duration_is_refused(seconds, tmp_path):
    explore(build_study(1), out=tmp_path / "out.csv")
    journal = tmp_path / "out.csv.journal"
    journal.write_text(journal.read_text().replace('"seconds":', f'"seconds":{seconds},"was":'))
    with pytest.raises(InputError, match="damaged"):
        explore(build_study(1), out=tmp_path / "out.csv")

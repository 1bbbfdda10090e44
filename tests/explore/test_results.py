"""Eligibility for the Pareto front, and the data that a resumed search preserves."""

import shutil
import sys

import polars as pl
import pytest

from manywatt.errors import InputError
from manywatt.explore import explore
from tests.explore.accelerator import SMALL, build_study, simulate_design


def explore_values(values, objectives=("cycles", "area"), constraints=(), **high):
    """The statuses of designs whose metrics are `values`."""
    high["function"] = lambda n: dict(zip(("cycles", "area"), values[n], strict=False))
    study = {"minimize": objectives, "parameters": {"n": list(range(len(values)))}}
    result = explore(study | {"constraints": constraints, "high": high | {"budget": 9}})
    return result.runs.sort("n")["status"].to_list()


@pytest.mark.parametrize(
    ("values", "options", "failed"),
    [
        ([(-1, -1), (9, 2), (4, 7)], {}, [0]),
        ([(-1, -1), (-1, -1)], {}, [0, 1]),
        ([(-1, -1), (9, 0), (4, 7)], {}, [0]),
        ([(0, 0), (9, 2), (4, 7)], {}, [0]),
        ([(-1, 3), (9, 2), (-999, 7)], {}, [0, 2]),
        ([(-1,), (9,), (4,)], {"objectives": ["cycles"]}, [0]),
        ([(2, -1), (9, 2), (4, 70)], {"objectives": ["cycles"], "constraints": ["area < 9"]}, [0]),
        ([(2, -1), (9, 2), (4, 70)], {"objectives": ["cycles"], "constraints": ["area < 0"]}, []),
        ([(-1, -1), (-3, 2), (4, 7)], {}, [0]),
        ([(-1, 5), (-3, 2), (4, 7)], {}, []),  # a signed metric
        ([(-1, 5), (0, 2), (3, 7)], {}, []),
        ([(0, 5), (9, 0), (3, 7)], {}, []),  # counts
        ([(-1, -1), (9, 2)], {"failure_values": []}, []),
        ([(1e9, 1), (9, 2), (-1, 2)], {"failure_values": [1e9]}, [0]),
    ],
)
def test_which_slow_results_mark_a_failure(values, options, failed):
    statuses = explore_values(values, **options)
    assert [index for index, status in enumerate(statuses) if status == "failed"] == failed


@pytest.mark.parametrize("unroll", [[1, 2], {"min": 1, "max": 3}, {"min": 1.0, "max": 3.5}])
def test_excluded_designs_leave_the_front_and_can_return(unroll, tmp_path):
    out = tmp_path / "out.csv"
    wide = explore(build_study(6, parameters=SMALL), out=out)
    narrow = explore(build_study(6, parameters=SMALL | {"unroll": unroll}), out=out)
    assert (wide.front["unroll"].max(), narrow.front["unroll"].max()) == (4, 2)
    assert set(narrow.runs["detail"]) == {None, "unroll = 4 is not among the study's values"}
    assert explore(build_study(6, parameters=SMALL), out=out).runs.equals(wide.runs)
    assert pl.read_csv(out).height == 6


def test_a_removed_category_or_candidate_leaves_the_front(tmp_path):
    study = {
        "minimize": ["cost"],
        "high": {"function": lambda kind: {"cost": len(kind)}, "budget": 2},
    }
    explore(study | {"parameters": {"kind": ["a", "bb"]}}, out=tmp_path / "out.csv")
    (tmp_path / "points.csv").write_text("kind\nbb\n")
    for space in ({"parameters": {"kind": ["bb"]}}, {"candidates": str(tmp_path / "points.csv")}):
        assert explore(study | space, out=tmp_path / "out.csv").front.rows() == [("bb", 2)]


@pytest.mark.parametrize("simulator", ['command = ["sh", "sim"]', 'function = "sim:simulate"'])
def test_studies_in_two_directories_do_not_share_results(simulator, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    for name, cost in (("a", 1), ("b", 2)):
        (directory := tmp_path / "project" / name).mkdir(parents=True)
        (directory / "sim").write_text(f"""echo '{{"cost": {cost}}}'""")
        (directory / "sim.py").write_text(f"def simulate(n): return {{'cost': {cost}}}")
        (directory / "study.toml").write_text(
            f'minimize = ["cost"]\nparameters.n = [1]\n[high]\nbudget = 1\n{simulator}'
        )
    monkeypatch.chdir(tmp_path / "project")
    assert explore("a/study.toml", out="out.csv").front["cost"][0] == 1
    with pytest.raises(InputError, match="in the directory 'a', not 'b'"):
        explore("b/study.toml", out="out.csv")
    assert explore("b/study.toml", out="b.csv").front["cost"][0] == 2
    moved = shutil.copytree(tmp_path / "project", tmp_path / "moved")
    assert explore(moved / "a/study.toml", out=moved / "out.csv").resumed == 1


@pytest.mark.parametrize("separator", [",", ";"])
def test_a_rerun_keeps_the_rows_and_columns_that_a_user_added(separator, cli, tmp_path):
    study, out = tmp_path / "study.toml", tmp_path / "out.csv"
    text = """minimize = ["cost"]\nparameters.n = [0.5, 2, 3, 4]
    high = {command = ["echo", '{"cost": {n}}'], budget = BUDGET}"""
    study.write_text(text.replace("BUDGET", "2"))
    cli("explore", study, "--out", out)
    header, first, second = out.read_text().splitlines()
    added = ["7,-1.50e-3,,,,by hand,", "Total,=SUM(B2:B4),,,,,", f"{first},repeated,"]
    lines = [f"{header},note,index", f"{second},007,2", f"{first},=A2*2,1", *added]
    out.write_text("\r\n".join(lines).replace(",", separator))
    for budget in ("3", "4"):
        study.write_text(text.replace("BUDGET", budget))
        assert "Rows added to the results file: 3" in cli("explore", study, "--out", out).stdout
    assert out.read_text().splitlines()[-3:] == added
    table = pl.read_csv(out, infer_schema=False)
    assert table["note", "index"].rows()[:4] == [("=A2*2", "1"), ("007", "2"), *[(None, None)] * 2]


def test_a_column_added_to_a_parquet_file_during_the_search_is_kept(tmp_path):
    out = tmp_path / "out.parquet"

    def simulate_and_annotate(**design):
        if out.exists() and (table := pl.read_parquet(out)).height == 2:
            table.with_columns(rating=pl.Series([5, 3])).write_parquet(out)
        return simulate_design(**design)

    explore(build_study(4, simulate_and_annotate), out=out)
    assert pl.read_parquet(out)["rating"].to_list() == [5, 3, None, None]


def test_row_numbers_are_no_parameter(tmp_path):
    (tmp_path / "points.csv").write_text("index,unroll,simd,banks\n0,4,1,1\n1,2,1,1\n2,8,1,1\n")
    result = explore(build_study(1, parameters={}, candidates=str(tmp_path / "points.csv")))
    assert result.parameters == ("unroll", "simd", "banks")

"""Small files in the dialects of other tools, with their correct values."""

from pathlib import Path

import pytest

CASES = Path(__file__).parent / "cases"
HEFT_TIMES = ["--profile", CASES / "heft_times.csv"]


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("deadline.tgff", [], {"period_s": 0.00105, "work_cycles": 1e6}),
        ("periods.tgff", [], {"tasks": 5, "work_cycles": 5.6e6, "period_s": 0.004}),
        ("periods.tgff", ["--ignore-timing"], {"tasks": 2, "period_s": None}),
        ("throughput.xml", [], {"period_cycles": 10_000, "min_period_cycles": 0}),
        ("pipeline.dot", [], {"tasks": 4, "work_cycles": 4e6}),
        ("one_phase_csdf.xml", [], {"tasks": 3, "edges": 2, "work_cycles": 17}),
        ("cycles.tgff", [], {"work_cycles": 3000, "period_s": 0.00105}),
        ("cost_matrix.tgff", [], {"work_cycles": 13, "core_types": ["p1", "p2"]}),
        ("cost_matrix.tgff", ["--processor", "p2"], {"work_cycles": 8, "core_types": []}),
        ("unitless.tgff", ["--cycles-per-unit", 1000], {"work_cycles": 1e5, "period_s": 0.00105}),
        ("trailing_nul.tgff", [], {"tasks": 2, "work_cycles": 5e6}),
        ("heft_edges.csv", HEFT_TIMES, {"tasks": 3, "edges": 2, "work_cycles": 18}),
        ("heft_edges.csv", [*HEFT_TIMES, "--processor", "P1"], {"work_cycles": 14}),
        ("execution_time.dot", [], {"work_cycles": 325, "critical_path_cycles": 320}),
        ("label_wcet.dot", [], {"tasks": 3, "work_cycles": 90, "period_cycles": 400}),
        ("edge_attribute.dot", [], {"traffic_bytes": 409_600}),
        ("subgraph_attributes.dot", [], {"work_cycles": 20}),
        ("edge_key.dot", [], {"edges": 1, "traffic_bytes": 300}),
        ("tasks.gml", [], {"tasks": 2, "work_cycles": 42}),
        ("milliseconds.csv", [], {"work_cycles": 3.5e6}),
        ("children14.json", [], {"edges": 1}),
        ("path14.json", [], {"traffic_bytes": 1007}),
    ],
)
def test_info_gives_the_correct_values(name, options, expected, cli):
    graph_info = cli("graph", "info", CASES / name, *options, "--json").json
    assert {key: graph_info[key] for key in expected} == expected


@pytest.mark.parametrize(
    ("name", "parts"),
    [
        ("unitless.tgff", ["cannot fit its deadline of 0.00105", "seconds", "--cycles-per-unit"]),
        ("heft_edges.csv", ["gives only edges", "--profile"]),
    ],
)
def test_a_refusal_names_the_option(name, parts, cli):
    result = cli("graph", "info", CASES / name)
    assert result.exit_code == 2
    assert [part for part in parts if part not in result.stderr] == []

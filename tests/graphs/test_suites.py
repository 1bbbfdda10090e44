"""Format-specific parsing and errors of MCSL, TGFF, DAX, WfFormat and SAGA."""

import json

import pytest

from manywatt.errors import InputError
from manywatt.graphs import ReadOptions, read_graph, samepred
from tests.graphs.format_writers import WRITERS
from tests.graphs.helpers import get_work, list_arrays, list_edges

ENTITY_EXPANSION = '<!DOCTYPE adag [<!ENTITY a "aaaa"><!ENTITY b "&a;&a;&a;&a;">]>\n<adag'


@pytest.mark.parametrize(
    ("name", "deviations"),
    [("diamond.stp", [250, 375, 625, 125]), ("diamond.rtp", [141.4, 0, 707.1, 14.14])],
)
def test_mcsl_gives_deviations(name, deviations, sample_directory):
    assert read_graph(sample_directory / name).work_sd_cycles.tolist() == pytest.approx(
        deviations, rel=1e-3
    )


@pytest.mark.parametrize(
    ("options", "cycles"),
    [
        ({}, 5000),
        ({"processor": "2"}, 10_000),
        ({"processor": "@proc 2"}, 10_000),
        ({"cycles_per_second": 2e8}, 1000),
        ({"cycles_per_unit": 1e6}, 5),
    ],
)
def test_tgff_takes_the_chosen_or_the_first_capable_table(options, cycles, sample_directory):
    graph = read_graph(sample_directory / "diamond.tgff", options=ReadOptions(**options))
    assert get_work(graph)["edges"] == cycles


@pytest.mark.parametrize(
    ("table", "message"),
    [("0", "line 14: @PROC 0 has no valid time for type 2"), ("9", "choose from PROC 0, PROC 1")],
)
def test_tgff_refuses_a_table_that_cannot_run_every_task(table, message, sample_directory):
    with pytest.raises(InputError, match=message):
        read_graph(sample_directory / "diamond.tgff", options=ReadOptions(processor=table))


def test_tgff_graphs_may_share_task_names(sample_directory, read_content):
    second = "@TASK_GRAPH 7\n{\ntask load type 3\n}\n@WIRING {\n# width\n500\n}\n@MEMORY 8 1\n"
    graph = read_content(".tgff", (sample_directory / "diamond.tgff").read_text() + second)
    assert (get_work(graph)["0:load"], get_work(graph)["7:load"], graph.edge_count) == (
        2000,
        1000,
        4,
    )


def test_dax_jobs_that_share_no_file_exchange_nothing(read_content):
    jobs = '<d:job id="a" runtime="1"><d:uses file="f" link="output" size="9"/></d:job>'
    jobs += '<d:job id="b" runtime="0"/><d:child ref="b"><d:parent ref="a"/></d:child>'
    graph = read_content(".dax", f'<!DOCTYPE adag><d:adag xmlns:d="urn:dax">{jobs}</d:adag>')
    assert (get_work(graph), list_edges(graph)) == ({"a": 1e9, "b": 0}, [("a", "b", 0)])


@pytest.mark.parametrize(
    ("tasks", "runtime", "size"),
    [("jobs", "runtime", "size"), ("tasks", "runtimeInSeconds", "sizeInBytes")],
)
def test_older_wfformat_versions_are_read(tasks, runtime, size, read_content):
    jobs = [
        {
            "name": name,
            runtime: 2,
            "parents": parents,
            "files": [{"name": "f", "link": link, size: 7}],
        }
        for name, parents, link in [("a", [], "output"), ("b", ["a"], "input")]
    ]
    graph = read_content(".json", json.dumps({"workflow": {tasks: jobs}}), cycles_per_second=10)
    assert (get_work(graph), list_edges(graph)) == ({"a": 20, "b": 20}, [("a", "b", 7)])


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("diamond.stp", "4\t4", "4\t3", "line 15: the header declares 3 edges, but more follow"),
        ("diamond.stp", "4\t4", "9999999\t4", "the limit is 5,000,000"),
        ("diamond.stp", "3000", "-3000", "line 9: .* must not be negative"),
        ("diamond.stp", "1\t3\t2", "1\t3\t8", "line 13: an edge names task '8'"),
        ("diamond.stp", "4\t4", "0\t0", "the header declares no tasks"),
        ("diamond.rtp", "4\t4\t2", "0\t0\t2", "line 3: the header declares no tasks"),
        ("diamond.rtp", "4\t4\t2", "4\t4\t1e15", "line 6: task rows need"),
        ("diamond.rtp", "2100", "1e308", "line 6: .* up to 1e\\+18"),
        ("diamond_sdf3.xml", 'sz="512"', 'sz="1e308"', "token size of a must be a finite number"),
        ("diamond.tgff", "TASK blur", "TAKS blur", "line 13: expected `TASK name TYPE n`"),
        ("diamond.tgff", "FROM blur", "FROM blurr", "line 18: an edge names task 'blurr'"),
        ("diamond.tgff", "3 9.6E3", "", "line 19: @COMMUN_QUANT 0 has no size for arc type 3"),
        ("diamond.tgff", "2E-6", "inf", "must be a finite number"),
        ("diamond_dax.xml", '"2e-6"', '"-2"', "the runtime of job load must not be negative"),
        ("diamond_dax.xml", 'runtime="1e-6"', 'runtme="1"', "the runtime of job save is missing"),
        ("diamond_dax.xml", '<child ref="blur"', '<child ref="x"', "names task 'x'"),
        ("diamond_dax.xml", '<job id="blur"', '<job id="load"', "names task 'blur'"),
        ("diamond_dax.xml", "<adag", ENTITY_EXPANSION, "declares entities"),
        (
            "diamond_dax.xml",
            "<adag",
            '<!DOCTYPE adag [<!ATTLIST job a CDATA "a">]><adag',
            "DOCTYPE",
        ),
        ("diamond_dax.xml", "</adag>", "", "not valid XML: .* truncated"),
        ("diamond_sdf3.xml", ' initialTokens="1"', "", "deadlocks"),
        ("diamond_sdf3.xml", 'rate="2"', 'rate="x"', "channel b: a port's rate must be a finite"),
        ("diamond_sdf3.xml", 'rate="2"', 'rate="0.5"', "must be an integer"),
        ("diamond_sdf3.xml", 'dstPort="c"', 'dstPort="z"', "channel c: 'z' is not declared"),
        ("diamond_sdf3.xml", 'actor="save"', 'actor="safe"', "actor save has no <executionTime>"),
        ("diamond_saga.json", '"size": 64', '"sise": 64', r"dependencies\[0\].size is missing"),
        ("diamond_saga.json", '"cost": 5', '"cost": NaN', r"tasks\[.\].cost .* valid number"),
        ("diamond_saga.json", '"tasks"', '"tasks": [], "tasks"', "'tasks' occurs twice"),
        ("diamond_saga.json", '"cost": 5', '"cost": 1, "cost": 5', "'cost' occurs twice"),
        ("diamond_saga.json", '"cost": 5', '"cost": ' + "[" * 1_000_000, "nested too deeply"),
        ("diamond_wfformat.json", '{"id": "save"', '{"id": "x"', "task save has no run time"),
        ("diamond_wfformat.json", '"execution"', '"runs"', "execution is missing"),
        ("diamond_wfformat.json", '"parents": []', '"parents": ["save"]', "form a cycle"),
    ],
    ids=lambda value: value[:30],
)
def test_one_error_is_named(name, old, new, message, sample_directory, read_content):
    text = (sample_directory / name).read_text()
    assert old in text
    with pytest.raises(InputError, match=message):
        read_content(name, text.replace(old, new))


@pytest.mark.parametrize("format", ["MCSL", "TGFF"])
def test_a_file_that_is_read_in_chunks_is_complete_and_keeps_its_lines(format, tmp_path):
    graph = samepred(1500, 3)
    path = WRITERS[format](graph, tmp_path / "g")
    assert list_arrays(read_graph(path)) == list_arrays(graph)
    lines = path.read_text().split("\n")
    lines[5000] = "TAKS"
    path.write_text("\n".join(lines))
    with pytest.raises(InputError, match="line 5001: "):
        read_graph(path)


@pytest.mark.parametrize("stray", ["TASK x TYPE 0", "ARC a FROM load TO save TYPE 0"])
def test_a_tgff_task_or_arc_inside_a_table_is_not_lost(stray, sample_directory, read_content):
    text = (
        (sample_directory / "diamond.tgff").read_text().replace("@PROC 1 {", f"@PROC 1 {{\n{stray}")
    )
    with pytest.raises(InputError, match="expected `TASK name TYPE n`"):
        read_content(".tgff", text)


def test_flat_wfformat_infers_parents_from_files_as_the_migration_does(read_content):
    tasks = [
        {"name": "step", "id": key, "runtime": 1, "parents": parents, "files": [file]}
        for key, parents, file in [
            ("1", [], {"name": "f", "link": "output", "size": 7}),
            ("2", [], {"name": "f", "link": "INPUT", "size": 8}),
            ("3", ["2"], {"name": "f", "link": "input", "size": 7}),
        ]
    ]
    graph = read_content(".json", json.dumps({"workflow": {"tasks": tasks}}))
    assert list_edges(graph) == [("step_1", "step_2", 7), ("step_2", "step_3", 0)]


def test_a_dax_without_dependencies_takes_them_from_its_files(read_content):
    jobs = '<transformation name="t"><uses name="g" link="input"/></transformation>' + "".join(
        f'<job id="{name}" runtime="1"><uses name="f" link="{link}" size="9"/></job>'
        for name, link in (("a", "output"), ("b", "input"))
    )
    assert list_edges(read_content(".dax", f"<adag>{jobs}</adag>")) == [("a", "b", 9)]


def test_a_tgff_cost_matrix_may_have_a_row_for_each_task_name(read_content):
    text = "@TASK_GRAPH 0 {\nTASK a TYPE 1\nTASK b TYPE 1\nARC e FROM a TO b TYPE 18\n}\n"
    text += "@computation_cost 0 {\n# type version p1 p2\na 0 4 6\nb 0 9 2\n}\n"
    graph = read_content(".tgff", text)
    assert (get_work(graph), list_edges(graph)) == ({"a": 4, "b": 9}, [("a", "b", 18)])


def test_tgff_tables_with_versions_give_task_times_under_any_label(read_content):
    text = "@TASK_GRAPH 0 {\nTASK a TYPE 0\nTASK b TYPE 0\nARC e FROM a TO b TYPE 9\n}\n"
    text += "".join(f"@COMMUN {n} {{\n# type version exec_time\n0 0 {n + 2}\n}}\n" for n in (0, 1))
    graph = read_content(".tgff", text, processor="1", cycles_per_unit=1)
    assert (get_work(graph), list_edges(graph)) == ({"a": 3, "b": 3}, [("a", "b", 256)])

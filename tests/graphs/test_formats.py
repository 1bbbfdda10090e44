"""Properties common to all graph formats, and the `graph convert` command."""

import gc
import random
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from manywatt.errors import InputError
from manywatt.graphs import ReadOptions, cholesky, read_graph, read_graphs, write_graph
from tests.graphs.format_writers import WRITERS
from tests.graphs.helpers import (
    build_graph,
    draw_shuffled_dags,
    get_shape,
    get_work,
    list_arrays,
    list_edges,
)

WORK = [1000, 2000, 3000, 5000]
EDGES = [(2000, 3000, 64), (2000, 5000, 128), (3000, 1000, 256), (5000, 1000, 1200)]
FILES_WITH_SIZES = [
    *("diamond_costs.stg", "diamond.stp", "diamond.rtp", "diamond.tgff", "diamond_sdf3.xml"),
    *("diamond_dax.xml", "diamond_wfformat.json", "diamond.dot", "diamond_saga.json"),
    *("diamond.csv", "diamond_lists.csv"),
]
ENCODERS = {
    "plain": str.encode,
    "windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "cp1252": lambda text: text.encode("cp1252"),
    "blank lines": lambda text: ("\n" + text.replace("\n", " \n\n")).encode(),
}
CORRUPTIONS = [
    *(b"-1", b"0", b"1e999", b"nan", b"9" * 30, b"1e300", b"0.5", b"", b'"', b"{", b"}", b"["),
    *(b"<", b"\n", b" ", b",", b"#", b"@", b"/*", b"\\", b"\xff", b"null", b"[]", b"true"),
]


@pytest.mark.parametrize("encoding", ENCODERS)
@pytest.mark.parametrize("name", FILES_WITH_SIZES)
def test_every_format_gives_the_same_diamond_from_its_content_alone(
    name, encoding, sample_directory, read_content
):
    graph = read_content(".txt", ENCODERS[encoding]((sample_directory / name).read_text("utf-8")))
    assert get_shape(graph) == (WORK, EDGES)


@pytest.mark.parametrize("name", FILES_WITH_SIZES)
def test_edge_bytes_replaces_the_files_sizes(name, sample_directory):
    graph = read_graph(sample_directory / name, options=ReadOptions(edge_bytes=0))
    assert not graph.edge_bytes.any()
    assert "Every edge is 0 bytes." in graph.notes


@pytest.mark.parametrize("format", WRITERS)
def test_a_larger_graph_round_trips_through_every_format(format, tmp_path):
    graph = cholesky(7)
    assert list_arrays(read_graph(WRITERS[format](graph, tmp_path / "g"))) == list_arrays(graph)


@pytest.mark.parametrize(
    "name", [n for n in ["diamond.stg", *FILES_WITH_SIZES] if not n.endswith(".csv")]
)
def test_a_file_truncated_after_any_line_is_refused_or_complete(
    name, sample_directory, read_content
):
    lines = (sample_directory / name).read_text("utf-8").splitlines(keepends=True)
    rejected_count = 0
    for count in range(len(lines)):
        try:
            graph = read_content(name, "".join(lines[:count]))
        except InputError:
            rejected_count += 1
        else:
            assert get_shape(graph) == get_shape(read_graph(sample_directory / name))
    assert rejected_count > len(lines) / 2


def corrupt_bytes(data, rng):
    for _ in range(rng.randint(1, 3)):
        offset, source_offset = rng.randrange(len(data) + 1), rng.randrange(len(data) + 1)
        patch = rng.choice(
            [rng.choice(CORRUPTIONS), data[source_offset : source_offset + rng.randrange(60)]]
        )
        data = data[:offset] + patch + data[offset + rng.choice([0, 1, 1, 2, 8, 40]) :]
    return data


@pytest.mark.parametrize("name", ["diamond.stg", *FILES_WITH_SIZES])
def test_a_corrupt_file_is_read_or_refused_by_name(name, sample_directory, read_content, tmp_path):
    rng, original, messages = random.Random(name), (sample_directory / name).read_bytes(), []
    for _ in range(80):
        try:
            assert read_content(name, corrupt_bytes(original, rng)).critical_path_cycles > 0
        except InputError as error:
            messages.append(str(error))
    assert len(messages) > 10
    assert all(message.startswith(str(tmp_path / f"app{name}")) for message in messages)
    assert gc.isenabled()


@pytest.mark.parametrize("suffix", [".dot", ".csv", ".parquet"])
@given(dag=draw_shuffled_dags(), data=st.data())
def test_dot_and_tables_hold_everything(suffix, tmp_path_factory, dag, data):
    work, edges = dag
    token = st.sampled_from([*"aA0=,;\"' é#-{", "->", "node", "\\\\", "NA", "1.50", "Sum"])
    name = st.lists(token, min_size=1, max_size=3).map("".join).filter(lambda n: n == n.strip())
    names = data.draw(st.lists(name, min_size=len(work), max_size=len(work), unique=True))
    graph = build_graph([w / 7 for w in work], edges, names=names, work_sd_cycles=work)
    path = tmp_path_factory.getbasetemp() / f"whole{suffix}"
    assert write_graph(graph, path) == []
    reloaded = read_graph(path)
    assert (reloaded.names, list_arrays(reloaded)) == (graph.names, list_arrays(graph))
    assert (reloaded.work_sd_cycles == graph.work_sd_cycles).all()


@given(dag=draw_shuffled_dags())
def test_stg_holds_work_and_sizes(tmp_path_factory, dag):
    graph, path = build_graph(*dag), tmp_path_factory.getbasetemp() / "whole.stg"
    write_graph(graph, path)
    assert list_arrays(read_graph(path)) == list_arrays(graph)


@pytest.mark.parametrize(("suffix", "name"), [(".dot", "a\\"), (".csv", " a")])
def test_a_name_that_would_not_round_trip_is_refused(suffix, name, tmp_path):
    with pytest.raises(InputError, match="cannot hold the task name"):
        write_graph(build_graph([1], [], names=[name]), tmp_path / f"g{suffix}")
    assert not list(tmp_path.iterdir())


def test_several_files_are_named_by_position(sample_directory):
    graph = read_graphs([sample_directory / "diamond.stg", sample_directory / "diamond.dot"])
    assert (get_work(graph)["1:3"], get_work(graph)["2:edges"]) == (5000, 5000)
    assert ("2:load", "2:blur", 64) in list_edges(graph)
    assert read_graphs([sample_directory / "diamond.stg"]).names == tuple("1234")


def test_reading_stg_loads_no_other_format(sample_directory):
    code = "import sys, manywatt.graphs as g; g.read_graph(sys.argv[1]); print(*sys.modules)"
    run = subprocess.run(
        [sys.executable, "-c", code, sample_directory / "diamond.stg"], capture_output=True
    )
    modules = set(run.stdout.decode().split())
    assert "manywatt.graphs.formats.stg" in modules
    assert not modules & {"polars", "pydantic", "networkx", "xml.etree.ElementTree"}


def test_info_reports_statistics_and_units(cli, sample_directory):
    graph_info = cli(
        "graph", "info", sample_directory / "diamond.stg", "--json", "--cycles-per-unit", 10
    ).json
    assert (graph_info["tasks"], graph_info["edges"], graph_info["critical_path_cycles"]) == (
        4,
        4,
        80,
    )
    assert (graph_info["parallelism"], len(graph_info["features"])) == (1.375, 13)
    summary = cli("graph", "info", sample_directory / "diamond.stg").stdout
    assert "One time unit is 1,000 cycles.\nEvery edge is 256 bytes." in summary


def test_convert_says_what_stg_cannot_hold(cli, sample_directory, tmp_path):
    out = tmp_path / "g.stg"
    summary = cli("graph", "convert", sample_directory / "diamond.stp", "--out", out).stdout
    assert all(
        f"cannot hold {attribute}" in summary for attribute in ("task names", "deviations", "edge")
    )
    assert get_shape(read_graph(out)) == (WORK, EDGES)
    assert not cli(
        "graph", "convert", sample_directory / "diamond.stg", "--out", out, "--json"
    ).json["remarks"]


def test_convert_joins_in_series(cli, sample_directory, tmp_path):
    files = [sample_directory / "diamond.stg", sample_directory / "diamond.csv"]
    cli("graph", "convert", *files, "--series", "--to", "dot", "--out", tmp_path / "both")
    assert read_graph(tmp_path / "both").critical_path_cycles == 16_000


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("digraph { a -> b -> a }", [], "in.txt: the tasks form a cycle: a -> b -> a."),
        ("Dear reader", [], "not recognised as a task graph"),
        ("<html/>", [], "not recognised"),
        ("\n", [], "in.txt: the file is empty."),
        ("digraph { a }", ["--format", "png"], "must be one of stg, mcsl"),
        ("digraph { a }", ["--edge-bytes", "-1"], "not below 0"),
        ("digraph { a }", ["--cycles-per-second", "nan"], "finite number above 0"),
        ("digraph { a }", ["--to", "tgff"], "only as stg, dot or table"),
    ],
)
def test_bad_input_exits_2_and_touches_no_output(text, options, message, cli, tmp_path):
    (tmp_path / "in.txt").write_text(text)
    (tmp_path / "out.dot").write_text("kept")
    result = cli("graph", "convert", tmp_path / "in.txt", *options, "--out", tmp_path / "out.dot")
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
    assert (tmp_path / "out.dot").read_text() == "kept"

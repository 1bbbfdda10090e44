import networkx as nx
import pydot
import pytest

from manywatt.errors import InputError
from manywatt.graphs import ReadOptions, from_networkx, stencil, write_graph
from tests.graphs.helpers import get_work, list_edges


@pytest.mark.parametrize(
    ("body", "pairs"),
    [
        ("a->b->c", "ab bc"),
        ("a -> {b c} -> d", "ab ac bd cd"),
        ("a, b -> c; {d -> e} -> a", "ac bc da de ea"),
        ("subgraph s {a} subgraph s {b} -> c", "ac bc"),
        ("a -> b [key=1] a -> b [key=2] a -> b [key=1]", "ab ab"),
        ("edge [key=1] a -> b a -> b", "ab ab"),
        ('a:out:s -> "b":n [color=red; style=bold][label="x -> y; \\" ]"]', "ab"),
        ("a -> b // c -> d\n# e -> f\n/* g -> h */ a -> b", "ab ab"),
        ('a [label=<<b>x</b> ]; y>]; "" + "a" -> b; size="8,5"; graph [size=3]', "ab"),
        ("SubGraph cluster { rank=same; é -> 1 }", "é1"),
    ],
)
def test_the_parser_follows_the_grammar(body, pairs, read_content):
    graph = read_content(".dot", f'DiGraph "my app" {{ {body} }}')
    assert [source + target for source, target, _ in list_edges(graph)] == pairs.split()
    assert set(graph.names) == set(pairs) - {" "}


def test_defaults_hold_from_their_statement_to_the_end_of_their_subgraph(read_content):
    body = "node [size=1] a { node [size=2] edge [size=8] a -> b } b -> c; d [Size=4e+2]"
    graph = read_content(".gv", f"digraph {{ {body} }}")
    assert get_work(graph) == {"a": 1, "b": 2, "c": 1, "d": 400}
    assert list_edges(graph) == [("a", "b", 8), ("b", "c", 256)]
    assert "An edge without a size is 256 bytes (1 such)." in graph.notes


def test_a_reopened_subgraph_inherits_the_defaults_of_that_moment(read_content):
    body = "subgraph s { node [size=2] a } edge [size=7] subgraph s { a -> b }"
    graph = read_content(".dot", f"digraph {{ {body} }}")
    assert (get_work(graph), list_edges(graph)) == ({"a": 2, "b": 2}, [("a", "b", 7)])


def test_a_strict_graph_merges_parallel_edges(read_content):
    graph = read_content(".dot", "strict digraph { edge [size=9] a -> b; a -> b [size=3] a -> b }")
    assert list_edges(graph) == [("a", "b", 3)]


def test_a_bare_drawing_gets_one_time_unit_a_task(read_content):
    graph = read_content(".dot", "digraph { node [fontsize=9, height=1] a -> b }")
    assert get_work(graph) == {"a": 1000, "b": 1000}
    assert "No task has a size, so each takes one time unit." in graph.notes


@pytest.mark.filterwarnings("ignore:.*setParseAction")
def test_pydot_reads_what_is_written(tmp_path):
    graph = stencil(1, 2, 2)
    write_graph(graph, tmp_path / "g.dot")
    [parsed] = pydot.graph_from_dot_file(tmp_path / "g.dot")
    digraph = nx.nx_pydot.from_pydot(parsed)
    assert {n: float(size.strip('"')) for n, size in digraph.nodes("size")} == get_work(graph)
    edges = [
        (source, target, float(size.strip('"')))
        for source, target, size in digraph.edges(data="size")
    ]
    assert sorted(edges) == list_edges(graph)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("graph { a -- b }", "undirected"),
        ("digraph {\na -> b\nc -- d }", "line 3: expected a name, not '--'"),
        ("digraph { a -> b", "truncated"),
        ('digraph { a [label="x] }', "a quote open"),
        ("digraph { a } digraph { b }", "after one graph"),
        ("digraph { a [size=1] a -> tpyo }", "the size of task tpyo is missing"),
        ("digraph { a [sise=10] }", "sise=10, but no work under a known name"),
        ("digraph { a [size=-1] }", "task a must not be negative"),
        ("digraph { a -> b [size=nan] }", "edge a -> b must be a finite number"),
        ("digraph " + "{" * 5000, "deeper than the limit of 100"),
        ("digraph { a [" + "".join(f"k{k}=v " for k in range(201)) + "] }", "limit of 200"),
        ("digraph { {" + " ".join(map(str, range(8000))).join(["", "} -> {", "} }"]), "edges; the"),
        ("digraph { " + "/* <" * 50_000, "truncated"),
    ],
    ids=lambda value: value[:30],
)
def test_an_invalid_file_is_refused(text, message, read_content):
    with pytest.raises(InputError, match=message):
        read_content(".dot", text)


def test_networkx_graphs_use_the_same_attributes():
    digraph = nx.MultiDiGraph([(2, 1, {"weight": 5}), (2, 1, {"weight": 6})])
    nx.set_node_attributes(digraph, {1: 0.5, 2: 0.25}, "Seconds")
    graph = from_networkx(digraph, options=ReadOptions(cycles_per_second=100, bytes_per_unit=2))
    assert get_work(graph) == {"2": 25, "1": 50}
    assert list_edges(graph) == [("2", "1", 10), ("2", "1", 12)]


@pytest.mark.parametrize(
    ("digraph", "message"),
    [(nx.path_graph(2), "undirected"), (nx.DiGraph([(1, "1")]), "the same text")],
)
def test_unusable_networkx_graphs_are_refused(digraph, message):
    with pytest.raises(InputError, match=message):
        from_networkx(digraph)


def test_work_under_an_unknown_name_is_refused_in_any_notation(read_content):
    with pytest.raises(InputError, match="task a has effort=2e3"):
        read_content(".dot", 'digraph { a [effort="2e3"] }')

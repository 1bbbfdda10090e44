"""The names and units under which files give work and traffic."""

import json

import networkx as nx
import pytest

from manywatt.errors import InputError
from tests.graphs.helpers import get_work, list_edges

TGFF = "@G 0 {\nTASK a TYPE 0\nTASK b TYPE 1\nARC e FROM a TO b TYPE 0\n}\n"


def format_graph(suffix, work_name, size_name):
    """Tasks a and b of work 2 and 3, and an edge of size 5."""
    digraph = nx.DiGraph([("a", "b", {size_name: 5})])
    nx.set_node_attributes(digraph, {"a": 2, "b": 3}, work_name)
    match suffix:
        case ".csv":
            return f"task,{work_name},predecessors,{size_name}\na,2,,\nb,3,a,5\n"
        case ".dot":
            return f'digraph {{ a ["{work_name}"=2] b ["{work_name}"=3] a -> b ["{size_name}"=5] }}'
        case ".tgff":
            tables = f"@PE 0 {{\n# type {work_name}\n0 2\n1 3\n}}\n"
            return TGFF + tables + f"@COMMUN 0 {{\n# type {size_name}\n0 5\n}}\n"
        case ".gml":
            return "\n".join(nx.generate_gml(digraph))
        case ".graphml":
            return "\n".join(nx.generate_graphml(digraph))
    return json.dumps(nx.node_link_data(digraph))


@pytest.mark.parametrize("suffix", [".csv", ".dot", ".tgff", ".graphml", ".json"])
@pytest.mark.parametrize(
    ("work_name", "cycles", "size_name", "size"),
    [
        ("Time (ms)", 1e6, "Size [KiB]", 1024),
        ("exec_time_us", 1e3, "data_bits", 1 / 8),
        ("runtimeInSeconds", 1e9, "volume_MB", 1e6),
        ("kcycles", 1e3, "comm_time_ns", 4),
        ("WCET_cycles", 1, "communication_time", 4),
    ],
)
def test_a_unit_in_a_name_is_converted(suffix, work_name, cycles, size_name, size, read_content):
    graph = read_content(suffix, format_graph(suffix, work_name, size_name))
    assert get_work(graph) == {"a": 2 * cycles, "b": 3 * cycles}
    assert list_edges(graph) == [("a", "b", 5 * size)]


@pytest.mark.parametrize("suffix", [".csv", ".dot", ".tgff", ".gml", ".graphml", ".json"])
def test_options_name_any_field(suffix, read_content):
    text = format_graph(suffix, "effort_us", "payload_kb")
    with pytest.raises(
        InputError, match=r"effort_us.*`work_attribute`|`work_attribute`.*effort_us"
    ):
        read_content(suffix, text)
    options = {"work_attribute": "Effort", "traffic_attribute": "payload_kb"}
    graph = read_content(suffix, text, **options)
    assert (get_work(graph), list_edges(graph)) == ({"a": 2000, "b": 3000}, [("a", "b", 5000)])
    with pytest.raises(InputError, match="has no 'flits' to give the traffic"):
        read_content(suffix, text, **options | {"traffic_attribute": "flits"})


@pytest.mark.parametrize("suffix", [".csv", ".dot", ".gml", ".graphml", ".json"])
def test_a_size_under_an_unknown_name_is_not_replaced_by_the_default(suffix, read_content):
    text = format_graph(suffix, "cycles", "payload")
    with pytest.raises(InputError, match="`traffic_attribute` to 'payload'"):
        read_content(suffix, text)
    assert list_edges(read_content(suffix, text, edge_bytes=9)) == [("a", "b", 9)]


@pytest.mark.parametrize("suffix", [".csv", ".dot", ".tgff"])
@pytest.mark.parametrize("names", [("time (frames)", "bytes"), ("cycles", "size (flits)")])
def test_an_unknown_unit_is_refused(suffix, names, read_content):
    with pytest.raises(InputError, match="cannot be converted"):
        read_content(suffix, format_graph(suffix, *names))


def test_a_title_gives_the_units_of_a_table(read_content):
    graph = read_content(
        ".csv", "Times in us; sizes in kB\n\n" + format_graph(".csv", "time", "data")
    )
    assert (get_work(graph), list_edges(graph)) == ({"a": 2000, "b": 3000}, [("a", "b", 5000)])


def test_an_option_that_a_format_cannot_use_is_refused(sample_directory, cli):
    result = cli("graph", "info", sample_directory / "diamond.stg", "--work-attribute", "x")
    assert (result.exit_code, "no field that --work-attribute" in result.stderr) == (2, True)


@pytest.mark.parametrize(
    ("body", "work", "size"),
    [
        ('a [label="12"] b [label=7] a -> b [label=5]', [12, 7], 5),
        ('a [label=1] b [label=2] a -> b [label="then", penwidth=2]', [1000, 1000], 256),
        ('node [size=""] a [size=1] b [size=2] a -> b [size=""]', [1, 2], 256),
    ],
)
def test_numeric_labels_are_costs_unless_they_number_the_tasks(body, work, size, read_content):
    graph = read_content(".dot", f"digraph {{ {body} }}")
    assert (graph.work_cycles.tolist(), list_edges(graph)) == (work, [("a", "b", size)])


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ('a [label="a\\n12"] b [label="b (7 ms)"]', "seem to hold each task's work"),
        ("a [size=1] b [size=1] c [size=1] a -> b [size=1] a -> c [tokens=4]", "has tokens=4"),
        ('a -> b [label="4 KB"]', "label of edge a -> b must be a finite number"),
    ],
)
def test_a_cost_that_cannot_be_read_is_refused(body, message, read_content):
    with pytest.raises(InputError, match=message):
        read_content(".dot", f"digraph {{ {body} }}")


def test_an_edge_in_both_lists_is_one_edge(read_content):
    graph = read_content(".csv", "task,cycles,parents,children\na,1,,b c\nb,1,A,\nc,1,,\n")
    assert list_edges(graph) == [("a", "b", 256), ("a", "c", 256)]


@pytest.mark.parametrize("suffix", [".gml", ".graphml", ".json"])
def test_networkx_formats_are_detected_by_content(suffix, read_content):
    graph = read_content(".txt", format_graph(suffix, "weight", "weight"))
    assert (get_work(graph), list_edges(graph)) == ({"a": 2, "b": 3}, [("a", "b", 5)])


def test_graphml_defaults_and_parallel_edges_apply(read_content):
    text = '<graphml xmlns="http://graphml.graphdrawing.org/xmlns"><key id="w" for="node" '
    text += 'attr.name="cycles" attr.type="int"><default>4</default></key><graph edgedefault='
    text += '"directed"><node id="a"/><node id="b"><data key="w">6</data></node>'
    graph = read_content(".xml", text + '<edge source="a" target="b"/>' * 2 + "</graph></graphml>")
    assert (get_work(graph), graph.edge_count) == ({"a": 4, "b": 6}, 2)


@pytest.mark.parametrize(
    ("suffix", "old", "new", "message"),
    [
        (".gml", "directed 1", "", "undirected"),
        (".gml", "target 1", "target 9", "not valid GML: edge #0 has undefined target"),
        (".gml", "directed 1", "x [" * 100_000, "not valid GML"),
        (".graphml", "</graphml>", "<graph/></graphml>", "one <graph> element, but there are 2"),
        (".graphml", 'target="b"', 'target="z"', "an edge names an undeclared one"),
        (".graphml", "<graphml", '<!DOCTYPE g [<!ENTITY a "b">]><graphml', "declares entities"),
        (".json", '"nodes": [', '"nodes": [{"id": "a"}, ', "an id repeats"),
        (".json", '"edges": [', '"edges": [{"source": "a", "target": "b"}, ', "an edge repeats"),
        (".json", '"source"', '"from"', "not valid node-link JSON: 'source' is missing"),
    ],
    ids=lambda value: value[:20],
)
def test_what_networkx_would_merge_or_drop_is_refused(suffix, old, new, message, read_content):
    with pytest.raises(InputError, match=message):
        read_content(suffix, format_graph(suffix, "cycles", "bytes").replace(old, new))

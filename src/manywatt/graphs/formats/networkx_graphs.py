"""Directed NetworkX graphs, and the files that NetworkX parses: GML, GraphML and node-link JSON."""

import warnings
from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

lazy import networkx as nx

from manywatt.files.documents import parse_json
from manywatt.graphs.formats.attributes import convert_attributes
from manywatt.graphs.formats.graph_file import GraphFile
from manywatt.graphs.formats.raw_graph import RawGraph
from manywatt.graphs.formats.values import ContentError
from manywatt.graphs.formats.xml_stream import iterate_elements
from manywatt.graphs.options import ReadOptions

# NetworkX does not validate its input, so a malformed file may raise any of these.
_PARSE_ERRORS = (
    AttributeError,
    LookupError,
    RecursionError,
    SyntaxError,
    TypeError,
    ValueError,
)


def convert_networkx(digraph: Any, options: ReadOptions) -> RawGraph:
    if not digraph.is_directed():
        raise ContentError("the graph is undirected; a task graph must be directed.")
    spellings: dict[str, str] = {}

    def unify_keys(default: Mapping[Any, Any], attributes: Mapping[Any, Any]) -> dict[str, Any]:
        items = (*default.items(), *attributes.items())
        return {spellings.setdefault(str(key).lower(), str(key)): value for key, value in items}

    # NetworkX keeps GraphML's defaults in the graph's attributes, and does not apply them.
    node_default, edge_default = (
        default if isinstance(default := digraph.graph.get(key), dict) else {}
        for key in ("node_default", "edge_default")
    )
    nodes = {
        str(node): unify_keys(node_default, attributes)
        for node, attributes in digraph.nodes(data=True)
    }
    if len(nodes) < len(digraph):
        raise ContentError("two nodes have the same text, such as 1 and '1'; rename one.")
    edges = [
        (str(source), str(target), unify_keys(edge_default, attributes))
        for source, target, attributes in digraph.edges(data=True)
    ]
    return convert_attributes(nodes, edges, unify_keys({}, digraph.graph), options)


def read_gml(file: GraphFile, options: ReadOptions) -> RawGraph:
    """Tasks are named by `label` if each has its own, and otherwise by `id`."""
    digraph = _parse_graph("GML", partial(nx.parse_gml, file.text, label=None))
    labels = {node: str(label) for node, label in digraph.nodes(data="label") if label is not None}
    is_work = (options.work_attribute or "").lower() == "label"
    if len(set(labels.values())) == len(digraph) and not is_work:
        for node in labels:
            del digraph.nodes[node]["label"]
        digraph = nx.relabel_nodes(digraph, labels)
    return convert_networkx(digraph, options)


def read_graphml(file: GraphFile, options: ReadOptions) -> RawGraph:
    # This pass also refuses entity declarations, which NetworkX's parser would expand.
    counts = Counter(tag for tag, _ in iterate_elements(file.text))
    if counts["graph"] != 1:
        raise ContentError(f"expected one <graph> element, but there are {counts['graph']}.")
    digraph = _parse_graph(
        "GraphML", lambda: nx.parse_graphml(file.text.lstrip(), force_multigraph=True)
    )
    _check_counts(digraph, counts["node"], counts["edge"])
    return convert_networkx(digraph, options)


def read_node_link(file: GraphFile, options: ReadOptions) -> RawGraph:
    document = parse_json(file.text, source=str(file.path))
    key = "links" if isinstance(document, dict) and "links" in document else "edges"
    digraph = _parse_graph(
        "node-link JSON", lambda: nx.node_link_graph(document, directed=True, edges=key)
    )
    _check_counts(digraph, len(document["nodes"]), len(document[key]))
    return convert_networkx(digraph, options)


def _parse_graph(format_name: str, parse: Callable[[], Any]) -> Any:
    try:
        with warnings.catch_warnings(action="ignore"):  # about ports and untyped keys
            return parse()
    except (nx.NetworkXError, *_PARSE_ERRORS) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)[:200]
        raise ContentError(f"not valid {format_name}: {cause}.") from None


def _check_counts(digraph: Any, node_count: int, edge_count: int) -> None:
    """NetworkX merges repeated nodes and edges, and adds the nodes that only an edge names."""
    if len(digraph) != node_count:
        cause = "an edge names an undeclared one" if len(digraph) > node_count else "an id repeats"
        raise ContentError(f"declares {node_count:,} nodes but has {len(digraph):,}: {cause}.")
    if digraph.is_directed() and digraph.number_of_edges() != edge_count:
        raise ContentError(
            "an edge repeats, with the same key or in a graph that is no multigraph."
        )

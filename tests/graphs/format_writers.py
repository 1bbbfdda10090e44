"""Writers of a graph in each supported file format. Tasks are numbered from 0."""

import json
from functools import lru_cache, partial

import networkx as nx

from manywatt.graphs import write_graph


def _list_tasks(graph):
    return list(enumerate(graph.work_cycles.astype(int).tolist()))


@lru_cache(maxsize=2)
def _list_edges(graph):
    """Each edge's number, source, target and bytes."""
    columns = (graph.edge_source, graph.edge_target, graph.edge_bytes.astype(int))
    return list(zip(range(graph.edge_count), *(column.tolist() for column in columns), strict=True))


@lru_cache(maxsize=2)
def _group_edges(graph):
    """The edges into and out of each task."""
    inputs, outputs = ([[] for _ in graph.names] for _ in range(2))
    for edge in _list_edges(graph):
        outputs[edge[1]].append(edge)
        inputs[edge[2]].append(edge)
    return inputs, outputs


def _write_lines(path, suffix, lines):
    path = path.with_suffix(suffix)
    path.write_text("\n".join(lines) + "\n")
    return path


def _write_native(suffix, graph, path):
    write_graph(graph, path.with_suffix(suffix))
    return path.with_suffix(suffix)


def _write_mcsl(graph, path):
    lines = ["0", "0 64 8 8", f"{graph.task_count} {graph.edge_count}", "1 0", "1 0"]
    lines += (f"{task}\t(0,1)\t0\t{work}\t{work / 8}" for task, work in _list_tasks(graph))
    lines += (
        f"{edge_index}\t{source}\t{target}\t0x0\t0x80\t{size / 4}\t0.40\t0.1"
        for edge_index, source, target, size in _list_edges(graph)
    )
    return _write_lines(path, ".stp", lines)


def _write_tgff(graph, path):
    tasks, edges = _list_tasks(graph), _list_edges(graph)
    lines = ["@GRAPH 0 {", *(f"\tTASK t{task}\tTYPE {work}" for task, work in tasks)]
    lines += (
        f"\tARC a{edge}\tFROM t{source} TO t{target} TYPE {size}"
        for edge, source, target, size in edges
    )
    lines += [
        "}",
        "@COMMUN_QUANT 0 {",
        *(f"{size} {size * 8}" for size in {edge[3] for edge in edges}),
    ]
    lines += ["}", "@CORE 0 {", "# type version task_time"]
    lines += [*(f"{work} 0 {work}e-9" for work in {work for _, work in tasks}), "}"]
    return _write_lines(path, ".tgff", lines)


def _write_sdf3(graph, path):
    lines = ['<sdf3 type="sdf"><applicationGraph><sdf name="g">']
    for task, (inputs, outputs) in enumerate(zip(*_group_edges(graph), strict=True)):
        lines.append(f'<actor name="a{task}">')
        lines += (f'<port name="i{edge[0]}" type="in" rate="1"/>' for edge in inputs)
        lines += (f'<port name="o{edge[0]}" type="out" rate="1"/>' for edge in outputs)
        lines.append("</actor>")
    lines += (
        f'<channel name="c{edge_index}" srcActor="a{source}" srcPort="o{edge_index}" '
        f'dstActor="a{target}" dstPort="i{edge_index}"/>'
        for edge_index, source, target, _ in _list_edges(graph)
    )
    lines.append("</sdf><sdfProperties>")
    lines += (
        f'<actorProperties actor="a{task}"><processor type="p" default="true">'
        f'<executionTime time="{work}"/></processor></actorProperties>'
        for task, work in _list_tasks(graph)
    )
    lines += (
        f'<channelProperties channel="c{edge_index}">'
        f'<tokenSize sz="{size * 8}"/></channelProperties>'
        for edge_index, _, _, size in _list_edges(graph)
    )
    return _write_lines(path, ".xml", [*lines, "</sdfProperties></applicationGraph></sdf3>"])


def _write_dax(graph, path):
    inputs, outputs = _group_edges(graph)
    lines = ['<adag xmlns="http://pegasus.isi.edu/schema/DAX">']
    for task, work in _list_tasks(graph):
        lines.append(f'<job id="ID{task}" runtime="{work}e-9">')
        for link, edges in (("input", inputs[task]), ("output", outputs[task])):
            lines += (
                f'<uses file="f{edge}" link="{link}" size="{size}"/>' for edge, _, _, size in edges
            )
        lines.append("</job>")
    for task, edges in enumerate(inputs):
        lines += [f'<child ref="ID{task}">', *(f'<parent ref="ID{edge[1]}"/>' for edge in edges)]
        lines.append("</child>")
    return _write_lines(path, ".xml", [*lines, "</adag>"])


def _write_wfformat(graph, path):
    tasks = [
        {
            "id": f"t{task}",
            "name": "step",
            "parents": [f"t{edge[1]}" for edge in inputs],
            "children": [f"t{edge[2]}" for edge in outputs],
            "inputFiles": [f"f{edge[0]}" for edge in inputs],
            "outputFiles": [f"f{edge[0]}" for edge in outputs],
        }
        for task, (inputs, outputs) in enumerate(zip(*_group_edges(graph), strict=True))
    ]
    files = [{"id": f"f{edge}", "sizeInBytes": size} for edge, _, _, size in _list_edges(graph)]
    runs = [{"id": f"t{task}", "runtimeInSeconds": work / 1e9} for task, work in _list_tasks(graph)]
    workflow = {"specification": {"tasks": tasks, "files": files}, "execution": {"tasks": runs}}
    return _write_lines(path, ".json", [json.dumps({"schemaVersion": "1.5", "workflow": workflow})])


def _write_saga(graph, path):
    tasks = [{"name": f"t{task}", "cost": work / 1000} for task, work in _list_tasks(graph)]
    edges = [
        {"source": f"t{source}", "target": f"t{target}", "size": size}
        for _, source, target, size in _list_edges(graph)
    ]
    return _write_lines(path, ".json", [json.dumps({"tasks": tasks, "dependencies": edges})])


def _write_networkx(suffix, generate_lines, graph, path):
    digraph = nx.DiGraph()
    digraph.add_nodes_from((task, {"cycles": work}) for task, work in _list_tasks(graph))
    digraph.add_edges_from(
        (source, target, {"bytes": size}) for _, source, target, size in _list_edges(graph)
    )
    return _write_lines(path, suffix, generate_lines(digraph))


NETWORKX_WRITERS = {
    "GML": partial(_write_networkx, ".gml", nx.generate_gml),
    "GraphML": partial(_write_networkx, ".graphml", nx.generate_graphml),
    "node-link JSON": partial(
        _write_networkx, ".json", lambda digraph: [json.dumps(nx.node_link_data(digraph))]
    ),
}
WRITERS = {
    "STG": partial(_write_native, ".stg"),
    "MCSL": _write_mcsl,
    "TGFF": _write_tgff,
    "SDF3": _write_sdf3,
    "DAX": _write_dax,
    "WfFormat": _write_wfformat,
    "DOT": partial(_write_native, ".dot"),
    "SAGA": _write_saga,
    "table": partial(_write_native, ".csv"),
    **NETWORKX_WRITERS,
}

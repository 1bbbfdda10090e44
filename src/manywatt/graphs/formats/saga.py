"""The JSON of SAGA and DAGBench. Its costs and sizes have no unit, and its network is dropped."""

from array import array

from manywatt.graphs.formats.graph_file import GraphFile
from manywatt.graphs.formats.json_schema import Amount, Record
from manywatt.graphs.formats.raw_graph import RawGraph
from manywatt.graphs.formats.units import (
    get_size_scale,
    get_work_scale,
)
from manywatt.graphs.formats.values import (
    TaskIndex,
)
from manywatt.graphs.options import STG_CYCLES_PER_UNIT, ReadOptions


class _CostedTask(Record):
    name: str
    cost: Amount


class _Dependency(Record):
    source: str
    target: str
    size: Amount


def read_saga(file: GraphFile, options: ReadOptions) -> RawGraph:
    graph = file.json.members.get("task_graph", file.json)
    names, work = [], array("d")
    for task in graph.get_member("tasks").iterate_rows(_CostedTask):
        names.append(task.name)
        work.append(task.cost)
    task_index = TaskIndex(names)
    sources, targets, sizes = array("i"), array("i"), array("d")
    for edges in graph.get_member("dependencies").iterate_batches(_Dependency):
        sources.extend(task_index.find_indices([edge.source for edge in edges]).tolist())
        targets.extend(task_index.find_indices([edge.target for edge in edges]).tolist())
        sizes.extend(edge.size for edge in edges)
    return RawGraph(
        names=names,
        work=work,
        sources=sources,
        targets=targets,
        sizes=sizes,
        work_scale=get_work_scale(options, default=STG_CYCLES_PER_UNIT),
        size_scale=get_size_scale(options, default=1),
    )

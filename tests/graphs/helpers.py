"""Graphs as plain values that tests can compare, and random graphs to compare on."""

import math

import networkx as nx
from hypothesis import strategies as st

from manywatt.graphs import TaskGraph


def get_work(graph):
    return dict(zip(graph.names, graph.work_cycles.tolist(), strict=True))


def list_edges(graph):
    columns = zip(graph.edge_source, graph.edge_target, graph.edge_bytes.tolist(), strict=True)
    return sorted(
        (graph.names[source], graph.names[target], size) for source, target, size in columns
    )


def get_shape(graph):
    """The sorted work and edges of `graph`, with each task identified by its unique work."""
    work = get_work(graph)
    return sorted(work.values()), sorted(
        (work[source], work[target], size) for source, target, size in list_edges(graph)
    )


def list_arrays(graph):
    arrays = (graph.work_cycles, graph.edge_source, graph.edge_target, graph.edge_bytes)
    return [array.tolist() for array in arrays]


def convert_to_networkx(graph):
    digraph = nx.DiGraph()
    digraph.add_nodes_from(graph.names)
    digraph.add_edges_from((source, target) for source, target, _ in list_edges(graph))
    return digraph


@st.composite
def draw_shuffled_dags(draw):
    """Work, and edges as (source, target, bytes), with tasks in no particular order."""
    task_count = draw(st.integers(1, 12))
    work = draw(st.lists(st.integers(0, 9), min_size=task_count, max_size=task_count).filter(any))
    order = draw(st.permutations(range(task_count)))
    task = st.integers(0, task_count - 1)
    triples = draw(st.lists(st.tuples(task, task, st.integers(0, 5000)), max_size=30))
    return work, [
        (order[min(source, target)], order[max(source, target)], size)
        for source, target, size in triples
        if source != target
    ]


def build_graph(work, edges, **options):
    columns = [[edge[part] for edge in edges] for part in range(3)]
    return TaskGraph.from_arrays(work, *columns, **options)


def list_delay_edges(graph):
    edges = zip(*(column.tolist() for column in graph.delay_edges or ()), strict=True)
    return sorted(
        (graph.names[source], graph.names[target], size, delay)
        for source, target, size, delay in edges
    )


def get_times(graph, field):
    """The positive, finite times in `field` of `graph` by task name, rounded to 12 digits."""
    times = getattr(graph, field)
    pairs = zip(graph.names, times.tolist(), strict=True) if times is not None else ()
    return {name: float(f"{time:.12g}") for name, time in pairs if 0 < time < math.inf}


def list_profile_rows(graph, column):
    """The values of `column` in `graph.profile`, keyed by task name and core type."""
    profile = graph.profile
    rows = zip(profile.task, profile.core_type, getattr(profile, column).tolist(), strict=True)
    return {
        (graph.names[task], profile.core_types[core_type]): value for task, core_type, value in rows
    }

import networkx as nx
import numpy as np
import pytest
from hypothesis import given

from manywatt.errors import InputError
from manywatt.graphs import TaskGraph, fft, in_series, side_by_side
from tests.graphs.helpers import (
    build_graph,
    convert_to_networkx,
    draw_shuffled_dags,
    get_work,
    list_edges,
)


def assert_invariants(graph):
    pairs = list(zip(graph.edge_target.tolist(), graph.edge_source.tolist(), strict=True))
    assert pairs == sorted(pairs)
    assert all(source < target for target, source in pairs)
    for task in range(graph.task_count):
        incoming_edges = range(*graph.pred_start[task : task + 2])
        assert list(incoming_edges) == np.flatnonzero(graph.edge_target == task).tolist()
        assert graph.succ_start[task + 1] == (graph.edge_source <= task).sum()
    types = {
        np.float64: ("work_cycles", "work_sd_cycles", "edge_bytes"),
        np.int32: ("edge_source", "edge_target", "pred_start", "succ_start"),
    }
    for dtype, fields in types.items():
        for array in (getattr(graph, field) for field in fields):
            assert (array.dtype, array.flags.c_contiguous, array.flags.writeable) == (dtype, 1, 1)


@given(draw_shuffled_dags())
def test_ordering_keeps_every_task_and_edge(dag):
    work, edges = dag
    graph = build_graph(work, edges, work_sd_cycles=np.divide(work, 8))
    assert_invariants(graph)
    assert get_work(graph) == {str(task): cycles for task, cycles in enumerate(work)}
    assert list_edges(graph) == sorted(
        (str(source), str(target), size) for source, target, size in edges
    )
    assert (graph.work_sd_cycles == graph.work_cycles / 8).all()


@given(draw_shuffled_dags())
def test_critical_path_agrees_with_networkx(dag):
    graph = build_graph(*dag)
    digraph, work = convert_to_networkx(graph), get_work(graph)
    digraph.add_edges_from([(name, "end") for name in graph.names])
    nx.set_edge_attributes(digraph, {edge: work[edge[0]] for edge in digraph.edges}, "weight")
    assert graph.critical_path_cycles == nx.dag_longest_path_length(digraph)
    assert graph.parallelism == sum(dag[0]) / graph.critical_path_cycles


def test_a_topological_order_is_kept():
    assert TaskGraph.from_arrays([1, 1, 1, 1], [0, 2], [1, 3], names="zyxw").names == tuple("zyxw")


def test_the_callers_arrays_are_copied():
    work = np.ones(2)
    graph = TaskGraph.from_arrays(work, [0], [1])
    work[0] = 9
    assert graph.critical_path_cycles == 2


def test_a_long_backward_chain_needs_no_recursion():
    tasks = np.arange(50_000)
    graph = TaskGraph.from_arrays(np.ones(len(tasks)), tasks[1:], tasks[:-1])
    assert (graph.names[0], graph.critical_path_cycles) == ("49999", 50_000)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, 1, 1, 1], [1, 2, 3, 3], [2, 3, 1, 0], 0, "abcd"), "cycle: d -> b -> c -> d"),
        (([1], [0], [0]), "cycle: 0 -> 0"),
        (([1] * 30, range(30), [*range(1, 30), 0]), r"9 -> \(20 more\) -> 0"),
        (([1, 1], [0], [2]), "edge 0 names task 2, but the graph has tasks 0 to 1"),
        (([1, 1], [0.5], [1]), "names task 0.5"),
        (([1, 1], [0], [1, 1]), "targets must be a flat list of 1 numbers"),
        (([1, -1], [], []), "work of task 1 is -1 cycles"),
        (([np.nan], [], []), "work of task 0 is nan"),
        (([1e19], [], []), "from 0 to 1e\\+18"),
        (([1, 1], [0], [1], np.inf), "edge 0 -> 1 is inf bytes"),
        (([0, 0], [], []), "no work"),
        (([], [], []), "no tasks"),
        ((["x"], [], []), "must hold numbers"),
        (([1, 1], [], [], 0, "aa"), "2 tasks are named a"),
        (([1, 1], [], [], 0, "a"), "1 names for 2 tasks"),
        ((np.ones(5_000_001), [], []), "the limit is 5,000,000"),
    ],
)
def test_bad_arrays_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        TaskGraph.from_arrays(*arguments)


@given(draw_shuffled_dags(), draw_shuffled_dags())
def test_combined_graphs_overlap_or_follow_each_other(first, second):
    graphs = [build_graph(*first), build_graph(*second), fft(2)]
    paths = [graph.critical_path_cycles for graph in graphs]
    parallel, series = side_by_side(graphs), in_series(graphs)
    assert_invariants(parallel)
    assert_invariants(series)
    assert (parallel.critical_path_cycles, series.critical_path_cycles) == (max(paths), sum(paths))
    assert list_edges(parallel) == sorted(
        (f"{position}:{source}", f"{position}:{target}", size)
        for position, graph in enumerate(graphs, 1)
        for source, target, size in list_edges(graph)
    )
    assert series.edge_bytes.sum() == parallel.edge_bytes.sum()
    later = {name for name in series.names if name.startswith(("2:", "3:"))}
    digraph = convert_to_networkx(series)
    assert all(later <= nx.descendants(digraph, f"1:{name}") for name in graphs[0].names)


def test_combined_notes_say_which_graph_they_are_about():
    graphs = [build_graph([1], [], notes=["Both.", "One."]), build_graph([1], [], notes=["Both."])]
    assert side_by_side(graphs).notes == ("Both.", "Graph 1: One.")

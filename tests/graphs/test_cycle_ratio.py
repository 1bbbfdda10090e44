"""The minimum period and the critical cycle."""

from fractions import Fraction

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from manywatt.graphs import DelayEdges, TaskGraph, find_critical_cycle
from tests.graphs.helpers import build_graph, draw_shuffled_dags


@settings(max_examples=200)
@given(draw_shuffled_dags(), st.data(), st.sampled_from([1, 1e-7 / 3, 1e17]))
def test_the_period_is_the_maximum_ratio_of_all_simple_cycles(dag, data, scale):
    work, edges = dag
    tasks = st.integers(0, len(work) - 1)
    delays = st.sampled_from([1, 1, 2, 3, 2**31 - 1])
    delayed = data.draw(
        st.lists(st.tuples(tasks, tasks, st.just(0), delays), min_size=1, max_size=5)
    )
    graph = build_graph(
        np.multiply(work, scale), edges, delay_edges=list(zip(*delayed, strict=True))
    )
    all_edges = [(source, target, 0, 0) for source, target, _ in edges] + delayed
    delay = {
        (source, target): count for source, target, _, count in sorted(all_edges, reverse=True)
    }

    def compute_ratio(cycle):
        pairs = nx.utils.pairwise(cycle, cyclic=True)
        return Fraction(sum(work[task] for task in cycle), sum(delay[pair] for pair in pairs))

    expected = max(map(compute_ratio, nx.simple_cycles(nx.DiGraph(list(delay)))), default=0)
    cycle = find_critical_cycle(graph)
    assert cycle.period_cycles == pytest.approx(expected * scale, rel=1e-14, abs=0)
    if expected:
        assert compute_ratio([int(graph.names[task]) for task in cycle.tasks]) == expected


def test_cycles_that_differ_by_one_clock_cycle_are_distinguished():
    loops = DelayEdges([0, 1, 2], [0, 1, 2], 0, 3)
    graph = TaskGraph.from_arrays([1e15, 1e15 + 1, 1e15], [], [], delay_edges=loops)
    assert find_critical_cycle(graph) == ((1e15 + 1) / 3, (1,), 3)
    assert find_critical_cycle(graph, np.array([3.0, 0, 6])) == (2, (2,), 3)


def test_a_long_cycle_against_the_task_order_is_found():
    tasks = np.arange(100_000)
    ring = DelayEdges(tasks, np.roll(tasks, 1), 0, 1)
    graph = TaskGraph.from_arrays(1 + tasks % 4, [], [], delay_edges=ring)
    assert find_critical_cycle(graph).period_cycles == 2.5


def test_info_names_the_cycle_that_makes_a_period_unreachable(cli, tmp_path):
    path = tmp_path / "loop.dot"
    path.write_text("digraph { period=20; node [size=30] in -> a -> b; b -> a [delay=2] }")
    summary = cli("graph", "info", path).stdout
    assert "The minimum period is 30 cycles, so the period is out of reach." in summary
    assert "60 cycles of work and a delay of 2: a -> b -> a." in summary
    graph_info = cli("graph", "info", path, "--json").json
    assert (graph_info["min_period_cycles"], graph_info["critical_cycle"]) == (30, ["a", "b"])

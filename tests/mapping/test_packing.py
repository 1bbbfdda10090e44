import csv

import numpy as np
import pytest

from manywatt.chip import create_uniform_die
from manywatt.errors import InputError
from manywatt.graphs import TaskGraph, read_graph, samepred, sameprob
from manywatt.mapping.packing import shortest_schedule
from tests.mapping.cases import build_graph, build_mesh, draw_problem
from tests.mapping.exact import enumerate_optimum


def assert_legal(graph, core_count, packing):
    start, core = packing.start_cycles, packing.task_core
    finish = start + graph.work_cycles
    tolerance = 1e-12 * packing.length_cycles
    assert start.min() >= 0
    assert finish.max() == packing.length_cycles >= packing.lower_bound_cycles - tolerance
    assert set(core.tolist()) <= set(range(core_count))
    assert (finish[graph.edge_source] <= start[graph.edge_target] + tolerance).all()
    order = np.lexsort((finish, start, core))
    is_same_core = np.diff(core[order]) == 0
    assert (finish[order[:-1]] <= start[order[1:]] + tolerance)[is_same_core].all()


@pytest.mark.parametrize("scale", [1, 0.37])
def test_schedules_are_legal(scale):
    for seed in range(40):
        graph = draw_problem(seed).graph
        graph = TaskGraph.from_arrays(
            graph.work_cycles * scale, graph.edge_source, graph.edge_target
        )
        core_count = (1, 2, 3, 7, 100)[seed % 5]
        assert_legal(graph, core_count, shortest_schedule(graph, core_count, effort=seed % 3 / 100))


def test_tiny_graphs_get_their_optimum_and_a_true_lower_bound():
    rng = np.random.default_rng(0)
    for _ in range(40):
        core_count = int(rng.integers(2, 4))
        edges = np.argwhere(np.triu(rng.random((6, 6)) < 0.35, 1)).tolist()
        graph = build_graph(rng.integers(1, 12, 6), edges)
        die = create_uniform_die(
            build_mesh(core_count, levels={"voltages": [1.4], "frequencies": [1.0]})
        )
        packing = shortest_schedule(graph, core_count, effort=0.02)
        assert packing.length_cycles == round(
            enumerate_optimum(graph, die, objective="makespan") * 1e9
        )
        assert packing.lower_bound_cycles <= packing.length_cycles


def test_core_idles_to_minimize_makespan():
    """Starting task 4 at once would hold up one of the two that task 0 releases."""
    graph = build_graph([1, 2, 2, 10, 10], [(0, 1), (0, 2), (1, 3), (2, 3)])
    assert shortest_schedule(graph, 2).length_cycles == 13


def test_the_bound_sees_a_serial_start_and_end():
    fork_join = [(0, task) for task in range(1, 5)] + [(task, 5) for task in range(1, 5)]
    packing = shortest_schedule(build_graph([10, 3, 3, 3, 3, 10], fork_join), 2)
    assert packing.lower_bound_cycles == packing.length_cycles == 26


def test_results_repeat():
    graph = sameprob(120, 0.1, seed=2)
    first, second = (shortest_schedule(graph, 4, effort=0.02, seed=5) for _ in range(2))
    assert (first.start_cycles == second.start_cycles).all()
    assert (first.task_core == second.task_core).all()


def test_a_large_graph_is_packed_tightly():
    graph = samepred(5000, 3, seed=1)
    packing = shortest_schedule(graph, 32, effort=0.02)
    assert_legal(graph, 32, packing)
    assert packing.length_cycles <= 1.002 * packing.lower_bound_cycles


def test_zero_cores_are_refused():
    with pytest.raises(InputError, match="at least 1 core"):
        shortest_schedule(build_graph([1]), 0)


def test_published_optima_of_the_50_task_graphs(reference_data):
    directory = reference_data / "graphs/stg"
    with (directory / "optimal_schedule_lengths.csv").open() as table:
        rows = [row for row in csv.DictReader(table) if row["graph"].startswith("50/")]
    for row in rows[::3]:
        graph = read_graph(directory / row["graph"])
        packing = shortest_schedule(graph, int(row["processors"]), effort=0.1)
        assert int(row["lower_bound"]) <= packing.length_cycles / 1000 <= int(row["best_known"])

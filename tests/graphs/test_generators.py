from pathlib import Path

import networkx as nx
import numpy as np
import pytest

from manywatt import graphs
from manywatt.errors import InputError
from tests.graphs.helpers import convert_to_networkx, get_work, list_arrays, list_edges

FAMILIES = {
    "sameprob": {"tasks": 60, "probability": 0.2},
    "samepred": {"tasks": 60, "predecessors": 2},
    "layrprob": {"tasks": 60, "probability": 0.2, "layers": 4},
    "layrpred": {"tasks": 60, "predecessors": 2, "layers": 4},
    "fft": {"blocks": 8},
    "cholesky": {"tiles": 4},
    "stencil": {"rows": 2, "columns": 3, "steps": 4},
}


@pytest.mark.parametrize("family", FAMILIES)
def test_the_seed_decides_the_graph_in_python_and_on_the_command_line(family, cli, tmp_path):
    sizes = FAMILIES[family]
    options = [argument for name, value in sizes.items() for argument in (f"--{name}", value)]
    cli("graph", "generate", family, *options, "--seed", 3, "--out", tmp_path / "g.stg")
    written = list_arrays(graphs.read_graph(tmp_path / "g.stg"))
    assert written == list_arrays(getattr(graphs, family)(**sizes, seed=3))
    assert written != list_arrays(getattr(graphs, family)(**sizes, seed=4))


def test_every_pair_is_joined_with_the_same_probability():
    edge_frequency = np.zeros((6, 6))
    for seed in range(400):
        graph = graphs.sameprob(6, 0.3, seed=seed)
        edge_frequency[graph.edge_source, graph.edge_target] += 1 / 400
    assert edge_frequency[np.triu_indices(6, 1)] == pytest.approx(0.3, abs=0.08)


@pytest.mark.parametrize("family", [graphs.samepred, graphs.layrpred])
def test_the_mean_number_of_predecessors_is_met(family):
    graph = family(5000, 7)
    assert graph.edge_count / graph.task_count == pytest.approx(7, rel=0.02)
    assert len(set(list_edges(graph))) == graph.edge_count


def test_layers_are_joined_to_all_earlier_layers_and_not_within():
    graph = graphs.layrprob(40, 1.0, layers=5)
    widths = [len(layer) for layer in nx.topological_generations(convert_to_networkx(graph))]
    assert len(widths) == 5
    assert graph.edge_count == (40**2 - sum(width**2 for width in widths)) / 2


@pytest.mark.parametrize(
    ("times", "deviation"), [("uniform", 11.3), ("exponential", 19.5), ("normal", 6.7)]
)
def test_times_have_their_mean_and_spread(times, deviation):
    units = graphs.samepred(20_000, 0, mean_time=20, times=times).work_cycles / 1000
    assert (units.mean(), units.std()) == pytest.approx((20, deviation), rel=0.03)
    assert units.min() == 1


def test_every_fft_output_depends_on_every_input():
    graph = graphs.fft(16)
    assert (graph.task_count, graph.edge_count) == (16 * 5, 2 * 16 * 4)
    inputs = {f"fft_0_{block}" for block in range(16)}
    assert all(
        inputs <= nx.ancestors(convert_to_networkx(graph), f"fft_4_{block}") for block in range(16)
    )


def test_cholesky_has_the_data_flow_of_the_textbook_loops():
    tiles, last_writer, expected = 6, {}, set()

    def add_task(routine, k, written, *read_tiles):
        name = f"{routine}_{k}_{written[0]}_{written[1]}"
        expected.update((last_writer[t], name) for t in (written, *read_tiles) if t in last_writer)
        last_writer[written] = name

    for k in range(tiles):
        add_task("potrf", k, (k, k))
        for i in range(k + 1, tiles):
            add_task("trsm", k, (i, k), (k, k))
        for i in range(k + 1, tiles):
            add_task("syrk", k, (i, i), (i, k))
            for j in range(k + 1, i):
                add_task("gemm", k, (i, j), (i, k), (j, k))
    graph = graphs.cholesky(tiles, jitter=0)
    assert [edge[:2] for edge in list_edges(graph)] == sorted(expected)
    assert graph.work_cycles.sum() == pytest.approx((32 * tiles) ** 3 / 3, rel=0.01)


def test_a_stencil_task_needs_its_tile_and_its_neighbours_borders():
    graph = graphs.stencil(2, 3, 2, jitter=0)
    inputs = {source: size for source, target, size in list_edges(graph) if target == "step_1_0_1"}
    assert inputs == {"step_0_0_1": 16384, "step_0_0_0": 256, "step_0_0_2": 256, "step_0_1_1": 256}
    assert set(get_work(graph).values()) == {20_000}


@pytest.mark.parametrize(
    ("family", "arguments", "message"),
    [
        (graphs.sameprob, (0,), "at least 1"),
        (graphs.sameprob, (10, 1.5), "from 0 to 1"),
        (graphs.sameprob, (1_000_000, 0.5), "edges; the limit is 50,000,000"),
        (graphs.samepred, (10**400,), "tasks; the limit"),
        (graphs.samepred, (10, -1), "not below 0"),
        (graphs.fft, (12,), "power of two"),
        (graphs.fft, (2**40,), "tasks; the limit"),
        (graphs.cholesky, (1000,), "tasks; the limit"),
        (graphs.stencil, (3, 0, 3), "columns must be at least 1"),
    ],
)
def test_impossible_sizes_are_refused(family, arguments, message):
    with pytest.raises(InputError, match=message):
        family(*arguments)


def test_the_bundled_example_is_as_documented():
    graph = graphs.read_graph(Path(__file__).parents[2] / "examples" / "app1000.stg")
    assert (graph.task_count, graph.edge_count, graph.critical_path_cycles) == (1000, 3986, 79_000)

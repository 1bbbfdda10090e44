import pytest
from hypothesis import given

from manywatt.chip import Chip
from manywatt.graphs import TaskGraph
from manywatt.mapping.features import graph_features
from tests.graphs.helpers import build_graph, draw_shuffled_dags


def test_features_match_known_values():
    # a runs 0-2; b 2-10; c and d 2-6 with slack 4; e 10-12; f, alone, 0-8 with slack 4.
    edges = [(0, 1, 0), (0, 2, 0), (0, 3, 0), (1, 4, 0), (2, 4, 0), (3, 4, 0), (0, 4, 0)]
    chip = Chip(levels={"voltages": [0.8, 1.4], "frequencies": [0.25, 0.45, 0.5, 0.75, 1.0]})
    # 0.8 V reaches only 0.478, so c and d need (1.4 V, 0.5), and f (1.4 V, 0.75).
    power_w = (3 * 0.1 + 2 * 0.05 + 0.075) / 6
    assert graph_features(build_graph([2, 8, 4, 4, 2, 8], edges), chip) == pytest.approx(
        {
            "critical_path_cycles": 12,
            "parallelism": 28 / 12,
            "traffic_edges": 7,
            "total_slack_cycles": 12,
            "total_work_cycles": 28,
            "width": 4,
            "core_task_density": 4 / 6,
            "vfd_density": (1 / 3 + 3 / 3) / 2,
            "power_task_density_w": power_w,
            "max_times_parent": 4,
            "mean_times_parent": 7 / 4,
            "max_times_child": 4,
            "mean_times_child": 7 / 4,
        }
    )


def test_a_fork_has_one_parent_and_slack_lowers_the_voltage():
    features = graph_features(TaskGraph.from_arrays([0, 100, 1], [0, 0], [1, 2]), Chip())
    assert (features["max_times_parent"], features["max_times_child"]) == (2, 1)
    lowest_w = 0.1 * (0.6 / 1.4) ** 2 * 0.15
    assert features["power_task_density_w"] == pytest.approx((0.1 + 2 * lowest_w) / 3)


@given(draw_shuffled_dags())
def test_width_is_the_busiest_cycle_of_the_earliest_schedule(dag):
    graph = build_graph(*dag)
    work, start = graph.work_cycles, [0] * graph.task_count
    for source, target in zip(graph.edge_source, graph.edge_target, strict=True):
        start[target] = max(start[target], start[source] + work[source])
    busy = [sum(s <= t < s + w for s, w in zip(start, work, strict=True)) for t in range(120)]
    assert graph_features(graph, Chip())["width"] == max(busy)


@given(draw_shuffled_dags())
def test_ratios_do_not_depend_on_the_unit_of_time(dag):
    work, edges = dag
    unscaled = graph_features(build_graph(work, edges), Chip())
    scaled = graph_features(build_graph([cycles * 0.1 for cycles in work], edges), Chip())
    for name, value in unscaled.items():
        scale = 0.1 if name.endswith("_cycles") else 1
        assert scaled[name] == pytest.approx(value * scale, abs=1e-9)

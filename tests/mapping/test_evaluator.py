"""The evaluator against analytically derived cases and the checker's separate arithmetic."""

from dataclasses import replace

import numpy as np
import pytest

from manywatt.chip import Chip, Core, Islands, Sleep
from manywatt.mapping import (
    build_design,
    check,
    create_solution,
    evaluate_solution,
    map_graph,
    pose,
    read_design,
    write_design,
)
from tests.mapping.cases import (
    build_graph,
    build_level_solution,
    build_mesh,
    pose_without_variation,
)
from tests.mapping.cluster_cases import (
    draw_cluster_chip,
    draw_cluster_solution,
    draw_profiled_graph,
)

POINTS = [
    {"frequency_hz": 1e9, "busy_w": 1.0, "idle_w": 0.1},
    {"frequency_hz": 2e9, "busy_w": 4.0, "idle_w": 0.5},
]


def expect_close(expected):
    return pytest.approx(expected, rel=1e-12, abs=0)


def build_cluster(name="a", **keys):
    return {"name": name, "core_count": 2, "operating_points": POINTS, **keys}


def test_a_cluster_drains_and_idles_at_the_earlier_point_before_it_switches():
    chip = Chip(
        clusters=[build_cluster(core_count=3, switch_s=0.5, switch_j=7, off_w=0.01)], base_power_w=2
    )
    problem = pose(build_graph([2e9, 1e9, 2e9]), chip=chip)
    result = evaluate_solution(problem, create_solution([0, 1, 1], [0, 0, 1]))
    assert result.timing.start.tolist() == [0, 0, 2.5]
    idle_j = (0.5 * 0.1 + 1 * 0.5) + 1.5 * 0.1
    assert result.energy == expect_close((2 + 1 + 4, idle_j, 0, 0, 0, 7, 3.5 * 2.01))
    assert result.peak_power_w == expect_close(4 + 0.5 + 2.01 + 7 / 3.5)


@pytest.mark.parametrize(("transition_s", "gap_j"), [(1, 0.05 + 2 * 0.01), (3, 0.05), (3.1, 0.3)])
def test_a_core_sleeps_through_a_gap_that_is_long_enough(transition_s, gap_j):
    sleep = {"power_w": 0.01, "transition_s": transition_s, "transition_j": 0.05}
    problem = pose(build_graph([4e9, 1e9]), chip=Chip(clusters=[build_cluster(sleep=sleep)]))
    assert evaluate_solution(problem, create_solution([0, 1], 0)).energy_j == expect_close(
        5 + gap_j
    )


@pytest.mark.parametrize(
    ("noc", "starts_s"), [("ideal", [0, 3.25, 3.25]), ("contention", [0, 3.25, 5.25])]
)
def test_the_bus_carries_one_message_at_a_time(noc, starts_s):
    link = {"latency_s": 0.25, "bytes_per_s": 50, "message_j": 3, "byte_j": 0.5}
    chip = Chip(clusters=[build_cluster(), build_cluster("b")], interconnect=link)
    problem = pose(build_graph([1e9] * 3, [(0, 1), (0, 2)], 100), chip=chip, noc=noc)
    result = evaluate_solution(problem, create_solution([0, 2, 3], [0, 2, 2]))
    assert (result.timing.start.tolist(), result.energy.network_j) == (starts_s, 2 * 53)


@pytest.mark.parametrize("noc", ["ideal", "contention"])
def test_a_mesh_pays_for_crossings_and_rails_and_sleeps(noc, tmp_path):
    islands = Islands(crossing_cycles=20, crossing_flit_j=1e-9, rail_w=0.25)
    chip = build_mesh(
        2, islands=islands, core=Core(sleep=Sleep(transition_s=1e-7, transition_j=1e-10))
    )
    problem = pose_without_variation(build_graph([1000, 350], [(0, 1)], 40), chip, noc=noc)
    design = build_design(
        problem, build_level_solution(problem, [0, 1], [1.4, 0.7], [1, 0.35]), "manual"
    )
    assert design.makespan_s == expect_close(2033e-9)
    assert design.energy[3:] == expect_close((10 * (3.2e-12 + 1e-9), 2e-10, 0, 0.5 * 2033e-9))
    write_design(design, tmp_path / "design.json")
    assert check(tmp_path / "design.json").faults == ()


@pytest.mark.parametrize("seed", range(60))
def test_the_checker_agrees_on_random_solutions_for_clusters(seed, tmp_path):
    rng = np.random.default_rng(seed)
    chip = draw_cluster_chip(rng)
    graph = draw_profiled_graph(rng, chip)
    if seed % 3 == 0:
        release_s = rng.uniform(0, 3e-3, graph.task_count)
        graph = replace(graph, release_s=release_s, deadline_s=release_s + 8e-3)
    problem = pose(graph, chip=chip, noc=("ideal", "contention")[seed % 2])
    design = build_design(problem, draw_cluster_solution(rng, problem), "random")
    write_design(design, tmp_path / "design.json")
    assert check(tmp_path / "design.json").faults == ()
    saved = read_design(tmp_path / "design.json")
    assert saved.evaluation.energy_j == pytest.approx(design.energy_j, rel=1e-9, abs=0)
    assert saved.peak_power_w >= saved.average_power_w * (1 - 1e-9)
    assert check(map_graph(problem, method="heft").design).faults == ()

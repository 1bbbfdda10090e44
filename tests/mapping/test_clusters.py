"""The optimiser, the baselines and the lower bound on chips of clusters."""

import math
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from manywatt.chip import Chip
from manywatt.errors import InputError
from manywatt.graphs import Profile, TaskGraph, layrpred
from manywatt.mapping import SolverOptions, check, evaluate_solution, map_graph, pose
from manywatt.mapping.bound.clusters import bound_cluster_energy, generate_relaxed_settings
from manywatt.mapping.model.problem import Constraints
from manywatt.mapping.solvers.clusters import solve_clusters
from manywatt.mapping.solvers.clusters.settings import ClusterSettings
from manywatt.mapping.solvers.heft import solve_heft, solve_heft_slowest
from manywatt.thermal import Floorplan, Layer, Package
from tests.mapping.cases import build_graph
from tests.mapping.cluster_cases import draw_cluster_problem
from tests.mapping.cluster_exact import enumerate_best_rank, solve_chain_milp
lazy from benchmarks.accuracy.clusters_instances import generate_instance

CUBIC_POINTS = (1, 1), (2, 8), (4, 64)


def build_cluster(name, points, **keys):
    """Each point is gigahertz, busy watts and optionally idle watts."""
    points = [
        {"frequency_hz": ghz * 1e9, "busy_w": busy_w, "idle_w": sum(idle_w)}
        for ghz, busy_w, *idle_w in points
    ]
    return {"name": name, "operating_points": points, **keys}


def build_chain(work):
    return build_graph(work, [(task, task + 1) for task in range(len(work) - 1)])


def optimize_problem(problem, effort=0.1):
    return evaluate_solution(problem, solve_clusters(problem, SolverOptions(effort)))


def approximate_value(expected, rel=1e-9):
    return pytest.approx(expected, rel=rel, abs=0)


@cache
def enumerate_tiny_problem(seed):
    problem = draw_cluster_problem(np.random.default_rng(seed), 4, max_cores=2, max_points=2)
    return problem, enumerate_best_rank(problem)


@pytest.mark.parametrize("seed", range(12))
def test_optimiser_matches_enumeration(seed):
    problem, expected = enumerate_tiny_problem(seed)
    tolerated = [value * (1 + 1e-9) for value in expected[:4]]
    assert [*optimize_problem(problem, effort=0.3).rank[:4]] <= tolerated


@pytest.mark.parametrize("seed", range(12))
def test_bound_is_below_every_feasible_design(seed):
    problem = replace(
        enumerate_tiny_problem(seed)[0], objective="energy", constraints=Constraints()
    )
    rank = min(enumerate_best_rank(problem), optimize_problem(problem, effort=0.05).rank)
    assert rank.is_feasible
    assert 0.3 * rank.energy_j < bound_cluster_energy(problem) <= rank.energy_j


@pytest.mark.parametrize(("dvfs", "expected_j"), [("static", 8.0), ("task", 5.0)])
def test_only_per_task_dvfs_mixes_points(dvfs, expected_j):
    chip = Chip(clusters=[build_cluster("a", CUBIC_POINTS)])
    result = map_graph(
        pose(build_chain([1e9, 1e9]), chip=chip, deadline_s=1.5, dvfs=dvfs), effort=0.2
    )
    assert result.design.energy_j == approximate_value(expected_j)
    assert result.design.lower_bound_j == approximate_value(expected_j, rel=5e-3)
    assert result.baselines["full speed"].metrics.energy_j == approximate_value(32)
    assert result.baselines["best"].method == "heft-slowest"
    assert result.baselines["best"].metrics.energy_j == approximate_value(8)


@pytest.mark.parametrize(
    ("points", "base_power_w", "expected_j"), [(((1, 3), (2, 4)), 0, 2), (CUBIC_POINTS, 20, 14)]
)
def test_slowest_point_is_not_always_best(points, base_power_w, expected_j):
    chip = Chip(clusters=[build_cluster("a", points)], base_power_w=base_power_w)
    problem = pose(build_chain([5e8, 5e8]), chip=chip, deadline_s=math.inf)
    assert optimize_problem(problem).energy_j == approximate_value(expected_j)
    assert 0.98 * expected_j < bound_cluster_energy(problem) <= expected_j


def test_bound_is_infinite_if_no_design_meets_the_deadline():
    chip = Chip(clusters=[build_cluster("a", CUBIC_POINTS)])
    for graph in (build_chain([4e9, 4e9]), build_graph([4e9, 4e9])):
        assert bound_cluster_energy(pose(graph, chip=chip, deadline_s=1.5)) == math.inf
        assert bound_cluster_energy(pose(graph, chip=chip, deadline_s=2)) <= 128


def test_bound_knows_that_a_critical_path_holds_the_shared_clock():
    """Tasks 0 and 1 fill the deadline at 2 GHz, so task 2 cannot have the cheaper 1 GHz."""
    chip = Chip(clusters=[build_cluster("a", CUBIC_POINTS[:2], core_count=2)])
    problem = pose(build_graph([2e9, 2e9, 1e9], [(0, 1)]), chip=chip, deadline_s=2)
    assert optimize_problem(problem).energy_j == approximate_value(20)
    assert 19.8 < bound_cluster_energy(problem) <= 20


def test_relaxed_settings_are_distinct():
    """Base power makes the bound depend on the makespan, which the settings do not include."""
    clusters = [build_cluster(name, CUBIC_POINTS, core_count=2) for name in "ab"]
    chip = Chip(clusters=clusters, base_power_w=20)
    problem = pose(build_graph([1e9, 2e9, 3e9], [(0, 1)]), chip=chip, deadline_s=10)
    keys = [ClusterSettings(*pair).key for pair in generate_relaxed_settings(problem, 0.2)][:4]
    assert len(set(keys)) == 4


def test_critical_task_displaces_others_from_a_full_cluster(reference_data):
    """A critical task of 30% of the deadline needs the fast cluster. CP-SAT proved the optimum."""
    energy_j = optimize_problem(generate_instance(16), effort=0.5).energy_j
    assert energy_j == approximate_value(0.00668174, rel=5e-3)


def test_chain_with_overheads_matches_the_milp():
    rng, overheads = np.random.default_rng(0), {"switch_s": 0.01, "switch_j": 0.05}
    clusters = [
        build_cluster(name, [(ghz, scale * ghz**2) for ghz in (0.6, 1, 1.5)], **overheads)
        for name, scale in (("a", 1), ("b", 1.2))
    ]
    chip = Chip(
        clusters=clusters, interconnect={"latency_s": 0.02, "message_j": 0.1}, base_power_w=0.1
    )
    task, core_type = np.divmod(np.arange(20), 2)
    profile = Profile.from_columns("ab", task, core_type, cycles=rng.uniform(2e8, 2e9, 20))
    problem = pose(replace(build_chain([1e9] * 10), profile=profile), chip=chip, deadline_s=7.5)
    assert optimize_problem(problem).energy_j == approximate_value(
        solve_chain_milp(problem), rel=2e-5
    )


def test_tasks_are_delayed_to_make_one_gap_worth_sleeping_in():
    """Tasks of 1 s are released every 2 s, so no gap reaches the sleep's 3 s without delays."""
    count, sleep = 40, {"transition_s": 3, "transition_j": 0.1}
    chip = Chip(clusters=[build_cluster("a", [(1, 2, 1)], sleep=sleep)])
    graph = replace(build_chain([1e9] * count), release_s=2.0 * np.arange(count))
    problem = pose(graph, chip=chip, deadline_s=2 * count - 1)
    assert evaluate_solution(problem, solve_heft(problem)).energy_j == approximate_value(
        3 * count - 1
    )
    assert optimize_problem(problem, effort=0.01).energy_j == approximate_value(2 * count + 0.1)


@pytest.mark.parametrize("noc", ["ideal", "contention"])
def test_power_cap_is_met_by_delaying_tasks(noc):
    """Two of the eight cores may run at a time, and the deadline leaves them 15% of slack."""
    clusters = [build_cluster(name, [(1, 1)], core_count=4) for name in "ab"]
    chip, shape = Chip(clusters=clusters, interconnect={"bytes_per_s": 1e6}), layrpred(60, seed=1)
    tasks = np.arange(60)
    profile = Profile.from_columns("ab", tasks, tasks % 2, cycles=1e9)
    graph = TaskGraph.from_arrays([1e9] * 60, shape.edge_source, shape.edge_target, 1e4)
    problem = pose(replace(graph, profile=profile), chip=chip, deadline_s=34.5, noc=noc)
    result = map_graph(problem, peak_power_w=2.5, effort=0.05)
    assert (result.misses, result.design.peak_power_w) == ([], approximate_value(2))
    assert check(result.design).faults == ()


def test_deadline_is_met_on_a_congested_bus():
    clusters = [build_cluster(f"c{index}", CUBIC_POINTS, core_count=2) for index in range(4)]
    chip, shape = Chip(clusters=clusters, interconnect={"bytes_per_s": 1e6}), layrpred(60, seed=2)
    graph = TaskGraph.from_arrays([1e9] * 60, shape.edge_source, shape.edge_target, 1e5)
    result = map_graph(pose(graph, chip=chip, deadline_s=11), effort=0.1)
    assert result.misses == []
    assert result.design.energy_j < 0.8 * result.baselines["best"].metrics.energy_j


def test_temperature_limit_moves_work_off_the_hot_cluster():
    """The efficient cluster is 16 times smaller, so it is far hotter for the same work."""
    sides_m = np.array([0.5e-3, 2e-3])
    floorplan = Floorplan(("small", "large"), np.array([0, 2e-3]), np.zeros(2), sides_m, sides_m)
    die = Layer("die", 150e-6, 100, powered=True, floorplan=floorplan)
    clusters = [build_cluster("small", [(1, 1)]), build_cluster("large", [(1, 1.2)])]
    options = {"chip": Chip(clusters=clusters), "package": Package((die,), grid_shape=(8, 16))}
    graph = build_graph([1e5] * 40)
    free = optimize_problem(pose(graph, deadline_s=4.5e-3, **options), effort=0.02)
    ambient_k = options["package"].ambient_k
    limit_k = ambient_k + 0.6 * (free.peak_temperature_k - ambient_k)
    limited = optimize_problem(
        pose(graph, deadline_s=4.5e-3, max_temperature_k=limit_k, **options), effort=0.05
    )
    assert limited.rank.is_feasible
    assert limit_k - 0.1 * (limit_k - ambient_k) < limited.peak_temperature_k <= limit_k
    assert free.energy_j < limited.energy_j < 1.12 * free.energy_j


def build_named_point_problem(cluster_names, dvfs):
    """Task 0 runs only at the point "low", and task 1 only at "high"."""
    points = [{"name": "low"}, {"name": "high"}]
    clusters = [
        {"name": name, "core_type": "t", "operating_points": points} for name in cluster_names
    ]
    profile = Profile.from_columns(
        "t", [0, 1], [0, 0], time_s=[2, 1], power_w=1, operating_point=["low", "high"]
    )
    graph = replace(build_chain([1, 1]), profile=profile)
    return pose(graph, chip=Chip(clusters=clusters), dvfs=dvfs)


@pytest.mark.parametrize("solver", [solve_heft, solve_heft_slowest, solve_clusters])
@pytest.mark.parametrize(("cluster_names", "dvfs"), [("a", "task"), ("ab", "static")])
def test_tasks_may_run_at_different_points_only(solver, cluster_names, dvfs):
    problem = build_named_point_problem(cluster_names, dvfs)
    assert evaluate_solution(
        problem, solver(problem, SolverOptions(0.05))
    ).makespan_s == approximate_value(3)


def test_static_dvfs_refuses_tasks_that_need_two_points_of_one_cluster():
    with pytest.raises(InputError, match="Use per-task DVFS"):
        build_named_point_problem("a", "static")

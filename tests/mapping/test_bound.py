import itertools
import math

import networkx as nx
import numpy as np
import pytest

from manywatt.chip import Chip, Die, create_uniform_die, draw_die, read_die
from manywatt.errors import InputError
from manywatt.graphs import TaskGraph, layrprob, read_graph, sameprob
from manywatt.mapping import pose, sweep
from manywatt.mapping.bound import lower_bound_j
from manywatt.mapping.bound.cases import Case
from manywatt.mapping.bound.certificate import LagrangeMultipliers, evaluate_dual
from manywatt.mapping.bound.dual_ascent import create_ascent_state, inherit_ascent_state
from manywatt.mapping.bound.modes import build_modes
from manywatt.mapping.bound.network import compute_cut_bound
from manywatt.mapping.bound.precedence import build_precedence
from manywatt.mapping.model.cost_tables import build_cost_model
from tests.mapping.cases import build_mesh
from tests.mapping.exact import draw_tiny_problem, enumerate_optimum

NOMINAL_ONLY = {"voltages": [1.4], "frequencies": [1.0]}


@pytest.fixture(scope="module")
def solved_problems():
    problems = [draw_tiny_problem(seed) for seed in range(120)]
    return [(problem, enumerate_optimum(*problem)) for problem in problems]


def test_the_bound_is_below_the_exact_optimum_and_close_to_it(solved_problems):
    ratios = []
    for problem, best_j in solved_problems:
        bound_j = lower_bound_j(*problem)
        assert bound_j <= best_j
        if best_j < math.inf:
            ratios.append(bound_j / best_j)
    assert np.median(ratios) > 0.98
    assert np.quantile(ratios, 0.1) > 0.8


def test_arbitrary_multipliers_give_a_valid_bound(solved_problems):
    rng = np.random.default_rng(0)
    for (graph, die, deadline_s), best_j in solved_problems:
        modes, precedence = (
            build_modes(build_cost_model(graph, die), die.threshold_v),
            build_precedence(graph, build_cost_model(graph, die), deadline_s * 1e9),
        )
        case = Case.cover_all_designs(len(modes.first) - 1, 1).build_relaxation(precedence, modes)
        if case is None:
            assert best_j == math.inf
            continue
        initial_state = create_ascent_state(precedence, modes)
        _, multipliers, _, minimizers, *_ = inherit_ascent_state(
            initial_state, case, 5, initial_state.base_multiplier
        )
        for scale in (0.001, 0.01, 0.1):
            random_multipliers = LagrangeMultipliers(
                *(rng.exponential(scale, part.shape) for part in multipliers)
            )
            assert evaluate_dual(case, random_multipliers, minimizers)[0] * deadline_s <= best_j


@pytest.mark.parametrize("noc", ["ideal", "contention"])
@pytest.mark.parametrize("max_voltages", [1, 2, 5])
def test_the_bound_is_below_every_configuration_that_meets_the_deadline(noc, max_voltages):
    chip = Chip(mesh={"columns": 6, "rows": 6}, levels={"max_voltages": max_voltages})
    problem = pose(layrprob(60, 0.1, layers=6, seed=max_voltages), chip=chip, noc=noc)
    runs = sweep(problem)
    best_j = runs.energy_j[runs.meets_deadline].min()
    assert 0.4 * best_j < lower_bound_j(problem.graph, problem.die, problem.deadline_s) <= best_j


def test_the_bound_includes_idle_energy():
    """Eight cores are needed for a tenth of the time, and idle for the rest."""
    graph = TaskGraph.from_arrays([9000] + [1000] * 8, [0] * 8, range(1, 9), 0)
    die = create_uniform_die(build_mesh(8, levels=NOMINAL_ONLY))
    best_j = 0.09 * 17e-6 + 8 * 0.02 * 10e-6
    assert 0.9 * best_j < lower_bound_j(graph, die, 10e-6) <= best_j


def test_the_one_good_core_is_not_used_twice():
    graph = TaskGraph.from_arrays([1000] * 4, [], [])
    die = Die(build_mesh(4, levels=NOMINAL_ONLY), np.array([0.45, 0.35, 0.35, 0.35]))
    best_j = enumerate_optimum(graph, die, 1e-6)
    assert 0.99 * best_j < lower_bound_j(graph, die, 1e-6) <= best_j


def test_core_capacity_sets_the_minimum_voltage():
    graph = TaskGraph.from_arrays([1000] * 400, [], [])
    die = create_uniform_die(
        build_mesh(4, levels={"voltages": [0.7, 1.0, 1.4], "frequencies": [0.3, 0.6, 1]})
    )
    best_j = 4 * (0.1 * 0.6 + 0.01) * (1.0 / 1.4) ** 2 * 100e-6 / 0.6
    assert 0.999 * best_j < lower_bound_j(graph, die, 100e-6 / 0.6, effort=0) <= best_j


def test_the_bound_includes_message_latency():
    """One branch of the fork must wait for its message, so some task needs the high voltage."""
    graph = TaskGraph.from_arrays([1000] * 3, [0, 0], [1, 2], 3600)
    die = create_uniform_die(
        build_mesh(2, levels={"voltages": [1.0, 1.4], "frequencies": [0.65, 1.0]})
    )
    zero_byte_graph = TaskGraph.from_arrays([1000] * 3, [0, 0], [1, 2], 0)
    assert 1.1 * enumerate_optimum(zero_byte_graph, die, 3.1e-6) < lower_bound_j(graph, die, 3.1e-6)
    assert lower_bound_j(graph, die, 3.1e-6) <= enumerate_optimum(graph, die, 3.1e-6)


def test_the_cut_bound_is_exact_for_a_complete_graph():
    """Three parts of four tasks keep 18 of the 66 edges."""
    graph = TaskGraph.from_arrays([10] * 12, *np.triu_indices(12, 1))
    assert compute_cut_bound(graph, np.ones(66), 40) == pytest.approx(48, rel=1e-9)


@pytest.mark.parametrize("seed", range(20))
def test_the_cut_bound_is_below_every_partition(seed):
    rng = np.random.default_rng(seed)
    work = np.r_[1, rng.choice([0, 1e-6, 1, 2, 3], 5)]
    graph = TaskGraph.from_arrays(work, *np.nonzero(np.triu(rng.random((6, 6)) < 0.8, 1)))
    hop_j, core_cycles = rng.random(graph.edge_count), work.max() * rng.uniform(1, 2)
    task_core = np.array(list(np.ndindex(1, 2, 3, 4, 5, 6)))
    core_work = (task_core[:, None] == np.arange(6)[:, None]) @ work
    cut_j = (task_core[:, graph.edge_source] != task_core[:, graph.edge_target]) @ hop_j
    min_cut_j = cut_j[core_work.max(axis=1) <= core_cycles].min()
    assert compute_cut_bound(graph, hop_j, core_cycles) <= min_cut_j


def test_the_bound_includes_network_energy():
    """Each of two cores must run one producer and one consumer, so two messages cross."""
    graph = TaskGraph.from_arrays([1000] * 4, [0, 0, 1, 1], [2, 3, 2, 3], 4)
    chip = build_mesh(2, levels=NOMINAL_ONLY, noc={"flit_hop_j": 1e-7, "flit_bytes": 4})
    die = create_uniform_die(chip)
    best_j = enumerate_optimum(graph, die, 2.01e-6)
    assert 0.99 * best_j < lower_bound_j(graph, die, 2.01e-6) <= best_j


def test_impossible_deadlines_give_infinity():
    graph = TaskGraph.from_arrays([1000] * 6, [], [])
    die = draw_die(build_mesh(2))
    assert lower_bound_j(graph, die, 0.99e-6) == math.inf
    assert lower_bound_j(graph, die, 2.5e-6) == math.inf
    assert lower_bound_j(graph, create_uniform_die(build_mesh(2), 1.5), 1.0) == math.inf
    assert lower_bound_j(graph, create_uniform_die(build_mesh(2)), 3e-6) < math.inf


def test_a_deadline_that_never_binds():
    graph, die, _ = draw_tiny_problem(1)
    assert lower_bound_j(graph, die, math.inf) == pytest.approx(
        enumerate_optimum(graph, die), 1e-6, abs=0
    )


@pytest.mark.parametrize("deadline_s", [0.0, -1.0, math.nan])
def test_a_deadline_must_be_positive(deadline_s):
    graph, die, _ = draw_tiny_problem(1)
    with pytest.raises(InputError, match="deadline"):
        lower_bound_j(graph, die, deadline_s)


def test_results_repeat_and_rise_with_effort():
    graph, die = sameprob(150, 0.05, seed=1), draw_die(Chip())
    deadline_s = 1.3e-9 * graph.critical_path_cycles
    bounds = [
        lower_bound_j(graph, die, deadline_s, effort=effort) for effort in (0, 0.01, 0.2, 0.2)
    ]
    assert 0 < bounds[0] < bounds[1] < bounds[2] == bounds[3]
    assert lower_bound_j(graph, die, deadline_s, should_stop=lambda: True) == bounds[0]


@pytest.mark.parametrize(("voltage_count", "limit"), [(1, 2), (7, 1), (7, 2), (8, 4), (5, 5)])
def test_splitting_reaches_every_set_of_voltages_once(voltage_count, limit):
    open_cases, voltage_sets = [Case.cover_all_designs(voltage_count, limit)], []
    while open_cases:
        case = open_cases.pop()
        if case.voltages_are_fixed:
            voltage_sets.append(case.lowest)
        else:
            open_cases += case.split_voltages()
    expected = itertools.combinations(range(voltage_count), min(limit, voltage_count))
    assert sorted(voltage_sets) == list(expected)


def test_the_edges_are_the_transitive_reduction():
    graph = sameprob(200, 0.1, seed=3)
    full_graph = nx.DiGraph(
        zip(graph.edge_source.tolist(), graph.edge_target.tolist(), strict=True)
    )
    reduced = build_precedence(graph, pose(graph).costs, 1.0)
    reduced_edges = zip(reduced.source.tolist(), reduced.target.tolist(), strict=True)
    assert sorted(reduced_edges) == sorted(nx.transitive_reduction(full_graph).edges)


def test_a_partial_reduction_keeps_no_parallel_edges(monkeypatch):
    """The proof needs that: two messages between one pair of tasks can both be free."""
    monkeypatch.setattr("manywatt.mapping.transitive_reduction._MAX_STEPS", 1)
    graph = TaskGraph.from_arrays([1] * 99, [0, 0], [98, 98])
    reduced = build_precedence(graph, pose(graph).costs, 1.0)
    assert reduced.source.tolist() == [0]


def test_the_bound_is_near_a_checked_design(reference_data):
    graph = read_graph(reference_data / "graphs/stg/300/rand0065.stg")
    die = read_die(reference_data / "graphs/reference-die.csv")
    assert 0.78 < lower_bound_j(graph, die, 6.96e-4) / 2.0202e-4 < 1


def test_the_bound_of_a_long_chain_is_within_5_percent_of_one_core():
    graph = TaskGraph.from_arrays([1000] * 2000, range(1999), range(1, 2000))
    die, deadline_s = create_uniform_die(build_mesh(4)), 2e-3 / 0.85
    # One core at 1.2 V and 0.85 of the nominal frequency just meets the deadline.
    one_core_j = (0.1 * 0.85 + 0.01) * (1.2 / 1.4) ** 2 * deadline_s
    assert 0.95 * one_core_j < lower_bound_j(graph, die, deadline_s, effort=0) <= one_core_j

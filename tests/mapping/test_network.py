import numpy as np
import pytest

from manywatt.mapping import check, pose
from manywatt.mapping.evaluation.design import build_design
from tests.mapping.cases import (
    build_congested_design,
    build_graph,
    build_level_solution,
    build_mesh,
    pose_without_variation,
)
from tests.mapping.flits import simulate_flits


def place_tasks(graph, chip, sites, noc="contention", seed=0):
    """Task i alone on sites[i], at the nominal level."""
    die, ones = pose_without_variation(graph, chip).die, np.ones(len(sites))
    problem = pose(graph, die=die, deadline_s=1.0, noc=noc, seed=seed)
    design = build_design(problem, build_level_solution(problem, sites, 1.4 * ones, ones), "manual")
    assert check(design).valid
    return design


def get_start_cycles(design):
    return np.rint(design.start_s * 1e9).tolist()


@pytest.mark.parametrize("noc", ["ideal", "contention"])
def test_a_lone_message_takes_its_hops_and_its_flits(noc):
    # From (0, 0, 0) to (2, 1, 1) is four hops; 41 bytes are 11 flits.
    design = place_tasks(build_graph([100, 100], [(0, 1)], 41), build_mesh(3, 2, 2), [0, 11], noc)
    assert get_start_cycles(design) == [0, 100 + 4 * 3 + 11]
    assert design.energy.network_j == pytest.approx(4 * 11 * 3.2e-12, rel=1e-12, abs=0)


def test_an_empty_message_is_free():
    design = place_tasks(build_graph([100, 100], [(0, 1)], 0), build_mesh(5), [0, 4])
    assert (get_start_cycles(design), len(design.link_loads.flits)) == ([0, 100], 0)


def test_messages_queue_for_a_link_and_the_more_urgent_goes_first():
    design = place_tasks(build_graph([100, 5, 50], [(0, 1), (0, 2)], 40), build_mesh(3), [0, 1, 2])
    assert get_start_cycles(design) == [0, 100 + 10 + 3 + 10, 100 + 6 + 10]
    assert design.link_loads.flits.tolist() == [20, 10]
    assert (simulate_flits(design) == np.rint(design.finish_s * 1e9)).all()


def test_a_message_waits_in_the_middle_of_its_route():
    # Task 1 holds the link from 1 to 2 from cycle 100 to 120; task 0's message requests it at 104.
    graph = build_graph([101, 100, 5], [(0, 2), (1, 2)], 80)
    design = place_tasks(graph, build_mesh(3), [0, 1, 2])
    assert np.rint(design.messages.start_s * 1e9).tolist() == [101, 120, 100]
    assert get_start_cycles(design)[2] == 120 + 3 + 20
    assert (simulate_flits(design) == np.rint(design.finish_s * 1e9)).all()


def test_links_are_directed():
    design = place_tasks(build_graph([100] * 4, [(0, 2), (1, 3)], 400), build_mesh(4), [0, 3, 2, 1])
    assert get_start_cycles(design) == [0, 0, 206, 206]


@pytest.mark.parametrize("seed", range(6))
def test_a_message_takes_the_less_loaded_route(seed):
    # The urgent message fills the link along x, so the diagonal one goes along y first.
    graph = build_graph([100, 50, 5], [(0, 1), (0, 2)], 40)
    design = place_tasks(graph, build_mesh(2, 2), [0, 1, 3], seed=seed)
    assert design.messages.to_site.tolist() == [1, 2, 3]
    assert get_start_cycles(design) == [0, 113, 116]


def test_the_seed_breaks_ties_among_all_six_routes():
    graph, chip = build_graph([1, 1], [(0, 1)], 4), build_mesh(2, 2, 2)
    routes = {
        tuple(place_tasks(graph, chip, [0, 7], seed=seed).messages.to_site) for seed in range(40)
    }
    assert len(routes) == 6


@pytest.mark.parametrize("edge_bytes", [16, 256])
def test_makespans_agree_with_a_flit_by_flit_simulation(edge_bytes):
    designs = [build_congested_design(seed, edge_bytes) for seed in range(4)]
    ratios = [design.makespan_s * 1e9 / simulate_flits(design).max() for design in designs]
    assert ratios == pytest.approx([1] * 4, abs=0.02 if edge_bytes == 16 else 0.15)

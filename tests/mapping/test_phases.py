"""For each option, a hand-computed case that distinguishes it from the phase's other options."""

import numpy as np
import pytest

from manywatt.chip import Levels
from manywatt.mapping import pose, sweep
from manywatt.mapping.model.topology import select_cores
from manywatt.mapping.solvers.five_phase.core_reduction import reduce_cores
from manywatt.mapping.solvers.five_phase.domains import (
    Domains,
    LevelTable,
    Windows,
    build_level_table,
    form_domains,
)
from manywatt.mapping.solvers.five_phase.layout import (
    CoreAllocation,
    allocate_cores,
    build_layout,
    order_domains,
    order_sites_compactly,
)
from manywatt.mapping.solvers.five_phase.level_reduction import reduce_levels
from manywatt.mapping.solvers.five_phase.levels import assign_core_levels, assign_levels
from manywatt.mapping.solvers.five_phase.paths import build_path_graph
from tests.mapping.cases import build_graph, build_mesh, pose_without_variation

TABLE = build_level_table(pose(build_graph([1]), deadline_s=1).costs)


def list_levels(domains):
    table, level = domains.levels, domains.task_level
    return list(zip(table.voltage[level].tolist(), table.frequency[level].tolist(), strict=True))


def assign_graph_levels(graph, horizon):
    paths = build_path_graph(pose(graph, deadline_s=1), np.zeros(graph.edge_count), horizon)
    return assign_levels(paths, graph.work_cycles, TABLE)


def test_each_task_takes_the_lowest_level_that_its_slack_allows():
    domains = assign_graph_levels(build_graph([1000, 500, 340, 10]), 1000)
    assert list_levels(domains) == [(1.4, 1.0), (0.85, 0.5), (0.7, 0.35), (0.6, 0.15)]


def test_tasks_on_one_path_share_its_slack():
    # Either task alone could run at 0.25 / 0.75, but together they need 0.5.
    domains = assign_graph_levels(build_graph([250, 250], [(0, 1)]), 1000)
    assert list_levels(domains) == [(0.85, 0.5)] * 2


def test_a_domain_has_its_peak_concurrency_in_cores():
    diamond = build_graph([100] * 5, [(0, 1), (0, 2), (0, 3), (1, 4), (2, 4), (3, 4)])
    assert len(assign_graph_levels(diamond, 600).core_level) == 3


@pytest.mark.parametrize(("horizon", "expected"), [(1000, [(0.85, 0.5)] * 2), (499, None)])
def test_tasks_on_one_core_share_its_slack(horizon, expected):
    graph = build_graph([250, 250])
    paths = build_path_graph(pose(graph, deadline_s=1), np.zeros(0), horizon)
    paths = paths._replace(task_core=np.zeros(2, np.int32))
    domains = assign_core_levels(paths, graph.work_cycles, TABLE, np.zeros(2, int))
    assert (domains and list_levels(domains)) == expected


def build_domains(spans, core_level, work_j=(1.0, 1.0, 1.0)):
    """Tasks as (core, start, finish, due), at equal speeds. An idle core costs 1 in all."""
    core, start, finish, due = np.array(spans, float).T.copy()
    ones = np.ones(3)
    table = LevelTable(
        np.arange(3), ones, ones, ones, np.array(work_j), ones / 30, np.zeros((2, 3), int)
    )
    windows = Windows(start, due, 30.0)
    return Domains(table, finish - start, windows, start, core.astype(int), np.array(core_level), 0)


# Core 0 is the lightest. Core 1 has room for its first task, and core 2 for its second.
SPLIT = [(0, 0, 5, 5), (0, 25, 30, 30), (1, 5, 30, 30), (2, 0, 25, 25)]


@pytest.mark.parametrize(
    ("spans", "core_level", "core_count"),
    [
        (SPLIT, [0, 1, 2], {"C2MD": 2, "C2SD": 3, "C2SC": 3, "VFDNC": 3}),
        (SPLIT, [0, 1, 1], {"C2MD": 2, "C2SD": 2, "C2SC": 3, "VFDNC": 3}),
        ([*SPLIT[:2], (1, 5, 25, 25)], [0, 1], {"C2MD": 1, "C2SD": 1, "C2SC": 1, "VFDNC": 2}),
    ],
    ids=["two domains", "two cores of one domain", "one core"],
)
def test_core_reductions_differ_in_where_tasks_may_go(spans, core_level, core_count):
    domains = build_domains(spans, core_level)
    assert {name: len(reduce_cores(domains, name).core_level) for name in core_count} == core_count


@pytest.mark.parametrize(("due", "core_count"), [(24, 2), (25, 1)])
def test_a_task_moves_only_within_its_slack(due, core_count):
    domains = reduce_cores(build_domains([(0, 0, 5, due), (1, 0, 20, 20)], [0, 1]), "C2MD")
    assert len(domains.core_level) == core_count


@pytest.mark.parametrize(("host_work_j", "core_count"), [(1.19, 1), (1.21, 2)])
def test_a_core_is_removed_only_if_energy_falls(host_work_j, core_count):
    # Moving 5 cycles of work must cost less than the idle core's 1. The long task has no slack.
    domains = build_domains([(0, 0, 5, 30), (1, 0, 20, 20)], [0, 1], (1.0, host_work_j, 1.0))
    assert len(reduce_cores(domains, "C2MD").core_level) == core_count


def form_domains_at_levels(*work_at_level):
    rows = list(zip(TABLE.voltage.tolist(), TABLE.frequency.tolist(), strict=True))
    work = np.array([float(work) for work, _ in work_at_level])
    task_level = np.array([rows.index(level) for _, level in work_at_level])
    start = np.zeros(len(work))
    return form_domains(TABLE, work, Windows(start, start, 1000.0), start, task_level)


@pytest.mark.parametrize(
    ("option", "expected"),
    [
        # Removal costs are in 0.1 nJ. Drop 0.9 V (144), 0.6 V (605), then frequency 0.2 (3).
        ("VFR", [(0.7, 0.3), (0.7, 0.3), (1.4, 0.55)]),
        # Drop frequency 0.3 (178), which takes its task to 0.9 V, then 0.9 V (763).
        ("FVR", [(0.6, 0.2), (1.4, 0.55), (1.4, 0.55)]),
        # Drop 0.9 V (144), frequency 0.55 (45), then 0.6 V (605).
        ("SVFR", [(0.7, 0.2), (0.7, 0.3), (1.4, 1.0)]),
    ],
)
def test_level_reductions_differ_in_what_they_drop_first(option, expected):
    work_at_level = (10_000, (0.6, 0.2)), (1000, (0.7, 0.3)), (100, (0.9, 0.55)), (100, (1.4, 1.0))
    reduced = reduce_levels(
        form_domains_at_levels(*work_at_level),
        option,
        Levels(max_frequencies=3),
    )
    assert list_levels(reduced) == [*expected, (1.4, 1.0)]


def render_layout(shape, cores, order, side):
    chip = build_mesh(side, side)
    problem = pose_without_variation(build_graph([1]), chip)
    sites = order_sites_compactly(problem)
    layout = build_layout(
        np.array(cores), np.array(order), select_cores(problem.costs.topology, sites), shape, 2
    )
    return ["".join(map(str, row)) for row in layout[np.argsort(sites)].reshape(side, side)]


def test_layout_shapes():
    assert render_layout("SDL", [8, 8], [0, 1], 4) == ["0000", "0000", "1111", "1111"]
    assert render_layout("ADL", [8, 8], [0, 1], 4) == ["0101", "0101", "0101", "0101"]
    assert render_layout("SQDL", [8, 8], [0, 1], 4) == ["0011", "0011", "0011", "0011"]
    assert render_layout("SDL", [3, 3, 3], [0, 2, 1], 3) == ["000", "222", "111"]


def test_layout_orders():
    # The highest domain exchanges most flits with the lowest, and that one with the middle one.
    graph = build_graph([1, 1, 1], [(0, 1), (0, 2), (1, 2)], [4, 400, 40])
    allocation = CoreAllocation(np.array([9, 5, 1]), np.ones(3, int), np.arange(3))
    tasks = pose(graph, deadline_s=1).tasks
    assert order_domains(allocation, tasks, "NOVFL").tolist() == [0, 1, 2]
    assert order_domains(allocation, tasks, "TOVFL").tolist() == [0, 2, 1]


def test_a_design_too_wide_is_fitted_to_the_chip():
    domains = form_domains_at_levels(*[(100, (0.6, 0.2))] * 6, *[(100, (1.4, 1.0))] * 2)
    assert allocate_cores(domains, 8).core_count.tolist() == [2, 6]
    assert allocate_cores(domains, 5).core_count.tolist() == [2, 3]
    single_core = allocate_cores(domains, 1)
    assert (TABLE.voltage[single_core.level].tolist(), single_core.task_domain.tolist()) == (
        [1.4],
        [0] * 8,
    )


def test_priorities():
    # On one core: task 0 has more children, and task 1 heads the longer path.
    graph = build_graph([10, 10, 10, 10, 100], [(0, 2), (0, 3), (1, 4)])
    runs = sweep(pose_without_variation(graph, build_mesh(1), deadline_s=1e-3))
    assert runs.design("VFDNC-VFR-SDL-NOVFL-CTP").start_s.argmin() == 0
    assert runs.design("VFDNC-VFR-SDL-NOVFL-STP").start_s.argmin() == 1


def test_nominal_matches_analytically_derived_values():
    # A fork of two on a row: the second branch waits 3 + 10 cycles for its message.
    graph = build_graph([100, 300, 200], [(0, 1), (0, 2)], 40)
    design = sweep(pose_without_variation(graph, build_mesh(4)), ["nominal"]).design()
    assert design.sites.tolist() == [0, 1]
    assert design.start_s * 1e9 == pytest.approx([0, 100, 113], rel=1e-12)
    assert design.energy == pytest.approx(
        (60e-9, 0.01 * 200e-9, 2 * 0.01 * 400e-9, 10 * 3.2e-12, 0, 0, 0), rel=1e-9, abs=0
    )

import math
from dataclasses import replace

import numpy as np
import pytest

from manywatt.chip import Chip
from manywatt.graphs import TaskGraph, layrpred
from manywatt.mapping import map_graph, pareto_curve, pose, sweep
from manywatt.report import mapping as report

MARKUP = "</script><b>"
GRAPH = TaskGraph.from_arrays(
    [1000, 4000, 3000, 500],
    [0, 0, 1, 2],
    [1, 2, 3, 3],
    names=["a", MARKUP, "$x^$", "日本"],
    notes=["One time unit is 1 cycle."],
)


@pytest.fixture(scope="module")
def result():
    chip = Chip(mesh={"columns": 5, "rows": 3, "layers": 2})
    return map_graph(pose(GRAPH, chip=chip), method="sweep", dies=20)


def test_a_name_like_markup_stays_text(result, tmp_path, browser):
    report.write_design_report(result, tmp_path / "design.html")
    visit = browser.visit(tmp_path / "design.html")
    assert MARKUP in visit.text
    assert GRAPH.notes[0] in visit.text
    assert not {"b", "script"} & set(visit.tags)
    assert (visit.console, visit.requests) == ([], [])
    assert visit.text.index("meets its deadline") < visit.text.index("Energy")


def test_the_chip_is_drawn_where_the_cores_are(result):
    design = result.design
    panels = report.domains_figure(design).axes
    drawn = np.array([axes.images[0].get_array().filled(np.nan) for axes in panels])
    x, y, z = design.chip.mesh.get_position(design.sites)
    assert np.isfinite(drawn).sum() == len(design.sites)
    assert [design.domains[int(index)].voltage for index in drawn[z, y, x]] == list(design.voltage)


def test_the_schedule_has_each_task_at_its_time(result):
    (axes,) = report.schedule_figure(result.design).axes
    assert axes.get_xlabel() == "Time (µs)"
    spans = [bar.get_extents().intervalx for bar in axes.collections[0].get_paths()]
    times_s = np.column_stack([result.design.start_s, result.design.finish_s])
    np.testing.assert_allclose(spans, times_s * 1e6)


def test_the_close_up_of_a_sweep_leaves_out_only_nominal(result):
    overview_axes, detail_axes = report.draw_sweep(result.sweep).axes
    drawn = [
        sum(len(collection.get_offsets()) for collection in axes.collections)
        for axes in (overview_axes, detail_axes)
    ]
    assert drawn == [145 + 2, 144 + 1]  # The best and nominal are marked besides.
    assert detail_axes.get_ylim()[1] < overview_axes.get_ylim()[1]


def test_a_loose_deadline_does_not_squeeze_the_figures(result):
    loose = map_graph(replace(result.problem, deadline_s=1.0), method="sweep", dies=5)
    for figure in (
        report.schedule_figure(loose.design),
        report.draw_sweep(loose.sweep),
        report.draw_yield(loose.replay),
    ):
        assert figure.axes[0].get_xlabel().endswith("(µs)")
        assert figure.axes[0].get_xlim()[1] < 1000


def test_a_missed_deadline_is_reported_as_a_warning(tmp_path):
    chip = Chip(
        mesh={"columns": 1, "rows": 1, "layers": 1}, variation={"systematic": 0, "random": 0}
    )
    problem = pose(GRAPH, chip=chip, deadline_s=1e-9, noc="ideal")
    late = map_graph(problem, config="nominal", dies=5)
    late = replace(late, design=replace(late.design, lower_bound_j=math.inf))
    report.write_design_report(late, tmp_path / "d.html")
    assert "No design on this die can meet" in (tmp_path / "d.html").read_text("utf-8")
    report.write_sweep_report(sweep(problem), tmp_path / "s.html")
    assert 'warning">The design misses its deadline' in (tmp_path / "d.html").read_text("utf-8")
    assert 'warning">No configuration meets' in (tmp_path / "s.html").read_text("utf-8")


def test_the_curve_sets_missed_deadlines_apart(result, tmp_path):
    curve = pareto_curve(result.problem, 3, shortest_s=1e-6, longest_s=1e-4, method="sweep")
    lines = {line.get_label(): line for line in report.draw_pareto(curve).axes[0].lines}
    np.testing.assert_allclose(lines["Missed"].get_xdata(), [1])
    np.testing.assert_allclose(lines["Design"].get_xdata(), [10, 100])
    report.write_pareto_report(curve, tmp_path / "curve.html")
    assert "tightest deadline that is met, 10 µs" in (tmp_path / "curve.html").read_text("utf-8")


def test_the_page_of_16000_tasks_is_under_5_mb(tmp_path):
    problem = pose(layrpred(16_000, 3, layers=20, seed=0))
    result = map_graph(problem, config="C2MD-SVFR-SDL-NOVFL-STP", dies=5)
    report.write_design_report(result, tmp_path / "design.html")
    assert "16,000 tasks" in (tmp_path / "design.html").read_text("utf-8")
    assert (tmp_path / "design.html").stat().st_size < 5e6


def test_a_mesh_that_fits_no_package_still_gets_its_page(tmp_path):
    problem = pose(GRAPH, chip=Chip(mesh={"columns": 1024, "rows": 1, "layers": 1}))
    report.write_design_report(map_graph(problem, config="nominal", dies=0), tmp_path / "d.html")
    assert "Not computed" in (tmp_path / "d.html").read_text("utf-8")

"""Figures of a design over time: its schedule, its operating points and its temperature."""

from typing import NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from manywatt.arrays import Floats, Ints
from manywatt.mapping.evaluation.design import Design
from manywatt.mapping.evaluation.transient_peak import TemperatureTrace
from manywatt.report import style
from manywatt.report.mapping_charts import draw_marker, select_visible_deadlines
from manywatt.report.mapping_layers import build_group_legend, choose_group_colors
from manywatt.report.mapping_tables import format_point
from manywatt.report.units import choose_unit_scale
from manywatt.thermal.model.package import ZERO_CELSIUS_K

CLUSTER_LIMIT = 8
_TRACED_CORES = 6
_MAX_NAMED_CORES, _MAX_NAMED_TASKS = 24, 200
_CHARACTERS_PER_WIDTH = 110
_MAX_PERIODS, _MAX_BARS = 6, 100_000
_SLEEP_COLOR, _OTHER_ITERATION_ALPHA = "#374151", 0.3


class _Canvas(NamedTuple):
    """`core_row` is each powered core's row. `period_offsets_s` is each period's start time."""

    axes: Axes
    core_row: Ints
    end_s: float
    time_scale: float
    period_offsets_s: Floats


@style.apply_style
def schedule_figure(design: Design) -> Figure:
    """A bar for each task and a row for each core of `design`, grouped by domain or cluster.

    A periodic design shows several periods, with one iteration in full color.
    """
    core_count, group = len(design.sites), design.core_groups[0]
    figure, (axes,) = style.create_figure(height_inches=np.clip(core_count / 4 + 1, 2.2, 4.6))
    first_start_s = np.full(core_count, np.inf)
    np.minimum.at(first_start_s, design.task_core, design.start_s)
    cores = np.lexsort((first_start_s if design.chip.is_mesh else design.sites, group))
    deadlines_s = select_visible_deadlines(design.deadline_s, design.makespan_s)
    end_s, period_offsets_s = _choose_window(design, deadlines_s)
    time_scale, unit = choose_unit_scale(end_s, "s")
    canvas = _Canvas(axes, np.argsort(cores), end_s, time_scale, period_offsets_s)
    colors = choose_group_colors(design)[group[design.task_core]]
    _draw_bars(canvas, design.task_core, design.start_s, design.finish_s, colors, height=0.8)
    handles = [
        *build_group_legend(design),
        *_draw_sleep(canvas, design),
        *_draw_constraints(canvas, design),
    ]
    handles += [
        draw_marker(axes, deadline_s * time_scale, "Deadline") for deadline_s in deadlines_s
    ]
    axes.set(
        xlabel=f"Time ({unit})", xlim=(0, 1.01 * end_s * time_scale), ylim=(core_count - 0.5, -0.5)
    )
    if core_count <= _MAX_NAMED_CORES:
        names = design.core_names
        axes.set_yticks(
            range(core_count), [style.escape_label(names[core]) for core in cores], size=8
        )
        _label_tasks(canvas, design)
    else:
        axes.set_ylabel("Core")
        axes.locator_params("y", integer=True, min_n_ticks=1)
    figure.legend(handles=handles, loc="outside right center")
    return figure


@style.apply_style
def draw_operating_points(design: Design) -> Figure:
    """Plot the operating points of the busiest clusters of `design` over one horizon."""
    assert design.operating_point is not None
    task_cluster = design.core_groups[0][design.task_core]
    task_count = np.bincount(task_cluster)
    shown_clusters = np.sort(
        np.argsort(-task_count, kind="stable")[: min(CLUSTER_LIMIT, np.count_nonzero(task_count))]
    )
    figure, panels = style.create_figure(
        len(shown_clusters), 1, height_inches=0.6 + 1.1 * len(shown_clusters), sharex=True
    )
    time_scale, unit = choose_unit_scale(design.horizon_s, "s")
    sweep, colors = design.evaluation.clock_sweep, choose_group_colors(design)
    for axes, index in zip(panels, shown_clusters, strict=True):
        cluster, tasks = (
            design.chip.clusters[index],
            sweep.order[task_cluster[sweep.order] == index],
        )
        points = design.operating_point[tasks]
        times = np.concatenate([[0], sweep.start[tasks], [design.horizon_s]]) * time_scale
        steps = np.concatenate([[points[-1 if design.period_s else 0]], points, points[-1:]])
        axes.step(times, steps, where="post", color=colors[index])
        max_point_index = len(cluster.operating_points) - 1
        ticks = np.unique(np.linspace(0, max_point_index, 3).round().astype(int)).tolist()
        axes.set_yticks(
            ticks, [style.escape_label(format_point(cluster, tick)) for tick in ticks], size=8
        )
        axes.set(
            ylabel=style.escape_label(cluster.name),
            ylim=(-0.5 - max_point_index / 20, max_point_index + 0.5 + max_point_index / 20),
        )
        axes.grid(axis="y")
    panels[-1].set(xlabel=f"Time ({unit})", xlim=(0, design.horizon_s * time_scale))
    return figure


@style.apply_style
def draw_temperature_trace(design: Design, trace: TemperatureTrace) -> Figure:
    """Plot the peak temperatures of the hottest cores in `trace` over one horizon."""
    figure, (axes,) = style.create_figure(height_inches=2.8)
    time_scale, unit = choose_unit_scale(design.horizon_s, "s")
    times, names = (
        np.arange(len(trace.core_k) + 1) * trace.interval_s * time_scale,
        design.core_names,
    )
    for core in np.argsort(-trace.core_k.max(axis=0), kind="stable")[:_TRACED_CORES]:
        core_c = np.append(trace.core_k[-1, core], trace.core_k[:, core]) - ZERO_CELSIUS_K
        axes.plot(times, core_c, label=style.escape_label(names[core]))
    axes.set(xlabel=f"Time ({unit})", ylabel="Temperature (°C)", xlim=(0, times[-1]))
    axes.ticklabel_format(useOffset=False)
    axes.grid()
    figure.legend(loc="outside right center", title="Core")
    return figure


def _choose_window(design: Design, deadlines_s: list[float]) -> tuple[float, Floats]:
    if not design.period_s:
        return max([design.makespan_s, *deadlines_s]), np.zeros(1)
    period_s = design.horizon_s
    stage_count = int(np.ceil(design.makespan_s / period_s))
    period_count = min(
        max(stage_count, 2), _MAX_PERIODS, max(_MAX_BARS // design.graph.task_count, 1)
    )
    return period_count * period_s, np.arange(-1, period_count, dtype=np.float64) * period_s


def _draw_bars(
    canvas: _Canvas, core: Ints, start_s: Floats, finish_s: Floats, colors: Floats, height: float
) -> None:
    period_offsets_s, row_count = canvas.period_offsets_s, len(canvas.core_row)
    phase_s = (
        start_s % (period_offsets_s[1] - period_offsets_s[0])
        if len(period_offsets_s) > 1
        else start_s
    )
    left_s = np.add.outer(period_offsets_s, phase_s)
    left, right = (
        left_s.ravel() * canvas.time_scale,
        (left_s + finish_s - start_s).ravel() * canvas.time_scale,
    )
    row, half_height = (
        np.tile(canvas.core_row[core], len(period_offsets_s)),
        height / 2 if row_count <= _MAX_NAMED_CORES else 0.5,
    )
    colors = np.tile(colors, (len(period_offsets_s), 1))
    colors[~np.isclose(left_s, start_s, rtol=0, atol=1e-9 * canvas.end_s).ravel(), 3] = (
        _OTHER_ITERATION_ALPHA
    )
    corners = np.array(
        [
            (left, row - half_height),
            (right, row - half_height),
            (right, row + half_height),
            (left, row + half_height),
        ]
    )
    is_wide = row_count <= 200 and np.median(finish_s - start_s) > 0.005 * canvas.end_s
    bars = PolyCollection(
        corners.transpose(2, 0, 1),  # type: ignore[arg-type]
        facecolors=colors,
        edgecolors="white",
        linewidths=0.3 if is_wide else 0,
        rasterized=len(left) > 5000,
        snap=False,
    )
    canvas.axes.add_collection(bars, autolim=False)


def _draw_sleep(canvas: _Canvas, design: Design) -> list[Patch]:
    if not design.energy.sleep_j and not design.evaluation.breakdown.is_asleep.any():
        return []
    is_asleep, order, core = (
        design.evaluation.breakdown.is_asleep > 0,
        design.evaluation.clock_sweep.order,
        design.task_core,
    )
    tasks = order[np.argsort(core[order], kind="stable")]
    is_first = np.diff(core[tasks], prepend=-1) > 0
    last_tasks = tasks[np.roll(is_first, -1)]
    previous_tasks = np.roll(tasks, 1)
    previous_tasks[is_first] = last_tasks
    gap_s = design.start_s[tasks] - np.where(
        is_first & (design.period_s is None), 0.0, design.finish_s[previous_tasks]
    )
    gap_s = gap_s % design.horizon_s if design.period_s else gap_s
    end_s = np.append(design.start_s[tasks], np.full(len(last_tasks), design.horizon_s))
    start_s = np.append(design.start_s[tasks] - gap_s, design.finish_s[last_tasks])
    is_shown = np.append(is_asleep[tasks], is_asleep[len(tasks) :])
    colors = to_rgba_array(_SLEEP_COLOR, 0.45).repeat(is_shown.sum(), axis=0)
    _draw_bars(
        canvas,
        np.append(core[tasks], core[last_tasks])[is_shown],
        start_s[is_shown],
        end_s[is_shown],
        colors,
        height=0.15,
    )
    return [Patch(color=_SLEEP_COLOR, alpha=0.45, label="Asleep")]


def _draw_constraints(canvas: _Canvas, design: Design) -> list[Artist]:
    axes, handles = canvas.axes, list[Artist]()
    if design.period_s:
        lines = [
            axes.axvline(s * canvas.time_scale, color=style.GREY, linewidth=0.8, label="Period")
            for s in canvas.period_offsets_s
        ]
        handles.append(lines[0])
    if (deadline_s := design.graph.deadline_s) is not None:
        tasks = np.flatnonzero(deadline_s <= canvas.end_s)
        position = deadline_s[tasks] * canvas.time_scale, canvas.core_row[design.task_core[tasks]]
        handles.append(
            axes.scatter(*position, 18, style.BLACK, marker="<", label="Task deadline", zorder=3)
        )
    return handles


def _label_tasks(canvas: _Canvas, design: Design) -> None:
    if design.graph.task_count > _MAX_NAMED_TASKS:
        return
    box = {"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 0.6}
    for task, name in enumerate(design.graph.names):
        start_s, finish_s = design.start_s[task], design.finish_s[task]
        if (
            finish_s <= 1.01 * canvas.end_s
            and len(name) <= (finish_s - start_s) / canvas.end_s * _CHARACTERS_PER_WIDTH
        ):
            position = (
                (start_s + finish_s) / 2 * canvas.time_scale,
                canvas.core_row[design.task_core[task]],
            )
            canvas.axes.text(
                *position, style.escape_label(name), ha="center", va="center", size=7, bbox=box
            )

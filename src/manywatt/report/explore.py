"""The HTML report of a search: its Pareto front and its convergence."""

import itertools
import math
from pathlib import Path

import moocore
import numpy as np
import polars as pl
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from manywatt.arrays import Floats
from manywatt.explore import Exploration
from manywatt.explore.analysis import MIN_ANALYSIS_RUNS
from manywatt.explore.study import RESERVED_NAMES
from manywatt.report.axes import label_axes
from manywatt.report.page import Page
from manywatt.report.style import BLUE, GREY, VERMILION, apply_style, create_figure, escape_label

_PANEL_LIMIT = 6
_BAR_LIMIT = 20
_COLUMN_LIMIT = 12  # of metrics that are not objectives
_PROGRESS_POINTS = 100
_HYPERVOLUME_OBJECTIVES = 5  # the hypervolume is too slow to compute for more


def write_exploration_report(result: Exploration, path: str | Path) -> None:
    summary, *details = result.describe_outcome()
    metadata = {
        "Slow runs": result.runs.height,
        "Fast runs": result.fast_runs,
        "Feasible": int((result.runs["status"] == "ok").sum()),
        "On the front": result.front.height,
    }
    page = Page("Design exploration", summary, metadata, warning=result.front.is_empty())
    for sentence in details:
        page.add_text(sentence)
    if not result.front.is_empty():
        page.add_section(
            "The best designs",
            "Any feasible run that is better in one objective is worse in another.",
        )
        caption = "The objectives of every slow run that gave them."
        if math.comb(len(result.objectives), 2) > _PANEL_LIMIT:
            caption += f" These are the first {_PANEL_LIMIT} pairs of objectives."
        page.add_figure(plot_front(result), caption)
        front = result.brief_front
        page.add_table(front.columns, front.rows())
        _add_analysis(page, result)
        page.add_section(
            "Progress", "If the curve still rises at its end, more runs should improve the front."
        )
        names = ", ".join(result.objectives[:_HYPERVOLUME_OBJECTIVES])
        page.add_figure(
            plot_progress(result), f"Hypervolume in {names}, as a share of the final front's."
        )
    page.add_section("All slow runs")
    leading_columns = list(dict.fromkeys((*result.parameters, *result.objectives, *RESERVED_NAMES)))
    other_columns = [name for name in result.runs.columns if name not in leading_columns]
    run_table = result.runs[leading_columns + other_columns[:_COLUMN_LIMIT]]
    page.add_table(run_table.columns, run_table.rows())
    if len(other_columns) > _COLUMN_LIMIT:
        page.add_text(f"The results table has {len(other_columns) - _COLUMN_LIMIT:,} more metrics.")
    page.write(path)


def _add_analysis(page: Page, result: Exploration) -> None:
    analysis = result.analysis
    insufficient_runs_message = f"This needs {MIN_ANALYSIS_RUNS} slow runs with results."
    page.add_section(
        "Which parameters matter", "" if analysis.importance else insufficient_runs_message
    )
    if analysis.importance:
        page.add_figure(
            plot_importance(result),
            "Each parameter's share of the variation that the search's model predicts over the "
            "space, interactions included (total Sobol indices). It is rough with few runs.",
        )
    if result.fast_runs:
        page.add_section(
            "Did the fast simulator help?",
            result.describe_low_fidelity() or insufficient_runs_message,
        )
    if analysis.low_fidelity:
        page.add_text(
            "The error in predicting each slow run from the others, in per cent of the "
            "objective's standard deviation."
        )
        page.add_table(
            ["Objective", "With fast runs", "Without", "Helped"],
            [
                [name, benefit.error_with_percent, benefit.error_without_percent, benefit.helped]
                for name, benefit in analysis.low_fidelity.items()
            ],
        )


@apply_style
def plot_importance(result: Exploration) -> Figure:
    """Plot the parameter importances in `result`, largest first, in one panel per objective."""
    importance = dict(itertools.islice(result.analysis.importance.items(), _PANEL_LIMIT))
    names = sorted(
        result.parameters, key=lambda n: -max(fractions[n] for fractions in importance.values())
    )
    names = names[:_BAR_LIMIT]
    figure, panels = create_figure(
        1, len(importance), height_inches=1 + 0.28 * len(names), sharey=True
    )
    for axes, (objective, fractions) in zip(panels, importance.items(), strict=True):
        bars = axes.barh(range(len(names)), [100 * fractions[name] for name in names], color=BLUE)
        axes.bar_label(bars, fmt="%.0f", padding=2)
        axes.set(xlabel=f"{escape_label(objective)} (%)", xlim=(0, 112))
    panels[0].set_yticks(range(len(names)), [escape_label(name) for name in names])
    panels[0].invert_yaxis()
    return figure


@apply_style
def plot_front(result: Exploration) -> Figure:
    """Plot each pair of objectives in `result`, or a single objective against the run number."""
    pairs = list(itertools.combinations(result.objectives, 2))[:_PANEL_LIMIT]
    runs = result.runs.with_columns(pl.int_range(1, pl.len() + 1).alias("slow run"))
    pairs = pairs or [("slow run", result.objectives[0])]
    directions = dict.fromkeys(result.minimize, " (minimise)") | dict.fromkeys(
        result.maximize, " (maximise)"
    )
    row_count = math.ceil(len(pairs) / 3)
    figure, panels = create_figure(row_count, min(len(pairs), 3), height_inches=1 + 2.8 * row_count)
    marker_area = float(np.clip(3000 / runs.height, 4, 36))
    groups = (
        ("infeasible", runs["status"] == "infeasible", {"color": VERMILION, "marker": "x"}),
        ("dominated", (runs["status"] == "ok") & ~runs["pareto"], {"color": GREY, "alpha": 0.5}),
        ("Pareto front", runs["pareto"], {"color": BLUE}),
    )
    for axes, pair in zip(panels, pairs, strict=True):
        x, y = (_convert_to_floats(runs[name]) for name in pair)
        for label, mask, style in groups:
            if mask.any():
                axes.scatter(
                    x[mask.to_numpy()], y[mask.to_numpy()], marker_area, label=label, **style
                )
        label_axes(
            axes, (pair[0] + directions.get(pair[0], ""), x), (pair[1] + directions[pair[1]], y)
        )
    handles, labels = panels[0].get_legend_handles_labels()
    figure.legend(
        handles, labels, loc="outside upper left", ncols=3, markerscale=6 / marker_area**0.5
    )
    return figure


@apply_style
def plot_progress(result: Exploration) -> Figure:
    feasible = (result.runs["status"] == "ok").to_numpy()
    costs = np.column_stack(
        [
            _normalize_costs(
                _convert_to_floats(result.runs[name])[feasible], maximise=name in result.maximize
            )
            for name in result.objectives[:_HYPERVOLUME_OBJECTIVES]
        ]
    )
    # The column of zeros is there because moocore takes two objectives or more.
    costs = np.column_stack((costs, np.zeros(len(costs))))
    run_counts = np.unique(np.linspace(0, len(feasible), _PROGRESS_POINTS).round().astype(int))
    feasible_counts = np.r_[0, np.cumsum(feasible)][run_counts]
    volumes = np.array(
        [moocore.hypervolume(costs[:n], ref=1.1) if n else 0.0 for n in feasible_counts]
    )
    figure, (axes,) = create_figure(height_inches=2.6)
    axes.step(run_counts, 100 * volumes / volumes[-1], where="post")
    axes.set(xlabel="slow runs", ylabel="hypervolume (%)", ylim=(0, 105))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


def _convert_to_floats(column: pl.Series) -> Floats:
    return column.cast(pl.Float64, strict=False).to_numpy()


def _normalize_costs(values: Floats, *, maximise: bool) -> Floats:
    """Scale `values` to 0 (best) .. 1 (worst), logarithmically if all are positive."""
    costs = (np.log(values) if values.min() > 0 else values) * (-1 if maximise else 1)
    return np.asarray((costs - costs.min()) / (np.ptp(costs) or 1.0))

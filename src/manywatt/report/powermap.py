"""Measured and predicted power maps, side by side."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from manywatt.powermap import Evaluation
from manywatt.report.page import Page
from manywatt.report.style import (
    BLUE,
    DIVERGING,
    GREY,
    ORANGE,
    SEQUENTIAL,
    apply_style,
    create_figure,
    escape_label,
    save_figure,
)

_UNIT = "mW/mm²"
_MAX_TABLE_ROWS = 10


@apply_style
def plot_map_comparison(evaluation: Evaluation) -> Figure:
    """Plot the measured map, the prediction and their difference for `evaluation.examples`."""
    example_count = len(evaluation.examples)
    figure, axes = create_figure(3, example_count, height_inches=6.0)
    figure.set_layout_engine("compressed")
    rows, columns = evaluation.model.shape
    width, height = evaluation.model.die_mm or (columns, rows)
    extent = (0, width, height, 0)
    for column, example in enumerate(evaluation.examples):
        measured, predicted, difference = axes[column::example_count]
        minimum = min(0.0, float(example.measured.min()))
        maximum = float(max(example.measured.max(), example.predicted.max())) or 1.0
        for panel, power in ((measured, example.measured), (predicted, example.predicted)):
            image = panel.imshow(power, cmap=SEQUENTIAL, vmin=minimum, vmax=maximum, extent=extent)
            figure.colorbar(image, shrink=0.8)
        error = example.predicted - example.measured
        max_error = float(np.abs(error).max()) or 1.0
        image = difference.imshow(
            error, cmap=DIVERGING, vmin=-max_error, vmax=max_error, extent=extent
        )
        figure.colorbar(image, shrink=0.8)
        measured.set_title(
            f"{example.rank}\n{escape_label(example.workload, max_length=22)}\n"
            f"RMSE {example.rmse_mw_per_mm2:.3g} {_UNIT}"
        )
    for panel in axes:
        panel.set(xticks=[], yticks=[])
        panel.spines[:].set_visible(True)
    for panel, label in zip(
        axes[::example_count], ("Measured", "Predicted", "Difference"), strict=True
    ):
        panel.set_ylabel(f"{label} ({_UNIT})")
    return figure


@apply_style
def plot_errors(evaluation: Evaluation) -> Figure:
    """Plot the RMSE histogram of `evaluation`, and predicted against measured power."""
    figure, (histogram_axes, scatter_axes) = create_figure(1, 2)
    table = evaluation.table
    histogram_axes.hist(
        table["rmse_mw_per_mm2"], bins=40, range=(0, evaluation.examples[-1].rmse_mw_per_mm2)
    )
    histogram_axes.set(title="Error of each map", xlabel=f"RMSE ({_UNIT})", ylabel="Workloads")
    histogram_axes.locator_params("y", integer=True)
    watts = evaluation.model.compute_total_w(1.0)
    scale, label = (watts, "total power (W)") if watts else (1.0, f"mean power ({_UNIT})")
    is_outside = table["outside_training_range"].is_not_null()
    for rows, colour, marker, name in (
        (table.filter(~is_outside), BLUE, "o", "In the training range"),
        (table.filter(is_outside), ORANGE, "x", "Outside the training range"),
    ):
        points = rows["measured_mean_mw_per_mm2"] * scale, rows["mean_mw_per_mm2"] * scale
        if len(rows):
            scatter_axes.scatter(*points, s=14, color=colour, marker=marker, label=name, alpha=0.7)
    anchor = table["measured_mean_mw_per_mm2"][0] * scale
    scatter_axes.axline((anchor, anchor), slope=1, color=GREY, linewidth=0.8)
    scatter_axes.set(title="Whole die", xlabel=f"Measured {label}", ylabel=f"Predicted {label}")
    figure.legend(loc="outside upper right", ncols=2)
    return figure


@apply_style
def plot_validation_curve(curve: tuple[float, ...]) -> Figure:
    figure, (axes,) = create_figure(height_inches=2.6)
    axes.plot(range(1, len(curve) + 1), curve, marker=".")
    axes.set(xlabel="Epoch", ylabel=f"Validation RMSE ({_UNIT})", ylim=(0, 1.1 * max(curve) or 1))
    return figure


def write_evaluation(
    evaluation: Evaluation, *, report: Path | None = None, picture: Path | None = None
) -> None:
    """Write `evaluation` as an HTML page to `report`, and its example maps to `picture`."""
    if report:
        build_evaluation_page(evaluation).write(report)
    if picture:
        save_figure(plot_map_comparison(evaluation), picture)


def build_evaluation_page(evaluation: Evaluation) -> Page:
    scores, model = evaluation.scores, evaluation.model
    page = Page(
        "Predicted power maps",
        f"The {model.name} model's RMSE is "
        f"{scores.rmse_mw_per_mm2:.3g} {_UNIT}. The mean training map "
        f"would give {scores.mean_map_rmse_mw_per_mm2:.3g} {_UNIT}.",
        {
            "Workloads": scores.workloads,
            f"RMSE ({_UNIT})": (
                f"{scores.rmse_mw_per_mm2:.3g} ± {scores.rmse_deviation_mw_per_mm2:.3g}"
            ),
            "Share of full scale": _format_percent(scores.rmse_percent_of_full_scale),
            "Total power error": _format_percent(scores.total_power_error_percent),
            "In 90% interval": _format_percent(scores.interval_coverage_percent),
            "Out of range": scores.outside_training_range,
        },
        warning=scores.rmse_mw_per_mm2 >= scores.mean_map_rmse_mw_per_mm2,
    )
    page.add_section("Measured and predicted")
    page.add_figure(
        plot_map_comparison(evaluation),
        "From the best to the worst predicted, each on its own scale. The difference is red where "
        "the prediction is too high.",
    )
    page.add_section("Errors")
    page.add_figure(plot_errors(evaluation), "Points on the line have the right total.")
    page.add_section("The largest errors")
    worst = evaluation.table.sort("rmse_mw_per_mm2", descending=True).head(_MAX_TABLE_ROWS)
    columns = {
        "workload": "Workload",
        "rmse_mw_per_mm2": f"RMSE ({_UNIT})",
        "expected_rmse_mw_per_mm2": f"Expected RMSE ({_UNIT})",
        "total_power_error_percent": "Total power error (%)",
        "outside_training_range": "Out-of-range features",
    }
    page.add_table(list(columns.values()), worst.select(list(columns)).rows())
    if model.record.validation_curve:
        page.add_section("Training")
        page.add_figure(plot_validation_curve(model.record.validation_curve), "The GAN's progress.")
    return page


def _format_percent(value: float | None) -> str | None:
    return None if value is None else f"{value:.3g}%"

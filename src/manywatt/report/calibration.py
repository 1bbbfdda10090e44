"""The page of a calibration: predicted against measured time and energy."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from manywatt.mapping.calibration import Calibration
from manywatt.report.calibration_text import OUTPUT_LABELS, describe_calibration, tabulate_fit
from manywatt.report.page import Page
from manywatt.report.style import BLUE, GREY, apply_style, create_figure, save_figure
from manywatt.report.units import choose_unit_scale, format_percent


def write_calibration_report(calibration: Calibration, path: str | Path) -> None:
    """Write `calibration` to `path`: the plot alone as .png or .svg, or else an HTML page."""
    figure = plot_calibration(calibration)
    if Path(path).suffix.lower() in (".png", ".svg"):
        save_figure(figure, path)
        return
    summary, *details = describe_calibration(calibration)
    metadata: dict[str, object] = {"Measured mappings": calibration.runs.height}
    for output, (label, _) in OUTPUT_LABELS.items():
        if (error := calibration.compute_error(output)) is not None:
            metadata[f"Error in {label}"] = format_percent(error)
    page = Page("Chip calibration", summary, metadata)
    page.add_figure(
        figure, "Each calibrated point comes from a fit that did not see its measurement."
    )
    for sentence in details:
        page.add_text(sentence)
    page.add_section(
        "Fitted keys",
        "Keys with similar effects can trade against each other, so read them as a set.",
    )
    page.add_table(*tabulate_fit(calibration))
    page.add_section("Runs")
    header = [name.replace("_", " ", 1) for name in calibration.runs.columns]
    page.add_table(header, calibration.runs.rows())
    page.write(path)


@apply_style
def plot_calibration(calibration: Calibration) -> Figure:
    """Cross-validated and uncalibrated predictions of `calibration`, against the measurements."""
    outputs = [key for key in OUTPUT_LABELS if calibration.compute_error(key) is not None]
    figure, panels = create_figure(1, len(outputs), height_inches=4.2)
    for axes, output in zip(panels, outputs, strict=True):
        label, unit = OUTPUT_LABELS[output]
        runs = calibration.runs.drop_nulls(f"measured_{output}")
        measured = runs[f"measured_{output}"].to_numpy()
        factor, unit = choose_unit_scale(float(np.median(measured)), unit)
        for prefix, name, marker, colour in (
            ("uncalibrated", "before", "x", GREY),
            ("predicted", "calibrated", "o", BLUE),
        ):
            error = format_percent(calibration.compute_error(output, prefix) or 0)
            axes.scatter(
                factor * measured,
                factor * runs[f"{prefix}_{output}"].to_numpy(),
                s=16,
                marker=marker,
                color=colour,
                label=f"{name}: {error} mean error",
            )
        axes.axline((factor * measured[0],) * 2, slope=1, color=GREY, linewidth=0.8, zorder=0)
        axes.set(xlabel=f"measured {label} ({unit})", ylabel=f"predicted {label} ({unit})")
        axes.legend(loc="upper left")
    return figure

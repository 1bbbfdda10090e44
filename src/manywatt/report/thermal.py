"""Pictures and pages of temperatures, power maps and calibrations."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure

from manywatt.report.page import Page
from manywatt.report.style import save_figure
from manywatt.report.thermal_figures import (
    MAX_PANELS,
    draw_batch,
    draw_calibration,
    draw_design_heat,
    draw_inversion,
    draw_residual,
    draw_solution,
    draw_totals,
)
from manywatt.report.units import format_quantity
from manywatt.thermal import Calibration, Inversion, Package, Solution
from manywatt.thermal.inversion.inverter import list_warnings
from manywatt.thermal.model.package import (
    ZERO_CELSIUS_K,
    describe_implausible_peak,
    format_temperature,
)

if TYPE_CHECKING:
    from manywatt.studies.heat import DesignHeat

_BLOCK_MODES = {"avg": "Mean", "min": "Min", "max": "Max", "center": "Centre"}


def write_solution_report(
    solution: Solution, *, picture: Path | None = None, report: Path | None = None
) -> None:
    write_outputs(solution, draw_solution, _build_solution_page, picture, report)


def write_design_heat_report(
    heat: DesignHeat, *, picture: Path | None = None, report: Path | None = None
) -> None:
    write_outputs(heat, draw_design_heat, _build_design_heat_page, picture, report)


def write_inversion_report(
    inversions: Sequence[Inversion], *, picture: Path | None = None, report: Path | None = None
) -> None:
    if len(inversions) == 1:
        write_outputs(inversions[0], draw_inversion, _build_inversion_page, picture, report)
    else:
        write_outputs(inversions, draw_batch, _build_batch_page, picture, report)


def write_calibration_report(
    calibration: Calibration, *, picture: Path | None = None, report: Path | None = None
) -> None:
    write_outputs(calibration, draw_calibration, _build_calibration_page, picture, report)


def write_outputs[Result](
    result: Result,
    draw: Callable[[Result], Figure],
    build_page: Callable[[Result, Figure], Page],
    picture: Path | None,
    report: Path | None,
) -> None:
    figure = draw(result)
    if picture:
        save_figure(figure, picture)
    if report:
        build_page(result, figure).write(report)


def _build_solution_page(solution: Solution, figure: Figure) -> Page:
    page = _build_temperature_page("Steady temperatures", solution, "")
    page.add_figure(
        figure, _describe_selection(len(solution.package.powered), "layer that dissipates power")
    )
    _add_layers(page, solution)
    blocks = [
        (solution.package.layers[index].name, name, kelvin - ZERO_CELSIUS_K)
        for index in solution.package.powered
        for name, kelvin in solution.block_temperatures_k(index).items()
    ]
    if blocks:
        page.add_section("Blocks, the hottest first")
        heading = f"{_BLOCK_MODES[solution.package.block_mode]} (°C)"
        page.add_table(["Layer", "Block", heading], sorted(blocks, key=lambda row: -row[2]))
    return page


def _build_design_heat_page(heat: DesignHeat, figure: Figure) -> Page:
    x, y, z = heat.hottest_core
    page = _build_temperature_page(
        "A design's heat", heat.solution, f" It is at core x {x}, y {y}, z {z}."
    )
    selection = _describe_selection(len(heat.site_power_w), "layer of cores")
    page.add_figure(figure, f"{selection} The highest z is next to the cooling.")
    _add_layers(page, heat.solution)
    return page


def _build_calibration_page(calibration: Calibration, figure: Figure) -> Page:
    package = calibration.package
    summary = f"The cooling is {package.convection_k_per_w:.4g} K/W. "
    if len(calibration.known_w) > 1 + calibration.fitted_ambient:
        summary += (
            f"It gives every frame's power within {calibration.worst_error:.1%} of the largest."
        )
    else:
        summary += "These frames fix it exactly, so one more power would be needed to check it."
    if not calibration.fitted_spreading:
        summary += " The layers were not fitted, so block powers depend on the assumed ones."
    metadata = {
        "Cooling": f"{package.convection_k_per_w:.4g} K/W",
        "Coolant, fitted" if calibration.fitted_ambient else "Coolant": format_temperature(
            package.ambient_k
        ),
        "Frames": len(calibration.known_w),
    }
    page = Page("Calibration", summary, metadata, warning=calibration.worst_error > 0.05)
    page.add_figure(
        figure, "Each frame at its known power. The line is what the fitted package gives."
    )
    mean_c = calibration.mean_k - ZERO_CELSIUS_K
    frames = zip(calibration.known_w, calibration.fitted_w, mean_c, strict=True)
    rows = [(number, *frame) for number, frame in enumerate(frames, 1)]
    page.add_table(["Frame", "Known (W)", "Fitted (W)", "Mean (°C)"], rows)
    page.add_section("Layers")
    layers = [
        (layer.name, layer.thickness_m * 1e6, layer.conductivity_w_mk)
        for layer in package.all_layers
    ]
    page.add_table(["Layer", "Thickness (µm)", "k (W/(m K))"], layers)
    return page


def _build_temperature_page(title: str, solution: Solution, location: str) -> Page:
    grid = solution.grid
    rise_k = solution.peak_k - solution.package.ambient_k
    peak = format_temperature(solution.peak_k)
    node = "block" if solution.model == "block" else "cell"
    summary = f"The hottest {node} is at {peak}, {rise_k:.3g} K above the coolant.{location}"
    warnings = describe_implausible_peak(solution.peak_k)
    metadata = {
        "Peak": f"{solution.peak_k - ZERO_CELSIUS_K:.1f} °C",
        "Power in": format_quantity(solution.power_w, "W"),
        "Heat out": format_quantity(solution.heat_out_w, "W"),
        "Die (mm)": f"{grid.width_m * 1e3:.4g} by {grid.height_m * 1e3:.4g}",
        "Grid": None if solution.model == "block" else f"{grid.rows}x{grid.columns}",
        "Model": solution.model,
    }
    return Page(title, " ".join([summary, *warnings]), metadata, warning=bool(warnings))


def _describe_selection(count: int, item_name: str) -> str:
    if count <= MAX_PANELS:
        return f"Each {item_name}."
    return (
        f"Not every {item_name} is shown: these are {MAX_PANELS} of {count:,}, the peak included."
    )


def _add_layers(page: Page, solution: Solution) -> None:
    page.add_section("Layers", _describe_cooling(solution.package))
    celsius = solution.temperature_k - ZERO_CELSIUS_K
    page.add_table(
        ["Layer", "Thickness (µm)", "k (W/(m K))", "Min (°C)", "Mean (°C)", "Max (°C)"],
        [
            (
                layer.name,
                layer.thickness_m * 1e6,
                layer.conductivity_w_mk,
                layer_c.min(),
                layer_c.mean(),
                layer_c.max(),
            )
            for layer, layer_c in zip(solution.package.all_layers, celsius, strict=True)
        ],
    )


def _describe_cooling(package: Package) -> str:
    parts = [f"{package.convection_k_per_w:.4g} K/W"] if package.convection_k_per_w else []
    parts += [f"{1 / package.film_k_m2_per_w:.4g} W/(m² K)"] if package.film_k_m2_per_w else []
    resistances = " and ".join(parts) or "no further resistance"
    ambient = format_temperature(package.ambient_k)
    return f"The last layer meets coolant at {ambient} through {resistances}."


def _build_power_page(
    title: str, summary: str, metadata: Mapping[str, object], inversions: Sequence[Inversion]
) -> Page:
    warnings = list_warnings(inversions)
    return Page(title, " ".join([summary, *warnings]), metadata, warning=bool(warnings))


def _build_inversion_page(inversion: Inversion, figure: Figure) -> Page:
    peak, residual_k = float(inversion.power_mw_mm2.max()), inversion.residual_rms_k
    summary = (
        f"The die dissipates {format_quantity(inversion.total_w, 'W')}, at up to {peak:.4g} mW/mm²."
    )
    metadata = {
        "Total power": format_quantity(inversion.total_w, "W"),
        "Residual": format_quantity(residual_k, "K"),
        "Noise": inversion.noise_k and format_quantity(inversion.noise_k, "K"),
        "Dead pixels": inversion.dead_pixels,
    }
    page = _build_power_page("Power map", summary, metadata, [inversion])
    page.add_figure(figure, _describe_cooling(inversion.inverter.package))
    if inversion.hot_spots:
        page.add_section("Hot spots", "Coordinates are measured from the bottom left corner.")
        page.add_table(
            ["Spot", "x (mm)", "y (mm)", "Peak (mW/mm²)", "Power (W)", "Area (mm²)"],
            [(number, *vars(spot).values()) for number, spot in enumerate(inversion.hot_spots, 1)],
        )
    if blocks := inversion.block_power_w:
        page.add_section("Blocks, the most power first")
        intervals = inversion.block_interval_w
        names = sorted(blocks, key=lambda name: -blocks[name])
        header = ["Block", "Power (W)", *["90% low (W)", "90% high (W)"] * bool(intervals)]
        page.add_table(header, [(name, blocks[name], *intervals.get(name, ())) for name in names])
    border = " Heat that crosses the border is left in it." if inversion.open_border else ""
    page.add_section("Residual", f"Where the model fits, only noise is left.{border}")
    page.add_figure(
        draw_residual(inversion), "The measured image minus the one that the power map predicts."
    )
    return page


def _build_batch_page(inversions: Sequence[Inversion], figure: Figure) -> Page:
    totals_w = [inversion.total_w for inversion in inversions]
    low, high = format_quantity(min(totals_w), "W"), format_quantity(max(totals_w), "W")
    metadata = {
        "Frames": len(inversions),
        "Mean power": format_quantity(float(np.mean(totals_w)), "W"),
    }
    page = _build_power_page(
        "Power maps", f"The die dissipates from {low} to {high}.", metadata, inversions
    )
    if len(inversions) > MAX_PANELS:
        page.add_figure(draw_totals(inversions), "Each frame's total.")
    page.add_figure(figure, _describe_selection(len(inversions), "frame"))
    page.add_table(
        ["Frame", "Total (W)", "Peak (mW/mm²)", "Residual (K)", "Noise (K)", "Dead pixels"],
        [
            (
                number,
                inversion.total_w,
                inversion.power_mw_mm2.max(),
                inversion.residual_rms_k,
                inversion.noise_k,
                inversion.dead_pixels,
            )
            for number, inversion in enumerate(inversions, 1)
        ],
    )
    return page

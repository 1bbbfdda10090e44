"""Figures of temperatures, power maps and calibrations."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.patheffects import withStroke

from manywatt.arrays import Floats
from manywatt.report.style import (
    DIVERGING,
    HEAT,
    SEQUENTIAL,
    apply_style,
    create_figure,
    escape_label,
)
from manywatt.report.units import format_quantity
from manywatt.thermal import Calibration, Floorplan, Grid, Inversion, Solution
from manywatt.thermal.model.package import ZERO_CELSIUS_K

if TYPE_CHECKING:
    from manywatt.studies.heat import DesignHeat

MAX_PANELS = 12
_MAX_OUTLINES = 300
_NAME_POINTS = 6
_CELSIUS, _DENSITY = "Temperature (°C)", "Power (mW/mm²)"


@apply_style
def draw_solution(solution: Solution) -> Figure:
    """Draw each die's temperature in `solution`, and the power map if there is only one die."""
    package, grid = solution.package, solution.grid
    peaks_k = solution.temperature_k.max(axis=(1, 2))[package.powered]
    selected = [package.powered[die] for die in _select_indices(peaks_k)]
    figure, axes = create_panels(max(len(selected), 2), grid)
    celsius = solution.temperature_k[selected] - ZERO_CELSIUS_K
    for panel, index, values in zip(axes, selected, celsius, strict=False):
        layer = package.layers[index]
        image = draw_map(panel, values, grid, cmap=HEAT, vmin=celsius.min(), vmax=celsius.max())
        panel.set_title(f"{escape_label(layer.name)}: up to {values.max():.1f} °C")
        draw_outlines(panel, layer.floorplan)
    add_shared_colorbar(figure, image, axes[: len(selected)], _CELSIUS)
    if len(selected) == 1:
        image = draw_map(axes[1], solution.power_mw_mm2[0], grid, cmap=SEQUENTIAL, vmin=0)
        axes[1].set_title(f"Power: {format_quantity(solution.power_w, 'W')}")
        figure.colorbar(image, label=_DENSITY)
    return figure


@apply_style
def draw_design_heat(heat: DesignHeat) -> Figure:
    """Draw each core layer's temperature in `heat`, and the power if there is only one layer."""
    _, rows, columns = heat.site_power_w.shape
    selected = _select_indices(heat.core_k.max(axis=(1, 2)))
    celsius = heat.temperature_k[selected] - ZERO_CELSIUS_K
    figure, axes = create_panels(max(len(selected), 2), heat.solution.grid)
    extent = (-0.5, columns - 0.5, rows - 0.5, -0.5)
    for panel, z, values in zip(axes, selected, celsius, strict=False):
        image = panel.imshow(values, HEAT, vmin=celsius.min(), vmax=celsius.max(), extent=extent)
        panel.set_title(f"z = {z}: up to {values.max():.1f} °C")
    add_shared_colorbar(figure, image, axes[: len(selected)], _CELSIUS)
    if len(selected) == 1:
        image = axes[1].imshow(heat.site_power_w[0] * 1e3, SEQUENTIAL, vmin=0, extent=extent)
        axes[1].set_title(f"Power: {format_quantity(heat.solution.power_w, 'W')}")
        figure.colorbar(image, label="Power (mW a core)")
    for panel in axes:
        panel.set(xlabel="x (cores)", ylabel="y (cores)")
        panel.locator_params(integer=True)
    return figure


@apply_style
def draw_inversion(inversion: Inversion) -> Figure:
    """Draw the thermal image and the power map of `inversion`, with numbered hot spots."""
    grid = inversion.inverter.grid
    figure, (left, right) = create_panels(2, grid)
    image = draw_map(left, inversion.image_k - ZERO_CELSIUS_K, grid, cmap=HEAT)
    figure.colorbar(image, label=_CELSIUS)
    left.set_title("Thermal image")
    image = draw_map(right, inversion.power_mw_mm2, grid, cmap=SEQUENTIAL, vmin=0)
    figure.colorbar(image, label=_DENSITY)
    right.set_title(
        f"Power: {format_quantity(inversion.total_w, 'W')}, {inversion.inverter.method}"
    )
    draw_outlines(right, inversion.inverter.package.die.floorplan)
    label_box = {"boxstyle": "circle,pad=0.15", "color": "white", "alpha": 0.85}
    for number, spot in enumerate(inversion.hot_spots, 1):
        position = spot.x_mm, spot.y_mm
        right.annotate(
            str(number), position, (5, 5), textcoords="offset points", size=7, bbox=label_box
        )
    return figure


@apply_style
def draw_residual(inversion: Inversion) -> Figure:
    grid, residual_k = inversion.inverter.grid, inversion.residual_k
    figure, (left, right) = create_panels(2, grid)
    limit_k = float(np.quantile(np.abs(residual_k), 0.999))
    image = draw_map(left, residual_k, grid, cmap=DIVERGING, vmin=-limit_k, vmax=limit_k)
    figure.colorbar(image, label="Residual (K)")
    right.hist(residual_k.ravel(), 60)
    right.set(xlabel="Residual (K)", ylabel="Pixels")
    right.locator_params(nbins=5)
    return figure


@apply_style
def draw_batch(inversions: Sequence[Inversion]) -> Figure:
    """Draw the power maps of evenly spaced `inversions` on one color scale."""
    selected, grid = (
        _select_indices([inversion.total_w for inversion in inversions]),
        inversions[0].inverter.grid,
    )
    figure, axes = create_panels(len(selected), grid)
    peak = max(inversions[frame].power_mw_mm2.max() for frame in selected)
    for panel, frame in zip(axes, selected, strict=True):
        inversion = inversions[frame]
        image = draw_map(panel, inversion.power_mw_mm2, grid, cmap=SEQUENTIAL, vmin=0, vmax=peak)
        panel.set_title(f"Frame {frame + 1}: {format_quantity(inversion.total_w, 'W')}")
    add_shared_colorbar(figure, image, axes, _DENSITY)
    return figure


@apply_style
def draw_totals(inversions: Sequence[Inversion]) -> Figure:
    """Plot the total power of each of `inversions`."""
    figure, (panel,) = create_figure(height_inches=2.4)
    panel.plot(
        range(1, len(inversions) + 1), [inversion.total_w for inversion in inversions], marker="."
    )
    panel.set(xlabel="Frame", ylabel="Total power (W)")
    panel.set_ylim(bottom=0)
    panel.locator_params("x", integer=True)
    panel.grid()
    return figure


@apply_style
def draw_calibration(calibration: Calibration) -> Figure:
    figure, (panel,) = create_figure()
    celsius = calibration.mean_k - ZERO_CELSIUS_K
    order = np.argsort(calibration.fitted_w)
    ambient_c = calibration.package.ambient_k - ZERO_CELSIUS_K
    panel.plot([0, *calibration.fitted_w[order]], [ambient_c, *celsius[order]], label="Fitted")
    panel.plot(calibration.known_w, celsius, "o", label="Frames")
    panel.set(xlabel="Total power (W)", ylabel="Mean temperature (°C)")
    panel.grid()
    panel.legend()
    return figure


def _select_indices(values: Sequence[float] | Floats) -> list[int]:
    """Return evenly spaced indices, one for each panel, including that of the largest value."""
    indices = np.linspace(0, len(values) - 1, min(len(values), MAX_PANELS)).round().astype(int)
    peak_index = np.argmax(values)
    indices[np.abs(indices - peak_index).argmin()] = peak_index
    return [int(index) for index in indices]


def add_shared_colorbar(figure: Figure, image: AxesImage, axes: list[Axes], label: str) -> None:
    # A colorbar's width is proportional to its length, so raise `aspect` for tall figures.
    figure.colorbar(image, ax=axes, label=label, aspect=max(20, 6 * figure.get_figheight()))


def create_panels(count: int, grid: Grid) -> tuple[Figure, list[Axes]]:
    column_count = count if count <= 3 else (2 if count == 4 else 3)
    row_count = math.ceil(count / column_count)
    aspect_ratio = min(max(grid.height_m / grid.width_m, 0.3), 1.4)
    row_inches = 6.4 / max(column_count, 2) * aspect_ratio + 0.7
    figure, axes = create_figure(row_count, column_count, height_inches=row_count * row_inches)
    for unused in axes[count:]:
        unused.remove()
    return figure, axes[:count]


def draw_map(panel: Axes, values: Floats, grid: Grid, **scale: Any) -> AxesImage:
    subplot = panel.get_subplotspec()
    panel.set(xlabel="x (mm)", ylabel="y (mm)" if subplot and subplot.is_first_col() else "")
    return panel.imshow(values, extent=(0, grid.width_m * 1e3, 0, grid.height_m * 1e3), **scale)


def draw_outlines(panel: Axes, floorplan: Floorplan | None) -> None:
    if floorplan is None or len(floorplan.names) > _MAX_OUTLINES:
        return
    origin = np.column_stack([floorplan.left_m, floorplan.bottom_m])[:, None]
    size = np.column_stack([floorplan.width_m, floorplan.height_m])[:, None]
    corners = (origin + size * np.array([(0, 0), (1, 0), (1, 1), (0, 1)])) * 1e3
    lines = PolyCollection(list(corners), facecolors="none", edgecolors="#FFFFFF80", linewidths=0.4)
    panel.add_collection(lines, autolim=False)
    _draw_block_names(panel, floorplan)


def _draw_block_names(panel: Axes, floorplan: Floorplan) -> None:
    """Write each block's name at its centre, if the block is large enough to hold it."""
    die_width_mm, figure = panel.get_xlim()[1], panel.get_figure(root=True)
    assert figure is not None
    points_per_m = 72e3 * 0.7 * panel.get_position().width * figure.get_figwidth() / die_width_mm
    outline = [withStroke(linewidth=1.5, foreground="#00000099")]
    for index, name in enumerate(floorplan.names):
        width_m, height_m = floorplan.width_m[index], floorplan.height_m[index]
        if min(width_m / (0.6 * len(name)), height_m) * points_per_m >= _NAME_POINTS:
            centre_m = (
                floorplan.left_m[index] + width_m / 2,
                floorplan.bottom_m[index] + height_m / 2,
            )
            panel.text(
                centre_m[0] * 1e3,
                centre_m[1] * 1e3,
                escape_label(name),
                size=_NAME_POINTS,
                color="white",
                ha="center",
                va="center",
                path_effects=outline,
                in_layout=False,
            )

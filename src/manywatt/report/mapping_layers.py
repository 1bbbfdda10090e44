"""Top-view figures of a design, with one panel per layer."""

import math
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import ListedColormap, to_rgba_array
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from manywatt.arrays import Bools, Floats, Ints
from manywatt.chip import Die
from manywatt.errors import InputError
from manywatt.mapping.evaluation.design import Design
from manywatt.report import style
from manywatt.thermal.model.package import ZERO_CELSIUS_K

LAYER_LIMIT = 8
_LEGEND_LIMIT = 12


@style.apply_style
def domains_figure(design: Design) -> Figure:
    """Draw the powered cores of `design`, colored by domain, with the island boundaries."""
    colors = choose_group_colors(design)
    domain = _scatter_on_mesh(design, design.sites, design.core_domain)
    scale = {"cmap": ListedColormap(colors), "vmin": -0.5, "vmax": len(colors) - 0.5}
    figure, panels = _draw_layers(design, domain, None, **scale)
    limits = figure.axes[0].get_xlim(), figure.axes[0].get_ylim()
    islands, mesh = design.chip.islands, design.chip.mesh
    for axes in panels.values() if islands.columns * islands.rows > 1 else ():
        axes.set_xticks(np.arange(0, mesh.columns, islands.columns) - 0.5, minor=True)
        axes.set_yticks(np.arange(0, mesh.rows, islands.rows) - 0.5, minor=True)
        axes.tick_params(which="minor", length=0)
        axes.set(xlim=limits[0], ylim=limits[1], axisbelow=False)
        axes.grid(which="minor", color=style.BLACK, linewidth=0.6)
    handles = [*build_group_legend(design), Patch(color=style.LIGHT_GREY, label="off")]
    figure.legend(handles=handles, loc="outside right center", title="Domain")
    return figure


@style.apply_style
def draw_variation(design: Design, die: Die) -> Figure:
    """Draw the threshold voltages of `die`, and outline the powered cores of `design`."""
    threshold_v = die.threshold_v.reshape(design.chip.mesh.shape)
    mean_v = design.chip.core.threshold_voltage
    range_v = max(np.abs(threshold_v - mean_v).max(), 1e-3)
    scale = {"cmap": style.DIVERGING, "vmin": mean_v - range_v, "vmax": mean_v + range_v}
    figure, panels = _draw_layers(design, threshold_v, "Threshold voltage (V)", **scale)
    powered = np.isfinite(_scatter_on_mesh(design, design.sites, design.voltage))
    for layer, axes in panels.items():
        axes.add_collection(_trace_outline(powered[layer]), autolim=False)
    return figure


@style.apply_style
def temperature_figure(design: Design, temperature_k: Floats) -> Figure:
    """Draw `temperature_k[layer, row, column]` on the mesh of `design`."""
    celsius = temperature_k - ZERO_CELSIUS_K
    scale = {"cmap": style.HEAT, "vmin": celsius.min(), "vmax": celsius.max()}
    return _draw_layers(design, celsius, "Temperature (°C)", **scale)[0]


@style.apply_style
def draw_links(design: Design) -> Figure:
    """Draw the maximum outgoing link utilization of each router in `design`."""
    loads = design.link_loads
    if loads is None or not len(loads.flits):
        raise InputError("the design sends no message over a link.")
    sites, busiest_links = np.unique(loads.from_site, return_index=True)  # links come busiest first
    percent = _scatter_on_mesh(design, sites, 100 * loads.utilization[busiest_links])
    scale = {"cmap": style.SEQUENTIAL, "vmin": 0, "vmax": np.nanmax(percent)}
    return _draw_layers(design, percent, "Busiest link (% of the time)", **scale)[0]


def choose_group_colors(design: Design) -> Floats:
    """Return an RGBA row for each voltage domain or cluster of `design`."""
    group_count = len(design.core_groups[1])
    if group_count <= len(style.COLOURS):
        return to_rgba_array(style.COLOURS[:group_count])
    return np.asarray(matplotlib.colormaps[style.SEQUENTIAL](np.linspace(1, 0, group_count)))


def build_group_legend(design: Design) -> list[Patch]:
    """Return legend patches for at most `_LEGEND_LIMIT` evenly sampled groups of `design`."""
    (group, names), colors = design.core_groups, choose_group_colors(design)
    patches = [Patch(color=colors[i], label=style.escape_label(names[i])) for i in np.unique(group)]
    return patches[:: math.ceil(len(patches) / _LEGEND_LIMIT)]


def _scatter_on_mesh(design: Design, sites: Ints, values: Floats | Ints) -> Floats:
    """Return a `[layer, row, column]` array with `values` at `sites` and NaN elsewhere."""
    mesh = np.full(design.chip.mesh.shape, np.nan)
    mesh.flat[sites] = values
    return mesh


def _draw_layers(
    design: Design, values: Floats, label: str | None, **scale: Any
) -> tuple[Figure, dict[int, Axes]]:
    """Draw `values` on one color scale, for the layers with the most powered cores."""
    mesh = design.chip.mesh
    powered_counts = np.bincount(mesh.get_position(design.sites)[2], minlength=mesh.layers)
    layers = np.sort(np.argsort(-powered_counts, kind="stable")[:LAYER_LIMIT]).tolist()
    column_count = min(len(layers), 4)
    row_count = math.ceil(len(layers) / column_count)
    _, y, x = np.nonzero(np.isfinite(values))
    (top, bottom), (left, right) = _compute_window(y, mesh.rows), _compute_window(x, mesh.columns)
    panel_inches = np.clip(7 / column_count * (bottom - top) / (right - left), 1.2, 3.3)
    figure, all_axes = style.create_figure(
        row_count,
        column_count,
        height_inches=row_count * (panel_inches + 0.6),
        sharex=True,
        sharey=True,
    )
    figure.set_layout_engine("compressed")  # supports a fixed aspect ratio
    panels = dict(zip(layers, all_axes, strict=False))
    for layer, axes in panels.items():
        image = axes.imshow(values[layer], **scale)
        axes.set(
            title=f"Layer {layer}, {powered_counts[layer]:,} powered", facecolor=style.LIGHT_GREY
        )
        axes.set(xlabel="x (cores)", ylabel="y (cores)", xlim=(left, right), ylim=(bottom, top))
        axes.locator_params(integer=True, nbins=5, min_n_ticks=1)
        axes.label_outer()
    for axes in all_axes[len(layers) :]:
        axes.set_visible(False)
    if label:
        bar = figure.colorbar(image, ax=all_axes, label=label, shrink=0.85)
        bar.ax.ticklabel_format(useOffset=False)
    return figure, panels


def _compute_window(positions: Ints, size: int) -> tuple[float, float]:
    """Return axis limits for `positions` with a 2-cell margin, clipped to `size` cells."""
    return max(positions.min() - 2, 0) - 0.5, min(positions.max() + 2, size - 1) + 0.5


def _trace_outline(inside: Bools) -> LineCollection:
    """Return the cell edges that separate true from false cells of the mask `inside`."""
    edges = []
    for axis, direction in ((0, (1, 0)), (1, (0, 1))):
        corners = (
            np.argwhere(np.diff(inside, axis=axis, prepend=False, append=False))[:, ::-1] - 0.5
        )
        edges.append(np.stack([corners, corners + direction], axis=1))
    return LineCollection(list(np.concatenate(edges)), color=style.BLACK, linewidth=0.8)

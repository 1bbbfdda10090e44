"""The picture and the page of a transient: curves by block, and an animation."""

import base64
import io
from pathlib import Path

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from manywatt.report.page import Page
from manywatt.report.style import (
    COLOURS,
    HEAT,
    LIGHT_GREY,
    apply_style,
    create_figure,
    escape_label,
)
from manywatt.report.thermal import write_outputs
from manywatt.report.thermal_figures import (
    add_shared_colorbar,
    create_panels,
    draw_map,
    draw_outlines,
)
from manywatt.report.units import choose_unit_scale, format_quantity
from manywatt.thermal import TransientResult
from manywatt.thermal.model.package import ZERO_CELSIUS_K, format_temperature

MAX_FRAME_COUNT = 48

_MAX_LABELLED_CURVES = 6
_MAX_CURVES = 200
_MAX_ANIMATED_LAYERS = 6
_FRAME_DURATION_MS = 150
_CELSIUS = "Temperature (°C)"


class _AnimatedPage(Page):
    def add_animation(self, png: bytes, caption: str) -> None:
        """Add an animated PNG, which plays without a script."""
        encoded = base64.b64encode(png).decode()
        self._blocks.append({"kind": "figure", "png": encoded, "text": caption})


def write_transient_report(
    result: TransientResult, *, picture: Path | None = None, report: Path | None = None
) -> None:
    write_outputs(result, draw_curves, _build_page, picture, report)


@apply_style
def draw_curves(result: TransientResult) -> Figure:
    """Draw each block's temperature over time, with the hottest blocks labelled."""
    envelope, names = result.envelope, result.stepper.block_names
    scale, unit = choose_unit_scale(result.stepper.time_s, "s")
    rows = np.minimum(
        np.arange(1, len(envelope.max_k) + 1) * envelope.bucket_rows, envelope.row_count
    )
    times = (result.start_s + rows * result.interval_s) * scale
    min_c, max_c = envelope.min_k - ZERO_CELSIUS_K, envelope.max_k - ZERO_CELSIUS_K
    order = np.argsort(-result.block_peak_k)
    figure, (panel,) = create_figure(height_inches=3.8)
    panel.plot(times, max_c[:, order[_MAX_LABELLED_CURVES:_MAX_CURVES]], color=LIGHT_GREY, lw=0.8)
    curves = []
    for block, colour in zip(order[:_MAX_LABELLED_CURVES], COLOURS, strict=False):
        panel.fill_between(times, min_c[:, block], max_c[:, block], color=colour, alpha=0.25, lw=0)
        curves += panel.plot(times, max_c[:, block], color=colour, lw=1.2)
    panel.plot(result.peak_time_s * scale, result.peak_k - ZERO_CELSIUS_K, "o", color=COLOURS[0])
    panel.set(xlabel=f"Time ({unit})", ylabel=_CELSIUS)
    panel.grid()
    labels = [escape_label(names[block]) for block in order[: len(curves)]]
    figure.legend(curves, labels, loc="outside right upper")
    return figure


@apply_style
def render_animation(result: TransientResult) -> bytes:
    """Return the frames of the hottest powered layers, on one scale, as an animated PNG."""
    package, grid = result.stepper.package, result.stepper.grid
    frames_c = np.array([maps_k for _, maps_k in result.frames]) - ZERO_CELSIUS_K
    selected = np.sort(np.argsort(-frames_c.max(axis=(0, 2, 3)))[:_MAX_ANIMATED_LAYERS])
    frames_c = frames_c[:, selected]
    figure, axes = create_panels(len(selected), grid)
    figure.set_layout_engine("compressed")
    images = []
    for panel, index, values in zip(axes, selected, frames_c[0], strict=True):
        layer = package.layers[package.powered[index]]
        images.append(
            draw_map(panel, values, grid, cmap=HEAT, vmin=frames_c.min(), vmax=frames_c.max())
        )
        panel.set_title(escape_label(layer.name))
        draw_outlines(panel, layer.floorplan)
    add_shared_colorbar(figure, images[0], axes, _CELSIUS)
    title, canvas, frame_images = figure.suptitle("Time"), FigureCanvasAgg(figure), []
    for (time_s, _), maps_c in zip(result.frames, frames_c, strict=True):
        title.set_text(f"{format_quantity(time_s, 's')}: up to {maps_c.max():.1f} °C")
        for image, values in zip(images, maps_c, strict=True):
            image.set_data(values)
        pixels, size = canvas.print_to_buffer()  # type: ignore[no-untyped-call]
        figure.set_layout_engine("none")
        frame_images.append(Image.frombytes("RGBA", size, pixels).convert("RGB"))
    buffer = io.BytesIO()
    frame_images[0].save(buffer, "png", append_images=frame_images[1:], duration=_FRAME_DURATION_MS)
    return buffer.getvalue()


def _build_page(result: TransientResult, figure: Figure) -> Page:
    stepper, row_count = result.stepper, result.envelope.row_count
    peak_time = format_quantity(result.peak_time_s, "s")
    summary = (
        f"The peak block temperature is {format_temperature(result.peak_k)}, "
        f"in {result.peak_block} at {peak_time}."
    )
    metadata = {
        "Block peak": f"{result.peak_k - ZERO_CELSIUS_K:.1f} °C",
        "Duration": format_quantity(row_count * result.interval_s, "s"),
        "Steps": row_count,
        "Mean power": format_quantity(float(result.mean_power_w.sum()), "W"),
        "Model": stepper.model.name,
    }
    page = _AnimatedPage("Transient temperatures", summary, metadata)
    caption = "Each block at the end of each step. The hottest blocks are labelled."
    if (bucket_rows := result.envelope.bucket_rows) > 1:
        caption += f" Lines are the maximum of every {bucket_rows:,} steps, and bands the range."
    page.add_figure(figure, caption)
    if result.frames:
        page.add_animation(
            render_animation(result), "The dies' cells, which may exceed their block's temperature."
        )
    page.add_section("Blocks, the hottest first")
    celsius = np.array([result.block_peak_k, result.block_mean_k, stepper.block_k]) - ZERO_CELSIUS_K
    columns = stepper.block_names, *celsius, result.block_peak_time_s, result.mean_power_w
    header = ["Block", "Peak (°C)", "Mean (°C)", "Final (°C)", "Peak at (s)", "Mean power (W)"]
    page.add_table(header, sorted(zip(*columns, strict=True), key=lambda row: -row[1]))
    return page

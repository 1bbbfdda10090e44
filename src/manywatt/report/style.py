"""The style of every figure, and its export. No window opens and no global setting changes."""

import functools
import io
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from manywatt.errors import InputError
from manywatt.files.atomic import replace_atomically

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
BLUE, ORANGE, GREEN, VERMILION = "#0072B2", "#E69F00", "#009E73", "#D55E00"
SKY, PURPLE, YELLOW, BLACK = "#56B4E9", "#CC79A7", "#F0E442", "#000000"
COLOURS = (BLUE, ORANGE, GREEN, VERMILION, SKY, PURPLE, YELLOW, BLACK)
GREY, LIGHT_GREY = "#6B7280", "#E5E7EB"
SEQUENTIAL, HEAT, DIVERGING = "viridis", "inferno", "RdBu_r"

WIDTH_INCHES = 9.0
DOTS_PER_INCH = 150

_IMAGE_FORMATS = {"png": {"Software": None}, "svg": {"Date": None}}
_STYLE: dict[Any, Any] = {
    "axes.axisbelow": True,
    "axes.edgecolor": GREY,
    "axes.formatter.min_exponent": 4,
    "axes.prop_cycle": f"cycler(color={list(COLOURS)})",
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "font.size": 9,
    "grid.color": LIGHT_GREY,
    "image.cmap": SEQUENTIAL,
    "image.interpolation": "nearest",
    "legend.frameon": False,
    "svg.hashsalt": "manywatt",
    "text.usetex": False,
}


def apply_style[**Arguments, Result](
    draw: Callable[Arguments, Result],
) -> Callable[Arguments, Result]:
    """Decorate `draw` so that it runs with the Matplotlib settings in `_STYLE`."""

    @functools.wraps(draw)
    def draw_styled(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        with matplotlib.rc_context(_STYLE):
            return draw(*args, **kwargs)

    return draw_styled


def create_figure(
    rows: int = 1, columns: int = 1, *, height_inches: float = 3.4, **subplots: Any
) -> tuple[Figure, list[Axes]]:
    """Return a page-wide figure of `rows` x `columns` panels, and its axes in row-major order."""
    figure = Figure(figsize=(WIDTH_INCHES, height_inches), layout="constrained")
    return figure, list(figure.subplots(rows, columns, squeeze=False, **subplots).flat)


def escape_label(text: str, *, max_length: int = 40) -> str:
    """Truncate `text` to `max_length` characters, and escape Matplotlib's math markup."""
    text = "".join(character if character.isprintable() else " " for character in text)
    if len(text) > max_length:
        text = text[: max_length - 1] + "…"
    return text.replace("$", r"\$")


@apply_style
def render_figure(figure: Figure, image_format: str) -> bytes:
    """Render `figure` deterministically in `image_format`, which is "png" or "svg"."""
    image = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        metadata = _IMAGE_FORMATS[image_format]
        figure.savefig(image, format=image_format, dpi=DOTS_PER_INCH, metadata=metadata)
    return image.getvalue()


def save_figure(figure: Figure, path: str | Path) -> None:
    """Replace `path`, which ends in .png or .svg, with the figure."""
    image_format = Path(path).suffix.lower().removeprefix(".")
    if image_format not in _IMAGE_FORMATS:
        raise InputError(f"{path}: a figure's file name must end in .png or .svg.")
    with replace_atomically(path) as temporary_path:
        temporary_path.write_bytes(render_figure(figure, image_format))

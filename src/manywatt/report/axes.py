"""Axis labels and scales for user-defined metrics."""

import numpy as np
from matplotlib.axes import Axes

from manywatt.arrays import Floats
from manywatt.report.style import escape_label

_LOG_SPAN = 20


def choose_axis_scale(values: Floats) -> str:
    """Return "log" for positive `values` with a wide range, else "linear"."""
    return "log" if 0 < _LOG_SPAN * np.nanmin(values) < np.nanmax(values) else "linear"


def label_axes(axes: Axes, x: tuple[str, Floats], y: tuple[str, Floats]) -> None:
    """Set the label and scale of each of `axes` from the `(name, values)` pairs `x` and `y`."""
    axes.set(xlabel=escape_label(x[0], max_length=60), ylabel=escape_label(y[0], max_length=60))
    axes.ticklabel_format(scilimits=(-3, 5))
    if choose_axis_scale(x[1]) == "log":
        axes.set_xscale("log")
    if choose_axis_scale(y[1]) == "log":
        axes.set_yscale("log")

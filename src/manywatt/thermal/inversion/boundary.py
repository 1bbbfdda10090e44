"""Heat that crosses an image's border, which an insulated die cannot explain.

A crop inside the die, a lens that blurs its edge and a real loss through its sides all leave a
gradient at the border. Interpreted as power, that gradient becomes a bright or dark outline.
"""

from dataclasses import replace

import numpy as np

from manywatt.arrays import Floats
from manywatt.thermal.inversion.surface import compute_surface_gain
from manywatt.thermal.model.grid import Grid
from manywatt.thermal.model.network import build_network
from manywatt.thermal.model.package import Package
from manywatt.thermal.solvers.spectral import transform_to_cells, transform_to_modes

DEPTH = 2
"""The number of cells from the border that are unconstrained, to absorb that heat."""

MIN_SIDE = 24
"""The fewest pixels a side that leave enough constrained cells."""
_SEGMENT_COUNTS = (1, 8)
# In medians of the row-to-row change, which for white noise is 6.4 deviations of a border's mean.
_NEGATIVE_THRESHOLD = 3.0
# A parabola is fitted to this many cells. Fewer would amplify the error of the outermost pixel.
_GRADIENT_CELL_COUNT = 5


class FluxLocaliser:
    """Heat crosses a border through the die's whole thickness, not at its surface.

    In the resolved model it therefore appears as power that reaches inward by about that thickness.
    The correction moves it back into the border cells. `gain` is the package's surface gain.
    """

    def __init__(self, package: Package, grid: Grid, gain: Floats) -> None:
        die, self._grid = package.powered[0], grid
        thin_network = build_network(replace(package, model="hotspot"), grid)
        self._sheets = thin_network.sheets[: die + 1]
        self._filter = 1 - compute_surface_gain(thin_network, die) / gain

    def compute_correction(self, rise_k: Floats) -> Floats:
        """Return what to add to the exact power, in mW/mm2."""
        inflow_w = np.zeros_like(rise_k)
        row_w_per_k = sum(sheet.row_w_per_k.mean() for sheet in self._sheets)
        column_w_per_k = sum(sheet.column_w_per_k.mean() for sheet in self._sheets)
        for flows_w, lines_k, link in (
            (inflow_w, rise_k, row_w_per_k),
            (inflow_w.T, rise_k.T, column_w_per_k),
        ):
            flows_w[0] -= link * _estimate_edge_gradient(lines_k)
            flows_w[-1] -= link * _estimate_edge_gradient(lines_k[::-1])
        modes = transform_to_modes(inflow_w / self._grid.cell_w_per_mw_mm2)
        return transform_to_cells(modes * self._filter)


def _estimate_edge_gradient(rows_k: Floats) -> Floats:
    """Return the inward gradient, in kelvin per cell, at the outer edge of `rows_k[0]`."""
    positions = np.arange(_GRADIENT_CELL_COUNT) + 0.5
    gradient: Floats = np.polynomial.polynomial.polyfit(positions, rows_k[: len(positions)], 2)[1]
    return gradient


def detect_boundary_flux(exact_power: Floats) -> bool:
    """Whether a segment of the border needs more negative power than noise explains."""
    for lines in (exact_power, exact_power.T):
        for count in _SEGMENT_COUNTS:
            means = np.array([part.mean(axis=1) for part in np.array_split(lines, count, axis=1)])
            threshold = (
                _NEGATIVE_THRESHOLD * np.median(np.abs(np.diff(means))) + 0.01 * exact_power.mean()
            )
            if means[:, [0, -1]].min() < -threshold:
                return True
    return False


def replace_border(power: Floats) -> Floats:
    """Return the map with each unconstrained cell set to its nearest inner neighbour."""
    return np.pad(power[DEPTH:-DEPTH, DEPTH:-DEPTH], DEPTH, mode="edge")

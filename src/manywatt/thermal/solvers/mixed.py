"""Sheets whose material varies: conjugate gradients, preconditioned by the averaged stack."""

import numpy as np
lazy from scipy.sparse.linalg import LinearOperator, cg

from manywatt.arrays import Floats
from manywatt.errors import InputError
from manywatt.thermal.model.network import ThermalNetwork, compute_lateral_outflow_w
from manywatt.thermal.solvers.lumped import LumpedSystem
from manywatt.thermal.solvers.resolved import ResolvedSystem
from manywatt.thermal.solvers.spectral import (
    average_sheets,
    transform_to_cells,
    transform_to_modes,
)
from manywatt.thermal.solvers.system import GridSystem, LinearSolver

_RELATIVE_RESIDUAL = 1e-7
_MAX_ITERATIONS = 5000


def build_grid_system(network: ThermalNetwork, *, swapped_axes: bool = False) -> GridSystem:
    """Return the fastest exact system for `network`."""
    averaged: GridSystem
    if network.overhang:
        averaged = LumpedSystem(network, swapped_axes=swapped_axes)
    else:
        averaged = ResolvedSystem(average_sheets(network), network.grid)
    return averaged if network.is_uniform else MixedSystem(network, averaged)


class MixedSystem:
    """The averaged system, plus each cell's deviation from it in the sheets that have one."""

    def __init__(self, network: ThermalNetwork, averaged: GridSystem) -> None:
        self._averaged, self.size = averaged, averaged.size
        self.gather_sheets, self.scatter_sheets = averaged.gather_sheets, averaged.scatter_sheets
        self.build_uniform_rise = averaged.build_uniform_rise
        sheets = network.sheets
        self._lateral = {
            index: (row - sheet.row_w_per_k.mean(), column - sheet.column_w_per_k.mean())
            for index, sheet in enumerate(sheets)
            for row, column in [sheet.links_w_per_k]
            if row.ndim
        }
        self._capacity = _subtract_means([sheet.capacity_j_per_k for sheet in sheets])
        # Link `i` joins sheets `i - 1` and `i`; the first and the last lead to ambient.
        links = [network.front_w_per_k, *(sheet.vertical_w_per_k for sheet in sheets)]
        self._vertical = _subtract_means(links)
        linked = {sheet for link in self._vertical for sheet in (link - 1, link)}
        self._sheets = sorted({*self._lateral, *self._capacity, *linked} - {-1, len(sheets)})

    def apply_conductance(self, rise_k: Floats) -> Floats:
        return self._averaged.apply_conductance(rise_k) + self._apply_deviations(rise_k, 0.0)

    def apply_capacitance(self, rise_k: Floats) -> Floats:
        heat_j = self._averaged.apply_capacitance(rise_k)
        if sheets := list(self._capacity):
            cells_k = transform_to_cells(self.gather_sheets(rise_k, sheets))
            cells_k *= list(self._capacity.values())
            heat_j += self.scatter_sheets(transform_to_modes(cells_k), sheets)
        return heat_j

    def factorise_matrix(self, shift_per_s: float = 0.0) -> LinearSolver:
        def apply_matrix(rise_k: Floats) -> Floats:
            outflow_w = self._averaged.apply_conductance(rise_k)
            if shift_per_s:
                outflow_w += shift_per_s * self._averaged.apply_capacitance(rise_k)
            return outflow_w + self._apply_deviations(rise_k, shift_per_s)

        shape = self.size, self.size
        matrix = LinearOperator(shape, apply_matrix, dtype=float)
        solve_averaged = self._averaged.factorise_matrix(shift_per_s)
        preconditioner = LinearOperator(shape, solve_averaged, dtype=float)

        def solve_system(source_w: Floats) -> Floats:
            rise_k, failed = cg(
                matrix, source_w, M=preconditioner, rtol=_RELATIVE_RESIDUAL, maxiter=_MAX_ITERATIONS
            )
            if failed:
                raise InputError(
                    f"The solve did not converge in {_MAX_ITERATIONS} iterations, because the "
                    "conductivities within a layer differ too much. Raise the smallest."
                )
            return np.array(rise_k)

        return solve_system

    def _apply_deviations(self, rise_k: Floats, shift_per_s: float) -> Floats:
        cells_k = transform_to_cells(self.gather_sheets(rise_k, self._sheets))
        cells_w = np.zeros_like(cells_k)
        rises = dict(zip(self._sheets, cells_k, strict=True))
        outflows = dict(zip(self._sheets, cells_w, strict=True))
        for sheet, links_w_per_k in self._lateral.items():
            outflows[sheet] += compute_lateral_outflow_w(links_w_per_k, rises[sheet])
        for sheet, capacity in self._capacity.items() if shift_per_s else ():
            outflows[sheet] += shift_per_s * capacity * rises[sheet]
        for link, link_w_per_k in self._vertical.items():
            flow_w = link_w_per_k * (rises.get(link - 1, 0.0) - rises.get(link, 0.0))
            if link - 1 in outflows:
                outflows[link - 1] += flow_w
            if link in outflows:
                outflows[link] -= flow_w
        return self.scatter_sheets(transform_to_modes(cells_w), self._sheets)


def _subtract_means(arrays: list[Floats]) -> dict[int, Floats]:
    """Return, by index, the deviation from its mean of each array that has dimensions."""
    return {index: array - array.mean() for index, array in enumerate(arrays) if array.ndim}

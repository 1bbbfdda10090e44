"""Uniform sheets in cosine modes, where each mode is one tridiagonal system through the stack."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.fft import dctn, idctn

from manywatt.arrays import Floats
from manywatt.thermal.model.network import ThermalNetwork

PARITIES = (slice(0, None, 2), slice(1, None, 2))
"""The modes that are even about the die's centre, and those that are odd."""


def transform_to_modes(cells: Floats) -> Floats:
    modes: Floats = dctn(cells, axes=(-2, -1), norm="ortho")
    return modes


def transform_to_cells(modes: Floats) -> Floats:
    """Invert `transform_to_modes`. `modes` may be overwritten."""
    cells: Floats = idctn(modes, axes=(-2, -1), norm="ortho", overwrite_x=True)
    return cells


class UniformStack(NamedTuple):
    """The values of one cell in each sheet."""

    row_w_per_k: Floats
    column_w_per_k: Floats
    capacity_j_per_k: Floats
    side_m: Floats
    """0 for a sheet of the die's size."""
    vertical_w_per_k: Floats
    """Before each sheet and after the last. Both ends lead to ambient."""


def average_sheets(network: ThermalNetwork) -> UniformStack:
    """Return the uniform stack that is nearest to `network`."""
    sheets = network.sheets
    return UniformStack(
        np.array([sheet.row_w_per_k.mean() for sheet in sheets]),
        np.array([sheet.column_w_per_k.mean() for sheet in sheets]),
        np.array([sheet.capacity_j_per_k.mean() for sheet in sheets]),
        np.array([sheet.side_m or 0.0 for sheet in sheets]),
        np.array(
            [network.front_w_per_k.mean(), *(sheet.vertical_w_per_k.mean() for sheet in sheets)]
        ),
    )


class ModalStack:
    """A uniform stack with insulated sides. Arrays are [sheet, row mode, column mode].

    Args:
        stack: The conductances and capacities.
        eigenvalues: The eigenvalues of the second difference between rows, and between columns.
    """

    def __init__(self, stack: UniformStack, eigenvalues: tuple[Floats, Floats]) -> None:
        self._stack, self._eigenvalues = stack, eigenvalues
        self.shape = len(stack.side_m), len(eigenvalues[0]), len(eigenvalues[1])
        self.links_w_per_k: list[Floats] = list(stack.vertical_w_per_k[1:-1])
        self._ambient_w_per_k: list[Floats] = list(np.zeros(self.shape[0]))
        self._ambient_w_per_k[0] += stack.vertical_w_per_k[0]
        self._ambient_w_per_k[-1] += stack.vertical_w_per_k[-1]

    def cut_link(self, link: int, sheet: int, modes: tuple[slice, slice]) -> None:
        """In `modes`, disconnect `link` from the far sheet and lead it from `sheet` to ambient."""
        cut_w_per_k = np.zeros(self.shape[1:])
        cut_w_per_k[modes] = self.links_w_per_k[link]
        self.links_w_per_k[link] = self.links_w_per_k[link] - cut_w_per_k
        self._ambient_w_per_k[sheet] = self._ambient_w_per_k[sheet] + cut_w_per_k

    def iterate_shunts_w_per_k(self, shift_per_s: float) -> Iterator[Floats]:
        """Yield each sheet's admittance to ambient, by mode."""
        row_eigenvalues, column_eigenvalues = self._eigenvalues
        values = zip(*self._stack[:3], self._ambient_w_per_k, strict=True)
        for row, column, capacity, ambient in values:
            row_part = row * row_eigenvalues[:, None] + shift_per_s * capacity + ambient
            yield row_part + column * column_eigenvalues

    def apply_conductance(self, rise_k: Floats) -> Floats:
        outflow_w = self._shunts_w_per_k * rise_k
        for sheet, link_w_per_k in enumerate(self.links_w_per_k):
            flow_w = link_w_per_k * (rise_k[sheet] - rise_k[sheet + 1])
            outflow_w[sheet] += flow_w
            outflow_w[sheet + 1] -= flow_w
        return outflow_w

    def apply_capacitance(self, rise_k: Floats) -> Floats:
        return self._stack.capacity_j_per_k[:, None, None] * rise_k

    @cached_property
    def _shunts_w_per_k(self) -> Floats:
        return np.array(list(self.iterate_shunts_w_per_k(0.0)))


class TridiagonalSolver:
    """Every mode's system, eliminated from the first sheet to the last."""

    def __init__(self, stack: ModalStack, shift_per_s: float) -> None:
        self._inverse_pivots = np.empty(stack.shape)
        self._multipliers = np.empty(stack.shape)
        # Accumulating the admittance of the earlier sheets needs no subtraction, so the solve
        # stays accurate under weak cooling.
        admittance = np.zeros(())
        links = [*stack.links_w_per_k, np.zeros(())]
        for sheet, shunt in enumerate(stack.iterate_shunts_w_per_k(shift_per_s)):
            admittance = admittance + shunt
            np.divide(1, admittance + links[sheet], out=self._inverse_pivots[sheet])
            np.multiply(links[sheet], self._inverse_pivots[sheet], out=self._multipliers[sheet])
            admittance *= self._multipliers[sheet]

    def solve_in_place(self, modes: Floats) -> Floats:
        """Convert watts to kelvin above ambient, and return `modes`."""
        for sheet in range(1, len(modes)):
            modes[sheet] += self._multipliers[sheet - 1] * modes[sheet - 1]
        modes *= self._inverse_pivots
        for sheet in reversed(range(len(modes) - 1)):
            modes[sheet] += self._multipliers[sheet] * modes[sheet + 1]
        return modes

    def compute_response(self, sheet: int, modes: tuple[slice, slice] = np.s_[:, :]) -> Floats:
        """Return every sheet's rise in `modes`, for one watt in each mode of `sheet`."""
        multipliers, inverse_pivots = self._multipliers[:, *modes], self._inverse_pivots[:, *modes]
        response = np.zeros(inverse_pivots.shape)
        response[sheet] = 1
        np.cumprod(multipliers[sheet:-1], axis=0, out=response[sheet + 1 :])
        response *= inverse_pivots
        for index in reversed(range(len(response) - 1)):
            response[index] += multipliers[index] * response[index + 1]
        return response

"""The direct solve for uniform sheets whose overhang is resolved.

The die, the spreader and the sink are bodies of growing size, each diagonal in its own modes. A
body's low modes couple to the next body through a small dense system. Its high modes decay before
they reach the next body's edge, so they continue through a copy of that body of their own size.
"""

import math
from dataclasses import dataclass
from itertools import product

import numpy as np

from manywatt.arrays import Floats
from manywatt.thermal.model.grid import Grid
from manywatt.thermal.solvers.axes import ModalAxis, build_die_axis, extend_axis
from manywatt.thermal.solvers.spectral import PARITIES, ModalStack, TridiagonalSolver, UniformStack
from manywatt.thermal.solvers.system import LinearSolver

_DIE_COUPLED_MODES = 32
_PLATE_COUPLED_MODES = 16

type _Parity = tuple[slice, slice]
_PARITY_PAIRS: list[_Parity] = list(product(PARITIES, PARITIES))


@dataclass(frozen=True)
class _Port:
    """The link from one sheet of a body to the first sheet of a larger body."""

    sheet: int
    link_w_per_k: float
    body: ResolvedSystem
    body_sheets: list[int]
    """The index in the smaller body of each sheet of `body`."""
    entries: slice
    """Where `body` lies in the smaller body's vector."""
    row_projection: Floats
    column_projection: Floats

    def restrict_modes(self, modes: Floats) -> Floats:
        """Convert modes of the larger body to coupled modes of the smaller."""
        return self.row_projection.T @ modes @ self.column_projection

    def build_source(self, flow_w: Floats, sheets: list[int]) -> Floats:
        """Return the vector of `body` for heat that enters `sheets` in the coupled modes."""
        modes = self.row_projection @ flow_w @ self.column_projection.T
        return self.body.scatter_sheets(modes, sheets)


class ResolvedSystem:
    """One body and those beyond it. Vectors hold [sheet, row mode, column mode], then each port."""

    def __init__(
        self, stack: UniformStack, grid: Grid, axes: tuple[ModalAxis, ModalAxis] | None = None
    ) -> None:
        mode_count = _PLATE_COUPLED_MODES if axes else _DIE_COUPLED_MODES
        self._axes = axes or (build_die_axis(grid.rows), build_die_axis(grid.columns))
        self.stack = ModalStack(stack, (self._axes[0].eigenvalues, self._axes[1].eigenvalues))
        self.coupled_modes = np.s_[:mode_count, :mode_count]
        self.size = math.prod(self.stack.shape)
        self.ports: list[_Port] = []
        body_sheet_indices = np.flatnonzero(stack.side_m == stack.side_m.min()).tolist()
        self.own_sheets = body_sheet_indices
        self._add_port(
            stack, grid, body_sheet_indices[0], list(reversed(range(body_sheet_indices[0])))
        )
        self._add_port(
            stack,
            grid,
            body_sheet_indices[-1],
            list(range(body_sheet_indices[-1] + 1, len(stack.side_m))),
        )

    def get_modes(self, vector: Floats) -> Floats:
        """Return a view of this body's own entries of `vector`."""
        return vector[: math.prod(self.stack.shape)].reshape(self.stack.shape)

    def gather_sheets(self, vector: Floats, sheets: list[int]) -> Floats:
        modes = self.get_modes(vector)[sheets]
        for port in self.ports:
            if positions := [
                index for index, sheet in enumerate(sheets) if sheet in port.body_sheets
            ]:
                body_sheets = [port.body_sheets.index(sheets[index]) for index in positions]
                body_modes = port.body.gather_sheets(vector[port.entries], body_sheets)
                modes[positions, *self.coupled_modes] = port.restrict_modes(body_modes)
        return modes

    def scatter_sheets(self, modes: Floats, sheets: list[int]) -> Floats:
        vector = np.zeros(self.size)
        self.get_modes(vector)[sheets] = modes
        for port in self.ports:
            if positions := [
                index for index, sheet in enumerate(sheets) if sheet in port.body_sheets
            ]:
                body_sheets = [port.body_sheets.index(sheets[index]) for index in positions]
                coupled = modes[positions, *self.coupled_modes]
                vector[port.entries] = port.build_source(coupled, body_sheets)
                self.get_modes(vector)[port.body_sheets, *self.coupled_modes] = 0
        return vector

    def apply_conductance(self, rise_k: Floats) -> Floats:
        modes_k = self.get_modes(rise_k)
        outflow_w, parts = self.stack.apply_conductance(modes_k), []
        for port in self.ports:
            body_k = rise_k[port.entries]
            face_k = port.restrict_modes(port.body.get_modes(body_k)[0])
            outflow_w[port.sheet, *self.coupled_modes] -= port.link_w_per_k * face_k
            flow_w = port.link_w_per_k * (face_k - modes_k[port.sheet, *self.coupled_modes])
            parts.append(port.body.apply_conductance(body_k) + port.build_source(flow_w[None], [0]))
        return np.concatenate([outflow_w.ravel(), *parts])

    def apply_capacitance(self, rise_k: Floats) -> Floats:
        parts = (port.body.apply_capacitance(rise_k[port.entries]) for port in self.ports)
        return np.concatenate(
            [self.stack.apply_capacitance(self.get_modes(rise_k)).ravel(), *parts]
        )

    def factorise_matrix(self, shift_per_s: float = 0.0) -> LinearSolver:
        return _Factorisation(self, shift_per_s).solve_system

    def condense_sheets(self, sheets: list[int]) -> LinearSolver:
        """Return the steady solve for heat and rises in this body's `sheets` alone, in modes."""
        return _Factorisation(self, 0.0).condense_sheets(sheets)

    def build_uniform_rise(self) -> Floats:
        vector = np.zeros(self.size)
        amplitude = math.sqrt(self._axes[0].length * self._axes[1].length)
        self.get_modes(vector)[self.own_sheets, 0, 0] = amplitude
        for port in self.ports:
            vector[port.entries] = port.body.build_uniform_rise()
        return vector

    def _add_port(self, stack: UniformStack, grid: Grid, sheet: int, outer: list[int]) -> None:
        """Couple `sheet` to the sheets `outer`, which are listed outward from it."""
        if not outer:
            return
        is_forward = outer[0] > sheet
        link = min(sheet, outer[0])
        link_w_per_k = float(stack.vertical_w_per_k[link + 1])
        self.stack.cut_link(link, sheet, self.coupled_modes)
        vertical = np.array([0, *stack.vertical_w_per_k[np.add(outer, is_forward)]])
        row, column, capacity, side_m = (values[outer] for values in stack[:4])
        (row_axis, row_projection), (column_axis, column_projection) = (
            extend_axis(axis, len(axis.eigenvalues[modes]), side_m[0] / pitch_m)
            for axis, modes, pitch_m in zip(
                self._axes, self.coupled_modes, (grid.cell_height_m, grid.cell_width_m), strict=True
            )
        )
        outer_stack = UniformStack(row, column, capacity, side_m, vertical)
        body = ResolvedSystem(outer_stack, grid, (row_axis, column_axis))
        entries = slice(self.size, self.size + body.size)
        self.size += body.size
        port = _Port(sheet, link_w_per_k, body, outer, entries, row_projection, column_projection)
        self.ports.append(port)


class _Factorisation:
    """The Schur complement of a body on the faces of its ports, for each parity."""

    def __init__(self, system: ResolvedSystem, shift_per_s: float) -> None:
        self._system, ports = system, system.ports
        self._tridiagonal = TridiagonalSolver(system.stack, shift_per_s)
        if not ports:
            return
        self._bodies = [_Factorisation(port.body, shift_per_s) for port in ports]
        self._links_w_per_k = np.array([port.link_w_per_k for port in ports])[:, None, None]
        # [port, sheet, ...]: the rise for a rise of 1 K at the port's face.
        self._transfers = self._links_w_per_k[:, None] * np.array(
            [self._tridiagonal.compute_response(port.sheet, system.coupled_modes) for port in ports]
        )
        # [port, port, ...]: the heat that enters the body for that rise.
        self._admittances = np.eye(len(ports))[:, :, None, None] - np.swapaxes(
            self._transfers[:, [port.sheet for port in ports]], 0, 1
        )
        self._admittances *= self._links_w_per_k[:, None]
        self._matrices = [self._invert_coupling(parity) for parity in _PARITY_PAIRS]

    def solve_system(self, source_w: Floats) -> Floats:
        system, rise_k = self._system, source_w.copy()
        modes_k = self._tridiagonal.solve_in_place(system.get_modes(rise_k))
        if not system.ports:
            return rise_k
        coupled_k = modes_k[:, *system.coupled_modes]
        flows_w = self._links_w_per_k * coupled_k[[port.sheet for port in system.ports]]
        faces_k = np.zeros_like(flows_w)
        for index, (port, body) in enumerate(zip(system.ports, self._bodies, strict=True)):
            if source_w[port.entries].any():
                body_k = body.solve_system(source_w[port.entries])
                faces_k[index] = port.restrict_modes(port.body.get_modes(body_k)[0])
        self._solve_faces(faces_k, flows_w)
        coupled_k += np.einsum("psrc,prc->src", self._transfers, faces_k)
        flows_w -= np.einsum("pqrc,qrc->prc", self._admittances, faces_k)
        for port, body, flow_w in zip(system.ports, self._bodies, flows_w, strict=True):
            body_w = source_w[port.entries] + port.build_source(flow_w[None], [0])
            rise_k[port.entries] = body.solve_system(body_w)
        return rise_k

    def condense_sheets(self, sheets: list[int]) -> LinearSolver:
        ports, coupled = self._system.ports, self._system.coupled_modes
        responses = np.array([self._tridiagonal.compute_response(sheet) for sheet in sheets])
        responses = np.ascontiguousarray(responses[:, sheets])

        def solve_sheets(source_w: Floats) -> Floats:
            rise_k: Floats = np.einsum("stij,sij->tij", responses, source_w)
            if ports:
                # By reciprocity, the transfers also give the heat that leaves through each port.
                transfers = self._transfers[:, sheets]
                flows_w = np.einsum("psrc,src->prc", transfers, source_w[:, *coupled])
                faces_k = np.zeros_like(flows_w)
                self._solve_faces(faces_k, flows_w)
                rise_k[:, *coupled] += np.einsum("psrc,prc->src", transfers, faces_k)
            return rise_k

        return solve_sheets

    def _solve_faces(self, faces_k: Floats, flows_w: Floats) -> None:
        """Update the faces' rises in place, from their values without `flows_w`."""
        for parity, (inverse, impedance) in zip(_PARITY_PAIRS, self._matrices, strict=True):
            part_k = faces_k[:, *parity]
            values_k = inverse @ (part_k.ravel() + impedance @ flows_w[:, *parity].ravel())
            part_k[...] = values_k.reshape(part_k.shape)

    def compute_face_impedance(self, port: _Port, parity: _Parity) -> Floats:
        """Return the rise of this body's first sheet for heat through `port`, in its modes."""
        rows = port.row_projection[parity[0], parity[0]]
        columns = port.column_projection[parity[1], parity[1]]
        row_pairs, column_pairs = (
            basis[:, :, None] * basis[:, None, :] for basis in (rows, columns)
        )
        diagonal = self._tridiagonal.compute_response(0)[0][parity]
        impedance = np.tensordot(row_pairs, np.tensordot(diagonal, column_pairs, 1), (0, 0))
        size = rows.shape[1] * columns.shape[1]
        impedance = impedance.transpose(0, 2, 1, 3).reshape(size, size)
        if not self._system.ports:
            return impedance
        transfer = self._transfers[0, 0][parity]
        weights = np.kron(rows[: transfer.shape[0]], columns[: transfer.shape[1]])
        weights *= transfer.reshape(-1, 1)
        inverse, outer_impedance = self._matrices[_PARITY_PAIRS.index(parity)]
        total: Floats = impedance + weights.T @ (inverse @ outer_impedance @ weights)
        return total

    def _invert_coupling(self, parity: _Parity) -> tuple[Floats, Floats]:
        """Return `inv(I + Z Y)` and `Z`, for the faces' impedance `Z` and the admittance `Y`."""
        ports = self._system.ports
        admittances = self._admittances[:, :, *parity]
        size = admittances[0, 0].size
        impedance, product = np.zeros((2, len(ports), size, len(ports), size))
        for index, (port, body) in enumerate(zip(ports, self._bodies, strict=True)):
            block = impedance[index, :, index] = body.compute_face_impedance(port, parity)
            product[index] = block[:, None] * admittances[index].reshape(len(ports), size)
        shape = (len(ports) * size,) * 2
        return np.linalg.inv(np.eye(*shape) + product.reshape(shape)), impedance.reshape(shape)

"""The direct solve for uniform sheets with HotSpot's lumped overhang."""

import math

import numpy as np

from manywatt.arrays import Floats
from manywatt.thermal.model.network import ThermalNetwork
from manywatt.thermal.model.overhang import OverhangSide
from manywatt.thermal.solvers.axes import build_die_axis
from manywatt.thermal.solvers.edge_correction import EdgeCorrection, compute_edge_weights
from manywatt.thermal.solvers.spectral import ModalStack, TridiagonalSolver, average_sheets
from manywatt.thermal.solvers.system import LinearSolver

# From [opposite side] to [parity], and back.
_PARITY_ROTATION = np.array([[1, 1], [1, -1]]) / math.sqrt(2)


class _EdgePair:
    """Two opposite sides. Modes are [plate, along the edge, normal]; nodes are [node, side]."""

    def __init__(self, side: OverhangSide, cell_w_per_k: Floats, shape: tuple[int, int]) -> None:
        self.side, self._cell_count = side, shape[0]
        self._link_w_per_k = 1 / (0.5 / cell_w_per_k + self._cell_count * side.plate_k_per_w)
        self._weights = compute_edge_weights(shape[1])
        # [node, plate]: the coupling of each node to the uniform mode along the edge.
        self._coupling = np.eye(len(side.capacity_j_per_k))[:, side.plate_nodes]
        self._coupling *= self._link_w_per_k * math.sqrt(self._cell_count)
        edge_w_per_k = self._coupling.sum(axis=1) * math.sqrt(self._cell_count)
        self._conductance = side.conductance_w_per_k + np.diag(edge_w_per_k)

    def invert_nodes(self, shift_per_s: float) -> Floats:
        return np.linalg.inv(self._conductance + np.diag(shift_per_s * self.side.capacity_j_per_k))

    def compute_admittance(self, node_impedance: Floats) -> Floats:
        """Return [mode along the edge, plate, plate]. Only the uniform mode heats the nodes."""
        admittance = np.tile(np.diag(self._link_w_per_k), (self._cell_count, 1, 1))
        admittance[0] -= self._coupling.T @ node_impedance @ self._coupling
        return admittance

    def compute_node_inflow_w(self, uniform_k: Floats) -> Floats:
        """`uniform_k` is [plate, normal mode], for the uniform mode along the edge."""
        inflow_w: Floats = self._coupling @ (uniform_k @ self._weights) @ _PARITY_ROTATION
        return inflow_w

    def compute_plate_inflow_w(self, nodes_k: Floats) -> Floats:
        """Apply the transpose of `compute_node_inflow_w`."""
        inflow_w: Floats = self._coupling.T @ nodes_k @ _PARITY_ROTATION @ self._weights.T
        return inflow_w

    def compute_outflows_w(self, plates_k: Floats, nodes_k: Floats) -> tuple[Floats, Floats]:
        plates_w = self._link_w_per_k[:, None, None] * (plates_k @ self._weights) @ self._weights.T
        plates_w[:, 0] -= self.compute_plate_inflow_w(nodes_k)
        return plates_w, self._conductance @ nodes_k - self.compute_node_inflow_w(plates_k[:, 0])


class LumpedSystem:
    """Vectors hold [sheet, row mode, column mode], then the overhang's [node, side]."""

    def __init__(self, network: ThermalNetwork, *, swapped_axes: bool = False) -> None:
        """`swapped_axes` says that the sheets' row and column conductances were exchanged."""
        grid, stack = network.grid, average_sheets(network)
        eigenvalues = (
            build_die_axis(grid.rows).eigenvalues,
            build_die_axis(grid.columns).eigenvalues,
        )
        self._stack = ModalStack(stack, eigenvalues)
        self._plates = np.flatnonzero(stack.side_m).tolist()
        cells_w_per_k = [stack.column_w_per_k, stack.row_w_per_k][:: -1 if swapped_axes else 1]
        self._edges = [
            _EdgePair(side, cell_w_per_k[self._plates], shape)
            for side, cell_w_per_k, shape in zip(
                network.overhang, cells_w_per_k, (grid.shape, grid.shape[::-1]), strict=True
            )
        ]
        self._node_capacities = np.stack([side.capacity_j_per_k for side in network.overhang], 1)
        self._mode_count = math.prod(self._stack.shape)
        self.size = self._mode_count + 2 * self._node_capacities.size

    def gather_sheets(self, vector: Floats, sheets: list[int]) -> Floats:
        return self._split_vector(vector)[0][sheets]

    def scatter_sheets(self, modes: Floats, sheets: list[int]) -> Floats:
        vector = np.zeros(self.size)
        self._split_vector(vector)[0][sheets] = modes
        return vector

    def apply_conductance(self, rise_k: Floats) -> Floats:
        modes_k, nodes_k = self._split_vector(rise_k)
        modes_w, nodes_w = self._stack.apply_conductance(modes_k), np.empty_like(nodes_k)
        plates_k = modes_k[self._plates]
        west_w, nodes_w[:, 0] = self._edges[0].compute_outflows_w(plates_k, nodes_k[:, 0])
        north_w, nodes_w[:, 1] = self._edges[1].compute_outflows_w(plates_k.mT, nodes_k[:, 1])
        modes_w[self._plates] += west_w + north_w.mT
        return np.concatenate([modes_w.ravel(), nodes_w.ravel()])

    def apply_capacitance(self, rise_k: Floats) -> Floats:
        modes_k, nodes_k = self._split_vector(rise_k)
        nodes_j = self._node_capacities[:, :, None] * nodes_k
        return np.concatenate([self._stack.apply_capacitance(modes_k).ravel(), nodes_j.ravel()])

    def factorise_matrix(self, shift_per_s: float = 0.0) -> LinearSolver:
        plates, (west, north) = self._plates, self._edges
        tridiagonal = TridiagonalSolver(self._stack, shift_per_s)
        responses = np.array([tridiagonal.compute_response(plate) for plate in plates])
        west_nodes, north_nodes = west.invert_nodes(shift_per_s), north.invert_nodes(shift_per_s)
        admittances = west.compute_admittance(west_nodes), north.compute_admittance(north_nodes)
        correction = EdgeCorrection(*admittances, responses[:, plates])

        def solve_system(source_w: Floats) -> Floats:
            rise_k = source_w.copy()
            modes, nodes = self._split_vector(rise_k)
            modes[plates, 0] += west.compute_plate_inflow_w(west_nodes @ nodes[:, 0])
            modes[plates, :, 0] += north.compute_plate_inflow_w(north_nodes @ nodes[:, 1])
            tridiagonal.solve_in_place(modes)
            outflows_w = correction.compute_outflow_w(modes[plates])
            for response, outflow_w in zip(responses, outflows_w, strict=True):
                modes -= response * outflow_w
            nodes[:, 0] = west_nodes @ (nodes[:, 0] + west.compute_node_inflow_w(modes[plates, 0]))
            nodes[:, 1] += north.compute_node_inflow_w(modes[plates, :, 0])
            nodes[:, 1] = north_nodes @ nodes[:, 1]
            return rise_k

        return solve_system

    def build_uniform_rise(self) -> Floats:
        vector = np.zeros(self.size)
        modes, nodes = self._split_vector(vector)
        modes[:, 0, 0], nodes[...] = math.sqrt(modes[0].size), 1
        return vector

    def _split_vector(self, vector: Floats) -> tuple[Floats, Floats]:
        """Return views of the sheets' modes, and of the nodes as [node, axis, side]."""
        modes, nodes = vector[: self._mode_count], vector[self._mode_count :]
        return modes.reshape(self._stack.shape), nodes.reshape(-1, 2, 2)

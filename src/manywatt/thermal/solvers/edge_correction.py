"""The heat that HotSpot's lumped overhang draws from the plates' edges, in cosine modes.

The overhang touches only edge cells, so it is a low-rank change to the insulated problem, which
Woodbury's identity inverts. Symmetry splits that into four independent systems, by the parity of
a mode along each axis.
"""

import numpy as np

from manywatt.arrays import Floats
from manywatt.thermal.solvers.axes import build_die_axis
from manywatt.thermal.solvers.spectral import PARITIES


def compute_edge_weights(cell_count: int) -> Floats:
    """Return [mode, parity]: each mode's end values, as their normalised sum or difference."""
    has_parity = np.arange(cell_count)[:, None] % 2 == np.arange(2)
    weights: Floats = build_die_axis(cell_count).edge_weights[:, None] * has_parity
    return weights


class EdgeCorrection:
    """West stands for both vertical edges, and north for both horizontal ones.

    Args:
        west: The overhang's admittance, as [mode along the edge, plate, plate].
        north: The same for the other edges.
        response_k_per_w: [plate, plate, row mode, column mode], with insulated edges.
    """

    def __init__(self, west: Floats, north: Floats, response_k_per_w: Floats) -> None:
        # The dense systems are as large as the north edge, so a wide grid is transposed.
        self._is_transposed = len(north) > len(west)
        if self._is_transposed:
            west, north, response_k_per_w = north, west, response_k_per_w.mT
        rows, columns = response_k_per_w.shape[2:]
        self._row_weights, self._column_weights = map(compute_edge_weights, (rows, columns))
        self._systems = {
            (row_parity, column_parity): _ParitySystem(
                response_k_per_w[:, :, row_modes, column_modes],
                (west[row_modes], self._column_weights[column_modes, column_parity]),
                (north[column_modes], self._row_weights[row_modes, row_parity]),
            )
            for row_parity, row_modes in enumerate(PARITIES[:rows])
            for column_parity, column_modes in enumerate(PARITIES[:columns])
        }

    def compute_outflow_w(self, insulated_k: Floats) -> Floats:
        """Return the heat drawn from [plate, row mode, column mode], given the insulated rise."""
        insulated_k = insulated_k.mT if self._is_transposed else insulated_k
        west_k, north_k = insulated_k @ self._column_weights, self._row_weights.T @ insulated_k
        west_w, north_w = np.zeros_like(west_k), np.zeros_like(north_k)
        for (row_parity, column_parity), system in self._systems.items():
            west = np.s_[:, PARITIES[row_parity], column_parity]
            north = np.s_[:, row_parity, PARITIES[column_parity]]
            west_w[west], north_w[north] = system.compute_flows_w(west_k[west], north_k[north])
        outflow_w: Floats = west_w @ self._column_weights.T
        outflow_w += self._row_weights @ north_w
        return outflow_w.mT if self._is_transposed else outflow_w


class _ParitySystem:
    """Each edge is given as its admittance, and the edge weights of the modes normal to it."""

    def __init__(
        self, response: Floats, west: tuple[Floats, Floats], north: tuple[Floats, Floats]
    ) -> None:
        (west_admittance, column_weights), (north_admittance, row_weights) = west, north
        self._west = _load_admittance(west_admittance, response @ column_weights**2)
        north_blocks = _load_admittance(north_admittance, row_weights**2 @ response)
        coupling = (response * np.outer(row_weights, column_weights)).transpose(2, 0, 3, 1)
        self._coupling = coupling.reshape(len(response) * len(row_weights), -1)
        self._loaded_coupling = _multiply_blocks(self._west, self._coupling)
        feedback = _multiply_blocks(north_blocks, self._coupling.T @ self._loaded_coupling)
        identity = np.eye(len(feedback))
        self._north = np.linalg.solve(identity - feedback, _multiply_blocks(north_blocks, identity))

    def compute_flows_w(self, west_k: Floats, north_k: Floats) -> tuple[Floats, Floats]:
        """Arguments and results are [plate, mode along the edge]."""
        west_w = _multiply_blocks(self._west, west_k.T)
        north_w = self._north @ (north_k.T.ravel() - west_w.ravel() @ self._coupling)
        west_w -= (self._loaded_coupling @ north_w).reshape(west_w.shape)
        return west_w.T, north_w.reshape(-1, len(north_k)).T


def _load_admittance(admittance: Floats, self_response: Floats) -> Floats:
    """Return the admittance in series with the edge's own impedance."""
    loading = np.eye(len(self_response)) + admittance @ self_response.transpose(2, 0, 1)
    return np.linalg.solve(loading, admittance)


def _multiply_blocks(blocks: Floats, operand: Floats) -> Floats:
    """Multiply by a block-diagonal matrix that is given as [block, plate, plate]."""
    return (blocks @ operand.reshape(*blocks.shape[:2], -1)).reshape(operand.shape)

"""A network that is given as a sparse matrix."""

import numpy as np
lazy from scipy.sparse import diags_array
lazy from scipy.sparse.linalg import splu

from manywatt.arrays import Floats
from manywatt.thermal.model.block_network import BlockNetwork
from manywatt.thermal.solvers.system import LinearSolver


class SparseSystem:
    """Vectors hold one value for each node."""

    def __init__(self, network: BlockNetwork) -> None:
        self._conductance, self._capacity = network
        self.size = len(self._capacity)

    def apply_conductance(self, rise_k: Floats) -> Floats:
        outflow_w: Floats = self._conductance @ rise_k
        return outflow_w

    def apply_capacitance(self, rise_k: Floats) -> Floats:
        return self._capacity * rise_k

    def factorise_matrix(self, shift_per_s: float = 0.0) -> LinearSolver:
        matrix = self._conductance + diags_array(shift_per_s * self._capacity)
        options = {"SymmetricMode": True}
        solver: LinearSolver = splu(matrix.tocsc(), "MMD_AT_PLUS_A", 0.0, options=options).solve
        return solver

    def build_uniform_rise(self) -> Floats:
        return np.ones(self.size)

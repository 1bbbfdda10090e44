"""Eigenmodes along one axis of the die, and of the plates that overhang it.

Lengths are in cells of the die's grid. By symmetry, even and odd modes are independent, and they
alternate in every array.
"""

import math
from typing import NamedTuple

import numpy as np

from manywatt.arrays import Floats
from manywatt.thermal.model.grid import build_cosine_basis
from manywatt.thermal.solvers.spectral import PARITIES

_CELL_GROWTH = 1.4


class ModalAxis(NamedTuple):
    """Orthonormal modes of the second difference, with insulated ends."""

    length: float
    eigenvalues: Floats
    edge_weights: Floats
    """Each mode's value in the two end cells, as their normalised sum or difference."""
    edge_resistances: tuple[float, float]
    """From the end cell's node to the end, for even and for odd modes."""


def build_die_axis(cell_count: int) -> ModalAxis:
    eigenvalues = (2 * np.sin(np.arange(cell_count) * (math.pi / 2 / cell_count))) ** 2
    edge_weights = math.sqrt(2) * build_cosine_basis(cell_count, cell_count, 1)[:, 0]
    return ModalAxis(cell_count, eigenvalues, edge_weights, (0.5, 0.5))


def extend_axis(inner: ModalAxis, mode_count: int, length: float) -> tuple[ModalAxis, Floats]:
    """Join the first `mode_count` modes of `inner` to cells that grow outward to `length`.

    Returns:
        The extended axis, and its modes' components along those of `inner`: [outer, inner].
    """
    widths, spacings = _grade_cells((length - inner.length) / 2, inner.length / mode_count / 2)
    size = mode_count + 2 * len(widths)
    eigenvalues, edge_weights = np.empty(size), np.empty(size)
    projection, edge_resistances = np.zeros((size, mode_count)), []
    for parity, resistance in zip(PARITIES, inner.edge_resistances, strict=True):
        values, weights = inner.eigenvalues[parity], inner.edge_weights[parity]
        kept_count = len(range(mode_count)[parity])
        # The omitted modes act on the edge as one resistance in series.
        resistances = spacings.copy()
        resistances[0] += resistance + np.sum(weights[kept_count:] ** 2 / values[kept_count:])
        # The rows give the temperature of the inner edge and of each outer cell.
        nodes = np.eye(len(widths) + 1, kept_count + len(widths), kept_count - 1)
        nodes[0, :kept_count] = weights[:kept_count]
        differences = np.diff(nodes, axis=0)
        stiffness = differences.T @ (differences / resistances[:-1, None])
        stiffness[:kept_count, :kept_count] += np.diag(values[:kept_count])
        scale = 1 / np.sqrt([*np.ones(kept_count), *widths])
        eigenvalues[parity], vectors = np.linalg.eigh(stiffness * np.outer(scale, scale))
        vectors *= scale[:, None] * np.where(vectors[:1].sum(axis=0) < 0, -1, 1)
        projection[parity, parity], edge_weights[parity] = (
            vectors[:kept_count].T,
            nodes[-1] @ vectors,
        )
        edge_resistances.append(float(resistances[-1]))
    eigenvalues[0] = 0
    total_length = inner.length + 2 * float(widths.sum())
    even, odd = edge_resistances
    return ModalAxis(total_length, eigenvalues, edge_weights, (even, odd)), projection


def _grade_cells(overhang: float, first_width: float) -> tuple[Floats, Floats]:
    """Return the cells' widths, and the distances between the start, their nodes and the end."""
    if overhang < 1e-5 * first_width:
        return np.zeros(0), np.zeros(1)
    count = math.ceil(
        math.log1p(overhang / first_width * (_CELL_GROWTH - 1)) / math.log(_CELL_GROWTH)
    )
    points = _CELL_GROWTH ** (np.arange(2 * count + 1) / 2) - 1
    points *= overhang / points[-1]
    return np.diff(points[::2]), np.diff([0, *points[1::2], overhang])

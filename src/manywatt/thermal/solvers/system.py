"""The interface between a thermal network and the algorithms that solve it."""

from collections.abc import Callable
from typing import Protocol

from manywatt.arrays import Floats

type LinearSolver = Callable[[Floats], Floats]


class LinearSystem(Protocol):
    """`C dx/dt + G x = b`, for the rise `x` above ambient. `G` and `C` are positive definite.

    Vectors are flat, in coordinates that only the system can interpret.
    """

    size: int

    def apply_conductance(self, rise_k: Floats) -> Floats:
        """Return `G x`."""

    def apply_capacitance(self, rise_k: Floats) -> Floats:
        """Return `C x`."""

    def factorise_matrix(self, shift_per_s: float = 0.0) -> LinearSolver:
        """Return a function from `b` to the solution of `(G + shift_per_s C) x = b`."""

    def build_uniform_rise(self) -> Floats:
        """Return the vector in which every node is 1 K above ambient."""


class GridSystem(LinearSystem, Protocol):
    """A system whose sheets cover the die's grid."""

    def gather_sheets(self, vector: Floats, sheets: list[int]) -> Floats:
        """Return [sheet, row mode, column mode] over the die."""

    def scatter_sheets(self, modes: Floats, sheets: list[int]) -> Floats:
        """Apply the transpose of `gather_sheets`."""

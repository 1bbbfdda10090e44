"""Each parameter's main effect on a fast metric, as further inputs for the slow one's model.

A block size that suits the hardware in one simulator tends to suit it in the other, which a few
slow runs could not show.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from manywatt.arrays import Floats, Ints

_KNOTS = 16
_ROWS_PER_KNOT = 8


@dataclass(frozen=True)
class MainEffects:
    """A standardised piecewise-linear effect for each of `columns`, and a linear fit, `plane`."""

    columns: Ints
    knots: tuple[Floats, ...]
    heights: tuple[Floats, ...]
    plane: Floats  # slopes, then the intercept
    plane_error: float

    @classmethod
    def fit(cls, points: Floats, targets: Floats) -> Self:
        knot_count = int(np.clip(len(points) // _ROWS_PER_KNOT, 3, _KNOTS))
        knots = [_choose_knots(column, knot_count) for column in points.T]
        bases = [
            _build_hat_basis(column, positions)
            for column, positions in zip(points.T, knots, strict=True)
        ]
        end_indices = np.cumsum([len(positions) for positions in knots])
        heights = np.split(_solve_ridge(np.hstack(bases), targets), end_indices[:-1])
        # With two knots the effect is linear, which the model already includes.
        columns = np.flatnonzero([len(positions) > 2 for positions in knots])
        for column in columns:
            effect = bases[column] @ heights[column]
            heights[column] = (heights[column] - effect.mean()) / max(effect.std(), 1e-6)
        design = np.column_stack((points, np.ones(len(points))))
        plane = _solve_ridge(design, targets)
        return cls(
            columns,
            tuple(knots[column] for column in columns),
            tuple(heights[column] for column in columns),
            plane,
            max(float(np.std(targets - design @ plane)), 0.1),
        )

    def compute_inputs(self, points: Floats, low: Floats) -> Floats:
        """Return each main effect at `points`, then the residual of `low` from the linear fit."""
        curves = zip(self.columns, self.knots, self.heights, strict=True)
        effects = [
            np.interp(points[:, column], knots, heights) for column, knots, heights in curves
        ]
        plane_residual = (low - points @ self.plane[:-1] - self.plane[-1]) / self.plane_error
        return np.column_stack((*effects, plane_residual))


def _choose_knots(column: Floats, knot_count: int) -> Floats:
    levels = np.unique(column)
    return (
        levels if len(levels) <= knot_count else np.quantile(levels, np.linspace(0, 1, knot_count))
    )


def _build_hat_basis(column: Floats, knots: Floats) -> Floats:
    return np.column_stack([np.interp(column, knots, peak) for peak in np.eye(len(knots))])


def _solve_ridge(design: Floats, targets: Floats) -> Floats:
    return np.linalg.solve(design.T @ design + np.eye(design.shape[1]), design.T @ targets)

"""Conversion between values by block and values by grid cell."""

from collections.abc import Iterator

import numpy as np

from manywatt.arrays import Floats, Ints
from manywatt.thermal.model.floorplan import BlockMode, Floorplan
from manywatt.thermal.model.grid import Grid

# A block's edge within this many cells of a cell boundary lies on it, as in HotSpot.
_BOUNDARY_TOLERANCE = 1e-6
_ALLOCATION_ITERATIONS = 12

type _Span = tuple[Floats, Floats]


class BlockRaster:
    """The fraction of each cell that each block covers, stored as differences at its corners."""

    def __init__(self, floorplan: Floorplan, grid: Grid) -> None:
        self.floorplan, self.grid = floorplan, grid
        # Blocks that exceed the die by a rounding error are scaled in, so that no power is lost.
        width_m, height_m = np.maximum(floorplan.die_m, (grid.width_m, grid.height_m))
        rows_per_m, columns_per_m = grid.rows / height_m, grid.columns / width_m
        bottom, left = grid.rows - floorplan.bottom_m * rows_per_m, floorplan.left_m * columns_per_m
        top, right = (
            bottom - floorplan.height_m * rows_per_m,
            left + floorplan.width_m * columns_per_m,
        )
        self._spans = (top, bottom), (left, right)
        self.cell_counts: Floats = (bottom - top) * (right - left)
        self._top, self._bottom = _find_touched_cells((top, bottom), grid.rows)
        self._left, self._right = _find_touched_cells((left, right), grid.columns)
        rows, row_steps = _compute_coverage_steps((top, bottom), grid.rows)
        columns, column_steps = _compute_coverage_steps((left, right), grid.columns)
        self._indices = (rows[:, None] * (grid.columns + 2) + columns).reshape(16, -1)
        self._steps = (row_steps[:, None] * column_steps).reshape(16, -1)

    def paint_values(self, values: Floats) -> Floats:
        """Return each cell's coverage-weighted sum of `values`, which must be non-negative."""
        shape = self.grid.rows + 2, self.grid.columns + 2
        weights = (self._steps * values).ravel()
        steps = np.bincount(self._indices.ravel(), weights, shape[0] * shape[1])
        painted: Floats = steps.reshape(shape)[:-2, :-2].cumsum(axis=0).cumsum(axis=1)
        return np.maximum(painted, 0)

    def paint_average(self, values: Floats, background: float | Floats) -> Floats:
        """Return each cell's area average of `values`, with `background` for NaN and for gaps."""
        coverage = self.paint_values(1.0 - np.isnan(values))
        total = self.paint_values(np.nan_to_num(values)) + np.maximum(1 - coverage, 0) * background
        average: Floats = total / np.maximum(coverage, 1)
        return average

    def paint_power_mw_mm2(self, power_w: Floats) -> Floats:
        """Return the power density of blocks that dissipate `power_w`."""
        return self.paint_values(power_w / self.cell_counts / self.grid.cell_w_per_mw_mm2)

    def sum_cells(self, values: Floats) -> Floats:
        """Return each block's coverage-weighted sum of the cells' `values`."""
        suffix_sums = np.pad(values[::-1, ::-1].cumsum(axis=0).cumsum(axis=1)[::-1, ::-1], (0, 2))
        sums: Floats = (suffix_sums.ravel()[self._indices] * self._steps).sum(axis=0)
        return sums

    def integrate_power_w(self, power_mw_mm2: Floats) -> Floats:
        """Return each block's power. Blocks divide a shared cell by their own densities."""
        min_density = 1e-9 * power_mw_mm2.max() + np.finfo(float).tiny
        gaps = np.maximum(1 - self.paint_values(np.ones(len(self.cell_counts))), 0)
        gap_density = float(power_mw_mm2.mean())
        density = np.full(len(self.cell_counts), gap_density)
        for _ in range(_ALLOCATION_ITERATIONS):
            expected = self.paint_values(density) + gaps * gap_density
            ratio = power_mw_mm2 / np.maximum(expected, min_density)
            density = density * np.maximum(self.sum_cells(ratio), 0) / self.cell_counts
            gap_density *= float(np.average(ratio, weights=gaps + np.finfo(float).tiny))
        power_w: Floats = density * self.cell_counts * self.grid.cell_w_per_mw_mm2
        return power_w

    def sample_blocks(self, values: Floats, mode: BlockMode) -> Floats:
        """Reduce [..., row, column] to [..., block], as HotSpot's `grid_map_mode` does."""
        top, bottom, left, right = self._top, self._bottom, self._left, self._right
        if mode == "center":
            rows = (top + bottom) // 2, (top + bottom - 1) // 2
            columns = (left + right) // 2, (left + right - 1) // 2
            return np.array([values[..., row, column] for row in rows for column in columns]).mean(
                axis=0
            )
        if mode == "avg":
            table = np.zeros((*values.shape[:-2], self.grid.rows + 1, self.grid.columns + 1))
            table[..., 1:, 1:] = values.cumsum(axis=-1).cumsum(axis=-2)
            sums = table[..., bottom, right] - table[..., top, right]
            sums -= table[..., bottom, left] - table[..., top, left]
            return np.divide(sums, (bottom - top) * (right - left))
        reduction = np.maximum if mode == "max" else np.minimum
        boxes = zip(top, bottom, left, right, strict=True)
        extremes = [
            reduction.reduce(values[..., row_start:row_end, column_start:column_end], (-2, -1))
            for row_start, row_end, column_start, column_end in boxes
        ]
        return np.stack(extremes, axis=-1)

    def iterate_coverage(self) -> Iterator[tuple[tuple[slice, slice], Floats]]:
        """Yield, for each block, the cells that it touches and the fraction of each it covers."""
        boxes = zip(self._top, self._bottom, self._left, self._right, strict=True)
        for block, (top, bottom, left, right) in enumerate(boxes):
            row_fractions, column_fractions = (
                np.diff(np.clip(np.arange(first, last + 1), start[block], end[block]))
                for (start, end), first, last in zip(
                    self._spans, (top, left), (bottom, right), strict=True
                )
            )
            yield np.s_[top:bottom, left:right], np.outer(row_fractions, column_fractions)


def _compute_coverage_steps(span: _Span, cell_count: int) -> tuple[Ints, Floats]:
    """Return four indices a block, and the steps there whose prefix sum is its coverage."""
    (start, end), (first, last) = np.modf(np.clip(span, 0, cell_count))
    indices = np.array([first, first + 1, last, last + 1]).astype(np.int64)
    return indices, np.array([1 - start, start, end - 1, -end])


def _find_touched_cells(span: _Span, cell_count: int) -> tuple[Ints, Ints]:
    first = np.clip(np.floor(span[0] + _BOUNDARY_TOLERANCE), 0, cell_count - 1).astype(np.int64)
    last = np.clip(np.ceil(span[1] - _BOUNDARY_TOLERANCE), first + 1, cell_count)
    return first, last.astype(np.int64)

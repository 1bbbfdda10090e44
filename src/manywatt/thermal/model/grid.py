"""The division of a die into cells, and its cosine modes."""

import math
from dataclasses import dataclass

import numpy as np

from manywatt.arrays import Floats
from manywatt.errors import InputError

MAX_SIDE_CELLS = 4096
W_PER_M2_IN_MW_PER_MM2 = 1e3


@dataclass(frozen=True)
class Grid:
    """Equal cells over a die. Row 0 is the top and column 0 the left."""

    rows: int
    columns: int
    width_m: float
    height_m: float

    def __post_init__(self) -> None:
        if not (1 <= self.rows <= MAX_SIDE_CELLS and 1 <= self.columns <= MAX_SIDE_CELLS):
            raise InputError(
                f"The grid is {self.rows}x{self.columns}, but each side must have 1 to "
                f"{MAX_SIDE_CELLS} cells."
            )
        if not (1e-6 <= self.width_m <= 1 and 1e-6 <= self.height_m <= 1):
            raise InputError(
                f"The die is {self.width_m * 1e3:g} by {self.height_m * 1e3:g} mm, but each side "
                "must be 0.001 to 1000 mm. Check the unit."
            )

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows, self.columns

    @property
    def cell_width_m(self) -> float:
        return self.width_m / self.columns

    @property
    def cell_height_m(self) -> float:
        return self.height_m / self.rows

    @property
    def cell_area_m2(self) -> float:
        return self.cell_width_m * self.cell_height_m

    @property
    def cell_w_per_mw_mm2(self) -> float:
        """The watts in a cell whose power density is 1 mW/mm2."""
        return self.cell_area_m2 * W_PER_M2_IN_MW_PER_MM2

    def integrate_power_w(self, power_mw_mm2: Floats) -> float:
        return float(power_mw_mm2.sum(dtype=np.float64)) * self.cell_w_per_mw_mm2

    def compute_curvature_per_m2(self) -> Floats:
        """Minus the five-point Laplacian's eigenvalue for each cosine mode, edges insulated."""
        return compute_difference_spectrum(self.shape, (self.cell_height_m, self.cell_width_m))


def compute_difference_spectrum(
    shape: tuple[int, ...], spacing: tuple[float, float] = (1, 1)
) -> Floats:
    """Return each cosine mode's sum of squared differences between neighbouring cells."""
    row_part, column_part = (
        (2 * np.sin(np.arange(cells) * (math.pi / 2 / cells)) / pitch) ** 2
        for cells, pitch in zip(shape, spacing, strict=True)
    )
    spectrum: Floats = row_part[:, None] + column_part
    return spectrum


def build_cosine_basis(cell_count: int, mode_count: int, position_count: int) -> Floats:
    """Return the orthonormal DCT-II's first vectors at the first cells, as [mode, position]."""
    phase = np.outer(np.arange(mode_count), np.arange(position_count) + 0.5) * (
        math.pi / cell_count
    )
    basis = np.cos(phase) * math.sqrt(2 / cell_count)
    basis[0] /= math.sqrt(2)
    return basis

"""The published inversion.

Lu, Zhang, Jin, Sachdeva and Tan, "Learning Based Spatial Power Characterization and Full-Chip
Power Estimation for Commercial TPUs", ASP-DAC 2023.
"""

import numpy as np

from manywatt.arrays import Floats
from manywatt.errors import InputError
from manywatt.thermal.model.grid import W_PER_M2_IN_MW_PER_MM2, Grid, build_cosine_basis

PUBLISHED_CUTOFF = 35


def compute_laplacian_power(
    temperature_k: Floats, grid: Grid, sheet_w_per_k: float, *, cutoff: int = PUBLISHED_CUTOFF
) -> Floats:
    """Return mW/mm2 for [..., row, column], ignoring the heat that leaves through the face.

    Keeps the DCT indices up to `cutoff`, takes the Laplacian times minus `sheet_w_per_k` (the
    die's conductivity times its thickness), and clips at zero.
    """
    if cutoff < 1:
        raise InputError(f"The cutoff is {cutoff}, but it must be at least 1.")
    if temperature_k.shape[-2:] != grid.shape:
        raise InputError(
            f"The image has shape {temperature_k.shape}, but the grid is "
            f"{grid.rows}x{grid.columns}."
        )
    # So few modes are kept that multiplying by them is quicker than a fast transform.
    row_basis, column_basis = (
        build_cosine_basis(cells, min(cutoff + 1, cells), cells) for cells in grid.shape
    )
    gain = grid.compute_curvature_per_m2()[: len(row_basis), : len(column_basis)] * sheet_w_per_k
    modes = row_basis @ temperature_k @ column_basis.T * (gain / W_PER_M2_IN_MW_PER_MM2)
    power: Floats = row_basis.T @ modes @ column_basis
    np.maximum(power, 0, out=power)
    return power

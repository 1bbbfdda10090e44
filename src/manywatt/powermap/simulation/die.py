"""The invented accelerator's floorplan, and the power that each block dissipates."""

from typing import NamedTuple

import numpy as np

from manywatt.arrays import Floats
from manywatt.powermap.simulation.accelerator import TILES_PER_SIDE, Execution

DIE_MM = 5.0
_POWER_LIMIT_MW = 700.0  # of switching power: past it the clock slows
_LEAKAGE_DOUBLING_MW = 2500.0  # leakage follows temperature, which follows total power
_SWITCHING_NOISE = 0.01  # input data and supply change a block's switching by this fraction
_TILE_MM = 0.95


class DieBlock(NamedTuple):
    left_mm: float
    top_mm: float
    width_mm: float
    height_mm: float
    idle_mw_per_mm2: float
    busy_mw_per_mm2: float


def _replicate_in_tiles(block: DieBlock) -> list[DieBlock]:
    return [
        block._replace(
            left_mm=0.2 + column * _TILE_MM + block.left_mm,
            top_mm=0.2 + row * _TILE_MM + block.top_mm,
        )
        for row, column in np.ndindex(TILES_PER_SIDE, TILES_PER_SIDE)
    ]


BLOCKS = (
    *_replicate_in_tiles(DieBlock(0.0, 0.0, 0.5, 0.55, 14, 330)),  # multipliers
    *_replicate_in_tiles(DieBlock(0.0, 0.57, 0.9, 0.33, 5, 70)),  # weight memory
    *_replicate_in_tiles(DieBlock(0.52, 0.0, 0.38, 0.55, 7, 260)),  # activation memory
    DieBlock(4.15, 0.3, 0.65, 0.9, 14, 260),  # scalar core
    DieBlock(4.15, 1.6, 0.65, 1.3, 8, 90),  # the link's buffers
    DieBlock(0.6, 4.25, 1.7, 0.55, 45, 130),  # the link's transceiver
    DieBlock(3.2, 4.3, 0.5, 0.45, 50, 60),  # clock source
    DieBlock(0.0, 0.0, DIE_MM, DIE_MM, 3, 10),  # clock tree and wires, across the whole die
)
_AREA_MM2 = np.array([block.width_mm * block.height_mm for block in BLOCKS])
_IDLE_MW_PER_MM2 = np.array([block.idle_mw_per_mm2 for block in BLOCKS])
# One die is measured throughout, so its process variation is the same for every seed.
_BUSY_MW_PER_MM2 = np.array([block.busy_mw_per_mm2 for block in BLOCKS]) * (
    1 + 0.06 * np.random.default_rng(0).standard_normal(len(BLOCKS))
)


def compute_block_masks(side: int) -> Floats:
    """[block, row, column]: the fraction of each cell that each block covers."""
    edges_mm = np.linspace(0, DIE_MM, side + 1)

    def compute_coverage(start_mm: float, length_mm: float) -> Floats:
        return np.diff(np.clip(edges_mm, start_mm, start_mm + length_mm)) * side / DIE_MM

    return np.array(
        [
            np.outer(
                compute_coverage(block.top_mm, block.height_mm),
                compute_coverage(block.left_mm, block.width_mm),
            )
            for block in BLOCKS
        ]
    )


def compute_block_power(execution: Execution, rng: np.random.Generator) -> tuple[Floats, float]:
    """Return each block's mW/mm2, and the fraction of the full clock under the power limit."""
    activity = np.concatenate(
        [
            execution.multipliers.ravel(),
            execution.weight_memory.ravel(),
            execution.activation_memory.ravel(),
            [
                execution.scalar_core,
                execution.link,
                execution.link,
                execution.clock,
                execution.clock,
            ],
        ]
    )
    switching = (
        _BUSY_MW_PER_MM2 * activity * (1 + _SWITCHING_NOISE * rng.standard_normal(len(BLOCKS)))
    )
    speed = min(1.0, _POWER_LIMIT_MW / float(switching @ _AREA_MM2))
    switching *= speed
    leakage = _IDLE_MW_PER_MM2 * 2 ** (switching @ _AREA_MM2 / _LEAKAGE_DOUBLING_MW)
    return switching + leakage, speed

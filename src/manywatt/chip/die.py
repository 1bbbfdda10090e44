"""Dies under process variation, after VARIUS (Sarangi et al., doi:10.1109/TSM.2007.913186)."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from manywatt.arrays import Floats
from manywatt.chip.settings import Chip
from manywatt.errors import InputError


@dataclass(frozen=True, eq=False)
class Die:
    """A manufactured instance of a chip: the threshold voltage of each site of its mesh."""

    chip: Chip
    threshold_v: Floats

    def __post_init__(self) -> None:
        threshold_v = np.array(self.threshold_v, dtype=np.float64).ravel()
        core_count = self.chip.core_count
        if len(threshold_v) != core_count or not np.isfinite(threshold_v).all():
            raise InputError(
                f"a die needs one finite threshold for each of its {core_count:,} cores."
            )
        object.__setattr__(self, "threshold_v", threshold_v)


def create_uniform_die(chip: Chip, threshold_v: float | None = None) -> Die:
    """A die without variation, by default at the mean threshold."""
    threshold_v = chip.core.threshold_voltage if threshold_v is None else threshold_v
    return Die(chip, np.full(chip.core_count, threshold_v))


def draw_die(chip: Chip, seed: int | np.random.Generator = 0) -> Die:
    """A random die: a correlated field for each layer, plus independent noise.

    Args:
        chip: The chip to draw from. Without variation, every core has the mean threshold.
        seed: The seed or the generator of the random numbers.
    """
    if not chip.is_mesh:
        return create_uniform_die(chip)
    rng = np.random.default_rng(seed)
    layers, rows, columns = chip.mesh.shape
    variation = chip.variation
    torus, amplitude = _compute_spectrum(rows, columns, variation.range * columns)
    spectrum = np.fft.rfft2(rng.standard_normal((layers, *torus))) * amplitude
    field = np.fft.irfft(np.fft.ifft(spectrum, axis=1)[:, :rows], torus[1])[..., :columns]
    noise = rng.standard_normal(field.shape)
    deviation = variation.systematic * field + variation.random * noise
    return Die(chip, chip.core.threshold_voltage * (1 + deviation))


@lru_cache(maxsize=4)
def _compute_spectrum(
    rows: int, columns: int, range_pitches: float
) -> tuple[tuple[int, int], Floats]:
    """Circulant embedding on a torus so wide that no correlation wraps around onto the die.

    Summing the covariance over the torus's images keeps its spectrum non-negative, so the
    sampled field is exact.
    """
    range_pitches = max(range_pitches, 1.0)  # At one pitch or less, cores are independent anyway.
    height, width = rows + math.ceil(range_pitches), columns + math.ceil(range_pitches)
    y, x = np.arange(height)[:, None], np.arange(width)
    covariance = np.zeros((height, width))
    for dy in (y, height - y):
        for dx in (x, width - x):
            r = np.minimum(np.hypot(dx, dy) / range_pitches, 1.0)
            covariance += 1 - 1.5 * r + 0.5 * r**3
    return (height, width), np.sqrt(np.maximum(np.fft.rfft2(covariance).real, 0.0))

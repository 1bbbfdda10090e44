"""Statistics from one pass over the training maps."""

from dataclasses import dataclass

import numpy as np

from manywatt.arrays import AnyFloats, Floats
from manywatt.errors import InputError
from manywatt.powermap.maps import MapStack
from manywatt.progress import Progress

_MAX_VALUE = 1e12  # far above any chip's mW/mm2, and its square is safe in single precision


@dataclass(frozen=True)
class MapStatistics:
    mean_map: AnyFloats
    deviation: float
    """The root mean square of the maps' differences from the mean map."""
    minimum: float
    maximum: float

    @property
    def lower_limit(self) -> float:
        """Predictions are clipped at zero, or at the minimum if training maps are negative."""
        return min(self.minimum, 0.0)


def compute_statistics(maps: MapStack, progress: Progress) -> tuple[MapStatistics, Floats]:
    """Return the statistics of all `maps`, and each map's mean power density."""
    first_map = maps.read_maps(slice(1))[0]
    total, sum_of_squares, minimum, maximum = np.zeros(maps.shape), 0.0, np.inf, -np.inf
    mean_densities = np.empty(len(maps))
    for rows, chunk in maps.iterate_chunks():
        minimum, maximum = min(minimum, float(chunk.min())), max(maximum, float(chunk.max()))
        if max(maximum, -minimum) > _MAX_VALUE:
            raise InputError(
                f"{maps.source}: has values over {_MAX_VALUE:g} mW/mm2. Check its unit."
            )
        mean_densities[rows] = chunk.mean(axis=(1, 2))
        chunk -= first_map  # avoids cancellation in the variance under a large common offset
        total += chunk.sum(axis=0)
        sum_of_squares += float(np.vdot(chunk, chunk))
        progress("Reading the maps", rows.stop, len(maps))
    mean_offset = total / len(maps)
    variance = sum_of_squares / (len(maps) * mean_offset.size) - float(np.mean(mean_offset**2))
    deviation = max(variance, 0.0) ** 0.5 or 1.0
    mean_map = (first_map + mean_offset).astype(np.float32)
    return MapStatistics(mean_map, deviation, minimum, maximum), mean_densities

"""The principal components of the training maps.

Each component is stored as a small core between a row basis and a column basis (a Tucker
decomposition), so reconstructing a map stays inside the processor's cache. The two bases are
learnt, and suit sharp-edged blocks as well as band-limited maps.
"""

from dataclasses import dataclass

import numpy as np

from manywatt.arrays import AnyFloats
from manywatt.powermap.maps import MapStack
from manywatt.progress import Progress

_MAX_COMPONENTS = 64
_MAX_AXIS_VECTORS = 64
_DISCARDED_VARIANCE_FRACTION = 1e-4
_AXIS_SAMPLE_CELLS = 512 * 256 * 256
_MIN_AXIS_SAMPLE_SIZE = 128
_COMPONENT_SAMPLE_SIZE = 1500


@dataclass(frozen=True)
class Basis:
    row_basis: AnyFloats
    """[row, i]"""
    cores: AnyFloats
    """[component, i, j]"""
    column_basis: AnyFloats
    """[j, column]"""

    def reconstruct_maps(self, coefficients: AnyFloats) -> AnyFloats:
        """[sample, component] -> [sample, row, column], without the mean map."""
        cores = coefficients @ self.cores.reshape(len(self.cores), -1)
        return self.row_basis @ (cores.reshape(-1, *self.cores.shape[1:]) @ self.column_basis)


def fit_basis(
    maps: MapStack, mean_map: AnyFloats, rng: np.random.Generator, progress: Progress
) -> tuple[Basis, AnyFloats]:
    """Return the basis and each map's coefficients. Memory does not grow with the map count."""
    axis_sample_size = max(_AXIS_SAMPLE_CELLS // mean_map.size, _MIN_AXIS_SAMPLE_SIZE)
    row_basis, column_basis = _fit_axis_bases(_sample_maps(maps, axis_sample_size, rng), mean_map)

    def compute_cores(chunk: AnyFloats) -> AnyFloats:
        return (row_basis.T @ (chunk - mean_map) @ column_basis).reshape(len(chunk), -1)

    sample = _sample_maps(maps, _COMPONENT_SAMPLE_SIZE, rng)
    cores = np.concatenate([compute_cores(chunk) for _, chunk in sample.iterate_chunks()])
    eigenvectors = _compute_leading_eigenvectors(cores @ cores.T, _MAX_COMPONENTS)
    components = np.linalg.qr(cores.T @ eigenvectors).Q
    coefficients = np.empty((len(maps), components.shape[1]), dtype=np.float32)
    for rows, chunk in maps.iterate_chunks():
        coefficients[rows] = compute_cores(chunk) @ components
        progress("Projecting the maps", rows.stop, len(maps))
    component_cores = components.T.reshape(-1, row_basis.shape[1], column_basis.shape[1])
    basis = Basis(
        row_basis, np.ascontiguousarray(component_cores), np.ascontiguousarray(column_basis.T)
    )
    return basis, coefficients


def _sample_maps(maps: MapStack, count: int, rng: np.random.Generator) -> MapStack:
    return maps.select_maps(np.sort(rng.permutation(len(maps))[:count]))


def _fit_axis_bases(maps: MapStack, mean_map: AnyFloats) -> tuple[AnyFloats, AnyFloats]:
    row_gram, column_gram = (np.zeros((size, size)) for size in maps.shape)
    for _, chunk in maps.iterate_chunks():
        for residual in chunk - mean_map:
            row_gram += residual @ residual.T
            column_gram += residual.T @ residual
    return (
        _compute_leading_eigenvectors(row_gram, _MAX_AXIS_VECTORS),
        _compute_leading_eigenvectors(column_gram, _MAX_AXIS_VECTORS),
    )


def _compute_leading_eigenvectors(gram: AnyFloats, max_count: int) -> AnyFloats:
    """Return, as columns, the fewest eigenvectors that discard a negligible variance."""
    variances, vectors = np.linalg.eigh(gram)
    cumulative_variance = np.cumsum(np.maximum(variances, 0))
    is_negligible = cumulative_variance <= _DISCARDED_VARIANCE_FRACTION * variances.sum()
    count = np.clip(len(gram) - is_negligible.sum(), 1, max_count)
    return np.ascontiguousarray(vectors[:, ::-1][:, :count], dtype=np.float32)

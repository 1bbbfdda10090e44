"""Stacks of maps, read in chunks so that they may be larger than memory."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from manywatt.arrays import AnyFloats, Ints
from manywatt.errors import InputError
from manywatt.files.npy import map_npy

MAX_SIDE = 2048
_CHUNK_CELLS = 2**22


@dataclass(frozen=True)
class MapStack:
    """A selection of maps of one shape, from an array, a file or a directory."""

    source: str
    shape: tuple[int, int]
    indices: Ints
    load_maps: Callable[[Ints], NDArray[Any]]
    """Returns a new array of the maps at the given indices, in their stored type and unit."""
    locations: Sequence[str] | None = None
    """Each index's file or key, if the maps are stored separately."""
    scale: float = 1.0
    """The factor from the stored unit to mW/mm2."""

    def __len__(self) -> int:
        return len(self.indices)

    def select_maps(self, rows: Ints) -> MapStack:
        return replace(self, indices=self.indices[rows])

    def read_raw_maps(self, rows: Ints | slice) -> NDArray[Any]:
        return self.load_maps(self.indices[rows])

    def read_maps(self, rows: Ints | slice) -> AnyFloats:
        """Return finite mW/mm2 in single precision."""
        with np.errstate(over="ignore"):
            maps = np.asarray(self.read_raw_maps(rows), dtype=np.float32, order="C")
            if self.scale != 1:
                maps *= self.scale
        if not np.isfinite(maps).all():
            sample, row, column = np.argwhere(~np.isfinite(maps))[0]
            index = self.indices[rows][sample]
            location = self.locations[index] if self.locations else f"{self.source}, map {index}"
            raise InputError(
                f"{location}, row {row}, column {column}: "
                f"{maps[sample, row, column]} is not a finite number."
            )
        return maps

    def iterate_chunks(self) -> Iterator[tuple[slice, AnyFloats]]:
        for rows in split_into_chunks(len(self), self.shape):
            yield rows, self.read_maps(rows)


def split_into_chunks(map_count: int, shape: tuple[int, int]) -> Iterator[slice]:
    """Yield slices of maps that are small enough to hold in memory."""
    step = max(1, _CHUNK_CELLS // (shape[0] * shape[1]))
    return (slice(start, min(start + step, map_count)) for start in range(0, map_count, step))


def open_stack(source: NDArray[Any] | str | Path) -> MapStack:
    """Open the maps in a `.npy` file or an array."""
    name = str(source) if isinstance(source, str | Path) else "the maps"

    def open_array() -> NDArray[Any]:
        # The file is mapped again for each chunk, so that pages already read are released.
        return validate_stack(map_npy(source) if isinstance(source, str | Path) else source, name)

    map_count, row_count, column_count = open_array().shape
    return MapStack(
        name,
        (row_count, column_count),
        np.arange(map_count),
        lambda indices: np.asarray(open_array()[indices]),
    )


def validate_stack(values: ArrayLike, location: str) -> NDArray[Any]:
    """Return `values` as [sample, row, column]. A single [row, column] map is a stack of one."""
    array = np.asarray(values)
    if array.ndim == 2:
        array = array[None]
    if array.dtype.kind not in "iuf":
        raise InputError(f"{location}: holds values of type {array.dtype}, not real numbers.")
    if array.ndim != 3 or array.size == 0:
        raise InputError(f"{location}: has shape {array.shape}, not [sample, row, column].")
    if max(array.shape[1:]) > MAX_SIDE:
        raise InputError(
            f"{location}: the maps are {format_shape(array.shape[1:])}, and the limit is "
            f"{MAX_SIDE} a side. The axes must be [sample, row, column]."
        )
    return array


def format_shape(shape: Sequence[int]) -> str:
    return "x".join(map(str, shape))


def compute_map_rmse(predicted: AnyFloats, measured: AnyFloats) -> AnyFloats:
    """Return the RMSE between each of the `predicted` and `measured` maps."""
    errors = predicted - measured
    rmse: AnyFloats = np.sqrt(np.square(errors, out=errors).mean(axis=(1, 2)))
    return rmse.astype(float)

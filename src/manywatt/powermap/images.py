"""Measurements for training or evaluation: power maps, or thermal images to invert."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from manywatt.arrays import Floats
from manywatt.errors import InputError
from manywatt.files.npy import write_npy_batches
from manywatt.powermap.inputs import EncodedTable
from manywatt.powermap.maps import MapStack, open_stack, split_into_chunks
from manywatt.powermap.pairing import MAP_SUFFIXES, MapSource, is_directory, pair_maps
from manywatt.powermap.units import apply_unit
from manywatt.progress import Progress

# `thermal` takes longer to import than most predictions take.
lazy from manywatt.thermal import Inverter
lazy from manywatt.thermal.formats.lines import locate_errors

if TYPE_CHECKING:  # @dataclass would evaluate the annotations, and so resolve a lazy import
    from manywatt.thermal import Camera, Package

_IMAGE_SUFFIXES = (*MAP_SUFFIXES, ".npz", ".tif", ".tiff", ".jpg", ".jpeg")


@dataclass(frozen=True)
class ThermalImages:
    """One thermal image for each workload, with the settings of the inversion."""

    images: MapSource
    """As for power maps. A directory may also hold TIFF and radiometric JPEG files."""
    package: Package
    camera: Camera
    method: str = "regularised"
    cutoff: int = 35
    workers: int | None = None
    keep_maps: Path | None = None
    """Where to save the inverted maps, in row order. The default is a temporary file."""

    @property
    def die_mm(self) -> tuple[float, float]:
        grid = self.package.grid((1, 1))
        return grid.width_m * 1e3, grid.height_m * 1e3


Measurements = MapSource | ThermalImages


@contextmanager
def open_measurements(
    source: Measurements,
    workloads: EncodedTable,
    unit: str | None,
    die_mm: tuple[float, float] | None,
    progress: Progress,
) -> Iterator[MapStack]:
    """Yield a map in mW/mm2 for each row of `workloads`. Pairing precedes any slow inversion."""
    if not isinstance(source, ThermalImages):
        with pair_maps(source, workloads) as maps:
            yield apply_unit(maps, unit, die_mm)
        return
    if unit is not None:
        raise InputError(f"unit is {unit!r}, but thermal images take their unit from the camera.")
    with tempfile.TemporaryDirectory() as directory:
        path = source.keep_maps or Path(directory, "inverted-maps.npy")
        with pair_maps(
            source.images, workloads, source.camera.read_file, _IMAGE_SUFFIXES
        ) as images:
            _write_inverted_maps(images, source, path, progress)
        yield open_stack(path)


def _write_inverted_maps(
    images: MapStack, source: ThermalImages, path: Path, progress: Progress
) -> None:
    def read_kelvin(rows: slice, location: str) -> Floats:
        values = images.read_raw_maps(rows)
        # The camera has already converted the files of a directory.
        return (
            values
            if is_directory(source.images)
            else source.camera.convert_frames(values, location)
        )

    shape = read_kelvin(slice(1), images.source).shape[1:]
    inverter = Inverter(source.package, source.package.grid(shape), source.method, source.cutoff)

    def invert_chunks() -> Iterator[Floats]:
        for rows in split_into_chunks(len(images), images.shape):
            location = f"{images.source}, images {rows.start} to {rows.stop - 1}"
            frames_k = read_kelvin(rows, location)
            with locate_errors(location):
                inversions = inverter.invert_each(frames_k, workers=source.workers)
            yield np.array([inversion.power_mw_mm2 for inversion in inversions])
            progress("Inverting the images", rows.stop, len(images))

    write_npy_batches(invert_chunks(), path, shape=(len(images), *shape), dtype=np.float32)

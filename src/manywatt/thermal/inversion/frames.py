"""A camera's files as frames of the die, in kelvin."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import numpy as np

from manywatt.arrays import Floats
from manywatt.errors import InputError
from manywatt.thermal.formats.images import Recording, read_recording
from manywatt.thermal.formats.lines import locate_errors
from manywatt.thermal.formats.temperature_units import (
    PLAUSIBLE_RANGES,
    UNIT_NAMES,
    convert_to_kelvin,
)
from manywatt.thermal.model.grid import MAX_SIDE_CELLS
from manywatt.thermal.model.package import Package

COMBINATIONS = ("each", "average", "first")


@dataclass(frozen=True)
class Camera:
    """How to read a camera's files."""

    unit: str | None = None
    """K or C. A FLIR JPEG, and a CSV file that states its unit, need none."""
    scale: float | None = None
    """For raw counts or grey levels: temperature is `value * scale + offset`, in `unit`."""
    offset: float = 0.0
    crop: tuple[int, int, int, int] | None = None
    """The die's left, top, width and height in pixels."""
    key: str | None = None
    """The array to take from a `.npz` file."""

    def __post_init__(self) -> None:
        if self.unit not in (None, *PLAUSIBLE_RANGES):
            raise InputError(f"The unit is {self.unit!r}, but it must be K or C.")
        if self.scale == 0 or not np.isfinite([self.scale or 1, self.offset]).all():
            raise InputError("The scale and the offset must be numbers, and the scale not 0.")

    def read_file(self, path: str | Path) -> Floats:
        """Return the kelvin in `path` as [frame, row, column], with NaN for missing pixels."""
        return np.array(list(self.iterate_frames_k(read_recording(Path(path), self.key), path)))

    def convert_frames(self, values: Floats, source: str = "the frames") -> Floats:
        """Return `values` in kelvin as [frame, row, column]. `source` names them in an error."""
        return np.array(list(self.iterate_frames_k(Recording(values), source)))

    def iterate_frames_k(self, recording: Recording, source: str | Path) -> Iterator[Floats]:
        """Yield each frame of `recording` in kelvin, converting lazily to bound memory."""
        for stored in recording.values:
            with locate_errors(source), np.errstate(all="ignore"):
                values: Floats = self._crop_frame(stored).astype(np.float64)
                if not recording.radiometric:
                    values = self._convert_to_kelvin(values, recording)
                elif self.scale is None:
                    values += self.offset
                else:
                    raise InputError("holds calibrated temperatures, so a scale does not apply.")
            # Cameras mark a dead pixel with an impossible number, such as -9999.
            values[~((values > 1) & (values < 3000))] = np.nan
            yield values

    def _crop_frame(self, frame: Floats) -> Floats:
        rows, columns = frame.shape
        left, top, width, height = self.crop or (0, 0, columns, rows)
        if not (0 <= left < left + width <= columns and 0 <= top < top + height <= rows):
            raise InputError(
                f"the crop {left},{top},{width},{height} (left, top, width, height) does not lie "
                f"within the image, which is {columns} pixels wide and {rows} high."
            )
        if max(width, height) > MAX_SIDE_CELLS:
            raise InputError(
                f"has {height}x{width} pixels, and the limit is {MAX_SIDE_CELLS} a side. "
                "Crop it to the die with --crop."
            )
        return frame[top : top + height, left : left + width]

    def _convert_to_kelvin(self, values: Floats, recording: Recording) -> Floats:
        declared_unit = recording.unit
        if self.scale is None and (
            declared_unit == "counts" or recording.values.dtype.kind in "iu"
        ):
            raise InputError(
                "holds whole numbers, which are raw counts or grey levels and not temperatures. "
                "Convert them with --scale and --offset."
            )
        if self.scale is None and declared_unit and declared_unit != (self.unit or declared_unit):
            raise InputError(
                f"says that it is in {UNIT_NAMES[declared_unit]}, but --unit is {self.unit}. "
                "Leave --unit out."
            )
        unit = self.unit or (declared_unit if self.scale is None else None)
        if unit is None:
            raise InputError("does not say what unit it is in. Give --unit K or --unit C.")
        if self.scale is None:
            # Zero marks a dead pixel. A true 0 °C loses nothing by being filled in.
            values[values == 0] = np.nan
        return convert_to_kelvin(values * (self.scale or 1.0) + self.offset, unit)


def read_frames(
    paths: Sequence[str | Path],
    camera: Camera,
    package: Package,
    *,
    combine: str | None = None,
    idle: Sequence[str | Path] = (),
) -> Floats:
    """Return the images to invert, as [frame, row, column] in kelvin.

    Args:
        paths: The camera's files.
        camera: Their unit, scale and crop.
        package: Gives the ambient temperature.
        combine: `each` (the default), `average` or `first`.
        idle: Files whose average is subtracted, which leaves the effect of the extra power.
    """
    if combine not in (None, *COMBINATIONS):
        raise InputError(f"--frames is {combine!r}, but it must be {' or '.join(COMBINATIONS)}.")
    files = _iterate_files([*paths, *idle], camera, package, combine)
    active_frames = chain.from_iterable(islice(files, len(paths)))
    frames = (
        _average_frames(active_frames)[None]
        if combine == "average"
        else np.array(list(active_frames))
    )
    if idle:
        frames += package.ambient_k - _average_frames(chain.from_iterable(files))
    return frames


def read_calibration_frames(
    paths: Sequence[str | Path], camera: Camera, package: Package, *, combine: str | None = None
) -> Floats:
    """Return frames as `read_frames` does, but one average per file if `combine` is None."""
    if combine is not None:
        return read_frames(paths, camera, package, combine=combine)
    return np.array(
        [_average_frames(frames) for frames in _iterate_files(paths, camera, package, None)]
    )


def _iterate_files(
    paths: Sequence[str | Path], camera: Camera, package: Package, combine: str | None
) -> Iterator[Iterator[Floats]]:
    """Yield each file's frames. Files are read one at a time."""
    shape = None
    for path in paths:
        recording = read_recording(Path(path), camera.key)
        frames = camera.iterate_frames_k(recording, path)
        first_frame = next(frames)
        shape = shape or first_frame.shape
        if first_frame.shape != shape:
            raise InputError(
                f"{path}: has {first_frame.shape[0]}x{first_frame.shape[1]} pixels, but "
                f"{paths[0]} has {shape[0]}x{shape[1]}."
            )
        # What `solve` writes has the same form as a recording.
        if combine is None and len(recording.values) == len(package.all_layers) > 1:
            raise InputError(
                f"{path}: holds {len(recording.values)} maps, as many as the package has layers. "
                "If they are layers, give --frames first; if they are frames, --frames each or "
                "average."
            )
        yield chain([first_frame], () if combine == "first" else frames)


def _average_frames(frames: Iterable[Floats]) -> Floats:
    """Return each pixel's mean over the frames that have it."""
    total = counts = np.zeros(())
    for frame in frames:
        is_finite = np.isfinite(frame)
        total, counts = total + np.where(is_finite, frame, 0), counts + is_finite
    return total / np.where(counts, counts, np.nan)

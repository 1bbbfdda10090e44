"""The numbers in a thermal camera's files, whatever their unit."""

import io
import re
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from manywatt.errors import InputError
from manywatt.files.npy import LIMIT_BYTES, parse_npy
from manywatt.files.text import DEFAULT_LIMIT_BYTES, read_bytes, read_text
from manywatt.thermal.formats.flir import parse_flir_kelvin
from manywatt.thermal.formats.temperature_units import find_stated_unit
lazy from manywatt.files.grids import parse_grid
lazy from manywatt.thermal.formats.tiff import parse_tiff

_NO_TEMPERATURES = (
    "is a picture with no temperatures in it: its colours depend on a palette and a range that "
    "the file does not hold. Export CSV, TIFF or a radiometric JPEG from the camera's software."
)
_TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
_PICTURE_SIGNATURES = (b"\xff\xd8", b"\x89PNG", b"GIF8", b"RIFF")
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_FRAME_LABEL = re.compile(r'^(?="?Frame \d+\b)', re.IGNORECASE | re.MULTILINE)
_UNIT_AFTER_DIGIT = re.compile(r"(?<=\d) ?(?:(?:[°º]|deg) ?([CF])|([CFK]))\b", re.IGNORECASE)
_DATA_ROW = re.compile(r"(?:\d[\s,;|\"]+-?\d[\d.]*){3}")
_TITLE_CHARACTERS = 4000


@dataclass(frozen=True)
class Recording:
    values: NDArray[Any]
    """[frame, row, column]"""
    unit: str | None = None
    """K, C, F or counts, where the file states it."""
    radiometric: bool = False
    """Whether the values were computed from the camera's own calibration."""


def read_recording(path: Path, key: str | None) -> Recording:
    """Read `path`, whose content determines its format. `key` selects an array of a `.npz`."""
    is_text = path.suffix.lower() in _TEXT_SUFFIXES
    data = read_bytes(path, limit_bytes=DEFAULT_LIMIT_BYTES if is_text else LIMIT_BYTES)
    if data.startswith(b"\xff\xd8") and b"FLIR\0" in data:
        return Recording(parse_flir_kelvin(data, path)[None], "K", radiometric=True)
    if data.startswith(_PICTURE_SIGNATURES) or path.suffix.lower() == ".bmp":
        raise InputError(f"{path}: {_NO_TEMPERATURES}")
    if data.startswith(b"FFF\0"):
        raise InputError(f"{path}: is a raw FLIR recording. Export its frames as CSV or TIFF.")
    if data.startswith(_TIFF_SIGNATURES):
        if (frames := parse_tiff(data, path)) is None:
            raise InputError(f"{path}: {_NO_TEMPERATURES}")
        return Recording(_reshape_to_frames(frames, path))
    if data.startswith(b"PK\3\4"):
        return Recording(_reshape_to_frames(_parse_npz(data, path, key), path))
    if data.startswith(b"\x93NUMPY"):
        return Recording(_reshape_to_frames(parse_npy(data, source=str(path)), path))
    return _read_delimited(path)


def _reshape_to_frames(array: NDArray[Any], path: Path) -> NDArray[Any]:
    if array.dtype.kind not in "iuf":
        raise InputError(f"{path}: holds values of type {array.dtype}, not temperatures.")
    if array.ndim > 2 and array.shape[-1] == 1:
        array = array[..., 0]
    if array.ndim > 2 and array.shape[-1] in (3, 4):
        raise InputError(f"{path}: {_NO_TEMPERATURES}")
    if array.ndim not in (2, 3) or not array.size:
        raise InputError(
            f"{path}: has shape {array.shape}, not [row, column] or [frame, row, column]."
        )
    return array.reshape(-1, *array.shape[-2:])


def _read_delimited(path: Path) -> Recording:
    text = read_text(path)
    _, *labelled = _FRAME_LABEL.split(text)
    head = text[:_TITLE_CHARACTERS].splitlines()
    unit = find_stated_unit([line for line in head if not _DATA_ROW.search(line)], path)
    # Titles quote other temperatures with a unit, so only the last cell's applies to all cells.
    if cell_unit := _UNIT_AFTER_DIGIT.search(text.rstrip()[-20:]):
        unit = (cell_unit[1] or cell_unit[2]).upper()
        text, *labelled = (_UNIT_AFTER_DIGIT.sub("", part) for part in (text, *labelled))
    parts = {f"{path}, frame {number}": part for number, part in enumerate(labelled, 1)}
    frames = []
    for source, part in (parts if len(parts) > 1 else {str(path): text}).items():
        frames.append(parse_grid(part, source=source))
        if frames[-1].shape != frames[0].shape:
            raise InputError(f"{source}: has another size than the first frame.")
    return Recording(np.array(frames), unit)


def _parse_npz(data: bytes, path: Path, key: str | None) -> NDArray[Any]:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            members = {m.filename[:-4]: m for m in archive.filelist if m.filename.endswith(".npy")}
            if not members:
                raise InputError(f"{path}: holds no NumPy arrays. Save a spreadsheet as CSV.")
            if key not in members and (key or len(members) > 1):
                raise InputError(f"{path}: holds {', '.join(members):.200}. Pick one with --key.")
            member = members[key or next(iter(members))]
            if member.file_size > LIMIT_BYTES:
                raise InputError(
                    f"{path}: unpacks to more than the limit of {LIMIT_BYTES >> 20} MB."
                )
            content = archive.read(member)
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OSError) as error:
        raise InputError(f"{path}: not a usable .npz file: {error}.") from error
    return parse_npy(content, source=str(path))

"""Saved models: a zip archive of `model.json` and one `.npy` file an array. Nothing is pickled."""

import io
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from numpy.typing import ArrayLike, NDArray

from manywatt.errors import InputError
from manywatt.files.atomic import replace_atomically
from manywatt.files.documents import parse_json, to_json
from manywatt.files.npy import parse_npy, serialize_npy
from manywatt.files.text import MEGABYTE, read_bytes

LIMIT_BYTES = 2048 * MEGABYTE

_HEADER = "model.json"
_ARCHIVE_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    KeyError,
    OSError,
    RuntimeError,
    ValueError,
)


@dataclass(frozen=True)
class SavedModel:
    """The arguments of `save_model`. A missing key in `meta` or `arrays` raises `InputError`."""

    format: int
    meta: dict[str, Any]
    arrays: dict[str, NDArray[Any]]


def save_model(
    path: str | Path,
    kind: str,
    meta: Mapping[str, Any],
    arrays: Mapping[str, ArrayLike],
    *,
    format: int = 1,
) -> None:
    """Replace `path` with the model. The same model always gives the same bytes."""
    members = {_HEADER: to_json({"kind": kind, "format": format, "meta": meta}).encode()}
    members |= {f"{name}.npy": serialize_npy(array) for name, array in arrays.items()}
    with (
        replace_atomically(path) as temporary_path,
        zipfile.ZipFile(temporary_path, "w") as archive,
    ):
        for name, data in members.items():
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED, compresslevel=1)


def load_model(path: str | Path, kind: str, *, newest_format: int = 1) -> SavedModel:
    """Load the model in `path`, which must be of this `kind` and no newer than `newest_format`."""
    members = _read_archive(path)
    text = members.pop(_HEADER, b"{}").decode(errors="replace")
    match parse_json(text, source=str(path)):
        case {"kind": str(stored_kind), "format": int(format), "meta": dict(meta)}:
            pass
        case _:
            raise InputError(f"{path}: not a Manywatt model.")
    if stored_kind != kind:
        raise InputError(
            f"{path}: the model's kind is {stored_kind!r}, but {kind!r} is needed here."
        )
    if format > newest_format:
        raise InputError(
            f"{path}: has format {format}, but this release reads up to {newest_format}. "
            "Upgrade Manywatt."
        )
    arrays = {
        name.removesuffix(".npy"): parse_npy(data, source=f"{path}, {name}")
        for name, data in members.items()
    }
    return SavedModel(format, _CheckedDict(meta, path), _CheckedDict(arrays, path))


def _read_archive(path: str | Path) -> dict[str, bytes]:
    data = read_bytes(path, limit_bytes=LIMIT_BYTES)
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            members = archive.infolist()
            if sum(member.file_size for member in members) > LIMIT_BYTES:
                raise ValueError(f"it unpacks to more than {LIMIT_BYTES // MEGABYTE} MB")
            return {member.filename: archive.read(member) for member in members}
    except _ARCHIVE_ERRORS as error:
        raise InputError(f"{path}: not a Manywatt model, or damaged: {error}.") from error


class _CheckedDict[Value](dict[str, Value]):
    def __init__(self, entries: Mapping[str, Value], path: str | Path) -> None:
        super().__init__(entries)
        self._path = path

    def __missing__(self, key: str) -> NoReturn:
        raise InputError(f"{self._path}: the model is damaged: it lacks {key!r}.")

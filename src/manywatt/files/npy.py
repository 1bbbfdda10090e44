"""Reading and writing `.npy` files, without pickle and with validation of the header's size."""

import io
import math
import threading
import tokenize
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from manywatt.errors import InputError
from manywatt.files.atomic import replace_atomically
from manywatt.files.protection import record_read
from manywatt.files.text import MEGABYTE, read_bytes

LIMIT_BYTES = 4096 * MEGABYTE

_WARNING_FILTERS_LOCK = threading.Lock()  # `catch_warnings` changes them for every thread


def read_npy(path: str | Path, *, limit_bytes: int = LIMIT_BYTES) -> NDArray[Any]:
    """Return the array of real numbers in a `.npy` file."""
    return _require_real_numbers(
        parse_npy(read_bytes(path, limit_bytes=limit_bytes), source=str(path)), path
    )


def map_npy(path: str | Path) -> NDArray[Any]:
    """Return the array in a `.npy` file of any size, as a read-only memory map."""
    record_read(path)
    with _convert_read_errors(str(path)):
        with Path(path).open("rb") as file:
            _check_header(file, Path(path).stat().st_size)
        return _require_real_numbers(np.lib.format.open_memmap(path, mode="r"), path)


def parse_npy(data: bytes, *, source: str) -> NDArray[Any]:
    """Return the array in `data`, in native byte order and C order, as kernels need it."""
    with _convert_read_errors(source):
        _check_header(io.BytesIO(data), len(data))
        array = np.lib.format.read_array(io.BytesIO(data), allow_pickle=False)
    return np.asarray(array, dtype=array.dtype.newbyteorder("="), order="C")


def serialize_npy(array: ArrayLike) -> bytes:
    """Return `array` in the `.npy` format."""
    buffer = io.BytesIO()
    np.save(buffer, array, allow_pickle=False)
    return buffer.getvalue()


def write_npy(array: ArrayLike, path: str | Path) -> None:
    """Replace `path`, whatever its suffix, with the array."""
    array = np.asarray(array)
    write_npy_batches([array], path, shape=array.shape, dtype=array.dtype)


def write_npy_batches(
    batches: Iterable[ArrayLike], path: str | Path, *, shape: tuple[int, ...], dtype: DTypeLike
) -> None:
    """Replace `path` with the batches, joined along the first axis, holding one at a time."""
    header = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": tuple(map(int, shape))}
    with replace_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        size = sum(file.write(np.ascontiguousarray(batch, dtype=dtype).data) for batch in batches)
        if size != math.prod(shape) * np.dtype(dtype).itemsize:
            raise ValueError(f"the batches do not add up to the shape {shape}")


def _check_header(stream: IO[bytes], size: int) -> None:
    major, _ = np.lib.format.read_magic(stream)
    if major == 1:
        shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
    else:
        shape, _, dtype = np.lib.format.read_array_header_2_0(stream)
    if dtype.hasobject:
        raise ValueError("it holds Python objects")
    if math.prod(shape) * dtype.itemsize > size - stream.tell():
        raise ValueError(f"it is too short for an array of shape {shape}")


def _require_real_numbers(array: NDArray[Any], path: str | Path) -> NDArray[Any]:
    if array.dtype.kind not in "biuf":
        raise InputError(f"{path}: holds values of type {array.dtype}, not real numbers.")
    return array


@contextmanager
def _convert_read_errors(source: str) -> Iterator[None]:
    try:
        # NumPy warns of an old header, such as Python 2 wrote, and reads it correctly.
        with _WARNING_FILTERS_LOCK, warnings.catch_warnings(action="ignore"):
            yield
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{source}: cannot be read: {error.strerror}.") from error
    except (ValueError, TypeError, OverflowError, SyntaxError, tokenize.TokenError) as error:
        raise InputError(f"{source}: not a usable .npy file: {error}.") from error

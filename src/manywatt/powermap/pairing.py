"""Pairing of maps with the rows of a feature table: by name if they have names, else by order."""

import re
import unicodedata
import zipfile
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from manywatt.arrays import Ints
from manywatt.errors import InputError
from manywatt.files.grids import parse_grid
from manywatt.files.npy import map_npy
from manywatt.files.text import read_text
from manywatt.powermap.inputs import EncodedTable, format_names
from manywatt.powermap.maps import MapStack, format_shape, open_stack, validate_stack
from manywatt.workloads.report import parse_model_name

MapSource = NDArray[Any] | Mapping[str, ArrayLike] | str | Path
"""A stack in an array or a `.npy` file; or named maps in a mapping, a `.npz` or a directory."""

MAP_SUFFIXES = (".npy", ".csv", ".tsv")
_ARCHIVE_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError)


class _NamedMap(NamedTuple):
    name: str
    location: str
    read_array: Callable[[], ArrayLike]


def is_directory(source: MapSource) -> bool:
    return isinstance(source, str | Path) and Path(source).is_dir()


@contextmanager
def pair_maps(
    source: MapSource,
    workloads: EncodedTable,
    read_file: Callable[[Path], ArrayLike] | None = None,
    suffixes: Collection[str] = MAP_SUFFIXES,
) -> Iterator[MapStack]:
    """Yield a stack with one map for each row of `workloads`, in row order.

    In a directory, `read_file` reads the files that have one of the `suffixes`.
    """
    if isinstance(source, Mapping):
        yield _pair_by_name(_list_arrays(source, "the maps"), workloads, "the maps")
    elif isinstance(source, str | Path) and is_directory(source):
        read_file = read_file or partial(_read_map_file, cache={})
        named_maps = [
            _NamedMap(path.stem, str(path), partial(read_file, path))
            for path in sorted(Path(source).glob("*"))
            if path.suffix.lower() in suffixes and not path.name.startswith(".")
        ]
        if not named_maps:
            raise InputError(f"{source}: has no file that ends in {' or '.join(suffixes)}.")
        yield _pair_by_name(named_maps, workloads, str(source))
    elif isinstance(source, str | Path) and Path(source).suffix.lower() == ".npz":
        with _translate_archive_errors(str(source)):
            archive = np.lib.npyio.NpzFile(Path(source))  # type: ignore[arg-type]
        with archive:
            yield _pair_by_name(_list_arrays(archive, str(source)), workloads, str(source))
    else:
        yield _pair_by_order(open_stack(source), workloads)


def _pair_by_order(stack: MapStack, workloads: EncodedTable) -> MapStack:
    if len(workloads) != len(stack):
        raise InputError(
            f"{workloads.source} has {len(workloads):,} rows of features, but {stack.source} has "
            f"{len(stack):,} maps of {format_shape(stack.shape)}. "
            "There must be a map for each row, in the same order."
        )
    return stack


def _pair_by_name(named_maps: list[_NamedMap], workloads: EncodedTable, source: str) -> MapStack:
    """Pair `named_maps` with `workloads`. Rows that share a name take successive maps."""
    matches = _match_rows(named_maps, workloads, source)
    row_counts, repeat_indices = Counter[str](), []
    for match in matches:
        repeat_indices.append(row_counts[match.location])
        row_counts[match.location] += 1
    first = matches[0]
    _, row_count, column_count = validate_stack(first.read_array(), first.location).shape
    shape = row_count, column_count

    def load_map(index: int) -> NDArray[Any]:
        name, location, read_array = matches[index]
        stack = validate_stack(read_array(), location)
        if len(stack) != row_counts[location]:
            raise InputError(
                f"{location}: its map count is {len(stack):,}, but the count of rows named "
                f"{name} in {workloads.source} is {row_counts[location]:,}."
            )
        if stack.shape[1:] != shape:
            raise InputError(
                f"{location}: is {format_shape(stack.shape[1:])}, but {first.location} is "
                f"{format_shape(shape)}."
            )
        return np.array(stack[repeat_indices[index]])

    def load_maps(indices: Ints) -> NDArray[Any]:
        return np.array([load_map(index) for index in indices.tolist()])

    locations = [match.location for match in matches]
    return MapStack(source, shape, np.arange(len(matches)), load_maps, locations)


def _match_rows(
    named_maps: list[_NamedMap], workloads: EncodedTable, source: str
) -> list[_NamedMap]:
    """Return each row's map, using the label column that matches the most rows."""
    by_name, by_normalized_name = defaultdict(list), defaultdict(list)
    for named_map in named_maps:
        by_name[named_map.name].append(named_map)
        by_normalized_name[_normalize_name(named_map.name)].append(named_map)

    def find_maps(name: str) -> list[_NamedMap]:
        return by_name.get(name) or by_normalized_name.get(_normalize_name(name), [])

    columns = [
        workloads.table[label].cast(pl.String).fill_null("")
        for label in workloads.get_label_columns()
    ]
    if not columns:
        raise InputError(
            f"{source}: the maps are paired by name, but no column of {workloads.source} names "
            "the rows. Add a column 'model'."
        )
    names = max(columns, key=lambda column: sum(bool(find_maps(name)) for name in column))
    if missing := [repr(name) for name in names.unique(maintain_order=True) if not find_maps(name)]:
        raise InputError(
            f"{source}: has no map for these values of {names.name} in {workloads.source}: "
            f"{format_names(missing)}. Its maps are named {format_names(list(by_name))}."
        )
    for name in names:
        if len(candidates := find_maps(name)) > 1:
            raise InputError(
                f"{candidates[0].location} and {candidates[1].location} both match the workload "
                f"{name}. Remove or rename one."
            )
    return [find_maps(name)[0] for name in names]


def _normalize_name(name: str) -> str:
    """Map `Net_edgetpu.tflite`, `maps/net.npy` and `net` to one key, and likewise `007` and `7`."""
    name = unicodedata.normalize("NFC", name)  # macOS may decompose the accents in a file name
    stem = re.sub(r"(?i)\.(np[yz]|[ct]sv|tiff?|jpe?g)$", "", name.strip())
    return re.sub(r"^0+(?=\d+$)", "", parse_model_name(stem).casefold())


def _list_arrays(arrays: Mapping[str, ArrayLike], source: str) -> list[_NamedMap]:
    def read_array(name: str) -> ArrayLike:
        with _translate_archive_errors(f"{source}, {name}"):
            return arrays[name]

    return [_NamedMap(str(name), f"{source}, {name}", partial(read_array, name)) for name in arrays]


def _read_map_file(path: Path, cache: dict[Path, NDArray[Any]]) -> NDArray[Any]:
    """Read the map at `path`. Text files are slow to parse, so they are stored in `cache`."""
    if path.suffix.lower() == ".npy":
        return map_npy(path)
    if path not in cache:
        cache[path] = parse_grid(read_text(path), source=str(path))
    return cache[path]


@contextmanager
def _translate_archive_errors(location: str) -> Iterator[None]:
    try:
        yield
    except (*_ARCHIVE_ERRORS, MemoryError) as error:
        raise InputError(f"{location}: not a usable .npz file: {error}.") from error

"""Parsing of the numbers and task names in graph files."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from manywatt.arrays import Floats, Ints
from manywatt.errors import InputError
from manywatt.graphs.limits import MAX_AMOUNT


class ContentError(InputError):
    """An error in a file's content. The caller prefixes the path and `line`."""

    def __init__(self, cause: str, line: int | None = None) -> None:
        super().__init__(cause)
        self.line = line


def parse_amount(value: Any, description: str, line: int | None = None) -> float:
    """A non-negative time, size or count. `description` and `line` are for the error message."""
    try:
        number = float(value)
    except TypeError, ValueError, OverflowError:
        number = math.nan
    if 0 <= number <= MAX_AMOUNT:
        return number
    if value is None:
        raise ContentError(f"{description} is missing.", line)
    cause = "not be negative" if number < 0 else f"be a finite number up to {MAX_AMOUNT:g}"
    raise ContentError(f"{description} must {cause}, but the file has {str(value)[:40]!r}.", line)


def parse_amounts(values: Sequence[Any], locate: Callable[[int], tuple[str, int | None]]) -> Floats:
    """`parse_amount` for many values. `locate` maps an index to a description and a line."""
    with suppress(TypeError, ValueError, OverflowError):
        numbers = np.fromiter(map(float, values), np.float64, len(values))
        if ((numbers >= 0) & (numbers <= MAX_AMOUNT)).all():
            return numbers
    return np.array([parse_amount(value, *locate(index)) for index, value in enumerate(values)])


def format_number(number: float) -> str:
    """The shortest text that parses to the same number."""
    return repr(number).removesuffix(".0")


class TaskIndex:
    """Maps task names to indices. Another letter case matches if only one task has the name.

    It looks hashes up in an array first, because a dictionary takes several cache misses a name.
    """

    def __init__(self, names: Sequence[str]) -> None:
        self._names = names
        hashes = hash_names(names)
        self._order = np.argsort(hashes).astype(np.int32)
        self._hashes = hashes[self._order]
        self._has_distinct_hashes = len(names) > 0 and np.diff(self._hashes).all()
        # The leading bits of a hash select a bucket, which holds about one of the sorted hashes.
        bit_count = len(names).bit_length()
        self._shift, self._offset = 64 - max(bit_count, 1), 1 << max(bit_count - 1, 0)
        counts = np.bincount((self._hashes >> self._shift) + self._offset, None, 2 * self._offset)
        self._bucket_start = (np.cumsum(counts) - counts).clip(max=len(names) - 1).astype(np.int32)

    def find_indices(
        self, names: Sequence[str], lines: Sequence[int] = (), referrer: str = "an edge"
    ) -> Ints:
        """The index of each name. `lines` and `referrer` are for the error message."""
        indices = np.full(len(names), -1, np.int32)
        if self._has_distinct_hashes:
            hashes = hash_names(names)
            slots = self._bucket_start[(hashes >> self._shift) + self._offset]
            rows = np.arange(len(names))
            while len(rows):
                is_below = self._hashes[slots[rows]] < hashes[rows]
                rows = rows[is_below & (slots[rows] < len(self._hashes) - 1)]
                slots[rows] += 1
            indices = np.where(self._hashes[slots] == hashes, self._order[slots], indices)
        for row in np.flatnonzero(indices < 0).tolist():
            # pandas writes 1 as 1.0 in a column that has empty cells.
            name, key = names[row], normalize_name(names[row])
            matches = self._groups.get(key) or self._groups.get(key.removesuffix(".0"), [])
            if name not in self._indices and len(matches) != 1:
                cause = f"{referrer} names task {name!r}, which is not declared."
                raise ContentError(cause, lines[row] if lines else None)
            indices[row] = self._indices[name if name in self._indices else matches[0]]
        return indices

    @cached_property
    def _indices(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self._names)}

    @cached_property
    def _groups(self) -> dict[str, list[str]]:
        return group_names(self._names)


def hash_names(names: Sequence[str]) -> Ints:
    return np.fromiter(map(hash, names), np.int64, len(names))


def normalize_name(name: str) -> str:
    """`name` in NFKC form, without letter case, padding or a final full stop."""
    return unicodedata.normalize("NFKC", name).casefold().strip().rstrip(".")


def strip_punctuation(name: str) -> str:
    """`T_0`, `t0` and `T 0` are all `t0`."""
    return re.sub(r"[\s_.-]", "", normalize_name(name))


def group_names(names: Iterable[str]) -> dict[str, list[str]]:
    """The names that have each normalized form."""
    groups: dict[str, list[str]] = {}
    for name in names:
        groups.setdefault(normalize_name(name), []).append(name)
    return groups

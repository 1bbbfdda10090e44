"""The cost of each task on each core type."""

import copy
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from manywatt.arrays import Bools, Floats, Ints
from manywatt.errors import InputError
from manywatt.graphs.limits import MAX_AMOUNT, MAX_PROFILE_ROWS
from manywatt.graphs.paths import enumerate_ranges

_NUMERIC_COLUMNS = ("cycles", "time_s", "frequency_hz", "power_w")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Profile:
    """A table of task costs, stored by column. A number that a row does not give is NaN.

    A row has either `cycles`, which applies at every operating point, or `time_s`. A `time_s`
    with neither `operating_point` nor `frequency_hz` is at the core type's highest operating
    point. A task that has rows runs only where one of them applies.
    """

    core_types: tuple[str, ...]
    task: Ints
    """An index into the graph's tasks."""
    core_type: Ints
    """An index into `core_types`."""
    cycles: Floats
    time_s: Floats
    frequency_hz: Floats
    power_w: Floats
    operating_point: tuple[str, ...]
    """A name, an index as text, or an empty string."""
    is_embedded: bool = False
    """Whether the graph's `work_cycles` come from these rows, and so can replace them."""
    locations: tuple[str, ...] = ()
    """The file and position of each row. Empty if the profile was not read from a file."""
    lines: Ints | None = None
    """The line of each row, where `locations` name only the file."""
    core_type_facts: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    """The file's properties of each core type, such as `idle_w` and `frequency_hz`."""
    core_type_descriptions: Mapping[str, str] = field(default_factory=dict)
    """The product name of each core type, where the file has one."""

    @classmethod
    def from_columns(
        cls,
        core_types: Sequence[str],
        task: ArrayLike,
        core_type: ArrayLike,
        *,
        cycles: ArrayLike = math.nan,
        time_s: ArrayLike = math.nan,
        frequency_hz: ArrayLike = math.nan,
        power_w: ArrayLike = math.nan,
        operating_point: Sequence[str] = (),
        locations: Sequence[str] = (),
        lines: Ints | None = None,
    ) -> Profile:
        """Build a profile from the columns that it has. A number applies to every row.

        The parameters are the class's fields: `task` and `core_type` hold an index for each row.
        """
        task = np.array(task, np.int32)
        return cls(
            core_types=tuple(core_types),
            task=task,
            core_type=np.array(core_type, np.int32),
            cycles=_convert_column(cycles, len(task)),
            time_s=_convert_column(time_s, len(task)),
            frequency_hz=_convert_column(frequency_hz, len(task)),
            power_w=_convert_column(power_w, len(task)),
            operating_point=tuple(operating_point) or ("",) * len(task),
            locations=tuple(locations),
            lines=lines,
        )

    def __post_init__(self) -> None:
        for name in ("core_type", "operating_point", *_NUMERIC_COLUMNS):
            if (length := len(getattr(self, name))) != self.row_count:
                raise InputError(f"{name} has {length:,} rows, but task has {self.row_count:,}.")
        self._refuse_rows(
            (self.core_type < 0) | (self.core_type >= len(self.core_types)),
            "core_type is not an index into core_types",
        )
        for name in _NUMERIC_COLUMNS:
            values = getattr(self, name)
            self._refuse_rows(
                (values < 0) | (values > MAX_AMOUNT),
                f"{name} must be a finite number from 0 to {MAX_AMOUNT:g}",
            )
        self._refuse_rows(self.frequency_hz == 0, "frequency_hz must be above 0")
        has_cycles, has_time = ~np.isnan(self.cycles), ~np.isnan(self.time_s)
        self._refuse_rows(has_cycles & has_time, "has both cycles and time_s; give one")
        self._refuse_rows(~has_cycles & ~has_time, "has neither cycles nor time_s")

    @property
    def row_count(self) -> int:
        return len(self.task)

    def describe_row(self, row: int) -> str:
        """The location of the row with index `row`, for an error message."""
        if self.lines is not None:
            return f"{self.locations[row]}, line {self.lines[row]}"
        return self.locations[row] if self.locations else f"profile row {row + 1}"

    def select_rows(self, rows: Ints, task: Ints) -> Profile:
        """The rows with the indices `rows`, which may repeat, with `task` as their tasks."""
        indices = rows.tolist()
        return copy.replace(
            self,
            task=task.astype(np.int32),
            operating_point=tuple(map(self.operating_point.__getitem__, indices)),
            locations=tuple(map(self.locations.__getitem__, indices)) if self.locations else (),
            lines=None if self.lines is None else self.lines[rows],
            **{name: getattr(self, name)[rows] for name in ("core_type", *_NUMERIC_COLUMNS)},
        )

    def expand_rows(self, origin: Ints) -> Profile:
        """The profile of a graph whose task `t` has the rows of this one's task `origin[t]`."""
        order = np.argsort(self.task, kind="stable")
        first = np.searchsorted(self.task[order], origin)
        counts = np.searchsorted(self.task[order], origin, side="right") - first
        check_row_count(counts.sum())
        task, offsets = enumerate_ranges(counts)
        return self.select_rows(order[first[task] + offsets], task)

    def __repr__(self) -> str:
        return f"<Profile of {self.row_count:,} rows on {len(self.core_types):,} core types>"

    def _refuse_rows(self, invalid: Bools, cause: str) -> None:
        if invalid.any():
            raise InputError(f"{self.describe_row(int(invalid.argmax()))}: {cause}.")


def _convert_column(values: ArrayLike, row_count: int) -> Floats:
    column = np.array(values, np.float64)
    return column if column.ndim else np.full(row_count, column)


def check_row_count(row_count: float) -> None:
    """Raise `InputError` if `row_count` exceeds `MAX_PROFILE_ROWS`."""
    if row_count > MAX_PROFILE_ROWS:
        raise InputError(
            f"the profile would have {row_count:,} rows; the limit is {MAX_PROFILE_ROWS:,}. "
            "Set `processor` to use one core type."
        )


def find_core_type(core_types: Sequence[str], name: str) -> int:
    """The index of `name`, in any letter case. `2` and `@core 2` both match TGFF's `CORE 2`."""
    if name in core_types:
        return core_types.index(name)
    tokens = name.casefold().lstrip("@").split()
    for prefix_length in (0, 1):
        for index, core_type in enumerate(core_types):
            if tokens and core_type.casefold().split()[prefix_length:] == tokens:
                return index
    raise InputError(f"no processor is named {name}; choose from {', '.join(core_types[:40])}.")


def concatenate_profiles(profiles: Sequence[Profile], task_offsets: Sequence[int]) -> Profile:
    """One profile for concatenated graphs. Core types of the same name are one type."""
    core_types = tuple(dict.fromkeys([*profile.core_types for profile in profiles]))
    type_index = {name: index for index, name in enumerate(core_types)}
    properties_by_type: dict[str, Mapping[str, float]] = {}
    for profile in profiles:
        for name, properties in profile.core_type_facts.items():
            if properties_by_type.setdefault(name, properties) != properties:
                raise InputError(
                    f"the graphs give core type {name} different properties: "
                    f"{dict(properties_by_type[name])} and {dict(properties)}."
                )
    return Profile(
        core_types=core_types,
        task=np.concatenate(
            [part.task + first for part, first in zip(profiles, task_offsets, strict=True)]
        ),
        core_type=np.concatenate(
            [
                np.array([type_index[type_name] for type_name in part.core_types], np.int32)[
                    part.core_type
                ]
                for part in profiles
            ]
        ),
        operating_point=tuple([*profile.operating_point for profile in profiles]),
        locations=tuple([*map(part.describe_row, range(part.row_count)) for part in profiles]),
        core_type_facts=properties_by_type,
        is_embedded=all(profile.is_embedded for profile in profiles),
        core_type_descriptions={**profile.core_type_descriptions for profile in profiles},
        **{
            name: np.concatenate([getattr(part, name) for part in profiles])
            for name in _NUMERIC_COLUMNS
        },
    )

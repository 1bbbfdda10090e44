"""Attaching a profile to a graph: rows are matched to tasks by name, and may supply their work."""

import copy
import re
from collections.abc import Iterator, Sequence

import numpy as np

from manywatt.arrays import Bools, Floats, Ints
from manywatt.errors import InputError
from manywatt.graphs.formats.units import Scale
from manywatt.graphs.formats.values import strip_punctuation
from manywatt.graphs.graph import TaskGraph
from manywatt.graphs.options import ReadOptions
from manywatt.graphs.profile import Profile, concatenate_profiles, find_core_type

_GENERATED_PARTS = re.compile(r"#\d+$"), re.compile(r"_\d+$")
_PREFIX = re.compile(r"^\d+:")
_NO_MATCH = -1


def attach_profile(
    graph: TaskGraph,
    profile: Profile,
    names: Sequence[str],
    lacks_work: Bools,
    options: ReadOptions,
) -> TaskGraph:
    """Return `graph` with `profile`, whose rows replace any that a task has from the graph's file.

    Args:
        graph: The graph.
        profile: A profile whose `task` indexes `names`.
        names: The task names in the profile's file.
        lacks_work: For each task, whether the profile must supply its `work_cycles`.
        options: With `processor`, that core type gives the work and the graph has no profile.
    """
    origin = _match_names(graph.names, names)
    for row in np.flatnonzero(~np.isin(profile.task, origin))[:1]:
        raise InputError(
            f"{profile.describe_row(row)}: the graph has no task {names[profile.task[row]]!r}."
        )
    for task in np.flatnonzero(lacks_work & (origin == _NO_MATCH))[:1]:
        raise InputError(f"has no row for task {graph.names[task]}, whose graph gives it no work.")
    profile = profile.expand_rows(origin)
    if options.processor is not None:
        return _select_core_type(
            graph, profile, find_core_type(profile.core_types, options.processor), options
        )
    if lacks_work.any():
        graph = _supply_work(graph, profile, lacks_work, options)
        profile = copy.replace(profile, is_embedded=True)
    if (
        graph.profile
        and (unmatched_rows := np.flatnonzero(origin[graph.profile.task] == _NO_MATCH)).size
    ):
        remainder = graph.profile.select_rows(unmatched_rows, graph.profile.task[unmatched_rows])
        profile = concatenate_profiles([profile, remainder], [0, 0])
    return copy.replace(graph, profile=profile)


def _match_names(task_names: Sequence[str], row_names: Sequence[str]) -> Ints:
    """For each task, the index of the most specific name in `row_names` that applies to it."""
    indices = {name: index for index, name in enumerate(row_names)}
    exact_names = set(task_names)
    index_by_normalized_name: dict[str, int] = {}
    for name, index in indices.items():
        if name not in exact_names:
            index_by_normalized_name.setdefault(strip_punctuation(name.removesuffix(".0")), index)

    def find_row(name: str) -> int:
        if name in indices:
            return indices[name]
        keys = (
            (strip_punctuation(key) for key in _list_base_names(name))
            if index_by_normalized_name
            else ()
        )
        return next(
            (index_by_normalized_name[key] for key in keys if key in index_by_normalized_name),
            _NO_MATCH,
        )

    return np.fromiter(map(find_row, task_names), np.int64, len(task_names))


def _list_base_names(name: str) -> Iterator[str]:
    """`name`, then without the graph's position, the instance and the firing: `1:a_2#0` to `a`."""
    while True:
        unprefixed, count = name, 1
        while count:
            yield unprefixed
            unprefixed, count = _PREFIX.subn("", unprefixed)
        base = next((part.sub("", name) for part in _GENERATED_PARTS if part.search(name)), None)
        if base is None:
            return
        name = base


def _compute_work(profile: Profile, rows: Ints, task_count: int, options: ReadOptions) -> Floats:
    """Each task's cycles by its first core type and shortest time among `rows`, or NaN."""
    rows = rows[np.lexsort((profile.time_s[rows], profile.core_type[rows]))]
    tasks, first = np.unique(profile.task[rows], return_index=True)
    rows = rows[first]
    clock_hz = np.nan_to_num(profile.frequency_hz[rows], nan=options.cycles_per_second)
    work = np.full(task_count, np.nan)
    work[tasks] = np.fmin(
        profile.cycles[rows], Scale().convert_values(profile.time_s[rows] * clock_hz)
    )
    return work


def _select_core_type(
    graph: TaskGraph, profile: Profile, core_type: int, options: ReadOptions
) -> TaskGraph:
    name = profile.core_types[core_type]
    work = _compute_work(
        profile, np.flatnonzero(profile.core_type == core_type), graph.task_count, options
    )
    for row in np.flatnonzero(np.isnan(work[profile.task]))[:1]:
        task_name = graph.names[profile.task[row]]
        raise InputError(f"{profile.describe_row(row)}: task {task_name} has no row for {name}.")
    graph = _replace_work(graph, work, f"Task times are the profile's on {name}.")
    return copy.replace(graph, profile=None)


def _supply_work(
    graph: TaskGraph, profile: Profile, lacks_work: Bools, options: ReadOptions
) -> TaskGraph:
    rows = np.flatnonzero(lacks_work[profile.task])
    core_type = profile.core_types[profile.core_type[rows].min()]
    note = f"Task times are the profile's on {core_type}, or on the first type that runs the task."
    return _replace_work(graph, _compute_work(profile, rows, graph.task_count, options), note)


def _replace_work(graph: TaskGraph, work_cycles: Floats, note: str) -> TaskGraph:
    """NaN in `work_cycles` keeps a task's own work."""
    work_cycles = np.where(np.isnan(work_cycles), graph.work_cycles, work_cycles)
    if not work_cycles.any():
        raise InputError("the graph has no work: every task takes 0 cycles.")
    return copy.replace(graph, work_cycles=work_cycles, notes=(note, *graph.notes))

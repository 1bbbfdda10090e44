"""The task graph: tasks with cycle counts, connected by edges with byte counts."""

import copy
import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from manywatt.arrays import Floats, Ints
from manywatt.errors import InputError
from manywatt.graphs.limits import MAX_AMOUNT, check_size
from manywatt.graphs.paths import compute_earliest_starts, compute_group_offsets, sort_topologically
from manywatt.graphs.profile import Profile

DEFAULT_EDGE_BYTES = 256.0
TASK_ARRAY_DEFAULTS = {
    "work_cycles": 0.0,
    "work_sd_cycles": 0.0,
    "release_s": 0.0,
    "deadline_s": math.inf,
    "soft_deadline_s": math.inf,
}
"""The per-task arrays of `TaskGraph`, each with its neutral value."""
_CYCLE_TASKS_SHOWN = 10
_MAX_DELAY = 2**31 - 1


class DelayEdges(NamedTuple):
    """Edges to a later iteration: `start[target] + delay * period >= finish[source] + message`.

    They may form cycles and self-loops, and bind only when there is a period.
    """

    source: Ints
    target: Ints
    bytes: Floats
    delay: Ints
    """In iterations, at least 1."""


class Resources(NamedTuple):
    """The communication resources that a graph's file states."""

    min_link_bytes_per_s: float = 0.0
    min_link_latency_s: float = 0.0
    has_bounded_buffers: bool = False
    """Whether some edges only return the free space of a buffer."""


@dataclass(frozen=True, eq=False, repr=False)
class TaskGraph:
    """A directed acyclic graph. Build one with `from_arrays`, a reader or a generator.

    Tasks are in topological order, so an edge's source is below its target. Edges are sorted by
    target, then source; parallel edges are separate messages. The arrays stay writeable only
    because Numba would compile every kernel twice otherwise: do not change them.
    """

    names: Sequence[str]
    work_cycles: Floats
    work_sd_cycles: Floats
    edge_source: Ints
    edge_target: Ints
    edge_bytes: Floats
    notes: tuple[str, ...] = ()
    release_s: Floats | None = None
    """The earliest start of each task, from the start of the period. None if all are 0."""
    deadline_s: Floats | None = None
    """The hard deadline of each task, or inf. None if no task has one."""
    soft_deadline_s: Floats | None = None
    """Like `deadline_s`, but reported and not binding."""
    period_s: float | None = None
    """The period, or the hyperperiod of unrolled graphs."""
    delay_edges: DelayEdges | None = None
    profile: Profile | None = None
    resources: Resources = Resources()  # noqa: RUF009
    """`pose` refuses a chip whose links are below its minimums."""

    @classmethod
    def from_arrays(
        cls,
        work_cycles: ArrayLike,
        sources: ArrayLike,
        targets: ArrayLike,
        edge_bytes: ArrayLike = DEFAULT_EDGE_BYTES,
        names: Iterable[object] | None = None,
        *,
        work_sd_cycles: ArrayLike = 0.0,
        notes: Iterable[str] = (),
        release_s: ArrayLike | None = None,
        deadline_s: ArrayLike | None = None,
        soft_deadline_s: ArrayLike | None = None,
        period_s: float | None = None,
        delay_edges: Sequence[ArrayLike] | None = None,
        profile: Profile | None = None,
        resources: Resources | None = None,
    ) -> TaskGraph:
        """Validate a graph and sort it. Tasks keep their order if it is topological.

        A per-task or per-edge value may be one number for all.

        Args:
            work_cycles: The work of each task.
            sources: The source of each edge, as an index into `work_cycles`.
            targets: The target of each edge, likewise.
            edge_bytes: The size of each edge's message.
            names: The name of each task; by default its index.
            work_sd_cycles: The standard deviation of each task's work.
            notes: Sentences for the summary, such as the unit conversions.
            release_s: The earliest start of each task, from the start of the period.
            deadline_s: The latest finish of each task; `math.inf` for none.
            soft_deadline_s: Deadlines that are reported and do not bind.
            period_s: The time after which the graph repeats.
            delay_edges: `DelayEdges(source, target, bytes, delay)`.
            profile: Costs by core type; its tasks are indices into `work_cycles`.
            resources: The minimum bandwidth and latency of a link between cores.
        """
        work = _convert_vector(work_cycles, "work_cycles")
        check_size(len(work))
        labels = _convert_names(names, len(work))
        source, target, size = _convert_edges(sources, targets, edge_bytes, labels)
        work_sd = _convert_vector(work_sd_cycles, "work_sd_cycles", len(work))
        _check_amounts(work, lambda task: f"the work of task {labels[task]}", "cycles")
        _check_amounts(work_sd, lambda task: f"the deviation of task {labels[task]}", "cycles")
        if period_s is not None and not 0 < period_s < math.inf:
            raise InputError(f"period_s must be a finite number above 0, not {period_s:g}.")
        if profile is not None:
            _check_task_indices(profile.task, len(work), profile.describe_row)
        graph = cls(
            labels,
            work,
            work_sd,
            source,
            target,
            size,
            tuple(notes),
            period_s=None if period_s is None else float(period_s),
            delay_edges=_convert_delay_edges(delay_edges, labels),
            profile=profile,
            resources=resources or Resources(),
        )
        graph = set_task_times(graph, release_s, deadline_s, soft_deadline_s)
        if not (source < target).all():
            graph = _sort_tasks(graph)
        if not work.any():
            cause = "every task takes 0 cycles" if len(work) else "it has no tasks"
            raise InputError(f"the graph has no work: {cause}.")
        return _sort_edges(graph)

    @property
    def task_count(self) -> int:
        return len(self.work_cycles)

    @property
    def edge_count(self) -> int:
        return len(self.edge_source)

    @cached_property
    def pred_start(self) -> Ints:
        """The edges into task `t` are `pred_start[t]:pred_start[t + 1]`."""
        return compute_group_offsets(self.edge_target, self.task_count)

    @cached_property
    def succ_start(self) -> Ints:
        """Like `pred_start`, for the edges out of each task once they are sorted by source."""
        return compute_group_offsets(self.edge_source, self.task_count)

    @cached_property
    def critical_path_cycles(self) -> float:
        """The work on the longest path; messages take no time here."""
        start = compute_earliest_starts(self.work_cycles, self.edge_source, self.edge_target)
        return float((start + self.work_cycles).max())

    @property
    def parallelism(self) -> float:
        """The total work divided by `critical_path_cycles`."""
        return float(self.work_cycles.sum()) / self.critical_path_cycles

    def list_all_edges(self) -> DelayEdges:
        """The edges of the DAG, with a delay of 0, followed by the delay edges."""
        no_delay = np.zeros(self.edge_count, np.int32)
        edges = DelayEdges(self.edge_source, self.edge_target, self.edge_bytes, no_delay)
        if self.delay_edges is None:
            return edges
        return DelayEdges._make(map(np.concatenate, zip(edges, self.delay_edges, strict=True)))

    def __repr__(self) -> str:
        return f"<TaskGraph of {self.task_count:,} tasks and {self.edge_count:,} edges>"


def _convert_vector(values: ArrayLike, name: str, length: int | None = None) -> Floats:
    """Copy `values` to a float vector. A scalar is broadcast to `length`, if that is given."""
    try:
        vector = np.array(values, dtype=np.float64, order="C")
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must hold numbers: {error}.") from None
    if vector.ndim == 0 and length is not None:
        return np.full(length, vector)
    if vector.ndim != 1 or length not in (None, len(vector)):
        expected = "numbers" if length is None else f"{length:,} numbers"
        raise InputError(f"{name} must be a flat list of {expected}, not of shape {vector.shape}.")
    return vector


def _convert_names(names: Iterable[object] | None, count: int) -> tuple[str, ...]:
    if names is None:
        return tuple(map(str, range(count)))
    labels = tuple(map(str, names))
    if len(labels) != count:
        raise InputError(f"there are {len(labels):,} names for {count:,} tasks.")
    if len(set(labels)) != count:
        [(name, occurrence_count)] = Counter(labels).most_common(1)
        raise InputError(f"{occurrence_count} tasks are named {name}; each needs a unique name.")
    return labels


def _convert_edges(
    sources: ArrayLike, targets: ArrayLike, edge_bytes: ArrayLike, names: Sequence[str]
) -> tuple[Ints, Ints, Floats]:
    source_values = _convert_vector(sources, "sources")
    check_size(len(names), len(source_values))
    target_values = _convert_vector(targets, "targets", len(source_values))
    for indices in (source_values, target_values):
        _check_task_indices(indices, len(names), "edge {}".format)
    source, target = source_values.astype(np.int32), target_values.astype(np.int32)
    size = _convert_vector(edge_bytes, "edge_bytes", len(source))
    _check_amounts(
        size, lambda edge: f"edge {names[source[edge]]} -> {names[target[edge]]}", "bytes"
    )
    return source, target, size


def _convert_delay_edges(
    edges: Sequence[ArrayLike] | None, names: Sequence[str]
) -> DelayEdges | None:
    if edges is None:
        return None
    if len(edges) != len(DelayEdges._fields):
        raise InputError("delay_edges must be DelayEdges(source, target, bytes, delay).")
    source, target, size = _convert_edges(edges[0], edges[1], edges[2], names)
    delay = _convert_vector(edges[3], "delay", len(source))
    valid = (delay >= 1) & (delay <= _MAX_DELAY) & (delay == np.floor(delay))
    if not valid.all():
        edge = int(valid.argmin())
        raise InputError(
            f"the delay of edge {names[source[edge]]} -> {names[target[edge]]} is "
            f"{delay[edge]:g}; it must be an integer from 1 to {_MAX_DELAY:,} iterations."
        )
    return DelayEdges(source, target, size, delay.astype(np.int32)) if len(source) else None


def _convert_times(
    values: ArrayLike | None, name: str, names: Sequence[str], neutral: float = math.inf
) -> Floats | None:
    """A time for each task, or None if all of them are `neutral`."""
    if values is None:
        return None
    times = _convert_vector(values, name, len(names))
    is_neutral = times == neutral
    _check_amounts(
        np.where(is_neutral, 0.0, times), lambda task: f"{name} of task {names[task]}", "s"
    )
    return None if is_neutral.all() else times


def set_task_times(
    graph: TaskGraph,
    release_s: ArrayLike | None = None,
    deadline_s: ArrayLike | None = None,
    soft_deadline_s: ArrayLike | None = None,
) -> TaskGraph:
    """Return `graph` with these times, which are as in `from_arrays`, once they are validated."""
    graph = copy.replace(
        graph,
        release_s=_convert_times(release_s, "release_s", graph.names, neutral=0.0),
        deadline_s=_convert_times(deadline_s, "deadline_s", graph.names),
        soft_deadline_s=_convert_times(soft_deadline_s, "soft_deadline_s", graph.names),
    )
    if graph.release_s is None or graph.deadline_s is None:
        return graph
    for task in np.flatnonzero(graph.deadline_s < graph.release_s)[:1]:
        raise InputError(
            f"the deadline of task {graph.names[task]}, {graph.deadline_s[task]:g} s, "
            f"is before its release, {graph.release_s[task]:g} s."
        )
    return graph


def _check_task_indices(indices: Floats | Ints, count: int, describe: Callable[[int], str]) -> None:
    valid = (indices >= 0) & (indices < count) & (indices == np.floor(indices))
    if not valid.all():
        first_invalid = int(valid.argmin())
        raise InputError(
            f"{describe(first_invalid)} names task {indices[first_invalid]:.15g}, "
            f"but the graph has tasks 0 to {count - 1}."
        )


def _check_amounts(amounts: Floats, describe: Callable[[int], str], unit: str) -> None:
    valid = (amounts >= 0) & (amounts <= MAX_AMOUNT)
    if not valid.all():
        first_invalid = int(valid.argmin())
        raise InputError(
            f"{describe(first_invalid)} is {amounts[first_invalid]:g} {unit}; "
            f"it must be a finite number from 0 to {MAX_AMOUNT:g}."
        )


def describe_cycle(names: Sequence[str]) -> str:
    """Format `names` as `a -> b -> a`, truncating a long cycle."""
    displayed_names = list(names[:_CYCLE_TASKS_SHOWN])
    if len(names) > len(displayed_names):
        displayed_names.append(f"({len(names) - len(displayed_names):,} more)")
    return " -> ".join([*displayed_names, displayed_names[0]])


def _sort_tasks(graph: TaskGraph) -> TaskGraph:
    """Renumber the tasks in topological order."""
    order, acyclic = sort_topologically(graph.task_count, graph.edge_source, graph.edge_target)
    names = tuple(map(graph.names.__getitem__, order.tolist()))
    if not acyclic:
        raise InputError(f"the tasks form a cycle: {describe_cycle(names)}.")
    index = np.empty(len(order), np.int32)
    index[order] = np.arange(len(order))
    delayed, profile = graph.delay_edges, graph.profile
    return copy.replace(
        graph,
        names=names,
        edge_source=index[graph.edge_source],
        edge_target=index[graph.edge_target],
        delay_edges=delayed
        and delayed._replace(source=index[delayed.source], target=index[delayed.target]),
        profile=profile and copy.replace(profile, task=index[profile.task]),
        **{
            name: values[order]
            for name in TASK_ARRAY_DEFAULTS
            if (values := getattr(graph, name)) is not None
        },
    )


def _sort_edges(graph: TaskGraph) -> TaskGraph:
    source, target = graph.edge_source, graph.edge_target
    order = np.argsort(target.astype(np.int64) * graph.task_count + source, kind="stable")
    return copy.replace(
        graph,
        edge_source=source[order],
        edge_target=target[order],
        edge_bytes=graph.edge_bytes[order],
    )

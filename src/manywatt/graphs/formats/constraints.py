"""Releases, deadlines and periods in a file's own units, and their conversion to seconds."""

import copy
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from manywatt.arrays import Floats, Ints
from manywatt.files.units import Unit
from manywatt.graphs.formats.values import ContentError
from manywatt.graphs.graph import TASK_ARRAY_DEFAULTS, TaskGraph, set_task_times
from manywatt.graphs.options import ReadOptions
from manywatt.graphs.paths import compute_earliest_starts
from manywatt.graphs.periods import propagate_periods, unroll_periods

_MAX_OVERRUN = 100
"""A path this many times longer than its deadline indicates that their units differ."""
_MAX_SLACK = 1000
"""Likewise for a deadline this many times longer than its path."""


class Constraint(NamedTuple):
    """A value for each task, NaN where there is none. `kind` is a field of `TaskGraph`."""

    kind: str
    values: Floats
    unit: Unit | None = None

    def select_tasks(self, tasks: Ints) -> Constraint:
        return self._replace(values=self.values[tasks])


def apply_constraints(
    graph: TaskGraph,
    constraints: Sequence[Constraint],
    shortest_cycles: Floats,
    cycles_per_unit: float,
    options: ReadOptions,
) -> TaskGraph:
    """Return `graph` with `constraints` in seconds, unrolled if it has several periods.

    Args:
        graph: A graph without constraints.
        constraints: Of several on one task the tightest applies, or the first period.
        shortest_cycles: The work of each task on its fastest processor.
        cycles_per_unit: The unit of the file's task times.
        options: The read options.
    """
    notes = list(graph.notes)
    default_unit_s = options.seconds_per_unit or 1.0
    if unitless := [constraint for constraint in constraints if constraint.unit is None]:
        if options.seconds_per_unit is None:
            default_unit_s = _infer_unit(graph, unitless, shortest_cycles, cycles_per_unit, options)
        unit_name = "seconds" if default_unit_s == 1 else f"units of {default_unit_s:g} s"
        notes.append(f"Periods, releases and deadlines are in {unit_name}.")
    times: dict[str, Floats] = {}
    for kind, values, unit in constraints:
        if unit and unit.dimension == "cycles":
            seconds = values * unit.factor / options.cycles_per_second
        else:
            seconds = values * (unit.factor if unit else default_unit_s)
        times[kind] = _merge_times(kind, times.get(kind, seconds), seconds)
    periods_s = times.pop("period_s", None)
    for kind, values in times.items():
        values[np.isnan(values)] = TASK_ARRAY_DEFAULTS[kind]
    graph = set_task_times(copy.replace(graph, notes=tuple(notes)), **times)
    return (
        graph if periods_s is None else unroll_periods(graph, propagate_periods(graph, periods_s))
    )


def _merge_times(kind: str, first: Floats, second: Floats) -> Floats:
    if kind == "period_s":
        return np.where(np.isnan(first), second, first)
    return np.fmax(first, second) if kind == "release_s" else np.fmin(first, second)


def _infer_unit(
    graph: TaskGraph,
    constraints: Sequence[Constraint],
    shortest_cycles: Floats,
    cycles_per_unit: float,
    options: ReadOptions,
) -> float:
    """Seconds per unit: that of the task times or, where no schedule could fit that, 1."""
    work_unit_s = cycles_per_unit / options.cycles_per_second
    duration_s = shortest_cycles / options.cycles_per_second
    start_s = compute_earliest_starts(duration_s, graph.edge_source, graph.edge_target)
    required_s = {"period_s": duration_s, "deadline_s": start_s + duration_s}
    candidates = [
        (required_s[kind][task] / values[task], required_s[kind][task], values[task], kind, task)
        for kind, values, _ in constraints
        if kind in required_s and (tasks := np.flatnonzero(values > 0)).size
        for task in [tasks[(required_s[kind][tasks] / values[tasks]).argmax()]]
    ]
    if not candidates:
        return work_unit_s
    overrun, time_s, limit, kind, task = max(candidates)
    if overrun <= _MAX_OVERRUN * work_unit_s and limit * cycles_per_unit >= 1:
        return work_unit_s
    if overrun <= _MAX_OVERRUN and (limit < 1 or overrun >= 1 / _MAX_SLACK):
        return 1.0
    unit_text = "seconds" if work_unit_s == 1 else f"units of {cycles_per_unit:,.12g} cycles"
    raise ContentError(
        f"task {graph.names[task]} needs a time of {time_s / work_unit_s:g}, which cannot fit its "
        f"{kind.removesuffix('_s')} of {limit:g} if both are in {unit_text}, as was assumed. Set "
        "`cycles_per_unit` for the unit of the task times, `seconds_per_unit` for that of periods "
        "and deadlines, or `ignore_timing`."
    )

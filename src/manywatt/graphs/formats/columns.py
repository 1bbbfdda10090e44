"""From the columns of a table, or the attributes of a graph, to work, sizes and constraints."""

import copy
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from manywatt.arrays import Floats
from manywatt.graphs.formats import fields
from manywatt.graphs.formats.constraints import Constraint
from manywatt.graphs.formats.fields import Field
from manywatt.graphs.formats.raw_graph import RawGraph
from manywatt.graphs.formats.units import get_work_scale
from manywatt.graphs.formats.values import ContentError
from manywatt.graphs.graph import TASK_ARRAY_DEFAULTS, TaskGraph
from manywatt.graphs.options import STG_CYCLES_PER_UNIT, ReadOptions

DELAY_NAME = "delay_iterations"


class Column(NamedTuple):
    """A value for each task or for each edge, NaN where there is none."""

    field: Field
    values: Floats


def convert_columns(
    raw: RawGraph, columns: Mapping[str, Column], options: ReadOptions, has_unit_work: bool = False
) -> RawGraph:
    """Return `raw` with `columns`, whose keys are those of `fields.select_task_fields` and
    `fields.select_edge_fields`. With `has_unit_work`, each task takes one time unit.
    """
    if work := columns.get("work"):
        raw = copy.replace(
            raw, work=work.values, work_scale=get_work_scale(options, work.field.unit)
        )
    elif has_unit_work:
        raw = copy.replace(
            raw,
            work=np.ones(len(raw.names)),
            work_scale=get_work_scale(options, default=STG_CYCLES_PER_UNIT),
            notes=["No task has a size, so each takes one time unit.", *raw.notes],
        )
    if deviation := columns.get("work_sd"):
        scale = (
            get_work_scale(options, deviation.field.unit)
            if deviation.field.unit
            else raw.work_scale
        )
        raw = copy.replace(
            raw, work_sd_cycles=scale.convert_values(np.nan_to_num(deviation.values))
        )
    if size := columns.get("size"):
        size_scale = fields.get_traffic_scale(size.field, raw.work_scale, options)
        raw = copy.replace(raw, sizes=size.values, size_scale=size_scale)
    constraints = [
        Constraint(kind, columns[kind].values, columns[kind].field.unit)
        for kind in fields.CONSTRAINTS
        if kind in columns
    ]
    raw = copy.replace(raw, constraints=[*constraints, *raw.constraints])
    return _add_delays(raw, columns["delay"]) if "delay" in columns else raw


def _add_delays(raw: RawGraph, column: Column) -> RawGraph:
    delays, name = np.nan_to_num(column.values), column.field.name
    is_periodic = any(constraint.kind == "period_s" for constraint in raw.constraints)
    if column.field.stem == "delay" and delays.all() and not is_periodic:
        raise ContentError(
            f"every edge has a {name!r}, which may be a time or a number of iterations. Set "
            f"`traffic_attribute` to {name!r} for a time, or rename it to {DELAY_NAME!r}."
        )
    note = f"An edge's {name!r} counts iterations, and binds only with a period."
    return copy.replace(raw, delays=delays, notes=[*raw.notes, note] if delays.any() else raw.notes)


def list_optional_columns(graph: TaskGraph) -> dict[str, Floats]:
    """The deviations, releases and deadlines that `graph` has, with NaN for neutral values."""
    return {
        name: np.where(values == default, np.nan, values)
        for name, default in TASK_ARRAY_DEFAULTS.items()
        if name != "work_cycles"
        and (values := getattr(graph, name)) is not None
        and (values != default).any()
    }

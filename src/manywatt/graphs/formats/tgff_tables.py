"""TGFF's tables: the costs of each task type on each processor, and the size of each arc type."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from manywatt.arrays import Floats
from manywatt.files.units import Unit
from manywatt.graphs.formats import fields
from manywatt.graphs.formats.fields import Field
from manywatt.graphs.formats.raw_graph import UNKNOWN_SIZE
from manywatt.graphs.formats.tgff_parser import Block, Row, Statements
from manywatt.graphs.formats.units import BYTES_PER_BIT, SECOND, Scale, get_size_scale
from manywatt.graphs.formats.values import ContentError, parse_amount, parse_amounts
from manywatt.graphs.options import ReadOptions

_ARC_TABLE_PREFIXES = ("COMM", "TRANS", "LINK", "ARC", "EDGE")
_INDEX_COLUMNS = ("type", "version", "valid")
_PROPERTY_ROLES = {
    "idle_w": fields.define_role("idlepower idle", "W"),
    "frequency_hz": fields.define_role("maxfreq maxfrequency frequency freq", "Hz"),
    "price": fields.define_role("price"),
}


@dataclass(frozen=True)
class Processor:
    """A processor table, or one column of a cost matrix."""

    name: str
    table: Block
    time: Field
    is_matrix_column: bool = False

    def get_time_unit(self, options: ReadOptions) -> Unit | None:
        is_unitless = self.is_matrix_column or options.cycles_per_unit
        return self.time.unit or (None if is_unitless else SECOND)

    def read_times(self, keys: Sequence[str]) -> Floats:
        """The time of each of the types `keys`, or NaN where the processor cannot run it."""
        return _read_column(self.table, self.time, keys)

    def read_power(self, keys: Sequence[str], time_s: Floats) -> Floats:
        """The power of each of the types `keys` in watts, or NaN where the table has none."""
        for role, divisor in (
            (fields.POWER, 1.0),
            (fields.ENERGY, np.where(time_s, time_s, np.nan)),
        ):
            field = fields.find_field(self.table.columns, role)
            if field and not self.is_matrix_column:
                factor = field.unit.factor if field.unit else 1.0
                return _read_column(self.table, field, keys) * factor / divisor
        return np.full(len(keys), math.nan)

    def read_properties(self) -> dict[str, float]:
        properties = {}
        for key, role in _PROPERTY_ROLES.items():
            if field := fields.find_field(self.table.attributes, role):
                # TGFF draws attributes at random, so one that no task needs may be negative.
                with suppress(ContentError):
                    value = parse_amount(self.table.attributes[field.name], field.name)
                    properties[key] = value * (field.unit.factor if field.unit else 1.0)
        return properties


def find_processors(tables: Sequence[Block], options: ReadOptions) -> list[Processor]:
    """The processors that give task times. A table of arcs is one only if `processor` names it."""
    timed_processors = [*_list_processors(table, options) for table in tables]
    processors = [
        processor
        for processor in timed_processors
        if not processor.table.title.startswith(_ARC_TABLE_PREFIXES)
        or processor.name.split() == (options.processor or "").upper().lstrip("@").split()
    ]
    # TGFF labels every table COMMUN by default, but only a table of tasks has versions.
    processors = processors or [
        candidate for candidate in timed_processors if "version" in candidate.table.columns
    ]
    if processors or options.profile:
        return processors
    if timed_processors:
        names = ", ".join(processor.name for processor in timed_processors[:40])
        raise ContentError(f"only tables of arcs give times; set `processor` to one of {names}.")
    columns = list(dict.fromkeys([*_list_value_columns(table) for table in tables]))
    if columns:
        fields.find_work_field(columns, options)
        raise ContentError(
            f"no table has a column of task times; the columns are {', '.join(columns[:20])}. "
            "Set `work_attribute` to one of them."
        )
    raise ContentError(
        "no table gives task times. A table needs a comment that names its columns, such as "
        "`# type version task_time`. Or give the times in a `profile`."
    )


def _list_processors(table: Block, options: ReadOptions) -> Iterator[Processor]:
    columns = _list_value_columns(table)
    try:
        time = fields.find_work_field(columns, options, fields.TASK_TIME)
    except ContentError:  # `work_attribute` may name a column of another table.
        return
    if time:
        yield Processor(table.title, table, time)
    elif table.label.startswith("COMP") and "COST" in table.label:
        for name in columns:
            yield Processor(name, table, Field(name, name, None), is_matrix_column=True)


def _list_value_columns(table: Block) -> list[str]:
    return [name for name in table.columns if name.lower() not in _INDEX_COLUMNS]


def _read_column(table: Block, field: Field | None, keys: Sequence[str]) -> Floats:
    """A column's value, by default the last one's, in the first valid row of each of `keys`."""
    width = len(table.columns) or 2
    lower_case = [name.lower() for name in table.columns]
    valid = lower_case.index("valid") if "valid" in lower_case else None
    rows: dict[str, Row] = {}
    for line, tokens in table.rows:
        if len(tokens) != width:
            raise ContentError(f"@{table.title} has {width} columns, not {len(tokens)}.", line)
        if valid is None or parse_amount(tokens[valid], "valid", line):
            rows.setdefault(tokens[0], (line, tokens))
    column = table.columns.index(field.name) if field else -1
    values = np.full(len(keys), math.nan)
    for index, key in enumerate(keys):
        if key in rows:
            line, tokens = rows[key]
            values[index] = parse_amount(tokens[column], f"the value of type {key}", line)
    return values


def read_arc_sizes(
    tables: Sequence[Block],
    arcs: Statements,
    processor: Processor | None,
    work_scale: Scale,
    options: ReadOptions,
) -> tuple[Floats | float, Scale, list[str]]:
    """The size of each arc, its scale, and a note on its source."""
    if options.edge_bytes is not None or not arcs.names:
        return UNKNOWN_SIZE, Scale(), []
    table = _find_arc_table(
        [
            candidate
            for candidate in tables
            if not processor or candidate.label != processor.table.label
        ],
        options,
    )
    if table is None:
        if not (processor and processor.is_matrix_column):
            return UNKNOWN_SIZE, Scale(), []
        # HEFT's cost matrices have no table of arcs: an arc's type is its cost.
        costs = parse_amounts(arcs.types, lambda arc: ("an arc's TYPE", arcs.lines[arc]))
        return costs, get_size_scale(options), ["An arc's size is its TYPE."]
    field = _find_size_field(table, options)
    keys = list(dict.fromkeys(arcs.types))
    by_type = dict(zip(keys, _read_column(table, field, keys).tolist(), strict=True))
    sizes = np.fromiter(map(by_type.__getitem__, arcs.types), np.float64, len(arcs.types))
    for arc in np.flatnonzero(np.isnan(sizes))[:1]:
        cause = f"@{table.title} has no size for arc type {arcs.types[arc]}."
        raise ContentError(cause, arcs.lines[arc])
    scale = fields.get_traffic_scale(field, work_scale, options, default=BYTES_PER_BIT)
    column = f"the column {field.name} of " if field else ""
    return sizes, scale, [f"Edge sizes are {column}@{table.title}."]


def _find_arc_table(tables: Sequence[Block], options: ReadOptions) -> Block | None:
    if options.traffic_attribute is not None:
        field = fields.find_traffic_field([*table.columns for table in tables], options)
        return next(table for table in tables if field and field.name in table.columns)
    candidates = [table for table in tables if table.title.startswith("COMMUN_QUANT")]
    candidates += [
        table
        for table in tables
        if table.title.startswith(_ARC_TABLE_PREFIXES) and _list_value_columns(table)
    ]
    return candidates[0] if candidates else None


def _find_size_field(table: Block, options: ReadOptions) -> Field | None:
    columns = _list_value_columns(table)
    if not columns:
        return None
    field = fields.find_traffic_field(columns, options) or fields.find_field(
        columns, fields.TASK_TIME
    )
    if field is None and len(columns) > 1 and not table.title.startswith("COMMUN_QUANT"):
        raise ContentError(
            f"@{table.title} has the columns {', '.join(columns)}. Set `traffic_attribute` to the "
            "one that gives the arcs' sizes, or set `edge_bytes`.",
            table.line,
        )
    return field or fields.parse_field(columns[-1])

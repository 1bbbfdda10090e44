"""Graphs whose nodes and edges have attributes, as in DOT and NetworkX."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from manywatt.arrays import Floats
from manywatt.files.units import Unit
from manywatt.graphs.formats import fields
from manywatt.graphs.formats.columns import Column, convert_columns
from manywatt.graphs.formats.constraints import Constraint
from manywatt.graphs.formats.fields import Field
from manywatt.graphs.formats.raw_graph import RawGraph
from manywatt.graphs.formats.values import ContentError, TaskIndex, parse_amount, parse_amounts
from manywatt.graphs.options import ReadOptions

type Attributes = Mapping[str, Any]
type Edge = tuple[str, str, Attributes]

_NUMBER = re.compile(r"(\d++\.?\d*+|\.\d+)([eE][-+]?\d+)?")
_NUMBER_WITH_UNIT = re.compile(rf"{_NUMBER.pattern}\s*[^\W\d]*")
_LABEL_WITH_NUMBER = re.compile(rf"(\\n|[\n(=])\s*{_NUMBER_WITH_UNIT.pattern}\)?$")
_DRAWING_KEY = re.compile(
    r"(?i).*(label|color|width|height|margin)|(font|arrow|fixed)size|peripheries|sides|group|id"
    r"|key|layer|level|rank|subset|tooltip|[xyzr]|[gb]|(min)?len|label(distance|angle|fontsize)"
    r"|constraint|(head|tail)(port|clip)|same(head|tail)|name|index|orientation|skew|distortion"
    r"|regular|sortv|dir|shape|style|pos|value_?type|font(name)?"
)
_THROUGHPUT = fields.define_role("throughput", "Hz")


def convert_attributes(
    nodes: Mapping[str, Attributes],
    edges: Sequence[Edge],
    graph_attributes: Attributes,
    options: ReadOptions,
) -> RawGraph:
    """The graph of `nodes` and `edges`. An attribute's name has one spelling throughout."""
    if header := _find_header_node(nodes, edges):
        graph_attributes = {**graph_attributes, **nodes[header]}
        nodes = {name: attributes for name, attributes in nodes.items() if name != header}
    names, task_attributes = list(nodes), list(nodes.values())
    edge_attributes = [edge[2] for edge in edges]
    task_keys, edge_keys = set().union(*task_attributes), set().union(*edge_attributes)
    task_fields = fields.select_task_fields(task_keys, options)
    edge_fields = fields.select_edge_fields(edge_keys, options)
    if "work" not in task_fields and options.profile is None:
        task_fields |= _select_work_label(nodes, task_keys, task_fields)
    if options.edge_bytes is None:
        edge_fields |= _select_size_label(edges, edge_keys, edge_fields)
    index = TaskIndex(names)
    used_keys = {field.name for field in chain(task_fields.values(), edge_fields.values())}
    return convert_columns(
        RawGraph(
            names=names,
            work=None,
            sources=index.find_indices([edge[0] for edge in edges]),
            targets=index.find_indices([edge[1] for edge in edges]),
            constraints=_read_graph_constraints(graph_attributes, len(names)),
            notes=_describe_attributes(
                task_fields, edge_fields, (task_keys | edge_keys) - used_keys
            ),
        ),
        _read_columns(task_attributes, task_fields, lambda task: f"task {names[task]}")
        | _read_columns(
            edge_attributes,
            edge_fields,
            lambda edge_index: "edge {} -> {}".format(*edges[edge_index]),
        ),
        options,
        has_unit_work="work" not in task_fields and options.profile is None,
    )


def _read_columns(
    rows: Sequence[Attributes], selected: Mapping[str, Field], describe: Callable[[int], str]
) -> dict[str, Column]:
    def read_values(key: str, is_required: bool) -> Floats:
        present_rows = [
            i for i, row in enumerate(rows) if is_required or not _is_unset(row.get(key))
        ]
        values = np.full(len(rows), math.nan)
        values[present_rows] = parse_amounts(
            [rows[index].get(key) for index in present_rows],
            lambda index: (f"the {key} of {describe(present_rows[index])}", None),
        )
        return values

    return {
        role: Column(field, read_values(field.name, is_required=role == "work"))
        for role, field in selected.items()
    }


def _is_unset(value: object) -> bool:
    """Whether `value` is None, "n/a" or "", which Graphviz writes for a missing attribute."""
    return value is None or (isinstance(value, str) and value in ("", "n/a"))


def _find_header_node(nodes: Mapping[str, Attributes], edges: Sequence[Edge]) -> str | None:
    """The first node, if it has no edge and only states the graph's deadline `D` and period `T`."""
    name = next(iter(nodes), None)
    keys = {key.lower() for key in nodes.get(name or "", ())}
    if keys.isdisjoint(("d", "t")) or fields.find_field(keys, fields.WORK):
        return None
    return None if any(name in edge[:2] for edge in edges) else name


def _read_graph_constraints(attributes: Attributes, task_count: int) -> list[Constraint]:
    # dag-gen-rnd writes -1 for a period that it did not set.
    set_attributes = {
        key: v for key, v in attributes.items() if not _is_unset(v) and str(v) != "-1"
    }
    values = {
        field: (kind, parse_amount(set_attributes[field.name], f"the graph's {field.name}"))
        for kind, field in fields.select_constraint_fields(
            set_attributes, allow_initials=True
        ).items()
    }
    constraints = [
        Constraint(kind, np.full(task_count, value), field.unit)
        for field, (kind, value) in values.items()
    ]
    if field := fields.find_field(set_attributes, _THROUGHPUT):
        rate = parse_amount(set_attributes[field.name], "the graph's throughput") or math.nan
        unit = field.unit and Unit("s", 1 / field.unit.factor)
        constraints.append(Constraint("period_s", np.full(task_count, 1 / rate), unit))
    return constraints


def _select_work_label(
    nodes: Mapping[str, Attributes], keys: set[str], selected: Mapping[str, Field]
) -> dict[str, Field]:
    """Select the label as the work field if it is numeric in most `nodes`.

    Raises `ContentError` if the work appears to be in an unrecognized attribute.
    """
    label = _find_label_key(keys)
    labels = [str(attributes.get(label, "")) for attributes in nodes.values()]
    numbers = sorted(float(text) for text in labels if _NUMBER.fullmatch(text))
    is_numbering = labels == list(nodes) or any(
        numbers == list(range(first, first + len(numbers))) for first in (0, 1)
    )
    if not is_numbering and 2 * len(numbers) > len(labels):
        return {"work": fields.parse_field(label)}
    unknown = {key for key in keys if _is_unknown_key(key, selected)}
    for name, attributes in nodes.items() if unknown else ():
        _refuse_unknown_numbers(f"task {name}", attributes, unknown, "work")
    if labels and all(map(_LABEL_WITH_NUMBER.search, labels)):
        raise ContentError(
            f"labels such as {labels[0][:40]!r} seem to hold each task's work among other text. "
            "Give the work in an attribute such as `size`, or in a `profile`."
        )
    return {}


def _select_size_label(
    edges: Sequence[Edge], keys: set[str], selected: Mapping[str, Field]
) -> dict[str, Field]:
    """Select the label as the size field if the labels of `edges` are numeric.

    Raises `ContentError` if a size appears to be in an unrecognized attribute.
    """
    unknown = {key for key in keys if _is_unknown_key(key, selected)}
    size_key = selected["size"].name if "size" in selected else ""
    for source, target, attributes in edges if unknown else ():
        if _is_unset(attributes.get(size_key)):
            _refuse_unknown_numbers(f"edge {source} -> {target}", attributes, unknown, "traffic")
    if size_key or not (label := _find_label_key(keys)):
        return {}
    texts = [str(text).strip() for edge in edges if not _is_unset(text := edge[2].get(label))]
    has_sizes = texts and all(map(_NUMBER_WITH_UNIT.fullmatch, texts))
    return {"size": fields.parse_field(label)} if has_sizes else {}


def _find_label_key(keys: set[str]) -> str:
    return next((key for key in keys if key.lower() == "label"), "")


def _is_unknown_key(key: str, selected: Mapping[str, Field]) -> bool:
    return not _DRAWING_KEY.fullmatch(key) and all(key != f.name for f in selected.values())


def _refuse_unknown_numbers(
    subject: str, attributes: Attributes, unknown_keys: set[str], quantity: str
) -> None:
    """Raise `ContentError` if `attributes` has a numeric value under one of `unknown_keys`.

    Such a value is more likely a cost than a layout attribute.
    """
    for key, value in attributes.items():
        if key in unknown_keys and _NUMBER_WITH_UNIT.fullmatch(str(value)):
            alternative = "give a `profile`" if quantity == "work" else "set `edge_bytes`"
            raise ContentError(
                f"{subject} has {key}={value}, but no {quantity} under a known name. "
                f"Set `{quantity}_attribute` to {key!r} or another attribute, or {alternative}."
            )


def _describe_attributes(
    task_fields: Mapping[str, Field], edge_fields: Mapping[str, Field], unused_keys: set[str]
) -> list[str]:
    notes = [
        f"{subject} are the attribute {field.name!r}."
        for subject, field in (
            ("Task times", task_fields.get("work")),
            ("Edge sizes", edge_fields.get("size")),
        )
        if field
    ]
    if unused := sorted(key for key in unused_keys if not _DRAWING_KEY.fullmatch(key)):
        notes.append(f"These attributes are not used: {', '.join(unused[:20])}.")
    return notes

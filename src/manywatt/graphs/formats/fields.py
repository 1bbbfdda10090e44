"""The names under which columns and attributes give work, traffic and timing constraints."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from functools import lru_cache
from typing import NamedTuple

from manywatt.files.units import Unit, parse_unit, split_unit
from manywatt.graphs.formats.units import LINK_BYTES_PER_CYCLE, Scale, get_size_scale
from manywatt.graphs.formats.values import ContentError, normalize_name
from manywatt.graphs.options import ReadOptions


class Field(NamedTuple):
    """A column or an attribute, with the stem and the unit of its name."""

    name: str
    stem: str
    unit: Unit | None


class Role(NamedTuple):
    """The stems and dimensions that mark a field as one quantity, in order of preference."""

    stems: tuple[str, ...]
    dimensions: tuple[str, ...]

    def exclude_stems(self, *stems: str) -> Role:
        return self._replace(stems=tuple(stem for stem in self.stems if stem not in stems))


def define_role(stems: str, *dimensions: str) -> Role:
    """Build a `Role` from space-separated `stems`, where `-` denotes a unit-only name."""
    return Role(tuple(stem.strip("-") for stem in stems.split()), dimensions)


TASK_COLUMNS = ("task", "task_id", "id", "task_name", "name")
_TIME_STEMS = "wcet executiontime exectime tasktime runtime proctime comptime processingtime"
_TIME_STEMS += " computationtime execution exec"
TASK_TIME = define_role(f"- {_TIME_STEMS} time duration latency task", "cycles", "s")
WORK = define_role(
    f"- {_TIME_STEMS} size work cost time duration weight computationcost compcost computation "
    "comp workload load latency c",
    "cycles",
    "s",
)
WORK_SD = define_role("worksd", "cycles", "s")
TRAFFIC = define_role(
    "edge - size data volume cost weight comm communication commcost communicationcost "
    "commsize commvolume datasize datavolume messagesize traffic quantity",
    "bytes",
)
TRAFFIC_TIME = define_role(
    "communicationtime commtime transfertime comm communication commcost communicationcost "
    "time latency delay",
    "cycles",
    "s",
)
DELAY = define_role("delayiterations initialtokens delay")
POWER = define_role("power taskpower dynamicpower execpower busy", "W")
ENERGY = define_role("energy taskenergy", "J")
CONSTRAINTS = {
    "release_s": define_role("release releasetime arrival arrivaltime offset", "s", "cycles"),
    "deadline_s": define_role("deadline harddeadline endtoenddeadline duetime due", "s", "cycles"),
    "soft_deadline_s": define_role("softdeadline", "s", "cycles"),
    "period_s": define_role("period", "s", "cycles"),
}


_INITIALS = {"deadline_s": "d", "period_s": "t"}
_UNKNOWN_DIMENSION = "unknown"
_CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z][a-z])")


@lru_cache(maxsize=1024)
def parse_field(name: str) -> Field:
    """`Exec time (ms)` has the stem `exectime`. A name that is only a unit has an empty stem."""
    if len(name) > 1 and name.lower() != "min" and (unit := parse_unit(name)):
        return Field(name, "", unit)
    normalized_name = unicodedata.normalize("NFKC", name)
    stem, text = split_unit(
        _CAMEL_CASE_BOUNDARY.sub("_", normalized_name)
        if normalized_name.isalnum()
        else normalized_name
    )
    unit = None if text is None else parse_unit(text) or Unit(_UNKNOWN_DIMENSION, 1.0)
    if unit and parse_unit(stem) == unit:  # `cycles (cycles)`
        stem = ""
    return Field(name, re.sub(r"[\W_]", "", stem).casefold(), unit)


def split_time_unit(name: str) -> tuple[str, Unit | None]:
    """`big (ms)` is `big` in milliseconds. Any other suffix is part of the name."""
    stem, text = split_unit(name)
    unit = parse_unit(text or "")
    return (stem, unit) if unit and unit.dimension in TASK_TIME.dimensions else (name, None)


def find_field(names: Iterable[str], role: Role) -> Field | None:
    """The best match for `role` among `names`. A field with a unit precedes one without."""
    ranked = [
        (rank, role.stems.index(field.stem), field.name)
        for field in map(parse_field, names)
        if field.stem in role.stems and (rank := _rank_unit(field, role)) is not None
    ]
    return _check_unit(parse_field(min(ranked)[2]), role.dimensions) if ranked else None


def _rank_unit(field: Field, role: Role) -> int | None:
    """Return the rank of `field.unit` in `role`, or None if it is another quantity's unit."""
    if field.unit is None:
        return len(role.dimensions) if field.stem else None
    if field.unit.dimension in role.dimensions:
        return role.dimensions.index(field.unit.dimension)
    is_other_quantity = not field.stem or field.unit.dimension in ("s", "cycles", "bytes")
    return None if is_other_quantity else len(role.dimensions) + 1


def _check_unit(field: Field, dimensions: Collection[str]) -> Field:
    if field.unit and field.unit.dimension not in dimensions:
        expected = " or ".join(dimensions) or "a count"
        raise ContentError(f"the unit of {field.name!r} cannot be converted to {expected}.")
    return field


def select_task_fields(
    names: Collection[str], options: ReadOptions, work_role: Role = WORK
) -> dict[str, Field]:
    """The fields among `names` for `work`, `work_sd` and the keys of `CONSTRAINTS`."""
    work = find_work_field(names, options, work_role)
    remaining_names = [name for name in names if not work or name != work.name]
    selected = {"work": work, "work_sd": find_field(remaining_names, WORK_SD)}
    # Real-time task sets write a task's time, deadline and period as C, D and T.
    constraints = select_constraint_fields(
        remaining_names, allow_initials=bool(work and work.stem == "c")
    )
    return {role: field for role, field in selected.items() if field} | constraints


def select_constraint_fields(
    names: Collection[str], allow_initials: bool = False
) -> dict[str, Field]:
    selected = {}
    for kind, role in CONSTRAINTS.items():
        if allow_initials and kind in _INITIALS:
            role = role._replace(stems=(*role.stems, _INITIALS[kind]))
        if field := find_field(names, role):
            selected[kind] = field
    return selected


def select_edge_fields(
    names: Collection[str], options: ReadOptions, size_role: Role = TRAFFIC
) -> dict[str, Field]:
    """The fields among `names` for `size` and `delay`."""
    size = find_traffic_field(names, options, size_role)
    delay = find_field([name for name in names if not size or name != size.name], DELAY)
    return {role: field for role, field in (("size", size), ("delay", delay)) if field}


def is_time_field(field: Field) -> bool:
    """Whether a field of edges gives a communication time, not a size."""
    return field.stem.endswith(("time", "latency", "delay"))


def find_work_field(names: Iterable[str], options: ReadOptions, role: Role = WORK) -> Field | None:
    """The field that `work_attribute` names, or else the best match for `role`."""
    if options.work_attribute is None:
        return find_field(names, role)
    return _require_field(names, options.work_attribute, "work", role.dimensions)


def find_traffic_field(
    names: Iterable[str], options: ReadOptions, role: Role = TRAFFIC
) -> Field | None:
    """The field that `traffic_attribute` names, or else a size, or else a communication time."""
    names = list(names)
    if options.traffic_attribute is not None:
        dimensions = TRAFFIC.dimensions + TRAFFIC_TIME.dimensions
        return _require_field(names, options.traffic_attribute, "traffic", dimensions)
    times = [name for name in names if not find_field([name], DELAY)]
    return find_field(names, role) or find_field(times, TRAFFIC_TIME)


def get_traffic_scale(
    field: Field | None, work_scale: Scale, options: ReadOptions, default: float = 1
) -> Scale:
    """Bytes per unit of `field`. A communication time without a unit has that of the work."""
    if field and is_time_field(field):
        default = work_scale.factor * LINK_BYTES_PER_CYCLE
    return get_size_scale(options, field and field.unit, default)


def _require_field(
    names: Iterable[str], requested: str, quantity: str, dimensions: Collection[str]
) -> Field:
    fields = sorted(map(parse_field, names), key=lambda field: field.name)
    target = parse_field(requested)
    matches = (
        [field for field in fields if field.name == requested]
        or [field for field in fields if normalize_name(field.name) == normalize_name(requested)]
        or [field for field in fields if field.stem == target.stem and not target.unit]
    )
    if not matches:
        field_names = ", ".join(field.name for field in fields[:20]) or "none"
        raise ContentError(f"has no {requested!r} to give the {quantity}. It has {field_names}.")
    return _check_unit(matches[0], dimensions)

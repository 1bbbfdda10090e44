"""Profiles in CSV or Parquet: a row for each measurement, or a matrix of tasks by core types."""

import difflib
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from manywatt.graphs.formats import fields
from manywatt.graphs.formats.table_fields import FieldTable
from manywatt.graphs.formats.units import format_quantity, get_work_scale
from manywatt.graphs.formats.values import ContentError, group_names
from manywatt.graphs.options import ReadOptions
from manywatt.graphs.profile import Profile

_TEXT_ROLES = {
    "task": (*fields.TASK_COLUMNS, "layer", "actor"),
    "core_type": ("core_type", "processor", "cluster"),
    "operating_point": ("operating_point", "opp"),
}
_NUMERIC_ROLES = {
    "cycles": fields.WORK._replace(dimensions=("cycles",)),
    "time_s": fields.TASK_TIME._replace(dimensions=("s",)),
    "frequency_hz": fields.define_role("frequency freq clock -", "Hz"),
    "power_w": fields.POWER,
    "energy_j": fields.ENERGY,
}


class NamedProfile(NamedTuple):
    """A profile whose `task` indexes `names`, not a graph."""

    profile: Profile
    names: list[str]
    notes: list[str]


def read_profile_table(path: Path, options: ReadOptions) -> NamedProfile:
    table = FieldTable(path, [*names for names in _TEXT_ROLES.values()])
    text_columns = {
        role: next(name for name in names if name in table.frame.columns)
        for role, names in _TEXT_ROLES.items()
        if not set(names).isdisjoint(table.frame.columns)
    }
    if "core_type" in text_columns:
        rows, notes = _read_measurements(table, text_columns)
    else:
        rows, notes = _read_cost_matrix(
            table, text_columns.get("task", table.label_column), options
        )
    for role in ("task", "core_type"):
        for line in rows.filter(pl.col(role).is_null())["line"].head(1):
            raise ContentError(f"the row has no {role}.", line)
    groups = group_names(rows["core_type"].unique(maintain_order=True)).values()
    spellings = {name: group[0] for group in groups for name in group}
    rows = rows.with_columns(pl.col("core_type").replace(spellings))
    rows = rows.with_columns(pl.col("operating_point").fill_null(""))
    labels = {role: rows[role].unique(maintain_order=True) for role in _TEXT_ROLES}
    codes = rows.with_columns(
        pl.col(role).cast(pl.Enum(names)).to_physical() for role, names in labels.items()
    )
    _refuse_conflicts(rows, codes)
    points = np.array(labels["operating_point"].to_list(), dtype=object)
    profile = Profile.from_columns(
        labels["core_type"].to_list(),
        codes["task"],
        codes["core_type"],
        cycles=rows["cycles"].to_numpy(),
        time_s=rows["time_s"].to_numpy(),
        frequency_hz=rows["frequency_hz"].to_numpy(),
        power_w=rows["power_w"].to_numpy(),
        operating_point=points[codes["operating_point"].to_numpy()].tolist(),
        locations=(str(path),) * rows.height,
        lines=rows["line"].to_numpy(),
    )
    return NamedProfile(profile, labels["task"].to_list(), notes)


def _read_measurements(
    table: FieldTable, text_columns: dict[str, str]
) -> tuple[pl.DataFrame, list[str]]:
    column_list = ", ".join(table.frame.columns[:20])
    if "task" not in text_columns:
        raise ContentError(f"has no column 'task'. It has {column_list}.")
    columns = {role: table.read_texts(name) for role, name in text_columns.items()}
    unused = [name for name in table.frame.columns if name not in text_columns.values()]
    for role, definition in _NUMERIC_ROLES.items():
        candidates = [n for n in unused if role != "cycles" or fields.parse_field(n).unit]
        if field := fields.find_field(candidates, definition):
            unit = table.apply_title_unit(field, definition.dimensions).unit
            if unit is None:
                raise ContentError(f"the column {field.name!r} needs a unit, as in {role!r}.")
            columns[role] = table.read_numbers(field.name) * unit.factor
            unused.remove(field.name)
    missing_roles = [role for role in (*_TEXT_ROLES, *_NUMERIC_ROLES) if role not in columns]
    for name in unused:
        if close_matches := difflib.get_close_matches(name.lower(), missing_roles, n=1, cutoff=0.8):
            raise ContentError(
                f"the column {name!r} is unknown; did you mean {close_matches[0]!r}?"
            )
    if "cycles" in missing_roles and "time_s" in missing_roles:
        raise ContentError(f"has no column 'cycles' or 'time_s'. It has {column_list}.")
    rows = _complete_rows(pl.DataFrame({**columns, "line": table.lines}))
    return rows, [f"These columns of the profile are not used: {', '.join(unused)}."] * bool(unused)


def _complete_rows(rows: pl.DataFrame) -> pl.DataFrame:
    """Add the absent columns, and derive times from cycles at a frequency and power from energy."""
    types = {"operating_point": pl.String()} | dict.fromkeys(_NUMERIC_ROLES, pl.Float64())
    rows = rows.with_columns(
        pl.lit(None, dtype).alias(role) for role, dtype in types.items() if role not in rows.columns
    )
    is_timed = (pl.col("frequency_hz") > 0) & pl.col("time_s").is_null()
    rows = rows.with_columns(
        # pandas writes 1 as 1.0 in a column that has empty cells.
        pl.col("operating_point").str.replace(r"^(\d+)\.0$", "$1"),
        time_s=pl.when(is_timed)
        .then(pl.col("cycles") / pl.col("frequency_hz"))
        .otherwise("time_s"),
        cycles=pl.when(is_timed).then(None).otherwise("cycles"),
    ).with_columns(power_w=pl.coalesce("power_w", pl.col("energy_j") / pl.col("time_s")))
    invalid = {
        "gives cycles, which hold at every operating point, and an operating_point. Give time_s "
        "or frequency_hz with it.": pl.col("operating_point").is_not_null(),
        "gives cycles and energy_j, but power needs a time. Give time_s or frequency_hz with "
        "it.": pl.col("energy_j").is_not_null() & pl.col("power_w").is_null(),
    }
    cycle_rows = rows.filter(pl.col("cycles").is_not_null(), pl.col("time_s").is_null())
    for cause, condition in invalid.items():
        for line in cycle_rows.filter(condition)["line"].head(1):
            raise ContentError(cause, line)
    return rows


def _read_cost_matrix(
    table: FieldTable, task_column: str, options: ReadOptions
) -> tuple[pl.DataFrame, list[str]]:
    """Read `table` as a matrix of tasks by core types. Empty and infinite cells are skipped."""
    core_types = [name for name in table.frame.columns if name != task_column]
    if not core_types or any(map(_is_measurement_column, core_types)):
        raise ContentError(
            f"has no column 'core_type'. It has {', '.join(table.frame.columns[:20])}."
        )
    parts, notes = [], set()
    for name in core_types:
        core_type, unit = fields.split_time_unit(name)
        unit = table.apply_title_unit(fields.Field(name, "", unit), ("s", "cycles")).unit
        values = table.read_numbers(name).to_numpy()
        scale = get_work_scale(options, unit)
        if unit is None:
            notes.add(f"One time unit of the profile is {format_quantity(scale.factor, 'cycle')}.")
        is_time = unit is not None and unit.dimension == "s"
        costs = (
            {"time_s": values * unit.factor}
            if unit and is_time
            else {"cycles": scale.convert_values(values)}
        )
        part = pl.DataFrame({"task": table.read_texts(task_column), "line": table.lines, **costs})
        parts.append(part.with_columns(core_type=pl.lit(core_type)))
        parts[-1] = parts[-1].filter(pl.Series(~np.isnan(values) & (values != np.inf)))
    rows = pl.concat(parts, how="diagonal")
    for line in table.lines.filter(~table.lines.is_in(rows["line"].implode())).head(1):
        raise ContentError("the task has no time on any core type.", line)
    return _complete_rows(rows), sorted(notes)


def _is_measurement_column(name: str) -> bool:
    roles = (fields.TASK_TIME, fields.POWER)
    return name in _TEXT_ROLES or any(fields.find_field([name], role) for role in roles)


def _refuse_conflicts(rows: pl.DataFrame, codes: pl.DataFrame) -> None:
    """Raise `ContentError` if two `rows` share a task, core type and operating point.

    `codes` are the rows with indices for text. A row with `cycles` applies to every point.
    """
    keys = ["task", "core_type", "operating_point", "frequency_hz"]
    # Sorting makes conflicting rows adjacent, and is faster than hashing a million groups.
    order = np.lexsort([codes[key].fill_null(0).to_numpy() for key in reversed(keys)])
    is_same = {key: np.diff(codes[key].fill_null(0).to_numpy()[order]) == 0 for key in keys}
    has_cycles = rows["cycles"].is_not_null().to_numpy()[order]
    is_same_point = is_same["operating_point"] & is_same["frequency_hz"]
    conflicts = (
        is_same["task"] & is_same["core_type"] & (is_same_point | has_cycles[1:] | has_cycles[:-1])
    )
    for index in np.flatnonzero(conflicts)[:1]:
        first, second = rows[order[index : index + 2]].sort("line").iter_rows(named=True)
        raise ContentError(
            f"line {first['line']} already gives task {first['task']} on {first['core_type']} at "
            "this operating point.",
            second["line"],
        )

"""Tables of frequency and power: freqbench's, PARTSim's, and plain ones."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from manywatt.chip.formats.partial_chip import PartialChip, PartialCluster, join_names
from manywatt.errors import InputError
from manywatt.files.table_trimming import normalize_stem
from manywatt.files.tables import read_annotated_table
from manywatt.files.units import convert_unit, parse_unit

# Each role's names, as the table reader takes them. A name without a unit states none.
_ROLES = {
    "cluster": ("cluster", "cpu", "model", "core_type", "island"),
    "workload": ("workload",),
    "frequency": ("frequency_hz", "freq_hz", "frequency", "freq"),
    "power": ("power_w", "busy_w", "busy_power_w", "power", "busy", "busy_power"),
    "idle": ("idle_w", "idle_power_w", "idle", "idle_power"),
    "voltage": ("voltage_v", "voltage"),
    "speed": ("CoreMarks (iter/s)", "speed", "score"),
    "cores": ("core_count", "cores"),
}
_TEXT_ROLES = ("cluster", "workload")
_DIMENSIONS = {"frequency": "Hz", "power": "W", "idle": "W", "voltage": "V"}
_PARTSIM_COLUMNS = frozenset({"model", "workload", "freq", "speed", "power"})
_SPEED_TOLERANCE = 0.03
_MAX_CPU_NUMBER = 2**16


def read_power_table(path: str | Path, units: Sequence[str], workload: str | None) -> PartialChip:
    """A cluster for each value of the cluster column. `units` apply to columns that state none."""
    frame, columns = _read_roles(path)
    is_partsim = set(columns.values()) >= _PARTSIM_COLUMNS
    # PARTSim's older tables have voltages, and run times in the column `speed`.
    is_older_partsim = is_partsim and "voltage" in columns
    layout_units = ("kHz", "uW", "uV") if is_older_partsim else ("MHz", "W") * is_partsim
    frame = _convert_units(frame, columns, [*layout_units, *units], path)
    _validate_rows(frame, columns, path)
    partial_chip = PartialChip([], f"The table {Path(path).name}")
    if is_older_partsim:
        frame = frame.with_columns(speed=1 / pl.col("speed"))
    if "workload" in columns:
        frame = _select_workload(frame, workload, partial_chip, path)
    elif workload:
        raise InputError(f"{path}: has no column 'workload', so `workload` does not apply.")
    if is_partsim and not is_older_partsim:  # The newer tables hold the power above idle.
        frame = frame.with_columns(pl.col("power") + pl.col("idle").fill_null(0))
    if not frame["power"].abs().max():  # freqbench writes 0 where it has no sensor
        frame = frame.with_columns(power=pl.lit(None, pl.Float64))
    _refuse_rows(frame, pl.col("power") == 0, "the power is 0, so it was not measured", path)
    _refuse_rows(frame, pl.col("idle") > pl.col("power"), "idle power is above busy power", path)
    for (name,), rows in frame.group_by("cluster", maintain_order=True):
        cluster = _build_cluster(str(name), rows.sort("frequency"), partial_chip)
        cluster.is_cluster_power = is_partsim
        partial_chip.clusters.append(cluster)
    if columns.get("cluster") == "cpu" and all(
        entry.name.isdecimal() for entry in partial_chip.clusters
    ):
        _count_cores_from_cpu_numbers(partial_chip.clusters, path)
    return partial_chip


def _read_roles(path: str | Path) -> tuple[pl.DataFrame, dict[str, str]]:
    """A column for each role, null if the table has none, and the table's name for each role."""
    text = [name for role in _TEXT_ROLES for name in _ROLES[role]]
    numeric = [name for names in _ROLES.values() for name in names if name not in text]
    table = read_annotated_table(path, text_columns=text, numeric_columns=numeric)
    columns: dict[str, str] = {}
    for role, names in _ROLES.items():
        present = [name for name in names if name in table.frame.columns]
        if len(present) > 1 and role != "cluster":
            raise InputError(f"{path}: both {present[0]} and {present[1]} could be the {role}.")
        columns |= {role: present[0]} if present else {}
    unused_columns = [name for name in table.frame.columns if name not in (*text, *numeric)]
    if "cluster" not in columns and any(
        table.frame[name].dtype == pl.String for name in unused_columns
    ):
        raise InputError(
            f"{path}: has a column of text, but none named 'cluster'. Add or rename it."
        )
    for role in _DIMENSIONS:
        # A column such as `cpu_power` would otherwise be reported as a missing value.
        is_named = any(role[:4] in normalize_stem(name) for name in unused_columns)
        if role not in columns and (role == "frequency" or is_named):
            raise InputError(
                f"{path}: has no column {_ROLES[role][0]!r}. "
                f"Its columns are {join_names(table.frame.columns, 10)}."
            )
    frame = table.frame.select(
        (pl.col(columns[role]) if role in columns else pl.lit(None))
        .cast(pl.String if role in _TEXT_ROLES else pl.Float64)
        .alias(role)
        for role in _ROLES
    )
    # A spreadsheet may save CPU 4 as 4.0, and names match in any letter case.
    label = pl.col(_TEXT_ROLES).str.strip_chars().str.normalize().str.replace(r"^(\d+)\.0$", "$1")
    name_key = pl.col("cluster").str.normalize("NFKC").str.to_lowercase().str.strip_suffix(".")
    frame = frame.with_columns(label, line=table.lines).with_columns(
        pl.col("cluster").first().over(name_key)
    )
    return frame if "cluster" in columns else frame.with_columns(cluster=pl.lit("cpu")), columns


def _convert_units(
    frame: pl.DataFrame, columns: dict[str, str], units: Sequence[str], path: str | Path
) -> pl.DataFrame:
    by_dimension = {}
    for text in units:
        if not (unit := parse_unit(text)) or unit.dimension not in _DIMENSIONS.values():
            raise InputError(f"`units` has {text!r}, not a unit of frequency, power or voltage.")
        by_dimension[unit.dimension] = unit
    for role, dimension in _DIMENSIONS.items():
        if role in columns and not columns[role].endswith(f"_{dimension.lower()}"):
            if not (unit := by_dimension.get(dimension)):
                raise InputError(
                    f"{path}: the column {columns[role]} states no unit. Name it as in "
                    f"'{columns[role]} ({dimension})', or set `units`, as in MHz,mW,mV."
                )
            frame = frame.with_columns(convert_unit(frame[role], unit, unit._replace(factor=1.0)))
    return frame


def _validate_rows(frame: pl.DataFrame, columns: dict[str, str], path: str | Path) -> None:
    for role, name in columns.items():
        value = pl.col(role)
        if role in ("cluster", "workload", "frequency", "power", "speed"):
            _refuse_rows(frame, value.is_null(), f"{name} is empty", path)
        if role in ("power", "idle"):
            _refuse_rows(frame, ~value.is_between(0, 1e6), f"{name} is not from 0 to 1e6 W", path)
        elif role not in _TEXT_ROLES:
            _refuse_rows(frame, ~value.is_between(1e-30, 1e30), f"{name} must be above 0", path)
    is_repeated = ~pl.struct("cluster", "workload", "frequency").is_first_distinct()
    _refuse_rows(frame, is_repeated, "repeats the cluster and frequency of an earlier row", path)
    cores = pl.col("cores")
    is_invalid = (cores != cores.max().over("cluster")) | (cores != cores.floor())
    _refuse_rows(frame, is_invalid, "a cluster's core count must be one whole number", path)


def _refuse_rows(frame: pl.DataFrame, is_invalid: pl.Expr, cause: str, path: str | Path) -> None:
    if (line := frame.filter(is_invalid)["line"].min()) is not None:
        raise InputError(f"{path}, line {line!s}: {cause}.")


def _select_workload(
    frame: pl.DataFrame, requested: str | None, partial_chip: PartialChip, path: str | Path
) -> pl.DataFrame:
    """The rows of one workload, with the power of the workload `idle` as their idle power."""
    frame = frame.with_columns(pl.col("workload").str.to_lowercase())
    idle, busy = frame.filter(workload="idle"), frame.remove(workload="idle")
    speed_per_hz = (pl.col("speed") / pl.col("frequency")).log()
    ranking = (
        busy.with_columns(spread=speed_per_hz.std().over("cluster", "workload"))
        .group_by("workload")
        .agg(pl.col("cluster").n_unique(), pl.col("spread").mean().round(9))
        .sort("cluster", "spread", "workload", descending=[True, False, False], nulls_last=True)
    )
    names = ranking["workload"].to_list()
    if not names or (requested and requested.lower() not in names):
        raise InputError(
            f"{path}: has no workload {requested or 'but idle'}. "
            f"It has {join_names(sorted(names), 20) or 'only idle'}."
        )
    name = requested.lower() if requested else names[0]
    reason = "" if requested or len(names) == 1 else ", whose speed follows the clock most closely"
    partial_chip.limits.append(f"The figures are those of the workload {name}{reason}.")
    idle = idle.select("cluster", "frequency", idle_row="power")
    rows = busy.filter(workload=name).join(
        idle, on=["cluster", "frequency"], how="left", maintain_order="left"
    )
    return rows.with_columns(idle=pl.coalesce("idle", "idle_row"))


def _build_cluster(name: str, rows: pl.DataFrame, partial_chip: PartialChip) -> PartialCluster:
    keys = {
        "frequency_hz": "frequency",
        "voltage_v": "voltage",
        "busy_w": "power",
        "idle_w": "idle",
    }
    points: list[dict[str, Any]] = rows.select(**keys).to_dicts()
    core_count = rows["cores"].drop_nulls().to_list()[:1]
    cluster = PartialCluster(name, points, core_count=int(core_count[0]) if core_count else None)
    if rows["speed"].has_nulls():
        return cluster
    speed_per_hz = (rows["speed"] / rows["frequency"]).to_numpy()
    cluster.speed_per_hz = float(np.median(speed_per_hz))
    # At its nominal clock, a throttled point would seem faster and more efficient than it is.
    corrected = []
    for point, ratio in zip(points, (speed_per_hz / cluster.speed_per_hz).tolist(), strict=True):
        if abs(ratio - 1) > _SPEED_TOLERANCE:
            corrected.append(f"{point['frequency_hz'] / 1e6:g} MHz")
            point |= {"name": corrected[-1], "nominal_hz": point["frequency_hz"]}
            point["frequency_hz"] = round(point["frequency_hz"] * ratio, -3) or 1
    if corrected:
        partial_chip.limits.append(
            f"In the rows of cluster {name}, speed does not follow the clock at "
            f"{join_names(corrected)}; there, frequency_hz is the clock that gives that speed."
        )
    return cluster


def _count_cores_from_cpu_numbers(clusters: list[PartialCluster], path: str | Path) -> None:
    """Derive the core counts of `clusters` from their names, which are first CPU numbers.

    freqbench reserves CPU 0, so a cluster named 1 starts at 0.
    """
    if any(len(entry.name) > 9 or int(entry.name) > _MAX_CPU_NUMBER for entry in clusters):
        raise InputError(f"{path}: a CPU number is above the limit of {_MAX_CPU_NUMBER:,}.")
    clusters.sort(key=lambda cluster: int(cluster.name))
    starts = [int(cluster.name) for cluster in clusters]
    starts[0] = 0 if starts[0] == 1 else starts[0]
    for cluster, start, end in zip(clusters, starts, [*starts[1:], None], strict=True):
        cluster.cpu_numbers = tuple(range(start, end or int(cluster.name) + 1))
        cluster.name = f"cpu{start}"
        cluster.core_count = cluster.core_count or (end and end - start)

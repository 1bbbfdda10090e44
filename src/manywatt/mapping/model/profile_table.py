"""Resolve a graph's profile against a chip: each task's time and power at each operating point."""

import numpy as np

from manywatt.arrays import Bools, Floats, Ints
from manywatt.chip import Chip, Cluster
from manywatt.errors import InputError
from manywatt.graphs import TaskGraph
from manywatt.graphs.profile import Profile
from manywatt.mapping.model.cost_model import NO_PROFILE, ProfileTable

MAX_PROFILE_CELLS = 2**27
_FREQUENCY_TOLERANCE = 1e-6


def assign_columns(chip: Chip) -> tuple[list[Cluster], Ints]:
    """One cluster for each distinct core type and table, and the column of each point of `chip`."""
    first_column: dict[object, int] = {}
    distinct: list[Cluster] = []
    columns: list[int] = []
    for cluster in chip.clusters:
        scales = cluster.time_scale, cluster.power_scale
        key = cluster.type_name.casefold(), cluster.operating_points, scales
        if key not in first_column:
            first_column[key] = max(columns, default=-1) + 1
            distinct.append(cluster)
        columns += range(first_column[key], first_column[key] + len(cluster.operating_points))
    return distinct, np.array(columns, np.int32)


def list_absent_core_types(profile: Profile, chip: Chip) -> list[str]:
    """The profile's core types that `chip` does not have."""
    chip_types = {cluster.type_name.casefold() for cluster in chip.clusters}
    return [name for name in profile.core_types if name.casefold() not in chip_types]


def build_profile_table(graph: TaskGraph, chip: Chip) -> ProfileTable:
    """Tabulate `graph.profile` for the core types of `chip`. Every task must be runnable."""
    row = np.full(graph.task_count, NO_PROFILE, np.int32)
    profile, table = graph.profile, ProfileTable(row, np.empty((0, 0)), np.empty((0, 0)))
    if profile is not None:
        tasks = np.unique(profile.task)
        row[tasks] = np.arange(len(tasks))
        table = ProfileTable(row, *_tabulate_costs(profile, row[profile.task], len(tasks), chip))
        if (is_unmappable := np.isinf(table.duration).all(axis=1)).any():
            task = tasks[is_unmappable.argmax()]
            raise InputError(
                f"{profile.describe_row(int((profile.task == task).argmax()))}: task "
                f"{graph.names[task]} has no row that applies to the chip's core types "
                f"({', '.join(dict.fromkeys(cluster.type_name for cluster in chip.clusters))})."
            )
    points = [point for cluster in chip.clusters for point in cluster.operating_points]
    unprofiled = (row == NO_PROFILE) & (graph.work_cycles > 0)
    if points and unprofiled.any() and all(None in (p.frequency_hz, p.busy_w) for p in points):
        raise InputError(
            f"task {graph.names[int(unprofiled.argmax())]} has no profile row, and no operating "
            "point of the chip has both frequency_hz and busy_w. Give a profile."
        )
    return table


def _tabulate_costs(
    profile: Profile, table_row: Ints, row_count: int, chip: Chip
) -> tuple[Floats, Floats]:
    clusters, columns = assign_columns(chip)
    if (cell_count := row_count * (int(columns.max()) + 1)) > MAX_PROFILE_CELLS:
        raise InputError(
            f"the profiled tasks times the distinct operating points are {cell_count:,}; "
            f"the limit is {MAX_PROFILE_CELLS:,}."
        )
    type_names = np.array([name.casefold() for name in profile.core_types])
    is_used = np.zeros(profile.row_count, bool)
    has_cluster = np.zeros(profile.row_count, bool)
    blocks = []
    for cluster in clusters:
        rows = np.flatnonzero((type_names == cluster.type_name.casefold())[profile.core_type])
        has_cluster[rows] = True
        *block, used = _tabulate_cluster(profile, rows, table_row[rows], row_count, cluster)
        is_used[rows] |= used.astype(bool)
        blocks.append(block)
    _reject_rows(
        profile,
        np.flatnonzero(has_cluster & ~is_used),
        "applies to no operating point of its core type. Check operating_point and frequency_hz; "
        "cycles need points with frequency_hz, and a row needs power_w where a point lacks busy_w",
    )
    duration, power_w = (np.hstack(parts) for parts in zip(*blocks, strict=True))
    return duration, power_w


def _tabulate_cluster(
    profile: Profile, rows: Ints, table_row: Ints, row_count: int, cluster: Cluster
) -> tuple[Floats, Floats, Floats]:
    """Duration and power at `[table_row, point]`, and 1 for each of `rows` that applies."""
    points = cluster.operating_points
    point_hz = np.array([point.frequency_hz for point in points], np.float64)
    busy_w = np.array([point.busy_w for point in points], np.float64)
    cycles, time_s, row_w = profile.cycles[rows], profile.time_s[rows], profile.power_w[rows]
    point, row_hz = _locate_rows(profile, rows, cluster, point_hz)
    is_general = ~np.isnan(cycles) & (point < 0) & np.isnan(row_hz)
    time_s = np.where(np.isnan(cycles), time_s, cycles / row_hz)
    _reject_duplicate_rows(profile, rows, table_row, point, row_hz, is_general)

    fitted = np.isfinite(time_s + row_hz)
    fixed_s, scaled_cycles = _fit_times(
        table_row[fitted], row_hz[fitted], time_s[fitted], row_count
    )
    fixed_s[table_row[is_general]], scaled_cycles[table_row[is_general]] = 0.0, cycles[is_general]
    duration = fixed_s[:, None] + scaled_cycles[:, None] / point_hz
    has_power, exact = ~np.isnan(row_w), (point >= 0) & ~np.isnan(time_s)
    compared = exact & has_power & (busy_w[point] > 0)
    measured_w, typical_w = (
        np.bincount(table_row[compared], values[compared], row_count)
        for values in (row_w, busy_w[point])
    )
    activity = np.divide(measured_w, typical_w, out=np.ones(row_count), where=typical_w > 0)
    power_w = np.outer(activity, busy_w)
    power_w[table_row[is_general & has_power]] = row_w[is_general & has_power, None]
    duration[table_row[exact], point[exact]] = time_s[exact]
    power_w[table_row[exact & has_power], point[exact & has_power]] = row_w[exact & has_power]

    is_runnable = ~np.isnan(duration + power_w)
    # The power of a row between two points belongs to neither.
    is_extrapolated = (is_general | (fitted & ~has_power)) & is_runnable.any(axis=1)[table_row]
    used = np.where(exact, is_runnable[table_row, point], is_extrapolated).astype(np.float64)
    duration, power_w = duration * cluster.time_scale, power_w * cluster.power_scale
    return np.where(is_runnable, duration, np.inf), np.where(is_runnable, power_w, 0.0), used


def _locate_rows(
    profile: Profile, rows: Ints, cluster: Cluster, point_hz: Floats
) -> tuple[Ints, Floats]:
    """Each row's operating point or -1, and its frequency or NaN."""
    labels = [profile.operating_point[row] for row in rows.tolist()]
    point_by_label = {label: cluster.find_point(label) for label in set(labels)}
    point = np.array(
        [-1 if point_by_label[label] is None else point_by_label[label] for label in labels],
        np.int64,
    )
    has_label, row_hz = np.array([*map(bool, labels)], bool), profile.frequency_hz[rows]
    frequencies, inverse = np.unique(row_hz, return_inverse=True)
    is_equal = abs(frequencies[:, None] / point_hz - 1) <= _FREQUENCY_TOLERANCE
    conflicts = (point >= 0) & ~np.isnan(row_hz + point_hz[point]) & ~is_equal[inverse, point]
    _reject_rows(profile, rows[conflicts], "frequency_hz is not that of its operating_point")
    point = np.where(has_label, point, np.where(is_equal.any(1), is_equal.argmax(1), -1)[inverse])
    is_fastest_point = ~has_label & np.isnan(row_hz) & np.isnan(profile.cycles[rows])
    point[is_fastest_point] = len(point_hz) - 1 if np.isnan(point_hz).any() else point_hz.argmax()
    _reject_rows(
        profile,
        rows[has_label & (point < 0)],
        f"its operating_point is not a name or an index (0 to {len(point_hz) - 1}) of a point of "
        f"cluster {cluster.name}",
    )
    return point, np.where((point >= 0) & np.isnan(row_hz), point_hz[point], row_hz)


def _fit_times(
    table_row: Ints, frequency_hz: Floats, time_s: Floats, row_count: int
) -> tuple[Floats, Floats]:
    """Least squares of `time = a + b / frequency`, with `a, b >= 0`; one frequency has `a = 0`."""
    x = 1 / frequency_hz
    count, sum_x, sum_y, sum_xx, sum_xy = (
        np.bincount(table_row, values, row_count).astype(np.float64)
        for values in (np.ones(len(x)), x, time_s, x * x, x * time_s)
    )
    with np.errstate(all="ignore"):
        determinant = count * sum_xx - sum_x**2
        slope = np.maximum((count * sum_xy - sum_x * sum_y) / determinant, 0.0)
        intercept = (sum_y - slope * sum_x) / count
        has_intercept = (determinant > 1e-12 * sum_x**2) & (intercept > 0)
        return np.where(has_intercept, intercept, 0.0), np.where(
            has_intercept, slope, sum_xy / sum_xx
        )


def _reject_duplicate_rows(
    profile: Profile, rows: Ints, table_row: Ints, point: Ints, row_hz: Floats, is_general: Bools
) -> None:
    key = np.where(is_general, -1.0, np.where(point >= 0, point, -1 - row_hz))
    order = np.lexsort((key, table_row))
    is_repeated = (np.diff(table_row[order]) == 0) & (np.diff(key[order]) == 0)
    cause = "repeats the task, core type and operating point of an earlier row"
    _reject_rows(profile, rows[order[1:][is_repeated]], cause)


def _reject_rows(profile: Profile, rows: Ints, cause: str) -> None:
    if len(rows):
        raise InputError(f"{profile.describe_row(int(rows.min()))}: {cause}.")

"""Each task's time and power, from the equations of the model and the chip's settings alone."""

import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from manywatt.arrays import Floats, Ints
from manywatt.chip import Cluster, Core
from manywatt.graphs.profile import Profile
from manywatt.mapping.evaluation.design import Design


class TaskCosts(NamedTuple):
    """An entry for each task, at its core and operating point. NaN where it cannot run."""

    duration_s: Floats
    busy_w: Floats
    idle_w: Floats
    leakage_w: Floats


class _Sample(NamedTuple):
    """A profile's row on one cluster. `point` is None between operating points."""

    point: int | None
    frequency_hz: float
    time_s: float
    power_w: float


def compute_speed_limit(core: Core, voltage: Floats, threshold_v: Floats | float) -> Floats:
    nominal = (core.nominal_voltage - core.threshold_voltage) ** core.alpha / core.nominal_voltage
    return np.asarray(np.maximum(voltage - threshold_v, 0.0) ** core.alpha / voltage / nominal)


def match_measured_points(design: Design) -> Ints:
    """Each core's index in the mesh's measured table, or -1."""
    core, index = design.chip.core, np.full(len(design.sites), -1)
    for point_index, point in enumerate(core.operating_points):
        frequency = (point.frequency_hz or 0) / core.nominal_hz
        error = abs(design.voltage - (point.voltage_v or 0)) + abs(design.frequency - frequency)
        index[error <= 1e-9] = point_index
    return index


def find_core_clusters(design: Design) -> Ints:
    ends = np.cumsum([cluster.core_count for cluster in design.chip.clusters])
    return np.searchsorted(ends, design.sites, side="right")


def compute_task_costs(design: Design) -> TaskCosts:
    if design.operating_point is None:
        return _compute_mesh_costs(design)
    return _compute_cluster_costs(design, design.operating_point)


def _compute_mesh_costs(design: Design) -> TaskCosts:
    core, threshold_v = design.chip.core, design.threshold_v
    scale = (design.voltage / core.nominal_voltage) ** 2
    leakage_w = (
        core.leakage_w
        * scale
        * np.exp((core.threshold_voltage - threshold_v) / core.leakage_slope_v)
    )
    if core.operating_points:
        table = np.array([(p.busy_w, p.idle_w) for p in core.operating_points], np.float64)
        speed, (busy_w, idle_w) = design.frequency, table[match_measured_points(design)].T
    else:
        speed = np.minimum(design.frequency, compute_speed_limit(core, design.voltage, threshold_v))
        busy_w = core.dynamic_w * scale * speed
        idle_w = core.idle_ratio * busy_w
    index = design.task_core
    duration_s = design.graph.work_cycles / (speed[index] * core.nominal_hz)
    return TaskCosts(duration_s, busy_w[index], idle_w[index], leakage_w[index])


def _compute_cluster_costs(design: Design, task_point: Ints) -> TaskCosts:
    profile, task_rows = design.graph.profile, defaultdict(list)
    for row, task in enumerate(profile.task.tolist() if profile else ()):
        task_rows[task].append(row)
    costs = np.zeros((4, design.graph.task_count))
    for task, cluster_index in enumerate(find_core_clusters(design)[design.task_core].tolist()):
        cluster, work = design.chip.clusters[cluster_index], design.graph.work_cycles[task]
        point = cluster.operating_points[task_point[task]]
        busy_w = math.nan if point.busy_w is None else point.busy_w
        if profile and task in task_rows:
            samples = _list_samples(profile, task_rows[task], cluster, task_point[task])
            time_s, busy_w = _apply_samples(samples, cluster, task_point[task], busy_w)
        elif work:
            time_s = work / (cluster.performance * (point.frequency_hz or math.nan))
        else:
            time_s = busy_w = 0.0
        time_s, busy_w = time_s * cluster.time_scale, busy_w * cluster.power_scale
        costs[:3, task] = math.nan if math.isnan(busy_w) else time_s, busy_w, point.idle_w
    return TaskCosts(*costs)


def _list_samples(profile: Profile, rows: list[int], cluster: Cluster, index: int) -> list[_Sample]:
    """The `rows` for `cluster`. Cycles without an operating point are taken at point `index`."""
    point_hz = np.array([point.frequency_hz for point in cluster.operating_points], np.float64)
    fastest_point = len(point_hz) - 1 if np.isnan(point_hz).any() else int(point_hz.argmax())
    samples = []
    for row in rows:
        if profile.core_types[profile.core_type[row]].casefold() != cluster.type_name.casefold():
            continue
        hz, cycles = profile.frequency_hz[row], profile.cycles[row]
        if label := profile.operating_point[row]:
            point = cluster.find_point(label)
        elif math.isnan(hz):
            point = fastest_point if math.isnan(cycles) else index
        else:
            point = next(iter(np.flatnonzero(abs(hz / point_hz - 1) <= 1e-6).tolist()), None)
        hz = point_hz[point] if math.isnan(hz) and point is not None else hz
        time_s = profile.time_s[row] if math.isnan(cycles) else cycles / hz
        samples.append(_Sample(point, hz, time_s, profile.power_w[row]))
    return samples


def _apply_samples(
    samples: list[_Sample], cluster: Cluster, index: int, busy_w: float
) -> tuple[float, float]:
    """The time and the power at point `index`, which has `busy_w`; NaN where there is none."""
    points, measured_w, typical_w = cluster.operating_points, 0.0, 0.0
    for sample in samples:
        if sample.point is not None and not math.isnan(sample.power_w):
            if sample.point == index:
                return sample.time_s, sample.power_w
            if point_w := points[sample.point].busy_w:
                measured_w, typical_w = measured_w + sample.power_w, typical_w + point_w
    power_w = busy_w * measured_w / typical_w if typical_w else busy_w
    if exact := [sample.time_s for sample in samples if sample.point == index]:
        return exact[0], power_w
    timed = [(1 / hz, time_s) for _, hz, time_s, _ in samples if not math.isnan(hz)]
    return _extrapolate_time(timed, points[index].frequency_hz or math.nan), power_w


def _extrapolate_time(samples: list[tuple[float, float]], frequency_hz: float) -> float:
    if not samples:
        return math.nan
    clock_period_s, time_s = np.array(samples).T
    if np.ptp(clock_period_s) > 1e-6 * clock_period_s.mean():
        deviation_s = clock_period_s - clock_period_s.mean()
        slope = max(float(deviation_s @ time_s / (deviation_s @ deviation_s)), 0.0)
        if (intercept := time_s.mean() - slope * clock_period_s.mean()) > 0:
            return float(intercept + slope / frequency_hz)
    return float(clock_period_s @ time_s / (clock_period_s @ clock_period_s) / frequency_hz)

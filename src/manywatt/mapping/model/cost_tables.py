"""Build the tables of a `CostModel` from a graph and a chip."""

from typing import Any

import numpy as np

from manywatt.arrays import Floats, Ints
from manywatt.chip import Chip, Cluster, Die, Sleep
from manywatt.chip.physics import compute_leakage_factor, compute_top_speed, list_legal_levels
from manywatt.graphs import TaskGraph
from manywatt.mapping.model.cost_model import (
    ClusterTable,
    CoreTable,
    CostModel,
    EdgeTable,
    PointTable,
)
from manywatt.mapping.model.profile_table import assign_columns, build_profile_table
from manywatt.mapping.model.task_arrays import build_task_arrays
from manywatt.mapping.model.topology import Topology

_UNLIMITED_HOPS = 2**30


def build_cost_model(graph: TaskGraph, die: Die) -> CostModel:
    """The costs of `graph` on every core of `die`."""
    return build_partial_model(graph, die.chip, np.arange(die.chip.core_count), die.threshold_v)


def build_partial_model(
    graph: TaskGraph, chip: Chip, cores: Ints, threshold_v: Floats
) -> CostModel:
    """The model whose core `i` is the chip's core `cores[i]` with `threshold_v[i]`."""
    ticks_per_s = float(chip.core.nominal_hz) if chip.is_mesh else 1.0
    points, edges = build_point_table(chip), _build_edge_table(graph, chip)
    clusters = _build_cluster_table(chip, len(points.speed), ticks_per_s)
    cluster = (np.searchsorted(clusters.core_start, cores, side="right") - 1).astype(np.int32)
    return CostModel(
        tasks=build_task_arrays(graph, edges.transfer_time[: graph.edge_count]),
        edges=edges,
        topology=_build_topology(chip, cores, cluster),
        points=points,
        cores=build_core_table(chip, points, cluster, threshold_v),
        clusters=clusters,
        profile=build_profile_table(graph, chip),
        ticks_per_s=ticks_per_s,
        has_shared_clocks=not chip.is_mesh,
        base_power_w=float(chip.base_power_w),
        rail_w=float(chip.islands.rail_w),
        crossing_j=float(chip.islands.crossing_flit_j),
    )


def build_point_table(chip: Chip) -> PointTable:
    """A mesh's points ascend by voltage, then frequency. A cluster's keep their stated order."""
    if chip.is_mesh:
        voltage, frequency, busy_w, idle_w, leakage_w = list_legal_levels(chip)
        voltage_index = np.unique(voltage, return_inverse=True)[1].astype(np.int32)
        column = np.zeros_like(voltage_index)
        return PointTable(
            voltage, frequency, frequency, busy_w, idle_w, leakage_w, voltage_index, column
        )
    rows = [
        (
            point.voltage_v,
            point.frequency_hz,
            cluster.performance / cluster.time_scale,
            point.busy_w and point.busy_w * cluster.power_scale,
            point.idle_w,
        )
        for cluster in chip.clusters
        for point in cluster.operating_points
    ]
    voltage, frequency, performance, busy_w, idle_w = np.array(rows, np.float64).T.copy()
    speed = np.where(np.isnan(frequency + busy_w), 0.0, frequency * performance)
    power = np.nan_to_num(busy_w), idle_w, np.zeros(len(rows))
    indices = np.zeros(len(rows), np.int32), assign_columns(chip)[1]
    return PointTable(voltage, frequency, speed, *power, *indices)


def build_core_table(
    chip: Chip, points: PointTable, cluster: Ints, threshold_v: Floats
) -> CoreTable:
    """The cores of one die. Only a mesh has process variation."""
    if not chip.is_mesh:
        return CoreTable(cluster, np.full((1, len(cluster)), np.inf), np.ones(len(cluster)))
    voltages = np.empty((points.voltage_index[-1] + 1, 1))
    voltages[points.voltage_index, 0] = points.voltage
    top_speed = compute_top_speed(chip.core, voltages, threshold_v)
    return CoreTable(cluster, top_speed, compute_leakage_factor(chip.core, threshold_v))


def _build_edge_table(graph: TaskGraph, chip: Chip) -> EdgeTable:
    source, target, size = graph.edge_source, graph.edge_target, graph.edge_bytes
    delay: Ints = np.zeros(len(source), np.int32)
    if (delayed := graph.delay_edges) is not None:
        source = np.append(source, delayed.source).astype(np.int32)
        target = np.append(target, delayed.target).astype(np.int32)
        size, delay = (
            np.append(size, delayed.bytes),
            np.append(delay, delayed.delay).astype(np.int32),
        )
    if chip.is_mesh:
        flits = np.ceil(size / chip.noc.flit_bytes)
        return EdgeTable(source, target, delay, flits, flits * chip.noc.flit_hop_j)
    link = chip.interconnect
    transfer_s = size / (link.bytes_per_s or np.inf)
    return EdgeTable(source, target, delay, transfer_s, link.message_j + size * link.byte_j)


def _build_topology(chip: Chip, cores: Ints, cluster: Ints) -> Topology:
    zeros = np.zeros(len(cores), np.int32)
    if not chip.is_mesh:
        latency_s = float(chip.interconnect.latency_s)
        return Topology(cluster, zeros, zeros, zeros, latency_s, 1, True, 0.0)
    hop_time, crossing_time = float(chip.noc.hop_cycles), float(chip.islands.crossing_cycles)
    x, y, z = chip.mesh.get_position(cores)
    return Topology(x, y, z, zeros, hop_time, _UNLIMITED_HOPS, False, crossing_time)


def _build_cluster_table(chip: Chip, point_count: int, ticks_per_s: float) -> ClusterTable:
    def describe_sleep(sleep: Sleep | None) -> tuple[float, float, float]:
        if sleep is None:
            return 0.0, np.inf, 0.0
        return sleep.power_w, sleep.transition_s * ticks_per_s, sleep.transition_j

    def describe_cluster(cluster: Cluster) -> tuple[Any, ...]:
        counts = len(cluster.operating_points), cluster.core_count
        overheads = cluster.off_w, cluster.switch_s, cluster.switch_j
        return *counts, *overheads, *describe_sleep(cluster.sleep)

    mesh_row = point_count, chip.core_count, 0.0, 0.0, 0.0, *describe_sleep(chip.core.sleep)
    columns = np.array([*map(describe_cluster, chip.clusters)] or [mesh_row], np.float64).T.copy()
    point_start, core_start = (np.append(0, row.cumsum()).astype(np.int32) for row in columns[:2])
    return ClusterTable(point_start, core_start, *columns[2:])

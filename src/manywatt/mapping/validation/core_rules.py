"""The rules for cores, levels and operating points."""

from collections.abc import Iterator

import numpy as np

from manywatt.arrays import Bools, Floats, Ints
from manywatt.chip.settings import LEVEL_TOLERANCE
from manywatt.mapping.evaluation.design import Design
from manywatt.mapping.validation.faults import get_time_tolerance, report_first
from manywatt.mapping.validation.task_costs import (
    compute_speed_limit,
    find_core_clusters,
    match_measured_points,
)


def find_core_faults(design: Design) -> Iterator[str]:
    """Invalid cores, levels and operating points in `design`. Other rules require valid ones."""
    _, first_core, site = np.unique(design.sites, return_index=True, return_inverse=True)
    chip_noun = "mesh" if design.chip.is_mesh else "chip"
    yield from report_first(design.sites < 0, lambda core: f"core {core} is not on the {chip_noun}")
    yield from report_first(
        first_core[site] != np.arange(len(site)),
        lambda core: f"core {core} is at the position of core {first_core[site[core]]}",
    )
    is_unlisted = (design.task_core < 0) | (design.task_core >= len(site))
    yield from report_first(
        is_unlisted, lambda task: f"task {design.graph.names[task]} is on a core that is not listed"
    )
    if design.operating_point is None:
        yield from _find_level_faults(design)
    elif not is_unlisted.any():
        yield from _find_point_faults(design, design.operating_point)


def find_switch_faults(design: Design, duration_s: Floats) -> Iterator[str]:
    """Tasks that overlap in a cluster share a point, and a change of point takes `switch_s`."""
    if (point := design.operating_point) is None:
        return
    names, task_cluster = design.graph.names, find_core_clusters(design)[design.task_core]
    for index in np.unique(task_cluster):
        cluster = design.chip.clusters[index]
        tasks, start_s = unroll_cluster(design, np.flatnonzero(task_cluster == index), duration_s)
        earliest_s = np.maximum.accumulate(start_s + duration_s[tasks])[:-1] + cluster.switch_s
        is_early = start_s[1:] < earliest_s - get_time_tolerance(design)
        if (invalid := is_early & (np.diff(point[tasks]) != 0)).any():
            earlier, later = tasks[invalid.argmax() :][:2]
            yield (
                f"task {names[later]} starts before cluster {cluster.name} can have changed from "
                f"the operating point of task {names[earlier]}"
            )


def unroll_cluster(design: Design, tasks: Ints, duration_s: Floats) -> tuple[Ints, Floats]:
    """The tasks and their starts in time order; with a period, over the periods -1, 0 and 1."""
    start_s = design.start_s[tasks] % design.horizon_s if design.period_s else design.start_s[tasks]
    turn = tasks if design.turn is None else design.turn[tasks]
    order = np.lexsort((turn, duration_s[tasks], start_s))
    period_offsets = np.array([-1, 0, 1] if design.period_s else [0])
    return np.tile(tasks[order], len(period_offsets)), np.add.outer(
        period_offsets * design.horizon_s, start_s[order]
    ).ravel()


def _find_point_faults(design: Design, point: Ints) -> Iterator[str]:
    clusters, names = design.chip.clusters, design.graph.names
    task_cluster = find_core_clusters(design)[design.task_core]
    point_count = np.array([len(cluster.operating_points) for cluster in clusters])
    yield from report_first(
        (point < 0) | (point >= point_count[task_cluster]),
        lambda task: f"task {names[task]}: its cluster has no operating point {point[task]}",
    )
    if design.dvfs == "static":
        yield from report_first(
            _find_mixed_groups(task_cluster, point),
            lambda task: (
                f"cluster {clusters[task_cluster[task]].name} changes its point under static dvfs"
            ),
        )


def _find_level_faults(design: Design) -> Iterator[str]:
    chip, voltage, frequency = design.chip, design.voltage, design.frequency
    yield from report_first(
        ~_find_legal_levels(design),
        lambda core: (
            f"core {core}: {voltage[core]:g} V at {frequency[core]:g} is not a legal level"
        ),
    )
    yield from report_first(
        design.threshold_v >= voltage,
        lambda core: f"core {core} cannot run with a threshold of {design.threshold_v[core]:g} V",
    )
    for values, limit, plural_noun in (
        (voltage, chip.levels.max_voltages, "voltages"),
        (frequency, chip.levels.max_frequencies, "frequencies"),
    ):
        if (count := len(np.unique(values.round(6)))) > limit:
            yield f"it uses {count} {plural_noun}, but the chip allows {limit}"
    if chip.islands.columns * chip.islands.rows > 1:
        x, y, z = chip.mesh.get_position(np.maximum(design.sites, 0))
        island = chip.mesh.get_site(x // chip.islands.columns, y // chip.islands.rows, z)
        yield from report_first(
            _find_mixed_groups(island, voltage.round(6)),
            lambda core: f"core {core} has another voltage than a core of its island",
        )


def _find_legal_levels(design: Design) -> Bools:
    chip = design.chip
    if chip.core.operating_points:
        return match_measured_points(design) >= 0
    limit = compute_speed_limit(chip.core, design.voltage, chip.core.threshold_voltage)
    is_legal = design.frequency <= limit + 2 * LEVEL_TOLERANCE
    for values, allowed in (
        (design.voltage, chip.levels.voltages),
        (design.frequency, chip.levels.frequencies),
    ):
        distinct, inverse = np.unique(values, return_inverse=True)
        is_legal &= (abs(distinct[:, None] - allowed) <= LEVEL_TOLERANCE).any(axis=1)[inverse]
    return is_legal


def _find_mixed_groups(group: Ints, values: Floats | Ints) -> Bools:
    """Whether each entry differs from the first of its group."""
    _, first, inverse = np.unique(group, return_index=True, return_inverse=True)
    return np.asarray(values != values[first[inverse]])

"""Graphs of different periods, unrolled over their hyperperiod."""

import copy
import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np
lazy from scipy.sparse import coo_array
lazy from scipy.sparse.csgraph import connected_components

from manywatt.arrays import Floats, Ints
from manywatt.errors import InputError
from manywatt.graphs.graph import TASK_ARRAY_DEFAULTS, DelayEdges, TaskGraph
from manywatt.graphs.limits import check_size
from manywatt.graphs.paths import enumerate_ranges

_PERIOD_TOLERANCE = 6e-6
"""Relative. TGFF prints six digits, so 0.000333333 is a third of 0.001."""
_MAX_ROUNDED_DENOMINATOR = 100
_PERIODS_SHOWN = 10


def propagate_periods(graph: TaskGraph, periods_s: Floats) -> Floats:
    """Give each task the period of its connected component. NaN stands for no period."""
    periodic_tasks = np.flatnonzero(~np.isnan(periods_s))
    for task in np.flatnonzero(periods_s == 0)[:1]:
        raise InputError(f"the period of task {graph.names[task]} must be above 0.")
    source, target, _, _ = graph.list_all_edges()
    if np.ptp(periods_s[periodic_tasks]) == 0 or np.array_equal(
        periods_s[source], periods_s[target], equal_nan=True
    ):
        return periods_s
    adjacency = coo_array((np.ones(len(source)), (source, target)), (graph.task_count,) * 2)
    count, component = connected_components(adjacency, directed=False)
    representative = np.full(count, -1)
    representative[component[periodic_tasks]] = periodic_tasks
    origin = representative[component]
    for task in periodic_tasks[periods_s[origin[periodic_tasks]] != periods_s[periodic_tasks]][:1]:
        raise InputError(
            f"tasks {graph.names[task]} and {graph.names[origin[task]]} are connected, but have "
            f"the periods {periods_s[task]:g} s and {periods_s[origin[task]]:g} s. "
            "Describe a multi-rate application as a dataflow graph."
        )
    return np.where(origin < 0, math.nan, periods_s[origin])


def unroll_periods(graph: TaskGraph, periods_s: Floats) -> TaskGraph:
    """Return `graph` with one period, the least common multiple of `periods_s`.

    `periods_s` has a value for each task, equal at both ends of each edge. A task with NaN runs
    once. If the periods differ, instance `k` of a task is `name#k`, released `k` periods later.
    """
    is_periodic = ~np.isnan(periods_s)
    if not is_periodic.any():
        return graph
    periods, period_index = np.unique(periods_s[is_periodic], return_inverse=True)
    multiples = _count_instances(periods.tolist())
    if max(multiples) == 1:
        return copy.replace(graph, period_s=float(periods[0]))
    counts = np.ones(graph.task_count)
    counts[is_periodic] = np.array([min(count, 1e18) for count in multiples], float)[period_index]
    period_list = ", ".join(f"{period:.12g} s" for period in periods[:_PERIODS_SHOWN])
    try:
        check_size(counts.sum(), counts[graph.list_all_edges().source].sum())
    except InputError as error:
        raise InputError(
            f"unrolled over the hyperperiod of the periods {period_list}, {error} "
            "Round the periods so that they have a smaller common multiple."
        ) from None
    hyperperiod_s = float(periods[-1]) * multiples[-1]
    note = f"The periods {period_list} are unrolled over their hyperperiod, {hyperperiod_s:.12g} s."
    graph = copy.replace(graph, period_s=hyperperiod_s, notes=(*graph.notes, note))
    return _replicate_tasks(graph, counts.astype(np.int64), hyperperiod_s)


def _count_instances(periods: Sequence[float]) -> list[int]:
    """How many times each of the ascending `periods` fits into their least common multiple."""
    ratios = [_compute_period_ratio(periods[-1], period) for period in periods]
    multiple = math.lcm(*(ratio.denominator for ratio in ratios))
    return [int(ratio * multiple) for ratio in ratios]


def _compute_period_ratio(longest: float, period: float) -> Fraction:
    exact = Fraction(f"{longest:.14g}") / Fraction(f"{period:.14g}")
    rounded = exact.limit_denominator(_MAX_ROUNDED_DENOMINATOR)
    return rounded if abs(rounded / exact - 1) <= _PERIOD_TOLERANCE else exact


def _replicate_tasks(graph: TaskGraph, counts: Ints, hyperperiod_s: float) -> TaskGraph:
    """Replace task `t` by `counts[t]` instances, spread evenly over the hyperperiod."""
    origin, instance = enumerate_ranges(counts)
    order = np.argsort(instance, kind="stable")  # a topological order
    origin, instance, index = origin[order], instance[order], np.argsort(order)
    arrays = {}
    for name, default in TASK_ARRAY_DEFAULTS.items():
        values = getattr(graph, name)
        arrays[name] = np.full(len(origin), default) if values is None else values[origin]
        if name.endswith("_s"):
            arrays[name] += instance * hyperperiod_s / counts[origin]
    edges, first = graph.list_all_edges(), np.cumsum(counts) - counts
    edge, source_instance = enumerate_ranges(counts[edges.source])
    delay, target_instance = np.divmod(
        source_instance + edges.delay[edge], counts[edges.source[edge]]
    )
    source = index[first[edges.source[edge]] + source_instance]
    target = index[first[edges.target[edge]] + target_instance]
    size, delayed = edges.bytes[edge], delay > 0
    return TaskGraph.from_arrays(
        sources=source[~delayed],
        targets=target[~delayed],
        edge_bytes=size[~delayed],
        names=[
            f"{graph.names[task]}#{instance_index}"
            for task, instance_index in zip(origin.tolist(), instance.tolist(), strict=True)
        ],
        notes=graph.notes,
        period_s=hyperperiod_s,
        delay_edges=DelayEdges(source[delayed], target[delayed], size[delayed], delay[delayed]),
        profile=graph.profile and graph.profile.expand_rows(origin),
        resources=graph.resources,
        **arrays,
    )

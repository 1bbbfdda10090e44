"""The 13 features of a task graph in Table 2 of Majzoub et al. (IEEE Access, 2022)."""

import numpy as np

from manywatt.arrays import Floats, Ints
from manywatt.chip import Chip
from manywatt.chip.physics import list_legal_levels
from manywatt.graphs import TaskGraph
from manywatt.graphs.paths import compute_earliest_starts, compute_longest_tails

# Times are compared on a grid of this many bits, so that rounding errors split no ties.
_TIME_BITS = 36


def graph_features(graph: TaskGraph, chip: Chip) -> dict[str, float]:
    """Features A to M, in the paper's order; its classifier uses the first ten.

    They describe the earliest schedule with unlimited cores and free messages. As in the paper,
    a domain is here the tasks of one slack, and the means of K and M leave out zeros.

    Args:
        graph: The application.
        chip: A mesh, whose levels give feature I.
    """
    work, critical_path = graph.work_cycles, graph.critical_path_cycles
    start = compute_earliest_starts(work, graph.edge_source, graph.edge_target)
    tail = compute_longest_tails(work, graph.edge_source, graph.edge_target)
    slack = np.maximum(critical_path - (start + work + tail), 0.0)
    start_ticks, finish_ticks, slack_ticks = (
        _quantize_times(cycles, critical_path) for cycles in (start, start + work, slack)
    )
    [width] = _compute_peak_concurrency(np.zeros_like(start_ticks), start_ticks, finish_ticks)
    _, domain, domain_task_count = np.unique(slack_ticks, return_inverse=True, return_counts=True)
    out_degree, in_degree = np.diff(graph.succ_start), np.diff(graph.pred_start)
    features = {
        "critical_path_cycles": critical_path,
        "parallelism": graph.parallelism,
        "traffic_edges": graph.edge_count,
        "total_slack_cycles": slack.sum(),
        "total_work_cycles": work.sum(),
        "width": width,
        "core_task_density": width / graph.task_count,
        "vfd_density": (
            _compute_peak_concurrency(domain, start_ticks, finish_ticks) / domain_task_count
        ).mean(),
        "power_task_density_w": _compute_min_power(work, slack, chip).mean(),
        "max_times_parent": out_degree.max(),
        "mean_times_parent": graph.edge_count / (np.count_nonzero(out_degree) or 1),
        "max_times_child": in_degree.max(),
        "mean_times_child": graph.edge_count / (np.count_nonzero(in_degree) or 1),
    }
    return {name: float(value) for name, value in features.items()}


def _quantize_times(cycles: Floats, critical_path: float) -> Ints:
    _, exponent = np.frexp(critical_path)
    return np.asarray(np.rint(np.ldexp(cycles, _TIME_BITS - exponent)), np.int64)


def _compute_peak_concurrency(group: Ints, start_ticks: Ints, finish_ticks: Ints) -> Ints:
    """The maximum number of concurrent tasks in each group, and at least one."""
    # With the groups offset in time, one sort serves them all.
    offset = group << (_TIME_BITS + 1)
    start_ticks, finish_ticks = np.sort(offset + start_ticks), np.sort(offset + finish_ticks)
    running = np.arange(1, len(start_ticks) + 1) - np.searchsorted(
        finish_ticks, start_ticks, side="right"
    )
    peak = np.ones(group.max() + 1, np.int64)
    np.maximum.at(peak, start_ticks >> (_TIME_BITS + 1), running)
    return peak


def _compute_min_power(work: Floats, slack: Floats, chip: Chip) -> Floats:
    """Each task's dynamic power at the level of least power that its own slack allows."""
    _, frequency, busy_w, _, _ = list_legal_levels(chip)
    by_speed = np.argsort(frequency)
    suffix_min_w = np.minimum.accumulate(busy_w[by_speed][::-1])[::-1]
    required_speed = np.divide(work, work + slack, out=np.zeros_like(work), where=work > 0)
    return suffix_min_w[np.searchsorted(frequency[by_speed], required_speed * (1 - 1e-9))]

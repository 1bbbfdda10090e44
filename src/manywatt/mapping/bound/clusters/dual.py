"""The Lagrangian dual of the path and capacity constraints, and its ascent.

The dual is a lower bound at any multipliers, so the ascent affects only how tight it is.
"""

from typing import NamedTuple

import numpy as np

from manywatt.arrays import Floats, Ints
from manywatt.compiled import inline, kernel

_PATH_STEP = 0.4
_FRACTION_STEP, _MAX_FRACTION_STEP = 0.03, 0.09
_MIN_STEP, _MAX_STEP = 0.01, 1.0
_MIN_LOG_MULTIPLIER, _MAX_LOG_MULTIPLIER = -9.0, 9.0


class Relaxation(NamedTuple):
    """One node of the branch and bound. A pool is a cluster, or several equal ones.

    Tasks choose among the modes `mode_column`, at the points `mode_point` of the pools `mode_pool`.
    A pool has from `core_range[pool, 0]` to `core_range[pool, 1]` powered cores, of which at least
    `clock_core_count` share the clock of any of its tasks. Each saves `off_w`, and in a gap draws
    at least `point_gap_w`, whose minimum in the pool is `gap_w`. `fixed_w` is drawn with every core
    off. Edges are those of the transitive reduction, by target. `typical_w` and `typical_s` are the
    units of the steps, and `step_scale` shortens those of the paths.
    """

    duration: Floats
    energy_j: Floats
    mode_column: Ints
    mode_point: Ints
    mode_pool: Ints
    core_range: Ints
    clock_core_count: Ints
    point_gap_w: Floats
    gap_w: Floats
    off_w: Floats
    fixed_w: float
    min_makespan: float
    max_makespan: float
    release: Floats
    deadline: Floats
    source: Ints
    target: Ints
    typical_w: float
    typical_s: float
    step_scale: float


class Multipliers(NamedTuple):
    """A path's multiplier is proportional to the exponential of a sum of `log_weight`.

    Row 0 counts for each of its tasks, row 1 for its first and row 2 for its last; -inf excludes
    the path. `log_multiplier` is each pool's price of a core-second, then the sum over all paths.
    `multiplier_step` is the last change of each. `path_fraction[point]` is the part of the price
    of a clock's time at that point which the paths pay; the load pays the rest.
    """

    log_weight: Floats
    log_multiplier: Floats
    multiplier_step: Floats
    path_fraction: Floats


class _Scratch(NamedTuple):
    """`flow` has the rows of `log_weight`, and `excess` the entries of `log_multiplier`.

    A second in a mode costs `load_price_w`, plus `path_price_w` times the task's flow.
    """

    max_duration: Floats
    prefix: Floats
    suffix: Floats
    flow: Floats
    chosen_duration: Floats
    chosen_mode: Ints
    load_price_w: Floats
    path_price_w: Floats
    fraction_gradient: Floats
    excess: Floats


@kernel
def ascend_dual(
    node: Relaxation, multipliers: Multipliers, step_count: int, cutoff_j: float
) -> tuple[float, Floats, float]:
    """The best dual value in joules, each pool's busy time, and how often the makespan was short.

    It stops early above `cutoff_j`.
    """
    task_count, pool_count, mode_count = len(node.release), len(node.gap_w), len(node.mode_pool)
    scratch = _Scratch(
        np.empty(task_count),
        np.empty(task_count),
        np.empty(task_count),
        np.empty((3, task_count)),
        np.empty(task_count),
        np.empty(task_count, np.int64),
        np.empty(mode_count),
        np.empty(mode_count),
        np.empty(mode_count),
        np.empty(pool_count + 1),
    )
    best_j, busy, short_count = -np.inf, np.zeros(pool_count), 0
    _limit_durations(node, scratch)
    for step in range(step_count):
        _compute_flows(node, multipliers.log_weight, scratch)
        _compute_mode_prices(node, multipliers, scratch)
        task_j = _choose_modes(node, multipliers, scratch)
        for pool in range(pool_count):
            busy[pool] += (scratch.excess[pool] - busy[pool]) / (step + 1)
        horizon_j, makespan = _choose_makespan(node, multipliers.log_multiplier, scratch)
        best_j = max(best_j, task_j + horizon_j)
        short_count += makespan < node.max_makespan
        if best_j > cutoff_j or best_j == np.inf:
            break
        _update_path_weights(node, multipliers, scratch, makespan)
        _update_path_fractions(node, multipliers.path_fraction, scratch)
        _update_prices(multipliers, scratch)
    return best_j, busy, short_count / step_count


@inline
def _limit_durations(node: Relaxation, scratch: _Scratch) -> None:
    """The longest that each task can take if all others take their shortest mode."""
    head, due, shortest = scratch.prefix, scratch.suffix, scratch.chosen_duration
    for task in range(len(head)):
        head[task], due[task] = node.release[task], min(node.deadline[task], node.max_makespan)
        shortest[task] = np.inf
        for column in node.mode_column:
            shortest[task] = min(shortest[task], node.duration[task, column])
    for edge in range(len(node.source)):
        source, target = node.source[edge], node.target[edge]
        head[target] = max(head[target], head[source] + shortest[source])
    for edge in range(len(node.source) - 1, -1, -1):
        source, target = node.source[edge], node.target[edge]
        due[source] = min(due[source], due[target] - shortest[target])
    for task in range(len(head)):
        scratch.max_duration[task] = due[task] - head[task] + 1e-9 * node.max_makespan


@inline
def _add_logs(first: float, second: float) -> float:
    high, low = max(first, second), min(first, second)
    return float(high + np.log1p(np.exp(low - high))) if low > high - 36 else high


@inline
def _compute_flows(node: Relaxation, log_weight: Floats, scratch: _Scratch) -> None:
    """The fraction of the path multipliers that passes, starts at and ends at each task."""
    prefix, suffix, log_total = scratch.prefix, scratch.suffix, -np.inf
    for task in range(len(prefix)):
        prefix[task], suffix[task] = log_weight[1, task], log_weight[2, task]
    for edge in range(len(node.source)):
        source, target = node.source[edge], node.target[edge]
        prefix[target] = _add_logs(prefix[target], prefix[source] + log_weight[0, source])
    for edge in range(len(node.source) - 1, -1, -1):
        source, target = node.source[edge], node.target[edge]
        suffix[source] = _add_logs(suffix[source], suffix[target] + log_weight[0, target])
    for task in range(len(prefix)):
        log_total = _add_logs(log_total, prefix[task] + log_weight[0, task] + log_weight[2, task])
    for task in range(len(prefix)):
        own = log_weight[0, task] - log_total
        scratch.flow[0, task] = np.exp(prefix[task] + own + suffix[task])
        scratch.flow[1, task] = np.exp(log_weight[1, task] + own + suffix[task])
        scratch.flow[2, task] = np.exp(prefix[task] + own + log_weight[2, task])


@inline
def _compute_mode_prices(node: Relaxation, multipliers: Multipliers, scratch: _Scratch) -> None:
    """A path that holds a clock at a point holds all `clock_core_count` cores there."""
    path_multiplier_w = node.typical_w * np.exp(multipliers.log_multiplier[-1])
    for mode, pool in enumerate(node.mode_pool):
        point = node.mode_point[mode]
        net_w = node.typical_w * np.exp(multipliers.log_multiplier[pool]) - node.gap_w[pool]
        clock_w = multipliers.path_fraction[point] * (net_w + node.point_gap_w[point])
        scratch.load_price_w[mode] = net_w - clock_w
        scratch.path_price_w[mode] = path_multiplier_w + clock_w * node.clock_core_count[pool]


@inline
def _choose_modes(node: Relaxation, multipliers: Multipliers, scratch: _Scratch) -> float:
    """The sum of each task's cheapest priced mode. `excess` gets the load of each constraint."""
    pool_count, total_j = len(node.gap_w), 0.0
    path_multiplier_w = node.typical_w * np.exp(multipliers.log_multiplier[-1])
    for index in range(pool_count + 1):
        scratch.excess[index] = 0.0
    for task in range(len(node.release)):
        least_j, chosen, flow = np.inf, 0, scratch.flow[0, task]
        for mode, column in enumerate(node.mode_column):
            duration = node.duration[task, column]
            multiplier_w = scratch.load_price_w[mode] + scratch.path_price_w[mode] * flow
            cost_j = node.energy_j[task, column] + multiplier_w * duration
            if cost_j < least_j and duration <= scratch.max_duration[task]:
                least_j, chosen = cost_j, mode
        if least_j == np.inf:
            return np.inf
        duration = scratch.chosen_duration[task] = node.duration[task, node.mode_column[chosen]]
        scratch.chosen_mode[task] = chosen
        release = scratch.flow[1, task] * node.release[task]
        total_j += least_j + path_multiplier_w * release
        path_fraction = multipliers.path_fraction[node.mode_point[chosen]]
        core_count = 1 + path_fraction * _get_path_surplus(node, scratch, task)
        scratch.excess[node.mode_pool[chosen]] += core_count * duration
        scratch.excess[pool_count] += flow * duration + release
    return total_j


@inline
def _get_path_surplus(node: Relaxation, scratch: _Scratch, task: int) -> float:
    """The cores that the task holds at its point as part of the paths, less the one it runs on."""
    core_count = node.clock_core_count[node.mode_pool[scratch.chosen_mode[task]]]
    return float(core_count * scratch.flow[0, task] - 1)


@inline
def _get_path_limit(node: Relaxation, task: int, makespan: float) -> float:
    """No task finishes after this, which is linear in the makespan over the node's range."""
    return float(node.deadline[task]) if node.deadline[task] < node.max_makespan else makespan


@inline
def _choose_makespan(
    node: Relaxation, log_multiplier: Floats, scratch: _Scratch
) -> tuple[float, float]:
    """The least of the dual's other terms, and its makespan. It takes the limits off `excess`."""
    pool_count, slope_w, own_limit, end_flow = len(node.gap_w), node.fixed_w, 0.0, 0.0
    for task in range(len(node.release)):
        own_limit += scratch.flow[2, task] * _get_path_limit(node, task, 0.0)
        end_flow += scratch.flow[2, task] * (node.deadline[task] >= node.max_makespan)
    path_multiplier_w = node.typical_w * np.exp(log_multiplier[pool_count])
    for pool in range(pool_count):
        core_w = _get_core_coefficient(node, log_multiplier, pool)
        slope_w += core_w * node.core_range[pool, int(core_w < 0)]
    slope_w -= path_multiplier_w * end_flow
    makespan = node.max_makespan if slope_w < 0 else node.min_makespan
    for pool in range(pool_count):
        core_count = node.core_range[
            pool, int(_get_core_coefficient(node, log_multiplier, pool) < 0)
        ]
        scratch.excess[pool] -= core_count * makespan
    scratch.excess[pool_count] -= own_limit + end_flow * makespan
    rounding = 1e-9 * node.max_makespan  # of the flows, which a high price would magnify
    return slope_w * makespan - path_multiplier_w * (own_limit + rounding), makespan


@inline
def _get_core_coefficient(node: Relaxation, log_multiplier: Floats, pool: int) -> float:
    return float(
        node.gap_w[pool] - node.off_w[pool] - node.typical_w * np.exp(log_multiplier[pool])
    )


@inline
def _update_path_weights(
    node: Relaxation, multipliers: Multipliers, scratch: _Scratch, makespan: float
) -> None:
    """An exponentiated gradient step, in units of the mean price of a second on a path."""
    path_multiplier_w = node.typical_w * np.exp(multipliers.log_multiplier[-1])
    log_weight, mean_w, flow_sum = multipliers.log_weight, 0.0, 0.0
    for task, mode in enumerate(scratch.chosen_mode):
        mean_w += scratch.flow[0, task] * scratch.path_price_w[mode]
        flow_sum += scratch.flow[0, task]
    rate = node.step_scale * _PATH_STEP * flow_sum / (mean_w * node.typical_s)
    for task, mode in enumerate(scratch.chosen_mode):
        log_weight[0, task] += rate * scratch.path_price_w[mode] * scratch.chosen_duration[task]
        log_weight[1, task] += rate * path_multiplier_w * node.release[task]
        log_weight[2, task] -= rate * path_multiplier_w * _get_path_limit(node, task, makespan)


@inline
def _update_path_fractions(node: Relaxation, path_fraction: Floats, scratch: _Scratch) -> None:
    """A fraction rises while the paths need the clock at its point for longer than the load."""
    for mode in range(len(node.mode_point)):
        scratch.fraction_gradient[mode] = 0.0
    for task, mode in enumerate(scratch.chosen_mode):
        surplus = _get_path_surplus(node, scratch, task)
        scratch.fraction_gradient[mode] += surplus * scratch.chosen_duration[task]
    for mode, point in enumerate(node.mode_point):
        step = _FRACTION_STEP * scratch.fraction_gradient[mode] / node.typical_s
        step = node.step_scale * min(max(step, -_MAX_FRACTION_STEP), _MAX_FRACTION_STEP)
        path_fraction[point] = min(max(path_fraction[point] + step, 0.0), 1.0)


@inline
def _update_prices(multipliers: Multipliers, scratch: _Scratch) -> None:
    """Each step in `log_multiplier` grows while its sign holds, and halves when it flips."""
    log_multiplier, multiplier_step = multipliers.log_multiplier, multipliers.multiplier_step
    for index, excess in enumerate(scratch.excess):
        size = abs(multiplier_step[index]) * (1.3 if multiplier_step[index] * excess > 0 else 0.5)
        multiplier_step[index] = min(max(size, _MIN_STEP), _MAX_STEP) * (1 if excess > 0 else -1)
        moved = log_multiplier[index] + multiplier_step[index]
        log_multiplier[index] = min(max(moved, _MIN_LOG_MULTIPLIER), _MAX_LOG_MULTIPLIER)

"""The Lagrangian dual: any multipliers give a bound. docs/models/bound.md proves it.

Times are fractions of the deadline, so energies are in watts.
"""

from typing import NamedTuple

import numpy as np

from manywatt.arrays import Floats, Ints
from manywatt.compiled import inline, kernel
from manywatt.mapping.bound.modes import Modes
from manywatt.mapping.bound.precedence import Precedence, Windows

_ROUNDING = 1e-9
_STACK_DEPTH = 64


class Relaxation(NamedTuple):
    """The designs that use only `voltages` and end between `earliest_end` and `latest_end`."""

    graph: Precedence
    modes: Modes
    windows: Windows
    voltages: Ints
    fastest_mode: int
    earliest_end: float
    latest_end: float


class LagrangeMultipliers(NamedTuple):
    """All are non-negative: one for each edge, one for each knot, and a row for each voltage.

    The weights are those of equal intervals that end at `earliest_end`.
    """

    flow: Floats
    capacity_multiplier: Floats
    weight: Floats


class WeightProfile(NamedTuple):
    """The weights, scaled to average 1, with a last interval of 1, and their integral."""

    rate: Floats
    cumulative: Floats
    interval: float


class TaskMinimizers(NamedTuple):
    """The mode and the start that minimize each task's term."""

    mode: Ints
    start: Floats


class _TaskTerms(NamedTuple):
    work: float
    release: float
    due: float
    inflow: float
    outflow: float


@kernel
def evaluate_dual(
    case: Relaxation, multipliers: LagrangeMultipliers, minimizers: TaskMinimizers
) -> tuple[float, int]:
    """The bound that `multipliers` prove, and the number of starts tried. Updates `minimizers`."""
    graph, modes, windows = case.graph, case.modes, case.windows
    profile = build_weight_profile(case, multipliers)
    frontier, ends = _find_mode_frontier(case, multipliers.capacity_multiplier)
    inflow, outflow = np.zeros(len(graph.work)), np.zeros(len(graph.work))
    add_flows(graph, multipliers.flow, inflow, outflow)
    voltage_count = len(case.voltages)
    stack = np.empty((_STACK_DEPTH + voltage_count, 2), np.int64)
    total, magnitude, start_count = 0.0, 0.0, 0
    for task_index in range(len(graph.work)):
        task = _TaskTerms(
            graph.work[task_index],
            windows.release[task_index],
            windows.due[task_index],
            inflow[task_index],
            outflow[task_index],
        )
        for voltage_index in range(
            voltage_count
        ):  # The lowest goes on top, since it prunes the most.
            (
                stack[voltage_count - 1 - voltage_index, 0],
                stack[voltage_count - 1 - voltage_index, 1],
            ) = ends[voltage_index], ends[voltage_index + 1] - 1
        cost, mode, start, trial_count = _minimize_over_modes(
            case,
            profile,
            multipliers.capacity_multiplier,
            frontier,
            stack,
            task,
            minimizers.mode[task_index],
        )
        minimizers.mode[task_index], minimizers.start[task_index] = mode, start
        total += cost
        magnitude += abs(cost) + inflow[task_index] + outflow[task_index]
        start_count += trial_count * (
            6 + find_interval(profile, task.due) - find_interval(profile, task.release)
        )
    for knot in range(len(multipliers.capacity_multiplier)):
        total -= multipliers.capacity_multiplier[knot] * modes.knot_cores[knot] * case.latest_end
    return total + _compute_gap_term(case, multipliers.flow) - _ROUNDING * magnitude, start_count


@kernel
def build_weight_profile(case: Relaxation, multipliers: LagrangeMultipliers) -> WeightProfile:
    """Whenever a design of this case ends, each voltage's rate has averaged 1 until then."""
    voltage_count, interval_count = multipliers.weight.shape
    interval = case.earliest_end / interval_count
    rate, cumulative = (
        np.ones((voltage_count, interval_count + 1)),
        np.zeros((voltage_count, interval_count + 1)),
    )
    for voltage in case.voltages:
        total = 0.0
        for interval_index in range(interval_count):
            total += multipliers.weight[voltage, interval_index]
        for interval_index in range(interval_count):
            rate[voltage, interval_index] = (
                multipliers.weight[voltage, interval_index] * interval_count / total
            )
            cumulative[voltage, interval_index + 1] = (
                cumulative[voltage, interval_index] + rate[voltage, interval_index] * interval
            )
    return WeightProfile(rate, cumulative, interval)


@inline
def integrate_weight(profile: WeightProfile, voltage: int, start: float, finish: float) -> float:
    """The integral of the rate."""
    return _accumulate_weight(profile, voltage, finish) - _accumulate_weight(
        profile, voltage, start
    )


@inline
def find_interval(profile: WeightProfile, time: float) -> int:
    return int(min(time * (1 / profile.interval), profile.rate.shape[1] - 1))


@inline
def get_core_cost(modes: Modes, capacity_multiplier: Floats, mode: int) -> float:
    """The cost of a unit of weighted time."""
    lower_multiplier, upper_multiplier = (
        capacity_multiplier[modes.knot[mode]],
        capacity_multiplier[modes.knot[mode] + 1],
    )
    return float(
        modes.static_w[mode]
        + lower_multiplier
        + modes.knot_offset[mode] * (upper_multiplier - lower_multiplier)
    )


@inline
def add_flows(graph: Precedence, flow: Floats, inflow: Floats, outflow: Floats) -> None:
    for edge in range(len(flow)):
        outflow[graph.source[edge]] += flow[edge]
        inflow[graph.target[edge]] += flow[edge]


@inline
def _accumulate_weight(profile: WeightProfile, voltage: int, time: float) -> float:
    interval_index = find_interval(profile, time)
    return float(
        profile.cumulative[voltage, interval_index]
        + profile.rate[voltage, interval_index] * (time - interval_index * profile.interval)
    )


@kernel
def _find_mode_frontier(case: Relaxation, capacity_multiplier: Floats) -> tuple[Ints, Ints]:
    """For each voltage, the modes that cost less than every faster one."""
    modes = case.modes
    frontier = np.empty(len(modes.inverse_speed), np.int64)
    ends = np.zeros(len(case.voltages) + 1, np.int64)
    frontier_size = 0
    for position, voltage in enumerate(case.voltages):
        min_core_cost = np.inf
        for mode in range(modes.first[voltage], modes.first[voltage + 1]):
            core_cost = get_core_cost(modes, capacity_multiplier, mode)
            if core_cost < min_core_cost:
                frontier[frontier_size], min_core_cost = mode, core_cost
                frontier_size += 1
        ends[position + 1] = frontier_size
    return frontier, ends


@inline
def _minimize_over_modes(
    case: Relaxation,
    profile: WeightProfile,
    capacity_multiplier: Floats,
    frontier: Ints,
    stack: Ints,
    task: _TaskTerms,
    mode: int,
) -> tuple[float, int, float, int]:
    """Bisect the ranges of the frontier on `stack`, from the incumbent `mode`.

    A range's lower bound combines the speed of its first mode and the cost of its last.
    """
    modes = case.modes
    min_cost, best_start = _minimize_over_starts(
        modes,
        profile,
        task,
        mode,
        get_core_cost(modes, capacity_multiplier, mode),
        (-np.inf, np.inf),
    )
    depth, start_count = len(case.voltages), 1
    while depth:
        depth -= 1
        start_count += 1
        first_index, last_index = stack[depth, 0], stack[depth, 1]
        core_cost = get_core_cost(modes, capacity_multiplier, frontier[last_index])
        cutoffs = -np.inf if first_index == last_index else min_cost, min_cost
        cost, start = _minimize_over_starts(
            modes, profile, task, frontier[first_index], core_cost, cutoffs
        )
        if cost < min_cost and first_index == last_index:
            min_cost, mode, best_start = cost, frontier[first_index], start
        elif cost < min_cost:
            middle = (first_index + last_index) // 2
            stack[depth, 1] = middle
            stack[depth + 1, 0], stack[depth + 1, 1] = middle + 1, last_index
            depth += 2
    return min_cost, mode, best_start, start_count


@inline
def _minimize_over_starts(
    modes: Modes,
    profile: WeightProfile,
    task: _TaskTerms,
    mode: int,
    core_cost: float,
    cutoffs: tuple[float, float],
) -> tuple[float, float]:
    """The cost is piecewise linear in the start.

    So it is least at an end of the window, starting as the rate falls or finishing as it rises.
    The cost is exact between the two `cutoffs`, and otherwise only on the right side of them.
    """
    voltage, duration = modes.voltage[mode], task.work * modes.inverse_speed[mode]
    earliest_start, latest_start = task.release, task.due - duration
    net_outflow = task.outflow - task.inflow
    fixed_cost = task.work * modes.work_w[mode] + task.outflow * duration
    min_flow_cost = min(net_outflow * earliest_start, net_outflow * latest_start)
    if latest_start < earliest_start or fixed_cost + min_flow_cost >= cutoffs[1]:
        return np.inf, earliest_start
    min_cost, best_start = np.inf, earliest_start
    for start in (earliest_start, latest_start):
        cost = (
            core_cost * integrate_weight(profile, voltage, start, start + duration)
            + net_outflow * start
        )
        if cost < min_cost:
            min_cost, best_start = cost, start
    for interval_index in range(
        find_interval(profile, earliest_start) + 1, find_interval(profile, task.due) + 1
    ):
        if min_cost + fixed_cost < cutoffs[0]:
            break
        is_rising = (
            profile.rate[voltage, interval_index] > profile.rate[voltage, interval_index - 1]
        )
        start = min(
            max(interval_index * profile.interval - is_rising * duration, earliest_start),
            latest_start,
        )
        cost = (
            core_cost * integrate_weight(profile, voltage, start, start + duration)
            + net_outflow * start
        )
        best_start = start if cost < min_cost else best_start
        min_cost = min(min_cost, cost)
    return min_cost + fixed_cost, best_start


@kernel
def _compute_gap_term(case: Relaxation, flow: Floats) -> float:
    """The flow through every gap, less an upper bound on what any matching of edges can save."""
    source, target, gap = case.graph.source, case.graph.target, case.windows.gap
    task_count = len(case.graph.work)
    max_edge_term, at_target, at_source = (
        np.zeros(task_count),
        np.zeros(task_count),
        np.zeros(task_count),
    )
    total = 0.0
    for edge in range(len(flow)):
        total += flow[edge] * gap[edge]
        max_edge_term[source[edge]] = max(max_edge_term[source[edge]], flow[edge] * gap[edge])
    for edge in range(len(flow)):
        residual = flow[edge] * gap[edge] - max_edge_term[source[edge]] / 2
        at_target[target[edge]] = max(at_target[target[edge]], residual)
    for edge in range(len(flow)):
        residual = flow[edge] * gap[edge] - at_target[target[edge]]
        at_source[source[edge]] = max(at_source[source[edge]], residual)
    for task in range(task_count):
        total -= at_source[task] + at_target[task]
    return max(total, 0.0)

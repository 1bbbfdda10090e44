"""Search for multipliers that prove a high bound. Nothing here affects its validity."""

from typing import NamedTuple

import numpy as np

from manywatt.arrays import Floats
from manywatt.compiled import inline, kernel
from manywatt.mapping.bound.certificate import (
    LagrangeMultipliers,
    Relaxation,
    TaskMinimizers,
    build_weight_profile,
    evaluate_dual,
    find_interval,
    get_core_cost,
    integrate_weight,
)
from manywatt.mapping.bound.fractional_schedule import (
    CANDIDATES,
    FLOW_STEPS,
    FractionalSchedule,
    create_schedule,
    insert_candidates,
    restrict_schedule,
    update_exemptions,
    update_flows,
)
from manywatt.mapping.bound.modes import Modes
from manywatt.mapping.bound.precedence import Precedence

_ROUNDS = 8
_MULTIPLIER_STEPS = 3
_STEP_SCALE = 8.0
_JOINT_CAPACITY_RATE = 0.1
_CAPACITY_STEP = 0.002
_MAX_EXCESS = 8.0
_WEIGHT_RATE = 0.3
_AVERAGING = 0.15
_MIN_WEIGHT = 0.01
_TYPICAL_CORE_FRACTION = 0.2
# In rough nanoseconds.
_TASK_WORK, _EDGE_WORK, _START_WORK = 45, 4, 3


class AscentState(NamedTuple):
    """The current multipliers oscillate, so the dual is evaluated at their running average."""

    schedule: FractionalSchedule
    multipliers: LagrangeMultipliers
    average: LagrangeMultipliers
    minimizers: TaskMinimizers
    interval: float
    base_multiplier: Floats


class AscentResult(NamedTuple):
    """`burstiness` is the schedule's peak demand for cores over its mean."""

    bound_w: float
    work: float
    burstiness: float


class _Demand(NamedTuple):
    """Weighted core time by knot, and the cost of cores by voltage and interval.

    `power_w` is the mean cost of a running task, and `core_fraction` the cores' part of it.
    """

    knot: Floats
    interval: Floats
    power_w: float
    core_fraction: float


def create_ascent_state(graph: Precedence, modes: Modes) -> AscentState:
    """Zero flows and capacity multipliers, and even weights. A case must inherit it before use."""
    task_count, edge_count, voltage_count = len(graph.work), len(graph.source), len(modes.first) - 1
    multipliers = LagrangeMultipliers(
        np.zeros(edge_count), np.zeros(len(modes.knot_cores)), np.ones((voltage_count, 1))
    )
    minimizers = TaskMinimizers(np.zeros(task_count, np.int32), np.zeros(task_count))
    return AscentState(
        create_schedule(task_count, edge_count),
        multipliers,
        multipliers,
        minimizers,
        1.0,
        multipliers.capacity_multiplier,
    )


def inherit_ascent_state(
    parent: AscentState, case: Relaxation, interval_count: int, base_multiplier: Floats
) -> AscentState:
    """A copy for a narrower case or more intervals. Capacity multipliers shift with their base."""
    interval = case.earliest_end / interval_count
    midpoints = (np.arange(interval_count) + 0.5) * interval

    def copy_multipliers(multipliers: LagrangeMultipliers) -> LagrangeMultipliers:
        parent_interval = np.minimum(
            midpoints / parent.interval, multipliers.weight.shape[1] - 1
        ).astype(np.int64)
        capacity_multiplier = np.maximum(
            multipliers.capacity_multiplier + base_multiplier - parent.base_multiplier, 0
        )
        return LagrangeMultipliers(
            multipliers.flow.copy(),
            capacity_multiplier,
            multipliers.weight.take(parent_interval, axis=1),
        )

    schedule = restrict_schedule(parent.schedule, case)
    minimizers = TaskMinimizers(schedule.mode[:, 0].copy(), schedule.start[:, 0].copy())
    return AscentState(
        schedule,
        copy_multipliers(parent.multipliers),
        copy_multipliers(parent.average),
        minimizers,
        interval,
        base_multiplier,
    )


@kernel
def run_ascent(case: Relaxation, ascent: AscentState, budget: float) -> AscentResult:
    """Update the multipliers for some rounds, and evaluate the dual at their average."""
    schedule, multipliers, average, minimizers = ascent[:4]
    task_count, edge_count = len(case.graph.work), len(multipliers.flow)
    cost = np.empty((task_count, CANDIDATES))
    best_bound, work = 0.0, 0.0
    demand = _compute_demand(case, schedule, multipliers, cost)
    for _round in range(_ROUNDS):
        insert_candidates(case, schedule, minimizers, cost, average.flow)
        for _step in range(_MULTIPLIER_STEPS):
            previous_demand = demand
            demand = _compute_demand(case, schedule, multipliers, cost)
            update_flows(
                case, schedule, cost, multipliers.flow, average.flow, _STEP_SCALE * demand.power_w
            )
            update_exemptions(case, schedule, multipliers.flow)
            _adjust_capacity_multipliers(
                case,
                multipliers.capacity_multiplier,
                demand.knot,
                previous_demand.knot,
                demand.power_w,
            )
            _update_average(average.capacity_multiplier, multipliers.capacity_multiplier)
            rate = _WEIGHT_RATE / max(demand.core_fraction / _TYPICAL_CORE_FRACTION, 1.0)
            for voltage in case.voltages:
                _adjust_weights(
                    multipliers.weight[voltage],
                    demand.interval[voltage],
                    previous_demand.interval[voltage],
                    rate,
                )
                _update_average(average.weight[voltage], multipliers.weight[voltage])
        bound, start_count = evaluate_dual(case, average, minimizers)
        if bound > best_bound:
            best_bound = bound
        work += _MULTIPLIER_STEPS * FLOW_STEPS * (_TASK_WORK * task_count + _EDGE_WORK * edge_count)
        work += _START_WORK * start_count
        if work > budget:
            break
    return AscentResult(best_bound, work, _compute_burstiness(demand.interval))


@kernel
def _compute_demand(
    case: Relaxation, schedule: FractionalSchedule, multipliers: LagrangeMultipliers, cost: Floats
) -> _Demand:
    """Fill `cost` for each candidate, and return the schedule's demand for cores."""
    modes, profile = case.modes, build_weight_profile(case, multipliers)
    by_knot, by_interval = (
        np.zeros(len(multipliers.capacity_multiplier)),
        np.zeros(multipliers.weight.shape),
    )
    dynamic_cost = static_cost = busy_time = 0.0
    for task, work in enumerate(case.graph.work):
        for candidate in range(CANDIDATES):
            mode, fraction = schedule.mode[task, candidate], schedule.fraction[task, candidate]
            start, finish = schedule.start[task, candidate], schedule.finish[task, candidate]
            voltage, core_cost = (
                modes.voltage[mode],
                get_core_cost(modes, multipliers.capacity_multiplier, mode),
            )
            weighted_time = integrate_weight(profile, voltage, start, finish)
            cost[task, candidate] = work * modes.work_w[mode] + core_cost * weighted_time
            if fraction == 0:
                continue
            dynamic_cost += fraction * work * modes.work_w[mode]
            static_cost += fraction * core_cost * (finish - start)
            busy_time += fraction * (finish - start)
            by_knot[modes.knot[mode]] += fraction * weighted_time * (1 - modes.knot_offset[mode])
            by_knot[modes.knot[mode] + 1] += fraction * weighted_time * modes.knot_offset[mode]
            last = min(find_interval(profile, finish) + 1, multipliers.weight.shape[1])
            for interval_index in range(find_interval(profile, start), last):
                overlap = min(finish, (interval_index + 1) * profile.interval) - max(
                    start, interval_index * profile.interval
                )
                by_interval[voltage, interval_index] += fraction * core_cost * overlap
    total = dynamic_cost + static_cost
    return _Demand(by_knot, by_interval, total / busy_time, static_cost / total)


@inline
def _adjust_capacity_multipliers(
    case: Relaxation,
    capacity_multiplier: Floats,
    current_demand: Floats,
    previous_demand: Floats,
    power_w: float,
) -> None:
    """Raise the multiplier of classes with excess demand, extrapolated by one step.

    Tiny differences move many tasks between classes, so only the joint step may be large.
    """
    weighted_demand = weighted_supply = 0.0
    for knot in range(len(capacity_multiplier)):
        weighted_demand += capacity_multiplier[knot] * (
            2 * current_demand[knot] - previous_demand[knot]
        )
        weighted_supply += capacity_multiplier[knot] * case.modes.knot_cores[knot] * case.latest_end
    joint_factor = (
        np.exp(_JOINT_CAPACITY_RATE * min(weighted_demand / weighted_supply - 1, 1.0))
        if weighted_supply
        else 1.0
    )
    for knot in range(len(capacity_multiplier)):
        supply = case.modes.knot_cores[knot] * case.latest_end
        if supply > 0:
            excess = min(
                max(2 * current_demand[knot] - previous_demand[knot], 0.0) / supply - 1, _MAX_EXCESS
            )
            capacity_multiplier[knot] = max(
                capacity_multiplier[knot] * joint_factor + _CAPACITY_STEP * power_w * excess, 0.0
            )


@inline
def _adjust_weights(
    weight: Floats, current_demand: Floats, previous_demand: Floats, rate: float
) -> None:
    """Move a voltage's static energy towards the intervals that need most cores."""
    peak = total = 0.0
    for interval_index in range(len(weight)):
        peak = max(peak, current_demand[interval_index], previous_demand[interval_index])
    if peak == 0:
        return
    for interval_index in range(len(weight)):
        weight[interval_index] *= np.exp(
            rate * (2 * current_demand[interval_index] - previous_demand[interval_index]) / peak
        )
        total += weight[interval_index]
    for interval_index in range(len(weight)):
        weight[interval_index] = max(weight[interval_index] * len(weight) / total, _MIN_WEIGHT)


@inline
def _update_average(average: Floats, values: Floats) -> None:
    for index in range(len(average)):
        average[index] += _AVERAGING * (values[index] - average[index])


@inline
def _compute_burstiness(demand: Floats) -> float:
    peak_total = total = 0.0
    for voltage in range(len(demand)):
        peak = 0.0
        for interval_demand in demand[voltage]:
            peak, total = max(peak, interval_demand), total + interval_demand
        peak_total += peak * demand.shape[1]
    return peak_total / total if total else 1.0

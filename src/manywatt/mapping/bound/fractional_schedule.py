"""A fractional schedule: each task mixes a few candidates. It only guides the multipliers."""

from typing import NamedTuple

import numpy as np

from manywatt.arrays import Floats, Ints
from manywatt.compiled import inline, kernel
from manywatt.mapping.bound.certificate import Relaxation, TaskMinimizers, add_flows

CANDIDATES = 6
FLOW_STEPS = 10
_AVERAGING = 0.02
_MIN_DEGREE = 0.5
_EXEMPTION_RATE = 0.3


class FractionalSchedule(NamedTuple):
    """Each task's candidates, whose fractions add up to 1, and each gap's exempt fraction."""

    mode: Ints
    start: Floats
    finish: Floats
    fraction: Floats
    exemption: Floats


def create_schedule(task_count: int, edge_count: int) -> FractionalSchedule:
    """Two equal fractions per task, which `restrict_schedule` starts earliest and latest."""
    start, finish, fraction = np.zeros((3, task_count, CANDIDATES))
    start[:, 0] = 1
    fraction[:, :2] = 0.5
    return FractionalSchedule(
        np.full((task_count, CANDIDATES), -1, np.int32),
        start,
        finish,
        fraction,
        np.ones(edge_count),
    )


def restrict_schedule(schedule: FractionalSchedule, case: Relaxation) -> FractionalSchedule:
    """A copy in which the candidates that the case forbids have moved to its fastest mode."""
    modes, work = case.modes, case.graph.work[:, None]
    release, due = case.windows.release[:, None], case.windows.due[:, None]
    is_allowed = np.isin(modes.voltage, case.voltages)[schedule.mode] & (schedule.mode >= 0)
    is_within_window = work * modes.inverse_speed[schedule.mode] <= due - release
    mode = np.where(is_allowed & is_within_window, schedule.mode, np.int32(case.fastest_mode))
    duration = work * modes.inverse_speed[mode]
    start = np.maximum(np.minimum(schedule.start, due - duration), release)
    return FractionalSchedule(
        mode, start, start + duration, schedule.fraction.copy(), schedule.exemption.copy()
    )


@kernel
def insert_candidates(
    case: Relaxation,
    schedule: FractionalSchedule,
    minimizers: TaskMinimizers,
    cost: Floats,
    flow: Floats,
) -> None:
    """Each task's minimizer replaces its costliest unused candidate, or else its least used."""
    inflow, outflow = np.zeros(len(cost)), np.zeros(len(cost))
    add_flows(case.graph, flow, inflow, outflow)
    for task in range(len(cost)):
        mode, start = minimizers.mode[task], minimizers.start[task]
        slot, min_fraction, max_reduced_cost = 0, np.inf, -np.inf
        for candidate in range(CANDIDATES):
            if schedule.mode[task, candidate] == mode and schedule.start[task, candidate] == start:
                slot = candidate
                break
            fraction = schedule.fraction[task, candidate]
            reduced_cost = (
                outflow[task] * schedule.finish[task, candidate]
                - inflow[task] * schedule.start[task, candidate]
            )
            reduced_cost += cost[task, candidate]
            if fraction < min_fraction or (
                fraction == min_fraction and reduced_cost > max_reduced_cost
            ):
                slot, min_fraction, max_reduced_cost = candidate, fraction, reduced_cost
        schedule.mode[task, slot], schedule.start[task, slot] = mode, start
        schedule.finish[task, slot] = start + case.graph.work[task] * case.modes.inverse_speed[mode]


@kernel
def update_flows(
    case: Relaxation,
    schedule: FractionalSchedule,
    cost: Floats,
    flow: Floats,
    average: Floats,
    step_scale: float,
) -> None:
    """Primal-dual steps (Chambolle and Pock, doi:10.1007/s10851-010-0251-1) on the precedence.

    Tasks move against the flows, and an edge's flow grows while its two tasks overlap.
    """
    graph, task_count = case.graph, len(cost)
    inflow, outflow = np.zeros(task_count), np.zeros(task_count)
    extrapolated_start, extrapolated_finish = np.empty(task_count), np.empty(task_count)
    add_flows(graph, flow, inflow, outflow)
    for _ in range(FLOW_STEPS):
        for task in range(task_count):
            curvature = (
                step_scale * max(graph.in_degree[task], _MIN_DEGREE),
                step_scale * max(graph.out_degree[task], _MIN_DEGREE),
                step_scale * graph.work[task] ** 2 / 4,
            )
            extrapolated_start[task], extrapolated_finish[task] = _update_fractions(
                schedule, cost, task, (-inflow[task], outflow[task]), curvature
            )
            inflow[task] = outflow[task] = 0.0
        for edge in range(len(graph.source)):
            source, target = graph.source[edge], graph.target[edge]
            gap = case.windows.gap[edge] * (1 - schedule.exemption[edge])
            overlap = extrapolated_finish[source] + gap - extrapolated_start[target]
            flow[edge] = new_flow = max(flow[edge] + step_scale / 2 * overlap, 0.0)
            average[edge] += _AVERAGING * (new_flow - average[edge])
            outflow[source] += new_flow
            inflow[target] += new_flow


@inline
def _update_fractions(
    schedule: FractionalSchedule,
    cost: Floats,
    task: int,
    gradient: tuple[float, float],
    curvature: tuple[float, float, float],
) -> tuple[float, float]:
    """Shift each fraction to the best other candidate; return the extrapolated mean times.

    `gradient` and the first two of `curvature` are for the start and the finish; the third
    is for a fraction.
    """
    starts, finishes, fraction = (
        schedule.start[task],
        schedule.finish[task],
        schedule.fraction[task],
    )
    start = finish = start_change = finish_change = 0.0
    for candidate in range(CANDIDATES):
        start += fraction[candidate] * starts[candidate]
        finish += fraction[candidate] * finishes[candidate]
    for candidate in range(CANDIDATES):
        if fraction[candidate] == 0:
            continue
        start_gradient, finish_gradient = (
            gradient[0] + curvature[0] * start_change,
            gradient[1] + curvature[1] * finish_change,
        )
        best_other, best_gain, step_size = candidate, 0.0, 0.0
        for other_candidate in range(CANDIDATES):
            start_difference, finish_difference = (
                starts[other_candidate] - starts[candidate],
                finishes[other_candidate] - finishes[candidate],
            )
            descent = (
                cost[task, candidate]
                - cost[task, other_candidate]
                - start_gradient * start_difference
                - finish_gradient * finish_difference
            )
            if descent > 0:
                unconstrained_step = descent / (
                    curvature[0] * start_difference**2
                    + curvature[1] * finish_difference**2
                    + curvature[2]
                )
                if descent * unconstrained_step > best_gain:
                    best_other, best_gain, step_size = (
                        other_candidate,
                        descent * unconstrained_step,
                        min(unconstrained_step, fraction[candidate]),
                    )
        fraction[candidate] -= step_size
        fraction[best_other] += step_size
        start_change += step_size * (starts[best_other] - starts[candidate])
        finish_change += step_size * (finishes[best_other] - finishes[candidate])
    return start + 2 * start_change, finish + 2 * finish_change


@kernel
def update_exemptions(case: Relaxation, schedule: FractionalSchedule, flow: Floats) -> None:
    """One incoming and one outgoing gap of a task are exempt: prefer the edges with most flow."""
    graph, exemption, task_count = case.graph, schedule.exemption, len(case.graph.work)
    inflow, outflow = np.zeros(task_count), np.zeros(task_count)
    add_flows(graph, flow, inflow, outflow)
    for edge in range(len(flow)):
        if flow[edge] > 0:
            max_flow = max(outflow[graph.source[edge]], inflow[graph.target[edge]])
            exemption[edge] += _EXEMPTION_RATE * flow[edge] / max_flow
    exemption_in, exemption_out = np.zeros(task_count), np.zeros(task_count)
    add_flows(graph, exemption, exemption_in, exemption_out)
    for edge in range(len(flow)):
        exemption[edge] /= max(
            exemption_out[graph.source[edge]], exemption_in[graph.target[edge]], 1.0
        )

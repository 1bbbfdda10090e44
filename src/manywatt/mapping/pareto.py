"""The least energy over a range of deadlines, periods or temperature limits."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, get_args

import numpy as np
lazy import polars as pl

from manywatt.errors import InputError
from manywatt.graphs import find_critical_cycle
from manywatt.mapping.evaluation.design import Design
from manywatt.mapping.evaluation.ranking import compute_rank
from manywatt.mapping.mapper import Method, map_graph
from manywatt.mapping.model.cost_model import gather_task_costs
from manywatt.mapping.model.problem import Problem
from manywatt.mapping.problem_setup import (
    compute_full_speed_makespan,
    limit_temperature,
    validate_time,
)
from manywatt.mapping.result import MappingResult
from manywatt.mapping.solvers.heft import find_fastest_points
from manywatt.progress import Progress, ignore_progress

Axis = Literal["deadline", "throughput", "temperature"]
MAX_POINTS = 200
_TIME_RANGE = 6.0  # At six times the shortest time, the lowest level is fast enough.
_PERIOD_MARGIN = 1.25  # No schedule packs its cores perfectly.
_COOLEST_RISE_FRACTION = 0.5
_NO_LIMIT_K = 1e6


@dataclass(frozen=True, eq=False, repr=False)
class Curve:
    """A point for each value of the constraint `axis`, the tightest first."""

    points: tuple[MappingResult, ...]
    axis: Axis = "deadline"

    @property
    def designs(self) -> list[Design]:
        return [point.design for point in self.points]

    def table(self) -> pl.DataFrame:
        """A row for each point. With a yield target, `mean_energy_j` is the mean over dies."""
        optional = ("lower_bound_j", "timing_yield", "lowest_voltage", "highest_voltage")
        types = dict.fromkeys(optional, pl.Float64) | {"misses": pl.String}
        return pl.DataFrame([*map(_build_row, self.points)], schema_overrides=types)


def pareto_curve(
    problem: Problem,
    points: int = 8,
    *,
    against: Axis | None = None,
    shortest_s: float | None = None,
    longest_s: float | None = None,
    coolest_k: float | None = None,
    method: Method | None = None,
    peak_power_w: float | None = None,
    effort: float = 1.0,
    yield_target: float | None = None,
    workers: int | None = None,
    progress: Progress = ignore_progress,
) -> Curve:
    """Map a problem at several values of one constraint. The others stay as the problem has them.

    Args:
        problem: The result of `pose`.
        points: The number of values, from 2 to 200.
        against: "deadline", "throughput" or "temperature". The default is "throughput" for a
            problem with a period, and otherwise "deadline".
        shortest_s: The tightest deadline or period. The default is the makespan at full speed,
            or 1.25 times a lower bound on the period. Times are spaced geometrically.
        longest_s: The loosest one. The default is six times the shortest. A deadline or a
            period that the problem states is the default of one of the two ends.
        coolest_k: The tightest temperature limit. The default is half the rise above ambient of
            the design without a limit, whose temperature is the loosest.
        method: As for `map_graph`, and so are the remaining arguments.
    """
    axis = against or ("throughput" if problem.period_s else "deadline")
    if axis not in get_args(Axis):
        raise InputError(f"against is {axis!r}, but must be {', '.join(get_args(Axis))}.")
    if not 2 <= points <= MAX_POINTS:
        raise InputError(f"the curve has {points} points, but needs from 2 to {MAX_POINTS}.")
    if (shortest_s or longest_s) if axis == "temperature" else coolest_k:
        raise InputError(f"the range given is not one of {axis}.")
    has_yield = yield_target or (problem.is_population and method in (None, "optimize"))
    solve = partial(
        map_graph,
        method=method,
        peak_power_w=peak_power_w,
        effort=effort,
        yield_target=yield_target,
        dies=None if has_yield else 0,
        workers=workers,
    )
    if axis == "temperature":
        problems = _vary_temperature(problem, points, coolest_k, solve)
    else:
        problems = _vary_time(problem, points, axis, shortest_s, longest_s)
    curve: list[MappingResult] = []
    for point_problem in problems:
        progress("Points", len(curve), points)
        point = solve(point_problem)
        curve.append(
            _reuse_if_better(point, curve[-1]) if curve and axis != "throughput" else point
        )
    return Curve(tuple(curve), axis)


def _vary_time(
    problem: Problem, count: int, axis: Axis, shortest_s: float | None, longest_s: float | None
) -> list[Problem]:
    noun = "deadline" if axis == "deadline" else "period"
    if axis == "deadline":
        fastest_s = compute_full_speed_makespan(problem)
    else:
        fastest_s = _PERIOD_MARGIN * _compute_period_bound(problem)
    stated_s = problem.deadline_s if axis == "deadline" else problem.period_s or math.inf
    if math.isfinite(stated_s) and not (axis == "deadline" and problem.has_default_deadline):
        if longest_s is None and stated_s > (shortest_s or fastest_s):
            longest_s = stated_s
        elif shortest_s is None and stated_s <= fastest_s:
            shortest_s = stated_s
    shortest_s = fastest_s if shortest_s is None else shortest_s
    longest_s = _TIME_RANGE * max(fastest_s, shortest_s) if longest_s is None else longest_s
    validate_time(shortest_s, noun)
    validate_time(longest_s, noun)
    if shortest_s >= longest_s:
        raise InputError(
            f"the longest {noun}, {longest_s:g} s, must be above the shortest, {shortest_s:g} s."
        )
    times_s = np.geomspace(shortest_s, longest_s, count).tolist()
    if axis == "deadline":
        return [replace(problem, deadline_s=time_s) for time_s in times_s]
    deadline_s = math.inf if problem.has_default_deadline else problem.deadline_s
    return [replace(problem, period_s=time_s, deadline_s=deadline_s) for time_s in times_s]


def _compute_period_bound(problem: Problem) -> float:
    """The longest task, the load on each core or the critical cycle, at the fastest points."""
    costs, tasks = problem.costs, np.arange(problem.graph.task_count)[:, None]
    cores = costs.clusters.core_start[:-1]
    duration = gather_task_costs(costs, tasks, cores, find_fastest_points(costs))[0].min(axis=1)
    cycle = find_critical_cycle(problem.graph, duration)
    limits = duration.max(), duration.sum() / problem.chip.core_count, cycle[0] if cycle else 0.0
    return float(max(limits)) / costs.ticks_per_s


def _vary_temperature(
    problem: Problem, count: int, coolest_k: float | None, solve: Callable[[Problem], MappingResult]
) -> list[Problem]:
    loosest = limit_temperature(problem, problem.constraints.max_temperature_k or _NO_LIMIT_K)
    hottest_k = problem.constraints.max_temperature_k or solve(loosest).design.peak_temperature_k
    if hottest_k is None or loosest.package is None or math.isinf(hottest_k):
        raise InputError("every design found is in thermal runaway, so there is no curve.")
    ambient_k = loosest.package.ambient_k
    coolest_k = coolest_k or ambient_k + _COOLEST_RISE_FRACTION * (hottest_k - ambient_k)
    if coolest_k >= hottest_k:
        raise InputError(
            f"the coolest limit, {coolest_k:g} K, must be below the hottest, {hottest_k:g} K."
        )
    return [
        limit_temperature(loosest, limit_k)
        for limit_k in np.linspace(coolest_k, hottest_k, count).tolist()
    ]


def _reuse_if_better(point: MappingResult, tighter: MappingResult) -> MappingResult:
    """`point`, or a copy with the design of `tighter` if that ranks higher on its problem."""
    deadline_s, replayed = point.design.deadline_s, tighter.replay
    if replayed and point.problem.graph.deadline_s is None and not point.problem.period_s:
        lateness_s = np.minimum(
            replayed.lateness_s, np.maximum(replayed.makespan_s - deadline_s, 0.0)
        )
        replayed = replace(replayed, deadline_s=deadline_s, lateness_s=lateness_s)
    if replayed:
        limit_k = point.problem.constraints.max_temperature_k or math.inf
        replayed = replace(replayed, max_temperature_k=limit_k)
    design = replace(
        tighter.design,
        deadline_s=deadline_s,
        lower_bound_j=point.design.lower_bound_j,
        timing_yield=replayed.timing_yield if replayed else None,
    )
    reused = replace(point, design=design, replay=replayed)
    return min(point, reused, key=lambda result: compute_rank(result.problem, result.metrics))


def _build_row(point: MappingResult) -> dict[str, object]:
    design = point.design
    voltage = design.evaluation.costs.points.voltage[design.evaluation.solution.task_point]
    has_voltage = not np.isnan(voltage).any()
    row: dict[str, object] = {
        "deadline_s": design.deadline_s,
        "energy_j": design.energy_j,
        "makespan_s": design.makespan_s,
        "meets_deadline": design.meets_deadline,
        "lower_bound_j": design.lower_bound_j,
        "cores": len(design.sites),
        "lowest_voltage": voltage.min() if has_voltage else None,
        "highest_voltage": voltage.max() if has_voltage else None,
        "timing_yield": design.timing_yield,
        "peak_power_w": design.peak_power_w,
        "misses": " and ".join(point.misses) or None,
    }
    if point.yield_target:
        row["mean_energy_j"] = point.metrics.energy_j
    if design.period_s:
        row |= {"period_s": design.period_s, "throughput_hz": 1 / design.period_s}
    if design.package:
        row["max_temperature_k"] = point.problem.constraints.max_temperature_k
        row["peak_temperature_k"] = design.peak_temperature_k
    return row

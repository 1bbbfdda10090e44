"""Text summaries of designs for the terminal and reports. It does not import Matplotlib."""

import math
from collections.abc import Iterator

from manywatt.mapping import Design, MappingResult, Problem, Replay, Sweep
from manywatt.mapping.evaluation.ranking import compute_objective
from manywatt.mapping.result import Baseline, list_misses
from manywatt.mapping.summary import list_late_tasks
from manywatt.report.units import format_celsius, format_count, format_percent, format_quantity
lazy from manywatt.mapping import Curve

_LOW_YIELD = 0.9
_LISTED_TASKS = 3
_OBJECTIVE_UNITS = {"energy": "J", "edp": "J s", "makespan": "s"}
_VIOLATION_LABELS = {
    "deadline": "late",
    "period": "late",
    "peak power": "over the power cap",
    "temperature": "too hot",
    "yield": "below the yield",
}


def describe_problem(problem: Problem) -> list[str]:
    """Return sentences on the size, platform, unit conversions and assumptions of `problem`."""
    graph, chip, mesh = problem.graph, problem.chip, problem.chip.mesh
    network = "an ideal network" if problem.noc == "ideal" else "network contention"
    platform = f"{mesh.columns} x {mesh.rows} x {mesh.layers} cores with {network}"
    if not chip.is_mesh:
        clusters = format_count(len(chip.clusters), "cluster")
        dvfs = "static" if problem.dvfs == "static" else "per-task"
        platform = (
            f"{format_count(chip.core_count, 'core')} in {clusters}, with {dvfs} DVFS and {network}"
        )
    size = f"{format_count(graph.task_count, 'task')} and {format_count(graph.edge_count, 'edge')}"
    return [
        f"{size}, simulated on {platform}.",
        *graph.notes,
        *([chip.describe_leakage()] if problem.package else []),
    ]


def compare_values(value: float, other: float) -> str:
    """`compare_values(3, 4)` is "25.0% less than"."""
    change = value / other - 1 if other else 0.0
    if abs(change) < 5e-4:
        return "equal to"
    return f"{abs(change):.1%} {'less' if change < 0 else 'more'} than"


def list_baselines(result: MappingResult) -> dict[str, Baseline]:
    """Return the baselines of `result` whose method differs from the design's, by label."""
    full_speed, best = result.baselines["full speed"], result.baselines["best"]
    labeled = {"nominal" if result.sweep else "the top frequency": full_speed}
    if result.sweep and len(result.sweep.runs) > 1:
        labeled[f"the best of {len(result.sweep.runs)}"] = best
    elif not result.sweep and best.method != full_speed.method:
        labeled["the lowest feasible frequency" if result.problem.period_s else "slowed HEFT"] = (
            best
        )
    return {
        label: baseline
        for label, baseline in labeled.items()
        if baseline.method != result.design.method
    }


def compare_with_baseline(result: MappingResult, baseline: Baseline) -> str:
    """Compare `result` with `baseline`: on the objective for the best one, else on energy."""
    is_best = baseline is result.baselines["best"]
    objective = result.problem.objective if is_best else "energy"
    value, reference = (
        compute_objective(objective, metrics.energy_j, metrics.makespan_s)
        for metrics in (result.metrics, baseline.metrics)
    )
    details = [baseline.method] if is_best and result.sweep else []
    if violations := describe_violations(result, baseline):
        details.append(f"which is {violations}")
    elif result.yield_target and is_best:
        details.append("for the same yield")
    reference_text = format_quantity(reference, _OBJECTIVE_UNITS[objective])
    text = f"{compare_values(value, reference)} {reference_text}"
    return f"{text} ({', '.join(details)})" if details else text


def describe_violations(result: MappingResult, baseline: Baseline) -> str:
    """Describe the constraints that `baseline` violates, or return "" if there are none."""
    return " and ".join(
        _VIOLATION_LABELS[name] for name in list_misses(result.problem, baseline.metrics)
    )


def describe_timing_target(design: Design) -> str:
    """Describe the timing constraints that `design` violates, or all if it violates none."""
    late_count = len(list_late_tasks(design, design.graph.deadline_s))
    has_task_deadlines = design.graph.deadline_s is not None
    targets = {}
    if design.period_s:
        targets[f"its period of {format_quantity(design.period_s, 's')}"] = design.overrun_s > 0
    if has_task_deadlines:
        targets[
            format_count(late_count, "task deadline") if late_count else "its task deadlines"
        ] = late_count > 0
    if math.isfinite(design.deadline_s) and not (
        late_count or (has_task_deadlines and design.meets_deadline)
    ):
        is_late = design.makespan_s > design.deadline_s and not design.meets_deadline
        targets[f"its deadline of {format_quantity(design.deadline_s, 's')}"] = is_late
    return (
        " and ".join([name for name, is_missed in targets.items() if is_missed] or targets)
        or "its constraints"
    )


def describe_misses(result: MappingResult) -> str:
    """Describe the constraints that `result` violates, with their limits."""
    limits, timing = result.problem.constraints, describe_timing_target(result.design)
    targets = {
        "deadline": timing,
        "period": timing,
        "peak power": f"its peak power of {format_quantity(limits.peak_power_w or 0, 'W')}",
        "temperature": f"its temperature limit of {format_celsius(limits.max_temperature_k or 0)}",
        "yield": f"its yield of {format_percent(limits.yield_target or 0)}",
    }
    if result.design.peak_temperature_k == math.inf:
        targets["temperature"] = "a stable temperature: it is in thermal runaway"
    return " and ".join(targets[name] for name in result.misses)


def list_timing_fields(design: Design) -> Iterator[tuple[str, str]]:
    if design.period_s:
        period = f"{format_quantity(design.horizon_s, 's')}, or {1 / design.horizon_s:.4g} a second"
        yield (
            "Period",
            period
            + f"; {format_quantity(design.period_s, 's')} is required" * (design.overrun_s > 0),
        )
    makespan = format_quantity(design.makespan_s, "s")
    if math.isfinite(design.deadline_s):
        late_s = design.makespan_s - design.deadline_s
        outcome = (
            "within"
            if design.meets_deadline or late_s <= 0
            else f"{format_quantity(late_s, 's')} past"
        )
        makespan += f", {outcome} the deadline of {format_quantity(design.deadline_s, 's')}"
    yield "Latency" if design.period_s else "Makespan", makespan
    for label, deadline_s in (
        ("Task deadlines", design.graph.deadline_s),
        ("Soft deadlines", design.graph.soft_deadline_s),
    ):
        if deadline_s is not None:
            late_tasks, deadline_count = (
                list_late_tasks(design, deadline_s),
                int((deadline_s < math.inf).sum()),
            )
            names = ", ".join(
                late_tasks[:_LISTED_TASKS] + ["..."] * (len(late_tasks) > _LISTED_TASKS)
            )
            yield (
                label,
                f"{len(late_tasks):,} of {deadline_count:,} missed: {names}"
                if late_tasks
                else f"all {deadline_count:,} met",
            )
    if design.period_s and len(buffer_bytes := design.buffer_bytes):
        total, largest = (
            format_quantity(size, "B") for size in (buffer_bytes.sum(), buffer_bytes.max())
        )
        yield "Buffers", f"{total} in all, {largest} on one edge at most"


def describe_yield(replay: Replay) -> str:
    low, high = map(format_percent, replay.yield_interval)
    fraction, dies = format_percent(replay.timing_yield), format_count(replay.dies, "other die")
    scope = ", within the temperature limit too" if math.isfinite(replay.max_temperature_k) else ""
    return f"{fraction} of {dies} (95% interval {low} to {high}){scope}"


def advise_on_yield(result: MappingResult) -> str | None:
    """Return a hint if `result` meets its deadline but has a yield below `_LOW_YIELD`."""
    is_for_one_die = result.yield_target is None and result.design.meets_deadline
    if is_for_one_die and result.replay and result.replay.timing_yield < _LOW_YIELD:
        return "This design is for one die. --yield 0.95 designs for 95% of them."
    return None


def summarize_sweep(sweep: Sweep) -> str:
    target, best_j = describe_timing_target(sweep.design()), sweep.runs[sweep.best].energy_j
    target = target.replace("its ", "the ")
    if not sweep.meets_deadline.any():
        return f"No configuration meets {target}. {sweep.best} comes closest."
    if misses := sweep.misses[sweep.best]:
        missed = " and the ".join(misses)
        return f"No configuration is feasible. The best, {sweep.best}, misses the {missed}."
    return (
        f"{sweep.best} is best: {format_quantity(best_j, 'J')}, "
        f"{compare_values(best_j, sweep.nominal.energy_j)} nominal. {sweep.meets_deadline.sum()} "
        f"of {len(sweep.runs)} configurations meet {target}."
    )


def format_axis_value(curve: Curve, point: MappingResult) -> str:
    """Format the value at `point` of the constraint that `curve` varies."""
    if curve.axis == "temperature":
        return format_celsius(point.problem.constraints.max_temperature_k or 0)
    time_s = point.problem.deadline_s if curve.axis == "deadline" else point.problem.period_s
    return format_quantity(time_s or 0, "s")


def summarize_curve(curve: Curve) -> str:
    noun = {"deadline": "deadline", "throughput": "period", "temperature": "limit"}[curve.axis]
    if not (feasible := [point for point in curve.points if not point.misses]):
        return f"No design meets its targets at any of these {noun}s."
    tightest, lowest = feasible[0], min(feasible, key=lambda point: point.metrics.energy_j)
    summary = (
        f"The curve's tightest {noun} that is met, {format_axis_value(curve, tightest)}, takes "
        f"{format_quantity(tightest.metrics.energy_j, 'J')}."
    )
    if lowest is tightest:
        return summary
    saving = 1 - lowest.metrics.energy_j / tightest.metrics.energy_j
    return f"{summary} Allowing {format_axis_value(curve, lowest)} saves {saving:.1%} of that."

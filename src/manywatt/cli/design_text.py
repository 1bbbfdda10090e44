"""Terminal output for a mapping result."""

import math
from collections.abc import Iterator

from manywatt.cli.common import align_columns
from manywatt.mapping import Design, Energy, MappingResult, Replay
from manywatt.report.mapping_tables import tabulate_cores
from manywatt.report.mapping_text import (
    advise_on_yield,
    compare_with_baseline,
    describe_misses,
    describe_problem,
    describe_yield,
    list_baselines,
    list_timing_fields,
)
from manywatt.report.units import format_celsius, format_count, format_percent, format_quantity

_RELATIVE_TOLERANCE = 1e-12


def describe_result(result: MappingResult) -> list[str]:
    header, rows = tabulate_cores(result.design)
    return [
        _format_headline(result),
        "",
        *align_columns(_list_summary_rows(result)),
        "",
        *align_columns([header, *rows]),
        "",
        *describe_problem(result.problem),
    ]


def describe_energy(energy: Energy) -> str:
    parts = (
        f"{name.removesuffix('_j')} {format_quantity(part_j, 'J')}"
        for name, part_j in energy._asdict().items()
        if abs(part_j) > _RELATIVE_TOLERANCE * energy.total_j
    )
    return f"{format_quantity(energy.total_j, 'J')}: {', '.join(parts)}"


def _format_headline(result: MappingResult) -> str:
    design, metrics = result.design, result.metrics
    text = f"{design.method}: {format_quantity(metrics.energy_j, 'J')}"
    text += " a period" if design.period_s else ""
    if result.problem.objective != "energy":
        text += f" in {format_quantity(metrics.makespan_s, 's')}"
    text += f" on {format_count(len(design.sites), 'core')}"
    if result.yield_target and result.replay:
        text += ", on average over dies"
    if result.misses:
        return f"{text}, but it MISSES {describe_misses(result)}."
    if result.gap is not None:
        return f"{text}, within {math.ceil(1000 * result.gap) / 10:g}% of optimal."
    if result.yield_target and result.replay:
        return f"{text}; {format_percent(result.replay.timing_yield)} of them meet the deadline."
    return f"{text}."


def _list_summary_rows(result: MappingResult) -> Iterator[tuple[str, str]]:
    design, replay = result.design, result.replay
    comparisons = [
        (f"Against {label}", compare_with_baseline(result, baseline))
        for label, baseline in list_baselines(result).items()
    ]
    if result.yield_target and replay:
        yield from _list_distribution_rows(replay)
        yield from comparisons
        yield "Timing yield", describe_yield(replay)
        yield "On the sampled die", describe_energy(design.energy)
        yield from _list_design_rows(design)
        return
    yield "Energy", describe_energy(design.energy)
    yield from comparisons
    yield from _list_design_rows(design)
    if replay:
        yield "Timing yield", describe_yield(replay)
        if advice := advise_on_yield(result):
            yield "", advice
        yield from _list_distribution_rows(replay)


def _list_design_rows(design: Design) -> Iterator[tuple[str, str]]:
    if design.lower_bound_j == math.inf:
        subject = "die" if design.chip.is_mesh else "chip"
        yield "Lower bound", f"no design on this {subject} can meet the timing constraints"
    elif design.lower_bound_j:
        yield "Lower bound", format_quantity(design.lower_bound_j, "J")
    average, peak = (
        format_quantity(power_w, "W") for power_w in (design.average_power_w, design.peak_power_w)
    )
    yield "Power", f"{average} on average, {peak} at the peak"
    if design.peak_temperature_k == math.inf:
        yield "Temperature", "thermal runaway; the energy leaves out the feedback"
    elif design.peak_temperature_k and design.package:
        peak, ambient = map(format_celsius, (design.peak_temperature_k, design.package.ambient_k))
        yield "Temperature", f"{peak} at the peak, with the coolant at {ambient}"
    yield "Energy-delay product", format_quantity(design.edp_js, "J s")
    yield from list_timing_fields(design)
    if (loads := design.link_loads) and len(loads.flits):
        max_utilization, mean = loads.utilization[0], loads.utilization.mean()
        yield (
            "Links",
            f"{len(loads.flits):,} used, {mean:.1%} busy on average, {max_utilization:.1%} at most",
        )


def _list_distribution_rows(replay: Replay) -> Iterator[tuple[str, str]]:
    for name, spread, unit in (
        ("Energy over dies", replay.energy_spread_j, "J"),
        ("Makespan over dies", replay.makespan_spread_s, "s"),
    ):
        if math.isfinite(spread.mean):
            mean, _, low, high = (format_quantity(value, unit) for value in spread)
            yield name, f"{mean} on average; 90% lie from {low} to {high}"

"""The pages of a design, a sweep and a trade-off curve, and their figures."""

import math
from pathlib import Path

import numpy as np

from manywatt.errors import InputError
from manywatt.mapping.evaluation.design import Design
from manywatt.mapping.evaluation.energy import Energy
from manywatt.mapping.evaluation.transient_peak import compute_temperature_trace
from manywatt.mapping.model.problem import Problem
from manywatt.mapping.pareto import Curve
from manywatt.mapping.result import MappingResult
from manywatt.mapping.solvers.five_phase.sweep import Sweep
from manywatt.report.mapping_charts import (
    draw_energy,
    draw_options,
    draw_pareto,
    draw_sweep,
    draw_yield,
)
from manywatt.report.mapping_layers import (
    LAYER_LIMIT,
    domains_figure,
    draw_links,
    draw_variation,
    temperature_figure,
)
from manywatt.report.mapping_schedule import (
    CLUSTER_LIMIT,
    draw_operating_points,
    draw_temperature_trace,
    schedule_figure,
)
from manywatt.report.mapping_tables import tabulate_cores, tabulate_curve, tabulate_sweep
from manywatt.report.mapping_text import (
    advise_on_yield,
    compare_with_baseline,
    describe_misses,
    describe_problem,
    describe_timing_target,
    describe_violations,
    describe_yield,
    list_baselines,
    list_timing_fields,
    summarize_curve,
    summarize_sweep,
)
from manywatt.report.page import Page
from manywatt.report.units import format_celsius, format_count, format_percent, format_quantity
from manywatt.studies.heat import design_heat

__all__ = [
    "domains_figure",
    "draw_energy",
    "draw_links",
    "draw_options",
    "draw_pareto",
    "draw_sweep",
    "draw_variation",
    "draw_yield",
    "schedule_figure",
    "temperature_figure",
    "write_design_report",
    "write_pareto_report",
    "write_sweep_report",
]

_LISTED_ROWS = 8
_OBJECTIVES = {"energy": "energy", "edp": "energy times delay", "makespan": "makespan"}


def write_design_report(result: MappingResult, path: str | Path) -> None:
    """Write the HTML report of `result` to `path`, replacing any existing file."""
    design = result.design
    page = Page(
        f"A design for {format_count(design.graph.task_count, 'task')}",
        _summarize_design(result),
        _build_design_metadata(result),
        warning=bool(result.misses),
    )
    page.add_text(f"{_describe_goal(result)} The method is {design.method}.")
    _add_energy(page, result)
    _add_chip(page, result)
    _add_schedule(page, design)
    _add_buffers(page, design)
    _add_temperature(page, design)
    _add_links(page, design)
    _add_yield(page, result)
    _add_assumptions(page, result.problem)
    page.write(path)


def write_sweep_report(sweep: Sweep, path: str | Path) -> None:
    """Write the HTML report of `sweep` to `path`, replacing any existing file."""
    best, deadline_met_count = sweep.design(), int(sweep.meets_deadline.sum())
    metadata = {
        "Energy of the best": format_quantity(best.energy_j, "J"),
        "Its makespan": format_quantity(best.makespan_s, "s"),
        "Energy of nominal": format_quantity(sweep.nominal.energy_j, "J"),
        "Meet the deadline": f"{deadline_met_count} of {len(sweep.configs)}",
    }
    title = f"A sweep of {format_count(best.graph.task_count, 'task')}"
    page = Page(title, summarize_sweep(sweep), metadata, warning=not deadline_met_count)
    page.add_figure(draw_sweep(sweep), "Each point is one configuration.")
    page.add_section("Which options matter")
    page.add_figure(
        draw_options(sweep),
        "Each configuration appears once in each panel, above its option for that phase. "
        "A cross misses the deadline.",
    )
    page.add_section("The best configuration")
    _add_domains(page, best)
    page.add_section("All configurations", "Best first; those that miss the deadline come last.")
    page.add_table(*tabulate_sweep(sweep))
    _add_assumptions(page, sweep.problem)
    page.write(path)


def write_pareto_report(curve: Curve, path: str | Path) -> None:
    """Write the HTML report of `curve` to `path`, replacing any existing file."""
    problem = curve.points[0].problem
    title = f"Energy against the {curve.axis} for {format_count(problem.graph.task_count, 'task')}"
    page = Page(title, summarize_curve(curve), warning=all(point.misses for point in curve.points))
    page.add_text(_describe_goal(curve.points[0]))
    page.add_figure(draw_pareto(curve), "The least energy found at each point.")
    page.add_table(*tabulate_curve(curve))
    _add_assumptions(page, problem)
    page.write(path)


def _summarize_design(result: MappingResult) -> str:
    design = result.design
    outcome = (
        f"misses {describe_misses(result)}"
        if result.misses
        else f"meets {describe_timing_target(design)}"
    )
    scope = " a period" * bool(design.period_s) + " on average over dies" * bool(
        result.yield_target and result.replay
    )
    summary = (
        f"The design {outcome}. It takes {format_quantity(result.metrics.energy_j, 'J')}{scope}."
    )
    return f"{summary} {advice}" if (advice := advise_on_yield(result)) else summary


def _build_design_metadata(result: MappingResult) -> dict[str, object]:
    design = result.design
    metadata: dict[str, object] = {
        "Mean energy" if result.yield_target else "Energy": format_quantity(
            result.metrics.energy_j, "J"
        ),
        "Latency" if design.period_s else "Makespan": format_quantity(design.makespan_s, "s"),
        "Peak power": format_quantity(design.peak_power_w, "W"),
        f"Cores, of {design.chip.core_count:,}": len(design.sites),
    }
    if design.peak_temperature_k and math.isfinite(design.peak_temperature_k):
        metadata["Peak temperature"] = format_celsius(design.peak_temperature_k)
    if result.gap is not None:
        metadata["Above the bound"] = f"{result.gap:.1%}"
    if design.timing_yield is not None:
        metadata["Timing yield"] = format_percent(design.timing_yield)
    return metadata


def _describe_goal(result: MappingResult) -> str:
    text = f"The objective is the least {_OBJECTIVES[result.problem.objective]}"
    if result.problem.constraints.peak_power_w:
        text += (
            f", within a peak of {format_quantity(result.problem.constraints.peak_power_w, 'W')}"
        )
    if limit_k := result.problem.constraints.max_temperature_k:
        text += f", at {format_celsius(limit_k)} or less"
    if result.yield_target:
        text += f", for {format_percent(result.yield_target)} of dies"
    return f"{text}."


def _add_energy(page: Page, result: MappingResult) -> None:
    design, baselines, energies = result.design, list_baselines(result), {}

    def scale_energy(energy: Energy, total_j: float) -> Energy:
        scale = total_j / energy.total_j if result.yield_target and total_j < math.inf else 1.0
        return Energy(*(scale * part_j for part_j in energy))

    for name, baseline in baselines.items():
        label, violations = name.removeprefix("the "), describe_violations(result, baseline)
        energies[label[0].upper() + label[1:] + f"\n({violations})" * bool(violations)] = (
            scale_energy(baseline.energy, baseline.metrics.energy_j)
        )
    energies["This design"] = scale_energy(design.energy, result.metrics.energy_j)
    caption, bound_j = "What the energy is spent on.", design.lower_bound_j
    if bound_j == math.inf:
        caption, bound_j = f"{caption} No design on this die can meet the timing constraints.", None
    elif bound_j:
        caption += " No feasible design can take less than the lower bound."
    comparisons = (
        f"Against {name}: {compare_with_baseline(result, baseline)}."
        for name, baseline in baselines.items()
    )
    page.add_section("Energy", " ".join(comparisons))
    if result.yield_target:
        caption += " Totals are means over dies, divided as on the sampled die."
    page.add_figure(draw_energy(energies, bound_j), caption)


def _add_assumptions(page: Page, problem: Problem) -> None:
    page.add_section("Inputs and assumptions", " ".join(describe_problem(problem)))


def _add_domains(page: Page, design: Design) -> None:
    caption = "The part of the chip that is in use, by domain."
    if design.chip.mesh.layers > LAYER_LIMIT:
        caption += f" Maps show the {LAYER_LIMIT} layers with the most powered cores."
    page.add_figure(domains_figure(design), caption)
    page.add_table(*tabulate_cores(design))


def _add_chip(page: Page, result: MappingResult) -> None:
    design = result.design
    page.add_section("The chip")
    if not design.chip.is_mesh:
        page.add_table(*tabulate_cores(design))
        return
    _add_domains(page, design)
    if not design.chip.has_variation:
        return
    page.add_figure(
        draw_variation(design, result.problem.die),
        "Process variation. Blue cores are fast and leak more; red ones are slow and leak less. "
        "The line encloses the powered cores.",
    )


def _add_temperature(page: Page, design: Design) -> None:
    if not (design.chip.is_mesh or design.package):
        return
    try:
        heat = design_heat(design)
    except InputError as error:  # thermal runaway, or a mesh too long for any package
        page.add_section("Temperature", f"Not computed. {error}")
        return
    grid, package = heat.solution.grid, heat.solution.package
    cooling = "the design's package" if design.package else "HotSpot's default package"
    page.add_section(
        "Temperature",
        f"In the steady state the hottest cell reaches {format_celsius(heat.peak_k)}, on a die of "
        f"{grid.width_m * 1e3:.4g} x {grid.height_m * 1e3:.4g} mm in {cooling}, with the coolant "
        f"at {format_celsius(package.ambient_k)}. {heat.leakage_note}",
    )
    if trace := compute_temperature_trace(design.evaluation):
        caption = (
            f"The hottest cores over time. The peak is {format_celsius(float(trace.core_k.max()))}."
        )
        page.add_figure(draw_temperature_trace(design, trace), caption)
    elif design.package:
        page.add_text(
            "The schedule repeats within the die's time constant, so this holds at all times."
        )
    if design.chip.is_mesh:
        caption = "The hottest cell of each core. The last layer is next to the heat sink."
        page.add_figure(temperature_figure(design, heat.core_k), caption)
    else:
        core_k = heat.core_k[design.sites]
        rows = [
            (design.core_names[core], format_celsius(core_k[core]))
            for core in np.argsort(-core_k)[:_LISTED_ROWS]
        ]
        page.add_table(["Core", "Hottest cell"], rows)


def _add_buffers(page: Page, design: Design) -> None:
    if not design.period_s or not len(buffer_bytes := design.buffer_bytes):
        return
    names, edges = design.graph.names, design.edges
    page.add_section("Buffers", "The edges that need the most storage while iterations overlap:")
    page.add_table(
        ["From", "To", "Message (bytes)", "Buffer (bytes)"],
        (
            (
                names[edges.source[edge]],
                names[edges.target[edge]],
                edges.bytes[edge],
                buffer_bytes[edge],
            )
            for edge in np.argsort(-buffer_bytes, kind="stable")[:_LISTED_ROWS]
        ),
    )


def _add_schedule(page: Page, design: Design) -> None:
    page.add_section(
        "Schedule", " ".join(f"{name}: {value}." for name, value in list_timing_fields(design))
    )
    caption = "A bar is a task." + " Pale bars belong to other iterations." * bool(design.period_s)
    page.add_figure(schedule_figure(design), caption)
    if not design.chip.is_mesh:
        limit = f" Only the {CLUSTER_LIMIT} busiest are shown." * (
            len(design.chip.clusters) > CLUSTER_LIMIT
        )
        page.add_figure(
            draw_operating_points(design), f"The operating point of each cluster.{limit}"
        )
    page.add_text("The tasks that run longest:")
    run_s, core_names = design.finish_s - design.start_s, design.core_names
    page.add_table(
        ["Task", "Core", "Starts at", "Runs for"],
        (
            (
                design.graph.names[task],
                core_names[design.task_core[task]],
                format_quantity(design.start_s[task], "s"),
                format_quantity(run_s[task], "s"),
            )
            for task in np.argsort(-run_s, kind="stable")[:_LISTED_ROWS]
        ),
    )


def _add_links(page: Page, design: Design) -> None:
    loads = design.link_loads
    if loads is None or not len(loads.flits):
        return
    page.add_section("Link loads")
    page.add_figure(
        draw_links(design), "Each router by its busiest outgoing link. Grey sends nothing."
    )
    page.add_text(f"The busiest of the {format_count(len(loads.flits), 'link')} in use:")
    page.add_table(
        ["From (x, y, z)", "To (x, y, z)", "Flits", "In use (%)"],
        (
            (_format_site(design, source), _format_site(design, target), int(flits), 100 * fraction)
            for source, target, flits, fraction in zip(
                *(column[:_LISTED_ROWS] for column in loads), strict=True
            )
        ),
    )


def _add_yield(page: Page, result: MappingResult) -> None:
    if (replay := result.replay) is None:
        return
    text = "With the same cores, levels and task order, the deadline is met on "
    text += f"{describe_yield(replay)}."
    if dead_count := int(np.isinf(replay.makespan_s).sum()):
        text += f" On {dead_count:,} of them a core does not run at all at its voltage."
    page.add_section("Yield", text)
    if dead_count < replay.dies:
        page.add_figure(draw_yield(replay), "The design on other dies.")


def _format_site(design: Design, site: int) -> str:
    return ", ".join(str(axis[0]) for axis in design.chip.mesh.get_position(np.array([site])))

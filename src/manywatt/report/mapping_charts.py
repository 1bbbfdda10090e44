"""Charts of a design's energy and yield, of a sweep and of a trade-off curve."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from manywatt.arrays import Floats
from manywatt.errors import InputError
from manywatt.mapping.evaluation.energy import Energy
from manywatt.mapping.evaluation.monte_carlo import Replay
from manywatt.mapping.pareto import Curve
from manywatt.mapping.solvers.five_phase.config import NOMINAL, PHASES
from manywatt.mapping.solvers.five_phase.sweep import Sweep
from manywatt.report import style
from manywatt.report.axes import choose_axis_scale
from manywatt.report.units import choose_unit_scale
from manywatt.thermal.model.package import ZERO_CELSIUS_K


@style.apply_style
def draw_energy(energies: Mapping[str, Energy], lower_bound_j: float | None = None) -> Figure:
    """Draw a stacked bar of components for each of `energies`, and mark `lower_bound_j`."""
    figure, (axes,) = style.create_figure(height_inches=1.1 + 0.4 * len(energies))
    longest_j = max(lower_bound_j or 0, *(energy.total_j for energy in energies.values()))
    factor, unit = choose_unit_scale(longest_j, "J")
    components = np.array(list(energies.values())) * factor
    for name, component, end in zip(
        Energy._fields, components.T, components.cumsum(axis=1).T, strict=True
    ):
        label = name.removesuffix("_j").capitalize() if component.any() else None
        bars = axes.barh(list(energies), component, left=end - component, height=0.65, label=label)
    axes.bar_label(bars, [f"{total:.4g} {unit}" for total in components.sum(axis=1)], padding=4)
    if lower_bound_j:
        draw_marker(axes, lower_bound_j * factor, "Lower bound")
    axes.set(xlabel=f"Energy ({unit})", xlim=(0, 1.14 * longest_j * factor))
    axes.invert_yaxis()
    figure.legend(loc="outside upper center", ncols=5)
    return figure


@style.apply_style
def draw_yield(replay: Replay) -> Figure:
    """Draw histograms of the makespan and the energy over the functional dies of `replay`."""
    is_functional = np.isfinite(replay.makespan_s)
    if not is_functional.any():
        raise InputError("the design runs on none of the dies.")
    figure, (makespan_axes, energy_axes) = style.create_figure(1, 2, height_inches=2.6)
    deadlines_s = select_visible_deadlines(
        replay.deadline_s, replay.makespan_s[is_functional].max()
    )
    factor = _draw_histogram(
        makespan_axes, replay.makespan_s[is_functional], "Makespan", "s", *deadlines_s
    )
    for deadline_s in deadlines_s:
        makespan_axes.legend(handles=[draw_marker(makespan_axes, deadline_s * factor, "Deadline")])
    _draw_histogram(energy_axes, replay.energy_j[is_functional], "Energy", "J")
    return figure


@style.apply_style
def draw_sweep(sweep: Sweep) -> Figure:
    """Plot energy against makespan for `sweep`, with a detail panel that omits `nominal`."""
    figure, (overview, detail_axes) = style.create_figure(
        1, 2, height_inches=3.8, width_ratios=(1, 2)
    )
    time_factor, time_unit = choose_unit_scale(sweep.makespan_s.max(), "s")
    energy_factor, energy_unit = choose_unit_scale(sweep.energy_j.max(), "J")
    x, y = sweep.makespan_s * time_factor, sweep.energy_j * energy_factor
    names, meets_deadline = np.array(sweep.configs), sweep.meets_deadline
    for axes, is_shown in ((overview, True), (detail_axes, names != NOMINAL)):
        for label, in_group, marker, color, size in (
            ("Meets the deadline", meets_deadline, "o", style.BLUE, 14),
            ("Misses it", ~meets_deadline, "x", style.VERMILION, 14),
            (NOMINAL, names == NOMINAL, "s", style.GREY, 50),
            (f"Best: {sweep.best}", names == sweep.best, "*", style.ORANGE, 160),
        ):
            if (is_selected := in_group & is_shown).any():
                axes.scatter(
                    x[is_selected], y[is_selected], size, color, marker=marker, label=label
                )
        axes.set_xlabel(f"Makespan ({time_unit})")
        axes.locator_params("x", nbins=5)
        axes.ticklabel_format(useOffset=False)
        axes.grid()
    detail_axes.set(
        title=f"Without {NOMINAL}", xlim=detail_axes.get_xlim()
    )  # Excludes the deadline.
    overview.set(title="All configurations", ylabel=f"Energy ({energy_unit})")
    for deadline_s in select_visible_deadlines(sweep.problem.deadline_s, sweep.makespan_s.max()):
        for axes in (overview, detail_axes):
            draw_marker(axes, deadline_s * time_factor, "Deadline")
    figure.legend(*overview.get_legend_handles_labels(), loc="outside upper center", ncols=5)
    return figure


@style.apply_style
def draw_options(sweep: Sweep) -> Figure:
    """Plot the excess energy of each configuration in `sweep`, grouped by phase and option."""
    widths = [len(options) for options in PHASES.values()]
    figure, panels = style.create_figure(
        1, len(PHASES), height_inches=3, sharey=True, width_ratios=widths
    )
    excess = 100 * (sweep.energy_j / sweep.energy_j[sweep.configs.index(sweep.best)] - 1).round(9)
    meets_deadline = sweep.meets_deadline
    jitter = np.random.default_rng(0).uniform(-0.22, 0.22, len(excess))
    for axes, (phase, options) in zip(panels, PHASES.items(), strict=True):
        for position, option in enumerate(options):
            has_option = np.array([option in name.split("-") for name in sweep.configs])
            for is_selected, marker, color in (
                (has_option & meets_deadline, "o", style.BLUE),
                (has_option & ~meets_deadline, "x", style.VERMILION),
            ):
                axes.scatter(
                    position + jitter[is_selected], excess[is_selected], 7, color, marker=marker
                )
        axes.set_xticks(range(len(options)), options, size=8)
        axes.set(title=phase.replace("_", " ").capitalize(), xlim=(-0.5, len(options) - 0.5))
        axes.grid(axis="y")
    panels[0].set_ylabel("Energy above the best (%)")
    return figure


@style.apply_style
def draw_pareto(curve: Curve) -> Figure:
    """Plot energy against the varied constraint of `curve`, with any lower bounds."""
    figure, (axes,) = style.create_figure(height_inches=3.8)
    designs, energy_j = curve.designs, np.array([point.metrics.energy_j for point in curve.points])
    energy_factor, energy_unit = choose_unit_scale(energy_j.max(), "J")
    energy, (x, label) = energy_j * energy_factor, _compute_curve_axis(curve)
    bound = np.array([design.lower_bound_j or np.nan for design in designs]) * energy_factor
    missed = np.array([bool(point.misses) for point in curve.points])
    axes.plot(x[~missed], energy[~missed], "o-", label="Design")
    if missed.any():
        axes.plot(x[missed], energy[missed], "x", color=style.VERMILION, label="Missed")
    if np.isfinite(bound).any():
        axes.plot(x, bound, ".--", color=style.GREY, label="Lower bound")
    axes.set(xlabel=label, ylabel=f"Energy ({energy_unit})")
    axes.set_xscale(choose_axis_scale(x))
    axes.set_ylim(0, 1.05 * axes.get_ylim()[1])
    axes.grid()
    figure.legend(loc="outside upper center", ncols=3)
    return figure


def _compute_curve_axis(curve: Curve) -> tuple[Floats, str]:
    problems = [point.problem for point in curve.points]
    if curve.axis == "temperature":
        limit_k = np.array(
            [problem.constraints.max_temperature_k for problem in problems], np.float64
        )
        return limit_k - ZERO_CELSIUS_K, "Temperature limit (°C)"
    if curve.axis == "throughput":
        return 1 / np.array(
            [problem.period_s for problem in problems], np.float64
        ), "Iterations per second"
    factor, unit = choose_unit_scale(problems[-1].deadline_s, "s")
    return np.array([problem.deadline_s for problem in problems]) * factor, f"Deadline ({unit})"


def select_visible_deadlines(deadline_s: float, makespan_s: float) -> list[float]:
    """Return `[deadline_s]` if it is at most twice `makespan_s`, else an empty list."""
    return [deadline_s] if deadline_s <= 2 * makespan_s else []


def draw_marker(axes: Axes, position: float, label: str) -> Line2D:
    return axes.axvline(position, color=style.BLACK, linestyle="--", linewidth=1, label=label)


def _draw_histogram(
    axes: Axes, values: Floats, name: str, unit: str, *marker_positions: float
) -> float:
    """Plot `values` on a range that includes `marker_positions`; return the unit scale factor."""
    range_values = np.append(values, marker_positions)
    factor, unit = choose_unit_scale(range_values.max(), unit)
    # Dies without variation differ only by rounding, which would give zero-width bins.
    span = range_values.min() * factor * 0.999, range_values.max() * factor * 1.001
    axes.hist(values * factor, bins=30, range=span)
    axes.set(xlabel=f"{name} ({unit})", ylabel="Dies")
    axes.locator_params("x", nbins=6)
    axes.locator_params("y", integer=True)
    axes.ticklabel_format(useOffset=False)
    return factor

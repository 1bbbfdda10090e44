"""The tables that the terminal and the pages both show for mapping results."""

from collections.abc import Iterable

lazy import polars as pl

from manywatt.chip import Cluster
from manywatt.mapping import Design, MappingResult, Sweep
from manywatt.mapping.summary import summarize_clusters
from manywatt.report.mapping_text import format_axis_value
from manywatt.report.units import format_celsius, format_percent, format_quantity
lazy from manywatt.mapping import Curve

Table = tuple[list[str], list[list[str]]]
_LISTED_POINTS = 4


def format_point(cluster: Cluster, index: int) -> str:
    point = cluster.operating_points[index]
    return (
        format_quantity(point.frequency_hz, "Hz")
        if point.frequency_hz
        else point.name or str(index)
    )


def tabulate_cores(design: Design) -> Table:
    """Return a table with a row for each voltage domain or cluster of `design`."""
    if design.chip.is_mesh:
        return _build_table(
            {
                "Domain": f"{domain.voltage:g} V",
                "Clock": format_quantity(domain.frequency * design.chip.core.nominal_hz, "Hz"),
                "Cores": f"{domain.cores:,}",
                "Tasks": f"{domain.tasks:,}",
                "Busy": f"{domain.utilization:.0%}",
            }
            for domain in design.domains
        )
    return _build_table(
        {
            "Cluster": cluster.name,
            "Cores": f"{row['cores']:,} of {cluster.core_count:,}",
            "Tasks": f"{row['tasks']:,}",
            "Busy": f"{row['utilization']:.0%}" if row["cores"] else "",
            "Operating points": _format_points(cluster, row["operating_points"]),
        }
        for cluster, row in zip(design.chip.clusters, summarize_clusters(design), strict=True)
    )


def tabulate_sweep(sweep: Sweep) -> Table:
    """Return a table of the configurations of `sweep`, in ranking order."""
    runs = list(sweep.runs.items())
    return _build_table(
        {
            "Configuration": name,
            "Energy": format_quantity(run.energy_j, "J"),
            "Saving": f"{1 - run.energy_j / sweep.nominal.energy_j:.1%}",
            "Makespan": format_quantity(run.makespan_s, "s"),
            "Cores": f"{len(run.solution.cores):,}",
            "Misses": ", ".join(sweep.misses[name]),
        }
        for name, run in (runs[index] for index in sweep.ranking)
    )


def tabulate_curve(curve: Curve) -> Table:
    label = {"deadline": "Deadline", "throughput": "Period", "temperature": "Limit"}[curve.axis]
    return _build_table(
        {label: format_axis_value(curve, point)} | _format_curve_point(point)
        for point in curve.points
    )


def tabulate_scores(scores: pl.DataFrame) -> Table:
    """`scores` comes from `evaluate_mappings`."""
    return _build_table(
        {
            "Mapping": row["mapping"],
            "Makespan": format_quantity(row["makespan_s"], "s"),
            "Energy": format_quantity(row["energy_j"], "J"),
            "Period": format_quantity(row["period_s"], "s") if "period_s" in row else "",
            "Temperature": format_celsius(row["peak_temperature_k"])
            if "peak_temperature_k" in row
            else "",
            "Misses": row["misses"] or "",
        }
        for row in scores.iter_rows(named=True)
    )


def _format_points(cluster: Cluster, indices: list[int]) -> str:
    if len(indices) <= _LISTED_POINTS:
        return ", ".join(format_point(cluster, index) for index in indices)
    first, last = format_point(cluster, indices[0]), format_point(cluster, indices[-1])
    return f"{len(indices)} from {first} to {last}"


def _format_curve_point(point: MappingResult) -> dict[str, str]:
    design = point.design
    return {
        "Mean energy" if point.yield_target else "Energy": format_quantity(
            point.metrics.energy_j, "J"
        ),
        "Above the bound": "" if point.gap is None else f"{point.gap:.1%}",
        "Makespan": format_quantity(design.makespan_s, "s"),
        "Peak power": format_quantity(design.peak_power_w, "W"),
        "Temperature": format_celsius(design.peak_temperature_k)
        if design.peak_temperature_k
        else "",
        "Yield": "" if design.timing_yield is None else format_percent(design.timing_yield),
        "Cores": f"{len(design.sites):,}",
        "Voltages": ", ".join(dict.fromkeys(f"{domain.voltage:g} V" for domain in design.domains)),
        "Misses": ", ".join(point.misses),
    }


def _build_table(records: Iterable[dict[str, str]]) -> Table:
    """Return the header and the rows of `records`, omitting empty columns."""
    rows = list(records)
    header = [name for name in rows[0] if any(row[name] for row in rows)]
    return header, [[row[name] for name in header] for row in rows]

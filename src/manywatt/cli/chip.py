"""`manywatt chip`."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from manywatt.cli.common import (
    Json,
    align_columns,
    define_output_option,
    print_result,
    show_progress,
)
from manywatt.cli.problem_options import add_problem_options
from manywatt.errors import InputError
from manywatt.report.units import format_count
lazy from manywatt import chip as chips
lazy from manywatt.chip.physics import list_legal_levels
lazy from manywatt.mapping import calibrate_chip
lazy from manywatt.report.calibration import write_calibration_report
lazy from manywatt.report.calibration_text import describe_calibration, tabulate_fit

if TYPE_CHECKING:
    from manywatt.mapping import Problem

app = typer.Typer()
_ChipOut = Annotated[Path, define_output_option("Write the chip to this file.", formats=["text"])]


def _define_list_option(help: str) -> Any:
    return typer.Option(metavar="N,...", help=help)


@app.command("list")
def list_chips(as_json: Json = False) -> None:
    """List the presets that --chip takes by name."""
    summaries = {name: chips.read_chip(name).summary for name in chips.list_presets()}
    print_result(summaries, align_columns(summaries.items()), as_json=as_json)


@app.command("show")
def show_chip(
    chip: Annotated[str, typer.Argument(metavar="FILE|PRESET")],
    as_toml: Annotated[
        bool, typer.Option("--toml", help="Print a chip.toml, as a start for your own.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Show a chip's source, limits and operating points."""
    settings = chips.read_chip(chip)
    lines = [chips.format_chip(settings).rstrip()] if as_toml else _describe_chip(settings)
    print_result(settings.model_dump(mode="json"), lines, as_json=as_json)


@app.command("import")
def import_chip_file(
    file: Annotated[
        Path, typer.Argument(help="A compiled device tree, a power table, or a TGFF file.")
    ],
    out: _ChipOut,
    cores: Annotated[str, _define_list_option("The number of cores.")] = "",
    performance: Annotated[str, _define_list_option("Relative work per clock cycle.")] = "",
    power_coefficient: Annotated[
        str, _define_list_option("Microwatts per MHz and volt squared.")
    ] = "",
    energy_per_cycle: Annotated[str, _define_list_option("Joules per clock cycle.")] = "",
    idle_ratio: Annotated[
        float | None, typer.Option(metavar="N", help="Idle over busy power, where it is lacking.")
    ] = None,
    voltages: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Entries cpu.kHz=microvolts.")
    ] = None,
    units: Annotated[
        str, typer.Option(metavar="UNIT,...", help="For columns that state none: MHz,mW,mV.")
    ] = "",
    workload: Annotated[
        str | None, typer.Option(metavar="NAME", help="For a table of several workloads.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Make a chip.toml from another tool's file, and name the figures that the file lacks.

    A list has an entry for each cluster, or one entry for all clusters that lack the figure.
    """
    try:
        options = chips.ImportOptions(
            cores=_parse_list(cores, int, "cores"),
            performance=_parse_list(performance, float, "performance"),
            power_coefficient=_parse_list(power_coefficient, float, "power_coefficient"),
            energy_per_cycle=_parse_list(energy_per_cycle, float, "energy_per_cycle"),
            idle_ratio=idle_ratio,
            voltages=voltages,
            units=_parse_list(units, str, "units"),
            workload=workload,
        )
        chip = chips.import_chip(file, options)
    except InputError as error:
        field = re.compile(f"`({'|'.join(chips.ImportOptions.__dataclass_fields__)})`")
        error.args = (field.sub(lambda match: "--" + match[1].replace("_", "-"), str(error)),)
        raise
    chips.write_chip(chip, out)
    lines = [f"Wrote {out}.", *map(_describe_cluster, chip.clusters), *_describe_limits(chip)]
    lines.append(
        "To supply a figure, edit the file, or use --cores, --performance, --voltages, "
        "--power-coefficient, --energy-per-cycle or --idle-ratio."
    )
    print_result(chip.model_dump(mode="json"), lines, as_json=as_json)


@app.command("calibrate")
@add_problem_options
def calibrate_chip_file(
    problem: Problem,
    mapping: Annotated[Path, typer.Option(metavar="FILE", help="The mappings, as for evaluate.")],
    measured: Annotated[
        Path, typer.Option(metavar="FILE", help="The runs: mapping, makespan_s, energy_j.")
    ],
    out: _ChipOut,
    report: Annotated[
        Path | None,
        define_output_option(
            "Plot predicted against measured: an HTML page, .png or .svg.",
            "--report",
            formats=["report", "figure"],
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Fit a chip's scales and overheads to measured runs, and cross-validate the fit."""
    with show_progress() as progress:
        calibration = calibrate_chip(problem, mapping, measured, progress=progress)
    chips.write_chip(calibration.chip, out)
    if report:
        write_calibration_report(calibration, report)
    header, rows = tabulate_fit(calibration)
    lines = [*describe_calibration(calibration), "", *align_columns([header, *rows]), ""]
    lines.append(f"Wrote {out}.{'' if report else ' --report plots predicted against measured.'}")
    print_result(calibration.summarize(), lines, as_json=as_json)


def _parse_list[Item](text: str, parse: Callable[[str], Item], name: str) -> list[Item]:
    try:
        return [parse(item) for item in text.replace(",", " ").split()]
    except ValueError as error:
        kind = "whole numbers" if parse is int else "numbers"
        raise InputError(f"`{name}` is {text!r}, but takes {kind} with commas between.") from error


def _describe_chip(chip: chips.Chip) -> list[str]:
    lines = [": ".join(filter(None, (chip.name, chip.summary))), *_describe_limits(chip)]
    lines = [line for line in lines if line]
    if chip.is_mesh:
        mesh = chip.mesh
        lines.append(f"A mesh of {mesh.columns} x {mesh.rows} x {mesh.layers} cores")
        if chip.core.operating_points:
            return [*lines, *_tabulate_points(chip.core.operating_points, 1.0)]
        level_count = len(list_legal_levels(chip).voltage)
        return [*lines, f"{level_count} operating points follow from the alpha-power law."]
    for cluster in chip.clusters:
        lines += ["", _describe_cluster(cluster)]
        lines += _tabulate_points(cluster.operating_points, cluster.performance)
    return lines


def _describe_limits(chip: chips.Chip) -> list[str]:
    source = [f"Source: {chip.source}"] if chip.source else []
    return [*source, *(f"- {limit}" for limit in chip.limits)]


def _describe_cluster(cluster: chips.Cluster) -> str:
    core_type = f" of type {cluster.core_type}" if cluster.core_type else ""
    return (
        f"{cluster.name}: {format_count(cluster.core_count, 'core')}{core_type}, "
        "performance "
        f"{cluster.performance:.3g}, "
        f"{format_count(len(cluster.operating_points), 'operating point')}"
    )


def _tabulate_points(points: tuple[chips.OperatingPoint, ...], performance: float) -> list[str]:
    rows: list[list[object]] = [["", "point", "MHz", "V", "busy W", "idle W", "pJ per work cycle"]]
    for index, point in enumerate(points):
        hz, busy_w = point.frequency_hz, point.busy_w
        cycle_pj = busy_w / (hz * performance) * 1e12 if hz and busy_w is not None else None
        values = hz and hz / 1e6, point.voltage_v, busy_w, point.idle_w, cycle_pj
        rows.append(
            ["", point.name or index, *("-" if value is None else value for value in values)]
        )
    return align_columns(rows)

"""`manywatt pareto`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from manywatt.cli.common import (
    Json,
    Report,
    Workers,
    align_columns,
    define_output_option,
    define_seconds_option,
    print_result,
    show_progress,
)
from manywatt.cli.problem_options import (
    Effort,
    PeakPower,
    Yield,
    add_problem_options,
)
from manywatt.cli.thermal_options import parse_temperature_k
lazy from manywatt.files.tables import write_table
lazy from manywatt.mapping import pareto_curve
lazy from manywatt.report.mapping import write_pareto_report
lazy from manywatt.report.mapping_tables import tabulate_curve
lazy from manywatt.report.mapping_text import describe_problem, summarize_curve

if TYPE_CHECKING:
    from manywatt.mapping import Problem

app = typer.Typer()


@app.command()
@add_problem_options
def trace_curve(
    problem: Problem,
    against: Annotated[
        Literal["deadline", "throughput", "temperature"] | None,
        typer.Option(help="What to vary. Default: throughput with a period, or else the deadline."),
    ] = None,
    points: Annotated[int, typer.Option(metavar="N", help="How many points.")] = 8,
    shortest: Annotated[
        float | None,
        define_seconds_option("The tightest deadline or period. Default: near full speed."),
    ] = None,
    longest: Annotated[float | None, define_seconds_option("Default: six times that.")] = None,
    coolest: Annotated[
        str | None, typer.Option(metavar="T", help="The tightest limit. Default: half the rise.")
    ] = None,
    method: Annotated[
        Literal["optimize", "sweep"],
        typer.Option(help="Search, or take the best published configuration."),
    ] = "optimize",
    peak_power: PeakPower = None,
    effort: Effort = 1.0,
    yield_target: Yield = None,
    out: Annotated[Path | None, define_output_option("Save a row for each point.")] = None,
    report: Report = None,
    workers: Workers = None,
    as_json: Json = False,
) -> None:
    """Trade energy against the deadline, the throughput or the temperature."""
    with show_progress() as progress:
        curve = pareto_curve(
            problem,
            points,
            against=against,
            coolest_k=parse_temperature_k(coolest, "--coolest") if coolest else None,
            shortest_s=shortest,
            longest_s=longest,
            method=method,
            peak_power_w=peak_power,
            effort=effort,
            yield_target=yield_target,
            workers=workers,
            progress=progress,
        )
    table = curve.table()
    if out:
        write_table(table, out)
    if report:
        write_pareto_report(curve, report)
    header, rows = tabulate_curve(curve)
    summary = [
        summarize_curve(curve),
        "",
        *align_columns([header, *rows]),
        "",
        *describe_problem(problem),
    ]
    print_result({"points": table.to_dicts()}, summary, as_json=as_json)

"""`manywatt evaluate`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from manywatt.cli.common import (
    Json,
    Report,
    align_columns,
    define_output_option,
    print_result,
    show_progress,
)
from manywatt.cli.problem_options import add_problem_options
from manywatt.errors import InputError
lazy from manywatt.files.tables import write_table
lazy from manywatt.mapping import (
    Solution,
    evaluate_mappings,
    map_graph,
    read_mappings,
    write_design,
)
lazy from manywatt.report.mapping import write_design_report
lazy from manywatt.report.mapping_tables import tabulate_scores
lazy from manywatt.report.mapping_text import describe_problem
lazy from manywatt.report.units import format_quantity

if TYPE_CHECKING:
    from manywatt.mapping import Problem

app = typer.Typer()
_SHOWN_ROWS = 10


@app.command()
@add_problem_options
def score_mappings(
    problem: Problem,
    mapping: Annotated[
        Path, typer.Option(metavar="FILE", help="A table with a row for each task.")
    ],
    out: Annotated[
        Path | None,
        define_output_option(
            "A row for each mapping; as .json, the design of the only one.",
            formats=["table", "json"],
        ),
    ] = None,
    report: Report = None,
    as_json: Json = False,
) -> None:
    """Score your own mappings of task graphs. A missed constraint is only marked."""
    solutions = read_mappings(mapping, problem)
    saves_design = out is not None and out.suffix.lower() == ".json"
    if (saves_design or report) and len(solutions) > 1:
        raise InputError(
            f"{mapping}: holds {len(solutions):,} mappings, but a design or a report is of one."
        )
    with show_progress() as progress:
        table = evaluate_mappings(problem, solutions, progress=progress)

    def read_mapping(*_: object) -> Solution:
        return next(iter(solutions.values()))

    if saves_design or report:
        result = map_graph(problem, method=read_mapping, dies=0)
        result = replace(result, design=replace(result.design, method="evaluate"))
        if out and saves_design:
            write_design(result.design, out)
        if report:
            write_design_report(result, report)
    if out and not saves_design:
        write_table(table, out)
    header, rows = tabulate_scores(table.head(_SHOWN_ROWS))
    truncation_lines = [f"... and {table.height - _SHOWN_ROWS:,} more."] * (
        table.height > _SHOWN_ROWS
    )
    summary = [*align_columns([header, *rows]), *truncation_lines, "", *describe_problem(problem)]
    if problem.has_default_deadline:
        summary.append(f"The deadline is the default, {format_quantity(problem.deadline_s, 's')}.")
    if any(len(solution.earliest_start) for solution in solutions.values()):
        summary.append("Tasks wait for their start_s. Delete that column to start them earlier.")
    print_result({"mappings": table.to_dicts()}, summary, as_json=as_json)

"""`manywatt sweep`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from manywatt.cli.common import (
    Json,
    Report,
    Workers,
    align_columns,
    define_output_option,
    print_result,
    show_progress,
)
from manywatt.cli.problem_options import add_problem_options
lazy from manywatt import mapping
lazy from manywatt.files.tables import write_table
lazy from manywatt.report.mapping import write_sweep_report
lazy from manywatt.report.mapping_tables import tabulate_sweep
lazy from manywatt.report.mapping_text import describe_problem, summarize_sweep

if TYPE_CHECKING:
    from manywatt.mapping import Problem

app = typer.Typer()
_SHOWN_ROWS = 5


@app.command()
@add_problem_options
def run_sweep(
    problem: Problem,
    out: Annotated[Path | None, define_output_option("Save a row for each configuration.")] = None,
    report: Report = None,
    workers: Workers = None,
    as_json: Json = False,
) -> None:
    """Run all 145 published configurations on task graphs."""
    with show_progress() as progress:
        result = mapping.sweep(problem, workers=workers, progress=progress)
    table = result.table()
    if out:
        write_table(table, out)
    if report:
        write_sweep_report(result, report)
    header, rows = tabulate_sweep(result)
    displayed_rows = [
        row for rank, row in enumerate(rows) if rank < _SHOWN_ROWS or row[0] == mapping.NOMINAL
    ]
    summary = [
        summarize_sweep(result),
        "",
        *align_columns([header, *displayed_rows]),
        "",
        *describe_problem(problem),
    ]
    document = {"best": result.best, "deadline_s": problem.deadline_s, "runs": table.to_dicts()}
    print_result(document, summary, as_json=as_json)

"""`manywatt explore`."""

import contextlib
import sys
from pathlib import Path
from typing import Annotated

import typer

from manywatt.cli.common import (
    Json,
    Report,
    Seed,
    align_columns,
    define_output_option,
    print_result,
    show_progress,
)
lazy from manywatt.explore import explore
lazy from manywatt.report.explore import write_exploration_report

app = typer.Typer()

StudyPath = Annotated[Path, typer.Argument(metavar="STUDY", help="The study, in TOML.")]
ResultsPath = Annotated[
    Path,
    define_output_option(
        "The results table. Its journal lets a later command resume.", is_resumable=True
    ),
]
RetryFailed = Annotated[
    bool, typer.Option("--retry-failed", help="Forget the failed runs of an earlier search.")
]

_NOTHING_FEASIBLE_EXIT_CODE = 3
_SHOWN_DESIGNS = 20


@app.command()
def explore_study(
    study: StudyPath,
    out: ResultsPath,
    workers: Annotated[
        int | None,
        typer.Option(min=1, max=4096, help="Runs at once. Default: the study's workers, or 1."),
    ] = None,
    retry_failed: RetryFailed = False,
    seed: Seed = 0,
    report: Report = None,
    as_json: Json = False,
) -> None:
    """Search for the best designs in few slow runs. Exits 3 if no run was feasible."""
    # What a simulator written in Python prints must not mix with the result.
    with show_progress() as progress, contextlib.redirect_stdout(sys.stderr):
        result = explore(
            study, out=out, seed=seed, workers=workers, retry_failed=retry_failed, progress=progress
        )
    if report is not None:
        write_exploration_report(result, report)
    front, lines = result.brief_front, result.describe_outcome()
    if result.runs.height and result.runs["status"].is_in(["failed", "timeout"]).all():
        lines.append("Once the cause is fixed, --retry-failed runs them again.")
    if front.height:
        rows = (
            ["-" if cell is None else cell for cell in row]
            for row in front.head(_SHOWN_DESIGNS).rows()
        )
        lines += align_columns([front.columns, *rows])
    if front.height > _SHOWN_DESIGNS:
        lines.append(f"and {front.height - _SHOWN_DESIGNS} more in {out}")
    print_result(result.get_summary(), lines, as_json=as_json)
    if not front.height:
        raise typer.Exit(_NOTHING_FEASIBLE_EXIT_CODE)

"""`manywatt ask`."""

import contextlib
import itertools
import sys
from typing import Annotated

import typer

from manywatt.cli.common import Json, Seed, align_columns, print_result, show_progress
from manywatt.cli.explore import ResultsPath, RetryFailed, StudyPath
lazy from manywatt.explore import open_search
lazy from manywatt.explore.parameters import format_value
lazy from manywatt.explore.result import STOP_REASONS

app = typer.Typer()

_NO_SUGGESTION_EXIT_CODE = 3


@app.command()
def ask_for_designs(
    study: StudyPath,
    out: ResultsPath,
    count: Annotated[int, typer.Option(min=1, max=4096, help="How many new designs.")] = 1,
    pending: Annotated[
        bool, typer.Option("--pending", help="List the designs that wait for tell, and no new one.")
    ] = False,
    retry_failed: RetryFailed = False,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Suggest designs for you to simulate, each with an id for tell. Exits 3 if there is none."""
    with (
        show_progress() as progress,
        contextlib.redirect_stdout(sys.stderr),
        open_search(study, out=out, seed=seed, retry_failed=retry_failed) as search,
    ):
        new_suggestions = itertools.islice(iter(lambda: search.ask(progress), None), count)
        suggestions = search.pending if pending else list(new_suggestions)
    rows = [
        [suggestion.id, *map(format_value, suggestion.design.values())]
        for suggestion in suggestions
    ]
    lines = align_columns([["id", *suggestions[0].design], *rows]) if suggestions else []
    if search.stop_reason:
        lines.append(f"The search has no more designs: {STOP_REASONS[search.stop_reason]}.")
    if not suggestions:
        lines.append(f"Suggestions that wait for tell: {len(search.pending)}.")
    print_result([suggestion._asdict() for suggestion in suggestions], lines, as_json=as_json)
    if not suggestions:
        raise typer.Exit(_NO_SUGGESTION_EXIT_CODE)

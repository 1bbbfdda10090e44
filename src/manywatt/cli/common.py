"""Options and output functions shared by all commands. Slow imports are lazy."""

import re
import sys
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from datetime import timedelta
from functools import cache
from pathlib import Path
from typing import Annotated, Any

import typer
lazy from rich import progress as rich_progress
lazy from rich.console import Console

from manywatt.cli.outputs import define_output_option as define_output_option
from manywatt.errors import InputError
from manywatt.files.protection import check_output_formats
from manywatt.progress import Progress
lazy from manywatt.files.documents import to_json

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_LOG_INTERVAL_S = 10.0
_SPEED_WINDOW_S = 6 * 3600.0  # must span several steps, and a simulator's run can take hours


Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Seed = Annotated[
    int, typer.Option("--seed", min=0, max=2**32 - 1, help="The same seed gives the same result.")
]
Out = Annotated[
    Path | None, define_output_option("Write the table to this file.", formats=["table"])
]
RequiredOut = Annotated[
    Path, define_output_option("Write the result to this file.", formats=["model", "table"])
]
Report = Annotated[
    Path | None,
    define_output_option("Write a self-contained HTML page.", "--report", formats=["report"]),
]
Workers = Annotated[
    int | None,
    typer.Option(
        "--workers", min=1, max=4096, help="How many jobs run at once. Default: all cores."
    ),
]
Scheduler = Annotated[
    str | None,
    typer.Option("--scheduler", metavar="ADDRESS", help="Run the jobs on this Dask scheduler."),
]


def define_seconds_option(help: str, *names: str) -> Any:
    """Return an option that takes a time in seconds, for use in `Annotated[float | None, ...]`."""

    def parse_seconds(text: str) -> float:
        try:
            return float(text)
        except ValueError:
            cause = f"{text!r} is not a number of seconds. Write 2 ms as 0.002."
            raise typer.BadParameter(cause) from None

    return typer.Option(*names, metavar="SECONDS", parser=parse_seconds, help=help)


@contextmanager
def rename_in_errors(option_by_parameter: Mapping[str, str]) -> Iterator[None]:
    """Replace a parameter that an `InputError` names in backticks with its option."""
    try:
        yield
    except InputError as error:
        message = str(error)
        for parameter, option in option_by_parameter.items():
            message = message.replace(f"`{parameter}`", option)
        error.args = (message,)
        raise


def print_result(document: Any, summary: str | Iterable[str], *, as_json: bool) -> None:
    """Print a result: the document as JSON, or the summary's lines."""
    if as_json:
        typer.echo(to_json(document, indent=2))
    else:
        print_stdout(summary if isinstance(summary, str) else "\n".join(summary))


def align_columns(rows: Iterable[Sequence[object]]) -> list[str]:
    """Return lines with the cells in columns. Floats get four significant digits."""
    cells = [
        [f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in row] for row in rows
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths, strict=False)).rstrip() for row in cells]


def print_stdout(text: str) -> None:
    """Print to standard output."""
    print(_escape_unprintable(text, sys.stdout.encoding), flush=True)


def print_stderr(text: str) -> None:
    """Print to standard error."""
    print(_escape_unprintable(text, "utf-8"), file=sys.stderr, flush=True)


def _escape_unprintable(text: str, encoding: str | None) -> str:
    """Escape control characters, and those that `encoding` lacks, in text from users' files."""
    text = _CONTROL_CHARACTERS.sub(lambda match: ascii(match[0])[1:-1], text)
    return text.encode(encoding or "utf-8", "backslashreplace").decode(encoding or "utf-8")


@contextmanager
def show_progress() -> Iterator[Progress]:
    """Yield a progress callback for stderr: a bar in a terminal, otherwise periodic log lines."""
    is_terminal, start_s = sys.stderr.isatty(), time.monotonic()
    next_line_s = start_s + _LOG_INTERVAL_S
    get_display = cache(_create_progress_display)
    tasks: dict[str, rich_progress.Task] = {}

    def report_progress(stage: str, done: int, total: int) -> None:
        nonlocal next_line_s
        check_output_formats()  # the first report marks the start of long work
        now_s = time.monotonic()
        if not is_terminal and now_s < start_s + _LOG_INTERVAL_S / 2:
            return  # a short run never imports Rich
        display = get_display()
        if stage not in tasks:
            display.add_task(stage, completed=done, total=total)
            tasks[stage] = display.tasks[-1]
        display.update(tasks[stage].id, completed=done, total=total)
        if not is_terminal and done and now_s >= next_line_s:
            next_line_s, remaining_s = now_s + _LOG_INTERVAL_S, tasks[stage].time_remaining
            estimate = f", {timedelta(seconds=remaining_s)} left" if remaining_s else ""
            print_stderr(f"{stage}: {done:,} of {total:,}{estimate}")

    with get_display() if is_terminal else nullcontext():
        yield report_progress


def _create_progress_display() -> rich_progress.Progress:
    return rich_progress.Progress(
        rich_progress.TextColumn("{task.description}", markup=False),
        rich_progress.BarColumn(),
        rich_progress.MofNCompleteColumn(),
        rich_progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        speed_estimate_period=_SPEED_WINDOW_S,
        transient=True,
        redirect_stdout=False,
    )

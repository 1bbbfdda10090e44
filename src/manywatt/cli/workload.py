"""`manywatt workload`"""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer
lazy import polars as pl

from manywatt.cli.common import Json, Out, align_columns, print_result, print_stderr, show_progress
lazy from manywatt.files.tables import write_table
lazy from manywatt.workloads import PUBLISHED_FEATURES, read_workloads

app = typer.Typer()

_MAX_PRINTED_ROWS = 20


@app.command("features")
def extract_features(
    files: Annotated[
        list[Path],
        typer.Argument(
            metavar="FILE...",
            help="Console output of edgetpu_compiler, its .log files, .tflite files, "
            "and side tables with a column named model.",
        ),
    ],
    out: Out = None,
    image_shape: Annotated[str | None, typer.Option(help="Such as 224 or 224x224x3.")] = None,
    width_multiplier: Annotated[float | None, typer.Option(help="Of the network.")] = None,
    depth_multiplier: Annotated[float | None, typer.Option(help="Of the network.")] = None,
    pooling_mode: Annotated[str | None, typer.Option(help="Such as avg, max or none.")] = None,
    inference_time_ms: Annotated[float | None, typer.Option(help="Measured on the TPU.")] = None,
    skip_failed: Annotated[
        bool, typer.Option("--skip-failed", help="Skip files of failed compilations.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Make a table of features, a row a model. Options fill in what no file gives."""
    given = {
        "image_shape": image_shape,
        "width_multiplier": width_multiplier,
        "depth_multiplier": depth_multiplier,
        "pooling_mode": pooling_mode,
        "inference_time_ms": inference_time_ms,
    }
    with show_progress() as progress:
        result = read_workloads(files, given=given, skip_failed=skip_failed, progress=progress)
    if out:
        write_table(result.table, out)
    for note in result.table["report_note"].drop_nulls():
        print_stderr(f"Note: {note}.")
    for problem in result.problems:
        print_stderr(f"Warning: {problem}")
    document = {"workloads": result.table.to_dicts(), "problems": result.problems}
    print_result(document, _format_summary(result.table), as_json=as_json)


def _format_summary(table: pl.DataFrame) -> Iterator[str]:
    rows: list[tuple[object, ...]] = [("Model", "Report", "Operations", "On CPU", "Features known")]
    for row in table.head(_MAX_PRINTED_ROWS).iter_rows(named=True):
        known_count = sum(row[name] is not None for name in PUBLISHED_FEATURES)
        counts = ("?" if row[name] is None else row[name] for name in ("total_ops", "cpu_ops"))
        rows.append(
            (
                row["model"],
                row["report_status"],
                *counts,
                f"{known_count} of {len(PUBLISHED_FEATURES)}",
            )
        )
    yield from align_columns(rows)
    if len(table) > _MAX_PRINTED_ROWS:
        yield f"... and {len(table) - _MAX_PRINTED_ROWS:,} more"
    if unknown := [name for name in PUBLISHED_FEATURES[:12] if table[name].has_nulls()]:
        yield f"Left empty for some models: {', '.join(unknown)}"

"""`manywatt dataset`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from manywatt.cli.common import Json, Scheduler, Seed, Workers, print_result, show_progress
from manywatt.cli.graph_options import add_read_options
from manywatt.cli.problem_options import ChipFile, Noc
from manywatt.errors import InputError
lazy from manywatt import graphs
lazy from manywatt.chip import Chip, read_chip
lazy from manywatt.files.settings import validate_settings
lazy from manywatt.report.units import format_percent
lazy from manywatt.studies.dataset import DatasetSettings, build_dataset
lazy from manywatt.studies.dataset_applications import Source

if TYPE_CHECKING:
    from manywatt.graphs import ReadOptions

app = typer.Typer()


@app.command("build")
@add_read_options
def run_build(
    options: ReadOptions,
    out: Annotated[
        Path, typer.Option(metavar="DIRECTORY", help="Build or resume the data set here.")
    ],
    files: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[GRAPH]...", help="Combine these graphs instead of generated ones."
        ),
    ] = None,
    applications: Annotated[int, typer.Option(help="Each runs all 145 configurations.")] = 1000,
    test_share: Annotated[
        float, typer.Option(help="The fraction held out for tests.", show_default="1/3")
    ] = 1 / 3,
    min_tasks: Annotated[int, typer.Option(help="The smallest target task count.")] = 24,
    max_tasks: Annotated[
        int, typer.Option(help="The largest target task count, apart from the tail.")
    ] = 4000,
    tail_share: Annotated[
        float, typer.Option(help="The fraction with one to four times --max-tasks.")
    ] = 0.005,
    chip: ChipFile = None,
    noc: Noc = "contention",
    seed: Seed = 0,
    workers: Workers = None,
    scheduler: Scheduler = None,
    as_json: Json = False,
) -> None:
    """Sweep many applications, each on its own die. The same command resumes a stopped build."""
    if not files and options != graphs.ReadOptions():
        raise InputError("The options for reading graphs need graph files; none was given.")
    settings = {
        "applications": applications,
        "test_share": test_share,
        "min_tasks": min_tasks,
        "max_tasks": max_tasks,
        "tail_share": tail_share,
        "chip": read_chip(chip) if chip else Chip(),
        "noc": noc,
        "seed": seed,
    }
    dataset_settings = validate_settings(settings, DatasetSettings, source="The options")
    sources = [Source(file.name, graphs.read_graph(file, options=options)) for file in files or ()]
    with show_progress() as progress:
        dataset = build_dataset(
            out, dataset_settings, sources, workers=workers, scheduler=scheduler, progress=progress
        )
    summary = [
        f"{dataset.directory}: {dataset.runs:,} simulated runs of {dataset.applications:,} "
        f"applications, {dataset.test_applications:,} of them for testing.",
        f"Tasks: {dataset.min_tasks:,} to {dataset.max_tasks:,}, "
        f"median {dataset.median_tasks:,.0f}. "
        f"{format_percent(dataset.runs_in_time)} of the runs meet their deadline.",
    ]
    result = asdict(dataset)
    print_result({"folder": result.pop("directory"), **result}, summary, as_json=as_json)

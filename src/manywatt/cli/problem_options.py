"""The options that `map`, `sweep`, `pareto` and `evaluate` share."""

import math
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from manywatt.cli.common import Seed, define_seconds_option
from manywatt.cli.graph_options import GraphFiles, add_read_options
from manywatt.cli.shared_options import add_shared_options
from manywatt.cli.thermal_options import Ambient, FloorplanFile, PackageFile, parse_temperature_k
from manywatt.errors import InputError
lazy from manywatt.chip import Chip, read_chip, read_die
lazy from manywatt.graphs import read_graphs
lazy from manywatt.mapping import pose
lazy from manywatt.mapping.thermal_model import fit_package
lazy from manywatt.thermal import read_package

if TYPE_CHECKING:
    from manywatt.graphs import ReadOptions
    from manywatt.mapping import Problem

Effort = Annotated[
    float, typer.Option(metavar="N", help="Scales the optimiser's work. Results repeat.")
]
PeakPower = Annotated[
    float | None,
    typer.Option(metavar="WATTS", help="A cap on the cores' peak power plus the mean of the rest."),
]
Yield = Annotated[
    float | None,
    typer.Option(
        "--yield",
        metavar="FRACTION",
        help="Design for this fraction of dies. Default: 0.95 for optimize.",
    ),
]
ChipFile = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE|PRESET",
        help="A chip.toml, or a name from `chip list`. Default: 40 x 40 x 2 cores.",
    ),
]
Noc = Annotated[
    Literal["contention", "ideal"], typer.Option(help="Whether messages queue for links.")
]
_Deadline = Annotated[
    float | None,
    define_seconds_option(
        "With a period, the latency. Default: the graph's, or else 1.2 times full speed's."
    ),
]
_Period = Annotated[
    float | None, define_seconds_option("Repeat the schedule. Default: the graph's.")
]
_Throughput = Annotated[
    float | None, typer.Option(metavar="HZ", help="Iterations per second, in place of --period.")
]
_Dvfs = Annotated[
    Literal["static", "task"] | None,
    typer.Option(help="One operating point a cluster, or one a task (the default on clusters)."),
]
_DieFile = Annotated[Path | None, typer.Option(metavar="FILE", help="Design for this die.csv.")]
_SingleDie = Annotated[
    bool, typer.Option("--single-die", help="Design for the one die that is drawn from the seed.")
]
_MaxTemperature = Annotated[
    str | None, typer.Option(metavar="T", help="The limit on the hottest cell: 85C or 358K.")
]


@add_read_options
def _load_problem(
    files: GraphFiles,
    options: ReadOptions,
    chip: ChipFile = None,
    die: _DieFile = None,
    single_die: _SingleDie = False,
    deadline: _Deadline = None,
    period: _Period = None,
    throughput: _Throughput = None,
    dvfs: _Dvfs = None,
    noc: Noc = "contention",
    max_temperature: _MaxTemperature = None,
    package: PackageFile = None,
    floorplan: FloorplanFile = None,
    ambient: Ambient = None,
    square: Annotated[int, typer.Option(metavar="N", help="The side of SQDL's squares.")] = 2,
    seed: Seed = 0,
) -> Problem:
    if throughput is not None:
        if period is not None or not 0 < throughput < math.inf:
            raise InputError("--throughput must be above 0, and cannot be given with --period.")
        period = 1 / throughput
    settings = read_chip(chip) if chip else Chip()
    cooling = read_package(package, floorplan=floorplan) if package or floorplan else None
    if ambient:
        cooling = replace(fit_package(settings, cooling), ambient_k=parse_temperature_k(ambient))
    return pose(
        read_graphs(files, options=options),
        chip=settings,
        die=read_die(die, settings) if die else None,
        single_die=single_die,
        deadline_s=deadline,
        period_s=period,
        dvfs=dvfs,
        noc=noc,
        max_temperature_k=parse_temperature_k(max_temperature, "--max-temperature")
        if max_temperature
        else None,
        package=cooling,
        seed=seed,
        square=square,
    )


add_problem_options = add_shared_options("problem", _load_problem)

"""The options of every command that reads a task graph; they fill `graphs.ReadOptions`."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from manywatt.cli.common import rename_in_errors
from manywatt.cli.shared_options import add_shared_options
lazy from manywatt import graphs

if TYPE_CHECKING:
    from manywatt.graphs import ReadOptions


def _define_option(*names: str, metavar: str | None = None, help: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, rich_help_panel="Reading graphs")


GraphFiles = Annotated[
    list[Path],
    typer.Argument(metavar="GRAPH...", help="Task graph files; several run side by side."),
]
GraphFormat = Annotated[
    str | None,
    _define_option(
        "--format",
        metavar="NAME",
        help="stg, mcsl, tgff, sdf3, dax, wfformat, dot, saga, table, gml, graphml or node-link. "
        "By default the file's suffix and content decide.",
    ),
]
EdgeBytes = Annotated[
    float | None,
    _define_option(
        "--edge-bytes",
        metavar="N",
        help="The size of every edge. By default the file's own sizes, or 256 where it has none.",
    ),
]
CyclesPerUnit = Annotated[
    float | None,
    _define_option(
        "--cycles-per-unit",
        metavar="N",
        help="For task times without a unit. By default 1,000 for STG; the summary states it.",
    ),
]
BytesPerUnit = Annotated[
    float | None,
    _define_option(
        "--bytes-per-unit",
        metavar="N",
        help="For edge sizes without a unit. The default is the format's; the summary states it.",
    ),
]
SecondsPerUnit = Annotated[
    float | None,
    _define_option(
        "--seconds-per-unit",
        metavar="N",
        help="For periods, releases and deadlines without a unit. Default: the task times' unit.",
    ),
]
CyclesPerSecond = Annotated[
    float,
    _define_option(
        "--cycles-per-second",
        metavar="N",
        help="For task times in seconds, and for periods and deadlines in cycles.",
    ),
]
Processor = Annotated[
    str | None,
    _define_option(
        "--processor",
        "--tgff-table",
        metavar="NAME",
        help="The one TGFF table (such as 2 or 'CORE 2'), SDF3 processor type or core type of "
        "--profile that gives the task times.",
    ),
]
ProfileFile = Annotated[
    Path | None,
    _define_option(
        "--profile",
        metavar="FILE",
        help="A table of each task's cycles, or time and power, on each core type.",
    ),
]
WorkAttribute = Annotated[
    str | None,
    _define_option(
        "--work-attribute", metavar="NAME", help="The attribute or column with each task's work."
    ),
]
TrafficAttribute = Annotated[
    str | None,
    _define_option(
        "--traffic-attribute", metavar="NAME", help="The attribute or column with each edge's size."
    ),
]
IgnoreTiming = Annotated[
    bool, _define_option("--ignore-timing", help="Drop the file's periods, releases and deadlines.")
]

IgnoreResources = Annotated[
    bool,
    _define_option(
        "--ignore-resources",
        help="Drop SDF3's buffer sizes, bandwidths and latencies, and TGFF's hosts.",
    ),
]


def _build_read_options(
    format: GraphFormat = None,
    profile: ProfileFile = None,
    processor: Processor = None,
    work_attribute: WorkAttribute = None,
    traffic_attribute: TrafficAttribute = None,
    edge_bytes: EdgeBytes = None,
    cycles_per_unit: CyclesPerUnit = None,
    bytes_per_unit: BytesPerUnit = None,
    seconds_per_unit: SecondsPerUnit = None,
    cycles_per_second: CyclesPerSecond = 1e9,
    ignore_timing: IgnoreTiming = False,
    ignore_resources: IgnoreResources = False,
) -> ReadOptions:
    return graphs.ReadOptions(**locals())


def add_read_options[Result](command: Callable[..., Result]) -> Callable[..., Result]:
    """Replace the parameter `options` of `command` with the options that build it.

    An error message that names a field of `ReadOptions` in backticks names its option instead.
    """

    @wraps(command)
    def run_command(**values: Any) -> Result:
        names = {field: "--" + field.replace("_", "-") for field in vars(values["options"])}
        with rename_in_errors(names):
            return command(**values)

    return add_shared_options("options", _build_read_options)(run_command)

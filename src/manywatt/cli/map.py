"""`manywatt map`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from manywatt.cli.common import (
    Json,
    Report,
    Workers,
    define_output_option,
    print_result,
    show_progress,
)
from manywatt.cli.design_output import save_design
from manywatt.cli.problem_options import (
    Effort,
    PeakPower,
    Yield,
    add_problem_options,
)
from manywatt.errors import InputError
lazy from manywatt.advisor import Advisor
lazy from manywatt.cli.design_text import describe_result
lazy from manywatt.mapping import map_graph
lazy from manywatt.mapping.summary import summarize_result
lazy from manywatt.report.mapping import write_design_report
lazy from manywatt.studies.advise import map_advised

if TYPE_CHECKING:
    from manywatt.mapping import Problem

app = typer.Typer()
_MISSED_EXIT_CODE = 3


@app.command()
@add_problem_options
def map_graphs(
    problem: Problem,
    config: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="nominal, or five options: C2MD-SVFR-SDL-NOVFL-STP."),
    ] = None,
    method: Annotated[
        Literal["optimize", "sweep", "advise", "heft"] | None,
        typer.Option(
            help="Search (the default), the best published configuration, a model's picks, or HEFT."
        ),
    ] = None,
    objective: Annotated[
        Literal["energy", "edp", "makespan"], typer.Option(help="What to minimise.")
    ] = "energy",
    peak_power: PeakPower = None,
    effort: Effort = 1.0,
    yield_target: Yield = None,
    dies: Annotated[
        int | None,
        typer.Option(
            metavar="N", help="Replay on N other dies. Default: up to 200; 0 skips it on one die."
        ),
    ] = None,
    task_variation: Annotated[
        bool, typer.Option("--task-variation", help="Also draw task times in the replay.")
    ] = False,
    top: Annotated[int, typer.Option(metavar="N", help="How many picks advise runs.")] = 3,
    model: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The advisor. Default: the one that ships.")
    ] = None,
    out: Annotated[
        Path | None,
        define_output_option(
            "Save the design as JSON; as .csv, its placement.", formats=["json", "table"]
        ),
    ] = None,
    report: Report = None,
    workers: Workers = None,
    as_json: Json = False,
) -> None:
    """Map task graphs onto a chip for least energy.

    Exits 3 if the design misses a constraint; it is still written.
    """
    if method and config:
        raise InputError("give --method or --config, not both.")
    if model and method != "advise":
        raise InputError("--model is for --method advise.")
    fallback = None
    with show_progress() as progress:
        options: dict[str, Any] = {
            "objective": objective,
            "peak_power_w": peak_power,
            "effort": effort,
            "yield_target": yield_target,
            "dies": dies,
            "task_variation": task_variation,
            "workers": workers,
            "progress": progress,
        }
        if method == "advise":
            advisor = Advisor.load(model) if model else None
            result, fallback = map_advised(problem, top, advisor=advisor, **options)
        else:
            result = map_graph(problem, method=method, config=config, **options)
    if out:
        save_design(result.design, out)
    if report:
        write_design_report(result, report)
    lines = [f"Ran the whole sweep instead of advice: {fallback}."] if fallback else []
    document = summarize_result(result) | {"fallback_reason": fallback}
    print_result(document, [*lines, *describe_result(result)], as_json=as_json)
    if result.misses:
        raise typer.Exit(_MISSED_EXIT_CODE)

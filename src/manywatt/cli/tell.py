"""`manywatt tell`."""

from typing import Annotated, Any

import typer

from manywatt.cli.common import Json, print_result
from manywatt.cli.explore import ResultsPath, StudyPath
from manywatt.errors import InputError
lazy from manywatt.explore import open_search
lazy from manywatt.explore.simulators.output import parse_value
lazy from manywatt.files.documents import parse_json

app = typer.Typer()


@app.command()
def tell_result(
    study: StudyPath,
    identifier: Annotated[int, typer.Argument(metavar="ID", help="From ask.")],
    out: ResultsPath,
    metrics: Annotated[
        list[str] | None,
        typer.Argument(metavar="[METRIC=VALUE]...", help="The result. A JSON object works too."),
    ] = None,
    failed: Annotated[
        str | None, typer.Option(metavar="CAUSE", help="Record a failed run instead.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Record the result of a design that ask suggested."""
    values = _parse_metrics(metrics) if metrics else None
    with open_search(study, out=out) as search:
        search.tell(identifier, values, failure=failed)
    count = len(search.pending)
    summary = f"Recorded {identifier} in {out}. Suggestions that wait for tell: {count}."
    print_result({"id": identifier, "pending": count}, summary, as_json=as_json)


def _parse_metrics(arguments: list[str]) -> dict[str, Any]:
    metrics: dict[str, Any] = {}
    for argument in arguments:
        name, separator, text = argument.partition("=")
        if argument.lstrip().startswith("{"):
            metrics |= parse_json(argument, source="the result")
        elif not (separator and text.strip()) or name.strip() in metrics:
            raise InputError(f"{argument!r}: give each metric once, as NAME=VALUE.")
        else:
            metrics[name.strip()] = parse_value(text)
    return metrics

"""`manywatt surrogate`: fit, predict and study."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from manywatt.cli.common import (
    Json,
    Out,
    Report,
    RequiredOut,
    Seed,
    Workers,
    align_columns,
    print_result,
    print_stdout,
    show_progress,
)
from manywatt.errors import InputError
lazy from manywatt.files.tables import to_csv, write_table
lazy from manywatt.report.surrogate import write_fit_report, write_study_report
lazy from manywatt.surrogate import (
    Grid,
    fit_surrogate,
    load_surrogate,
    save_surrogate,
    study_fidelities,
)

app = typer.Typer()


def _define_list_option(name: str, help: str) -> Any:
    return typer.Option(name, metavar="A,B,...", help=help)


Table = Annotated[Path, typer.Argument(metavar="TABLE", help="CSV or Parquet, a row a design.")]
Parameters = Annotated[list[str], _define_list_option("--params", "The columns of the parameters.")]
Categorical = Annotated[
    list[str] | None,
    _define_list_option("--categorical", "Parameters whose numbers have no order."),
]
Ordered = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME=A,B,...", help="A text parameter and its levels in order. Repeatable."
    ),
]


@app.command("fit")
def fit_model(
    table: Table,
    parameters: Parameters,
    high: Annotated[list[str], _define_list_option("--high", "The slow simulator's columns.")],
    out: RequiredOut,
    low: Annotated[
        list[str] | None, _define_list_option("--low", "The fast simulator's columns.")
    ] = None,
    model: Annotated[
        str,
        typer.Option(
            metavar="NAME", help="blend, high-only, flag-network (published) or flag-network-log."
        ),
    ] = "blend",
    categorical: Categorical = None,
    ordered: Ordered = None,
    status: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="Says which slow runs failed. Default: status."),
    ] = None,
    layers: Annotated[int, typer.Option(metavar="N", help="A flag network's hidden layers.")] = 1,
    neurons: Annotated[
        int, typer.Option(metavar="N", help="A flag network's neurons a layer.")
    ] = 5,
    seed: Seed = 0,
    report: Report = None,
    as_json: Json = False,
) -> None:
    """Learn the slow simulator's results. An empty cell means not simulated."""
    surrogate = fit_surrogate(
        table,
        parameters=_split_names(parameters),
        low=_split_names(low),
        high=_split_names(high),
        model=model,
        categorical=_split_names(categorical),
        ordered=_parse_orders(ordered),
        status=status,
        layers=layers,
        neurons=neurons,
        seed=seed,
    )
    save_surrogate(surrogate, out)
    if report is not None:
        write_fit_report(surrogate, report)
    print_result(surrogate.get_summary(), surrogate.describe_metrics(), as_json=as_json)


@app.command("predict")
def predict_rows(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="From surrogate fit.")],
    table: Table,
    out: Out = None,
    as_json: Json = False,
) -> None:
    """Predict each row, with a 90% interval. Without --out, print the predictions."""
    predictions = load_surrogate(model).annotate_table(table)
    if out is not None:
        write_table(predictions, out)
        counts = {name: predictions[name].sum() for name in ("extrapolated", "known_failure")}
        summary = (
            f"Predicted {predictions.height:,} rows: {out}. Outside the range of the slow runs: "
            f"{counts['extrapolated']:,}. Known to fail: {counts['known_failure']:,}."
        )
        print_result({"rows": predictions.height, "out": out} | counts, summary, as_json=as_json)
    elif as_json:
        print_result(predictions.to_dicts(), "", as_json=True)
    else:
        print_stdout(to_csv(predictions).rstrip())


@app.command("study")
def run_study(
    table: Table,
    parameters: Parameters,
    low: Annotated[
        str, typer.Option(metavar="COLUMN", help="The fast simulator (the paper's HL).")
    ],
    high: Annotated[
        str, typer.Option(metavar="COLUMN", help="The slow simulator (the paper's LL).")
    ],
    layers: Annotated[str, _define_list_option("--layers", "Hidden layers.")] = "1,2,3,4,5",
    neurons: Annotated[str, _define_list_option("--neurons", "Neurons a layer.")] = "1,2,3,4,5",
    high_percent: Annotated[
        str, _define_list_option("--high-percent", "Shares of slow runs.")
    ] = "2,4,6,8,10",
    low_percent: Annotated[
        str, _define_list_option("--low-percent", "Shares of fast runs.")
    ] = "0,50,100",
    repeats: Annotated[int, typer.Option(metavar="N", help="Samples for each setting.")] = 1,
    low_cost: Annotated[
        float, typer.Option(metavar="SHARE", help="A fast run's time over a slow run's.")
    ] = 0.001,
    categorical: Categorical = None,
    ordered: Ordered = None,
    seed: Seed = 0,
    workers: Workers = None,
    out: Out = None,
    report: Report = None,
    as_json: Json = False,
) -> None:
    """Does the fast simulator help? The published grid of networks, and its statistics."""
    grid = Grid(
        _parse_numbers(layers, int, "--layers"),
        _parse_numbers(neurons, int, "--neurons"),
        _parse_numbers(high_percent, float, "--high-percent"),
        _parse_numbers(low_percent, float, "--low-percent"),
        repeats,
    )
    with show_progress() as progress:
        result = study_fidelities(
            table,
            parameters=_split_names(parameters),
            low=low,
            high=high,
            grid=grid,
            low_cost=low_cost,
            categorical=_split_names(categorical),
            ordered=_parse_orders(ordered),
            seed=seed,
            workers=workers,
            progress=progress,
        )
    if out is not None:
        write_table(result.trials, out)
    if report is not None:
        write_study_report(result, report)
    lines = [
        result.answer,
        *result.describe_time_savings(),
        f"The simulators correlate at {result.pearson:.3f} (ranks: {result.spearman:.3f}).",
        "Networks with the least error for their simulation time:",
        *align_columns([result.front.columns, *result.front.rows()]),
    ]
    print_result(result.get_summary(), lines, as_json=as_json)


def _split_names(lists: list[str] | None) -> list[str]:
    return [name.strip() for text in lists or () for name in text.split(",") if name.strip()]


def _parse_orders(options: list[str] | None) -> dict[str, list[str]]:
    orders = {}
    for option in options or ():
        name, _, levels = option.partition("=")
        orders[name.strip()] = _split_names([levels])
        if not levels:
            raise InputError(f"--ordered {option}: give the levels, as in size=small,medium,large.")
    return orders


def _parse_numbers[Item](text: str, kind: Callable[[str], Item], option: str) -> list[Item]:
    try:
        return [kind(item) for item in _split_names([text])]
    except ValueError as error:
        raise InputError(f"{option} is {text!r}, but must list numbers, as in 1,2,3.") from error

"""`manywatt advisor`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from manywatt.cli.common import (
    Json,
    Out,
    Report,
    Seed,
    align_columns,
    define_output_option,
    print_result,
    print_stderr,
    show_progress,
)
from manywatt.errors import InputError
from manywatt.files.protection import check_output_formats
lazy from manywatt import advisor
lazy from manywatt.advisor import Advisor, Sweeps, read_sweep_directory, read_sweeps
lazy from manywatt.files.tables import write_table
lazy from manywatt.report.advisor import write_evaluation_report

app = typer.Typer()

_MODEL_HELP = "costs (the default), compact, coerced, uncoerced, top-n or portfolio."
_ROWS_SHOWN = 20


def _define_table_option(help: str) -> Any:
    return typer.Option(metavar="TABLE", help=help)


def _define_published_option(help: str, **limits: Any) -> Any:
    return typer.Option(help=f"For the published models: {help}", **limits)


Features = Annotated[Path | None, _define_table_option("`instance`, then a column a feature.")]
Costs = Annotated[
    Path | None, _define_table_option("`instance`, then a column a configuration; empty if failed.")
]
Work = Annotated[Path | None, _define_table_option("Like the costs: the work that each run takes.")]
LossName = Annotated[
    Literal["relative", "absolute"] | None,
    typer.Option(
        help="The excess over the best as a fraction, or in the costs' unit. Default: by the data."
    ),
]
Ignore = Annotated[
    list[str] | None, typer.Option(metavar="COLUMN", help="Not a feature. Repeatable.")
]
Cutoff = Annotated[
    float | None, typer.Option(metavar="TIME", help="The costs are run times under this limit.")
]


@app.command("train")
def train_model(
    out: Annotated[Path, define_output_option("Write the model to this file.", formats=["model"])],
    directory: Annotated[
        Path | None, typer.Argument(help="A data set or ASlib scenario, instead of tables.")
    ] = None,
    features: Features = None,
    costs: Costs = None,
    work: Work = None,
    ignore: Ignore = None,
    model: Annotated[
        str, typer.Option(metavar="NAME", help=_MODEL_HELP, show_default=False)
    ] = "costs",
    loss: LossName = None,
    cutoff: Cutoff = None,
    inputs: Annotated[
        int | None,
        _define_published_option(
            "read this many of the best-ranked features. Default: the paper's ten on a mapping "
            "data set, else the ten best.",
            min=1,
        ),
    ] = None,
    map_side: Annotated[
        int | None, _define_published_option("the map's units a side.", min=1, max=64)
    ] = None,
    passes: Annotated[
        int, _define_published_option("rounds of clustering and coercion.", min=1, max=100)
    ] = 2,
    weights: Annotated[
        tuple[float, float, float, float] | None,
        _define_published_option(
            "power, time, uniformity and skewness. Default: calibrated.", metavar="P T U S"
        ),
    ] = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Learn from past sweeps. A data set's test rows are left out."""
    sweeps = _load_sweeps(directory, features, costs, work, loss, cutoff)
    sweeps = sweeps.drop_features(ignore or ()).select_training_rows()
    terms = advisor.Terms(*weights) if weights else None
    options = advisor.PublishedOptions(inputs, map_side, passes, terms)
    check_output_formats()
    trained = advisor.train(sweeps, model=model, seed=seed, published=options)
    trained.save(out)
    summary = [
        f"Trained {model} on {len(sweeps):,} instances, {sweeps.features.width:,} features and "
        f"{len(sweeps.configs):,} configurations, for the {sweeps.loss} loss. Saved as {out}.",
        *_format_diagnostics(trained.details),
        *_format_warmup(trained),
    ]
    print_result(
        {"model": model, "warmup": _describe_warmup(trained), **trained.details},
        summary,
        as_json=as_json,
    )


@app.command("predict")
def predict_configs(
    model: Annotated[Path, typer.Argument(help="A file written by `advisor train`.")],
    features: Annotated[
        Path, _define_table_option("`instance`, then the features that the model knows.")
    ],
    out: Out = None,
    top: Annotated[int, typer.Option(min=1, help="Also list the next ones to run.")] = 1,
    as_json: Json = False,
) -> None:
    """Pick a configuration for each instance."""
    trained = Advisor.load(model)
    predictions = trained.predict(features, top=top)
    if unfamiliar := [names for names in trained.find_unfamiliar_features(features) if names]:
        print_stderr(
            f"Warning: {len(unfamiliar):,} of {len(predictions):,} instances are unlike the "
            f"training data, the first in {', '.join(unfamiliar[0][:5])}."
        )
    if out:
        write_table(predictions, out)
    summary = align_columns([predictions.columns, *predictions.head(_ROWS_SHOWN).rows()])
    if out or len(predictions) > _ROWS_SHOWN:
        summary.append(
            f"{len(predictions):,} picks " + (f"are in {out}." if out else "in all: use --out.")
        )
    document = (
        {"picks": predictions.to_dicts(), "warmup": _describe_warmup(trained)} if as_json else None
    )
    print_result(document, [*summary, *_format_warmup(trained)], as_json=as_json)


@app.command("evaluate")
def evaluate_models(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[MODEL] [DIRECTORY]",
            help="A trained model, instead of training; a data set or ASlib scenario, instead of "
            "tables.",
        ),
    ] = None,
    features: Features = None,
    costs: Costs = None,
    work: Work = None,
    ignore: Ignore = None,
    model: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help=f"{_MODEL_HELP} Repeat it to compare.")
    ] = None,
    folds: Annotated[
        int | None, typer.Option(min=2, help="Random folds. Default: the directory's own, or 10.")
    ] = None,
    loss: LossName = None,
    cutoff: Cutoff = None,
    seed: Seed = 0,
    report: Report = None,
    as_json: Json = False,
) -> None:
    """Measure the loss on instances that the model has not seen."""
    directories = [path for path in paths or () if path.is_dir()]
    files = [path for path in paths or () if not path.is_dir()]
    if len(directories) > 1 or len(files) > 1:
        raise InputError("Give at most one trained model and one directory.")
    if files and (model or folds):
        raise InputError("--model and --folds are for training. Leave them out, or the model file.")
    trained = advisor.Advisor.load(files[0]) if files else None
    if trained and not directories:
        loss = loss or trained.details.get("loss")
        cutoff = trained.details.get("cutoff") if cutoff is None else cutoff
    sweeps = _load_sweeps(
        directories[0] if directories else None, features, costs, work, loss, cutoff
    )
    sweeps = sweeps.drop_features(ignore or ())
    if trained:
        result = advisor.evaluate(trained, sweeps.select_test_rows())
    else:
        with show_progress() as progress:
            result = advisor.cross_validate(
                sweeps, models=model or ["costs"], folds=folds, seed=seed, progress=progress
            )
    if report:
        write_evaluation_report(result, report, sweeps=sweeps)
    print_result(
        asdict(result),
        [result.format_summary(), "", *align_columns(result.format_rows())],
        as_json=as_json,
    )


def _load_sweeps(
    directory: Path | None,
    features: Path | None,
    costs: Path | None,
    work: Path | None,
    loss: Literal["relative", "absolute"] | None,
    cutoff: float | None,
) -> Sweeps:
    if directory and not (features or costs or work) and cutoff is None:
        return read_sweep_directory(directory, loss=loss)
    if features and costs and not directory:
        return read_sweeps(features, costs, work=work, loss=loss, cutoff=cutoff)
    raise InputError(
        "Give either --features and --costs, or a directory without tables and --cutoff."
    )


def _describe_warmup(trained: Advisor) -> list[dict[str, Any]]:
    return [{"config": trained.configs[config], "limit": limit} for limit, config in trained.warmup]


def _format_warmup(trained: Advisor) -> list[str]:
    runs = ", ".join("{config} for {limit:.3g}".format(**run) for run in _describe_warmup(trained))
    return [f"Warm-up: before the pick, try {runs}."] if runs else []


def _format_diagnostics(details: dict[str, Any]) -> list[str]:
    lines = []
    if coercion := details.get("coercion"):
        before, after = (
            coercion[key] / coercion["samples"] for key in ("outliers", "true_outliers")
        )
        lines.append(f"Outliers: {before:.1%} before coercion, {after:.1%} after.")
    if fit := details.get("fit"):
        by_phase = ", ".join(f"{accuracy:.1%}" for accuracy in fit["phase_accuracies"])
        lines.append(
            f"On its training labels: accuracy {fit['all_phases_right']:.1%} by configuration "
            f"and {fit['accuracy']:.1%} by phase ({by_phase}), F1 {fit['f1']:.2f}."
        )
    return lines

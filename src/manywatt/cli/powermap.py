"""`manywatt powermap`"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from textwrap import shorten
from typing import Annotated, Any

import typer
lazy import polars as pl

from manywatt.cli import thermal_options as thermal
from manywatt.cli.common import (
    Json,
    Report,
    Seed,
    Workers,
    align_columns,
    define_output_option,
    print_result,
    print_stderr,
    show_progress,
)
from manywatt.cli.thermal_options import define_option
from manywatt.errors import InputError
lazy from manywatt import powermap
lazy from manywatt.files.settings import validate_settings
lazy from manywatt.files.tables import write_table
lazy from manywatt.powermap import simulation
lazy from manywatt.report.powermap import write_evaluation
lazy from manywatt.thermal import read_package

app = typer.Typer()

_MAX_PRINTED_ROWS = 10
_ARRAY_OUTPUT: dict[str, Any] = {"formats": ["array"], "suffixes": [".npy"]}
_MAPS_HELP = "A directory or .npz of maps named after the workloads, or a .npy stack in row order."
_UNIT_HELP = "mW/mm2, W/mm2, W/cm2, mW/cm2, W/m2, or W or mW per cell"
_IMAGES_ADVICE = "Give temperatures as --images, with --package."
_UNIT_ADVICE = "If they are power, give their unit, as in --unit mW/mm2."

ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="From `powermap train`.")]
Features = Annotated[Path, define_option("--features", "TABLE", "A table with a row a workload.")]
Maps = Annotated[Path | None, define_option("--maps", "PATH", _MAPS_HELP)]
Images = Annotated[
    Path | None,
    define_option("--images", "PATH", "Thermal images to invert, in any layout that --maps takes."),
]
Method = Annotated[
    str | None,
    define_option(
        "--method", "NAME", "Inversion: regularised (default), or laplacian as published."
    ),
]
Cutoff = Annotated[
    int | None, define_option("--cutoff", "N", "laplacian: the last DCT index kept; default 35.")
]
KeepMaps = Annotated[
    Path | None, define_output_option("Save the inverted maps.", "--keep-maps", **_ARRAY_OUTPUT)
]
DieSize = Annotated[
    str | None, define_option("--die-mm", "WxH", "The die's width and height, for totals in watts.")
]
Table = Annotated[
    Path | None,
    define_output_option("Write each workload's figures.", "--table", formats=["table"]),
]


@app.command("train")
def train_model(
    features: Features,
    out: Annotated[Path, define_output_option("Write the model to this file.", formats=["model"])],
    maps: Maps = None,
    model: Annotated[
        str, define_option("--model", "NAME", "basis, gan (as published), linear, nearest or mean.")
    ] = "basis",
    die_mm: DieSize = None,
    unit: Annotated[
        str | None,
        define_option("--unit", "UNIT", f"Maps: {_UNIT_HELP}; default mW/mm2. Images: K or C."),
    ] = None,
    allow_poor_fit: Annotated[
        bool,
        typer.Option("--allow-poor-fit", help="Save a model that does not beat the mean map."),
    ] = False,
    ignore: Annotated[
        list[str] | None, define_option("--ignore", "COLUMN", "Not a feature. Repeatable.")
    ] = None,
    images: Images = None,
    package: thermal.PackageFile = None,
    ambient: thermal.Ambient = None,
    crop: thermal.Crop = None,
    scale: thermal.Scale = None,
    offset: thermal.Offset = 0.0,
    method: Method = None,
    cutoff: Cutoff = None,
    keep_maps: KeepMaps = None,
    workers: Workers = None,
    width: Annotated[
        float | None, define_option("--width", "N", "gan: 1 as published; 0.125 suits a CPU.")
    ] = None,
    epochs: Annotated[int | None, define_option("--epochs", "N", "gan: default 30.")] = None,
    batch_size: Annotated[
        int | None, define_option("--batch-size", "N", "gan: default 16.")
    ] = None,
    checkpoint: Annotated[
        Path | None,
        define_output_option(
            "gan: save progress here, and resume from it.", "--checkpoint", is_resumable=True
        ),
    ] = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Learn power maps from workloads' features."""
    gan = _drop_unset_options(
        width=width, epochs=epochs, batch_size=batch_size, checkpoint=checkpoint
    )
    gan_options = validate_settings(gan, powermap.GanOptions, source="the GAN's options")
    inversion = _drop_unset_options(
        method=method and thermal.parse_method(method), cutoff=cutoff, keep_maps=keep_maps
    )
    measurements: Path | powermap.ThermalImages
    if images and package and not maps:
        thermal_package = read_package(package, die_m=thermal.parse_die_m(die_mm))
        measurements = powermap.ThermalImages(
            images,
            thermal.override_ambient(thermal_package, ambient),
            thermal.build_camera(unit, scale, offset, crop, None),
            workers=workers,
            **inversion,
        )
    elif maps and not any((images, package, ambient, scale, offset, crop, inversion)):
        measurements = maps
    else:
        raise InputError(
            "Give either --maps, or --images with --package and its camera and inversion options."
        )
    with (
        _append_advice(powermap.PoorFitError, "To save it anyway, give --allow-poor-fit."),
        _append_advice(powermap.UnknownUnitError, f"{_IMAGES_ADVICE} {_UNIT_ADVICE}"),
        show_progress() as progress,
    ):
        trained = powermap.train_model(
            features,
            measurements,
            model=model.lower(),
            die_mm=_parse_die_mm(die_mm),
            unit=unit if maps else None,
            ignore=ignore or (),
            allow_poor_fit=allow_poor_fit,
            gan=gan_options if gan else None,
            seed=seed,
            progress=progress,
        )
    powermap.save_model(trained, out)
    document = {
        "model": trained.name,
        "features": trained.input_encoder.encoder.inputs,
        "shape": trained.shape,
        **trained.record.model_dump(),
        "total_power_quantiles_w": _compute_totals_w(trained),
    }
    print_result(document, _format_training_summary(trained), as_json=as_json)


@app.command("predict")
def predict_maps(
    model: ModelFile,
    features: Features,
    out: Annotated[
        Path, define_output_option("Write mW/mm2 as [workload, row, column].", **_ARRAY_OUTPUT)
    ],
    table: Table = None,
    die_mm: DieSize = None,
    as_json: Json = False,
) -> None:
    """Predict a power map, its total and its uncertainty for each row of features."""
    trained = powermap.load_model(model).replace_die_size(_parse_die_mm(die_mm))
    with show_progress() as progress:
        summaries = trained.predict_to_file(features, out, progress=progress)
    if table:
        write_table(summaries, table)
    if flagged_count := summaries["outside_training_range"].count():
        counts = f"{flagged_count:,} of {len(summaries):,}"
        print_stderr(f"Warning: {counts} workloads are outside the training range.")
    print_result(
        {"workloads": summaries.to_dicts()},
        _format_predictions(trained, summaries),
        as_json=as_json,
    )


@app.command("evaluate")
def evaluate_model(
    model: ModelFile,
    features: Features,
    maps: Annotated[Path, define_option("--maps", "PATH", _MAPS_HELP)],
    unit: Annotated[
        str | None, define_option("--unit", "UNIT", f"{_UNIT_HELP}. Default: as in training.")
    ] = None,
    table: Table = None,
    report: Report = None,
    picture: Annotated[
        Path | None,
        define_output_option("Draw maps side by side.", "--picture", suffixes=[".png", ".svg"]),
    ] = None,
    die_mm: DieSize = None,
    as_json: Json = False,
) -> None:
    """Score a model against measured maps that it was not trained on."""
    trained = powermap.load_model(model).replace_die_size(_parse_die_mm(die_mm))
    with _append_advice(powermap.UnknownUnitError, _UNIT_ADVICE), show_progress() as progress:
        evaluation = powermap.evaluate_model(trained, features, maps, unit=unit, progress=progress)
    if table:
        write_table(evaluation.table, table)
    if report or picture:
        write_evaluation(evaluation, report=report, picture=picture)
    print_result(evaluation.scores._asdict(), _format_scores(evaluation.scores), as_json=as_json)


@app.command("simulate")
def simulate_dataset(
    out: Annotated[
        Path, define_option("--out", "DIRECTORY", "Receives the train-* and test-* files.")
    ],
    workloads: Annotated[int, define_option("--workloads", "N", "A tenth are for testing.")] = 7066,
    side: Annotated[int, define_option("--side", "N", "A map's rows and columns.")] = 256,
    hold_out: Annotated[
        list[str] | None, define_option("--hold-out", "FAMILY", "Test on this family. Repeatable.")
    ] = None,
    images: Annotated[
        bool, typer.Option("--images", help="Also write the thermal images and package.toml.")
    ] = False,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace files of these names in the directory.")
    ] = False,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Write simulated workloads and power maps of an invented accelerator."""
    advice = "Name another directory, or give --overwrite."
    with _append_advice(simulation.OutputExistsError, advice), show_progress() as progress:
        counts = simulation.simulate_dataset(
            out,
            count=workloads,
            side=side,
            hold_out=hold_out or (),
            keep_images=images,
            overwrite=overwrite,
            seed=seed,
            progress=progress,
        )
    summary = f"Simulated {counts['train']:,} training and {counts['test']:,} test workloads"
    print_result(counts, f"{summary} on a 5x5 mm die, in {out}.", as_json=as_json)


@contextmanager
def _append_advice(error_type: type[InputError], advice: str) -> Iterator[None]:
    """Append `advice` to the message of an `error_type` raised inside the block."""
    try:
        yield
    except error_type as error:
        raise InputError(f"{error} {advice}") from error


def _parse_die_mm(text: str | None) -> tuple[float, float] | None:
    die_m = thermal.parse_die_m(text)
    return die_m and (die_m[0] * 1e3, die_m[1] * 1e3)


def _drop_unset_options(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _format_training_summary(model: powermap.PowerMapModel) -> Iterator[str]:
    record, (row_count, column_count) = model.record, model.shape
    yield (
        f"Trained the {model.name} model on {record.workloads:,} maps of "
        f"{row_count}x{column_count} and {len(model.input_encoder.encoder.inputs)} features."
    )
    minimum, median, maximum = _compute_totals_w(model) or _get_mean_densities(model)
    quantity, unit = ("Total power", "W") if model.die_mm else ("Mean power density", "mW/mm2")
    yield (
        f"{quantity} of the maps, read as {record.unit or 'mW/mm2'}: "
        f"{minimum:.3g} to {maximum:.3g} {unit}, median {median:.3g}."
        + ("" if model.die_mm else " Give --die-mm for the total power in watts.")
    )
    yield (
        f"RMSE on {record.validation_workloads} held-out workloads: "
        f"{record.validation_rmse_mw_per_mm2:.3g} mW/mm2. "
        f"The mean map's: {record.mean_map_rmse_mw_per_mm2:.3g}."
    )
    if record.validation_curve:
        yield "After each epoch: " + " ".join(f"{rmse:.3g}" for rmse in record.validation_curve)
    if record.unused_columns:
        yield f"Not used as features: {', '.join(record.unused_columns)}."


def _get_mean_densities(model: powermap.PowerMapModel) -> tuple[float, ...]:
    return model.record.mean_power_quantiles_mw_per_mm2 or ()


def _compute_totals_w(model: powermap.PowerMapModel) -> list[float | None] | None:
    return list(map(model.compute_total_w, _get_mean_densities(model))) if model.die_mm else None


def _format_predictions(model: powermap.PowerMapModel, summaries: pl.DataFrame) -> Iterator[str]:
    heading, value, margin = "Total (W)", "total_power_w", "total_margin_w"
    if not model.die_mm:
        heading, value, margin = "Mean (mW/mm2)", "mean_mw_per_mm2", "mean_margin_mw_per_mm2"
    rows = [
        (
            row["workload"],
            f"{row[value]:.4g} +- {row[margin]:.2g}",
            f"{row['expected_rmse_mw_per_mm2']:.3g}",
            shorten(row["outside_training_range"] or "", width=45, placeholder=" ..."),
        )
        for row in summaries.head(_MAX_PRINTED_ROWS).iter_rows(named=True)
    ]
    yield from align_columns(
        [("Workload", heading, "Expected RMSE (mW/mm2)", "Out of range in"), *rows]
    )
    if len(summaries) > _MAX_PRINTED_ROWS:
        yield f"... and {len(summaries) - _MAX_PRINTED_ROWS:,} more, which --table writes."
    if not model.die_mm:
        yield "Give --die-mm for totals in watts."


def _format_scores(scores: powermap.Scores) -> list[str]:
    def format_percent(value: float | None) -> str:
        return "not defined" if value is None else f"{value:.3g}%"

    rmse = f"{scores.rmse_mw_per_mm2:.3g} mW/mm2, deviation {scores.rmse_deviation_mw_per_mm2:.3g}"
    relative_rmse = format_percent(scores.rmse_percent_of_full_scale)
    rows = [
        ("Workloads", f"{scores.workloads:,}"),
        ("RMSE", rmse),
        ("Share of full scale", f"{relative_rmse} of {scores.full_scale_mw_per_mm2:.4g} mW/mm2"),
        ("RMSE of the mean map", f"{scores.mean_map_rmse_mw_per_mm2:.3g} mW/mm2"),
        ("Total power error", format_percent(scores.total_power_error_percent)),
        ("Totals in their 90% interval", format_percent(scores.interval_coverage_percent)),
        ("Outside the training range", f"{scores.outside_training_range:,}"),
        ("In the interval or flagged", format_percent(scores.covered_or_flagged_percent)),
    ]
    return align_columns(rows)

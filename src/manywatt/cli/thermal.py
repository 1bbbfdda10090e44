"""`manywatt thermal`: power to temperature, and thermal images to power."""

import re
from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated

import typer
lazy import polars as pl

from manywatt.cli import thermal_options as options
from manywatt.cli import thermal_summaries as summaries
from manywatt.cli.common import (
    Json,
    Report,
    Seed,
    Workers,
    define_output_option,
    define_seconds_option,
    print_result,
    rename_in_errors,
    show_progress,
)
from manywatt.cli.thermal_options import define_option, define_typed_output
from manywatt.errors import InputError
from manywatt.files.protection import Output, declare_outputs
lazy from manywatt import thermal
lazy from manywatt.files.npy import write_npy
lazy from manywatt.files.tables import write_table
lazy from manywatt.mapping import read_design
lazy from manywatt.report import thermal as reports
lazy from manywatt.report.thermal_transient import MAX_FRAME_COUNT, write_transient_report
lazy from manywatt.studies.heat import design_heat
lazy from manywatt.thermal.formats.lines import locate_errors
lazy from manywatt.thermal.hotspot import write_configured_outputs
lazy from manywatt.thermal.inversion.calibration import can_fit_ambient
lazy from manywatt.thermal.inversion.frames import read_calibration_frames
lazy from manywatt.thermal.inversion.inverter import list_warnings
lazy from manywatt.thermal.simulation import solve_blocks

app = typer.Typer()

Temperatures = Annotated[
    Path | None, define_typed_output("--out", "Write kelvin as [layer, row, column].", ".npy")
]


@app.command("solve")
@options.add_package_options
def solve_steady_state(
    package_options: options.PackageOptions,
    power: Annotated[
        Path | None, define_option("--power", "FILE", "HotSpot's .ptrace, or a .npy map in mW/mm2.")
    ] = None,
    grid: options.GridShape = None,
    out: Temperatures = None,
    steady: Annotated[
        Path | None, define_output_option("Write block temperatures as HotSpot does.", "--steady")
    ] = None,
    picture: options.Picture = None,
    report: Report = None,
    as_json: Json = False,
) -> None:
    """Find the steady temperatures of a die or a stack of dies."""
    thermal_package = package_options.load_package()
    # --steady takes the place of a configuration's -steady_file.
    outputs = {
        option: path
        for option, path in thermal_package.settings.outputs.items()
        if (option, bool(steady)) != ("steady_file", True)
    }
    thermal_package = replace(
        thermal_package, settings=replace(thermal_package.settings, outputs=outputs)
    )
    declare_outputs(map(Output, thermal_package.settings.output_paths.values()))
    solution = thermal.solve(thermal_package, power, shape=options.parse_grid(grid))
    comparison = thermal.compare_models(solution)
    write_configured_outputs(solution)
    if steady:
        thermal.write_steady(solution, steady)
    if out:
        write_npy(solution.temperature_k, out)
    if picture or report:
        reports.write_solution_report(solution, picture=picture, report=report)
    summary = solution.build_summary() | {"comparison": comparison and asdict(comparison)}
    lines = summaries.format_solution(summary) + summaries.format_comparison(comparison)
    print_result(summary, lines, as_json=as_json)


@app.command("transient")
@options.add_package_options
def simulate_transient(
    package_options: options.PackageOptions,
    power: Annotated[
        Path | None, define_option("--power", "FILE", "HotSpot's .ptrace, or the same as a table.")
    ] = None,
    grid: options.GridShape = None,
    interval: Annotated[
        float | None,
        define_seconds_option("One row's duration. Default: -sampling_intvl.", "--interval"),
    ] = None,
    duration: Annotated[
        float | None,
        define_seconds_option("Without --power: apply the package's own power.", "--duration"),
    ] = None,
    initial: Annotated[
        str | None,
        define_option(
            "--initial",
            "STATE",
            "ambient, steady, periodic, a temperature such as 60C, a saved state or a .steady "
            "file. Default: the configuration's, or ambient.",
        ),
    ] = None,
    tolerance: Annotated[
        float, define_option("--tolerance", "FRACTION", "The largest error, relative to the rise.")
    ] = 2e-4,
    out: Annotated[
        Path | None, define_typed_output("--out", "Write kelvin by row and block.", ".csv")
    ] = None,
    save_state: Annotated[
        Path | None,
        define_output_option(
            "Write the final state.", "--save-state", formats=["model"], is_resumable=True
        ),
    ] = None,
    state_space: Annotated[
        Path | None, define_typed_output("--state-space", "Write the reduced model.", ".npz")
    ] = None,
    picture: options.Picture = None,
    report: Report = None,
    as_json: Json = False,
) -> None:
    """Find each block's temperature over a power trace."""
    thermal_package = package_options.load_package()
    declare_outputs(map(Output, thermal_package.settings.output_paths.values()))
    shape = options.parse_grid(grid)
    with show_progress() as progress, rename_in_errors({"interval_s": "--interval"}):
        result = thermal.simulate_transient(
            thermal_package,
            power,
            interval_s=interval,
            duration_s=duration,
            initial=_parse_initial_state(initial),
            shape=shape,
            tolerance=tolerance,
            out=out,
            grid_out=thermal_package.settings.outputs.get("grid_transient_file"),
            state_space_out=state_space,
            max_frame_count=MAX_FRAME_COUNT if report else 0,
            progress=progress,
        )
    if thermal_package.settings.outputs.keys() - {"grid_transient_file"}:
        write_configured_outputs(solve_blocks(thermal_package, result.mean_power_w, shape))
    if save_state:
        thermal.write_state(result.stepper.save_state(), save_state)
    if picture or report:
        write_transient_report(result, picture=picture, report=report)
    summary = result.build_summary()
    print_result(summary, summaries.format_transient(summary), as_json=as_json)


@app.command("invert")
@options.add_package_options
def invert_images(
    package_options: options.PackageOptions,
    images: options.Images,
    unit: options.Unit = None,
    method: Annotated[
        str,
        define_option("--method", "NAME", "regularised, or laplacian for the published method."),
    ] = "regularised",
    cutoff: Annotated[
        int, define_option("--cutoff", "N", "laplacian: the last DCT index kept.")
    ] = 35,
    crop: options.Crop = None,
    scale: options.Scale = None,
    offset: options.Offset = 0.0,
    key: options.Key = None,
    frames: Annotated[
        str | None,
        define_option("--frames", "each|average|first", "What to do with several. Default: each."),
    ] = None,
    idle: Annotated[
        list[Path] | None, define_option("--idle", "IMAGE", "Subtract the idle chip. Repeatable.")
    ] = None,
    noise_k: Annotated[
        float | None,
        define_option("--noise-k", "K", "A pixel's noise. Default: read from the image."),
    ] = None,
    smoothing: Annotated[
        float, define_option("--smoothing", "N", "Multiplies the chosen weight.")
    ] = 1.0,
    blur_um: Annotated[float, define_option("--blur-um", "N", "The lens's Gaussian sigma.")] = 0.0,
    border: Annotated[
        str,
        define_option(
            "--border", "auto|insulated|open", "Whether heat crosses the image's border."
        ),
    ] = "auto",
    find_stuck: Annotated[
        bool | None,
        typer.Option("--find-stuck/--keep-stuck", help="Default: find, unless laplacian."),
    ] = None,
    tolerance: options.Tolerance = None,
    out: Annotated[
        Path | None, define_typed_output("--out", "Write mW/mm2 as [(frame,) row, column].", ".npy")
    ] = None,
    blocks: Annotated[
        Path | None,
        define_typed_output("--blocks", "Write each block's watts.", ".csv", ".parquet"),
    ] = None,
    picture: options.Picture = None,
    report: Report = None,
    workers: Workers = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Find the power map behind a thermal image of a die."""
    if not package_options.has_layers:
        raise InputError("Give --package. If you do not know it, `thermal calibrate` fits one.")
    thermal_package = package_options.load_package()
    if blocks and not thermal_package.die.floorplan:
        raise InputError("--blocks needs a floorplan, and none was given.")
    camera = options.build_camera(unit, scale, offset, crop, key)
    frames_k = thermal.read_frames(images, camera, thermal_package, combine=frames, idle=idle or ())
    inverter = thermal.Inverter(
        thermal_package,
        thermal_package.grid(frames_k.shape),
        method=options.parse_method(method),
        cutoff=cutoff,
        noise_k=noise_k,
        smoothing=smoothing,
        blur_m=blur_um * 1e-6,
        border=border.lower(),
        find_stuck=find_stuck,
        seed=seed,
        package_tolerance=tolerance and tolerance / 100,
    )
    with (
        show_progress() as progress,
        locate_errors(images[0] if len(images) == 1 else "the images"),
    ):
        inversions = inverter.invert_each(frames_k, workers=workers, progress=progress)
    # Before any output, because computing a residual can fail.
    frame_summaries = [inversion.build_summary() for inversion in inversions]
    _write_inversions(inversions, out, blocks)
    if picture or report:
        reports.write_inversion_report(inversions, picture=picture, report=report)
    document = frame_summaries[0] if len(inversions) == 1 else {"frames": frame_summaries}
    print_result(
        document,
        summaries.format_inversions(frame_summaries, inverter.grid, list_warnings(inversions)),
        as_json=as_json,
    )


@app.command("sensors")
@options.add_package_options
def invert_sensors(
    package_options: options.PackageOptions,
    readings: Annotated[
        Path, typer.Argument(metavar="TABLE", help="sensor, temperature_c and perhaps x_mm, y_mm.")
    ],
    unit: Annotated[
        str | None, define_option("--unit", "K|C", "The readings' unit, unless they state it.")
    ] = None,
    noise_k: Annotated[float, define_option("--noise-k", "K", "A reading's deviation.")] = 0.5,
    tolerance: options.Tolerance = None,
    out: Annotated[
        Path | None,
        define_typed_output("--out", "Write each block's watts and interval.", ".csv", ".parquet"),
    ] = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Estimate each block's power from a few temperature sensors."""
    if not package_options.has_layers:
        raise InputError("Give --package: the powers depend on the cooling.")
    thermal_package = package_options.load_package()
    inversion = thermal.invert_sensors(
        thermal_package,
        thermal.read_sensors(readings, unit=unit and unit.upper()),
        noise_k=noise_k,
        package_tolerance=tolerance and tolerance / 100,
        seed=seed,
    )
    if out:
        rows = [
            (name, inversion.block_power_w[name], *bounds)
            for name, bounds in inversion.block_interval_w.items()
        ]
        write_table(pl.DataFrame(rows, ["block", "power_w", "low_w", "high_w"], orient="row"), out)
    summary = inversion.build_summary()
    print_result(summary, summaries.format_sensor_inversion(inversion), as_json=as_json)


@app.command("calibrate")
@options.add_package_options
def calibrate_package(
    package_options: options.PackageOptions,
    images: options.Images,
    watts: Annotated[
        list[str], define_option("--watts", "W,W,...", "The die's power in each file.")
    ],
    unit: options.Unit = None,
    crop: options.Crop = None,
    scale: options.Scale = None,
    offset: options.Offset = 0.0,
    key: options.Key = None,
    frames: Annotated[
        str | None,
        define_option(
            "--frames", "each|average|first", "What has one power. Default: a file's average."
        ),
    ] = None,
    keep_layers: Annotated[
        bool, typer.Option("--keep-layers", help="Fit only the cooling and the ambient.")
    ] = False,
    out: Annotated[
        Path | None, define_typed_output("--out", "Write the fitted package.", ".toml")
    ] = None,
    picture: options.Picture = None,
    report: Report = None,
    as_json: Json = False,
) -> None:
    """Fit a package to images whose total power is known.

    Without --package the layers are unknown. Without --ambient it is fitted, given two powers.
    """
    known_w, has_layers = options.parse_watts(watts), package_options.has_layers
    start = package_options.load_package()
    if not has_layers:
        die = replace(thermal.BARE_DIE.die, floorplan=start.die.floorplan)
        start = replace(thermal.BARE_DIE, layers=(die,), die_m=start.die_m, model=start.model)
    start = options.override_ambient(start, package_options.ambient)
    camera = options.build_camera(unit, scale, offset, crop, key)
    frames_k = read_calibration_frames(images, camera, start, combine=frames)
    fit_ambient = not package_options.ambient and (not has_layers or can_fit_ambient(known_w))
    calibration = thermal.calibrate_package(
        frames_k,
        known_w,
        start,
        fit_ambient=fit_ambient,
        fit_layers=not keep_layers,
        is_unknown=not has_layers,
    )
    if out:
        thermal.write_package(calibration.package, out)
    if picture or report:
        reports.write_calibration_report(calibration, picture=picture, report=report)
    print_result(
        calibration.build_summary(), summaries.format_calibration(calibration), as_json=as_json
    )


@app.command("design")
def solve_design(
    file: Annotated[Path, typer.Argument(metavar="DESIGN", help="A design from `manywatt map`.")],
    package: options.PackageFile = None,
    pitch_mm: Annotated[
        float | None,
        define_option("--pitch-mm", "N", "Between cores. Default: 1, or to fill the die."),
    ] = None,
    model: options.Model = None,
    ambient: options.Ambient = None,
    out: Annotated[
        Path | None, define_typed_output("--out", "Write kelvin as [z, y, x].", ".npy")
    ] = None,
    picture: options.Picture = None,
    report: Report = None,
    as_json: Json = False,
) -> None:
    """Find how hot each layer of a mapped design runs."""
    heat = design_heat(
        read_design(file),
        thermal.read_package(package, model=model and model.lower()) if package or model else None,
        pitch_m=None if pitch_mm is None else pitch_mm * 1e-3,
        ambient_k=options.parse_temperature_k(ambient) if ambient else None,
    )
    if out:
        write_npy(heat.temperature_k, out)
    if picture or report:
        reports.write_design_heat_report(heat, picture=picture, report=report)
    summary, (x, y, z) = heat.solution.build_summary(), heat.hottest_core
    lines = [*summaries.format_solution(summary), f"Hottest core: x {x}, y {y}, z {z}"]
    print_result(summary | {"hottest_core": {"x": x, "y": y, "z": z}}, lines, as_json=as_json)


def _parse_initial_state(text: str | None) -> str | float | None:
    if text and re.fullmatch(r"[-+]?[\d.]+ ?°?[CK]?", text, re.IGNORECASE):
        return options.parse_temperature_k(text, "--initial")
    return text


def _write_inversions(
    inversions: list[thermal.Inversion], out: Path | None, blocks: Path | None
) -> None:
    if out:
        maps = [inversion.power_mw_mm2 for inversion in inversions]
        write_npy(maps[0] if len(maps) == 1 else maps, out)
    if blocks:
        write_table(pl.DataFrame([inversion.block_power_w for inversion in inversions]), blocks)

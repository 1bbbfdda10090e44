"""Terminal output of the thermal commands."""

from typing import Any

from manywatt.cli.common import align_columns
lazy from manywatt.thermal import Calibration, Grid, SensorInversion
lazy from manywatt.thermal.hotspot import ModelComparison
lazy from manywatt.thermal.model.package import describe_implausible_peak, format_temperature

_MAX_BLOCKS = 8
_MAX_FRAMES = 20


def format_solution(summary: dict[str, Any]) -> list[str]:
    has_blocks = any(layer["block_k"] for layer in summary["layers"])
    rows: list[list[object]] = [["Layer", "Min K", "Mean K", "Max K", "Hottest block" * has_blocks]]
    for layer in summary["layers"]:
        values = (f"{layer[key]:.2f}" for key in ("min_k", "mean_k", "max_k"))
        blocks_k = layer["block_k"]
        rows.append([layer["name"], *values, max(blocks_k, key=blocks_k.get, default="")])
    node = "block" if summary["model"] == "block" else "cell"
    leakage = f", with {summary['leakage_w']:.4g} W of leakage" if summary["leakage_w"] else ""
    cells = f", {summary['rows']}x{summary['columns']} cells" * (summary["model"] != "block")
    return [
        f"Peak {format_temperature(summary['peak_k'])} in the hottest {node}, with the coolant at "
        f"{format_temperature(summary['ambient_k'])}",
        *describe_implausible_peak(summary["peak_k"]),
        f"{summary['power_w']:.5g} W in, {summary['heat_out_w']:.5g} W out{leakage}; "
        f"{summary['model']} model{cells}",
        *align_columns(rows),
    ]


def format_inversions(frames: list[dict[str, Any]], grid: Grid, warnings: list[str]) -> list[str]:
    first = frames[0]
    camera = (
        f"{grid.rows}x{grid.columns} pixels of {grid.cell_width_m * 1e6:.3g} by "
        f"{grid.cell_height_m * 1e6:.3g} um, {first['method']} method"
    )
    if len(frames) > 1:
        keys = ("total_power_w", "peak_mw_mm2", "residual_rms_k", "dead_pixels")
        header = ["Frame", "Total W", "Peak mW/mm2", "Residual K", "Dead pixels"]
        rows = [[number, *(frame[key] for key in keys)] for number, frame in enumerate(frames, 1)]
        table = _format_table(header, rows, _MAX_FRAMES)
        return [f"{len(frames)} frames of {camera}", *warnings, *table]

    noise = "" if first["noise_k"] is None else f", noise {first['noise_k']:.3g} K"
    lines = [
        f"Total {first['total_power_w']:.4g} W, peak {first['peak_mw_mm2']:.4g} mW/mm2",
        f"Residual {first['residual_rms_k']:.3g} K{noise}, {first['dead_pixels']} dead pixels",
        camera,
        *warnings,
    ]
    if first["open_border"]:
        lines.append("The border was left open: heat that crosses it counts in the residual.")
    if hot_spots := first["hot_spots"]:
        header = ["Hot spot", "x mm", "y mm", "Peak mW/mm2", "W", "mm2"]
        lines += align_columns(
            [header, *([number, *spot.values()] for number, spot in enumerate(hot_spots, 1))]
        )
    return lines + _format_block_powers(first["block_power_w"], first["block_interval_w"])


def format_sensor_inversion(inversion: SensorInversion) -> list[str]:
    low_w, high_w = inversion.total_interval_w
    warning = "No block powers explain these readings: check the sensors and the package."
    return [
        f"Total {inversion.total_w:.4g} W, 90% interval {low_w:.4g} to {high_w:.4g} W",
        *[warning] * inversion.poor_fit,
        *_format_block_powers(inversion.block_power_w, inversion.block_interval_w),
    ]


def format_transient(summary: dict[str, Any]) -> list[str]:
    blocks = sorted(summary["blocks"].items(), key=lambda item: -item[1]["peak_k"])
    rows = [
        [
            name,
            f"{block['peak_k']:.2f}",
            block["peak_time_s"],
            f"{block['mean_k']:.2f}",
            f"{block['final_k']:.2f}",
        ]
        for name, block in blocks
    ]
    return [
        f"Peak block temperature {format_temperature(summary['peak_k'])} in "
        f"{summary['peak_block']}, at {summary['peak_time_s']:.6g} s",
        *describe_implausible_peak(summary["peak_k"]),
        f"{summary['steps']:,} steps of {summary['interval_s']:g} s; {summary['model']} model",
        *_format_table(["Block", "Peak K", "At s", "Mean K", "Final K"], rows, _MAX_BLOCKS),
    ]


def format_comparison(comparison: ModelComparison | None) -> list[str]:
    if comparison is None:
        return []
    return [
        f"HotSpot departs from the physics here. Its peak is {comparison.hotspot_k:.2f} K; its "
        f"network corrected gives {comparison.corrected_k:.2f} K, and the resolved model "
        f"{comparison.resolved_k:.2f} K."
    ]


def format_calibration(calibration: Calibration) -> list[str]:
    package = calibration.package
    source = "fitted" if calibration.fitted_ambient else "as given"
    frames = zip(calibration.known_w, calibration.fitted_w, calibration.mean_k, strict=True)
    rows = [
        [number, known, fitted, f"{mean_k:.2f}"]
        for number, (known, fitted, mean_k) in enumerate(frames, 1)
    ]
    layers = [
        [layer.name, layer.thickness_m * 1e6, layer.conductivity_w_mk]
        for layer in package.all_layers
    ]
    spreading = (
        "The layers were fitted to the images' shape."
        if calibration.fitted_spreading
        else "The layers were not fitted, so block powers depend on the assumed ones."
    )
    return [
        f"Cooling {package.convection_k_per_w:.4g} K/W, with the coolant at "
        f"{format_temperature(package.ambient_k)}, {source}",
        *_format_table(["Frame", "Known W", "Fitted W", "Mean K"], rows, _MAX_FRAMES),
        spreading,
        *align_columns([["Layer", "Thickness um", "W/(m K)"], *layers]),
    ]


def _format_block_powers(
    power_w: dict[str, float], intervals_w: dict[str, tuple[float, float]]
) -> list[str]:
    names = sorted(power_w, key=lambda name: -power_w[name])
    rows = [[name, power_w[name], *intervals_w.get(name, ())] for name in names]
    header = ["Block", "W", *["90% low", "90% high"] * bool(intervals_w)]
    return _format_table(header, rows, _MAX_BLOCKS) if rows else []


def _format_table(header: list[str], rows: list[list[Any]], max_rows: int) -> list[str]:
    remainder = (
        [f"and {len(rows) - max_rows} more; --json has them all"] if len(rows) > max_rows else []
    )
    return [*align_columns([header, *rows[:max_rows]]), *remainder]

"""A replacement for the HotSpot program: its options, its files and its numbers."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from manywatt.errors import InputError
from manywatt.files.atomic import check_writable, write_text
from manywatt.files.protection import Output, declare_outputs
from manywatt.progress import Progress, ignore_progress
from manywatt.thermal.formats.config import OUTPUT_NAMES, build_package, format_options
from manywatt.thermal.formats.options import NO_FILE, Options
from manywatt.thermal.formats.packages import complete_package
from manywatt.thermal.formats.steady import format_grid, write_steady
from manywatt.thermal.model.package import Package
from manywatt.thermal.simulation import read_block_power_w, solve_blocks
from manywatt.thermal.solvers.solution import Solution
from manywatt.thermal.solvers.steady import Solver
from manywatt.thermal.transient import TransientResult, simulate_transient

OUTPUT_OPTIONS = ("o", "d", *OUTPUT_NAMES)

# Peaks that differ by less than this fraction of the rise, or by less than 0.1 K, are not reported.
_MIN_RELATIVE_DIFFERENCE = 0.01
_MIN_DIFFERENCE_K = 0.1
_MAX_COMPARISON_CELLS = 64 * 64


@dataclass(frozen=True)
class ModelComparison:
    """The peak temperature under one power, by three models."""

    hotspot_k: float
    """As the HotSpot program computes it."""
    corrected_k: float
    """By HotSpot's network, without the program's departures from the physics."""
    resolved_k: float


@dataclass(frozen=True)
class HotSpotRun:
    solution: Solution
    transient: TransientResult | None
    outputs: list[Path]
    """The files that were written."""
    warnings: list[str]


def run_hotspot(arguments: Mapping[str, str], progress: Progress = ignore_progress) -> HotSpotRun:
    """Do what HotSpot does for a command line, and write the files that it names.

    Args:
        arguments: HotSpot's options by name, such as `{"c": "case.config", "f": "chip.flp"}`.
        progress: Called during a transient.
    """
    arguments = {name.lower().lstrip("-"): value for name, value in arguments.items()}
    config = arguments.get("c", NO_FILE)
    # HotSpot reads -detailed_3D before the configuration file, so the file's value has no effect.
    defaults = {"detailed_3d": "off"}
    path = None if config == NO_FILE else Path(config)
    stated_mode = Options(path, arguments, "-").get_choice("detailed_3d", ("on", "off"))
    options = Options(path, defaults | arguments, "-")
    package, power = _read_inputs(options)
    outputs = _collect_outputs(options, package)

    transient = None
    if "o" in outputs or "grid_transient_file" in outputs:
        transient = simulate_transient(
            replace(package, leakage=None),  # HotSpot applies leakage only to the steady state
            power,
            interval_s=options.get_number("sampling_intvl"),
            initial=package.settings.initial or options.get_number("init_temp"),
            out=outputs.get("o"),
            grid_out=outputs.get("grid_transient_file"),
            progress=progress,
        )
    power_w = transient.mean_power_w if transient else read_block_power_w(package, power)
    solution = solve_blocks(package, power_w, None)
    write_configured_outputs(solution, decimals=2)
    if "d" in outputs:
        write_text(outputs["d"], format_options(options))
    warnings = []
    if stated_mode == "on" and not package.centred_nodes:
        warnings.append("As in HotSpot, -detailed_3D has an effect only on the command line.")
    if package.mixed and not package.centred_nodes:
        warnings.append("As in HotSpot, the blocks' own materials need -detailed_3D on.")
    if transient and package.leakage:
        warnings.append("As in HotSpot, the transient has no leakage. `thermal transient` adds it.")
    return HotSpotRun(solution, transient, list(outputs.values()), warnings)


def write_configured_outputs(solution: Solution, *, decimals: int = 4) -> None:
    """Write the steady files that the configuration of `solution.package` names."""
    outputs = solution.package.settings.output_paths
    if path := outputs.get("steady_file"):
        write_steady(solution, path, decimals=decimals)
    if path := outputs.get("grid_steady_file"):
        write_text(path, format_grid(solution.temperature_k))


def compare_models(solution: Solution) -> ModelComparison | None:
    """Return three peaks where HotSpot's departures from the physics matter to `solution`.

    A fine grid is compared at a coarser resolution, with cells of the same proportions.
    """
    package, grid, power = solution.package, solution.grid, solution.power_mw_mm2
    has_square_cells = abs(grid.cell_width_m / grid.cell_height_m - 1) < 1e-3
    if solution.model != "hotspot" or (has_square_cells and not package.centred_nodes):
        return None
    while power[0].size > _MAX_COMPARISON_CELLS and not (grid.rows % 2 or grid.columns % 2):
        grid = replace(grid, rows=grid.rows // 2, columns=grid.columns // 2)
        power = power.reshape(-1, grid.rows, 2, grid.columns, 2).mean(axis=(2, 4))

    def compute_peak_k(*, reproduce_hotspot: bool, is_resolved: bool = False) -> float:
        is_solved = reproduce_hotspot == package.reproduce_hotspot and not is_resolved
        if is_solved and grid is solution.grid:
            return solution.peak_k
        variant = replace(package, leakage=None, reproduce_hotspot=reproduce_hotspot)
        variant = replace(variant, model="resolved" if is_resolved else "hotspot")
        return Solver(variant, grid).solve(power).peak_k

    hotspot_k, corrected_k = (compute_peak_k(reproduce_hotspot=flag) for flag in (True, False))
    threshold_k = _MIN_RELATIVE_DIFFERENCE * (corrected_k - package.ambient_k)
    if abs(hotspot_k - corrected_k) < max(threshold_k, _MIN_DIFFERENCE_K):
        return None
    try:
        resolved_k = compute_peak_k(reproduce_hotspot=False, is_resolved=True)
    except InputError:  # the resolved model has limits of its own
        return None
    return ModelComparison(hotspot_k, corrected_k, resolved_k)


def _read_inputs(options: Options) -> tuple[Package, Path]:
    power = options.get_input_path("p")
    if power is None:
        raise InputError("No power trace is given. Give -p FILE.")
    package = build_package(options)
    if package.model == "resolved":
        package = replace(package, model="hotspot" if package.secondary else "block")
    floorplan = None if package.die.floorplan else options.get_input_path("f")
    if not (floorplan or package.die.floorplan):
        raise InputError("No floorplan is given. Give -f FILE or -grid_layer_file FILE.")
    completed = complete_package(package, options, floorplan)
    return replace(completed, model=package.model, reproduce_hotspot=True), power


def _collect_outputs(options: Options, package: Package) -> dict[str, Path]:
    """Return the output paths by option name. Raise `InputError` if one is not writable."""
    outputs = {name: path for name in OUTPUT_OPTIONS if (path := options.get_output_path(name))}
    # A dumped configuration names itself.
    is_in_file = "d" in outputs and "d" not in options.override_names
    if is_in_file and options.path and outputs["d"].resolve() == options.path.resolve():
        del outputs["d"]
    for name, path in outputs.items():
        check_writable(path)
        # A script may continue from the steady file of its previous run.
        is_resumable = name == "steady_file" and path == package.settings.initial
        declare_outputs([Output(path, is_resumable=is_resumable)])
    return outputs

"""One steady solve, from power in any of its forms."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from manywatt.arrays import Floats
from manywatt.errors import InputError
from manywatt.files.npy import read_npy
from manywatt.thermal.formats.lines import locate_errors
from manywatt.thermal.formats.ptrace import read_mean_power
from manywatt.thermal.model.package import Package
from manywatt.thermal.model.power import MAX_BLOCK_W, match_block_names
from manywatt.thermal.solvers.discretisation import discretise_package, get_powered_floorplans
from manywatt.thermal.solvers.solution import Solution
from manywatt.thermal.solvers.steady import Solver, build_solution
from manywatt.threads import limit_blas_threads


def solve(
    package: Package,
    power: str | Path | Mapping[str, float] | Floats | None = None,
    *,
    shape: tuple[int, int] | None = None,
) -> Solution:
    """Return the steady temperatures.

    Args:
        package: The layers, the cooling and the model.
        power: A trace, whose mean is used; watts by block; or a map in mW/mm2, as an array or a
            `.npy` file. By default the power that the package's blocks state.
        shape: The grid's rows and columns, by default the map's or the package's. With a shape or
            a map, the block model becomes HotSpot's grid model.
    """
    source = power if isinstance(power, str | Path) else "power"
    if isinstance(power, str | Path) and Path(power).suffix.lower() == ".npy":
        power = read_npy(power)
    if isinstance(power, np.ndarray):
        with locate_errors(source):
            _validate_map(power, shape)
        return Solver(package, package.grid(power.shape)).solve(power)
    return solve_blocks(package, read_block_power_w(package, power), shape)


def solve_blocks(package: Package, power_w: Floats, shape: tuple[int, int] | None) -> Solution:
    """Return the steady temperatures for `power_w` in the order of the powered layers' blocks."""
    with limit_blas_threads():
        model = discretise_package(package, shape)
        return build_solution(
            model, model.build_source_w(power_w), model.paint_power_mw_mm2(power_w)
        )


def read_block_power_w(package: Package, power: str | Path | Mapping[str, float] | None) -> Floats:
    """Return each block's watts: a trace's mean, values by name, or the package's own."""
    floorplans = get_powered_floorplans(package)
    if power is None:
        if all(floorplan.power_w is None for floorplan in floorplans):
            raise InputError(
                "No power is given. Give --power, or power_w for the package's blocks."
            )
        return np.concatenate(
            [
                0 * floorplan.area_m2 if floorplan.power_w is None else floorplan.power_w
                for floorplan in floorplans
            ]
        )
    is_mapping = isinstance(power, Mapping)
    if isinstance(power, Mapping):
        names, power_w = list(power), np.array(list(power.values()), float)
    else:
        names, power_w = read_mean_power(power)
    with locate_errors("power" if is_mapping else power):
        for index in np.flatnonzero(~((power_w >= 0) & (power_w <= MAX_BLOCK_W)))[:1]:
            raise InputError(
                f"the power of {names[index]:.40} is {power_w[index]:g}, but it must be 0 to "
                f"{MAX_BLOCK_W:g} W."
            )
        return power_w[match_block_names(names, list_block_names(package))]


def list_block_names(package: Package) -> list[str]:
    """Return the names of the powered layers' blocks, in order."""
    return [name for floorplan in get_powered_floorplans(package) for name in floorplan.names]


def _validate_map(power: Floats, shape: tuple[int, int] | None) -> None:
    if power.ndim not in (2, 3):
        raise InputError(f"has shape {power.shape}, not [row, column] or [layer, row, column].")
    if shape and power.shape[-2:] != shape:
        raise InputError(f"has shape {power.shape}, but the grid is {shape[0]}x{shape[1]}.")
    if not ((power >= 0) & (power < 1e15)).all():
        raise InputError("has values that are negative or not finite.")

"""HotSpot's files of temperatures: by block, as `.steady` and `.init`, and by cell."""

from functools import cache
from pathlib import Path

import numpy as np

from manywatt.arrays import Floats
from manywatt.errors import InputError
from manywatt.files.atomic import write_text
from manywatt.thermal.formats.lines import locate_errors, read_lines
from manywatt.thermal.model.package import MIN_PLAUSIBLE_K, Package
from manywatt.thermal.model.power import match_block_names
from manywatt.thermal.model.raster import BlockRaster
from manywatt.thermal.solvers.discretisation import Discretisation, get_layer_floorplans
from manywatt.thermal.solvers.solution import Solution

_INTERCONNECT_NAMES = ("c4", "metal")


def list_node_temperatures(solution: Solution) -> list[tuple[str, float]]:
    """Return HotSpot's name and the kelvin of each block in each layer, then of the overhang."""
    package = solution.package
    if package.die.floorplan is None:
        raise InputError("Block temperatures need a floorplan, and none was given.")
    layers_k = [
        solution.sample_layer_k(layer, BlockRaster(floorplan, solution.grid))
        for layer, floorplan in enumerate(get_layer_floorplans(package))
    ]
    values_k = np.concatenate([*layers_k, solution.overhang_k]).tolist()
    return list(zip(_list_node_names(package, len(solution.overhang_k)), values_k, strict=True))


def write_steady(solution: Solution, path: str | Path, *, decimals: int = 4) -> None:
    """Write the block temperatures of `solution` to `path`, with `decimals` decimal places."""
    rows = list_node_temperatures(solution)
    write_text(path, "".join(f"{name}\t{value:.{decimals}f}\n" for name, value in rows))


def format_grid(temperature_k: Floats) -> str:
    """Return [layer, row, column] as HotSpot's grid files list it."""
    template = _build_grid_template(temperature_k[0].size)
    layers = enumerate(temperature_k.reshape(len(temperature_k), -1).tolist())
    return "".join(f"Layer {layer}:\n{template % tuple(values)}" for layer, values in layers)


def read_initial_rise_k(path: Path, model: Discretisation) -> Floats:
    """Return the vector of `model` for the block temperatures in `path`."""
    package = model.package
    if package.model == "resolved":
        raise InputError(
            f"{path}: block temperatures do not determine the resolved model's state. Start from "
            "a steady or a saved state, or use HotSpot's model."
        )
    names, values = [], []
    for line in read_lines(path):
        if len(line.fields) != 2:
            line.raise_syntax_error("a name and a temperature")
        names.append(line.fields[0])
        values.append(line.parse_number(line.fields[1], "the temperature"))
        if not MIN_PLAUSIBLE_K <= values[-1] <= 3000:
            line.raise_error(f"the temperature is {values[-1]:g}, but it must be 200 to 3000 K.")
    with locate_errors(path):
        node_names = _list_node_names(package, model.overhang_node_count)
        values_k = np.array(values)[match_block_names(names, node_names, "temperature")]
    end_indices = np.cumsum([len(floorplan.names) for floorplan in get_layer_floorplans(package)])
    limit_k, peak_k = package.settings.initial_limit_k, values_k[: end_indices[0]].max()
    if limit_k and peak_k > limit_k:
        scale = (limit_k - package.ambient_k) / (peak_k - package.ambient_k)
        values_k = package.ambient_k + scale * (values_k - package.ambient_k)
    *blocks_k, overhang_k = np.split(values_k, end_indices)
    return model.build_rise_k(blocks_k, overhang_k)


def _list_node_names(package: Package, overhang_node_count: int) -> list[str]:
    prefixes = [f"{layer.name}_" for layer in package.board_layers]
    die_layers = package.layers[len(prefixes) :]
    interconnect = [
        f"{layer.name}_" for layer in die_layers[:2] if layer.name in _INTERCONNECT_NAMES
    ]
    die, *other_layers = die_layers[len(interconnect) :] or die_layers
    if (
        die.powered
        and len(other_layers) <= 1
        and not any(other_layer.floorplan or other_layer.powered for other_layer in other_layers)
    ):
        prefixes += [*interconnect, "", "iface_"][: len(die_layers)]
    else:
        prefixes += [f"layer_{index}_" for index in range(len(prefixes), len(package.layers))]
    layers = zip([*prefixes, "hsp_", "hsink_"], get_layer_floorplans(package), strict=False)
    names = [prefix + name for prefix, floorplan in layers for name in floorplan.names]
    return names + [f"inode_{node}" for node in range(overhang_node_count)]


@cache
def _build_grid_template(cell_count: int) -> str:
    return "".join(f"{cell}\t%.2f\n" for cell in range(cell_count))

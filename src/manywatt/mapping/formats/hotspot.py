"""A design as HotSpot's input: floorplans, a power trace, a layer file and a configuration."""

from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np

from manywatt.arrays import Floats
from manywatt.errors import InputError
from manywatt.files.atomic import write_text
from manywatt.files.protection import Output, declare_outputs
from manywatt.mapping.evaluation.design import Design
from manywatt.mapping.evaluation.power_map import build_power_trace, compute_network_power_fractions
from manywatt.mapping.thermal_model import (
    DEFAULT_PITCH_M,
    build_core_floorplan,
    fit_package,
    list_other_block_power,
    mark_other_blocks,
)
from manywatt.thermal import Floorplan, Package

MAX_STEPS = 100_000
_MAX_CELLS = 50_000_000


class _Block(NamedTuple):
    """`core` is the chip's index of the core that it holds, if any; else it draws `fixed_w`."""

    name: str
    width_m: float
    height_m: float
    left_m: float
    bottom_m: float
    core: int | None
    fixed_w: float = 0.0


def write_hotspot(design: Design, path: str | Path, step_count: int = 100) -> list[Path]:
    """Write the files into the directory `path`, or beside `path` if it ends in .flp.

    The trace has `step_count` equal steps over the horizon. Leakage is at the design's fixed point.
    """
    if not 1 <= step_count <= min(MAX_STEPS, _MAX_CELLS // design.chip.core_count):
        limit = min(MAX_STEPS, _MAX_CELLS // design.chip.core_count)
        raise InputError(f"the trace has {step_count:,} steps, but must have from 1 to {limit:,}.")
    path = Path(path)
    directory, stem = (
        (path.parent, path.stem) if path.suffix.lower() == ".flp" else (path, "design")
    )
    package = design.package or fit_package(design.chip, _build_cluster_package(design))
    core_w, uniform_w = _compute_core_trace(design, step_count)
    dies = _list_blocks(design, package, core_w.any(axis=0))
    floorplans = [f"{stem}.flp", *(f"{stem}-{z}.flp" for z in range(1, len(dies)))]
    texts = {name: _format_floorplan(blocks) for name, blocks in zip(floorplans, dies, strict=True)}
    texts[f"{stem}.ptrace"] = _format_trace([*blocks for blocks in dies], core_w, uniform_w)
    if has_layer_file := len(package.layers) != 2 or package.powered != [0]:
        texts[f"{stem}.lcf"] = _format_layers(package, floorplans)
    texts[f"{stem}.config"] = _format_config(
        package, design.horizon_s / step_count, stem if has_layer_file else None
    )
    directory.mkdir(parents=True, exist_ok=True)
    declare_outputs(Output(directory / name) for name in texts)
    for name, text in texts.items():
        write_text(directory / name, text)
    return [directory / name for name in texts]


def _build_cluster_package(design: Design) -> Package | None:
    """A default package with a 1 mm tall row for each cluster of `design`; None for a mesh."""
    clusters = design.chip.clusters
    if not clusters:
        return None
    ones, width_m = (
        np.ones(len(clusters)),
        max(cluster.core_count for cluster in clusters) * DEFAULT_PITCH_M,
    )
    rows = np.arange(len(clusters), dtype=np.float64) * DEFAULT_PITCH_M
    floorplan = Floorplan(
        tuple(cluster.name for cluster in clusters),
        0 * ones,
        rows,
        width_m * ones,
        DEFAULT_PITCH_M * ones,
    )
    die, *others = Package().layers
    return Package((replace(die, floorplan=floorplan), *others))


def _compute_core_trace(design: Design, step_count: int) -> tuple[Floats, float]:
    """Watts at [step, core of the chip], and the base power."""
    evaluation = design.evaluation
    costs, solution, energy = evaluation.heated_costs, evaluation.solution, evaluation.energy
    network_w = (
        compute_network_power_fractions(costs, solution, evaluation.timing.traffic)
        * energy.network_j
        / design.horizon_s
    )
    core_w = np.tile(network_w, (step_count, 1))
    core_w[:, solution.cores] += build_power_trace(
        costs, solution, evaluation.clock_sweep, evaluation.breakdown, step_count
    )
    return np.maximum(core_w, 0.0), energy.base_j / design.horizon_s


def _list_blocks(design: Design, package: Package, has_power: np.ndarray) -> list[list[_Block]]:
    """The blocks of each die. On a mesh, adjacent cores without power are one block."""
    chip, floorplan = design.chip, package.die.floorplan
    if floorplan and not chip.is_mesh:
        cores, other_w = (
            build_core_floorplan(chip, floorplan),
            list_other_block_power(chip, floorplan),
        )
        blocks = [_copy_block(cores, core)._replace(core=core) for core in range(chip.core_count)]
        others = np.flatnonzero(mark_other_blocks(chip, floorplan)).tolist()
        return [blocks + [_copy_block(floorplan, i)._replace(fixed_w=other_w[i]) for i in others]]
    (layers, rows, columns), grid = chip.mesh.shape, package.grid(chip.mesh.shape)
    width_m, height_m = grid.cell_width_m, grid.cell_height_m
    dies: list[list[_Block]] = [[] for _ in range(layers)]
    for z, y in np.ndindex(layers, rows):
        first = (z * rows + y) * columns
        row_cores = [core if has_power[core] else None for core in range(first, first + columns)]
        for core, run in groupby(range(columns), row_cores.__getitem__):
            x, *rest = run
            name = f"{'off' if core is None else 'c'}{x}_{y}_{z}"
            size = (1 + len(rest)) * width_m, height_m
            dies[z].append(_Block(name, *size, x * width_m, (rows - 1 - y) * height_m, core))
    return dies


def _copy_block(floorplan: Floorplan, index: int) -> _Block:
    name = "_".join(floorplan.names[index].replace("#", "_").split())
    columns = floorplan.width_m, floorplan.height_m, floorplan.left_m, floorplan.bottom_m
    width_m, height_m, left_m, bottom_m = (float(column[index]) for column in columns)
    return _Block(name, width_m, height_m, left_m, bottom_m, None)


def _format_floorplan(blocks: list[_Block]) -> str:
    rows = (
        "\t".join([block.name, *(f"{length_m:.9g}" for length_m in block[1:5])]) for block in blocks
    )
    return "# name, width, height, left and bottom in meters\n" + "\n".join(rows) + "\n"


def _format_trace(blocks: list[_Block], core_w: Floats, uniform_w: float) -> str:
    area_m2 = np.array([block.width_m * block.height_m for block in blocks])
    trace_w = np.tile(
        uniform_w * area_m2 / area_m2.sum() + [b.fixed_w for b in blocks], (len(core_w), 1)
    )
    for column, block in enumerate(blocks):
        trace_w[:, column] += 0.0 if block.core is None else core_w[:, block.core]
    rows = [
        [block.name for block in blocks],
        *([f"{w:.6g}" for w in row] for row in trace_w.tolist()),
    ]
    return "".join("\t".join(row) + "\n" for row in rows)


def _format_layers(package: Package, floorplans: list[str]) -> str:
    names, sections = iter(floorplans), []
    for layer_index, layer in enumerate(package.layers):
        floorplan = next(names) if layer.powered else floorplans[0]
        flags = ("NY"[flag] for flag in (layer.lateral, layer.powered))
        values = (
            layer_index,
            *flags,
            layer.heat_capacity_j_m3k,
            1 / layer.conductivity_w_mk,
            layer.thickness_m,
            floorplan,
        )
        sections.append("".join(f"{value}\n" for value in values))
    return "\n".join(sections)


def _format_config(package: Package, interval_s: float, layer_stem: str | None) -> str:
    if (heat_sink := package.heat_sink) is None:
        raise InputError(
            "HotSpot needs a spreader and a sink, but the design's package is a bare die."
        )
    if package.secondary or any(
        layer.in_plane_w_mk or layer.chiplets or layer.side_m for layer in package.layers
    ):
        raise InputError(
            "the design's package has a secondary path, chiplets, an overhanging layer or an "
            "anisotropic one, which the export cannot hold."
        )
    options: dict[str, object] = {"model_type": "grid", "grid_rows": 128, "grid_cols": 128}
    options |= {"grid_map_mode": "max", "sampling_intvl": interval_s}
    options |= {"ambient": package.ambient_k, "init_temp": package.ambient_k}
    options |= {"s_spreader": heat_sink.spreader_side_m, "s_sink": heat_sink.sink_side_m}
    options["c_convec"] = heat_sink.convection_j_per_k
    options["r_convec"] = (
        package.convection_k_per_w + package.film_k_m2_per_w / heat_sink.sink_side_m**2
    )
    layers = {"spreader": heat_sink.spreader, "sink": heat_sink.sink}
    if layer_stem:
        options["grid_layer_file"] = f"{layer_stem}.lcf"
    else:
        layers |= {"chip": package.layers[0], "interface": package.layers[1]}
    for name, layer in layers.items():
        options |= {
            f"t_{name}": layer.thickness_m,
            f"k_{name}": layer.conductivity_w_mk,
            f"p_{name}": layer.heat_capacity_j_m3k,
        }
    return "".join(f"-{name} {value}\n" for name, value in options.items())

"""A package, assembled from the files that describe it."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import cast

import numpy as np

from manywatt.errors import InputError
from manywatt.thermal.formats.config import build_package
from manywatt.thermal.formats.flp import read_floorplan
from manywatt.thermal.formats.lines import locate_errors
from manywatt.thermal.formats.options import Options
from manywatt.thermal.model.floorplan import Floorplan
from manywatt.thermal.model.package import ModelName, Package
lazy from manywatt.thermal.formats.toml_reader import read_toml_package

_SIZE_TOLERANCE = 0.01


def read_package(
    path: str | Path | None = None,
    *,
    floorplan: str | Path | None = None,
    layers: str | Path | None = None,
    materials: str | Path | None = None,
    options: Mapping[str, str] | None = None,
    die_m: tuple[float, float] | None = None,
    model: str | None = None,
) -> Package:
    """Return a package.

    Args:
        path: A `.toml` file or HotSpot's configuration. By default the built-in package.
        floorplan: HotSpot's `.flp` for the die. A layer file's floorplans override it.
        layers: HotSpot's `.lcf`.
        materials: HotSpot's materials file.
        options: Values that override HotSpot's configuration, by name.
        die_m: The die's width and height. By default the package's, or its blocks' extent.
        model: `resolved`, `hotspot` or `block`. By default HotSpot's files select its own models,
            and other packages are resolved. `hotspot` keeps a configuration's block model.
    """
    path, floorplan, layers, materials = (
        None if name is None else Path(name) for name in (path, floorplan, layers, materials)
    )
    if not (path and path.suffix.lower() == ".toml"):
        hotspot_options = Options(path, options or {})
        package = _select_model(build_package(hotspot_options, layers, materials), model)
        return complete_package(package, hotspot_options, floorplan, die_m, layers)
    if layers or materials or options:
        raise InputError(
            f"{path}: describes the whole package, so HotSpot's layers, materials and options "
            "cannot be added to it."
        )
    package = _attach_floorplan(_select_model(read_toml_package(path), model), floorplan)
    with locate_errors(floorplan or path):
        return _set_die_size(package, die_m, must_span=floorplan is not None)


def complete_package(
    package: Package,
    options: Options,
    floorplan: Path | None,
    die_m: tuple[float, float] | None = None,
    layers: Path | None = None,
) -> Package:
    """Add the floorplan and the die's size to the `package` that `options` describe."""
    is_stack = package.die.floorplan is not None
    package = _align_floorplans(package) if is_stack else _attach_floorplan(package, floorplan)
    detailed = options.get_choice("detailed_3d", ("on", "off"))
    has_materials = any(
        layer_floorplan.has_materials for layer_floorplan in _list_floorplans(package)
    )
    package = replace(package, centred_nodes=detailed == "on" if detailed else has_materials)
    # The block model has one material a layer, so only a stated -model_type keeps it.
    if package.model == "block" and has_materials and "model_type" not in options.values:
        package = replace(package, model="hotspot")
    has_chiplets = any(layer.chiplets for layer in package.layers)
    with locate_errors(layers or floorplan or options.path or "the die's size"):
        return _set_die_size(package, die_m, must_span=not has_chiplets)


def _select_model(package: Package, model: str | None) -> Package:
    if model is None or (model, package.model) == ("hotspot", "block"):
        return package
    return replace(package, model=cast(ModelName, model))


def _list_floorplans(package: Package) -> list[Floorplan]:
    return [layer.floorplan for layer in package.layers if layer.floorplan]


def _attach_floorplan(package: Package, path: Path | None) -> Package:
    if path is None:
        return package
    layers = list(package.layers)
    layers[package.powered[0]] = replace(package.die, floorplan=read_floorplan(path))
    return replace(package, layers=tuple(layers))


def _align_floorplans(package: Package) -> Package:
    """Move floorplans to the origin. In the resolved model, smaller ones become chiplets."""
    floorplans = _list_floorplans(package)
    sizes_m = np.array(
        [np.subtract(floorplan.die_m, floorplan.origin_m) for floorplan in floorplans]
    )
    is_smaller = (sizes_m < (1 - _SIZE_TOLERANCE) * sizes_m.max(axis=0)).any(axis=1)
    has_chiplets = package.model == "resolved" and is_smaller.any()
    common_origin_m = np.min([floorplan.origin_m for floorplan in floorplans], axis=0)
    die_m = np.array([floorplan.die_m for floorplan in floorplans]).max(axis=0) - common_origin_m
    layers = list(package.layers)
    for index, layer in enumerate(layers):
        if floorplan := layer.floorplan:
            floorplan = floorplan.move_origin(
                *(common_origin_m if has_chiplets else floorplan.origin_m)
            )
            has_gaps = floorplan.area_m2.sum() < (1 - _SIZE_TOLERANCE) * die_m.prod()
            chiplets = floorplan if has_chiplets and has_gaps else None
            layers[index] = replace(layer, floorplan=floorplan, chiplets=chiplets)
    return replace(package, layers=tuple(layers))


def _set_die_size(
    package: Package, die_m: tuple[float, float] | None, *, must_span: bool
) -> Package:
    """Use `die_m`, or the package's size, or its blocks' extent, and check every layer."""
    extents = [
        (layer.name, floorplan.die_m)
        for layer in package.layers
        for floorplan in (layer.floorplan, layer.chiplets)
        if floorplan
    ]
    die_m = die_m or package.die_m
    if die_m is None and extents:
        width_m, height_m = np.max([extent_m for _, extent_m in extents], axis=0).tolist()
        die_m = width_m, height_m
    for name, extent_m in extents:
        assert die_m is not None
        excess = np.divide(extent_m, die_m) - 1
        if (np.abs(excess) if must_span else excess).max() > _SIZE_TOLERANCE:
            hint = " The resolved model takes layers of different sizes." * (len(extents) > 1)
            raise InputError(
                f"the blocks of {name} span {extent_m[0] * 1e3:g} by {extent_m[1] * 1e3:g} mm, "
                f"but the die is {die_m[0] * 1e3:g} by {die_m[1] * 1e3:g} mm.{hint * must_span}"
            )
    return replace(package, die_m=die_m)

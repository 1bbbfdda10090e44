"""Writing a package as the TOML that `toml_reader` reads."""

import json
import math
from pathlib import Path
from typing import Any

from manywatt.files.atomic import write_text
from manywatt.thermal.model.floorplan import Floorplan
from manywatt.thermal.model.package import (
    MIN_PLAUSIBLE_K,
    ZERO_CELSIUS_K,
    Layer,
    Package,
    SecondaryCooling,
)

FORMAT = 1


def write_package(package: Package, path: str | Path) -> None:
    """Replace `path` with a description of `package` that needs no other file."""
    lines = _format_entries(
        format=FORMAT,
        model=package.model,
        die_mm=package.die_m and [side * 1e3 for side in package.die_m],
        block_temperature=package.block_mode,
        centred_nodes=package.centred_nodes,
    )
    ambient_c, heat_sink = package.ambient_k - ZERO_CELSIUS_K, package.heat_sink
    # A Celsius value this high would be assumed to be kelvin, and refused.
    is_celsius = ambient_c < MIN_PLAUSIBLE_K
    ambient = {"ambient_c": ambient_c} if is_celsius else {"ambient_k": package.ambient_k}
    capacity_j_per_k = heat_sink.convection_j_per_k if heat_sink else None
    lines += _format_table("[cooling]", **ambient, **_describe_cooling(package, capacity_j_per_k))
    if secondary := package.secondary:
        entries = _describe_cooling(secondary, secondary.convection_j_per_k)
        lines += _format_table("[secondary_cooling]", **entries)
    if leakage := package.leakage:
        lines += _format_table(
            "[leakage]",
            density_mw_mm2=leakage.density_w_m2 / 1e3,
            reference_c=leakage.reference_k - ZERO_CELSIUS_K,
            exponent_per_k=leakage.exponent_per_k,
        )
    for layer in package.layers:
        lines += _format_layer(layer)
    plates = package.all_layers[len(package.layers) :]
    for header, plate in zip(("[spreader]", "[sink]"), plates, strict=False):
        lines += _format_table(
            header, thickness_mm=plate.thickness_m * 1e3, **_describe_slab(plate)
        )
    if uncertainty := package.uncertainty:
        lines += _format_table("[uncertainty]", parameters=uncertainty.parameters)
        lines += _format_array("deviations", [*map(_format_value, uncertainty.deviations)])
    write_text(path, "\n".join(lines) + "\n")


def _describe_cooling(
    cooling: Package | SecondaryCooling, capacity: float | None
) -> dict[str, Any]:
    return {
        "resistance_k_per_w": cooling.convection_k_per_w,
        "heat_transfer_w_m2k": 1 / cooling.film_k_m2_per_w if cooling.film_k_m2_per_w else None,
        "capacity_j_per_k": capacity,
    }


def _describe_slab(layer: Layer) -> dict[str, Any]:
    vertical, in_plane = layer.conductivity_w_mk, layer.in_plane_w_mk
    return {
        "side_mm": layer.side_m and layer.side_m * 1e3,
        "conductivity_w_mk": [*in_plane, vertical] if in_plane else vertical,
        "heat_capacity_j_m3k": layer.heat_capacity_j_m3k,
    }


def _format_layer(layer: Layer) -> list[str]:
    lines = _format_table(
        "[[layers]]",
        name=layer.name,
        thickness_um=layer.thickness_m * 1e6,
        **_describe_slab(layer),
        powered=layer.powered,
        lateral=layer.lateral,
        fill_conductivity_w_mk=layer.fill_w_mk if layer.chiplets else None,
    )
    if layer.chiplets:
        lines += _format_array("chiplets", _format_rectangles(layer.chiplets, {}))
    if floorplan := layer.floorplan:
        properties = {
            "name": floorplan.names,
            "power_w": floorplan.power_w,
            "conductivity_w_mk": floorplan.conductivity_w_mk,
            "heat_capacity_j_m3k": floorplan.heat_capacity_j_m3k,
        }
        lines += _format_array("blocks", _format_rectangles(floorplan, properties))
    return lines


def _format_rectangles(floorplan: Floorplan, properties: dict[str, Any]) -> list[str]:
    """Return an inline table for each block. `properties` has further values by block, or None."""
    columns = {key: values for key, values in properties.items() if values is not None}
    columns |= {"x_mm": floorplan.left_m * 1e3, "y_mm": floorplan.bottom_m * 1e3}
    columns |= {"width_mm": floorplan.width_m * 1e3, "height_mm": floorplan.height_m * 1e3}
    rows = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
    return [f"{{ {', '.join(_format_entries(**row))} }}" for row in rows]


def _format_table(header: str, **values: Any) -> list[str]:
    return ["", header, *_format_entries(**values)]


def _format_array(key: str, items: list[str]) -> list[str]:
    return [f"{key} = [", *(f"    {item}," for item in items), "]"]


def _format_entries(**values: Any) -> list[str]:
    """Return a line for each value that is neither None nor NaN."""
    return [
        f"{key} = {_format_value(value)}"
        for key, value in values.items()
        if value is not None and not (isinstance(value, float) and math.isnan(value))
    ]


def _format_value(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_format_value, value))}]"
    if isinstance(value, float):
        return f"{value:.10g}"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")

"""HotSpot's layer files, and the materials that they and its configurations may name."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from manywatt.errors import InputError
from manywatt.thermal.formats.flp import read_blocks
from manywatt.thermal.formats.lines import (
    Line,
    is_number,
    locate_errors,
    read_lines,
    resolve_reference,
)
from manywatt.thermal.model.package import Layer

MAX_LAYERS = 256


class Material(NamedTuple):
    conductivity_w_mk: float
    heat_capacity_j_m3k: float


type Materials = dict[str, Material]
"""By name in lower case."""


def read_materials(path: Path) -> Materials:
    lines = read_lines(path)
    materials = {}
    for entry_line in lines:
        phase = _read_line(lines, entry_line, "solid or fluid")
        if phase.fields[0].lower() not in ("solid", "fluid"):
            phase.raise_error(
                f"expected solid or fluid, not {phase.text!r:.40}. A title must start with #."
            )
        materials[entry_line.fields[0].lower()] = Material(
            _read_number(lines, entry_line, "the conductivity"),
            _read_number(lines, entry_line, "the heat capacity"),
        )
        if phase.fields[0].lower() == "fluid":
            _read_number(lines, entry_line, "the viscosity")
    return materials


def get_material(name: str, line: Line, materials: Materials) -> Material:
    """Return the material `name`, or raise `InputError` at `line` if it is unknown."""
    if name.lower() not in materials:
        known_materials = f"The materials are {', '.join(materials):.200}."
        hint = (
            known_materials
            if materials
            else "Name HotSpot's file with --materials or -materials_file."
        )
        line.raise_error(f"{name!r:.40} is neither a number nor a known material. {hint}")
    return materials[name.lower()]


def read_layers(path: Path, materials: Materials) -> tuple[Layer, ...]:
    """Return the layers in the order of their numbers, with floorplans at their own coordinates."""
    lines = read_lines(path)
    layers: dict[int, Layer] = {}
    for entry_line in lines:
        if not is_number(entry_line.fields[0]):
            entry_line.raise_syntax_error("the layer's number")
        number = float(entry_line.fields[0])
        if number not in range(MAX_LAYERS) or number in layers:
            entry_line.raise_error(f"a layer needs a unique number from 0 to {MAX_LAYERS - 1}.")
        layers[int(number)] = _read_layer(lines, entry_line, path, materials)
    if missing := set(range(len(layers))) - set(layers):
        raise InputError(f"{path}: there is no layer {min(missing)}.")
    return tuple(layers[number] for number in sorted(layers))


def _read_layer(lines: Iterator[Line], entry_line: Line, path: Path, materials: Materials) -> Layer:
    lateral = _read_flag(lines, entry_line, "whether heat flows laterally")
    powered = _read_flag(lines, entry_line, "whether it dissipates power")
    line = _read_line(lines, entry_line, "the specific heat or the material")
    if line.text[0].isalpha():
        conductivity, capacity = get_material(line.fields[0], line, materials)
    else:
        capacity = line.parse_number(line.fields[0], "the specific heat")
        conductivity = 1 / _read_number(lines, entry_line, "the resistivity")
    thickness_m = _read_number(lines, entry_line, "the thickness")
    line = _read_line(lines, entry_line, "the floorplan")
    if line.text.lower().endswith(".csv"):
        line.raise_error("this is a layer of microchannels, which Manywatt does not model.")
    with locate_errors(line.location):
        floorplan = read_blocks(resolve_reference(path, line.text))
    with locate_errors(entry_line.location):
        name = f"layer {float(entry_line.fields[0]):g}"
        return Layer(name, thickness_m, conductivity, powered, lateral, floorplan, capacity)


def _read_line(lines: Iterator[Line], entry_line: Line, name: str) -> Line:
    """Return the next of `lines`, or raise `InputError` at `entry_line` if `name` is missing."""
    line = next(lines, None)
    if line is None:
        entry_line.raise_error(f"the file ends before this entry gives {name}.")
    return line


def _read_number(lines: Iterator[Line], entry_line: Line, name: str) -> float:
    line = _read_line(lines, entry_line, name)
    if len(line.fields) > 1 and line.fields[1].lower() in ("mm", "um", "µm", "μm", "nm", "cm"):
        line.raise_error(f"{name} is in {line.fields[1]}, but HotSpot's lengths are in metres.")
    return line.parse_number(line.fields[0], name, positive=True)


def _read_flag(lines: Iterator[Line], entry_line: Line, name: str) -> bool:
    line = _read_line(lines, entry_line, name)
    value = line.fields[0].lower()
    if value not in ("y", "n", "yes", "no"):
        line.raise_error(f"expected Y or N for {name}, not {line.text!r:.40}.")
    return value[0] == "y"

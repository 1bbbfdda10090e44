"""HotSpot's floorplans."""

import math
from pathlib import Path

import numpy as np

from manywatt.errors import InputError
from manywatt.thermal.formats.lines import Line, is_number, read_lines
from manywatt.thermal.model.floorplan import Floorplan

MAX_BLOCKS = 200_000

_BLOCK_SYNTAX = (
    "a name, width, height, left x and bottom y, then perhaps specific heat and resistivity"
)


def read_floorplan(path: str | Path, *, die_m: tuple[float, float] | None = None) -> Floorplan:
    """Return the blocks of a `.flp` file, moved to start at the origin.

    Args:
        path: The file.
        die_m: The die's width and height. Blocks that lie within it are not moved.
    """
    floorplan = read_blocks(Path(path))
    if die_m and min(floorplan.origin_m) >= 0 and max(np.divide(floorplan.die_m, die_m)) < 1.001:
        return floorplan
    return floorplan.move_origin(*floorplan.origin_m)


def read_blocks(path: Path) -> Floorplan:
    """Return the blocks of a `.flp` file at the coordinates that it states."""
    blocks: dict[str, list[float]] = {}
    wires: dict[str, Line] = {}
    for line in read_lines(path):
        name, *values = line.fields
        if len(values) == 2:  # the wires between two blocks, which only HotFloorplan uses
            wires.setdefault(values[0], line)
            continue
        if name in blocks:
            line.raise_error(f"there is already a block named {name:.40}.")
        if len(blocks) == MAX_BLOCKS:
            line.raise_error(f"there are more than the limit of {MAX_BLOCKS:,} blocks.")
        blocks[name] = _parse_block(line, values)
    for name, line in wires.items():
        if name not in blocks:
            line.raise_syntax_error(_BLOCK_SYNTAX)
    if not blocks:
        raise InputError(f"{path}: has no blocks.")
    width, height, left, bottom, capacity, conductivity = np.array(list(blocks.values())).T
    if np.isnan(conductivity).all():
        return Floorplan(tuple(blocks), left, bottom, width, height)
    return Floorplan(tuple(blocks), left, bottom, width, height, conductivity, None, capacity)


def _parse_block(line: Line, values: list[str]) -> list[float]:
    has_numbers = any(is_number(value.replace(",", ".")) for value in values)
    if len(values) not in (4, 6) or not has_numbers:
        line.raise_syntax_error(_BLOCK_SYNTAX)
    lengths_m = []
    for value, name in zip(values, ("width", "height", "left x", "bottom y"), strict=False):
        length_m = line.parse_number(value, f"the {name}")
        min_m = 1e-10 if name in ("width", "height") else -0.5
        if not min_m <= length_m <= 0.5:
            line.raise_error(f"the {name} is {length_m:g}, but it must be {min_m:g} to 0.5 metres.")
        lengths_m.append(length_m)
    if len(values) == 4:
        return [*lengths_m, math.nan, math.nan]
    capacity = line.parse_number(values[4], "the specific heat")
    resistivity = line.parse_number(values[5], "the resistivity")
    if not 1e-3 <= capacity <= 1e12:
        line.raise_error(
            f"the specific heat is {capacity:g}, but it must be 1e-3 to 1e12 J/(m3 K)."
        )
    if not 1e-7 <= resistivity <= 1e5:
        line.raise_error(f"the resistivity is {resistivity:g}, but it must be 1e-7 to 1e5 m K/W.")
    return [*lengths_m, capacity, 1 / resistivity]
